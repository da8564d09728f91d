"""The statements in the functions that an implementation needs, each with a key.

A key is blind to position, layout, comments, docstrings, annotations and the class's name. It
changes with the tests around the statement, and with the constants and defaults that it names.
An arm (see arms.py) counts as a statement, whose key is blind to the rest of its line.
"""

import ast
import gc
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from census_worker import reuse
from census_worker.comparison.arms import UNCOUNTED, arms_of, header_of, walk
from census_worker.host import Json
from census_worker.load.program import Program
from census_worker.scan.inert import BLOCKS, computes_nothing, only_raises
from census_worker.scan.uses import is_inert as is_inert_decorator
from census_worker.submitted import ROOT, location

# A path, and a line of that file.
type Line = tuple[str, int]
# By name, the values that are given to it outside any function's body.
type Definitions = dict[str, list["_Definition"]]

# Collections of the younger objects for each of the oldest.
_SELDOM = 200
_ONLY_DESCRIBES = {"__repr__", "__str__", "extra_repr"}


@dataclass(frozen=True, eq=False)
class Statement:
    key: str
    path: str
    line: int
    last_line: int
    is_inert: bool
    is_compound: bool
    # The name and line of the outermost function around it, and the first line of its block.
    function: str
    scope: int
    block: int
    # Its expressions, without those of the statements inside it.
    header: tuple[ast.AST, ...]
    # Those, and all that is under them.
    nodes: list[ast.AST]
    # The compound statement that it is in.
    parent: "Statement | None"
    # Its number, if it is an arm.
    arm: int = 0
    # The class whose method it is in.
    owner: str = ""

    def ancestors(self) -> Iterator["Statement"]:
        statement = self
        while statement.parent:
            statement = statement.parent
            yield statement

    def is_among(self, lines: frozenset[Line] | set[Line]) -> bool:
        if self.arm:
            return (self.path, self.arm) in lines
        return any((self.path, line) in lines for line in range(self.line, self.last_line + 1))

    @cached_property
    def words(self) -> set[str]:
        """The names, attributes and strings in its header."""
        return set(filter(None, map(word_of, self.nodes)))

    def to_json(self) -> Json:
        return {
            "key": self.key,
            "location": location(ROOT + self.path, self.line),
            "last_line": self.last_line,
            "is_inert": self.is_inert,
            **({"arm": self.arm} if self.arm else {}),
        }


def word_of(node: ast.AST) -> str:
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Attribute:
        return node.attr
    return node.value if type(node) is ast.Constant and type(node.value) is str else ""


def statements_of(program: Program, symbol: str, with_keys: bool) -> list[Statement]:
    """Keys take most of the time, and only a comparison needs them."""
    # A library's syntax trees are a million objects and no garbage, and they last for the job.
    thresholds = gc.get_threshold()
    reuse.undo.callback(gc.set_threshold, *thresholds)
    gc.set_threshold(0)
    try:
        return _read(list(program.trees()), symbol, with_keys)
    finally:
        gc.set_threshold(*thresholds[:2], _SELDOM)


