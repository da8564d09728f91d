"""Watches an owner run, to see the arguments that it gives a class."""

import argparse
import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from census_worker.arguments import (
    FITTED,
    Argument,
    Arguments,
    Array,
    Config,
    Python,
    Tuple,
    Value,
    imported,
    packed,
)
from census_worker.fit.options import table_of
from census_worker.signatures import Parameters
from census_worker.target import Target

_MAX_CHARACTERS = 4000
_TORCH_HOMES = {"nn": torch.nn, "nn.functional": torch.nn.functional, "torch": torch}
_ABSENT = object()


class _NoExpressionError(Exception):
    pass


class Sighting:
    """Holds no values, only expressions that give them again in the class's own file."""

    def __init__(self, watched: Target, namespace: Mapping[str, Any]) -> None:
        """`watched` is the class as the owner has it. `namespace` is that of its own load."""
        self._watched, self._namespace = watched, namespace
        # By the id of an instance, which is kept so that its id stays its own.
        self._constructed: dict[int, tuple[object, dict[str, Argument]]] = {}
        # Of the first instance that was constructed, or better, of the first call that returned.
        self.arguments: Arguments | None = None
        self.has_call = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        cls = self._watched.definition
        originals = {name: vars(cls).get(name, _ABSENT) for name in ("__init__", "forward")}
        cls.__init__ = self._around(cls.__init__, self._watched.init, self._on_constructed)
        if hasattr(cls, "forward"):
            cls.forward = self._around(cls.forward, self._watched.call, self._on_called)
        try:
            yield
        finally:
            for name, original in originals.items():
                if original is not _ABSENT:
                    setattr(cls, name, original)
                elif name in vars(cls):
                    delattr(cls, name)

    def note(self, init: list[Any], call: list[Any]) -> None:
        """For arguments that were given as examples, by position."""
        described = self._described(self._watched.call, call, {}, self._value)
        self.arguments = Arguments(self._described(self._watched.init, init, {}), described)
        self.has_call = True

    def _around(
        self,
        method: Callable[..., Any],
        parameters: Parameters,
        on_return: Callable[[object, dict[str, Argument]], None],
    ) -> Callable[..., Any]:
        describe = self._value if parameters is self._watched.call else None

        @functools.wraps(method)
        def watched(instance: object, *args: Any, **kwargs: Any) -> Any:
            # Before the call, which may change them.
            given = {} if self.has_call else self._described(parameters, args, kwargs, describe)
            result = method(instance, *args, **kwargs)
            if not self.has_call:
                on_return(instance, given)
            return result

        return watched

    def _on_constructed(self, instance: object, init: dict[str, Argument]) -> None:
        self._constructed[id(instance)] = instance, init
        self.arguments = self.arguments or Arguments(init)

    def _on_called(self, instance: object, call: dict[str, Argument]) -> None:
        # The owner may call a copy.
        known = self._constructed.get(id(instance)) or next(iter(self._constructed.values()), None)
        if known:
            self.arguments, self.has_call = Arguments(known[1], call), True

    def _described(
        self,
        parameters: Parameters,
        args: Any,
        kwargs: dict[str, Any],
        describe: Callable[[Any], Value] | None = None,
    ) -> dict[str, Argument]:
        """Without those that have their default, or that no expression gives."""
        values = (
            {"*": list(args)} if "*" in parameters else dict(zip(parameters, args, strict=False))
        )
        described = {}
        for name, value in (values | kwargs).items():
            default = parameters[name].default if name in parameters else None
            is_simple = isinstance(value, str | int | float | None)
            if not (value is default or (is_simple and repr(value) == repr(default))):
                with contextlib.suppress(_NoExpressionError, RecursionError):
                    found = describe(value) if describe else Python(self._text(value))
                    described[name] = Argument(found, FITTED)
        return described

    def _value(self, value: Any) -> Value:
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            return Array(tuple(value.shape), str(value.dtype).removeprefix("torch."))
        arrays: list[Array] = []
        text = self._text(value, arrays)
        if arrays and isinstance(value, list | tuple):
            return Tuple(tuple(map(self._value, value)))
        return packed(text, arrays) if arrays else Python(text)

    def _text(self, value: Any, arrays: list[Array] | None = None) -> str:
        """A call's arrays are added to `arrays`, and named by their place there."""
        text = self._unbounded_text(value, arrays)
        if len(text) > _MAX_CHARACTERS:
            raise _NoExpressionError
        return text

    def _unbounded_text(self, value: Any, arrays: list[Array] | None) -> str:
        if type(value) in (bool, int, float, str, type(None), torch.dtype):
            return (
                repr(value)
                if value == value and value not in (1e999, -1e999)
                else f"float('{value}')"
            )
        if isinstance(value, torch.device):
            return "'cpu'"
        if isinstance(value, torch.Tensor):
            return self._array_text(value, arrays)
        if isinstance(value, list | tuple):
            items = "".join(f"{self._text(item, arrays)}, " for item in value)
            return f"[{items[:-2]}]" if isinstance(value, list) else f"({items[:-1]})"
        if isinstance(value, dict) and not isinstance(value, Config):
            pairs = (f"{self._text(k)}: {self._text(item, arrays)}" for k, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, functools.partial) and not value.args:
            keywords = self._keywords(value.keywords, None)
            return f"__import__('functools').partial({self._text(value.func)}, {keywords})"
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._name(value)
        if isinstance(value, torch.nn.Module):
            return self._layer_text(value)
        return self._config_text(value, arrays)

    def _array_text(self, value: torch.Tensor, arrays: list[Array] | None) -> str:
        if arrays is None and value.is_floating_point() and value.dim():
            return table_of(", ".join(map(str, value.shape)))
        if arrays is None or value.layout != torch.strided:
            raise _NoExpressionError
        arrays.append(Array(tuple(value.shape), str(value.dtype).removeprefix("torch.")))
        return f"arrays[{len(arrays) - 1}]"

    def _layer_text(self, layer: torch.nn.Module) -> str:
        """One of torch's own layers prints as the call that makes it."""
        if not type(layer).__module__.startswith("torch.nn"):
            raise _NoExpressionError
        children = ", ".join(map(self._text, layer.children()))
        if children and not isinstance(layer, torch.nn.Sequential):
            raise _NoExpressionError
        return f"{self._name(type(layer))}({children or layer.extra_repr()})"

    def _config_text(self, config: Any, arrays: list[Array] | None) -> str:
        if isinstance(config, Config | argparse.Namespace):
            fields = config if isinstance(config, Config) else vars(config)
            return f"Config({self._keywords(fields, arrays)})"
        if not dataclasses.is_dataclass(config):
            raise _NoExpressionError
        name = self._name(type(config))
        defaults = {field.name: field.default for field in dataclasses.fields(config) if field.init}
        fields = {key: getattr(config, key, None) for key in defaults}
        changed = {key: item for key, item in fields.items() if repr(item) != repr(defaults[key])}
        return f"{name}({self._keywords(changed, arrays)})"

    def _keywords(self, fields: Mapping[str, Any], arrays: list[Array] | None) -> str:
        words = []
        for name, value in fields.items():
            with contextlib.suppress(_NoExpressionError):
                words.append(f"{name}={self._text(value, arrays)}")
        return ", ".join(words)

    def _name(self, definition: Any) -> str:
        name = getattr(definition, "__name__", "")
        for prefix, home in _TORCH_HOMES.items():
            if vars(home).get(name) is definition:
                return f"{prefix}.{name}"
        # Each load has its own copy of the repository's definitions.
        module = str(getattr(definition, "__module__", ""))
        if getattr(self._namespace.get(name), "__module__", None) == module:
            return name
        is_installed = getattr(sys.modules.get(module), name, None) is definition
        if not is_installed or module.startswith("submitted_"):
            raise _NoExpressionError
        return imported(module, name)
