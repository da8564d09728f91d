"""The method as docs/reference/method.md gives it, against the service."""

import json
import random
import re

import numpy as np
import pytest
import torch

from harness import CHECKOUT, code, layer, members_of

DOCUMENTED = {}
for block in re.findall(
    r"```python\n(.*?)```", (CHECKOUT / "docs/reference/method.md").read_text(), re.DOTALL
):
    exec(block, DOCUMENTED)


def shared(value):
    shape, dtype = value["array"]["shape"], value["array"]["dtype"]
    kind = 2 if dtype == "bool" else 1 if "int" in dtype else 0
    return torch.from_numpy(DOCUMENTED["shared_input"](shape, kind)).to(getattr(torch, dtype))


def recompute(source, name, member):
    namespace = {"__name__": __name__}
    exec(source, namespace)

    def values(part):
        return {
            a["name"]: shared(a["value"])
            if "array" in a["value"]
            else eval(a["value"]["python"], namespace)
            for a in member["arguments"][part]
        }

    torch.set_num_threads(1)
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002
    random.seed(0)
    module = namespace[name](**values("init")).eval()
    with torch.no_grad():
        return DOCUMENTED["digest"](module(**values("call")))


def test_plain_pytorch_gives_the_digests_of_the_examples(server):
    examples = CHECKOUT / "examples/attention"
    report = json.loads(
        server.client("submit", examples, "--name=Attention", "--format=json").stdout
    )
    assert (report["summary"]["implementation_count"], len(report["buckets"])) == (12, 4)
    for member in members_of(report):
        source = (examples / member["sources"][0]["path"]).read_text()
        assert recompute(source, "Attention", member) == member["output"]["digest"]


def test_plain_pytorch_agrees_on_every_kind_of_input_and_structure(server):
    source = layer(
        "return {'z': (x * self.scale, None, 3), 'a': [ids + 1, mask, x.log(), torch.fft.fft(x)]}",
        init="import random, numpy\nself.scale = random.random() + numpy.random.rand()",
        call="x, ids, mask",
    )
    config = """[[implementation]]
        symbol = "Layer"
        call.x = { shape = [3, 5], dtype = "float64" }
        call.ids = { shape = [4, 8], dtype = "int32" }
        call.mask = { shape = [2, 4, 8], dtype = "bool" }"""
    member = server.examine({"m.py": source, "census.toml": config})["m.py"]
    assert member["bucket"] == "2/float/float64[3,5],2/int/int32,3/bool/bool"
    assert recompute(source, "Layer", member) == member["output"]["digest"]


def test_each_argument_gets_its_own_copy_of_one_input(server):
    member = server.one(layer("q.add_(1)\nreturn q - k", call="q, k"))
    assert member["output"]["values"] == pytest.approx([1] * 8, abs=1e-6)


def test_the_code_sha_covers_what_is_needed_and_nothing_else(server):
    helper = "def act(x):\n    return torch.tanh(x) * SCALE\n"
    user = "class Layer(nn.Module):\n    def forward(self, x):\n        return act(x)\n"
    base = code(f"SCALE = 2\n{helper}{user}")
    same = {
        "base.py": base,
        "comments.py": base.replace("(x):\n", '(x):  # why\n    """What."""\n\n'),
        "layout.py": base.replace("act(x)\n", "act(\n  x,\n)\n").replace("\n", "\r\n"),
        "reordered.py": code(f"import json\n{user}{helper}SCALE = 2\nUNUSED = 1\n"),
        "moved/model.py": code(f"from .ops import act\n{user}"),
    }
    different = {
        "constant.py": base.replace("= 2", "= 3"),
        "helper.py": base.replace("tanh", "sin"),
    }
    found = server.examine(same | different | {"moved/ops.py": code(f"SCALE = 2\n{helper}")})
    assert len({found[path]["id"] for path in same}) == 1
    assert len(found["base.py"]["sources"]) == len(same)
    assert len({member["code_sha"] for member in found.values()}) == 3


def test_an_object_beside_an_array_counts_in_the_probes_and_not_in_the_digest(server):
    box = "from types import SimpleNamespace as Box\n"
    files = {f"{f}.py": box + layer(f"return x, Box(y=x.{f}())") for f in ("sin", "cos")}
    a, b = server.examine(files).values()
    assert a["output"]["digest"] == b["output"]["digest"]
    assert a["probes"][0]["full_digest"] != b["probes"][0]["full_digest"]
