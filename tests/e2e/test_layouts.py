"""A family is the function: no layout of weights splits it, and no accident merges two."""

import json

import pytest

from attention import FUSED, PACKED, changed
from harness import layer, write

BY_HEAD = changed(
    PACKED,
    "unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)",
    "unflatten(-1, (self.heads, 3, -1)).permute(3, 0, 2, 1, 4)",
)
RENAMED_BY_HEAD = BY_HEAD.replace("qkv", "projection")
TURNED = """
    q, k, v = self.qkv(x).chunk(3, -1)
    angles = torch.outer(torch.arange(x.size(1)), 100 ** -torch.linspace(0, 1, x.size(2) // 2))
    turn = lambda a, b: torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)
    return F.scaled_dot_product_attention(turn({}), turn({}), v)
"""
QKV = "self.qkv = nn.Linear(dim, 3 * dim)"
GATED = layer(
    "return self.down(F.silu(self.gate(x)) * self.up(x))",
    "self.gate, self.up, self.down = nn.Linear(dim, 20), nn.Linear(dim, 20), nn.Linear(20, dim)",
)
GRU_CELL = """
    h, states = torch.zeros_like(x[:, 0]), []
    for step in x.unbind(1):
        n, z, r = self.of_input(step).chunk(3, -1)
        hz, hn, hr = (h @ self.of_state).chunk(3, -1)
        keep = (z + hz).sigmoid()
        h = keep * h + (1 - keep) * (n + (r + hr).sigmoid() * hn).tanh()
        states.append(h)
    return torch.stack(states, 1)
"""
STATISTICS = (
    "self.register_buffer('v', torch.ones(dim))\nself.register_buffer('m', torch.zeros(dim))"
)
BATCH_NORM = layer("return self.norm(x.mT).mT", "self.norm = nn.BatchNorm1d(dim, affine=False)")
WRITTEN_NORM = layer("return (x - self.m) / (self.v + 1e-5).sqrt()", STATISTICS)
CAUSAL = layer(
    "return F.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1), is_causal=True)", QKV
)


def windowed(name, default, test="at[:, None] - at < self.reach"):
    return layer(
        f"""
        at = torch.arange(x.size(1))
        allowed = (at[:, None] >= at) & ({test})
        return F.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1), attn_mask=allowed)
        """,
        f"{QKV}\nself.reach = {name}",
        parameters=f"dim, {name}={default}",
    )


def image_layer(forward, init):
    return layer(f"b, c, h, w = x.shape\n{forward}", init, parameters="channels")


