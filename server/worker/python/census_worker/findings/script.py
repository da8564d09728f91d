"""Writes a demonstration out as a script, with the definitions that it needs and no others."""

import ast
import importlib
import inspect
import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from census_worker.arguments import Config, with_dropout
from census_worker.findings.demonstrations.interpreting import interpret_kernels
from census_worker.findings.demonstrations.layer import Layer, OnCpu
from census_worker.findings.demonstrations.loading import Importer
from census_worker.text import is_notebook, read_cells

_HEAD = '''"""Fails in an assertion while the code has this finding. It needs only PyTorch."""

from __future__ import annotations
'''
_WIDTH = 100


@dataclass(frozen=True)
class Source:
    path: str
    symbol: str
    # The code places tensors on a GPU by name.
    names_a_gpu: bool
    # The labels of the file's other statements that the definition needs.
    needed: list[str]
    # The method that stands in for a missing `forward`.
    entry: str = ""
    uses_triton: bool = False


def script_of(
    source: Source,
    layer: dict[str, Any],
    demonstration: Callable[..., None],
    keywords: dict[str, Any],
) -> str:
    """`layer` has the further arguments of Layer."""
    # Users' text enters only through repr. The client looks for the line of "root".
    case = _call_text("layer = Layer", ["names", repr(source.symbol)], layer)
    call = textwrap.indent(_call_text(demonstration.__name__, ["layer"], keywords), "    ")
    if source.entry:
        case = f"names[{source.symbol!r}].forward = names[{source.symbol!r}].{source.entry}\n{case}"
    case += (
        f"try:\n{call}except Finding as finding:\n    raise AssertionError(finding) from finding\n"
    )
    helpers: list[Any] = [h for h in (Config, with_dropout) if f"{h.__name__}(" in case]
    given = ", ".join(f'"{helper.__name__}": {helper.__name__}' for helper in helpers)
    imports: dict[str, None] = {}
    definitions: dict[str, None] = {}
    placement = [OnCpu] if source.names_a_gpu else []
    kernels = [interpret_kernels] if source.uses_triton else []
    reading = [read_cells] if is_notebook(source.path) else []
    for root in (*placement, *kernels, *reading, Importer, Layer, *helpers, demonstration):
        _collect(root.__module__, root.__name__, imports, definitions, set())
    return "".join(
        (
            _HEAD,
            "\n" + "".join(sorted(imports, key=lambda line: (line[0] == "f", line))),
            "\n# The root may be relative to this file.\n",
            f'SOURCE = {{\n    "root": ".",\n    "path": {json.dumps(source.path, ensure_ascii=False)},\n}}\n',
            *(f"\n\n{text}" for text in definitions),
            "\n\nOnCpu().__enter__()\n" if source.names_a_gpu else "\n\n",
            "interpret_kernels()\n" if source.uses_triton else "",
            'root = Path(__file__).parent / SOURCE["root"]\n',
            f'names = Importer(root, SOURCE["path"], needed={source.needed!r})',
            ".names(read_cells)" if reading else ".names()",
            f" | {{{given}}}\n" if given else "\n",
            case,
            'print("It does not have this finding.")\n',
        )
    )


def _call_text(function: str, first: list[str], keywords: dict[str, Any]) -> str:
    items = [*first, *(f"{name}={_value_text(value)}" for name, value in keywords.items())]
    line = f"{function}({', '.join(items)})\n"
    return line if len(line) <= _WIDTH else f"{function}(\n{_listed(items, 1)})\n"


def _value_text(value: object) -> str:
    if len(repr(value)) <= _WIDTH - 20 or type(value) not in (dict, list):
        return repr(value)
    if isinstance(value, dict):
        return f"{{\n{_listed([f'{k!r}: {v!r}' for k, v in value.items()], 2)}    }}"
    assert isinstance(value, list)
    return f"[\n{_listed(list(map(repr, value)), 2)}    ]"


def _listed(items: list[str], depth: int) -> str:
    return "".join(f"{'    ' * depth}{item},\n" for item in items)


def _collect(
    module: str, name: str, imports: dict[str, None], definitions: dict[str, None], begun: set[str]
) -> None:
    """A definition comes after those that it uses."""
    if name not in _bindings(module) or f"{module}.{name}" in begun:
        return
    begun.add(f"{module}.{name}")
    node, text = _bindings(module)[name]
    if isinstance(node, ast.ImportFrom) and str(node.module).startswith("census_worker"):
        _collect(str(node.module), name, imports, definitions, begun)
    elif isinstance(node, ast.ImportFrom):
        imports[f"from {node.module} import {name}\n"] = None
    elif isinstance(node, ast.Import):
        imports[text] = None
    else:
        for used in (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)):
            _collect(module, used, imports, definitions, begun)
        definitions[text] = None


@cache
def _bindings(module: str) -> dict[str, tuple[ast.stmt, str]]:
    """By each top-level name, its statement, and the text of that with the comment above it."""
    lines = inspect.getsource(importlib.import_module(module)).splitlines(keepends=True)
    found: dict[str, tuple[ast.stmt, str]] = {}
    for node in ast.parse("".join(lines)).body:
        start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
        while lines[start - 1].startswith("#"):
            start -= 1
        match node:
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                names = [alias.name.partition(".")[0] for alias in aliases]
            case (
                ast.Assign(targets=[ast.Name(id=name)])
                | ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
            ):
                names = [name]
            case _:
                names = []
        found |= dict.fromkeys(names, (node, "".join(lines[start : node.end_lineno])))
    return found
