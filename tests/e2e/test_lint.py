"""census lint, and the lists of findings across a server."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from attention import changed
from faults import CAUSAL, FAULTS, LINEAR
from harness import CHECKOUT, Server, census, code, layer, write
from project import commit

PEEKING = changed(CAUSAL, "triu(1)", "triu(2)")
PEEKING_LINE = 1 + next(i for i, line in enumerate(PEEKING.splitlines()) if "softmax" in line)
PARENT = code("""
    from .attention import Layer
    class Decoder(nn.Module):
        def __init__(self, dim=64, heads=4, causal=True):
            super().__init__()
            self.attend = Layer(dim, heads, causal)
        def forward(self, x):
            return x + self.attend(x)
    """)
PROJECT = {
    "my net/__init__.py": "import a_package_that_the_layers_do_not_need\n",
    "my net/attention.py": PEEKING,
    "my net/decoder.py": PARENT,
    "broken.py": layer("raise ValueError('not written yet')"),
    "noise.py": layer("return x + torch.randn_like(x)"),
    "listed.py": FAULTS["layers in a dict"].bad,
}
ACCEPT = '[[accept]]\nfinding = "{}"\nreason = "It is meant"\n'.format


def lint(*words, status=1, **options):
    return census("lint", *words, status=status, **options)


def test_a_project_in_text_annotations_sarif_and_scripts(tmp_path):
    write(tmp_path, PROJECT | {"census.toml": ACCEPT("unregistered_weight")})
    done = lint(".", "--annotations", "--sarif=out/a.sarif", "--repro=scripts")
    [line] = done.stdout.splitlines()
    assert re.fullmatch(
        rf"my net/attention.py:{PEEKING_LINE}: looks_ahead: `causal` is true.*\(in Layer and 1 other\)",
        line,
    )
    assert (
        f"::error file=my net/attention.py,line={PEEKING_LINE},title=looks_ahead::" in done.stderr
    )
    assert (
        "broken.py:5: note: Layer was not checked: raised: ValueError: not written" in done.stderr
    )
    assert (
        "1 finding in 4 implementations. Accepted in census.toml: 1. "
        "Left out as probably no fault: 1. 1 more could not run."
    ) in done.stderr

    [run] = json.loads((tmp_path / "out/a.sarif").read_text())["runs"]
    results = {result["ruleId"]: result for result in run["results"]}
    assert set(results) <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert results["looks_ahead"]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20net/attention.py"},
        "region": {"startLine": PEEKING_LINE},
    }
    assert {
        name: [s["justification"] for s in r.get("suppressions", [])] for name, r in results.items()
    } == {
        "looks_ahead": [],
        "unregistered_weight": ["It is meant"],
        "stochastic": ["it draws samples on purpose"],
    }
    assert "not written yet" in str(run["invocations"][0]["toolExecutionNotifications"])

    [script] = (tmp_path / "scripts").iterdir()
    for source, status in ((PEEKING, 1), (CAUSAL, 0)):
        write(tmp_path, {"my net/attention.py": source})
        shown = subprocess.run(
            [sys.executable, "-IB", script], capture_output=True, cwd="/", check=False
        )
        assert shown.returncode == status and (b"AssertionError: `causal`" in shown.stderr) == bool(
            status
        )


def test_a_finding_is_accepted_only_where_the_entry_says(tmp_path):
    files = dict.fromkeys(["a.py", "vendor/b.py", "c.py"], PEEKING)
    files["d.py"] = changed(PEEKING, "class Layer", "class Other")
    scopes = ['path = "a.py"\n', 'path = "vendor/"\n', 'symbol = "Other"\n']
    entries = [ACCEPT("Looks ahead") + scope for scope in scopes]
    write(tmp_path, files | {"census.toml": "".join(entries) + ACCEPT("LEAKS_PADDING")})
    report = json.loads(lint(".", "--format=json").stdout)
    assert [found["name"] for found in report["findings"] if not found["accepted"]] == [
        "c.py:Layer"
    ]
    assert lint("a.py", "vendor", status=0).stdout == ""


def test_accepting_one_user_of_a_helper_leaves_the_other(tmp_path):
    user = layer("return soft(x)") + "def soft(x):\n    return x.exp().log1p()\n"
    other = "from a import soft\n" + changed(
        layer("return soft(x) + 1"), "class Layer", "class Other"
    )
    accepted = ACCEPT("breaks_in_half") + 'symbol = "Layer"\n'
    write(tmp_path, {"a.py": user, "b.py": other, "census.toml": accepted})
    assert "(in Other and 2 others)" in lint(".").stdout


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            '[[accept]]\nfinding = "looks_ahead"\nreason = " "',
            "census.toml:1: to accept a finding, give a 'reason'",
        ),
        (ACCEPT("look_ahead"), "Did you mean 'looks_ahead'?"),
        ('[[accept]]\nreason = "why"', "say which 'finding'"),
        ('[accept]\nfinding = "looks_ahead"', "write [[accept]]"),
    ],
)
def test_a_bad_entry_is_refused(tmp_path, entry, message):
    write(tmp_path, {"model.py": PEEKING, "census.toml": entry})
    assert message in lint(".", status=2).stderr


def test_what_is_probably_no_fault_does_not_count(tmp_path):
    table = "self.table = nn.Embedding(99, dim)"
    excused = {
        "in_place": layer("return F.relu(x, inplace=True)", parameters="inplace=True"),
        "positions": layer("return self.table(torch.arange(x.shape[1]))", table),
        "interface": layer("return self.fc(x)", LINEAR, "x, context"),
        "logarithm": layer("return torch.stack([x.log(), (-x).log()])"),
        "time_first": layer("return x + self.table(torch.arange(len(x)))[:, None]", table),
        "loss": changed(layer("return x.square().mean()"), "class Layer", "class SquareLoss"),
        "own_generator": "import random\n"
        + layer("return x * self.draws.random()", "self.draws = random.Random(1)"),
        "schedule": layer("return x * sigmas[0]", call="x, sigmas"),
        "product": layer("return (x.square().sum(-1) - x.prod(-1).tanh()) / 9"),
        "mask_for_training": layer(
            "y = F.scaled_dot_product_attention(x, x, x).sum()\n"
            "return x, y * mask.sum() if self.training and mask is not None else x",
            call="x, mask=None",
        ),
        "prefix": changed(
            layer(
                "n = x.shape[1]\n"
                "sees = torch.ones(n, n, dtype=torch.bool).tril()\n"
                "sees[: self.seen, : self.seen] = True\n"
                "return F.scaled_dot_product_attention(self.fc(x), x, x, sees)",
                f"self.seen = n_unmasked\n{LINEAR}",
                parameters="dim, n_unmasked",
            ),
            "class Layer",
            "class CausalLayer",
        ),
        "first_axis": layer("return x.softmax(self.dim)", "self.dim = dim", parameters="dim=0"),
        "pairs": layer("return x.sum(1).square() - x.square().sum(1)"),
        "stand_in": layer(
            "return (x + self.gate(x)).exp().log1p()", "self.gate = gate", parameters="gate"
        ),
        "two_masks": layer(
            "y = F.scaled_dot_product_attention(x, x, x, attn_mask)\n"
            "return y if keep_mask is None else y * keep_mask[..., None]",
            call="x, keep_mask=None, attn_mask=None",
        ),
        "other_branch": layer(
            "if self.dual:\n    return F.scaled_dot_product_attention(x, x, x, mask)\n"
            "return x.softmax(-1)",
            "self.dual = dual",
            "x, mask=None",
            "dual=False",
        ),
        "lookahead": changed(
            layer(
                "return self.conv(F.pad(x.mT, (1, self.lookahead))).mT",
                "self.conv, self.lookahead = nn.Conv1d(dim, dim, 3), 1",
            ),
            "class Layer",
            "class CausalLayer",
        ),
        "unknown_range": layer("return (x * odds.exp()).sum(-1).log1p()", call="x, odds"),
        "graph": layer(
            "return x.index_add(0, edge_index[0], x[edge_index[1]])", call="x, edge_index"
        ),
        "matrix": layer("return self.fc(x).T.softmax(-1).T", LINEAR),
        "resettable": layer("self.total += 1\nreturn x + self.total", "self.total = 0")
        + "\n    def reset(self):\n        self.total = 0\n",
        "balanced": layer("return self.sinkhorn(self.fc(x)).argmax(-1)", LINEAR)
        + "\n    def sinkhorn(self, x):\n        return x.softmax(0)\n",
        "imputer": changed(
            layer("return F.scaled_dot_product_attention(x, x, x)", call="x, mask=None"),
            "class Layer",
            "class Imputer",
        ),
        "standardised": code("def norm_scale(x: torch.Tensor):\n    return x - x.mean(0)"),
        "places_on_another_axis": layer(
            "return x * (offset + torch.arange(x.shape[-3])).cos()[:, None, None]",
            call="x, offset=0",
        ),
        "unknown_option": layer(
            "return x.softmax(-1 if self.how.istitle() else 0)",
            "self.how = how",
            parameters="how: str",
        ),
        "two_sequences": layer(
            "return F.scaled_dot_product_attention(x, x, x) + memory.mean(1, True) + 0 * mask.sum()",
            call="x, memory, mask",
        ),
        "distance": layer("return (x - target).square().sum().sqrt()", call="x, target"),
        "no_axis": layer("return self.soft(self.fc(x))", f"self.soft = nn.Softmax()\n{LINEAR}"),
        "heads": layer("return F.scaled_dot_product_attention(x, x, x)", call="x, head_mask=None"),
        "zeros_are_padding": layer(
            "kept = x.abs().sum(-1) > 0\n"
            "y = F.scaled_dot_product_attention(x, x, x, kept[:, None])\n"
            "return y if mask is None else y * mask[..., None]",
            call="x, mask=None",
        ),
        "own_labels": layer(
            "x = self.table(ids)\n"
            "x = F.scaled_dot_product_attention(x, x, x, mask if mask is None else mask[:, None])\n"
            "return F.cross_entropy(x.mT, ids)",
            table,
            "ids, mask=None",
        ),
        "estimate": layer(
            "return (x if est_mask is None else x * est_mask[..., None]) + x.mean(1, True)",
            call="x, est_mask=None",
        ),
        "one_step": layer(
            "at = torch.arange(x.shape[1]) if not step else torch.tensor([step])\n"
            "return x + self.table(at)",
            table,
            "x, step=None",
        ),
        "pair": layer("a, b = x\nreturn self.fc(a) + b.mean(0)", LINEAR),
        "wrapper": layer(
            "return self.net.go(x) - self.net.go(x).mean(0)", "self.net = net", "x", "net"
        )
        + "class Net(nn.Module):\n    def forward(self, x):\n        return x.tanh()\n"
        + "    def go(self, x):\n        return self(x)\n",
        "mask_of_floats": layer(
            "scores = self.fc(x) @ x.mT * mask + (1 - mask) * -1e30\nreturn scores.softmax(-1) @ x",
            LINEAR,
            "x, mask",
        ),
        "named_mask": layer(
            "return F.scaled_dot_product_attention(x, x, x, is_causal=mask == 'future')",
            call="x, mask=None",
        ),
        "given_sublayer": layer("return x + sublayer(self.fc(x))[0]", LINEAR, "x, sublayer"),
        "helper": code("def centred(x: torch.Tensor):\n    return x - x.mean(0)"),
    }
    counted = {
        "mutates_input": layer("return self.fc(F.relu(x, inplace=True))", LINEAR),
        "breaks_in_half": layer("return x > 0, 7 * x.exp().log1p().sum(-1)"),
        "stateful": layer(
            "states = self.total = self.total + 1\nreturn x + states",
            "self.total, self.draws = 0, torch.Generator()",
        ),
        "stochastic": layer("return F.dropout(x)"),
        "mixes_batch": layer(
            "T = x.shape[1]\nreturn (x @ self.fc.weight.T).softmax(0) / T", LINEAR
        ),
        "depends_on_batch_size": layer("B, T, C = x.shape\nreturn self.fc(x.float()) / B", LINEAR),
        "non_finite_gradient": layer(
            "gap = pred - target\nreturn torch.where(gap > 0, gap.sqrt(), 0)", call="pred, target"
        ),
        "non_finite": layer("e = (x.double() ** 3).exp()\nreturn e / (1 + e)"),
        "leaks_padding": layer(
            "return F.scaled_dot_product_attention(x, x, x)", call="x, mask=None"
        ),
    }
    write(tmp_path, {f"{name}.py": source for name, source in (excused | counted).items()})
    report = json.loads(lint(".", "--format=json").stdout)
    found = [(f["name"].partition(".")[0], f["finding"]) for f in report["findings"]]
    assert {name for name, finding in found if finding["excuse"]} >= set(excused)
    assert {(name, f["kind"]) for name, f in found if not f["excuse"]} == {
        (name, f"FINDING_KIND_{name.upper()}") for name in counted
    }


def test_what_follows_from_a_caller_or_a_batch_is_no_finding(tmp_path):
    files = {
        "longest.py": layer(
            "return x[:, : (x[..., 0] > 0).sum(1).max() + 1]", call="x", parameters=""
        ),
        "given.py": layer("return self.parts.embed(x)", "self.parts = parts", parameters="parts"),
    }
    write(tmp_path, files)
    report = json.loads(lint(".", "--format=json", status=0).stdout)
    assert not [gap for gap in report["gaps"] if not gap["kinds"]]
    kinds = {f["finding"]["kind"].removeprefix("FINDING_KIND_") for f in report["findings"]}
    assert kinds.isdisjoint({"DEPENDS_ON_BATCH_SIZE", "UNREGISTERED_WEIGHT"})


def test_a_score_that_only_becomes_minus_infinity_is_not_blamed(tmp_path):
    body = """
        seen = torch.ones(x.shape[1], x.shape[1]).tril().to(x.dtype)
        x = (-1e9 * (1 - seen)).softmax(-1) @ x
        return x / x.pow(2).mean(-1, True).sqrt()
        """
    write(tmp_path, {"model.py": layer(body)})
    found = (f["finding"] for f in json.loads(lint(".", "--format=json").stdout)["findings"])
    [line] = [f["location"]["text"] for f in found if f["kind"].endswith("BREAKS_IN_HALF")]
    assert "x.pow(2)" in line


def test_a_leaking_mask_hides_no_finding_about_another_argument(tmp_path):
    body = "return F.scaled_dot_product_attention(x, x, x) + 0 * extra + 0 * mask.sum()"
    write(tmp_path, {"model.py": layer(body, call="x, extra, mask")})
    report = json.loads(lint(".", "--format=json", status=0).stdout)
    assert {(f["finding"]["kind"], f["finding"]["argument"]) for f in report["findings"]} >= {
        ("FINDING_KIND_IGNORES_ARGUMENT", "extra"),
        ("FINDING_KIND_LEAKS_PADDING", "mask"),
    }


def test_a_finding_that_no_script_confirms_does_not_count(tmp_path):
    body = "import os\nif x.dtype == torch.float16:\n    os.abort()\nreturn x.softmax(0)"
    write(tmp_path, {"model.py": layer(body)})
    assert "Left out as probably no fault: 1" in lint(".", status=0).stderr


def test_the_commit_hook_takes_the_staged_files_with_or_without_a_layer(tmp_path):
    [hook] = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    program, *words = shlex.split(hook["entry"])
    commit(tmp_path, PROJECT | {"setup.py": "print('hello')\n"})
    assert program == "census"
    assert "0 findings" in census(*words, "setup.py").stderr
    assert "looks_ahead" in census(*words, "setup.py", "my net/decoder.py", status=1).stdout


def test_what_submitted_code_says_gives_no_command_to_a_runner(tmp_path):
    write(tmp_path, {"model.py": layer("raise ValueError('a\\n::stop-commands::b\\x1b[2J')")})
    done = lint(".", status=0, env=os.environ | {"GITHUB_ACTIONS": "true"})
    assert (
        "stop-commands" in done.stderr and "\x1b" not in done.stderr and "\n::" not in done.stderr
    )


def test_members_and_pages_list_a_kind_across_censuses(tmp_path):
    with Server(tmp_path / "server") as server:
        other = changed(PEEKING, "class Layer", "class Other")
        server.events(server.submit({"a.py": PEEKING, "b.py": CAUSAL}, repository="one"))
        server.events(server.submit({"c.py": other}, "Other", repository="two"))

        def listed(*flags):
            members = json.loads(server.client("members", *flags, "--format=json").stdout)[
                "members"
            ]
            return sorted(member["sources"][0]["path"] for member in members)

        assert (
            listed("--finding=looks_ahead")
            == listed("--finding", "LOOKS-AHEAD")
            == ["a.py", "c.py"]
        )
        assert listed("--finding=looks_ahead", "--name=Other") == ["c.py"]
        assert listed("--finding=stochastic") == []
        assert "looks_ahead" in server.client("members", "--finding=peeks", status=2).stderr
        page = server.get("/findings?kind=looks+ahead").text
        assert "one/a.py" in page and "two/c.py" in page and "b.py" not in page
        assert server.get("/findings?kind=peeks").status == 404

        server.events(server.submit({"c.py": changed(other, "triu(2)", "triu(1)")}, "Other", "two"))
        assert listed("--finding=looks_ahead") == ["a.py"]
