import pytest

from attention import FUSED, PACKED, changed
from harness import kinds, layer

MIXES = {"MIXES_BATCH", "DEPENDS_ON_BATCH_SIZE"}
CASES = {
    "attention": (PACKED, set()),
    "fused attention with a rate that it never uses": (FUSED, set()),
    "dropout and batch norm in evaluation mode": (
        layer("return self.f(x)", "self.f = nn.Sequential(nn.BatchNorm2d(dim), nn.Dropout(0.5))"),
        set(),
    ),
    "a shift by the largest of the whole batch": (layer("return (x - x.max()).softmax(-1)"), set()),
    "a cache that changes nothing": (layer("self.last = x.shape\nreturn x.sin()"), set()),
    "noise from torch": (layer("return x + torch.randn_like(x)"), {"STOCHASTIC"}),
    "noise from NumPy": (layer("import numpy\nreturn x + numpy.random.rand()"), {"STOCHASTIC"}),
    "a rare skip": (
        layer("import random\nreturn x if random.random() < 0.1 else -x"),
        {"STOCHASTIC"},
    ),
    "running sum": (
        layer("self.sum += 1\nreturn x + self.sum", "self.register_buffer('sum', torch.zeros(1))"),
        {"STATEFUL"},
    ),
    "in-place activation": (layer("return F.relu(x, inplace=True)"), {"MUTATES_INPUT"}),
    "in place after a cast that is none": (layer("return x.float().mul_(2)"), {"MUTATES_INPUT"}),
    "mean over the batch": (layer("return x - x.mean(0)"), MIXES),
    "scaling by the largest of the whole batch": (
        layer("return x / x.abs().max()"),
        MIXES,
    ),
    "the last item": (layer("return x - x[-1:]"), MIXES),
    "a cache that is never refreshed": (
        layer(
            "if self.m is None:\n    self.m = x[:, :1].clone()\nreturn x + self.m", "self.m = None"
        ),
        {"STATEFUL"},
    ),
    "unused context": (layer("return x.sin()", call="x, context"), {"IGNORES_ARGUMENT"}),
    "masked_fill whose result is dropped": (
        changed(PACKED, "scores = scores.masked_fill", "scores.masked_fill"),
        {"IGNORES_ARGUMENT", "LEAKS_PADDING"},
    ),
    "overflow at a large scale": (layer("return (x * x).exp()"), {"NON_FINITE"}),
    "only weights": (
        layer("return self.w.expand_as(x)", "self.w = nn.Parameter(torch.ones(dim))"),
        {"CONSTANT", "IGNORES_ARGUMENT"},
    ),
    "a layer that starts at zero": (
        layer("return x * self.w", "self.w = nn.Parameter(torch.zeros(dim))"),
        set(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_findings(server, case):
    source, expected = CASES[case]
    member = server.one(source)
    assert (member["outcome"], kinds(member)) == ("OUTCOME_COMPARED", expected)
    assert all(
        finding["evidence"] and "\n" not in finding["evidence"] for finding in member["findings"]
    )


@pytest.mark.parametrize(
    ("source", "polarity"),
    [
        (PACKED, "TRUE_ALLOWS"),
        (FUSED, "TRUE_ALLOWS"),
        (changed(PACKED, "~mask", "mask[:, None, None, :]"), "TRUE_BLOCKS"),
        (changed(PACKED, "scores.masked_fill(~mask, -math.inf)", "scores + mask"), "ADDITIVE"),
    ],
)
def test_the_polarity_of_a_mask(server, source, polarity):
    assert server.one(source)["masks"] == [
        {"argument": "mask", "polarity": f"MASK_POLARITY_{polarity}"}
    ]


@pytest.mark.parametrize(
    "source",
    [
        changed(FUSED, "v, mask)", "v, mask, self.dropout)"),
        changed(
            changed(FUSED, "v, mask)", "v, mask, self.dropout.attn_pdrop)"), "dropout=0.0", "config"
        ).replace("heads, dropout\n", "heads, config\n"),
    ],
)
def test_dropout_that_would_stay_live_is_found_and_keeps_the_family(server, source):
    member = server.one(source)
    assert [(f["kind"], f["probe"]) for f in member["findings"]] == [
        ("FINDING_KIND_STOCHASTIC", "dropout")
    ]
    assert member["family"] == server.one(PACKED)["family"]
