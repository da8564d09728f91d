"""What a PostgreSQL store costs one server, and how many jobs it can take from many."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from postgres import Postgres
from speed.cores import busy_seconds
from speed.server import CLIENT, serve
from speed.workload import new_repository

JOBS = 2_000


def rounds(folder: Path, count: int, size: int) -> Iterator[dict[str, float]]:
    with Postgres(folder, durable=True) as postgres:
        url = postgres.url()
        for _ in range(count):
            # They are gone before the ceiling is measured, or they would claim its jobs.
            with serve(folder) as alone, serve(folder, f"--store={url}") as replica:
                alone.submit(new_repository(folder, 4))
                _, members = replica.submit(new_repository(folder, 4))
                sqlite = alone.throughput(new_repository(folder, size))
                shared = replica.throughput(new_repository(folder, size))
            # The one with the longest arguments is an attention, which has the most probes.
            model = max(members, key=lambda member: len(member["arguments"]["init"]))["id"]
            one = _ceiling(url, model, censuses=1)
            busy = busy_seconds()
            many = _ceiling(url, model, censuses=8)
            yield {
                "postgres_vs_sqlite": shared / sqlite,
                "postgres_jobs_per_second": shared,
                "store_ceiling_one_census": one,
                "store_ceiling_eight_censuses": many,
                "store_cpu_ms_per_job": (busy_seconds() - busy) / JOBS * 1000,
            }


def _ceiling(url: str, member: str, censuses: int) -> float:
    program = CLIENT.with_name("store_ceiling")
    return float(subprocess.check_output([program, url, member, str(censuses), str(JOBS)]))
