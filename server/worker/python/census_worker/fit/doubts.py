"""The reasons to try for another call, though one runs. Each says what a better one would do."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from census_worker.arguments import Python, arrays_in, by_rule
from census_worker.fit import layouts, ranges
from census_worker.fit.attempt import Attempt, Reached
from census_worker.fit.explorer import Explorer
from census_worker.fit.graphs import is_of_edges
from census_worker.fit.mending import Outcome
from census_worker.fit.options import STAND_INS, axes_of_table
from census_worker.fit.provenance import LooseError, Provenance
from census_worker.fit.ranges import PROBABILITIES, Ranges
from census_worker.fit.roles import ArrayRole, Role, role_of
from census_worker.fit.sketch import Input, Sketch, name_of
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.fit.space import Point, Space
from census_worker.fit.strictness import Strictness
from census_worker.fit.trial import Trial
from census_worker.fit.usage import Sign
from census_worker.target import Target

_CALLS = 40
_NARROW = 4  # The ratio of an image's sides.
_ROOMY = 64  # A side that leaves the usual stride of 32 more than one cell.
_OFTEN_NONE = (ArrayRole.MASK, ArrayRole.CACHE, ArrayRole.ROTARY)


class Doubt(NamedTuple):
    # For mending.
    starts: list[Sketch]
    is_settled_by: Callable[[Attempt], bool]
    calls: int = _CALLS
    follower: type[Provenance] = Provenance


class Doubts:
    def __init__(self, target: Target, explorer: Explorer, slots: Slots, space: Space) -> None:
        self._explorer, self._slots, self._space = explorer, slots, space
        self._title = str(getattr(target.definition, "__name__", ""))
        self._loose: dict[Point, bool] = {}
        self.kinds = (
            self._of_dodged_lines,
            self._of_an_identity,
            self._of_labels,
            self._of_stacked_ids,
            self._of_a_lost_batch,
            self._of_a_table_as_input,
            self._of_an_outer_product,
            self._of_a_narrow_image,
            self._of_a_large_image,
            self._of_loose_operations,
            self._of_ranges,
            self._of_nans,
        )

    def is_loose(self, fit: Trial) -> bool:
        if fit.point not in self._loose:
            outcome = self._followed(fit, Strictness)
            clash = outcome and outcome.clash
            self._loose[fit.point] = bool(clash and clash.error is LooseError)
        return self._loose[fit.point]

    def _followed(self, fit: Trial, follower: type[Provenance]) -> Outcome | None:
        with self._explorer.mending(0, follower) as mending:
            return mending.call(self._space.sketch(fit.point))

    def _of_dodged_lines(self, fit: Trial) -> Iterator[Doubt]:
        """A count of 1, or None for an array, gets around a failing line without mending it."""
        changed = (slot for slot in self._slots.walk() if fit.point.choice(slot.path))
        for slot in [slot for slot in changed if self._may_skip_code(slot, fit.point)]:
            undone = self._explorer.trial_at(fit.point.choosing(slot.path, 0))
            if not undone or undone.run.reached != Reached.CALL:
                continue
            if not (_runs_the_lines_of(undone, fit.run) or undone.run.line.startswith("raise")):
                settles = partial(_runs_the_lines_of, undone)
                others = self._starts(undone, layouts.ROWS, layouts.IMAGE, layouts.CHANNELS_FIRST)
                yield from (Doubt([start], settles, calls=1) for start in others)
                yield Doubt([self._space.sketch(undone.point)], settles)

    def _may_skip_code(self, slot: Slot, point: Point) -> bool:
        option = self._space.option(slot, point)
        is_needed = slot.is_array and slot.default is REQUIRED
        if not isinstance(option, Python) or slot.array_role in _OFTEN_NONE:
            return False
        return is_needed or bool(re.fullmatch("[012]", option.rule))

    def _of_an_identity(self, fit: Trial) -> Iterator[Doubt]:
        """A factor of 1, or a weight of 0, may have made it return at once."""
        for slot in self._slots.walk() if fit.run.returns_its_input else ():
            rule = getattr(self._space.option(slot, fit.point), "rule", "")
            if slot.default is REQUIRED and re.fullmatch(r"[01](\.0)?", rule):
                # A 0 may be a probability, for which 2 is out of range.
                values = map(by_rule, ("0.3", "2") if float(rule) == 0 else ("2",))
                others = (self._space.with_value(fit.point, slot, value) for value in values)
                starts = list(map(self._space.sketch, others))
                yield Doubt(starts, lambda run: not run.returns_its_input)

    def _of_labels(self, fit: Trial) -> Iterator[Doubt]:
        """A scatter takes labels of any smaller shape too, and then leaves some scores without."""
        has_labels = any(slot.has(Sign.SCATTERED) for slot in self._slots.arrays)
        if has_labels and [*map(len, _shapes_in(fit.run))][:1] == [3]:
            yield Doubt(self._starts(fit, layouts.ROWS), _has_a_label_for_each_row)
        sketch = self._space.sketch(fit.point)
        match list(sketch.inputs.items()):
            case [(first, Input(dtype="float32") as scores), (second, Input(dtype="int64") as ids)]:
                # So does indexing, and a kernel that reads only as many as it needs.
                is_odd = len(ids.axes) >= len(scores.axes) or ids.axes[:1] != scores.axes[:1]
                if is_odd and len(scores.axes) > 1 and not is_of_edges(name_of(second)):
                    rows = {
                        first: replace(scores, axes=layouts.ROWS.axes),
                        second: replace(ids, axes=("batch",)),
                    }
                    start = replace(sketch.changing(rows), layout=layouts.ROWS)
                    yield Doubt([start], _has_a_label_for_each_row, calls=1)

    def _of_stacked_ids(self, fit: Trial) -> Iterator[Doubt]:
        """An embedding takes any rank, also that of the floats which were tried first."""
        kinds = [(a.dtype, len(a.shape) > 2) for a in arrays_in(fit.run.arguments.call)]
        if kinds == [("int64", True)]:
            yield Doubt(self._starts(fit, layouts.TOKEN_IDS), _runs, calls=1)

    def _of_a_lost_batch(self, fit: Trial) -> Iterator[Doubt]:
        """`view(-1, n)` takes any input whose size is a multiple, and then mixes up the items."""
        if not (fit.is_standard or _keeps_its_batch(fit.run)):
            starts = self._starts(fit, layouts.ROWS, layouts.TOKEN_IDS, layouts.IMAGE)
            yield Doubt(starts, _keeps_its_batch)

    def _of_a_table_as_input(self, fit: Trial) -> Iterator[Doubt]:
        """An argument whose name sounds like a size's has got fixed values, which no probe varies."""
        sketch = self._space.sketch(fit.point)
        for place, leaf in sketch.leaves.items():
            if isinstance(leaf, Python) and (axes := axes_of_table(leaf.rule)):
                inputs = (*itertools.islice(sketch.inputs.values(), 1), Input(axes))
                yield Doubt([sketch.changing({place: like}) for like in inputs], _runs, calls=2)

    def _of_an_outer_product(self, fit: Trial) -> Iterator[Doubt]:
        """`steps[:, None] * frequencies` also runs if the steps' last axis is as long as those."""
        match _shapes_in(fit.run), fit.run.shapes:
            case [(batch, *rest)], [(first, 1, *others)] if rest and first == batch:
                if len(others) == len(rest):
                    starts = self._starts(fit, layouts.VECTOR)
                    yield Doubt(starts, _has_a_row_for_each_value, calls=1)

    def _of_a_narrow_image(self, fit: Trial) -> Iterator[Doubt]:
        """Where an image is flattened, only the product of its sides has to be right."""
        sketch = self._space.sketch(fit.point)
        for place, leaf in sketch.inputs.items() if len(sketch.inputs) == 1 else ():
            sides = sketch.shape_of(leaf)[-2:] if len(leaf.axes) > 3 else (1, 1)
            side = math.isqrt(math.prod(sides))
            if max(sides) >= _NARROW * min(sides) and side**2 == math.prod(sides):
                square = replace(leaf, axes=(*leaf.axes[:-2], str(side), str(side)))
                yield Doubt([sketch.changing({place: square})], _runs, calls=1)

    def _of_a_large_image(self, fit: Trial) -> Iterator[Doubt]:
        """Its side may have come from a number of channels, and its probes would take minutes."""
        sketch = self._space.sketch(fit.point)
        if sketch.layout.is_grid and min(sketch.layout.rows, sketch.layout.columns) > 2 * _ROOMY:
            smaller = replace(sketch, layout=sketch.layout.with_grid(_ROOMY, _ROOMY))
            yield Doubt([smaller], lambda run: run.lines_run >= fit.run.lines_run, calls=1)

    def _of_loose_operations(self, fit: Trial) -> Iterator[Doubt]:
        if self.is_loose(fit):
            sketch = self._space.sketch(fit.point)
            others = (
                self._starts(fit, layouts.IMAGE, layouts.VECTOR) if len(sketch.inputs) == 1 else []
            )
            count = len(sketch.inputs)
            yield from (Doubt([start], _runs, 1, Strictness) for start in others)
            yield Doubt([sketch], lambda run: len(_shapes_in(run)) >= count, follower=Strictness)

    def _of_ranges(self, fit: Trial) -> Iterator[Doubt]:
        sketch = self._space.sketch(fit.point)
        is_a_loss = fit.has_several_arrays and not fit.run.parameters
        is_a_loss &= fit.run.shapes[:1] == [()] or "loss" in self._title.lower()
        # What a placeholder does with a target is no evidence.
        is_a_loss &= all(
            getattr(a.value, "rule", "") not in STAND_INS for a in sketch.init.values()
        )
        outcome = self._followed(fit, Ranges) if is_a_loss or ranges.by_name(sketch) else None
        seen, loss = outcome and outcome.provenance, self._title if is_a_loss else None
        if isinstance(seen, Ranges) and (changes := seen.moved(sketch, loss)):
            yield Doubt([sketch.changing(changes)], _runs, calls=1)

    def _of_nans(self, fit: Trial) -> Iterator[Doubt]:
        """A loss takes the logarithm of what should be probabilities."""
        if fit.run.has_nans and fit.has_several_arrays:
            sketch = self._space.sketch(fit.point)
            floats = {p: leaf for p, leaf in sketch.inputs.items() if leaf.dtype == "float32"}
            if fit.run.parameters:
                # The NaNs may be from memory that nothing has written, or from a negative degree.
                floats = {p: x for p, x in floats.items() if role_of(name_of(p)) == Role.GRAPH}
            moved = {place: replace(leaf, method=PROBABILITIES) for place, leaf in floats.items()}
            # As few as will do, since the code's handling of negative values would go unseen.
            some = (c for n in range(len(moved)) for c in itertools.combinations(moved, n + 1))
            tried = [*itertools.islice(some, _CALLS - 1), tuple(moved)]
            starts = [sketch.changing({place: moved[place] for place in c}) for c in tried if c]
            yield Doubt(starts, lambda run: not run.has_nans)

    def _starts(self, fit: Trial, *others: layouts.Layout) -> list[Sketch]:
        return [self._space.sketch(fit.point.constructed_at(layout)) for layout in others]


def _runs(_: Attempt) -> bool:
    return True


def _runs_the_lines_of(failed: Trial, run: Attempt) -> bool:
    return run.lines_run.issuperset(failed.run.trace)


def _shapes_in(run: Attempt) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays_in(run.arguments.call)]


def _has_a_label_for_each_row(run: Attempt) -> bool:
    shapes = _shapes_in(run)
    return any(len(scores) == 2 and scores[:1] in shapes for scores in shapes[:1])


def _has_a_row_for_each_value(run: Attempt) -> bool:
    return any(
        len(shape) == 2 and shape[1] > 1 and [shape[:1]] == _shapes_in(run) for shape in run.shapes
    )


def _keeps_its_batch(run: Attempt) -> bool:
    """Unless its first output has more rows than there are items, and no axis for those."""
    firsts = {shape[0] for shape in _shapes_in(run) if shape}
    shape = run.shapes[0] if run.shapes else ()
    return not (
        firsts and 0 < len(shape) < 3 and shape[0] > max(firsts) and firsts.isdisjoint(shape)
    )
