"""The probes whose inputs go past a large number that the code clamps to or compares with."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import replace

from census_worker.arguments import Array
from census_worker.comparison.arrays import counter, rules_of_axes
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import fitted, passing
from census_worker.comparison.statements import word_of

# The probe of outliers crosses a smaller limit, and a larger one stands for infinity.
_LEAST, _GREATEST = 100, 1e7
# A layer before the limit may shrink its input.
_MARGIN = 8
_CLAMPS = ("clamp", "clip", "hardtanh", "threshold", "minimum", "maximum")
_MAGNITUDES = {"abs", "norm", "amax", "amin", "max", "min"}


def plan_limits(draft: Draft) -> None:
    known = draft.focus.known
    floats = {
        name: item.value
        for name, item in draft.base.call.items()
        if isinstance(item.value, Array) and "float" in item.value.dtype
    }
    limits = [
        abs(operand.value)
        for statement in draft.survey.statements
        if not statement.is_inert and statement.key not in known and statement.is_among(draft.lines)
        for node in statement.nodes
        for operand in map(_unsigned, _limits_in(node, floats))
        if isinstance(operand, ast.Constant)
        and isinstance(operand.value, int | float)
        and _LEAST <= operand.value <= _GREATEST
    ]
    if floats and limits:
        name, array = next(iter(floats.items()))
        steps = counter(rules_of_axes(array))
        rule = f"{steps}.add(1).square().sin().mul({_MARGIN * max(limits)})"
        probe = passing(name, fitted(rule), f"{name} past {max(limits):g}")
        draft.keep_first([replace(probe, evaluation_only=True)])


def _limits_in(node: ast.AST, arrays: Collection[str]) -> Iterator[ast.expr]:
    match node:
        case ast.Call(func=function) if word_of(function).lower().startswith(_CLAMPS):
            yield from (*node.args, *(keyword.value for keyword in node.keywords))
        case ast.Compare(left=left, comparators=others):
            for side in (left, *others):
                is_array = word_of(side) in arrays
                if is_array or (isinstance(side, ast.Call) and word_of(side.func) in _MAGNITUDES):
                    yield from (left, *others)


def _unsigned(node: ast.expr) -> ast.expr:
    return node.operand if isinstance(node, ast.UnaryOp) else node
