"""The excuses for MIXES_BATCH and DEPENDS_ON_BATCH_SIZE."""

import ast
import re

from census_worker.comparison.survey import value_of
from census_worker.findings.batches import (
    may_be_rounding,
    may_be_time,
    mixes_only_unknown_arrays,
    ran_without_a_batch,
)
from census_worker.findings.case import Case, Result, arrays_by_name
from census_worker.findings.guesses import (
    has_a_placeholder,
    made_up_option,
    second_input,
    unsplit_array,
)
from census_worker.fit.roles import ArrayRole, array_role_of, snake
from census_worker.scan.axis_order import is_batch_first
from census_worker.scan.uses import dotted
from census_worker.signatures import parse
from census_worker.variations import main_of

_MIXES = re.compile(r"mixup|cutmix|sinkhorn")
# With their numbers of arguments.
_NAME_NO_AXIS = {("nn.Softmax", 0), ("nn.LogSoftmax", 0), ("F.softmax", 1), ("F.log_softmax", 1)}


def batch_excuse(case: Case, kind: str, result: Result) -> str:
    return _for_mixing(case, kind, result) or _for_a_guessed_batch(case, result)


def _is_about_values(result: Result) -> bool:
    return "shape" not in result.text and "raises" not in result.text


def _for_mixing(case: Case, kind: str, result: Result) -> str:
    ran = [s for s in case.survey.statements if s.is_among(case.draft.plain.lines)]
    if any(map(_MIXES.search, (snake(case.symbol), *(s.function for s in ran)))):
        return "it is made to work on a batch as a whole"
    if "MIXES_BATCH" not in case.earlier:
        return ""
    place = result.location or {}
    blamed = [s for s in ran if s.is_among({(place.get("path", ""), place.get("line", 0))})]
    owners = (case.symbol, *(statement.owner for statement in blamed))
    if is_a_loss(case) or any("batch" in snake(owner) for owner in owners):
        return "it is made to work on a batch as a whole"
    axes = (slot for slot in case.survey.settings() if slot.name in ("dim", "axis"))
    if any(value_of(slot, case.base) == 0 for slot in axes):
        return "an option tells it to work along the first axis"
    main = main_of(case.base)
    if len(main.shape) < 3:
        return "the rows of its input may be nodes or positions"
    if any(_suits_a_matrix(node) for s in ran for node in s.nodes) and not _shows_its_batch(case):
        return "it uses `.T` or a softmax with no axis, and so may take a matrix"
    if "STOCHASTIC" in case.earlier or not main.rule.startswith("(batch"):
        return "which axis is the batch was a guess"
    if mixes_only_unknown_arrays(case):
        return "a further array may have no batch, though it was given one"
    if kind != "MIXES_BATCH" and has_a_placeholder(case):
        return "a placeholder took the place of one of its layers"
    return ""


def _suits_a_matrix(node: ast.AST) -> bool:
    """As an activation's `.T` does, or a softmax that names no axis."""
    if isinstance(node, ast.Call) and not node.keywords:
        return (".".join(dotted(node.func)), len(node.args)) in _NAME_NO_AXIS
    return isinstance(node, ast.Attribute) and node.attr == "T" and dotted(node)[:1] != ["self"]


def _shows_its_batch(case: Case) -> bool:
    sources = (parse(function) for function in case.survey.target.call_functions[:1])
    return any(parsed and is_batch_first(parsed[1]) for parsed in sources)


def _for_a_guessed_batch(case: Case, result: Result) -> str:
    arrays = arrays_by_name(case.base)
    if ArrayRole.EDGES in map(array_role_of, arrays):
        return "the rows of its input are the nodes of a graph"
    if _is_about_values(result) and (name := made_up_option(case)):
        return f"`{name}` has no default, and its value was a guess"
    is_squeezed = "squeeze()" in (result.location or {}).get("text", "")
    is_unknown = second_input(case) or unsplit_array(case)
    if (is_unknown and not is_squeezed) or (not result.location and len(arrays) > 1):
        return "an array may need another shape than was guessed"
    if (
        _is_about_values(result)
        and "MIXES_BATCH" not in case.earlier
        and may_be_rounding(case, result)
    ):
        return "it doesn't run in float64, so rounding may be the cause"
    if ran_without_a_batch(case, result):
        return "a convolution took its input for one item"
    is_shown = _shows_its_batch(case)
    is_a_layer = case.survey.target.is_class or re.search("att(n|en)", snake(case.symbol))
    if not (is_a_layer or is_shown or is_squeezed):
        return "nothing shows that this function's first axis is a batch"
    is_read_so = case.reads_sequence_first and _is_about_values(result)
    is_in_doubt = is_read_so or may_be_time(case, result)
    return "it may put the sequence first" if is_in_doubt and not is_shown else ""


def is_a_loss(case: Case) -> bool:
    is_one_number = [x.dim() for x in case.draft.plain.outputs] == [0]
    return is_one_number or bool(re.search("loss|criterion", snake(case.symbol)))
