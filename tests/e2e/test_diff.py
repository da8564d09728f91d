"""Known bugs: the verdict must be right, and the named lines must be the culprits."""

import json
from pathlib import Path

import pytest

from archives import build, exported, scripted, traced
from attention import FUSED, PACKED, changed
from harness import Server, census, layer, write

ROTARY = layer(
    """
    angles = torch.outer(torch.arange(x.size(1)), 100 ** -torch.linspace(0, 1, x.size(2) // 2))
    x = self.fc(x).tanh()
    a, b = x.chunk(2, -1)
    turned = torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)
    return turned + x
    """,
    "self.fc = nn.Linear(dim, dim)",
)
FEED_FORWARD = layer(
    "hidden = self.up(x)\nhidden = F.gelu(hidden)\nreturn self.down(hidden)",
    "self.up, self.down = nn.Linear(dim, 4 * dim), nn.Linear(4 * dim, dim)",
)
RMS_NORM = layer(
    "square = x.square().mean(-1, keepdim=True)\nnormed = x / (square + 1e-6).sqrt()\nreturn normed * self.weight",
    "self.weight = nn.Parameter(torch.ones(dim))",
)
LAYER_NORM = layer("return self.norm(x)", "self.norm = nn.LayerNorm(dim)")
UNBIASED = layer(
    """
    centred = x - x.mean(-1, keepdim=True)
    variance = x.var(-1, keepdim=True)
    return centred / (variance + 1e-5).sqrt() * self.gain + self.shift
    """,
    "self.gain, self.shift = nn.Parameter(torch.ones(dim)), nn.Parameter(torch.zeros(dim))",
)
BY_WIDTH = changed(PACKED, "q.size(-1)", "x.size(-1)")
LIVE = changed(FUSED, "v, mask)", "v, mask, self.dropout)")

# A, B, the verdict's summary, and a piece of the culprit's line on each side.
BUGS = {
    "scaled by the model's width": (PACKED, BY_WIDTH, "different", "math.sqrt", "math.sqrt"),
    "the same, against the fused kernel": (FUSED, BY_WIDTH, "different", "scaled_dot", "math.sqrt"),
    "mask polarity": (
        PACKED,
        changed(PACKED, "~mask", "mask"),
        "the same except on masks",
        "masked_fill",
        "masked_fill",
    ),
    "rotary conventions": (
        ROTARY,
        changed(ROTARY, "x.chunk(2, -1)", "x[..., ::2], x[..., 1::2]"),
        "different",
        "turned =",
        "turned =",
    ),
    "tanh against erf GELU": (
        FEED_FORWARD,
        changed(FEED_FORWARD, "gelu(hidden", "gelu(hidden, approximate='tanh'"),
        "different",
        "gelu",
        "gelu",
    ),
    "epsilon outside the root": (
        RMS_NORM,
        changed(RMS_NORM, "(square + 1e-6).sqrt()", "(square.sqrt() + 1e-6)"),
        "different",
        "1e-6",
        "1e-6",
    ),
    "one plus weight": (
        RMS_NORM,
        changed(changed(RMS_NORM, "* self.weight", "* (1 + self.weight)"), "ones", "zeros"),
        "different",
        "* self.weight",
        "1 + self.weight",
    ),
    "dropout in the fused kernel": (
        FUSED,
        changed(LIVE, "dropout=0.0", "dropout=0.1"),
        "different",
        "scaled_dot",
        "self.dropout)",
    ),
    "the same, with a rate of zero by default": (
        FUSED,
        LIVE,
        "the same except on dropout",
        "scaled_dot",
        "self.dropout)",
    ),
    "unbiased variance": (LAYER_NORM, UNBIASED, "different", "self.norm(x)", "x.var("),
    "a fully masked row": (
        PACKED,
        changed(PACKED, "-math.inf", "-1e9"),
        "the same except on masks",
        "-math.inf",
        "-1e9",
    ),
    "the same, with the mask negated on a line of its own": (
        changed(
            PACKED,
            "    scores = scores.masked_fill(~mask",
            "    blocked = mask == 0\n            scores = scores.masked_fill(blocked",
        ),
        changed(PACKED, "-math.inf", "-1e9"),
        "the same except on masks",
        "-math.inf",
        "-1e9",
    ),
    "one item's mask for the whole batch": (
        changed(PACKED, "~mask", "~mask.view(len(x), 1, 1, x.size(1))"),
        changed(PACKED, "~mask", "~mask.view(len(x), 1, 1, x.size(1))[:1]"),
        "the same except on masks",
        "masked_fill",
        "masked_fill",
    ),
    "heads merged without a transpose": (
        PACKED,
        changed(PACKED, "mixed.transpose(1, 2)", "mixed"),
        "different",
        "merged =",
        "merged =",
    ),
    "clamped scores": (
        PACKED,
        changed(PACKED, "scores.softmax", "scores.clamp(-30, 30).softmax"),
        "the same except on extreme scales, other sizes, masks",
        "softmax",
        "clamp",
    ),
    "a window": (
        PACKED,
        changed(
            PACKED, "scores.softmax", "(scores - torch.ones_like(scores).triu(9) * 1e9).softmax"
        ),
        "the same except on long sequences",
        "softmax",
        "triu",
    ),
    "scaled by the number of heads": (
        PACKED,
        changed(PACKED, "math.sqrt(q.size(-1))", "self.heads"),
        "the same except on other sizes",
        "math.sqrt",
        "/ self.heads",
    ),
}


