"""Turns a kernel into a Python function that means what the compiler would make of its text."""

import ast
import builtins
import functools
import types
from collections.abc import Callable
from typing import Any

import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime.jit import JITFunction

from census_worker.kernels.builder import semantic
from census_worker.kernels.language import callable_from_python, loop


def function_of(kernel: JITFunction) -> Callable[..., Any]:
    """It has the lines and columns of the kernel's file."""
    if "_interpreted" not in vars(kernel):
        text = "".join(kernel.raw_src)
        is_indented = text[0].isspace()
        tree = ast.parse("if True:\n" * is_indented + text)
        ast.increment_lineno(tree, kernel.starting_line_number - 1 - is_indented)
        definition = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        module = ast.fix_missing_locations(ast.Module([_Rewriter().visit(definition)], []))
        compiled = compile(module, kernel.fn.__code__.co_filename, "exec")
        code = next(c for c in compiled.co_consts if getattr(c, "co_name", "") == definition.name)
        scope = {name: _as_global(value) for name, value in kernel.get_capture_scope().items()}
        scope["__builtins__"] = vars(builtins) | _BUILTINS
        kernel._interpreted = types.FunctionType(code, scope, argdefs=kernel.fn.__defaults__)
    return kernel._interpreted  # type: ignore[no-any-return]


def _as_global(value: Any) -> Any:
    """It may have been imported before the language was patched."""
    if type(value) is types.FunctionType and value.__module__ == libdevice.__name__:
        return getattr(libdevice, value.__name__)
    if type(value) is types.FunctionType and tl.core.is_builtin(value):
        return callable_from_python(value)
    return value.value if type(value) is tl.constexpr else value


class _Rewriter(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        unpacks = isinstance(node.targets[0], ast.Tuple)
        node.value = _call("_each_assigned" if unpacks else "_assigned", node.value, node.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        is_and = isinstance(node.op, ast.And)
        # Each is kept, so that one which is constant can still spare the rest.
        name = f"_operand_{node.lineno}_{node.col_offset}"
        result = node.values[0]
        for later in node.values[1:]:
            kept = ast.NamedExpr(ast.Name(name, ast.Store()), result)
            earlier = ast.Name(name, ast.Load())
            decides = _call("_decides", node, kept, ast.Constant(is_and))
            result = ast.IfExp(
                decides, earlier, _call("_logical", node, earlier, later, ast.Constant(is_and))
            )
        return ast.copy_location(result, node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call("_not", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_read = node.attr == "value" and isinstance(node.ctx, ast.Load)
        return _call("_value", node, node.value) if is_read else node


def _call(helper: str, place: ast.expr, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(helper, ast.Load()), list(arguments), []), place)


def _assigned(value: Any) -> Any:
    """Only a variable that is annotated as `constexpr` stays a Python number."""
    value = value.value if type(value) is tl.constexpr else value
    return semantic.to_tensor(value) if isinstance(value, int | float) else value


def _logical(a: Any, b: Any, is_and: bool) -> Any:
    if not isinstance(a, tl.tensor):
        return b
    if not isinstance(b, tl.tensor):
        return a if bool(b) == is_and else b
    return a.logical_and(b) if is_and else a.logical_or(b)


def _extreme(plain: Callable[..., Any], name: str) -> Callable[..., Any]:
    def choose(*values: Any) -> Any:
        if any(isinstance(value, tl.tensor) for value in values):
            return functools.reduce(getattr(tl, name), values)
        return plain(*values)

    return choose


_BUILTINS: dict[str, Callable[..., Any]] = {
    "range": loop,
    "min": _extreme(min, "minimum"),
    "max": _extreme(max, "maximum"),
    "print": lambda *_, **__: None,
    "_assigned": _assigned,
    "_each_assigned": lambda values: [_assigned(value) for value in values],
    "_decides": lambda a, is_and: not isinstance(a, tl.tensor) and bool(a) != is_and,
    "_logical": _logical,
    "_not": lambda a: a.__not__() if isinstance(a, tl.tensor) else not a,
    "_value": lambda constant: getattr(constant, "value", constant),
}
