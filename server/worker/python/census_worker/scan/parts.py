"""The repository's classes that a constructor may want as its arguments, as a wrapper wants a model.

Such a class is a *part*. It is loaded beside the definition, and is no part of its code.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from os.path import commonprefix
from pathlib import PurePosixPath

import torch

from census_worker.fit.roles import Role, role_of, snake
from census_worker.scan.definitions import is_computation
from census_worker.scan.evidence import Evidence, Part, Wanted, nearest_first
from census_worker.scan.module import Module, Statement
from census_worker.scan.names import Names
from census_worker.scan.uses import Import, Use, bound_names, dotted, last_name

_MAX_FILES = 100
_MAX_CANDIDATES = 3  # Each takes a fit of its own.
_MAX_NESTING = 3  # A stack, around a block, around a layer, around its attention.
_HELPER_LEVELS = 2  # Branches, and then one branch.
_WHOLE_MODEL = re.compile(r"(.*_)?(net|network|model|vit|backbone|encoder|decoder|teacher|student)")
# A function or one of torch's layers does for these.
_PLAIN_CALLABLE = re.compile(r"f|(.*_)?(fn|func|function)\d?")
_KEEPS_ITS_MODULES = re.compile(r"ModuleList|deepcopy|c")
_NO_PARTS = (Role.CONFIG, Role.NORM, Role.ACTIVATION)
_CONFIG_CLASS = re.compile(r"[A-Z]\w*(Config|Cfg|Args|Params|Settings)|Config")
_VAGUE_WORDS = {"layer", "layers", "module", "class", "cls", "type"}
_OF_EVERY_MODULE = {*dir(torch.nn.Module), "training"}


@dataclass
class _Need:
    """What a class does with one required argument of its constructor."""

    name: str
    position: int
    annotation: ast.expr | None
    attributes: set[str] = field(default_factory=set)
    # Those that it is called with.
    keywords: set[str] = field(default_factory=set)
    # The classes that it is asserted to be an instance of.
    asserted: list[ast.expr] = field(default_factory=list)
    is_called: bool = False
    # It is called with more than one argument, as attention is.
    takes_several: bool = False
    has_a_method_called: bool = False
    # It is a list of modules.
    is_list: bool = False

    @property
    def may_be_a_module(self) -> bool:
        is_plain = _PLAIN_CALLABLE.fullmatch(self.name) and not self.attributes
        if role_of(self.name) in _NO_PARTS or is_plain:
            return False
        if self.annotation and not re.search(
            r"Module|Callable|Any|^[Ll]ist$", ast.unparse(self.annotation)
        ):
            return False
        return self.is_called or self.has_a_method_called or self.is_a_model or self.is_list

    @property
    def is_a_model(self) -> bool:
        return bool(_WHOLE_MODEL.fullmatch(self.name)) and role_of(self.name) is None


class Parts:
    def __init__(self, names: Names, paths: list[str]) -> None:
        self._names, self._repository, self._paths = names, names.repository, paths
        self._members = cache(self._members_of)

    def add_to(self, evidence: Evidence, definition: Statement) -> list[Use]:
        """Returns what the expressions for its parts and configs read."""
        uses: list[Use] = []
        if wanted := self._wanted_by([definition], uses):
            evidence["wanted"] = wanted
        for name in _configs_of(self._lineage(definition)):
            own = [(cls, Use(cls, (), deferred=True)) for cls in self._config_classes(definition)]
            if classes := dict([*self._required_configs(name, definition), *own]):
                evidence.setdefault("config_classes", {})[name] = list(classes)
                uses += classes.values()
        return uses

    def _required_configs(self, name: str, definition: Statement) -> Iterator[tuple[str, Use]]:
        """Those that it or a base tests the argument for, as `_spelling` gives them."""
        for owner in self._ancestry(definition):
            for node in ast.walk(owner.node):
                match node:
                    case ast.Call(ast.Name("isinstance"), [ast.Name(tested), cls]) if (
                        tested == name
                    ):
                        for found in self._any_classes_named(dotted(cls), owner):
                            yield from filter(None, [self._spelling(found, definition)])

    def _config_classes(self, definition: Statement) -> list[str]:
        """Those of its file that have most of what it reads, and then the closest name."""
        lineage = self._lineage(definition)
        read = {name for cls in lineage[:1] for name in _config_fields_in(cls)}
        # A class may say which it takes, as in `config: BertConfig`.
        stated = [_stated_config(item) for cls in lineage for item in cls.body]
        ranks = {}
        for name in filter(_CONFIG_CLASS.fullmatch, definition.module.binders):
            for cls in self._any_classes_named([name], definition):
                known = len(read & self._members(cls))
                if name in stated or 2 * known > len(read):
                    order = stated.index(name) if name in stated else len(stated)
                    shared = len(commonprefix([name, _name_of(definition)]))
                    ranks[name] = order, -known, -shared
        return sorted(ranks, key=ranks.__getitem__)[:2]

    def _wanted_by(self, owners: list[Statement], uses: list[Use]) -> dict[str, Wanted]:
        found = {}
        for need in _needs_of(self._lineage(owners[-1])) if len(owners) <= _MAX_NESTING else ():
            annotated = list(self._annotated(need, owners[-1]))
            is_open = need.may_be_a_module and not annotated
            passed = self._passed(need, owners[-1]) if is_open else []
            classes = self._likely(need, owners, passed) if is_open else annotated
            parts = []
            for cls in [cls for cls in classes if cls not in owners][:_MAX_CANDIDATES]:
                if spelling := self._spelling(cls, owners[0]):
                    uses.append(spelling[1])
                    inner = self._wanted_by([*owners, cls], uses)
                    parts.append(Part(expression=spelling[0], wanted=inner))
            if parts:
                is_certain = bool(annotated or need.attributes or need.is_a_model) or (
                    (need.takes_several or need.is_list) and bool(passed)
                )
                found[need.name] = Wanted(parts=parts, is_certain=is_certain, is_list=need.is_list)
        return found

    def _annotated(self, need: _Need, owner: Statement) -> Iterator[Statement]:
        stated = [need.annotation] if need.annotation else need.asserted
        for written in re.findall(r"(?:\w+\.)*[A-Z]\w*", " ".join(map(ast.unparse, stated))):
            *modules, name = written.split(".")
            if role_of(name) != Role.CONFIG and name != "Tensor":
                yield from self._classes_named([*modules, name], owner)

    def _likely(
        self, need: _Need, owners: list[Statement], passed: list[Statement]
    ) -> list[Statement]:
        """The classes that have what the code reads and some tie to it, the closest tie first."""
        home = owners[-1].module
        files = nearest_first(self._paths, home.path)[:_MAX_FILES]
        exported = list(self._exported_beside(home)) if need.is_a_model else []
        words = set(snake(need.name).split("_")) - _VAGUE_WORDS
        named = [cls for cls in self._classes_in(home) if words & _words_of(cls)]
        wanted = [name.encode() for name in need.attributes]
        others = [
            cls
            for path in (files if wanted else [])
            if all(name in self._repository.data(path) for name in wanted)
            for cls in self._classes_in(self._repository.module(path))
        ]
        named.sort(key=lambda cls: -len(words & _words_of(cls)))
        classes = dict.fromkeys([*passed, *named, *exported, *others])
        suitable = [cls for cls in classes if need.attributes <= self._members(cls)]
        return sorted(suitable, key=lambda cls: len(need.keywords - self._members(cls)))

    def _passed(self, need: _Need, owner: Statement) -> list[Statement]:
        files = nearest_first(self._paths, owner.module.path)[:_MAX_FILES]
        return [cls for path in files for cls in self._passed_in(path, need, owner)]

    def _passed_in(self, path: str, need: _Need, owner: Statement) -> Iterator[Statement]:
        """The classes that this file passes for the argument, or passes an instance of."""
        symbol = _name_of(owner)
        if f"{symbol}(".encode() not in self._repository.data(path):
            return
        module = self._repository.module(path)
        for caller in module.statements:
            for call in ast.walk(caller.node):
                if not (isinstance(call, ast.Call) and dotted(call.func)[-1:] == [symbol]):
                    continue
                values = [k.value for k in call.keywords if k.arg == need.name]
                if owner in self._classes_named(dotted(call.func), caller):
                    for value in values or call.args[need.position : need.position + 1]:
                        for name in _makers_of(value, module):
                            yield from self._classes_named(name, caller)

    def _exported_beside(self, module: Module) -> Iterator[Statement]:
        package = self._repository.module(str(PurePosixPath(module.path).with_name("__init__.py")))
        for statement in package.statements[:_MAX_FILES]:
            for name in statement.binds if statement.is_import else ():
                yield from self._classes_named([name], statement)

    def _classes_in(self, module: Module) -> list[Statement]:
        return list(filter(self._is_module_class, module.statements))

    def _classes_named(self, name: list[str], reader: Statement) -> list[Statement]:
        return list(filter(self._is_module_class, self._any_classes_named(name, reader)))

    def _any_classes_named(self, name: list[str], reader: Statement) -> list[Statement]:
        if not name:
            return []
        use = Use(name[0], tuple(name[1:]), deferred=True, registers=True)
        statements = self._names.resolve(use, reader).statements
        return [statement for statement in statements if isinstance(statement.node, ast.ClassDef)]

    def _is_module_class(self, statement: Statement) -> bool:
        node = statement.node
        return isinstance(node, ast.ClassDef) and is_computation(self._names, statement, node)

    def _ancestry(self, cls: Statement) -> list[Statement]:
        """The class, and then its bases in the repository."""
        found = [cls]
        for heir in found:
            for base in getattr(heir.node, "bases", []):
                found += [c for c in self._any_classes_named(dotted(base), heir) if c not in found]
        return found

    def _lineage(self, cls: Statement) -> list[ast.ClassDef]:
        return [c.node for c in self._ancestry(cls) if isinstance(c.node, ast.ClassDef)]

    def _members_of(self, cls: Statement) -> set[str]:
        """Its attributes, its methods and their parameters."""
        members = set()
        for node in (node for base in self._lineage(cls) for node in ast.walk(base)):
            match node:
                case (
                    ast.Attribute(value=ast.Name(id="self"), attr=name)
                    | ast.FunctionDef(name=name)
                    | ast.arg(arg=name)
                ):
                    members.add(name)
                case ast.ClassDef(body=body):
                    members.update(name for item in body for name in bound_names(item))
        return members

    def _spelling(self, cls: Statement, reader: Statement) -> tuple[str, Use] | None:
        """An expression for the class that plain Python can evaluate in the reader's file."""
        name = _name_of(cls)
        if self._any_classes_named([name], reader) == [cls]:
            return name, Use(name, (), deferred=True)
        steps = cls.module.path.removesuffix(".py").removesuffix("/__init__").split("/")
        for start in range(len(steps)):
            module = ".".join(steps[start:])
            is_importable = all(step.isidentifier() for step in steps[start:])
            is_top = "/".join([*steps[:start], "__init__.py"]) not in self._repository.hashes
            is_inside = "/".join([*steps[: start + 1], "__init__.py"]) in self._repository.hashes
            if not (is_importable and is_top and (is_inside or start == len(steps) - 1)):
                continue
            if self._names.link(reader.module, module) == cls.module.path:
                expression = ".".join([f"__import__({module!r})", *steps[start + 1 :], name])
                return expression, Use(Import(module, name), (), deferred=True)
        return None


