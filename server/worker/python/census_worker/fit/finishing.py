"""Takes over from the search's guesses: mends those that don't run, and refines one that does."""

import contextlib
import heapq
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from census_worker.arguments import Array
from census_worker.fit import layouts, refinement
from census_worker.fit.attempt import Attempt
from census_worker.fit.doubts import Doubt, Doubts
from census_worker.fit.explorer import PATIENCE, Explorer, MemoryLimitError
from census_worker.fit.sketch import Sketch
from census_worker.fit.slots import Slots
from census_worker.fit.space import Point, Space
from census_worker.fit.stated import Stated, as_stated, layout_for, stated_by
from census_worker.fit.strictness import Strictness
from census_worker.fit.trial import Trial, has_its_batch
from census_worker.target import Target

_RANKS, _LEADERS = 3, 2
# Of the work for one stage of the search. Mending has one for each of its turns.
_MENDING_SHARES, _SEARCH_SHARE, _REFINING_SHARE = (2, 1 / 2, 1 / 2), 1 / 4, 1 / 2


class Finishing:
    def __init__(self, target: Target, explorer: Explorer, slots: Slots, space: Space) -> None:
        self._target, self._explorer, self._slots, self._space = target, explorer, slots, space
        self._doubts = Doubts(target, explorer, slots, space)

    def mended(self) -> Trial | None:
        """Mending takes turns with the search, which knows what else the constructor may take."""
        starts = [*self._stated_starts(), *map(self._space.sketch, self._worth_mending())]
        for share in _MENDING_SHARES:
            with self._explorer.mending(share) as mending:
                found = mending.run(starts)
            if found or not mending.furthest:
                return found and self._trial_of(*found)
            leader = self._searched_from(self._space.point_of(mending.furthest))
            if leader and leader.runs:
                return leader
            if not (leader or mending.is_cut_short):
                return None
            # Without a leader, the work that the other starts used up now goes to the furthest.
            starts = [self._space.sketch(leader.point) if leader else mending.furthest]
        return None

    def _searched_from(self, stuck: Point) -> Trial | None:
        """The trial that gets furthest beyond it."""
        explorer, known = self._explorer, set(self._explorer.trials)
        explorer.allow(_SEARCH_SHARE)
        explorer.note_stuck(stuck)
        with contextlib.suppress(MemoryLimitError):
            explorer.explore([stuck], 2 * PATIENCE)
        new = [trial for key, trial in explorer.trials.items() if key not in known]
        leader = max(new, key=lambda t: (t.is_meant, not t.runs, t.run.progress), default=None)
        return leader if leader and (leader.is_meant or leader is not new[0]) else None

    def beyond_doubt(self, fit: Trial) -> Trial:
        if any(slot.declared for slot in self._slots.walk()):
            return fit
        self._explorer.allow(_SEARCH_SHARE)
        with contextlib.suppress(MemoryLimitError):
            for kind in self._doubts.kinds:
                fit = next(filter(None, map(self._settling, kind(fit))), fit)
        return fit

    def _settling(self, doubt: Doubt) -> Trial | None:
        with self._explorer.mending(_SEARCH_SHARE, doubt.follower) as mending:
            found = mending.run(doubt.starts, doubt.calls, accepts=doubt.is_settled_by)
        trial = found and self._trial_of(*found)
        return trial if trial and trial.is_meant else None

    def refined(self, fit: Trial) -> Trial:
        if self._is_shared(fit) or not self.has_flaws(fit):
            return fit
        sketch = self._sketch_of(fit)
        own = replace(sketch, layout=self._slots.as_declared(layout_for(self._stated)))
        starts = [as_stated(own, self._stated), *self._stated_starts()]
        with self._explorer.mending(_REFINING_SHARE, Strictness) as mending:
            better = self._trial_of(
                *refinement.refined(sketch, fit.run, mending, self._stated, starts)
            )
        return better if better.run is not fit.run and better.is_meant else fit

    def is_loose(self, fit: Trial) -> bool:
        return self._doubts.is_loose(fit)

    def has_flaws(self, fit: Trial) -> bool:
        return bool(refinement.flaws_of(self._sketch_of(fit), self._stated))

    def _is_shared(self, fit: Trial) -> bool:
        """Other implementations have standard shapes too, so those stay if they can be right."""
        values = {name: item.value for name, item in fit.run.arguments.call.items()}
        ranks = {name: len(v.shape) for name, v in values.items() if isinstance(v, Array)}
        if not fit.is_standard or len(ranks) < 2:
            return fit.is_standard
        # Code may take further axes than it states, but then as many for each of its arrays.
        stated = {name: len(form.axes) for name, form in self._stated.items() if form.axes}
        if any(ranks[name] == 1 < stated[name] for name in ranks.keys() & stated.keys()):
            return False
        return len({ranks[name] - stated[name] for name in ranks.keys() & stated.keys()}) < 2

    @cached_property
    def _stated(self) -> Stated:
        return stated_by(self._target, self._slots.arrays)

    def _trial_of(self, sketch: Sketch, run: Attempt) -> Trial:
        return Trial(self._space.point_of(sketch), run)

    def _sketch_of(self, fit: Trial) -> Sketch:
        return Sketch.of(fit.run.arguments, fit.point.layout, fit.point.changes)

    def _constructed(self) -> list[Trial]:
        """The plainest first."""
        constructed = (trial for trial in self._explorer.trials.values() if trial.run.reached)
        return sorted(constructed, key=lambda trial: len(trial.point.changes))

    def _stated_starts(self) -> list[Sketch]:
        """With the plainest constructor that ran, and with the one that got furthest."""
        if not (self._stated and (constructed := self._constructed())):
            return []
        layout = self._slots.as_declared(layout_for(self._stated))
        sources = constructed[0], max(constructed, key=lambda trial: trial.run.progress)
        points = dict.fromkeys(trial.point.constructed_at(layout) for trial in sources)
        return [as_stated(self._space.sketch(point), self._stated) for point in points]

    def _worth_mending(self) -> Iterator[Point]:
        """The plainest point of each likely rank, also at the code's own sizes, then the furthest."""
        plainest: dict[tuple[int, str], Trial] = {}
        for trial in self._constructed():
            plainest.setdefault((len(trial.point.layout.axes), trial.point.layout.dtype), trial)
        likely = [trial for (rank, _), trial in plainest.items() if rank > 1]
        likely = [trial for trial in likely if has_its_batch(trial)] or likely
        for trial in likely[:_RANKS]:
            yield trial.point
            # With its own sizes, the usual reading of these axes may construct too.
            layout = trial.point.layout
            is_other = layout in (layouts.CHANNELS_LAST, layouts.PER_HEAD)
            usual = self._slots.as_declared(layouts.IMAGE) if is_other else layout
            yield replace(trial.point, layout=replace(usual, own=True))
        leaders = self._explorer.batched_leaders()
        furthest = heapq.nlargest(_LEADERS, leaders, key=lambda trial: trial.run.progress)
        yield from (trial.point for trial in furthest if trial.run.reached)
