"""The values that a slot may take, likeliest first."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch

from census_worker.arguments import Array, Python, Tuple, Value, packed
from census_worker.fit import miniature
from census_worker.fit.layouts import Layout
from census_worker.fit.roles import ArrayRole, Role, array_role_of
from census_worker.fit.slots import REQUIRED, Slot, Slots
from census_worker.fit.usage import Sign


@dataclass(frozen=True)
class Configured:
    """A config, made by this expression from the slot's fields."""

    constructor: str
    in_a_list: bool = False


# None leaves the default in place.
type Option = Value | Configured | None

HEAD = "width // heads"
_GRID = "(rows, columns)"
# In place of a layer. They take any shape, and unlike nn.Identity() it shows where they are called.
STAND_IN = "nn.Sequential(nn.PReLU(), nn.Tanh())"
_MAKES_ONE = f"lambda *_, **__: {STAND_IN}"
_TAKES_MORE = "lambda x, *_, **__: x.tanh()"
STAND_INS = (STAND_IN, _MAKES_ONE, _TAKES_MORE)
# Not empty, which would skip whatever goes through it.
SOME_TEXT = "'text'"
_ONLY_OF_ARRAYS = {
    *("shape", "size", "clone", "detach", "unsqueeze", "view", "reshape", "transpose", "matmul"),
}
_SIZES = ["width", HEAD, "4 * width", "length", "2 * width", "2", "1"]

_RULES: dict[Role | None, list[str]] = {
    Role.WIDTH: [
        "width",
        HEAD,
        "2 * width",
        "length",
        "4 * width",
        "width // 2",
        "3",
        "1",
        "width // 4",
    ],
    Role.OTHER_WIDTH: ["width", "2 * width", HEAD, "4 * width", "1"],
    Role.INNER: ["4 * width", "width", HEAD, "2 * width"],
    Role.HEADS: ["heads", "1"],
    Role.KV_HEADS: ["heads", "1"],
    Role.HEAD_WIDTH: [HEAD, "width", f"{HEAD} // 2"],
    Role.RATIO: ["4", "1"],
    Role.MAX_LENGTH: ["64", "length", "2"],
    Role.LENGTH: ["length", "64", "length - 1", "width"],
    Role.ROWS: ["rows", "1", "length"],
    Role.COLUMNS: ["columns", "length - 1", "1"],
    Role.FRAMES: ["frames", "batch", "length"],
    Role.BATCH: ["batch"],
    Role.RESOLUTION: ["rows", _GRID, "length", "(frames, rows, columns)", "2 * rows", "1"],
    Role.WINDOW: ["2", "(2, 2)", "rows", _GRID, "length", "(frames, rows, columns)", "1", "(1, 1)"],
    Role.PATCH: ["2", "1", "(2, 2)", "4"],
    Role.REDUCTION: ["1", "2"],
    Role.VOCABULARY: ["64"],
    Role.KERNEL: ["3", "1", "2"],
    Role.STRIDE: ["1", "2"],
    Role.ZERO: ["0", "1", "None"],
    Role.GROUPS: ["1", "heads", "width"],
    Role.DEPTH: ["2", "1"],
    Role.CLASSES: ["width"],
    Role.FLAG: ["False", "True"],
    Role.RATE: ["0.0"],
    Role.EPSILON: ["1e-05"],
    Role.SCALE: ["1.0", "None", "1"],
    Role.THETA: ["10000.0"],
    Role.SPATIAL_AXES: ["2", "3", "1", "width"],
    Role.DEVICE: ["'cpu'"],
    Role.DTYPE: ["torch.float32"],
    Role.NORM: ["nn.LayerNorm", "nn.BatchNorm2d", "nn.LayerNorm(width)", "None", "nn.BatchNorm1d"],
    Role.ACTIVATION: ["nn.GELU", "'gelu'", "nn.GELU()", "'relu'", "None"],
    Role.CONFIG: ["None", "{}"],
    None: [*_SIZES, "None", "False", "0", _GRID, STAND_IN, _TAKES_MORE],
}

# Every implementation gets the same value for these, even where it has a default.
_SHARED = {
    *(Role.WIDTH, Role.OTHER_WIDTH, Role.INNER, Role.HEADS, Role.KV_HEADS, Role.HEAD_WIDTH),
    *(Role.RATIO, Role.MAX_LENGTH, Role.ROWS, Role.COLUMNS, Role.RESOLUTION),
}
# These keep their defaults unless those are too large for the input.
_SHRINKABLE = {
    *(Role.LENGTH, Role.FRAMES, Role.BATCH, Role.WINDOW, Role.PATCH, Role.REDUCTION, Role.GROUPS),
    None,
}

