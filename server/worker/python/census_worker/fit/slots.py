"""The slots of a constructor and of a call, with those of the configs among them."""

import ast
import contextlib
import dataclasses
import inspect
import keyword
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, EnumType
from typing import Any

import torch

from census_worker.arguments import Argument, Arguments, Config, Python, Value, imported
from census_worker.fit.analysis import Analysis
from census_worker.fit.classifying import assign_roles, classify_call_argument
from census_worker.fit.documents import configs_with, literal_for
from census_worker.fit.layouts import Layout
from census_worker.fit.roles import ArrayRole, Role, array_role_of, role_of
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.usage import Path, Sign, Usage
from census_worker.scan.evidence import Evidence, Passed, Site
from census_worker.signatures import parse
from census_worker.target import Target

_MAX_NESTING = 3  # Of a path to a config that holds others.
_CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList)
_OF_INTEGERS = re.compile(r"[Dd]ict\[str, int\]")


class Slots:
    def __init__(
        self, target: Target, analysis: Analysis, declared: Arguments, evidence: Evidence
    ) -> None:
        self._target, self._analysis, self._settings = target, analysis, evidence["settings"]
        self._document = evidence.get("document", {})
        self._config_classes = evidence.get("config_classes", {})
        own_sites, instance_sites = evidence["sites"], evidence["instance_sites"]
        self.init = self._of_signature("init", target.init, declared.init, own_sites)
        self.call = self._of_signature(
            "call", target.call, declared.call, instance_sites if target.is_class else own_sites
        )
        if "*" in self.init and issubclass(target.definition, _CONTAINERS):
            self.init["*"].annotation = "nn.ModuleList"
        self.arrays = [slot for slot in self.call.values() if slot.is_array]

    def walk(self) -> Iterator[Slot]:
        for slot in (*self.init.values(), *self.call.values()):
            yield from slot.walk()

    def as_declared(self, layout: Layout, keep_width: bool = False) -> Layout:
        """The other sizes follow from a declared width or number of heads."""
        sizes: dict[Role | None, int] = {}
        for slot in self.walk():
            if isinstance(slot.declared, Python) and slot.declared.text.isdigit():
                sizes.setdefault(slot.role, max(1, int(slot.declared.text)))
        if Role.WIDTH in sizes and not keep_width:
            layout = replace(layout.with_width(sizes[Role.WIDTH]), width=sizes[Role.WIDTH])
        layout = replace(layout, heads=sizes.get(Role.HEADS, layout.heads))
        if layout.width % layout.heads and not (keep_width or Role.WIDTH in sizes):
            layout = replace(layout, width=4 * layout.heads)
        return layout

    def add_field(self, owner: Path, name: str) -> bool:
        """For a field that running the code asked for. Returns whether that is news."""
        config = next((slot for slot in self.walk() if slot.path == owner), None)
        is_a_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if config is None or not is_a_name:
            return False
        if config.is_array and config.usage.members:
            # It holds a batch, and a layer further on reads more of it.
            is_news = name not in config.usage.members
            config.usage.members[name] = None
            return is_news
        fields = config.fields.setdefault("Config", {})
        if name in fields and fields[name].default is REQUIRED:
            return False
        self._analysis.usage[(*owner, name)].signs.add(Sign.REQUIRED)
        fields[name] = self._field(owner, name)
        assign_roles(fields)
        return True

    def add_section(self, name: str, field: str) -> bool:
        """For a config's field that has fields of its own. As `add_field`."""
        named = [s for s in self.walk() if s.name == name and not (s.is_array or s.declared)]
        return sum(self.add_field(slot.path, field) for slot in named if not slot.fields) > 0

    def add_keyword(self, name: str) -> bool:
        """For an argument that the constructor takes in its `**kwargs`, or in a dict. As `add_field`."""
        if not _catch_all(self._target.init_functions):
            spread = (s for s in self.init.values() if s.has(Sign.SPREAD) and not s.declared)
            return any(self.add_field(slot.path, name) for slot in spread)
        if name in self.init:
            return False
        self.init[name] = Slot(("init", name), Usage(), role=role_of(name))
        return True

    def add_keywords_in_use(self) -> bool:
        """Those that the constructor looks up with no fallback, and may take for granted."""
        if not (catch_all := _catch_all(self._target.init_functions)):
            return False
        looked_up = rf"\b{catch_all}(?:\.get\(|\.pop\(|\[)['\"](\w+)['\"][])]"
        return sum(map(self.add_keyword, re.findall(looked_up, self._analysis.source))) > 0

    def add_call_keyword(self, name: str) -> bool:
        """For an argument that the call takes in its `**kwargs`. As `add_field`."""
        if name in self.call or not _catch_all(self._target.call_functions):
            return False
        slot = self.call[name] = Slot(("call", name), Usage(), role=role_of(name))
        classify_call_argument(slot, is_first=len(self.call) == 1)
        self.arrays += [slot] if slot.is_array else []
        return True

    @property
    def takes_a_graph(self) -> bool:
        names = (n for s in self.arrays for n in (s.name, *s.usage.members, *s.usage.keys))
        return ArrayRole.EDGES in map(array_role_of, names)

    def _of_signature(
        self,
        part: str,
        parameters: dict[str, inspect.Parameter],
        declared: dict[str, Argument],
        sites: list[Site],
    ) -> dict[str, Slot]:
        slots = {}
        for position, (name, parameter) in enumerate(parameters.items()):
            slot = slots[name] = self._of_parameter((part, name), parameter)
            passed: list[Passed] = [
                s[key] for s in sites for key in (name, str(position)) if key in s
            ]
            slot.site_names = [name for value in passed for name in value["names"]]
            slot.literals = [value["literal"] for value in passed if value["literal"]]
            if part == "init" and slot.default is REQUIRED:
                settings = (self._setting((part, n)) for n in (*slot.site_names, name))
                slot.literals += filter(None, settings)
        for name, argument in declared.items():
            slots.setdefault(name, Slot((part, name), Usage())).declared = argument.value
        assign_roles(slots)
        for slot in slots.values():
            if part == "call":
                classify_call_argument(slot, is_first=slot is next(iter(slots.values())))
            if not slot.is_array:
                self._add_fields(slot)
        return slots

    def _of_parameter(self, path: Path, parameter: inspect.Parameter) -> Slot:
        annotation = parameter.annotation
        if not isinstance(annotation, str):
            annotation = "" if annotation is REQUIRED else inspect.formatannotation(annotation)
        slot = Slot(path, self._analysis.usage[path], parameter.default, annotation.strip("'\""))
        if isinstance(listed := self._target.namespace.get(slot.annotation), EnumType):
            slot.usage.choices += (f"{slot.annotation}.{name}" for name in listed.__members__)
        return slot

    def _field(self, owner: Path, name: str) -> Slot:
        path = (*owner, name)
        usage = self._analysis.usage[path]
        slot = Slot(path, usage, REQUIRED if Sign.REQUIRED in usage.signs else None)
        slot.literals = list(filter(None, [self._setting(path)]))
        self._add_fields(slot)
        return slot

    def _setting(self, path: Path) -> str | None:
        return self._settings.get(path[-1]) or literal_for(path, self._document)

    def _add_fields(self, slot: Slot) -> None:
        overrides = _declared_fields(slot.declared)
        if slot.declared and not overrides:
            return
        for expression, cls in self._classes_for(slot):
            slot.fields[expression] = self._fields_of(cls, expression, slot.path)
        is_layer = slot.has(Sign.APPLIED, Sign.FACTORY) or "Tensor" in slot.annotation
        is_layer |= slot.is_read_as_a_module
        is_spread = slot.has(Sign.SPREAD) and slot.default is REQUIRED
        if (
            (slot.usage.fields and not is_layer)
            or slot.role == Role.CONFIG
            or overrides
            or is_spread
        ):
            names = filter(lambda name: not keyword.iskeyword(name), slot.usage.fields)
            slot.fields["Config"] = {name: self._field(slot.path, name) for name in names}
            is_settings = slot.role == Role.CONFIG or len(slot.usage.fields) > 1
            is_whole = len(slot.path) == 2 and is_settings
            slot.documents = configs_with(slot.usage.fields, self._document) if is_whole else []
        for fields in slot.fields.values():
            for name, value in overrides.items():
                fields.setdefault(name, self._field(slot.path, name)).declared = value
            assign_roles(fields)
            for item in fields.values() if _OF_INTEGERS.match(slot.annotation) else ():
                # Its key may sound like a flag's name, as "training" does.
                item.role = None if item.role == Role.FLAG else item.role
                item.annotation = "int"

    def _fields_of(self, cls: Any, expression: str, path: Path) -> dict[str, Slot]:
        fields = {
            p.name: self._of_parameter((*path, p.name), p)
            for p in inspect.signature(cls).parameters.values()
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        nested = [slot for slot in fields.values() if role_of(slot.name) == Role.CONFIG]
        # One that holds others, as for a text and a vision model, makes them at their real size.
        with contextlib.suppress(Exception):
            default = cls() if nested and len(path) <= _MAX_NESTING else None
            for slot in nested:
                inner = type(getattr(default, slot.name, None))
                if role_of(inner.__name__) == Role.CONFIG and inner is not Config:
                    maker = f"type({expression}().{slot.name})"
                    slot.fields[maker] = self._fields_of(inner, maker, slot.path)
                    slot.default = inner
                    assign_roles(slot.fields[maker])
        return fields

    def _classes_for(self, slot: Slot) -> Iterator[tuple[str, Any]]:
        """The one that the code names, or else those of its file that have the right fields."""
        named = getattr(self._target.definition, "config_class", None)
        names = re.findall(r"[\w.]+", slot.annotation)
        if slot.role == Role.CONFIG:
            names += [
                getattr(named, "__name__", ""),
                _from_a_library(named),
                type(slot.default).__name__,
            ]
        likely = self._config_classes.get(slot.name, []) if len(slot.path) == 2 else []
        for name in dict.fromkeys(filter(None, (*names, *likely))):
            try:
                cls = eval(name, dict(self._target.namespace))
                is_own = slot.default is REQUIRED and cls.__module__.startswith("submitted_")
                is_config = (
                    dataclasses.is_dataclass(cls) or role_of(name) == Role.CONFIG or cls is named
                )
                is_plain = isinstance(cls, type) and not issubclass(cls, Enum)
                if is_plain and (is_config or is_own) and not slot.has(Sign.FACTORY):
                    inspect.signature(cls)
                    yield name, cls
                    if name in names:
                        return
            except Exception:
                continue


def _catch_all(versions: list[Callable[..., Any]]) -> str:
    """The name of a method's `**kwargs`, if it has any."""
    parsed = [parse(inspect.unwrap(function)) for function in versions[:1]]
    return next((p[0].args.kwarg.arg for p in parsed if p and p[0].args.kwarg), "")


def _from_a_library(cls: object) -> str:
    """An expression for a library's class, which a subclass's file need not import."""
    if not isinstance(cls, type) or cls.__module__.startswith("submitted_"):
        return ""
    return imported(cls.__module__, cls.__name__)


def _declared_fields(value: Value | None) -> dict[str, Value]:
    """A declared `Config(a=1)` fixes those fields, and leaves the others to the fit."""
    if not (isinstance(value, Python) and value.text.startswith("Config(")):
        return {}
    call = ast.parse(value.text, mode="eval").body
    keywords = getattr(call, "keywords", [])
    return {item.arg: Python(ast.unparse(item.value)) for item in keywords if item.arg}