def _name_of(cls: Statement) -> str:
    return str(getattr(cls.node, "name", ""))


def _words_of(cls: Statement) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", _name_of(cls))}


def _configs_of(lineage: list[ast.ClassDef]) -> list[str]:
    """The constructor's required configs that have no annotation."""
    methods = (node for cls in lineage for node in cls.body if isinstance(node, ast.FunctionDef))
    given = next((method.args for method in methods if method.name == "__init__"), None)
    required = given.args[1 : len(given.args) - len(given.defaults)] if given else []
    return [a.arg for a in required if role_of(a.arg) == Role.CONFIG and not a.annotation]


def _config_fields_in(cls: ast.ClassDef) -> Iterator[str]:
    for node in ast.walk(cls):
        if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
            yield from [node.attr] if role_of(owner[-1]) == Role.CONFIG else ()


def _stated_config(item: ast.stmt) -> str:
    match item:
        case (
            ast.AnnAssign(target=ast.Name(id=name), annotation=ast.Name(id=cls), value=None)
            | ast.Assign(targets=[ast.Name(id=name)], value=ast.Name(id=cls))
        ) if name.startswith("config"):
            return cls
    return ""


def _makers_of(value: ast.expr, module: Module, hops: int = 2) -> Iterator[list[str]]:
    """The names of what may have made a value or its items, through so many variables."""
    inner: list[ast.expr] = []
    match value:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            inner = items
        case ast.ListComp(elt=item):
            inner = [item]
        case ast.IfExp():
            inner = [value.orelse, value.body]
        case ast.Call(func=callee, args=[item]) if _KEEPS_ITS_MODULES.fullmatch(last_name(callee)):
            inner = [item]
        case ast.Call(func=callee):
            inner = [callee]
        case _ if name := dotted(value):
            yield name
            inner, hops = list(_assigned_to(name, module)) if hops else [], hops - 1
    for node in inner:
        yield from _makers_of(node, module, hops)


