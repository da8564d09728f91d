"""All of a repository's code that one definition needs: its plan, and its code sha."""

import ast
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from census_worker.plan import ModulePlan, Plan, PlannedStatement, Span
from census_worker.scan.documents import Documents
from census_worker.scan.module import Module, Statement
from census_worker.scan.names import Names, Needs
from census_worker.scan.uses import Import, Use, dotted, imported_names, is_inert

# By statement, what is read there.
type Reads = dict[Statement, list[Use]]


@dataclass(frozen=True)
class Closure:
    plan: Plan
    code_sha: str
    # The installed modules that it imports.
    imports: list[str]
    # What the code sha covers.
    statements: list[Statement]
    # The paths of the settings files that it reads, which the code sha covers too.
    documents: list[str]
    # Whether the plan has more code, for the sake of parts.
    has_parts: bool


class Closures:
    def __init__(self, names: Names, documents: Documents) -> None:
        self._names, self._documents = names, documents
        # The classes of one file mostly have the same owners.
        self._needed_for = lru_cache(32)(self._needed)
        self._needs: dict[Statement, list[Needs]] = {}
        self._foreign_fills: dict[Module, list[tuple[Statement, Needs]]] = {}

    def of(
        self, definition: Statement, symbol: str, declared: Sequence[Use], parts: Sequence[Use]
    ) -> Closure:
        """What declared expressions read is loaded too, as are parts. The code sha has neither."""
        uses = [Use(symbol, (), deferred=True)]
        found, modules = self._needed(definition, uses)
        hashed = found
        only_registering = self._only_registering(definition, found)
        if declared:
            found, modules = self._needed(definition, [*uses, *declared])
        own = set(found)
        if parts:
            found, modules = self._needed(definition, [*uses, *declared, *parts])
        reads = {definition: [*declared, *parts]}
        compared = own - only_registering
        plan, imports = self._plan(definition, symbol, found, modules, reads, compared)
        documents = self._documents.read_by(hashed)
        code_sha = self._hash(hashed, documents)
        return Closure(plan, code_sha, imports, hashed, documents, len(found) > len(own))

    def plan_for(self, definition: Statement, symbol: str, reads: Reads) -> Plan:
        """For all that these statements read."""
        found: dict[Statement, None] = {}
        modules: set[str] = set()
        for reader, uses in reads.items():
            statements, passed = self._needed_for(reader, tuple(uses))
            found |= dict.fromkeys(statements)
            modules |= passed
        return self._plan(definition, symbol, list(found), modules, reads, set(found))[0]

    def _plan(
        self,
        definition: Statement,
        symbol: str,
        found: list[Statement],
        modules: set[str],
        reads: Reads,
        compared: set[Statement],
    ) -> tuple[Plan, list[str]]:
        """With the installed modules that it imports."""
        plans: dict[str, ModulePlan] = {}
        imports: set[str] = set()
        for statement in sorted(found, key=lambda statement: statement.index):
            self._add_to_plan(statement, plans, imports)
            if statement not in compared:
                plans[statement.module.path]["steps"][-1]["is_aside"] = True
        for reader, uses in reads.items():
            for module in (use.root.module for use in uses if isinstance(use.root, Import)):
                self._add_links(reader.module, _with_packages(module), plans, imports)
        for path in modules.union(*(plan["links"].values() for plan in plans.values())):
            self._plan_of(path, plans)
        plan = Plan(path=definition.module.path, symbol=symbol, modules=dict(sorted(plans.items())))
        return plan, sorted(imports)

    def _needed(
        self, definition: Statement, uses: Sequence[Use]
    ) -> tuple[list[Statement], set[str]]:
        """The statements that reading these names takes, and the modules that it passes through."""
        starts = [self._names.resolve(use, definition) for use in uses]
        # In the order of discovery, which depends on the code alone and not on where it stands.
        found = list({statement: None for start in starts for statement in start.statements})
        known, modules = set(found), {definition.module.path}.union(*(s.modules for s in starts))
        visited = 0
        while visited < len(found):
            for needs in self._needs_of(found[visited]):
                found += (statement for statement in needs.statements if statement not in known)
                known.update(needs.statements)
                modules |= needs.modules
            visited += 1
            if visited == len(found):
                found += self._fills_from_other_files(found, known)
                known.update(found)
        return found, modules

    def _only_registering(self, definition: Statement, found: list[Statement]) -> set[Statement]:
        """Those that are needed for nothing but decorators which only register."""
        if not any(use.registers for statement in found for use in statement.uses.reads):
            return set()
        decorators: list[Statement] = []
        plain: dict[Statement, list[Statement]] = {statement: [] for statement in found}
        for statement in found:
            registers = [use.registers for use in statement.uses.reads]
            for is_one, needs in itertools.zip_longest(registers, self._needs_of(statement)):
                is_one = is_one and all(
                    s.is_import or _hands_back(s.node) for s in needs.statements
                )
                (decorators if is_one else plain[statement]).extend(needs.statements)
        behind = _reached(decorators, plain)
        return behind - _reached([definition, *(s for s in found if s not in behind)], plain)

    def _needs_of(self, statement: Statement) -> list[Needs]:
        if statement not in self._needs:
            self._needs[statement] = list(self._resolve(statement))
        return self._needs[statement]

    def _resolve(self, statement: Statement) -> Iterator[Needs]:
        for use in statement.uses.reads:
            yield self._names.resolve(use, statement)
        may_be_own = statement.uses.calls_an_operator and self._names.repository.defines_operators
        if statement.uses.dynamic or may_be_own:
            yield self._names.definitions(statement.module)
        if not statement.is_import:
            for node, _ in statement.uses.imports:
                for _, ref in imported_names(node):
                    yield self._names.imported(statement.module, ref)

    def _fills_from_other_files(
        self, found: list[Statement], known: set[Statement]
    ) -> list[Statement]:
        """As `TABLE["gelu"] = gelu`, where the table is imported and something else reads it."""
        fills = [
            (filler, needs)
            for module in dict.fromkeys(statement.module for statement in found)
            for filler, needs in self._foreign_fills_of(module)
            if filler not in known and not known.isdisjoint(needs.statements)
        ]
        if not fills:
            return []
        read = {
            target
            for statement in found
            for use, needs in zip(statement.uses.reads, self._needs_of(statement), strict=False)
            if not use.registers
            for target in needs.statements
            if not target.is_import
        }
        return list({filler: None for filler, needs in fills if read & needs.statements.keys()})

    def _foreign_fills_of(self, module: Module) -> list[tuple[Statement, Needs]]:
        if module not in self._foreign_fills:
            self._foreign_fills[module] = [
                (filler, self._names.resolve(Use(name, (), False, registers=True), filler))
                for name, fillers in module.fillers.items()
                if any(self._is_own_import(binder) for binder in module.binders.get(name, []))
                for filler in fillers
                if not filler.fallback
            ]
        return self._foreign_fills[module]

    def _is_own_import(self, statement: Statement) -> bool:
        if not statement.is_import:
            return False
        [ref] = statement.binds.values()
        return ref is not None and self._names.link(statement.module, ref.module) is not None

    def _hash(self, found: list[Statement], documents: Sequence[str] = ()) -> str:
        # An import from the repository only says where code is, so it is left out.
        counted = [s for s in found if s.guards or not self._is_own_import(s)]
        # Each file imports torch for itself, and that must not tell one file from two.
        numbers: dict[Statement | str, int] = {}
        for statement in counted:
            numbers.setdefault(_identity(statement), len(numbers))
        lines = {}
        for statement in counted:
            edges = [
                [numbers.get(_identity(target)) for target in needs.statements]
                for needs in self._needs_of(statement)
            ]
            linked = [list(dict.fromkeys(n for n in edge if n is not None)) for edge in edges]
            lines[numbers[_identity(statement)]] = f"{statement.fingerprint}{linked}"
        files = (self._names.repository.hashes[path] for path in documents)
        return hashlib.sha256("\n".join((*lines.values(), *files)).encode()).hexdigest()

    def _plan_of(self, path: str, plans: dict[str, ModulePlan]) -> ModulePlan:
        if path not in plans:
            module = self._names.repository.module(path)
            plan = plans[path] = ModulePlan(steps=[], links={}, guarded_imports=[])
            if module.exports is not None:
                plan["exports"] = module.exports
            if module.errors and not module.body:
                error, _ = module.errors[0]
                plan["error"] = error.msg, error.lineno or 1
        return plans[path]

    def _add_to_plan(
        self, statement: Statement, plans: dict[str, ModulePlan], imports: set[str]
    ) -> None:
        plan = self._plan_of(statement.module.path, plans)
        plan["steps"].append(_planned(statement))
        for node, guarded in statement.uses.imports:
            if guarded:
                plan["guarded_imports"].append(node.lineno)
            self._add_links(statement.module, _modules_named(node), plans, imports)

    def _add_links(
        self,
        importer: Module,
        named: Iterator[str],
        plans: dict[str, ModulePlan],
        imports: set[str],
    ) -> None:
        for module in named:
            if path := self._names.link(importer, module):
                plans[importer.path]["links"][module] = path
            elif not module.startswith("."):
                imports.add(module)


