"""Remembers the changes that did nothing for an error, so that no other start tries them again."""

import re
from collections import Counter

from census_worker.arguments import Array, Tuple
from census_worker.fit.space import Point, Space
from census_worker.fit.trial import Trial, is_of_a_wrong_kind

# Once may be chance, as when a rule gives the default's value at these sizes.
_STRIKES = 2


class DeadEnds:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._strikes = Counter[object]()

    def has(self, point: Point, parent: Trial) -> bool:
        """`point` is one of the parent's neighbours."""
        change = self._change(point, parent)
        keys = (change, (change, _error_of(parent)))
        return not parent.runs and any(self._strikes[key] >= _STRIKES for key in keys)

    def note(self, trial: Trial, parent: Trial) -> None:
        if trial.runs or parent.runs:
            return
        change, now, before = self._change(trial.point, parent), trial.run, parent.run
        if is_of_a_wrong_kind(trial, parent):
            self._strikes[change] += 1
        elif _error_of(trial) == _error_of(parent):
            # An error that names no size may have been about this one all the same.
            is_size = not re.search(r"\d", now.message) and change[0] in self._suspects(parent)
            self._strikes[change, _error_of(parent)] += (
                now.message == before.message and not is_size
            )

    def _suspects(self, failed: Trial) -> list[object]:
        return [slot.path for slot in self._space.suspects(failed.run)]

    def _change(self, point: Point, parent: Trial) -> tuple[object, object]:
        """The slot, and its new value in a form that holds for every layout."""
        slot = self._space.changed(point, parent.point)
        if slot is None:
            return None, point
        option = self._space.option(slot, point)
        if isinstance(option, Tuple) and not option.packing:
            return slot.path, tuple(isinstance(item, Array) for item in option.items)
        return slot.path, option


def _error_of(trial: Trial) -> object:
    failed = trial.run
    return tuple(failed.trace), failed.offset, re.sub(r"\[.*?\]|\d+", "", failed.message)
