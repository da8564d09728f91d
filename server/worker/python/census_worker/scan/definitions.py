"""Which definitions a census takes."""

import ast
import pkgutil
import re
import sys
from functools import cache

import torch

from census_worker.scan.module import Module, Statement
from census_worker.scan.names import Names
from census_worker.scan.repository import is_installed
from census_worker.scan.uses import Use, dotted, in_scope

# These spare importing a library to ask, which can take seconds.
_IS_NO_MODULE = re.compile(
    r"(Config|Data\w*|Folder|Trainer|Arguments|Tokenizer\w*|Processor|Callback|Output\w*|Mixin|"
    r"Pipeline|Scheduler|Error|Enum|Dict|Tuple)$"
)
# Their layers have a `forward` or are called modules too, and no package would make them run.
_OTHER_FRAMEWORKS = {
    *("chainer", "equinox", "flax", "haiku", "jittor", "megengine", "mindspore", "mlx", "mxnet"),
    *("oneflow", "paddle", "tensorflow"),
}
_TENSOR_METHODS = frozenset(
    [
        "abs",
        "amax",
        "amin",
        "argmax",
        "chunk",
        "clamp",
        "clamp_min",
        "contiguous",
        "cos",
        "cumsum",
        "detach",
        "dim",
        "exp",
        "expand",
        "expand_as",
        "flatten",
        "float",
        "gather",
        "index_select",
        "log",
        "log1p",
        "log_softmax",
        "logsumexp",
        "masked_fill",
        "masked_select",
        "matmul",
        "mean",
        "mul",
        "narrow",
        "neg",
        "norm",
        "permute",
        "pow",
        "relu",
        "repeat_interleave",
        "reshape",
        "roll",
        "rsqrt",
        "scatter",
        "sigmoid",
        "sin",
        "size",
        "softmax",
        "sqrt",
        "square",
        "squeeze",
        "sum",
        "tanh",
        "to",
        "topk",
        "transpose",
        "tril",
        "triu",
        "type_as",
        "unbind",
        "unflatten",
        "unfold",
        "unsqueeze",
        "view",
    ]
)


def definition_of(module: Module, name: str) -> tuple[Statement, ast.stmt] | None:
    """The class or function that a name means once the file has run, and its statement."""
    binders = module.binders.get(name, [])
    for binder in sorted(binders, key=lambda binder: (bool(binder.fallback), -binder.index)):
        for node in in_scope(binder.node):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                return binder, node
    return None


def defined_in_text(text: str) -> dict[str, int]:
    """The names that seem to be defined, with their offsets, for text that needn't parse."""
    found = re.finditer(r"^(?:class|def)[ \t]+(\w+)", text, re.MULTILINE)
    return {match[1]: match.start() for match in found}


def is_computation(names: Names, statement: Statement, node: ast.stmt) -> bool:
    """Whether it is an nn.Module subclass, or a function of tensors."""
    if isinstance(node, ast.FunctionDef):
        return _is_tensor_function(names, statement, node)
    return isinstance(node, ast.ClassDef) and _is_module(names, statement, node, set())


def _is_module(names: Names, statement: Statement, node: ast.ClassDef, seen: set[ast.AST]) -> bool:
    seen.add(node)
    for parts in filter(None, map(dotted, node.bases)):
        needs = names.resolve(Use(parts[0], tuple(parts[1:]), False, registers=True), statement)
        if any(_is_installed_module(name, node) for name in needs.external):
            return True
        for base in needs.statements:
            if isinstance(base.node, ast.ClassDef):
                if base.node not in seen and _is_module(names, base, base.node, seen):
                    return True
            elif base.stars and not needs.external and parts[-1] == "Module":
                return True
    return False


def _is_installed_module(name: str, subclass: ast.ClassDef) -> bool:
    top, *rest = name.split(".")
    if top == "torch":
        base: object = torch
        for part in rest:
            base = getattr(base, part, None)
        return isinstance(base, type) and issubclass(base, torch.nn.Module)
    if top in sys.stdlib_module_names or top in _OTHER_FRAMEWORKS:
        return False
    if any(getattr(node, "name", "") == "forward" for node in subclass.body):
        return True
    if not is_installed(top):
        return name.endswith("Module") and not _IS_NO_MODULE.search(name)
    return not _IS_NO_MODULE.search(name) and _imports_as_a_module(name)


@cache
def _imports_as_a_module(name: str) -> bool:
    try:
        return issubclass(pkgutil.resolve_name(name), torch.nn.Module)
    except Exception:
        return False


def _is_tensor_function(names: Names, statement: Statement, node: ast.FunctionDef) -> bool:
    body = [inner for outer in node.body for inner in in_scope(outer)]
    if not any(isinstance(inner, ast.Return) and inner.value for inner in body):
        return False
    positional = [*node.args.posonlyargs, *node.args.args]
    required = positional[: len(positional) - len(node.args.defaults)]
    if any(arg.annotation and _names_a_tensor(arg.annotation) for arg in required):
        return True
    untyped = {arg.arg for arg in required if arg.annotation is None}
    uses_torch = any(
        name.startswith(("torch", "einops"))
        for use in statement.uses.reads
        for name in names.resolve(use, statement).external
    )
    has_torch = uses_torch or "torch" in statement.module.text
    for inner in body:
        match inner:
            case ast.Attribute(value=ast.Name(id=name), attr=method) if name in untyped:
                if (has_torch and method in _TENSOR_METHODS) or (uses_torch and method == "shape"):
                    return True
            case ast.Call(func=function, args=[ast.Name(id=name), *_]) if name in untyped:
                if uses_torch and _takes_a_tensor(dotted(function)):
                    return True
    return False


def _names_a_tensor(annotation: ast.expr) -> bool:
    return bool(
        re.match(r"'?((torch\.)?\w*Tensor|\w+\[(torch\.)?Tensor, *')", ast.unparse(annotation))
    )


def _takes_a_tensor(callee: list[str]) -> bool:
    match callee:
        case ["torch", name]:
            return hasattr(torch.Tensor, name) or hasattr(torch.nn.functional, name)
        case ["F", _] | [*_, "functional", _] | [*_, "rearrange" | "repeat" | "reduce"]:
            return True
    return False
