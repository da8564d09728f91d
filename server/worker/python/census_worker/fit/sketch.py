"""Arguments in a form in which each array, also one in a list or a dict, can be changed alone."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from census_worker.arguments import (
    DECLARED,
    FITTED,
    Argument,
    Arguments,
    Array,
    Python,
    Tuple,
    Value,
    at,
    packed,
)
from census_worker.fit.layouts import Layout
from census_worker.fit.usage import Changes

# The name of one of the call's arguments, and then the keys and indices that lead into it.
type Place = tuple[str | int, ...]

AS_NUMPY = ".numpy(force=True)"


@dataclass(frozen=True)
class Input:
    # Each is a rule.
    axes: tuple[str, ...]
    dtype: str = "float32"
    # What is done to the shared input first, as ".sigmoid()".
    method: str = ""

    @property
    def array(self) -> Array:
        return Array((), self.dtype, f"({', '.join(self.axes)}{',' * (len(self.axes) == 1)})")


type Leaf = Input | Python


@dataclass(frozen=True)
class Sketch:
    layout: Layout
    init: Mapping[str, Argument]
    declared: Mapping[str, Argument]
    leaves: Mapping[Place, Leaf]
    # The arguments in which a dict's items are read as attributes too.
    records: frozenset[str]
    # Of the search's point that it began as.
    origin: Changes

    @staticmethod
    def of(arguments: Arguments, layout: Layout, origin: Changes = frozenset()) -> "Sketch":
        declared = {name: a for name, a in arguments.call.items() if a.origin == DECLARED}
        fitted = {name: a.value for name, a in arguments.call.items() if name not in declared}
        leaves = {p: leaf for name, value in fitted.items() for p, leaf in _leaves(value, (name,))}
        records = frozenset(name for name, value in fitted.items() if "Config(" in repr(value))
        return Sketch(layout, arguments.init, declared, leaves, records, origin)

    @property
    def inputs(self) -> dict[Place, Input]:
        return {place: leaf for place, leaf in self.leaves.items() if isinstance(leaf, Input)}

    @property
    def arguments(self) -> Arguments:
        call = {
            str(name): Argument(value_of(tree, name in self.records), FITTED)
            for name, tree in _nested(self.leaves).items()
        }
        return Arguments(dict(self.init), {**self.declared, **call}).resized(self.layout.sizes)

    @property
    def constructor(self) -> dict[str, object]:
        """Equal for two sketches that can share an instance."""
        values = {name: at(item.value, self.layout.sizes) for name, item in self.init.items()}
        return {name: getattr(value, "text", value) for name, value in values.items()}

    def keeps_declared(self, earlier: "Sketch") -> bool:
        """A declared value may have a rule, and would then follow a size that has changed."""
        given = (*earlier.init.values(), *earlier.declared.values())
        declared = (item.value for item in given if item.origin == DECLARED)
        return all(at(v, self.layout.sizes) == at(v, earlier.layout.sizes) for v in declared)

    def shape_of(self, leaf: Input) -> tuple[int, ...]:
        return tuple(map(self.size_of, leaf.axes))

    def size_of(self, rule: str) -> int:
        return int(eval(rule, {}, self.layout.sizes))

    def containers(self, key_type: type) -> dict[Place, list[Place]]:
        """The lists, or the dicts, each with the places of its items."""
        found: dict[Place, list[Place]] = {}
        for place in self.leaves:
            if len(place) > 1 and isinstance(place[-1], key_type):
                found.setdefault(place[:-1], []).append(place)
        return found

    def holder_of(self, place: Place) -> Place:
        """The list that has it as an item, or else the place itself."""
        return place[:-1] if place[:-1] in self.containers(int) else place

    def changing(self, changes: Mapping[Place, Leaf]) -> "Sketch":
        """A new leaf takes the place of all that is inside it, or that it is inside of."""
        leaves: dict[Place, Leaf] = {}
        for place, leaf in self.leaves.items():
            over = {p: new for p, new in changes.items() if p[: len(place)] == place[: len(p)]}
            leaves |= over or {place: leaf}
        return replace(self, leaves=leaves | dict(changes))


def name_of(place: Place) -> str:
    """The argument's, or its innermost key."""
    return next(step for step in reversed(place) if isinstance(step, str))


