"""Says why a finding is probably no fault: the code means it, or Census guessed its use wrong."""

import ast
import re

from census_worker.arguments import DECLARED
from census_worker.comparison.watch import ATTENDING
from census_worker.findings.batch_excuses import batch_excuse, is_a_loss
from census_worker.findings.battery import draws_from_its_own
from census_worker.findings.case import Case, Result, State, arrays_by_name, floats, lead_name
from census_worker.findings.demonstrations.layer import arrays_of
from census_worker.findings.guesses import (
    guessed_part,
    guessed_values,
    has_a_placeholder,
    invented_cause,
    is_cramped,
    made_up_option,
    mask_of_floats,
    may_have_swapped_axes,
    needs_no_offset,
    second_input,
    unknown_array,
)
from census_worker.findings.half import amplifies
from census_worker.findings.masks import (
    KEYS_AND_VALUES,
    NOT_OF_POSITIONS,
    OF_ANOTHER_SEQUENCE,
    is_for_an_absent_array,
    mask_slots,
)
from census_worker.findings.padding import finds_its_own_padding
from census_worker.fit.roles import ArrayRole, array_role_of, snake
from census_worker.host import Json
from census_worker.scan.uses import dotted

_COMPUTES_A_LAYER = re.compile(
    r"att(n|en)|sdpa|dot_product|masked|norm(?!al)|loss|softmax|layer|rotary|rope|pool|[gs]i?e?lu$"
)
_WRITES_BY_NAME = re.compile(r"_$|in_?place|init|update|fill|reset|^set_|^zero|^copy")
_KEEPS_STATE_BY_NAME = re.compile(
    r"cache|stream|memory|queue|bank|buffer|meter|metric|running|moving|(^|_)(ema|lif)($|_)|spik|neuron"
)
_MANAGES_STATE = re.compile(r"reset|states|(reset|detach|clear)_(state|hidden|cache|memory)s?")
_MEANS_TO_LOOK_AHEAD = re.compile(r"look_?ahead(?!_mask)|^right(_context|_frames)?$")
_HOLDS_ATTENTION = re.compile(
    r"att(n|en)|(^|_)(mh?s?a|[gm]qa|mla)|sdpa|dot_product|head|former|(en|de)coder|layer|block|pad"
)
_OF_PADDING = re.compile(r"pad|att|len|seq|src|valid|^(input_|x_)?masks?$")
_HOLDS_STATE = re.compile(r"state|cache|^out$|buffer")
_TAKES_ONLY_THE_FORM = re.compile(r".*_like|new(_.*)?")
# Where values go depends on every layer on their way.
_OF_DATAFLOW = {"CONSTANT", "IGNORES_ARGUMENT", "LEAKS_PADDING", "LOOKS_AHEAD", "MIXES_BATCH"}
_OF_THE_WHOLE = {"CACHE_DISAGREES", "DEPENDS_ON_BATCH_SIZE", "STATEFUL", *_OF_DATAFLOW}
_OF_POSITIONS = {"CACHE_DISAGREES", "LEAKS_PADDING", "LOOKS_AHEAD"}
# These depend on what the arrays stand for, which only a caller knows of a plain function.
_OF_ACTIVATIONS = {
    *("IGNORES_ARGUMENT", "LEAKS_PADDING", "MIXES_BATCH", "MUTATES_INPUT", "NON_FINITE"),
    *("DEPENDS_ON_BATCH_SIZE", "NON_FINITE_GRADIENT", "BREAKS_IN_HALF"),
}


