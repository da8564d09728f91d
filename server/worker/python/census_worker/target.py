"""A loaded class or function: its signatures, and how to construct and call it."""

import copy
import inspect
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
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
from census_worker.failures import message_of
from census_worker.host import Host
from census_worker.signatures import ANY_ARGUMENTS, Parameters, behind_wrappers, parameters_of

# Names, tensors, and whether each is a parameter.
type State = list[tuple[str, torch.Tensor, bool]]

_MODULE_DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16, "float64": torch.float64}


def seed_generators(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


def random_state() -> str:
    """Reading the states of the last two would cost more than most calls do, so it draws from them."""
    state = torch.default_generator.get_state().numpy().tobytes()
    return str(hash((state, np.random.random(), random.random())))  # noqa: NPY002


def state_of(instance: object) -> State:
    """As Instance::ListState. A module's own override of `named_parameters` could hide some."""
    if not isinstance(instance, torch.nn.Module):
        return []
    parameters = torch.nn.Module.named_parameters(instance, remove_duplicate=False)
    buffers = torch.nn.Module.named_buffers(instance, remove_duplicate=False)
    state = [*((*entry, True) for entry in parameters), *((*entry, False) for entry in buffers)]
    return [entry for entry in state if not torch.nn.parameter.is_lazy(entry[1])]


def saved_by(instance: object) -> list[tuple[str, torch.Tensor]]:
    if not isinstance(instance, torch.nn.Module):
        return []
    entries = instance.state_dict(keep_vars=True).items()
    return [(name, value) for name, value in entries if _is_saved_tensor(value)]


def load_into(instance: object, state: list[tuple[str, torch.Tensor]]) -> str:
    """Loads strictly. Returns why that failed, on one line, or nothing."""
    if not isinstance(instance, torch.nn.Module):
        return f"unexpected keys: {_some([name for name, _ in state])}" if state else ""
    try:
        # This keeps its extra state, and the versions without which torch's layers add old keys.
        checkpoint = instance.state_dict()
        for name in [name for name, value in checkpoint.items() if _is_saved_tensor(value)]:
            del checkpoint[name]
        checkpoint.update(state)
        instance.load_state_dict(checkpoint, strict=True)
    except MemoryError:
        raise
    except Exception as error:
        reason = re.sub(r"^Error\(s\) in loading state_dict for \w+:", "", message_of(error))
        return " ".join(reason.split()) or type(error).__name__
    return ""


def _is_saved_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if names[8:] else "")


# In place of a method: the layer that the call before returned, which takes arguments by position.
RETURNED_LAYER = "previous()"


