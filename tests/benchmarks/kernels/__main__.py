"""Diffs public Triton kernels against plain PyTorch, as they are and with seeded faults.

Beside each verdict stands that of `allclose` on one shape. Only Census's sandbox runs their code.
"""

import argparse
import itertools
import json
import random
import re
import shutil
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.client import Client, serve
from gate.edit import one_line_diff
from gate.figures import share
from kernels import faults

_LAYER = """
class {name}(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim
        {weights}

    def forward(self, {inputs}):
        {locals}
        return {body}
"""
_ALLCLOSE = """
def allclose():
    layer, plain = Layer(1024), Plain(1024)
    for weight in plain.parameters():
        weight.data.normal_()
    layer.load_state_dict(plain.state_dict())
    inputs = torch.randn({count}, 4, 16, 1024)
    return float(torch.allclose(layer(*inputs.clone()), plain(*inputs), 1e-4, 1e-4))
"""
_IMPORTS = "import torch\nimport torch.nn.functional as F\n"


@dataclass(frozen=True)
class Case:
    name: str
    repository: str
    module: str
    kernel: str
    plain: str

    def files(self) -> dict[str, str]:
        used = set(re.findall(r"\b[wbxy]\b", self.plain))
        weights, inputs = ([name for name in names if name in used] for names in ("wb", "xy"))
        made = (f"self.{name} = torch.nn.Parameter(torch.ones(dim))" for name in weights)
        parts = {
            "weights": "; ".join(made),
            "inputs": ", ".join(inputs),
            "locals": "; ".join(f"{name} = self.{name}" for name in weights),
        }
        entry = re.split(r"\W", self.kernel)[0]
        fused = f"from {self.module} import {entry}\n{_IMPORTS}"
        fused += _LAYER.format(name="Layer", body=self.kernel, **parts)
        plain = _LAYER.format(name="Plain", body=self.plain, **parts)
        baseline = fused + plain + _ALLCLOSE.format(count=len(inputs))
        return {
            "bench_fused.py": fused,
            "bench_plain.py": _IMPORTS + plain,
            "bench_allclose.py": baseline,
        }


@dataclass(frozen=True)
class Trial:
    case: str
    # Empty for the kernel as it is.
    fault: str
    diff: dict[str, Any]
    is_allclose: bool

    @property
    def is_same(self) -> bool:
        return bool(self.diff.get("verdict") == "VERDICT_SAME")

    def __str__(self) -> str:
        found = self.diff.get("discrepancies", [])
        why = next((d["message"] for d in found if d["aspect"] != "ASPECT_UNCHECKED"), "")
        why = why or self.diff.get("b", {}).get("failure", {}).get("message", "")
        return (
            f"{self.case}, {self.fault or 'as it is'}\n    allclose: {self.is_allclose}. "
            f"diff: {self.diff.get('summary', 'no answer')}. {why[:200]}"
        )


def try_once(client: Client, root: Path, case: Case, fault: str) -> Trial:
    diff = client.run(root, "diff", "bench_plain.py:Plain", "bench_fused.py:Layer").stdout
    baseline = client.run(root, "match", "bench_allclose.py:allclose").stdout
    values = json.loads(baseline or "{}").get("member", {}).get("output", {}).get("values")
    trial = Trial(case.name, fault, json.loads(diff or "{}"), values == [1])
    print(trial, flush=True)
    return trial


def run(client: Client, source: Path, case: Case, args: argparse.Namespace) -> list[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        root, package = Path(folder), case.module.partition(".")[0]
        shutil.copytree(source / package, root / package)
        for name, text in case.files().items():
            (root / name).write_text(text)
        trials = [try_once(client, root, case, "")]
        notes = " ".join(trials[0].diff.get("notes", []))
        launched = {
            name for names in re.findall(r"kernels?: (.*?)\.", notes) for name in names.split(", ")
        }
        # A package may keep its kernels beside the module that launches them.
        home = root / f"{case.module.replace('.', '/')}.py"
        files = (home, *sorted(home.parent.glob("*.py")))
        file = next((f for f in files if any(f"def {k}(" in f.read_text() for k in launched)), home)
        text = file.read_text()
        drawn = faults.draw(text, launched, random.Random(f"{args.seed} {case.name}"))
        for kind, edit in itertools.islice(drawn, args.faults):
            file.write_text(edit.apply(text))
            fault = f"{kind} at {file.name}:{edit.line}: {one_line_diff(text, edit.apply(text))}"
            trials.append(try_once(client, root, case, fault))
    return trials


def report(results: list[list[Trial]]) -> None:
    plain = [trials[0] for trials in results]
    print(f"\nThe same as they are, by diff: {share(sum(t.is_same for t in plain), len(plain))}")
    print(f"  by allclose: {share(sum(t.is_allclose for t in plain), len(plain))}")
    # A fault tells nothing in a kernel that fails without it.
    seeded = [t for own, *rest in results if own.is_same and own.is_allclose for t in rest]
    print(f"Faults caught by diff: {share(sum(not t.is_same for t in seeded), len(seeded))}")
    print(f"  by allclose: {share(sum(not t.is_allclose for t in seeded), len(seeded))}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/kernel-bench", description=__doc__)
    add = parser.add_argument
    add("clones", type=Path, help="a folder with each repository of cases.toml, at its commit")
    add("--split", choices=["tuning", "held-out"], default="tuning")
    add("--only", nargs="+", default=[], metavar="CASE")
    add("--seed", type=int, default=1)
    add("--faults", type=int, default=3, help="for each kernel (default: 3)")
    args = parser.parse_args()
    listed = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
    work = []
    for case in (Case(name, **fields) for name, fields in listed["cases"].items()):
        repository = listed["repositories"][case.repository]
        source = args.clones / case.repository.partition("/")[2] / repository["root"]
        if case.name in args.only or (not args.only and repository["split"] == args.split):
            if not source.is_dir():
                raise SystemExit(f"Clone {case.repository} from GitHub into {args.clones}")
            work.append((source, case))
    with serve(2, 600, None) as client, ThreadPoolExecutor(2) as pool:
        report(list(pool.map(lambda item: run(client, item[0], item[1], args), work)))


main()
