"""Tells whether calls have left anything in an instance."""

import gc
import itertools
import operator
import re
from collections import deque
from enum import Enum
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import torch

_ATOMS = frozenset({bool, int, float, str, type(None), type})
_CONSTANTS = (
    *(type, ModuleType, Enum, re.Pattern, range, slice, bytes),
    *(torch.dtype, torch.device, np.generic),
)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_WRAPPERS = (CellType, MethodType, BuiltinFunctionType, partial, SimpleNamespace)
# Of a larger array it keeps the sum, since a copy would cost as much as a new instance.
_MOST_COPIED = 100_000


class Snapshot:
    """Sees into containers, attributes and closures, but not into classes and modules.

    It never holds for an object with native state, such as a generator.
    """

    def __init__(self, instance: object, with_values: bool = False) -> None:
        """Only `with_values` shows a write through `.data`."""
        self._with_values = with_values
        self._containers: list[Any] = []
        self._others: list[object] = []
        self._arrays: list[torch.Tensor] = []
        self._is_whole = True
        with torch._C.DisableTorchFunction():
            self._collect(instance)
            self._held, self._marks = self._read_held(), self._read_marks()
            # Of the arrays that it holds.
            self.bytes = sum(array.numel() * array.element_size() for array in self._arrays)

    def still_holds(self) -> bool:
        held = self._read_held()
        is_alike = len(held) == len(self._held) and all(map(operator.is_, held, self._held))
        with torch._C.DisableTorchFunction():
            return self._is_whole and is_alike and self._read_marks() == self._marks

    def _collect(self, instance: object) -> None:
        level, seen = [instance], set[int]()
        while level:
            new = {id(item): item for item in level if type(item) not in _ATOMS}
            containers, others, level = list[object](), list[object](), []
            for item in (item for key, item in new.items() if key not in seen):
                kind = type(item)
                if issubclass(kind, _CONTAINERS):
                    containers.append(item)
                elif isinstance(item, torch.Tensor):
                    self._arrays.append(item)
                    level.append(vars(item))
                elif isinstance(item, FunctionType):
                    level += (item.__closure__, item.__defaults__, item.__kwdefaults__, vars(item))
                elif not issubclass(kind, _CONSTANTS):
                    others.append(item)
                    self._is_whole &= kind.__new__ is object.__new__ or issubclass(kind, _WRAPPERS)
            seen |= new.keys()
            self._containers += containers
            self._others += others
            level += gc.get_referents(*containers, *others)

    def _read_held(self) -> list[object]:
        keys = itertools.chain(*(c for c in self._containers if c and isinstance(c, dict)))
        return [*gc.get_referents(*self._containers, *self._others), *keys]

    def _read_marks(self) -> object:
        try:
            return [*map(len, self._containers), *map(self._mark_of, self._arrays)]
        except (RuntimeError, TypeError):
            # Such an array can't say whether it has changed, so it gets a mark like no other.
            return object()

    def _mark_of(self, array: torch.Tensor) -> object:
        form = array._version, array.data_ptr(), array.shape, array.stride(), array.requires_grad
        if not self._with_values:
            return form
        values = array if array.numel() <= _MOST_COPIED else array.sum()
        return form, values.numpy(force=True).tobytes()
