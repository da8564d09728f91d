"""The probes that read an attribute which the code sets for its callers, as a loss or a width."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Precision, Probe
from census_worker.comparison.statements import Line, Statement
from census_worker.comparison.trials import Trial

_MAX_HOSTS = 6


def plan_attributes(draft: Draft, is_second: bool) -> None:
    """A later version may drop any but a loss, so only it knows which the two have in common."""
    for name, setters in draft.survey.side_results.items():
        of_a_call = [s for s in setters if s.function == "forward"]
        if of_a_call and (is_second or "loss" in name):
            _plan_result(draft, name, of_a_call, is_second)
        elif not of_a_call and is_second:
            _plan_number(draft, name, [s for s in setters if s in draft.focus.changed])


def _plan_result(draft: Draft, name: str, setters: list[Statement], is_second: bool) -> None:
    """It may change with any line before it, and be set only in training."""
    seen: set[Line] = set()
    for reading, trial in _readings(draft, name, setters):
        value = trial.returned
        is_result = torch.is_tensor(value) or repr(value) in ("None", "0", "0.0")
        # The other version may give it a value before the first call.
        runs = trial.runs if is_second else trial.evaluates
        if runs and is_result and not trial.lines <= seen:
            seen |= trial.lines
            draft.require(reading)


def _plan_number(draft: Draft, name: str, setters: list[Statement]) -> None:
    """A flag, a name or a layer is more often a part of how the code works than a result."""
    seen: set[int] = set()
    for reading, trial in _readings(draft, name, setters):
        if type(trial.returned) is int and trial.returned not in seen:
            seen.add(trial.returned)
            draft.require(reading)


def _readings(draft: Draft, name: str, setters: list[Statement]) -> Iterator[tuple[Probe, Trial]]:
    """After the first probe that sets it, and after those that are nearest to the change."""
    hosts = [
        probe
        for probe, trial in draft.kept
        if probe.precision == Precision.FLOAT64 and probe.inputs == draft.usual
        if not (probe.declared or probe.sizes) and any(s.is_among(trial.lines) for s in setters)
    ]
    for host in [*hosts[:1], *sorted(hosts[1:], key=draft.focus.distance_of)][:_MAX_HOSTS]:
        reading = replace(
            host,
            name=f"{host.name}, and then .{name}",
            calls=(*(host.calls or (Call(),)), Call(name)),
            needs=(*host.needs, draft.survey.feature_of_attribute(name)),
        )
        yield reading, draft.trial(reading)
