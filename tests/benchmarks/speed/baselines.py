"""The Python that Census is measured against. Each returns implementations per second."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

from speed import job

CORES = len(os.sched_getaffinity(0))

# The arguments of job.examine.
type Case = tuple[str, dict[str, int], int, int]

_forkserver = multiprocessing.get_context("forkserver")
# A child would otherwise import the main module again.
_forkserver.set_forkserver_preload(["speed.baselines", "speed.preload"])


def fresh_python(cases: list[Case]) -> float:
    def run(case: Case) -> None:
        subprocess.run(
            [sys.executable, job.__file__, json.dumps(case)], stdout=subprocess.PIPE, check=True
        )

    return _on_each_core(run, cases)


def forkserver(cases: list[Case]) -> float:
    def run(case: Case) -> None:
        ours, theirs = _forkserver.Pipe(duplex=False)
        process = _forkserver.Process(target=_answer, args=(case, theirs))
        process.start()
        theirs.close()
        ours.recv()
        process.join()
        ours.close()

    run(cases[0])
    return _on_each_core(run, cases)


def floor(cases: list[Case], processes: int = CORES) -> float:
    with _forkserver.Pool(processes) as pool:
        pool.starmap(job.examine, cases[: 8 * CORES], chunksize=4)
        start = time.perf_counter()
        pool.starmap(job.examine, cases, chunksize=8)
        return len(cases) / (time.perf_counter() - start)


def import_torch_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return time.perf_counter() - start


def _answer(case: Case, pipe: Connection) -> None:
    pipe.send(job.examine(*case))


def _on_each_core(run: Callable[[Case], None], cases: list[Case]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(run, cases))
    return len(cases) / (time.perf_counter() - start)
