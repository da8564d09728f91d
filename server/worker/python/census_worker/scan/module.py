"""One file as a list of statements that can be executed on their own."""

import ast
import copy
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from census_worker import text
from census_worker.scan.uses import (
    Import,
    Uses,
    bound_names,
    callee_of,
    declared_global,
    dotted,
    imported_names,
    in_scope,
    local_names,
    uses_of,
)

type Guards = tuple[tuple[ast.expr, bool], ...]

_MUTATOR = re.compile(
    r"(update|append|extend|insert|setdefault|pop|remove|sort|add|set|regist|merge|_regist).*|.*[^_]_"
)
_IMPORTS_ON_DEMAND = re.compile(
    r"sys\.modules\[__name__\] *=|^ *def __getattr__\(\w+(: *str)?\)", re.MULTILINE
)
_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(eq=False)
class Statement:
    module: "Module"
    index: int
    node: ast.stmt
    guards: Guards
    # Set for what an import doesn't run: it counts only for a name that nothing else binds.
    fallback: str = ""
    # For `import a.b`: needed only by what reads an attribute `b` of `a`.
    only_for: str = ""
    binds: dict[str, Import | None] = field(init=False)

    def __post_init__(self) -> None:
        bare_annotation = isinstance(self.node, ast.AnnAssign) and self.node.value is None
        self.binds = {} if bare_annotation else bound_names(self.node)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, ast.ClassDef | ast.FunctionDef)

    @property
    def is_certain(self) -> bool:
        """Whether it binds its names for sure, so that earlier values don't matter."""
        plain = self.is_import or self.is_definition or isinstance(self.node, ast.Assign)
        return plain and not (self.guards or self.only_for)

    @cached_property
    def text(self) -> str:
        return "".join(self.module.lines[self.node.lineno - 1 : self.node.end_lineno])

    @cached_property
    def uses(self) -> Uses:
        return uses_of(*(test for test, _ in self.guards), self.node)

    @cached_property
    def stars(self) -> list[str]:
        """The modules that it imports everything from."""
        if "*" not in self.binds:
            return []
        nodes = (node for node in in_scope(self.node) if isinstance(node, ast.ImportFrom))
        return [ref.module for node in nodes for name, ref in imported_names(node) if name == "*"]

    @cached_property
    def fingerprint(self) -> str:
        """Blind to comments, docstrings, layout and position."""
        parts = [(_canonical(test), truth) for test, truth in self.guards]
        return hashlib.sha256(repr([parts, _canonical(self.node)]).encode()).hexdigest()

    @cached_property
    def changed_when_called(self) -> set[str]:
        """The globals that this function assigns or fills in."""
        if not isinstance(self.node, ast.FunctionDef):
            return set()
        functions = [node for node in ast.walk(self.node) if isinstance(node, ast.FunctionDef)]
        own = {name for function in functions for name in local_names(function)}
        changed = {name for node in ast.walk(self.node) for name in _filled_by(node)} - own
        return changed.union(*(declared_global(function.body) for function in functions))


