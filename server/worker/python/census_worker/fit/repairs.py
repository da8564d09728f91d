"""The changes to a call's arguments that may meet what an error asks for, likeliest first."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from census_worker.arguments import FITTED, Argument, Python, at
from census_worker.fit.array_options import FULL_LENGTHS
from census_worker.fit.containers import MAX_ITEMS, as_list, of_containers, of_scalars, without_axis
from census_worker.fit.demands import (
    Count,
    Demand,
    Kind,
    Rank,
    Room,
    Shape,
    Sides,
    Size,
    demands_of,
)
from census_worker.fit.provenance import Clash, SlowCallError
from census_worker.fit.sketch import AS_NUMPY, Input, Place, Sketch, each_and_all

_AXES_BY_RANK = {
    1: ["batch", "length"],
    2: ["batch width", "batch length", "length length", "length width"],
    3: ["batch length width", "batch width length", "batch rows columns"],
    4: ["batch width rows columns", "batch length length width"],
    5: ["batch width frames rows columns", "batch frames width rows columns"],
}
_EXTENT = re.compile(r"frames|rows|columns|length")
# Of the images that models are written for.
_USUAL_SIDES = (28, 32, 48, 64, 84, 96, 112, 128, 224, 256)
_IMAGENET_SIDE, _VIDEO_SIDE = 224, 112
_EVEN_SIDES = (16, 32, 64)
# A map of one cell shows how far an image falls short only if that has a whole stride.
_SMALL_KERNEL, _USUAL_STRIDE = 4, 32
_USUAL_STRIDES = (16, _USUAL_STRIDE, 64)


class Defaults(NamedTuple):
    # The constructor's, by name.
    init: Mapping[str, object]
    # The call's arguments that were left at None.
    unset: list[str]


def repairs(sketch: Sketch, clash: Clash, defaults: Defaults) -> Iterator[Sketch]:
    if clash.error is SlowCallError:
        # A pretrained network may take only the one size of image.
        yield from _everywhere(sketch, "batch", 1)
    yield from of_containers(sketch, clash)
    yield from of_scalars(sketch, clash, defaults.unset)
    demands = [(demand, _sources(sketch, demand)) for demand in demands_of(clash)]
    for demand, inputs in demands:
        match demand:
            case Sides():
                yield from _with_sides(sketch, inputs, demand)
            case Size():
                yield from _one_for_each_item(sketch, inputs, demand)
                yield from _resized(sketch, inputs, demand, _own)
            case Rank():
                yield from _reshaped(sketch, inputs, demand)
            case Shape(wanted=(first, *others)) if len(inputs) == 1:
                names = {sketch.layout.length: "length", sketch.layout.batch: "batch"}
                axes = (names.get(first, str(first)), *map(str, others))
                alike = (i for i in sketch.inputs.values() if sketch.shape_of(i) == demand.wanted)
                axes = next((leaf.axes for leaf in alike), axes)
                yield sketch.changing({p: replace(i, axes=axes) for p, i in inputs.items()})
                # As a recurrent layer's two states, of which the error names the first.
                twins = (p for p, i in sketch.inputs.items() if i in inputs.values())
                yield sketch.changing({p: replace(sketch.inputs[p], axes=axes) for p in twins})
            case Kind(wanted=method) if method.startswith("."):
                yield from each_and_all(
                    sketch, {p: replace(i, method=method) for p, i in inputs.items()}
                )
            case Kind(wanted="lengths"):
                yield from each_and_all(sketch, dict.fromkeys(inputs, Python("", FULL_LENGTHS)))
            case Kind(wanted=dtype):
                if clash.operation == "embedding":
                    # It adds the last axis itself.
                    ids = {p: Input(("batch", "length"), dtype) for p in inputs}
                    yield from each_and_all(sketch, ids)
                yield from each_and_all(
                    sketch,
                    {
                        p: Input(i.axes, dtype, i.method if i.method == AS_NUMPY else "")
                        for p, i in inputs.items()
                    },
                )
            case Count(wanted=count) if count <= MAX_ITEMS:
                for place, leaf in inputs.items():
                    yield as_list(sketch, sketch.holder_of(place), leaf, count)
            case Room():
                if demand.factor > _SMALL_KERNEL and sketch.layout.rows >= _USUAL_STRIDE:
                    yield from _everywhere(sketch, "rows", demand.factor * sketch.layout.rows)
                if clash.operation.endswith("1d"):
                    yield from each_and_all(sketch, _longer(sketch, inputs, demand))
                yield from _with_another_level(sketch, inputs) if demand.is_uneven else ()
                yield from _roomier(sketch, inputs, demand.is_uneven)
    sizes = [(demand, inputs) for demand, inputs in demands if isinstance(demand, Size)]
    for way in (_multiple, _joined):
        for size, inputs in sizes:
            yield from _resized(sketch, inputs, size, way)
            yield from _with_other_settings(sketch, size, defaults) if way is _joined else ()
    for size, inputs in sizes:
        yield from _with_other_sides(sketch, inputs, size)
    for size, inputs in sizes if clash.feature_map else ():
        yield from _resized(sketch, inputs, size, _nearer)
    yield from _with_defaults(sketch)
    yield from _roomier(sketch, sketch.inputs) if clash.operands else ()
    # A flag may lead to the check that failed, or say that the part which is None isn't needed.
    for name, value in defaults.init.items():
        if type(value) is bool and ("None" in clash.message or name in clash.tested):
            yield _setting(sketch, name, not value)


def _sources(sketch: Sketch, demand: Demand) -> dict[Place, Input]:
    inputs = sketch.inputs
    return {place: inputs[place] for place in demand.operand.sources if place in inputs}


# The size that an input's axis needs, if the operand's is that axis, a multiple of it, or it joined
# with others.
def _own(size: int, got: int, wanted: int) -> float:
    return wanted if size == got else 0


def _multiple(size: int, got: int, wanted: int) -> float:
    return size * wanted / got


def _joined(size: int, got: int, wanted: int) -> float:
    return size + wanted - got


def _nearer(size: int, got: int, wanted: int) -> float:
    """For strides and margins that leave a remainder. It moves by at least 1."""
    scaled = size * wanted / got
    return math.ceil(scaled) if wanted > got else math.floor(scaled)


def _resized(
    sketch: Sketch, inputs: dict[Place, Input], demand: Size, way: Callable[[int, int, int], float]
) -> Iterator[Sketch]:
    got = demand.operand.shape[demand.axis]
    sizes: dict[tuple[Place, int], int] = {}
    for place, leaf in inputs.items():
        for axis in _axes_behind(leaf, demand, may_have_moved=way is _own):
            size = way(sketch.size_of(leaf.axes[axis]), got, demand.wanted)
            # Only rows of features may be as many as something else, as a graph's nodes are.
            is_batch = leaf.axes[axis] == "batch" and len(leaf.axes) != 2
            is_batch &= not demand.is_checked
            if size >= 1 and size == int(size) and not is_batch:
                sizes[place, axis] = int(size)
    for (place, axis), size in sizes.items():
        name = inputs[place].axes[axis]
        # Other inputs are likely to be as long as this one, and less so to be as wide.
        if name != "width" and not demand.is_shared:
            yield from _everywhere(sketch, name, size)
        yield sketch.changing({place: _with_size(inputs[place], axis, size, sketch, demand)})
    for (place, axis), size in sizes.items() if demand.is_checked else ():
        # An image may be one row high.
        axes = inputs[place].axes
        alone = replace(inputs[place], axes=(*axes[:axis], str(size), *axes[axis + 1 :]))
        yield sketch.changing({place: alone})
    together = {p: _with_size(inputs[p], a, n, sketch, demand) for (p, a), n in sizes.items()}
    yield sketch.changing(together)
    for (place, axis), size in list(sizes.items())[: not demand.is_shared]:
        for changed in _everywhere(sketch, inputs[place].axes[axis], size):
            yield changed
            yield from _keeping_a_width(changed, sketch.layout.width)


def _one_for_each_item(
    sketch: Sketch, inputs: dict[Place, Input], demand: Size
) -> Iterator[Sketch]:
    """The code has flattened an input, such as its time steps, and taken that for the batch."""
    if (demand.axis, demand.wanted) == (0, sketch.layout.batch):
        for place, leaf in inputs.items():
            if leaf.axes[1:] and math.prod(sketch.shape_of(leaf)) == demand.operand.shape[0]:
                yield sketch.changing({place: replace(leaf, axes=("batch",))})


def _keeping_a_width(sketch: Sketch, width: int) -> Iterator[Sketch]:
    """As for a bottleneck, whose input is four times as wide as its inside."""
    for name, argument in [*sketch.init.items()][::-1] if sketch.layout.width != width else ():
        if getattr(argument.value, "rule", "") == "width":
            yield _setting(sketch, name, width)


def _axes_behind(leaf: Input, demand: Size, may_have_moved: bool) -> list[int]:
    """The one in the demand's own position first."""
    rank, own = len(leaf.axes), demand.axis
    if rank > 3 and own >= len(demand.operand.shape) - 2 >= 2:
        # A side of an image stays among the last two axes.
        own += rank - len(demand.operand.shape)
    elif rank != len(demand.operand.shape) and own:
        own = 1 if rank > 3 else rank - 1
    others = [axis for axis in reversed(range(1, rank)) if axis != own]
    return [own, *(others if may_have_moved or rank in (3, 5) else [])][:rank]


