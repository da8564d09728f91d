"""One point of the search with what came of it, and how such trials compare."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from census_worker.arguments import arrays_in
from census_worker.fit import layouts
from census_worker.fit.attempt import Attempt, Reached
from census_worker.fit.layouts import Layout
from census_worker.fit.meaning import needs_broadcasting
from census_worker.fit.space import Point

ABOUT_RANK = re.compile(
    r"(?i)expected \dD|values to unpack \(expected [3-6]|ndim|spatial dimensions|expected input\[1, "
)
_ABOUT_A_KIND = ("TypeError", "AttributeError")


@dataclass
class Trial:
    point: Point
    run: Attempt
    # The same rules at sizes that all differ. Set if `run` succeeded.
    check: Attempt | None = None
    children: int = 0

    @property
    def runs(self) -> bool:
        return self.run.reached == Reached.END

    @property
    def is_sound(self) -> bool:
        holds = self.check is None or self.check.reached == Reached.END
        return self.is_meant and holds and not self.crosses_batches

    @property
    def has_several_arrays(self) -> bool:
        return len(list(arrays_in(self.run.arguments.call))) > 1

    @property
    def crosses_batches(self) -> bool:
        """Whether broadcasting has paired each item of one input with each of another."""
        if not (self.check and self.has_several_arrays):
            return False
        batch, spread = (one.arguments.sizes["batch"] for one in (self.run, self.check))
        # A layer's own size may equal the batch in one of the two runs.
        first = zip(self.run.shapes[:1], self.check.shapes[:1], strict=False)
        axes = [pair for shapes in first for pair in zip(*shapes, strict=False)]
        return len(axes) > 2 and axes.count((batch, spread)) > 1

    @cached_property
    def is_meant(self) -> bool:
        return self.runs and not (self.run.accidental or needs_broadcasting(self.run.arguments))

    @property
    def merit(self) -> tuple[bool, ...]:
        return not self.run.accidental, self.is_meant, self.is_sound

    @property
    def is_standard(self) -> bool:
        return all(map(layouts.is_standard, arrays_in(self.run.arguments.call)))


def furthest_by_layout(trials: Iterable[Trial]) -> list[Trial]:
    leaders: dict[Layout, Trial] = {}
    for trial in trials:
        leader = leaders.setdefault(trial.point.layout, trial)
        if trial.run.progress > leader.run.progress:
            leaders[trial.point.layout] = trial
    return list(leaders.values())


def has_its_batch(trial: Trial) -> bool:
    return not (trial.run.accidental or ABOUT_RANK.search(trial.run.message))


def lacks_a_package(trial: Trial) -> bool:
    return trial.run.answer.get("outcome") == "OUTCOME_MISSING_DEPENDENCY"


def is_news(trial: Trial, parent: Trial) -> bool:
    """Whether it got further, or as far with another kind of error."""
    if trial.runs or parent.runs:
        now, before = trial.check, parent.check
        return trial.runs and (not now or not before or now.progress > before.progress)
    if trial.run.progress != parent.run.progress:
        return trial.run.progress > parent.run.progress
    kinds = {re.sub(r"\d+", "", failed.run.message) for failed in (trial, parent)}
    return len(kinds) == 2 and not is_of_a_wrong_kind(trial, parent)


def is_of_a_wrong_kind(trial: Trial, parent: Trial) -> bool:
    """Whether its change gave the code something that it can't use at any size."""
    now, before = (t.run.exception in _ABOUT_A_KIND for t in (trial, parent))
    if trial.run.progress == parent.run.progress:
        return now and not before
    return now and trial.run.progress < parent.run.progress
