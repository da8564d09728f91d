"""Tells submitted code from libraries."""

import linecache
import sys
import traceback

from census_worker.host import Json

# Submitted code is compiled under this folder.
ROOT = "/submitted/"


def location(filename: str, line: int) -> Json:
    text = linecache.getline(filename, line).strip()[:200]
    return {"path": filename.removeprefix(ROOT), "line": line, "text": text}


def here() -> Json:
    """The innermost submitted line that is running."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_filename.startswith(ROOT):
            return location(frame.f_code.co_filename, line)
    return {}
