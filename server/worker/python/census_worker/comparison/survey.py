"""What an implementation offers its callers, and the values that one set of arguments gives it."""

import ast
import contextlib
import dataclasses
import inspect
import math
import operator
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import Enum, EnumType
from functools import cached_property

from census_worker.arguments import DEFAULT, Argument, Arguments, Python, arrays_in, describe
from census_worker.comparison import rates
from census_worker.comparison.configs import read_config
from census_worker.comparison.probes import Call, Probe, fitted
from census_worker.comparison.statements import Statement, word_of
from census_worker.fit import layouts
from census_worker.fit.analysis import Analysis, is_submitted
from census_worker.fit.layouts import Layout
from census_worker.fit.roles import Role, array_role_of, role_of
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.fit.usage import Sign, Usage
from census_worker.scan.evidence import Evidence
from census_worker.signatures import parse
from census_worker.target import Target
from census_worker.variations import axes_of, main_of

NO_EVIDENCE = Evidence(sites=[], instance_sites=[], settings={})
# Stands for a value that is no literal.
OPAQUE = object()
_MAX_CHOICES = 12
_COMPARISONS: dict[type, Callable[[float, float], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_MAY_TEST = {ast.Compare, ast.Call, ast.Subscript, ast.MatchValue}
_NOT_METHODS = {"forward", "extra_repr", "train", "eval", "to", "state_dict", "load_state_dict"}


class Survey:
    def __init__(
        self, target: Target, statements: list[Statement], evidence: Evidence, given: Arguments
    ) -> None:
        self.target, self.statements = target, statements
        # Of the file that defines it.
        self.path = target.namespace.get("__census_path__")
        self.analysis = Analysis(target)
        self.slots = Slots(target, self.analysis, Arguments(), evidence)
        self._given, self._wanted = given, evidence.get("wanted", {})
        self._keywords = list(self._read_from_kwargs())
        for slot in self._keywords:
            (self.slots.init if slot.path[0] == "init" else self.slots.call)[slot.name] = slot
        for slot in (*self.slots.init.values(), *self.slots.call.values()):
            self._add_given_fields(slot)
        for slot in self.slots.call.values():
            # By its name it would be a flag, as it is in a constructor.
            is_bias = slot.name.endswith("bias") and "bool" not in slot.annotation
            slot.is_array |= is_bias and slot.default is None

    def settings(self) -> Iterator[Slot]:
        """The arguments that hold no arrays, with a config's fields in its place."""
        for slot in (*self.slots.init.values(), *self.slots.call.values()):
            passed = _part(self._given, slot).get(slot.name)
            holds_arrays = passed is not None and not isinstance(passed.value, Python)
            is_scalar = isinstance(value_of(slot, self._given), int | float | str)
            if slot.name != "*" and not holds_arrays and (is_scalar or not slot.is_array):
                yield from self._with_fields(slot)

    def further_widths(self) -> list[Slot]:
        """The first is the input's. The others only got its value for their names."""
        return [slot for slot in self.settings() if slot.role == Role.WIDTH][1:]

    @cached_property
    def methods(self) -> list[str]:
        """The public ones that the submitted code defines, and its properties."""
        if not self.target.is_class:
            return []
        cls = self.target.definition
        names = dict.fromkeys(name for base in cls.__mro__ for name in vars(base))
        public = (name for name in names if name[0] != "_" and name not in _NOT_METHODS)
        members = ((name, inspect.getattr_static(cls, name)) for name in public)
        return [
            name
            for name, member in members
            if is_submitted(getattr(member, "fget", None) or getattr(member, "__func__", member))
        ]

    @cached_property
    def words(self) -> set[str]:
        """The names and strings in the functions' bodies."""
        return {word for statement in self.statements for word in statement.words}

    @cached_property
    def side_results(self) -> dict[str, list[Statement]]:
        """The public attributes that only its callers read, with the statements that set each."""
        classes = {cls.__name__ for cls in getattr(self.target.definition, "__mro__", ())}
        stored, read = defaultdict(list), set()
        for statement in (s for s in self.statements if not s.is_inert):
            for node in (node for node in statement.nodes if type(node) is ast.Attribute):
                if type(node.ctx) is not ast.Store:
                    read.add(node.attr)
                elif statement.owner in classes and word_of(node.value) == "self":
                    stored[node.attr].append(statement)
        return {name: own for name, own in stored.items() if name[0] != "_" and name not in read}

    def feature_of_attribute(self, name: str) -> str:
        """To read one that the constructor doesn't set may raise."""
        is_there = any(s.function == "__init__" for s in self.side_results[name])
        return f"{'attribute' if is_there else 'later attribute'}.{name}"

    def constants(self) -> Iterator[object]:
        """What the names in the code stand for in its files and classes, and its helpers' defaults."""
        paths = {statement.path for statement in self.statements}
        modules = (
            vars(m) for name, m in list(sys.modules.items()) if name.startswith("submitted_")
        )
        scopes: list[Mapping[str, object]] = [
            m for m in modules if m.get("__census_path__") in paths
        ]
        for value in [value for scope in scopes for value in scope.values()]:
            if type(value) is type and value.__module__.startswith("submitted_"):
                scopes.append(vars(value))
        for name, value in (item for scope in scopes for item in scope.items()):
            if name in self.words:
                yield value
                if inspect.isfunction(value) and name != "__init__" and is_submitted(value):
                    yield from (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())

    def choices(self, slot: Slot) -> list[str]:
        """The values that the code singles out for an option, as Python."""
        listed = re.findall(r"Literal\[(.*?)\]", slot.annotation)
        found = [
            *(choice for name in slot.names for choice in self._compared.get(name, [])),
            *slot.usage.choices,
            *(repr(word) for text in listed for word in re.findall(r"['\"](.*?)['\"]", text)),
            *(literal for literal in slot.literals if literal[0] in "'\""),
        ]
        if slot.has(Sign.FACTORY) and slot.name in self._wanted:
            # The fit took one of the repository's classes, which may ignore what another reads.
            found += (part["expression"] for part in self._wanted[slot.name]["parts"])
        if isinstance(slot.default, Enum):
            found += (f"{type(member).__name__}.{member.name}" for member in type(slot.default))
        return list(dict.fromkeys(found))[:_MAX_CHOICES]

    def across_thresholds(self, slot: Slot, value: object) -> list[str]:
        """For each number that the option is compared with, a value with the other answer."""
        if isinstance(value, bool) or not isinstance(value, int | float):
            return []
        found: list[float] = [0] if slot.has(Sign.TESTED) and value else []
        for statement in (
            s for s in self.statements if not (s.is_inert or s.words.isdisjoint(slot.names))
        ):
            for node in statement.nodes:
                match node:
                    case ast.Compare(left=left, ops=[test], comparators=[right]) if (
                        _name_of(left) in slot.names
                    ):
                        found += _across(value, test, right)
        return [repr(type(value)(n) if n == int(n) else n) for n in dict.fromkeys(found)][:3]

    def features(self) -> list[str]:
        found = [f"{part}.{name}" for part, names in self._signatures() for name in names]
        found += (f"method.{name}" for name in self.methods)
        found += (".".join(slot.path) for slot in self._keywords)
        found += map(self.feature_of_attribute, self.side_results)
        found += rates.features(self._given)
        for slot in self.settings():
            values = [*self.choices(slot), describe(slot.default)]
            found += (need for text in values for need in needs_of(slot, text))
            found += [takes_several(slot)] if slot.has(Sign.SEQUENCE) else []
        return list(dict.fromkeys(found))

    def defaults(self) -> dict[str, str]:
        found = {
            f"{part}.{name}": describe(parameter.default)
            for part, parameters in self._signatures()
            for name, parameter in parameters.items()
            if parameter.default is not REQUIRED
        }
        is_private = getattr(self.target.definition, "__name__", "").startswith("_")
        for part, parameters in () if is_private else self._signatures():
            positional = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
            if len(positional) > 1:
                found[f"{part}.()"] = ", ".join(positional)
        for slot in self.slots.walk():
            # The fields of a `Config` are ours, and so are their defaults.
            for constructor in slot.fields.keys() - {"Config"}:
                for field in slot.fields[constructor].values():
                    default = self._default_of(constructor, field)
                    if default is not REQUIRED:
                        found[".".join(field.path)] = describe(default)
            # The stand-in was given the repository's settings, which the base then holds fast.
            is_passed = read_config(rule_of(slot, self._given) or "")[0] == "Config"
            for field in slot.fields.get("Config", {}).values() if is_passed else ():
                if field.literals and not re.fullmatch(r"\d+", field.literals[0]):
                    found[".".join(field.path)] = field.literals[0]
            for name, default in self._defaults_behind_stand_in(slot):
                found[".".join((*slot.path, name))] = describe(default)
        return found

    def _defaults_behind_stand_in(self, slot: Slot) -> Iterator[tuple[str, object]]:
        """Ours is passed in place of a class that is named `Config` too, or takes no arguments."""
        names = [*re.findall(r"\w+", slot.annotation), type(slot.default).__name__]
        name = next((n for n in names if n == "Config" or slot.fields.get(n) == {}), "")
        cls = self.target.namespace.get(name)
        if "Config" not in slot.fields or not isinstance(cls, type):
            return
        for name, value in vars(cls).items():
            if name[0] != "_" and isinstance(value, int | float | str | tuple | list | None):
                yield name, value
        with contextlib.suppress(ValueError, TypeError):
            for name, parameter in inspect.signature(cls).parameters.items():
                field = Slot((*slot.path, name), Usage(), parameter.default)
                if (default := self._default_of("Config", field)) is not REQUIRED:
                    yield name, default

    def _default_of(self, constructor: str, field: Slot) -> object:
        """A dataclass's signature hides what a factory makes."""
        cls = self.target.namespace.get(constructor)
        for own in dataclasses.fields(cls) if cls and dataclasses.is_dataclass(cls) else ():
            if own.name == field.name and own.default_factory is not dataclasses.MISSING:
                with contextlib.suppress(Exception):
                    return own.default_factory()
        return field.default

    def _signatures(self) -> Iterator[tuple[str, dict[str, inspect.Parameter]]]:
        yield "init", self.target.init
        yield "call", self.target.call
        for name in self.methods:
            yield name, self.target.for_method(name).call

    def _read_from_kwargs(self) -> Iterator[Slot]:
        """The arguments that no signature has, as in `kwargs.get("mask")`."""
        for part, functions, own in (
            ("init", self.target.init_functions, self.target.init),
            ("call", self.target.call_functions, self.target.call),
        ):
            parsed = parse(inspect.unwrap(functions[0])) if functions else None
            if not (parsed and parsed[0].args.kwarg and is_submitted(functions[0])):
                continue
            for name, default in _keys_read(parsed[0], parsed[0].args.kwarg.arg):
                if name not in own and name.isidentifier():
                    slot = Slot((part, name), Usage(), default, role=role_of(name))
                    if part == "call" and default is None and slot.role != Role.FLAG:
                        slot.array_role = array_role_of(name)
                        slot.is_array = slot.array_role is not None
                    yield slot

    def _add_given_fields(self, slot: Slot) -> None:
        """The fit learns of some fields only by running the code."""
        constructor, keywords = read_config(rule_of(slot, self._given) or "")
        if constructor == "Config":
            for name in keywords.keys() - slot.fields.get("Config", {}).keys():
                self.slots.add_field(slot.path, name)
            slot.fields["Config"] = dict(sorted(slot.fields.get("Config", {}).items()))
        for field in slot.fields.get(constructor, {}).values():
            self._add_given_fields(field)

    def _with_fields(self, slot: Slot) -> Iterator[Slot]:
        constructor, _ = read_config(rule_of(slot, self._given) or "")
        if constructor not in slot.fields:
            yield slot
        elif slot.path[0] == "init":
            for field in slot.fields[constructor].values():
                if field.name in self.words or constructor == "Config":
                    yield from self._with_fields(field)

    @cached_property
    def _compared(self) -> dict[str, list[str]]:
        """By name, the strings that anything of that name is tested for, in any function."""
        found: dict[str, list[str]] = defaultdict(list)
        for statement in self.statements:
            for node in (node for node in statement.nodes if type(node) in _MAY_TEST):
                for subject, others in self._tests(node, statement):
                    found[_name_of(subject)] += (repr(s) for o in others for s in self._strings(o))
        return found

    def _tests(
        self, node: ast.AST, statement: Statement
    ) -> Iterator[tuple[ast.AST, list[ast.expr]]]:
        match node:
            case ast.Compare(left=left, comparators=[right]):
                yield from ((left, [right]), (right, [left]))
            case ast.Call(func=ast.Attribute(attr="startswith" | "endswith", value=owner)):
                yield owner, node.args
            case ast.Subscript(value=table, slice=key) if not isinstance(key, ast.Constant):
                yield key, [table]
            case ast.Call(func=ast.Name(id=name), args=[value]) if isinstance(
                self.target.namespace.get(name), EnumType
            ):
                yield value, [ast.Constant(member.value) for member in self.target.namespace[name]]
            case ast.MatchValue(value=value) if statement.parent:
                yield statement.parent.header[0], [value]

    def _strings(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Constant(value=str(text)):
                return [text]
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return [text for item in items for text in self._strings(item)]
            case ast.Dict(keys=keys):
                return [text for key in keys if key for text in self._strings(key)]
            case ast.Name(id=name) if type(table := self.target.namespace.get(name)) in (
                dict,
                tuple,
                list,
                set,
            ):
                return sorted(key for key in table or () if isinstance(key, str))
        return []


def _keys_read(function: ast.FunctionDef, table: str) -> Iterator[tuple[str, object]]:
    """Each with its default, or None where that is no literal."""
    for node in ast.walk(function):
        match node:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id=owner), attr="get" | "pop"),
                args=[ast.Constant(value=str(name)), *rest],
            ) if owner == table:
                yield name, rest[0].value if rest and isinstance(rest[0], ast.Constant) else None
            case ast.Compare(
                left=ast.Constant(value=str(name)), ops=[ast.In()], comparators=[ast.Name(id=owner)]
            ) if owner == table:
                yield name, None


