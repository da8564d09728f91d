"""How an implementation's code uses each argument, and which arguments each line depends on."""

import ast
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import torch

from census_worker import reuse
from census_worker.fit.roles import Role, role_of
from census_worker.scan.uses import dotted, last_name
from census_worker.signatures import parse
from census_worker.submitted import ROOT
from census_worker.target import Target

# ("init", "dim"), ("call", "x"), or for a field of a config, ("init", "config", "hidden_size").
type Path = tuple[str, ...]

_MAX_DEPTH = 3  # Of calls to follow an argument through. Each level multiplies the code to read.
_MAX_KEYS = 4  # Of a table that an argument is looked up in. Each costs an attempt.
_KEEPS_VALUE = re.compile(r"int|float|default|to_\dtuple|_?pair|tuple|list|deepcopy|cast_tuple")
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
_TAKES_LABELS = {"cross_entropy", "CrossEntropyLoss"}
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
_LAYER_ROLES = (Role.NORM, Role.ACTIVATION)
_CONTAINER_METHODS = {"get", "items", "keys", "values", "pop", "copy", "update", "index", "count"}
_STRING_METHODS = {
    "lower",
    "upper",
    "startswith",
    "endswith",
    "split",
    "strip",
    "format",
    "replace",
}


class Sign(Enum):
    DIVISOR = auto()
    DIVIDEND = auto()
    ROOTED = auto()
    TIMES_HEADS = auto()
    AXIS = auto()
    SIZE = auto()
    COUNT = auto()
    TESTED = auto()
    NONE_CHECKED = auto()
    # As in `norm or nn.LayerNorm`.
    HAS_FALLBACK = auto()
    # Called by the constructor, or by the forward pass.
    FACTORY = auto()
    APPLIED = auto()
    SEQUENCE = auto()
    # A sequence that the code changes, which no tuple would allow.
    LIST = auto()
    STRING = auto()
    TENSOR = auto()
    # A factor of a matrix product.
    MATRIX = auto()
    # Passed to torch. It may still be a list or a dict, of which the code has taken an item.
    OPERAND = auto()
    # An array that the constructor keeps, such as a table of embeddings.
    TABLE = auto()
    MASK = auto()
    INDEX = auto()
    # The classes that a loss is given beside its scores.
    LABELS = auto()
    # Tested for equality with an array, which no two random floats pass.
    MATCHED = auto()
    MAPPING = auto()
    # A config's field that the code reads outright, rather than with a fallback.
    REQUIRED = auto()


@dataclass
class Usage:
    # The names that it goes by further on: attributes, and the parameters of what it is passed to.
    aliases: list[str] = field(default_factory=list)
    signs: set[Sign] = field(default_factory=set)
    # The constants that it is compared with.
    choices: list[str] = field(default_factory=list)
    fields: dict[str, None] = field(default_factory=dict)
    # The strings that an argument of the call is indexed with.
    keys: dict[str, None] = field(default_factory=dict)
    # What is read from an argument of the call as an attribute, though no tensor has it.
    members: dict[str, None] = field(default_factory=dict)
    rank: int | None = None
    # How many items it is unpacked into, or is tested to have.
    items: int | None = None


class Analysis:
    def __init__(self, target: Target) -> None:
        self.usage: dict[Path, Usage] = defaultdict(Usage)
        # By file and line.
        self.suspects: dict[tuple[str, int], set[Path]] = defaultdict(set)
        self.source = ""
        reuse.undo.callback(_parameters_of.cache_clear)
        # Whether the code that is being read runs for the constructor.
        self.is_constructing = True
        self._visited: set[object] = set()
        instance = _Variables(target.definition if target.is_class else None)
        for part, functions, parameters in (
            ("init", target.init_functions, target.init),
            ("call", target.call_functions, target.call),
        ):
            passed: dict[str, Path] = {name: (part, name) for name in parameters}
            self.is_constructing = part == "init"
            for function in functions:
                self.read(function, passed, {}, instance, 0)

    def read(
        self,
        function: Callable[..., Any],
        passed: dict[str, Path],
        derived: dict[str, set[Path]],
        instance: "_Variables",
        depth: int,
    ) -> None:
        function = inspect.unwrap(function)
        key = function, tuple(passed.items())
        if depth > _MAX_DEPTH or key in self._visited or not (parsed := parse(function)):
            return
        self._visited.add(key)
        tree, source = parsed
        if depth == 0:
            self.source += source
        local = _Variables(None, dict(passed), {n: {path} for n, path in passed.items()} | derived)
        _Reader(self, function, local, instance, depth).read_block(tree.body, set())


