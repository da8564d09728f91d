import json
import subprocess
import sys

import pytest

from attention import FUSED, PACKED, changed
from harness import BIN, CHECKOUT, Server, code, layer

LINEAR = layer("return self.fc(x)", "self.fc = nn.Linear(dim, 2 * dim)")
IN_OUT = (
    "self.w, self.b = nn.Parameter(torch.randn(dim, 2 * dim)), nn.Parameter(torch.zeros(2 * dim))"
)

SAME = {
    "fused kernel and separate projections": (PACKED, FUSED),
    "in place and without gradients": (
        PACKED,
        changed(
            changed(PACKED, "scores = scores / ", "scores /= "),
            "    def forward",
            "    @torch.no_grad()\n    def forward",
        ),
    ),
    "casts to float32": (
        PACKED,
        changed(
            PACKED,
            "scores.softmax(-1)",
            "scores.float().softmax(-1, dtype=torch.float32).to(v.dtype)",
        ),
    ),
    "values before weights": (
        PACKED,
        changed(PACKED, "scores.softmax(-1) @ v", "(v.mT @ scores.softmax(-1).mT).mT"),
    ),
    "weight stored as [in, out]": (LINEAR, layer("return self.b + x @ self.w", IN_OUT)),
    "the same by einsum": (
        LINEAR,
        layer("return torch.einsum('io,bni->bno', self.w, x) + self.b", IN_OUT),
    ),
    "the same through a copy": (
        LINEAR,
        layer("return F.linear(x, self.w.t().contiguous(), self.b)", IN_OUT),
    ),
    "a float32 literal": (
        layer("return x * 0.1"),
        layer("return x * torch.tensor([0.1], dtype=torch.float32)"),
    ),
}


@pytest.mark.parametrize("case", SAME)
def test_one_family(server, case):
    a, b = (server.one(source) for source in SAME[case])
    assert a["family"] == b["family"] != "", b["no_family_reason"]


def test_each_core_probe_sees_a_difference_of_its_own(server):
    bodies = [
        "x",
        "x + 1e-4",
        "x.clamp(-20, 20)",
        "x * (x.abs().max() > 0.1)",
        "x * (x.size(1) != 33)",
        "x * (x.size(1) <= 256)",
        "x * (x.size(2) == 8)",
    ]
    found = server.examine({f"{i}.py": layer(f"return {body}") for i, body in enumerate(bodies)})
    assert len({member["family"] for member in found.values()} - {""}) == len(bodies)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("calls = []\n" + layer("calls.append(0)\nreturn x * len(calls)"), "stateful"),
        (layer("import os\nreturn x * int.from_bytes(os.urandom(4))"), "stateful"),
        (layer("return torch.ones_like(x)"), "constant"),
        (layer("return self.fc(x * 0)", "self.fc = nn.Linear(dim, dim)"), "constant"),
        (layer("return torch.arange(x.size(1)), x"), "constant"),
        (layer("return torch.ones_like(x), x"), "constant"),
        (
            layer("return x * self.g.item()", "self.g = nn.Parameter(torch.ones(()))"),
            "could not be replaced",
        ),
        (layer("return self.fc[0](x)", "self.fc = [nn.Linear(dim, dim)]"), "could not be replaced"),
        (layer("assert x.element_size() == 4\nreturn x"), "float64"),
        (layer("return x * math.nan"), "no finite value"),
    ],
)
def test_no_family_is_better_than_a_wrong_one(server, source, reason):
    member = server.one(source)
    assert (member["outcome"], member["family"]) == ("OUTCOME_COMPARED", "")
    assert reason in member["no_family_reason"]


def families_of(server, groups):
    """For each group of sources, the families of its members."""
    files = {
        f"{i}_{j}.py": source for i, group in enumerate(groups) for j, source in enumerate(group)
    }
    found = server.examine(files)
    return [{found[f"{i}_{j}.py"]["family"] for j in range(len(g))} for i, g in enumerate(groups)]