MASKS = [
    "(batch, length)",
    "(length, length)",
    "(batch, length, length)",
    "(batch, 1, length, length)",
    "(batch, 1, 1, length)",
    "(batch, 1, length)",
    "(batch, length, 1)",
    "(length, batch)",
    "(batch, rows, columns)",
    "(batch, 1, rows, columns)",
]
_ROTARY = [
    f"(length, {HEAD})",
    f"(batch, length, {HEAD})",
    f"(length, {HEAD} // 2)",
    f"(1, 1, length, {HEAD})",
    f"(1, length, 1, {HEAD})",
    f"(batch, length, {HEAD} // 2)",
    f"(length, {HEAD} // 2, 2)",
    f"(length, {HEAD} // 2, 2, 2)",
    f"(batch, 1, length, {HEAD} // 2, 2, 2)",
    f"(length, 2 * {HEAD})",
    f"(2, batch, 1, length, {HEAD})",
    "(length, width)",
]
_COMPANIONS = [
    "(batch, width)",
    "(batch, length, width)",
    "(batch, 1, width)",
    "(1, batch, width)",
    "(batch, length, length)",
    "(length, length)",
    "(batch, length)",
    "(batch, heads, length, length)",
    "(batch, length, length, width)",
    "(batch, 2, length)",
    "(batch, length, 3)",
    "(batch, length, 2)",
    "(batch, length, 1)",
    "(length, width)",
    "(batch,)",
    "(batch, width, rows, columns)",
    "(width,)",
    f"(length, {HEAD})",
]
_FULL_LENGTHS = "torch.full((batch,), length)"
_INTEGERS = {ArrayRole.EDGES: "(2, length)", ArrayRole.TOKEN_IDS: "(batch, length)"}
BOXES = "torch.tensor([[0.3, 0.6, 2.9, 3.2], [1.2, 0.1, 3.7, 2.4]])"
_BOXES_BY_IMAGE = f"[{BOXES}] * batch"
_REGIONS = "torch.tensor([[0, 0.3, 0.6, 2.9, 3.2], [batch - 1, 1.2, 0.1, 3.7, 2.4]])"
# They take any shape, and their order matters.
_TWO_LAYERS = "[nn.Tanh(), nn.Softplus()]"
_LAYERS = re.compile(r"(torch\.)?(nn\.)?[\w.]*ModuleList|([Ll]ist|Sequence)\[[\w.]*\bModule\]")
_GRID_COMPANIONS = [
    "(batch, 1, rows, columns)",
    "(batch, width, rows // 2, columns // 2)",
    "(batch, width, 2 * rows, 2 * columns)",
    "(batch, 2, rows, columns)",
]


def options_for(slot: Slot, slots: Slots, layout: Layout) -> list[Option]:
    if slot.part:
        return [_python(slot.part)]
    if slot.is_array:
        options = list(_array_options(slot, slots, layout))
    else:
        is_list = bool(re.match(r"([Ll]ist|Sequence)\[", slot.annotation))
        configs = (Configured(name, is_list and name != "Config") for name in slot.fields)
        options = [*configs, *map(_python, (*slot.documents, *_scalar_rules(slot, layout)))]
        if _is_table(slot):
            options = [*map(_python, tables()), *options]
        elif slot.path[0] == "init" and slot.has(Sign.TABLE, Sign.TENSOR) and slot.role is None:
            options += map(_python, tables())
    first: list[Option] = []
    if layout.stages and not slot.declared:
        if slot.is_array and slot is not main_array(slots):
            if miniature.is_needed(slot):
                first += miniature.arrays_for(slot, layout)
            else:
                options = [*miniature.arrays_for(slot, layout), *options]
        first += map(_python, miniature.rules_for(slot))
    return list(dict.fromkeys([*first, *_with_default(slot, options, layout)]))


def _is_table(slot: Slot) -> bool:
    """Whether one of the constructor's arguments is surely an array."""
    if slot.path[0] != "init" or slot.default is not REQUIRED or slot.has(Sign.FACTORY):
        return False
    read = slot.usage.fields.keys()
    is_read_as_one = bool(read & _ONLY_OF_ARRAYS) and all(hasattr(torch.Tensor, n) for n in read)
    is_annotated = re.fullmatch(r"[\w.]*(Tensor|ndarray|array)", slot.annotation)
    return bool(is_annotated or (is_read_as_one and slot.role != Role.CONFIG))


