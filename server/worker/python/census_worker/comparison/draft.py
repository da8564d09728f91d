"""A plan in the making: the probes that have been kept so far, and what they reached."""

from collections.abc import Iterable
from dataclasses import replace

from census_worker.arguments import Arguments, Python, at
from census_worker.comparison.focus import Focus
from census_worker.comparison.probes import Inputs, Probe, fitted
from census_worker.comparison.statements import Line, Statement
from census_worker.comparison.survey import Survey, layout_of
from census_worker.comparison.trials import Trial, Trials
from census_worker.fit.slot import Slot


class Draft:
    def __init__(
        self, survey: Survey, trials: Trials, base: Arguments, usual: Inputs, focus: Focus
    ) -> None:
        """`usual` is what the inputs are unless a probe says otherwise."""
        self.survey, self.base, self.layout = survey, base, layout_of(base)
        self._trials, self.usual, self.focus = trials, usual, focus
        self.plain = trials.begin(self._as_usual(Probe()), base, is_focused=bool(focus.known))
        self.kept: list[tuple[Probe, Trial]] = []
        # The places in `kept` of those that are taken whatever they cost.
        self.required: set[int] = set()
        self.lines: set[Line] = set()
        self._unreached = [statement for statement in survey.statements if not statement.is_inert]
        # Departures that raised or did nothing on their own, and may need another one.
        self.spare: list[Probe] = []

    def allow(self, share: float) -> None:
        """Gives the next trials this share of the budget, and whatever earlier ones have left."""
        self._trials.allow(share)

    @property
    def is_spent(self) -> bool:
        return self._trials.is_spent

    def nearest_first(self, slots: Iterable[Slot]) -> list[Slot]:
        """To the changed statements, in case the budget ends."""
        return sorted(slots, key=lambda slot: self.focus.distance(slot.names))

    def trial(self, probe: Probe, most_work: int = 0) -> Trial:
        return self._trials.run(self._as_usual(probe), self.base, most_work)

    def works(self, probe: Probe) -> bool:
        """Whether it runs as well as the base does."""
        trial = self.trial(probe)
        runs = trial.evaluates if self.plain.evaluates else trial.runs
        return runs and (trial.is_finite or not self.plain.is_finite)

    def trains(self, probe: Probe) -> bool:
        """Whether it works, also in training mode if the base does."""
        return self.works(probe) and self.trial(probe).trains >= self.plain.trains

    def evaluates(self, rule: str) -> bool:
        """Whether the expression gives a value, which is quicker to learn than by a trial."""
        try:
            value = at(Python(rule, rule), self.layout.sizes)
            self.survey.target.evaluate({"": fitted(value)})
        except Exception:
            return False
        return True

    def is_news(self, probe: Probe) -> bool:
        """Whether it works, and does what no kept probe does.

        If it does something else on the other side, that side plans it.
        """
        behaviour = self.trial(probe).behaviour
        return self.works(probe) and all(behaviour != trial.behaviour for _, trial in self.kept)

    def reaches_more(self, probe: Probe) -> bool:
        fresh = self.trial(probe).lines - self.lines
        return bool(fresh) and self.works(probe) and any(s.is_among(fresh) for s in self._unreached)

    def unreached(self) -> list[Statement]:
        return self._unreached

    def keep(self, probe: Probe, trial: Trial | None = None) -> None:
        """With `trial`, that stands for the probe's own."""
        trial = trial or self.trial(probe)
        self.kept.append((self._as_usual(probe), trial))
        if fresh := trial.lines - self.lines:
            self._unreached = [s for s in self._unreached if not s.is_among(fresh)]
        self.lines |= trial.lines

    def require(self, probe: Probe, trial: Trial | None = None) -> None:
        """Keeps it, to be taken whatever it costs."""
        self.required.add(len(self.kept))
        self.keep(probe, trial)

    def keep_first(self, candidates: Iterable[Probe]) -> Probe | None:
        """Keeps the first that works, if that is news, and returns it."""
        probe = next(filter(self.works, candidates), None)
        if probe is None or not self.is_news(probe):
            return None
        self.keep(probe)
        return probe

    def _as_usual(self, probe: Probe) -> Probe:
        is_free = probe.inputs == Inputs.NORMAL and not probe.declared
        return replace(probe, inputs=self.usual) if is_free else probe
