"""Measures Census's speed and memory, and prints medians with their range over the rounds."""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from speed import growth, library, sizes, store, throughput, waits
from speed.cores import busy_seconds, stolen_seconds
from speed.server import CLIENT

PARTS = ["timm", "tenfold", "waits", "throughput", "growth", "sizes", "soak", "store"]


def measure(args: argparse.Namespace, folder: Path) -> Iterator[dict[str, float]]:
    if "timm" in args.parts:
        yield library.against_baselines(folder, args.release)
    if "tenfold" in args.parts:
        yield library.at_ten_times(folder)
    if "waits" in args.parts:
        yield from waits.rounds(folder, args.rounds)
    if "throughput" in args.parts:
        yield from throughput.rounds(folder, args.rounds, args.implementations)
    if "growth" in args.parts:
        yield from growth.rounds(folder, args.rounds, args.members)
    if "sizes" in args.parts:
        yield from sizes.rounds(folder, args.rounds)
    if "soak" in args.parts:
        yield growth.soak(folder, args.soak_jobs, args.soak_isolation)
    if "store" in args.parts:
        yield from store.rounds(folder, args.rounds, args.implementations)


def with_stolen_share(rounds: Iterator[dict[str, float]]) -> Iterator[dict[str, float]]:
    """A busy host slows some sides more than others, so the ratios mean little without this."""
    busy, stolen = busy_seconds(), stolen_seconds()
    for figures in rounds:
        used, lost = busy_seconds() - busy, stolen_seconds() - stolen
        yield figures | {"stolen_share": lost / (used + lost)}
        busy, stolen = busy + used, stolen + lost


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    parser.add_argument(
        "--rounds", type=int, default=3, help="each measures every side once; timm takes one"
    )
    parser.add_argument(
        "--release",
        type=Path,
        default=CLIENT.parents[2] / "release",
        help=f"where commit {library.RELEASE} is installed, or is to be",
    )
    parser.add_argument("--implementations", type=int, default=200, help="in each round")
    parser.add_argument("--members", type=int, default=100_000, help="in the large store")
    parser.add_argument("--soak-jobs", type=int, default=20_000, help="a multiple of 500")
    parser.add_argument(
        "--soak-isolation", choices=["fork", "reuse"], default="reuse", help="its mode"
    )
    parser.add_argument(
        "--folder", type=Path, help="for the stores, on a real disk; None is TMPDIR"
    )
    parser.add_argument("--json", action="store_true", help="medians by key, and 'spread' by key")
    args = parser.parse_args()

    samples: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        for figures in with_stolen_share(measure(args, Path(folder))):
            print("measured", next(iter(figures)), "and the rest of its round", file=sys.stderr)
            for key, value in figures.items():
                samples[key].append(value)
    medians = {key: statistics.median(values) for key, values in samples.items()}
    spread = {key: [min(values), max(values)] for key, values in samples.items()}
    if args.json:
        print(json.dumps(medians | {"spread": spread}, indent=2))
        return
    for key, (low, high) in spread.items():
        print(f"{key:28} {medians[key]:10.3f}   {low:.3f} to {high:.3f}")


if __name__ == "__main__":
    main()
