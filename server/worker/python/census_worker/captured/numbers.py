"""Reads and replaces the whole numbers in arguments, each with what is known of its meaning."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace

from census_worker.arguments import (
    DECLARED,
    DEFAULT,
    FITTED,
    Argument,
    Arguments,
    Array,
    Python,
    Tuple,
    Value,
)


@dataclass(frozen=True)
class Number:
    value: int
    # Of the nearest argument, field or key around it.
    name: str
    # For an axis of an array: the array's shape, and its place in that.
    shape: tuple[int, ...] = ()
    axis: int = 0


type Change = Callable[[Number], int]
# Gives the new length of a list of this length.
type Cut = Callable[[int], int]


def numbers_in(arguments: Arguments) -> list[Number]:
    found: list[Number] = []

    def note(number: Number) -> int:
        found.append(number)
        return number.value

    changed(arguments, note, lambda length: length)
    return found


def changed(arguments: Arguments, change: Change, cut: Cut) -> Arguments:
    """A default is passed only if it changes."""

    def of_part(part: dict[str, Argument]) -> dict[str, Argument]:
        passed = {}
        for name, item in part.items():
            value = changed_value(item.value, name, change, cut)
            if value != item.value:
                # A config has options too, and those are still the user's.
                is_size = not isinstance(value, Python) or value.text.isdigit()
                passed[name] = Argument(value, FITTED if is_size else DECLARED)
            elif item.origin != DEFAULT:
                passed[name] = Argument(value, DECLARED)
        return passed

    return Arguments(of_part(arguments.init), of_part(arguments.call))


def changed_value(value: Value, name: str, change: Change, cut: Cut) -> Value:
    match value:
        case Array(shape=shape):
            return replace(value, shape=_changed_shape(shape, name, change))
        case Tuple():
            return Tuple(tuple(changed_value(item, name, change, cut) for item in value.items))
        case Python():
            try:
                tree = ast.parse(value.text.strip(), mode="eval").body
            except SyntaxError:
                # As the description of a default may be. Evaluating a declared one reports it.
                return value
            before = ast.unparse(tree)
            _change_in_place(tree, name, change, cut)
            after = ast.unparse(tree)
            return value if after == before else Python(after)


def _changed_shape(shape: tuple[int, ...], name: str, change: Change) -> tuple[int, ...]:
    return tuple(change(Number(size, name, shape, axis)) for axis, size in enumerate(shape))


def _change_in_place(node: ast.AST, name: str, change: Change, cut: Cut) -> None:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            node.value = change(Number(value, name))
            return
        case ast.Call(func=ast.Attribute(attr="rand"), args=[ast.Tuple() as shape]):
            # What `census capture` writes for a tensor inside an expression.
            sizes = _changed_shape(ast.literal_eval(shape), name, change)
            shape.elts = [ast.Constant(size) for size in sizes]
            return
        case ast.keyword(arg=str(keyword)):
            name = keyword
        case ast.Dict():
            for key, item in zip(node.keys, node.values, strict=True):
                label = getattr(key, "value", None)
                _change_in_place(item, label if isinstance(label, str) else name, change, cut)
            return
        case ast.List(elts=items) | ast.Tuple(elts=items):
            del items[cut(len(items)) :]
        case ast.UnaryOp() | ast.Lambda():
            # A negative number is an axis or a mark, such as the label to ignore. Code stays too.
            return
    for child in ast.iter_child_nodes(node):
        _change_in_place(child, name, change, cut)
