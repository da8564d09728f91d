"""Tells a run that its author could have meant from one that merely raised nothing."""

import ast
import inspect
import itertools
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import torch

from census_worker.arguments import DECLARED, FITTED, Arguments, Python, arrays_in, at
from census_worker.fit.roles import ArrayRole, Role, array_role_of, role_of
from census_worker.outputs import Returned
from census_worker.scan.uses import last_name
from census_worker.signatures import parse
from census_worker.target import Target

type Line = tuple[str, int]

_A_CONFIG = re.compile(r"(?!nn\.|torch\.)[\w.]+\(")


class IdleRunError(ValueError):
    def __init__(self, message: str, line: Line) -> None:
        super().__init__(message)
        self.line = line


def require_its_work(
    target: Target, arguments: Arguments, ran: Collection[Line], returned: Returned
) -> None:
    """Raises IdleRunError, unless the user has asked for these arguments."""
    if any(a.origin == DECLARED for a in (*arguments.init.values(), *arguments.call.values())):
        return
    for function in filter(inspect.isfunction, map(inspect.unwrap, target.call_functions[:1])):
        path = function.__code__.co_filename
        if _is_empty(function) and returned.container == "None":
            raise IdleRunError("it computes nothing", (path, function.__code__.co_firstlineno))
        for loop in _loops(function):
            body = range(loop.body[0].lineno, (loop.end_lineno or 0) + 1)
            if (path, loop.lineno) in ran and not any((path, line) in ran for line in body):
                _require_no_loop(loop, function, returned)
        for chain in _main_choices(function):
            head, is_taken = chain[0].lineno, any((path, b.body[0].lineno) in ran for b in chain)
            is_skipped = (path, head) in ran and not is_taken
            if is_skipped and _tests_a_guess(chain[0].test, target, arguments):
                message = f"these arguments take no branch from line {head}, which is most of it"
                raise IdleRunError(message, (path, head))
        for head in _branches_that_return(function) if returned.container == "None" else ():
            if (path, head) in ran:
                message = f"these arguments skip its branch on line {head}, and it returns None"
                raise IdleRunError(message, (path, head))


def _require_no_loop(skipped: ast.For, function: Any, returned: Returned) -> None:
    place = function.__code__.co_filename, skipped.lineno
    message = f"these arguments skip its loop on line {skipped.lineno}"
    if skipped.lineno in (statement.lineno for statement in _main_statements(function)):
        raise IdleRunError(f"{message}, which is most of it", place)
    dense = [array for array in returned.arrays if array.layout == torch.strided]
    if dense and not any(array.is_meta or array.any() for array in dense):
        raise IdleRunError(f"{message}, and it returns only zeros", place)


def _is_empty(function: Any) -> bool:
    """As the method of a base class, which has only `pass`, `...` or a docstring."""
    statements = (
        (ast.dump(statement) for statement in parsed[0].body)
        if (parsed := parse(function))
        else [""]
    )
    return all(text.startswith(("Pass(", "Expr(value=Constant(")) for text in statements)


def _branches_that_return(function: Any) -> list[int]:
    """The first lines of the `if`s that end it, and from inside which a computed value is returned."""
    body = parsed[0].body if (parsed := parse(function)) else []
    if body and isinstance(body[-1], ast.Return) and not _returns_a_value(body[-1]):
        body = body[:-1]
    last = itertools.takewhile(lambda statement: isinstance(statement, ast.If), reversed(body))
    return sorted(branch.lineno for branch in last if any(map(_returns_a_value, ast.walk(branch))))


def _returns_a_value(node: ast.AST) -> bool:
    return isinstance(node, ast.Return) and not isinstance(node.value, ast.Constant | None)


@lru_cache(8)
def _loops(function: Any) -> list[ast.For]:
    body = parsed[0].body if (parsed := parse(function)) else []
    return [statement for statement in body if isinstance(statement, ast.For)]


@lru_cache(8)
def _main_choices(function: Any) -> list[list[ast.If]]:
    """Each chain of `if` and `elif` that chooses among strings, and has no `else`."""
    found = []
    for first in _main_statements(function):
        chain, rest = [], [first]
        while len(rest) == 1 and isinstance(branch := rest[0], ast.If):
            chain.append(branch)
            rest = branch.orelse
        if len(chain) > 1 and not rest and all("'" in ast.unparse(b.test) for b in chain):
            found.append(chain)
    return found


def _tests_a_guess(test: ast.expr, target: Target, arguments: Arguments) -> bool:
    """A default that takes no branch is its author's choice, also that of a config's field."""
    names = _names_in(test)
    trees = (parsed[0] for parsed in map(parse, target.init_functions) if parsed)
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Assign) and last_name(node.targets[0]) in names:
            names |= _names_in(node.value)
    texts = (
        item.value.text
        for name, item in (arguments.init | arguments.call).items()
        if name in names and item.origin == FITTED and isinstance(item.value, Python)
    )
    return any(
        not _A_CONFIG.match(text) or names.intersection(re.findall(r"(\w+)=", text))
        for text in texts
    )


def _names_in(node: ast.expr) -> set[str]:
    return set(re.findall(r"\w+", ast.unparse(node))) - {"self"}


def _main_statements(function: Any) -> list[ast.stmt]:
    """Those that hold over half of the function's statements."""

    def size(node: ast.AST) -> int:
        return sum(isinstance(inner, ast.stmt) for inner in ast.walk(node))

    if not (parsed := parse(function)):
        return []
    return [one for one in parsed[0].body if 2 * size(one) > size(parsed[0]) - 1]


def looks_broadcast(arguments: Arguments, returned: Returned) -> bool:
    """An output that is missing or empty, or is the input with more axes in front."""
    shapes = [array.shape for array in arrays_in(arguments.call) if "float" in array.dtype]
    if not (shapes and returned.arrays):
        return not returned.arrays and returned.container != "None"
    first, widest = returned.arrays[0], max(shapes, key=len)
    grown = first.dim() > len(widest) and first.shape[first.dim() - len(widest) :] == widest
    return grown or first.numel() == 0


def needs_broadcasting(arguments: Arguments) -> bool:
    """As a width of 1 does, or features with a further axis of 1. Those suit any code."""
    widths = (
        getattr(at(item.value, arguments.sizes), "text", "")
        for name, item in arguments.init.items()
        if item.origin != DECLARED and role_of(name) == Role.WIDTH and item.default != "1"
    )
    features = [
        array.shape
        for name, item in arguments.call.items()
        if item.origin != DECLARED and array_role_of(name) == ArrayRole.FEATURES
        for array in arrays_in(item.value)
    ]
    is_padded = any(1 in shape and len(shape) > len(features[0]) > 2 for shape in features)
    return is_padded or "1" in widths or _has_stray_steps(arguments)


def _has_stray_steps(arguments: Arguments) -> bool:
    """Time steps, but not one for each item of another input."""
    firsts = {
        name: {array.shape[:1] for array in arrays_in(item.value)}
        for name, item in arguments.call.items()
        if item.origin != DECLARED
    }
    steps = {name for name in firsts if array_role_of(name) == ArrayRole.STEPS}
    batches = {first for name in firsts.keys() - steps for first in firsts[name]}
    return bool(batches) and any(firsts[name] - batches - {()} for name in steps)