SAME = {
    "packed by head": (PACKED, BY_HEAD),
    "scores transposed": (PACKED, changed(PACKED, "q @ k.mT", "(k @ q.mT).mT")),
    "a bias for the keys does nothing": (
        FUSED,
        changed(FUSED, "for _ in range(4)", "for _ in range(4))\n        self.k.bias = (None"),
    ),
    "a part is scaled in place": (
        PACKED,
        changed(
            changed(PACKED, "scores = scores / math.sqrt(q.size(-1))", "pass"),
            "scores = q @",
            "q /= math.sqrt(q.size(-1))\n        scores = q @",
        ),
    ),
    "under inference mode": (
        PACKED,
        changed(BY_HEAD, "    def forward", "    @torch.inference_mode()\n    def forward"),
    ),
    "gates interleaved": (
        GATED,
        layer(
            "both = self.both(x)\nreturn self.down(both[..., ::2] * F.silu(both[..., 1::2]))",
            "self.both, self.down = nn.Linear(dim, 40), nn.Linear(20, dim)",
        ),
    ),
    "detached, and cached at the first call": (
        GATED,
        layer(
            """
            if self.joined is None:
                self.joined = torch.cat([self.up.weight, self.gate.weight]).detach()
            up, gate = F.linear(x, self.joined, torch.cat([self.up.bias, self.gate.bias])).chunk(2, -1)
            return self.down(F.silu(gate) * up)
            """,
            "self.gate, self.up, self.down = nn.Linear(dim, 20), nn.Linear(dim, 20), nn.Linear(20, dim)"
            "\nself.joined = None",
        ),
    ),
    "the gates of a GRU": (
        layer("return self.rnn(x)[0]", "self.rnn = nn.GRU(dim, dim, bias=False, batch_first=True)"),
        layer(
            GRU_CELL,
            "self.of_input = nn.Linear(dim, 3 * dim, False)\n"
            "self.of_state = nn.Parameter(torch.ones(dim, 3 * dim))",
        ),
    ),
    "rotary pairs and halves": (
        layer(TURNED.format("*q.chunk(2, -1)", "*k.chunk(2, -1)"), QKV),
        layer(TURNED.format("q[..., ::2], q[..., 1::2]", "k[..., ::2], k[..., 1::2]"), QKV),
    ),
    "patches by a convolution or a linear layer": (
        image_layer("return self.fc(x)", "self.fc = nn.Conv2d(channels, 5, (1, 2), (1, 2))"),
        image_layer(
            "return self.fc(x.permute(0, 2, 3, 1).reshape(b, h, w // 2, 2 * c)).permute(0, 3, 1, 2)",
            "self.fc = nn.Linear(2 * channels, 5)",
        ),
    ),
    "a table stored the other way round, with another maximum": (
        layer(
            "return x + self.table[:, : x.size(1)]",
            "self.table = nn.Parameter(torch.zeros(1, max_len, dim))",
            parameters="dim, max_len=100",
        ),
        layer(
            "return x + self.table[:, : x.size(1)].T",
            "self.table = nn.Parameter(torch.zeros(dim, 500))",
        ),
    ),
    "a view that only the strides of a convolution in groups allow": tuple(
        layer(
            f"y = self.conv(x.contiguous(memory_format=torch.channels_last))\n"
            f"return y.permute(0, 2, 3, 1).{flatten}(-1, 8)",
            "self.conv = nn.Conv2d(8, 8, 3, padding=1, groups=8)",
        )
        for flatten in ("view", "reshape")
    ),
    "running statistics": (BATCH_NORM, WRITTEN_NORM),
    "a maximum is no window": (
        CAUSAL,
        changed(
            windowed("block_size", 100, "True"), "at =", "assert x.size(1) <= self.reach; at ="
        ),
    ),
    "windows of any size and name": (windowed("window_size", 512), windowed("lookback", 1000)),
}


@pytest.mark.parametrize("case", SAME)
def test_one_family(server, case):
    a, b = server.examine(dict(zip(("a.py", "b.py"), SAME[case], strict=True))).values()
    assert a["family"] == b["family"] != "", (a["probe_notes"], b["probe_notes"])


SCALARS = layer("return x * self.a + self.b", "self.a, self.b = alpha, beta", "x", "alpha, beta")
GAIN = layer("return x * self.g", "self.g = nn.Parameter(torch.ones(dim))")
TEMPERATURE = layer("return x * self.t", "self.t = nn.Parameter(torch.ones(()))")
CAPPED = layer("return (1.4 * x).clamp(0, self.cap)", "self.cap = cap", parameters="dim, cap=6")
TWO_WINDOWS = layer(
    """
    at = torch.arange(x.size(1))
    allowed = ((at[:, None] - at).abs() < self.near) & (at[:, None] // self.part == at // self.part)
    return allowed.to(x.dtype) @ x
    """,
    "self.near, self.part = window_size, chunk_size",
    parameters="dim, window_size=16, chunk_size=8",
)
DIFFERENT = {
    "the sign of a running mean": (BATCH_NORM, changed(WRITTEN_NORM, "x - self.m", "x + self.m")),
    "a window past every probe": (CAUSAL, windowed("window_size", 4096)),
    "a window under another name": (CAUSAL, windowed("lookback", 1000)),
    "blocks and a sliding window": (
        windowed("block_size", 1024),
        windowed("block_size", 1024, "at[:, None] // self.reach == at // self.reach"),
    ),
    "a fixed window of 256": (CAUSAL, windowed("unused", 0, "at[:, None] - at < 256")),
    "heads and the root of their width": (
        PACKED,
        changed(PACKED, "math.sqrt(q.size(-1))", "self.heads"),
    ),
    "two scalars swapped": (SCALARS, changed(SCALARS, "= alpha, beta", "= beta, alpha")),
    "a weight that is clamped": (GAIN, changed(GAIN, "* self.g", "* self.g.clamp(-1, 1)")),
    "the sign of a lone weight": (TEMPERATURE, changed(TEMPERATURE, "* self.t", "* self.t.abs()")),
    "a cap is no window": (CAPPED, changed(CAPPED, "cap=6", "cap=20")),
    "two windows swapped": (
        TWO_WINDOWS,
        changed(TWO_WINDOWS, "= window_size, chunk_size", "= chunk_size, window_size"),
    ),
    "beside a filled-in maximum": (
        layer("return x.masked_fill(x < 0, 1e10)"),
        layer("return (2 * x).masked_fill(x < 0, 1e10)"),
    ),
    "tiny outputs": (layer("return x * 1e-20"), layer("return x.tanh() * 1e-20")),
    "huge outputs": (layer("return x * 1e30"), layer("return x * 1.001e30")),
    "beside a filled-in minimum": (
        layer("return x.masked_fill(x < 0, -1e30)"),
        layer("return (2 * x).masked_fill(x < 0, -1e30)"),
    ),
}


