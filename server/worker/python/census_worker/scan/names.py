"""Follows a name to the statements that give it its value, across a repository's files."""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass, field

from census_worker.scan.module import Module, Statement
from census_worker.scan.repository import Repository
from census_worker.scan.uses import Import, Use, imported_names
from census_worker.scan.vocabulary import Vocabulary


@dataclass
class Needs:
    """What reading one name takes."""

    statements: dict[Statement, None] = field(default_factory=dict)
    # The modules that are passed through, needed even if none of their statements is.
    modules: set[str] = field(default_factory=set)
    # The dotted names in installed packages that it stands for.
    external: list[str] = field(default_factory=list)
    _seen: set[tuple[str, str, tuple[str, ...]]] = field(default_factory=set)

    def first_visit(self, path: str, name: str, attributes: tuple[str, ...]) -> bool:
        size = len(self._seen)
        self._seen.add((path, name, attributes))
        return len(self._seen) > size


class Names:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self._links: dict[tuple[str, str], str | None] = {}
        self._vocabulary = Vocabulary(repository)
        self._starred: dict[tuple[Module, str, frozenset[str]], list[Statement]] = {}

    def resolve(self, use: Use, user: Statement) -> Needs:
        needs = Needs()
        if isinstance(use.root, Import):
            self._follow(user.module, use.root, use.attributes, needs, fills=True)
        else:
            # A function that fills a registry doesn't depend on what else is in there.
            fills = not (use.registers or _only_fills(user, use.root))
            self._look_up(user.module, use.root, use.attributes, needs, fills, (user, use.deferred))
        return needs

    def imported(self, importer: Module, ref: Import) -> Needs:
        """What an import needs to succeed, whatever is done with it afterwards."""
        needs = Needs()
        path = self.link(importer, ref.module)
        if path and ref.name and ref.name != "*":
            child = self.repository.child(path, ref.name)
            if child and not self.provides(path, ref.name):
                needs.modules.add(child)
            else:
                self._follow(importer, ref, (), needs, fills=False)
        return needs

    def definitions(self, module: Module) -> Needs:
        """All that a look-up by string may find in a module."""
        needs = Needs()
        self._take_all(module, needs)
        return needs

    def link(self, importer: Module, module: str) -> str | None:
        """The path of the module that an import means, if it is the repository's own."""
        key = importer.path, module
        if key not in self._links:
            found = [
                path
                for path in dict.fromkeys(self.repository.candidates(importer.path, module))
                if path != importer.path or module.startswith(".") or path.endswith("__init__.py")
            ]
            self._links[key] = found[0] if found else None
            if len(found) > 1:
                self._links[key] = max(found, key=lambda path: self._fit(importer, module, path))
        return self._links[key]

    def provides(self, path: str, name: str, seen: frozenset[str] = frozenset()) -> bool:
        """`seen` has the modules that are asking, from which it can't have got the name."""
        module = self.repository.module(path)
        if any(
            not binder.fallback and not self._comes_from(binder, name, seen | {path})
            for binder in module.binders.get(name, [])
        ):
            return True
        return path not in seen and bool(self._stars_with(module, name, seen | {path}))

    def _comes_from(self, binder: Statement, name: str, paths: frozenset[str]) -> bool:
        ref = binder.binds[name]
        if ref is None or ref.name != name or not binder.is_import:
            return False
        return self.link(binder.module, ref.module) in paths

    def _fit(self, importer: Module, module: str, path: str) -> int:
        """How many of the names that `importer` takes from `module` are at `path`."""
        refs = (ref for binder in importer.statements for ref in binder.binds.values() if ref)
        wanted = {ref.name for ref in refs if ref.module == module and ref.name}
        have = (self.provides(path, name) or self.repository.child(path, name) for name in wanted)
        return 2 * sum(map(bool, have)) + (path in self.repository.hashes)

    def _exports(self, importer: Module, source: str, name: str, seen: frozenset[str]) -> bool:
        path = self.link(importer, source)
        if path is None or not self._vocabulary.may_export(path, name):
            return False
        exports = self.repository.module(path).exports
        if exports is not None:
            return name in exports
        if name.startswith("_"):
            return False
        return self.provides(path, name, seen | {importer.path})

    def _look_up(
        self,
        module: Module,
        name: str,
        attributes: tuple[str, ...],
        needs: Needs,
        fills: bool,
        reader: tuple[Statement, bool] | None = None,
    ) -> None:
        if not needs.first_visit(module.path, name, attributes):
            return
        binders = _live(self._binders(module, name, attributes), name, reader)
        for binder in binders:
            needs.statements[binder] = None
            refs = [Import(s, name) for s in binder.stars if name not in binder.binds]
            for ref in refs or _imports_of(binder, name):
                self._follow(module, ref, attributes, needs, fills)
        if not binders and not hasattr(builtins, name):
            self._take_open_stars(module, needs)
        if fills and not (needs.external and all(binder.is_import for binder in binders)):
            needs.statements.update(dict.fromkeys(_fillers(module, name, binders, reader)))

    def _binders(self, module: Module, name: str, attributes: tuple[str, ...]) -> list[Statement]:
        explicit = [
            binder
            for binder in module.binders.get(name, [])
            if binder.only_for in ("", *attributes[:1])
        ]
        starred = self._stars_with(module, name, frozenset())
        return sorted({*explicit, *starred}, key=lambda b: b.index) if starred else explicit

    def _stars_with(self, module: Module, name: str, seen: frozenset[str]) -> list[Statement]:
        if "*" not in module.binders:
            return []
        key = module, name, seen
        if key not in self._starred:
            self._starred[key] = [
                star
                for star in module.binders["*"]
                if any(self._exports(module, source, name, seen) for source in star.stars)
            ]
        return self._starred[key]

    def _take_open_stars(self, module: Module, needs: Needs) -> None:
        """For a name that nothing binds: the star imports that reach a file we can't see into."""
        if not needs.first_visit(module.path, "*", ()):
            return
        for star in module.binders.get("*", []):
            for source in star.stars:
                path = self.link(module, source)
                before = len(needs.statements)
                if path:
                    self._take_open_stars(self.repository.module(path), needs)
                if (
                    not path
                    or self.repository.module(path).errors
                    or len(needs.statements) > before
                ):
                    needs.statements[star] = None

    def _follow(
        self, importer: Module, ref: Import, attributes: tuple[str, ...], needs: Needs, fills: bool
    ) -> None:
        rest = (ref.name, *attributes) if ref.name else attributes
        path = self.link(importer, ref.module)
        if path is None and not ref.name and attributes:
            # `import code.ops` may be the repository's, though `code` alone is not.
            path, rest = self.link(importer, f"{ref.module}.{attributes[0]}"), attributes[1:]
        if path is None:
            needs.external.append(".".join([ref.module, *filter(None, [ref.name]), *attributes]))
            return
        while rest:
            needs.modules.add(path)
            child = self.repository.child(path, rest[0])
            if child is None or self.provides(path, rest[0]):
                self._look_up(self.repository.module(path), rest[0], rest[1:], needs, fills)
                return
            path, rest = child, rest[1:]
        self._take_all(self.repository.module(path), needs)

    def _take_all(self, module: Module, needs: Needs) -> None:
        needs.modules.add(module.path)
        if not needs.first_visit(module.path, "", ()):
            return
        for name, binders in module.binders.items():
            if name != "*" and any(map(_is_harmless, binders)):
                self._look_up(module, name, (), needs, fills=True)
        for star in module.binders.get("*", []):
            needs.statements[star] = None
            for path in filter(None, (self.link(module, source) for source in star.stars)):
                self._take_all(self.repository.module(path), needs)