def tables() -> Iterator[str]:
    for axes in ("64, width", "length, length", "width", "batch, batch", "batch, length, width"):
        yield from (table_of(axes), f"{table_of(axes)}.numpy()")


def table_of(axes: str) -> str:
    """A constructor takes no shared inputs, so its arrays have values that only look random."""
    return f"torch.arange({axes.replace(',', ' *')}).square().cos().view({axes})"


def is_guessed_size(rule: str) -> bool:
    return rule in _SIZES


def _with_default(slot: Slot, options: list[Option], layout: Layout) -> list[Option]:
    default = slot.default
    if slot.name == "*":
        if _LAYERS.match(slot.annotation):
            return [_python(_TWO_LAYERS), None]
        return [*options, None] if slot.is_array else [None, *options]
    if default is REQUIRED or slot.declared:
        return options
    if slot.fields and not isinstance(default, bool | int | float | str | None):
        return [options[0], None]
    if default is None and slot.has(Sign.FACTORY) and slot.has(Sign.HAS_FALLBACK):
        # One of our layers might run at sizes where the code's own choice doesn't.
        return [None]
    if default is None:
        # Some are really required, and only fail later on.
        return [options[0], None, *options[1:]] if slot.role == Role.INNER else [None, *options]
    if isinstance(default, int | float) and slot.has(Sign.SEQUENCE) and slot.role not in _SHARED:
        # More than a model has stages, or one for each axis.
        repeated = (f"[{default}] * 8", f"({default},) * 2", f"({default},) * 3")
        smaller = options if slot.role in (Role.WINDOW, Role.PATCH) else []
        return [None, *map(_python, repeated), *smaller]
    if type(default) is int and default == 0 and slot.role in (Role.DEPTH, Role.WINDOW):
        # As `num_experts=0`, which may be a placeholder that every caller overrides.
        return [None, *options[:1]]
    if isinstance(default, tuple | list) and not default:
        return [None, _python("[1, 2]")]
    if not _is_size(default):
        return [None]
    if slot.role is None:
        options = [option for option in options if getattr(option, "rule", "") not in STAND_INS]
    if slot.role in _SHARED and not layout.own and not _is_small_choice(slot):
        return [options[0], None, *options[1:]]
    return [None, *options] if slot.role in _SHARED | _SHRINKABLE else [None]


def _is_size(default: object) -> bool:
    if isinstance(default, tuple | list):
        return bool(default) and all(type(item) is int for item in default)
    return isinstance(default, int | float) and not isinstance(default, bool) and default > 0


def _is_small_choice(slot: Slot) -> bool:
    """As `dim=2` for the number of spatial axes, or widths for each of several stages."""
    if isinstance(slot.default, tuple | list):
        return slot.role != Role.RESOLUTION
    is_small = isinstance(slot.default, int | float) and slot.default < 3
    return is_small and slot.role in (Role.WIDTH, Role.OTHER_WIDTH, Role.INNER, Role.RESOLUTION)


def _python(rule: str) -> Python:
    return Python("", rule)


def _scalar_rules(slot: Slot, layout: Layout) -> list[str]:
    rules = list(_RULES.get(slot.role, _RULES[None]))
    if slot.name.lower() in ("seq_len", "seq_length") and slot.path[0] == "init":
        rules = ["length", "64"] if slot.has(Sign.SIZE) else rules
    if slot.role == Role.FLAG and "bias" in slot.name:
        rules.reverse()
    if slot.role == Role.DEPTH and "expert" in slot.name:
        # The shared integers, which may choose among them, go up to 3.
        rules.append("4")
    if slot.role is None:
        rules = [*_rules_from_signs(slot), *rules]
    if slot.has(Sign.FACTORY):
        layers = ["nn.LayerNorm", "nn.Linear", "nn.BatchNorm2d", "nn.Conv2d", _MAKES_ONE]
        rules = [*(rule for rule in rules if re.fullmatch(r"nn\.\w+", rule)), *layers, *rules]
    elif slot.has(Sign.APPLIED):
        layers = [STAND_IN, _TAKES_MORE, "nn.Linear(width, width)"]
        rules = [*(rule for rule in rules if re.match(r"nn\.\w+\(", rule)), *layers]
        rules.insert(0 if slot.has(Sign.NONE_CHECKED) else len(rules), "None")
    is_sequence = re.match(r"(Optional\[)?([Tt]uple|[Ll]ist|Sequence)", slot.annotation)
    if is_sequence or slot.has(Sign.SEQUENCE) or isinstance(slot.default, tuple | list):
        # Code whose default is one number repeats it for each stage.
        takes_one = type(slot.default) is int or "Union[int" in slot.annotation
        single = rules[:1] if takes_one else []
        rules = [*single, *_by_annotation(slot), *_as_sequences(slot, rules, layout)]
    else:
        rules = [*_by_annotation(slot), *rules]
    if re.fullmatch(r"[\w.]*\bModule", slot.annotation) and slot.role is None:
        # One that is never called is taken apart.
        rules.insert(len(rules) if slot.has(Sign.APPLIED) else 0, f"nn.Sequential(*{_TWO_LAYERS})")
    # The repository's own choice of behaviour beats a guess. Its sizes are a last resort.
    is_size = slot.role in _SHARED | _SHRINKABLE - {None} or slot.role in (
        Role.VOCABULARY,
        Role.DEPTH,
    )
    own = [literal for literal in slot.literals if not (is_size or _is_large(literal))]
    choices = [] if is_size else slot.usage.choices
    return [*own[:1], *choices, *rules, *slot.literals, *slot.usage.choices]


