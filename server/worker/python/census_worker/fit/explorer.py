"""The search's best-first loop, and the trials that it has made.

After a failure it changes one suspect at a time, and goes on from whichever attempt got furthest.
"""

import contextlib
import heapq
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch

from census_worker.arguments import DECLARED, Arguments, arrays_in
from census_worker.fit import layouts, miniature
from census_worker.fit.attempt import Attempt, Constructions, Reached, attempt, is_feasible
from census_worker.fit.dead_ends import DeadEnds
from census_worker.fit.layouts import Layout
from census_worker.fit.mending import Mending
from census_worker.fit.provenance import Provenance
from census_worker.fit.slots import Slots
from census_worker.fit.space import Point, Space
from census_worker.fit.trial import (
    ABOUT_RANK,
    Trial,
    furthest_by_layout,
    has_its_batch,
    is_news,
    lacks_a_package,
)
from census_worker.host import Host
from census_worker.target import Target

# After so many changes that lead nowhere, an attempt may be a dead end, and others get a turn.
PATIENCE = 24
# Spent on finding a fit that also holds at other sizes, once there is one that doesn't.
_POLISH_ATTEMPTS = 16
_ATTEMPT_WORK = 500  # Seeding and reporting cost this, also if no line runs.
_MAX_CHECKED_WORK = 50_000  # Spread sizes make a weight matrix 49 times as large.
# Enough for VGG-19. It is 600 MB in float32, under a third of a job's default memory.
MAX_PARAMETERS = 150_000_000
REAL_SIZE = 10_000_000  # With more parameters, a comparison's hundreds of instances take minutes.
# A narrow model can still be deep. At this cost, the work runs out long before the attempts do.
_COSTLY_WORK, _COSTLY_FAILURES = 15_000, 10
_MISSING_ARGUMENT = re.compile(
    r"(\w*)\.?__init__\(\) missing \d+ required [\w-]+ arguments?: '(\w+)'"
)


class MemoryLimitError(Exception):
    def __init__(self, trial: Trial) -> None:
        self.trial = trial


class RealSizeError(Exception):
    """The defaults make a real model."""


