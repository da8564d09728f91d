"""Code that is no part of the computation: annotations, logging, messages and lines that only raise."""

import ast
import hashlib
import re

from census_worker.scan.module import Statement
from census_worker.scan.uses import dotted

BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_REPORTS = re.compile(
    r"(.*\.)?(p?print(_\w+)?|warn\w*|_?assert\w*|_log_api_usage_once|deprecate)|"
    r"(.*\.)?_*(log|logger|logging|LOG|LOGGER)\.(debug|info|error|exception|critical|log)\w*"
)


def only_raises(block: list[ast.AST] | list[ast.stmt]) -> bool:
    match block:
        case [*_, ast.Raise() | ast.Assert(test=ast.Constant(value=False))]:
            exits = (ast.Return, ast.Yield, ast.Continue, ast.Break)
            return not any(isinstance(node, exits) for item in block for node in ast.walk(item))
    return False


def computes_nothing(node: ast.AST) -> bool:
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
            blocks = (getattr(node, part, []) for part in BLOCKS)
            return all(only_raises(block) or all(map(computes_nothing, block)) for block in blocks)
    return False


def essence_sha(statements: list[Statement]) -> str:
    """The same for two versions that differ in inert code alone."""
    stripper = _Stripper()
    stripped = {
        s: ([(stripper.strip(test), truth) for test, truth in s.guards], stripper.strip(s.node))
        for s in statements
        if not (_is_logger(s) or _is_dropped(s.node))
    }
    is_dynamic = any(s.uses.dynamic or s.uses.calls_an_operator for s in statements)
    parts = [
        part
        for s, part in stripped.items()
        if is_dynamic or not s.is_import or s.stars or not stripper.read.isdisjoint(s.binds)
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _is_logger(statement: Statement) -> bool:
    match statement.node:
        case ast.Assign(value=ast.Call(func=function)):
            return dotted(function)[-1:] in (["getLogger"], ["get_logger"])
    return False


def _is_dropped(node: object) -> bool:
    if not (isinstance(node, ast.Pass | ast.Assert | ast.Expr | ast.If) and computes_nothing(node)):
        return False
    binds = (ast.Import, ast.ImportFrom, ast.NamedExpr)
    return not any(isinstance(inner, binds) for inner in ast.walk(node))


class _Stripper:
    """Turns a tree into nested lists, without what is inert."""

    def __init__(self) -> None:
        # An import may be there for another file, which names it as an attribute or imports it.
        self.read: set[str] = set()

    def strip(self, node: object, is_local: bool = False, keeps_all: bool = False) -> object:
        if type(node) is list:
            kept = (item for item in node if keeps_all or not _is_void(item, is_local))
            return [self.strip(item, is_local, keeps_all) for item in kept]
        if not isinstance(node, ast.AST):
            return repr(node)
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name, asname=str()):
                self.read.add(name)
            case ast.Try():
                keeps_all = True  # What raises in there decides what is computed.
            case ast.Raise() if not keeps_all:
                return "raise"
            # In a class, an annotation may declare a field.
            case ast.AnnAssign(target=target, value=ast.expr() as value) if is_local:
                node = ast.Assign([target], value)
            case ast.FunctionDef() | ast.ClassDef():
                is_local = isinstance(node, ast.FunctionDef)
        skipped = "annotation" if type(node) is ast.arg else "returns"
        fields = (getattr(node, name, None) for name in node._fields if name != skipped)
        return [type(node).__name__, *[self.strip(item, is_local, keeps_all) for item in fields]]


def _is_void(node: object, is_local: bool) -> bool:
    return _is_dropped(node) or (is_local and type(node) is ast.AnnAssign and node.value is None)
