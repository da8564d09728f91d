"""census capture, and the fit of an entry with `shrink = true`."""

import json
import os
import signal
import sys
import tomllib

import pytest
import torch

from harness import census, code, eventually, layer, passed, start, write

SETTINGS = """
from dataclasses import dataclass

@dataclass
class Settings:
    vocab_size: int = 50_000
    width: int = 768
    depth: int = 12
    heads: int = 12
    gated: bool = False
"""
MODEL = code("""
    import copy

    class Mixer(nn.Module):
        def __init__(self, settings, norm):
            super().__init__()
            self.norm, self.gated, self.heads = norm, settings.gated, settings.heads
            self.gain = nn.Parameter(torch.ones(settings.width))

        def forward(self, x, temperature=1.0):
            y = self.norm(x).unflatten(-1, (self.heads, -1)).div(temperature).softmax(-1).flatten(2)
            return x + (y * x.sigmoid() if self.gated else y) * self.gain

    class Model(nn.Module):
        def __init__(self, settings):
            super().__init__()
            self.embedding = nn.Embedding(settings.vocab_size, settings.width)
            mixer = Mixer(settings, nn.LayerNorm(settings.width, eps=0.001))
            self.mixers = nn.ModuleList(copy.deepcopy(mixer) for _ in range(settings.depth))

        def forward(self, ids):
            x = self.embedding(ids)
            for mixer in self.mixers:
                x = mixer(x, temperature=0.7)
            return x
""")
TRAINING = """
import torch
from lab.model import Model
from settings import Settings

Model(Settings(gated=True))(torch.full((2, 256), 31337)).sum().backward()
"""


def capture(script, *words, **options):
    return census("capture", "--", sys.executable, "-B", script, *words, **options)


def entries(folder):
    return tomllib.loads((folder / "census.toml").read_text())["implementation"]


def test_a_model_of_real_size_is_captured_shrunk_and_gated(server, tmp_path):
    write(tmp_path, {"settings.py": SETTINGS, "lab/model.py": MODEL, "train.py": TRAINING})
    assert "Added 2 implementations" in capture("train.py").stdout
    mixer, model = entries(tmp_path)
    assert mixer["init"]["norm"]["python"] == "torch.nn.LayerNorm(normalized_shape=768, eps=0.001)"
    assert mixer["call"] == {"x": {"shape": [2, 256, 768], "dtype": "float32"}, "temperature": 0.7}
    assert model["call"] == {"ids": {"shape": [2, 256], "dtype": "int64"}}
    assert "31337" not in (tmp_path / "census.toml").read_text()

    server.client("check", "--update")
    lock = (tmp_path / "census.lock").read_text()
    assert "vocab_size=67, width=96, depth=2, heads=12, gated=True" in lock
    write(tmp_path, {"lab/model.py": MODEL.replace("x.sigmoid()", "x.tanh()")})
    report = json.loads(server.client("check", "--format=json", status=1).stdout)
    assert "PROBLEM_KIND_OUTPUT_CHANGED" in {
        p["kind"] for r in report["results"] for p in r["problems"]
    }


def test_it_keeps_what_the_user_wrote_and_says_what_it_leaves_out(tmp_path):
    own = (
        '# Mine.\r\nversion = 1\r\n\r\n[[implementation]]\r\nsymbol = "Kept"\r\ninit.dim = 4 # too'
    )
    script = code("""
        import argparse, sys, threading

        class Kept(nn.Identity): pass

        class Layer(nn.Module):
            def __init__(self, args, act, lock=None):
                super().__init__()
                self.mode = args.mode

            def forward(self, batch):
                assert batch is not None
                return batch["x"]

        def main():
            class Inner(nn.Identity): pass
            x = torch.full((2, 3), 0.123)
            Inner()(Kept()(x))
            slope = 3
            act = lambda y: F.relu(y) * slope
            layer = Layer(argparse.Namespace(mode=sys.argv[1], api_key="secret"), act, threading.Lock())
            layer({"x": x})
            layer(None)

        main()
    """)
    write(tmp_path, {"census.toml": own, "train.py": script})
    awkward = "[a,\"b'\\\n]"
    done = capture("train.py", awkward, status=2)

    text = (tmp_path / "census.toml").read_bytes().decode()
    assert text.startswith(own)
    assert "secret" not in text and "0.123" not in text
    kept, added = entries(tmp_path)
    assert kept == {"symbol": "Kept", "init": {"dim": 4}}
    assert eval(added["init"]["args"]["python"], {"Config": dict}) == {"mode": awkward}
    assert eval(added["init"]["act"]["python"], {"torch": torch})(torch.tensor(2.0)) == 6
    assert "train.py:Inner is left out: it is not defined at the top level" in done.stderr
    assert "train.py:Layer: left to the fit: lock, which holds a lock" in done.stderr
    assert "ended with status 1" in done.stderr


