"""Gives the findings of the battery's probes a script and a line."""

import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from census_worker.arguments import Arguments, arrays_in
from census_worker.findings.batches import mixing_along
from census_worker.findings.case import (
    Case,
    Result,
    floats,
    located,
    worst_of,
    written,
)
from census_worker.findings.demonstrations import battery
from census_worker.findings.demonstrations.layer import arrays_of, gap_between
from census_worker.findings.tracing import TracedLayer, first_line, is_finite, reaching
from census_worker.host import Json
from census_worker.submitted import location
from census_worker.variations import with_masks, with_raised_rates

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def demonstrate(case: Case, finding: Json, fit: Arguments) -> Result:
    result = worst_of(_results(case, finding, fit))
    if not result.attempt:
        return result
    return located(result, _line(case, finding, case.traced(result.attempt)))


def draws_from_its_own(case: Case, result: Result) -> bool:
    """No seed reaches a generator that it holds, so that its draws look like state."""
    assert result.attempt
    with case.layer_for(result.attempt) as layer:
        instance = layer.build()
        before = _states_of_generators(instance)
        layer.call(instance, layer.values(result.attempt.keywords["arguments"]))
    return _states_of_generators(instance) != before


def _states_of_generators(instance: object) -> list[object]:
    owners = instance.modules() if isinstance(instance, torch.nn.Module) else [instance]
    values = [value for owner in owners for value in getattr(owner, "__dict__", {}).values()]
    return [
        *(value.get_state().tolist() for value in values if isinstance(value, torch.Generator)),
        *(pickle.dumps(value) for value in values if isinstance(value, _GENERATORS)),
    ]


def _results(case: Case, finding: Json, fit: Arguments) -> Iterator[Result]:
    """At the base, since what shows only at the fit's sizes is an accident of them."""
    base, name = case.base, finding["argument"]
    arrays = written({n: item for n, item in base.call.items() if any(arrays_in(item.value))})
    match finding["kind"].removeprefix("FINDING_KIND_"):
        case "STOCHASTIC":
            # But the base has no dropout.
            for arguments in (base, fit):
                is_raised = finding["probe"] == "dropout"
                for own in with_raised_rates(arguments) if is_raised else [arguments]:
                    yield case.attempt(battery.stochastic, own)
        case "STATEFUL":
            yield case.attempt(battery.stateful, base)
        case "MUTATES_INPUT":
            yield case.attempt(battery.mutates_input, base, name=name)
        case "MIXES_BATCH":
            yield mixing_along(case, base, "batch")
        case "NON_FINITE":
            yield case.attempt(battery.non_finite, base, inputs=floats(base))
        case "CONSTANT":
            yield case.attempt(battery.ignores, base, others=arrays)
        case "IGNORES_ARGUMENT":
            for value in [arrays[name]] if name in arrays else _masks(base, name):
                yield case.attempt(battery.ignores, base, others={name: value})


def _masks(arguments: Arguments, name: str) -> Iterator[Any]:
    varied = (written(own.call) for index in (0, 1) for own in with_masks(arguments, index))
    return (call[name] for call in varied if call.get(name, "None") != "None")


def _line(case: Case, finding: Json, layer: TracedLayer) -> Json | None:
    last = layer.traces[-1] if layer.traces else []
    match finding["kind"].removeprefix("FINDING_KIND_"):
        case "STOCHASTIC":
            return location(*layer.draws[0]) if layer.draws else None
        case "STATEFUL" if len(layer.traces) > 2:
            # The first is a fresh instance's, and the last has the same arguments.
            return first_line(layer.traces[0], last, lambda a, b: gap_between(a, b) > 1e-6)
        case "MUTATES_INPUT":
            stores = {
                x.untyped_storage().data_ptr() for x in arrays_of(layer.passed[finding["argument"]])
            }
            writes = (op for op in last if op.is_in_place)
            own = (op for op in writes if op.operands[0].untyped_storage().data_ptr() in stores)
            return next((op.location for op in own), None)
        case "MIXES_BATCH" if len(layer.traces) == 2:
            # The first item was changed, and `reaching` looks at the first ones.
            count = case.base.sizes["batch"]
            differ = reaching(count, count - 1)
            return first_line(layer.traces[0], last, lambda a, b: differ(_flipped(a), _flipped(b)))
        case "NON_FINITE":
            made = (op for op in last if not is_finite(op.result) and is_finite(op.operands))
            return next((op.location for op in made if "fill" not in op.name), None)
    return None


def _flipped(x: torch.Tensor) -> torch.Tensor:
    return x.flip(list(range(x.dim())))
