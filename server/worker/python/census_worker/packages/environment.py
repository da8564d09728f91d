"""Reads where a Python environment keeps its packages. This runs outside the sandbox, so it runs
none of the environment's code: neither its interpreter, nor the imports in its .pth files."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path


def site_folders(prefix: Path) -> list[Path]:
    """Those of a virtual or conda environment, in the order of its sys.path."""
    folders = sorted(prefix.glob("lib*/python3*/site-packages"))
    lines = (line.partition("=") for line in _text(prefix / "pyvenv.cfg").splitlines())
    settings = {key.strip(): value.strip() for key, _, value in lines}
    if folders and settings.get("include-system-site-packages", "").lower() == "true":
        base, python = Path(settings.get("home", "")).parent, folders[0].parent.name
        # The first two are Debian's.
        folders += [
            base / f"local/lib/{python}/dist-packages",
            base / "lib/python3/dist-packages",
            *sorted(base.glob(f"lib*/{python}/site-packages")),
        ]
    return list(dict.fromkeys(folder.resolve() for folder in folders if os.path.isdir(folder)))


def shared_libraries(site: Path) -> list[Path]:
    """Conda keeps those that its packages link to outside their site folder."""
    lib = site.parent.parent
    is_conda = os.path.isdir(lib.parent / "conda-meta")
    files = [*lib.glob("*.so*"), *lib.glob("*/lib*.so*")] if is_conda else []
    return sorted(file for file in files if not file.is_symlink())


def added_folders(site: Path) -> list[Path]:
    """Those that its .pth files add to sys.path."""
    lines = (line for line in _pth_lines(site) if not line.startswith(("#", "import ")))
    return [(site / line).resolve() for line in lines if os.path.isdir(site / line)]


def mapped_modules(site: Path) -> Iterator[tuple[str, Path]]:
    """By dotted name, what the import hooks of editable installs lead to.

    A .pth file imports such a hook, whose source pairs each name with a path: setuptools and
    scikit-build-core write a dict, and PDM and Hatch a call.
    """
    for line in _pth_lines(site):
        if hook := re.match(r"import (\w+)", line):
            for name, path in _pairs_of_strings(_text(site / f"{hook[1]}.py")):
                if path.startswith("/") and all(map(str.isidentifier, name.split("."))):
                    yield name, Path(path.removesuffix("/__init__.py"))


def _pairs_of_strings(source: str) -> Iterator[tuple[str, str]]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        pairs: list[tuple[ast.expr | None, ast.expr]] = []
        if isinstance(node, ast.Dict):
            pairs += zip(node.keys, node.values, strict=True)
        elif isinstance(node, ast.Call) and len(node.args) == 2:
            pairs.append((node.args[0], node.args[1]))
        for pair in pairs:
            match pair:
                case ast.Constant(value=str(name)), ast.Constant(value=str(path)):
                    yield name, path


def _pth_lines(site: Path) -> Iterator[str]:
    for file in sorted(site.glob("[!.]*.pth")):
        # Checkpoints have this suffix too.
        if os.path.isfile(file) and file.stat().st_size < 1 << 16:
            yield from filter(None, map(str.rstrip, _text(file).splitlines()))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        return ""