def test_a_dict_of_settings_loses_the_secrets_that_no_module_reads(tmp_path):
    script = layer("return x", "self.on = settings['input_key']", parameters="settings")
    script += "Layer({'input_key': 'image', 'act': 'relu', 'wandb_key': 'hunter2'})(torch.ones(2))"
    write(tmp_path, {"train.py": script})
    capture("train.py")
    [entry] = entries(tmp_path)
    assert eval(entry["init"]["settings"]["python"]) == {"input_key": "image", "act": "relu"}


def test_ctrl_c_ends_the_command_and_keeps_what_it_called(tmp_path):
    endless = "Layer(4)(torch.ones(2, 4))\nopen('called', 'w').close()\nimport time\ntime.sleep(60)"
    write(tmp_path, {"train.py": layer("return x * 2") + endless})
    client = start("capture", "--", sys.executable, "train.py", start_new_session=True)
    eventually((tmp_path / "called").exists)
    os.killpg(client.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in client.communicate()[1]
    assert client.returncode == 0
    assert entries(tmp_path)[0]["init"] == {"dim": 4}


def test_a_command_that_calls_no_module_is_an_error(tmp_path, monkeypatch):
    write(tmp_path, {"site/sitecustomize.py": "print('mine ran')", "empty.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    done = capture("empty.py", status=2)
    assert done.stdout == "mine ran\n"
    assert "called no nn.Module" in done.stderr
    assert "cannot start pyhton" in census("capture", "--", "pyhton", status=2).stderr
    assert not (tmp_path / "census.toml").exists()


def shrunk(server, source, lines):
    config = f'version = 1\n[[implementation]]\nsymbol = "Layer"\nshrink = true\n{lines}'
    return server.examine({"model.py": source, "census.toml": config})["model.py"]


def test_an_input_past_the_limits_shrinks_with_the_defaults_that_follow_it(server):
    source = layer(
        "return self.patches(x).flatten(2) + self.positions",
        init="""
        self.patches = nn.Conv2d(3, dim, patch_size, patch_size)
        self.positions = nn.Parameter(torch.randn(dim, (img_size // patch_size) ** 2))
        """,
        parameters="dim, img_size=224, patch_size=16",
    )
    member = shrunk(server, source, "init.dim = 768\ncall.x = { shape = [256, 3, 224, 224] }")
    assert passed(member) == {"dim": "12", "img_size": "32"}
    assert member["bucket"] == "4/float/float32[3,3,32,32]"


def test_a_size_that_the_code_fixes_stays(server):
    source = layer("return self.linear(x)", init="self.linear = nn.Linear(384, dim)")
    member = shrunk(server, source, "init.dim = 512\ncall.x = { shape = [64, 1024, 384] }")
    assert member["bucket"] == "3/float/float32[3,16,384]"


def test_a_required_argument_that_is_not_declared_is_fitted(server):
    source = layer("return x.unflatten(-1, (self.n, -1)).mean(-1)", "self.n = heads", "x", "heads")
    member = shrunk(server, source, "call.x = { shape = [64, 1024, 768] }")
    assert member["outcome"] == "OUTCOME_COMPARED"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("shrink = true\nfit = false", "'shrink' can't go with fit = false"),
        ("shrink = false\ncall.x = { shape = [256, 3, 224, 224] }", "more than 4194304 elements"),
    ],
)
def test_only_the_fit_lifts_the_limit_on_inputs(server, tmp_path, lines, message):
    config = f'version = 1\n[[implementation]]\nsymbol = "Layer"\n{lines}'
    write(tmp_path, {"model.py": layer("return x"), "census.toml": config})
    assert message in server.client("submit", status=2).stderr