def _is_large(literal: str) -> bool:
    return literal.isdigit() and int(literal) > 8  # Above the standard width, it is a size.


def _rules_from_signs(slot: Slot) -> Iterator[str]:
    if re.search(r"(implementation|impl|backend)$", slot.name):
        yield from ("'eager'", "None")
    if slot.name.endswith("kwargs"):
        yield from ("None", "{}")
    if slot.has(Sign.AXIS):
        yield from ("-1", "1")
    if slot.annotation == "float":
        yield "1.0"
    if slot.annotation == "str" or slot.has(Sign.STRING):
        yield SOME_TEXT
    if slot.has(Sign.TESTED) and not slot.has(Sign.SIZE):
        yield "False"
    if slot.has(Sign.INDEX):
        yield "0"
    if slot.path[0] == "call" and slot.has(Sign.SIZE):
        yield from ("rows", "length")
    if slot.path[0] == "init" and slot.has(Sign.NONE_CHECKED):
        yield "None"


def _by_annotation(slot: Slot) -> Iterator[str]:
    """For the containers whose items aren't numbers."""
    if _LAYERS.match(slot.annotation):
        yield f"nn.ModuleList({_TWO_LAYERS})"
    elif re.match(r"[Ll]ist\[str\]", slot.annotation):
        yield "['0', '1']"
    elif re.match(r"[Dd]ict\[str, str\]", slot.annotation):
        yield "{'0': '0', '1': '1'}"
    elif re.match(r"[Ll]ist\[[Tt]uple\[int, int\]", slot.annotation) and slot.path[0] == "call":
        yield f"[{_GRID}] * {slot.usage.items or 'batch'}"
    elif re.match(r"[Ll]ist\[([Tt]uple|[Ll]ist)\[(int|float)", slot.annotation):
        yield from ("[(2, 2)]", "[(1, 1)] * 2", "[(2, 2)] * 4")


def _as_sequences(slot: Slot, rules: list[str], layout: Layout) -> list[str]:
    tuples = [rule for rule in rules if rule.startswith("(")]
    is_extent = slot.role in (Role.RESOLUTION, Role.WINDOW) or slot.name.endswith(("size", "shape"))
    if is_extent and slot.role != Role.KERNEL:
        tuples = [*tuples, _GRID, "(frames, rows, columns)"]
        if slot.usage.items == 3 or slot.annotation.lower().endswith("[int, int, int]"):
            tuples = ["(frames, rows, columns)", "[2, 2, 2]", "[1, 1, 1]", *tuples]
    known = len(slot.default) if isinstance(slot.default, tuple | list) else slot.usage.items
    counts = [known] if known else [2, 4, 3, 1]  # A pair, then the usual numbers of stages.
    if layout.stages and not (known or is_extent):
        tuples, counts = [], [layout.stages, *counts]
    repeated = [f"[{', '.join([rule] * count)}]" for rule in rules[:2] for count in counts]
    # The code may join it to a tuple of its own.
    return [*tuples, *repeated, *rules, *(f"({items[1:-1]},)" for items in repeated[:2])]


def _floats(*rules: str) -> list[Value]:
    return [Array((), "float32", rule) for rule in rules]


