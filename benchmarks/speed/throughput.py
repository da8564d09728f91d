"""Census against the baselines and against itself, in rounds that each measure every side."""

import re
from collections.abc import Iterator
from pathlib import Path

from speed import baselines
from speed.server import Server, serve, timed_client
from speed.workload import KINDS, Repository, new_repository

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/attention"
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
        serve(folder, cores) as forking,
        serve(folder, cores, "--isolation=reuse") as reusing,
        serve(folder, "--workers=1") as single,
        serve(folder, "--workers=2") as double,
    ):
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
            figures |= _with_stages("reuse", reusing, repository)
            figures["floor_per_second"] = baselines.floor(tasks)
            fitted = new_repository(folder, size)
            figures["fitted_per_second"] = forking.throughput(
                fitted.declare(fitted.root.name, fit=True)
            )
            figures["one_worker_per_second"] = single.throughput(repository)
            two = (
                figures["fork_per_second"]
                if baselines.CORES == 2
                else double.throughput(repository)
            )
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
                "two_workers_vs_one": two / figures["one_worker_per_second"],
                "run_vs_import_torch": figures["run_seconds"] / figures["import_torch_seconds"],
                "constructions_per_job": sum(task[2] for task in tasks) / size,
                "passes_per_job": sum(task[3] for task in tasks) / size,
            } | figures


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
