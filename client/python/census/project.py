"""A folder of source files in which the user's live definitions mean what they mean now.

It has a copy of each imported file that is not an installed package's. A global that a sent
definition reads is assigned its present value at the end of its copy. A definition that is not at
the top level of a file gets a file of its own, in which its lines keep their numbers.
"""

import ast
import copy
import inspect
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from . import rebuilding
from .capture import definitions
from .capture.definitions import Node, binders_of, is_as_decorated, is_assigned, is_own_module
from .capture.expressions import NoExpressionError, home_of, import_name
from .errors import CensusError
from .snapshot import REBUILDING, Snapshot

_SCALARS = (bool, int, float, str, type(None))


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # By copy, the user's file.
        self.origins: dict[Path, str] = {}
        # By module, its text.
        self._texts = {REBUILDING: inspect.getsource(rebuilding)}
        self._paths: dict[str, Path] = {}
        self._files: dict[str, Path] = {}
        self._endings: dict[str, list[str]] = {}
        self._snapshots: list[Snapshot] = []
        self._sent: dict[Any, tuple[str, str]] = {}
        self._followed: set[tuple[str, str]] = set()
        for module in filter(is_own_module, list(sys.modules.values())):
            self._copy(module)

    @property
    def has_rounded_constants(self) -> bool:
        return any(snapshot.has_rounded_constants for snapshot in self._snapshots)

    def snapshot(self, takes_weights: bool = False) -> Snapshot:
        self._snapshots.append(Snapshot(self.send, takes_weights))
        return self._snapshots[-1]

    def path_of(self, module: str) -> Path:
        return self._paths.get(module, self.folder / f"{module}.py")

    def append(self, module: str, lines: list[str]) -> None:
        self._texts.setdefault(module, "")
        self._endings.setdefault(module, []).extend(lines)

    def send(self, definition: Any) -> tuple[str, str]:
        """The module and the name under which the server will find a class or a function."""
        if definition not in self._sent:
            home = home_of(definition)
            if home and is_own_module(home) and self._is_as_written(definition, home):
                self._sent[definition] = import_name(home), definition.__name__
                self._follow_global(home, definition.__name__)
            elif is_own(definition):
                self._send_apart(definition)
            elif home:
                return home.__name__, definition.__name__
            else:
                raise NoExpressionError(f"{definition.__qualname__}, which can't be imported")
        return self._sent[definition]

    def write(self) -> None:
        for module, text in self._texts.items():
            path = self.path_of(module)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join([text, *self._endings.get(module, []), ""]), encoding="utf-8")
        # A file's imports are looked for in its checkout, but not among what git is told to ignore.
        if not shutil.which("git"):
            raise CensusError("this needs git, and there is none on PATH")
        kept_back = (self._paths[name].relative_to(self.folder) for name in self._ignored())
        (self.folder / ".gitignore").write_text("".join(["!*\n", *(f"/{p}\n" for p in kept_back)]))
        _git(self.folder, "init").check_returncode()

    def _ignored(self) -> Iterator[str]:
        """The modules that git ignores where they are, unless they define what is compared."""
        defining = {module for module, _ in self._sent.values()}
        by_folder: dict[Path, dict[str, str]] = {}
        for name, file in self._files.items():
            if name not in defining:
                by_folder.setdefault(file.parent, {})[file.name] = name
        for folder, names in by_folder.items():
            listed = _git(folder, "check-ignore", "--", *names).stdout.splitlines()
            yield from (name for file, name in names.items() if file in listed)

    def _copy(self, module: ModuleType) -> None:
        name, file = import_name(module), module.__file__ or ""
        steps = [*name.split("."), *(["__init__"] if file.endswith("/__init__.py") else [])]
        if all(step.isidentifier() for step in steps) and steps[0] not in ("torch", __package__):
            self._texts[name], self._files[name] = definitions.text_of(file), Path(file).absolute()
            self._paths[name] = self.folder.joinpath(*steps).with_suffix(".py")
            self.origins[self._paths[name]] = _as_shown(file)

    def _binders(self, module: ModuleType, name: str) -> list[ast.AST]:
        if import_name(module) not in self._texts:
            raise NoExpressionError(
                f"{name} of {module.__file__}, which has no name to import it by"
            )
        return list(binders_of(name, definitions.tree_of(self._texts[import_name(module)])))

    def _is_as_written(self, definition: Any, home: ModuleType) -> bool:
        """Whether its file defines it at the top level, with all the wrappers that it has."""
        nodes = (n for n in self._binders(home, definition.__name__) if isinstance(n, Node))
        is_top_level = definition.__qualname__ == definition.__name__
        return is_top_level and any(is_as_decorated(definition, node) for node in nodes)

    def _follow_global(self, module: ModuleType, name: str) -> None:
        """Sends what a global holds now, unless that is what its file says."""
        key = module.__name__, name
        if key in self._followed or name not in vars(module) or name.startswith("__"):
            return
        self._followed.add(key)
        value = vars(module)[name]
        binders = self._binders(module, name)
        nodes = [binder for binder in binders if isinstance(binder, Node)]
        is_defined_here = home_of(value) is module and value.__name__ == name
        if is_defined_here and self._is_as_written(value, module):
            _require_unpatched(value, nodes)
            for node in nodes:
                self._follow_reads(node, module)
            return
        is_as_written = len(binders) == 1 and is_assigned(value, binders[0])
        if is_as_written or isinstance(value, ModuleType):
            return
        snapshot = self.snapshot()
        try:
            text = snapshot.of(value)
        except NoExpressionError:
            # Such as a logger, or what a decorator has made of a function: the file makes it again.
            is_plain = any(not getattr(node, "decorator_list", None) for node in nodes)
            if is_plain or type(value).__module__ == "unittest.mock":
                raise
            for binder in binders:
                self._follow_reads(binder, module)
            return
        self.append(import_name(module), [*snapshot.import_lines(), f"{name} = {text}"])

    def _follow_reads(self, node: ast.AST, module: ModuleType) -> None:
        for name in sorted(definitions.globals_read(node)):
            self._follow_global(module, name)
        self._follow_attributes(node, vars(module))

    def _follow_attributes(self, node: ast.AST, values: dict[str, Any]) -> None:
        """As in `layers.SCALE`."""

        def module_named(expression: ast.expr) -> Any:
            if isinstance(expression, ast.Attribute):
                return getattr(module_named(expression.value), "__dict__", {}).get(expression.attr)
            value = values.get(expression.id) if isinstance(expression, ast.Name) else None
            return value if isinstance(value, ModuleType) else None

        for inner in ast.walk(node):
            if isinstance(inner, ast.Attribute) and is_own_module(
                owner := module_named(inner.value)
            ):
                self._follow_global(owner, inner.attr)

    def _send_apart(self, definition: Any) -> None:
        node, file = definitions.node_of(definition), definitions.file_of(definition)
        if not is_as_decorated(definition, node):
            wrapper = definitions.as_itself(definition)
            if not is_own(wrapper):
                raise NoExpressionError(f"{definition.__name__} in a wrapper that its source lacks")
            self._sent[definition] = self.send(wrapper)
            return
        if inspect.isfunction(definition) and len(definitions.layers_of(definition)) == 1:
            # Its decorators, if it has any, have wrapped nothing, or it is what they wrapped.
            node = copy.copy(node)
            vars(node)["decorator_list"] = []
        module, name = f"census_local_{len(self._sent)}", getattr(node, "name", "function")
        self._sent[definition] = module, name
        _require_unpatched(definition, [node])
        snapshot = self.snapshot()
        values = definitions.surroundings(definition, node)
        self._follow_attributes(node, values)
        bindings = [f"{n} = {snapshot.of(value)}" for n, value in values.items() if n != name]
        gap = "\n" * max(definitions.first_line(node) - 1, 1)
        source = _source_at_margin(node, definitions.text_of(file))
        self._texts[module] = "; ".join([*snapshot.import_lines(), *bindings]) + gap + source
        self.origins[self.path_of(module)] = _as_shown(file)


