"""Finds inputs whose shapes the code fixes, or that depend on each other, one error at a time.

The search guesses whole sets of arguments. This follows it where no guess has run: it sees which
input an operation failed on and what that wanted instead, and changes no more than that.
"""

import heapq
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from census_worker.arguments import Arguments
from census_worker.fit.attempt import (
    Attempt,
    Constructions,
    Reached,
    attempt,
    is_feasible,
    largest_input,
)
from census_worker.fit.demands import insists_on_a_size, unmet, wants_room
from census_worker.fit.meter import Measures, Meter
from census_worker.fit.provenance import Clash, Provenance
from census_worker.fit.repairs import Defaults, repairs
from census_worker.fit.sketch import Sketch
from census_worker.host import Host
from census_worker.target import Target

_MAX_CALLS, _CALLS_PER_TURN = 300, 10
_PRODUCTS_PER_WORK = 60_000
_CALL_WORK = 300
_COSTLY_WORK = 100_000  # A fiftieth of what mending may do.
# One operation may want a rank, a width and room, and get no further until it has all three.
_MAX_STALLS = 2


@dataclass(frozen=True)
class Outcome:
    # Lines, operations, and less what the one that failed still wants.
    progress: tuple[int, int, float]
    # None, if it ran.
    clash: Clash | None
    # To construct.
    is_costly: bool
    provenance: Provenance


