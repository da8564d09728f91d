"""The kinds of harmless rewrite. Each lists every edit of its kind that a method offers.

A rewrite keeps the order of random draws and of changes in place. Only `reciprocal` may round
differently, and only `commuted` may give a result other strides.
"""

import ast
import re
from collections.abc import Iterator

from gate.edit import Edit, changed, replace
from gate.methods import Kind, Method, callee, dotted
from gate.tensors import OPERATIONS, Tensors

_MIRRORED: dict[type[ast.cmpop], ast.cmpop] = {
    ast.Lt: ast.Gt(),
    ast.LtE: ast.GtE(),
    ast.Gt: ast.Lt(),
    ast.GtE: ast.LtE(),
    ast.Eq: ast.Eq(),
    ast.NotEq: ast.NotEq(),
}
# Where a last digit can become a whole step, or a whole turn of a large angle.
_MAGNIFIES_ROUNDING = re.compile(r"long|int\d*\b|floor|ceil|round|argm|topk|sort|sin\(|cos\(|//")
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.comprehension)


def _has_call(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))


def _order_is_free(a: ast.expr, b: ast.expr) -> bool:
    return not (_has_call(a) or _has_call(b)) or any(
        isinstance(side, ast.Name | ast.Constant) for side in (a, b)
    )


def _fresh_name(method: Method, name: str) -> str | None:
    """None if the method can see its own variables' names."""
    taken = {dotted(node) for node in ast.walk(method.function)}
    taken |= {node.arg for node in ast.walk(method.function) if isinstance(node, ast.arg)}
    while name in taken:
        name += "_"
    return None if taken & {"locals", "vars", "eval", "exec"} else name


def temporary(method: Method) -> Iterator[Edit]:
    """A statement's value, or the first thing that it computes, gets a name."""
    if not (name := _fresh_name(method, "interim")):
        return
    interim = ast.Name(name)
    for node in method.nodes():
        if not isinstance(node, ast.Assign | ast.Return) or node.value is None:
            continue
        first: ast.expr
        rest: ast.expr
        match node.value:
            case ast.Call(func=function, args=[ast.Call() | ast.BinOp() as first, *others]) if (
                dotted(function)
            ):
                rest = changed(node.value, args=[interim, *others])
            case ast.BinOp(left=ast.Call() | ast.BinOp() as first):
                rest = changed(node.value, left=interim)
            case ast.Call() | ast.BinOp() as first:
                rest = interim
            case _:
                continue
        yield replace(node, ast.Assign([interim], first), changed(node, value=rest))


def renamed_local(method: Method) -> Iterator[Edit]:
    nodes = list(ast.walk(method.function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    # Bound by something that is no ast.Name, or possibly in another scope.
    kept = {getattr(n, field, None) for n in nodes for field in ("arg", "name", "asname")}
    for node in nodes[1:]:
        if isinstance(node, ast.Global | ast.Nonlocal):
            kept.update(node.names)
        elif isinstance(node, _SCOPES):
            kept.update(map(dotted, ast.walk(node)))
    for old in sorted({name.id for name in names if isinstance(name.ctx, ast.Store)} - kept):
        if new := _fresh_name(method, f"my_{old}"):
            yield Edit([(name, [ast.Name(new)]) for name in names if name.id == old])


def commuted(method: Method) -> Iterator[Edit]:
    """Any product, and a sum with a tensor in it, since lists and strings don't commute."""
    tensors = Tensors(method)
    # A result takes its strides from the left operand first, and a later view may need those.
    views = [n.lineno for n in method.nodes() if isinstance(n, ast.Call) and callee(n) == "view"]
    for node in method.nodes():
        if (
            isinstance(node, ast.BinOp)
            and (
                isinstance(node.op, ast.Mult) or (isinstance(node.op, ast.Add) and node in tensors)
            )
            and _order_is_free(node.left, node.right)
            and all(line < node.lineno for line in views)
        ):
            yield replace(node, changed(node, left=node.right, right=node.left))


def other_form(method: Method) -> Iterator[Edit]:
    """A method for a function of torch or the reverse, and other spellings of one operation."""
    tensors = Tensors(method)
    has_torch = any(
        isinstance(statement, ast.Import) and ast.unparse(statement) == "import torch"
        for statement in method.file.body
    )
    for node in method.nodes():
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in OPERATIONS:
                if any(isinstance(argument, ast.Starred) for argument in node.args) or any(
                    keyword.arg in ("out", None) for keyword in node.keywords
                ):
                    continue
                if dotted(owner) == "torch" and node.args:
                    function = ast.Attribute(node.args[0], name)
                    yield replace(node, changed(node, func=function, args=node.args[1:]))
                elif has_torch and owner in tensors:
                    yield replace(node, ast.Call(_torch(name), [owner, *node.args], node.keywords))
            case ast.BinOp(op=ast.MatMult()) if has_torch and node in tensors:
                yield replace(node, ast.Call(_torch("matmul"), [node.left, node.right], []))
            case ast.Call(func=ast.Attribute(value=owner, attr="size"), args=[index]):
                if owner in tensors:
                    yield replace(node, ast.Subscript(ast.Attribute(owner, "shape"), index))


def _torch(name: str) -> ast.expr:
    return ast.Attribute(ast.Name("torch"), name)


def inverted_branches(method: Method) -> Iterator[Edit]:
    elifs = [n.orelse[0] for n in method.nodes() if isinstance(n, ast.If) and len(n.orelse) == 1]
    for node in method.nodes():
        if isinstance(node, ast.If | ast.IfExp) and node.orelse and node not in elifs:
            test = ast.UnaryOp(ast.Not(), node.test)
            yield replace(node, changed(node, test=test, body=node.orelse, orelse=node.body))


def reciprocal(method: Method) -> Iterator[Edit]:
    """A tensor over a Python number c becomes the tensor times 1 / c."""
    if _MAGNIFIES_ROUNDING.search("\n".join(map(ast.unparse, method.function.body))):
        return
    tensors = Tensors(method)
    for node in method.nodes():
        match node:
            case ast.BinOp(left, ast.Div(), right) if left in tensors and _is_number(right):
                inverse = ast.BinOp(ast.Constant(1), ast.Div(), right)
                yield replace(node, ast.BinOp(left, ast.Mult(), inverse))


def _is_number(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return value != 0
        case ast.Call(func=function):
            return dotted(function) == "math.sqrt"
    return False


def mirrored_comparison(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        match node:
            case ast.Compare(left, [op], [right]) if type(op) in _MIRRORED:
                if _order_is_free(left, right):
                    yield replace(node, ast.Compare(right, [_MIRRORED[type(op)]], [left]))


def reordered_keywords(method: Method) -> Iterator[Edit]:
    """Only in calls of torch, since another function may keep the order of its keywords."""
    for node in method.nodes():
        if (
            isinstance(node, ast.Call)
            and dotted(node.func).startswith(("torch.", "nn.", "F."))
            and len(node.keywords) > 1
            and not any(map(_has_call, node.keywords))
        ):
            yield replace(node, changed(node, keywords=node.keywords[::-1]))


KINDS: list[Kind] = [
    temporary,
    renamed_local,
    commuted,
    other_form,
    inverted_branches,
    reciprocal,
    mirrored_comparison,
    reordered_keywords,
]
