"""The probes that read an attribute which the code sets for its callers, as a loss or a width."""

from dataclasses import replace

import torch

from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Precision
from census_worker.comparison.statements import Statement

_MAX_HOSTS = 6


def plan_attributes(draft: Draft, is_second: bool) -> None:
    """A later version may drop any but a loss, so only it knows which the two have in common."""
    for name, setters in draft.survey.side_results.items():
        # What a call sets may change with any line before it.
        of_a_call = [s for s in setters if s.function == "forward"]
        changed = [s for s in setters if s in draft.focus.changed]
        if wanted := [*of_a_call, *changed] if is_second else of_a_call * ("loss" in name):
            _plan_attribute(draft, name, wanted)


def _plan_attribute(draft: Draft, name: str, setters: list[Statement]) -> None:
    hosts = [
        probe
        for probe, trial in draft.kept
        if probe.precision == Precision.FLOAT64 and probe.inputs == draft.usual
        if not (probe.declared or probe.sizes) and any(s.is_among(trial.lines) for s in setters)
    ]
    hosts[1:] = sorted(hosts[1:], key=draft.focus.distance_of)
    seen: list[object] = []
    for host in hosts[:_MAX_HOSTS]:
        reading = replace(
            host,
            name=f"{host.name}, and then .{name}",
            calls=(*(host.calls or (Call(),)), Call(name)),
            needs=(*host.needs, f"attribute.{name}"),
        )
        trial = draft.trial(reading)
        # A flag, a name or a layer is more often a part of how the code works than a result.
        is_result = type(trial.returned) is int or torch.is_tensor(trial.returned)
        value = trial.returned if type(trial.returned) is int else "a tensor"
        if (is_result or not trial.evaluates) and trial.runs and value not in seen:
            seen.append(value)
            draft.required.add(len(draft.kept))
            draft.keep(reading)
