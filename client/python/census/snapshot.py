"""Expressions that make live objects again as they are now, apart from their trainable weights."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from . import rebuilding
from .capture.expressions import Expressions, NoExpressionError, import_name

REBUILDING = "census_rebuilding"
_MAX_CONSTANT = 1 << 22
# The server chooses the mode, and compiling changes no result.
_NOT_STATE = {"training", "_compiled_call_impl"}


class Snapshot(Expressions):
    """For the expressions of one file, which must have `imports` too."""

    def __init__(self, send: Callable[[Any], tuple[str, str]], takes_weights: bool) -> None:
        """`send` gives the module and the name under which the server finds a definition."""
        self._send, self._takes_weights = send, takes_weights
        self.imports: dict[str, str] = {}
        self.has_rounded_constants = False
        # By id, with the object, which keeps that id taken. The name is empty while it is being made.
        self._made: dict[int, tuple[str, object]] = {}

    def import_lines(self) -> list[str]:
        return ["import torch", *(f"{line} as {name}" for line, name in self.imports.items())]

    def imported(self, module: str, name: str) -> str:
        line = f"from {module} import {name}"
        return self.imports.setdefault(line, f"{name}_census_{len(self.imports)}")

    def definition(self, value: Any) -> str:
        owner = getattr(value, "__self__", None)
        if owner is not None and not isinstance(owner, ModuleType):
            if isinstance(owner, type) or not hasattr(value, "__func__"):
                return f"{self.of(owner)}.{value.__name__}"
            return f"{self.of(value.__func__)}.__get__({self.of(owner)})"
        return self.imported(*self._send(value))

    def tensor(self, value: torch.Tensor) -> str:
        return self._once(value, lambda: self._tensor(value))

    def module(self, value: torch.nn.Module) -> str:
        return self._once(
            value, lambda: self._filled(value, "restored_module", self.state_of(value))
        )

    def other(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, ModuleType):
            line = f"import {import_name(value)}"
            return self.imports.setdefault(line, f"module_census_{len(self.imports)}")
        if kind.__module__ == "numpy" and hasattr(value, "__array_interface__"):
            return f"{self._constant(torch.as_tensor(value.copy()))}.numpy()"
        try:
            _, made_from, state, *items = value.__reduce_ex__(2)
        except Exception:
            raise NoExpressionError(f"a {kind.__name__}") from None
        if made_from != (kind,) or any(items) or not isinstance(state, dict | None):
            raise NoExpressionError(f"a {kind.__name__}")
        way = "restored" if hasattr(kind, "__setstate__") else "with_attributes"
        return self._once(
            value, lambda: self._filled(value, way, self._attributes(value, state or {}))
        )

    def state_of(self, module: torch.nn.Module) -> str:
        if isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule):
            raise NoExpressionError(
                "a scripted or traced module. Save it, and give the archive's path"
            )
        self._made.setdefault(id(module), ("", module))
        blank = vars(torch.nn.Module())
        whole = module.__getstate__() if hasattr(module, "__getstate__") else vars(module)
        state = {
            name: value
            for name, value in whole.items()
            if name not in _NOT_STATE and (name not in blank or value)
        }
        # The server makes up values for a state_dict, so only trainable weights may be in that.
        parameters = module._parameters.items()
        frozen = {n: p for n, p in parameters if p is not None and not p.requires_grad}
        if constants := {**module._buffers, **frozen}:
            state["_parameters"] = {n: p for n, p in parameters if n not in frozen}
            state["_buffers"], state["_non_persistent_buffers_set"] = constants, set(constants)
        return self._attributes(module, state)

    def _attributes(self, owner: object, state: Mapping[str, object]) -> str:
        items = []
        for name, value in state.items():
            try:
                items.append(f"{name!r}: {self.of(value)}")
            except NoExpressionError as error:
                if " (in " in str(error):
                    raise
                raise NoExpressionError(f"{error} (in {type(owner).__name__}.{name})") from None
        return f"{{{', '.join(items)}}}"

    def _filled(self, value: object, way: str, state: str) -> str:
        cls = self.of(type(value))
        return f"{self.imported(REBUILDING, way)}({cls}.__new__({cls}), {state})"

    def _once(self, value: object, make: Callable[[], str]) -> str:
        """What is shared stays shared, as tied weights are."""
        if id(value) in self._made:
            name, _ = self._made[id(value)]
            if not name:
                raise NoExpressionError(f"a reference back to its own {type(value).__name__}")
            return name
        name = f"made_census_{len(self._made)}"
        self._made[id(value)] = "", value
        text = make()
        self._made[id(value)] = name, value
        return f"({name} := {text})"

    def _tensor(self, value: torch.Tensor) -> str:
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and not value.is_quantized
        if not is_plain or value.layout != torch.strided or value.is_nested or value.is_meta:
            raise NoExpressionError(f"a {type(value).__name__} without plain, dense values")
        if not (isinstance(value, torch.nn.Parameter) and value.requires_grad):
            return self._constant(value)
        if not self._takes_weights:
            raise NoExpressionError("weights outside the module that is compared. Wrap both in one")
        values = value.detach().real.flatten()
        fill = values[0].item() if len(values) and bool((values == values[0]).all()) else None
        return self._call("weight", tuple(value.shape), value.dtype, fill)

    def _constant(self, value: torch.Tensor) -> str:
        if value.numel() > _MAX_CONSTANT:
            raise NoExpressionError(f"a constant of more than {_MAX_CONSTANT:,} values")
        if value.is_complex():
            return (
                f"torch.view_as_complex({self._constant(torch.view_as_real(value.resolve_conj()))})"
            )
        values = value.detach().cpu().flatten()
        if values.is_floating_point() and values.dtype != torch.float64:
            self.has_rounded_constants |= bool((values != values.round()).any())
        return self._call("constant", rebuilding.packed(values.tolist()), value.shape, value.dtype)

    def _call(self, function: str, *args: object) -> str:
        return f"{self.imported(REBUILDING, function)}({', '.join(map(self.of, args))})"
