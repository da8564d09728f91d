"""What the rest of a repository says about a definition's arguments."""

import ast
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from pathlib import PurePosixPath
from typing import NotRequired, TypedDict

from census_worker.fit.roles import snake
from census_worker.plan import Plan
from census_worker.scan.documents import Document, Documents
from census_worker.scan.module import Module, Statement
from census_worker.scan.names import Names
from census_worker.scan.uses import Use, dotted

_MAX_SITES = 6
_MAX_LITERAL, _MAX_FIELD = 200, 500
_MAX_SETTINGS_FILES = 30
# An index of every call costs about as much as searching the files for so many names.
_SEARCHES_BEFORE_INDEX = 20
_CALLED = re.compile(rb"\b(\w++)\(")
_HOLDS_SETTINGS = re.compile(
    rb"add_argument\(|class \w*(Config|Cfg|Args|Settings|Params|Options)|(config|cfg|args|opt)\.\w++ *+= |"
    rb"namedtuple\("
)


class Passed(TypedDict):
    """One argument at one call site."""

    names: list[str]
    # Its value as Python, if that is a literal.
    literal: str | None


# Keyed by keyword, or by position as a string.
type Site = dict[str, Passed]


class Part(TypedDict):
    """One of the repository's classes, as an argument. See parts.py."""

    expression: str
    wanted: dict[str, "Wanted"]


class Wanted(TypedDict):
    # Likeliest first.
    parts: list[Part]
    # Whether the code asks more of the argument than that it can be called.
    is_certain: bool
    # Whether it takes a list of them.
    is_list: NotRequired[bool]


class Evidence(TypedDict):
    # Where it is constructed or, as a function, called.
    sites: list[Site]
    # Where an instance of it is called.
    instance_sites: list[Site]
    # Literals that configuration classes and argument parsers give to the fields that it reads.
    settings: dict[str, str]
    # By the name of the constructor's argument.
    wanted: NotRequired[dict[str, Wanted]]
    # Likewise, the names of the classes that a config without an annotation may have.
    config_classes: NotRequired[dict[str, list[str]]]
    # The settings file that has most to do with it.
    document: NotRequired[Document]
    company: NotRequired["Company"]


class Owner(TypedDict):
    """See owners.py."""

    path: str
    symbol: str
    evidence: Evidence
    owners: list["Owner"]


class Company(TypedDict):
    # Likeliest first.
    owners: list[Owner]
    # Loads the definition together with them.
    plan: Plan
    # By path, the hash of each file of that plan.
    files: dict[str, str]


