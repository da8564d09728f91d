"""Each fault has its finding, its line and a script, and the right code beside it has none."""

import json
import runpy
import subprocess
import sys

import pytest
import torch

from archives import build, exported, scripted, traced
from attention import changed
from faults import CAUSAL, FAULTS, INNOCENT, LINEAR, ROTARY_DECODER
from harness import code, kinds, layer, write
from project import commit

KINDS = {fault.kind for fault in FAULTS.values()}
MHA = "self.attend = nn.MultiheadAttention(dim, heads)"
BLOCK = layer("return x + self.attend(x, x, x)[0]", MHA, parameters="dim, heads")
AGAINST = ["check", "--against=HEAD", "--format=json"]


@pytest.fixture(scope="module")
def members(server):
    """By source. One submission keeps both workers busy."""
    sources = {*INNOCENT.values(), *(text for f in FAULTS.values() for text in (f.good, f.bad))}
    files = {f"m{number}.py": source for number, source in enumerate(sorted(sources))}
    return {files[path]: member for path, member in server.examine(files).items()}


def states(member):
    return {
        check["kind"].removeprefix("FINDING_KIND_"): check["state"].removeprefix(
            "SELF_CHECK_STATE_"
        )
        for check in member["self_checks"]
    }


def run(script, monkeypatch):
    """In this process, since importing torch would take longer than all else."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    try:
        runpy.run_path(str(script))
    finally:
        torch.set_default_dtype(torch.float32)


def fails_until(mended, member, finding, root, monkeypatch, bad):
    path = member["sources"][0]["path"]
    assert "census" not in finding["script"].lower()
    write(root, {"show.py": finding["script"], path: bad})
    with pytest.raises(AssertionError) as raised:
        run(root / "show.py", monkeypatch)
    assert type(raised.value.__cause__).__name__ == "Finding"
    write(root, {path: mended})
    run(root / "show.py", monkeypatch)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_at_its_line_and_its_script_shows_it(members, name, tmp_path, monkeypatch):
    fault = FAULTS[name]
    good, bad = members[fault.good], members[fault.bad]
    assert kinds(good) & KINDS == set()
    assert (states(good)[fault.kind], states(bad)[fault.kind]) == ("PASSED", "FOUND")
    [finding] = (f for f in bad["findings"] if f["kind"] == f"FINDING_KIND_{fault.kind}")
    assert "\n" not in finding["evidence"] and finding["excuse"] == ""
    if fault.line != "*":
        line = fault.bad.splitlines()[finding["location"]["line"] - 1]
        assert (fault.line or fault.wrong) in line
    fails_until(fault.good, bad, finding, tmp_path, monkeypatch, fault.bad)


@pytest.mark.parametrize("name", INNOCENT)
def test_what_is_meant_is_no_finding(members, name):
    member = members[INNOCENT[name]]
    assert (member["outcome"], kinds(member) & KINDS) == ("OUTCOME_COMPARED", set())
    assert "PASSED" in states(member).values()


def test_a_name_or_a_cache_claims_causality(server):
    peeking = changed(changed(CAUSAL, "triu(1)", "triu(2)"), "self.causal:", "True:")
    peeking = changed(changed(peeking, ", causal=False", ""), "self.causal = causal", "")
    assert states(server.one(peeking))["LOOKS_AHEAD"] == "NOT_APPLICABLE"
    named = server.one(changed(peeking, "class Layer", "class CausalBlock"), "CausalBlock")
    assert kinds(named) == {"LOOKS_AHEAD"}
    assert kinds(server.one(changed(ROTARY_DECODER, "tril(seen)", "tril(99)"))) == {"LOOKS_AHEAD"}


def test_the_record_says_what_does_not_apply_and_what_could_not_run(server):
    member = server.one(layer("return torch.fft.rfft(self.fc(x)).abs()", LINEAR))
    assert states(member) == {
        **dict.fromkeys([*KINDS, "LEAVES_UNWRITTEN", "WRITES_OUT_OF_BOUNDS"], "NOT_APPLICABLE"),
        **dict.fromkeys(
            ["DEPENDS_ON_BATCH_SIZE", "NON_FINITE_GRADIENT", "UNREGISTERED_WEIGHT"], "PASSED"
        ),
        "BREAKS_IN_HALF": "COULD_NOT_RUN",
    }
    assert all(
        (c["state"] == "SELF_CHECK_STATE_PASSED") != bool(c["reason"])
        for c in member["self_checks"]
    )
    assert "not checked for breaks in half: " in server.client("members", "--name=Layer").stdout


def test_a_self_check_that_kills_the_process_costs_no_family_and_is_no_pass(server):
    member = server.one(
        layer("import os\nif x.dtype == torch.float16:\n    os.abort()\nreturn x.sin()")
    )
    assert member["family"] and set(states(member).values()) == {"COULD_NOT_RUN"}
    assert member["self_checks"][0]["reason"].startswith("the process ")


@pytest.mark.parametrize(
    ("good", "right", "wrong", "kind"),
    [
        ("return F.dropout(x, 0.5, self.training)", ", self.training", "", "STOCHASTIC"),
        ("self.n += 0\nreturn x + self.n", "+= 0", "+= 1", "STATEFUL"),
        ("return x.mul(2)", "mul(", "mul_(", "MUTATES_INPUT"),
        ("return x.softmax(-1)", "(-1)", "(0)", "MIXES_BATCH"),
        ("return F.softplus(x * x)", "F.softplus(x * x)", "(x * x).exp().log1p()", "NON_FINITE"),
        ("return x * 2", "* 2", "* 0", "CONSTANT"),
    ],
)
def test_the_findings_of_the_battery_have_scripts_too(
    server, tmp_path, monkeypatch, good, right, wrong, kind
):
    good = layer(good, "self.n = 0")
    member = server.one(bad := changed(good, right, wrong))
    [finding] = (f for f in member["findings"] if f["kind"] == f"FINDING_KIND_{kind}")
    assert kind == "CONSTANT" or wrong.replace("+= 1", "x + self.n") in finding["location"]["text"]
    fails_until(good, member, finding, tmp_path, monkeypatch, bad)


def test_the_script_of_code_that_names_a_gpu_needs_none(server, tmp_path):
    good = layer("return F.softplus(x.cuda() + torch.ones(1, device='cuda').to(x))")
    member = server.one(bad := changed(good, "F.softplus(", "(lambda y: y.exp().log1p())("))
    [finding] = member["findings"]
    write(tmp_path, {"show.py": finding["script"], "model.py": bad})
    shown = subprocess.run([sys.executable, "show.py"], capture_output=True, check=False)
    assert b"AssertionError: in float16" in shown.stderr


def as_notebook(source):
    cells = ["!pip install torch\nimport a_package_that_is_missing", source, TRAINS]
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


TRAINS = """
open('trained', 'w')
TABLE.get(open('trained', 'w'))
for i in range(1):
    import os
    open('trained', 'w')
