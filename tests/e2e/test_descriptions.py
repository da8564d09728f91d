"""Each family says what it is, and which others are near."""

import json

import pytest

from attention import PACKED, changed
from harness import layer, write
from test_layouts import BY_HEAD, windowed

UNBIASED = changed(
    PACKED, "3 * dim), nn.Linear(dim, dim)", "3 * dim, False), nn.Linear(dim, dim, False)"
)
BY_WIDTH = changed(UNBIASED, "q.size(-1)", "x.size(-1)")
PRE_NORM = changed(PACKED, "self.qkv(x)", "self.qkv(F.layer_norm(x, x.shape[-1:]))")
ODD = layer("return self.fc(F.elu(self.fc(x))).cumsum(1)", "self.fc = nn.Linear(dim, dim)")


def line_of(source, text):
    return next(n for n, line in enumerate(source.splitlines(), 1) if text in line)


DESCRIPTIONS = {
    "a reference": (BY_HEAD, "multi-head self-attention"),
    "another scale": (
        BY_WIDTH,
        "multi-head self-attention without biases, scaled by the model's width "
        f"(model.py:{line_of(BY_WIDTH, 'sqrt')})",
    ),
    "no scale, in another layout": (
        changed(BY_HEAD, "scores / math.sqrt(q.size(-1))", "scores"),
        f"multi-head self-attention, unscaled (model.py:{line_of(BY_HEAD, 'softmax')})",
    ),
    "a further step": (
        PRE_NORM,
        f"multi-head self-attention, after layer norm without a bias "
        f"(model.py:{line_of(PRE_NORM, 'layer_norm')})",
    ),
    "a residual": (
        changed(PACKED, "return self.out", "return x + self.out"),
        "multi-head self-attention, with a residual",
    ),
    "only other sizes show it": (
        changed(PACKED, "math.sqrt(q.size(-1))", "self.heads"),
        "multi-head self-attention, except on other sizes",
    ),
    "a dependence on position is not called rotary": (
        changed(PACKED, "scores.softmax", "(scores - torch.arange(x.size(1))).softmax"),
        "multi-head self-attention, depending on position",
    ),
    "a buffer is no bias": (
        layer(
            "return F.layer_norm(x, x.shape[-1:], self.gamma, self.beta)",
            "self.gamma = nn.Parameter(torch.ones(dim))\nself.register_buffer('beta', torch.zeros(dim))",
        ),
        "LayerNorm without bias (eps 1e-5), with a saved buffer (model.py:11)",
    ),
    "no reference is near": (
        ODD,
        "a linear layer, then ELU, then a linear layer, then a cumulative sum "
        f"(model.py:{line_of(ODD, 'cumsum')}); causal",
    ),
}


@pytest.mark.parametrize("case", DESCRIPTIONS)
def test_description(server, case):
    source, description = DESCRIPTIONS[case]
    assert server.one(source)["description"] == description


PLAIN = {"causal": False, "window": 0, "depends_on_position": False, "residual": False}
TRAITS = {
    "attention": (PACKED, {"weight_count": "288", "bias_count": "32"}),
    "a sliding window": (windowed("window_size", 512), {"causal": True, "window": 4}),
    "a convolution": (
        layer("return self.conv(x.mT).mT", "self.conv = nn.Conv1d(dim, dim, 3, padding=1)"),
        {"window": 3, "depends_on_position": True},
    ),
    "added positions": (
        layer("return x + torch.arange(x.size(1))[:, None].sin()"),
        {"depends_on_position": True, "weight_count": "0"},
    ),
    "a residual under a norm": (
        layer(
            "return self.norm(x + self.fc(x).tanh())",
            "self.fc, self.norm = nn.Linear(dim, dim), nn.LayerNorm(dim)",
        ),
        {"residual": True},
    ),
    "a gate is no residual": (
        layer("return x * self.fc(x).sigmoid()", "self.fc = nn.Linear(dim, dim)"),
        {},
    ),
}