def value_of(tree: Any, has_records: bool = False) -> Value:
    """Of a leaf, or of nested dicts of them."""
    arrays: list[Array] = []
    return _plain(tree) or packed(text_of(tree, arrays, has_records), arrays)


def each_and_all(sketch: Sketch, changes: Mapping[Place, Leaf]) -> Iterator[Sketch]:
    """Each change alone, and then all of them."""
    yield from (sketch.changing({place: leaf}) for place, leaf in changes.items())
    yield sketch.changing(changes)


def _leaves(value: Value, place: Place) -> Iterator[tuple[Place, Leaf]]:
    if isinstance(value, Array):
        axes = (axis.strip() for axis in value.rule[1:-1].split(","))
        yield place, Input(tuple(filter(None, axes)), value.dtype)
    elif isinstance(value, Python):
        yield place, value
    elif not value.packing:
        for index, item in enumerate(value.items):
            yield from _leaves(item, (*place, index))
    else:
        rule = ast.parse(value.packed_rule, mode="eval").body
        yield from _packed_leaves(rule, value.items[1:], place)


def _packed_leaves(
    node: ast.expr, arrays: tuple[Value, ...], place: Place
) -> Iterator[tuple[Place, Leaf]]:
    items: Iterable[tuple[Any, ast.expr]]
    if found := re.fullmatch(r"arrays\[(\d+)\](\.[^\[]*)?", ast.unparse(node)):
        for where, leaf in _leaves(arrays[int(found[1])], place):
            yield where, replace(leaf, method=found[2] or "") if isinstance(leaf, Input) else leaf
        return
    match node:
        case _ if "arrays[" not in ast.unparse(node):
            yield place, Python("", ast.unparse(node))
            return
        case ast.Dict(keys, values) | ast.Call(args=[ast.Dict(keys, values)]):
            items = zip((getattr(key, "value", "") for key in keys), values, strict=True)
        case ast.Call(keywords=keywords):
            items = ((keyword.arg or "", keyword.value) for keyword in keywords)
        case _:
            items = enumerate(getattr(node, "elts", []))
    for key, item in items:
        yield from _packed_leaves(item, arrays, (*place, key))


def _nested(leaves: Mapping[Place, Leaf]) -> dict[str | int, Any]:
    root: dict[str | int, Any] = {}
    for place, leaf in leaves.items():
        node = root
        for step in place[:-1]:
            if not isinstance(node.get(step), dict):
                node[step] = {}
            node = node[step]
        node[place[-1]] = leaf
    return root


def _plain(tree: Any) -> Value | None:
    """Its value, if that needs no packing."""
    if isinstance(tree, Python):
        return tree
    if isinstance(tree, Input):
        return None if tree.method else tree.array
    items = [item for item in map(_plain, tree.values()) if item]
    is_list = len(items) == len(tree) and all(isinstance(key, int) for key in tree)
    return Tuple(tuple(items)) if is_list else None


def text_of(tree: Any, arrays: list[Array], has_records: bool = False) -> str:
    """As `value_of`, for a packing. Adds the arrays that the text names."""
    if isinstance(tree, Python):
        return tree.rule or tree.text
    if isinstance(tree, Input):
        arrays.append(tree.array)
        return f"arrays[{len(arrays) - 1}]{tree.method}"
    items = {key: text_of(item, arrays, has_records) for key, item in tree.items()}
    if all(isinstance(key, int) for key in items):
        return f"[{', '.join(items.values())}]"
    text = f"{{{', '.join(f'{key!r}: {item}' for key, item in items.items())}}}"
    return f"Config({text})" if has_records else text
