"""Reads what a failed `assert`, the `if`s around a `raise`, or a failed lookup would have taken."""

import ast
import contextlib
import itertools
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from census_worker.failures import submitted_frames
from census_worker.scan.uses import last_name
from census_worker.signatures import parse

# None stands for any size.
type WantedShape = tuple[int | None, ...]

_HARMLESS_CALLS = {"len", "size", "dim", "ndimension", "lower", "keys", "format", "str"}
_MAX_WORDS = 4  # Each costs an attempt.
_WHOLE = ast.Slice()


class _Test(NamedTuple):
    side: ast.expr
    got: Any
    wanted: Any


class Conditions:
    """Of the innermost line of submitted code. The variables of its frame must still be there."""

    def __init__(self, error: BaseException) -> None:
        frames = submitted_frames(error)
        line = frames[-1][1] if frames else 0
        self._globals = frames[-1][0].f_globals if frames else {}
        self._locals = dict(frames[-1][0].f_locals) if frames else {}
        # A generator expression has a frame, and no source of its own.
        functions = (frame.f_code for frame, _ in frames[::-1] if frame.f_code.co_name[0] != "<")
        parsed = next(map(parse, functions), None)
        self._tests: list[_Test] = []
        is_unbound = isinstance(error, UnboundLocalError)
        self._checks = _tests_at(parsed[0], line, is_unbound) if parsed else []
        pairs = [pair for check in self._checks for pair in _pairs_in(check)]
        if parsed and isinstance(error, KeyError | TypeError):
            pairs += _lookups_at(parsed[0], line)
        for side, other in (pair for pair in pairs if all(map(_is_harmless, pair))):
            with contextlib.suppress(Exception):
                self._tests.append(_Test(side, self._value(side), self._value(other)))

    def names(self) -> set[str]:
        """Of all that the checks read."""
        nodes = (node for check in self._checks for node in ast.walk(check))
        return {last_name(node) for node in nodes if isinstance(node, ast.expr)}

    def words(self) -> dict[str, list[str]]:
        """By the text of each value that was refused, the texts of the choices that would do."""
        found: dict[str, list[str]] = {}
        numbers: dict[str, list[str]] = {}
        for side, got, wanted in self._tests:
            choices = wanted if type(wanted) in (dict, list, tuple) else [wanted]
            choices = sorted(wanted, key=str) if type(wanted) in (set, type({}.keys())) else choices
            if type(got) in (str, int, float):
                words = (repr(word) for word in choices if type(word) is str and word != got)
                found.setdefault(repr(got), []).extend(itertools.islice(words, _MAX_WORDS))
            if type(got) is type(wanted) is int and isinstance(side, ast.Name) and got != wanted:
                numbers.setdefault(repr(got), []).append(repr(wanted))
        # One number is a size that is checked. Several are the branches of a choice.
        return found | {got: some for got, some in numbers.items() if len(set(some)) > 1}

    def keys(self) -> list[str]:
        """The strings that a list was indexed with."""
        return [
            t.got for t in self._tests if type(t.got) is str and type(t.wanted) in (list, tuple)
        ]

    def shapes(self) -> Iterator[tuple[torch.Tensor, WantedShape]]:
        for side, got, wanted in self._tests:
            with contextlib.suppress(Exception):
                yield from self._shapes_for(side, got, wanted) if got != wanted else ()

    def counts(self) -> Iterator[tuple[torch.Tensor, int]]:
        """The first array of a list, or an array in place of one, and the length that it needs."""
        for side, got, wanted in self._tests:
            match side:
                case ast.Call(ast.Name("len"), [items]) if (
                    type(wanted) is int and 0 < got != wanted
                ):
                    held = self._value(items)
                    first = held[0] if isinstance(held, list | tuple) else held
                    yield from [(first, wanted)] if isinstance(first, torch.Tensor) else ()

    def _shapes_for(
        self, side: ast.expr, got: Any, wanted: Any
    ) -> Iterator[tuple[torch.Tensor, WantedShape]]:
        if isinstance(wanted, Collection) and type(got) is int:
            wanted = min(wanted)
        array, part = _measured(side)
        if array and isinstance(tensor := self._value(array), torch.Tensor):
            shape: list[Any] = [None] * (int(wanted) if part is None else tensor.dim())
            if part is not None:
                shape[self._value(part)] = wanted
            yield tensor, tuple(size if size is None else int(size) for size in shape)
        elif type(got) is type(wanted) is int and not isinstance(side, ast.Constant):
            # The code has taken it from a shape earlier.
            for tensor in filter(torch.is_tensor, self._locals.values()):
                for axis in (axis for axis in range(1, tensor.dim()) if tensor.shape[axis] == got):
                    yield tensor, tuple(wanted if n == axis else None for n in range(tensor.dim()))

    def _value(self, node: ast.expr) -> Any:
        return eval(_compiled(node), self._globals, self._locals)


def _measured(side: ast.expr) -> tuple[ast.expr | None, ast.expr | None]:
    """The array whose shape an expression reads, and the index into that. None for the rank."""
    match side:
        case ast.Attribute(array, "shape") | ast.Call(ast.Attribute(array, "size"), [], []):
            return array, _WHOLE
        case ast.Call(ast.Attribute(array, "size"), [axis]):
            return array, axis
        case ast.Attribute(array, "ndim") | ast.Call(ast.Attribute(array, "dim" | "ndimension")):
            return array, None
        case ast.Subscript(shape, index) if _measured(shape)[1] is _WHOLE:
            return _measured(shape)[0], index
        case ast.Call(ast.Name("len"), [shape]) if _measured(shape)[1] is _WHOLE:
            return _measured(shape)[0], None
    return None, None


@lru_cache(256)
def _compiled(node: ast.expr) -> Any:
    if isinstance(node, ast.Slice):
        bounds = (ast.unparse(b) if b else "None" for b in (node.lower, node.upper, node.step))
        return compile(f"slice({', '.join(bounds)})", "<condition>", "eval")
    return compile(ast.unparse(node), "<condition>", "eval")


def _pairs_in(test: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each thing that was tested, with what it was held against."""
    for node in ast.walk(test):
        if isinstance(node, ast.Compare):
            sides = list(itertools.pairwise([node.left, *node.comparators]))
            yield from (*sides, *((b, a) for a, b in sides))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            yield node.left, node.right


@lru_cache(64)
def _lookups_at(function: ast.FunctionDef, line: int) -> list[tuple[ast.expr, ast.expr]]:
    lookups = (node for node in ast.walk(function) if isinstance(node, ast.Subscript))
    return [(node.slice, node.value) for node in lookups if _has_line(node, line)]


@lru_cache(64)
def _tests_at(function: ast.FunctionDef, line: int, is_unbound: bool) -> list[ast.expr]:
    """Outermost first. A variable is unbound, or a last line raises, where no branch was taken."""
    around = [n for n in ast.walk(function) if isinstance(n, ast.stmt) and _has_line(n, line)]
    if not (is_unbound or (around and isinstance(around[-1], ast.Assert | ast.Raise))):
        return []
    tests = [node.test for node in around if isinstance(node, ast.Assert | ast.If)]
    if is_unbound or all(isinstance(test, ast.Constant) for test in tests):
        return [n.test for n in ast.walk(function) if isinstance(n, ast.If) and n.lineno < line]
    return tests


def _has_line(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _is_harmless(expression: ast.expr) -> bool:
    calls = (node for node in ast.walk(expression) if isinstance(node, ast.Call))
    return all(last_name(call.func) in _HARMLESS_CALLS for call in calls)
