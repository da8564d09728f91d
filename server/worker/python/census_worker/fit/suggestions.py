"""The values that an error suggests for a slot that it may be about."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Array, Sizes, Value, at, by_rule
from census_worker.fit.attempt import Attempt
from census_worker.fit.options import (
    EDGE_TABLE,
    LAYER_THAT_TAKES_MORE,
    MAKES_ONE_THAT_TAKES_MORE,
    SOME_TEXT,
    STAND_INS,
    square_tables,
    table_of,
    tables,
)
from census_worker.fit.roles import Role
from census_worker.fit.slot import Slot
from census_worker.fit.usage import Sign
from census_worker.variations import axes_of

_SUGGESTED_SIZES = 4  # An error names the sizes that clash first, and then whole shapes.
# A number from an error would be no reason to depart from these.
_FIXED_ROLES = (Role.HEADS, Role.KV_HEADS, Role.FLAG, Role.RATIO, Role.STRIDE, Role.DEPTH)
_DTYPES = {
    "bool": r"[Bb]ool",
    "int64": r"Long|int64|index|indices|integral",
    "complex64": "complex",
}
_A_GUESS = r"'?(?:int|float|Config|list|tuple|NoneType|Sequential)'?"
_LACKS = f"{_A_GUESS} object has no attribute"
_WANTS_INDICES = f"'indices'|{_LACKS} 'long'"
_WANTS_AN_ARRAY = (
    rf"(?:Tensor|ndarray).*(?:got|not) \(?{_A_GUESS}|got \((?:int|float),|number, not 'Config'|"
    f"cannot assign {_A_GUESS} object to buffer|"
    f"{_LACKS} '(?:shape|size|to|float|cuda|T|astype|sum|dot|device|dtype|permute|transpose|unsqueeze)'"
)
_WANTS_TEXT = (
    f"must be (?:a )?str|concatenate str|(?:not|be) a string|{_LACKS} '(?:split|lower|replace)'"
)
_WANTS_A_LIST = (
    r"'(?:int|float)' (?:object )?(?:is not (?:iterable|subscriptable)|has no len)|non-iterable int|"
    r"data must be a sequence|'int' and '(?:list|tuple)'|concatenate (?:list|tuple) \(not .(?:int|NoneType)"
)
_WANTS_A_LAYER = f"{_A_GUESS} object is not callable|is not a Module subclass"
_REFUSES_MORE = re.compile(r"\.forward\(\) (takes|got an unexpected)")
_WANTS_MORE = re.compile(f"Sequential{_REFUSES_MORE.pattern}")
_WANTS_A_SHAPE = re.compile(
    r"cannot reshape array of size \d+ into shape \((\d+(?:,\d+)+)\)|"
    r"shape '\[(\d+(?:, \d+)+)\]' is invalid for input of size 1$"
)
_INDICES = ["torch.arange(length) % 4", EDGE_TABLE]
_NUMBER_LISTS = [
    *("[width, width]", "[3, 3]", "[(3, 3)] * 2", "[[1, 3, 5]] * 2"),
    *("(width, width)", "[width] * 4"),
]
_CLASS_WEIGHTS = "torch.linspace(0.5, 1.5, width)"
_STAGES = (4, 6, 8)
_KINDS = {
    _WANTS_INDICES: _INDICES,
    _WANTS_AN_ARRAY: [*tables(), *square_tables(), *_INDICES],
    "as parameter '": [f"nn.Parameter({table})" for table in list(tables())[::2]],
    r"Only Tensors of floating point|Invalid \w+ (parameter|value)|between 0 and 1": ["0.3"],
    "weight tensor should be defined": [f"({_CLASS_WEIGHTS}).tolist()", _CLASS_WEIGHTS],
    _WANTS_TEXT: [
        SOME_TEXT,
        "'relu'",
        "'ReLU'",
        "'2_2'",
        "'2,2'",
        "['relu', 'relu']",
        "['a', 'b']",
    ],
    _WANTS_A_LIST: [*_NUMBER_LISTS, "[(0, 1), (1, 2)]", "['a', 'b']"],
    f"{_LACKS} '(?:items|values|keys)'": ["{'a': width, 'b': 2 * width}", "{'a': (width,)}"],
    _WANTS_A_LAYER: list(STAND_INS),
}


def of_another_kind(slot: Slot, option: Value, failed: Attempt) -> Iterator[Value]:
    """Another dtype, or an array, a string or a list in place of a number."""
    if isinstance(option, Array):
        named = (dtype for dtype, pattern in _DTYPES.items() if re.search(pattern, failed.message))
        yield from (replace(option, dtype=dtype) for dtype in named)
    elif not (slot.is_array or slot.part or slot.role in (Role.FLAG, Role.HEADS, Role.DEVICE)):
        is_a_list = getattr(option, "rule", "").startswith(("[", "("))
        named = (pattern for pattern in _KINDS if re.search(pattern, failed.message))
        for pattern in named:
            if pattern == _WANTS_AN_ARRAY and is_a_list:
                yield from (by_rule(f"[{table}] * 3") for table in square_tables())
            if pattern == _WANTS_A_LAYER and slot.role in (Role.ACTIVATION, Role.NORM):
                yield by_rule(
                    "nn.GELU()" if slot.role == Role.ACTIVATION else "nn.LayerNorm(width)"
                )
            if pattern == _WANTS_A_LAYER and is_a_list:
                yield from (by_rule(f"[{layer}, {layer}]") for layer in STAND_INS)
            yield from map(by_rule, _KINDS[pattern])
        if slot.has(Sign.FACTORY) and _REFUSES_MORE.search(failed.message):
            yield by_rule(MAKES_ONE_THAT_TAKES_MORE)
        elif _WANTS_MORE.match(failed.message) and not slot.has(Sign.APPLIED):
            # The code calls copies of it. One that it calls itself has likelier options.
            yield by_rule(LAYER_THAT_TAKES_MORE)
        if re.search(r"index (\d+ is )?out of range", failed.message):
            yield from _longer(getattr(option, "rule", ""))
            if re.search(rf"\b{re.escape(slot.name)}\[-?[2-5]\]\[", failed.line):
                # The widths within each of several blocks.
                yield by_rule("[[width] * 3] * 6")
        if is_a_list and "gpu" in slot.name and "cuda" in failed.line:
            yield by_rule("[]")
        if (shape := _WANTS_A_SHAPE.match(failed.message)) and not failed.reached:
            axes = ", ".join(re.findall(r"\d+", shape[1] or shape[2]))
            yield by_rule(f"{table_of(axes)}.numpy()")
        for key in (key for name, key in failed.lookups if name in slot.names):
            # As a vocabulary, in which the code looks up its padding.
            yield by_rule(repr({key: 0, "a": 1, "b": 2, "c": 3}))


def _longer(rule: str) -> Iterator[Value]:
    """For a list that has an item for each stage."""
    if flat := re.fullmatch(r"\[([^\[(,]+)((?:, [^\[(,]+)*)\](?: \* (\d))?", rule):
        length = (1 + flat[2].count(",")) * int(flat[3] or 1)
        lists = ([flat[1]] * count for count in _STAGES if count > length)
        yield from (by_rule(f"[{', '.join(items)}]") for items in lists)


def of_another_word(text: str, failed: Attempt) -> Iterator[Value]:
    """A string that the failed check takes, in place of the value or the items that it refused."""
    yield from map(by_rule, failed.words.get(text, ()))
    if text.startswith(("[", "(")):
        first, *others = text[1:-1].removesuffix(",").split(", ")
        if words := failed.words.get(first):
            # Each kind of item gets its turn.
            items = itertools.islice(itertools.cycle(words), 1 + len(others))
            yield by_rule(f"[{', '.join(items)}]")


def of_another_mode(text: str, failed: Attempt) -> Iterator[Value]:
    """For a string, those that a library's message lists, as in "linear | bilinear"."""
    listed = re.search(r"\w+(?: \| \w+)+", failed.message) if text.startswith("'") else None
    yield from (by_rule(repr(mode)) for mode in (listed[0].split(" | ") if listed else ()))


def of_another_size(slot: Slot, option: Value, failed: Attempt, sizes: Sizes) -> Iterator[Value]:
    """Puts a size that the error names in the place of another that it names."""
    rules = [next((n for n in sizes if sizes[n] == hint > 2), str(hint)) for hint in failed.hints]
    if isinstance(option, Array):
        axes = axes_of(option)
        shapes = [
            [*axes[:i], rule, *axes[i + 1 :]]
            for i in reversed(range(len(axes)))
            if eval(axes[i], {}, sizes) in failed.hints
            for rule in rules[:_SUGGESTED_SIZES]
        ]
        shapes += (["batch", rule] for rule in rules[-2:])
        yield from (replace(option, rule=f"({', '.join(shape)},)") for shape in shapes)
    elif slot.role not in _FIXED_ROLES and getattr(at(option, sizes), "text", "").isdigit():
        yield from (by_rule(rule) for rule in rules[:_SUGGESTED_SIZES])
