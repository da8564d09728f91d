"""Runs the client that the wheel holds."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from .errors import CensusError

_CLIENT = Path(__file__).with_name("client") / "bin" / "census"
# The exit statuses of a command that came to a verdict: no difference, and a difference.
_VERDICTS = (0, 1)

_PROGRESS = re.compile(r"^census: [\w ]+ \(\d+ s\)\n", re.MULTILINE)


def run_client(*words: str | Path, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Raises CensusError with the client's message, unless it came to a verdict."""
    # In GitHub Actions, the client would print annotations among its messages.
    environment = {name: value for name, value in os.environ.items() if name != "GITHUB_ACTIONS"}
    done = subprocess.run(
        [_CLIENT, *words],
        cwd=folder,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode not in _VERDICTS:
        message = _PROGRESS.sub("", done.stderr).strip().removeprefix("census: ")
        raise CensusError(message or f"the client ended with status {done.returncode}")
    return done


def become_client() -> NoReturn:
    os.execv(_CLIENT, ["census", *sys.argv[1:]])
