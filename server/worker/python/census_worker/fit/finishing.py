"""Takes over from the search's guesses: mends those that don't run, and refines one that does."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from census_worker.arguments import Array
from census_worker.fit import layouts, refinement
from census_worker.fit.attempt import Attempt
from census_worker.fit.explorer import Explorer
from census_worker.fit.layouts import Layout
from census_worker.fit.mending import Mending
from census_worker.fit.sketch import Sketch
from census_worker.fit.space import Point, Space
from census_worker.fit.stated import Stated, as_stated, layout_for
from census_worker.fit.trial import Trial, has_its_batch

_RANKS, _LEADERS = 3, 2
# Of the work for one stage of the search.
_MENDING_SHARE, _REFINING_SHARE = 2, 1 / 2

type _Found = tuple[Sketch, Attempt] | None


class Finishing:
    def __init__(
        self,
        explorer: Explorer,
        space: Space,
        stated: Callable[[], Stated],
        as_declared: Callable[[Layout], Layout],
    ) -> None:
        self._explorer, self._space = explorer, space
        self._read_stated, self._as_declared = stated, as_declared

    def mended(self) -> Trial | None:
        guessed = map(self._sketch_at, self._worth_mending())
        starts = [*self._stated_starts(), *guessed]
        return self._with_mending(_MENDING_SHARE, lambda mending: mending.run(starts))

    def refined(self, fit: Trial) -> Trial:
        if self._is_shared(fit) or not self.has_flaws(fit):
            return fit
        sketch = self._sketch_of(fit)
        own = replace(sketch, layout=self._as_declared(layout_for(self._stated)))
        starts = [as_stated(own, self._stated), *self._stated_starts()]
        better = self._with_mending(
            _REFINING_SHARE,
            lambda mending: refinement.refined(sketch, fit.run, mending, self._stated, starts),
        )
        return better if better and better.run is not fit.run and better.is_meant else fit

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
        return len({ranks[name] - stated[name] for name in ranks.keys() & stated.keys()}) < 2

    @cached_property
    def _stated(self) -> Stated:
        return self._read_stated()

    def _with_mending(self, share: float, find: Callable[[Mending], _Found]) -> Trial | None:
        with self._explorer.mending(share) as mending:
            found = find(mending)
        return found and Trial(Point(found[0].layout), found[1])

    def _sketch_of(self, fit: Trial) -> Sketch:
        return Sketch.of(fit.run.arguments, fit.point.layout)

    def _sketch_at(self, point: Point) -> Sketch:
        return Sketch.of(self._space.arguments(point), point.layout)

    def _constructed(self) -> list[Trial]:
        """The plainest first."""
        constructed = (trial for trial in self._explorer.trials.values() if trial.run.reached)
        return sorted(constructed, key=lambda trial: len(trial.point.changes))

    def _stated_starts(self) -> list[Sketch]:
        """With the plainest constructor that ran, and with the one that got furthest."""
        if not (self._stated and (constructed := self._constructed())):
            return []
        layout = self._as_declared(layout_for(self._stated))
        sources = constructed[0], max(constructed, key=lambda trial: trial.run.progress)
        changes = (frozenset(c for c in t.point.changes if c[0][0] == "init") for t in sources)
        points = dict.fromkeys(Point(layout, chosen) for chosen in changes)
        return [as_stated(self._sketch_at(point), self._stated) for point in points]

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
            usual = self._as_declared(layouts.IMAGE) if is_other else layout
            yield replace(trial.point, layout=replace(usual, own=True))
        leaders = self._explorer.batched_leaders()
        furthest = heapq.nlargest(_LEADERS, leaders, key=lambda trial: trial.run.progress)
        yield from (trial.point for trial in furthest if trial.run.reached)
