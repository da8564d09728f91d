"""The parameters that a method really takes, through the overrides that pass them on."""

import ast
import contextlib
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any

from census_worker import reuse

type Parameters = dict[str, inspect.Parameter]
type _Parsed = tuple[ast.FunctionDef, str]

ANY_ARGUMENTS = inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)
# By the id of the code, which is kept alive here.
_parsed: dict[int, tuple[object, _Parsed | None]] = {}


def parse(function: Callable[..., Any] | CodeType) -> _Parsed | None:
    """Its syntax tree, with the lines of its file, and its source."""
    # Each load has functions of its own, but shares their code.
    function = inspect.unwrap(function) if callable(function) else function
    code = getattr(function, "__code__", function)
    if not _parsed:
        reuse.undo.callback(_parsed.clear)
    if id(code) not in _parsed:
        _parsed[id(code)] = code, _parse(function)
    return _parsed[id(code)][1]


def _parse(function: Callable[..., Any] | CodeType) -> _Parsed | None:
    try:
        lines, first = inspect.getsourcelines(function)
        source = "".join(lines)
        # Under an `if`, indented code parses whatever its strings and comments look like.
        text = f"if 1:\n{source}" if source[0].isspace() else f"\n{source}"
        tree = next(n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef))
    except (OSError, TypeError, SyntaxError, StopIteration):
        return None
    name = getattr(function, "__qualname__", "") or getattr(function, "co_qualname", "")
    if owners := name.split(".")[-2:-1]:
        _mangle(tree, owners[0])
    return ast.increment_lineno(tree, first - 2), source


def _mangle(method: ast.FunctionDef, owner: str) -> None:
    """A parameter `__C` is `_Owner__C` in the signature."""
    names = (argument.arg for argument in method.args.args)
    private = {name for name in names if name.startswith("__") and not name.endswith("__")}
    for node in ast.walk(method) if private else ():
        if isinstance(node, ast.Name) and node.id in private:
            node.id = f"_{owner.lstrip('_')}{node.id}"


def parameters_of(overrides: list[Callable[..., Any]], skipped: int) -> Parameters:
    """For the first of a method's versions, less `skipped` in front. "*" stands for *args."""
    if not overrides:
        return {}
    own = _signature(overrides[0])
    if own and own[0].kind != own[0].VAR_POSITIONAL:
        own = own[skipped:]
    found = {p.name: p for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    has_star = any(p.kind == p.VAR_POSITIONAL for p in own)
    call = _call_of_base(overrides[0]) if len(found) < len(own) and overrides[1:] else None
    if call:
        passes_star = any(isinstance(argument, ast.Starred) for argument in call.args)
        given = {keyword.arg for keyword in call.keywords}
        by_position = sum(_is_plain(argument) for argument in call.args)
        inherited = list(parameters_of(overrides[1:], skipped).items())[by_position:]
        for name, parameter in inherited if passes_star or None in given else []:
            if name not in given and name not in found and (passes_star or name != "*"):
                found[name] = (
                    parameter if passes_star else parameter.replace(kind=parameter.KEYWORD_ONLY)
                )
    if has_star and not call and not any(p.kind < p.VAR_POSITIONAL for p in found.values()):
        return {"*": ANY_ARGUMENTS} | found
    return found


def behind_wrappers(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The method `name` that a decorator hid behind `(self, *args, **kwargs)`, or else the function."""
    if all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in _signature(function)[1:]):
        for cell in getattr(function, "__closure__", None) or ():
            with contextlib.suppress(ValueError):
                inner = cell.cell_contents
                if inspect.isfunction(inner) and inner.__name__ == name != function.__name__:
                    return inner
    return function


def _signature(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [ANY_ARGUMENTS]


def _call_of_base(function: Callable[..., Any]) -> ast.Call | None:
    if parsed := parse(inspect.unwrap(function)):
        for node in ast.walk(parsed[0]):
            match node:
                case ast.Call(func=ast.Attribute(attr=name)) if name == parsed[0].name:
                    return node
    return None


def _is_plain(argument: ast.expr) -> bool:
    return not isinstance(argument, ast.Starred) and getattr(argument, "id", "") != "self"