def _hands_back(function: ast.stmt) -> bool:
    """Whether it returns what it is given as it was, or a decorator that does."""
    functions = [node for node in ast.walk(function) if isinstance(node, ast.FunctionDef)]
    given = {name for f in functions for name in (f.name, *(a.arg for a in f.args.args))}
    for node in ast.walk(function):
        match node:
            case ast.Return(value=value) if getattr(value, "id", None) not in given:
                return False
            case ast.Name(id=name, ctx=ast.Store()) if name in given:
                return False
            case ast.Attribute(ctx=ast.Store()) | ast.Name(id="setattr"):
                return False
    return isinstance(function, ast.FunctionDef)


def _reached(
    starts: Iterable[Statement], needs: Mapping[Statement, list[Statement]]
) -> set[Statement]:
    waiting = list(starts)
    reached = set(waiting)
    while waiting:
        fresh = set(needs.get(waiting.pop(), ())) - reached
        reached |= fresh
        waiting += fresh
    return reached


def _identity(statement: Statement) -> Statement | str:
    return statement.fingerprint if statement.is_import else statement


def _modules_named(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    if isinstance(node, ast.ImportFrom):
        yield "." * node.level + (node.module or "")
        return
    for alias in node.names:
        yield from _with_packages(alias.name)


def _with_packages(module: str) -> Iterator[str]:
    steps = module.split(".")
    return (".".join(steps[: count + 1]) for count in range(len(steps)))


def _span(node: ast.stmt | ast.expr) -> Span:
    decorators = getattr(node, "decorator_list", [])
    first = decorators[0].lineno if decorators else node.lineno
    return first, node.col_offset, node.end_lineno or first, node.end_col_offset or 0


def _is_lazy_export(statement: Statement, test: ast.expr, truth: bool) -> bool:
    """A package that imports on demand lists for type checkers what it would import."""
    is_either = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
    tests: list[ast.expr] = getattr(test, "values", []) if is_either else [test]
    is_for_checkers = truth and any(dotted(each)[-1:] == ["TYPE_CHECKING"] for each in tests)
    return is_for_checkers and statement.module.imports_on_demand


def _planned(statement: Statement) -> PlannedStatement:
    node = statement.node
    planned = PlannedStatement(span=_span(node), binds=list(statement.binds))
    if statement.is_import:
        planned["code"] = ast.unparse(node)
    guards = [guard for guard in statement.guards if not _is_lazy_export(statement, *guard)]
    is_in_package = statement.is_import and statement.module.path.endswith("__init__.py")
    if is_in_package and len(guards) < len(statement.guards):
        planned["on_demand"] = True
    if guards:
        planned["guards"] = [(_span(test), truth) for test, truth in guards]
    if (decorators := getattr(node, "decorator_list", [])) and all(map(is_inert, decorators)):
        planned["undecorated"] = node.lineno
    if statement.fallback and statement.binds and not statement.is_import:
        planned["note"] = f"took `{', '.join(statement.binds)}` from {statement.fallback}"
    return planned
