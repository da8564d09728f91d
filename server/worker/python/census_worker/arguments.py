"""Arguments as in arguments.proto, and how they are passed."""

import ast
import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import torch

from census_worker.fit.roles import Role, role_of
from census_worker.host import Json

type Sizes = Mapping[str, int]

DECLARED, FITTED, DEFAULT = "ORIGIN_DECLARED", "ORIGIN_FITTED", "ORIGIN_DEFAULT"
_PACKING = "lambda *arrays:"


@dataclass(frozen=True)
class Python:
    text: str
    rule: str = ""


@dataclass(frozen=True)
class Array:
    shape: tuple[int, ...]
    dtype: str
    rule: str = ""


@dataclass(frozen=True)
class Tuple:
    items: tuple["Value", ...]

    @property
    def packing(self) -> Python | None:
        """The function that makes the value out of the other items. See `packed`."""
        first = self.items[0] if self.items else None
        is_packed = isinstance(first, Python) and (first.text or first.rule).startswith(_PACKING)
        return first if is_packed and isinstance(first, Python) else None

    @property
    def packed_rule(self) -> str:
        """The one that `packed` was given. Empty for a plain tuple."""
        whole = self.packing.rule or self.packing.text if self.packing else ""
        return whole.removeprefix(_PACKING).strip()


type Value = Python | Array | Tuple


@dataclass(frozen=True)
class Argument:
    value: Value
    origin: str
    # The code's own, as Python.
    default: str = ""


@dataclass(frozen=True)
class Arguments:
    init: dict[str, Argument] = field(default_factory=dict)
    call: dict[str, Argument] = field(default_factory=dict)
    sizes: Sizes = field(default_factory=dict)

    @staticmethod
    def from_json(message: Json) -> "Arguments":
        init, call = (named_from_json(message.get(part, [])) for part in ("init", "call"))
        return Arguments(init, call, message.get("sizes", {}))

    def to_json(self) -> Json:
        init, call = named_to_json(self.init), named_to_json(self.call)
        return {"init": init, "call": call, "sizes": dict(self.sizes)}

    def resized(self, sizes: Sizes) -> "Arguments":
        """With every rule applied to other sizes."""

        def resize(part: dict[str, Argument]) -> dict[str, Argument]:
            return {name: replace(item, value=at(item.value, sizes)) for name, item in part.items()}

        return Arguments(resize(self.init), resize(self.call), sizes)


def named_from_json(items: list[Json]) -> dict[str, Argument]:
    return {
        item["name"]: Argument(
            _value_from_json(item["value"]),
            item["origin"] if item.get("origin") in (FITTED, DEFAULT) else DECLARED,
            item.get("default_value", ""),
        )
        for item in items
    }


def named_to_json(named: Mapping[str, Argument]) -> list[Json]:
    return [
        {
            "name": name,
            "origin": item.origin,
            "value": _value_to_json(item.value),
            "default_value": item.default,
        }
        for name, item in named.items()
    ]


