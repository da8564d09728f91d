"""The user's own packages, on a private server."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from census.v1 import service_pb2 as api

from harness import CHECKOUT, census, layer, members_of, write
from project import commit

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
OLDER_SUFFIX = ".cpython-39-x86_64-linux-gnu.so"
GAIN = "GAIN = 3\n"


def new_environment(folder):
    """Returns its site-packages."""
    venv.create(folder, system_site_packages=True, symlinks=True)
    return next(folder.glob("lib/python*/site-packages"))


def using(module):
    return layer(f"import {module}\nreturn x * {module}.GAIN")


def reading(file):
    return layer(f"return x * len(open({str(file)!r}).read())")


def compile_library(source, library):
    compiler = Path(sys.prefix, "bin/x86_64-conda-linux-gnu-gcc")
    subprocess.run([compiler, "-shared", "-xc", "-", "-o", library], input=source, check=True)


def compile_against_another_torch(library):
    compile_library(b"extern int of_another_torch; int *used = &of_another_torch;", library)


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    """Of one run in a virtual environment, by their files' stems."""
    home = tmp_path_factory.mktemp("home")
    site = new_environment(home / "venv")
    write(
        home,
        {
            "edited/pyproject.toml": '[project]\nname = "edited"\nversion = "1"',
            "edited/edited/__init__.py": GAIN,
            "edited/.env": "secret",
            "checkout/on_path/__init__.py": GAIN,
            "checkout/space/inner.py": GAIN,
            "checkout/space/notes.txt": "secret",
            "checkout/.env": "secret",
            "elsewhere/linked/__init__.py": GAIN,
            "elsewhere/cached.py": GAIN,
            "elsewhere/notes.txt": "secret",
            "flagged/by_flag.py": GAIN,
        },
    )
    pip = [home / "venv/bin/python", "-m", "pip", "install", "--quiet", "--no-index"]
    subprocess.run([*pip, "--no-build-isolation", "--editable", home / "edited"], check=True)
    write(
        site,
        {
            "plain/__init__.py": "from importlib.metadata import version\n"
            "GAIN = int(version('plain-gain'))",
            "plain_gain-3.dist-info/METADATA": "Name: plain-gain\nVersion: 3",
            "paths.pth": f"# A comment\n{home}/checkout\nimport os; os.mkdir('{home}/ran')",
            "by_file/__init__.py": "from .cached import GAIN",
            "torch/__init__.py": "raise SystemExit('not our torch')",
            # torch and timm import these if they are there.
            "dill.py": f"open('{home}/ran', 'w')",
            "wandb.py": f"open('{home}/ran', 'w')",
            # We have a spare of this one.
            "pywt/__init__.py": "from importlib.metadata import version\n"
            "GAIN = int(version('PyWavelets'))",
            "pywavelets-3.dist-info/METADATA": "Name: PyWavelets\nVersion: 3",
            "older/__init__.py": "from . import _C",
            f"older/_C{OLDER_SUFFIX}": "",
            "optional/__init__.py": f"try:\n    from . import _C\nexcept ImportError:\n    {GAIN}",
            f"optional/_C{OLDER_SUFFIX}": "",
            "unlinked/__init__.py": "from . import _C",
            "operators/__init__.py": "import torch\ntorch.ops.load_library(__path__[0] + '/ops.so')",
        },
    )
    compile_against_another_torch(site / f"unlinked/_C{SUFFIX}")
    compile_against_another_torch(site / "operators/ops.so")
    (site / "linked").symlink_to(home / "elsewhere/linked")
    (site / "by_file/cached.py").symlink_to(home / "elsewhere/cached.py")
    (site / "by_file/data").symlink_to(home / "elsewhere")

    modules = "plain edited on_path space.inner linked by_file by_flag optional older pywt"
    files = {f"use_{name.replace('.', '_')}.py": using(name) for name in modules.split()}
    files |= {
        "use_unlinked.py": "from unlinked import GAIN\n" + layer("return x * GAIN"),
        "use_operators.py": using("operators"),
        "expected.py": layer("return x * 3"),
        "preloads.py": "from timm.utils import summary\n"
        + layer("assert not hasattr(summary, 'wandb')\nreturn x * 3"),
        "reads_editable.py": reading(home / "edited/.env"),
        "reads_checkout.py": reading(home / "checkout/.env"),
        "reads_namespace.py": reading(home / "checkout/space/notes.txt"),
        "reads_link.py": reading(site / "by_file/data/notes.txt"),
        "reads_environment.py": reading(home / "venv/pyvenv.cfg"),
    }
    flags = ["--name=Layer", "--format=json", "--python-path", home / "flagged"]
    variables = os.environ | {"VIRTUAL_ENV": str(home / "venv")}
    done = census("run", write(home / "code", files), *flags, env=variables)
    assert not (home / "ran").exists()
    found = members_of(json.loads(done.stdout))
    return {Path(source["path"]).stem: one for one in found for source in one["sources"]}