if __name__ == '__main__':
    try:
        open('trained', 'w')
    except KeyboardInterrupt:
        pass
"""
SETTINGS_BELOW = """
try:
    from math import sqrt
except ImportError:
    pass
TABLE = {i: sqrt(i) for i in range(3)}
TABLE.update(gain=2)
if __name__ == '__main__':
    SHIFT = 1
"""


@pytest.mark.parametrize(
    ("path", "saved"),
    [
        ("model.ipynb", as_notebook),
        ("train.py", lambda source: "import missing, torch\n" + source + TRAINS),
    ],
)
def test_a_script_runs_only_what_the_layer_needs(server, tmp_path, monkeypatch, path, saved):
    good = layer(f"return F.softplus(x) * TABLE['gain'] + SHIFT * {len(path)}") + SETTINGS_BELOW
    bad = saved(changed(good, "F.softplus(x)", "x.exp().log1p()"))
    member = server.examine({path: bad})[path]
    [finding] = member["findings"]
    fails_until(saved(good), member, finding, tmp_path, monkeypatch, bad)
    assert not (tmp_path / "trained").exists()


def test_a_script_takes_the_fallback_for_a_file_that_does_not_import(server, tmp_path):
    guarded = "try:\n    from fast import op\nexcept ImportError:\n    op = torch.exp\n"
    files = {
        "fast.py": "import missing\ndef op(x):\n    return missing.op(x)\n",
        "model.py": layer("return op(x).log1p()") + guarded,
    }
    [finding] = server.examine(files)["model.py"]["findings"]
    write(tmp_path, files | {"show.py": finding["script"]})
    shown = subprocess.run([sys.executable, "-B", "show.py"], capture_output=True, check=False)
    assert b"AssertionError: in float16" in shown.stderr


def test_a_script_does_without_a_class_attribute_that_does_not_import(server, tmp_path):
    source = "from absent import URLS\n" + changed(
        layer("return x.relu_()"), "    def forward", "    urls = URLS\n    def forward"
    )
    [finding] = server.one(source)["findings"]
    write(tmp_path, {"show.py": finding["script"], "model.py": source})
    done = subprocess.run([sys.executable, "show.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "AssertionError: the call changed `x`" in done.stderr


def test_a_history_that_the_fit_took_for_sequence_first_is_checked_batch_first(server):
    body = """
        keys = self.fc(history).view(len(query), -1, query.shape[-1])
        scores = (keys * query[:, None]).sum(-1)
        if mask is not None:
            scores = scores.masked_fill(mask == 0, -1e4)
        return (scores.softmax(-1)[..., None] * keys).sum(1)
        """
    member = server.one(layer(body, LINEAR, "query, history, mask=None"))
    assert states(member)["LEAKS_PADDING"] == "PASSED"


def test_a_weight_that_is_never_initialised_gets_values(server):
    init = "self.w = nn.Parameter(torch.empty(dim))\nself.is_nan = bool(self.w.isnan().all())"
    # Only where the memory's content was known does the layer have a fault to find.
    member = server.one(layer("return x * self.w / (len(x) if self.is_nan else 1)", init))
    assert states(member)["DEPENDS_ON_BATCH_SIZE"] == "FOUND"


def test_the_same_code_elsewhere_gets_its_own_path_and_line(server):
    bad = FAULTS["a softplus that is written out"].bad
    places = []
    for files in ({"a.py": bad}, {"b.py": "\n" * 9 + bad}):
        [member] = server.results(server.submit(files))
        [finding] = (f for f in member.findings if "float16" in f.evidence)
        assert f'"{finding.location.path}"' in finding.script
        places.append((finding.location.path, finding.location.line))
    assert places == [("a.py", places[0][1]), ("b.py", places[0][1] + 9)]


def caller(line):
    return code(f"""
        from model import Layer
        class Encoder(nn.Module):
            def __init__(self, dim, heads):
                super().__init__()
                self.block = Layer(dim, heads)
            def forward(self, x):
                {line}
                return self.block(x)
        """)


MEAN = layer("return x - x.mean(0)")
READS_IDS = layer(
    "return self.rnn(self.table(x))[0]",
    "self.table, self.rnn = nn.Embedding(99, dim), nn.GRU(dim, dim, bidirectional=True)",
)
BY_POSITION = layer(
    "return x + self.table[: len(x)]", "self.table = nn.Parameter(torch.randn(99, 1, dim))"
)


@pytest.mark.parametrize(
    ("files", "mixes"),
    [
        ({"model.py": BLOCK}, False),
        ({"model.py": changed(MEAN, "return", "steps, batch, _ = x.shape\n        return")}, False),
        ({"model.py": changed(BY_POSITION, "return", '"""x: [T, B, C]"""\n        return')}, False),
        ({"model.py": MEAN, "encoder.py": caller("x = x.permute(1, 0, 2)")}, False),
        ({"model.py": READS_IDS}, False),
        ({"model.py": MEAN, "encoder.py": caller("pass")}, True),
        ({"model.py": BLOCK, "encoder.py": caller("B, N, C = x.shape")}, True),
        (
            {"model.py": changed(BLOCK, "return", "batch, length, _ = x.shape\n        return")},
            True,
        ),
        ({"model.py": changed(BLOCK, "x + self", "x.mean(1, keepdim=True) + self")}, True),
    ],
)
def test_a_layer_that_is_shown_to_be_sequence_first_mixes_no_batch(server, files, mixes):
    [member] = server.results(server.submit(files))
    assert len(member.findings) == (2 if mixes else 0)


def test_the_gate_reads_both_versions_of_a_layer_as_sequence_first(server, tmp_path):
    commit(tmp_path, {"model.py": MEAN, "encoder.py": caller("x = x.permute(1, 0, 2)")})
    write(tmp_path, {"model.py": changed(MEAN, "x - x.mean(0)", "-x.mean(0) + x")})
    assert json.loads(server.client(*AGAINST, "--name=Layer").stdout)["passed"]


@pytest.mark.parametrize("save", [exported, traced])
def test_an_archive_from_training_mode_is_not_called_stochastic(server, tmp_path, save):
    dropping = layer("return self.f(x)", "self.f = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())")
    live = layer("return F.dropout(x)")
    write(tmp_path, {"dropping.py": dropping, "live.py": live})
    found = server.examine(
        {
            "training.pt": save(build(tmp_path / "dropping.py", 8).train(), 2, 4, 8),
            "live.pt": save(build(tmp_path / "live.py", 8), 2, 4, 8),
            "scripted.pt": scripted(build(tmp_path / "dropping.py", 8).train()),
        }
    )
    assert kinds(found["training.pt"]) == kinds(found["scripted.pt"]) == set()
    assert not found["training.pt"]["family"]
    [finding] = found["live.pt"]["findings"]
    assert finding["evidence"].startswith("in the mode that it was exported in, another seed")
    assert set(states(found["live.pt"]).values()) == {"COULD_NOT_RUN"}


def test_a_new_finding_fails_the_gate_until_it_is_accepted(server, tmp_path, monkeypatch):
    """No probe of the old code has the new option."""
    bad = changed(CAUSAL, "triu(1)", "triu(2)")
    commit(
        tmp_path, {"model.py": CAUSAL.replace("causal", "windowed").replace("triu(1)", "triu(2)")}
    )
    write(tmp_path, {"model.py": bad})
    [result] = json.loads(server.client(*AGAINST, "--repro=show.py", status=1).stdout)["results"]
    [problem] = result["problems"]
    assert "new finding, looks ahead" in problem["message"]
    assert "softmax" in bad.splitlines()[problem["location"]["line"] - 1]
    with pytest.raises(AssertionError, match="`causal` is true"):
        run(tmp_path / "show.py", monkeypatch)

    write(
        tmp_path, {"census.toml": '[[accept]]\nfinding = "looks_ahead"\nreason = "By one frame"\n'}
    )
    assert "Accepted (By one frame)" in server.client(*AGAINST).stdout


def test_the_lock_has_findings_and_what_could_not_be_checked(server, tmp_path):
    spectrum = layer("return torch.fft.ifft(torch.fft.fft(x)).real.exp().log()")
    entry = '[[implementation]]\nsymbol = "Layer"\npath = "{}.py"\n'.format
    files = {"a.py": spectrum, "c.py": FAULTS["layers in a dict"].bad}
    write(tmp_path, files | {"census.toml": entry("a") + entry("c")})
    server.client("check", "--update")
    lock = (tmp_path / "census.lock").read_text()
    assert 'not_checked = ["breaks in half"]' in lock and '"unregistered weight"' in lock

    # The overflow was there before, where no check could see it.
    write(tmp_path, {"a.py": layer("return x.exp().log()")})
    report = server.client("check", "--allow=precision").stdout
    assert "the old code could not be checked for, breaks in half" in report
