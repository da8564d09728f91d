"""Measures the share of implementations that a census compares, with no configuration."""

import argparse
import importlib.util
import json
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Any

PACKAGES = ["timm", "torchvision", "diffusers", "transformers"]
CENSUS = Path(__file__).resolve().parents[2] / "scripts/census"


def folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{package} is not installed")
    return Path(spec.origin).parent


def take_census(paths: list[Path], selection: list[str]) -> list[dict[str, Any]]:
    command = [str(CENSUS), "run", *map(str, paths), *selection, "--format", "json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    members = []
    for census in report.get("censuses", [report]):
        members += census["not_compared"]
        members += (m for b in census["buckets"] for c in b["clusters"] for m in c["members"])
    return members


def measure(label: str, paths: list[Path], selection: list[str], keep: Path | None) -> None:
    start = time.monotonic()
    members = take_census(paths, selection)
    if keep:
        (keep / f"{label}.json").write_text(json.dumps(members))
    # The same code counts once, also where two call sites gave it different arguments.
    distinct = {(m["census"], m["code_sha"]): m for m in members}.values()
    compared = [m for m in distinct if m["outcome"] == "OUTCOME_COMPARED"]
    standard = [m for m in compared if "[" not in m["bucket"]]
    others = Counter(m["outcome"].removeprefix("OUTCOME_").lower() for m in distinct)
    del others["compared"]
    print(
        f"{label}: {len(compared)} of {len(distinct)} compared ({len(compared) / len(distinct):.1%}),"
        f" {len(standard)} at standard shapes ({len(standard) / len(distinct):.1%}),"
        f" in {time.monotonic() - start:.0f} s; the rest: {dict(others.most_common())}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/coverage", description=__doc__)
    parser.add_argument("packages", nargs="*", help=f"installed ones; by default {PACKAGES}")
    parser.add_argument("--repositories", nargs="+", type=Path, help="instead of packages")
    parser.add_argument("--name", help="only this class, instead of --all")
    parser.add_argument("--every", type=int, default=1, help="only every N-th file of a package")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the members there as JSON")
    args = parser.parse_args()
    selection = ["--name", args.name] if args.name else ["--all"]
    if args.repositories:
        measure("repositories", args.repositories, selection, args.keep)
        return
    for package in args.packages or PACKAGES:
        root = folder_of(package)
        sample = sorted(root.rglob("*.py"))[:: args.every]
        measure(package, sample if args.every > 1 else [root], selection, args.keep)


if __name__ == "__main__":
    main()
