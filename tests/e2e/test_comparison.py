"""What the planned probes tell apart, and what they must not, with the old code and with a record."""

import grpc
import pytest
from census.v1 import probe_pb2
from census.v1 import service_pb2 as api

from harness import layer, refusal

FC = "self.fc = nn.Linear(dim, dim)"
TWO = "self.a, self.b = nn.Linear(dim, dim), nn.Linear(dim, dim)"
RATE = {"parameters": "dim, drop=0.0"}
DROP_PATH = """
    if not self.training:
        return x
    return x + self.fc(x) * {} / (1 - self.drop)
"""
PER_ITEM = DROP_PATH.format("(torch.rand(x.size(0), 1, 1) >= self.drop)")
AVERAGE = """
    if self.training:
        self.mean.lerp_(x.detach().mean(), {})
    return x - self.mean
"""
UNSAVED = "self.register_buffer('mean', torch.zeros(()), persistent=False)"
SCORES = "return (x @ x.mT).masked_fill(torch.ones(x.size(1), x.size(1)).triu({}) > 0, {})"
RENAMING_HOOK = """
    self.linear = nn.Linear(dim, dim)
    def rename(module, state, prefix, *_):
        for key in [key for key in state if key.startswith(prefix + "fc.")]:
            state[key.replace("fc.", "linear.")] = state.pop(key)
    self.register_load_state_dict_pre_hook(rename)
"""


def dropping(forward):
    return layer(forward, f"{FC}\nself.drop = drop", **RATE)


# The old code, the new code, and the aspects in which they differ.
PAIRS = {
    "tiny outputs": (layer("return x * 1e-12"), layer("return x * 2e-12"), {"OUTPUT"}),
    "noise against zero": (
        layer("return x * 0"),
        layer("return (x.double() * 3 / 3 - x).to(x.dtype)"),
        set(),
    ),
    "the constructor takes what it refused": (
        layer(
            "return x * self.wide", "assert not wide\nself.wide = 1 + wide", parameters="wide=False"
        ),
        layer("return x * self.wide", "self.wide = 1 + wide", parameters="wide=False"),
        set(),
    ),
    "the constructor refuses what it took": (
        layer("return x * self.wide", "self.wide = 1 + wide", parameters="wide=False"),
        layer(
            "return x * self.wide", "assert not wide\nself.wide = 1 + wide", parameters="wide=False"
        ),
        {"OUTPUT"},
    ),
    "infinities move": (
        layer(SCORES.format(1, "-math.inf")),
        layer(SCORES.format(2, "-math.inf")),
        {"OUTPUT"},
    ),
    "a stand-in for infinity hides nothing": (
        layer(SCORES.format(1, "-1e30")),
        layer(SCORES.format(1, "-1e30").replace("x @", "1.001 * x @")),
        {"OUTPUT"},
    ),
    "other draws of one distribution": (
        dropping(PER_ITEM),
        dropping(DROP_PATH.format("(torch.rand(x.size(0), 1, 1) < 1 - self.drop)")),
        set(),
    ),
    "one draw for the whole batch": (
        dropping(PER_ITEM),
        dropping(DROP_PATH.format("(torch.rand(1, 1, 1) >= self.drop)")),
        {"TRAINING"},
    ),
    "other draws hide no lost gradient": (
        layer("return self.fc(x) + torch.randn_like(x) * self.training", FC),
        layer("return self.fc(x.detach()) - torch.randn_like(x) * self.training", FC),
        {"GRADIENT"},
    ),
    "another order of initialisation": (
        layer("return self.b(self.a(x))", TWO),
        layer("return self.b(self.a(x))", TWO.replace("self.a, self.b", "self.b, self.a")),
        set(),
    ),
    "state that is not saved": (
        layer(AVERAGE.format(0.1), UNSAVED),
        layer(AVERAGE.format(0.9), UNSAVED),
        {"TRAINING"},
    ),
    "a hook converts the checkpoint": (
        layer("return self.fc(x)", FC),
        layer("return self.linear(x)", RENAMING_HOOK),
        set(),
    ),
    "a detour through half precision": (
        layer("return x.tanh()"),
        layer("return x.half().to(x.dtype).tanh()"),
        {"PRECISION"},
    ),
}