def assert_a_family_each(server, *groups):
    families = families_of(server, groups)
    assert (
        [len(ids - {""}) for ids in families] == [len(ids) for ids in families] == [1] * len(groups)
    )
    assert len(set.union(*families)) == len(groups)


def test_stochastic_code_shares_a_family_only_if_many_seeds_agree(server):
    assert_a_family_each(
        server,
        [layer("return x + torch.randn_like(x)"), layer("return torch.randn(x.shape).add(x)")],
        [layer("return x + torch.rand_like(x)")],
        [layer("return x")],
        [layer("return x * (torch.rand(()) > 0.1)")],
        [layer("return x * (torch.rand(()) > 0.3)")],
        *([layer(f"return x.flip(-1) if torch.rand(1) < {p} else x")] for p in (0.13, 0.14, 0.18)),
        [layer("return x, x + torch.randn_like(x)")],
        [layer("return x, x * torch.rand_like(x)")],
        [layer("return x if torch.rand(()) > 0.1 else -x")],
    )
    description = server.one(layer("return F.dropout(x, 0.5)"))["description"]
    assert "stochastic" in description and "position" not in description


def test_stateful_code_shares_a_family_only_if_a_series_of_calls_agrees(server):
    def counting(factor):
        return layer(f"self.n += 1\nreturn x * {factor}", "self.n = 0")

    assert_a_family_each(
        server,
        [counting("self.n"), counting("(2 * self.n) / 2")],
        [counting("min(self.n, 50)")],
        [counting("1")],
        [layer("self.last, old = x, self.last\nreturn x + old", "self.last = 0")],
        [layer("self.last, old = x + self.last, self.last\nreturn x + old", "self.last = 0")],
    )


def test_a_series_gives_new_tokens_and_large_values(server):
    def remembering(kept, init="", call="x", value="x"):
        forward = f"new, old = {value}, self.old\nself.old = {kept}\nreturn new + old"
        return [layer(forward, f"self.old = 0\n{init}", call)]

    tokens = "self.table = nn.Embedding(64, dim)", "input_ids", "self.table(input_ids)"
    assert_a_family_each(
        server,
        remembering("new", *tokens),
        remembering("old if torch.is_tensor(old) else new", *tokens),
        remembering("new"),
        remembering("new.clamp(max=6)"),
    )


def test_a_table_that_takes_only_its_inputs_shape_has_a_family(server):
    table = "self.table = nn.Embedding(512, dim)"
    assert_a_family_each(
        server,
        [
            layer("return self.table(torch.arange(x.size(1)))", table),
            layer("return self.table.weight[: x.shape[1]]", table),
        ],
        [layer("return self.table(torch.arange(x.size(1)).clamp(max=20))", table)],
    )


@pytest.mark.parametrize(
    "is_rare",
    [
        "(x == 777).any()",
        "float((x.numpy() == 777).any())",
        "(777 in x[0, 0].tolist())",
        "(x[0, 0, 0].item() == 777)",
    ],
)
def test_a_table_that_waits_for_a_rare_value_is_not_taken_for_a_plain_one(server, is_rare):
    member = server.one(layer(f"return torch.arange(x.size(1)).sin() + {is_rare}"))
    assert (member["family"], member["no_family_reason"]) == ("", "its first output is constant")


def test_a_family_also_holds_outside_the_range_of_its_inputs(server):
    def area(sides):
        return f"from torch import nn\nclass Layer(nn.Module):\n    def forward(self, boxes):\n        return {sides}.prod(-1)\n"

    sides = "(boxes[..., 2:] - boxes[..., :2])"
    assert_a_family_each(server, [area(sides), area(f"(1 * {sides})")], [area(f"{sides}.relu()")])


