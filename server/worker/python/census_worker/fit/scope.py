"""Which of an implementation's arguments the names in one function stand for."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from census_worker.fit.usage import Path, Sign, Usage
from census_worker.scan.uses import dotted, last_name

_KEEPS_VALUE = re.compile(r"int|float|default|to_\dtuple|_?pair|tuple|list|deepcopy|cast_tuple")
_CONTAINER_METHODS = {
    *("get", "items", "keys", "values", "pop", "copy", "update", "index", "count"),
    *("append", "extend", "insert", "reverse"),
}
STRING_METHODS = {
    "lower",
    "upper",
    "startswith",
    "endswith",
    "split",
    "strip",
    "format",
    "replace",
}


@dataclass
class Variables:
    """The locals of a function, or the attributes of an instance of `owner`."""

    owner: type | None
    # Those that simply hold an argument.
    holds: dict[str, Path] = field(default_factory=dict)
    depends: dict[str, set[Path]] = field(default_factory=dict)
    # The classes of the layers that they hold.
    layers: dict[str, type] = field(default_factory=dict)
    # The classes that they hold themselves. Of two that a condition chooses between, one.
    classes: dict[str, type] = field(default_factory=dict)
    # Those that a loop takes from a `range`.
    counters: set[str] = field(default_factory=set)


@dataclass
class Scope:
    function: Callable[..., Any]
    local: Variables
    instance: Variables
    # Of the whole implementation.
    usage: dict[Path, Usage]

    def variable(self, node: ast.expr) -> tuple[Variables, str] | None:
        match node:
            case ast.Name(id=name):
                return self.local, name
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return self.instance, name
        return None

    def path(self, node: ast.expr) -> Path | None:
        """The argument, or field of one, that an expression simply stands for."""
        if variable := self.variable(node):
            return variable[0].holds.get(variable[1])
        if read := field_read(node):
            owner = self.path(read[0])
            if owner and (owner[0] == "init" or Sign.TENSOR not in self.usage[owner].signs):
                return (*owner, read[1]) if owner[0] == "init" or _is_setting(owner) else None
        match node:
            case ast.BoolOp(op=ast.Or(), values=[first, *_]):
                return self.path(first)
            case ast.IfExp(test=ast.Call(func=ast.Name("hasattr")), body=body):
                return self.path(body)
            case ast.IfExp(test=test):
                options = list(filter(None, map(self.path, (node.body, node.orelse))))
                tested = self.depends([test])
                return next((path for path in options if path in tested), None)
            case ast.Call(args=[first, *_]) if _KEEPS_VALUE.fullmatch(last_name(node.func)):
                return self.path(first)
            case ast.Call(func=ast.Attribute(value=text, attr="lower" | "upper" | "strip")):
                return self.path(text)
            case ast.Call(func=ast.Attribute(value=moved, attr="to" | "cuda")):
                path = self.path(moved)
                return path if path and path[0] == "init" else None
            case ast.Call(args=[first]) if "norm" in last_name(node.func):
                path = self.path(first)
                return path if path and path[0] == "call" else None
        return None

    def depends(self, expressions: Iterable[ast.expr]) -> set[Path]:
        found: set[Path] = set()
        for expression in expressions:
            if path := self.path(expression):
                found.add(path)
                if len(path) > 2:
                    continue
            if variable := self.variable(expression):
                found |= variable[0].depends.get(variable[1], set())
            else:
                found |= self.depends(_subexpressions(expression))
        return found

    def mark(self, node: ast.expr, sign: Sign) -> None:
        if path := self.path(node):
            self.usage[path].signs.add(sign)

    def callee(self, node: ast.expr) -> tuple[Callable[..., Any] | None, Variables]:
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                if layer := self.instance.layers.get(name):
                    return getattr(layer, "forward", None), Variables(layer)
                method = getattr(self.instance.owner, name, None)
                return method if inspect.isfunction(method) else None, self.instance
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
                bases = getattr(self.instance.owner, "__mro__", ())
                versions = [vars(base)[name] for base in bases if name in vars(base)]
                own = [inspect.unwrap(version) for version in versions]
                if self.function in own[:-1]:
                    return versions[own.index(self.function) + 1], self.instance
        value = self.resolve(node)
        if isinstance(value, type):
            return value.__init__, Variables(value)  # type: ignore[misc]
        return value if inspect.isfunction(value) else None, Variables(None)

    def resolve(self, node: ast.expr) -> object:
        name, *attributes = dotted(node) or [""]
        known = self.local.classes if name in self.local.depends else self.function.__globals__
        value = known.get(name)
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)
        return value


def _is_setting(path: Path) -> bool:
    return bool(re.search(r"config|cfg|args|opt", path[1]))


def _subexpressions(node: ast.AST) -> Iterable[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        else:
            yield from _subexpressions(child)


def field_read(node: ast.expr) -> tuple[ast.expr, str] | None:
    """The owner and name in `a.name`, `a["name"]`, `a.get("name")` and `getattr(a, "name")`."""
    match node:
        case ast.Attribute(value=owner, attr=name):
            if name not in _CONTAINER_METHODS | STRING_METHODS and not name.startswith("__"):
                return owner, name
        case (
            ast.Subscript(value=owner, slice=ast.Constant(value=str(name)))
            | ast.Call(
                func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(str(name)), *_]
            )
            | ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(str(name)), *_])
        ) if name.isidentifier():
            return owner, name
    return None
