"""What a command costs, with all that it starts."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    output: str


def cost_of(*words: str | Path, status: int = 0, folder: Path | None = None) -> Cost:
    """Raises unless it ends with `status`."""
    # Through a pipe, our reading would take a core from what is measured.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=errors, cwd=folder)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(ending)
        for file in (output, errors):
            file.seek(0)
        if process.returncode != status:
            raise RuntimeError(f"{words} ended with {process.returncode}: {errors.read()[-2000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, output.read())
