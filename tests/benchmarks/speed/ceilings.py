"""What Census would reach if its probes cost no more than the baselines' plain calls.

Code without an array argument gets no probes. So each implementation is wrapped in such a function,
which does the baselines' work, and goes through a real server: upload, scan, sandbox, commit, stream.
It stays in float32, which is no slower: a reused child is replaced once code sets the default dtype.
"""

import json
from pathlib import Path

from speed.server import Server, timed_client
from speed.workload import new_repository

SERVER_FLAGS = (f"--python-path={Path(__file__).resolve().parents[1]}", "--preload=speed")
_WRAPPER = """
from speed.job import repeat


def plain():
    return len(repeat(Layer, {arguments!r}, {constructions}, {passes}, widen=False))
"""


def without_probes(server: Server, folder: Path, size: int, work: list[tuple[int, int]]) -> float:
    """Implementations per second, on a server with SERVER_FLAGS."""
    repository = new_repository(folder, size)
    for one in repository.implementations:
        constructions, passes = work[one.kind]
        with one.path.open("a") as file:
            file.write(
                _WRAPPER.format(arguments=one.arguments, constructions=constructions, passes=passes)
            )
    (repository.root / "census.toml").write_text(
        f'[[implementation]]\nsymbol = "plain"\ncensus = "{repository.root.name}"\nfit = false\n'
    )
    seconds, report = timed_client(
        "submit", str(repository.root), "--server", server.address, "--format=json"
    )
    [census] = json.loads(report)["censuses"]
    if [member["outcome"] for member in census["not_compared"]] != ["OUTCOME_FIXTURE_ONLY"] * size:
        raise RuntimeError(f"the plain work didn't run: {census['not_compared'][0]}")
    if server.metrics()['child_replacements_total{reason="state"}']:
        raise RuntimeError("the plain work cost a reused child")
    return size / seconds
