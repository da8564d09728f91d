"""The values that a slot may take, likeliest first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from census_worker.arguments import Value, by_rule, imported
from census_worker.fit import miniature
from census_worker.fit.array_options import array_options, main_array
from census_worker.fit.graphs import part_of_a_graph
from census_worker.fit.layouts import GRID, HEAD, IMAGE, Layout
from census_worker.fit.roles import ArrayRole, Role, is_a_count, role_of
from census_worker.fit.sketch import Leaf, value_of
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.fit.torch_layers import layers_for, refuses_its_keywords
from census_worker.fit.usage import Sign


@dataclass(frozen=True)
class Configured:
    """A config, made by this expression from the slot's fields."""

    constructor: str
    in_a_list: bool = False


# None leaves the default in place.
type Option = Value | Configured | None

# In place of a layer. They take any shape, and unlike nn.Identity() it shows where they are called.
STAND_IN = "nn.Sequential(nn.PReLU(), nn.Tanh())"
_MAKES_ONE = f"lambda *_, **__: {STAND_IN}"
# Each position depends on that of its other arrays alone, as the self-checks need.
# Each of those has a factor that follows from its place, or from its keyword.
_MIXED = (
    "x.tanh() + sum(n * y.sin() for n, y in (*enumerate(more, 1),"
    " *((sum(key.encode()) / 997, y) for key, y in named.items()))"
    " if getattr(y, 'shape', None) == x.shape)"
)
_TAKES_MORE = f"lambda x, *more, **named: {_MIXED}"
# As attention, which returns its weights too.
_RETURNS_TWO = f"lambda x, *more, **named: ({_MIXED}, None)"
# For code that copies it into a list of layers, which takes only modules.
LAYER_THAT_TAKES_MORE = (
    f"type('Layer', (nn.Module,), {{'forward': lambda _, x, *more, **named: {_MIXED}}})()"
)
# Unlike a squared error, these tell their two arguments apart.
_LOSSES = ["nn.BCEWithLogitsLoss()", "nn.CrossEntropyLoss()"]
_PADDED_CONVOLUTION = (
    "lambda *sizes, **options: nn.Conv2d(*sizes, **{'padding': 'same', **options})"
)
# For a module that is called with `input_ids` or has a config, as those of transformers do.
_LANGUAGE_MODEL = (
    f"{imported('transformers', 'BertModel')}({imported('transformers', 'BertConfig')}("
    "vocab_size=64, hidden_size=width, num_attention_heads=heads, intermediate_size=4 * width,"
    " num_hidden_layers=1))"
)
MAKES_ONE_THAT_TAKES_MORE = f"lambda *_, **__: {LAYER_THAT_TAKES_MORE}"
STAND_INS = (STAND_IN, _MAKES_ONE, _TAKES_MORE, _RETURNS_TWO, *_LOSSES, LAYER_THAT_TAKES_MORE)
EDGE_TABLE = "torch.arange(2 * length).view(2, length) % 3"
# Not empty, which would skip whatever goes through it.
SOME_TEXT = "'text'"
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
    Role.RESOLUTION: ["rows", GRID, "length", "(frames, rows, columns)", "2 * rows", "1"],
    Role.WINDOW: ["2", "(2, 2)", "rows", GRID, "length", "(frames, rows, columns)", "1", "(1, 1)"],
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
    Role.SCALE: ["1.0", "None", "2", "1"],
    Role.THETA: ["10000.0"],
    Role.SPATIAL_AXES: ["2", "3", "1", "width"],
    Role.DEVICE: ["'cpu'"],
    Role.DTYPE: ["torch.float32"],
    Role.NORM: ["nn.LayerNorm", "nn.BatchNorm2d", "nn.LayerNorm(width)", "None", "nn.BatchNorm1d"],
    Role.ACTIVATION: ["nn.GELU", "'gelu'", "nn.GELU()", "'relu'", "None"],
    Role.CONFIG: ["None", "{}"],
    None: [*_SIZES, "None", "False", "0", GRID, STAND_IN, _TAKES_MORE],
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

