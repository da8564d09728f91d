"""The places in a layer that may be edited: all but messages, asserts and annotations."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gate.edit import Edit

_MESSAGE_METHODS = {"extra_repr", "__repr__", "__str__"}
_MESSAGE_CALLS = re.compile(
    r"(_?logger|logging|warnings)\..*|print|_log_api_usage_once"
    r"|(.*\.)?(_assert\w*|_check|torch_compilable_check)"
)


@dataclass(frozen=True)
class Method:
    file: ast.Module
    layer: ast.ClassDef
    function: ast.FunctionDef

    def nodes(self) -> Iterator[ast.AST]:
        """Its parameters' defaults, and its body."""
        for node in (self.function.args, *self.function.body):
            yield from _editable(node)

    def parameters(self) -> list[ast.arg]:
        arguments = self.function.args
        named = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
        return [parameter for parameter in named if parameter.arg not in ("self", "cls")]

    def attributes(self) -> dict[str, list[ast.expr]]:
        """What the layer's methods assign to each `self.NAME`."""
        values: dict[str, list[ast.expr]] = {}
        for node in ast.walk(self.layer):
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    if isinstance(target, ast.Attribute) and dotted(target.value) == "self":
                        values.setdefault(target.attr, []).append(node.value)
        return values


# Lists every edit of one kind that a method offers.
type Kind = Callable[[Method], Iterator[Edit]]


def methods_of(file: ast.Module, layer: ast.ClassDef) -> list[Method]:
    return [
        Method(file, layer, function)
        for function in layer.body
        if isinstance(function, ast.FunctionDef)
        and function.name not in _MESSAGE_METHODS
        and not any("overload" in dotted(decorator) for decorator in function.decorator_list)
    ]


def dotted(node: ast.AST) -> str:
    """Such as "torch.nn.Linear", or "" for any other kind of expression."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=name) if owner := dotted(value):
            return f"{owner}.{name}"
    return ""


def callee(call: ast.Call) -> str:
    """The last word of what is called."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)


def _only_speaks(node: ast.AST) -> bool:
    match node:
        case ast.Assert() | ast.Raise() | ast.JoinedStr() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Expr(value=ast.Call(func=function)):
            return bool(_MESSAGE_CALLS.fullmatch(dotted(function)))
        case ast.If() | ast.For():
            return all(map(_only_speaks, node.body + node.orelse))
    return False


def _editable(node: ast.AST) -> Iterator[ast.AST]:
    if _only_speaks(node):
        return
    yield node
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list", "pattern"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _editable(child)
