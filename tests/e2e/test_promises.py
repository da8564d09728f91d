"""What the release 4d5f27d promised to programs that use it. test_formats.py has its files."""

import io
import json
import re
import subprocess
import tomllib
import zipfile

import pytest
from census.v1 import service_pb2 as api

from harness import CHECKOUT, census, write
from postgres import PROGRAMS
from released import DATA, LAB, submit_lab

PROMISES = tomllib.loads((DATA / "promises.toml").read_text())


@pytest.fixture(scope="module")
def blanks(server):
    """Fills the server, and returns what stands for each {blank} in promises.toml."""
    ids = submit_lab(server)
    battery = server.stub.GetServerInfo(api.GetServerInfoRequest()).battery
    submission = server.submit({"twice.py": LAB["twice.py"]})
    server.events(submission)
    return ids | {"battery": battery, "submission": submission}


@pytest.fixture
def run(server, blanks, tmp_path, monkeypatch):
    monkeypatch.setenv("CENSUS_SERVER", server.address)
    write(tmp_path, LAB)
    return lambda line, **options: census(*line.format(**blanks).split(), **options).stdout


def test_the_battery(blanks):
    """The one place that pins it. A new battery parts every stored census from new results."""
    assert blanks["battery"] == "62ff010901e5"


def test_the_api_has_no_breaking_change():
    command = [PROGRAMS / "buf", "breaking", "--against", DATA / "census.v1.binpb"]
    done = subprocess.run(command, cwd=CHECKOUT / "proto", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("command", "flags"), PROMISES["commands"].items(), ids=PROMISES["commands"]
)
def test_a_command_has_its_flags_and_variables(command, flags):
    text = census(*command.split(), "--help").stdout
    assert f"census {command}".strip() + " [OPTIONS]" in text
    # Examples and descriptions also name flags, but not at the start of a line.
    offered = re.findall(r"(?m)^ {1,12}(--[a-z-]+)", text) + re.findall(r"Env:(\w+)", text)
    assert set(flags.format(**PROMISES["groups"]).split()) - set(offered) == set()


@pytest.mark.parametrize(("line", "status"), PROMISES["statuses"].items())
def test_exit_status(run, line, status):
    run(line, status=status)


def key_paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from key_paths(item, f"{prefix}{key}.")


@pytest.mark.parametrize(("line", "keys"), PROMISES["json"].items(), ids=PROMISES["json"])
def test_json_keys(run, line, keys):
    assert set(keys) - set(key_paths(json.loads(run(line + " --format json")))) == set()


@pytest.mark.parametrize("route", PROMISES["routes"])
def test_route(server, blanks, route):
    assert server.get(route.format(**blanks)).status == 200


def test_the_json_routes(server, run):
    shown = json.loads(run("show Layer --format json"))
    assert json.loads(server.get("/census/Layer.json").text) == shown
    activity = json.loads(server.get("/activity.json").text)
    assert set(PROMISES["activity"]) - set(activity) == set()


@pytest.mark.usefixtures("blanks")
@pytest.mark.parametrize(("name", "labels"), PROMISES["metrics"].items(), ids=PROMISES["metrics"])
def test_metric(server, name, labels):
    series = [text for text in server.metrics() if text.partition("{")[0] == name]
    found = [dict(re.findall(r'(\w+)="([^"]*)"', text)) for text in series]
    # The changelog names the one label that has been added since.
    added = {"group"} if name == "census_stage_seconds_total" else set()
    assert {frozenset(one.keys() - added) for one in found} == {frozenset(labels)}
    for label, values in labels.items():
        assert set(values) <= {one[label] for one in found}


@pytest.mark.parametrize("name", PROMISES["gpu_metrics"])
def test_a_gpu_metric_is_still_registered(name):
    source = (CHECKOUT / "server/metrics/metrics.cc").read_text()
    assert f'"{name.removeprefix("census_")}"' in source


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(f"model/{name}", content)
    return buffer.getvalue()


WITH_HELPERS = '''"""A docstring."""
import torch
from torch import nn

from parts.scaling import scaled

try:
    from missing_package import gelu
except ImportError:
    gelu = torch.nn.functional.gelu

UNUSED = 1


class Base(nn.Module):
    gain: float = 0.5


class Layer(Base):
    def __init__(self, dim: int = 8, *, bias=True):
        super().__init__()
        self.fc = nn.Linear(dim, dim, bias=bias)  # A comment.

    @torch.no_grad()
    def forward(self, x):
        assert x.ndim > 1, f"{x.ndim!r:>3} axes"
        return sum(scaled(gelu(part)) for part in [self.fc(x), x[..., ::1]]) * self.gain
'''
FUNCTION = "def Layer(x):\n    return x * len('''é\n''')\n"
CELLS = [
    {"cell_type": "markdown", "source": ["# A title"]},
    {"cell_type": "code", "source": ["%matplotlib inline\n", "!pip list\n", "import torch"]},
    {"cell_type": "code", "source": ["def Layer(x):\n", "    return torch.tanh(x)"]},
]
SOURCES = {
    "helpers.py": WITH_HELPERS,
    "parts/scaling.py": "import math\nROOT = math.sqrt(2)\ndef scaled(x):\n    return x / ROOT\n",
    "function.py": FUNCTION,
    "crlf.py": FUNCTION.replace("\n", "\r\n"),
    "cr.py": FUNCTION.replace("\n", "\r"),
    "bom.py": FUNCTION.encode("utf-8-sig"),
    "latin1.py": f"# coding: latin-1\n{FUNCTION}".encode("latin-1"),
    "notebook.ipynb": json.dumps({"cells": CELLS}),
    "python2.py": "def Layer(x):\r\n    print 'é'\r\n",
    # An archive is hashed before it is loaded, so these need only look like archives.
    "script.pt": zipped({"constants.pkl": "c", "code/m.py": "m", "code/m.py.debug_pkl": "d"}),
    "program.pt2": zipped({"models/model.json": '{"node": 1, "stack_trace": "t"}', "data/w": "w"}),
}


def test_code_shas(server):
    """Locks and corrections know their code by these, so no version may compute others."""
    found = {path: member["code_sha"] for path, member in server.examine(SOURCES).items()}
    assert found == PROMISES["code_shas"]
