"""The probes of code that has kernels: each size past several blocks, and on a block's edge."""

from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Arguments, Sizes, arrays_in
from census_worker.comparison import by_shape, sizes
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Inputs, Precision, Probe
from census_worker.comparison.realisation import EVERY
from census_worker.kernels.log import log

_LEAST_BLOCK, _LARGEST_BLOCK = 16, 4096
# For one more probe of each width, without gradients. A kernel may take a whole row as one block.
_LONGEST_ROW = 65536
# In the units of Watch, with training. A comparison makes each call several times.
_MAX_WORK = 150_000_000
_HALVES = {"float16": Precision.FLOAT16, "bfloat16": Precision.BFLOAT16}


def has_kernels(draft: Draft) -> bool:
    """Some launch theirs only at certain sizes."""
    return bool(log.names) or any("program_id" in s.words for s in draft.survey.statements)


def half_dtype_of(arguments: Arguments) -> str:
    """Empty unless the call has an array in half precision. Such a kernel may take nothing else."""
    return next((a.dtype for a in arrays_in(arguments.call) if a.dtype in _HALVES), "")


def plan_blocks(draft: Draft, for_strangers: bool) -> list[str]:
    """Returns notes. Unlike other probes, these are kept where they give NaN, as unwritten memory does."""
    log.stray_read = ""
    found = list(past_blocks(draft, by_name=not for_strangers))
    # On a GPU, only probes of precision run what the compiler makes.
    half = _HALVES.get(half_dtype_of(draft.base))
    own = replace(by_shape.in_precision(half or Precision.FLOAT32), evaluation_only=bool(half))
    rounded = [own | probe for probe in found if not probe.evaluation_only]
    for probe in (*found, *rounded):
        draft.require(probe, draft.trial(replace(probe, precision=Precision.FLOAT64)))
    if by_shape.has_floats(draft.base):
        draft.require(Probe("strided inputs, with gradients", inputs=Inputs.STRIDED), draft.plain)
    largest = {probe.name.rpartition(" ")[0]: probe.name for probe in found}
    reach = (
        ", ".join(largest.values())
        or "no size past a block, since it refuses them or takes too long"
    )
    return [f"The probes for kernels went up to {reach}.", *filter(None, [log.stray_read])]


def past_blocks(draft: Draft, by_name: bool = True) -> Iterator[Probe]:
    """For each axis, those that run and are affordable, in ascending order.

    A name such as "width" means other axes to code with another fit, which would leave the probe out.
    """
    draft.allow(8)
    named = (n for n in sizes.named_sizes(draft, _LONGEST_ROW) if n.bit_count() == 1)
    every = sorted({size for size in (*log.blocks, *named, _LEAST_BLOCK) if size >= _LEAST_BLOCK})
    blocks = sorted({min(size, _LARGEST_BLOCK) for size in every})
    even, ragged = [2 * block for block in blocks], [2 * block + 3 for block in blocks]
    rows = [size + 3 for size in every if _LARGEST_BLOCK < size <= _LONGEST_ROW]
    shapes = [array.shape for array in arrays_in(draft.base.call)]
    widths = {shape[-1] for shape in shapes if shape}
    # An axis that has no name, or that doesn't grow under its name, is known by its size.
    axes = [(name, draft.base.sizes[name]) for name in _named_axes(draft) if by_name]
    axes += [(f"{EVERY}{size}", size) for size in sorted({n for s in shapes for n in s if n > 1})]
    grown = set()
    for axis, size in axes:
        if axis.startswith(EVERY) and size in grown:
            continue
        for choices in (even, ragged, rows if size in widths else []):
            probes = (_along(draft, axis, n, choices is rows) for n in reversed(choices))
            if probe := next((p for p in probes if _is_worth_taking(draft, p)), None):
                grown.add(size)
                yield probe


def _is_worth_taking(draft: Draft, probe: Probe) -> bool:
    trial = draft.trial(probe, most_work=_MAX_WORK)
    return trial.evaluates and trial.cost <= _MAX_WORK


def _named_axes(draft: Draft) -> list[str]:
    used = sizes.used_by(draft.base)
    return [name for name in ("width", "length", "rows", "columns", "batch") if name in used]


def _along(draft: Draft, axis: str, size: int, evaluation_only: bool) -> Probe:
    """With the other sizes small, which leaves more for this one."""
    sized: Sizes = {axis: size}
    if axis.startswith(EVERY):
        name = f"axes of {axis.removeprefix(EVERY)} at {size}"
        return Probe(name, sized, evaluation_only=evaluation_only)
    extent = {"length": (size, 3, 3), "rows": (3, size, 3), "columns": (3, 3, size)}
    own = {"width": {"width": size, "heads": 1}, "batch": sized}.get(axis, {})
    sized = {"batch": 2, **sizes.of_extent(draft.base, *extent.get(axis, (3, 3, 3))), **own}
    return Probe(f"{axis} {size}", sized, evaluation_only=evaluation_only)
