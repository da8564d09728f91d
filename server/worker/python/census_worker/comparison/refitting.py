"""Asks the fit for arguments, where those that the planner guesses leave a changed line unrun.

An option may want other sizes or another rank of input, and a method may take what no call returns.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import DECLARED, DEFAULT, Argument, Arguments, Python, arrays_in, at
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import NO_EVIDENCE, layout_of
from census_worker.failures import Refusal
from census_worker.fit.attempt import Constructions
from census_worker.fit.mending import Mending
from census_worker.fit.parts import Assembly
from census_worker.fit.search import WORK
from census_worker.fit.sketch import Sketch
from census_worker.host import Host
from census_worker.scan.evidence import Evidence
from census_worker.target import Target

# For each stage of one search, and for all of them. In the units of Attempt.work.
_ALLOWANCE, _TOTAL_WORK = WORK // 8, 2 * WORK
_MAX_PARAMETERS = 10_000_000
_DEPARTURES_PER_BRANCH = 2


class Refitting:
    def __init__(self, draft: Draft, evidence: Evidence, host: Host) -> None:
        self._draft, self._evidence, self._host = draft, evidence, host.silent()
        # Without another version, no line is worth it.
        self._work_left = _TOTAL_WORK if draft.focus.changed else 0
        self._tried: set[str] = set()

    def of_departures(self, raising: list[Probe]) -> Iterator[Probe]:
        """Each keeps what one of them sets, and changes whatever else it takes."""
        plain = (p for p in raising if len(p.calls) < 2 and not any(c.method for c in p.calls))
        for probe in sorted(plain, key=lambda p: len(p.settings))[:_DEPARTURES_PER_BRANCH]:
            if self._work_left <= 0 or not probe.settings or probe.name in self._tried:
                continue
            self._tried.add(probe.name)
            for way in (self._mended, self._searched):
                if fit := way(probe):
                    yield _probe_of(probe, self._draft.survey.target.complete(fit))

    def of_method(self, name: str) -> Call | None:
        """With the base's instance."""
        init = {n: replace(a, origin=DECLARED) for n, a in _passed(self._draft.base.init).items()}
        target = self._draft.survey.target.for_method(name)
        fit = self._search(target, Arguments(init), NO_EVIDENCE)
        return Call(name, _passed(fit.call), fit.sizes) if fit else None

    def _mended(self, probe: Probe) -> Arguments | None:
        [(_, given)] = invocations(probe, self._draft.base)
        has_rules = all(array.rule for array in arrays_in(given.call))
        if not (has_rules and self._draft.trial(probe).constructs):
            return None
        own = {n: a for n, a in given.init.items() if n in probe.init}
        init = _passed(given.init) | {n: replace(a, origin=DECLARED) for n, a in own.items()}
        start = Sketch.of(Arguments(init, _passed(given.call)), layout_of(given))
        target = self._draft.survey.target
        mending = Mending(target, self._host, Constructions(target), _MAX_PARAMETERS, _ALLOWANCE)
        mended = mending.run([start])
        self._work_left -= mending.work
        return mended and mended[0].arguments

    def _searched(self, probe: Probe) -> Arguments | None:
        init: dict[str, str] = {}
        fields: dict[str, list[str]] = {}
        for name, item in probe.init.items():
            text = getattr(at(item.value, self._draft.layout.sizes), "text", "None")
            config, _, field = name.partition(".")
            if field:
                fields.setdefault(config, []).append(f"{field}={text}")
            else:
                init[name] = text
        init |= {config: f"Config({', '.join(some)})" for config, some in fields.items()}
        declared = Arguments({n: Argument(Python(text), DECLARED) for n, text in init.items()})
        return self._search(self._draft.survey.target, declared, self._evidence) if init else None

    def _search(self, target: Target, declared: Arguments, evidence: Evidence) -> Arguments | None:
        if self._work_left <= 0:
            return None
        assembly, fit = Assembly(self._host, _ALLOWANCE), None
        with contextlib.suppress(Refusal, ValueError, SyntaxError):
            fit, _ = assembly.fit(target, declared, evidence)
        self._work_left -= assembly.work
        return fit


def _passed(arguments: dict[str, Argument]) -> dict[str, Argument]:
    return {name: item for name, item in arguments.items() if item.origin != DEFAULT}


def _probe_of(departure: Probe, fit: Arguments) -> Probe:
    parts = (("init", fit.init), ("call", fit.call))
    needs = [f"{part}.{name}" for part, arguments in parts for name in _passed(arguments)]
    return Probe(
        f"{departure.name}, with arguments that suit it",
        fit.sizes,
        fit.init,
        (Call(arguments=fit.call),),
        needs=tuple(dict.fromkeys([*departure.needs, *needs])),
    )