def excuse_for(case: Case, finding: Json, result: Result, earlier: list[Json]) -> str:
    """Empty if there is none. `earlier` are the findings of the battery's probes."""
    kind, name = finding["kind"].removeprefix("FINDING_KIND_"), finding["argument"]
    if result.state == State.COULD_NOT_RUN:
        return f"no script could confirm it: {result.text}"
    if not result.attempt:
        return "it doesn't show with the code's own weights, at sizes that all differ"
    if not case.survey.target.is_class and (excuse := _for_a_function(case.symbol, kind)):
        return excuse
    if excuse := _for_a_guess(case, kind, result):
        return excuse
    has_weights = bool(case.draft.plain.weight_sizes)
    match kind:
        case "STOCHASTIC":
            return _for_drawing(case, result)
        case "STATEFUL" if _says_stateful(case):
            return "it is made to keep state"
        case "STATEFUL" if draws_from_its_own(case, result):
            return "it draws samples on purpose, from a generator of its own"
        case "MUTATES_INPUT" if _says_in_place(case, name):
            return "it says that it works in place"
        case "NON_FINITE" if finding["probe"] == "unit" or has_weights or not result.location:
            return "its inputs may have a range that Census doesn't know"
        case "MIXES_BATCH" | "DEPENDS_ON_BATCH_SIZE":
            return batch_excuse(case, kind, result)
        case "LOOKS_AHEAD" if any(map(_MEANS_TO_LOOK_AHEAD.search, _own_words(case))):
            return "its code speaks of positions that it may look ahead to"
        case "BREAKS_IN_HALF" if is_a_loss(case) and _is_of_range(kind, result):
            return "a loss is computed in float32, also under autocast"
        case "BREAKS_IN_HALF" if amplifies(case, result):
            return (
                "its true output grows faster than its input, so large inputs are out of its range"
            )
        case "CONSTANT":
            return _for_constancy(case)
        case "LEAKS_PADDING" if is_a_loss(case) and not floats(case.base):
            return (
                "its ids may also be the labels of its loss, which has its own way to ignore them"
            )
        case "LEAKS_PADDING" if finds_its_own_padding(case, result):
            return "it takes zeros for padding, whatever its mask says"
        case "IGNORES_ARGUMENT" | "LEAKS_PADDING":
            return _for_ignoring(case, name, result, earlier)
    return ""


def _for_a_function(symbol: str, kind: str) -> str:
    """A layer that uses it shows the same line, and has no such excuse."""
    if kind in ("STOCHASTIC", "STATEFUL", "CONSTANT"):
        return "a function has no evaluation mode, and may be meant to draw or make an array"
    if symbol.startswith("_") and kind in _OF_ACTIVATIONS | _OF_DATAFLOW:
        return "it is private, and its callers may see to this"
    is_helper = kind in _OF_ACTIVATIONS and not _COMPUTES_A_LAYER.search(snake(symbol))
    return "nothing shows that a batch of activations reaches this function" if is_helper else ""


def _for_a_guess(case: Case, kind: str, result: Result) -> str:
    is_of_range = _is_of_range(kind, result)
    if (kind in _OF_DATAFLOW or is_of_range) and has_a_placeholder(case):
        return "a placeholder took the place of one of its layers"
    if kind in _OF_THE_WHOLE and (name := guessed_part(case)):
        return f"the module for `{name}` was a guess, and is checked by itself"
    if kind == "CACHE_DISAGREES" and re.match(r"through `\w*step`, a chunk", result.text):
        return "a step may be one position, and single steps agree"
    if kind in {"CACHE_DISAGREES", *_OF_DATAFLOW} and is_cramped(case):
        return "it ran only at sizes so small that its axes may broadcast"
    if kind in {"CACHE_DISAGREES", "STATEFUL", *_OF_DATAFLOW} and (name := made_up_option(case)):
        return f"`{name}` has no default, and its value was a guess"
    if kind in _OF_POSITIONS and may_have_swapped_axes(case):
        return "it ran only with as many positions as channels, so these may be swapped"
    if is_of_range and (name := unknown_array(case) or mask_of_floats(result)):
        return f"`{name}` may have a range that Census doesn't know"
    if kind in _OF_POSITIONS and (name := unknown_array(case, along="length")):
        return f"`{name}` may have its positions elsewhere than was guessed"
    if kind == "CACHE_DISAGREES" and needs_no_offset(case, result):
        return "its values don't depend on the place along the axis that was taken for positions"
    if kind in ("CACHE_DISAGREES", "LOOKS_AHEAD") and (name := invented_cause(case, result)):
        return f"it doesn't show with `{name}` at 0, whose value was a guess"
    return ""


def _is_of_range(kind: str, result: Result) -> bool:
    """Whether it might go away if the inputs had other magnitudes or signs."""
    if kind == "NON_FINITE_GRADIENT":
        return "normal inputs" in result.text
    return kind == "NON_FINITE" or (kind == "BREAKS_IN_HALF" and "raises" not in result.text)


def _own_words(case: Case) -> set[str]:
    return {word for s in case.survey.statements if s.owner == case.symbol for word in s.words}


def _says_stateful(case: Case) -> bool:
    return bool(
        _KEEPS_STATE_BY_NAME.search(snake(case.symbol))
        or any(
            re.search("cache|past|start|offset|^(idx|index)$", name)
            for name in case.survey.slots.call
        )
        or any(map(_MANAGES_STATE.fullmatch, _own_members(case)))
    )


def _own_members(case: Case) -> set[str]:
    own = [s for s in case.survey.statements if s.owner == case.symbol]
    names = (dotted(node) for s in own for node in s.nodes if isinstance(node, ast.Attribute))
    return {s.function for s in own} | {name[1] for name in names if name[:1] == ["self"]}


