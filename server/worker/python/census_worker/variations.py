"""The arguments of the probes that depart from the fitted ones, for every format."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from census_worker.arguments import (
    FITTED,
    Argument,
    Arguments,
    Array,
    Python,
    Sizes,
    Tuple,
    Value,
    arrays_in,
    at,
)
from census_worker.fit.layouts import TOKENS, grid_rows
from census_worker.fit.ranges import unbounded
from census_worker.fit.roles import ArrayRole, Role, array_role_of, role_of
from census_worker.host import Json

# A size named "axis1" is that axis of the main array, whatever it stands for.
AXIS = "axis"
_DROPOUT_RATE = 0.5
_LONGEST_SHORT = 32
_MOST_COLUMNS = 16
# By rank, the axes that may be the sequence. This goes by shape alone, so that a class and an
# archive made from it get the same probe.
_SEQUENCE_AXES = {0: [], 1: [0], 2: [0], 3: [1, 2], 4: [2], 5: [3]}


def vary(variation: str, arguments: Json, numbers: list[int]) -> list[Json]:
    variations: dict[str, Callable[..., Iterator[Arguments]]] = {
        "long": _long,
        "far": far,
        "short": _short,
        "batch": _batch,
        "sizes": other_sizes,
        "second axis": _second_axis,
        "dropout": with_raised_rates,
        "mask": with_masks,
        "unbounded": _unbounded,
    }
    return [
        found.to_json() for found in variations[variation](Arguments.from_json(arguments), *numbers)
    ]


def main_of(arguments: Arguments) -> Array:
    """The array that the others are shaped after."""
    arrays = list(arrays_in(arguments.call))
    return max(
        arrays,
        key=lambda a: (a.dtype != "bool", "width" in a.rule, "batch" in a.rule, len(a.shape)),
    )


def axes_of(array: Array) -> list[str]:
    return [axis.strip() for axis in array.rule[1:-1].split(",") if axis.strip()]


def sequence_axes(main: Array) -> list[int]:
    if "int" in main.dtype and main.shape:
        return [len(main.shape) - 1]
    return _SEQUENCE_AXES.get(len(main.shape), [len(main.shape) - 2])


def _lengths_of(main: Array) -> list[int]:
    """Those of its sequence axes that the constructor doesn't take for a width."""
    return [a for a in sequence_axes(main) if not (main.rule and "width" in axes_of(main)[a])]


def _unbounded(arguments: Arguments) -> Iterator[Arguments]:
    """One at a time, since the code may give NaN for only one of them."""
    for name, argument in unbounded(arguments):
        yield replace(arguments, call=arguments.call | {name: argument})


def _long(arguments: Arguments, length: int) -> Iterator[Arguments]:
    for axis in sequence_axes(main_of(arguments)):
        yield stretch(arguments, axis, length)


def far(arguments: Arguments, length: int) -> Iterator[Arguments]:
    """As `_long`, and then with a constructor that is told of that length."""
    main = main_of(arguments)
    for axis in _lengths_of(main):
        # Attention over all the cells of a large image would not fit in memory.
        if math.prod(main.shape[2:]) > _MOST_COLUMNS * main.shape[axis] and len(main.shape) > 3:
            continue
        longer = stretch(arguments, axis, length)
        yield longer
        # A constructor that takes an image's side would square it.
        if (
            len(main.shape) <= 3
            and (init := arguments.resized(longer.sizes).init) != arguments.init
        ):
            yield replace(longer, init=init)


def _short(arguments: Arguments) -> Iterator[Arguments]:
    """For a long sequence, the standard one."""
    main = main_of(arguments)
    for axis in _lengths_of(main):
        if main.shape[axis] > _LONGEST_SHORT:
            yield stretch(arguments, axis, TOKENS.length)


def _batch(arguments: Arguments, size: int) -> Iterator[Arguments]:
    main = main_of(arguments)
    if len(main.shape) > 1:
        yield stretch(arguments, axes_of(main).index("batch") if "batch" in main.rule else 0, size)


def _second_axis(arguments: Arguments, size: int) -> Iterator[Arguments]:
    if len(main_of(arguments).shape) > 1:
        yield stretch(arguments, 1, size)