# They take any shape, and their order matters.
_TWO_LAYERS = "[nn.Tanh(), nn.Softplus()]"
_A_DICT = re.compile(r"(Optional\[)?(Union\[)?[Dd]ict\[")
_LAYERS = re.compile(r"(torch\.)?(nn\.)?[\w.]*ModuleList|([Ll]ist|Sequence)\[[\w.]*\bModule\]")


def options_for(slot: Slot, slots: Slots, layout: Layout) -> list[Option]:
    if slot.part:
        return [by_rule(slot.part)]
    if slot.is_array:
        options: list[Option] = list(array_options(slot, slots, layout))
    else:
        is_list = bool(re.match(r"([Ll]ist|Sequence)\[", slot.annotation))
        configs = (Configured(name, is_list and name != "Config") for name in slot.fields)
        scalars = map(by_rule, (*slot.documents, *_scalar_rules(slot, layout)))
        layers = map(by_rule, (*slot.usage.blocks, *layers_for(slot)))
        options = [*layers, *configs, *_with_its_widths(slot), *scalars]
        if slot.fields.keys() <= {"Config"} and not slot.declared:
            # The repository's own record beats one with guessed fields.
            options = [*(by_rule(t) for t in slot.literals if t.startswith("Config(")), *options]
        if slot.role == Role.CONFIG and _is_a_list_of_widths(slot):
            options.insert(0, by_rule("[width, 2 * width, width]"))
        if slot.role == Role.GRAPH and slot.path[0] == "init":
            graphs = [EDGE_TABLE] if "edge" in slot.name else square_tables()
            options = [*map(by_rule, graphs), *options]
        elif _is_table(slot):
            options = [*map(by_rule, tables()), *options]
        elif slot.path[0] == "init" and slot.has(Sign.TABLE, Sign.TENSOR) and slot.role is None:
            options += map(by_rule, tables())
        is_called = slot.has(Sign.APPLIED) and not slot.has(Sign.FACTORY)
        if is_called and ("input_ids" in slot.usage.keywords or "config" in slot.usage.fields):
            options.insert(0, by_rule(_LANGUAGE_MODEL))
    if part := _part_of_its_graph(slot, slots):
        is_certain = slot.array_role == ArrayRole.EDGES and slot.name != "edges"
        options = [value_of(part)] if is_certain else [value_of(part), *options]
    first: list[Option] = []
    if layout.stages and not slot.declared:
        if slot.is_array and slot is not main_array(slots):
            if miniature.is_needed(slot):
                first += miniature.arrays_for(slot, layout)
            else:
                options = [*miniature.arrays_for(slot, layout), *options]
        first += map(by_rule, miniature.rules_for(slot))
    if _is_the_input(slot, slots):
        first.append(options[0])
    return list(dict.fromkeys([*first, *_with_default(slot, options, layout)]))


def _with_its_widths(slot: Slot) -> Iterator[Value]:
    """A placeholder for a module of which the code reads only those, as `layer.size`."""
    read = slot.usage.fields
    if read and slot.role != Role.CONFIG and all(role_of(name) == Role.WIDTH for name in read):
        widths = "".join(f"{name!r}: width, " for name in read)
        yield by_rule(LAYER_THAT_TAKES_MORE.replace("{", f"{{{widths}", 1))


def _part_of_its_graph(slot: Slot, slots: Slots) -> Leaf | None:
    is_beside = slot.path == ("call", slot.name) and slot is not main_array(slots)
    is_open = is_beside and not (slot.declared or slot.usage.members) and slots.takes_a_graph
    return part_of_a_graph(slot.name) if is_open else None


def _is_the_input(slot: Slot, slots: Slots) -> bool:
    """Where every array is optional, one of them is still needed."""
    is_data = slot.array_role in (ArrayRole.FEATURES, ArrayRole.TOKEN_IDS)
    return is_data and slot.default is None and not slot.declared and slot is main_array(slots)


