"""The outside names that a statement reads."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from census_worker.plan import INERT_DECORATOR

type Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_SCOPES = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.Lambda,
    ast.ClassDef,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)
_NOT_ENTERED = frozenset({*_SCOPES, ast.Name, ast.Constant})


@dataclass(frozen=True)
class Import:
    """`from MODULE import NAME`, or without a name, `import MODULE`. Dots lead a relative one."""

    module: str
    name: str | None = None


@dataclass(frozen=True)
class Use:
    """A global name, or one that a function imports, and the attributes that are read from it."""

    root: str | Import
    attributes: tuple[str, ...]
    # It is read when a function is called, and so after the whole file has run.
    deferred: bool
    # It only registers something, so what else is in that registry doesn't matter.
    registers: bool = False


@dataclass
class Uses:
    reads: dict[Use, None] = field(default_factory=dict)
    # All imports inside the statement, each with whether a `try` guards it.
    imports: list[tuple[ast.Import | ast.ImportFrom, bool]] = field(default_factory=list)
    # It looks names up by string, so any definition of its file may be meant.
    dynamic: bool = False
    # As `torch.ops.fused.norm`, which something registers under the string "fused::norm".
    calls_an_operator: bool = False


def imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Import]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield alias.asname or alias.name, Import(module, alias.name)
        elif alias.asname:
            yield alias.asname, Import(alias.name)
        else:
            top = alias.name.partition(".")[0]
            yield top, Import(top)


def last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))


def dotted(node: ast.AST) -> list[str]:
    """["a", "b"] for `a.b`; empty for anything but a name and its attributes."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


def callee_of(decorator: ast.expr) -> list[str]:
    return dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)


def is_inert(decorator: ast.expr) -> bool:
    return any(INERT_DECORATOR.search(part) for part in callee_of(decorator))


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and what is under it, without entering another scope."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if type(node) not in _NOT_ENTERED:
            waiting += reversed(children_of(node))


def children_of(node: ast.AST) -> list[ast.AST]:
    """Faster than ast.iter_child_nodes, and without the Load or Store of each name."""
    children: list[ast.AST] = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            children += [item for item in value if isinstance(item, ast.AST)]
        elif name != "ctx" and isinstance(value, ast.AST):
            children.append(value)
    return children


def bound_names(statement: ast.AST) -> dict[str, Import | None]:
    names: dict[str, Import | None] = {}
    for node in in_scope(statement):
        match node:
            case ast.Name(ctx=ast.Load()) | ast.Attribute() | ast.Constant() | ast.Call():
                pass  # The commonest, so that they skip the tests below.
            case (
                ast.Name(id=name, ctx=ast.Store())
                | ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
            ):
                names.setdefault(name, None)
            case ast.Import() | ast.ImportFrom():
                names.update(imported_names(node))
    return names


def local_names(function: Function) -> dict[str, Import | None]:
    names: dict[str, Import | None] = {
        node.arg: None for node in ast.walk(function.args) if isinstance(node, ast.arg)
    }
    body = function.body if isinstance(function.body, list) else [function.body]
    for statement in body:
        names |= bound_names(statement)
    for name in declared_global(body):
        if names.get(name) is None:
            names.pop(name, None)
    return names


def declared_global(body: Iterable[ast.AST]) -> list[str]:
    names: list[str] = []
    for node in body:
        if isinstance(node, ast.Global):
            names += node.names
        elif not isinstance(node, (ast.expr, *_SCOPES)):
            names += declared_global(children_of(node))
    return names


def uses_of(*nodes: ast.AST) -> Uses:
    visitor = _Visitor()
    for node in nodes:
        visitor.visit(node)
    return visitor.uses


class _Visitor(ast.NodeVisitor):
    def __init__(self) -> None:
        self.uses = Uses()
        self._functions: list[dict[str, Import | None]] = []
        self._class_names: set[str] = set()
        self._deferred = False
        self._registers = False
        self._guarded = False

    def _read(self, name: str, attributes: tuple[str, ...]) -> None:
        root: str | Import | None = name
        for scope in reversed(self._functions):
            if name in scope:
                root = scope[name]
                break
        if root and name not in self._class_names:
            self.uses.reads[Use(root, attributes, self._deferred, self._registers)] = None
            self.uses.calls_an_operator |= (
                name == "torch" and attributes[:1] == ("ops",) and "aten" not in attributes
            )
            self.uses.dynamic |= root in ("globals", "eval")

    def generic_visit(self, node: ast.AST) -> None:
        self._visit_all(children_of(node))

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self._read(node.id, ())

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if parts := dotted(node):
            self._read(parts[0], tuple(parts[1:]))
        else:
            self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._read(node.target.id, ())
        self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.uses.imports.append((node, self._guarded))

    visit_ImportFrom = visit_Import

    def visit_Try(self, node: ast.Try) -> None:
        outer, self._guarded = self._guarded, self._guarded or bool(node.handlers)
        self._visit_all(node.body)
        self._guarded = outer
        self._visit_all([*node.handlers, *node.orelse, *node.finalbody])

    def visit_FunctionDef(self, node: Function) -> None:
        if not isinstance(node, ast.Lambda):
            self._visit_decorators(node.decorator_list)
        self._visit_all([*node.args.defaults, *filter(None, node.args.kw_defaults)])
        outer = self._class_names, self._deferred, self._guarded
        self._class_names, self._deferred, self._guarded = set(), True, False
        # Annotations are never evaluated, but the fit reads those of parameters.
        self._visit_all([arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)])
        self._functions.append(local_names(node))
        self._visit_all(node.body if isinstance(node.body, list) else [node.body])
        self._functions.pop()
        self._class_names, self._deferred, self._guarded = outer

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_arg(self, node: ast.arg) -> None:
        match node.annotation:
            case ast.Constant(value=str(name)) if name.isidentifier():
                self._read(name, ())
            case ast.expr() as annotation:
                self.visit(annotation)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_decorators(node.decorator_list)
        self._visit_all([*node.bases, *node.keywords])
        outer, self._class_names = self._class_names, set()
        for statement in node.body:
            self.visit(statement)
            self._class_names |= bound_names(statement).keys()
        self._class_names = outer

    def visit_ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> None:
        self.visit(node.generators[0].iter)
        self._functions.append(
            {name: None for loop in node.generators for name in bound_names(loop.target)}
        )
        self.generic_visit(node)
        self._functions.pop()

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _visit_decorators(self, decorators: list[ast.expr]) -> None:
        for decorator in decorators:
            self._registers = is_inert(decorator)
            self.visit(decorator)
        self._registers = False

    def _visit_all(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.visit(node)
