"""The check for DEPENDS_ON_BATCH_SIZE."""

import contextlib
from dataclasses import replace

import torch

from census_worker.arguments import DECLARED, Arguments
from census_worker.comparison.probes import Probe
from census_worker.comparison.sizes import used_by
from census_worker.findings.case import Case, Result, State, axes_for, lead_name, not_applicable
from census_worker.findings.demonstrations.batches import (
    depends_on_batch_size,
    first_item_agrees,
    mixes_batch,
)
from census_worker.findings.demonstrations.layer import TOLERANCE, gap_between
from census_worker.findings.tracing import first_line
from census_worker.fit.roles import ArrayRole, array_role_of

# Of the largest magnitude, behind the inverse of an ill-conditioned matrix.
_MOST_FROM_ROUNDING = 0.1


def check_batch_size(case: Case) -> Result:
    base, axes = case.base, axes_for("batch", case.base)
    if not axes or base.sizes["batch"] < 2:
        return not_applicable("its input has no batch")
    if "CONSTANT" in case.earlier and case.draft.plain.weight_sizes:
        return not_applicable("its output doesn't depend on the items")
    for name, given in (*base.init.items(), *base.call.items()):
        if name not in axes and "batch" in used_by(Arguments(call={name: given})):
            if name not in base.call or not _has_a_row_for_each_item(case, name):
                return Result(
                    State.COULD_NOT_RUN, f"`{name}` follows the batch, and can't be split"
                )
            axes[name] = 0
    if case.shape_of(Probe(sizes={"batch": base.sizes["batch"] + 2})) is None:
        return not_applicable("it takes only one size of batch")
    output_axes, shape = case.output_axes("batch"), case.shape_of(Probe()) or ()
    if not output_axes or len(output_axes) > 1 or shape[output_axes[0]] % base.sizes["batch"]:
        return not_applicable("its output is of the batch as a whole")
    result = case.attempt(depends_on_batch_size, base, axes=axes, output_axis=output_axes[0])
    if not (result := case.confirmed(result)).attempt:
        return result
    traces = case.traced(result.attempt).traces
    # The batch comes first, and then its items from the last.
    item = base.sizes["batch"] - len(traces) + 1

    def differ(together: torch.Tensor, alone: torch.Tensor) -> bool:
        if together.dim() != alone.dim():
            return True
        grown = [axis for axis, size in enumerate(together.shape) if size != alone.shape[axis]]
        if len(grown) != 1 or alone.shape[grown[0]] != 1:
            return False
        return gap_between(together.narrow(grown[0], item, 1), alone) > TOLERANCE

    line = first_line(traces[0], traces[-1], differ)
    return replace(result, location=line) if line else result


def _has_a_row_for_each_item(case: Case, name: str) -> bool:
    value = case.survey.target.evaluate({name: case.base.call[name]})[name]
    shape = tuple(value.shape) if isinstance(value, torch.Tensor) else ()
    return shape[:1] == (case.base.sizes["batch"],) and shape.count(case.base.sizes["batch"]) == 1


def may_be_time(case: Case, result: Result) -> bool:
    """Whether the axis that was taken for the batch behaves as positions do."""
    assert result.attempt
    with contextlib.suppress(Exception), case.layer_for(result.attempt) as layer:
        return first_item_agrees(layer, **result.attempt.keywords)
    return False


def may_be_rounding(case: Case, result: Result) -> bool:
    assert result.attempt
    wide = replace(result.attempt, dtype=torch.float64)
    return result.gap < _MOST_FROM_ROUNDING and case.run(wide).state != State.FOUND


def ran_without_a_batch(case: Case, result: Result) -> bool:
    assert result.attempt
    ranks = {f"conv{axes}d": axes + 1 for axes in (1, 2, 3)}
    trace = case.traced(result.attempt).traces[0]
    return any(operation.result.dim() == ranks.get(operation.name) for operation in trace)


def mixing_along(case: Case, arguments: Arguments, size: str) -> Result:
    """Whether the items along an axis reach each other's output."""
    axes, output_axes = axes_for(size, arguments), case.output_axes(size)
    shape = case.shape_of(Probe())
    if not (axes and output_axes and shape and shape[output_axes[0]] == case.base.sizes[size]):
        return not_applicable("its output has no such axis")
    return case.attempt(mixes_batch, arguments, axes=axes, output_axis=output_axes[0])


def mixes_only_unknown_arrays(case: Case) -> bool:
    """Whether the items stay apart in all arrays but those that they may share, as a schedule."""
    if not (attempt := mixing_along(case, case.base, "batch").attempt):
        return False
    known = {
        name: axis
        for name, axis in attempt.keywords["axes"].items()
        if name == lead_name(case.base)
        or case.base.call[name].origin == DECLARED
        or array_role_of(name) not in (None, ArrayRole.STEPS)
    }
    alone = replace(attempt, keywords=attempt.keywords | {"axes": known})
    return bool(known) and case.run(alone).state == State.PASSED


def mixes_along(case: Case, arguments: Arguments, size: str) -> bool:
    return mixing_along(case, arguments, size).state == State.FOUND