@pytest.mark.parametrize("case", DIFFERENT)
def test_two_families(server, case):
    a, b = server.examine(dict(zip(("a.py", "b.py"), DIFFERENT[case], strict=True))).values()
    assert "" != a["family"] != b["family"] != "", (a["no_family_reason"], b["no_family_reason"])


@pytest.mark.parametrize("window", ["3, padding=1", "(3, 2), (1, 2), (2, 1), (2, 1), bias=False"])
def test_a_convolution_in_groups_is_one_for_each_group(server, window):
    grouped = layer("return self.conv(x)", f"self.conv = nn.Conv2d(8, 12, {window}, groups=4)")
    each = layer(
        "return torch.cat([conv(part) for conv, part in zip(self.convs, x.chunk(4, 1))], 1)",
        f"self.convs = nn.ModuleList(nn.Conv2d(2, 3, {window}) for _ in range(4))",
    )
    config = '[[implementation]]\nsymbol = "Layer"\ncall.x = { shape = [2, 8, 5, 6] }\n'
    a, b = server.examine({"a.py": grouped, "b.py": each, "census.toml": config}).values()
    assert a["probes"][0]["digest"] == b["probes"][0]["digest"] != ""


def test_rounding_does_not_split_huge_outputs(server):
    a, b = (server.one(layer(f"return {body}")) for body in ("x / 3 * 1e15", "x * (1e15 / 3)"))
    assert a["family"] == b["family"] != ""


def test_rounding_noise_alone_is_no_family(server):
    assert "constant" in server.one(layer("return (x + 0.1) - 0.1 - x"))["no_family_reason"]


def test_a_state_that_cannot_be_any_number_keeps_its_own(server):
    source = layer(
        "assert self.started == 0\nreturn self.fc(x) + self.started",
        "self.fc = nn.Linear(dim, dim)\nself.register_buffer('started', torch.zeros(()))",
    )
    assert server.one(source)["family"] != ""


WIDE = layer(
    "return self.down(self.up(x).tanh())",
    "self.up, self.down = nn.Linear(dim, SIZE), nn.Linear(SIZE, dim)",
)


def test_what_stays_too_large_keeps_a_family_and_says_how(server):
    member = server.one(WIDE.replace("SIZE", "300_000"))
    assert member["family"] != ""
    assert "in the order of their use" in " ".join(member["probe_notes"])


def test_a_large_fit_is_shrunk(server):
    source = layer(
        "for block in self.blocks:\n    x = x + block(x).tanh()\nreturn x",
        "wide = lambda: nn.Sequential(nn.Linear(dim, 8000), nn.ReLU(), nn.Linear(8000, dim))\n"
        "self.blocks = nn.ModuleList(wide() for _ in range(depth))",
        parameters="dim, depth=DEPTH",
    )
    deep, deeper = (server.one(source.replace("DEPTH", depth)) for depth in ("12", "24"))
    assert deep["family"] == deeper["family"] != ""
    assert "made smaller for its probes: depth=2" in deep["probe_notes"][0]


