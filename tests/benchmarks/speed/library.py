"""`--all` on timm: against the last release, against plain PyTorch, and at ten times the size."""

import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from census.v1 import submission_pb2

from coverage import Member, folder_of, members_in
from speed.commands import cost_of
from speed.server import CLIENT, serve

RELEASE = "4d5f27d"
_CHECKOUT = Path(__file__).resolve().parents[3]


def against_baselines(folder: Path, release: Path) -> dict[str, float]:
    """`release` is the prefix of the release, which is installed there if it isn't yet."""
    if not (release / "bin/census").exists():
        cost_of(_CHECKOUT / "scripts/install", "--git", _CHECKOUT, "--ref", RELEASE, release)
    with tempfile.TemporaryDirectory(dir=folder) as copy:
        notes = Path(copy, "notes")
        ours = _examine_timm(folder, _recording_client(Path(copy), notes))
        floor = cost_of(sys.executable, "-m", "speed.floor", "timm", notes)
    theirs = _examine_timm(folder, release / "bin/census")
    repeated: dict[str, float] = json.loads(floor.output.splitlines()[-1])
    return {
        "timm_vs_release": ours["per_second"] / theirs["per_second"],
        "timm_vs_floor": ours["cpu_seconds"] / repeated["cpu_seconds"],
        **{f"floor_{key}": value for key, value in repeated.items()},
        **{f"timm_{key}": value for key, value in ours.items()},
        **{f"release_{key}": value for key, value in theirs.items() if "share" not in key},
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


def _examine_timm(folder: Path, client: Path) -> dict[str, float]:
    with serve(folder, client=client) as server:
        flags = ("--all", "--format=json", "--server", server.address)
        cost = cost_of(client, "submit", folder_of("timm"), *flags)
        metrics, server_peak_mb = server.metrics(), server.megabytes("VmHWM")
        usage = server.stop()
    members = members_in(json.loads(cost.output))
    compared = [member for member in members if member["outcome"] == "OUTCOME_COMPARED"]
    stages = {
        re.findall(r'"(.+?)"', series)[0].replace("-", "_"): seconds
        for series, seconds in metrics.items()
        if series.startswith("stage_seconds_total") and seconds
    }
    return {
        "per_second": _count(members) / cost.seconds,
        "examined": _count(members),
        "compared": _count(compared),
        "with_a_family": _count([member for member in compared if member["family"]]),
        "cpu_seconds": cost.cpu_seconds + usage.ru_utime + usage.ru_stime,
        "server_peak_mb": server_peak_mb,
        "job_peak_mb": usage.ru_maxrss * 1024 / 1e6,
    } | {f"share_{stage}": seconds / sum(stages.values()) for stage, seconds in stages.items()}


def _count(members: list[Member]) -> int:
    return sum(len(member["sources"]) for member in members)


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
