"""The values to choose, and all that is known about each."""

import ast
import contextlib
import dataclasses
import inspect
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import torch

from census_worker.arguments import Argument, Arguments, Config, Python, Value, imported
from census_worker.fit.analysis import Analysis
from census_worker.fit.documents import configs_with, literal_for
from census_worker.fit.roles import ArrayRole, Role, array_role_of, role_of
from census_worker.fit.usage import Path, Sign, Usage
from census_worker.scan.evidence import Evidence, Passed, Site
from census_worker.signatures import parse
from census_worker.target import Target

REQUIRED = inspect.Parameter.empty
_MAX_NESTING = 3  # Of a path to a config that holds others.
_CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList)
_ALSO_OF_SETTINGS = {
    *("type", "float", "double", "half", "bfloat16", "to", "cuda", "cpu"),
    *("train", "eval", "compile"),
}
_ONLY_OF_ARRAYS = {
    *("shape", "size", "clone", "detach", "unsqueeze", "view", "reshape", "transpose", "matmul"),
}
_OF_MODULES = set(dir(torch.nn.Module))
_OF_INTEGERS = re.compile(r"[Dd]ict\[str, int\]")
# As a call's first argument, these mean something else than as a constructor's.
_MAY_BE_DATA = ("p", "c", "d", "r", "i", "batch", "frame", "frames", "patch")
_SIGNED_ROLES = {
    Sign.DIVISOR: Role.HEADS,
    Sign.ROOTED: Role.HEAD_WIDTH,
    Sign.COUNT: Role.DEPTH,
    Sign.DIVIDEND: Role.WIDTH,
}


