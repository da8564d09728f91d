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
type Task = tuple[str, dict[str, int], int, int]

_forkserver = multiprocessing.get_context("forkserver")
# A child would otherwise import the main module again.
_forkserver.set_forkserver_preload(["speed.baselines", "speed.preload"])


def fresh_python(tasks: list[Task]) -> float:
    def run(task: Task) -> None:
        subprocess.run(
            [sys.executable, job.__file__, json.dumps(task)], stdout=subprocess.PIPE, check=True
        )

    return _on_each_core(run, tasks)


def forkserver(tasks: list[Task]) -> float:
    def run(task: Task) -> None:
        ours, theirs = _forkserver.Pipe(duplex=False)
        process = _forkserver.Process(target=_answer, args=(task, theirs))
        process.start()
        theirs.close()
        ours.recv()
        process.join()
        ours.close()

    run(tasks[0])
    return _on_each_core(run, tasks)


def floor(tasks: list[Task], processes: int = CORES) -> float:
    with _forkserver.Pool(processes) as pool:
        pool.starmap(job.examine, tasks[: 8 * CORES], chunksize=4)
        start = time.perf_counter()
        pool.starmap(job.examine, tasks, chunksize=8)
        return len(tasks) / (time.perf_counter() - start)


def import_torch_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return time.perf_counter() - start


def _answer(task: Task, pipe: Connection) -> None:
    pipe.send(job.examine(*task))


def _on_each_core(run: Callable[[Task], None], tasks: list[Task]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(run, tasks))
    return len(tasks) / (time.perf_counter() - start)
