"""Each kind of change in changes.py, against a commit, and against a lock with no old code."""

import json
import subprocess

import pytest

from changes import KINDS, files
from harness import BIN, write
from project import aspects, commit


@pytest.fixture(scope="module", params=["commit", "lock"])
def results(request, server, tmp_path_factory):
    """By version and kind. One check takes all kinds, which is quicker than one for each."""
    root = write(tmp_path_factory.mktemp(request.param), files("good"))
    flags = ["--server", server.address, "--format=json"]
    if request.param == "commit":
        commit(root, {})
        flags += ["--against=HEAD"]
    else:
        write(root, {"census.toml": '[[implementation]]\nsymbol = "Layer"\n'})
        server.client("check", "--update", cwd=root)

    def after(version):
        write(root, files(version))
        command = [BIN / "census", "check", *flags]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        by_name = {result["name"]: result for result in json.loads(done.stdout)["results"]}
        for result in list(by_name.values()):
            for problem in result["problems"]:
                by_name |= dict.fromkeys(problem["also_reaches"], result)
        return {name: by_name.get(f"{name}.py:Layer", {"problems": []}) for name in KINDS}

    return {version: after(version) for version in ("bad", "same")} | {"against": request.param}


@pytest.mark.parametrize("name", KINDS)
def test_a_fault_fails_in_its_aspect(results, name):
    # It takes the old code to tell that an output differs only by the roles of its weights.
    if name == "weights_trade_roles" and results["against"] == "lock":
        assert aspects(results["bad"][name]) == {"output"}
        return
    assert KINDS[name].aspect in aspects(results["bad"][name])


@pytest.mark.parametrize("name", KINDS)
def test_a_rewrite_passes(results, name):
    assert [problem["message"] for problem in results["same"][name]["problems"]] == []
