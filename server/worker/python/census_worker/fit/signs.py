"""What one expression gives away about the arguments in it."""

import ast
import itertools
import re

import torch

from census_worker.fit.roles import Role, role_of
from census_worker.fit.scope import STRING_METHODS, Scope, field_read
from census_worker.fit.slot import ONLY_OF_ARRAYS
from census_worker.fit.usage import Sign
from census_worker.scan.uses import dotted, last_name
from census_worker.signatures import parse

_MAX_KEYS = 4  # Of a table that an argument is looked up in. Each costs an attempt.
_TAKES_SIZES = {
    "view",
    "reshape",
    "expand",
    "repeat",
    "unflatten",
    "zeros",
    "ones",
    "randn",
    "empty",
    "arange",
}
_AXIS_ORDERS = {"transpose": "(1, 2)", "permute": "(0, 2, 1)"}
_PRODUCTS = {"bmm", "mm", "matmul", "spmm"}
_TAKES_LABELS = {"cross_entropy", "CrossEntropyLoss", "nll_loss", "NLLLoss", "ctc_loss", "CTCLoss"}
_TAKES_A_TABLE = {"from_pretrained", "from_numpy", "Parameter", "register_buffer", "copy_"}
_TAKES_A_PATH = (["torch", "load"], ["os", "path", "join"], ["open"])
# By where a library looks a name up, one that it has.
KNOWN_NAMES = {
    **dict.fromkeys(("models", "create_model"), "resnet18"),
    **dict.fromkeys(("torch", "F", "functional"), "relu"),
    "nn": "ReLU",
    "from_pretrained": "bert-base-uncased",
}
_TYPE_TESTS = {"callable", "isfunction", "isclass"}
_KEEP_FRACTIONS = {"float", "double", "clone", "contiguous", "detach"}
_KEEP_LABELS = {
    *_KEEP_FRACTIONS,
    "squeeze",
    "unsqueeze",
    "view",
    "reshape",
    "flatten",
    "long",
    "to",
}
_PADDING_TOKEN = re.compile(r"(?i)(\w+_)?pad(ding)?_(token_)?(idx|id|index)")
_LAYER_ROLES = (Role.NORM, Role.ACTIVATION)


def _constants_in(node: ast.expr) -> list[str]:
    items = getattr(node, "elts", [node])
    return [repr(item.value) for item in items if isinstance(item, ast.Constant)]


def _behind(node: ast.expr, methods: set[str]) -> ast.expr:
    """`x` of `x.float().clone()`, if those are among the methods."""
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in methods:
            return _behind(owner, methods)
    return node


