"""A bounded, deterministic, best-first search.

It starts from the likeliest value for each slot. After a failure it changes one suspect at a time,
and goes on from whichever attempt got furthest. Standard shapes come before all others.
"""

import contextlib
import heapq
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from census_worker.arguments import DECLARED, Arguments, Array, Python, arrays_in
from census_worker.failures import Refusal
from census_worker.fit import invention, layouts, miniature
from census_worker.fit.array_options import main_array
from census_worker.fit.attempt import Attempt, Constructions, Reached, attempt, is_feasible
from census_worker.fit.dead_ends import DeadEnds
from census_worker.fit.layouts import Layout
from census_worker.fit.mending import Mending
from census_worker.fit.roles import ArrayRole, Role
from census_worker.fit.sketch import Sketch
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
from census_worker.fit.usage import Analysis, Sign
from census_worker.host import Host
from census_worker.scan.evidence import Evidence
from census_worker.target import Target

# The first group of layouts is the one that the code points to, so it gets the most attempts.
_FIRST_ATTEMPTS, _LATER_ATTEMPTS = 300, 60
# After so many changes that lead nowhere, an attempt may be a dead end, and others get a turn.
_PATIENCE = 24
# Spent on finding a fit that also holds at other sizes, once there is one that doesn't.
_POLISH_ATTEMPTS = 16
# An error names one size, so a width, a length and a grid can take a round each. Roomier layouts
# are guesses that learn nothing from errors, and the last round goes without.
_SIZED_ROUNDS, _ROOMIER_ROUNDS = 3, 2
# A round tries several layouts for each hint of each leader, and these keep that product small.
_LEADERS, _HINTS, _HINTS_KEEPING_CHANGES = 3, 5, 8
_LAST_FLAGS = 4
# Smaller ones run by broadcasting, or by being mistaken for the batch.
_LEAST_OWN_SIZE = 3
# A smaller number in an error is more often a rank or an axis than a size, so it is tried last.
_LEAST_LIKELY_SIZE = 5
# In the units of Attempt.work: a few seconds for the standard shapes, and as much for the others.
WORK = 2_500_000
_ATTEMPT_WORK = 500  # Seeding and reporting cost this, also if no line runs.
_MAX_CHECKED_WORK = WORK // 50  # Spread sizes make a weight matrix 49 times as large.
MAX_PARAMETERS = 120_000_000  # 480 MB in float32, a quarter of a job's default memory.
_REAL_SIZE = 10_000_000  # With more parameters, a comparison's hundreds of instances take minutes.
# A narrow model can still be deep. At this cost, the work runs out long before the attempts do.
_COSTLY_WORK, _COSTLY_FAILURES = 15_000, 10
_SHOWN_INPUTS, _SHOWN_CHARACTERS = 8, 160  # Of what was tried, so that a report fits a screen.
_AN_IMAGE = re.compile(r"(.*_)?(images|pixel_values)")
_MISSING_ARGUMENT = re.compile(
    r"(\w*)\.?__init__\(\) missing \d+ required [\w-]+ arguments?: '(\w+)'"
)


class _MemoryLimitError(Exception):
    def __init__(self, trial: Trial) -> None:
        self.trial = trial


class _RealSizeError(Exception):
    """The defaults make a real model."""


