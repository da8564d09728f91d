"""Answers a ScanRequest."""

import ast
import contextlib
import difflib
import gc
import hashlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from census_worker import text
from census_worker.host import Host, Json
from census_worker.scan import artifacts
from census_worker.scan.aliases import Aliases
from census_worker.scan.axis_order import is_sequence_first
from census_worker.scan.closure import Closures
from census_worker.scan.definitions import defined_in_text, definition_of, is_computation
from census_worker.scan.documents import Documents
from census_worker.scan.evidence import Evidence, Witnesses
from census_worker.scan.inert import essence_sha
from census_worker.scan.module import Module, Statement
from census_worker.scan.names import Names
from census_worker.scan.outline import symbols_in, why_unreadable
from census_worker.scan.owners import Owners, has_examples
from census_worker.scan.parts import Parts
from census_worker.scan.repository import Repository
from census_worker.scan.uses import Import, Use, uses_of

_MAX_DEFINITION = 20_000
_MAX_HELPERS = 50
_MODULE_CLASS = re.compile(r"class.*Module\b")
# Every expression sees these, whatever the file means by them.
_GIVEN = ("Config", "previous", "rebuilt")


def scan(request: Json, host: Host) -> Json:
    """Sends each implementation that it finds, and returns the ScanSummary."""
    # Syntax trees are many objects and no garbage.
    gc.disable()
    sys.setrecursionlimit(5000)
    unknown: list[Json] = []
    omissions: list[Json] = []
    outlines: list[Json] = []
    missing, defined = dict.fromkeys(request["names"]), set[str]()
    for index, message in enumerate(request["repositories"]):
        scanner = _Scanner(message, request, host)
        for implementation in scanner.implementations():
            missing.pop(implementation["symbol"], None)
            missing.pop(implementation["census"], None)
            host.send({"found": implementation | {"repository_index": index}})
        for declaration in scanner.unmet():
            name, path = declaration["symbol"], declaration["path"]
            missing.pop(name, None)
            unknown.append(
                {"name": name, "path": path, "suggestions": _near(name, scanner.defined())}
            )
        omissions += ({"repository": message["name"]} | one for one in scanner.omissions())
        if message["coverage"] != "COVERAGE_UNSPECIFIED":
            outlines += ({"repository_index": index} | one for one in scanner.outlines())
        if missing:
            defined |= scanner.defined()
        del scanner
        gc.collect()
    unknown += ({"name": name, "suggestions": _near(name, defined)} for name in missing)
    return {"unknown_names": unknown, "omissions": omissions, "outlines": outlines}


def _near(name: str, defined: set[str]) -> list[str]:
    spellings = {known.lower(): known for known in sorted(defined)}
    close = difflib.get_close_matches(name.lower(), spellings, n=5, cutoff=0.7)
    longer = sorted((known for known in spellings if name.lower() in known), key=len)
    return [spellings[known] for known in dict.fromkeys([*close, *longer])][:5]


