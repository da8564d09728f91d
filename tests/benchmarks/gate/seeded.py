"""Puts seeded faults and rewrites before the gate, with `--allow unchecked`, and scores it."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gate.client import Answer, Client
from gate.figures import print_table, share
from gate.sampling import Case


class Outcome(StrEnum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    PASSED = "passed"
    FAILED = "failed"
    # The gate passed it, and a census can't compare the class as it is installed.
    NOT_RUN = "the original doesn't run"
    NO_VERDICT = "no verdict"


@dataclass(frozen=True)
class Result:
    case: Case
    answer: Answer
    outcome: Outcome


def run(client: Client, case: Case) -> Result:
    is_fault = case.series.edits == "fault"
    with case.series.library.repository(case.path) as root:
        file = root / case.path
        original = file.read_bytes()
        file.write_text(case.source)
        flags = ["--against", "HEAD", "--allow", "unchecked"]
        # What fails for the class alone fails for the repository, and that is quicker to learn.
        answer = client.check(case.name, root, *flags, "--name", case.symbol)
        if not answer.aspects:
            answer = client.check(case.name, root, *flags)
        file.write_bytes(original)
        if answer.error:
            outcome = Outcome.NO_VERDICT
        elif answer.aspects:
            outcome = Outcome.CAUGHT if is_fault else Outcome.FAILED
        elif client.fails_to_run(root, case.path, case.symbol):
            outcome = Outcome.NOT_RUN
        else:
            outcome = Outcome.SURVIVED if is_fault else Outcome.PASSED
    print(f"{outcome} ({answer.seconds:.0f} s): {case}", file=sys.stderr, flush=True)
    return Result(case, answer, outcome)


def report(results: Sequence[Result]) -> None:
    for outcome in (Outcome.SURVIVED, Outcome.FAILED, Outcome.NOT_RUN, Outcome.NO_VERDICT):
        _print_cases(outcome, [r for r in results if r.outcome == outcome])

    faults = [r for r in results if r.case.series.edits == "fault"]
    rewrites = [r for r in results if r.case.series.edits == "rewrite"]
    undecided = [Outcome.NOT_RUN, Outcome.NO_VERDICT]
    for title, group, columns in (
        ("Faults", faults, [Outcome.CAUGHT, Outcome.SURVIVED, *undecided]),
        ("Rewrites", rewrites, [Outcome.PASSED, Outcome.FAILED, *undecided]),
    ):
        print_table(f"{title} by kind", columns, ((r.case.kind, r.outcome) for r in group))
        print_table(title, columns, ((r.case.series.library.name, r.outcome) for r in group))
        if fired := Counter(aspect for r in group for aspect in sorted(r.answer.aspects)):
            print("\nAspects that fired:", ", ".join(f"{a} {n}" for a, n in fired.most_common()))

    counts = Counter(result.outcome for result in results)
    ran = sum(r.outcome != Outcome.NOT_RUN for r in faults)
    print(f"\nFaults caught, equivalent ones counted: {share(counts[Outcome.CAUGHT], len(faults))}")
    print(f"  without those whose original doesn't run: {share(counts[Outcome.CAUGHT], ran)}")
    print(f"Rewrites that fail: {share(counts[Outcome.FAILED], len(rewrites))}")


def _print_cases(outcome: Outcome, results: Sequence[Result]) -> None:
    if not results:
        return
    print(f"\n{outcome.capitalize()}:")
    for result in results:
        print(result.case)
        if result.answer.remark:
            aspects = ", ".join(sorted(result.answer.aspects))
            print(f"    {aspects or 'gate'}: {result.answer.remark}")
    print("Run them again with --only", *(result.case.name for result in results))
