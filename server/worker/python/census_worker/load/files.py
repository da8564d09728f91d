"""Lets code read those of its repository's files that it came with: its settings, and its source."""

import builtins
import io
import os
from collections.abc import Callable, Collection
from typing import Any

from census_worker import reuse


def let_code_read(root: str, paths: Collection[str], read: Callable[[str], bytes]) -> None:
    """For the rest of the job."""
    original = io.open

    def open_own(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        is_read = isinstance(file, str | os.PathLike) and not set(mode) & set("wax+")
        path = _meant_by(os.fsdecode(file), root, paths) if is_read else ""
        if not path:
            return original(file, mode, *args, **kwargs)
        data = io.BytesIO(read(path))
        data.name = os.fsdecode(file)
        return data if "b" in mode else io.TextIOWrapper(data, kwargs.get("encoding") or "utf-8")

    for module in (builtins, io):
        reuse.patch(vars(module), "open", open_own)


def _meant_by(file: str, root: str, paths: Collection[str]) -> str:
    """A relative path may start in any folder, since we don't know where its script is run."""
    file = os.path.normpath(file)
    if file.startswith(root):
        return file.removeprefix(root) if file.removeprefix(root) in paths else ""
    if os.path.isabs(file) or os.path.exists(file):
        return ""
    tail = "/" + file.replace("../", "")
    return min((path for path in paths if f"/{path}".endswith(tail)), key=len, default="")