def _is_a_list_of_widths(slot: Slot) -> bool:
    """As `args[i]` in a loop over `len(args)`, of which an empty config would make no layer."""
    is_unread = not (slot.usage.fields or slot.usage.keys or slot.literals or slot.annotation)
    is_own = len(slot.path) == 2 and not slot.name.endswith("_args")
    return is_unread and is_own and slot.usage.signs == {Sign.SEQUENCE}


def _is_table(slot: Slot) -> bool:
    """Whether one of the constructor's arguments is surely an array."""
    if slot.path[0] != "init" or slot.default is not REQUIRED or slot.has(Sign.FACTORY):
        return False
    is_annotated = re.fullmatch(r"[\w.]*(Tensor|ndarray|array)", slot.annotation)
    return bool(is_annotated or slot.is_read_as_an_array or slot.has(Sign.EMBEDDINGS))


def tables() -> Iterator[str]:
    for axes in ("64, width", "length, length", "width", "batch, batch", "batch, length, width"):
        yield from (table_of(axes), f"{table_of(axes)}.numpy()")


def square_tables() -> list[str]:
    """As a graph's adjacency matrix, whose nodes may be on any axis of the input."""
    return [f"{table_of(f'{side}, {side}')}.abs()" for side in ("length", "width", "rows")]


def table_of(axes: str) -> str:
    """A constructor takes no shared inputs, so its arrays have values that only look random."""
    return f"torch.arange({axes.replace(',', ' *')}).square().cos().view({axes})"


def axes_of_table(rule: str) -> tuple[str, ...]:
    """Empty unless `table_of` has made the rule."""
    axes = rule.rpartition("(")[2].removesuffix(")")
    return tuple(axes.split(", ")) if rule == table_of(axes) else ()


def is_guessed_size(rule: str) -> bool:
    return rule in _SIZES


def _with_default(slot: Slot, options: list[Option], layout: Layout) -> list[Option]:
    default = slot.default
    if slot.name == "*":
        if _LAYERS.match(slot.annotation):
            return [by_rule(_TWO_LAYERS), None]
        return [*options, None] if slot.is_array else [None, *options]
    if default is REQUIRED or slot.declared:
        return options
    if slot.fields and not isinstance(default, int | float | str | list | tuple | None):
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
        return [None, *map(by_rule, repeated), *smaller]
    is_zero = type(default) is int and default == 0
    if is_zero and slot.role in (Role.DEPTH, Role.WINDOW):
        # As `num_experts=0`, which may be a placeholder that every caller overrides.
        return [None, *options[:1]]
    if is_zero and slot.role in _SHARED and re.match(r"(in|out)(put)?_", slot.name):
        # No layer has that width, so every caller overrides it.
        return [options[0], None, *options[1:]]
    if isinstance(default, tuple | list) and not default:
        return [None, by_rule("[1, 2]")]
    if not _is_size(default):
        return [None]
    options = [option for option in options if not isinstance(option, Configured)]
    if slot.role is None:
        options = [
            option for option in options if getattr(option, "rule", "") not in (*STAND_INS, "False")
        ]
    if slot.role in _SHARED and not layout.own and not _is_small_choice(slot):
        return [options[0], None, *options[1:]]
    may_shrink = slot.role in _SHARED | _SHRINKABLE or slot.role == Role.CLASSES
    return [None, *options] if may_shrink else [None]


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