@pytest.mark.parametrize(
    "name",
    ["plain", "edited", "on_path", "space_inner", "linked", "by_file", "by_flag", "optional"],
)
def test_a_pure_package_is_found_however_it_was_installed(members, name):
    assert members[f"use_{name}"].get("failure") is None
    assert members[f"use_{name}"]["family"] == members["expected"]["family"]


def test_the_users_version_of_a_framework_comes_before_our_spare(members):
    assert members["use_pywt"]["family"] == members["expected"]["family"]


def test_code_on_a_common_framework_runs_with_no_package_of_the_users(tmp_path):
    files = {
        "trained.py": "import pytorch_lightning as pl\n"
        + layer("return x * 3").replace("(nn.Module)", "(pl.LightningModule)"),
        "graph.py": "from torch_geometric.utils import to_dense_batch\n"
        + layer("return 3 * to_dense_batch(x)[0][0]"),
        "unseen.py": "from diffusers.utils import is_peft_available\n"
        + layer("return x * (2 if is_peft_available() else 3)"),
        "by_omegaconf.py": "from omegaconf import OmegaConf\n"
        + layer("return x * OmegaConf.create({'a': 3, 'b': '${a}'}).b"),
        "by_easydict.py": "from easydict import EasyDict\n" + layer("return x * EasyDict(a=3).a"),
        "by_addict.py": "from addict import Dict\n" + layer("return x * Dict(a=3).a"),
        "by_yacs.py": "from yacs.config import CfgNode\n" + layer("return x * CfgNode({'a': 3}).a"),
        "by_collections.py": "from ml_collections import ConfigDict\n"
        + layer("return x * ConfigDict({'a': 3}).a"),
        "by_kornia.py": "from kornia.geometry import hflip\n" + layer("return 3 * hflip(hflip(x))"),
        "copied/lightning/__init__.py": GAIN,
        "copied/own.py": using("lightning"),
        "expected.py": layer("return x * 3"),
    }
    done = census("run", write(tmp_path, files), "--name=Layer", "--format=json")
    families = [one["family"] for one in members_of(json.loads(done.stdout))]
    assert len(families) == 11 and len(set(families)) == 1 and families[0]


def test_our_libraries_do_not_see_the_environment(members):
    assert members["preloads"]["family"] == members["expected"]["family"]


@pytest.mark.parametrize("place", ["editable", "checkout", "namespace", "link", "environment"])
def test_what_lies_beside_a_package_stays_closed(members, place):
    assert members[f"reads_{place}"]["failure"]["exception"] == "PermissionError"


@pytest.mark.parametrize(
    ("package", "reason"),
    [
        ("older", "is for Python 3.9"),
        ("unlinked", "undefined symbol: of_another_torch"),
        ("operators", "undefined symbol: of_another_torch"),
    ],
)
def test_a_compiled_package_that_does_not_suit_says_why(members, package, reason):
    failure = members[f"use_{package}"]["failure"]
    assert failure["missing_package"] == package
    assert "doesn't suit the Python 3." in failure["message"] and reason in failure["message"]