class Search:
    def __init__(
        self,
        target: Target,
        declared: Arguments,
        evidence: Evidence,
        host: Host,
        parts: Mapping[str, str] | None = None,
        allowance: int = WORK,
    ) -> None:
        """`parts` has the rules for those of the constructor's arguments that are modules.

        `allowance` is the work for one stage of the search.
        """
        self._target, self._host, self._allowance = target, host, allowance
        self._analysis = Analysis(target)
        self._slots = Slots(target, self._analysis, declared, evidence)
        for name, rule in (parts or {}).items():
            self._slots.init[name].part, self._slots.init[name].fields = rule, {}
        wanted = evidence.get("wanted", {}).values()
        self._lacks_parts = not parts and any(want["is_certain"] for want in wanted)
        self._space = Space(self._slots, self._analysis)
        self._trials: dict[str, Trial] = {}
        self._dead_ends = DeadEnds(self._space)
        self._skipped: set[str] = set()
        self._constructions = Constructions(target)
        self._work_left = self._allowance
        self._max_parameters = MAX_PARAMETERS
        self._may_shrink = False
        self._costly_failures = 0
        # What it has done so far, in the units of Attempt.work.
        self.work = 0
        # That of the fit, once there is one.
        self.layout: Layout | None = None
        # The constructor's arguments for which it has made up something other than a size.
        self.invented: list[str] = []

    def run(self, of_parts: Sequence[Layout] = ()) -> Arguments:
        """Starts with the layouts of the parts. Raises Refusal with the furthest attempt."""
        fit = self._within_memory(lambda: self._guessed(of_parts))
        if not (self._has_good_fit() or self._lacks_a_package()):
            mended = self._mended()
            is_better = mended and (not fit or fit.run.accidental or mended.is_meant)
            fit = mended if is_better else fit or self._within_memory(self._last_resort)
        if not fit:
            raise self._refusal(self._furthest())
        self.layout = fit.point.layout
        return self._target.complete(fit.run.arguments)

    def run_at(self, starts: list[Layout]) -> Arguments | None:
        """A short search that keeps to these layouts."""
        if self._lacks_parts:
            return None
        with contextlib.suppress(_MemoryLimitError):
            self._explore(list(map(Point, starts)), _LATER_ATTEMPTS)
        fit = self._best_fit()
        return self._target.complete(fit.run.arguments) if fit and fit.is_sound else None

    def _within_memory(self, find: Callable[[], Trial | None]) -> Trial | None:
        """What it finds, made simple and plausible."""
        try:
            fit = find()
            return fit and self._plausible(self._simplest(fit))
        except _MemoryLimitError as limit:
            # A size that we only guessed at says nothing about the code's needs.
            if not self._best_fit() and limit.trial.is_standard:
                raise self._refusal(limit.trial) from None
            return self._best_fit()

    def _guessed(self, of_parts: Sequence[Layout]) -> Trial | None:
        """A miniature comes before a real model, and otherwise after all else."""
        main = main_array(self._slots)
        self._may_shrink = bool(main and not main.declared)
        try:
            self._explore_all(of_parts)
        except _RealSizeError:
            self._max_parameters = _REAL_SIZE
            self._explore_miniatures()
            self._max_parameters = MAX_PARAMETERS
            if not self._has_good_fit():
                self._work_left = self._allowance
                self._trials = {k: t for k, t in self._trials.items() if t.run.reached}
                self._dead_ends, self._skipped = DeadEnds(self._space), set()
                self._explore_all(of_parts)
        if self._may_shrink and not (self._best_fit() or self._lacks_a_package()):
            has_more = self._slots.add_keywords_in_use()
            self._explore_miniatures()
            if has_more and not self._best_fit():
                self._work_left = self._allowance // 2
                self._explore(list(map(Point, next(self._standard_groups()))), _FIRST_ATTEMPTS)
        return self._best_fit()

    def _last_resort(self) -> Trial | None:
        """With one item, at a real width, and then with a flag that leads to the error turned over."""
        if not self._trials:
            return None
        self._may_shrink, self._work_left = False, self._allowance // 2
        likeliest = next(self._standard_groups())
        main, furthest = main_array(self._slots), self._furthest()
        if main and not main.declared:
            leaders = heapq.nlargest(_LEADERS, self._leaders(), key=lambda t: t.run.progress)
            alone = [replace(t.point, layout=replace(t.point.layout, batch=1)) for t in leaders]
            self._explore(alone, 0)
        if main and not (main.declared or self._best_fit()):
            wide = (layouts.at_real_width(layout) for layout in likeliest)
            self._explore([Point(replace(w, own=own)) for w in wide for own in (False, True)], 0)
        flags = (s for s in self._space.suspects(furthest.run) if type(s.default) is bool)
        for slot in itertools.islice(flags, _LAST_FLAGS):
            if not self._best_fit():
                starts = (furthest.point, *map(Point, likeliest))
                turned = Python("", repr(not slot.default))
                self._explore([self._space.with_value(p, slot, turned) for p in starts], _PATIENCE)
        return self._best_fit()

    def _explore_miniatures(self) -> None:
        self._may_shrink, self._work_left = False, self._allowance
        ranks = dict.fromkeys(len(group[0].axes) for group in self._standard_groups())
        # The usual norm has 32 groups, which a model may not let us change.
        for width in (16, 32):
            small = (layout for rank in ranks for layout in layouts.miniatures(rank, width))
            self._explore([Point(as_declared(s, self._slots)) for s in small], _FIRST_ATTEMPTS)
            messages = (t.run.message for t in self._trials.values() if t.point.layout.stages)
            if self._has_good_fit() or not any("divisible" in message for message in messages):
                return
            self._work_left = self._allowance

    def _mended(self) -> Trial | None:
        mending = Mending(
            self._target, self._host, self._constructions, self._max_parameters, 2 * self._allowance
        )
        points = self._worth_mending()
        mended = mending.run(Sketch.of(self._space.arguments(p), p.layout) for p in points)
        self.work += mending.work
        return mended and Trial(Point(mended[0].layout), mended[1])

    def _worth_mending(self) -> Iterator[Point]:
        """The plainest point of each likely rank, also at the code's own sizes, then the furthest."""
        constructed = [trial for trial in self._trials.values() if trial.run.reached]
        plainest: dict[tuple[int, str], Trial] = {}
        for trial in sorted(constructed, key=lambda trial: len(trial.point.changes)):
            plainest.setdefault((len(trial.point.layout.axes), trial.point.layout.dtype), trial)
        likely = [trial for (rank, _), trial in plainest.items() if rank > 1]
        likely = [trial for trial in likely if has_its_batch(trial)] or likely
        for trial in likely[:_LEADERS]:
            yield trial.point
            yield replace(trial.point, layout=replace(trial.point.layout, own=True))
        leaders = heapq.nlargest(2, self._batched_leaders(), key=lambda t: t.run.progress)
        yield from (trial.point for trial in leaders if trial.run.reached)

    def _has_good_fit(self) -> bool:
        fit = self._best_fit()
        return fit is not None and fit.is_meant

    def _explore_all(self, of_parts: Sequence[Layout]) -> None:
        groups = list(self._standard_groups())
        main = main_array(self._slots)
        if of_parts and main and not main.declared:
            # A part takes what its owner does, or else what the owner makes of ids or of an image.
            groups.insert(0, [*of_parts, *groups[0], layouts.TOKEN_IDS, layouts.IMAGE])
        for index, group in enumerate(groups):
            attempts = _LATER_ATTEMPTS if index else _FIRST_ATTEMPTS
            later = [Point(layout) for others in groups[index + 1 :] for layout in others]
            self._explore(list(map(Point, group)), attempts, later)
            if self._has_good_fit() or self._lacks_a_package():
                return
        self._explore_own_sizes(self._leaders, self._allowance)
        if not self._best_fit() and any(t.run.accidental for t in self._leaders()):
            # An input that passed for one without a batch may have led the search astray.
            self._explore_own_sizes(self._batched_leaders, self._allowance // 2)
        if not self._best_fit():
            self._explore_with_known_constructor([group[0] for group in groups])

    def _explore_with_known_constructor(self, starts: list[Layout]) -> None:
        """What one layout's attempts went to finding, the others may have had too few for."""
        constructed = (trial.point.changes for trial in self._trials.values() if trial.run.reached)
        if changes := min(constructed, key=len, default=None):
            self._work_left = self._allowance // 4
            self._explore([Point(start, changes) for start in starts], _LATER_ATTEMPTS)

    def _standard_groups(self) -> Iterator[list[Layout]]:
        main = main_array(self._slots)
        if main is None:
            yield [as_declared(layouts.TOKENS, self._slots)]
            return
        if isinstance(main.declared, Array):
            read = list(layouts.reading(main.declared)) or [layouts.TOKENS]
            yield [as_declared(layout, self._slots, keep_width=True) for layout in read]
            return
        source = self._analysis.source
        ranks = [main.usage.rank] if main.usage.rank in layouts.BY_RANK else []
        if main.array_role == ArrayRole.TOKEN_IDS or main.has(Sign.INDEX):
            yield [as_declared(layouts.TOKEN_IDS, self._slots)]
        if _AN_IMAGE.fullmatch(main.name):
            ranks.append(4)
        if any(slot.array_role == ArrayRole.EDGES for slot in self._slots.arrays):
            ranks.append(2)  # A row for each node.
        has_grid_scalars = any(slot.role == Role.ROWS for slot in self._slots.call.values())
        if "Linear" not in source and not has_grid_scalars:
            ranks += [
                rank
                for mark, rank in (("2d", 4), ("3d", 5))
                if re.search(rf"[a-z]{mark}\b", source)
            ]
        # Then by how common they are: tokens, images, rows, video, a vector.
        for rank in dict.fromkeys([*ranks, 3, 4, 2, 5, 1]):
            yield [as_declared(layout, self._slots) for layout in layouts.BY_RANK[rank or 0]]

    def _explore_own_sizes(self, candidates: Callable[[], list[Trial]], work: int) -> None:
        main = main_array(self._slots)
        if main is None or main.declared:
            return
        self._work_left = work
        defaults = (s.default for s in self._slots.walk() if s.role == Role.WIDTH)
        default_width = next((d for d in defaults if type(d) is int and d > _LEAST_OWN_SIZE), None)
        for round_ in range(_SIZED_ROUNDS if candidates() else 0):
            leaders = heapq.nlargest(_LEADERS, candidates(), key=lambda t: t.run.progress)
            hinted = [
                layout
                for leader in leaders
                for layout in layouts.resized(leader.point.layout, self._hints(leader))
            ]
            roomier = [
                layout
                for leader in (leaders if round_ < _ROOMIER_ROUNDS else [])
                for layout in layouts.roomier(leader.point.layout, default_width)
            ]
            is_cramped = re.search(r"Kernel size|too small", leaders[0].run.message)
            starts = list(map(Point, [*roomier, *hinted] if is_cramped else [*hinted, *roomier]))
            starts += (replace(leaders[0].point, layout=h) for h in hinted[:_HINTS_KEEPING_CHANGES])
            self._explore(starts, _LATER_ATTEMPTS)
            if self._has_good_fit():
                return

    def _hints(self, leader: Trial) -> list[int]:
        layout = leader.point.layout
        first = next(trial for trial in self._trials.values() if trial.point.layout == layout)
        hints = dict.fromkeys([*leader.run.hints, *first.run.hints])
        new = (h for h in hints if h not in layout.shape and h >= _LEAST_OWN_SIZE)
        return sorted(new, key=lambda h: h < _LEAST_LIKELY_SIZE)[:_HINTS]

    def _explore(self, starts: list[Point], attempts: int, rivals: Sequence[Point] = ()) -> None:
        """`rivals` are for a fit that runs only because two sizes are equal. They may need no luck."""
        # By turn, then furthest first, then with the fewest changes, then as discovered.
        queue: list[tuple[tuple[int, ...], Iterator[Point], Trial]] = []
        order = itertools.count()

        def push(trial: Trial) -> None:
            failed = trial.check if trial.check and trial.runs else trial.run
            progress = (trial.runs, *failed.progress)
            rank = (0, *(-step for step in progress), len(trial.point.changes), next(order))
            if not trial.run.accidental and trial.is_meant == trial.runs:
                heapq.heappush(queue, (rank, self._space.neighbours(trial.point, failed), trial))

        for start in starts:
            if trial := self._try(start):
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
                tried = filter(None, map(self._try, rivals if parent is unsound else ()))
                if any(rival.is_sound for rival in tried):
                    return
            elif not unsound or self._is_polish(point, unsound):
                is_dead_end = self._dead_ends.has(point, parent)
                trial = None if is_dead_end else self._try(point)
                if not (trial or (is_dead_end and self._skip(point))):
                    continue
                if trial and trial.is_sound:
                    return
                # A dead end counts too, so that the search ends sooner and takes the same course.
                attempts -= 1
                parent.children += 1
                if parent.children % _PATIENCE == 0:
                    heapq.heapreplace(queue, ((rank[0] + 1, *rank[1:]), neighbours, parent))
                if trial and is_news(trial, parent):
                    push(trial)
                elif trial:
                    self._dead_ends.note(trial, parent)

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
        is_new = key not in self._trials and key not in self._skipped
        self._skipped.add(key)
        return is_new

    def _try(self, point: Point) -> Trial | None:
        """Returns nothing for what has been tried, or isn't worth trying."""
        while True:
            arguments = self._space.arguments(point)
            key = _key_of(arguments)
            if key in self._trials or self._work_left <= 0 or not is_feasible(arguments):
                return None
            if _has_lost_its_input(arguments, point.layout):
                return None
            run = self._attempt_within_size(point, arguments)
            if not self._learns_from(run):
                break
        trial = self._trials[key] = Trial(point, run)
        if run.answer.get("outcome") == "OUTCOME_OUT_OF_MEMORY" and not self._is_bad_guess(trial):
            raise _MemoryLimitError(trial)
        is_free = layouts.is_standard_layout(point.layout)
        if trial.runs and is_free and not point.layout.own and run.work < _MAX_CHECKED_WORK:
            spread = arguments.resized(point.layout.spread_out().sizes)
            trial.check = self._attempt(spread, MAX_PARAMETERS) if is_feasible(spread) else None
        return trial

    def _attempt_within_size(self, point: Point, arguments: Arguments) -> Attempt:
        """Raises _RealSizeError where a miniature should be tried before any more of this."""
        # A size that came from an error says nothing about the defaults.
        is_watched = self._may_shrink and layouts.is_standard_layout(point.layout)
        is_watched = is_watched and self._has_real_defaults and not self._best_fit()
        run = self._attempt(arguments, _REAL_SIZE if is_watched else self._max_parameters)
        self._costly_failures += run.reached != Reached.END and run.work > _COSTLY_WORK
        if is_watched and (run.parameters > _REAL_SIZE or self._costly_failures > _COSTLY_FAILURES):
            raise _RealSizeError
        if point.layout.stages and not point.changes and run.parameters > self._max_parameters:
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
        missing = _MISSING_ARGUMENT.search(failed.message) if not failed.reached else None
        # A layer that we guessed at may lack one too, which says nothing about the constructor.
        if not missing or re.search(rf"\bnn\.{missing[1]}\b", repr(failed.arguments.init)):
            return False
        return self._slots.add_keyword(missing[2])

    def _is_bad_guess(self, failed: Trial) -> bool:
        """A miniature, or a change that broke a constructor, while there is no fit to settle for."""
        has_constructed = any(trial.run.reached for trial in self._trials.values())
        is_changed = bool(failed.point.changes) and failed.run.reached == Reached.CONSTRUCT
        is_guess = bool(failed.point.layout.stages) or (is_changed and has_constructed)
        return is_guess and not self._best_fit()

    def _attempt(self, arguments: Arguments, max_parameters: int) -> Attempt:
        result = attempt(self._target, arguments, self._host, max_parameters, self._constructions)
        self._work_left -= _ATTEMPT_WORK + result.work
        self.work += _ATTEMPT_WORK + result.work
        return result

    def _best_fit(self) -> Trial | None:
        fits = [trial for trial in self._trials.values() if trial.runs]
        return max(fits, key=lambda trial: trial.merit, default=None)

    def _simplest(self, fit: Trial) -> Trial:
        """Undoes the changes that turn out not to matter."""
        self._work_left = self._allowance // 4  # There is a fit already, so this may not cost much.
        for path, _ in sorted(fit.point.changes):
            simpler = self._try(fit.point.choosing(path, 0))
            if simpler and simpler.runs and simpler.merit >= fit.merit:
                fit = simpler
        if fit.point.layout == layouts.TOKENS and not fit.is_standard:
            # A state of [batch, width] beside [length, batch, width] has the standard shape too.
            twin = self._try(replace(fit.point, layout=layouts.TIME_FIRST))
            if twin and twin.is_sound and twin.is_standard:
                return twin
        return fit

    def _plausible(self, fit: Trial) -> Trial:
        self._work_left = self._allowance // 4
        for slot, fraction in list(invention.with_fractions(self._slots, self._space, fit.point)):
            other = self._try(self._space.with_value(fit.point, slot, fraction))
            if other and other.is_sound >= fit.is_sound and other.run.sizes == fit.run.sizes:
                fit = other
        self.invented = invention.invented(self._slots, self._space, fit.point)
        return fit

    def _leaders(self) -> list[Trial]:
        return furthest_by_layout(self._trials.values())

    def _batched_leaders(self) -> list[Trial]:
        return furthest_by_layout(filter(has_its_batch, self._trials.values()))

    def _furthest(self) -> Trial:
        if not self._trials:
            raise ValueError("the declared sizes leave an input empty or too large")
        lacking = [t for t in self._trials.values() if lacks_a_package(t)]
        furthest = max(self._trials.values(), key=lambda t: (t.is_standard, t.run.progress[:2]))
        return next((t for t in lacking if t.run.reached >= furthest.run.reached), furthest)

    def _lacks_a_package(self) -> bool:
        return bool(self._trials) and lacks_a_package(self._furthest())

    def _refusal(self, trial: Trial) -> Refusal:
        inputs = {leader.point.layout.shape: leader for leader in reversed(self._leaders())}
        failure = trial.run.answer["failure"] | {
            "attempts": len(self._trials),
            "suspects": list(dict.fromkeys(s.path[1] for s in self._space.suspects(trial.run))),
            "tried": [
                f"{list(inputs[shape].point.layout.shape)}: {_first_line(inputs[shape].run)}"
                for shape in dict.fromkeys(t.point.layout.shape for t in self._leaders())
                if self._slots.arrays
            ][:_SHOWN_INPUTS],
        }
        arguments = self._target.complete(trial.run.arguments).to_json()
        return Refusal(trial.run.answer | {"failure": failure, "arguments": arguments})


def as_declared(layout: Layout, slots: Slots, keep_width: bool = False) -> Layout:
    """The other sizes follow from a declared width or number of heads."""
    sizes: dict[Role | None, int] = {}
    for slot in slots.walk():
        if isinstance(slot.declared, Python) and slot.declared.text.isdigit():
            sizes.setdefault(slot.role, max(1, int(slot.declared.text)))
    if Role.WIDTH in sizes and not keep_width:
        layout = replace(layout.with_width(sizes[Role.WIDTH]), width=sizes[Role.WIDTH])
    layout = replace(layout, heads=sizes.get(Role.HEADS, layout.heads))
    if layout.width % layout.heads and not (keep_width or Role.WIDTH in sizes):
        layout = replace(layout, width=4 * layout.heads)
    return layout


def _key_of(arguments: Arguments) -> str:
    return repr((arguments.init, arguments.call))


def _first_line(failed: Attempt) -> str:
    line = failed.message.partition("\n")[0][:_SHOWN_CHARACTERS]
    return line or failed.exception


def _has_lost_its_input(arguments: Arguments, layout: Layout) -> bool:
    """With every array cut down to a state or a single position, almost anything broadcasts."""
    arrays = list(arrays_in(arguments.call))
    shapes = (array.shape for array in arrays)
    is_fitted = all(item.origin != DECLARED for item in arguments.call.values())
    return len(arrays) > 1 and is_fitted and all(shape != layout.shape for shape in shapes)
