"""Flattens what a call returned. docs/reference/method.md gives the form of `structure`."""

import contextlib
import dataclasses
import inspect
from collections.abc import Mapping, Set
from enum import Enum
from types import SimpleNamespace

import numpy as np
import torch

# A container may hold itself, and a property may make a new object each time.
_MAX_DEPTH, _MAX_OBJECTS = 12, 32


class Returned:
    """As in subject.h."""

    def __init__(self, value: object, opens_objects: bool = True) -> None:
        self.container = type(value).__name__ if value is not None else "None"
        self.arrays: list[torch.Tensor] = []
        self._others: list[str] = []
        self._opens_objects = opens_objects
        # By id, so that each is opened once.
        self._objects: dict[int, object] = {}
        self.structure = self._flatten(value, _MAX_DEPTH)
        # The leaves that aren't arrays, in order.
        self.others = ", ".join(self._others)
        is_of_its_own_class = dataclasses.is_dataclass(value) or isinstance(value, torch.nn.Module)
        self.is_object = is_of_its_own_class or id(value) in self._objects
        self.without_objects = Returned(value, opens_objects=False) if self._objects else None

    def _may_open(self, value: object) -> bool:
        has_room = self._opens_objects and len(self._objects) < _MAX_OBJECTS
        return has_room and id(value) not in self._objects

    def _flatten(self, value: object, room: int) -> str:
        if (array := _as_tensor(value)) is not None:
            self.arrays.append(array)
            return "*"
        if dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif self._may_open(value) and (held := _held_by(value)):
            self._objects[id(value)], value = value, held
        if room and isinstance(value, Mapping):
            items = {str(key).replace("*", "_"): item for key, item in value.items()}
            flat = (f"{key}:{self._flatten(items[key], room - 1)}" for key in sorted(items))
            return "{" + ",".join(flat) + "}"
        if room and isinstance(value, list | tuple):
            return "(" + ",".join(self._flatten(item, room - 1) for item in value) + ")"
        self._others.append(_describe_leaf(value))
        return "_"


def _held_by(value: object) -> dict[str, object]:
    """What a caller can get from an object. client/report/repro.py has a plainer form of this."""
    if isinstance(value, torch.distributions.Distribution):
        # Its parameters have several forms, and some are private.
        with contextlib.suppress(Exception), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            sample = value.rsample() if value.has_rsample else value.sample()
            return {"log_prob": value.log_prob(sample.detach()), "sample": sample}
    is_submitted = type(value).__module__.startswith("submitted_")
    is_data = is_submitted or type(value) is SimpleNamespace or _has_a_tensor(value)
    if not is_data or isinstance(value, Mapping | list | tuple | Enum | torch.nn.Module | type):
        return {}
    held: dict[str, object] = {}
    # Those that only its methods give access to.
    read: set[str] = set()
    for name in dir(value):
        with contextlib.suppress(Exception):
            if inspect.ismethod(item := getattr(value, name)):
                read.update(item.__code__.co_names if name != "__init__" else ())
            elif name[0] != "_":
                held[name] = item
    own = getattr(value, "__dict__", {})
    private = (own[name] for name in sorted(own.keys() & read - held.keys()))
    # Their names are its own affair.
    return held | {f"_{i}": x for i, x in enumerate(filter(_is_of_tensors, private))}


def _is_of_tensors(value: object) -> bool:
    return any(map(torch.is_tensor, value if isinstance(value, list | tuple) else [value]))


def _has_a_tensor(value: object) -> bool:
    return any(map(torch.is_tensor, getattr(value, "__dict__", {}).values()))


def _describe_leaf(value: object) -> str:
    """The same in every process, and whatever a class is called."""
    if value is None or type(value) in (str, bytes):
        return repr(value)
    if isinstance(value, Enum):
        return value.name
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
