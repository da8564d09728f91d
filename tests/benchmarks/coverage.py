"""Measures the share of implementations that a census compares, with no configuration."""

import argparse
import ast
import importlib.util
import itertools
import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

PACKAGES = ["timm", "torchvision", "diffusers", "transformers"]
CENSUS = Path(__file__).resolve().parents[2] / "scripts/census"

type Member = dict[str, Any]


def folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{package} is not installed")
    return Path(spec.origin).parent


def take_census(paths: list[Path], selection: list[str]) -> list[Member]:
    census = Path(os.environ["CENSUS_BIN"], "census") if "CENSUS_BIN" in os.environ else CENSUS
    command = [str(census), "run", *map(str, paths), *selection, "--format", "json"]
    return members_in(
        json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    )


def members_in(report: dict[str, Any]) -> list[Member]:
    members = []
    for census in report.get("censuses", [report]):
        members += census["not_compared"]
        members += (m for b in census["buckets"] for c in b["clusters"] for m in c["members"])
    return members


def sample_of(root: Path, count: int, seed: int) -> list[tuple[str, str]]:
    """Files and names of torch's modules that have a `forward`, or derive from nn.Module itself."""
    classes = [
        (str(path.relative_to(root)), node.name)
        for path in sorted(root.rglob("*.py"))
        # These are the templates from which transformers generates its `modeling_` files.
        if not path.name.startswith("modular_")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
        if any(getattr(item, "name", "") == "forward" for item in node.body)
        or any(ast.unparse(base).endswith("nn.Module") for base in node.bases)
    ]
    shuffled = random.Random(seed).sample(classes, len(classes))
    return list(itertools.islice((found for found in shuffled if is_module(root, *found)), count))


def is_module(root: Path, path: str, name: str) -> bool:
    """A package also has Flax's modules, and other classes with a `forward`."""
    steps = [root.name, *path.removesuffix(".py").removesuffix("/__init__").split("/")]
    try:
        bases = getattr(importlib.import_module(".".join(steps)), name).__mro__
    except Exception:
        return "flax" not in path
    return any(base.__module__ == "torch.nn.modules.module" for base in bases)


def report(label: str, members: list[Member], seconds: float) -> None:
    # The same code counts once, also where two call sites gave it different arguments.
    distinct = {(m["census"], m["code_sha"]): m for m in members}.values()
    classes = [m for m in distinct if m["form"] != "FORM_FUNCTION"]
    compared = [m for m in classes if m["outcome"] == "OUTCOME_COMPARED"]
    shares = {
        "compared": compared,
        "with a family": [m for m in compared if m["family"]],
        "at standard shapes": [m for m in compared if "[" not in m["bucket"]],
    }
    others = Counter(m["outcome"].removeprefix("OUTCOME_").lower() for m in classes)
    del others["compared"]
    counts = (
        f"{len(some)} {name} ({len(some) / len(classes):.1%})" for name, some in shares.items()
    )
    print(
        f"{label}: {len(classes)} classes, {', '.join(counts)}, in {seconds:.0f} s;"
        f" the rest: {dict(others.most_common())}",
        flush=True,
    )


def members_of_package(
    package: str, args: argparse.Namespace, selection: list[str]
) -> list[Member]:
    root = folder_of(package)
    if not args.sample:
        return take_census([root], selection)
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        print(f"version = 1\nrepository.root = {json.dumps(str(root))}", file=config)
        for path, name in sample_of(root, args.sample, args.seed):
            print(
                f'[[implementation]]\npath = "{path}"\nsymbol = "{name}"', file=config, flush=True
            )
        return take_census([], ["--config", config.name])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/coverage", description=__doc__)
    parser.add_argument("packages", nargs="*", help=f"installed ones; by default {PACKAGES}")
    parser.add_argument("--repositories", nargs="+", type=Path, help="instead of packages")
    parser.add_argument("--name", help="only this class, instead of --all")
    parser.add_argument("--sample", type=int, metavar="N", help="only N random classes of each")
    parser.add_argument("--seed", type=int, default=0, help="of that sample")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the members there as JSON")
    args = parser.parse_args()
    selection = ["--name", args.name] if args.name else ["--all"]
    for label in ["repositories"] if args.repositories else args.packages or PACKAGES:
        start = time.monotonic()
        if args.repositories:
            members = take_census(args.repositories, selection)
        else:
            members = members_of_package(label, args, selection)
        if args.keep:
            (args.keep / f"{label}.json").write_text(json.dumps(members))
        report(label, members, time.monotonic() - start)


if __name__ == "__main__":
    main()
