"""Imports the file under test, without its training loop or the packages that it can do without."""

import ast
import importlib.machinery
import re
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


class Importer:
    """Runs the repository's files statement by statement, and goes on after one that fails."""

    def __init__(self, root: Path, path: str, needed: Sequence[str]) -> None:
        """Of the file at `path`, it runs imports, definitions, and what sets a `needed` name."""
        self.root, self.file, self.needed = root.resolve(), root.resolve() / path, set(needed)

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
        module = sys.modules[name] = types.ModuleType(name)  # Another may have its name.
        module.__file__, data = str(file), file.read_bytes()
        for cell in read_cells(file.name, data) if read_cells else [data]:
            self.run(cell, vars(module))
        return vars(module)

    def find_spec(self, name: str, path: Any, _: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        origin = str(spec and spec.origin).removeprefix(str(self.root))
        if not origin.endswith(".py") or origin == spec.origin or "-packages" in origin:
            return None
        spec.loader.exec_module = lambda m: self.run(Path(spec.origin).read_bytes(), vars(m))
        return spec

    def run(self, code: Any, names: dict[str, Any]) -> None:
        """`code` is a statement, or the text of some."""
        try:
            if not isinstance(code, ast.stmt):
                parts = ast.parse(code).body
            elif isinstance(code, ast.If):
                parts = self.branch(code, names)
            elif isinstance(code, ast.ImportFrom) and len(code.names) > 1:
                parts = [ast.ImportFrom(code.module, [name], code.level) for name in code.names]
                parts = [ast.copy_location(part, code) for part in parts]
            else:
                parts = []
                if names["__file__"] != str(self.file) or self.is_needed(code):
                    exec(compile(ast.Module([code], []), names["__file__"], "exec"), names)
        except (Exception, SystemExit) as error:
            print(f"Skipped a statement of {names['__file__']}: {error!r}", file=sys.stderr)
            return
        for part in parts:
            self.run(part, names)

    def branch(self, node: ast.If, names: dict[str, Any]) -> list[ast.stmt]:
        if "__main__" in ast.unparse(node.test) and names["__file__"] == str(self.file):
            # A layer may read a global that only the main block sets.
            return [part for part in node.body if names.keys().isdisjoint(set_by(part))]
        return node.body if eval(ast.unparse(node.test), names) else node.orelse

    def is_needed(self, node: ast.stmt) -> bool:
        imports = any(isinstance(inner, ast.alias) for inner in ast.walk(node))
        is_definition = isinstance(node, (ast.ClassDef, ast.FunctionDef))
        return imports or is_definition or not self.needed.isdisjoint(set_by(node))


def set_by(node: ast.stmt) -> set[str]:
    """The names that it assigns, or else its first, as in `table.update(more)`."""
    names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
    stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return stored or set(re.findall(r"^\w+", ast.unparse(node)))