def _imports_of(binder: Statement, name: str) -> list[Import]:
    """All of them: a `try` block may import one name from several places."""
    if binder.binds[name] is None:
        return []
    nodes = [node for node, _ in binder.uses.imports]
    return [ref for node in nodes for bound, ref in imported_names(node) if bound == name]


def _is_harmless(binder: Statement) -> bool:
    """Whether it looks like a library's statement, and not a script's."""
    if binder.fallback:
        return False
    if isinstance(binder.node, ast.Assign):
        return not any(isinstance(node, ast.Call) for node in ast.walk(binder.node))
    return binder.is_definition or binder.is_import


def _only_fills(user: Statement, name: str) -> bool:
    return "regist" in getattr(user.node, "name", "") and name in user.changed_when_called


def _live(
    binders: list[Statement], name: str, reader: tuple[Statement, bool] | None
) -> list[Statement]:
    """Those of a name's binders whose value may be the one that `reader` sees."""
    if reader and not reader[1]:
        binders = [binder for binder in binders if binder.index < reader[0].index]
    regular = [binder for binder in binders if not binder.fallback]
    if not regular or all(map(_is_placeholder, regular)):
        fallbacks = [binder for binder in binders if binder.fallback]
        return [*regular, *fallbacks[:1]]
    live: list[Statement] = []
    for binder in regular:
        if live and _is_script_reuse(binder, live[-1], name):
            continue
        live = [binder] if binder.is_certain else [*live, binder]
    return live


def _is_placeholder(binder: Statement) -> bool:
    match binder.node:
        case ast.Assign(value=ast.Constant(value=None)):
            return not binder.module.fillers.keys() & binder.binds.keys()
    return False


def _is_script_reuse(binder: Statement, earlier: Statement, name: str) -> bool:
    """As in `attention = attention(x)` after the definition, unlike `f = wrap(f)`."""
    if not (earlier.is_certain and (earlier.is_definition or earlier.is_import)):
        return False
    match binder.node:
        case ast.Assign(value=ast.Call(args=[ast.Name(id=wrapped), *_])) if wrapped == name:
            return False
        case ast.Assign(value=ast.Call()) | ast.For() | ast.With():
            return True
    return False


def _fillers(
    module: Module, name: str, binders: list[Statement], reader: tuple[Statement, bool] | None
) -> Iterator[Statement]:
    for filler in module.fillers.get(name, []):
        too_early = bool(binders) and filler.index < binders[0].index
        too_late = reader is not None and not reader[1] and filler.index >= reader[0].index
        unreached = filler.fallback and not any(binder.fallback for binder in binders)
        if not (too_early or too_late or unreached):
            yield filler
