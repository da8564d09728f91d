"""Departs from the fit's arguments, as far as the code goes along."""

from collections.abc import Iterable, Iterator

from census_worker.arguments import FITTED, Arguments
from census_worker.comparison import shrinking
from census_worker.comparison.probes import Inputs, Probe
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import Survey, rule_of, value_of
from census_worker.comparison.trials import Trials
from census_worker.fit.slot import Slot

# In the units of Watch. A larger base may cost this much, or three times what the fit does,
# unless that had to be shrunk.
_AFFORDABLE = 30_000_000
# A fit that costs less is left at its size.
SMALL = 3_000_000


class Changes:
    """Changes one thing after another, and keeps each change that the code accepts."""

    def __init__(self, survey: Survey, trials: Trials, fit: Arguments, usual: Inputs) -> None:
        self._survey, self._trials, self._fit = survey, trials, fit
        self._change = Probe(inputs=usual, evaluation_only=True)
        self._first = trials.run(self._change, fit)
        self.base = fit
        self._changed: list[Slot] = []
        self._affordable = max(_AFFORDABLE, 3 * self._first.work)

    def _accept(self, candidates: Iterable[Probe], *slots: Slot) -> bool:
        for candidate in candidates:
            change = self._change | candidate
            trial, first = self._trials.run(change, self._fit, 2 * self._affordable), self._first
            is_as_good = trial.evaluates >= first.evaluates and trial.is_finite >= first.is_finite
            if trial.constructs and is_as_good and trial.work <= self._affordable:
                self._change, self.base = change, invocations(change, self._fit)[0][1]
                self._changed += slots
                return True
            if trial.watch.is_spent or trial.watch.work > 2 * self._affordable:
                # The next is no smaller, and might not fit in memory.
                break
        return False

    def _is_guess(self, slot: Slot) -> bool:
        """Whether the fit chose its value, and the repository itself doesn't pass that."""
        return is_fitted(slot, self._fit) and rule_of(slot, self.base) not in slot.literals

    def _guessed(self) -> Iterator[tuple[Slot, float]]:
        """The numbers among the guesses."""
        for slot in filter(self._is_guess, self._survey.settings()):
            value = value_of(slot, self.base)
            if isinstance(value, int | float) and not isinstance(value, bool):
                yield slot, value

    def _shrink_a_model(self, may_lose_lines: bool) -> None:
        """As far as it still runs every line. A very large one may lose some."""
        for slots, candidates in shrinking.steps(self._survey, lambda: self.base):
            if self._first.work <= SMALL:
                return
            tried = ((c, self._trials.run(self._change | c, self._fit)) for c in candidates)
            chosen = None
            for candidate, trial in tried:
                is_finite = trial.is_finite >= self._first.is_finite
                if trial.evaluates and is_finite and trial.work < self._first.work:
                    is_whole = trial.lines >= self._first.lines
                    is_forced = may_lose_lines and self._first.work > _AFFORDABLE
                    if is_whole or (chosen is None and is_forced):
                        chosen = candidate, trial
                    if is_whole:
                        break
            if chosen:
                self._accept([chosen[0]], *slots)
                self._first = chosen[1]
                self._affordable = SMALL + 3 * self._first.work // 2


def is_fitted(slot: Slot, arguments: Arguments) -> bool:
    item = (arguments.init if slot.path[0] == "init" else arguments.call).get(slot.path[1])
    return item is not None and item.origin == FITTED and rule_of(slot, arguments) is not None