def _array_options(slot: Slot, slots: Slots, layout: Layout) -> Iterator[Option]:
    main = Array((), layout.dtype, layout.rule)
    if _is_record(slot):
        yield from (_record(slot, layout, has_integers) for has_integers in (True, False))
    is_mapping = re.match(r"(Ordered)?[Dd]ict\[str, [\w.]*Tensor", slot.annotation)
    if is_mapping or (not slot.has(Sign.TENSOR) and (slot.has(Sign.MAPPING) or slot.usage.keys)):
        yield from _feature_maps(slot, layout) if slot.array_role != ArrayRole.CACHE else ()
    if slot is main_array(slots):
        lists: list[Value] = [Tuple((main,) * count) for count in (slot.usage.items or 2, 3, 4, 1)]
        if slot.name == "*":
            yield from (Tuple((main,) * count) for count in (slot.usage.items or 1, 2, 3))
            return
        if slot.has(Sign.LIST):
            yield lists[1]
        is_list = re.match(r"([Tt]uple|[Ll]ist|Sequence)", slot.annotation)
        if is_list or (slot.has(Sign.SEQUENCE) and not slot.has(Sign.TENSOR)):
            yield from lists
        yield main
        if len(slots.arrays) > 1:
            yield from _floats("(batch, width)")
            # A single position broadcasts against anything, so only a decoder's state may have one.
            if re.search(r"hid|state|dec|quer|target|^[hqs]($|_)", slot.name):
                yield from _floats("(batch, 1, width)", "(1, batch, width)")
            yield from _floats("(batch, length, length)")
        yield from lists[:2]
        return
    if "None" in slot.literals and slot.has(Sign.NONE_CHECKED):
        yield _python("None")
    if slot.has(Sign.LABELS):
        # The classes are on the last axis if the code flattens the scores, and else on the second.
        for axes in (layout.axes[:-1], layout.axes[:1] + layout.axes[2:]):
            yield Array((), "int64", replace(layout, axes=axes).rule)
    if slot.has(Sign.MATCHED) and slot.role is None and "mask" not in slot.name:
        yield from (Array((), "int64", rule) for rule in ("(batch,)", "(batch, length)"))
    yield from _by_array_role(slot, layout)
    like_main = Array((), "float32", layout.rule if layout.dtype == "float32" else _COMPANIONS[1])
    if slot.name.endswith("boxes") and re.match(r"[Ll]ist\[", slot.annotation):
        yield _python(_BOXES_BY_IMAGE)
    if slot.has(Sign.SEQUENCE) and not slot.has(Sign.TENSOR):
        yield Tuple((like_main,) * (slot.usage.items or 2 + slot.has(Sign.LIST)))
        if re.match(r"[Ll]ist\[", slot.annotation) and not slot.usage.items:
            # Two would be passed as a tuple, to which the code can't append.
            yield Tuple((like_main,) * 3)
    companions = [*(_GRID_COMPANIONS if layout.is_grid else []), *_COMPANIONS]
    if slot.usage.rank not in (None, len(layout.axes)):
        yield from _floats(*(rule for rule in companions if _rank(rule) == slot.usage.rank))
    yield like_main
    if slot.has(Sign.MATRIX):
        # A transform of points in space, such as a camera's.
        yield from _floats("(batch, 3, 3)", "(batch, 4, 4)")
    yield from _floats(*companions[:5])  # The rest are less likely than None.
    yield _python("None")
    yield from _floats(*companions[5:])
    yield from (Array((), "int64", rule) for rule in ("(batch, length)", "(batch,)", "(length,)"))
    yield from map(_python, ("rows", _GRID, "0", "1", "length", "False", *slot.literals))
    # A position on each of three axes, as for a video.
    yield Array((), "int64", "(3, batch, length)")


def _feature_maps(slot: Slot, layout: Layout) -> Iterator[Tuple]:
    halved = layout.rule.replace("rows", "rows // 2").replace("columns", "columns // 2")
    keys = list(slot.usage.keys or ("0", "1"))
    if any(map(_is_no_activation, keys)):
        rules, arrays = _members(keys, layout, has_integers=True)
        yield packed(f"{{{', '.join(f'{k!r}: {rule}' for k, rule in rules.items())}}}", arrays)
    items = [f"{key!r}: arrays[{index}]" for index, key in enumerate(keys)]
    first = Array((), layout.dtype, layout.rule)
    for later in dict.fromkeys([halved, layout.rule]):
        arrays = [first, *[replace(first, rule=later)] * (len(keys) - 1)]
        yield packed(f"{{{', '.join(items)}}}", arrays)
    if not slot.usage.keys:
        yield packed(f"{{{items[0]}}}", [first])


