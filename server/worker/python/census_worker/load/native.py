"""Lets the checkout of an installed package find the compiled extensions, which aren't uploaded."""

import importlib.util
from functools import cache
from pathlib import Path, PurePosixPath


def installed_twin(path: str) -> str | None:
    """The same file in an installed package, if that has an extension module beside it."""
    *folders, name = PurePosixPath(path).parts
    home = _home_with_extensions(folders[-1]) if folders else None
    return str(home / name) if home and (home / name).is_file() else None


@cache
def _home_with_extensions(package: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        home = Path(spec.origin).parent if spec and spec.origin else None
        return home if home and home.name == package and any(home.glob("*.so")) else None
    except (ValueError, OSError):
        return None