class Module:
    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.text = ""
        # The errors that kept cells from parsing, each with the cell's text.
        self.errors: list[tuple[SyntaxError, str]] = []
        self.body: list[ast.stmt] = []
        self.statements: list[Statement] = []
        self._parse(data)
        self._flatten(self.body, (), "")
        if "global " in self.text and re.search(r"^[ \t]++global ", self.text, re.MULTILINE):
            self._add_assignments_to_globals()
        self.binders: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for name in statement.binds:
                self.binders[name].append(statement)

    @cached_property
    def lines(self) -> list[str]:
        return text.split_lines(self.text)

    @cached_property
    def imports_on_demand(self) -> bool:
        return bool(_IMPORTS_ON_DEMAND.search(self.text))

    @cached_property
    def fillers(self) -> dict[str, list[Statement]]:
        """By name, the statements that change its value in place, themselves or by a call."""
        fillers = defaultdict(list)
        for statement in self.statements:
            for name in dict.fromkeys(self._filled_names(statement)):
                fillers[name].append(statement)
        return dict(fillers)

    @cached_property
    def exports(self) -> list[str] | None:
        """Its `__all__`, if that is a plain list."""
        match self.binders.get("__all__"):
            case [Statement(node=ast.Assign(value=ast.List(elts=items) | ast.Tuple(elts=items)))]:
                names = [str(item.value) for item in items if isinstance(item, ast.Constant)]
                if len(names) == len(items) and "__all__" not in self.fillers:
                    return names
        return None

    def _parse(self, data: bytes) -> None:
        try:
            cells = text.read_cells(self.path, data)
        except _PARSE_ERRORS as error:
            self.errors.append((_as_syntax_error(error), data.decode(errors="replace")))
            return
        for cell in cells:
            try:
                self.body += ast.parse("\n" * self.text.count("\n") + cell).body
            except _PARSE_ERRORS as error:
                self.errors.append((_as_syntax_error(error), cell))
            self.text += cell

    def _add(self, node: ast.stmt, guards: Guards, fallback: str, only_for: str = "") -> None:
        index = len(self.statements)
        self.statements.append(Statement(self, index, node, guards, fallback, only_for))

    def _flatten(self, body: list[ast.stmt], guards: Guards, fallback: str) -> None:
        for node in body:
            match node:
                case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()])):
                    self._flatten(node.body, guards, "the main block")
                    self._flatten(node.orelse, guards, fallback)
                case ast.If():
                    self._flatten(node.body, (*guards, (node.test, True)), fallback)
                    self._flatten(node.orelse, (*guards, (node.test, False)), fallback)
                case ast.Import() | ast.ImportFrom():
                    for single, only_for in _single_imports(node):
                        self._add(single, guards, fallback, only_for)
                case ast.While():
                    pass
                case _:
                    self._add(node, guards, fallback)

    def _add_assignments_to_globals(self) -> None:
        for function in (node for node in self.body if isinstance(node, ast.FunctionDef)):
            shared, own = set(declared_global(function.body)), local_names(function)
            for node in function.body:
                if not isinstance(node, ast.Assign) or not shared & bound_names(node).keys():
                    continue
                if not any(use.root in own for use in uses_of(node).reads):
                    self._add(node, (), f"{function.name}()")

    def _filled_names(self, statement: Statement) -> Iterator[str]:
        calls = [callee_of(node) for node in getattr(statement.node, "decorator_list", [])]
        for node in in_scope(statement.node):
            yield from _filled_by(node)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                inner = node.value.func
                calls.append(callee_of(inner))
        for callee in filter(None, calls):
            if len(callee) > 1 and _MUTATOR.fullmatch(callee[-1]):
                yield callee[0]
            elif len(callee) == 1 and not statement.fallback:
                for function in self.binders.get(callee[0], []):
                    yield from sorted(function.changed_when_called)


def _filled_by(node: ast.AST) -> list[str]:
    """The name, if any, whose value this node changes in place."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            base: ast.expr = node
        case ast.Call(func=ast.Name(id="setattr"), args=[base, *_]):
            pass
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method, value=base))):
            if not _MUTATOR.fullmatch(method):
                return []
        case _:
            return []
    while isinstance(base, ast.Attribute | ast.Subscript):
        base = base.value
    return dotted(base)


def _single_imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[ast.stmt, str]]:
    for alias in node.names:
        variants = [(alias, "")]
        if isinstance(node, ast.Import) and "." in alias.name and not alias.asname:
            top, second, *_ = alias.name.split(".")
            variants = [(ast.alias(top), ""), (alias, second)]
        for name, only_for in variants:
            single = copy.copy(node)
            single.names = [name]
            yield single, only_for


def _as_syntax_error(error: BaseException) -> SyntaxError:
    if isinstance(error, SyntaxError):
        return error
    return SyntaxError(str(error) or "the code is nested too deeply")


def _canonical(node: object) -> object:
    if type(node) is list:
        return [_canonical(item) for item in node if not _does_nothing(item)]
    if not isinstance(node, ast.AST):
        return node
    if type(node) is ast.Constant:
        return repr(node.value)
    return [type(node).__name__, *[_canonical(getattr(node, name, None)) for name in node._fields]]


def _does_nothing(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)