def _assigned_to(variable: list[str], module: Module) -> Iterator[ast.expr]:
    for node in (node for top in module.body for node in ast.walk(top)) if variable else ():
        if isinstance(node, ast.Assign) and dotted(node.targets[0]) == variable:
            yield node.value


def _needs_of(lineage: list[ast.ClassDef]) -> Iterator[_Need]:
    methods = [node for cls in lineage for node in cls.body if isinstance(node, ast.FunctionDef)]
    constructor = next((method for method in methods if method.name == "__init__"), None)
    if constructor is None:
        return
    given = constructor.args
    keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    required = given.args[1 : len(given.args) - len(given.defaults)]
    required += [arg for arg, default in keywords if default is None]
    needs = [_Need(arg.arg, position, arg.annotation) for position, arg in enumerate(required)]
    holders: dict[tuple[str, ...], _Need] = {
        (need.name,): need for need in needs if role_of(need.name) not in _NO_PARTS
    }
    # A base's constructor mostly has the same names for what is passed on to it.
    constructors = (method for method in methods if method.name == "__init__")
    for node in (node for method in constructors for node in ast.walk(method)) if holders else ():
        if isinstance(node, ast.Assign) and (need := holders.get(tuple(dotted(node.value)))):
            holders[tuple(dotted(node.targets[0]))] = need
    for method, call in itertools.product(methods, ast.walk(constructor)) if holders else ():
        if isinstance(call, ast.Call) and dotted(call.func) == ["self", method.name]:
            for parameter, value in zip(method.args.args[1:], call.args, strict=False):
                if need := holders.get(tuple(dotted(value))):
                    holders.setdefault((parameter.arg,), need)
    # Those that it calls in turn mostly have the same names for what they are handed.
    constructing = {"__init__"}
    for _ in range(_HELPER_LEVELS):
        nodes = (node for m in methods if m.name in constructing for node in ast.walk(m))
        calls = [dotted(node.func) for node in nodes if isinstance(node, ast.Call)]
        constructing |= {call[1] for call in calls if call[:-1] == ["self"]}
    for method in methods if holders else ():
        for node in ast.walk(method):
            _observe(node, holders, is_constructor=method.name in constructing)
    yield from needs


def _observe(node: ast.AST, holders: dict[tuple[str, ...], _Need], is_constructor: bool) -> None:
    def held_by(value: ast.expr) -> _Need | None:
        name = tuple(dotted(value))
        return holders.get(name) if name and (is_constructor or name[0] == "self") else None

    match node:
        case ast.Attribute(value=owner, attr=name, ctx=ast.Load()) if need := held_by(owner):
            need.attributes |= {name} - _OF_EVERY_MODULE
        case ast.Assert(ast.Call(ast.Name("isinstance"), [value, cls])) if need := held_by(value):
            need.asserted.append(cls)
        case ast.Call(func=ast.Attribute(attr="ModuleList"), args=[x]) if need := held_by(x):
            need.is_list = True
        case ast.Call(func=callee) if need := held_by(callee):
            need.is_called = True
            need.takes_several |= len(node.args) + len(node.keywords) > 1
            need.keywords |= {keyword.arg for keyword in node.keywords if keyword.arg}
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if need := held_by(owner):
            need.has_a_method_called |= not any(hasattr(t, name) for t in (str, dict, list))
