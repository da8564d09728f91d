"""A loaded class or function: its signatures, and how to construct and call it."""

import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from census_worker.arguments import (
    DEFAULT,
    Argument,
    Arguments,
    Array,
    Python,
    arrays_in,
    bind,
    describe,
    evaluate,
)
from census_worker.host import Host

type Parameters = dict[str, inspect.Parameter]

_MODULE_DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16, "float64": torch.float64}


def seed_generators(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


class Target:
    def __init__(self, definition: Any, namespace: dict[str, Any], host: Host) -> None:
        self.namespace = namespace
        self._host = host
        self.is_class = isinstance(definition, type)
        if self.is_class and issubclass(definition, torch.autograd.Function):
            self.is_class, self.definition = False, definition.apply
            self.init_functions, self.call_functions = [], [definition.forward]
            skipped = 0 if "setup_context" in vars(definition) else 1
        elif self.is_class:
            self.definition, skipped = definition, 1
            self.init_functions = _overrides(definition, "__init__")
            self.call_functions = _overrides(definition, _entry_point(definition))
        else:
            self.definition, skipped = definition, 0
            self.init_functions, self.call_functions = [], [definition]
        self.init = _parameters(self.init_functions, 1)
        self.call = _parameters(self.call_functions, skipped)

    def complete(self, arguments: Arguments) -> Arguments:
        if arguments.init and not self.is_class:
            raise TypeError("a function has no constructor to take `init`")
        return Arguments(
            _with_defaults(arguments.init, self.init),
            _with_defaults(arguments.call, self.call),
            arguments.sizes,
        )

    def evaluate(
        self, arguments: dict[str, Argument], arrays: Sequence[torch.Tensor] | None = None
    ) -> dict[str, Any]:
        """Without `arrays`, each array is its shared input."""
        supply = iter(arrays or [])

        def make_array(array: Array) -> torch.Tensor:
            return next(supply) if arrays else self._host.shared_input(array.shape, array.dtype)

        return {
            name: evaluate(argument.value, self.namespace, make_array)
            for name, argument in arguments.items()
            if argument.origin != DEFAULT
        }

    def construct(self, values: dict[str, Any], arguments: Arguments) -> Any:
        if not self.is_class:
            return self.definition
        positional, keywords = bind(values, self.init)
        instance = self.definition(*positional, **keywords)
        if isinstance(instance, torch.nn.Module):
            floats = [a.dtype for a in arrays_in(arguments.call) if "float" in a.dtype]
            if floats and floats[0] in _MODULE_DTYPES:
                instance.to(_MODULE_DTYPES[floats[0]])
            instance.eval()
        return instance

    def invoke(self, instance: Any, values: dict[str, Any]) -> object:
        positional, keywords = bind(values, self.call)
        function = instance if callable(instance) else getattr(instance, "forward", instance)
        with torch.no_grad():
            return function(*positional, **keywords)


def _entry_point(cls: type) -> str:
    has_forward = _overrides(cls, "forward")
    return "forward" if has_forward else "__call__"


def _overrides(cls: type, name: str) -> list[Callable[..., Any]]:
    """A method's versions, from the class's own up to, but without, nn.Module's."""
    bases = (base for base in cls.__mro__ if base not in (object, torch.nn.Module))
    return [getattr(base, name) for base in bases if name in vars(base)]


def _parameters(functions: list[Callable[..., Any]], skipped: int) -> Parameters:
    """Where one takes *args or **kwargs, it is assumed to pass them on to the next."""
    found: Parameters = {}
    star = None
    for depth, function in enumerate(functions):
        own = list(_signature(function))
        is_static = own and skipped and own[0].name not in ("self", "cls", "ctx", "_", "s", "this")
        if not (is_static and function.__name__ == "forward" and len(own) == 1):
            own = own[skipped:] if own and own[0].kind != own[0].VAR_POSITIONAL else own
        kinds = {parameter.kind for parameter in own}
        for parameter in own:
            if parameter.kind == parameter.VAR_POSITIONAL:
                star = parameter
            elif parameter.kind != parameter.VAR_KEYWORD and parameter.name not in found:
                if depth == 0 or (star and not found) or _is_passed_on(functions[0], parameter):
                    kind = parameter.kind if depth == 0 or star else parameter.KEYWORD_ONLY
                    found[parameter.name] = parameter.replace(kind=kind)
        if not kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
            star = None if depth else star
            break
    if star and not any(p.kind < p.VAR_POSITIONAL for p in found.values()):
        found = {"*": star} | found
    return found


def _is_passed_on(function: Callable[..., Any], inherited: inspect.Parameter) -> bool:
    """False if the subclass seems to give the base's parameter itself."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return False
    named = [name for names in code.co_consts if isinstance(names, tuple) for name in names]
    return inherited.name not in (*named, *code.co_consts)


def _signature(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    try:
        yield from inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        yield inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)


def _with_defaults(given: dict[str, Argument], parameters: Parameters) -> dict[str, Argument]:
    complete = {}
    for name, parameter in parameters.items():
        if name in given:
            complete[name] = given[name]
        elif parameter.default is not parameter.empty:
            complete[name] = Argument(Python(describe(parameter.default)), DEFAULT)
    return complete | given
