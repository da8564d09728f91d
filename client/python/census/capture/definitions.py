"""Finds the source of live classes and functions, and the values that it names."""

import ast
import contextlib
import functools
import linecache
import symtable
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from .expressions import NoExpressionError

Node: TypeAlias = ast.ClassDef | ast.FunctionDef | ast.Lambda

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def is_own_file(file: str) -> bool:
    """The server has its own copy of any other."""
    path = Path(file)
    is_installed = path.is_relative_to(sysconfig.get_path("stdlib")) or file.startswith("<frozen")
    return not is_installed and _LIBRARY_FOLDERS.isdisjoint(path.parts)


def is_own_module(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and file.endswith(".py") and is_own_file(file)


def text_of(file: str) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


@functools.lru_cache(maxsize=64)
def tree_of(text: str) -> ast.Module:
    return ast.parse(text)


def functions_of(definition: object) -> list[FunctionType]:
    """A function itself, or the methods in the body of a class, without their decorators."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    found = (layers_of(getattr(member, "fget", member))[-1] for member in members)
    return [function for function in found if isinstance(function, FunctionType)]


def layers_of(function: Any) -> list[Any]:
    """Itself, and then what each wrapper in turn says that it wraps."""
    is_wrapper = isinstance(function, FunctionType | staticmethod | classmethod)
    inner = getattr(function, "__wrapped__", None) if is_wrapper else None
    return [function, *(layers_of(inner) if inner else [])]


def is_as_decorated(function: object, node: ast.AST) -> bool:
    """Whether it has no more wrappers than its source gives it."""
    return len(layers_of(function)) - 1 <= len(getattr(node, "decorator_list", ()))


def as_itself(wrapper: FunctionType) -> FunctionType:
    """A copy that doesn't pass for the function that it wraps."""
    code, closure = wrapper.__code__, wrapper.__closure__
    copy = FunctionType(code, wrapper.__globals__, None, wrapper.__defaults__, closure)
    copy.__kwdefaults__ = wrapper.__kwdefaults__
    return copy


def file_of(definition: Any) -> str:
    """In a notebook, only the methods of a class know its cell."""
    prefix = definition.__qualname__ if isinstance(definition, type) else ""
    for function in functions_of(definition):
        is_written = not function.__code__.co_filename.startswith("<string")
        if is_written and function.__qualname__.startswith(prefix):
            return function.__code__.co_filename
    return getattr(sys.modules.get(definition.__module__), "__file__", None) or "<unknown>"


def first_line(node: Node) -> int:
    decorators = [] if isinstance(node, ast.Lambda) else node.decorator_list
    return decorators[0].lineno if decorators else node.lineno


def node_of(definition: Any) -> Node:
    """Raises NoExpressionError unless exactly one place in its file can have defined it."""
    file, name = file_of(definition), definition.__name__
    codes = [f.__code__ for f in functions_of(definition) if f.__code__.co_filename == file]
    found: list[Node] = []
    for node, qualified in _definitions(tree_of(text_of(file)), ""):
        if isinstance(definition, type):
            lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            is_it = qualified == definition.__qualname__
            is_it &= not codes or any(code.co_firstlineno in lines for code in codes)
        else:
            is_it = bool(codes) and _is_compiled_from(codes[0], node)
        if is_it:
            found.append(node)
    if len(found) != 1:
        raise NoExpressionError(
            f"{name}, whose source can't be {'told apart' if found else 'found'}"
        )
    return found[0]


def _definitions(parent: ast.AST, prefix: str) -> Iterator[tuple[Node, str]]:
    for node in ast.iter_child_nodes(parent):
        inner = prefix
        if isinstance(node, Node):
            qualified = prefix + getattr(node, "name", "<lambda>")
            yield node, qualified
            inner = qualified + ("." if isinstance(node, ast.ClassDef) else ".<locals>.")
        yield from _definitions(node, inner)


def _is_compiled_from(code: CodeType, node: Node) -> bool:
    if (code.co_name, code.co_firstlineno) != (getattr(node, "name", "<lambda>"), first_line(node)):
        return False
    if not (isinstance(node, ast.Lambda) and hasattr(code, "co_positions")):
        return True
    # One line may have several lambdas. Some instruction spans the whole body of this one.
    body = node.body
    return (
        body.lineno,
        body.end_lineno,
        body.col_offset,
        body.end_col_offset,
    ) in code.co_positions()


def binders_of(name: str, scope: ast.AST) -> Iterator[ast.AST]:
    """The statements that bind a name in the body of a file or of a class."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.alias):
            if (node.asname or node.name) in (name, "*"):
                yield scope
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = (n for n in ast.walk(node) if isinstance(n, ast.Name))
            if any(n.id == name and isinstance(n.ctx, ast.Store) for n in stored):
                yield node
        elif not isinstance(node, Node):
            yield from binders_of(name, node)
        elif getattr(node, "name", "") == name:
            yield node


def is_assigned(value: object, binder: ast.AST) -> bool | None:
    """Whether a statement assigns this value. None unless it assigns a literal."""
    try:
        return repr(ast.literal_eval(binder.value)) == repr(value)  # type: ignore[attr-defined]
    except (ValueError, AttributeError, TypeError):
        return None


def globals_read(node: ast.AST) -> set[str]:
    """Without the arguments and the local variables of its functions."""
    tables, found = [symtable.symtable(ast.unparse(node), "<definition>", "exec")], set()
    for table in tables:
        tables += table.get_children()
        found |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return found


def surroundings(definition: Any, node: Node) -> dict[str, Any]:
    """The values of the outer names that a definition reads."""
    functions = functions_of(definition)
    module = sys.modules.get(definition.__module__)
    values = dict(
        vars(module) if isinstance(definition, type) and module else functions[0].__globals__
    )
    for expression, value in _evaluated_at_definition(definition, node):
        if isinstance(expression, ast.Name):
            values[expression.id] = value
    for function in functions:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):
                values[name] = cell.cell_contents
    return {name: values[name] for name in sorted(globals_read(node)) if name in values}


def _evaluated_at_definition(definition: Any, node: ast.AST) -> Iterator[tuple[object, object]]:
    """Bases, attributes and defaults, with their values. No closure keeps the names in them."""
    if isinstance(node, ast.ClassDef):
        yield from zip(node.bases, definition.__bases__, strict=False)
        for name, value in vars(definition).items():
            for binder in binders_of(name, node):
                if isinstance(binder, ast.FunctionDef):
                    yield from _evaluated_at_definition(value, binder)
                yield getattr(binder, "value", None), value
    elif isinstance(node, ast.FunctionDef | ast.Lambda):
        for function in functions_of(definition):
            yield from zip(node.args.defaults, function.__defaults__ or (), strict=False)
            written = filter(None, node.args.kw_defaults)
            yield from zip(written, (function.__kwdefaults__ or {}).values(), strict=False)