def _with_sides(sketch: Sketch, inputs: dict[Place, Input], demand: Sides) -> Iterator[Sketch]:
    """The layers before have an unknown stride and margin, so each step only comes nearer."""
    layout = sketch.layout
    names = ("frames", "rows", "columns")[-len(demand.got) :] if demand.got[1:] else ("length",)
    if not any(leaf.axes[-len(names) :] == names for leaf in inputs.values()):
        return
    sides = [layout.sizes[name] for name in names]
    stride = max(1, round(sides[0] / demand.got[0]))
    steps = [stride >> halvings for halvings in range(stride.bit_length())]
    changes = list(zip(sides, demand.got, demand.wanted, strict=True))
    guesses = [[max(1, side + n * (wanted - got)) for side, got, wanted in changes] for n in steps]
    if demand.got[1:] and max(demand.got) == 1:
        guesses += ([n * side for side in demand.wanted] for n in _USUAL_STRIDES)
    for new in guesses:
        framed = layout.with_frames(new[0]) if len(new) == 3 else layout
        resized = framed.with_grid(*new[-2:]) if new[1:] else layout.with_length(*new)
        yield replace(sketch, layout=resized)


def _with_other_sides(sketch: Sketch, inputs: dict[Place, Input], demand: Size) -> Iterator[Sketch]:
    """The axis may be a whole image, flattened."""
    images = [leaf for leaf in inputs.values() if "rows" in str(leaf.axes)]
    if images and len(images[0].axes) > len(demand.operand.shape):
        side = sketch.layout.rows * math.sqrt(demand.wanted / demand.operand.shape[demand.axis])
        sides = sorted(_USUAL_SIDES, key=lambda usual: abs(math.log(usual / side)))[:3]
        for size in ([int(side)] if side.is_integer() else []) + sides:
            yield from _everywhere(sketch, "rows", size)


