"""Lints repositories, runs each finding's script in the sandbox, and draws a sample to read."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

CENSUS = Path(os.environ["CENSUS_BIN"]) / "census"
# Importing with the true builtins, since the sandbox gives submitted code its own.
RUNNER = """
import sys

def Script():
    try:
        exec({script!r}, dict(__file__="/script.py", __builtins__=sys.modules["builtins"]))
    except AssertionError as error:
        raise error.__cause__ or error
"""


def answer(*words: object, **options: Any) -> Any:
    command = [str(CENSUS), *map(str, words), "--format=json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def outcomes_of(scripts: list[str], folder: Path) -> list[str]:
    """The repositories are in `folder`, which the sandbox may read as a place for packages."""
    with tempfile.TemporaryDirectory() as scratch:
        for number, script in enumerate(scripts):
            Path(scratch, f"s{number}.py").write_text(RUNNER.format(script=script))
        Path(scratch, "census.toml").write_text(
            '[[implementation]]\nsymbol = "Script"\nfit = false\n'
        )
        environment = os.environ | {"CENSUS_PYTHON_PATH": str(folder)}
        census = answer("run", scratch, "--name=Script", env=environment)
    outcomes: dict[str, str] = {}
    for member in census["not_compared"]:
        failure = member.get("failure", {})
        outcome = f"{failure.get('exception')}: {failure.get('message')}"
        if failure.get("exception") == "Finding":
            outcome = "reproduced"
        outcomes |= {source["path"]: outcome for source in member["sources"]}
    return [outcomes[f"s{i}.py"] if script else "no script" for i, script in enumerate(scripts)]


def measure(repository: Path) -> list[str]:
    """Prints its figures, and returns a line for each finding."""
    start = time.monotonic()
    report = answer("lint", repository.name, cwd=repository.parent)
    seconds = time.monotonic() - start
    counted = [found for found in report["findings"] if not found["finding"]["excuse"]]
    scripts = [found["finding"]["script"] for found in counted]
    outcomes = outcomes_of(scripts, repository.parent) if scripts else []
    figures = {
        "repository": repository.name,
        "seconds": round(seconds),
        "implementations": report["implementation_count"],
        "not_run": sum(not gap["kinds"] for gap in report["gaps"]),
        "partly_checked": len({gap["name"] for gap in report["gaps"] if gap["kinds"]}),
        "findings": len(counted),
        "excused": len(report["findings"]) - len(counted),
        "scripts": Counter(outcomes),
    }
    print(json.dumps(figures), flush=True)
    lines = []
    for found, outcome in zip(counted, outcomes, strict=True):
        finding, place = found["finding"], found["finding"]["location"]
        kind = finding["kind"].removeprefix("FINDING_KIND_").lower()
        cells = (f"{place['path']}:{place['line']}", found["name"].rpartition(":")[2], kind)
        lines.append("\t".join((*cells, finding["evidence"], place["text"], outcome)))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser("scripts/lint-bench", description=__doc__)
    parser.add_argument(
        "repositories", nargs="+", type=Path, help="checkouts, in a folder of their own"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sample", type=int, default=40, help="how many findings to mark with *")
    options = parser.parse_args()
    lines = [line for path in options.repositories for line in measure(path.resolve())]
    drawn = random.Random(options.seed).sample(range(len(lines)), min(options.sample, len(lines)))
    for number, line in enumerate(lines):
        print("*" if number in drawn else "", line, sep="\t")


if __name__ == "__main__":
    main()