def _read(trees: list[tuple[str, ast.Module]], symbol: str, with_keys: bool) -> list[Statement]:
    constants: Definitions = {}
    if with_keys:
        for name, value in (item for _, tree in trees for item in _assignments(tree)):
            constants.setdefault(name, []).append(_Definition.of(value))
    reader = _Reader if with_keys else _KeylessReader
    return [
        statement
        for path, tree in trees
        for function, owners in _functions(tree, (symbol,))
        for statement in reader(path, function, owners, constants).read(
            function.body, (), None, function.name in _ONLY_DESCRIBES
        )
    ]


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Those of a file and of its classes."""
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((word_of(n), value) for t in targets for n in ast.walk(t) if word_of(n))
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield word_of(target), value
        case ast.FunctionDef() | ast.expr():
            pass
        case _:
            yield from (
                item for child in ast.iter_child_nodes(node) for item in _assignments(child)
            )


def _functions(
    node: ast.AST, owners: tuple[str, ...]
) -> Iterator[tuple[ast.FunctionDef, tuple[str, ...]]]:
    """The outermost functions, each with the names of the classes around it."""
    if isinstance(node, ast.FunctionDef):
        yield node, owners
    elif not isinstance(node, ast.expr):
        inner = (*owners, node.name) if isinstance(node, ast.ClassDef) else owners
        for child in ast.iter_child_nodes(node):
            yield from _functions(child, inner)


@dataclass(frozen=True)
class _Definition:
    digest: str
    names: frozenset[str]

    @staticmethod
    def of(value: ast.expr) -> "_Definition":
        digest = hashlib.sha256(ast.dump(value).encode()).hexdigest()
        return _Definition(digest, _names_in(walk([value])))


def _names_in(nodes: list[ast.AST]) -> frozenset[str]:
    return frozenset([word_of(node) for node in nodes if type(node) in (ast.Name, ast.Attribute)])


class _Reader:
    def __init__(
        self, path: str, function: ast.FunctionDef, owners: tuple[str, ...], constants: Definitions
    ) -> None:
        self._path, self._function, self._owners = path, function, owners
        self._constants = constants
        # A decorator bears on every statement.
        self._decorators = self._text(
            [d for d in function.decorator_list if not is_inert_decorator(d)]
        )
        self._seen = Counter[str]()
        self._arms: dict[ast.AST, int] = {}

    def read(
        self,
        block: list[ast.AST] | list[ast.stmt],
        tests: tuple[str, ...],
        parent: Statement | None,
        is_inert: bool,
    ) -> Iterator[Statement]:
        is_inert = is_inert or only_raises(block)
        for node in block:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            text = self._text(node)
            statement = self._statement(node, repr((tests, text)), parent, is_inert, block[0])
            yield statement
            for arm, number in arms_of(node, statement.nodes).items():
                self._arms[arm] = number
                if isinstance(arm, ast.expr) and not statement.is_inert and _computes(arm):
                    own_text = self._text(_with_loops(arm, statement))
                    own = self._statement(arm, own_text, statement, False, arm)
                    yield replace(own, block=number)
            for part in BLOCKS:
                if inside := getattr(node, part, None):
                    yield from self.read(inside, (*tests, f"{part} of {text}"), statement, is_inert)

    def _statement(
        self, node: ast.AST, text: str, parent: Statement | None, is_inert: bool, opener: ast.AST
    ) -> Statement:
        header = (node,) if isinstance(node, ast.expr) else tuple(header_of(node))
        nodes = walk(header)
        first: int = getattr(node, "lineno", 0) or getattr(header[0], "lineno", 0)
        ends = (getattr(part, "end_lineno", 0) for part in nodes)
        is_compound = header != (node,) and any(part in node._fields for part in BLOCKS)
        last: int = max([first, *ends]) if is_compound else getattr(node, "end_lineno", first)
        is_inert = is_inert or computes_nothing(node)
        return Statement(
            self._key(text, nodes),
            self._path,
            first,
            last,
            is_inert,
            is_compound,
            self._function.name,
            self._function.lineno,
            getattr(opener, "lineno", first),
            header,
            nodes,
            parent,
            self._arms.get(node, 0),
            self._owners[-1] if self._owners[1:] else "",
        )

    def _key(self, text: str, nodes: list[ast.AST]) -> str:
        self._seen[text] += 1
        facts = self._function.name, self._decorators, self._seen[text], text, self._meanings(nodes)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @cached_property
    def _defaults(self) -> Definitions:
        given = self._function.args
        names = [*given.posonlyargs, *given.args][::-1]
        pairs = [
            *zip(names, given.defaults[::-1], strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        return {arg.arg: [_Definition.of(value)] for arg, value in pairs if value}

    def _meanings(self, nodes: list[ast.AST]) -> list[str]:
        """What the constants and defaults that it names stand for, and those that they name."""
        found: set[_Definition] = set()
        waiting = list(_names_in(nodes))
        while waiting:
            name = waiting.pop()
            if definitions := self._defaults.get(name) or self._constants.get(name):
                fresh = set(definitions) - found
                waiting += (name for definition in fresh for name in definition.names)
                found |= fresh
        return sorted(definition.digest for definition in found)

    def _text(self, node: object) -> str:
        match node:
            case ast.Name():
                return "<class>" if node.id in self._owners else node.id
            case ast.Attribute():
                return f"{self._text(node.value)}.{node.attr}"
            case str() | None:
                return repr(node)
            case list():
                return f"[{','.join(map(self._text, node))}]"
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return self._text(ast.Assign([target], value))
            case ast.Constant(value=value):
                return repr(value)
            case ast.Call(func=ast.Name(id="super")):
                return "super()"
            case ast.AST():
                # An expression's `body`, as a lambda's, is no block.
                counted = BLOCKS if isinstance(node, ast.expr) else ()
                names = [n for n in node._fields if n not in UNCOUNTED or n in counted]
                parts = ",".join([self._text(getattr(node, name, None)) for name in names])
                return f"{type(node).__name__}({parts})"
        return repr(node)


class _KeylessReader(_Reader):
    def _key(self, text: str, nodes: list[ast.AST]) -> str:
        return ""

    def _text(self, node: object) -> str:
        return ""


def _with_loops(arm: ast.expr, statement: Statement) -> ast.AST:
    """The item of a comprehension changes with its loops, as the body of a `for` does."""
    loops = (node for node in statement.nodes if hasattr(node, "generators"))
    return next((node for node in loops if arm in ast.iter_child_nodes(node)), arm)


def _computes(arm: ast.expr) -> bool:
    return (
        arm.value is not None
        if isinstance(arm, ast.Constant)
        else not computes_nothing(ast.Expr(arm))
    )