class Witnesses:
    def __init__(self, names: Names, paths: list[str], documents: Documents) -> None:
        self._names, self._documents = names, documents
        self._repository = names.repository
        self._paths = paths
        self._searches = 0
        self._calls: dict[str, dict[str, list[tuple[Statement, ast.AST, ast.Call]]]] = {}
        self._settings: dict[str, dict[str, str]] = {}
        self._holds_settings = cache(
            lambda path: bool(_HOLDS_SETTINGS.search(names.repository.data(path)))
        )
        self._sites = cache(self._find_sites)
        self._nearest = lru_cache(1)(lambda origin: nearest_first(paths, origin))

    def about(self, definition: Statement, symbol: str) -> tuple[Evidence, set[str]]:
        """Also the paths of the files that it comes from."""
        evidence, paths = Evidence(sites=[], instance_sites=[], settings={}), set()
        for caller, scope, call in self._sites(definition, symbol):
            evidence["sites"].append(_describe(call, scope, caller.module.body))
            evidence["instance_sites"] += _instance_sites(caller.node, call)
            paths.add(caller.module.path)
        del evidence["instance_sites"][_MAX_SITES:]
        passed = {
            n for site in evidence["sites"] for value in site.values() for n in value["names"]
        }
        evidence["settings"], holders = self._settings_for(definition, passed)
        # A caller may import it by way of any package above either file.
        ends = (*paths, definition.module.path) if evidence["sites"] else ()
        paths |= {str(up / "__init__.py") for end in ends for up in PurePosixPath(end).parents}
        documents = nearest_first(self._documents.paths, definition.module.path)
        text = " ".join((definition.text, *passed))
        if found := self._documents.likeliest(documents[:_MAX_SETTINGS_FILES], text):
            path, evidence["document"] = found
            holders.add(path)
        return evidence, paths | holders

    def callers(self, definition: Statement, symbol: str) -> list[Statement]:
        """Those that construct or call it, and those that do so with them in the same file."""
        direct = dict.fromkeys(caller for caller, _, _ in self._sites(definition, symbol))
        outer = (
            site[0]
            for caller in direct
            for site in self._calls_in(caller.module.path).get(getattr(caller.node, "name", ""), [])
        )
        return list(direct | dict.fromkeys(outer))

    def _find_sites(
        self, definition: Statement, symbol: str
    ) -> list[tuple[Statement, ast.AST, ast.Call]]:
        paths = nearest_first(self._callers_of(symbol), definition.module.path)[:40]
        calls = (site for path in paths for site in self._calls_in(path).get(symbol, []))
        own = (site for site in calls if self._means(site[0], site[2], definition))
        return list(itertools.islice(own, _MAX_SITES))

    def _callers_of(self, symbol: str) -> list[str]:
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INDEX:
            return self._callers.get(symbol.encode(), [])
        call = symbol.encode() + b"("
        near = (path for path in self._paths if call in self._repository.data(path))
        return [p for p in near if symbol.encode() in _CALLED.findall(self._repository.data(p))]

    @cached_property
    def _callers(self) -> dict[bytes, list[str]]:
        callers = defaultdict(list)
        for path in self._paths:
            for name in set(_CALLED.findall(self._repository.data(path))):
                callers[name].append(path)
        return callers

    def _means(self, caller: Statement, call: ast.Call, definition: Statement) -> bool:
        name, *attributes = dotted(call.func)
        use = Use(name, tuple(attributes), deferred=True, registers=True)
        return definition in self._names.resolve(use, caller).statements

    def _calls_in(self, path: str) -> dict[str, list[tuple[Statement, ast.AST, ast.Call]]]:
        if path not in self._calls:
            calls = self._calls[path] = defaultdict(list)
            for statement in self._repository.module(path).statements:
                node = statement.node
                for scope in node.body if isinstance(node, ast.ClassDef) else [node]:
                    for call in ast.walk(scope):
                        if isinstance(call, ast.Call) and (callee := dotted(call.func)):
                            calls[callee[-1]].append((statement, scope, call))
        return self._calls[path]

    def _settings_for(
        self, definition: Statement, passed: set[str]
    ) -> tuple[dict[str, str], set[str]]:
        wanted = {*_fields_read(definition.node), *_required_by(definition.node), *passed}
        settings: dict[str, str] = {}
        paths = set()
        if wanted:
            files = filter(self._holds_settings, self._nearest(definition.module.path))
            for path in itertools.islice(files, _MAX_SETTINGS_FILES):
                if more := self._settings_among(wanted - settings.keys(), path):
                    settings |= more
                    paths.add(path)
        return dict(sorted((_table_for(definition) | settings).items())), paths

    def _settings_among(self, wanted: set[str], path: str) -> dict[str, str]:
        if path not in self._settings:
            # A flag has dashes where its field has underscores, and a class has capitals.
            data = self._repository.data(path).translate(None, b"-_").lower()
            words = (name.replace("_", "").lower() for name in wanted)
            if not any(not word.isascii() or word.encode() in data for word in words):
                return {}
            self._settings[path] = dict(_settings_in(self._repository.module(path)))
        return {name: value for name, value in self._settings[path].items() if name in wanted}


def nearest_first(paths: list[str], origin: str) -> list[str]:
    home = origin.split("/")

    def distance(path: str) -> tuple[int, str]:
        pairs = enumerate(zip(path.split("/"), home, strict=False))
        return -next((i for i, (a, b) in pairs if a != b), len(home)), path

    return sorted(paths, key=distance)


def _literal(node: ast.expr | None, most_characters: int = _MAX_LITERAL) -> str | None:
    if node is None:
        return None
    try:
        text = repr(ast.literal_eval(node))
    except (ValueError, TypeError, RecursionError):
        return None
    return text if len(text) <= most_characters else None


def _constants_in(nodes: Iterable[ast.AST]) -> dict[str, ast.expr | None]:
    """The value of each variable, or None where that may change. An empty list is there to be filled."""
    stores = Counter[str]()
    values: dict[str, ast.expr | None] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            stores[node.id] += 1
        elif isinstance(node, ast.Assign) and _literal(node.value) not in ("[]", "{}"):
            values[getattr(node.targets[0], "id", "")] = node.value
    return {name: values.get(name) if count == 1 else None for name, count in stores.items()}


def _describe(call: ast.Call, scope: ast.AST, top_level: Iterable[ast.stmt] = ()) -> Site:
    outside = (s for s in top_level if not isinstance(s, ast.FunctionDef | ast.ClassDef))
    defaults = _constants_in(node for statement in outside for node in ast.walk(statement))
    if isinstance(scope, ast.FunctionDef):
        parameters = reversed([arg.arg for arg in scope.args.args])
        defaults |= _constants_in(ast.walk(scope))
        defaults |= itertools.zip_longest(parameters, reversed(scope.args.defaults))
    passed = {str(position): value for position, value in enumerate(call.args)}
    passed |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    site: Site = {}
    for key, value in passed.items():
        names = _names_in(value)
        literal = _literal(value) or _literal(defaults.get(getattr(value, "id", "")))
        site[key] = Passed(names=names, literal=literal)
    return site