@pytest.mark.parametrize(
    "remember",
    [
        "self.seen.append(n)",
        "self.most.data.fill_(n)",
        "self.note(n)",
        "next(self.counter)",
        "self.most.n = n",
    ],
)
def test_what_one_probe_leaves_in_an_instance_does_not_reach_the_next(server, remember):
    init = """
        self.fc, self.seen, self.counter = nn.Linear(dim, dim), [], itertools.count()
        self.register_buffer("most", torch.zeros(()), persistent=False)
        noted = []
        self.note, self.noted = lambda n: noted.append(n), lambda: len(noted)
        if "next" not in REMEMBER:
            self.counter = "0"
        """
    forward = f"""
        n, used = x.shape[1], self.seen or self.most or self.noted() or "1" in repr(self.counter)
        used = used or hasattr(self.most, "n")
        if x.abs().max() > 9 and not used:
            {remember}
        return self.fc(x) * (2 if used else 1)
        """
    prelude = f"import itertools\nREMEMBER = {remember!r}\n"
    plain = server.one(layer("return self.fc(x)", "self.fc = nn.Linear(dim, dim)"))
    assert server.one(prelude + layer(forward, init))["family"] == plain["family"] != ""


def test_a_class_of_one_width_is_still_known_as_its_reference(server):
    fixed = server.one(
        changed(PACKED, "self.heads, self.qkv,", "assert dim == 8\n        self.heads, self.qkv,")
    )
    assert (fixed["family"], fixed["reference"]) == (
        server.one(PACKED)["family"],
        "multi-head self-attention",
    )


def test_the_report_says_where_members_disagree(server):
    inverted = changed(PACKED, "~mask", "mask")
    files = {"a.py": PACKED.replace("Layer", "Mixer"), "b.py": inverted.replace("Layer", "Mixer")}
    done = server.client("submit", server.checkout(files), "--name=Mixer", "--format=json")
    [family] = json.loads(done.stdout)["buckets"][0]["families"]
    assert "mask" in family["disagreements"]
    assert "disagree on these extra probes: mask" in server.client("show", "Mixer").stdout


def test_a_function_is_named_whatever_it_is_called(server):
    source = code("def act(t):\n    return t * (1 + torch.erf(t / 2**0.5)) / 2")
    assert server.one(source, "act")["reference"] == "GELU (erf)"


@pytest.mark.parametrize("kernels", [None, "default"])
def test_the_references_have_their_recorded_families(monkeypatch, kernels):
    if kernels:
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", kernels)
    catalogue = CHECKOUT / "server/catalogue"
    fresh = subprocess.check_output(
        [sys.executable, catalogue / "fingerprint.py", BIN / "census"], text=True
    )
    assert fresh == (catalogue / "fingerprints.tsv").read_text()
    families = [str(json.loads(line.split("\t")[2])["digests"]) for line in fresh.splitlines()]
    assert len(set(families)) == len(families)


def test_ids_do_not_depend_on_the_order_of_submission_or_the_kernels(server, tmp_path):
    sources = [PACKED, LINEAR, changed(PACKED, "softmax(-1)", "softmax(-2)"), FUSED]
    forward = [server.one(source)["family"] for source in sources]
    with Server(
        tmp_path / "other", "--workers", 1, environment={"ATEN_CPU_CAPABILITY": "default"}
    ) as other:
        backward = [other.one(source) for source in reversed(sources)]
    assert backward[0]["profile"]["cpu_kernels"] == "DEFAULT"
    assert [member["family"] for member in reversed(backward)] == forward


def test_the_weights_before_a_pool_of_one_axis_are_found(server):
    pooled = (
        layer(f"return {pool}", "self.conv = nn.Conv1d(dim, dim, 1)")
        for pool in ("F.max_pool1d(self.conv(x), 2)", "self.conv(x).unfold(2, 2, 2).amax(3)")
    )
    a, b = (server.one(source.replace("(x)", "(x.mT)")) for source in pooled)
    assert a["family"] and a["family"] == b["family"]
