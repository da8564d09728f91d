"""Tells whether calls have left anything in an instance."""

import gc
import operator
import re
from collections import deque
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType

import numpy as np
import torch

_ATOMS = frozenset({bool, int, float, str, type(None), type})
_CONSTANTS = (
    type,
    ModuleType,
    BuiltinFunctionType,
    torch.dtype,
    torch.device,
    np.generic,
    range,
    slice,
    bytes,
    re.Pattern,
)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque, CellType, MethodType)


class Snapshot:
    """Sees into containers, attributes and closures. It never holds for what it can't see into."""

    def __init__(self, instance: object, with_values: bool = False) -> None:
        """Only `with_values` shows a write through `.data`."""
        self._with_values = with_values
        self._holders: list[object] = []
        self._arrays: list[torch.Tensor] = []
        self._is_whole = True
        with torch._C.DisableTorchFunction():
            self._collect(instance)
            self._held, self._marks = gc.get_referents(*self._holders), self._read_marks()
            # Of the arrays that it holds.
            self.bytes = sum(array.numel() * array.element_size() for array in self._arrays)

    def still_holds(self) -> bool:
        held = gc.get_referents(*self._holders)
        is_alike = len(held) == len(self._held) and all(map(operator.is_, held, self._held))
        with torch._C.DisableTorchFunction():
            return self._is_whole and is_alike and self._read_marks() == self._marks

    def _collect(self, instance: object) -> None:
        level, seen = [instance], set[int]()
        while level:
            new = {id(item): item for item in level if type(item) not in _ATOMS}
            holders: list[object] = []
            for item in (item for key, item in new.items() if key not in seen):
                kind = type(item)
                if issubclass(kind, _CONTAINERS):
                    holders.append(item)
                elif isinstance(item, torch.Tensor):
                    self._arrays.append(item)
                elif isinstance(item, FunctionType):
                    holders += item.__closure__ or ()
                elif not issubclass(kind, _CONSTANTS):
                    holders.append(item)
                    # Without attributes it keeps its state in native code, as a generator does.
                    self._is_whole &= kind.__dictoffset__ != 0
            seen |= new.keys()
            self._holders += holders
            level = gc.get_referents(*holders)

    def _read_marks(self) -> object:
        try:
            marks: list[object] = [(a._version, a.data_ptr(), a.shape) for a in self._arrays]
            return marks + [a.sum().item() for a in self._arrays if self._with_values]
        except RuntimeError:
            # Such an array can't say whether it has changed, so it gets a mark like no other.
            return object()
