"""Betters a call that runs, but not as its author meant: with an axis of 1, or a second batch."""

from collections.abc import Iterator
from dataclasses import replace

from census_worker.fit.attempt import Attempt
from census_worker.fit.containers import without_axis
from census_worker.fit.graphs import is_of_edges
from census_worker.fit.mending import Mending
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.sketch import Input, Place, Sketch, each_and_all, name_of
from census_worker.fit.stated import Stated

_STATED_CALLS, _WIDENED_CALLS = 30, 3
_WIDE_ENOUGH = 4


def refined(
    sketch: Sketch, run: Attempt, mending: Mending, stated: Stated, as_stated: list[Sketch]
) -> tuple[Sketch, Attempt]:
    """`as_stated` has starts whose arrays are as the code states them."""
    best = sketch, run

    def is_better(other: Sketch) -> bool:
        has_fewer = len(flaws_of(other, stated)) < len(flaws_of(best[0], stated))
        return (
            has_fewer
            and other.inputs.keys() >= sketch.inputs.keys()
            and other.keeps_declared(sketch)
        )

    def mended(start: Sketch) -> tuple[Sketch, Attempt] | None:
        return mending.run([start], _WIDENED_CALLS, lambda s: _is_like(s, start) and is_better(s))

    if any(place[0] in stated for place, _ in flaws_of(sketch, stated)):
        best = mending.run(as_stated, _STATED_CALLS, is_better) or best
    while better := next(filter(None, map(mended, _widened(best[0], stated))), None):
        best = better
    return best


def flaws_of(sketch: Sketch, stated: Stated) -> list[tuple[Place, int]]:
    """The inputs and their axes that are 1, that aren't as stated, or that are another batch."""
    shapes = {place: sketch.shape_of(leaf) for place, leaf in sketch.inputs.items()}
    flaws: list[tuple[Place, int]] = []
    for place, shape in shapes.items():
        form = stated.get(str(place[0])) if len(place) == 1 else None
        if form and form.axes and len(form.axes) != len(shape):
            flaws += ((place, axis) for axis in range(len(shape) or 1))
        elif form and form.axes:
            sizes = enumerate(zip(form.axes, shape, strict=True))
            flaws += ((place, i) for i, (rule, size) in sizes if not _is_as_stated(rule, size, i))
        elif not _is_shared_by_design(place, sketch.inputs[place]):
            flaws += ((place, axis) for axis in range(1, len(shape)) if shape[axis] == 1)
            is_astray = len(shape) > 1 and shape[0] != sketch.shape_of(_widest(sketch))[0]
            flaws += [(place, 0)] if is_astray else []
    return flaws


def _is_as_stated(rule: str, size: int, axis: int) -> bool:
    # A larger number is one data set's, and the code may well take less.
    is_fixed = rule.isdecimal() and int(rule) <= _WIDE_ENOUGH
    return size == int(rule) if is_fixed else size > 1 or axis == 0


def _is_shared_by_design(place: Place, leaf: Input) -> bool:
    """As a mask is among the heads of attention, and a rotary table among the items of a batch."""
    name = name_of(place)
    role = array_role_of(name)
    is_of_attention = leaf.axes[-1:] == ("length",) and (
        "length" in leaf.axes[:-1] or leaf.axes[3:]
    )
    return (
        role == ArrayRole.ROTARY
        or is_of_edges(name)
        or bool(role == ArrayRole.MASK and is_of_attention)
    )


def _widest(sketch: Sketch) -> Input:
    def breadth(leaf: Input) -> tuple[bool, int, bool]:
        return leaf.dtype != "bool", len(leaf.axes), 1 not in sketch.shape_of(leaf)

    return max(sketch.inputs.values(), key=breadth)


def _widened(sketch: Sketch, stated: Stated) -> Iterator[Sketch]:
    flaws, layout = flaws_of(sketch, stated), sketch.layout
    flawed = {place: sketch.inputs[place] for place, _ in flaws}
    # Integers index or label the others, and have fewer axes.
    values = {place: leaf for place, leaf in flawed.items() if leaf.dtype != "int64"}
    alike = {place: replace(leaf, axes=_widest(sketch).axes) for place, leaf in values.items()}
    yield from reversed(list(each_and_all(sketch, alike)))
    ones = [(p, i) for p, i in flaws if sketch.shape_of(flawed[p])[i : i + 1] == (1,)]
    rules = {flawed[place].axes[axis] for place, axis in ones}
    sides = (
        (_WIDE_ENOUGH, _WIDE_ENOUGH),
        (_WIDE_ENOUGH, layout.columns),
        (layout.rows, _WIDE_ENOUGH),
    )
    if rules & {"rows", "columns"}:
        yield from (replace(sketch, layout=layout.with_grid(*grid)) for grid in sides)
    if "length" in rules:
        yield replace(sketch, layout=layout.with_length(_WIDE_ENOUGH))
    if "frames" in rules:
        yield replace(sketch, layout=layout.with_frames(2))
    wider = dict(flawed)
    for place, axis in ones:
        axes = wider[place].axes
        rule = "length" if len(axes) == 3 else "3"
        wider[place] = replace(wider[place], axes=(*axes[:axis], rule, *axes[axis + 1 :]))
    yield from reversed(list(each_and_all(sketch, wider)))
    for place, leaf in flawed.items() if len(sketch.inputs) == 1 else ():
        if len(leaf.axes) == 3 and ones == [(place, 1)]:
            # Rows of features pass for a sequence of one.
            yield sketch.changing({place: without_axis(leaf, 1)})


def _is_like(sketch: Sketch, start: Sketch) -> bool:
    """Dropping an axis, or changing the constructor, would hide a flaw and not mend it."""

    def ranks(one: Sketch) -> dict[Place, int]:
        return {place: len(leaf.axes) for place, leaf in one.inputs.items()}

    return ranks(sketch) == ranks(start) and sketch.constructor == start.constructor