def _scalar_rules(slot: Slot, layout: Layout) -> list[str]:
    if _A_DICT.match(slot.annotation) and slot.default is None:
        return [*_by_annotation(slot, layout), *slot.literals, "{}"]
    if _only_chooses(slot):
        return [*slot.literals[:1], *slot.usage.choices, *slot.literals]
    rules = list(_RULES.get(slot.role, _RULES[None]))
    if slot.role in (None, Role.SCALE) and slot.name.startswith(("n_", "num_")):
        # A count of none would skip whatever is counted.
        rules = [*_SIZES, "None"]
    if slot.name.lower() in ("seq_len", "seq_length") and slot.path[0] == "init":
        rules = ["length", "64"] if slot.has(Sign.SIZE) else rules
    if slot.role == Role.WIDTH and slot.has(Sign.SQUARED) and layout.is_grid:
        # It may be a side of the image, which has a position for each cell.
        rules.insert(1, "rows")
    if slot.role == Role.NORM and layout.axes[1:] == IMAGE.axes[1:]:
        # A layer norm would take the columns for the channels.
        rules.insert(0, "nn.BatchNorm2d")
    if slot.role == Role.FLAG and "bias" in slot.name:
        rules.reverse()
    if any(re.fullmatch(r"up_?scale\w*|(up_?)?scale_factor", name) for name in slot.names):
        # A factor of 1 would leave its input as it is. Some code only shrinks.
        rules = ["2", *rules, "0.5"]
    if slot.role == Role.DEPTH and "expert" in slot.name:
        # The shared integers, which may choose among them, go up to 3.
        rules.append("4")
    if slot.role is None:
        rules = [*_rules_from_signs(slot), *rules]
    if slot.has(Sign.HOLDER) and slot.default is REQUIRED:
        # The levels, the strides or the resolutions at which something is added.
        rules.insert(0, "[1, 2, 4, 8, 16, 32]")
    if slot.has(Sign.FACTORY):
        layers = ["nn.LayerNorm", "nn.Linear", "nn.BatchNorm2d", "nn.Conv2d", _MAKES_ONE]
        if slot.usage.arity > 1:
            # A norm would take a second size for its epsilon.
            plain = ["nn.Linear"] if slot.usage.arity == 2 else []
            layers = [*plain, "nn.Conv2d", _PADDED_CONVOLUTION, _MAKES_ONE]
        layers = [*(rule for rule in rules if re.fullmatch(r"nn\.\w+", rule)), *layers]
        rules = [*sorted(layers, key=lambda layer: refuses_its_keywords(layer, slot)), *rules]
    elif slot.has(Sign.APPLIED):
        losses = _LOSSES if re.search(r"loss|criteri", slot.name) and slot.usage.arity > 1 else []
        layers = [*losses, STAND_IN, _TAKES_MORE, _RETURNS_TWO, "nn.Linear(width, width)"]
        rules = [*(rule for rule in rules if re.match(r"nn\.\w+\(", rule)), *layers]
        rules.insert(0 if slot.has(Sign.NONE_CHECKED) else len(rules), "None")
    is_sequence = re.match(r"(Optional\[)?([Tt]uple|[Ll]ist|Sequence)", slot.annotation)
    if (
        is_sequence
        or slot.name.endswith("_list")
        or slot.has(Sign.SEQUENCE, Sign.MEASURED)
        or isinstance(slot.default, tuple | list)
    ):
        # Code whose default is one number repeats it for each stage.
        takes_one = type(slot.default) is int or "Union[int" in slot.annotation
        single = rules[:1] if takes_one else []
        rules = [*single, *_by_annotation(slot, layout), *_as_sequences(slot, rules, layout)]
    else:
        rules = [*_by_annotation(slot, layout), *rules]
    is_module = slot.is_read_as_a_module or re.fullmatch(r"[\w.]*\bModule", slot.annotation)
    if is_module and slot.role is None:
        # One that is never called is taken apart.
        rules.insert(len(rules) if slot.has(Sign.APPLIED) else 0, f"nn.Sequential(*{_TWO_LAYERS})")
    # The repository's own choice of behaviour beats a guess. Its sizes are a last resort.
    is_size = slot.role in _SHARED | _SHRINKABLE - {None} or slot.role in (
        Role.VOCABULARY,
        Role.DEPTH,
    )
    own = [literal for literal in slot.literals if not (is_size or _is_large(literal))]
    # A kernel of 1 would hide the padding and the dilation.
    first = ["3", "1"] if slot.role == Role.KERNEL and own[:1] == ["1"] else own[:1]
    choices = [] if is_size else slot.usage.choices
    return [*first, *choices, *rules, *slot.literals, *slot.usage.choices]