class Signs:
    def __init__(self, scope: Scope, is_constructing: bool, is_a_callee: bool) -> None:
        """The flags say that the function runs for the constructor, and that another called it."""
        self._scope, self._is_constructing, self._is_a_callee = scope, is_constructing, is_a_callee

    def observe(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):
            self._observe_field(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            for term in (node.left, node.right) if not self._is_constructing else ():
                self._scope.mark(_behind(term, _KEEP_FRACTIONS), Sign.TERM)
                if isinstance(node.op, ast.Add):
                    self._scope.mark(term, Sign.ADDED)
        match node:
            case ast.Attribute(value=owner, attr=name):
                if name in STRING_METHODS - {"split"}:
                    self._scope.mark(owner, Sign.STRING)
                elif name in ("append", "extend", "reverse"):
                    self._observe_list(owner)
                elif name in ("keys", "items", "values"):
                    self._scope.mark(owner, Sign.MAPPING)
                elif (path := self._scope.path(owner)) and path[0] == "call":
                    if role_of(path[-1]) == Role.CONFIG and name not in ONLY_OF_ARRAYS:
                        return
                    if name == "long":
                        self._scope.mark(owner, Sign.INTEGRAL)
                    if hasattr(torch.Tensor, name):
                        self._scope.mark(owner, Sign.TENSOR)
                    elif field_read(node):
                        self._scope.usage[path].members[name] = None
            case ast.BinOp(op=ast.FloorDiv() | ast.Mod() | ast.Div(), left=left, right=right):
                if not isinstance(getattr(left, "operand", left), ast.Constant):
                    self._scope.mark(right, Sign.DIVISOR)
                if self._scope.path(right):
                    self._scope.mark(left, Sign.DIVIDEND)
            case ast.BinOp(op=ast.Pow(), left=left, right=right) if "0.5" in ast.unparse(right):
                self._scope.mark(left, Sign.ROOTED)
            case ast.BinOp(op=ast.Pow(), left=left, right=ast.Constant(2)):
                self._scope.mark(left, Sign.SQUARED)
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                for factor, other in ((left, right), (right, left)):
                    if role_of(last_name(other)) == Role.HEADS:
                        self._scope.mark(factor, Sign.TIMES_HEADS)
            case ast.BinOp(op=ast.MatMult(), left=left, right=right):
                for sign, factor in itertools.product((Sign.TENSOR, Sign.MATRIX), (left, right)):
                    self._scope.mark(factor, sign)
            case ast.IfExp(test=test) | ast.UnaryOp(op=ast.Not(), operand=test):
                self._scope.mark(test, Sign.TESTED)
            case ast.BoolOp(op=ast.And(), values=values):
                for value in values:
                    self._scope.mark(value, Sign.TESTED)
            case ast.BoolOp(op=ast.Or(), values=[first, *_]):
                self._scope.mark(first, Sign.HAS_FALLBACK)
            case ast.Starred(value=value):
                self._scope.mark(value, Sign.SEQUENCE)
            case ast.ListComp(generators=loops) | ast.GeneratorExp(generators=loops):
                self.observe_loop(loops[0])
            case ast.Subscript():
                self._observe_subscript(node)
            case ast.Compare():
                self._observe_comparison(node)
            case ast.Call():
                self._observe_call(node)

    def observe_loop(self, loop: ast.For | ast.comprehension) -> None:
        self._scope.mark(loop.iter, Sign.SEQUENCE)
        if isinstance(loop.iter, ast.Call) and dotted(loop.iter.func) == ["range"]:
            self._scope.local.counters.add(last_name(loop.target))

    def observe_cases(self, choice: ast.Match) -> None:
        if path := self._scope.path(choice.subject):
            patterns = (node for case in choice.cases for node in ast.walk(case.pattern))
            values = (node.value for node in patterns if isinstance(node, ast.MatchValue))
            self._scope.usage[path].choices += map(ast.unparse, values)

    def observe_unpacking(self, value: ast.expr, count: int) -> None:
        match value:
            case (
                ast.Attribute(attr="shape", value=array)
                | ast.Call(func=ast.Attribute(attr="size", value=array), args=[])
            ):
                self._set_rank(array, count)
            case ast.Tuple(elts=[ast.Starred(value=inner), *others]):
                self.observe_unpacking(inner, count - len(others))
            case _ if path := self._scope.path(value):
                self._scope.usage[path].items = count
                self._scope.mark(value, Sign.SEQUENCE)

    def _set_rank(self, array: ast.expr, rank: int) -> None:
        if (path := self._scope.path(array)) and self._scope.usage[path].rank is None:
            self._scope.usage[path].rank = rank

    def _observe_list(self, node: ast.expr) -> None:
        if path := self._scope.path(node):
            self._scope.usage[path].signs |= {Sign.SEQUENCE, Sign.LIST}

    def _observe_field(self, node: ast.expr) -> None:
        read = field_read(node)
        if read and (path := self._scope.path(node)) and path[:-1] == self._scope.path(read[0]):
            self._scope.usage[path[:-1]].fields[read[1]] = None
            if not isinstance(node, ast.Call):
                self._scope.mark(node, Sign.REQUIRED)

    def _observe_subscript(self, node: ast.Subscript) -> None:
        if isinstance(node.slice, ast.Tuple) or ast.unparse(node.slice) == "None":
            self._scope.mark(node.value, Sign.TENSOR)
        elif (read := field_read(node)) and (path := self._scope.path(node.value)):
            self._scope.usage[path].keys[read[1]] = None
        elif isinstance(node.slice, ast.Slice):
            if self._is_constructing:
                self._scope.mark(node.value, Sign.SEQUENCE)
        elif not field_read(node):
            self._scope.mark(node.value, Sign.SEQUENCE)
            table = self._scope.resolve(node.value)
            # The key may be one item of a list, which has one for each layer.
            is_item = isinstance(node.slice, ast.Subscript) and not self._scope.path(node.slice)
            key = getattr(node.slice, "value", node.slice) if is_item else node.slice
            if isinstance(table, dict) and (path := self._scope.path(key)):
                keys = sorted(map(repr, table), key=lambda key: key not in ("'gelu'", "'relu'"))
                keys = [f"[{key}] * 8" for key in keys] if is_item else keys
                self._scope.usage[path].choices += keys[:_MAX_KEYS]
        for index in getattr(node.slice, "elts", [node.slice]):
            self._scope.mark(index, Sign.INDEX)

    def _observe_comparison(self, node: ast.Compare) -> None:
        path, other = self._scope.path(node.left), node.comparators[0]
        if isinstance(node.ops[0], ast.Eq | ast.NotEq):
            self._observe_match(node.left, other)
        elif isinstance(node.ops[0], ast.In | ast.NotIn):
            self._observe_membership(node.left, other)
        if isinstance(other, ast.Constant) and other.value is None:
            self._scope.mark(node.left, Sign.NONE_CHECKED)
        elif path and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            self._scope.usage[path].choices += _constants_in(other)
            if isinstance(known := self._scope.resolve(other), dict | list | tuple):
                names = (repr(name) for name in known if isinstance(name, str))
                self._scope.usage[path].choices += itertools.islice(names, _MAX_KEYS)
        elif isinstance(other, ast.Constant) and type(other.value) is int:
            match node.left:
                case (
                    ast.Attribute(attr="ndim", value=array)
                    | ast.Call(func=ast.Attribute(attr="dim", value=array))
                    | ast.Call(func=ast.Name(id="len"), args=[ast.Attribute(value=array)])
                ) if other.value == 3:
                    self._set_rank(array, other.value)
                case ast.Call(func=ast.Name(id="len"), args=[items]) if other.value > 1:
                    if (path := self._scope.path(items)) and isinstance(node.ops[0], ast.NotEq):
                        self._scope.usage[path].items = other.value
                        self._scope.mark(items, Sign.SEQUENCE)

    def _observe_membership(self, item: ast.expr, holder: ast.expr) -> None:
        """As `"res" in arch`, or `level in attended`."""
        if not (path := self._scope.path(holder)) or path[0] != "init":
            return
        if isinstance(item, ast.Constant) and isinstance(item.value, str):
            self._scope.usage[path].choices.append(repr(item.value))
        elif self._is_constructing:
            self._scope.mark(holder, Sign.HOLDER)

    def _observe_match(self, left: ast.expr, right: ast.expr) -> None:
        """As `labels == labels.T`, or `labels == i` for each class in turn."""
        if isinstance(right, ast.Name) and right.id in self._scope.local.counters:
            self._scope.mark(_behind(left, _KEEP_LABELS), Sign.COUNTED)
        is_of_the_call = (self._scope.path(left) or ("",))[0] == "call"
        if is_of_the_call and _PADDING_TOKEN.fullmatch(last_name(right)):
            self._scope.mark(left, Sign.INDEX)
        if not re.search(r"\b(shape|size|len|n?dim|dtype|device)\b", ast.unparse(left)):
            shared = self._scope.depends([left]) & self._scope.depends([right])
            for path in shared if len(shared) == 1 else ():
                self._scope.usage[path].signs.add(Sign.MATCHED)

    def _observe_call(self, node: ast.Call) -> None:
        name = last_name(node.func)
        if name in ("eq", "ne") and node.args:
            self._observe_match(
                [getattr(node.func, "value", node.func), *node.args][-2], node.args[-1]
            )
        self._observe_callee(node.func)
        if path := self._scope.path(node.func):
            self._scope.usage[path].arity = max(self._scope.usage[path].arity, len(node.args))
            self._scope.usage[path].keywords |= {k.arg for k in node.keywords if k.arg}
        if isinstance(node.func, ast.Attribute) and (path := self._scope.path(node.func.value)):
            self._scope.usage[path].methods.add(name)
            if name in ("startswith", "endswith") and node.args:
                self._scope.usage[path].choices += _constants_in(node.args[0])
        owner = getattr(node.func, "value", node.func)
        first = node.args[0] if node.args else node.func
        pattern = str(getattr(node.args[1], "value", "")) if len(node.args) > 1 else ""
        if name in _TAKES_SIZES and dotted(owner) != ["self"]:
            for size in (size for arg in node.args for size in getattr(arg, "elts", [arg])):
                self._scope.mark(size.value if type(size) is ast.Starred else size, Sign.SIZE)
        if name in ("interpolate", "upsample") and dotted(owner) != ["self"]:
            for size in (*node.args[1:2], *(k.value for k in node.keywords if k.arg == "size")):
                if (self._scope.path(size) or ("",))[0] == "call":
                    self._scope.mark(size, Sign.SIZE)
        if name in _AXIS_ORDERS and isinstance(first, ast.Starred):
            if path := self._scope.path(first.value):
                self._scope.usage[path].choices.append(_AXIS_ORDERS[name])
        elif (
            name == "transpose" and len(node.args) == 2 and last_name(owner) not in ("np", "numpy")
        ):
            for axis, usual in zip(node.args, ("1", "2"), strict=True):
                if path := self._scope.path(axis):
                    self._scope.usage[path].signs.add(Sign.AXIS)
                    self._scope.usage[path].choices.append(usual)
        elif name == "permute" and len(node.args) > 1:
            self._set_rank(owner, len(node.args))
        elif name in ("rearrange", "reduce", "repeat") and "->" in pattern and "..." not in pattern:
            axes = re.sub(r"\(.*?\)", " group ", pattern.partition("->")[0])
            self._set_rank(first, len(axes.split()))
        elif name.startswith("masked_fill") and node.args:
            for inner in ast.walk(first):
                if isinstance(inner, ast.Name):
                    self._scope.mark(inner, Sign.MASK)
        elif name == "sqrt":
            self._scope.mark(first, Sign.ROOTED)
        elif name == "range" and node.args:
            self._observe_range(node.args)
        elif name == "einsum":
            self._observe_einsum(node.args)
        elif name == "len" and (path := self._scope.path(first)):
            # An array has a length too, and a call is likelier to take one than a list.
            self._scope.usage[path].signs.add(Sign.SEQUENCE if path[0] == "init" else Sign.MEASURED)
        elif name in ("enumerate", "zip", "cat", "stack") or dotted(node.func) == ["sum"]:
            self._scope.mark(first, Sign.SEQUENCE)
        elif name == "pop" and not isinstance(getattr(first, "value", None), str):
            self._observe_list(owner)
        elif name in _TAKES_A_TABLE and node.args:
            self._observe_table(
                node.args[-1],
                is_certain=name == "from_pretrained" and "Embedding" in dotted(node.func),
            )
        elif dotted(node.func) in _TAKES_A_PATH:
            self._scope.mark(first, Sign.STRING)
        for keyword in (keyword for keyword in node.keywords if not keyword.arg):
            self._scope.mark(keyword.value, Sign.SPREAD)
        self._observe_lookup(node)
        self._observe_operands(node)
        self._observe_loss(node)

    def _observe_range(self, bounds: list[ast.expr]) -> None:
        match bounds:
            case [ast.BinOp(count, ast.Add() | ast.Sub(), ast.Constant())] | [count]:
                self._scope.mark(count, Sign.COUNT)
            case [ast.Constant(), ast.BinOp(count, ast.Add() | ast.Sub(), ast.Constant()) | count]:
                self._scope.mark(count, Sign.COUNT)
            case _:
                self._scope.mark(bounds[0], Sign.COUNT)

    def _observe_einsum(self, given: list[ast.expr]) -> None:
        match given:
            case [ast.Constant(str(equation)), ast.Tuple(operands) | ast.List(operands)] | [
                ast.Constant(str(equation)),
                *operands,
            ]:
                terms = equation.replace(" ", "").partition("->")[0].split(",")
                for term, operand in zip(terms, operands, strict=False):
                    if (self._scope.path(operand) or ("",))[0] == "call":
                        self._scope.mark(operand, Sign.TENSOR)
                        if term.isalpha() and " " not in equation.replace(", ", "").replace(
                            " -> ", ""
                        ):
                            self._set_rank(operand, len(term))

    def _observe_table(self, value: ast.expr, is_certain: bool) -> None:
        if is_certain and isinstance(value, ast.Call):
            # As `torch.tensor(vectors)`.
            value = next(iter(value.args), value)
        self._scope.mark(value, Sign.EMBEDDINGS if is_certain else Sign.TABLE)

    def _observe_callee(self, callee: ast.expr) -> None:
        if self._calls_whatever_is_callable(callee):
            return
        constructing = self._is_constructing or self._scope.function.__name__ == "__init__"
        self._scope.mark(callee, Sign.FACTORY if constructing else Sign.APPLIED)
        if constructing and isinstance(callee, ast.Name):
            for path in self._scope.depends([callee]):
                self._scope.usage[path].is_behind_a_factory = True

    def _observe_lookup(self, node: ast.Call) -> None:
        """As `getattr(models, arch)` or `create_model(name)`."""
        is_attribute = last_name(node.func) in ("getattr", "hasattr") and len(node.args) > 1
        place, *keys = node.args if is_attribute else (node.func, *node.args)
        if dotted(node.func) == ["torch", "hub", "load"]:
            place, keys = ast.Name("models"), keys[1:]
        is_known = last_name(place) in KNOWN_NAMES and "Embedding" not in dotted(place)
        if keys and is_known and (path := self._scope.path(keys[0])):
            self._scope.usage[path].choices.append(repr(KNOWN_NAMES[last_name(place)]))

    def _observe_operands(self, node: ast.Call) -> None:
        """What goes into one of torch's functions or layers is an array, whatever its name."""
        callee = dotted(node.func)
        layer = self._scope.instance.layers.get(callee[-1]) if callee[:-1] == ["self"] else None
        forward = getattr(layer, "forward", None)
        is_torchs = getattr(forward, "__module__", "").startswith("torch.nn")
        is_function = callee[:-1] == ["torch"] and hasattr(torch.Tensor, callee[-1])
        is_function |= callee[:-1] == ["F"] or callee[-1:] == ["rearrange"]
        operands = node.args[:1] if is_torchs or is_function else []
        if callee in (["torch", "cat"], ["torch", "stack"]) and node.args:
            operands = getattr(node.args[0], "elts", [])
        for factor in node.args if last_name(node.func) in _PRODUCTS else ():
            self._scope.mark(factor, Sign.MATRIX)
        for operand in operands:
            if (self._scope.path(operand) or ("",))[0] == "call":
                self._scope.mark(operand, Sign.OPERAND)

    def _observe_loss(self, node: ast.Call) -> None:
        """Its labels could also be probabilities, with which most of its options do nothing."""
        name = last_name(node.func)
        layer = self._scope.instance.layers.get(name) or self._scope.local.layers.get(name)
        name = layer.__name__ if layer else last_name(getattr(node.func, "func", node.func))
        labels = [*node.args[1:2], *(k.value for k in node.keywords if k.arg == "target")]
        scores, signs = node.args[:1], {Sign.LABELS} if name in _TAKES_LABELS else set()
        match name, node.args:
            case "one_hot", [given, *_]:
                labels, scores, signs = [given], [], {Sign.LABELS}
            case "scatter" | "scatter_", [ast.Constant(1), _, ast.Constant() | ast.Attribute()]:
                signs = {Sign.LABELS, Sign.SCATTERED}
        for path in self._scope.depends(labels) - self._scope.depends(scores) if signs else ():
            self._scope.usage[path].signs |= signs

    def _calls_whatever_is_callable(self, callee: ast.expr) -> bool:
        """As a helper's `d() if callable(d) else d`, which is no sign that `d` is a layer."""
        path, parsed = self._scope.path(callee), parse(self._scope.function)
        if not (path and parsed and self._is_a_callee) or role_of(path[-1]) in _LAYER_ROLES:
            return False
        tests = (node for node in ast.walk(parsed[0]) if isinstance(node, ast.Call) and node.args)
        return any(
            last_name(test.func) in _TYPE_TESTS and dotted(test.args[0]) == dotted(callee)
            for test in tests
        )
