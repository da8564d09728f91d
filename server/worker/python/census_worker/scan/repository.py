"""A repository's files, and which of them an import means."""

import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import PurePosixPath

from census_worker.plan import child_paths
from census_worker.scan.module import Module

_INIT = "__init__.py"
# A copy of one of these in a repository is never what the worker should compute with.
_ALWAYS_INSTALLED = {"torch", "numpy"}
_DEFINES_AN_OPERATOR = re.compile(
    rb"(custom_op|triton_op|\bdefine|register_kernel|@[\w.]*\bimpl)\(\s*[^\s)]"
)


@cache
def is_installed(package: str) -> bool:
    if package in sys.stdlib_module_names or package in sys.modules:
        return True
    return package.isidentifier() and importlib.util.find_spec(package) is not None


class Repository:
    """A module is named by its file's path, and a folder by the path of its __init__.py."""

    def __init__(self, name: str, hashes: dict[str, str], read: Callable[[str], bytes]) -> None:
        self.name = name
        self.hashes = hashes
        self._read = read
        self._data: dict[str, bytes] = {}
        self._modules: dict[str, Module] = {}
        self._folders: set[str] = set()
        # The folders that hold a module or package of some name.
        self._homes: dict[str, set[str]] = defaultdict(set)
        for path in hashes:
            if path.endswith(".py"):
                parts = path.removesuffix(".py").split("/")
                for depth, part in enumerate(parts):
                    folder = "".join(f"{above}/" for above in parts[:depth])
                    self._folders.add(folder)
                    self._homes[part].add(folder)

    def data(self, path: str) -> bytes:
        if path not in self._data:
            self._data[path] = self._read(self.hashes[path]) if path in self.hashes else b""
        return self._data[path]

    @cached_property
    def defines_operators(self) -> bool:
        sources = (self.data(path) for path in self.hashes if path.endswith((".py", ".ipynb")))
        return any(map(_DEFINES_AN_OPERATOR.search, sources))

    def is_parsed(self, path: str) -> bool:
        return path in self._modules

    def module(self, path: str) -> Module:
        if path not in self._modules:
            self._modules[path] = Module(path, self.data(path))
        return self._modules[path]

    def child(self, package: str, name: str) -> str | None:
        candidates = child_paths(package, name)
        for path in candidates:
            if path in self.hashes:
                return path
        is_folder = candidates and candidates[0].removesuffix(_INIT) in self._folders
        return candidates[0] if is_folder else None

    def candidates(self, importer: str, module: str) -> Iterator[str]:
        """The modules that an import in `importer` may mean, likeliest first."""
        above = [f"{parent}/".removeprefix("./") for parent in PurePosixPath(importer).parents]
        parts = [part for part in module.split(".") if part]
        if level := len(module) - len(module.lstrip(".")):
            yield from self._below(above[level - 1 : level], parts)
            return

        top = parts[0]
        if top in _ALWAYS_INSTALLED:
            return
        root_is_package = _INIT in self.hashes
        is_root = root_is_package and top == self.name.rpartition("/")[2]
        # Scripts run from their own folder or from one above it. A package's inside comes last.
        roots = [folder for folder in above if folder + _INIT not in self.hashes]
        if is_root:
            yield from self._below([""], parts[1:])
        if is_installed(top):
            yield from (path for path in self._below(roots, parts) if path in self.hashes)
            if top in sys.stdlib_module_names and len(parts) > 1:
                yield from self._below([*above, *sorted(self._homes[top])], parts)
                if is_root_name(top, self.name):
                    yield from self._below([""], parts[1:])
            return
        elsewhere = sorted(self._homes[top], key=lambda home: (-_shared(home, importer), home))
        yield from self._below([*roots, *above], parts)
        # Through sys.path or an installation. A module deep in another package is a coincidence.
        yield from self._below([f for f in elsewhere if f + _INIT not in self.hashes], parts)
        if len(parts) > 1 and (root_is_package or is_root_name(top, self.name)):
            yield from self._below([""], parts[1:])
        yield from self._below([f for f in elsewhere if f.count("/") <= 1 or parts[1:]], parts)

    def _below(self, folders: list[str], parts: list[str]) -> Iterator[str]:
        for folder in folders:
            path: str | None = folder + _INIT
            for part in parts:
                path = path and self.child(path, part)
            if path:
                yield path


def is_root_name(package: str, repository: str) -> bool:
    return repository.lower().replace("-", "_").endswith(package.lower())


def _shared(a: str, b: str) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))
