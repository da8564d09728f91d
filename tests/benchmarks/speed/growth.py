"""How a server's speed and memory change as its store grows."""

import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
from census.v1 import service_pb2 as api
from census.v1.service_pb2_grpc import CensusServiceStub

from speed.server import LOCAL, Server, serve
from speed.workload import new_repository

SMALL = 1_000
QUERIES = 2_000
SUBMISSIONS = 20
_IMPLEMENTATIONS = 100
_SOAK_BATCH = 500


def rounds(folder: Path, count: int, members: int) -> Iterator[dict[str, float]]:
    with serve(folder, "--workers=1") as small, serve(folder, "--workers=1") as large:
        censuses = {"small": _fill(folder, small, SMALL), "large": _fill(folder, large, members)}
        servers = {"small": small, "large": large}
        stubs = {
            name: CensusServiceStub(grpc.insecure_channel(server.address, LOCAL))
            for name, server in servers.items()
        }
        clusters = {name: _clusters(stubs[name], censuses[name]) for name in servers}
        choose = random.Random(0).choice
        for _ in range(count):
            queries: dict[str, list[float]] = {name: [] for name in servers}
            submissions: dict[str, list[float]] = {name: [] for name in servers}
            for name in [*servers] * QUERIES:
                queries[name].append(_time_query(stubs[name], choose(clusters[name])))
            for name in [*servers] * SUBMISSIONS:
                submissions[name].append(servers[name].submit(new_repository(folder, 1))[0])
            p99 = {name: statistics.quantiles(times, n=100)[98] for name, times in queries.items()}
            latency = {name: statistics.median(times) for name, times in submissions.items()}
            yield {
                "query_growth": p99["large"] / p99["small"],
                "submit_growth": latency["large"] / latency["small"],
                "large_query_p99_ms": p99["large"] * 1000,
                "idle_latency_ms": latency["small"] * 1000,
                "large_store_members": large.metrics()["members"],
                "large_store_peak_mb": large.megabytes("VmHWM"),
            }


def soak(folder: Path, jobs: int, isolation: str) -> dict[str, float]:
    """Runs distinct jobs into one census, and then times its first page."""
    with serve(folder, f"--isolation={isolation}") as server:
        sizes: list[float] = []
        for _ in range(jobs // _SOAK_BATCH):
            # The second half goes elsewhere, so that the census has half of the jobs.
            server.fill(
                new_repository(folder, _SOAK_BATCH).declare(
                    "Soak" if 2 * len(sizes) * _SOAK_BATCH < jobs else "Rest"
                )
            )
            sizes.append(server.megabytes())
        figures = {
            f"soak_mb_at_{25 * q}_percent": sizes[max(len(sizes) * q // 4 - 1, 0)]
            for q in (1, 2, 3, 4)
        }
        figures["soak_jobs_compared"] = server.metrics()['jobs_total{outcome="compared"}']
        times = []
        for _ in range(5):
            start = time.perf_counter()
            server.get("/census/Soak")
            times.append((time.perf_counter() - start) * 1000)
        return figures | {
            "page_first_ms": times[0],
            "page_ms": statistics.median(times),
            "page_peak_mb": server.megabytes("VmHWM"),
        }


def _fill(folder: Path, server: Server, members: int) -> list[str]:
    """Running each member would take too long, so the same implementations enter many censuses."""
    repository = new_repository(folder, _IMPLEMENTATIONS)
    names = [f"Census{i}" for i in range(members // _IMPLEMENTATIONS)]
    server.fill(repository.declare(names[0]))
    for first in range(1, len(names), 20):
        server.fill(repository.declare(*names[first : first + 20]))
    return names


def _clusters(stub: Any, censuses: list[str]) -> list[str]:
    pages = (stub.ListMembers(api.ListMembersRequest(census=name)) for name in censuses)
    return [member.cluster_id for page in pages for member in page.members]


def _time_query(stub: Any, cluster: str) -> float:
    request = api.ListMembersRequest(cluster=cluster[:10])
    start = time.perf_counter()
    [_] = stub.ListMembers(request).members
    return time.perf_counter() - start