def _with_size(leaf: Input, axis: int, size: int, sketch: Sketch, demand: Size) -> Input:
    axes, old = list(leaf.axes), sketch.size_of(leaf.axes[axis])
    if not re.search("frames|rows|columns", axes[axis]):
        used = {name for other in sketch.inputs.values() for name in other.axes if name.isalpha()}
        names = sorted(used) if demand.is_shared else ["width"]
        axes[axis] = next((name for name in names if sketch.size_of(name) == size), str(size))
        return replace(leaf, axes=tuple(axes))
    # An image's sides change together.
    for index, rule in enumerate(axes):
        side = re.search("frames|rows|columns", rule)
        if side and (index == axis or sketch.size_of(rule) == old):
            axes[index] = _in_terms_of(side[0], size, sketch)
    return replace(leaf, axes=tuple(axes))


def _in_terms_of(name: str, size: int, sketch: Sketch) -> str:
    unit = sketch.size_of(name)
    if size % unit == 0:
        return name if size == unit else f"{size // unit} * {name}"
    return f"{name} // {unit // size}" if unit % size == 0 else str(size)


def _everywhere(sketch: Sketch, name: str, size: int) -> Iterator[Sketch]:
    """With another value for one of the sizes that all the rules are written in."""
    layout = sketch.layout
    if name in ("rows", "columns"):
        yield replace(sketch, layout=layout.with_grid(size, size))
    elif name == "length":
        yield replace(sketch, layout=layout.with_length(size))
    elif name == "width":
        yield replace(sketch, layout=layout.with_width(size))
    elif name in layout.sizes and (name != "heads" or 2 * size <= layout.width):
        yield replace(sketch, layout=replace(layout, **{name: size}))  # type: ignore[arg-type]


