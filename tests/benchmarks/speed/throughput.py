"""Census against the baselines and against itself, in rounds that each measure every side."""

import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from speed import baselines, ceilings
from speed.cores import busy_seconds
from speed.server import Server, serve, timed_client
from speed.workload import KINDS, Repository, new_repository

EXAMPLES = Path(__file__).resolve().parents[3] / "examples/attention"
# A fresh Python takes seconds for each, so it gets a sample.
FRESH_SAMPLE = 4 * baselines.CORES
STAGES = ("isolation", "load", "call", "probes", "commit")
_READER = (
    "import sys\ndef Layer(x):\n    return x.new_tensor([sys.argv.count(n) for n in {names!r}])\n"
)


def count_work(folder: Path) -> list[tuple[int, int]]:
    """For each kind, how often Census constructs and calls it, as counted inside a reused child."""
    counts = []
    with serve(folder, "--isolation=reuse", "--workers=1") as server:
        for kind in range(len(KINDS)):
            counted, reader = (new_repository(folder, 1, kind) for _ in range(2))
            path = counted.implementations[0].path
            tally = rf"\g<0>        sys.argv.append('\g<1>{kind}')\n"
            path.write_text("import sys\n" + re.sub(r"def (\w+)\(.*\n", tally, path.read_text()))
            server.submit(counted)
            reader.implementations[0].path.write_text(
                _READER.format(names=[f"__init__{kind}", f"forward{kind}"])
            )
            (reader.root / "census.toml").write_text(
                f'[[implementation]]\nsymbol = "Layer"\ncensus = "Reader{kind}"\n'
            )
            [member] = server.submit(reader)[1]
            constructions, passes = map(int, member["output"]["values"])
            if not 1 < constructions <= passes:
                raise RuntimeError(f"counted {constructions} constructions and {passes} passes")
            counts.append((constructions, passes))
    return counts


def rounds(folder: Path, count: int, size: int) -> Iterator[dict[str, float]]:
    work = count_work(folder)
    cores = f"--workers={baselines.CORES}"
    with (
        serve(folder, cores, *ceilings.SERVER_FLAGS) as forking,
        serve(folder, cores, "--isolation=reuse", *ceilings.SERVER_FLAGS) as reusing,
        serve(folder, "--workers=1") as single,
        nullcontext(forking) if baselines.CORES == 2 else serve(folder, "--workers=2") as double,
    ):
        for server in (forking, reusing):
            ceilings.without_probes(server, folder, 4 * baselines.CORES, work)
        for _ in range(count):
            repository = new_repository(folder, size)
            tasks = [
                (str(one.path), one.arguments, *work[one.kind])
                for one in repository.implementations
            ]
            figures = {"fresh_python_per_second": baselines.fresh_python(tasks[:FRESH_SAMPLE])}
            figures |= _with_stages("fork", forking, repository)
            figures["cached_per_second"] = forking.throughput(repository)
            figures["forkserver_per_second"] = baselines.forkserver(tasks)
            plain_fork = ceilings.without_probes(forking, folder, size, work)
            figures |= _with_stages("reuse", reusing, repository)
            plain_reuse = ceilings.without_probes(reusing, folder, size, work)
            figures["floor_per_second"] = baselines.floor(tasks)
            floor_scaling = baselines.floor(tasks, 2) / baselines.floor(tasks, 1)
            fitted = new_repository(folder, size)
            figures["fitted_per_second"] = forking.throughput(
                fitted.declare(fitted.root.name, fit=True)
            )
            figures |= _with_cores("one_worker", single, new_repository(folder, size))
            figures |= _with_cores("two_workers", double, new_repository(folder, size))
            figures["run_seconds"] = timed_client(
                "run", str(EXAMPLES), "--name=Attention", "--device=cpu"
            )[0]
            figures["import_torch_seconds"] = baselines.import_torch_seconds()
            ours = figures["fork_per_second"]
            yield {
                "vs_fresh_python": ours / figures["fresh_python_per_second"],
                "vs_forkserver": ours / figures["forkserver_per_second"],
                "reuse_vs_floor": figures["reuse_per_second"] / figures["floor_per_second"],
                "fitted_vs_declared": figures["fitted_per_second"] / ours,
                "cached_vs_first": figures["cached_per_second"] / ours,
                "two_workers_vs_one": figures["two_workers_per_second"]
                / figures["one_worker_per_second"],
                "ceiling_vs_fresh_python": plain_fork / figures["fresh_python_per_second"],
                "ceiling_vs_forkserver": plain_fork / figures["forkserver_per_second"],
                "ceiling_reuse_vs_floor": plain_reuse / figures["floor_per_second"],
                "ceiling_two_workers_vs_one": min(
                    2, baselines.CORES / figures["one_worker_busy_cores"]
                ),
                "floor_two_vs_one": floor_scaling,
                "run_vs_import_torch": figures["run_seconds"] / figures["import_torch_seconds"],
                "constructions_per_job": sum(task[2] for task in tasks) / size,
                "passes_per_job": sum(task[3] for task in tasks) / size,
            } | figures


def _with_cores(name: str, server: Server, repository: Repository) -> dict[str, float]:
    """Its throughput, and how many cores were busy on average."""
    busy = busy_seconds() - time.process_time()
    rate = server.throughput(repository)
    # Without our own reading of the report, which is outside the time.
    busy = busy_seconds() - time.process_time() - busy
    cores = busy * rate / len(repository.implementations)
    return {f"{name}_per_second": rate, f"{name}_busy_cores": cores}


def _with_stages(mode: str, server: Server, repository: Repository) -> dict[str, float]:
    """Its throughput, and the share of each stage in its workers' time."""
    series = {stage: f'stage_seconds_total{{stage="{stage}"}}' for stage in STAGES}
    series["scan"] = 'run_seconds_sum{step="scan"}'
    before = server.metrics()
    figures = {f"{mode}_per_second": server.throughput(repository)}
    after = server.metrics()
    seconds = {stage: after[name] - before[name] for stage, name in series.items()}
    return figures | {
        f"{mode}_share_{stage}": own / sum(seconds.values()) for stage, own in seconds.items()
    }