def _across(value: float, test: ast.cmpop, other: ast.expr) -> list[float]:
    try:
        limit = ast.literal_eval(other)
    except (ValueError, TypeError):
        return []
    compare = _COMPARISONS.get(type(test))
    if compare is None or type(limit) not in (int, float) or not math.isfinite(limit):
        return []
    near = (limit, limit + 1, limit - 1)
    return [n for n in near if compare(n, limit) != compare(value, limit)][:1]


def _name_of(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Attribute(attr="lower" | "upper" | "strip", value=owner)):
            return _name_of(owner)
    return word_of(node) if isinstance(node, ast.Name | ast.Attribute) else ""


def _part(arguments: Arguments, slot: Slot) -> dict[str, Argument]:
    return arguments.init if slot.path[0] == "init" else arguments.call


def rule_of(slot: Slot, arguments: Arguments) -> str | None:
    """What is passed for it, in terms of the sizes. None if nothing is, or an array."""
    item = _part(arguments, slot).get(slot.path[1])
    if item is None or item.origin == DEFAULT or not isinstance(item.value, Python):
        return None
    rule: str | None = item.value.rule or item.value.text
    for name in slot.path[2:]:
        rule = read_config(rule or "")[1].get(name)
    return rule


def value_of(slot: Slot, arguments: Arguments) -> object:
    """The literal that is passed for it, or its default."""
    rule = rule_of(slot, arguments)
    if rule is None:
        return slot.default
    try:
        return eval(rule, {"__builtins__": {}}, dict(arguments.sizes))
    except Exception:
        return OPAQUE


