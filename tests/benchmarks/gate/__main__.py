"""Measures what `census check --against` catches, and what it fails without cause."""

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gate import replay, sampling, seeded
from gate.client import Client, serve
from gate.libraries import LIBRARIES


def parse_arguments() -> argparse.Namespace:
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument
    add("--list", action="store_true", help="print the cases, and run nothing")
    add("--only", nargs="+", default=[], metavar="CASE", help="run only these, by printed name")
    add("--jobs", type=int, default=2, help="cases at a time, and workers (default: 2)")
    add("--deadline", type=int, default=600, help="seconds for each case (default: 600)")
    add("--keep", type=Path, metavar="DIR", help="save the gate's reports and logs there")

    parser = argparse.ArgumentParser(prog="scripts/gate-bench", description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("seeded", parents=[shared], help="edits of installed libraries")
    command.set_defaults(measure=measure_seeded)
    add = command.add_argument
    add("--seed", type=int, default=1, help="tune on one, and report another (default: 1)")
    add("--faults", type=int, default=40, help="for each library (default: 40)")
    add("--rewrites", type=int, default=20, help="for each library (default: 20)")
    add("--libraries", nargs="+", choices=list(LIBRARIES), default=list(LIBRARIES))
    add("--whole-models", action="store_true", help="draw from them too, not only from layers")

    command = commands.add_parser("replay", parents=[shared], help="real commits")
    command.set_defaults(measure=measure_replay)
    add = command.add_argument
    add("clones", type=Path, help="a folder with a clone of each repository, under its own name")
    add("--split", choices=["tuning", "held-out", "all"], default="tuning")
    return parser.parse_args()


def run_all[Case, Result](
    args: argparse.Namespace, run: Callable[[Client, Case], Result], cases: Sequence[Case]
) -> list[Result]:
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    with (
        serve(args.jobs, args.deadline, args.keep) as client,
        ThreadPoolExecutor(args.jobs) as pool,
    ):
        return list(pool.map(lambda case: run(client, case), cases))


def measure_seeded(args: argparse.Namespace) -> None:
    cases = sampling.named(args.only) or [
        case
        for edits, count in (("fault", args.faults), ("rewrite", args.rewrites))
        for name in args.libraries
        for case in sampling.draw(
            sampling.Series(LIBRARIES[name], edits, args.seed, args.whole_models), count
        )
    ]
    if args.list:
        print(*cases, sep="\n")
    else:
        seeded.report(run_all(args, seeded.run, cases))


def measure_replay(args: argparse.Namespace) -> None:
    commits = replay.choose(args.split, args.only)
    if args.list:
        print(*(f"{c.name} {c.label}: {c.reason}" for c in commits), sep="\n")
    else:
        replay.require_clones(args.clones, commits)
        replay.report(run_all(args, lambda client, c: replay.run(client, args.clones, c), commits))


if __name__ == "__main__":
    arguments = parse_arguments()
    arguments.measure(arguments)
