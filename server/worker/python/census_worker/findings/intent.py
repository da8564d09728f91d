"""Says why the code seems to mean what a finding shows."""

from census_worker.findings.case import Case, Result
from census_worker.host import Json


def intent_of(case: Case, finding: Json, result: Result) -> str:
    return ""