class _Scanner:
    def __init__(self, message: Json, request: Json, host: Host) -> None:
        hashes = {file["path"]: file["sha256"] for file in message["files"]}
        self._repository = Repository(message["name"], hashes, host.read_file)
        self._searched = sorted(f["path"] for f in message["files"] if not f["import_only"])
        self._uncommitted = {file["path"] for file in message["files"] if file["uncommitted"]}
        self._names = Names(self._repository)
        documents = Documents(self._repository)
        self._closures = Closures(self._names, documents)
        sources = sorted(filter(_is_source, hashes))
        self._witnesses = Witnesses(self._names, sources, documents)
        self._parts = Parts(self._names, sources)
        self._owners = Owners(self._names, self._closures, self._witnesses, self._parts)
        self._share = self._searched[request["share"] :: max(request["share_count"], 1)]
        self._wanted: list[str] = request["names"]
        self._aliases = Aliases(request)
        self._take_all: bool = request["all"]
        self._without_evidence: bool = request["without_evidence"]
        self._declarations: list[Json] = message["declarations"]
        # Only a diff asks for one, and only a diff needs its essence.
        self._is_lone = len(self._declarations) == 1 and not self._take_all
        self._declarations_by_path = defaultdict(list)
        for declaration in self._declarations:
            self._declarations_by_path[declaration["path"]].append(declaration)
        self._met: set[int] = set()
        # By path, why each could not be searched.
        self._unreadable: dict[str, str] = {}
        self._outlined: list[str] = []

    def implementations(self) -> Iterator[Json]:
        for path in self._share:
            declared = self._declarations_by_path[""] + self._declarations_by_path[path]
            data = self._repository.data(path)
            in_company = _is_source(path) and len(self._searched) > 1 and not artifacts.is_zip(data)
            # An empty __init__.py is no mistake, also where it is all that is left.
            is_searchable = in_company or (path.endswith("__init__.py") and not data)
            if artifact := None if is_searchable else artifacts.identify(data):
                declared = [d for d in declared if d["path"]]
                found = self._archive(path, artifact, declared)
            else:
                found = self._in_source(path, declared)
                if reason := why_unreadable(path, data):
                    self._unreadable[path] = reason
                elif _is_source(path):
                    self._outlined.append(path)
            for implementation in found:
                yield from self._as_declared(implementation | {"path": path}, declared)

    def omissions(self) -> list[Json]:
        return [{"path": path, "reason": reason} for path, reason in self._unreadable.items()]

    def outlines(self) -> Iterator[Json]:
        for path in self._outlined:
            yield {"path": path, "symbols": symbols_in(self._repository, path)}

    def unmet(self) -> list[Json]:
        elsewhere = set(self._searched) - set(self._share)
        own = (d for d in self._declarations if d["path"] not in elsewhere)
        return [d for d in own if id(d) not in self._met]

    def defined(self) -> set[str]:
        texts = (self._repository.data(path) for path in self._searched if _is_source(path))
        pattern = rb"(?m)^(?:[ \t]*+\")?(?:class|def) +(\w+)"
        return {name.decode() for data in texts for name in re.findall(pattern, data)}

    def _as_declared(self, implementation: Json, declared: list[Json]) -> Iterator[Json]:
        symbol = implementation["symbol"]
        matching = [d for d in declared if d["symbol"] == symbol]
        self._met.update(map(id, matching))
        # One that names this file wins over one that names none.
        for declaration in [d for d in matching if d["path"]] or matching:
            census = declaration["census"] or self._aliases.census_of(symbol)
            yield implementation | {"census": census, "declaration": declaration}
        if not matching:
            yield implementation | {"census": self._aliases.census_of(symbol)}

    def _archive(self, path: str, artifact: artifacts.Artifact, declared: list[Json]) -> list[Json]:
        symbols = [d["symbol"] for d in declared]
        if not symbols and (self._wanted or self._aliases or self._take_all):
            symbols = self._wanted if len(self._wanted) == 1 else [PurePosixPath(path).stem]
        found: Json = {
            "form": artifact.form,
            "code_sha": artifact.code_sha,
            "files": self._files([path]),
            "imports": artifact.imports,
        }
        if artifact.problem:
            found["failure"] = {"stage": "STAGE_PARSE", "message": artifact.problem}
        return [found | {"symbol": symbol} for symbol in dict.fromkeys(symbols)]

    def _in_source(self, path: str, declared: list[Json]) -> list[Json]:
        named = [*self._wanted, *self._aliases.spellings, *(d["symbol"] for d in declared)]
        wanted = list(dict.fromkeys(named))
        data = self._repository.data(path)
        may_take_more = self._take_all or self._aliases.may_match_in(data)
        if not may_take_more and not _may_define(data, wanted):
            return []
        module = self._repository.module(path)
        found = {}
        for name in dict.fromkeys([*wanted, *filter(self._takes_if_computing, module.binders)]):
            try:
                definition = definition_of(module, name)
                if definition and (name in wanted or is_computation(self._names, *definition)):
                    own = [d for d in declared if d["symbol"] == name]
                    found[name] = self._implementation(name, *definition, own)
            except RecursionError:
                error = SyntaxError("the code is nested too deeply")
                found[name] = _invalid(module, name, error, module.text)
        for error, cell in module.errors:
            for name, offset in defined_in_text(cell).items():
                is_module = self._takes_if_computing(name) and _MODULE_CLASS.match(cell, offset)
                if name not in found and (name in wanted or is_module):
                    found[name] = _invalid(module, name, error, cell)
        return list(found.values())

    def _takes_if_computing(self, name: str) -> bool:
        return self._take_all or self._aliases.has_pattern_for(name)

    def _implementation(
        self, symbol: str, statement: Statement, node: ast.stmt, declared: list[Json]
    ) -> Json:
        fitted = {declaration["skip_fit"] for declaration in declared} != {True}
        fitted &= not self._without_evidence
        evidence, witnesses = Evidence(sites=[], instance_sites=[], settings={}), set[str]()
        if fitted:
            evidence, witnesses = self._witnesses.about(statement, symbol)
        # A later version gets the earlier one's arguments, so it needs parts also without a fit.
        parts = self._parts.add_to(evidence, statement)
        closure = self._closures.of(statement, symbol, list(_read_by(declared)), parts)
        if company := fitted and self._owners.of(statement):
            evidence["company"] = company
            witnesses.update(company["files"])
        # It also has to know the same config classes, or their defaults would seem to be gone.
        has_evidence = fitted or "config_classes" in evidence
        may_run = self._is_lone or not self._without_evidence
        callers = self._witnesses.callers(statement, symbol) if may_run else []
        helpers = [other.text for other in closure.statements if other.is_definition]
        lines = statement.module.lines[node.lineno - 1 : node.end_lineno]
        return {
            "symbol": symbol,
            "line": node.lineno,
            "definition": "".join(lines)[:_MAX_DEFINITION],
            "helpers": [] if self._without_evidence else _excerpts(closure.statements, statement),
            "form": "FORM_CLASS" if isinstance(node, ast.ClassDef) else "FORM_FUNCTION",
            "code_sha": closure.code_sha,
            "essence_sha": essence_sha(closure.statements) if self._is_lone and declared else "",
            "files": self._files([*closure.plan["modules"], *closure.documents]),
            "plan": json.dumps(closure.plan, separators=(",", ":")),
            "has_parts": closure.has_parts,
            "evidence": json.dumps(evidence if has_evidence else {}, separators=(",", ":")),
            "witnesses": [file["sha256"] for file in self._files(sorted(witnesses))],
            "imports": closure.imports,
            "has_examples": bool(company) and has_examples(statement, evidence["company"]),
            "is_sequence_first": may_run
            and is_sequence_first("".join(lines), [caller.text for caller in callers], helpers),
        }

    def _files(self, paths: list[str]) -> list[Json]:
        hashes = self._repository.hashes
        return [
            {"path": path, "sha256": hashes[path], "uncommitted": path in self._uncommitted}
            for path in paths
            if path in hashes
        ]


