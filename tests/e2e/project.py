"""A user's git repository, with an attention layer in it."""

import json
import subprocess

from attention import PACKED, changed
from harness import write

WRONG_SCALE = changed(PACKED, "math.sqrt(q.size(-1))", "math.sqrt(x.size(-1))")
CULPRIT = next(n for n, line in enumerate(WRONG_SCALE.splitlines(), 1) if "math.sqrt" in line)


def git(*words, cwd=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], text=True, cwd=cwd).strip()


def commit(root, files, message="Change"):
    """Returns the commit's id."""
    write(root, files)
    if not (root / ".git").exists():
        git("init", "--quiet", "--initial-branch=main", cwd=root)
    git("add", "--all", cwd=root)
    git("commit", "--quiet", "--allow-empty", f"--message={message}", cwd=root)
    return git("rev-parse", "HEAD", cwd=root)


def check(server, *flags, status=1):
    """The results of `census check`, by their names."""
    report = json.loads(server.client("check", "--format=json", *flags, status=status).stdout)
    assert report["passed"] == (status == 0)
    return {result["name"]: result for result in report["results"]}


def aspects(result):
    return {problem["aspect"].removeprefix("ASPECT_").lower() for problem in result["problems"]}
