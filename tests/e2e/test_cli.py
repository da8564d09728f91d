"""The client's commands, reports and exit statuses."""

import json
import os
import pty
import re
import socket
import subprocess

import pytest

from harness import BIN, CHECKOUT, census, children_of, code, eventually, layer, write


def test_run_reports_every_element_and_keeps_nothing(tmp_path, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    extra = write(
        tmp_path / "extra", {"bad.py": layer("raise KeyError('k')").replace("Layer", "Attention")}
    )
    done = census(
        "run",
        CHECKOUT / "examples/attention",
        extra,
        "--name",
        "Attention",
        env=os.environ | {"TMPDIR": str(temporary)},
    )
    text = " ".join(done.stdout.split())
    for pattern in [
        r"^Attention =+ 12 implementations, 11 outputs, 10 families",
        r"from 3 papers and 1 repository .*\(census \d{4}-\d\d-\d\d, battery [0-9a-f]{12}\)",
        r"1 more implementation did not run \(KeyError 1\)",
        r"Bucket 1 of 4: arg 1: rank 3, kind float, dtype float32 -+ 6 implementations",
        r"families[^.]*\. The largest family has \d of the 12 implementations: multi-head self-attention\.",
        r"Families -+ - \d implementations: multi-head self-attention \d+ weights with biases · family \w{12} in bucket 1, \d outputs attention/",
        r"Families -+ .* Findings -+ .*stochastic attention/live_dropout.py:\d+: .* Method -+ .* Cluster ",
        r"Cluster \w{12}: 2 implementations from 1 paper, (recorded values identical|largest diff)",
        r"\[(\S+, ){8}…\] shape \[2, 4, 8\] · float32 · tuple",
        r"class \w{8} attention/separate.py:7 · paper arXiv:1706.03762 “Attention Is All You Need”",
        r"init d_model=8, n_heads=2 call x:3/float/float32; mask=None",
        r"finding: stochastic",
        r"raised at call: KeyError: 'k' bad.py:10: raise KeyError\('k'\)",
        r"not equivalence",
    ]:
        assert re.search(pattern, text), pattern
    assert done.stderr == "" and not list(temporary.iterdir())


def test_a_killed_client_takes_its_private_server_along(tmp_path, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    write(tmp_path, {"m.py": layer("while True:\n    pass")})
    client = subprocess.Popen(
        [BIN / "census", "run", "m.py", "--name=Layer"], env=os.environ | {"TMPDIR": str(temporary)}
    )
    eventually(
        lambda: [j for s in children_of(client.pid) for w in children_of(s) for j in children_of(w)]
    )
    client.kill()
    client.wait()
    eventually(lambda: not list(temporary.iterdir()))


def test_submit_streams_and_show_and_list_agree(server):
    root = server.checkout({"m.py": code("def act(x):\n    return x.relu()")})
    submitted = server.client("submit", root, "--name=act", "--paper=p<1>").stdout
    streamed, _, report = submitted.partition("\n\n")
    assert re.fullmatch(r"\w{12} +family \w{12} act repo\d+/m.py:5", streamed)
    assert report == server.client("show", "act").stdout
    markdown = server.client("show", "act", "--format=markdown").stdout
    assert markdown.startswith("# act\n") and r"paper p\<1\>" in markdown
    assert "act: 1 of 1 compared" in server.client("list").stdout
    listed = json.loads(server.client("list", "--format=json").stdout)["censuses"]
    assert "act" in [entry["name"] for entry in listed]


def test_all_takes_modules_and_tensor_functions(server):
    source = """
        class Base(nn.Module):
            def forward(self, x): return x.sin()
        class Derived(Base): pass
        class Dataset: pass
        def typed(x: torch.Tensor): return -x
        def untyped(x): return F.relu(x)
        def parse(path): return open(path).read().split()
    """
    done = server.client(
        "submit", server.checkout({"m.py": code(source)}), "--all", "--format=json"
    )
    assert [c["name"] for c in json.loads(done.stdout)["censuses"]] == [
        "Base",
        "Derived",
        "typed",
        "untyped",
    ]


def test_an_unknown_name_suggests_near_ones_and_keeps_the_rest(server):
    root = server.checkout({"m.py": layer("return x")})
    done = server.client("submit", root, "--name=Layer", "--name=layr", "--format=json", status=2)
    assert "named 'layr'. Did you mean Layer?" in done.stderr
    assert [c["name"] for c in json.loads(done.stdout)["censuses"]] == ["Layer"]


def test_the_bar_shows_on_a_terminal(server):
    controller, terminal = pty.openpty()
    command = [
        BIN / "census",
        "submit",
        server.checkout({"m.py": layer("return x")}),
        "--name=Layer",
        "--server",
        server.address,
    ]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"of 1 examined" in os.read(controller, 65536)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "nowhere", "--name=A"], "nowhere"),
        (["run", "."], "--name"),
        (["run"], "census.toml"),
        (["run", ".", "--name=A", "--format=xml"], "xml"),
        (["run", ".", "--name=A", "--timeout=0"], "--timeout"),
        (["diff", "m.py", "m.py:Layer"], "m.py:SYMBOL"),
        (["serve", "--workers=0"], "--workers"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_bad_usage_is_status_2(tmp_path, words, said):
    write(tmp_path, {"m.py": layer("return x")})
    assert said in census(*words, status=2).stderr


@pytest.mark.parametrize(
    "line",
    [
        "run . --name=A --token=hunter2",
        "--token hunter2 list",
        "admin restore x.db --token hunter2",
        "serve --token hunter2",
    ],
)
def test_a_misplaced_flag_is_named_without_its_value(line):
    said = census(*line.split(), status=2).stderr
    assert "no flag --token" in said and "hunter2" not in said


def test_an_unreachable_server_is_status_3():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert address in census("show", "A", "--server", address, status=3).stderr


@pytest.mark.parametrize("command", ["run", "serve", "submit", "show", "list", "diff", "init"])
def test_help_has_examples(command):
    assert f"Examples:\n  census {command}" in census(command, "--help").stdout
