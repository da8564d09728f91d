"""The values that an array of the call may take, likeliest first."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from census_worker.arguments import Array, Tuple, Value, by_rule, packed
from census_worker.fit.graphs import part_of_a_graph
from census_worker.fit.layouts import GRID, HEAD, Layout
from census_worker.fit.roles import ArrayRole, Role, array_role_of
from census_worker.fit.sketch import text_of
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.fit.usage import Sign

AN_IMAGE = re.compile(r"(.*_)?(images|pixel_values)")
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
# By the rank of the nodes' features.
_ADJACENCY = {2: ["(batch, batch)"], 3: ["(batch, length, length)", "(length, length)"]}
FULL_LENGTHS = "torch.full((batch,), length)"
BOXES = "torch.tensor([[0.3, 0.6, 2.9, 3.2], [1.2, 0.1, 3.7, 2.4]])"
_BOXES_BY_IMAGE = f"[{BOXES}] * batch"
_REGIONS = "torch.tensor([[0, 0.3, 0.6, 2.9, 3.2], [batch - 1, 1.2, 0.1, 3.7, 2.4]])"
_GRID_COMPANIONS = [
    "(batch, 1, rows, columns)",
    "(batch, width, rows // 2, columns // 2)",
    "(batch, width, 2 * rows, 2 * columns)",
    "(batch, 2, rows, columns)",
]


def _floats(*rules: str) -> list[Value]:
    return [Array((), "float32", rule) for rule in rules]


def array_options(slot: Slot, slots: Slots, layout: Layout) -> Iterator[Value]:
    count = 0 if slot.has(Sign.TENSOR) or slot is main_array(slots) else slot.usage.items
    for value in _values_for(slot, slots, layout):
        # An array would be unpacked too, but only while its first axis happens to be so long.
        is_item = count and isinstance(value, Array) and not value.rule.startswith(f"({count},")
        yield Tuple((value,) * count) if count and is_item else value


def _values_for(slot: Slot, slots: Slots, layout: Layout) -> Iterator[Value]:
    main = Array((), layout.dtype, layout.rule)
    if _is_record(slot):
        yield from (_record(slot, layout, has_integers) for has_integers in (True, False))
    is_mapping = re.match(r"(Ordered)?[Dd]ict\[str, [\w.]*Tensor", slot.annotation)
    if is_mapping or (not slot.has(Sign.TENSOR) and (slot.has(Sign.MAPPING) or slot.usage.keys)):
        yield from _feature_maps(slot, layout) if slot.array_role != ArrayRole.CACHE else ()
    if any(map(_is_no_activation, slot.usage.item_names)) and not slot.has(Sign.TENSOR):
        yield _named_items(slot, layout)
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
        yield by_rule("None")
    if slot.has(Sign.LABELS):
        # The classes are on the last axis if the code flattens the scores, and else on the second.
        for axes in (layout.axes[:-1], layout.axes[:1] + layout.axes[2:]):
            yield Array((), "int64", replace(layout, axes=axes).rule)
    if slot.has(Sign.COUNTED):
        # A mask for each class is stacked along the second axis.
        yield Array((), "int64", replace(layout, axes=layout.axes[:1] + layout.axes[2:]).rule)
    if slot.has(Sign.MATCHED) and slot.role is None and "mask" not in slot.name:
        yield from (Array((), "int64", rule) for rule in ("(batch,)", "(batch, length)"))
    if slot.role == Role.GRAPH and slot.array_role != ArrayRole.EDGES:
        yield from _floats(*_ADJACENCY.get(len(layout.axes), ()))
    yield from _by_array_role(slot, layout)
    if AN_IMAGE.fullmatch(slot.name) and layout.dtype != "float32":
        yield from _floats("(batch, width, rows, rows)", "(batch, 3, rows, rows)")
    like_main = Array((), "float32", layout.rule if layout.dtype == "float32" else _COMPANIONS[1])
    if slot.name.endswith("boxes") and re.match(r"[Ll]ist\[", slot.annotation):
        yield by_rule(_BOXES_BY_IMAGE)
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
    yield by_rule("None")
    yield from _floats(*companions[5:])
    # A graph over one axis of the grid.
    yield from _floats("(rows, rows)", "(width, width)") if layout.is_grid else ()
    yield from (Array((), "int64", rule) for rule in ("(batch, length)", "(batch,)", "(length,)"))
    yield from map(by_rule, ("rows", GRID, "0", "1", "length", "False", *slot.literals))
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


def _named_items(slot: Slot, layout: Layout) -> Tuple:
    """For `ids, lengths, mask = batch`."""
    names = slot.usage.item_names
    rules, arrays = _members(names, layout, has_integers=True)
    inputs = {f"arrays[{index}]": array for index, array in enumerate(arrays)}
    return Tuple(tuple(inputs.get(rules[name]) or by_rule(rules[name]) for name in names))


def _is_no_activation(name: str) -> bool:
    others = ArrayRole.MASK, ArrayRole.LENGTHS, ArrayRole.EDGES, ArrayRole.TOKEN_IDS
    return array_role_of(name) in others


def _members(
    names: Collection[str], layout: Layout, has_integers: bool
) -> tuple[dict[str, str], list[Array]]:
    """For a batch that holds them under these names: the rule of each, and the arrays in those."""
    arrays: list[Array] = []
    is_a_graph = ArrayRole.EDGES in map(array_role_of, names)

    def rule_for(name: str) -> str:
        role = array_role_of(name)
        if is_a_graph and (part := part_of_a_graph(name)):
            return text_of(part, arrays)
        if name.endswith(("sizes", "shapes")):
            return f"[{GRID}] * batch"
        if role == ArrayRole.LENGTHS:
            return FULL_LENGTHS
        if role == ArrayRole.MASK:
            positions = "rows, columns" if layout.is_grid else "length"
            arrays.append(Array((), "bool", f"(batch, {positions})"))
        elif role == ArrayRole.TOKEN_IDS and has_integers:
            arrays.append(Array((), "int64", "(batch,)" if is_a_graph else "(batch, length)"))
        else:
            arrays.append(Array((), "float32", layout.rule))
        return f"arrays[{len(arrays) - 1}]"

    return {name: rule_for(name) for name in names}, arrays


def _by_array_role(slot: Slot, layout: Layout) -> Iterator[Value]:
    match slot.array_role:
        case ArrayRole.MASK:
            yield by_rule("None")
            dtypes = ("float32", "bool") if slot.has(Sign.ADDED) else ("bool", "float32")
            yield from (Array((), dtype, rule) for dtype in dtypes for rule in MASKS)
        case ArrayRole.CACHE:
            yield by_rule("None")
        case ArrayRole.ROTARY:
            if slot.has(Sign.NONE_CHECKED):
                yield by_rule("None")
            tables = _floats(*_ROTARY)
            if layout.axes == ("batch", "width"):
                # The first axis is then the positions.
                tables = _floats(*(rule.replace("(length", "(batch") for rule in _ROTARY))
            pairs: list[Value] = [Tuple((table, table)) for table in tables[:6]]
            complexes: list[Value] = [Array((), "complex64", _ROTARY[i]) for i in (2, 5)]
            if slot.has(Sign.SEQUENCE) or re.search("cos.*sin|sin.*cos", slot.name):
                yield from pairs
            yield from complexes + tables if "cis" in slot.name else tables + complexes
            yield from pairs
        case ArrayRole.LENGTHS:
            if slot.name.startswith("cu_"):
                # Where each sequence starts and the last one ends, if all are packed along one axis.
                total = layout.axes[0] if len(layout.axes) == 2 else "length"
                yield by_rule(f"torch.tensor([0, {total} // 2, {total}], dtype=torch.int32)")
            yield by_rule(FULL_LENGTHS)
        case ArrayRole.REGIONS:
            # Native code reads outside its input if a region names no image of the batch.
            if re.match(r"[Ll]ist\[", slot.annotation):
                yield by_rule(_BOXES_BY_IMAGE)
            yield by_rule(_REGIONS)
        case ArrayRole.TOKEN_IDS:
            yield from (Array((), "int64", r) for r in ("(batch, length)", "(batch,)", "(length,)"))
        case ArrayRole.STEPS if not slot.usage.rank and layout.axes:
            yield from _floats("(batch,)", "(batch, width)")
        case _ if slot.has(Sign.INDEX) or slot.name.endswith("_id") or slot.is_only_cast:
            yield from (Array((), "int64", rule) for rule in ("(batch, length)", "(batch,)"))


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
