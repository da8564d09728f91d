"""Replays the commits of commits.tsv through the gate, with default flags."""

import csv
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from gate.client import Answer, Client
from gate.figures import print_table, share
from gate.git import git


@dataclass(frozen=True)
class Commit:
    repository: str
    commit: str
    label: str
    split: str
    reason: str

    @property
    def folder(self) -> str:
        return self.repository.partition("/")[2]

    @property
    def name(self) -> str:
        return f"{self.folder}@{self.commit[:10]}"


class Outcome(StrEnum):
    CAUGHT = "caught"
    MISSED = "missed"
    PASSED = "passed"
    FALSE_ALARM = "false alarm"
    UNCHECKED = "only unchecked"
    NO_VERDICT = "no verdict"


@dataclass(frozen=True)
class Result:
    commit: Commit
    answer: Answer

    @property
    def outcome(self) -> Outcome:
        harmless = self.commit.label == "harmless"
        if self.answer.error:
            return Outcome.NO_VERDICT
        if self.answer.aspects - {"unchecked"}:
            return Outcome.FALSE_ALARM if harmless else Outcome.CAUGHT
        if self.answer.aspects:
            return Outcome.UNCHECKED
        return Outcome.PASSED if harmless else Outcome.MISSED

    def __str__(self) -> str:
        aspects = ", ".join(sorted(self.answer.aspects)) or "none"
        return (
            f"{self.commit.name} {self.commit.label}: {self.outcome}"
            f" (aspects: {aspects}; {self.answer.seconds:.0f} s)"
        )


def choose(split: str, only: Sequence[str]) -> list[Commit]:
    """The commits that `only` names, or else those of the split."""
    lines = Path(__file__).with_name("commits.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    commits = [Commit(**row) for row in rows]
    if unknown := set(only) - {commit.name for commit in commits}:
        raise SystemExit(f"Not in the list: {', '.join(sorted(unknown))}. See --list.")
    return [c for c in commits if (c.name in only if only else split in (c.split, "all"))]


def require_clones(clones: Path, commits: Sequence[Commit]) -> None:
    if missing := sorted({c.repository for c in commits if not (clones / c.folder).is_dir()}):
        raise SystemExit(f"Clone these from GitHub into {clones}: {', '.join(missing)}")


def run(client: Client, clones: Path, commit: Commit) -> Result:
    """Leaves the clones as they are. Only Census runs their code."""
    with tempfile.TemporaryDirectory() as folder:
        root, history = Path(folder) / commit.folder, Path(folder) / "history"
        git(clones, "clone", "--quiet", "--shared", "--no-checkout", commit.folder, str(history))
        # The commits were chosen by their Python, and a clone may lack large notebooks and images.
        git(history, "sparse-checkout", "set", "--no-cone", "*.py", ".gitignore")
        git(Path(folder), "init", "--quiet", str(root))
        for revision in (f"{commit.commit}^", commit.commit):
            git(history, "checkout", "--quiet", "--detach", revision)
            git(root, f"--work-tree={history}", "add", "--all", "--force")
            git(root, f"--work-tree={history}", "commit", "--quiet", "--message", revision)
        git(root, "reset", "--quiet", "--hard")
        result = Result(commit, client.check(commit.name, root, "--against", "HEAD^"))
    print(result, file=sys.stderr, flush=True)
    return result


def report(results: Sequence[Result]) -> None:
    for result in results:
        print(result)
        if result.outcome not in (Outcome.CAUGHT, Outcome.PASSED):
            print(f"    label: {result.commit.reason}\n    gate: {result.answer.remark}")

    changes = [r for r in results if r.commit.label == "changes"]
    harmless = [r for r in results if r.commit.label == "harmless"]
    undecided = [Outcome.UNCHECKED, Outcome.NO_VERDICT]
    for title, group, columns in (
        ("Changes", changes, [Outcome.CAUGHT, Outcome.MISSED, *undecided]),
        ("Harmless", harmless, [Outcome.PASSED, Outcome.FALSE_ALARM, *undecided]),
    ):
        print_table(title, columns, ((r.commit.folder, r.outcome) for r in group))
        if fired := Counter(aspect for r in group for aspect in sorted(r.answer.aspects)):
            print("\nAspects that fired:", ", ".join(f"{a} {n}" for a, n in fired.most_common()))

    caught = [r for r in changes if r.outcome == Outcome.CAUGHT]
    unseen = sum(r.answer.aspects <= {"defaults", "disappeared", "unchecked"} for r in caught)
    alarms = sum(r.outcome == Outcome.FALSE_ALARM for r in harmless)
    unchecked = sum(r.outcome == Outcome.UNCHECKED for r in harmless)
    print(f"\nChanges caught by their values: {share(len(caught) - unseen, len(changes))}")
    print(f"  with those caught only by a default or a removal: {share(len(caught), len(changes))}")
    print(f"False alarms: {share(alarms, len(harmless))}")
    print(f"Harmless commits left unchecked: {share(unchecked, len(harmless))}")
    print(f"No verdict: {share(sum(bool(r.answer.error) for r in results), len(results))}")
