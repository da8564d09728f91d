"""Lets code read those of its repository's files that it came with: its settings, and its source."""

import builtins
import io
import os
import sys
import traceback
from collections.abc import Callable, Collection
from pathlib import PurePosixPath
from typing import Any

from census_worker import reuse


def let_code_read(root: str, paths: Collection[str], read: Callable[[str], bytes]) -> None:
    """For the rest of the job."""
    real_open, real_stat = io.open, os.stat
    names = {path.rpartition("/")[2] for path in paths}

    def own_path(file: Any) -> str:
        is_named = isinstance(file, str | os.PathLike) and os.path.basename(file) in names
        return _meant_by(os.path.normpath(file), root, paths) if is_named else ""

    def open_own(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if set(mode) & set("wax+") or not (path := own_path(file)):
            return real_open(file, mode, *args, **kwargs)
        data = io.BytesIO(read(path))
        data.name = os.fsdecode(file)
        return data if "b" in mode else io.TextIOWrapper(data, kwargs.get("encoding") or "utf-8")

    def stat_own(path: Any, **kwargs: Any) -> os.stat_result:
        """Code that asks first whether its settings exist would otherwise go on without them."""
        is_settings = own_path(path).lower().endswith((".yaml", ".yml", ".json", ".toml"))
        return real_stat(__file__ if is_settings else path, **kwargs)

    for module in (builtins, io):
        reuse.patch(vars(module), "open", open_own)
    if not all(name.endswith((".py", ".ipynb")) for name in names):
        reuse.patch(vars(os), "stat", stat_own)


def _meant_by(file: str, root: str, paths: Collection[str]) -> str:
    """We don't know where a script is run, so a relative path starts as near its reader as it can."""
    if file.startswith(root):
        return file.removeprefix(root) if file.removeprefix(root) in paths else ""
    if os.path.isabs(file) or os.access(file, os.F_OK):
        return ""
    readers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    reader = next((name for name in readers if name.startswith(root)), root).removeprefix(root)
    near = (os.path.normpath(folder / file) for folder in PurePosixPath(reader).parents)
    found = [path for path in near if path in paths][:1]
    found = found or [path for path in paths if f"/{path}".endswith("/" + file.replace("../", ""))]
    if found[1:]:
        raise FileNotFoundError(f"`{file}` may mean any of {', '.join(sorted(found))}")
    return "".join(found)
