"""Tells whether a call has left anything in an instance."""

import operator
from collections import deque

import torch

_SEQUENCES = (list, tuple, set, deque)
_ATOMS = frozenset({bool, int, float, str, type(None)})


class Snapshot:
    """Sees into modules, containers and the repository's own objects, but not into closures."""

    def __init__(self, instance: object) -> None:
        self._instance = instance
        self._objects, self._arrays = _contents_of(instance)

    def still_holds(self) -> bool:
        objects, arrays = _contents_of(self._instance)
        is_alike = len(objects) == len(self._objects) and arrays == self._arrays
        return is_alike and all(map(operator.is_, objects, self._objects))


def _contents_of(instance: object) -> tuple[list[object], list[object]]:
    objects, seen = [instance], set[int]()
    arrays: list[object] = []
    with torch._C.DisableTorchFunction():
        for item in objects:
            kind = type(item)
            if kind in _ATOMS or id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, dict):
                objects += dict.values(item)
            elif issubclass(kind, torch.Tensor):
                arrays.append(_marks_of(item))  # type: ignore[arg-type]
            elif kind in _SEQUENCES:
                objects += item  # type: ignore[arg-type]
            elif issubclass(kind, torch.nn.Module) or kind.__module__.startswith("submitted_"):
                objects += getattr(item, "__dict__", {}).values()
    return objects, arrays


def _marks_of(array: torch.Tensor) -> object:
    """An array that can't say whether it was written to is never the same."""
    if array.is_inference() or array.is_nested:
        return object()
    return array._version, array.shape, array.dtype
