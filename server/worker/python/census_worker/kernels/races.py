"""Notices where a program reads what another of the same launch writes."""

from typing import Literal

import numpy as np
import torch

_NOBODY, _SEVERAL = -1, -2


class Races:
    def __init__(self, programs: int) -> None:
        self._programs = programs
        # By the kind of access and the memory: for each cell, the program that made one.
        self._owners: dict[tuple[str, int, int], np.ndarray] = {}

    def note(
        self,
        kind: Literal["read", "write"],
        cells: torch.Tensor,
        places: np.ndarray,
        lanes: np.ndarray,
    ) -> None:
        if self._programs == 1:
            return
        key = kind, cells.data_ptr(), len(cells)
        if key not in self._owners:
            self._owners[key] = np.full(len(cells), _NOBODY, np.int32)
        owners, touched = self._owners[key], places[lanes]
        if len(lanes) == 1:
            owners[touched] = _SEVERAL
            return
        programs, before = np.nonzero(lanes)[0], owners[touched]
        owners[touched] = programs
        is_shared = (owners[touched] != programs) | ((before != _NOBODY) & (before != programs))
        owners[touched[is_shared]] = _SEVERAL

    def found(self) -> bool:
        for (kind, *memory), writers in self._owners.items():
            readers = self._owners.get(("read", memory[0], memory[1]))
            if kind == "write" and readers is not None:
                both = (writers != _NOBODY) & (readers != _NOBODY)
                if (both & ((writers != readers) | (writers == _SEVERAL))).any():
                    return True
        return False