class Target:
    def __init__(self, definition: Any, namespace: dict[str, Any], host: Host) -> None:
        self.namespace = namespace
        self._host = host
        # Empty calls the implementation itself.
        self.method = ""
        self.is_class = isinstance(definition, type)
        if self.is_class and issubclass(definition, torch.autograd.Function):
            self.is_class, self.definition = False, definition.apply
            self.init_functions, self.call_functions = [], [definition.forward]
            skipped = 0 if "setup_context" in vars(definition) else 1
        elif self.is_class:
            self.definition = definition
            constructors = _overrides(definition, "__init__")
            self.init_functions = [behind_wrappers(f, "__init__") for f in constructors]
            entry = _entry_point(definition)
            self.call_functions = _overrides(definition, entry)
            skipped = int(not isinstance(inspect.getattr_static(definition, entry), staticmethod))
        else:
            self.definition, skipped = definition, 0
            self.init_functions, self.call_functions = [], [definition]
        self.init = parameters_of(self.init_functions, 1)
        self.call = parameters_of(self.call_functions, skipped)
        if not self.call_functions:
            # The constructor may still assign `self.forward`.
            self.call = {"*": ANY_ARGUMENTS}

    def on(self, host: Host) -> "Target":
        other = copy.copy(self)
        other._host = host
        return other

    def for_method(self, name: str) -> "Target":
        """The same class, called through another of its methods. A property takes no arguments."""
        if not name:
            return self
        other = copy.copy(self)
        other.method, other.call_functions = name, []
        if self.is_class:
            other.call_functions = list(filter(callable, _overrides(self.definition, name)))
        is_plain = inspect.isfunction(inspect.getattr_static(self.definition, name, None))
        other.call = parameters_of(other.call_functions, int(is_plain))
        return other

    def complete(self, arguments: Arguments) -> Arguments:
        if arguments.init and not self.is_class:
            raise TypeError("a function has no constructor to take `init`")
        return Arguments(
            _with_defaults(arguments.init, self.init),
            _with_defaults(arguments.call, self.call),
            arguments.sizes,
        )

    def evaluate(
        self,
        arguments: dict[str, Argument],
        arrays: Sequence[torch.Tensor] | None = None,
        scope: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Without `arrays`, each array is its shared input."""
        supply = iter(arrays or [])

        def make_array(array: Array) -> torch.Tensor:
            values = next(supply) if arrays else self._host.shared_input(array.shape, array.dtype)
            return values.to(self._host.device()) if torch.cuda.is_initialized() else values

        scope = {} if scope is None else scope
        return {
            name: evaluate(argument.value, self.namespace, make_array, scope)
            for name, argument in arguments.items()
            if argument.origin != DEFAULT
        }

    def scope_for(self, arguments: Arguments) -> dict[str, Any]:
        """The names that the calls of one instance share. Each call adds `previous`."""

        def rebuilt(**options: object) -> Any:
            return self.construct(self.evaluate(arguments.init) | options, Arguments())

        return {"rebuilt": rebuilt}

    def construct(
        self, values: dict[str, Any], arguments: Arguments, training: bool = False
    ) -> Any:
        if not self.is_class:
            return self.definition
        positional, keywords = bind(values, self.init)
        instance = self.definition(*positional, **keywords)
        if isinstance(instance, torch.nn.Module):
            floats = [a.dtype for a in arrays_in(arguments.call) if "float" in a.dtype]
            is_promoted = torch.get_default_dtype() == torch.float64
            if floats and floats[0] in _MODULE_DTYPES and not is_promoted:
                instance.to(_MODULE_DTYPES[floats[0]])
            if torch.cuda.is_initialized():
                instance.to(self._host.device())
            (instance.train if training else instance.eval)()
        return instance

    def invoke(
        self, instance: Any, values: dict[str, Any], gradients: bool = False, previous: Any = None
    ) -> object:
        with torch.set_grad_enabled(gradients):
            if self.method == RETURNED_LAYER:
                return previous(*values.values())
            if self.method:
                function, values = getattr(instance, self.method), self._by_own_names(values)
                if isinstance(function, torch.Tensor) or not callable(function):
                    return function
            else:
                function = (
                    instance if callable(instance) else getattr(instance, "forward", instance)
                )
            positional, keywords = bind(values, self.call)
            return function(*positional, **keywords)

    def _by_own_names(self, values: dict[str, Any]) -> dict[str, Any]:
        """Another version of the method may have had other names for its required arguments."""
        required = [name for name, p in self.call.items() if p.default is p.empty]
        unknown = [name for name in values if name not in self.call]
        own = dict(zip(unknown, (name for name in required if name not in values), strict=False))
        return {own.get(name, name): value for name, value in values.items()}


def _entry_point(cls: type) -> str:
    has_forward = _overrides(cls, "forward")
    return "forward" if has_forward else "__call__"


def _overrides(cls: type, name: str) -> list[Callable[..., Any]]:
    """A method's versions, from the class's own up to, but without, nn.Module's."""
    bases = (base for base in cls.__mro__ if base not in (object, torch.nn.Module))
    return [getattr(base, name) for base in bases if name in vars(base)]


def _with_defaults(given: dict[str, Argument], parameters: Parameters) -> dict[str, Argument]:
    complete = {}
    for name, parameter in parameters.items():
        default = "" if parameter.default is parameter.empty else describe(parameter.default)
        if name in given:
            complete[name] = replace(given[name], default=default)
        elif default:
            complete[name] = Argument(Python(default), DEFAULT, default)
    return complete | {name: item for name, item in given.items() if name not in complete}
