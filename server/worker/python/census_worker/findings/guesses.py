"""Tells whether a finding rests on a value that the fit made up."""

from dataclasses import replace

from census_worker.comparison.changes import is_fitted
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import setting, value_of
from census_worker.findings.case import Case, Result, State

_MAX_TRIED = 12


def invented_cause(case: Case, result: Result) -> str:
    """The name of a number whose meaning is unknown, and without which the check passes."""
    assert result.attempt
    unknown = [
        slot
        for slot in case.survey.settings()
        if slot.path[0] == "init" and slot.role is None and is_fitted(slot, case.base)
        if type(value := value_of(slot, case.base)) in (int, float) and value
    ]
    for slot in unknown[:_MAX_TRIED]:
        zero = setting(slot, "0")
        if case.draft.trial(zero).weight_sizes != case.draft.plain.weight_sizes:
            continue  # A model of no layers has no fault.
        without = invocations(zero, result.attempt.arguments)[0][1]
        if case.run(replace(result.attempt, arguments=without)).state == State.PASSED:
            return slot.name
    return ""
