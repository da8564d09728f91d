"""Follows docs/tutorial.md as a reader would.

A Python block is saved under the name in its first line. In a console block, each line after `$ ` is
run, and must print the lines below it. There, `...` stands for any lines, and `…` for any part of a
line. A command must succeed unless the next one is `echo $?`.
"""

import os
import re
import subprocess
from pathlib import Path

from harness import BIN, CHECKOUT

ENVIRONMENT = {
    "PATH": f"{BIN}:{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "Reader" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "reader@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pattern_of(shown):
    return "".join(
        r"(?:.*\n)*" if line == "..." else re.escape(line).replace("…", ".*") + r"\n"
        for line in shown.splitlines()
    )


def follow(session, folder):
    """Runs the commands of a console block, and returns the folder in which they end."""
    status = 0
    for entry in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        assert status == 0 or command == "echo $?", f"status {status} before: {command}"
        done = subprocess.run(
            ["bash", "-c", f"(exit {status})\n{command}\nstatus=$?; pwd >&2; exit $status"],
            cwd=folder,
            env=os.environ | ENVIRONMENT,
            capture_output=True,
            text=True,
            check=False,
        )
        assert re.fullmatch(pattern_of(shown), done.stdout), (
            f"$ {command}\n{done.stdout}{done.stderr}"
        )
        status, folder = done.returncode, Path(done.stderr.splitlines()[-1])
    assert status == 0, session
    return folder


def test_the_tutorial_prints_what_it_shows(tmp_path):
    folder = tmp_path
    for language, text in blocks(CHECKOUT / "docs/tutorial.md"):
        if language == "python":
            (folder / re.match(r"# (\S+)\n", text)[1]).write_text(text)
        else:
            assert language == "console"
            folder = follow(text, folder)
    assert (folder / "repro.py").exists()


def test_the_reference_prints_what_it_shows():
    sessions = [
        text
        for page in sorted((CHECKOUT / "docs/reference").glob("*.md"))
        for language, text in blocks(page)
        if language == "console"
    ]
    assert sessions
    for session in sessions:
        follow(session, CHECKOUT)