class Explorer:
    def __init__(
        self, target: Target, host: Host, slots: Slots, space: Space, allowance: int
    ) -> None:
        """`allowance` is the work for one stage of the search."""
        self._target, self._host, self._slots, self._space = target, host, slots, space
        self._dead_ends = DeadEnds(space)
        self._allowance = self._work_left = allowance
        self._costly_failures = 0
        self._has_met_a_real_size = False
        self._constructions = Constructions(target)
        self._stuck: list[Trial] = []
        self.trials: dict[str, Trial] = {}
        # In the units of Attempt.work.
        self.work = 0
        self.max_parameters = MAX_PARAMETERS
        # Whether a real model raises RealSizeError, so that a miniature is tried first.
        self.may_shrink = False

    def allow(self, share: float) -> None:
        """Begins a stage, with this share of the allowance in place of what is left."""
        self._work_left = int(share * self._allowance)

    def explore(self, starts: list[Point], attempts: int, rivals: Sequence[Point] = ()) -> None:
        """`rivals` are for a fit that runs only because two sizes are equal. They may need no luck."""
        self._explore(starts, attempts, rivals)
        if self._has_met_a_real_size and self.may_shrink and not self.best_fit():
            raise RealSizeError

    def _explore(self, starts: list[Point], attempts: int, rivals: Sequence[Point]) -> None:
        # By turn, then furthest first, then with the fewest changes, then as discovered.
        queue: list[tuple[tuple[int, ...], Iterator[Point], Trial]] = []
        order = itertools.count()

        def push(trial: Trial) -> None:
            failed = trial.check if trial.check and trial.runs else trial.run
            progress = (trial.runs, *failed.progress)
            rank = (0, *(-step for step in progress), len(trial.point.changes), next(order))
            if trial.crosses_batches if trial.run.accidental else trial.is_meant == trial.runs:
                heapq.heappush(queue, (rank, self._space.neighbours(trial.point, failed), trial))

        for start in starts:
            if trial := self.try_point(start):
                if trial.is_sound:
                    return
                if not self._has_wrong_rank(trial):
                    push(trial)
        # One group of layouts may not use up what the others need.
        reserve = self._work_left // 2
        unsound: Trial | None = None
        while queue and attempts > 0 and self._work_left > reserve:
            rank, neighbours, parent = queue[0]
            if parent.runs and not unsound:
                # Half go to its own neighbours, and half to the layouts that failed.
                unsound, attempts = parent, 2 * _POLISH_ATTEMPTS
            point = next(neighbours, None)
            if point is None or (parent.runs and parent.children == _POLISH_ATTEMPTS):
                heapq.heappop(queue)
                tried = filter(None, map(self.try_point, rivals if parent is unsound else ()))
                if any(rival.is_sound for rival in tried):
                    return
            elif not unsound or self._is_polish(point, unsound):
                is_dead_end = self._dead_ends.has(point, parent)
                trial = None if is_dead_end else self.try_point(point)
                if not (trial or (is_dead_end and self._skip(point))):
                    continue
                if trial and trial.is_sound:
                    return
                # A dead end counts too, so that the search ends sooner and takes the same course.
                attempts -= 1
                parent.children += 1
                if parent.children % PATIENCE == 0:
                    heapq.heapreplace(queue, ((rank[0] + 1, *rank[1:]), neighbours, parent))
                if trial and is_news(trial, parent):
                    push(trial)
                elif trial:
                    self._dead_ends.note(trial, parent)

    def try_point(self, point: Point) -> Trial | None:
        """Returns nothing for what has been tried, or isn't worth trying."""
        while True:
            arguments = self._space.arguments(point)
            key = _key_of(arguments)
            if key in self.trials or self._work_left <= 0 or not is_feasible(arguments):
                return None
            if not point.is_mended and _has_lost_its_input(arguments, point.layout):
                return None
            run = self._attempt_within_size(point, arguments)
            if not self._learns_from(run):
                break
        trial = self.trials[key] = Trial(point, run)
        if run.answer.get("outcome") == "OUTCOME_OUT_OF_MEMORY" and not self._is_bad_guess(trial):
            raise MemoryLimitError(trial)
        is_free = layouts.is_standard_layout(point.layout) and not point.is_mended
        if trial.runs and is_free and not point.layout.own and run.work < _MAX_CHECKED_WORK:
            spread = arguments.resized(point.layout.spread_out().sizes)
            trial.check = self._attempt(spread, MAX_PARAMETERS) if is_feasible(spread) else None
        return trial

    def trial_at(self, point: Point) -> Trial | None:
        """Also one that has been made before."""
        return self.try_point(point) or self.trials.get(_key_of(self._space.arguments(point)))

    def note_stuck(self, point: Point) -> None:
        """Mending got no further than this, which the search may have tried before."""
        known = self.trials.get(_key_of(self._space.arguments(point)))
        self._stuck += [known] if known and not known.runs else []

    @contextlib.contextmanager
    def mending(self, share: float, follower: type[Provenance] = Provenance) -> Iterator[Mending]:
        """One that uses the same instances, and whose work counts here."""
        work = int(share * self._allowance)
        mending = Mending(
            self._target, self._host, self._constructions, self.max_parameters, work, follower
        )
        yield mending
        self.work += mending.work

    def forget_failed_constructions(self) -> None:
        """For when more parameters are allowed than before."""
        self.trials = {key: trial for key, trial in self.trials.items() if trial.run.reached}
        self._dead_ends = DeadEnds(self._space)

    def best_fit(self) -> Trial | None:
        fits = [trial for trial in self.trials.values() if trial.runs]
        return max(fits, key=lambda trial: trial.merit, default=None)

    def has_good_fit(self) -> bool:
        fit = self.best_fit()
        return fit is not None and fit.is_meant

    def leaders(self) -> list[Trial]:
        return furthest_by_layout(self.trials.values())

    def batched_leaders(self) -> list[Trial]:
        return furthest_by_layout(filter(has_its_batch, self.trials.values()))

    def furthest(self) -> Trial:
        if not self.trials:
            raise ValueError("the declared sizes leave an input empty or too large")
        lacking = [t for t in self.trials.values() if lacks_a_package(t)]
        furthest = max(self.trials.values(), key=lambda t: (t.is_standard, t.run.progress[:2]))
        # What stops a mended call is likelier to be the code's own fault than ours.
        mended = [*(t for t in self.trials.values() if t.point.is_mended), *self._stuck]
        furthest = max([furthest, *mended], key=lambda trial: trial.run.progress[:2])
        return next((t for t in lacking if t.run.reached >= furthest.run.reached), furthest)

    def lacks_a_package(self) -> bool:
        return bool(self.trials) and lacks_a_package(self.furthest())

    def _has_wrong_rank(self, trial: Trial) -> bool:
        """No other argument can mend that, so the attempts are better spent on another layout."""
        is_only_array = (
            len(list(arrays_in(trial.run.arguments.call))) == len(self._slots.arrays) == 1
        )
        return (
            is_only_array
            and trial.run.reached == Reached.CALL
            and bool(ABOUT_RANK.search(trial.run.message))
        )

    def _is_polish(self, point: Point, fit: Trial) -> bool:
        """Other rules for the same constructor values. Other values would be another computation."""

        def texts(arguments: Arguments) -> dict[str, str]:
            return {name: getattr(item.value, "text", "") for name, item in arguments.init.items()}

        changed, original = self._space.arguments(point), fit.run.arguments
        same_arrays = len(list(arrays_in(changed.call))) == len(list(arrays_in(original.call)))
        return texts(changed) == texts(original) and same_arrays

    def _skip(self, point: Point) -> bool:
        """Returns whether that spares an attempt."""
        key = _key_of(self._space.arguments(point))
        return self._dead_ends.skip(key) and key not in self.trials

    def _attempt_within_size(self, point: Point, arguments: Arguments) -> Attempt:
        """Raises RealSizeError where a miniature should be tried before any more of this."""
        # A size that came from an error says nothing about the defaults.
        is_watched = self.may_shrink and layouts.is_standard_layout(point.layout)
        is_watched = is_watched and self._has_real_defaults and not self.best_fit()
        run = self._attempt(arguments, REAL_SIZE if is_watched else self.max_parameters)
        self._costly_failures += run.reached != Reached.END and run.work > _COSTLY_WORK
        is_real = run.parameters > REAL_SIZE or run.returns_too_much
        if is_watched and (is_real or self._costly_failures > _COSTLY_FAILURES):
            # The change may be of no use, and the others that are waiting cost little.
            self._has_met_a_real_size = True
            if not (point.changes and run.reached == Reached.CONSTRUCT and self._has_constructed()):
                raise RealSizeError
        if point.layout.stages and not point.changes and run.parameters > self.max_parameters:
            # The code fixes its sizes, so no other miniature would be smaller.
            self._work_left = 0
        return run

    @cached_property
    def _has_real_defaults(self) -> bool:
        return any(miniature.rules_for(slot) for slot in self._slots.walk() if not slot.declared)

    def _learns_from(self, failed: Attempt) -> bool:
        """Whether it has shown an argument, or a config's field, that we didn't know of."""
        if failed.missing_field:
            return self._slots.add_field(*failed.missing_field)
        if any(self._slots.add_section(*read) for read in _sections_read_by(failed)):
            return True
        if failed.reached:
            return sum(map(self._slots.add_call_keyword, _keywords_missed_by(failed))) > 0
        if sum(map(self._slots.add_keyword, failed.keywords)):
            return True
        missing = _MISSING_ARGUMENT.search(failed.message)
        # A layer that we guessed at may lack one too, which says nothing about the constructor.
        if not missing or re.search(rf"\bnn\.{missing[1]}\b", repr(failed.arguments.init)):
            return False
        return self._slots.add_keyword(missing[2])

    def _is_bad_guess(self, failed: Trial) -> bool:
        """A miniature, or a change that broke a constructor, while there is no fit to settle for."""
        is_changed = bool(failed.point.changes) and failed.run.reached == Reached.CONSTRUCT
        is_guess = bool(failed.point.layout.stages) or (is_changed and self._has_constructed())
        return is_guess and not self.best_fit()

    def _has_constructed(self) -> bool:
        return any(trial.run.reached for trial in self.trials.values())

    def _attempt(self, arguments: Arguments, max_parameters: int) -> Attempt:
        result = attempt(self._target, arguments, self._host, max_parameters, self._constructions)
        self._work_left -= _ATTEMPT_WORK + result.work
        self.work += _ATTEMPT_WORK + result.work
        return result


