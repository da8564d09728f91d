"""Scans, fits and plans in the test's own process, with a host in place of the worker's C++."""

import atexit
import contextlib
import hashlib
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[2] / "server/worker/python"))
from census_worker import reuse
from census_worker.arguments import Arguments, arrays_in
from census_worker.comparison import lines, plan_archive, realise
from census_worker.failures import Refusal
from census_worker.host import Host
from census_worker.scan.scanner import scan
from census_worker.source import SourceSubject

__all__ = ["Arguments", "Refusal", "Side", "lines", "plan_archive", "realise", "reuse"]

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
    repository = {"name": "tested", "files": listed, "declarations": list(declarations)}
    request = {"repositories": [repository], "names": names, "all": not names}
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
        instance = self.subject.construct(arguments[0], False, False)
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
