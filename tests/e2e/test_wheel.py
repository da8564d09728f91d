"""The wheel, installed into virtual environments outside the checkout, with no network."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import BIN, CHECKOUT, layer, write
from project import commit

SYSTEM_PATH = "/usr/bin:/bin"


def run(*words, status=0, **variables):
    """With nothing of the build's environment but what `variables` give."""
    done = subprocess.run(
        list(map(str, words)),
        env={"PATH": SYSTEM_PATH, "PYTHONDONTWRITEBYTECODE": "1"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    wheel = run(CHECKOUT / "scripts/wheel", folder, **os.environ).stdout.strip()

    def into(name, *flags):
        run(sys.executable, "-m", "venv", "--without-pip", *flags, folder / name)
        pip = [sys.executable, "-m", "pip", "--python", folder / name / "bin/python"]
        run(*pip, "install", "--no-index", "--no-compile", wheel)
        return folder / name / "bin"

    return into


@pytest.fixture(scope="module")
def python(install):
    """An interpreter that also has torch, pytest and gRPC."""
    return install("with-torch", "--system-site-packages") / "python"


def test_in_an_empty_environment_it_finds_a_server_or_says_how_to_get_one(install, tmp_path):
    programs = install("empty")
    [client] = programs.parent.glob("lib/*/site-packages/census/client/bin/census")
    assert sys.prefix not in run("ldd", client).stdout
    assert run(programs / "census", "--version").stdout == run(BIN / "census", "--version").stdout

    write(tmp_path, {"a.py": "def f(x): return x * 2", "b.py": "def f(x): return x * 3"})
    script = [programs / "python", "-c", "import census; print(census.diff('a.py:f', 'b.py:f'))"]
    assert re.search("CensusError: .*Install the server", run(*script, status=1).stderr)
    assert "Verdict: different" in run(*script, PATH=f"{BIN}:{SYSTEM_PATH}").stdout


def test_a_users_tests_compare_live_objects(python, server, tmp_path):
    shutil.copytree(CHECKOUT / "tests/e2e/data/python_user", tmp_path, dirs_exist_ok=True)
    done = run(python, "-m", "pytest", "-q", "comparisons.py", CENSUS_SERVER=server.address)
    assert re.search(r"^8 passed", done.stdout, re.MULTILINE)


def test_a_file_that_git_ignores_is_not_sent(python, server, tmp_path):
    model = "import local\ndef f(x): return x * local.gain()\n"
    files = {"model.py": model, ".gitignore": "local.py\n", "local.py": "def gain(): return 2\n"}
    commit(tmp_path, files)
    program = "import census, model; print(census.diff(model.f, model.f))"
    for rules, verdict in (("local.py", "verdict: inconclusive"), ("", "verdict: the same")):
        write(tmp_path, {".gitignore": rules})
        assert verdict in run(python, "-c", program, CENSUS_SERVER=server.address).stdout.lower()


def test_the_plugin_makes_a_test_of_each_gated_implementation(python, server, tmp_path):
    def entry(name):
        return f'[[implementation]]\nsymbol = "f"\npath = "{name}.py"\n'

    files = {f"{name}.py": "def f(x): return x * 2" for name in "abc"}
    write(tmp_path, files | {"census.toml": "version = 1\n" + entry("a") + entry("b")})
    server.client("check", "--update")
    config = (tmp_path / "census.toml").read_text() + entry("c")
    write(tmp_path, {"b.py": "def f(x): return x * 3", "census.toml": config})
    printed = run(python, "-m", "pytest", "-v", status=1, CENSUS_SERVER=server.address).stdout
    outcomes = dict(re.findall(r"^census.lock::(\S+) (\w+)", printed, re.MULTILINE))
    assert outcomes == {"a.py:f": "PASSED", "b.py:f": "FAILED", "census.toml": "FAILED"}
    assert "[output]" in printed and "It is new to census.lock" in printed


def test_the_example_of_the_api_page_runs(python, server):
    server.one(layer("return x * 2").replace("Layer", "Attention"), "Attention")
    page = (CHECKOUT / "docs/reference/api.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    printed = run(python, "-c", example.replace("127.0.0.1:7410", server.address)).stdout
    assert printed.split()[-1] == "model.py"