def _excerpts(statements: list[Statement], own: Statement) -> list[Json]:
    """Of the other classes and functions. One that there is no room for has no text."""
    helpers = [other for other in statements if other.is_definition and other is not own]
    excerpts, room = [], _MAX_DEFINITION
    for helper in helpers[:_MAX_HELPERS]:
        shown = helper.text if len(helper.text) <= room else ""
        room -= len(shown)
        excerpts.append({"path": helper.module.path, "line": helper.node.lineno, "text": shown})
    return excerpts


def _read_by(message: object) -> Iterator[Use]:
    """The names that the Python expressions anywhere in a message read."""
    if isinstance(message, list):
        yield from (use for item in message for use in _read_by(item))
    elif isinstance(message, dict):
        yield from _read_by(list(message.values()))
        # An expression that doesn't parse is reported when it is evaluated.
        with contextlib.suppress(SyntaxError, ValueError):
            if isinstance(expression := message.get("python"), str):
                tree = ast.parse(expression.strip(), mode="eval").body
                reads = [*uses_of(tree).reads, *_imported_by(tree)]
                yield from (replace(use, deferred=True) for use in reads if use.root not in _GIVEN)


def _imported_by(expression: ast.expr) -> Iterator[Use]:
    """`__import__('layers').Norm` names what the file itself doesn't import."""
    for node in ast.walk(expression):
        match node:
            case ast.Attribute(ast.Call(ast.Name("__import__"), [ast.Constant(str(module))]), name):
                yield Use(Import(module, name), (), deferred=True)


def _is_source(path: str) -> bool:
    return path.lower().endswith(".py") or text.is_notebook(path)


def _may_define(data: bytes, names: list[str]) -> bool:
    """A quick look that saves parsing most files."""
    defined = set(re.findall(rb"(?:class|def)[\s\\]+(?=(\w+))", data)) if names else set()
    return any(not name.isascii() or name.encode() in defined for name in names)


def _invalid(module: Module, symbol: str, error: SyntaxError, source: str) -> Json:
    location = {"path": module.path, "line": error.lineno or 1, "text": (error.text or "").strip()}
    return {
        "symbol": symbol,
        "code_sha": hashlib.sha256(source.encode(errors="replace")).hexdigest(),
        "failure": {
            "stage": "STAGE_PARSE",
            "exception": type(error).__name__,
            "message": f"this is not valid Python 3: {error.msg}",
            "location": location,
        },
    }