def side(server, source):
    [repository] = server.request({"layer.py": source}).repositories
    repository.declarations.add(path="layer.py", symbol="Layer")
    return api.DiffSide(repository=repository)


def recorded(server, source):
    request = api.MakeRecordRequest(repository=side(server, source).repository)
    return api.DiffSide(record=server.stub.MakeRecord(request).record)


def aspects(server, a, b):
    diff = server.stub.Diff(api.DiffRequest(a=a, b=side(server, b), versions=True)).diff
    return {probe_pb2.Aspect.Name(d.aspect).removeprefix("ASPECT_") for d in diff.discrepancies}


@pytest.mark.parametrize("old", [side, recorded])
@pytest.mark.parametrize("case", PAIRS)
def test_versions_differ_in_these_aspects(server, case, old):
    a, b, expected = PAIRS[case]
    found = aspects(server, old(server, a), b)
    assert (found & expected if expected else found) == expected


def test_weights_that_trade_roles_break_only_the_checkpoint(server):
    a, b = (layer(f"return self.{x}(self.{y}(x).tanh())", TWO) for x, y in ("ab", "ba"))
    assert aspects(server, side(server, a), b) == {"CHECKPOINT"}


def test_sides_with_the_same_biases_are_not_the_same_apart_from_them(server):
    init = "self.shift = nn.Parameter(torch.zeros(dim))"
    causal = "return x + self.shift.expand_as(x).{}()"
    a, b = (side(server, layer(causal.format(half), init)) for half in ("tril", "triu"))
    assert server.stub.Diff(api.DiffRequest(a=a, b=b)).diff.summary == "different"


def test_a_damaged_record_fails_nothing_but_its_own_request(server):
    source = layer("return self.fc(x)", FC)
    old = recorded(server, source)
    for showing in old.record.observations[0].showings:
        showing.condensed = True
        showing.form = "damaged"
    assert "OUTPUT" in aspects(server, old, source)
    old.record.observations[0].probe.precision = 99
    request = api.DiffRequest(a=old, b=side(server, source))
    assert refusal(server.stub.Diff, request).code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_small_fault_shows_under_the_same_draws(server):
    old = dropping("return F.dropout(x, self.drop, self.training)")
    new = old.replace("training)", "training) / (1 + 1e-5 * self.drop * self.training)")
    assert aspects(server, side(server, old), new) == {"TRAINING"}


@pytest.mark.parametrize(
    ("skips", "expected"),
    [
        ("torch.rand(1) < 0.18", {"TRAINING"}),
        ("torch.rand(1) > 0.87", set()),
        ("torch.rand(2)[1] < 0.13", set()),
    ],
)
def test_another_chance_of_skipping_a_layer_shows(server, skips, expected):
    old = layer("return x if self.training and torch.rand(1) < 0.13 else self.fc(x)", FC)
    assert (
        aspects(server, side(server, old), old.replace("torch.rand(1) < 0.13", skips)) == expected
    )


def test_a_config_class_that_no_annotation_names_keeps_its_defaults(server):
    config = "class LayerConfig:\n  def __init__(self, hidden_size=64, gain=0.5):\n"
    config += "    self.hidden_size, self.gain = hidden_size, gain\n"
    init = "self.fc, self.gain = nn.Linear(config.hidden_size, 4), config.gain"
    old = config + layer("return self.fc(x) * self.gain", init, parameters="config")
    assert (
        aspects(
            server,
            side(server, old),
            old.replace("self.fc(x) * self.gain", "self.gain * self.fc(x)"),
        )
        == set()
    )
    assert "DEFAULTS" in aspects(server, side(server, old), old.replace("gain=0.5", "gain=0.25"))