def needs_of(slot: Slot, text: str) -> tuple[str, ...]:
    feature = ".".join(slot.path)
    return (feature, f"{feature}={text}") if text[:1] in ("'", '"') else (feature,)


def takes_several(slot: Slot) -> str:
    """The feature of an option whose items the code reads."""
    return f"{'.'.join(slot.path)}=(…)"


def setting(slot: Slot, value: str | Argument, name: str = "") -> Probe:
    """The probe that passes this value, or rule, for the slot."""
    item = fitted(value) if isinstance(value, str) else value
    key, text = ".".join(slot.path[1:]), getattr(item.value, "text", "")
    probe = Probe(name or f"{key}={text}", needs=needs_of(slot, text))
    if slot.path[0] == "init":
        return replace(probe, init={key: item})
    return replace(probe, calls=(Call(arguments={key: item}),))


def is_rate(slot: Slot, value: object) -> bool:
    """Whether it is like a dropout rate, which does nothing at 0."""
    return slot.role == Role.RATE and rates.may_be_one(slot.name, value)


def layout_of(arguments: Arguments) -> Layout:
    """The layout that the rules of the arguments come from."""
    if not any(arrays_in(arguments.call)):
        return replace(layouts.TOKENS, **arguments.sizes)  # type: ignore[arg-type]
    main = main_of(arguments)
    if main.rule and arguments.sizes:
        return Layout(tuple(axes_of(main)), dtype=main.dtype, **arguments.sizes)  # type: ignore[arg-type]
    return next(layouts.reading(main), layouts.TOKENS)