class Mending:
    def __init__(
        self,
        target: Target,
        host: Host,
        constructions: Constructions,
        max_parameters: int,
        work: int,
        follower: type[Provenance] = Provenance,
    ) -> None:
        self._target, self._host, self._max_parameters = target, host, max_parameters
        self._allowed, self._follower = work, follower
        self._tried: set[str] = set()
        self._constructions = constructions
        # In the units of Attempt.work.
        self.work = 0
        # The call that got furthest without running.
        self.furthest: Sketch | None = None
        self._most_progress = 0, 0
        # Whether `run` ended for want of work or calls, with repairs still to try.
        self.is_cut_short = False

    def run(
        self,
        starts: Iterable[Sketch],
        calls: int = _MAX_CALLS,
        admits: Callable[[Sketch], bool] = lambda _: True,
        accepts: Callable[[Attempt], bool] = lambda _: True,
    ) -> tuple[Sketch, Attempt] | None:
        """The starts take turns, so that one which needs few changes wins over one that needs many."""
        climbs = deque(self._climb(self._with_known_defaults(start), admits) for start in starts)
        last = len(self._tried) + calls
        while climbs and len(self._tried) < last and self.work < self._allowed:
            climb = climbs.popleft()
            for turn, ran in enumerate(climb, 1):
                if ran and (fit := self._confirmed(ran)) and accepts(fit):
                    return ran, fit
                if turn == min(calls, _CALLS_PER_TURN):
                    climbs.append(climb)
                    break
        self.is_cut_short = bool(climbs) or self.work >= self._allowed
        return None

    def _climb(self, start: Sketch, admits: Callable[[Sketch], bool]) -> Iterator[Sketch | None]:
        """Goes on from the call that got furthest. Yields for each call: its sketch, if it ran."""
        # Furthest first, then with the fewest stalls, then as discovered.
        queue: list[tuple[tuple[float, ...], Iterator[Sketch], Outcome | None]]
        queue, order = [((1, 0, 0), iter([start]), None)], itertools.count()
        while queue and self.work < self._allowed:
            (*_, stalls, _), changes, parent = queue[0]
            if (sketch := next(changes, None)) is None:
                heapq.heappop(queue)
            elif sketch.keeps_declared(start) and admits(sketch) and (outcome := self._try(sketch)):
                yield None if outcome.clash else sketch
                if outcome.clash and (not parent or _is_news(outcome, parent, stalls)):
                    stalls = stalls + 1 if parent and outcome.progress == parent.progress else 0
                    rank = (*(-step for step in outcome.progress), stalls, next(order))
                    changes = repairs(sketch, outcome.clash, self._defaults(sketch))
                    if insists_on_a_size(outcome.clash):
                        changes = _alone_if_large(changes)
                    changes = (
                        _same_instance_first(changes, sketch) if outcome.is_costly else changes
                    )
                    heapq.heappush(queue, (rank, changes, outcome))

    def _with_known_defaults(self, sketch: Sketch) -> Sketch:
        complete = self._target.complete(Arguments(dict(sketch.init))).init
        return replace(sketch, init={name: complete[name] for name in sketch.init})

    def _defaults(self, sketch: Sketch) -> Defaults:
        passed = {*sketch.declared, *(place[0] for place in sketch.leaves)}
        init = {n: p.default for n, p in self._target.init.items() if n not in sketch.init}
        return Defaults(
            {name: value for name, value in init.items() if isinstance(value, int)},
            [n for n, p in self._target.call.items() if p.default is None and n not in passed],
        )

    def _try(self, sketch: Sketch) -> Outcome | None:
        """Returns nothing for what has been tried, or can't be constructed."""
        arguments = sketch.arguments
        key = re.sub(r", (rule|default)='[^']*'", "", repr((arguments.init, arguments.call)))
        if key in self._tried or not is_feasible(arguments):
            return None
        self._tried.add(key)
        outcome = self.call(sketch)
        if outcome and outcome.clash and outcome.progress[:2] > self._most_progress:
            self.furthest, self._most_progress = sketch, outcome.progress[:2]
        return outcome

    def call(self, sketch: Sketch) -> Outcome | None:
        """Returns nothing if it can't be constructed."""
        arguments = sketch.arguments
        built = self._constructions.get(arguments, self._max_parameters)
        run = Measures(work=0 if built.calls else built.run.work)
        built.calls += 1
        try:
            values = self._target.evaluate(arguments.call) if built.run.reached else None
        except Exception:
            values = None
        if values is None:
            self.work += _CALL_WORK + built.run.work
            return None
        provenance, clash = self._follower(values), None
        try:
            with Meter(run, self._max_parameters, largest_input(arguments)).measuring(), provenance:
                self._target.invoke(built.instance, values)
        except (Exception, SystemExit) as error:
            clash = provenance.clash(error)
        self.work += _CALL_WORK + run.work + provenance.products // _PRODUCTS_PER_WORK
        progress = run.lines, provenance.operations, -unmet(clash) if clash else 0
        return Outcome(progress, clash, built.run.work > _COSTLY_WORK, provenance)

    def _confirmed(self, sketch: Sketch) -> Attempt | None:
        run = attempt(
            self._target, sketch.arguments, self._host, self._max_parameters, self._constructions
        )
        self.work += run.work
        return run if run.reached == Reached.END and not run.accidental else None


def _alone_if_large(changes: Iterator[Sketch]) -> Iterator[Sketch]:
    """One item may be within the limit that two are past. It comes last, since it shows less."""
    too_large = []
    for sketch in changes:
        if is_feasible(sketch.arguments):
            yield sketch
        else:
            too_large.append(sketch)
    yield from (replace(sketch, layout=replace(sketch.layout, batch=1)) for sketch in too_large)


def _same_instance_first(changes: Iterator[Sketch], sketch: Sketch) -> Iterator[Sketch]:
    constructor = sketch.constructor
    return iter(sorted(changes, key=lambda changed: changed.constructor != constructor))


def _is_news(outcome: Outcome, parent: Outcome, stalls: float) -> bool:
    if outcome.progress != parent.progress:
        return outcome.progress > parent.progress
    kinds = {re.sub(r"[\d, ]+", "", one.clash.message) for one in (outcome, parent) if one.clash}
    is_cramped = outcome.clash is not None and wants_room(outcome.clash)
    return stalls < _MAX_STALLS and (len(kinds) == 2 or is_cramped)
