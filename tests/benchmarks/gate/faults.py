"""The kinds of one-place fault. Each lists every edit of its kind that a method offers.

Nothing here runs the code, so a fault may raise at once, or be equivalent to the original. Two
sorts that could only raise are left out as too easy: a name's first assignment gone, and a size of -2.
"""

import ast
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from gate.edit import Edit, changed, replace
from gate.methods import Kind, Method, callee, dotted

_OPERATORS: dict[type[ast.AST], list[ast.AST]] = {
    ast.Add: [ast.Sub(), ast.Mult()],
    ast.Sub: [ast.Add()],
    ast.Mult: [ast.Add(), ast.Div()],
    ast.Div: [ast.Mult(), ast.FloorDiv()],
    ast.FloorDiv: [ast.Mult(), ast.Sub()],
    ast.Mod: [ast.FloorDiv()],
    ast.Pow: [ast.Mult()],
    ast.BitAnd: [ast.BitOr()],
    ast.BitOr: [ast.BitAnd()],
    ast.And: [ast.Or()],
    ast.Or: [ast.And()],
}
_COMPARISONS: dict[type[ast.cmpop], list[ast.cmpop]] = {
    ast.Lt: [ast.LtE(), ast.Gt()],
    ast.LtE: [ast.Lt(), ast.GtE()],
    ast.Gt: [ast.GtE(), ast.Lt()],
    ast.GtE: [ast.Gt(), ast.LtE()],
    ast.Eq: [ast.NotEq(), ast.GtE()],
    ast.NotEq: [ast.Eq(), ast.Gt()],
}
_LOOKALIKE_PAIRS = [
    *[("mean", "sum"), ("sin", "cos"), ("max", "min"), ("amax", "amin"), ("sqrt", "rsqrt")],
    *[("sigmoid", "tanh"), ("softmax", "log_softmax"), ("triu", "tril"), ("floor", "ceil")],
    *[("zeros", "ones"), ("zeros_", "ones_"), ("zeros_like", "ones_like"), ("any", "all")],
    *[("relu", "gelu"), ("ReLU", "GELU"), ("Sigmoid", "Tanh"), ("AvgPool2d", "MaxPool2d")],
    *[("AdaptiveAvgPool2d", "AdaptiveMaxPool2d"), ("float32", "float16")],
]
_LOOKALIKES = dict(_LOOKALIKE_PAIRS) | {b: a for a, b in _LOOKALIKE_PAIRS}
# Calls whose integer arguments are all axes.
_TAKES_AXES = {
    *("transpose", "flatten", "squeeze", "unsqueeze", "unbind", "size", "cat", "stack"),
    *("softmax", "log_softmax", "mean", "sum", "cumsum", "var", "amax"),
}
# Calls whose arguments are symmetric, or can't be mistaken for each other.
_NO_SWAP = {"transpose", "max", "min", "super", "isinstance", "getattr", "hasattr", "setattr"}
_MODULES = {"self", "torch", "F", "nn.functional", "torch.nn.functional", "math"}


def _integer(node: ast.AST) -> int | None:
    match node:
        case ast.Constant(value=value) if type(value) is int:
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=value)) if type(value) is int:
            return -value
    return None


