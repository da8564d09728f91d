"""A bounded, deterministic search for arguments, in stages that each give the explorer some starts.

It starts from the likeliest value for each slot. Standard shapes come before all others.
"""

import contextlib
import heapq
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from census_worker.arguments import Arguments, Array, Python
from census_worker.failures import Refusal
from census_worker.fit import invention, layouts
from census_worker.fit.analysis import Analysis
from census_worker.fit.array_options import AN_IMAGE, main_array
from census_worker.fit.attempt import Attempt
from census_worker.fit.explorer import (
    MAX_PARAMETERS,
    PATIENCE,
    REAL_SIZE,
    Explorer,
    MemoryLimitError,
    RealSizeError,
)
from census_worker.fit.finishing import Finishing
from census_worker.fit.layouts import Layout
from census_worker.fit.roles import ArrayRole, Role
from census_worker.fit.slots import Slots
from census_worker.fit.space import Point, Space
from census_worker.fit.trial import Trial
from census_worker.fit.usage import Sign
from census_worker.host import Host
from census_worker.scan.evidence import Evidence
from census_worker.target import Target

# The first group of layouts is the one that the code points to, so it gets the most attempts.
_FIRST_ATTEMPTS, _LATER_ATTEMPTS = 300, 60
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
_SHOWN_INPUTS, _SHOWN_CHARACTERS = 8, 160  # Of what was tried, so that a report fits a screen.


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
        self._target = target
        self._analysis = Analysis(target)
        self._slots = Slots(target, self._analysis, declared, evidence)
        for name, rule in (parts or {}).items():
            self._slots.init[name].part, self._slots.init[name].fields = rule, {}
        wanted = evidence.get("wanted", {}).values()
        self._lacks_parts = not parts and any(want["is_certain"] for want in wanted)
        self._space = Space(self._slots, self._analysis)
        self._explorer = Explorer(target, host, self._slots, self._space, allowance)
        self._finishing = Finishing(target, self._explorer, self._slots, self._space)
        # That of the fit, once there is one.
        self.layout: Layout | None = None
        # The constructor's arguments for which it has made up something other than a size.
        self.invented: list[str] = []
        # Whether the arrays of its call may suit each other only by chance.
        self.is_doubtful = False
        self.returns_its_input = False

    @property
    def work(self) -> int:
        """What it has done so far, in the units of Attempt.work."""
        return self._explorer.work

    def run(self, of_parts: Sequence[Layout] = ()) -> Arguments:
        """Starts with the layouts of the parts. Raises Refusal with the furthest attempt."""
        explorer = self._explorer
        fit = self._within_memory(lambda: self._guessed(of_parts))
        explorer.may_shrink = False
        if not (explorer.has_good_fit() or explorer.lacks_a_package()):
            mended = self._finishing.mended()
            is_better = mended and (not fit or fit.run.accidental or mended.is_meant)
            fit = mended if is_better else fit or self._within_memory(self._last_resort)
        if not fit:
            raise self._refusal(explorer.furthest())
        fit = self._finishing.refined(self._finishing.beyond_doubt(fit))
        if fit.point.is_mended:
            with contextlib.suppress(MemoryLimitError):
                fit = self._plausible(fit)
        self.is_doubtful = fit.has_several_arrays and (
            not fit.is_sound or (not fit.is_standard and self._finishing.has_flaws(fit))
        )
        self.is_doubtful = self.is_doubtful or self._finishing.is_loose(fit)
        self.layout, self.returns_its_input = fit.point.layout, fit.run.returns_its_input
        return self._target.complete(fit.run.arguments)

    def run_at(self, starts: list[Layout]) -> Arguments | None:
        """A short search that keeps to these layouts."""
        if self._lacks_parts:
            return None
        with contextlib.suppress(MemoryLimitError):
            self._explorer.explore(list(map(Point, starts)), _LATER_ATTEMPTS)
        fit = self._explorer.best_fit()
        return self._target.complete(fit.run.arguments) if fit and fit.is_sound else None

    def _within_memory(self, find: Callable[[], Trial | None]) -> Trial | None:
        """What it finds, made simple and plausible."""
        try:
            fit = find()
            return fit and self._plausible(self._simplest(fit))
        except MemoryLimitError as limit:
            # A size that we only guessed at says nothing about the code's needs.
            if not self._explorer.best_fit() and limit.trial.is_standard:
                raise self._refusal(limit.trial) from None
            return self._explorer.best_fit()

    def _guessed(self, of_parts: Sequence[Layout]) -> Trial | None:
        """A miniature comes before a real model, and otherwise after all else."""
        explorer = self._explorer
        main = main_array(self._slots)
        explorer.may_shrink = bool(main and not main.declared)
        try:
            self._explore_all(of_parts)
        except RealSizeError:
            explorer.max_parameters = REAL_SIZE
            self._explore_miniatures()
            explorer.max_parameters = MAX_PARAMETERS
            if not explorer.has_good_fit():
                explorer.allow(1)
                explorer.forget_failed_constructions()
                self._explore_all(of_parts)
        if explorer.may_shrink and not (explorer.best_fit() or explorer.lacks_a_package()):
            has_more = self._slots.add_keywords_in_use()
            self._explore_miniatures()
            if has_more and not explorer.best_fit():
                explorer.allow(1 / 2)
                explorer.explore(list(map(Point, next(self._standard_groups()))), _FIRST_ATTEMPTS)
        return explorer.best_fit()

    def _last_resort(self) -> Trial | None:
        """With one item, at a real width, and then with a flag that leads to the error turned over."""
        explorer = self._explorer
        if not explorer.trials:
            return None
        explorer.allow(1 / 2)
        likeliest = next(self._standard_groups())
        main, furthest = main_array(self._slots), explorer.furthest()
        if main and not main.declared:
            leaders = heapq.nlargest(_LEADERS, explorer.leaders(), key=lambda t: t.run.progress)
            alone = [replace(t.point, layout=replace(t.point.layout, batch=1)) for t in leaders]
            explorer.explore(alone, 0)
        if main and not (main.declared or explorer.best_fit()):
            wide = (layouts.at_real_width(layout) for layout in likeliest)
            explorer.explore([Point(replace(w, own=own)) for w in wide for own in (False, True)], 0)
        flags = (s for s in self._space.suspects(furthest.run) if type(s.default) is bool)
        for slot in itertools.islice(flags, _LAST_FLAGS):
            if not explorer.best_fit():
                starts = (furthest.point, *map(Point, likeliest))
                turned = Python("", repr(not slot.default))
                explorer.explore(
                    [self._space.with_value(p, slot, turned) for p in starts], PATIENCE
                )
        # Mending has had no instance to work on, if it took one of these to construct one.
        is_new = explorer.furthest().run.reached > furthest.run.reached
        return explorer.best_fit() or (self._finishing.mended() if is_new else None)

    def _explore_miniatures(self) -> None:
        explorer = self._explorer
        explorer.may_shrink = False
        explorer.allow(1)
        ranks = dict.fromkeys(len(group[0].axes) for group in self._standard_groups())
        # The usual norm has 32 groups, which a model may not let us change.
        for width in (16, 32):
            small = (layout for rank in ranks for layout in layouts.miniatures(rank, width))
            explorer.explore([Point(self._slots.as_declared(s)) for s in small], _FIRST_ATTEMPTS)
            messages = (t.run.message for t in explorer.trials.values() if t.point.layout.stages)
            if explorer.has_good_fit() or not any("divisible" in message for message in messages):
                return
            explorer.allow(1)

    def _explore_all(self, of_parts: Sequence[Layout]) -> None:
        explorer = self._explorer
        groups = list(self._standard_groups())
        main = main_array(self._slots)
        if of_parts and main and not main.declared:
            # A part takes what its owner does, or else what the owner makes of ids or of an image.
            groups.insert(0, [*of_parts, *groups[0], layouts.TOKEN_IDS, layouts.IMAGE])
        for index, group in enumerate(groups):
            attempts = _LATER_ATTEMPTS if index else _FIRST_ATTEMPTS
            later = [Point(layout) for others in groups[index + 1 :] for layout in others]
            explorer.explore(list(map(Point, group)), attempts, later)
            if explorer.has_good_fit() or explorer.lacks_a_package():
                return
        self._explore_own_sizes(explorer.leaders, 1)
        if not explorer.best_fit() and any(t.run.accidental for t in explorer.leaders()):
            # An input that passed for one without a batch may have led the search astray.
            self._explore_own_sizes(explorer.batched_leaders, 1 / 2)
        if not explorer.best_fit():
            self._explore_with_known_constructor([group[0] for group in groups])

    def _explore_with_known_constructor(self, starts: list[Layout]) -> None:
        """What one layout's attempts went to finding, the others may have had too few for."""
        explorer = self._explorer
        constructed = (
            trial.point.changes for trial in explorer.trials.values() if trial.run.reached
        )
        if changes := min(constructed, key=len, default=None):
            explorer.allow(1 / 4)
            explorer.explore([Point(start, changes) for start in starts], _LATER_ATTEMPTS)

    def _standard_groups(self) -> Iterator[list[Layout]]:
        main = main_array(self._slots)
        if main is None:
            yield [self._slots.as_declared(layouts.TOKENS)]
            return
        if isinstance(main.declared, Array):
            read = list(layouts.reading(main.declared)) or [layouts.TOKENS]
            yield [self._slots.as_declared(layout, keep_width=True) for layout in read]
            return
        source = self._analysis.source
        ranks = [main.usage.rank] if main.usage.rank in layouts.BY_RANK else []
        if main.array_role == ArrayRole.STEPS and len(main.name) > 1 and not ranks:
            # One for each item. A plain `t` may be any tensor.
            dtype = "int64" if main.has(Sign.INDEX) else "float32"
            yield [self._slots.as_declared(replace(layouts.VECTOR, dtype=dtype))]
        if main.array_role == ArrayRole.TOKEN_IDS or main.has(Sign.INDEX) or main.is_only_cast:
            yield [self._slots.as_declared(layouts.TOKEN_IDS)]
        if AN_IMAGE.fullmatch(main.name):
            ranks.append(4)
        if self._slots.takes_a_graph:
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
            yield [self._slots.as_declared(layout) for layout in layouts.BY_RANK[rank or 0]]

    def _explore_own_sizes(self, candidates: Callable[[], list[Trial]], share: float) -> None:
        explorer = self._explorer
        main = main_array(self._slots)
        if main is None or main.declared:
            return
        explorer.allow(share)
        defaults = (s.default for s in self._slots.walk() if s.role == Role.WIDTH)
        default_width = next((d for d in defaults if type(d) is int and d > _LEAST_OWN_SIZE), None)
        for round_ in range(_SIZED_ROUNDS if candidates() else 0):
            leaders = heapq.nlargest(_LEADERS, candidates(), key=lambda t: t.run.progress)
            hinted = [
                replace(leader.point.layout, width=sizes[0], heads=sizes[1])
                for leader in leaders
                if (sizes := leader.run.passing_sizes)
            ]
            hinted += [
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
            explorer.explore(starts, _LATER_ATTEMPTS)
            if explorer.has_good_fit():
                return

    def _hints(self, leader: Trial) -> list[int]:
        layout = leader.point.layout
        first = next(
            trial for trial in self._explorer.trials.values() if trial.point.layout == layout
        )
        hints = dict.fromkeys([*leader.run.hints, *first.run.hints])
        new = (h for h in hints if h not in layout.shape and h >= _LEAST_OWN_SIZE)
        return sorted(new, key=lambda h: h < _LEAST_LIKELY_SIZE)[:_HINTS]

    def _simplest(self, fit: Trial) -> Trial:
        """Undoes the changes that turn out not to matter."""
        explorer = self._explorer
        explorer.allow(1 / 4)  # There is a fit already, so this may not cost much.
        for path, _ in sorted(fit.point.changes):
            simpler = explorer.try_point(fit.point.choosing(path, 0))
            if simpler and simpler.runs and simpler.merit >= fit.merit:
                fit = simpler
        if fit.point.layout == layouts.TOKENS and not fit.is_standard:
            # A state of [batch, width] beside [length, batch, width] has the standard shape too.
            twin = explorer.try_point(replace(fit.point, layout=layouts.TIME_FIRST))
            if twin and twin.is_sound and twin.is_standard:
                return twin
        return fit

    def _plausible(self, fit: Trial) -> Trial:
        self._explorer.allow(1 / 4)
        for better in (invention.with_fractions, invention.as_modules):
            for slot, value in list(better(self._slots, self._space, fit.point)):
                other = self._explorer.try_point(self._space.with_value(fit.point, slot, value))
                if other and other.is_sound >= fit.is_sound and other.run.sizes == fit.run.sizes:
                    fit = other
        self.invented = invention.invented(self._slots, self._space, fit.point)
        return fit

    def _refusal(self, trial: Trial) -> Refusal:
        explorer = self._explorer
        inputs = {leader.point.layout.shape: leader for leader in reversed(explorer.leaders())}
        failure = trial.run.answer["failure"] | {
            "attempts": len(explorer.trials),
            "suspects": list(dict.fromkeys(s.path[1] for s in self._space.suspects(trial.run))),
            "tried": [
                f"{list(inputs[shape].point.layout.shape)}: {_first_line(inputs[shape].run)}"
                for shape in dict.fromkeys(t.point.layout.shape for t in explorer.leaders())
                if self._slots.arrays
            ][:_SHOWN_INPUTS],
        }
        arguments = self._target.complete(trial.run.arguments).to_json()
        return Refusal(trial.run.answer | {"failure": failure, "arguments": arguments})


def _first_line(failed: Attempt) -> str:
    line = failed.message.partition("\n")[0][:_SHOWN_CHARACTERS]
    return line or failed.exception
