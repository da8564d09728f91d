"""Finds the smallest scale at which declared arguments still run."""

import contextlib
import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from census_worker.arguments import DECLARED, Arguments, arrays_in
from census_worker.captured.scales import Scale, Scales
from census_worker.failures import Refusal
from census_worker.fit.attempt import Attempt, Reached, attempt
from census_worker.fit.explorer import MAX_PARAMETERS
from census_worker.host import Host, Json
from census_worker.target import Target

# By field of Scale, the place among its choices.
type Point = tuple[int, ...]

_MAX_ATTEMPTS = 60
# In the units of Attempt.work, some seconds.
_MAX_WORK = 3_000_000
_MAX_ELEMENTS = 1 << 22  # As many as the server takes.


def may_shrink(declared: Json) -> bool:
    """The client marks the arguments of an entry with `shrink = true` as the fit's."""
    items = (*declared.get("init", []), *declared.get("call", []))
    return any(item.get("origin") == "ORIGIN_FITTED" for item in items)


class Shrinker:
    def __init__(self, target: Target, declared: Arguments, host: Host) -> None:
        self._target, self._host = target, host
        # A default may be a size too.
        self._scales = Scales(target.complete(declared))
        self._choices: list[Any] = self._scales.choices()
        self._attempts: dict[str, Attempt] = {}

    def fit(self, fit_the_rest: Callable[[Arguments], Arguments]) -> Arguments:
        """`fit_the_rest` is for arguments that aren't declared. Raises Refusal."""
        if found := self._search():
            return self._target.complete(self._tightened(found).arguments)
        if not self._attempts:
            raise ValueError(
                f"an input keeps over {_MAX_ELEMENTS:,} elements, however it is shrunk"
            )
        smallest = next(iter(self._attempts.values()))
        furthest = max(self._attempts.values(), key=lambda tried: tried.progress)
        if furthest is not smallest:
            with contextlib.suppress(Refusal):
                return fit_the_rest(_as_declared(smallest.arguments))
        return fit_the_rest(_as_declared(furthest.arguments))

    def _search(self) -> Point | None:
        """Best first: it goes on from the attempt that got furthest with the fewest concessions."""
        start = (0,) * len(self._choices)
        queue: list[tuple[tuple[int, ...], int, Point]] = [((), 0, start)]
        seen = {start}
        while queue and not self._is_spent():
            _, _, point = heapq.heappop(queue)
            tried = self._attempt(point)
            if tried and tried.reached == Reached.END:
                return point
            rank = tuple(-step for step in tried.progress) if tried else (1,)
            for other in filter(lambda other: other not in seen, self._concessions(point)):
                seen.add(other)
                heapq.heappush(queue, (rank, sum(other), other))
        return None

    def _concessions(self, point: Point) -> Iterator[Point]:
        """Each takes a later choice for one field, of those that make a difference."""
        known = [self._arguments(point)]
        for field, choices in enumerate(self._choices):
            for place in range(point[field] + 1, len(choices)):
                other = _with(point, field, place)
                if (arguments := self._arguments(other)) not in known:
                    known.append(arguments)
                    yield other

    def _tightened(self, point: Point) -> Attempt:
        """Takes back the concessions that turn out not to matter."""
        best = self._attempts[repr(self._arguments(point))]
        for field in range(len(point)):
            for place in range(point[field]):
                tried = self._attempt(_with(point, field, place))
                if tried and tried.reached == Reached.END and tried.work <= best.work:
                    best, point = tried, _with(point, field, place)
                    break
        return best

    def _arguments(self, point: Point) -> Arguments:
        chosen = (choices[place] for choices, place in zip(self._choices, point, strict=True))
        return self._scales.apply(Scale(*chosen))

    def _attempt(self, point: Point) -> Attempt | None:
        """None if an input is too large to try."""
        arguments = self._arguments(point)
        if any(math.prod(array.shape) > _MAX_ELEMENTS for array in arrays_in(arguments.call)):
            return None
        key = repr(arguments)
        if key not in self._attempts:
            self._attempts[key] = attempt(self._target, arguments, self._host, MAX_PARAMETERS)
        return self._attempts[key]

    def _is_spent(self) -> bool:
        work = sum(tried.work for tried in self._attempts.values())
        return len(self._attempts) >= _MAX_ATTEMPTS or work > _MAX_WORK


def _with(point: Point, field: int, place: int) -> Point:
    return (*point[:field], place, *point[field + 1 :])


def _as_declared(arguments: Arguments) -> Arguments:
    parts = (arguments.init, arguments.call)
    init, call = ({n: replace(a, origin=DECLARED) for n, a in part.items()} for part in parts)
    return Arguments(init, call)
