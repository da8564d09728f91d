"""census.toml, census init, and what comes from the checkout."""

import json
import subprocess
from pathlib import Path

from harness import census, layer, members_of, passed, write

MODEL = layer(
    "return self.fc(x) * self.heads",
    "self.fc, self.heads = nn.Linear(dim, dim, bias), heads",
    parameters="dim, heads=8, bias=True",
)


def declared(server, lines, source=MODEL):
    config = '[[implementation]]\nsymbol = "Layer"\n' + lines
    return server.examine({"m.py": source, "census.toml": config})["m.py"]


def test_declared_arguments_win_and_the_rest_follow(server):
    member = declared(server, "init.dim = 16\ninit.bias = false")
    assert passed(member) == {"dim": "16", "heads": "2", "bias": "False"}
    assert member["bucket"] == "3/float/float32[2,4,16]"


def test_a_declared_shape_sets_the_sizes(server):
    member = declared(server, 'call.x = { shape = [5, 6], dtype = "float64" }')
    assert (passed(member)["dim"], member["output"]["dtype"]) == ("6", "float64")


def test_a_declared_config_is_completed(server):
    source = layer(
        "return self.fc(x) * self.k",
        "self.fc, self.k = nn.Linear(c.d_model, c.d_model), c.k",
        parameters="c",
    )
    assert passed(declared(server, "init.c = { config = { k = 0.25 } }", source)) == {
        "c": "Config(k=0.25, d_model=8)"
    }


def test_a_wrong_argument_name_is_the_members_failure(server):
    assert "'dimm'" in declared(server, "init.dimm = 4")["failure"]["message"]


def test_the_suggested_lines_are_a_config_that_can_be_mended(server):
    source = layer(
        "return x",
        "assert secret * 3 == int('1' + '23'), 'no'",
        parameters="secret",
    )
    root = server.checkout({"m.py": source.replace("Layer", "Picky")})
    report = server.client("submit", root, "--name=Picky").stdout
    assert "raised at construct: AssertionError: no" in report and "m.py:8: assert secret" in report
    lines = report[report.index("[[implementation]]") :].split("\n\n")[0].splitlines()
    [suspect] = [line for line in lines if "the failing line depends on this" in line]
    assert "init.secret" in suspect
    write(root, {"census.toml": "\n".join(lines).replace(suspect, "init.secret = 41")})
    assert json.loads(server.client("submit", root, "--format=json", "--name=Picky").stdout)[
        "buckets"
    ]


def test_init_writes_what_was_fitted_and_keeps_what_is_there(server, tmp_path):
    write(tmp_path, {"code/m.py": MODEL, "code/n.py": layer("return x").replace("Layer", "Other")})
    census("init", "code", "--name=Layer")
    text = Path("census.toml").read_text()
    assert 'root = "code"' in text and "init.heads = 2" in text and "bias" not in text
    Path("census.toml").write_text(text + "# mine\n")
    assert "Added 1 " in census("init", "code", "--all").stdout
    assert Path("census.toml").read_text().startswith(text + "# mine\n")

    reports = json.loads(server.client("submit", "--format=json").stdout)["censuses"]
    assert [report["name"] for report in reports] == ["Layer", "Other"]
    [again] = [m for m in members_of(reports[0]) if m["sources"][0]["repository"] == "code"]
    fitted = server.one(MODEL)
    assert (again["id"], again["probes"]) == (fitted["id"], fitted["probes"])


def test_entries_that_go_unused_are_pointed_out(server):
    root = server.checkout({"m.py": MODEL, "census.toml": '[[implementation]]\nsymbol = "layer"'})
    assert "no entry is for 'Layer'" in server.client("submit", root, "--name=Layer").stderr


def test_a_missing_file_is_reported_with_its_line(tmp_path):
    write(
        tmp_path,
        {"m.py": MODEL, "census.toml": '\n[[implementation]]\nsymbol = "Layer"\npath = "gone.py"'},
    )
    assert "census.toml:2: there is no file 'gone.py'" in census("run", status=2).stderr


def test_commit_branch_and_licence_come_from_the_checkout(server):
    files = {
        "models/m.py": MODEL.replace("Layer", "Tracked"),
        ".gitignore": "models/\n",
        "LICENSE": "SPDX-License-Identifier: MIT",
    }
    root = server.checkout(files)

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", "-C", root, *identity, *words], text=True).strip()

    git("init", "-b", "trunk")
    git("add", "--force", ".")
    git("commit", "-m", "first")
    [member] = members_of(
        json.loads(server.client("submit", root, "--name=Tracked", "--format=json").stdout)
    )
    [source] = member["sources"]
    assert (source["commit"], source["ref"], source["licence"]) == (
        git("rev-parse", "HEAD"),
        "trunk",
        "MIT",
    )