def diff(server, tmp_path, a, b, status):
    write(tmp_path, {"a.py": a, "b.py": b})
    words = ("diff", "a.py:Layer", "b.py:Layer", "--format=json")
    return json.loads(server.client(*words, status=status).stdout)


def test_diff_shows_which_weights_correspond(server, tmp_path):
    a, b = (changed(s, "mask=None):", "):\n        mask = None") for s in (RENAMED_BY_HEAD, FUSED))
    found = diff(server, tmp_path, a, b, 0)
    pairs = {tuple(p["a"]): set(p["b"]) for p in found["corresponding_weights"]}
    assert pairs == {
        ("projection.weight",): {"q.weight", "k.weight", "v.weight"},
        ("projection.bias",): {"q.bias", "v.bias"},
        ("out.weight",): {"out.weight"},
        ("out.bias",): {"out.bias"},
    }


@pytest.mark.parametrize("other", [BY_HEAD, BY_HEAD.replace("dim", "d_model")])
def test_one_checkpoint_that_is_read_in_two_ways_is_not_the_same(server, tmp_path, other):
    found = diff(server, tmp_path, PACKED, other, 1)
    assert found["summary"] == "the same apart from the layout of weights"


def test_ties_that_only_equal_weights_make_are_no_difference(server, tmp_path):
    picks = ("F.one_hot(y.argmax(-1), y.size(-1))", "(y == y.amax(-1, keepdim=True))")
    a, b = (
        f"{source.replace('return self.down', 'y = self.down')}        return y, {pick}.to(y.dtype)\n"
        for source, pick in zip(SAME["gates interleaved"], picks, strict=True)
    )
    # Half precision makes ties of its own.
    found = diff(server, tmp_path, a, b, 1)
    assert {d["aspect"] for d in found["discrepancies"]} == {"ASPECT_PRECISION"}


def test_a_write_that_breaks_the_training_of_a_convolution_in_groups_is_seen(server, tmp_path):
    init = "self.conv = nn.Conv2d(dim, dim, 3, padding=1, groups=dim)"
    a, b = (layer(f"h = x * 2\nh {add} self.conv(h)\nreturn h", init) for add in ("= h +", "+="))
    found = diff(server, tmp_path, a, b, 1)
    assert "ASPECT_GRADIENT" in [d["aspect"] for d in found["discrepancies"]]


@pytest.mark.parametrize("name", ["g", "gamma"])
def test_diff_sees_what_is_done_to_large_weights(server, tmp_path, name):
    clamped = changed(GAIN, "* self.g", "* self.g.clamp(-1, 1)").replace("self.g", f"self.{name}")
    assert "except on extreme scales" in diff(server, tmp_path, GAIN, clamped, 1)["summary"]


def test_other_biases_are_seen_through_another_layout(server, tmp_path):
    unbiased = changed(RENAMED_BY_HEAD, "3 * dim)", "3 * dim, False)")
    assert diff(server, tmp_path, PACKED, unbiased, 1)["summary"] == "the same apart from biases"


def test_diff_compares_the_windows_that_were_given(server, tmp_path):
    fixed = windowed("unused", 0, "at[:, None] - at < 100")
    assert diff(server, tmp_path, windowed("window_size", 100), fixed, 0)["summary"] == "the same"
    found = diff(server, tmp_path, windowed("window_size", 101), fixed, 1)
    assert found["summary"] == "the same except on long sequences"


def test_diff_recognises_a_sequence_first_form(server, tmp_path):
    attend = "self.attend = nn.MultiheadAttention(dim, heads)"
    sequence_first = layer("return self.attend(x, x, x)[0]", attend, parameters="dim, heads")
    found = diff(server, tmp_path, PACKED, sequence_first, 1)
    assert found["verdict"] == "VERDICT_SAME_APART_FROM_AXES"
