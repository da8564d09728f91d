"""Repositories as their authors left them. Each must compute tanh(x), in its own roundabout way."""

import importlib.util
import json

import pytest

from harness import code, layer

ACT = code("def act(x):\n    return x.tanh()\n")
CLASS = "class Layer(nn.Module):\n    def forward(self, x):\n        return act(x)\n"


def model(before, after=""):
    return code(before) + "\n" + CLASS + after


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


REPOSITORIES = {
    "relative import, past a package that can't be imported": {
        "net/__init__.py": "import lab_only\nraise SystemExit",
        "net/ops.py": ACT,
        "net/layers/m.py": model("from ..ops import act"),
    },
    "re-export through a star": {
        "lib/__init__.py": "from .ops import *\nfrom .broken import *",
        "lib/ops.py": ACT + "__all__ = ['act']",
        "lib/broken.py": "print 'old'",
        "m.py": model("from lib import act"),
    },
    "module attribute": {"a/b/ops.py": ACT, "m.py": model("import a.b.ops\nact = a.b.ops.act")},
    "import inside a function": {
        "ops.py": ACT,
        "m.py": model(
            "def act(x):\n    import lab_only\n    from ops import act\n    return act(x)"
        ),
    },
    "root in a subfolder": {
        "src/lib/ops.py": ACT,
        "scripts/m.py": model("from lib.ops import act"),
    },
    "the nearer of two modules": {
        "ops.py": ACT.replace("tanh", "sin"),
        "v2/ops.py": ACT,
        "v2/m.py": model("from ops import act"),
    },
    "named like the standard library": {
        "code/ops.py": ACT,
        "code/m.py": model("from code.ops import act"),
    },
    "a neighbour doesn't hide the standard library": {
        "p/__init__.py": "",
        "p/math.py": "pi = 0",
        "p/m.py": model("act = lambda x: x.tanh() * round(math.pi - 2)"),
    },
    "cycle": {
        "ops.py": code("from m import SCALE\ndef act(x):\n    return x.tanh() * SCALE"),
        "m.py": model("from ops import act\nSCALE = 1"),
    },
    "table filled later": {
        "m.py": model("T = {}\nact = lambda x: T['a'](x)", "T.update(b=1)\nT['a'] = torch.tanh")
    },
    "table filled by a decorator": {
        "m.py": model(
            "T = {}\ndef register(f):\n    T[f.__name__] = f\n    return f\nact = lambda x: T['t'](x)",
            "@register\ndef t(x):\n    return x.tanh()",
        )
    },
    "table filled by its importer": {
        "tables.py": "T = {}\ndef act(x):\n    return T['a'](x)",
        "m.py": model("from tables import T, act\nT['a'] = torch.tanh"),
    },
    "global set by a call": {
        "m.py": model("act = None\ndef setup(f):\n    global act\n    act = f", "setup(torch.tanh)")
    },
    "global set in the main block": {
        "m.py": model("", "if __name__ == '__main__':\n    act = torch.tanh\n    exit(1)")
    },
    "settings from a parser": {
        "m.py": model(
            "import argparse\np = argparse.ArgumentParser()\np.add_argument('data')\n"
            "p.add_argument('--f', default='tanh')\nargs = p.parse_args()\nact = getattr(torch, args.f)"
        )
    },
    "script around it": {
        "m.py": model(
            "act = torch.tanh\ndata = open('missing')",
            "Layer = Layer()\nwhile True:\n    Layer(data)",
        )
    },
    "method set by setattr": {
        "m.py": model("act = torch.sin", "setattr(Layer, 'forward', lambda self, x: x.tanh())")
    },
    "upper-case extension": {"M.IPYNB": notebook(ACT, CLASS)},
    "backend by try": {
        "fast.py": "import lab_only\ndef act(x):\n    return lab_only.f(x)",
        "m.py": model("try:\n    from fast import act\nexcept ImportError:\n    act = torch.tanh"),
    },
    "backend by if": {
        "m.py": model("if hasattr(F, 'nothing'):\n    act = F.nothing\nelse:\n    act = torch.tanh")
    },
    "missing package in a table, a default and an annotation": {
        "m.py": model(
            "import lab\nT = {'a': lab.f, 'b': torch.tanh}\ndef act(x: lab.T[1], g=lab.g):\n    return T['b'](x)"
        )
    },
    "scripted helper": {"m.py": model("@torch.jit.script\ndef act(x):\n    return x.tanh()")},
    "notebook": {
        "m.ipynb": notebook(
            "%pip install x\n!ls\n" + ACT, "%%bash\necho 'a", "oops(", CLASS, "Layer()(data)"
        )
    },
    "latin-1": {
        "m.py": ("# coding: latin-1\n" + model("act = {'é': torch.tanh}['\\xe9']")).encode(
            "latin-1"
        )
    },
    "BOM and CRLF": {"m.py": (ACT + CLASS).replace("\n", "\r\n").encode("utf-8-sig")},
    "old Mac line ends and a form feed": {"m.py": (ACT + "\f\n" + CLASS).replace("\n", "\r")},
    "old Mac line ends and no coding comment": {
        "m.py": ("# A layer.\nOPTIONS = dict(encoding=None)\n" + ACT + CLASS).replace("\n", "\r")
    },
    "statements on one line": {"m.py": model("é = 1; act = torch.tanh; exit()\nif é: act = act")},
}