@pytest.mark.parametrize("case", TRAITS)
def test_traits(server, case):
    source, traits = TRAITS[case]
    found = server.one(source)["traits"]
    assert {name: found[name] for name in PLAIN | traits} == PLAIN | traits


def families_of(server, name, sources):
    files = {f"{i}.py": source.replace("Layer(", f"{name}(") for i, source in enumerate(sources)}
    done = server.client("submit", server.checkout(files), "--name", name, "--format=json")
    return json.loads(done.stdout)["buckets"][0]["families"]


def test_with_no_reference_near_a_family_is_held_against_the_largest(server):
    twin, other = ODD.replace("self.fc", "self.layer"), changed(ODD, "F.elu", "F.softplus")
    largest, variant = families_of(server, "Odd", [ODD, twin, other])
    assert "nearest" not in largest
    assert variant["nearest"]["family"] == largest["id"]
    assert variant["nearest"]["differences"] == [
        f"with softplus (2.py:{line_of(other, 'softplus')})",
        "without ELU",
    ]


def test_match_gives_the_nearest_families_in_their_true_order(server, tmp_path):
    sources = [UNBIASED, PRE_NORM, ODD]
    ids = {f["description"]: f["id"] for f in families_of(server, "Neighbour", sources)}
    own = changed(UNBIASED, "return self.out(merged)", "return self.out(merged).clamp(-20, 20)")
    write(tmp_path, {"own.py": own})
    done = server.client("match", "own.py:Layer", "--format=json")
    nearest = json.loads(done.stdout)["nearest"]
    assert nearest[0]["reference"] == "multi-head self-attention without biases"
    assert nearest[1]["family"] == ids["multi-head self-attention without biases"]
    assert "except on extreme scales" in " ".join(nearest[1]["differences"])
    assert 0 < nearest[1]["distance"] < 0.1
    assert [near["distance"] for near in nearest] == sorted(near["distance"] for near in nearest)


COMMON = {
    "LayerScale": "from timm.layers import LayerScale as Base",
    "feed-forward block with GELU (erf)": "from timm.layers import Mlp as Base",
    "causal rotary grouped-query self-attention with one group, without biases": """
import torch
class Base(nn.Module):
    def __init__(self, dim, heads):
        super().__init__()
        self.size = dim // heads
        self.qkv, self.out = nn.Linear(dim, dim + 2 * self.size, False), nn.Linear(dim, dim, False)
    def forward(self, x):
        parts = self.qkv(x).unflatten(-1, (-1, self.size)).transpose(1, 2)
        angles = torch.outer(torch.arange(x.size(1)), 1e4 ** -(torch.arange(0, self.size, 2) / self.size))
        pairs = torch.view_as_complex(parts.unflatten(-1, (-1, 2)).contiguous())
        turned = torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)
        mixed = nn.functional.scaled_dot_product_attention(
            turned[:, 2:], turned[:, :1], parts[:, 1:2], is_causal=True, enable_gqa=True
        )
        return self.out(mixed.transpose(1, 2).flatten(2))
""",
}


@pytest.mark.parametrize("name", COMMON)
def test_a_common_layer_is_known(server, name):
    source = f"from torch import nn\n{COMMON[name]}\nclass Layer(Base):\n    pass\n"
    assert server.one(source)["reference"] == name


def test_a_description_has_the_lines_of_a_copy_that_holds_the_member(server):
    source = ODD.replace("Layer(", "Moved(")
    line = line_of(source, "cumsum")
    first = server.submit({"secret.py": source}, "Moved")
    [member] = server.results(first)
    assert f"(secret.py:{line})" in member.description
    copy = server.examine({"copy.py": "# A comment.\n" + source}, "Moved")["copy.py"]
    server.client("admin", "delete", first)
    [family] = json.loads(server.client("show", "Moved", "--format=json").stdout)["buckets"][0][
        "families"
    ]
    assert (family["member_ids"], "secret" in json.dumps(family)) == ([copy["id"]], False)
    assert f"(copy.py:{line + 1})" in family["description"]