def diff(server, a, b, status=1):
    names = [
        f"{side}.py" if isinstance(given, str) else f"{side}.pt"
        for side, given in (("a", a), ("b", b))
    ]
    write(Path.cwd(), dict(zip(names, (a, b), strict=True)))
    return json.loads(
        server.client(
            "diff", *(f"{name}:Layer" for name in names), "--format=json", status=status
        ).stdout
    )


def line_at(found, side):
    location = found["difference"][side]["location"]
    return Path(location["path"]).read_text().splitlines()[location["line"] - 1]


@pytest.mark.parametrize("bug", BUGS)
def test_the_verdict_and_the_culprit(server, bug):
    a, b, summary, in_a, in_b = BUGS[bug]
    found = diff(server, a, b)
    assert found["summary"] == summary
    assert in_a in line_at(found, "a") and in_b in line_at(found, "b"), found["difference"]


def test_the_size_of_a_difference(server):
    assert (
        1e-5
        < diff(server, *BUGS["tanh against erf GELU"][:2])["difference"]["largest_absolute_gap"]
        < 5e-4
    )
    assert (
        "NaN or infinite only in A"
        in diff(server, *BUGS["a fully masked row"][:2])["difference"]["mismatch"]
    )


def test_the_same_is_status_0(server):
    assert (
        diff(server, PACKED, changed(FUSED, "v, mask)", "v)").replace(", mask=None", ""), status=0)[
            "verdict"
        ]
        == "VERDICT_SAME"
    )


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("3 * dim)", "3 * dim, bias=False)", "SAME_APART_FROM_BIASES"),
        ("q, k, v =", "k, v, q =", "SAME_APART_FROM_PACKING"),
        (
            "(3, self.heads, -1)).permute(2, 0, 3,",
            "(self.heads, 3, -1)).permute(3, 0, 2,",
            "SAME_APART_FROM_PACKING",
        ),
        ("return self.out(merged)", "return self.out(merged), scores", "SAME_EXCEPT"),
        ("return self.out(merged)", "return 1 / 0", "INCONCLUSIVE"),
        ("x, mask=None", "x, y, mask=None", "INCONCLUSIVE"),
    ],
)
def test_graded_verdicts(server, old, new, verdict):
    found = diff(server, PACKED, changed(PACKED, old, new))
    assert found["verdict"] == f"VERDICT_{verdict}"
    assert bool(found["reason"]) == (verdict == "INCONCLUSIVE")


@pytest.mark.parametrize(
    ("ending", "relation", "value"),
    [
        (" * 0.5", "FACTOR", 0.5),
        (" - 3", "OFFSET", -3),
        (".flip(1)", "PERMUTATION", 0),
        (".mT", "PERMUTATION", 0),
    ],
)
def test_relations(server, ending, relation, value):
    found = diff(server, PACKED, changed(PACKED, "self.out(merged)", f"self.out(merged){ending}"))
    assert found["difference"]["relation"] == f"RELATION_KIND_{relation}"
    assert found["difference"]["relation_value"] == pytest.approx(value)
    assert ending in line_at(found, "b")


def test_one_network_on_two_kernel_sets_is_the_same(tmp_path):
    with Server(tmp_path / "server", "--workers", 1, "--cpu-kernels", "avx2") as server:
        first = server.one(PACKED)
    with Server(tmp_path / "server", "--workers", 1, "--cpu-kernels", "default") as server:
        second = server.one(PACKED)
        assert first["cluster_id"] != second["cluster_id"] and first["family"] == second["family"]
        assert "Verdict: the same\n" in server.client("diff", first["id"], second["id"]).stdout
        assert "spans 2 profiles" in server.client("show", "Layer").stdout


DROPS = layer(
    "x = self.fc(x)\nx = self.drop(x)\nreturn x.sin()",
    "self.fc, self.drop = nn.Linear(dim, dim), nn.Dropout(0.5)",
)


def test_an_archive_traced_in_training_mode_is_different(server, tmp_path):
    module = build(write(tmp_path, {"made.py": DROPS}) / "made.py", 8)
    found = diff(server, DROPS, traced(module.train(), 2, 4, 8))
    assert found["verdict"] == "VERDICT_DIFFERENT" and "self.drop(x)" in line_at(found, "b")
    assert found["b"]["findings"] == []


@pytest.mark.parametrize("save", [scripted, lambda module: exported(module, 3, 5, 16)])
def test_an_archive_is_compared_at_its_own_size_and_leads_to_its_source(server, tmp_path, save):
    archive = save(build(write(tmp_path, {"made.py": DROPS}) / "made.py", 16))
    assert diff(server, DROPS, archive, status=0)["verdict"] == "VERDICT_SAME"
    assert "x.sin()" in line_at(diff(server, changed(DROPS, "sin", "cos"), archive), "b")


def test_the_text_names_both_lines_and_a_private_server_is_enough(tmp_path):
    write(tmp_path, {"old/m.py": PACKED, "new/m.py": BY_WIDTH})
    text = census("diff", "old/m.py:Layer", "new/m.py:Layer", status=1).stdout
    assert "A: div at old/m.py:12: scores = " in text and "B: div at new/m.py:12" in text


def test_an_unknown_symbol_is_bad_input(server, tmp_path):
    write(tmp_path, {"m.py": PACKED})
    assert (
        "Did you mean Layer?" in server.client("diff", "m.py:Layer", "m.py:Layr", status=2).stderr
    )