@dataclass
class Slot:
    path: Path
    usage: Usage
    default: object = REQUIRED
    annotation: str = ""
    # What the repository itself passes: the names of those values, and the literals among them.
    site_names: list[str] = field(default_factory=list)
    literals: list[str] = field(default_factory=list)
    # For a config: the sections of a settings file that may be it.
    documents: list[str] = field(default_factory=list)
    declared: Value | None = None
    # The rule for one of the repository's modules, which has been fitted by itself.
    part: str = ""
    # What errors have suggested since.
    learned: list[Value] = field(default_factory=list)
    role: Role | None = None
    array_role: ArrayRole | None = None
    is_array: bool = False
    # For a config: by the expression that constructs it, its fields.
    fields: dict[str, dict[str, "Slot"]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def names(self) -> list[str]:
        return [self.name, *self.site_names, *self.usage.aliases]

    @property
    def is_read_as_a_module(self) -> bool:
        read = self.usage.fields.keys() - _ALSO_OF_SETTINGS
        return bool(read) and all(hasattr(torch.nn.Module, name) for name in self.usage.fields)

    @property
    def is_read_as_an_array(self) -> bool:
        read, called = self.usage.fields.keys(), self.usage.methods
        if self.role == Role.CONFIG or not all(hasattr(torch.Tensor, name) for name in read):
            return False
        # A module is moved and cast too.
        is_computed_with = not called.isdisjoint(read - _ALSO_OF_SETTINGS - _OF_MODULES)
        return bool(read & _ONLY_OF_ARRAYS or is_computed_with or self.has(Sign.MATRIX))

    def has(self, *signs: Sign) -> bool:
        return not self.usage.signs.isdisjoint(signs)

    def walk(self) -> Iterator["Slot"]:
        yield self
        for fields in self.fields.values():
            for slot in fields.values():
                yield from slot.walk()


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

    def add_field(self, owner: Path, name: str) -> bool:
        """For a field that running the code asked for. Returns whether that is news."""
        config = next((slot for slot in self.walk() if slot.path == owner), None)
        if config is None or not str(name).isidentifier():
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
        _assign_roles(fields)
        return True

    def add_section(self, name: str, field: str) -> bool:
        """For a config's field that has fields of its own. As `add_field`."""
        named = [s for s in self.walk() if s.name == name and s.path[2:] and not s.declared]
        return sum(self.add_field(slot.path, field) for slot in named if not slot.fields) > 0

    def add_keyword(self, name: str) -> bool:
        """For an argument that the constructor takes in its `**kwargs`, or in a dict. As `add_field`."""
        if not self._catch_all():
            spread = (s for s in self.init.values() if s.has(Sign.SPREAD) and not s.declared)
            return any(self.add_field(slot.path, name) for slot in spread)
        if name in self.init:
            return False
        self.init[name] = Slot(("init", name), Usage(), role=role_of(name))
        return True

    def add_keywords_in_use(self) -> bool:
        """Those that the constructor looks up with no fallback, and may take for granted."""
        if not (catch_all := self._catch_all()):
            return False
        looked_up = rf"\b{catch_all}(?:\.get\(|\.pop\(|\[)['\"](\w+)['\"][])]"
        return sum(map(self.add_keyword, re.findall(looked_up, self._analysis.source))) > 0

    def _catch_all(self) -> str:
        """The name of the constructor's `**kwargs`, if it has any."""
        parsed = [parse(inspect.unwrap(f)) for f in self._target.init_functions[:1]]
        return next((p[0].args.kwarg.arg for p in parsed if p and p[0].args.kwarg), "")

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
        _assign_roles(slots)
        for slot in slots.values():
            if part == "call":
                _classify_call_argument(slot, is_first=slot is next(iter(slots.values())))
            if not slot.is_array:
                self._add_fields(slot)
        return slots

    def _of_parameter(self, path: Path, parameter: inspect.Parameter) -> Slot:
        annotation = parameter.annotation
        if not isinstance(annotation, str):
            annotation = "" if annotation is REQUIRED else inspect.formatannotation(annotation)
        return Slot(path, self._analysis.usage[path], parameter.default, annotation.strip("'\""))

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
        if (slot.usage.fields and not is_layer) or slot.role == Role.CONFIG or overrides:
            names = filter(lambda name: not keyword.iskeyword(name), slot.usage.fields)
            slot.fields["Config"] = {name: self._field(slot.path, name) for name in names}
            is_whole = len(slot.path) == 2 and slot.role == Role.CONFIG
            slot.documents = configs_with(slot.usage.fields, self._document) if is_whole else []
        for fields in slot.fields.values():
            for name, value in overrides.items():
                fields.setdefault(name, self._field(slot.path, name)).declared = value
            _assign_roles(fields)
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
                    _assign_roles(slot.fields[maker])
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


def _own_role(slot: Slot) -> Role | None:
    named = next(filter(None, map(role_of, slot.names)), None)
    is_axis = slot.has(Sign.AXIS) and not slot.has(Sign.SIZE, Sign.DIVIDEND, Sign.ROOTED)
    is_set_as_flag = slot.literals and {"True", "False"}.issuperset(slot.literals)
    if slot.annotation == "bool" or isinstance(slot.default, bool) or is_set_as_flag:
        return Role.FLAG
    if is_axis and not any(role_of(alias) for alias in slot.usage.aliases if alias != slot.name):
        return None
    if named == Role.CONFIG and isinstance(slot.default, tuple | list) and slot.default:
        return None
    if slot.annotation == "int" and slot.default is REQUIRED and named in (Role.RATE, Role.CONFIG):
        return Role.WINDOW if slot.has(Sign.DIVISOR, Sign.SIZE) else None
    if named == Role.ZERO and "in_features" in slot.usage.aliases:
        return Role.WIDTH
    if named == Role.FLAG and slot.has(Sign.DIVISOR, Sign.SIZE):
        named = None
    if named in (Role.HIDDEN, Role.KEY_WIDTH, None) and slot.has(Sign.TIMES_HEADS):
        return Role.HEAD_WIDTH
    if named in (Role.KEY_WIDTH, Role.HEAD_WIDTH) and slot.has(Sign.DIVIDEND):
        return Role.WIDTH
    only_divides = slot.has(Sign.DIVISOR) and not (named == Role.WIDTH and slot.has(Sign.DIVIDEND))
    if role_of(slot.name) is None and only_divides and named != Role.REDUCTION:
        return Role.HEADS if not isinstance(slot.default, float) and named != Role.SCALE else named
    signed = next((role for sign, role in _SIGNED_ROLES.items() if slot.has(sign)), None)
    return named or signed or (Role.FLAG if slot.usage.signs == {Sign.TESTED} else None)


def _assign_roles(siblings: dict[str, Slot]) -> None:
    for slot in siblings.values():
        slot.role = _own_role(slot)
    lower = {slot.name.lower(): slot for slot in siblings.values()}
    for first, second in (("h", "w"), ("height", "width"), ("hh", "ww"), ("nx", "ny")):
        if first in lower and second in lower and not lower[first].has(Sign.TENSOR):
            lower[first].role, lower[second].role = Role.ROWS, Role.COLUMNS
    if "k_size" in lower and not lower.keys().isdisjoint(("q_size", "v_size")):
        lower["k_size"].role = Role.KEY_WIDTH
    roles = {slot.role for slot in siblings.values()}
    for slot in siblings.values():
        if slot.role == Role.HIDDEN:
            # A config has many sizes, and its hidden one is the model's if it has an inner one too.
            is_the_models = len(slot.path) > 2 and Role.INNER in roles and "d_model" not in lower
            slot.role = Role.INNER if Role.WIDTH in roles and not is_the_models else Role.WIDTH
        elif slot.role == Role.KEY_WIDTH:
            is_input = "query_dim" in lower or "in_features" in slot.usage.aliases
            slot.role = Role.HEAD_WIDTH if Role.HEADS in roles and not is_input else Role.WIDTH
        elif (
            slot.role == Role.HEAD_WIDTH and role_of(slot.name) is None and Role.WIDTH not in roles
        ):
            slot.role = Role.WIDTH


def _classify_call_argument(slot: Slot, is_first: bool) -> None:
    slot.array_role = array_role_of(slot.name) or (ArrayRole.MASK if slot.has(Sign.MASK) else None)
    if slot.array_role is None and not slot.has(Sign.SIZE):
        slot.array_role = next(filter(None, map(array_role_of, slot.site_names)), None)
    if slot.has(Sign.MATRIX) and slot.array_role not in (ArrayRole.ROTARY, ArrayRole.MASK):
        # Whatever its name says, it holds no lengths, ids or time steps.
        slot.array_role = ArrayRole.FEATURES
    if slot.array_role is None and ArrayRole.STEPS in map(array_role_of, slot.usage.aliases):
        slot.array_role = ArrayRole.STEPS
    if ArrayRole.ROTARY in map(array_role_of, slot.usage.item_names):
        slot.array_role = ArrayRole.ROTARY
    if slot.declared:
        slot.is_array = not isinstance(slot.declared, Python)
    elif slot.name.endswith("kwargs") or slot.annotation == "torch.Size":
        slot.is_array = False
    elif slot.has(Sign.TENSOR) or re.search("Tensor|ndarray", slot.annotation):
        slot.is_array = True
    elif (
        re.match(
            r"(Optional\[)?((int|float|bool|str)\b(?!\[)|([Tt]uple\[|[Ll]ist\[)+(int|str))",
            slot.annotation,
        )
        or slot.role in (Role.ROWS, Role.COLUMNS)
        or slot.has(Sign.COUNT, Sign.APPLIED, Sign.STRING)
    ):
        slot.is_array = False
    elif slot.array_role and not slot.has(Sign.SIZE):
        slot.is_array = slot.default is REQUIRED or slot.default is None
    else:
        is_no_flag = role_of(slot.name) == Role.FLAG and slot.has(Sign.TERM)
        is_input = is_first and (slot.name in _MAY_BE_DATA or slot.has(Sign.TERM))
        is_data = slot.has(Sign.OPERAND) or is_no_flag or is_input
        is_scalar = (
            role_of(slot.name) not in (None, Role.GRAPH) or slot.name.startswith(("n_", "num_"))
        ) and not is_data
        slot.is_array = not (is_scalar or slot.has(Sign.SIZE, Sign.TESTED, Sign.AXIS))
        slot.is_array &= slot.default is REQUIRED or slot.default is None
