"""Scans, fits and plans in the test's own process, with a host in place of the worker's C++."""

import atexit
import contextlib
import hashlib
import sys
import textwrap
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[2] / "server/worker/python"))
from census_worker import draws, reuse
from census_worker.arguments import Arguments, arrays_in
from census_worker.comparison import lines, plan_archive, realise
from census_worker.failures import Refusal
from census_worker.fit.provenance import Provenance
from census_worker.host import Host
from census_worker.scan.scanner import scan
from census_worker.source import SourceSubject

draws.install()

__all__ = [
    "Arguments",
    "Provenance",
    "Refusal",
    "Side",
    "lines",
    "plan_archive",
    "realise",
    "reuse",
]

# The last job must end before the interpreter does.
atexit.register(reuse.undo.close)

HEADER = "import math\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def array(shape, dtype):
    generator = torch.Generator().manual_seed(len(shape))
    if "int" in dtype or dtype == "bool":
        values = torch.randint(2 if dtype == "bool" else 4, tuple(shape), generator=generator)
        return values.to(getattr(torch, dtype))
    return torch.randn(tuple(shape), generator=generator, dtype=getattr(torch, dtype))


def found_in(files, names, declarations=()):
    """The implementations in the first file, and the host that serves the files."""
    contents = {hashlib.sha256(text.encode()).hexdigest(): text.encode() for text in files.values()}
    listed = [
        {"path": path, "sha256": hashlib.sha256(text.encode()).hexdigest(), "import_only": i > 0}
        for i, (path, text) in enumerate(files.items())
    ]
    sent = []
    host = Host(contents.__getitem__, sent.append, array, lambda: "cpu")
    repository = {"name": "tested", "coverage": "COVERAGE_UNSPECIFIED"}
    repository["files"] = [file | {"uncommitted": False} for file in listed]
    repository["declarations"] = list(declarations)
    request = {"repositories": [repository], "names": names, "aliases": [], "all": not names}
    scan(request | {"share": 0, "share_count": 1, "without_evidence": False}, host)
    return [message["found"] for message in sent], host


class Side:
    """One version of the class `symbol`. Loading another one ends the job of this one."""

    def __init__(self, source, symbol="Layer", files=None, **declared):
        reuse.undo.close()
        declaration = {"path": "", "symbol": symbol, "census": "", "skip_fit": False} | declared
        files = {"a.py": HEADER + source} | (files or {})
        [self.implementation], host = found_in(files, [symbol], [declaration])
        self.subject = SourceSubject(self.implementation, host)

    def fit(self):
        try:
            return self.subject.fit()
        except Refusal as refusal:
            return refusal.answer["arguments"]

    def plan(self, arguments=None, **request):
        return self.subject.plan(request, arguments or self.fit())

    def run(self, probe, plan):
        """What each of the probe's calls returns, with the same weights for any version."""
        calls = realise(probe, plan["base"], plan.get("renamed", {}))
        arguments = [Arguments.from_json(call["arguments"]) for call in calls]
        self.subject.seed(0)
        instance = self.subject.construct(arguments[0], False, False, False)
        returned = []
        for call, own in zip(calls, arguments, strict=True):
            arrays = [array(a.shape, a.dtype) for a in arrays_in(own.call)]
            if probe["inputs"] == "INPUTS_PROBABILITIES":
                arrays = [a.sigmoid() if a.is_floating_point() else a for a in arrays]
            returned.append(instance.call(own, arrays, call["method"]))
        return returned

    def outputs(self, probe, plan):
        """All the returned arrays, or None if it raises."""
        with contextlib.suppress(Refusal):
            return [a for returned in self.run(probe, plan) for a in returned.arrays]
        return None


def layer(forward, init="", call="x", parameters="dim", more=""):
    def indented(text, depth):
        return textwrap.indent(textwrap.dedent(text).strip(), "    " * depth)

    return (
        f"class Layer(nn.Module):\n    def __init__(self, {parameters}):\n"
        f"        super().__init__()\n{indented(init, 2)}\n"
        f"    def forward(self, {call}):\n{indented(forward, 2)}\n{indented(more, 1)}\n"
    )


def passed(arguments, part="init"):
    """By name, each expression or shape that is passed."""
    given = (item for item in arguments[part] if item["origin"] != "ORIGIN_DEFAULT")
    return {a["name"]: a["value"].get("python") or a["value"]["array"]["shape"] for a in given}


def keys(plan):
    return [statement["key"] for statement in plan["statements"] if not statement["is_inert"]]


def names(plan):
    return [probe["name"] for probe in plan["probes"]]


def telling_probes(old, new):
    """The names of the probes, of either plan, on which two versions differ in evaluation mode."""
    first = Side(old).plan()
    second = Side(new).plan(first["base"], keep_base=True, known_statements=keys(first))
    probes = [*first["probes"], *(p for p in second["probes"] if p not in first["probes"])]
    probes = [p for p in probes if set(p["needs"]) <= set(first["features"])]
    results = []
    for source, plan in ((old, first), (new, second)):
        side = Side(source)
        results.append([side.outputs(probe, plan) for probe in probes])

    def agree(a, b):
        if a is None or b is None:
            return a is b
        pairs = zip(a, b, strict=True)
        return all(x.shape == y.shape and torch.allclose(x, y, 1e-4, 1e-5, True) for x, y in pairs)

    return [p["name"] for p, a, b in zip(probes, *results, strict=True) if not agree(a, b)]


def unrun_changes(old, new):
    """How many of the later version's new statements and arms no probe runs."""
    first, side = Side(old).plan(), Side(new)
    plan = side.plan(first["base"], keep_base=True, known_statements=keys(first))
    side.subject.promote()
    lines.start()
    for probe in plan["probes"]:
        side.outputs(probe, plan)
    ran = lines.take()["a.py"]
    changed = [s for s in plan["statements"] if s["key"] not in keys(first) and not s["is_inert"]]
    return sum(s.get("arm", s["location"]["line"]) not in ran for s in changed)