ADAPTED = {
    "dropped the decorator `@lab.MODELS.register_module`": model(
        "from lab import MODELS\nact = torch.tanh"
    ).replace("class ", "@MODELS.register_module()\nclass "),
    "`numpy.float`": model("import numpy as np\nact = lambda x: x.tanh() * np.float(1)"),
    "`yaml.load`": model("import yaml\nact = lambda x: x.tanh() * yaml.load('gain: 1')['gain']"),
    "`torch._six`": model("from torch._six import inf\nact = lambda x: x.tanh().clamp(max=inf)"),
    "`torchvision.models.resnet.model_urls`": model(
        "from torchvision.models.resnet import model_urls\n"
        "act = lambda x: x.tanh() * model_urls['resnet50'].endswith('resnet50-0676ba61.pth')"
    ),
    "`timm.models.layers.helpers`": model(
        "from timm.models.layers.helpers import to_2tuple\nact = lambda x: to_2tuple(1)[0] * x.tanh()"
    ),
    "hard-coded CUDA placement": model(
        "def act(x, on='cuda'):\n    'Doc.'\n    return x.to(on).tanh()"
    ),
    "moved hard-coded CUDA": model(
        "def act(x, one=torch.ones(1).cuda()):\n    return x.tanh() * one"
    ),
    "CUDA placement to the": model(
        "def one():\n    return torch.ones(1, device='cuda')\n"
        "def act(x):\n    with torch.device('meta'):\n        one()\n"
        "    return x.tanh() * torch.ones(1) * one()"
    ),
    "CUDA placement": model(
        "ONE = torch.ones(1).cuda()\nact = lambda x: x.to('cuda:1').tanh() * ONE * torch.ones(1, device=0)"
    ),
}
if not importlib.util.find_spec("timm"):
    # The CUDA environment has neither.
    del ADAPTED["`timm.models.layers.helpers`"], ADAPTED["`torchvision.models.resnet.model_urls`"]


@pytest.fixture(scope="module")
def tanh(server):
    return server.one(layer("return x.tanh()"))


@pytest.mark.parametrize("case", REPOSITORIES)
def test_loads(server, tanh, case):
    [member] = server.examine(REPOSITORIES[case]).values()
    assert (member["cluster_id"], member["family"]) == (tanh["cluster_id"], tanh["family"]), (
        member.get("failure")
    )


def test_a_function_that_names_a_gpu_and_never_runs_slows_no_operation(server):
    source = layer("assert not torch._C._len_torch_function_stack()\nreturn x.tanh()")
    source += "    def move(self):\n        return self.cuda()\n"
    assert server.one(source)["outcome"] == "OUTCOME_COMPARED"


@pytest.mark.parametrize("adaptation", ADAPTED)
def test_an_adaptation_is_shown(server, tanh, adaptation):
    member = server.one(ADAPTED[adaptation])
    assert member["cluster_id"] == tanh["cluster_id"], member.get("failure")
    assert adaptation in " ".join(member["adaptations"])


@pytest.mark.parametrize(
    "source",
    [
        model("from lab import act"),
        model("from lab import *"),
        model("import lab\nact = lambda x: x * lab.SCALE"),
        model("import lab\nact = lambda x: torch.add(x, lab.table)"),
        model("import lab\nact = lambda x: x if lab.MODE == 'a' else -x"),
        model("import lab\n@lab.quantized\ndef act(x):\n    return x"),
        model("import lab\nact = torch.tanh").replace("nn.Module", "lab.Module"),
    ],
)
def test_a_missing_package_never_yields_numbers(server, source):
    member = server.one(source)
    assert (member["outcome"], member["failure"]["missing_package"]) == (
        "OUTCOME_MISSING_DEPENDENCY",
        "lab",
    )


def test_a_file_that_does_not_parse_fails_what_needs_it(server):
    files = {
        "ops.py": "def act(x):\n    print 'old'",
        "m.py": model("from ops import act"),
        "n.py": ACT + CLASS,
    }
    found = server.examine(files)
    failure = found["m.py"]["failure"]
    assert (failure["exception"], failure["location"]["path"], failure["location"]["line"]) == (
        "SyntaxError",
        "ops.py",
        2,
    )
    assert found["n.py"]["outcome"] == "OUTCOME_COMPARED"


def test_a_class_whose_base_comes_round_a_cycle_of_stars_is_found(server):
    heir = "from models import Base\n" + CLASS.replace("nn.Module", "Base").replace("act(x)", "-x")
    files = {
        "models/__init__.py": "from .base import *\nfrom .heir import *\n",
        "models/base.py": code("class Base(nn.Module):\n    pass\n"),
        "models/heir.py": heir,
    }
    census = json.loads(
        server.client("submit", server.checkout(files), "--all", "--format=json").stdout
    )
    assert "models/heir.py" in json.dumps(census)
    assert server.examine(files)["models/heir.py"]["outcome"] == "OUTCOME_COMPARED"


def test_all_leaves_out_the_modules_of_another_framework(server):
    own = "class {}({}):\n    def forward(self, x):\n        return x\n"
    files = {
        "other.py": "from paddle.fluid import dygraph\n" + own.format("Other", "dygraph.Layer"),
        "wrapped.py": "from lacking import Base\n" + own.format("Wrapped", "Base"),
        "plain.py": layer("return x.tanh()"),
    }
    done = server.client("submit", server.checkout(files), "--all", "--format=json")
    assert {c["name"] for c in json.loads(done.stdout)["censuses"]} == {"Layer", "Wrapped"}
