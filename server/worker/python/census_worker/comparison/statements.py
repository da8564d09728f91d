"""The statements in the functions that an implementation needs, each with a key.

A key is blind to position, layout, comments, docstrings, annotations and the class's name.
"""

import ast
import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from census_worker.failures import location
from census_worker.host import Json
from census_worker.load.program import ROOT, Program
from census_worker.scan.uses import dotted

# A path, and a line of that file.
type Line = tuple[str, int]

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_UNCOUNTED = {*_BLOCKS, "annotation", "returns", "type_comment", "type_params", "ctx", "kind"}
_ONLY_DESCRIBES = {"__repr__", "__str__", "extra_repr"}
_REPORTS = re.compile(
    r"(.*\.)?(p?print|warn\w*|_?assert\w*|_log_api_usage_once|deprecate)|"
    r"(.*\.)?_*(log|logger|logging|LOG|LOGGER)\.(debug|info|error|exception|critical|log)\w*"
)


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
    # The compound statement that it is in.
    parent: "Statement | None"

    def is_among(self, lines: frozenset[Line] | set[Line]) -> bool:
        return any((self.path, line) in lines for line in range(self.line, self.last_line + 1))

    def nodes(self) -> Iterator[ast.AST]:
        return (node for part in self.header for node in ast.walk(part))

    def words(self) -> set[str]:
        """The names, attributes and strings in its header."""
        return set(filter(None, map(word_of, self.nodes())))

    def to_json(self) -> Json:
        return {
            "key": self.key,
            "location": location(ROOT + self.path, self.line),
            "last_line": self.last_line,
            "is_inert": self.is_inert,
        }


def word_of(node: ast.AST) -> str:
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.Constant(value=str(word)):
            return word
    return ""


def statements_of(program: Program, symbol: str) -> list[Statement]:
    return [
        statement
        for path, tree in program.trees()
        for function, owners in _functions(tree, frozenset({symbol}))
        for statement in _Reader(path, function, owners).read(
            function.body, (), None, function.name in _ONLY_DESCRIBES
        )
    ]


def _functions(
    node: ast.AST, owners: frozenset[str]
) -> Iterator[tuple[ast.FunctionDef, frozenset[str]]]:
    """The outermost functions, each with the names of the classes around it."""
    if isinstance(node, ast.FunctionDef):
        yield node, owners
    elif not isinstance(node, ast.expr):
        inner = owners | {node.name} if isinstance(node, ast.ClassDef) else owners
        for child in ast.iter_child_nodes(node):
            yield from _functions(child, inner)


class _Reader:
    def __init__(self, path: str, function: ast.FunctionDef, owners: frozenset[str]) -> None:
        self._path, self._function, self._owners = path, function, owners
        self._seen = Counter[str]()

    def read(
        self,
        block: list[ast.AST] | list[ast.stmt],
        tests: tuple[str, ...],
        parent: Statement | None,
        is_inert: bool,
    ) -> Iterator[Statement]:
        is_inert = is_inert or _only_raises(block)
        for node in block:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            text = self._text(node)
            statement = self._statement(node, repr((tests, text)), parent, is_inert, block[0])
            yield statement
            for part in _BLOCKS:
                inner = (*tests, f"{part} of {text}")
                yield from self.read(getattr(node, part, []), inner, statement, is_inert)

    def _statement(
        self, node: ast.AST, text: str, parent: Statement | None, is_inert: bool, opener: ast.AST
    ) -> Statement:
        self._seen[text] += 1
        key = hashlib.sha256(
            f"{self._function.name} {self._seen[text]} {text}".encode()
        ).hexdigest()
        header = tuple(_header(node))
        first: int = getattr(node, "lineno", 0) or getattr(header[0], "lineno", 0)
        parts = (inner for part in header for inner in ast.walk(part))
        ends = [getattr(part, "end_lineno", 0) for part in parts]
        is_compound = any(hasattr(node, part) for part in _BLOCKS)
        last: int = max([first, *ends]) if is_compound else getattr(node, "end_lineno", first)
        is_inert = is_inert or _is_inert(node)
        return Statement(
            key[:16],
            self._path,
            first,
            last,
            is_inert,
            is_compound,
            self._function.name,
            self._function.lineno,
            getattr(opener, "lineno", first),
            header,
            parent,
        )

    def _text(self, node: object) -> str:
        match node:
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return self._text(ast.Assign([target], value))
            case ast.Name(id=name):
                return "<class>" if name in self._owners else name
            case ast.Constant(value=value):
                return repr(value)
            case ast.Call(func=ast.Name(id="super")):
                return "super()"
            case ast.AST():
                # An expression's `body`, as a lambda's, is no block.
                counted = _BLOCKS if isinstance(node, ast.expr) else ()
                names = (n for n in node._fields if n not in _UNCOUNTED or n in counted)
                parts = ",".join(self._text(getattr(node, name, None)) for name in names)
                return f"{type(node).__name__}({parts})"
            case list():
                return f"[{','.join(map(self._text, node))}]"
        return repr(node)


def _header(node: ast.AST) -> Iterator[ast.AST]:
    for name, value in ast.iter_fields(node):
        if name not in _UNCOUNTED:
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, ast.AST))


def _only_raises(block: list[ast.AST] | list[ast.stmt]) -> bool:
    match block:
        case [*_, ast.Raise() | ast.Assert(test=ast.Constant(value=False))]:
            exits = (ast.Return, ast.Yield, ast.Continue, ast.Break)
            return not any(isinstance(node, exits) for item in block for node in ast.walk(item))
    return False


def _is_inert(node: ast.AST) -> bool:
    match node:
        case ast.Pass() | ast.Assert() | ast.Raise() | ast.Global() | ast.Nonlocal():
            return True
        case (
            ast.Import()
            | ast.ImportFrom()
            | ast.AnnAssign(value=None)
            | ast.Expr(value=ast.Constant())
        ):
            return True
        case ast.Expr(value=ast.Call(func=function)):
            return bool(_REPORTS.fullmatch(".".join(dotted(function))))
        case ast.If() | ast.For() | ast.ExceptHandler() | ast.match_case():
            blocks = (getattr(node, part, []) for part in _BLOCKS)
            return all(_only_raises(block) or all(map(_is_inert, block)) for block in blocks)
    return False
