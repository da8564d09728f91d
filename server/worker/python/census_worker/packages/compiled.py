"""Says why the compiled part of a further package doesn't suit the worker."""

import importlib.machinery
import re
import sys
from pathlib import Path

import torch

_PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"
_NOT_LOADED = re.compile(
    r"undefined symbol|cannot open shared object|version `.*' not found|Could not load this library"
    r"|invalid ELF header|file too short|wrong ELF class"
)


def is_for_another_python(file_name: str) -> bool:
    is_tagged = file_name.endswith(".so") and re.search(r"\.(cpython|pypy)", file_name) is not None
    return is_tagged and not file_name.endswith(importlib.machinery.EXTENSION_SUFFIXES[0])


def wrong_python(package: str, file: Path) -> ModuleNotFoundError:
    version = re.search(r"cpython-3(\d+)", file.name)
    theirs = f"Python 3.{version[1]}" if version else "another Python"
    return _unsuitable(package, f"{file.name} is for {theirs}")


def failed_to_link(package: str, error: BaseException) -> ModuleNotFoundError | None:
    """None unless the error is that of the dynamic loader."""
    if not isinstance(error, ImportError | OSError) or not _NOT_LOADED.search(str(error)):
        return None
    # torch.ops.load_library has the reason as its error's cause.
    reason = str(error.__cause__ or error).partition("\n")[0]
    return _unsuitable(package, re.sub(r"/\S*/", "", reason)[:300])


def _unsuitable(package: str, reason: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"the compiled package `{package}` doesn't suit the {_PYTHON} and torch "
        f"{torch.__version__} that Census runs: {reason}. Give --python-path a build for those.",
        name=package,
    )
