"""The checks for LEAVES_UNWRITTEN and WRITES_OUT_OF_BOUNDS."""

from collections.abc import Callable
from dataclasses import replace

import torch

from census_worker.arguments import Arguments, arrays_in
from census_worker.comparison.blocks import half_dtype_of, past_blocks
from census_worker.comparison.probes import Probe
from census_worker.findings.case import (
    Attempt,
    Case,
    Result,
    State,
    located,
    not_applicable,
    worst_of,
    written,
)
from census_worker.findings.demonstrations import kernels
from census_worker.findings.demonstrations.layer import Layer
from census_worker.host import Json
from census_worker.kernels.log import log, take_events

_NO_KERNEL = "it launches no Triton kernel"


def check_unwritten(case: Case) -> Result:
    if not log.names:
        return not_applicable(_NO_KERNEL)
    result = worst_of(_attempt(case, kernels.leaves_unwritten, a) for a in case.once(_calls))
    return located(result, _last_store(case, result)) if result.attempt else result


def check_bounds(case: Case) -> Result:
    """The interpreter sees every write. The demonstration, which needs only Triton's, is for the script."""
    if not log.names:
        return not_applicable(_NO_KERNEL)

    def check(arguments: Arguments) -> Result:
        take_events()
        ran = _attempt(case, _forward_and_backward, arguments)
        if not (write := take_events().get("stray_write")):
            return ran
        shown = _attempt(case, kernels.writes_out_of_bounds, arguments)
        evidence = f"{_spoken(arguments)}, {write['message']}"
        return Result(State.FOUND, evidence, shown.attempt, location=write["location"])

    return worst_of(map(check, case.once(_calls)))


def _attempt(case: Case, demonstration: Callable[..., None], arguments: Arguments) -> Result:
    dtype = getattr(torch, half_dtype_of(arguments) or "float32")
    keywords = {"arguments": written(arguments.call), "sizes": _spoken(arguments)}
    return case.run(Attempt(demonstration, arguments, keywords, dtype))


def _forward_and_backward(layer: Layer, arguments: Json, sizes: str) -> None:
    kernels.results_of(layer, arguments, kernels.Allocations(kernels.FILLERS[0]))


def _calls(case: Case) -> list[Arguments]:
    return [case.at(p) for p in (Probe(), *past_blocks(case.draft)) if not p.evaluation_only]


def _spoken(arguments: Arguments) -> str:
    return "on " + " and ".join(str(list(array.shape)) for array in arrays_in(arguments.call))


def _last_store(case: Case, result: Result) -> Json | None:
    """To the first tensor of which a kernel has left a part as it was."""
    assert result.attempt
    filler = kernels.FILLERS[0]
    mode = kernels.Allocations(filler)

    def run(layer: Layer, arguments: Json, sizes: str) -> None:
        kernels.results_of(layer, arguments, mode)

    stores = log.stores = {}
    case.run(replace(result.attempt, demonstration=run))
    log.stores = None
    partial = (x for x in mode.made if x.data_ptr() in stores and (x == filler).any())
    return next((stores[x.data_ptr()] for x in partial), None)
