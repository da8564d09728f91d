"""Git, for scratch repositories."""

import os
import subprocess
from pathlib import Path


def git(folder: Path, *words: str) -> None:
    """Ignores the user's settings, whose hooks, signing or ignore rules would change a case."""
    identity = ["-c", "user.name=gate-bench", "-c", "user.email=gate-bench@example.com"]
    done = subprocess.run(
        ["git", "-C", folder, *identity, *words],
        env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise SystemExit(f"git {' '.join(words)} failed in {folder}:\n{done.stderr}")
