"""Asks the real client, with one server on loopback for all cases."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Answer:
    """What `census check` said. With an `error` it gave no verdict, and the report is empty."""

    report: dict[str, Any]
    error: str
    seconds: float

    @property
    def aspects(self) -> set[str]:
        """What failed, as --allow spells it. A problem without an aspect goes by its kind."""
        return {_aspect_of(problem) for problem in self._all("problems")}

    @property
    def remark(self) -> str:
        """The most telling sentence, on one line."""
        problems = sorted(self._all("problems"), key=lambda p: _aspect_of(p) == "unchecked")
        sentences = [self.error, *(p.get("message", "") for p in problems), *self._all("notes")]
        if not self.report.get("results"):
            sentences.append("No implementation was found to have changed.")
        return " ".join(next(filter(None, sentences), "").split())[:300]

    def _all(self, field: str) -> list[Any]:
        return [item for result in self.report.get("results", []) for item in result.get(field, [])]


def _aspect_of(problem: dict[str, Any]) -> str:
    aspect: str = problem.get("aspect", "ASPECT_UNSPECIFIED")
    if aspect == "ASPECT_UNSPECIFIED":
        aspect = problem["kind"]
    return aspect.removeprefix("ASPECT_").removeprefix("PROBLEM_KIND_").lower()


@dataclass(frozen=True)
class Client:
    """Thread-safe."""

    program: Path
    address: str
    deadline: int
    keep: Path | None

    def check(self, case: str, repository: Path, *flags: str) -> Answer:
        start = time.monotonic()
        done = self.run(repository, "check", *flags)
        seconds = time.monotonic() - start
        if self.keep:
            (self.keep / f"{case}.json").write_text(done.stdout)
            (self.keep / f"{case}.log").write_text(done.stderr)
        if done.returncode not in (0, 1) or not done.stdout.startswith("{"):
            return Answer({}, f"Status {done.returncode}: {done.stderr[-250:]}", seconds)
        answer = Answer(json.loads(done.stdout), "", seconds)
        if bool(answer.aspects) != bool(done.returncode):
            return Answer({}, f"Status {done.returncode} contradicts the report.", seconds)
        return answer

    def fails_to_run(self, repository: Path, path: str, symbol: str) -> bool:
        """Whether a census enters the class and can't compare it. The gate has no say in this."""
        # The census has every class of this name so far, so the source gets a name of its own.
        source = repository.name
        done = self.run(repository, "submit", path, "--name", symbol, "--repository", source)
        return done.returncode == 0 and any(
            (found["repository"], found["path"]) == (source, path)
            for member in json.loads(done.stdout).get("not_compared", [])
            for found in member["sources"]
        )

    def run(self, repository: Path, *words: str) -> subprocess.CompletedProcess[str]:
        shared = ["--format=json", f"--server={self.address}", f"--deadline={self.deadline}"]
        return subprocess.run(
            [self.program, *words, *shared],
            cwd=repository,
            capture_output=True,
            text=True,
            check=False,
        )


@contextmanager
def serve(workers: int, deadline: int, keep: Path | None) -> Iterator[Client]:
    program = Path(os.environ["CENSUS_BIN"]).resolve() / "census"
    with tempfile.TemporaryDirectory() as data:
        log_path = (keep or Path(data)) / "server.log"
        flags = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0", f"--data={data}", "--device=cpu"]
        command = [str(program), "serve", *flags, f"--workers={workers}"]
        with (
            log_path.open("w") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
        ):
            try:
                assert server.stdout
                ready = server.stdout.readline().split()
                if not ready:
                    raise SystemExit(f"The server didn't start:\n{log_path.read_text()}")
                yield Client(program, ready[1], deadline, keep)
            finally:
                server.terminate()