def _sections_read_by(failed: Attempt) -> list[tuple[str, str]]:
    """The names that the failing line may have taken for sections, each with the field it read."""
    reads = [(section, key) for section, key in failed.lookups if failed.exception == "TypeError"]
    if found := re.match(r"'(?:int|float|bool)' object has no attribute '(\w+)'", failed.message):
        reads = re.findall(rf"(\w+)['\"]?\]?\.({found[1]})\b(?!\()", failed.line)
    return [(section, name) for section, name in reads if not hasattr(torch.Tensor, name)]


def _keywords_missed_by(failed: Attempt) -> list[str]:
    """Those that the call's `**kwargs` may have had to hold."""
    is_passed_on = "**" in failed.line and re.search(r"forward\(\) missing", failed.message)
    # A helper may have them as a dict of another name.
    is_looked_up = failed.exception == "KeyError" and f"[{failed.message}]" in failed.line.replace(
        '"', "'"
    )
    named = re.findall(r"'(\w+)'", failed.message) if is_passed_on or is_looked_up else []
    return named or failed.keywords


def _has_lost_its_input(arguments: Arguments, layout: Layout) -> bool:
    """With every array cut down to a state or a single position, almost anything broadcasts."""
    arrays = list(arrays_in(arguments.call))
    shapes = (array.shape for array in arrays)
    is_fitted = all(item.origin != DECLARED for item in arguments.call.values())
    return len(arrays) > 1 and is_fitted and all(shape != layout.shape for shape in shapes)


def _key_of(arguments: Arguments) -> str:
    return repr((arguments.init, arguments.call))
