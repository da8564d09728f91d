"""The commands of the GitHub Action and the GitLab job, run as their runners would."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from census.v1 import service_pb2 as api

from attention import PACKED
from harness import BIN, CHECKOUT, eventually, write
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


class Action:
    """Runs the action's own commands, which are all its steps but those of the cache."""

    def __init__(self, installed, outside, **inputs):
        action = yaml.safe_load((TEMPLATES / "action.yml").read_text())
        self.steps, self.outside = action["runs"]["steps"], outside
        defaults = {name: given["default"] for name, given in action["inputs"].items()}
        self.context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
        self.context["github.event.repository.default_branch"] = "main"
        self.runner = {
            "GITHUB_ACTION_PATH": f"{installed}/deploy/ci",
            "GITHUB_WORKSPACE": str(Path.cwd()),
            "GITHUB_OUTPUT": f"{outside}/output",
            "GITHUB_STEP_SUMMARY": f"{outside}/summary",
            "RUNNER_TEMP": str(outside),
        }

    def run(self, event="pull_request", branch="topic", from_fork=False):
        """Returns how the last step ended."""
        runner = self.runner | {"GITHUB_EVENT_NAME": event, "GITHUB_REF": f"refs/heads/{branch}"}
        done = None
        for step in (step for step in self.steps if "run" in step):
            assert not done or done.returncode == 0, done.stderr
            variables = {
                name: str(from_fork).lower()
                if ".fork" in text
                else self.context[text.strip("${ }")]
                for name, text in step["env"].items()
            }
            done = bash(step["run"], runner | variables)
            for line in (self.outside / "output").read_text().splitlines():
                name, value = line.split("=")
                self.context[f"steps.version.outputs.{name}"] = value
        return done


def refs_on(server):
    listed = server.stub.ListRepositories(api.ListRepositoriesRequest(names=[Path.cwd().name]))
    return [ref.name for repository in listed.repositories for ref in repository.refs]


@pytest.mark.parametrize("variant", ["cpu", "client"])
def test_the_action(installed, base, server, tmp_path_factory, variant):
    inputs = {"base": base}
    if variant == "client":
        inputs = {"server": server.address, "base": "0" * 40, "allow": "unchecked,defaults"}
    action = Action(installed, tmp_path_factory.mktemp("runner"), **inputs)
    done = action.run()
    assert re.fullmatch(r"\w{16}", action.context["steps.version.outputs.hash"])
    assert done.returncode == 1 and f"::error file=model.py,line={CULPRIT}," in done.stderr
    assert "Census check failed" in (action.outside / "summary").read_text()
    assert culprit_in_junit() == ("model.py", CULPRIT)
    action.context["inputs.config"] = "missing.toml"
    assert action.run().returncode == 2
    assert installs(installed) == [f"--{variant}"]


def test_the_action_saves_its_cache_before_anything_can_fail_the_job():
    steps = Action("", "").steps
    order = [step.get("uses", "").partition("@")[0] or step["id"] for step in steps]
    assert order[-4:] == ["install", "actions/cache/save", "submit", "check"]


def test_a_forks_run_does_without_the_server(installed, base, tmp_path_factory):
    action = Action(installed, tmp_path_factory.mktemp("runner"), base=base, server="unix:/none")
    assert action.run(from_fork=True).returncode == 1 and installs(installed) == ["--cpu"]


def test_the_action_submits_only_the_default_branch(installed, base, server, tmp_path_factory):
    action = Action(installed, tmp_path_factory.mktemp("runner"), base=base, server=server.address)
    before = server.client("submissions").stdout
    action.run("pull_request", "main")
    action.run("push", "topic")
    assert server.client("submissions").stdout == before
    action.run("push", "main")
    assert eventually(lambda: refs_on(server)) == ["main"]


def test_the_gitlab_job_submits_only_the_default_branch(installed, base, server):
    job = yaml.safe_load((TEMPLATES / "gitlab-ci.yml").read_text())["census"]
    runner = {"CENSUS_REPOSITORY": f"file://{installed}", "CENSUS_SERVER": server.address}
    runner |= {"CI_DEFAULT_BRANCH": "main", "CI_COMMIT_BEFORE_SHA": base}
    for branch in ("topic", "main"):
        shutil.rmtree(".census/source", ignore_errors=True)
        bash("\n".join(job["script"]), job["variables"] | runner | {"CI_COMMIT_BRANCH": branch})
        assert (Path.cwd().name in server.client("submissions").stdout) == (branch == "main")
    assert eventually(lambda: refs_on(server)) == ["main"]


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