def _is_record(slot: Slot) -> bool:
    """An object that holds a batch, such as images with their sizes."""
    is_other = slot.has(Sign.TENSOR) or slot.array_role == ArrayRole.CACHE
    return bool(slot.usage.members) and slot.default is REQUIRED and not is_other


def _record(slot: Slot, layout: Layout, has_integers: bool) -> Tuple:
    rules, arrays = _members(slot.usage.members, layout, has_integers)
    return packed(f"Config({', '.join(f'{name}={rule}' for name, rule in rules.items())})", arrays)


def _is_no_activation(name: str) -> bool:
    return array_role_of(name) in (ArrayRole.MASK, ArrayRole.LENGTHS, *_INTEGERS)


def _members(
    names: Iterable[str], layout: Layout, has_integers: bool
) -> tuple[dict[str, str], list[Array]]:
    """For a batch that holds them under these names: the rule of each, and the arrays in those."""
    arrays: list[Array] = []

    def rule_for(name: str) -> str:
        role = array_role_of(name)
        if name.endswith(("sizes", "shapes")):
            return f"[{_GRID}] * batch"
        if role == ArrayRole.LENGTHS:
            return _FULL_LENGTHS
        if role == ArrayRole.MASK:
            positions = "rows, columns" if layout.is_grid else "length"
            arrays.append(Array((), "bool", f"(batch, {positions})"))
        elif role in _INTEGERS and has_integers:
            arrays.append(Array((), "int64", _INTEGERS[role]))
        else:
            arrays.append(Array((), "float32", layout.rule))
        return f"arrays[{len(arrays) - 1}]"

    return {name: rule_for(name) for name in names}, arrays


def _by_array_role(slot: Slot, layout: Layout) -> Iterator[Option]:
    match slot.array_role:
        case ArrayRole.MASK:
            yield _python("None")
            yield from (Array((), dtype, rule) for dtype in ("bool", "float32") for rule in MASKS)
        case ArrayRole.CACHE:
            yield _python("None")
        case ArrayRole.ROTARY:
            if slot.has(Sign.NONE_CHECKED):
                yield _python("None")
            tables = _floats(*_ROTARY)
            if layout.axes == ("batch", "width"):
                # The first axis is then the positions.
                tables = _floats(*(rule.replace("(length", "(batch") for rule in _ROTARY))
            pairs: list[Value] = [Tuple((table, table)) for table in tables[:6]]
            complexes: list[Value] = [Array((), "complex64", _ROTARY[i]) for i in (2, 5)]
            if slot.has(Sign.SEQUENCE):
                yield from pairs
            yield from complexes + tables if "cis" in slot.name else tables + complexes
            yield from pairs
        case ArrayRole.LENGTHS:
            if slot.name.startswith("cu_"):
                # Where each sequence starts and the last one ends, if all are packed along one axis.
                total = layout.axes[0] if len(layout.axes) == 2 else "length"
                yield _python(f"torch.tensor([0, {total} // 2, {total}], dtype=torch.int32)")
            yield _python(_FULL_LENGTHS)
        case ArrayRole.REGIONS:
            # Native code reads outside its input if a region names no image of the batch.
            if re.match(r"[Ll]ist\[", slot.annotation):
                yield _python(_BOXES_BY_IMAGE)
            yield _python(_REGIONS)
        case ArrayRole.EDGES:
            yield Array((), "int64", _INTEGERS[ArrayRole.EDGES])
        case ArrayRole.TOKEN_IDS:
            yield from (Array((), "int64", r) for r in ("(batch, length)", "(batch,)", "(length,)"))
        case ArrayRole.STEPS if not slot.usage.rank and layout.axes:
            yield from _floats("(batch,)", "(batch, width)")
        case _ if slot.has(Sign.INDEX):
            yield Array((), "int64", "(batch, length)")


def _rank(rule: str) -> int:
    return len([axis for axis in rule.strip("()").split(",") if axis.strip()])


def main_array(slots: Slots) -> Slot | None:
    """The argument that the layout describes."""
    aside = (
        ArrayRole.MASK,
        ArrayRole.CACHE,
        ArrayRole.ROTARY,
        ArrayRole.LENGTHS,
        ArrayRole.EDGES,
        ArrayRole.REGIONS,
    )
    required = [slot for slot in slots.arrays if slot.default is REQUIRED] or slots.arrays
    features = [slot for slot in required if slot.array_role not in (*aside, ArrayRole.STEPS)]
    return min(features or required, key=_is_record, default=None)
