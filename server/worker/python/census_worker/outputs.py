"""Flattens what a call returned. docs/reference/method.md gives the form of `structure`."""

import dataclasses
import inspect
from collections.abc import Mapping, Set

import numpy as np
import torch

# An object may hold others, and those may hold it.
_MAX_NESTED_OBJECTS = 3


class Returned:
    """As in subject.h. The arrays that objects hold come last."""

    def __init__(self, value: object) -> None:
        self.container = type(value).__name__ if value is not None else "None"
        self.arrays: list[torch.Tensor] = []
        self._others: list[str] = []
        self._objects: list[object] = []
        self.digested_structure = self.structure = self._flatten(value)
        for room in range(_MAX_NESTED_OBJECTS, 0, -1):
            holders = [item for item in self._objects if _holds_a_tensor(item, room)]
            self._objects = []
            self.structure += "".join(self._flatten(_attributes_of(item)) for item in holders)
        # The leaves that aren't arrays, in order.
        self.others = ", ".join(self._others)

    def _flatten(self, value: object) -> str:
        if (array := _as_tensor(value)) is not None:
            self.arrays.append(array)
            return "*"
        if dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            items = {str(key).replace("*", "_"): item for key, item in value.items()}
            return "{" + ",".join(f"{k}:{self._flatten(items[k])}" for k in sorted(items)) + "}"
        if isinstance(value, list | tuple):
            return "(" + ",".join(map(self._flatten, value)) + ")"
        self._others.append(_describe_leaf(value))
        self._objects.append(value)
        return "_"


def _attributes_of(value: object) -> dict[str, object]:
    """What a caller reads from it. A cache's layout is its own affair, and shows once it is fed back."""
    is_code = isinstance(value, torch.nn.Module | type) or inspect.ismodule(value)
    if is_code or "Cache" in type(value).__name__:
        return {}
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
    if isinstance(value, torch.distributions.Distribution):
        # It holds either probabilities or logits, and computes the others when asked.
        names = [name for name in ("probs", "logits") if hasattr(type(value), name)]
        return public | {name: getattr(value, name) for name in names}
    return public


def _holds_a_tensor(value: object, room: int) -> bool:
    if isinstance(value, torch.Tensor):
        return True
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return any(_holds_a_tensor(item, room) for item in items)
    return room > 0 and _holds_a_tensor(_attributes_of(value), room - 1)


def _describe_leaf(value: object) -> str:
    """The same in every process, and whatever a class is called."""
    if value is None or type(value) in (str, bytes):
        return repr(value)
    if isinstance(value, Set) and all(type(item) in (str, int) for item in value):
        return "{" + ", ".join(sorted(map(repr, value))) + "}"
    return "an object"


def _as_tensor(value: object) -> torch.Tensor | None:
    match value:
        case torch.Tensor():
            return value
        case bool():
            return torch.tensor(value)
        case int() if abs(value) < 2**63:
            return torch.tensor(value)
        case int() | float():
            return torch.tensor(value, dtype=torch.float64)
        case complex():
            return torch.tensor(value, dtype=torch.complex128)
        case np.ndarray() | np.generic() if value.dtype.kind in "biufc":
            return torch.from_numpy(np.array(value))
    return None
