"""Flattens what a call returned. docs/reference/method.md gives the form of `structure`."""

import dataclasses
from collections.abc import Mapping, Set

import numpy as np
import torch


class Returned:
    def __init__(self, value: object) -> None:
        self.container = type(value).__name__ if value is not None else "None"
        self.arrays: list[torch.Tensor] = []
        self._others: list[str] = []
        self.structure = self._flatten(value)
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
        return "_"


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
