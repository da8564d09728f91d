"""`--all` on timm: against the last release, against plain PyTorch, and at ten times the size."""

import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from census.v1 import submission_pb2

from coverage import folder_of, members_in
from speed.commands import Cost, cost_of
from speed.server import CLIENT, serve

RELEASE = "4d5f27d"
_CHECKOUT = Path(__file__).resolve().parents[3]


def against_baselines(folder: Path, release: Path) -> dict[str, float]:
    """`release` is the prefix of the release, which is installed there if it isn't yet."""
    if not (release / "bin/census").exists():
        cost_of(_CHECKOUT / "scripts/install", "--git", _CHECKOUT, "--ref", RELEASE, release)
    selection = ("run", folder_of("timm"), "--all", "--format=json")
    with tempfile.TemporaryDirectory(dir=folder) as copy:
        notes = Path(copy, "notes")
        ours = cost_of(_recording_client(Path(copy), notes), *selection)
        floor = cost_of(sys.executable, "-m", "speed.floor", "timm", notes)
    theirs = cost_of(release / "bin/census", *selection)
    figures = _figures("timm", ours) | _figures("release", theirs)
    repeated: dict[str, float] = json.loads(floor.output.splitlines()[-1])
    return {
        "timm_vs_release": figures["timm_per_second"] / figures["release_per_second"],
        "timm_vs_floor": ours.cpu_seconds / floor.cpu_seconds,
        "floor_cpu_seconds": floor.cpu_seconds,
        **repeated,
        **figures,
    }


def at_ten_times(folder: Path) -> dict[str, float]:
    """Each job is examined alone, so it times the rest: from the command until all are queued."""
    once, _ = _until_queued(folder, 1)
    tenfold, peak_mb = _until_queued(folder, 10)
    return {
        "timm_growth": tenfold / (10 * once),
        "timm_queued_seconds": once,
        "tenfold_server_peak_mb": peak_mb,
    }


def _recording_client(prefix: Path, notes: Path) -> Path:
    """Of a copy of the programs, whose workers start recorder.py."""
    notes.mkdir()
    (prefix / "bin").mkdir()
    for program in ("census", "censusd", "census-worker"):
        shutil.copy(CLIENT.with_name(program), prefix / "bin")
    package = shutil.copytree(CLIENT.parents[1] / "lib/census", prefix / "lib/census")
    shutil.copy(Path(__file__).with_name("recorder.py"), package)
    with (package / "census_worker/runtime.py").open("a") as file:
        print(f"import recorder; recorder.start(Path({str(notes)!r}))", file=file)
    return prefix / "bin/census"


def _figures(name: str, cost: Cost) -> dict[str, float]:
    members = members_in(json.loads(cost.output))
    compared = (member for member in members if member["outcome"] == "OUTCOME_COMPARED")
    examined = sum(len(member["sources"]) for member in members)
    return {
        f"{name}_per_second": examined / cost.seconds,
        f"{name}_examined": examined,
        f"{name}_compared": sum(len(member["sources"]) for member in compared),
        f"{name}_cpu_seconds": cost.cpu_seconds,
        f"{name}_peak_mb": cost.peak_mb,
    }


def _until_queued(folder: Path, copies: int) -> tuple[float, float]:
    """The seconds, and the server's peak memory."""
    timm = folder_of("timm")
    with tempfile.TemporaryDirectory(dir=folder) as root, serve(folder) as server:
        for name in (f"timm{number}" for number in range(copies)):
            for source in timm.rglob("*.py"):
                file = Path(root, name, source.relative_to(timm))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(re.sub(r"\btimm\b", name, source.read_text()))
        start = time.perf_counter()
        for event in server.events_of(Path(root), "--all"):
            if event.submission.state == submission_pb2.SUBMISSION_STATE_RUNNING:
                return time.perf_counter() - start, server.megabytes("VmHWM")
            if event.submission.error:
                raise RuntimeError(event.submission.error)
    raise RuntimeError("no job was queued")
