"""Code that is no part of the computation: annotations, logging, messages and lines that only raise."""

import ast
import copy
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
    stripped = {s: _Stripper().visit(copy.deepcopy(s.node)) for s in statements}
    trees = {s: tree for s, tree in stripped.items() if tree and not _is_logger(s)}
    tests = [test for statement in trees for test, _ in statement.guards]
    nodes = [node for tree in (*tests, *trees.values()) for node in ast.walk(tree)]
    # An import may be there for another file, which names it as an attribute or imports it.
    read = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    read.update(node.name for node in nodes if isinstance(node, ast.alias) and node.asname)
    is_dynamic = any(statement.uses.dynamic for statement in statements)
    parts = [
        ([(ast.dump(test), truth) for test, truth in s.guards], ast.dump(tree))
        for s, tree in trees.items()
        if is_dynamic or not s.is_import or s.stars or not read.isdisjoint(s.binds)
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _is_logger(statement: Statement) -> bool:
    match statement.node:
        case ast.Assign(value=ast.Call(func=function)):
            return dotted(function)[-1:] in (["getLogger"], ["get_logger"])
    return False


class _Stripper(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Try():
                return node  # What raises in there decides what is computed.
            case ast.Raise():
                return ast.Raise()
            case ast.Pass() | ast.Assert() | ast.Expr() | ast.If() if computes_nothing(node):
                binds = (ast.Import, ast.ImportFrom, ast.NamedExpr)
                if not any(isinstance(inner, binds) for inner in ast.walk(node)):
                    return None
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef():
                node.returns = None
                _Unannotator().generic_visit(node)
        return self.generic_visit(node)


class _Unannotator(ast.NodeTransformer):
    """For a function's body. In a class, an annotation may declare a field."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.AnnAssign):
            return ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return node if isinstance(node, ast.ClassDef) else self.generic_visit(node)
