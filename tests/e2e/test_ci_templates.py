"""The commands of the GitHub Action and the GitLab job, run as their runners would."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from attention import PACKED
from harness import BIN, CHECKOUT, write
from project import CULPRIT, WRONG_SCALE, commit, git

TEMPLATES = CHECKOUT / "deploy/ci"


@pytest.fixture
def installed(tmp_path_factory):
    """A repository of Census whose installer links the built client, and logs its variant."""
    root = tmp_path_factory.mktemp("census")
    shutil.copytree(TEMPLATES, root / "deploy/ci")
    installer = (
        f'#!/bin/sh\necho "$1" >> "{root}.log"\nmkdir -p "$2/bin"\nln -sf "{BIN}/census" "$2/bin"\n'
    )
    write(root, {"scripts/install": installer})
    (root / "scripts/install").chmod(0o755)
    commit(root, {})
    return root


@pytest.fixture
def base(tmp_path):
    """The commit on main. A branch, which is checked out, has changed the scale."""
    first = commit(tmp_path, {"model.py": PACKED})
    git("remote", "add", "origin", str(tmp_path))
    git("switch", "--quiet", "--create", "topic")
    commit(tmp_path, {"model.py": WRONG_SCALE})
    git("fetch", "--quiet", "origin")
    return first


def bash(script, variables):
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


def installs(installed):
    return Path(f"{installed}.log").read_text().split()


def culprit_in_junit():
    [case] = ElementTree.parse("census-junit.xml").iter("testcase")
    return case.get("file"), int(case.get("line"))


def test_actionlint_accepts_the_workflow_and_its_use_of_the_action(installed):
    workflow = (TEMPLATES / "github-workflow.yml").read_text()
    local = workflow.replace("OWNER/census/deploy/ci@main", "./deploy/ci")
    write(installed, {".github/workflows/a.yml": workflow, ".github/workflows/b.yml": local})
    subprocess.run(["actionlint"], cwd=installed, check=True)
    write(installed, {".github/workflows/b.yml": local.replace("server:", "sever:")})
    assert subprocess.run(["actionlint"], cwd=installed, check=False).returncode == 1


@pytest.mark.parametrize("variant", ["cpu", "client"])
def test_the_action(installed, base, server, tmp_path, tmp_path_factory, variant):
    action = yaml.safe_load((TEMPLATES / "action.yml").read_text())
    inputs = {name: given["default"] for name, given in action["inputs"].items()} | {"base": base}
    if variant == "client":
        inputs |= {"server": server.address, "base": "0" * 40, "allow": "unchecked,defaults"}
    outside = tmp_path_factory.mktemp("runner")
    runner = {
        "GITHUB_ACTION_PATH": f"{installed}/deploy/ci",
        "GITHUB_WORKSPACE": str(tmp_path),
        "GITHUB_OUTPUT": f"{outside}/output",
        "GITHUB_STEP_SUMMARY": f"{outside}/summary",
        "RUNNER_TEMP": str(outside),
    }
    context = {f"inputs.{name}": value for name, value in inputs.items()}
    context["github.event.repository.default_branch"] = "main"

    def run(step):
        variables = {name: context[text.strip("${ }")] for name, text in step["env"].items()}
        return bash(step["run"], runner | variables)

    version, check = (step for step in action["runs"]["steps"] if "run" in step)
    assert run(version).returncode == 0
    outputs = dict(line.split("=") for line in (outside / "output").read_text().splitlines())
    assert re.fullmatch(r"\w{16}", outputs["hash"])
    context |= {f"steps.version.outputs.{name}": value for name, value in outputs.items()}
    done = run(check)
    context["inputs.config"] = "missing.toml"
    assert run(check).returncode == 2
    assert installs(installed) == [f"--{variant}"]
    assert done.returncode == 1 and f"::error file=model.py,line={CULPRIT}," in done.stderr
    assert "Census check failed" in (outside / "summary").read_text()
    assert culprit_in_junit() == ("model.py", CULPRIT)


@pytest.mark.parametrize("knows_base", [True, False])
def test_the_gitlab_job(installed, base, server, knows_base):
    job = yaml.safe_load((TEMPLATES / "gitlab-ci.yml").read_text())["census"]
    runner = {
        "CENSUS_REPOSITORY": f"file://{installed}",
        "CENSUS_SERVER": server.address,
        "CI_DEFAULT_BRANCH": "main",
        "CI_COMMIT_BEFORE_SHA": base if knows_base else "0" * 40,
    }
    done = bash("\n".join(job["script"]), job["variables"] | runner)
    assert done.returncode == 1, done.stderr
    assert Path(job["artifacts"]["reports"]["junit"]).exists()
    assert culprit_in_junit() == ("model.py", CULPRIT)


def test_the_gitlab_job_installs_again_only_when_its_cache_is_stale(installed, base, server):
    job = yaml.safe_load((TEMPLATES / "gitlab-ci.yml").read_text())["census"]
    runner = {"CENSUS_REPOSITORY": f"file://{installed}", "CI_COMMIT_BEFORE_SHA": base}

    def run(**variables):
        shutil.rmtree(".census/source", ignore_errors=True)
        done = bash("\n".join(job["script"]), job["variables"] | runner | variables)
        assert done.returncode == 1 and "Layer" in done.stdout, done.stderr

    run(CENSUS_SERVER=server.address)
    run(CENSUS_SERVER=server.address)
    assert installs(installed) == ["--client"]
    commit(installed, {"NEWS": "A new version"})
    run(CENSUS_SERVER=server.address)
    run()
    assert installs(installed) == ["--client", "--client", "--cpu"]