def _names_in(value: ast.expr) -> list[str]:
    match value:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return [name]
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return [name]
        case ast.Subscript(value=inner) | ast.Call(func=ast.Name(id="int"), args=[inner]):
            return _names_in(inner)
        case ast.Call(args=[inner]) if _names_in(inner) == ["x"]:
            return ["x"]
    return []


def _instance_sites(owner: ast.stmt, construction: ast.Call) -> Iterator[Site]:
    nodes = list(ast.walk(owner))
    holders = [
        dotted(node.targets[0])
        for node in nodes
        if isinstance(node, ast.Assign) and node.value is construction
    ]
    for node in nodes:
        if isinstance(node, ast.Call) and dotted(node.func) in filter(None, holders):
            yield _describe(node, node)


def _required_by(definition: ast.stmt) -> list[str]:
    """The constructor's arguments without a default."""
    methods = (
        node for node in getattr(definition, "body", []) if isinstance(node, ast.FunctionDef)
    )
    given = next((method.args for method in methods if method.name == "__init__"), None)
    return [a.arg for a in given.args[1 : len(given.args) - len(given.defaults)]] if given else []


def _fields_read(definition: ast.stmt, by_key_only: bool = False) -> Iterator[str]:
    constructors = (n for n in ast.walk(definition) if getattr(n, "name", "") == "__init__")
    parameters = {n.arg for f in constructors for n in ast.walk(f) if isinstance(n, ast.arg)}
    parameters.discard("self")
    for node in ast.walk(definition):
        match node:
            case (
                ast.Attribute(value=owner, attr=name)
                | ast.Subscript(value=owner, slice=ast.Constant(value=str(name)))
            ):
                is_wanted = isinstance(node, ast.Subscript) or not by_key_only
                if is_wanted and parameters.intersection(dotted(owner)):
                    yield name


def _table_for(definition: Statement) -> dict[str, str]:
    """The first dict in its file with every key that it looks up, as for one variant of a model."""
    keys = set(_fields_read(definition.node, by_key_only=True))
    tables = (s for s in definition.module.body if isinstance(s, ast.Assign | ast.AnnAssign))
    for node in (node for table in tables if len(keys) > 1 for node in ast.walk(table)):
        items: dict[object, ast.expr] = {}
        if isinstance(node, ast.Dict):
            items = dict(
                zip((getattr(k, "value", None) for k in node.keys), node.values, strict=True)
            )
        elif isinstance(node, ast.Call) and dotted(node.func) == ["dict"]:
            items = {keyword.arg: keyword.value for keyword in node.keywords}
        if keys <= items.keys():
            return {key: literal for key in keys if (literal := _literal(items[key]))}
    return {}


def _settings_in(module: Module) -> Iterator[tuple[str, str]]:
    for statement in module.body:
        yield from _records_at(statement)
        is_config = bool(_HOLDS_SETTINGS.match(f"class {getattr(statement, 'name', '')}".encode()))
        for node in ast.walk(statement):
            for name, value in _settings_at(node, is_config):
                if literal := _literal(value):
                    yield name, literal


def _records_at(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """`BEST = Genotype(normal=[...])` is a value for any argument that is named `genotype`."""
    match statement:
        case ast.Assign(value=ast.Call(ast.Name(maker), [], [_, _, *_] as keywords)):
            fields = {item.arg: _literal(item.value, _MAX_FIELD) for item in keywords}
            if all(fields) and all(fields.values()):
                yield snake(maker), f"Config({', '.join(f'{k}={v}' for k, v in fields.items())})"


def _settings_at(node: ast.AST, in_config_class: bool) -> Iterator[tuple[str, ast.expr | None]]:
    match node:
        case ast.Call(func=ast.Attribute(attr="add_argument"), args=[*_, ast.Constant(str(flag))]):
            options = {keyword.arg: keyword.value for keyword in node.keywords}
            switch = {"'store_true'": False, "'store_false'": True}.get(
                _literal(options.get("action")) or ""
            )
            default = options.get("default", None if switch is None else ast.Constant(switch))
            yield flag.lstrip("-").replace("-", "_"), default
        case ast.Assign(targets=[ast.Attribute(value=owner, attr=name)]):
            if in_config_class or dotted(owner) != ["self"]:
                yield name, node.value
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            if in_config_class:
                yield name, node.value
        case ast.arguments() if in_config_class:
            names = reversed([arg.arg for arg in node.args])
            yield from zip(names, reversed(node.defaults), strict=False)