def _roomier(
    sketch: Sketch, inputs: Mapping[Place, Input], is_uneven: bool = False
) -> Iterator[Sketch]:
    names = {name for leaf in inputs.values() for name in _EXTENT.findall(str(leaf.axes))}
    if "frames" in names and sketch.layout.frames < sketch.layout.rows:
        yield from _everywhere(sketch, "frames", 2 * sketch.layout.frames)
        yield from _everywhere(sketch, "frames", sketch.layout.rows)
    if "rows" in names and is_uneven:
        # Halving and doubling a side gives it back only if it stays even.
        for side in (side for side in _EVEN_SIDES if side > sketch.layout.rows):
            layout = sketch.layout.with_grid(side, side)
            yield replace(sketch, layout=layout.with_frames(side) if "frames" in names else layout)
    if "rows" in names and "frames" not in names and 16 <= sketch.layout.rows < _IMAGENET_SIDE:
        yield from _everywhere(sketch, "rows", 2 * sketch.layout.rows)
        yield from _everywhere(sketch, "rows", _IMAGENET_SIDE)
    for factor in (2, 4):
        grown = sketch
        for name in sorted(names - {"columns"}):
            [grown] = _everywhere(grown, name, factor * sketch.size_of(name))
        yield grown
    if {"frames", "rows"} <= names and sketch.layout.rows < _VIDEO_SIDE:
        yield from _everywhere(sketch, "rows", _VIDEO_SIDE)


def _with_another_level(sketch: Sketch, inputs: dict[Place, Input]) -> Iterator[Sketch]:
    """The last map of a list has met itself, where the code means the one before it."""
    for place, items in sketch.containers(int).items():
        if items[-1] in inputs and len(items) < MAX_ITEMS:
            yield sketch.changing({(*place, len(items)): inputs[items[-1]]})


def _longer(sketch: Sketch, inputs: dict[Place, Input], demand: Room) -> dict[Place, Input]:
    """For a signal whose last axis was taken for its width."""
    return {
        place: replace(leaf, axes=(*leaf.axes[:2], str(length * max(4, demand.factor))))
        for place, leaf in inputs.items()
        if len(leaf.axes) == 3 and leaf.axes[2] != "length"
        for length in sketch.shape_of(leaf)[2:]
    }


def _reshaped(sketch: Sketch, inputs: dict[Place, Input], demand: Rank) -> Iterator[Sketch]:
    step = demand.wanted - len(demand.operand.shape)
    if sketch.layout.frames == 1 and any(len(leaf.axes) + step == 5 for leaf in inputs.values()):
        sketch = replace(sketch, layout=replace(sketch.layout, frames=2))
    if step == -1:
        # The sizes that it has may be the result of earlier repairs.
        higher = {p: leaf for p, leaf in inputs.items() if len(leaf.axes) > max(demand.wanted, 2)}
        for axis in (1, -1):
            yield from each_and_all(
                sketch, {p: without_axis(leaf, axis) for p, leaf in higher.items()}
            )
    for choice in range(max(map(len, _AXES_BY_RANK.values()))):
        changes = {
            place: replace(leaf, axes=tuple(axes.split()))
            for place, leaf in inputs.items()
            for axes in _AXES_BY_RANK.get(len(leaf.axes) + step, [])[choice : choice + 1]
        }
        yield from each_and_all(sketch, changes)
        for place, leaf in inputs.items() if step == 1 and not choice else ():
            # The code may have taken an item of a list, and got a row of an array.
            yield as_list(sketch, place, leaf, 2)


def _with_other_settings(sketch: Sketch, demand: Size, defaults: Defaults) -> Iterator[Sketch]:
    """The size may be the constructor's to change, on either side."""
    got, wanted = demand.operand.shape[demand.axis], demand.wanted
    sizes: dict[str, object]
    sizes = {name: value for name, value in defaults.init.items() if value in (got, wanted)}
    for name, argument in sketch.init.items():
        text = getattr(at(argument.value, sketch.layout.sizes), "text", "")
        sizes[name] = int(text) if argument.origin == FITTED and text.isdigit() else None
    for name, size in sizes.items():
        for new in (size * got / wanted, size * wanted / got) if type(size) is int else ():
            if new.is_integer() and (new in (got, wanted) or size not in (got, wanted)) and new > 1:
                yield _setting(sketch, name, int(new))
    for name, size in reversed(sizes.items()) if len(demand.operand.sources) > 1 else ():
        # One layer's output may be joined with another input, as in a U-Net's way up.
        if type(size) is int and (new := _joined(size, got, wanted)) > 1:
            yield _setting(sketch, name, int(new))


def _setting(sketch: Sketch, name: str, value: object) -> Sketch:
    return replace(sketch, init={**sketch.init, name: Argument(Python(repr(value)), FITTED)})


def _with_defaults(sketch: Sketch) -> Iterator[Sketch]:
    for name, argument in sketch.init.items():
        if argument.origin == FITTED and argument.default:
            yield replace(sketch, init={n: a for n, a in sketch.init.items() if n != name})