def test_an_installed_copy_of_the_project_hides_no_change(tmp_path):
    root, site = tmp_path / "project", tmp_path / "conda/lib/python3.10/site-packages"
    write(site, {"net/__init__.py": GAIN, "third.py": GAIN, "editable.pth": f"{root}/src"})
    by_name = layer("return x * importlib.import_module('tools').GAIN * 2")
    files = {
        "src/net/__init__.py": GAIN,
        "src/tools.py": GAIN,
        "lab/a.py": "import net, third\n" + layer("return x * net.GAIN * third.GAIN"),
        "lab/b.py": "import importlib\n" + by_name,
    }
    commit(root, files)
    changes = dict.fromkeys(["src/net/__init__.py", "src/tools.py"], "GAIN = 4\n")
    write(root, changes | {"lab/b.py": files["lab/b.py"].replace("* 2", "* 2.0")})
    variables = os.environ | {"CONDA_PREFIX": str(tmp_path / "conda"), "VIRTUAL_ENV": ""}
    done = census("check", "--against=HEAD", "--format=json", cwd=root, env=variables, status=1)
    results = {one["name"]: one["problems"] for one in json.loads(done.stdout)["results"]}
    assert results["lab/a.py:Layer"][0]["aspect"] == "ASPECT_OUTPUT"
    assert results["lab/b.py:Layer"]


@pytest.mark.parametrize("command", ["run .", "diff a b", "init .", "check", "lint ."])
def test_every_private_command_takes_a_python_path(command):
    done = census(*command.split(), "--python-path=absent", status=2)
    assert "Directory does not exist: absent" in done.stderr


def test_init_uses_a_server_and_enters_no_census(server, tmp_path):
    examples = CHECKOUT / "examples/attention"
    write(tmp_path, {name: (examples / name).read_text() for name in ("packed.py", "cross.py")})
    write(tmp_path, {"broken.py": "class Attention(nn.Module):\n    print 'old'"})
    refused = server.client("init", ".", "--name=Attention", "--python-path=.", status=2)
    assert "--python-path is for a private server" in refused.stderr
    assert "Added 3 implementations" in server.client("init", ".", "--name=Attention").stdout
    assert not server.stub.ListCensuses(api.ListCensusesRequest()).censuses
    from_server = Path("census.toml").read_text()
    Path("census.toml").unlink()
    census("init", ".", "--name=Attention")
    assert from_server == Path("census.toml").read_text()


@pytest.mark.parametrize("folder", ["lib", "lib/private"])
def test_a_conda_package_links_to_its_environments_libraries(tmp_path, folder):
    prefix = tmp_path / "conda"
    library = prefix / folder / "libgain.so.1"
    write(
        prefix,
        {
            "conda-meta/history": "",
            f"{folder}/notes.txt": "secret",
            "lib/python3.13/site-packages/native.py": "import ctypes\n"
            f"GAIN = ctypes.CDLL({str(library)!r}).gain()",
        },
    )
    compile_library(b"int gain(void) { return 3; }", library)
    files = {"uses.py": using("native"), "reads.py": reading(prefix / folder / "notes.txt")}
    env = {k: v for k, v in os.environ.items() if k != "VIRTUAL_ENV"} | {
        "CONDA_PREFIX": str(prefix)
    }
    done = census(
        "run", write(tmp_path / "repo", files), "--name", "Layer", "--format", "json", env=env
    )
    outcomes = {m["sources"][0]["path"]: m["outcome"] for m in members_of(json.loads(done.stdout))}
    assert outcomes == {"uses.py": "OUTCOME_COMPARED", "reads.py": "OUTCOME_RAISED"}


def test_a_spare_never_stands_in_for_a_package_that_a_string_names(server):
    source = "import importlib\n" + layer("importlib.import_module('pywt.data')\nreturn x * 3")
    assert server.one(source)["failure"]["missing_package"] == "pywt"