def _only_chooses(slot: Slot) -> bool:
    """Among strings. A number in their place would get around every branch that fails."""
    words = {choice for choice in slot.usage.choices if choice.startswith("'")}
    is_plain = slot.role is None and slot.usage.signs <= {Sign.REQUIRED}
    return is_plain and slot.default is REQUIRED and len(words) > 1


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
    if slot.has(Sign.TESTED) and not (slot.has(Sign.SIZE) or is_a_count(slot.name)):
        yield "False"
    if slot.has(Sign.INDEX):
        yield "0"
    if slot.path[0] == "call" and slot.has(Sign.SIZE):
        yield from ("rows", "length")
    if slot.path[0] == "init" and slot.has(Sign.NONE_CHECKED):
        yield "None"


def _by_annotation(slot: Slot, layout: Layout) -> Iterator[str]:
    """For the containers whose items aren't numbers."""
    if slot.annotation == "torch.Size" and slot.path[0] == "call":
        yield f"torch.Size({layout.rule})"
    elif _LAYERS.match(slot.annotation):
        yield f"nn.ModuleList({_TWO_LAYERS})"
    elif re.match(r"[Ll]ist\[str\]", slot.annotation):
        yield "['0', '1']"
    elif re.match(r"[Dd]ict\[str, str\]", slot.annotation):
        yield "{'0': '0', '1': '1'}"
    elif re.match(r"[Ll]ist\[[Tt]uple\[int, int\]", slot.annotation) and slot.path[0] == "call":
        yield f"[{GRID}] * {slot.usage.items or 'batch'}"
    elif re.match(r"[Ll]ist\[([Tt]uple|[Ll]ist)\[(int|float)", slot.annotation):
        yield from ("[(2, 2)]", "[(1, 1)] * 2", "[(2, 2)] * 4")


def _as_sequences(slot: Slot, rules: list[str], layout: Layout) -> list[str]:
    tuples = [rule for rule in rules if rule.startswith("(")]
    is_extent = slot.role in (Role.RESOLUTION, Role.WINDOW) or slot.name.endswith(("size", "shape"))
    if is_extent and slot.role != Role.KERNEL:
        tuples = [*tuples, GRID, "(frames, rows, columns)"]
        if slot.usage.items == 3 or slot.annotation.lower().endswith("[int, int, int]"):
            tuples = ["(frames, rows, columns)", "[2, 2, 2]", "[1, 1, 1]", *tuples]
        if (
            isinstance(slot.default, tuple | list)
            and len(slot.default) == 3
            and slot.role != Role.WINDOW
        ):
            # An image has its few channels first, and a volume has three sides.
            is_image = _is_size(slot.default) and slot.default[0] <= 4 < slot.default[1]
            tuples.insert(0, f"({'width' if is_image else 'frames'}, rows, columns)")
        elif slot.name.endswith("shape") and slot.role != Role.WINDOW:
            tuples.append("(width, rows, columns)")
    known = len(slot.default) if isinstance(slot.default, tuple | list) else slot.usage.items
    counts = [known] if known else [2, 4, 3, 1]  # A pair, then the usual numbers of stages.
    if layout.stages and not (known or is_extent):
        tuples, counts = [], [layout.stages, *counts]
    repeated = [f"[{', '.join([rule] * count)}]" for rule in rules[:2] for count in counts]
    # The code may join it to a tuple of its own.
    as_tuples = [f"({items[1:-1]},)" for items in repeated[:2]]
    if layout.dtype == "int64" and not known:
        # One for each column of the ids. A single one would run too, by broadcasting.
        repeated.insert(2, f"[{rules[0]}] * length")
    if re.search(r"cl(as)?s.*(num|count|freq)|per_cl", slot.name) and slot.default is REQUIRED:
        # How often each class occurs.
        repeated.insert(0, "list(range(1, width + 1))")
    return [*tuples, *repeated, *rules, *as_tuples]