class Config(dict[str, Any]):
    """Settings that are read as attributes or as items."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the config has no field {name!r}", name=name, obj=self)
        return self[name]

    def __missing__(self, name: str) -> Any:
        raise MissingItemError(name, self)

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


class MissingItemError(KeyError):
    def __init__(self, name: str, config: Config) -> None:
        super().__init__(name)
        self.name, self.obj = name, config


def with_dropout(config: Any, rate: float) -> Any:
    """A copy of a config, in which each dropout rate of zero is `rate`."""
    config = copy.copy(config)
    fields = config if isinstance(config, dict) else getattr(config, "__dict__", {})
    for name, value in fields.items():
        if isinstance(value, dict):
            fields[name] = with_dropout(value, rate)
        elif role_of(str(name)) == Role.RATE and type(value) in (int, float) and value == 0:
            fields[name] = rate
    return config


def by_rule(rule: str) -> Python:
    """Its text follows once there are sizes. See `at`."""
    return Python("", rule)


def packed(rule: str, arrays: Sequence[Array]) -> Tuple:
    """A value that holds inputs, such as a dict of them. The rule names them `arrays[0]` and so on."""
    return Tuple((Python("", f"{_PACKING} {rule}"), *arrays))


def imported(module: str, name: str) -> str:
    """An expression for something of an installed module."""
    return ".".join([f"__import__({module!r})", *module.split(".")[1:], name])


def arrays_in(values: Mapping[str, Argument] | Value) -> Iterator[Array]:
    match values:
        case Array():
            yield values
        case Tuple():
            yield from (array for item in values.items for array in arrays_in(item))
        case Mapping():
            yield from (array for item in values.values() for array in arrays_in(item.value))


def at(value: Value, sizes: Sizes) -> Value:
    """The value that its rule gives at these sizes."""
    match value:
        case Tuple():
            return Tuple(tuple(at(item, sizes) for item in value.items))
        case Array(rule=rule) if rule:
            return replace(value, shape=tuple(eval(_compiled(rule), {}, sizes)))
        case Python(rule=rule) if rule:
            text = _substitute(rule, tuple(sizes.items()))
            return Python(text, rule if text != _substitute(rule, ()) else "")
    return value


def evaluate(
    value: Value,
    namespace: dict[str, Any],
    make_array: Callable[[Array], torch.Tensor],
    scope: dict[str, Any],
) -> Any:
    """What an expression names with `:=` stays in `scope`."""
    match value:
        case Array():
            return make_array(value)
        case Tuple():
            items = [evaluate(item, namespace, make_array, scope) for item in value.items]
            if value.packing:
                return items[0](*items[1:])
            return tuple(items) if len(items) == 2 else items
        case Python():
            return evaluate_text(value.text, namespace, scope)


def evaluate_text(expression: str, namespace: dict[str, Any], scope: dict[str, Any]) -> Any:
    fallbacks = {"torch": torch, "nn": torch.nn, "with_dropout": with_dropout}
    return eval(_compiled(expression), fallbacks | namespace | {"Config": Config} | scope, scope)


def bind(
    values: dict[str, Any], parameters: Mapping[str, inspect.Parameter]
) -> tuple[list[Any], dict[str, Any]]:
    """By position as far as the signature allows, since a wrapper may take no keywords."""
    positional: list[Any] = []
    keywords = dict(values)
    for name, parameter in parameters.items():
        if parameter.kind > parameter.VAR_POSITIONAL or name not in keywords:
            break
        value = keywords.pop(name)
        positional += value if name == "*" else [value]
    return positional, keywords


def describe(default: object) -> str:
    """A default as Python, as far as that can be done, and the same in every process."""
    if isinstance(default, type) or inspect.isroutine(default):
        name = getattr(default, "__name__", "")
        return f"nn.{name}" if getattr(torch.nn, name, None) is default else name
    if isinstance(default, set | frozenset) and default:
        # The order of strings in a set changes with the process.
        return "{" + ", ".join(sorted(map(describe, default))) + "}"
    text = re.sub(r" at 0x[0-9a-f]+|submitted_[\w.]*\.", "", repr(default))
    return " ".join(text.split())[:200]


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> Any:
    return compile(expression, "<argument>", "eval")


@lru_cache(maxsize=4096)
def _substitute(rule: str, sizes: tuple[tuple[str, int], ...]) -> str:
    return ast.unparse(_Folder(dict(sizes)).visit(ast.parse(rule, mode="eval")))


class _Folder(ast.NodeTransformer):
    """Replaces each piece of arithmetic on sizes by its value."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name | ast.BinOp):
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            if names and names <= self._sizes.keys():
                return ast.Constant(eval(ast.unparse(node), {}, self._sizes))
        return self.generic_visit(node)


def _value_from_json(message: Json) -> Value:
    if array := message.get("array"):
        return Array(tuple(array["shape"]), array["dtype"], message.get("rule", ""))
    if "tuple" in message:
        return Tuple(tuple(map(_value_from_json, message["tuple"]["items"])))
    return Python(message["python"], message.get("rule", ""))


def _value_to_json(value: Value) -> Json:
    match value:
        case Array():
            return {"array": {"shape": value.shape, "dtype": value.dtype}, "rule": value.rule}
        case Tuple():
            return {"tuple": {"items": list(map(_value_to_json, value.items))}}
        case Python():
            return {"python": value.text, "rule": value.rule}
