"""Probes are aimed at changed lines, and a real model is planned small. These need no server."""

from ast import literal_eval

import pytest

from planning import Side, keys, layer, names, passed, telling_probes, unrun_changes

GENERATE = """
def generate(self, x, steps=2, greedy=False, lens=None, mode="last", cap=None):
    for _ in range(steps):
        x = self(x)
        if lens is not None:
            x = x / lens[:, None, None] * LENS
        if greedy:
            if cap is not None:
                x = x.clamp(max=cap) * PAIR
        if mode == "mean":
            x = x - x.mean() * CHOICE
    return x
"""
FLAGS = [f"flag_{number}" for number in range(150)]
# In each, N stands for the number that changes.
HIDDEN = {
    "an optional array of a method": layer("return x.tanh()", more=GENERATE.replace("LENS", "N")),
    "two options of a method": layer("return x.tanh()", more=GENERATE.replace("PAIR", "N")),
    "a choice of a method": layer("return x.tanh()", more=GENERATE.replace("CHOICE", "N")),
    "a keyword that no signature has": layer(
        "if kwargs.get('doubled', False):\n  x = x * N\nreturn x", call="x, **kwargs"
    ),
    "an offset for each item": layer(
        """
        steps = torch.arange(x.shape[1])
        if offset is not None:
            steps = steps + offset[:, None] * N
        return x + self.table(steps)
        """,
        "self.table = nn.Embedding(100, dim)",
        "x, offset=None",
    ),
    "a list of arrays as wide as its inner layers": layer(
        """
        y = self.fc(x.flatten(1, 2).unfold(1, 7, 7))
        if residuals is not None:
            y = y + residuals[1].view(y.shape) * N
        return y
        """,
        "self.fc = nn.Linear(7, 19)",
        "x, residuals: list[torch.Tensor] | None = None",
        "",
    ),
    "a mask of positions that it makes itself": layer(
        """
        x = torch.cat([x[:, :2], x], 1)
        scores = x @ x.mT
        if mask is not None:
            scores = scores.masked_fill(~mask, -N)
        return scores.softmax(-1)
        """,
        call="x, mask=None",
    ),
    "a pair in place of a number": layer(
        "return x * self.gain",
        "if isinstance(gain, tuple):\n  gain = gain[0] * N\nself.gain = gain",
        parameters="gain=0.5",
    ),
    "an input of another rank": layer("if x.dim() == 4:\n  x = x * N\nreturn x"),
    "the fallback of a size that the fit gives": layer(
        "return self.fc(x)",
        "self.fc = nn.Linear(dim, hidden_dim or dim * N)",
        "x",
        "dim, hidden_dim=None",
    ),
    "an optional layer that is only stored": layer(
        "return self.layers(x)",
        "extra = [] if after is None else [after] * N\nself.layers = nn.Sequential(nn.Tanh(), *extra)",
        parameters="after: nn.Module | None = None",
    ),
    "a flag that takes an input of another rank": layer(
        "if self.is_image:\n  return self.conv(x).flatten(2) * N\nreturn self.fc(x.bmm(x.mT) @ x)",
        "self.is_image, self.conv, self.fc = is_image, nn.Conv3d(7, 7, 3), nn.Linear(dim, dim)",
        parameters="dim, is_image=False",
    ),
    "a flag that needs a size in place of a 0": layer(
        "if self.windowed:\n  x = x / (x.shape[1] // self.window_size) * N\nreturn x",
        "self.windowed, self.window_size = windowed, window_size",
        parameters="window_size=0, windowed=False",
    ),
    "a method whose arguments are like no call's": layer(
        "return x.tanh()",
        "self.conv = nn.Conv2d(13, 13, 3)",
        more="def loss(self, outputs):\n  return self.conv(outputs['maps']).sum() * N",
    ),
    "a class that a block is tested to be": "class Mixer(nn.Tanh):\n  pass\n"
    + layer(
        "return self.block(x) * N if self.mixes else x",
        "self.block, self.mixes = block(), issubclass(block, Mixer)",
        parameters="block=nn.Identity",
    ),
    "a setter that is given something new": layer(
        "return x * self.size[0]",
        "self.size = size",
        parameters="size: tuple[int, int]",
        more="def resize(self, size: tuple[int, int]):\n"
        "  if size[0] > self.size[0]:\n    self.size = size * N",
    ),
    "a smaller image in a list": layer(
        "size = maps[0].shape[2:]\n"
        "return sum(self.conv(m) if m.shape[2:] == size else F.interpolate(m, size) * N for m in maps)",
        "self.conv = nn.Conv2d(dim, dim, 1)",
        "maps: list[torch.Tensor]",
    ),
    "a part that must be of one class": "class Encoder(nn.Tanh):\n  pass\n"
    + layer(
        "return self.inner(x) * N",
        "assert isinstance(inner, Encoder)\nself.inner = inner",
        parameters="inner",
    ),
    "what a method does for any other text": layer(
        "return x.tanh()",
        more="def gain(self, place: str):\n  if place == 'first':\n    return 1\n  else:\n    return 2 * N",
    ),
    "the last two of many flags": layer(
        "\n".join(f"if self.{flag}:\n  x = x + {n}" for n, flag in enumerate(FLAGS[:-2]))
        + "\nif self.both:\n  x = x * N\nreturn x",
        "\n".join(f"self.{flag} = {flag}" for flag in FLAGS[:-2])
        + f"\nself.both = {FLAGS[-1]} and not {FLAGS[-2]}",
        parameters=", ".join(f"{flag}={flag == FLAGS[-2]}" for flag in FLAGS),
    ),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_changed_line_is_reached(kind):
    old, new = (
        "LENS = PAIR = CHOICE = 1\n" + HIDDEN[kind].replace("* N", f"* {n}").replace("-N", f"-{n}")
        for n in "23"
    )
    assert old != new and unrun_changes(old, new) == 0


@pytest.mark.parametrize(
    ("init", "parameters", "fault"),
    [
        (
            "bias = _pair(bias)\nself.fc = nn.Linear(dim, dim, bias[0])",
            "dim, bias=True",
            ("bias[0]", "bias[1]"),
        ),
        (
            "self.fc = nn.Softplus(min(resolution, window_resolution))",
            "resolution, window_resolution",
            ("min(", "max("),
        ),
        (
            "self.fc = nn.LeakyReLU(0.5 if slope is None else slope)",
            "slope: float | None = None",
            ("0.5 if slope is None else slope", "slope or 0.5"),
        ),
        ("self.fc, self.out_features = nn.Tanh(), 2 * dim", "dim", ("2 * dim", "3 * dim")),
        (
            "assert 'BatchNorm1d' in repr(norm_layer)\nself.fc = norm_layer(dim)",
            "dim, norm_layer=nn.BatchNorm1d",
            ("= norm_layer(", "= nn.BatchNorm1d("),
        ),
    ],
    ids=[
        "a flag for each of two layers",
        "two sizes of one axis",
        "zero and none",
        "a width that only callers read",
        "the only norm that it takes",
    ],
)
def test_values_that_are_alike_by_default_are_told_apart(init, parameters, fault):
    old = "from torch.nn.modules.utils import _pair\n"
    old += layer("return self.fc(x)", init, parameters=parameters)
    assert telling_probes(old, old.replace(*fault)) != []


def test_a_rate_is_given_a_block_size_with_which_it_trains():
    forward = """
    if not self.training or self.p == 0:
        return x
    if min(self.block_size, 6) % 2 == 0:
        raise ValueError("block size should be odd")
    return F.dropout(x, self.p)
    """
    side = Side(layer(forward, "self.p, self.block_size = p, block_size", "x", "p, block_size"))
    [rates] = (probe for probe in side.plan()["probes"] if probe["name"] == "rates above 0")
    assert passed(rates)["block_size"] == "3"


def test_the_items_of_invented_lists_differ():
    init, parameters = "self.mean, self.std = mean, std", "mean: list[float], std: list[float]"
    side = Side(layer("return (x - self.mean[0]) / self.std[1]", init, parameters=parameters))
    items = [item for text in passed(side.plan()["base"]).values() for item in literal_eval(text)]
    assert len(set(items)) == len(items) > 2


def test_what_only_a_registering_decorator_needs_is_no_change():
    registry = "def helper(x):\n  return x * 2\nKNOWN = {helper}\n"
    registry += "def register_leaf(cls):\n  KNOWN.add(cls)\n  return cls\n"
    plain = layer("return x.tanh()")
    assert unrun_changes(plain, f"{registry}@register_leaf\n{plain}") == 0


def test_a_decorator_that_wraps_counts_whatever_its_name():
    wrapping = "def register(cls):\n  own = cls.forward\n"
    wrapping += (
        "  cls.forward = lambda self, x: x * 2 if x.is_cuda else own(self, x)\n  return cls\n"
    )
    old = f"{wrapping}@register\n{layer('return x.tanh()')}"
    assert unrun_changes(old, old.replace("* 2", "* 3")) > 0


def test_the_way_to_a_change_meets_its_options_one_at_a_time():
    old = layer(
        "x = x * self.a + self.b - int(self.muted)\nif self.on and not self.muted:\n  x = x + self.a\nreturn x",
        "self.a, self.b, self.on, self.muted = a, b, on, muted",
        parameters="a=1.0, b=1.0, on=False, muted=False",
    )
    telling = telling_probes(old, old.replace("x + self.a", "x + self.b"))
    assert any(name.startswith("on=True, b=") for name in telling)


def test_an_attribute_that_nothing_reads_may_go():
    old = layer("self.last = x\nreturn x.tanh()", "self.out_features = dim")
    assert telling_probes(old, layer("return x.tanh()")) == []


def test_a_rate_is_tried_at_its_threshold():
    init = "self.drop = nn.Dropout(drop) if drop > 0.125 else nn.Identity()"
    assert "drop=0.125" in names(Side(layer("return self.drop(x)", init, "x", "drop=0.0")).plan())


def test_an_option_may_begin_to_take_a_pair():
    old = "from torch.nn.modules.utils import _pair\n"
    old += layer("return self.drop(x)", "self.drop = nn.Dropout(drop)", parameters="drop=0.0")
    assert telling_probes(old, old.replace("(drop)", "(_pair(drop)[0])")) == []


STAGES = """
def forward_features(self, x):
    return self.fc(x)
def forward_head(self, x):
    return self._pool(x.tanh())
def _pool(self, x):
    return x.mean(1)
"""
STAGED = layer(
    "return self.forward_head(self.forward_features(x))",
    "self.fc = nn.Linear(dim, 7)",
    more=STAGES,
)


def test_code_that_moves_between_stages_is_told():
    moved = STAGED.replace("x.tanh()", "x").replace("self.fc(x)", "self.fc(x).tanh()")
    assert "forward_features()" in telling_probes(STAGED, moved)


def test_code_may_move_between_helpers():
    moved = STAGED.replace("x.tanh()", "x").replace("x.mean(1)", "x.tanh().mean(1)")
    assert telling_probes(STAGED, moved) == []


MODEL = layer(
    "return self.head(self.body(self.stem(x)).mean((2, 3)))",
    """
    self.stem, layers = nn.Conv2d(3, dims[0], 2, 2), []
    for stage, depth in enumerate(depths):
        layers.append(nn.Conv2d(dims[max(0, stage - 1)], dims[stage], 1))
        for index in range(depth):
            layers.append(nn.Conv2d(dims[stage], dims[stage], 3, padding=1))
            if stage == 2 and index == 1:
                layers.append(nn.Tanh())
    self.body, self.head = nn.Sequential(*layers), nn.Linear(dims[-1], num_classes)
    """,
    parameters="depths=(3, 3, 9), dims=(96, 192, 384), num_classes=1000",
)


def test_a_model_is_shrunk_as_far_as_it_runs_every_line():
    plan = Side(MODEL).plan()
    base = passed(plan["base"])
    assert (base["depths"], base["dims"]) == ("(2, 2, 2)", "(12, 24, 48)")
    assert "the fit's own arguments" not in names(plan)


def test_a_line_that_needs_the_full_size_is_still_run():
    old = MODEL.replace("index == 1", "index == 8")
    assert unrun_changes(old, old.replace("Tanh", "Sigmoid")) == 0


def test_the_second_side_of_a_model_leaves_general_probes_to_the_first():
    deep = layer("for _ in range(400):\n  x = x.tanh() + 1\nreturn x * 2")
    first = Side(deep).plan()
    request = {"keep_base": True, "known_statements": keys(first)}
    second = Side(deep.replace("* 2", "* 3")).plan(first["base"], **request)
    assert "batch 1" in names(first) and "batch 1" not in names(second)


@pytest.mark.parametrize("defines", [False, True])
def test_an_operator_brings_its_files_imports_only_if_the_repository_defines_one(defines):
    other = "import torch\ndef mix(x):\n  return x\n"
    other += "LIBRARY = torch.library.Library('lab', 'FRAGMENT')\n# LIBRARY.define(NAME)" * defines
    source = "import other\n" + layer("return torch.ops.lab.mix(x)")
    files = Side(source, files={"other.py": other}).implementation["files"]
    assert ("other.py" in [file["path"] for file in files]) == defines
