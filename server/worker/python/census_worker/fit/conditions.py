"""Reads what a failed `assert`, the `if`s around a `raise`, or a failed lookup would have taken."""

import ast
import contextlib
import inspect
import itertools
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from census_worker.arguments import describe
from census_worker.failures import message_of, submitted_frames
from census_worker.scan.uses import last_name
from census_worker.signatures import parse

# None stands for any size.
type WantedShape = tuple[int | None, ...]

_HARMLESS_CALLS = {"len", "size", "dim", "ndimension", "lower", "keys", "format", "str", "globals"}
_MAX_WORDS = 4  # Each costs an attempt.
_WIDTHS, _HEADS = (16, 32, 48, 64, 96, 128, 256, 512), (4, 8, 16)
_WHOLE, _SOME_TEXT = ast.Slice(), ast.Constant("text")


class _Test(NamedTuple):
    side: ast.expr
    other: ast.expr
    got: Any
    wanted: Any


class Conditions:
    """Of the innermost line of submitted code. The variables of its frame must still be there."""

    def __init__(self, error: BaseException) -> None:
        self._error, frames = error, submitted_frames(error)
        line = frames[-1][1] if frames else 0
        self._globals = frames[-1][0].f_globals if frames else {}
        self._locals = dict(frames[-1][0].f_locals) if frames else {}
        # A generator expression has a frame, and no source of its own.
        functions = (frame.f_code for frame, _ in frames[::-1] if frame.f_code.co_name[0] != "<")
        parsed = next(map(parse, functions), None)
        self._catch_all = parsed[0].args.kwarg.arg if parsed and parsed[0].args.kwarg else None
        self._tests: list[_Test] = []
        is_unbound = isinstance(error, UnboundLocalError)
        self._checks = _tests_at(parsed[0], line, is_unbound) if parsed else []
        pairs = [pair for check in self._checks for pair in _pairs_in(check)]
        if parsed and isinstance(error, KeyError | TypeError):
            pairs += _lookups_at(parsed[0], line)
        for side, other in (pair for pair in pairs if all(map(_is_harmless, pair))):
            with contextlib.suppress(Exception):
                self._tests.append(_Test(side, other, self._value(side), self._value(other)))

    def names(self) -> set[str]:
        """Of all that the checks read."""
        nodes = (node for check in self._checks for node in ast.walk(check))
        return {last_name(node) for node in nodes if isinstance(node, ast.expr)}

    def words(self) -> dict[str, list[str]]:
        """By the text of each value that was refused, the texts of the choices that would do."""
        is_unknown = isinstance(self._error, NameError | AttributeError | KeyError)
        names = (
            re.findall(r"'(\w+)'(?:$| is not defined)", message_of(self._error))
            if is_unknown
            else []
        )
        found = self._names_like(names[0]) if names else {}
        numbers: dict[str, list[str]] = {}
        for side, _, got, wanted in self._tests:
            choices = wanted if type(wanted) in (dict, list, tuple) else [wanted]
            choices = sorted(wanted, key=str) if type(wanted) in (set, type({}.keys())) else choices
            choices = (
                _definitions_in(wanted)
                if type(wanted) is dict and "__name__" in wanted
                else choices
            )
            if type(got) in (str, int, float, type):
                words = (
                    repr(word) for word in choices if isinstance(word, str | None) and word != got
                )
                found.setdefault(describe(got), []).extend(itertools.islice(words, _MAX_WORDS))
            if type(got) is int and isinstance(side, ast.Name) and type(wanted) is dict:
                # As a network's depth, which chooses one of its designs.
                found[repr(got)] += [repr(key) for key in wanted if type(key) is int][:_MAX_WORDS]
            if type(got) is type(wanted) is int and isinstance(side, ast.Name) and got != wanted:
                numbers.setdefault(repr(got), []).append(repr(wanted))
        # One number is a size that is checked. Several are the branches of a choice.
        return found | {got: some for got, some in numbers.items() if len(set(some)) > 1}

    def lookups(self) -> list[tuple[str, str]]:
        """The strings that a list or a number was indexed with, each after the name of that."""
        refused = (t for t in self._tests if type(t.wanted) in (list, tuple, int, float, bool))
        return [(self._name_of(t.other), t.got) for t in refused if type(t.got) is str]

    def keywords(self) -> list[str]:
        """Those that the function has looked up in its `**kwargs`, and that it wasn't given."""
        looked_up = (t for t in self._tests if last_name(t.other) == self._catch_all)
        keys = (t for t in looked_up if type(t.got) is str and type(t.wanted) is dict)
        return [t.got for t in keys if t.got.isidentifier() and t.got not in t.wanted]

    def passing_sizes(self, width: int, heads: int) -> tuple[int, int] | None:
        """The least width, with its heads, that a failed `assert` takes in place of these."""
        checks = self._checks[-1:] if isinstance(self._error, AssertionError) else []
        read = {name: self._locals.get(name) for name in self.names()}
        numbers = {name: value for name, value in read.items() if type(value) is int}
        multiples = {name: n // width for name, n in numbers.items() if n % width == 0}
        if not (multiples and all(map(_is_harmless, checks))):
            return None
        for check, new_width, new_heads in itertools.product(checks, _WIDTHS, (heads, *_HEADS)):
            others = {name: times * new_width for name, times in multiples.items()}
            others |= {name: new_heads for name, n in numbers.items() if n == heads}
            with contextlib.suppress(Exception):
                if eval(_compiled(check), self._globals, self._locals | others):
                    return new_width, new_heads
        return None

    def _name_of(self, node: ast.expr) -> str:
        return str(self._value(node.slice)) if isinstance(node, ast.Subscript) else last_name(node)

    def _names_like(self, missing: str) -> dict[str, list[str]]:
        """As `words`, for a name that the code has made of a string, as in `eval("skip_" + how)`."""
        owner = getattr(self._error, "obj", None)
        own = _definitions_in(vars(owner) if inspect.ismodule(owner) else self._globals)
        found = {}
        for given in (v for v in self._locals.values() if type(v) is str and v and v in missing):
            pattern = "(.+)".join(map(re.escape, missing.rsplit(given, 1)))
            words = [repr(match[1]) for name in own if (match := re.fullmatch(pattern, name))]
            found[repr(given)] = words[:_MAX_WORDS]
        return found

    def shapes(self) -> Iterator[tuple[torch.Tensor, WantedShape]]:
        for side, _, got, wanted in self._tests:
            with contextlib.suppress(Exception):
                yield from self._shapes_for(side, got, wanted) if got != wanted else ()

    def counts(self) -> Iterator[tuple[torch.Tensor, int]]:
        """The first array of a list, or an array in place of one, and the length that it needs."""
        for side, _, got, wanted in self._tests:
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
        elif isinstance(node, ast.Call) and re.fullmatch(
            r"isinstance\(.*, str\)", ast.unparse(node)
        ):
            yield node.args[0], _SOME_TEXT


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


def _definitions_in(namespace: dict[str, Any]) -> list[str]:
    """A module's own: functions before classes, and first those that are named after it."""
    home = str(namespace.get("__name__"))
    own = (n for n, v in namespace.items() if inspect.isfunction(v) or inspect.isclass(v))
    public = (n for n in own if n[0] != "_" and namespace[n].__module__ == home)
    return sorted(public, key=lambda n: (not n.islower(), home.rpartition(".")[2] not in n))


def _has_line(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _is_harmless(expression: ast.expr) -> bool:
    calls = (node for node in ast.walk(expression) if isinstance(node, ast.Call))
    return all(last_name(call.func) in _HARMLESS_CALLS for call in calls)