@dataclass
class _Variables:
    """The locals of a function, or the attributes of an instance of `owner`."""

    owner: type | None
    # Those that simply hold an argument.
    holds: dict[str, Path] = field(default_factory=dict)
    depends: dict[str, set[Path]] = field(default_factory=dict)
    # The classes of the layers that they hold.
    layers: dict[str, type] = field(default_factory=dict)


class _Reader:
    def __init__(
        self,
        analysis: Analysis,
        function: Callable[..., Any],
        local: _Variables,
        instance: _Variables,
        depth: int,
    ) -> None:
        self._analysis, self._function = analysis, function
        self._local, self._instance, self._depth = local, instance, depth

    def read_block(self, body: list[ast.stmt], conditions: set[Path]) -> None:
        for statement in body:
            header = [n for n in ast.iter_child_nodes(statement) if isinstance(n, ast.expr)]
            header += [item.context_expr for item in getattr(statement, "items", [])]
            if isinstance(statement, ast.If | ast.While):
                self._mark(statement.test, Sign.TESTED)
            elif isinstance(statement, ast.For):
                self._mark(statement.iter, Sign.SEQUENCE)
            for node in (node for expression in header for node in ast.walk(expression)):
                self._observe(node)

            depends = conditions | self._depends(header)
            last = max((node.end_lineno or 0 for node in header), default=statement.lineno)
            for line in range(statement.lineno, last + 1):
                self._analysis.suspects[self._function.__code__.co_filename, line] |= depends
            self._bind(statement, depends)
            for part in ("body", "orelse", "finalbody"):
                self.read_block(getattr(statement, part, []), depends)

    def _variable(self, node: ast.expr) -> tuple[_Variables, str] | None:
        match node:
            case ast.Name(id=name):
                return self._local, name
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return self._instance, name
        return None

    def _path(self, node: ast.expr) -> Path | None:
        """The argument, or field of one, that an expression simply stands for."""
        if variable := self._variable(node):
            return variable[0].holds.get(variable[1])
        if read := _field_read(node):
            owner = self._path(read[0])
            if owner and (
                owner[0] == "init" or Sign.TENSOR not in self._analysis.usage[owner].signs
            ):
                return (*owner, read[1]) if owner[0] == "init" or _is_setting(owner) else None
        match node:
            case ast.BoolOp(op=ast.Or(), values=[first, *_]):
                return self._path(first)
            case ast.IfExp(test=test):
                options = list(filter(None, map(self._path, (node.body, node.orelse))))
                tested = self._depends([test])
                return next((path for path in options if path in tested), None)
            case ast.Call(args=[first, *_]) if _KEEPS_VALUE.fullmatch(last_name(node.func)):
                return self._path(first)
            case ast.Call(args=[first]) if "norm" in last_name(node.func):
                path = self._path(first)
                return path if path and path[0] == "call" else None
        return None

    def _depends(self, expressions: Iterable[ast.expr]) -> set[Path]:
        found: set[Path] = set()
        for expression in expressions:
            if path := self._path(expression):
                found.add(path)
                if len(path) > 2:
                    continue
            if variable := self._variable(expression):
                found |= variable[0].depends.get(variable[1], set())
            else:
                found |= self._depends(_subexpressions(expression))
        return found

    def _bind(self, statement: ast.stmt, depends: set[Path]) -> None:
        match statement:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, value, depends)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, value, depends)
            case ast.AugAssign(target=target) | ast.For(target=target):
                self._assign(target, None, depends)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner), args=args)):
                if args and isinstance(args[0], ast.Constant) and dotted(owner) == ["self"]:
                    self._instance.depends[str(args[0].value)] = depends
                elif variable := self._variable(owner):
                    variable[0].depends.setdefault(variable[1], set()).update(depends)

    def _assign(self, target: ast.expr, value: ast.expr | None, depends: set[Path]) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            items = getattr(value, "elts", None)
            if items and len(items) == len(target.elts) and not isinstance(items[0], ast.Starred):
                for inner, item in zip(target.elts, items, strict=True):
                    self._assign(inner, item, self._depends([item]))
                return
            if value and not any(isinstance(inner, ast.Starred) for inner in target.elts):
                self._unpack(value, len(target.elts))
            for inner in target.elts:
                self._assign(inner, None, depends)
        elif variable := self._variable(target):
            scope, name = variable
            scope.depends[name] = scope.depends.get(name, set()) | depends
            if value and (path := self._path(value)):
                scope.holds[name] = path
                self._analysis.usage[path].aliases.append(name)
            elif scope.holds.get(name, ("",))[0] == "call":
                del scope.holds[name]
            if isinstance(value, ast.Call) and isinstance(layer := self._resolve(value.func), type):
                scope.layers[name] = layer

    def _unpack(self, value: ast.expr, count: int) -> None:
        match value:
            case (
                ast.Attribute(attr="shape", value=array)
                | ast.Call(func=ast.Attribute(attr="size", value=array), args=[])
            ):
                self._set_rank(array, count)
            case ast.Tuple(elts=[ast.Starred(value=inner), *others]):
                self._unpack(inner, count - len(others))
            case _ if path := self._path(value):
                self._analysis.usage[path].items = count
                self._mark(value, Sign.SEQUENCE)

    def _set_rank(self, array: ast.expr, rank: int) -> None:
        if (path := self._path(array)) and self._analysis.usage[path].rank is None:
            self._analysis.usage[path].rank = rank

    def _mark(self, node: ast.expr, sign: Sign) -> None:
        if path := self._path(node):
            self._analysis.usage[path].signs.add(sign)

    def _observe(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):
            self._observe_field(node)
        match node:
            case ast.Attribute(value=owner, attr=name):
                if name in _STRING_METHODS - {"split"}:
                    self._mark(owner, Sign.STRING)
                elif name in ("append", "extend", "reverse"):
                    self._observe_list(owner)
                elif name in ("keys", "items", "values"):
                    self._mark(owner, Sign.MAPPING)
                elif (path := self._path(owner)) and path[0] == "call":
                    if hasattr(torch.Tensor, name):
                        self._mark(owner, Sign.TENSOR)
                    elif _field_read(node):
                        self._analysis.usage[path].members[name] = None
            case ast.BinOp(op=ast.FloorDiv() | ast.Mod() | ast.Div(), left=left, right=right):
                if not isinstance(left, ast.Constant):
                    self._mark(right, Sign.DIVISOR)
                if self._path(right):
                    self._mark(left, Sign.DIVIDEND)
            case ast.BinOp(op=ast.Pow(), left=left, right=right) if "0.5" in ast.unparse(right):
                self._mark(left, Sign.ROOTED)
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                for factor, other in ((left, right), (right, left)):
                    if role_of(last_name(other)) == Role.HEADS:
                        self._mark(factor, Sign.TIMES_HEADS)
            case ast.BinOp(op=ast.MatMult(), left=left, right=right):
                for sign, factor in itertools.product((Sign.TENSOR, Sign.MATRIX), (left, right)):
                    self._mark(factor, sign)
            case ast.IfExp(test=test) | ast.UnaryOp(op=ast.Not(), operand=test):
                self._mark(test, Sign.TESTED)
            case ast.BoolOp(op=ast.And(), values=values):
                for value in values:
                    self._mark(value, Sign.TESTED)
            case ast.BoolOp(op=ast.Or(), values=[first, *_]):
                self._mark(first, Sign.HAS_FALLBACK)
            case ast.Starred(value=value):
                self._mark(value, Sign.SEQUENCE)
            case ast.ListComp(generators=loops) | ast.GeneratorExp(generators=loops):
                self._mark(loops[0].iter, Sign.SEQUENCE)
            case ast.Subscript():
                self._observe_subscript(node)
            case ast.Compare():
                self._observe_comparison(node)
            case ast.Call():
                self._observe_call(node)

    def _observe_list(self, node: ast.expr) -> None:
        if path := self._path(node):
            self._analysis.usage[path].signs |= {Sign.SEQUENCE, Sign.LIST}

    def _observe_field(self, node: ast.expr) -> None:
        read = _field_read(node)
        if read and (path := self._path(node)) and path[:-1] == self._path(read[0]):
            self._analysis.usage[path[:-1]].fields[read[1]] = None
            if not isinstance(node, ast.Call):
                self._mark(node, Sign.REQUIRED)

    def _observe_subscript(self, node: ast.Subscript) -> None:
        if isinstance(node.slice, ast.Tuple):
            self._mark(node.value, Sign.TENSOR)
        elif (read := _field_read(node)) and (path := self._path(node.value)):
            self._analysis.usage[path].keys[read[1]] = None
        elif isinstance(node.slice, ast.Slice):
            if self._analysis.is_constructing:
                self._mark(node.value, Sign.SEQUENCE)
        elif not _field_read(node):
            self._mark(node.value, Sign.SEQUENCE)
            table = self._resolve(node.value)
            # The key may be one item of a list, which has one for each layer.
            is_item = isinstance(node.slice, ast.Subscript) and not self._path(node.slice)
            key = getattr(node.slice, "value", node.slice) if is_item else node.slice
            if isinstance(table, dict) and (path := self._path(key)):
                keys = sorted(map(repr, table), key=lambda key: key not in ("'gelu'", "'relu'"))
                keys = [f"[{key}] * 8" for key in keys] if is_item else keys
                self._analysis.usage[path].choices += keys[:_MAX_KEYS]
        for index in getattr(node.slice, "elts", [node.slice]):
            self._mark(index, Sign.INDEX)

    def _observe_comparison(self, node: ast.Compare) -> None:
        path, other = self._path(node.left), node.comparators[0]
        if isinstance(node.ops[0], ast.Eq | ast.NotEq):
            self._observe_match(node.left, other)
        if isinstance(other, ast.Constant) and other.value is None:
            self._mark(node.left, Sign.NONE_CHECKED)
        elif path and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            options = getattr(other, "elts", [other])
            constants = (repr(o.value) for o in options if isinstance(o, ast.Constant))
            self._analysis.usage[path].choices += constants
            if isinstance(known := self._resolve(other), dict | list | tuple):
                names = (repr(name) for name in known if isinstance(name, str))
                self._analysis.usage[path].choices += itertools.islice(names, _MAX_KEYS)
        elif isinstance(other, ast.Constant) and type(other.value) is int:
            match node.left:
                case (
                    ast.Attribute(attr="ndim", value=array)
                    | ast.Call(func=ast.Attribute(attr="dim", value=array))
                    | ast.Call(func=ast.Name(id="len"), args=[ast.Attribute(value=array)])
                ) if other.value == 3:
                    self._set_rank(array, other.value)
                case ast.Call(func=ast.Name(id="len"), args=[items]) if other.value > 1:
                    if (path := self._path(items)) and isinstance(node.ops[0], ast.NotEq):
                        self._analysis.usage[path].items = other.value

    def _observe_match(self, left: ast.expr, right: ast.expr) -> None:
        """As `labels == labels.T`."""
        if not re.search(r"\b(shape|size|len|n?dim|dtype|device)\b", ast.unparse(left)):
            shared = self._depends([left]) & self._depends([right])
            for path in shared if len(shared) == 1 else ():
                self._analysis.usage[path].signs.add(Sign.MATCHED)

    def _observe_call(self, node: ast.Call) -> None:
        name = last_name(node.func)
        if name in ("eq", "ne") and node.args:
            self._observe_match(
                [getattr(node.func, "value", node.func), *node.args][-2], node.args[-1]
            )
        constructing = self._analysis.is_constructing or self._function.__name__ == "__init__"
        if not self._calls_whatever_is_callable(node.func):
            self._mark(node.func, Sign.FACTORY if constructing else Sign.APPLIED)
        owner = getattr(node.func, "value", node.func)
        first = node.args[0] if node.args else node.func
        pattern = str(getattr(node.args[1], "value", "")) if len(node.args) > 1 else ""
        is_own_layer = dotted(owner) == ["self"] and name in self._instance.layers
        if name in _TAKES_SIZES and not is_own_layer:
            for size in (size for arg in node.args for size in getattr(arg, "elts", [arg])):
                self._mark(size, Sign.SIZE)
        if name == "permute" and len(node.args) > 1:
            self._set_rank(owner, len(node.args))
        elif name in ("rearrange", "reduce", "repeat") and "->" in pattern and "..." not in pattern:
            axes = re.sub(r"\(.*?\)", " group ", pattern.partition("->")[0])
            self._set_rank(first, len(axes.split()))
        elif name.startswith("masked_fill") and node.args:
            for inner in ast.walk(first):
                if isinstance(inner, ast.Name):
                    self._mark(inner, Sign.MASK)
        elif sign := {"range": Sign.COUNT, "sqrt": Sign.ROOTED, "len": Sign.SEQUENCE}.get(name):
            self._mark(first, sign)
        elif name in ("enumerate", "zip", "cat", "stack") or dotted(node.func) == ["sum"]:
            self._mark(first, Sign.SEQUENCE)
        elif name == "pop" and not isinstance(getattr(first, "value", None), str):
            self._observe_list(owner)
        elif name in _TAKES_A_TABLE and node.args:
            self._mark(node.args[-1], Sign.TABLE)
        elif dotted(node.func) in _TAKES_A_PATH:
            self._mark(first, Sign.STRING)
        self._observe_lookup(node)
        self._observe_operands(node)
        self._observe_loss(node)
        self._follow(node)

    def _observe_lookup(self, node: ast.Call) -> None:
        """As `getattr(models, arch)` or `create_model(name)`."""
        is_attribute = last_name(node.func) in ("getattr", "hasattr") and len(node.args) > 1
        place, *keys = node.args if is_attribute else (node.func, *node.args)
        is_known = last_name(place) in KNOWN_NAMES and "Embedding" not in dotted(place)
        if keys and is_known and (path := self._path(keys[0])):
            self._analysis.usage[path].choices.append(repr(KNOWN_NAMES[last_name(place)]))

    def _observe_operands(self, node: ast.Call) -> None:
        """What goes into one of torch's functions or layers is an array, whatever its name."""
        callee = dotted(node.func)
        layer = self._instance.layers.get(callee[-1]) if callee[:-1] == ["self"] else None
        forward = getattr(layer, "forward", None)
        is_torchs = getattr(forward, "__module__", "").startswith("torch.nn")
        is_function = callee[:-1] == ["torch"] and hasattr(torch.Tensor, callee[-1])
        operands = node.args[:1] if is_torchs or is_function else []
        if callee in (["torch", "cat"], ["torch", "stack"]) and node.args:
            operands = getattr(node.args[0], "elts", [])
        for factor in node.args if callee[-1:] in (["bmm"], ["mm"], ["matmul"]) else ():
            self._mark(factor, Sign.MATRIX)
        for operand in operands:
            if (self._path(operand) or ("",))[0] == "call":
                self._mark(operand, Sign.OPERAND)

    def _observe_loss(self, node: ast.Call) -> None:
        """Its labels could also be probabilities, with which most of its options do nothing."""
        name = last_name(node.func)
        layer = self._instance.layers.get(name) or self._local.layers.get(name)
        name = layer.__name__ if layer else last_name(getattr(node.func, "func", node.func))
        labels = [*node.args[1:2], *(k.value for k in node.keywords if k.arg == "target")]
        if name in _TAKES_LABELS:
            for path in self._depends(labels) - self._depends(node.args[:1]):
                self._analysis.usage[path].signs.add(Sign.LABELS)

    def _calls_whatever_is_callable(self, callee: ast.expr) -> bool:
        """As a helper's `d() if callable(d) else d`, which is no sign that `d` is a layer."""
        path, parsed = self._path(callee), parse(self._function)
        if not (path and parsed and self._depth) or role_of(path[-1]) in _LAYER_ROLES:
            return False
        tests = (node for node in ast.walk(parsed[0]) if isinstance(node, ast.Call) and node.args)
        return any(
            last_name(test.func) in _TYPE_TESTS and dotted(test.args[0]) == dotted(callee)
            for test in tests
        )

    def _follow(self, node: ast.Call) -> None:
        """Learns what a callee calls its arguments, and what it does with them."""
        callee, instance = self._callee(node.func)
        names = _parameters_of(callee) if callee else {}
        given = dict(zip((name for name in names if name != "self"), node.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
        passed = {name: path for name, value in given.items() if (path := self._path(value))}
        is_torch = not callee or getattr(callee, "__module__", "").startswith("torch")
        for name, path in passed.items():
            if type(default := getattr(names.get(name), "default", None)) is str and default:
                self._analysis.usage[path].choices.append(repr(default))
            if is_torch and name in ("dim", "axis"):
                self._analysis.usage[path].signs.add(Sign.AXIS)
            elif not last_name(node.func).startswith(("rearrange", "Rearrange", "repeat")):
                self._analysis.usage[path].aliases.append(name)
            else:
                self._analysis.usage[path].signs.add(Sign.SIZE)
            if is_torch and getattr(callee, "__qualname__", "") == "Embedding.forward":
                self._analysis.usage[path].signs.add(Sign.INDEX)
        is_own = instance is self._instance
        if callee and is_submitted(callee) and (passed or is_own):
            derived = {name: self._depends([value]) for name, value in given.items()}
            self._analysis.read(callee, passed, derived, instance, self._depth + 1)

    def _callee(self, node: ast.expr) -> tuple[Callable[..., Any] | None, _Variables]:
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                if layer := self._instance.layers.get(name):
                    return getattr(layer, "forward", None), _Variables(layer)
                method = getattr(self._instance.owner, name, None)
                return method if inspect.isfunction(method) else None, self._instance
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
                bases = getattr(self._instance.owner, "__mro__", ())
                versions = [vars(base)[name] for base in bases if name in vars(base)]
                own = [inspect.unwrap(version) for version in versions]
                if self._function in own[:-1]:
                    return versions[own.index(self._function) + 1], self._instance
        value = self._resolve(node)
        if isinstance(value, type):
            return value.__init__, _Variables(value)  # type: ignore[misc]
        return value if inspect.isfunction(value) else None, _Variables(None)

    def _resolve(self, node: ast.expr) -> object:
        name, *attributes = dotted(node) or [""]
        value = None if name in self._local.depends else self._function.__globals__.get(name)
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)
        return value


def is_submitted(function: object) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    return code is not None and bool(code.co_filename.startswith(ROOT))


@lru_cache(256)
def _parameters_of(callee: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(callee).parameters)
    except (TypeError, ValueError):
        return {}


def _is_setting(path: Path) -> bool:
    return bool(re.search(r"config|cfg|args|opt", path[1]))


def _subexpressions(node: ast.AST) -> Iterable[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        else:
            yield from _subexpressions(child)


def _field_read(node: ast.expr) -> tuple[ast.expr, str] | None:
    """The owner and name in `a.name`, `a["name"]`, `a.get("name")` and `getattr(a, "name")`."""
    match node:
        case ast.Attribute(value=owner, attr=name):
            if name not in _CONTAINER_METHODS | _STRING_METHODS and not name.startswith("__"):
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
