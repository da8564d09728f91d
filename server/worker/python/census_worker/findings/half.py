"""The check for BREAKS_IN_HALF."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import torch

from census_worker.arguments import Arguments
from census_worker.comparison import sizes
from census_worker.comparison.arrays import late_positions
from census_worker.comparison.probes import Inputs
from census_worker.findings.case import Case, Result, State, activations, worst_of
from census_worker.findings.demonstrations.half import breaks_in_half, error_of, of_kind
from census_worker.findings.demonstrations.layer import arrays_of
from census_worker.findings.padding import padded
from census_worker.findings.tracing import Operation, Trace, in_step

# Past the positions that bfloat16 counts to within four.
_LONG = 1100
_LARGEST_HALF = 65504
_MASKED = -1e8
_LARGE = ("outliers of 300", "inputs 8 times as large")
# A square's gain grows eightfold with inputs 8 times as large, and that of a sum not at all.
_FASTER = 3
# What a cast to float32 would mend. A product of two activations, as in attention's scores, needs
# more than that, and nearly all such code has one.
_OVERFLOWS = {"pow", "square", "exp", "expm1", "exp2", "cosh", "sinh", "var", "cumprod", "prod"}
_UNDERFLOWS = {"div", "truediv", "rdiv", "rtruediv", "reciprocal", "rsqrt", "log", "log2", "log10"}
_LOSES_ACCURACY = {"sin", "cos", "polar", "sub", "rsub", "cumsum", "cumprod", *_UNDERFLOWS}
_TAKES_A_CONSTANT = {"mul", "rmul", "add", "radd", "sub", "rsub", "to", "type_as", "where"}
_COUNTS_POSITIONS = {"sin", "cos", "arange", "cumsum", "polar"}


def check_half(case: Case) -> Result:
    plain = _attempt(case, case.base, "normal inputs", torch.float16)
    if plain.state != State.PASSED:
        return plain
    return worst_of(itertools.chain([plain], itertools.starmap(_attempt, _further(case))))


def amplifies(case: Case, result: Result) -> bool:
    """Whether it broke on large inputs, with which its true output grows as a product does."""
    assert result.attempt
    kind, inputs = (result.attempt.keywords[key] for key in ("kind", "inputs"))
    if kind not in _LARGE:
        return False
    gains = []
    with case.layer_for(result.attempt) as layer:
        for own in ("normal inputs", "inputs 8 times as large"):
            values = layer.values(result.attempt.keywords["arguments"])
            values |= {name: of_kind(values[name], own) for name in inputs}
            outputs = arrays_of(layer.call(layer.build(noise=0.1), values))
            largest = next(x for x in outputs if x.is_floating_point()).abs().max()
            gains.append(largest / max(values[name].abs().max() for name in inputs))
    return bool(gains[1] > _FASTER * gains[0])


def _further(case: Case) -> Iterator[tuple[Case, Arguments, str, torch.dtype]]:
    if case.draft.usual == Inputs.NORMAL and activations(case.base):
        for kind in (*_LARGE, "zeros"):
            yield case, case.base, kind, torch.float16
    for arguments, kind in itertools.islice(padded(case), 1):
        yield case, arguments, kind, torch.float16
    yield case, case.base, "normal inputs", torch.bfloat16
    if _COUNTS_POSITIONS.isdisjoint(case.draft.plain.watch.operations):
        return
    draft = case.draft
    draft.allow(1)
    for late in itertools.islice(filter(draft.works, late_positions(draft)), 1):
        yield case, case.at(late), late.name, torch.bfloat16
    if "length" in sizes.used_by(case.base):
        for long in itertools.islice(filter(draft.works, sizes.past(draft, _LONG)), 1):
            yield case, case.at(long), f"{long.sizes['length']} positions", torch.bfloat16


def _attempt(case: Case, arguments: Arguments, kind: str, dtype: torch.dtype) -> Result:
    inputs = activations(case.base)
    result = case.attempt(breaks_in_half, arguments, inputs=inputs, kind=kind, dtype=dtype)
    if not result.attempt or result.location:
        return result
    exact, low = case.traced(result.attempt).traces[:2]
    culprit = _culprit(exact, low, kind, ends_finite="NaN" not in result.text)
    if culprit and culprit[1]:
        return replace(result, location=culprit[0].location)
    where = f"`{culprit[0].name}`" if culprit else "no one operation"
    return Result(State.PASSED, f"what goes wrong on {kind} starts in {where}, which is no finding")


def _culprit(
    exact: Trace, low: Trace, kind: str, ends_finite: bool
) -> tuple[Operation, bool] | None:
    """The first operation that goes wrong, and whether the code is to blame for that."""
    may_be_inexact = kind not in _LARGE
    for true, rounded in in_step(exact, low):
        if true.result.shape != rounded.result.shape or true.result.is_complex():
            continue
        if not true.result.is_floating_point():
            # A choice that falls the other way explains any error after it.
            if not (true.result.equal(rounded.result) or _counts(true.result)):
                return true, False
        elif _overflows(true.result, rounded.result, spares_masks=ends_finite):
            return true, _is_avoidable(true)
        elif may_be_inexact and error_of(rounded.result, true.result) > 0.2:
            return true, true.name in _LOSES_ACCURACY or "positions" in kind
    return None


def _overflows(true: torch.Tensor, rounded: torch.Tensor, spares_masks: bool) -> bool:
    """A score of -1e9 hides a position just as well once it is minus infinity."""
    lost = true.isfinite() & ~rounded.isfinite()
    return bool((lost & (true > _MASKED) if spares_masks else lost).any())


def _counts(integers: torch.Tensor) -> bool:
    return integers.dtype != torch.bool and integers.numel() > 0 and int(integers.max()) > 256


def _is_avoidable(operation: Operation) -> bool:
    """For one that gives infinity or NaN in half precision alone."""
    arrays = [x for x in operation.operands if isinstance(x, torch.Tensor)]
    if operation.name in ("sum", "mean"):
        return bool((arrays[0] >= 0).all())
    if operation.name == "mul" and len(arrays) == 2 and arrays[0] is arrays[1]:
        return True
    numbers = [x for x in operation.operands if isinstance(x, int | float)]
    if operation.name in _TAKES_A_CONSTANT:
        return any(abs(number) > _LARGEST_HALF for number in numbers)
    if operation.name in ("div", "truediv"):
        return bool((torch.as_tensor(operation.operands[1]).abs() < 1e-4).any())
    return operation.name in _OVERFLOWS | _UNDERFLOWS
