"""Planning a comparison's probes from the code. These tests need no server."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

from planning import (
    Arguments,
    Refusal,
    Side,
    keys,
    layer,
    lines,
    names,
    passed,
    plan_archive,
    realise,
    reuse,
    telling_probes,
    unrun_changes,
)

ATTENTION = layer(
    """
    b, n, d = x.shape
    q, k, v = self.qkv(x).view(b, n, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
    scores = q @ k.mT
    if mask is not None:
        scores = scores.masked_fill(~mask[:, None, None], -torch.inf)
    return self.out((self.drop(scores.softmax(-1)) @ v).transpose(1, 2).reshape(b, n, d))
    """,
    """
    self.heads, self.drop = heads, nn.Dropout(dropout)
    self.qkv, self.out = nn.Linear(dim, 3 * dim), nn.Linear(dim, out_features)
    """,
    "x, mask=None",
    "dim, out_features, heads=8, dropout=0.1",
)


def test_no_two_sizes_of_the_base_are_equal_and_it_drops_nothing():
    base = Side(ATTENTION).plan()["base"]
    init, (batch, length, width) = passed(base), passed(base, "call")["x"]
    heads = int(init["heads"])
    sizes = [batch, length, width, heads, width // heads, int(init["out_features"])]
    assert len(set(sizes)) == len(sizes) and min(sizes) > 2
    assert init["dropout"] == "0.0"


@pytest.mark.parametrize("skip_fit", [False, True])
def test_declared_sizes_are_spread_too_and_still_probed(skip_fit):
    init = [
        {"name": name, "value": {"python": value}}
        for name, value in (("dim", "16"), ("out_features", "16"), ("heads", "2"))
    ]
    call = [{"name": "x", "value": {"array": {"shape": [2, 2, 16], "dtype": "float32"}}}]
    declared = {"init": init, "call": call}
    plan = Side(ATTENTION, arguments=declared, skip_fit=skip_fit).plan(skip_fit and declared)
    assert passed(plan["base"], "call")["x"] == (3, 11, 40)
    [own] = realise(plan["probes"][1], plan["base"], {})
    assert passed(own["arguments"]) == {"dim": "16", "out_features": "16", "heads": "2"}
    assert passed(own["arguments"], "call") == {"x": (2, 2, 16)}


def test_a_fit_that_runs_by_accident_gives_way_to_one_at_distinct_sizes():
    forward = """
    cos, sin = rotary
    q = x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
    return q * cos.unsqueeze(1) + q.flip(-1) * sin.unsqueeze(1)
    """
    side = Side(layer(forward, "self.heads = heads", "x, rotary", "heads"))
    plan = side.plan()
    assert plan["base"]["call"][1]["value"]["tuple"]["items"][0]["array"]["shape"] == (3, 11, 8)
    assert side.outputs(plan["probes"][1], plan) is not None


def test_invented_scalars_are_plausible_distinct_and_noted():
    source = layer(
        "return F.leaky_relu(x * self.a, self.b)",
        "self.a, self.b = gain, slope",
        parameters="gain, slope",
    )
    plan = Side(source).plan()
    gain, slope = (float(passed(plan["base"])[name]) for name in ("gain", "slope"))
    assert 0 < slope < 1 and gain not in (0, 1, 2, slope)
    assert f"`slope` has no default, so it was given {slope}." in plan["notes"]


def test_every_planned_probe_runs_and_has_its_own_name():
    side = Side(ATTENTION)
    plan = side.plan()
    assert 15 <= len(plan["probes"]) == len(set(names(plan))) <= 40
    assert [p["name"] for p in plan["probes"] if side.outputs(p, plan) is None] == []
    assert {need for p in plan["probes"] for need in p["needs"]} <= set(plan["features"])


def test_a_plan_is_the_same_in_another_process():
    source = layer(
        "return x * len(self.kinds)", "self.kinds = kinds", parameters="kinds={'a', 'b', 'c', 'd'}"
    )
    script = (
        f"from planning import Side\nprint(Side({source!r}).plan(), Side({ATTENTION!r}).plan())"
    )
    plans = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=Path(__file__).parent, env={"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(plans) == 1


CONFIGURED = """
from dataclasses import dataclass, field
@dataclass
class Settings:
    hidden_size: int = 768
    doubled: bool = False
    stages: list = field(default_factory=lambda: [1, 2])
""" + layer(
    "return self.fc(x) * (2 if self.config.doubled else 1)",
    "self.config, self.fc = config, nn.Linear(config.hidden_size, config.hidden_size)",
    parameters="config: Settings",
)
GROUPED = layer(
    """
    k = self.k(x).unflatten(-1, (self.groups, -1))
    return k.repeat_interleave(self.heads // self.groups, 2).flatten(2) * x
    """,
    """
    self.heads, self.groups = heads, kv_heads
    self.k = nn.Linear(dim, dim // heads * kv_heads)
    """,
    parameters="dim, heads, kv_heads",
)
PLACED = layer(
    "return self.b(self.a(x))",
    "self.a, self.b = nn.Linear(dim, dim), nn.Linear(dim, dim, device=device, dtype=dtype)",
    parameters="dim, device=None, dtype=None",
)
OWN_CACHE = """
class Memory:
    def __init__(self, batch_size, max_length, dim):
        self.keys, self.used = torch.zeros(batch_size, max_length, dim), 0
    def write(self, k):
        self.keys[:, self.used : self.used + k.shape[1]] = k
        self.used += k.shape[1]
        return self.keys[:, : self.used]
"""


def cached(block, call="cache=None"):
    """A layer that runs `block` on its keys if it is given a cache, and doesn't return that."""
    block = textwrap.indent(textwrap.dedent(block).strip(), "  ")
    forward = (
        f"b, n, d = x.shape\nk = x.tanh()\nif cache is not None:\n{block}\nreturn x @ k.mT @ k"
    )
    return layer(forward, call=f"x, {call}")


# A sound version, and the one place in which a faulty one differs.
FAULTS = {
    "batch times heads": (
        ATTENTION.replace("q @ k.mT", "q @ k.mT / (b * self.heads)"),
        "b * self",
        "b + self",
    ),
    "a branch that only a large ratio opens, and only under another norm": (
        layer(
            "return self.norm(self.expand(x))",
            """
            wide = 8 * round(dim * max(ratio, 1) / 8)
            self.expand, self.norm = nn.Identity(), nn.LayerNorm(dim) if normed else nn.Identity()
            if wide > 2 * dim:
                self.expand = nn.Sequential(nn.Linear(dim, wide), nn.Tanh())
            """,
            parameters="dim, ratio=1.0, normed=True",
        ),
        "nn.Tanh()",
        "nn.ReLU()",
    ),
    "a mask that is ignored": (ATTENTION, "mask is not None", "False"),
    "a mask that raises": (ATTENTION, "masked_fill", "masked_fil"),
    "an additive mask": (
        layer(
            "s = x @ x.mT\nreturn (s if mask is None else s + mask).softmax(-1)",
            call="x, mask=None",
        ),
        "s + mask",
        "s + mask.mT",
    ),
    "a config's flag": (CONFIGURED, "2 if", "3 if"),
    "grouped heads": (
        GROUPED,
        "repeat_interleave(self.heads // self.groups, 2)",
        "repeat(1, 1, self.heads // self.groups, 1)",
    ),
    "a choice": (
        layer(
            "match self.mode:\n  case 'max':\n    return x.amax(1)\nreturn x.mean(1)",
            "self.mode = mode",
            parameters="mode='mean'",
        ),
        "amax",
        "amin",
    ),
    "a dilation": (
        layer(
            "return self.conv(x)",
            "self.conv = nn.Conv2d(dim, dim, 3, padding=dilation, dilation=dilation)",
            parameters="dim, dilation=1",
        ),
        "padding=dilation",
        "padding=1",
    ),
    "a threshold": (
        layer(
            "return x * self.alpha if self.alpha >= 0 else x",
            "self.alpha = alpha",
            parameters="alpha=0.25",
        ),
        "else x",
        "else -x",
    ),
    "a long window": (layer("return x[:, -1024:].cumsum(1)"), "1024", "1025"),
    "a table's limit": (
        layer(
            "return x + self.table[: x.shape[1]].clamp(max=280)",
            "self.table = torch.arange(max_len)[:, None]",
            parameters="max_len=5000",
        ),
        "280",
        "281",
    ),
    "a grid that isn't square": (layer("b, c, h, w = x.shape\nreturn x / h"), "x / h", "x / w"),
    "a context of another length": (
        layer(
            "c = x if context is None else context\nreturn x @ c.mT / c.shape[1]",
            call="x, context=None",
        ),
        "c.shape",
        "x.shape",
    ),
    "an ignored label": (
        layer("return F.cross_entropy(logits, labels, ignore_index=-1)", call="logits, labels"),
        "=-1",
        "=-2",
    ),
    "a depth that stands for none": (
        layer("return (pred - gt)[gt != -1].abs().mean()", call="pred, gt"),
        "!= -1",
        "!= -2",
    ),
    "a void among targets that have a range": (
        layer(
            "return F.binary_cross_entropy(x.sigmoid()[y != self.void], y[y != self.void])",
            "self.void = 255",
            "x, y",
        ),
        "255",
        "254",
    ),
    "a NaN that stands for a missing value": (
        layer("return (pred - gt.nan_to_num(0.0)).abs().mean()", call="pred, gt"),
        "(0.0)",
        "(1.0)",
    ),
    "an infinity that stands for a missing value": (
        layer("return (pred - gt)[gt.isfinite()].abs().mean()", call="pred, gt"),
        "gt.isfinite()",
        "~gt.isnan()",
    ),
    "a label at the end of its range": (
        layer(
            "return self.embed(ids.clamp(max=self.n - 1))",
            "self.n, self.embed = vocab_size, nn.Embedding(vocab_size, dim)",
            "ids",
            "vocab_size, dim",
        ),
        "n - 1",
        "n - 2",
    ),
    "lengths": (
        layer("return x.sum(1) / lengths[:, None]", call="x, lengths"),
        "lengths[:, None]",
        "lengths.max()",
    ),
    "a stale table": (
        layer("if self.n != x.shape[1]:\n  self.n = x.shape[1]\nreturn x / self.n", "self.n = 0"),
        "self.n != x.shape[1]",
        "self.n < x.shape[1]",
    ),
    "a state fed back": (
        layer(
            "y = x.cumsum(1) + (0 if state is None else state['sum'])\nreturn y, {'sum': y[:, -1:]}",
            call="x, state=None",
        ),
        "+ (0",
        "- (0",
    ),
    "another method": (
        layer("return 2 * x", more="def inverse(self, y):\n  return y / 2"),
        "y / 2",
        "y / 3",
    ),
    "a reset": (
        layer(
            "self.n += 1\nreturn x * self.n",
            "self.n = 1",
            more="def reset(self):\n  self.n = 1 * 1",
        ),
        "1 * 1",
        "0",
    ),
    "two flags at once": (
        layer(
            "if self.a:\n  x = x + 1\n  if self.b and not self.c:\n    x = x * 2\nreturn x * (1 + self.c)",
            "self.a, self.b, self.c = a, b, c",
            parameters="a=False, b=False, c=True",
        ),
        "x * 2",
        "x * 3",
    ),
    "a flag that needs an array": (
        layer(
            "return x + context.mean() if self.cross else x",
            "self.cross = cross",
            "x, context=None",
            "cross=False",
        ),
        "mean",
        "sum",
    ),
    "a path that no argument picks": (
        layer(
            "if self.fused:\n  return F.silu(x)\nelse:\n  return x * x.sigmoid()",
            "self.fused = hasattr(F, 'silu')",
        ),
        "sigmoid",
        "tanh",
    ),
    "late positions": (
        layer("return x * position_ids.clamp(max=2048)[..., None]", call="x, position_ids"),
        "2048",
        "2047",
    ),
    "a cache object": (
        layer(
            "k, v = x, 2 * x\nif cache is not None:\n  k, v = cache.update(k, v)\nreturn x @ k.mT @ v",
            call="x, cache=None",
        ),
        "update(k, v)",
        "update(k, k)",
    ),
    "an ignored label of a loss that also takes probabilities": (
        layer("return F.cross_entropy(x, target)", call="x, target"),
        "target)\n",
        "target, ignore_index=-1)\n",
    ),
    "labels beside probabilities": (
        layer(
            """
            if not y.is_floating_point():
                y = F.one_hot(y, x.shape[-1]) * (y != 0)[..., None]
            return x.log_softmax(-1) * y
            """,
            call="x, y",
        ),
        "y != 0",
        "y != 1",
    ),
    "a dict that is filled in place": (
        cached("if 'k' in cache:\n  k = torch.cat([cache['k'], k], 1)\ncache['k'] = k"),
        "cache['k'] = k",
        "cache['k'] = x",
    ),
    "a dict that must have its keys": (
        cached("k = k if cache['k'] is None else torch.cat([cache['k'], k], 1)\ncache['k'] = k"),
        "cache['k'] = k",
        "cache['k'] = x",
    ),
    "a list that is filled in place": (
        cached("cache.append(k)\nk = torch.cat(cache, 1)"),
        "cat(cache,",
        "cat(cache[-2:],",
    ),
    "a cache of the repository's own": (
        OWN_CACHE + cached("k = cache.write(k)", "cache: Memory | None = None"),
        "self.used += ",
        "self.used = ",
    ),
    "a library's cache": (
        "from transformers import Cache\n"
        + cached(
            "k = cache.update(k[:, None], k[:, None], 0)[0][:, 0]\nk = k / (1 + len(cache.layers))",
            "cache: Cache | None = None",
        ),
        "update(k[:, None]",
        "update(k[:, None] * (1 + cache.get_seq_length())",
    ),
    "a library's pair of caches": (
        "from transformers import EncoderDecoderCache\n"
        + cached(
            """
            if isinstance(cache, EncoderDecoderCache):
                k = k * (1 + cache.is_updated.get(0, False))
                cache.is_updated[0] = True
            """
        ),
        "= True",
        "= False",
    ),
    "a container that starts empty": (
        "class Layer(nn.Sequential):\n  def forward(self, x, y):\n"
        "    for step in self:\n      x = step(x) + y\n    return x",
        "+ y",
        "- y",
    ),
    "layers that are optional": (
        layer(
            "return x + sum(block(x) for block in self.blocks)",
            "self.blocks = nn.ModuleList(blocks)",
            parameters="blocks=()",
        ),
        "block(x)",
        "block(-x)",
    ),
    "a loop that the base's depth leaves empty": (
        layer(
            "return self.middle(x)",
            "self.middle = nn.Sequential(*[nn.Softplus(2) for _ in range(depth - 2)])",
            parameters="depth",
        ),
        "Softplus(2)",
        "Softplus(3)",
    ),
    "a dtype that is not passed on": (PLACED, ", dtype=dtype", ""),
    "a device that is not passed on": (PLACED, ", device=device", ""),
    "probabilities": (
        layer("return F.binary_cross_entropy(x, torch.ones_like(x))"),
        "ones_like",
        "zeros_like",
    ),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_some_probe_tells_a_fault(kind):
    source, sound, faulty = FAULTS[kind]
    assert sound in source
    assert telling_probes(source, source.replace(sound, faulty))


def test_no_probe_tells_a_rewrite_with_other_names_and_a_new_option():
    rewrite = ATTENTION.replace("dim", "width").replace("mask=", "keep=").replace("mask[", "keep[")
    rewrite = rewrite.replace("mask is", "keep is").replace("0.1", "0.1, tripled=False")
    rewrite = rewrite.replace(
        "self.heads, self.drop = heads", "self.t, self.heads, self.drop = tripled, heads"
    )
    rewrite = rewrite.replace(
        "q @ k.mT", "torch.einsum('bhid,bhjd->bhij', q, k) * (3 if self.t else 1)"
    )
    assert telling_probes(ATTENTION, rewrite) == []
    plan = Side(rewrite).plan(Side(ATTENTION).plan()["base"], keep_base=True)
    assert plan["renamed"] == {"init.dim": "init.width", "call.mask": "call.keep"}
    assert "tripled=True" in names(plan)


def test_an_option_that_makes_a_loop_endless_is_left_out():
    source = layer("return x", "while step % 2:\n  step += 2", parameters="step=2")
    assert "step=3" not in names(Side(source).plan())


def test_a_config_gains_the_field_that_its_class_has_gained():
    old = layer("return x * self.gain", "self.gain = config.gain", parameters="config")
    new = old.replace("config.gain", "config.gain * config.extra")
    new += "class LayerConfig:\n    def __init__(self, extra=1.0):\n        self.extra = extra\n"
    assert telling_probes(old, new) == []


def test_code_that_takes_probabilities_gets_no_other_inputs():
    plan = Side(layer("return x.log()")).plan()
    assert {probe["inputs"] for probe in plan["probes"]} == {"INPUTS_PROBABILITIES"}


def test_masks_leave_no_row_empty():
    side = Side(ATTENTION)
    plan = side.plan()
    masked = [probe for probe in plan["probes"] if "call.mask" in probe["needs"]]
    assert masked and all(side.outputs(probe, plan)[0].isfinite().all() for probe in masked)


def test_strangers_keep_their_base_and_get_no_rules():
    side = Side(ATTENTION)
    fit = side.fit()
    plan = side.plan(fit, unrelated=True)
    assert passed(plan["base"]) == passed(fit)
    for probe in plan["probes"]:
        given = [*probe["init"], *(a for call in probe["calls"] for a in call["arguments"])]
        assert bool(given) == bool(probe["needs"]) and not any(a["value"]["rule"] for a in given)
        assert all(name.startswith("axis") for name in probe["sizes"])


def test_an_archive_is_probed_by_shape():
    def argument(name, shape, dtype):
        return {"name": name, "value": {"array": {"shape": shape, "dtype": dtype}}}

    base = {"call": [argument("x", [2, 4, 8], "float32"), argument("mask", [4, 4], "bool")]}
    calls = [realise(probe, base, {})[0] for probe in plan_archive({}, base)["probes"]]
    shapes = [passed(call["arguments"], "call") for call in calls]
    assert {"x": (1, 4, 8), "mask": (4, 4)} in shapes
    assert {"x": (2, 301, 8), "mask": (301, 301)} in shapes


def test_a_class_whose_call_fails_is_probed_through_its_methods():
    source = layer("raise NotImplementedError", more="def encode(self, x):\n  return x.tanh()")
    assert names(Side(source).plan()) == ["base", "encode()"]


def test_a_class_that_cannot_be_constructed_is_refused():
    with pytest.raises(Refusal, match="never"):
        Side(layer("return x", "raise ValueError('never')")).plan()


def test_a_declared_method_gets_the_arguments_that_it_lacks():
    source = layer("return x", more="def mix(self, x, times):\n  return x.tanh() * times")
    call = {"method": "mix", "arguments": [{"name": "times", "value": {"python": "7"}}]}
    side = Side(source, probes=[{"name": "mine", "calls": [call]}])
    plan = side.plan()
    [probe] = [probe for probe in plan["probes"] if probe["declared"]]
    [invocation] = realise(probe, plan["base"], {})
    assert passed(invocation["arguments"], "call") == {"x": (2, 4, 8), "times": "7"}


def test_declared_expressions_see_the_whole_file_and_leave_the_sha_alone():
    source = "def triple(x):\n  return FACTOR * x\nFACTOR = 3\n" + layer(
        "return self.f(x)", "self.f = f", parameters="f"
    )
    sha = Side(source).implementation["code_sha"]
    side = Side(source, arguments={"init": [{"name": "f", "value": {"python": "triple"}}]})
    assert passed(side.subject.fit()) == {"f": "triple"}
    assert side.implementation["code_sha"] == sha


def test_defaults_cover_methods_and_a_configs_fields():
    source = CONFIGURED + "    def scaled(self, x, by=2.0):\n        return x * by\n"
    assert Side(source).plan(describe_only=True)["defaults"] == {
        "init.config.hidden_size": "768",
        "init.config.doubled": "False",
        "init.config.stages": "[1, 2]",
        "scaled.by": "2.0",
        "scaled.()": "x, by",
    }


def test_keys_survive_layout_annotations_and_another_class_name():
    old = layer("y = x + Layer.K\nreturn y", more="K = 2")
    new = "\n# Moved.\n" + layer(
        '"""Adds."""\ny: torch.Tensor = (x +\n  Layer.K)\nreturn y', more="K = 2"
    )
    new = new.replace("super()", "super(Layer, self)").replace("Layer", "Other")
    assert keys(Side(old).plan(describe_only=True)) == keys(
        Side(new, "Other").plan(describe_only=True)
    )


def test_equal_statements_under_other_conditions_have_other_keys():
    source = layer("if x.dim() > 1:\n  x = -x\nelse:\n  x = -x\nreturn x")
    old, new = (
        keys(Side(s).plan(describe_only=True)) for s in (source, source.replace("> 1", "> 2"))
    )
    assert len(set(old)) == 5 and len(set(old) & set(new)) == 2


def test_a_statement_changes_with_a_constant_that_it_names():
    source = "A = 2\nB = A + 1\n" + layer("x = -x\nreturn x * B")
    old, new = (keys(Side(s).plan(describe_only=True)) for s in (source, source.replace("2", "3")))
    assert (old[:2], old[2] != new[2]) == (new[:2], True)


def test_a_mask_that_empties_a_row_tells_a_new_nan():
    old = ATTENTION.replace("-torch.inf", "-1e9")
    assert telling_probes(old, ATTENTION) == ["mask with empty rows"]


def test_a_probe_whose_rules_do_not_apply_fails_when_it_runs():
    side = Side(ATTENTION)
    plan = side.plan(describe_only=True)
    with pytest.raises(Refusal, match="does not apply"):
        side.run(
            {
                "inputs": "INPUTS_UNSPECIFIED",
                "init": [{"name": "dim", "value": {"python": "", "rule": "width // (heads - 2)"}}],
            },
            plan,
        )


def test_a_package_that_imports_on_demand_is_loaded():
    package = """
import sys
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from .maths import double
else:
    sys.modules[__name__] = Lazy(__name__)
"""
    files = {"ops/__init__.py": package, "ops/maths.py": "def double(x):\n  return 2 * x\n"}
    side = Side("from ops import double\n" + layer("return double(x)"), files=files)
    assert passed(side.subject.fit(), "call") == {"x": (2, 4, 8)}


def test_what_only_reports_or_raises_is_inert():
    forward = """
    assert x.dim()
    if x.dim() > 5:
        message = f"{x.dim()} axes"
        raise ValueError(message)
    if x.dim() > 4:
        import warnings
        warnings.warn("many axes")
    return x
    """
    source = layer(forward, more="def extra_repr(self):\n  return 'plain'")
    statements = Side(source).plan(describe_only=True)["statements"]
    active = [s["location"]["text"] for s in statements if not s["is_inert"]]
    assert active == ["super().__init__()", "return x"]


def test_lines_are_recorded_until_the_job_ends():
    side = Side(layer("if x.dim() > 5:\n  x = -x\nreturn x"))
    plan = side.plan(describe_only=True)
    text = {s["location"]["line"]: s["location"]["text"] for s in plan["statements"]}
    lines.start()
    for _ in range(2):
        side.run({"inputs": "INPUTS_UNSPECIFIED"}, plan)
        ran = [text[line] for line in lines.take()["a.py"]]
        assert ran == ["super().__init__()", "if x.dim() > 5:", "return x"]
    assert lines.take() == {}
    reuse.undo.close()
    assert "census" not in map(sys.monitoring.get_tool, range(6))


def test_a_state_dict_loads_strictly_through_hooks():
    hook = """
    def _load_from_state_dict(self, state, prefix, *rest):
        if "gamma" in state:
            state["weight"] = state.pop("gamma")
        super()._load_from_state_dict(state, prefix, *rest)
    """
    side = Side(
        layer("return x * self.weight", "self.weight = nn.Parameter(torch.ones(dim))", more=hook)
    )
    instance = side.subject.construct(Arguments.from_json(side.fit()), False, False, False)
    assert instance.load([("gamma", torch.full((8,), 3.0))]) == ""
    assert [(name, tensor.tolist()) for name, tensor in instance.saved()] == [("weight", [3.0] * 8)]
    reason = instance.load([("scale", torch.ones(8))])
    assert "weight" in reason and "scale" in reason and "\n" not in reason


def test_leaves_that_are_no_arrays_are_described():
    side = Side(layer("return x, None, 'mean', {'b', 'a'}, object()"))
    [returned] = side.run({"inputs": "INPUTS_UNSPECIFIED"}, side.plan(describe_only=True))
    assert returned.others == "None, 'mean', {'a', 'b'}, an object"


def test_a_fallback_that_a_helper_might_call_is_still_a_size():
    helper = "def default(v, d):\n  return v if v is not None else d() if callable(d) else d\n"
    source = layer(
        "return self.fc(x)",
        "self.fc = nn.Linear(dim, default(out, dim))",
        parameters="dim, out=None",
    )
    assert passed(Side(helper + source).subject.fit()) == {"dim": "8"}


def test_packed_sequences_are_fitted():
    forward = "total, width = x.shape\nreturn torch.cat([p.softmax(0) for p in x.split(cu_seqlens.diff().tolist())])"
    fit = Side(layer(forward, call="x, cu_seqlens")).subject.fit()
    assert passed(fit, "call")["cu_seqlens"].startswith("torch.tensor([0, 2, 4]")


def test_a_constructor_behind_a_bare_wrapper_is_fitted():
    decorator = """
def noted(cls):
    original = cls.__init__
    def wrapper(self, *args, **kwargs):
        original(self, *args, **kwargs)
    cls.__init__ = wrapper
    return cls
@noted
"""
    source = decorator + layer("return self.expand(x)", "self.expand = nn.Linear(dim, dim)")
    fit = Side(source).subject.fit()
    assert (passed(fit), passed(fit, "call")) == ({"dim": "8"}, {"x": (2, 4, 8)})


@pytest.mark.parametrize(
    "exports",
    [
        "",
        '__all__ = [\n    "twice",\n]\n',
        '"""\n__all__ = ["other"]\n"""\n',
        "__all__ = []\n__all__ += ['twice']\n",
    ],
)
def test_a_name_is_followed_through_star_imports(exports):
    files = {
        "parts/__init__.py": "from .halves import *\nfrom .doubles import *\n",
        "parts/halves.py": "def twice(x):\n    return x / 2\n__all__ = ['half']\n",
        "parts/doubles.py": f"def twice(x):\n    return 2 * x\n{exports}",
    }
    side = Side("from parts import *\n" + layer("return twice(x)"), files=files)
    paths = {statement["location"]["path"] for statement in side.plan()["statements"]}
    assert paths == {"a.py", "parts/doubles.py"}


def test_a_large_weight_has_values_all_through_it_during_the_fit():
    init = "self.fc = nn.Linear(dim, 9001)\nassert 0 < self.fc.weight[-9:].std() < 1"
    assert "dim" in passed(Side(layer("return self.fc(x)", init)).subject.fit())


@pytest.mark.parametrize(
    ("forward", "unrun"),
    [
        ("return x * (N if x.is_cuda else 1.0)", 1),
        ("return x * (1.0 if x.is_cuda else N)", 0),
        ("return N if x.is_cuda else x", 1),
        ("return x if x.is_cuda else N", 0),
        ("return x * (x.is_cuda and N)", 1),
        ("return x * (x.is_cuda or N)", 0),
        ("if x.is_cuda: x = x * N\nreturn x", 1),
        ("if not x.is_cuda: x = x * N\nreturn x", 0),
        ("return x.to(torch.float).to(torch.float).to(x.dtype) * (1 if x.is_cuda else N)", 0),
        ("return [y * N if y.is_cuda else y for y in x]", 1),
        ("return (lambda y: y if y.is_cuda else y * N)(x)", 0),
        ("return x + sum([x * N for _ in range(x.is_cuda)])", 1),
        ("return x + sum(x * N for _ in range(x.is_cuda))", 1),
        ("return x + sum(N for _ in range(2))", 0),
        ("return (lambda y: y * N, x)[1]", 1),
        ("return x * (lambda: N)()", 0),
        ("return x * (N if self.a and self.b else 1.0)", 0),
    ],
)
def test_a_changed_arm_counts_only_if_it_ran(forward, unrun):
    init, parameters = "self.a, self.b = a, b", "dim, a=False, b=False"
    old, new = (layer(forward.replace("N", n), init, parameters=parameters) for n in "23")
    assert unrun_changes(old, new) == unrun


def test_a_class_named_like_the_stand_in_has_its_defaults_compared():
    config = "from dataclasses import dataclass\n@dataclass\nclass Config:\n    dim: int = 32\n"
    init = "self.fc = nn.Linear(config.dim, config.dim)"
    plan = Side(config + layer("return self.fc(x)", init, parameters="config: Config")).plan()
    assert plan["defaults"]["init.config.dim"] == "32"


def test_strangers_share_a_probe_for_rates_that_they_name_apart():
    plans = {}
    for name in ("dropout", "drop"):
        source = layer("return self.d(x)", f"self.d = nn.Dropout({name})", parameters=f"{name}=0.0")
        plans[name] = Side(source).plan(unrelated=True)
    features, base = set(plans["drop"]["features"]), plans["drop"]["base"]
    [probe] = [p for p in plans["dropout"]["probes"] if p["init"] and set(p["needs"]) <= features]
    [call] = realise(probe, base, {})
    assert float(passed(call["arguments"])["drop"]) > 0


@pytest.mark.parametrize("limited", ["x.clamp(max=1000)", "torch.where(x.abs() > 5e4, 0, x)"])
def test_inputs_go_past_a_large_limit(limited):
    assert telling_probes(layer("return x + 1"), layer(f"return {limited} + 1"))


def test_a_later_operand_is_varied_where_the_earlier_one_holds():
    init = """
        self.conv = nn.Conv2d(in_chs, out_chs, kernel_size, stride, "valid" if causal else 1)
        self.skips = in_chs == out_chs and stride == 1
    """
    forward = "return self.conv(x) + x.mean() if self.skips else self.conv(x)"
    parameters = "in_chs, out_chs, kernel_size=3, stride=1, causal=False"
    old = layer(forward, init, parameters=parameters)
    assert "out_chs=40, stride=2" in telling_probes(old, old.replace("stride == 1", "stride >= 1"))


def test_imports_on_demand_make_no_cycle():
    files = {
        "parts/__init__.py": (
            "import sys\nfrom typing import TYPE_CHECKING\nif TYPE_CHECKING:\n"
            "    from .gates import gate\n    from .marks import mark\n"
            "else:\n    sys.modules[__name__] = Lazy()\n"
        ),
        "parts/gates.py": "from tables import TABLE\ndef gate(x):\n    return TABLE[0](x)\n",
        "parts/marks.py": "def mark(f):\n    return f\n",
        "tables.py": (
            "from parts import mark\n@mark\ndef twice(x):\n    return 2 * x\nTABLE = [twice]\n"
        ),
    }
    source = "from parts import gate\n" + layer("return gate(x)")
    assert "dim" in passed(Side(source, files=files).subject.fit())


def test_a_backend_is_given_a_name():
    init = 'self.f = {"eager": torch.tanh}.get(config.attn_implementation)'
    fit = Side(layer("return self.f(x)", init, parameters="config")).subject.fit()
    assert "'eager'" in passed(fit)["config"]


def test_a_list_of_configs_is_fitted():
    stage = "class StageConfig:\n    def __init__(self, dim):\n        self.dim = dim\n"
    init = "self.fc = nn.Sequential(*(nn.Linear(s.dim, s.dim) for s in stages))"
    source = stage + layer("return self.fc(x)", init, parameters="stages: list[StageConfig]")
    assert passed(Side(source).subject.fit())["stages"] == "[StageConfig(dim=8)]"


def test_a_block_gets_the_class_that_its_annotation_names():
    block = "class Block(nn.Linear):\n    expansion = 2\n"
    init = "self.fc = block(dim, dim * block.expansion)"
    source = block + layer("return self.fc(x)", init, parameters="block: type[Block], dim")
    assert passed(Side(source).subject.fit())["block"] == "Block"


def test_an_image_of_two_channels_is_fitted():
    init = "self.conv = nn.Sequential(nn.Conv2d(2, 5, 1), nn.BatchNorm2d(5))"
    source = layer("return self.conv(x)", init, parameters="")
    assert passed(Side(source).subject.fit(), "call")["x"][1] == 2


def test_scores_hold_no_other_infinity_than_a_mask_gives_them():
    old = layer("return scores.masked_fill(scores.isinf(), -1e4).softmax(-1)", call="scores")
    assert "scores with -inf" in names(Side(old).plan())
    assert telling_probes(old, old.replace("scores.isinf()", "scores == -math.inf")) == []
