"""Compiled extensions, which are neither uploaded nor built. An installed package may have them."""

import importlib.util
import sys
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NoReturn

from census_worker import reuse


class ExtensionNotBuiltError(ModuleNotFoundError, RuntimeError):
    """Code that falls back to plain torch expects the second, which a failed build raises."""


def installed_twin(path: str) -> str | None:
    """The same file in an installed package, if that has an extension module beside it."""
    *folders, name = PurePosixPath(path).parts
    home = _home_with_extensions(folders[-1]) if folders else None
    return str(home / name) if home and (home / name).is_file() else None


def refuse_to_build() -> None:
    """Has code that builds its extension as it is imported fail for want of that."""

    def build(name: str, *_: object, **__: object) -> NoReturn:
        message = f"No module named {name!r}, which the code would compile. Census compiles no C++"
        raise ExtensionNotBuiltError(message, name=name)

    if builder := sys.modules.get("torch.utils.cpp_extension"):
        for function in ("load", "load_inline"):
            reuse.patch(vars(builder), function, build)


@cache
def _home_with_extensions(package: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        home = Path(spec.origin).parent if spec and spec.origin else None
        return home if home and home.name == package and any(home.glob("*.so")) else None
    except (ValueError, OSError):
        return None
