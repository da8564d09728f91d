"""Tells from a method's source which expressions are tensors. In doubt, one is not."""

import ast
import re

from gate.methods import Method, dotted

# Both methods and functions of torch, which take a tensor first and return one.
OPERATIONS = {
    *("sigmoid", "tanh", "softmax", "exp", "log", "sqrt", "rsqrt", "sin", "cos", "abs", "clamp"),
    *("mean", "sum", "matmul", "bmm", "flatten", "transpose", "squeeze", "unsqueeze"),
}
_METHODS = OPERATIONS | {
    *("view", "reshape", "permute", "contiguous", "expand", "to", "float", "type_as", "pow", "mul"),
    "masked_fill",
}
_FUNCTIONS = re.compile(
    rf"torch\.({'|'.join(sorted(OPERATIONS))}|cat|stack|einsum|arange|zeros|ones)"
    r"|(F|(torch\.)?nn\.functional)\.(softmax|dropout|pad|relu|gelu|silu|linear|interpolate|\w+_norm)"
)
# What makes a layer that returns a tensor when it is given one.
_LAYERS = re.compile(
    r"(torch\.)?nn\.(Linear|Conv\w+|\w+Norm(\dd)?|Dropout|Identity|Embedding|\w+LU|Sigmoid|Tanh)"
    r"|\w*(DropPath|RMSNorm|LayerScale)|StochasticDepth|(norm|act)_layer|create_conv2d|Mlp"
)


class Tensors:
    """Supports `expression in tensors`. A name is a tensor if all that is assigned to it is."""

    def __init__(self, method: Method) -> None:
        self._layers = {
            f"self.{name}"
            for name, values in method.attributes().items()
            if all(map(_makes_layer, values))
        }
        nodes = list(ast.walk(method.function))
        assigned = {
            target: node.value
            for node in nodes
            if isinstance(node, ast.Assign)
            for target in node.targets
        }
        augmented = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
        stores = [
            node
            for node in nodes
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            if node not in augmented
        ]
        self._names = {store.id for store in stores}
        self._names -= {node.arg for node in nodes if isinstance(node, ast.arg)}
        self._names |= {p.arg for p in method.parameters() if self._is_given_tensor(p, method)}
        while doubtful := self._names & {s.id for s in stores if assigned.get(s) not in self}:
            self._names -= doubtful

    def __contains__(self, node: ast.AST | None) -> bool:
        match node:
            case ast.Name(id=name):
                return name in self._names
            case ast.BinOp(left=left, right=right):
                return left in self or right in self
            case ast.UnaryOp(op=ast.USub(), operand=inner) | ast.Subscript(value=inner):
                return inner in self
            case ast.Call(func=function) if _FUNCTIONS.fullmatch(dotted(function)):
                return True
            case ast.Call(func=function, args=[first]) if dotted(function) in self._layers:
                return first in self
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                return name in _METHODS and owner in self
        return False

    def _is_given_tensor(self, parameter: ast.arg, method: Method) -> bool:
        """By its annotation, or else by a use outside any branch that only a tensor allows."""
        if parameter.annotation:
            return bool(re.fullmatch(r"(torch\.)?\w*Tensor", dotted(parameter.annotation)))
        uses = [f"{parameter.arg}.shape", *(f"{layer}({parameter.arg})" for layer in self._layers)]
        return any(
            ast.unparse(node) in uses
            for statement in method.function.body
            if isinstance(statement, ast.Assign | ast.Return)
            for node in ast.walk(statement)
            if isinstance(node, ast.Attribute | ast.Call)
        )


def _makes_layer(node: ast.expr) -> bool:
    match node:
        case ast.IfExp(body=first, orelse=second):
            return _makes_layer(first) and _makes_layer(second)
        case ast.Call(func=function):
            return bool(_LAYERS.fullmatch(dotted(function)))
        case ast.Subscript(value=ast.Name(id="ACT2FN")):
            return True
    return False
