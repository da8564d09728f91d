"""Tells whether a call has left anything in an instance."""

import inspect
import operator
import re
from collections import deque
from types import ModuleType

import numpy as np
import torch

_ATOMS = frozenset({bool, int, float, str, type(None)})
_CONSTANTS = (
    type,
    ModuleType,
    torch.dtype,
    torch.device,
    np.generic,
    range,
    slice,
    bytes,
    re.Pattern,
)


class Snapshot:
    """Sees into containers and attributes, but not into functions."""

    def __init__(self, instance: object) -> None:
        self._instance = instance
        self._objects, self._marks = _contents_of(instance)
        # Of the arrays that it holds.
        self.bytes = _bytes_in(self._objects)

    def still_holds(self) -> bool:
        objects, marks = _contents_of(self._instance)
        is_alike = len(objects) == len(self._objects) and marks == self._marks
        return is_alike and all(map(operator.is_, objects, self._objects))


def _contents_of(instance: object) -> tuple[list[object], list[object]]:
    """What can't say whether it has changed, such as a lazy weight, gets a mark like no other."""
    objects, seen = [instance], set[int]()
    marks: list[object] = []
    with torch._C.DisableTorchFunction():
        for item in objects:
            if type(item) not in _ATOMS and id(item) not in seen:
                seen.add(id(item))
                try:
                    _look_into(item, objects, marks)
                except Exception:
                    marks.append(object())
    return objects, marks


def _look_into(item: object, objects: list[object], marks: list[object]) -> None:
    if isinstance(item, dict):
        objects += dict.values(item)
    elif isinstance(item, list | tuple | set | frozenset | deque):
        objects += item
    elif isinstance(item, torch.Tensor):
        marks.append((item._version, item.shape, item.dtype))
    elif isinstance(item, torch.nn.Module) or not _is_constant(item):
        objects += vars(item).values()


def _is_constant(item: object) -> bool:
    return isinstance(item, _CONSTANTS) or inspect.isroutine(item)


def _bytes_in(objects: list[object]) -> int:
    with torch._C.DisableTorchFunction():
        arrays = (item for item in objects if type(item) in (torch.Tensor, torch.nn.Parameter))
        return sum(array.numel() * array.element_size() for array in arrays)  # type: ignore[attr-defined]
