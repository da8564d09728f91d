"""Remembers the changes that did nothing for an error, so that no other start tries them again."""

import re
from collections import Counter

from census_worker.arguments import Tuple
from census_worker.fit.options import Option
from census_worker.fit.space import Point, Space
from census_worker.fit.trial import Trial, is_of_a_wrong_kind

# Once may be chance, as when a rule gives the default's value at these sizes.
_STRIKES = 2
# The code's own errors may read the same for each wrong size.
_MAY_NAME_NO_SIZE = ("AssertionError", "ValueError", "UnfitSizeError", "NotImplementedError")


class DeadEnds:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._strikes = Counter[object]()
        self._skipped: set[str] = set()

    def has(self, point: Point, parent: Trial) -> bool:
        """`point` is one of the parent's neighbours."""
        if parent.runs or not (slot := self._space.changed(point, parent.point)):
            return False
        option = self._space.option(slot, point)
        keys = ((slot.path, _kind_of(option)), (slot.path, option, _error_of(parent)))
        return any(self._strikes[key] >= _STRIKES for key in keys)

    def skip(self, key: str) -> bool:
        """Returns whether the arguments with this key are skipped for the first time."""
        is_new = key not in self._skipped
        self._skipped.add(key)
        return is_new

    def note(self, trial: Trial, parent: Trial) -> None:
        """For a neighbour that got no further."""
        slot = self._space.changed(trial.point, parent.point)
        if trial.runs or parent.runs or not slot:
            return
        option = self._space.option(slot, trial.point)
        if is_of_a_wrong_kind(trial, parent):
            # A flag may only lack the value that it turns on.
            self._strikes[slot.path, _kind_of(option)] += "None" not in trial.run.message
        elif (trial.run.message, _error_of(trial)) == (parent.run.message, _error_of(parent)):
            is_suspect = any(slot is other for other in self._space.suspects(parent.run))
            is_silent = parent.run.exception in _MAY_NAME_NO_SIZE
            self._strikes[slot.path, option, _error_of(parent)] += not (is_suspect and is_silent)


def _kind_of(option: Option) -> object:
    """A list of arrays is one kind, whatever their shapes."""
    return len(option.items) if isinstance(option, Tuple) and not option.packing else option


def _error_of(trial: Trial) -> object:
    failed = trial.run
    return tuple(failed.trace), failed.offset, re.sub(r"\[.*?\]|\d+", "", failed.message)