def is_own(definition: Any) -> bool:
    """Whether it is a class or a function whose source goes to the server."""
    if not (inspect.isclass(definition) or inspect.isfunction(definition)):
        return False
    file = definitions.file_of(definition)
    return file != "<unknown>" and definitions.is_own_file(file)


def _as_shown(file: str) -> str:
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file


def _source_at_margin(node: Node, text: str) -> str:
    if isinstance(node, ast.Lambda):
        body = ast.get_source_segment(text, node.body)
        return f"def function({ast.unparse(node.args)}): return ({body})"
    lines = text.split("\n")[definitions.first_line(node) - 1 : node.end_lineno]
    indent = lines[0][: node.col_offset]
    return "\n".join(line.removeprefix(indent) for line in lines)


def _require_unpatched(definition: Any, nodes: list[Node]) -> None:
    """The server would run a class as it is written, and not as a test has changed it."""
    for name, value in vars(definition).items() if isinstance(definition, type) else ():
        binders = [binder for node in nodes for binder in binders_of(name, node)]
        if binders and all(isinstance(binder, ast.FunctionDef) for binder in binders):
            found = [function.__qualname__ for function in definitions.functions_of(value)]
            is_decorated = any(getattr(binder, "decorator_list", None) for binder in binders)
            # A library's base class may wrap the methods of its subclasses.
            is_wrapped = (
                is_own(value)
                and not is_as_decorated(value, binders[-1])
                and is_own(definitions.as_itself(value))
            )
            is_patched = is_wrapped or not (
                is_decorated or found == [f"{definition.__qualname__}.{name}"]
            )
        elif binders:
            is_patched = isinstance(value, _SCALARS) and is_assigned(value, binders[-1]) is False
        else:
            # Decorators and base classes add names of their own.
            is_patched = not name.startswith("_") and (is_own(value) or isinstance(value, _SCALARS))
        if is_patched:
            raise CensusError(
                f"{definition.__name__}.{name} is not what the source of its class says. "
                "Make the change in a subclass"
            )


def _git(folder: Path, *words: str) -> "subprocess.CompletedProcess[str]":
    environment = {n: value for n, value in os.environ.items() if not n.startswith("GIT_")}
    command = ["git", "-C", str(folder), "-c", "core.quotePath=false", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
