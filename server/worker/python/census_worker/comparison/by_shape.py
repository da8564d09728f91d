"""The probes that need no code: other inputs, precisions, and sizes of the main array's axes.

They mean the same for any two implementations, whatever each calls its arguments and axes.
"""

from collections.abc import Iterator

from census_worker.arguments import Arguments, arrays_in
from census_worker.comparison.probes import Inputs, Precision, Probe
from census_worker.host import Json
from census_worker.variations import AXIS, main_of, sequence_axes

BASE = Probe("base")
# Odd, and past the 256 positions that bfloat16 can count.
LONG = 301


def plan_archive(request: Json, arguments: Json) -> Json:
    base = Arguments.from_json(arguments)
    probes = [BASE, *of_inputs(base), *of_axes(base)]
    return {
        "base": arguments,
        "probes": [] if request.get("describe_only") else [probe.to_json() for probe in probes],
    }


def has_floats(base: Arguments) -> bool:
    return any("float" in a.dtype or "complex" in a.dtype for a in arrays_in(base.call))


def of_inputs(base: Arguments) -> Iterator[Probe]:
    if has_floats(base):
        yield Probe("large inputs", inputs=Inputs.LARGE, evaluation_only=True)
        yield Probe("small inputs", inputs=Inputs.SMALL, evaluation_only=True)
        yield Probe("zeros", inputs=Inputs.ZEROS)
        yield Probe("ties", inputs=Inputs.TIES)
        yield Probe("strided inputs", inputs=Inputs.STRIDED, evaluation_only=True)
        yield Probe("outliers", inputs=Inputs.OUTLIERS, evaluation_only=True)


def of_axes(base: Arguments) -> Iterator[Probe]:
    if not any(arrays_in(base.call)):
        return
    main = main_of(base)
    if len(main.shape) > 1:
        yield Probe("batch 1", {f"{AXIS}0": 1})
        yield Probe("batch 3", {f"{AXIS}0": 3})
    for axis in sequence_axes(main):
        yield Probe(f"7 along axis {axis}", {f"{AXIS}{axis}": 7})
        yield along(axis, LONG)


def along(axis: int, length: int) -> Probe:
    return Probe(f"{length} along axis {axis}", {f"{AXIS}{axis}": length}, evaluation_only=True)


def in_precision(precision: Precision, inputs: Inputs = Inputs.NORMAL) -> Probe:
    name = precision.name.lower() + (" with outliers" if inputs == Inputs.OUTLIERS else "")
    return Probe(name, inputs=inputs, precision=precision, evaluation_only=True)


def of_precisions(base: Arguments) -> Iterator[Probe]:
    yield from map(in_precision, (Precision.FLOAT32, Precision.FLOAT16, Precision.BFLOAT16))
    if has_floats(base):
        yield in_precision(Precision.FLOAT16, Inputs.OUTLIERS)
        yield in_precision(Precision.BFLOAT16, Inputs.OUTLIERS)
