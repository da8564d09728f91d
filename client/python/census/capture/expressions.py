"""Python expressions for live values."""

import enum
import functools
import inspect
import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

import torch

_TORCH_NAMESPACES = (torch.nn, torch.nn.functional, torch, torch.nn.init)
# As config.cc reads them.
_ARRAY_DTYPES = {
    *("float32", "float64", "float16", "bfloat16", "complex64", "complex128"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
}
_MAX_RANK = 8


class NoExpressionError(Exception):
    """Its message completes "it holds ...", as in "a Lock"."""


class Expressions:
    """A subclass says what stands for a definition, a tensor, a module and any other object."""

    def of(self, value: Any) -> str:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or value is ... or kind in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if kind is torch.dtype:
            return str(value)
        if kind is torch.device:
            return "torch.device('cpu')"
        if isinstance(value, PurePath):
            return repr(str(value))
        if isinstance(value, enum.Enum):
            return f"{self.of(kind)}[{value.name!r}]"
        if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self.of(value.item())
        if isinstance(value, torch.Tensor):
            return self.tensor(value)
        if isinstance(value, torch.nn.Module):
            return self.module(value)
        if isinstance(value, functools.partial):
            return self.call(kind, (value.func, *value.args), value.keywords)
        if inspect.isclass(value) or inspect.isroutine(value):
            return name_in_torch(value) or self.definition(value)
        return self._container(value) or self.other(value)

    def call(self, function: object, args: Iterable[object], kwargs: Mapping[str, object]) -> str:
        words = [*map(self.of, args), *(f"{name}={self.of(item)}" for name, item in kwargs.items())]
        return f"{self.of(function)}({', '.join(words)})"

    def _container(self, value: Any) -> str:
        kind = type(value)
        if kind is list:
            return f"[{', '.join(map(self.of, value))}]"
        if kind in (tuple, torch.Size):
            return f"({', '.join(map(self.of, value))}{',' if len(value) == 1 else ''})"
        if kind is dict:
            return f"{{{', '.join(f'{self.of(k)}: {self.of(v)}' for k, v in value.items())}}}"
        if kind is OrderedDict:
            return self.call(kind, [dict(value)], {})
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(sorted(map(self.of, value)))}])"
        if kind is slice:
            return self.call(kind, (value.start, value.stop, value.step), {})
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return self.call(kind, (), value._asdict())
        return ""

    def definition(self, value: Any) -> str:
        raise NotImplementedError

    def tensor(self, value: torch.Tensor) -> str:
        raise NotImplementedError

    def module(self, value: torch.nn.Module) -> str:
        raise NotImplementedError

    def other(self, value: Any) -> str:
        raise NotImplementedError

    def argument(self, value: object) -> dict[str, Any]:
        """A Value of arguments.proto. Of an array it has only the shape and the dtype."""
        if isinstance(value, torch.Tensor) and _is_array(value):
            return {"array": {"shape": list(map(int, value.shape)), "dtype": dtype_of(value)}}
        if isinstance(value, tuple | list) and type(value) in (tuple, list) and value:
            items = [self.argument(item) for item in value]
            if any("python" not in item for item in items):
                return {"tuple": {"items": items}}
        return {"python": self.of(value)}


def dtype_of(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _is_array(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and tensor.numel() > 0
    return is_dense and tensor.dim() <= _MAX_RANK and dtype_of(tensor) in _ARRAY_DTYPES


def name_in_torch(definition: object) -> str:
    name = getattr(definition, "__name__", "")
    homes = (home for home in _TORCH_NAMESPACES if vars(home).get(name) is definition)
    return next((f"{home.__name__}.{name}" for home in homes), "")


def home_of(definition: object) -> ModuleType | None:
    """The module that has it under its own name, if there is one."""
    module = sys.modules.get(getattr(definition, "__module__", None) or "")
    name = getattr(definition, "__name__", "")
    return module if module and vars(module).get(name) is definition else None


def import_name(module: ModuleType) -> str:
    """What another file would import it as, also if it is the script."""
    if module.__name__ not in ("__main__", "__mp_main__"):
        return module.__name__
    return module.__spec__.name if module.__spec__ else Path(module.__file__ or "script").stem


def by_name(
    function: Callable[..., object], args: Iterable[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """The arguments of a call as census.toml names them. Raises TypeError if they don't fit."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    named: dict[str, object] = {}
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind == inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif kind == inspect.Parameter.VAR_POSITIONAL:
            named["*"] = list(value)
        else:
            named[name] = value
    return named


def call_by_name(
    cls: type, method: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """The same for a method. An override that takes only *args passes them on to its base."""
    bases = (base for base in cls.__mro__ if base not in (torch.nn.Module, object))
    named: dict[str, object] = {"*": list(args), **kwargs} if args else dict(kwargs)
    for place, version in enumerate(vars(base)[method] for base in bases if method in vars(base)):
        try:
            named = by_name(functools.partial(version, None), args, kwargs)
        except TypeError:
            if place == 0:
                raise
        if next(iter(named), "") != "*":
            break
    return named
