"""Census against itself on many small layers: fitted, cached, and with a second worker."""

from collections.abc import Iterator
from pathlib import Path

from speed.server import serve
from speed.workload import new_repository


def rounds(folder: Path, count: int, size: int) -> Iterator[dict[str, float]]:
    with serve(folder, "--workers=1") as single, serve(folder, "--workers=2") as double:
        for server in (single, double):
            server.throughput(new_repository(folder, 8))
        for _ in range(count):
            declared, fitted = new_repository(folder, size), new_repository(folder, size)
            first, cached = double.throughput(declared), double.throughput(declared)
            with_fit = double.throughput(fitted.declare(fitted.root.name, fit=True))
            alone = single.throughput(new_repository(folder, size))
            yield {
                "cached_vs_first": cached / first,
                "two_workers_vs_one": first / alone,
                "fitted_vs_declared": with_fit / first,
                "small_layers_per_second": first,
            }
