"""Where the time of the cores that we may use has gone, since the machine started."""

import os
from pathlib import Path


def busy_seconds() -> float:
    """On any process: user, nice, system and the two kinds of interrupt."""
    return _seconds(1, 2, 3, 6, 7)


def stolen_seconds() -> float:
    """Ready to run, while the host of this virtual machine ran something else."""
    return _seconds(8)


def _seconds(*columns: int) -> float:
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(row[column]) for row in rows if row[0] in ours for column in columns)
    return ticks / os.sysconf("SC_CLK_TCK")