def stretch(arguments: Arguments, axis: int, size: int) -> Arguments:
    """Gives one axis of the main array another size, and lets the call's other values follow."""
    main, sizes = main_of(arguments), dict(arguments.sizes)
    if axis >= len(main.shape):
        return arguments
    name = axes_of(main)[axis] if main.rule else ""
    if name in sizes:
        extra = sizes["length"] - sizes["rows"] * sizes["columns"] * sizes["frames"]
        sizes[name] = size
        if name == "length":
            sizes["rows"] = grid_rows(size - extra)
            sizes["columns"] = (size - extra) // sizes["rows"]
        sizes["length"] = sizes["rows"] * sizes["columns"] * sizes["frames"] + extra

    def follow(value: Value) -> Value:
        if isinstance(value, Tuple):
            return Tuple(tuple(map(follow, value.items)))
        if value.rule and name in sizes:
            return at(value, sizes)
        if not isinstance(value, Array):
            return value
        old = main.shape[axis]
        if value.dtype == "bool" and axis > 0:
            return replace(value, shape=tuple(size if n == old else n for n in value.shape))
        if value.shape[axis : axis + 1] == (old,):
            return replace(value, shape=(*value.shape[:axis], size, *value.shape[axis + 1 :]))
        return value

    call = {key: replace(item, value=follow(item.value)) for key, item in arguments.call.items()}
    return Arguments(arguments.init, call, sizes)


def at_sizes(arguments: Arguments, sizes: Sizes) -> Arguments:
    """Applies every rule. The arrays that have none follow the main array by their shapes."""
    arrays = list(arrays_in(arguments.call))
    if not all(array.rule for array in arrays):
        main = main_of(arguments)
        for axis, name in enumerate(axes_of(main)):
            if sizes.get(name, main.shape[axis]) != main.shape[axis]:
                arguments = replace(stretch(arguments, axis, sizes[name]), sizes=arguments.sizes)
    return arguments.resized({**arguments.sizes, **sizes})


def other_sizes(arguments: Arguments, width: int, heads: int) -> Iterator[Arguments]:
    main = main_of(arguments)
    if "width" in main.rule:
        yield arguments.resized({**arguments.sizes, "width": width, "heads": heads})
    elif not (main.rule or arguments.init) and main.shape[-2:] == (TOKENS.length, TOKENS.width):
        # An archive without weights takes any width.
        yield stretch(arguments, len(main.shape) - 1, width)


def with_raised_rates(arguments: Arguments) -> Iterator[Arguments]:
    changed = {}
    for name, item in arguments.init.items():
        text = item.value.text if isinstance(item.value, Python) else ""
        if role_of(name) == Role.RATE and text in ("0", "0.0"):
            changed[name] = Argument(Python(repr(_DROPOUT_RATE)), FITTED)
        elif re.match(r"(?!nn\.)[\w.]+\(", text) and item.origin != "ORIGIN_DEFAULT":
            changed[name] = Argument(Python(f"with_dropout({text}, {_DROPOUT_RATE})"), FITTED)
    if changed:
        yield replace(arguments, init=arguments.init | changed)


def with_masks(arguments: Arguments, index: int) -> Iterator[Arguments]:
    """The index-th mask that is None, in each shape whose last axis is the sequence."""
    masks = [
        name
        for name, item in arguments.call.items()
        if array_role_of(name) == ArrayRole.MASK and item.value == Python("None")
    ]
    main = main_of(arguments)
    if index >= len(masks) or len(main.shape) < 2:
        return
    if {"batch", "length"} <= set(axes_of(main)):
        batch, length = arguments.sizes["batch"], arguments.sizes["length"]
    else:
        batch, length = main.shape[0], main.shape[sequence_axes(main)[0]]
    shapes = [
        (length, length),
        (batch, length),
        (batch, 1, length, length),
        (batch, length, length),
    ]
    for dtype in ("bool", "float32"):
        for shape in (*shapes, (batch, 1, 1, length), (batch, 1, length)):
            mask = Argument(Array(shape, dtype), FITTED)
            yield replace(arguments, call=arguments.call | {masks[index]: mask})
