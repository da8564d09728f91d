"""What the fit chooses, and from which evidence."""

import pytest

from harness import fit_of, layer, passed

TOKENS, IMAGE = [2, 4, 8], [2, 3, 4, 4]
HEADS = "x.unflatten(-1, (self.h, -1))"

# The source, and the constructor's and the call's arguments that are right for it.
CASES = {
    "sizes override defaults, and options keep them": (
        layer(
            "return self.fc(x)",
            "self.fc = nn.Linear(dim, hidden_dim, bias)",
            parameters="dim=512, num_heads=8, dim_head=64, hidden_dim=99, max_len=5, bias=False, eps=3.0",
        ),
        {"dim": "8", "num_heads": "2", "dim_head": "4", "hidden_dim": "32", "max_len": "64"},
        {"x": TOKENS},
    ),
    "use as a width and as its divisor": (
        layer(
            "return self.fc(x) * self.k",
            "self.fc, self.k = nn.Linear(a, a), a // b",
            parameters="a=384, b=6",
        ),
        {"a": "8", "b": "2"},
        {"x": TOKENS},
    ),
    "names at the call site": (
        layer(f"return {HEADS}", "self.h = u", parameters="u=6")
        + "def make(num_heads):\n    return Layer(num_heads)\n",
        {"u": "2"},
        {"x": TOKENS},
    ),
    "a literal at the call site": (
        layer("return self.f(x)", "self.f = getattr(torch, kind)", parameters="kind")
        + "def make():\n    return Layer('erf')\n",
        {"kind": "'erf'"},
        {"x": TOKENS},
    ),
    "an axis is no width": (
        layer("return x.softmax(dim=self.dim)", "self.dim = dim", parameters="dim=1"),
        {},
        {"x": TOKENS},
    ),
    "a flag is turned over if nothing runs at its default": (
        layer(
            "return self.fc(x)",
            "self.fc = nn.Linear(dim, dim, colour=1) if coloured else nn.Linear(dim, dim)",
            parameters="dim, coloured=True",
        ),
        {"dim": "8", "coloured": "False"},
        {"x": TOKENS},
    ),
    "a layer that has a fallback keeps it": (
        layer(
            "return self.norm(x)",
            "self.norm = (norm_layer or nn.BatchNorm3d)(dim)",
            parameters="dim, norm_layer=None",
        ),
        {"dim": "3"},
        {"x": [2, 3, 2, 4, 4]},
    ),
    "a config with a private name": (
        layer(
            "return self.fc(x)",
            "self.fc = nn.Linear(__C.HIDDEN_SIZE, __C.HIDDEN_SIZE)",
            parameters="__C",
        ),
        {"_Layer__C": "Config(HIDDEN_SIZE=8)"},
        {"x": TOKENS},
    ),
    "one item, if it takes no more": (
        layer(
            "return torch.cat([self.token, x.mT.mT], 1) @ self.token[0, 0]",
            "self.token = nn.Parameter(torch.ones(1, 1, dim))",
        ),
        {"dim": "8"},
        {"x": [1, 4, 8]},
    ),
    "a name that a library looks up": (
        layer("return self.f(x)", "self.f = getattr(nn, kind)()", parameters="kind"),
        {"kind": "'ReLU'"},
        {"x": TOKENS},
    ),
    "a name that must be in a table": (
        layer("return x * self.k", "assert size in KNOWN\nself.k = len(size)", parameters="size")
        + "KNOWN = ['tiny', 'huge']\n",
        {"size": "'tiny'"},
        {"x": TOKENS},
    ),
    "a list of lists, if an error asks for one": (
        layer("return x * self.k", "self.k = [sum(r[:3]) + r[2] for r in rs][0]", parameters="rs"),
        {"rs": "[[1, 3, 5]] * 2"},
        {"x": TOKENS},
    ),
    "an option for which it returns something": (
        layer(
            "if self.task.startswith('re'):\n    return x * 2\nreturn None",
            "self.task = task\nassert task in ('none', 'regression')",
            parameters="task",
        ),
        {"task": "'regression'"},
        {"x": TOKENS},
    ),
    "an image by its name": (
        layer("return images * 2", call="images"),
        {"dim": "3"},
        {"images": IMAGE},
    ),
    "a list that the call takes items from": (
        layer("return x + skips.pop()", call="x, skips"),
        {"dim": "8"},
        {"x": TOKENS, "skips": (TOKENS,) * 3},
    ),
    "integers at the input's shape, where a table is looked up": (
        layer(
            "return x + self.t(marks.long()[:, :, 3])", "self.t = nn.Embedding(4, dim)", "x, marks"
        ),
        {"dim": "8"},
        {"x": TOKENS, "marks": TOKENS},
    ),
    "nested config": (
        layer(
            f"return self.fc({HEADS})",
            "self.h = cfg.model['n_head']\nself.fc = nn.Linear(cfg.d_model // self.h, getattr(cfg, 'k', 5))",
            parameters="cfg",
        ),
        {"cfg": "Config(model=Config(n_head=2), d_model=8)"},
        {"x": TOKENS},
    ),
    "config field that only running shows": (
        layer(
            "return self.fc(x)",
            "self.fc = nn.Linear(getattr(config, 'n_' + 'embd'), 3)",
            parameters="config",
        ),
        {"config": "Config(n_embd=8)"},
        {"x": TOKENS},
    ),
    "dataclass": (
        layer(
            "return self.fc(x)",
            "self.fc = nn.Linear(s.width, s.width, s.bias)",
            parameters="s: 'S'",
        )
        + "import dataclasses\n@dataclasses.dataclass\nclass S:\n    width: int = 768\n    bias: bool = False\n",
        {"s": "S(width=8)"},
        {"x": TOKENS},
    ),
    "inherited parameters": (
        layer("pass").split("class")[0]
        + "class Layer(nn.Linear):\n    def __init__(self, dim, **kw):\n        super().__init__(dim, **kw)\n",
        {"dim": "8", "out_features": "8"},
        {"input": TOKENS},
    ),
    "grid scalars": (
        layer("return x.view(-1, H, W, 8) + x.shape[1] % (H * W)", call="x, H, W"),
        {"dim": "8"},
        {"x": TOKENS, "H": "2", "W": "2"},
    ),
    "grid scalars and a class token": (
        layer("assert x.shape[1] == H * W + 1\nreturn x", call="x, H, W"),
        {"dim": "8"},
        {"x": TOKENS, "H": "1", "W": "3"},
    ),
    "a mask is None if that runs": (
        layer("return x if mask is None else -x", call="x, mask"),
        {"dim": "8"},
        {"x": TOKENS, "mask": "None"},
    ),
    "a mask that is needed": (
        layer("return x.masked_fill(mask.unsqueeze(-1), 0)", call="x, mask"),
        {"dim": "8"},
        {"x": TOKENS, "mask": [2, 4]},
    ),
    "a mask is reshaped before the input is": (
        layer("return (x @ x.mT).masked_fill(~mask, 0)", call="x, mask"),
        {"dim": "8"},
        {"x": TOKENS, "mask": [4, 4]},
    ),
    "a state beside a sequence, time first": (
        layer(
            "return torch.bmm(self.fc(query).unsqueeze(1), memory.permute(1, 2, 0))",
            "self.fc = nn.Linear(dim, dim)",
            call="query, memory",
        ),
        {"dim": "8"},
        {"query": [4, 8], "memory": TOKENS},
    ),
    "a bias on the scores is no reason to drop the sequence": (
        layer("return (x @ x.mT + alibi).softmax(-1)", call="x, alibi"),
        {"dim": "8"},
        {"x": TOKENS, "alibi": [2, 4, 4]},
    ),
    "token ids": (
        layer(
            "return self.table(x)", "self.table = nn.Embedding(vocab, dim)", parameters="vocab, dim"
        ),
        {"vocab": "64", "dim": "8"},
        {"x": [4, 8]},
    ),
    "rotary table": (
        layer(
            "return torch.view_as_complex(x.view(*x.shape[:2], 2, -1, 2)) * freqs_cis[:, None]",
            call="x, freqs_cis",
        ),
        {"dim": "8"},
        {"x": TOKENS, "freqs_cis": [4, 2]},
    ),
    "channels first": (
        layer("return self.conv(x)", "self.conv = nn.Conv1d(dim, dim, 1)"),
        {"dim": "4"},
        {"x": TOKENS},
    ),
    "channels last": (
        layer("b, h, w, c = x.shape\nreturn self.fc(x)", "self.fc = nn.Linear(dim, dim)"),
        {"dim": "4"},
        {"x": IMAGE},
    ),
    "None that is really required": (
        layer(
            "return self.fc(x + y)",
            "self.fc = nn.Linear(dim, 3)",
            call="x, y=None",
            parameters="dim=None",
        ),
        {"dim": "8"},
        {"x": TOKENS, "y": TOKENS},
    ),
    "oversized default": (
        layer(
            "return x.unflatten(1, (-1, self.w))",
            "self.w = window_size",
            parameters="window_size=7",
        ),
        {"window_size": "2"},
        {"x": TOKENS},
    ),
    "width fixed by a global": (
        layer("return self.fc(x)", "self.fc = nn.Linear(WIDTH, 3)", parameters="")
        + "WIDTH = 384\n",
        {},
        {"x": [2, 4, 384]},
    ),
    "no convolution without its batch axis": (
        layer(
            "return self.fc(self.conv(x))",
            "self.conv, self.fc = nn.Conv2d(c, c, 1), nn.LazyLinear(3)",
            parameters="c",
        ),
        {"c": "3"},
        {"x": IMAGE},
    ),
    "no broadcasting by accident": (
        layer("return x * self.gain", "self.gain = nn.Parameter(torch.ones(1, dim, 1, 1))"),
        {"dim": "3"},
        {"x": IMAGE},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fit(server, case):
    source, init, call = CASES[case]
    member = server.one(source)
    assert member["outcome"] == "OUTCOME_COMPARED", member["failure"]
    assert (passed(member), passed(member, "call")) == (init, call)


def test_failed_attempts_leave_no_trace_in_the_recorded_run(server):
    source = layer(
        "torch.calls = getattr(torch, 'calls', 0) + 1\nassert x.dim() == 2\nreturn x * 0 + torch.calls"
    )
    assert server.one(source)["output"]["values"][0] == 1


def test_a_failure_says_what_was_tried(server):
    failure = server.one(layer("raise ValueError(x.dim())"))["failure"]
    assert failure["attempts"] > 3 and failure["tried"][:2] == ["[2, 4, 8]: 3", "[2, 3, 4, 4]: 4"]
    assert (failure["stage"], failure["location"]["text"]) == (
        "STAGE_CALL",
        "raise ValueError(x.dim())",
    )


def test_the_fit_constructs_once_for_calls_that_leave_nothing_behind(server):
    source = layer(
        "raise ValueError(f'{max(map(made.count, made))} times')",
        "made.append(repr(dim))",
        call="x, y",
    )
    failure = server.one(source + "made = []\n")["failure"]
    assert failure["attempts"] > 20
    assert failure["message"] == "1 times"


@pytest.mark.parametrize(
    "holder", ["self", "types.SimpleNamespace()", "type('Slim', (), {'__slots__': ['ranks']})()"]
)
def test_what_a_failed_call_leaves_behind_does_not_spoil_the_fit(server, holder):
    source = layer(
        """
        self.held[0].ranks.append(x.dim())
        assert set(self.held[0].ranks) == {4}
        return x * 2
        """,
        f"self.held = [{holder}]\nself.held[0].ranks = []",
        parameters="scale=1",
    )
    assert len(fit_of(server.one(source + "import types\n"))[1]["x"]) == 4


def test_a_value_of_the_wrong_kind_is_not_tried_with_every_other_change(server):
    source = layer(
        "return self.fc(x) + torch.ones(-1)",
        "self.fc = nn.Conv2d(dim, hidden, 1)",
        parameters="dim, hidden, heads, depth",
    )
    assert server.one(source)["failure"]["attempts"] < 350


def test_attempts_that_make_huge_arrays_end_the_search_sooner(server):
    def attempts(table):
        forward = f"table = {table}\nreturn self.fc(x) + torch.ones(-1)"
        init = "self.fc, self.table = nn.Linear(dim, hidden), torch.empty(20_000_000)"
        return server.one(layer(forward, init, parameters="dim, hidden"))["failure"]["attempts"]

    assert attempts("torch.empty(20_000_000)") < attempts("self.table[None]") / 3


def test_a_tree_of_layers_that_outgrows_every_model_is_given_up(server):
    source = layer(
        "return self.right(self.left(x))",
        "below = (Layer(dim, span - 1) if span > 1 else nn.Linear(dim, dim) for _ in range(2))\n"
        "self.left, self.right = below",
        parameters="dim, span=30",
    )
    member = server.one(source.replace("span=30", "span").replace("span > 1", "span > -30"))
    assert "over 4,000 tensors" in member["failure"]["message"]


def test_an_error_that_names_no_size_rules_out_no_shape(server):
    source = layer(
        "cos, sin = rope\n"
        "assert cos.shape == (*x.shape[:2], x.shape[2] // self.heads // 2), 'cos: head_dim // 2'\n"
        "return x * cos.sum() * sin.sum()",
        "self.heads = heads",
        "x, rope",
        "heads",
    )
    assert fit_of(server.one(source))[1]["rope"] == ([2, 4, 2], [2, 4, 2])


def test_a_config_has_the_class_that_a_base_in_another_file_requires(server):
    base = """
from torch import nn
class Settings:
    def __init__(self, dim=512):
        self.dim = dim
class Base(nn.Module):
    def __init__(self, config):
        super().__init__()
        assert isinstance(config, Settings)
"""
    heir = layer("return self.fc(x)", "self.fc = nn.Linear(config.dim, 2)", parameters="config")
    heir = heir.replace("class Layer(nn.Module)", "from base import Base\nclass Layer(Base)")
    files = {"base.py": base, "model.py": heir.replace("__init__()", "__init__(config)")}
    [member] = server.examine(files).values()
    assert fit_of(member)[0]["config"].endswith("Settings(dim=8)")


def test_a_static_forward_gets_all_its_arguments(server):
    source = layer("return x * y").replace(
        "def forward(self, x)", "@staticmethod\n    def forward(x, y)"
    )
    assert list(fit_of(server.one(source))[1]) == ["x", "y"]


def test_the_fit_does_not_hoard_instances_with_large_buffers(server):
    source = layer(
        "assert x.dim() == 5\nreturn x * self.table[0]",
        "self.register_buffer('table', torch.empty(150_000_000))\nself.table[0] = dim * depth",
        parameters="dim, depth",
    )
    assert len(passed(server.one(source), "call")["x"]) == 5


def test_a_fit_does_not_rest_on_what_an_earlier_call_hid_in_a_closure(server):
    source = layer(
        "assert x.dim() == 5 or self.count() > 0\nreturn x * 2",
        "self.count = itertools.count().__next__",
        parameters="scale=1",
    )
    assert len(fit_of(server.one(source + "import itertools\n"))[1]["x"]) == 5