def operator(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        match node:
            case ast.BinOp() | ast.AugAssign() | ast.BoolOp():
                for other in _OPERATORS.get(type(node.op), []):
                    yield replace(node, changed(node, op=other))
            case ast.UnaryOp(op=ast.USub() | ast.Invert()) if _integer(node) is None:
                yield replace(node, node.operand)


def comparison(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        if isinstance(node, ast.Compare):
            for other in _COMPARISONS.get(type(node.ops[0]), []):
                yield replace(node, changed(node, ops=[other, *node.ops[1:]]))


def constant(method: Method) -> Iterator[Edit]:
    inferred_sizes = [
        size.operand
        for call in method.nodes()
        if isinstance(call, ast.Call) and callee(call) in ("view", "reshape", "expand")
        for size in ast.walk(call)
        if isinstance(size, ast.UnaryOp) and _integer(size) == -1
    ]
    for node in method.nodes():
        match node:
            case ast.Constant(value=bool(value)):
                yield replace(node, ast.Constant(not value))
            case ast.Constant(value=int(value)) if node not in inferred_sizes:
                yield replace(node, ast.Constant(value + 1))
            case ast.Constant(value=float(value)):
                yield replace(node, ast.Constant(value / 2 or 0.1))


def axis(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        if isinstance(node, ast.Call):
            axes = [k.value for k in node.keywords if k.arg in ("dim", "axis", "start_dim")]
            for old in axes + (node.args if callee(node) in _TAKES_AXES else []):
                if (value := _integer(old)) is not None:
                    yield replace(old, ast.Constant({0: 1, -1: -2}.get(value, _inwards(value))))


def _inwards(index: int) -> int:
    return index - 1 if index > 0 else index + 1


def _swaps(items: Sequence[ast.expr]) -> Iterator[Edit]:
    for i in range(len(items) - 1):
        a, b = items[i : i + 2]
        if not any(isinstance(item, ast.Starred) for item in (a, b)):
            yield Edit([(a, [b]), (b, [a])])


def swapped_arguments(method: Method) -> Iterator[Edit]:
    """Also operands, and the names that a result is unpacked into."""
    for node in method.nodes():
        match node:
            case ast.Call() if callee(node) not in {*_NO_SWAP, "register_buffer", "add_module"}:
                yield from _swaps(node.args)
            case ast.BinOp(op=ast.Sub() | ast.Div() | ast.FloorDiv() | ast.MatMult()):
                yield replace(node, changed(node, left=node.right, right=node.left))
            case ast.Tuple(ctx=ast.Store()):
                yield from _swaps(node.elts)


def inverted_condition(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        if isinstance(node, ast.If | ast.IfExp):
            yield replace(node.test, ast.UnaryOp(ast.Not(), node.test))


def _bound_before(method: Method, node: ast.expr | ast.stmt) -> list[str]:
    """The parameters, and the names that statements on earlier lines assign. The latest is first."""
    names = [parameter.arg for parameter in method.parameters()]
    for earlier in method.nodes():
        if isinstance(earlier, ast.Assign) and (earlier.end_lineno or 0) < node.lineno:
            names += (
                name.id
                for name in ast.walk(earlier.targets[0])
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
            )
    return names[::-1]


def dropped_statement(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) if name in _bound_before(method, node):
                yield replace(node, ast.Pass())
            case ast.AugAssign() | ast.Assign(targets=[ast.Subscript()]):
                yield replace(node, ast.Pass())
            case ast.Expr(value=ast.Call() as call) if callee(call) != "__init__":
                yield replace(node, ast.Pass())


def dropped_call(method: Method) -> Iterator[Edit]:
    """`self.norm(x)`, `F.relu(x)` and `x.detach()` all become `x`."""
    statements = [node.value for node in method.nodes() if isinstance(node, ast.Expr)]
    for node in method.nodes():
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if node not in statements:
                if dotted(owner) in _MODULES:
                    if node.args and isinstance(node.args[0], ast.Name | ast.Call | ast.BinOp):
                        yield replace(node, node.args[0])
                elif name.islower() and not ast.unparse(owner).startswith(
                    ("nn", "torch.nn", "super(")
                ):
                    yield replace(node, owner)


def dropped_keyword(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        if isinstance(node, ast.Call):
            for dropped in node.keywords:
                if dropped.arg:
                    kept = [keyword for keyword in node.keywords if keyword is not dropped]
                    yield replace(node, changed(node, keywords=kept))


def _most_alike(name: str, names: Sequence[str]) -> str | None:
    others = [other for other in names if other != name]
    return max(others, key=lambda other: SequenceMatcher(None, name, other).ratio(), default=None)


def wrong_variable(method: Method) -> Iterator[Edit]:
    """A variable or attribute gives way to the one that is spelled most like it."""
    attributes = list(method.attributes()) if method.function.name != "__init__" else []
    for node in method.nodes():
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                bound = _bound_before(method, node)
                if name in bound and name != "config" and (other := _most_alike(name, bound)):
                    yield replace(node, ast.Name(other))
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Load()):
                if name in attributes and (other := _most_alike(name, attributes)):
                    yield replace(node, changed(node, attr=other))


def wrong_function(method: Method) -> Iterator[Edit]:
    for node in method.nodes():
        match node:
            case ast.Attribute(attr=name) if name in _LOOKALIKES and dotted(node.value) != "self":
                yield replace(node, changed(node, attr=_LOOKALIKES[name]))
            case ast.Call(func=ast.Name(id="max" | "min" | "any" | "all" as name)):
                yield replace(node.func, ast.Name(_LOOKALIKES[name]))


KINDS: list[Kind] = [
    operator,
    comparison,
    constant,
    axis,
    swapped_arguments,
    inverted_condition,
    dropped_statement,
    dropped_call,
    dropped_keyword,
    wrong_variable,
    wrong_function,
]