def _for_drawing(case: Case, result: Result) -> str:
    line = (result.location or {}).get("text", "")
    is_dropout = re.search(r"(?i)drop|keep_prob|attention", line) or "drop" in snake(case.symbol)
    is_on_purpose = re.search(r"training *= *True", line)
    return "" if is_dropout and not is_on_purpose else "it draws samples on purpose"


def _says_in_place(case: Case, name: str) -> bool:
    slots = case.survey.slots
    has_flag = any(re.fullmatch("in_?place", flag) for flag in (*slots.init, *slots.call))
    return bool(
        has_flag or _WRITES_BY_NAME.search(case.symbol.lower()) or _HOLDS_STATE.search(name)
    )


def _for_constancy(case: Case) -> str:
    is_blank = all(x.numel() > 1 and x.unique().numel() == 1 for x in case.draft.plain.outputs)
    if not is_blank or "zero" in snake(case.symbol) or "STOCHASTIC" in case.earlier:
        return "it may need only the shape of its input"
    is_sure = case.draft.plain.weight_sizes and not guessed_values(case)
    return "" if is_sure else "it may need other sizes or values than those that were guessed"


def _for_ignoring(case: Case, name: str, result: Result, earlier: list[Json]) -> str:
    ignored = {f["argument"] for f in earlier if f["kind"] == "FINDING_KIND_IGNORES_ARGUMENT"}
    is_mask = array_role_of(name) in (ArrayRole.MASK, ArrayRole.LENGTHS)
    if is_mask and is_for_an_absent_array(case, name):
        return f"`{name}` is for an array that was not given"
    assert result.attempt
    hidden = result.attempt.keywords.get("axes", {})
    if not all(
        n == lead_name(case.base) or KEYS_AND_VALUES.fullmatch(n) or OF_ANOTHER_SEQUENCE.search(n)
        for n in hidden
    ):
        return f"`{name}` may be for another of its arrays"
    if is_mask and NOT_OF_POSITIONS.search(name):
        return f"`{name}` hides no positions, and may be for a library that has dropped it"
    slot = case.survey.slots.call.get(name)
    if slot and any(choice.startswith("'") for choice in slot.usage.choices):
        return f"`{name}` is compared with strings, and so may be no array"
    is_tied = any(name.startswith(f"{array}_") for array in hidden)
    if is_mask and not is_tied and (other := second_input(case)):
        return f"`{name}` may be for another array, since it also takes `{other}`"
    attends = case.draft.plain.watch.operations & ATTENDING
    if is_mask and not (attends or is_tied or _OF_PADDING.search(name)):
        return f"nothing shows that `{name}` hides padding"
    if not _reads(case, result, name):
        if _has_a_reader_that_did_not_run(case, name):
            return f"another branch reads `{name}`"
        # Attention that drops its mask is a trap, whatever interface it has to fit.
        is_attention = attends and _HOLDS_ATTENTION.search(f"{snake(case.symbol)} {name}")
        is_trap = is_mask and ignored <= {name} and is_attention and len(mask_slots(case)) < 2
        return (
            "" if is_trap else f"it never reads `{name}`, and may take it only to fit an interface"
        )
    if hidden and len(mask_slots(case)) > 1 and not re.search("key|att(n|ention)", name):
        return f"`{name}` may be for its output, and another mask for its attention"
    is_declared = name in case.base.call and case.base.call[name].origin == DECLARED
    # A mask that the fit had to give may be of floats, none of which equals 0.
    is_varied = is_mask and attends and name not in arrays_by_name(case.base)
    is_sure = hidden or is_declared or is_varied
    return "" if is_sure else f"`{name}` may need another shape than was guessed"


def _has_a_reader_that_did_not_run(case: Case, name: str) -> bool:
    """But for those under `if mask is not None`, since the base may have none."""
    return any(
        name in s.words
        and s.parent
        and not s.is_among(case.draft.plain.lines)
        and not any(name in outer.words for outer in s.ancestors())
        for s in case.survey.statements
        if s.owner == case.symbol
    )


def _reads(case: Case, result: Result, name: str) -> bool:
    """Whether any operation computes with the values of this argument."""
    assert result.attempt
    layer = case.traced(result.attempt)
    given = {id(x) for x in arrays_of(layer.passed.get(name))}
    for operation in layer.traces[-1]:
        # A cast takes only the form of its second operand.
        is_cast = operation.name == "to" or operation.name.endswith("_as")
        read = {id(x) for x in arrays_of(operation.operands[:1] if is_cast else operation.operands)}
        if read & given and not _TAKES_ONLY_THE_FORM.fullmatch(operation.name):
            return True
    return False
