"""Imports the file under test, without its training loop or the packages that it can do without."""

import ast
import importlib.machinery
import linecache
import re
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


class Importer:
    """Runs the repository's files statement by statement, and goes on after one that fails."""

    def __init__(self, root: Path, path: str, needed: Sequence[str]) -> None:
        """Of the file at `path`, it runs imports, definitions, and statements that are `needed`."""
        self.root, self.file, self.needed = root.resolve(), root.resolve() / path, needed
        self.open_tries = 0

    def names(self, read_cells: Callable[[str, bytes], list[str]] | None = None) -> dict[str, Any]:
        file, root = self.file, self.root
        top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
        if top == file.parent and b"from ." in file.read_bytes():
            top = top.parent if top == root else root
        sys.path[:0] = map(str, [top, root, root / "src"])
        sys.path.append(str(file.parent))
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        name = ".".join(file.relative_to(top).with_suffix("").parts)
        if top != file.parent and not read_cells:
            return vars(importlib.import_module(name.removesuffix(".__init__")))
        name += "_notebook" if read_cells else ""
        module = sys.modules[name] = types.ModuleType(name)  # Another may have its name.
        module.__file__, data = str(file), file.read_bytes()
        if not read_cells:
            self.run(data, vars(module), str(file))
            return vars(module)
        for number, cell in enumerate(read_cells(file.name, data)):
            where = f"<cell {number}>"
            linecache.cache[where] = len(cell), None, cell.splitlines(True), where
            self.run(cell, vars(module), where)
        return vars(module)

    def find_spec(self, name: str, path: Any, _: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        file = str(spec and spec.origin)
        own = file.removeprefix(str(self.root))
        if own == file or not own.endswith(".py") or "-packages" in own:
            return None
        spec.loader.exec_module = lambda m: self.run(Path(file).read_bytes(), m.__dict__, file)
        return spec

    def run(self, code: Any, names: dict[str, Any], where: str) -> None:
        """`code` is a statement, or the text of some."""
        try:
            parts = self.parts_of(code, names)
            if parts is None and (names["__file__"] != str(self.file) or self.is_needed(code)):
                self.open_tries += isinstance(code, ast.Try)
                try:
                    exec(compile(ast.Module([code], []), where, "exec"), names)
                finally:
                    self.open_tries -= isinstance(code, ast.Try)
        except (Exception, SystemExit) as error:
            if self.open_tries:  # The importer has a fallback.
                raise
            if isinstance(error, NameError) and drop_attributes(code, str(error.name)):
                self.run(code, names, where)
            else:
                print(f"Skipped a statement of {where}: {error!r}", file=sys.stderr)
            return
        for part in parts or ():
            self.run(part, names, where)

    def parts_of(self, code: Any, names: dict[str, Any]) -> list[ast.stmt] | None:
        if not isinstance(code, ast.stmt):
            return list(ast.parse(code).body)
        if isinstance(code, (ast.Import, ast.ImportFrom)) and len(code.names) > 1:
            kind: Any = type(code)
            return [kind(**vars(code) | {"names": [name]}) for name in code.names]
        if not isinstance(code, ast.If):
            return None
        parts = code.body if eval(ast.unparse(code.test), names) else code.orelse
        if ast.unparse(code.test) == "__name__ == '__main__'":
            # A layer may read a global that only the main block sets.
            unset = set(self.needed) - names.keys() if names["__file__"] == str(self.file) else ()
            return parts + [part for part in code.body if label_of(part) in unset]
        return parts

    def is_needed(self, node: ast.stmt) -> bool:
        first = node.body[0] if isinstance(node, ast.Try) else node
        if isinstance(first, (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef)):
            return True
        finds_modules = label_of(node).startswith("sys.path") or (
            isinstance(node, ast.Assign) and "__file__" in ast.unparse(node)
        )
        return finds_modules or label_of(node) in self.needed


def drop_attributes(code: Any, missing: str) -> bool:
    """Those that a class takes from an import that failed. Returns whether it had any."""
    body = code.body if isinstance(code, ast.ClassDef) else []
    taken = [s for s in body if isinstance(s, ast.Assign) and missing in ast.unparse(s.value)]
    for statement in taken:
        body[body.index(statement)] = ast.copy_location(ast.Pass(), statement)
    return bool(taken)


def label_of(node: ast.stmt) -> str:
    """What it assigns or calls, or how its block begins. That outlasts most edits."""
    text = ast.unparse(node)
    if hasattr(node, "body"):
        return " ".join(line.strip() for line in text.splitlines()[:2])
    return re.split(r" = |: |(?<=\w)\(", text, maxsplit=1)[0]
