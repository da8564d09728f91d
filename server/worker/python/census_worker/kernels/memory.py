"""What a kernel's pointers lead to.

A pointer is no address of this process. Its high bits number one of the launch's tensors, and its low
bits count bytes from that one's start. So a kernel can't reach anything else, and a stray access is noticed.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle
from triton.runtime.jit import mangle_type

from census_worker.kernels.floats import Handle, handle_of, is_wide, storage_type, tensor_of
from census_worker.kernels.log import NeedsGpu, log
from census_worker.kernels.races import Races
from census_worker.submitted import here

_SHIFT = 48


def tensors_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, tuple):
            yield from tensors_in(value)
        # Triton's descriptors and wrappers have a base.
        elif isinstance(tensor := getattr(value, "base", value), torch.Tensor):
            yield tensor


def whole_storage(tensor: torch.Tensor) -> torch.Tensor:
    """As one axis. Autograd knows nothing of what a kernel does with it, as on a GPU."""
    base = tensor if tensor._base is None or tensor._base.dtype != tensor.dtype else tensor._base
    hidden = base.detach() if _is_everything_recorded() else base.data
    return hidden.as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)


def _is_everything_recorded() -> bool:
    """See Promotion::WithGradients."""
    return is_wide() and torch.empty(0, requires_grad=True).detach().requires_grad


@contextlib.contextmanager
def visiting(tensors: Iterable[torch.Tensor], device: str) -> Iterator[dict[int, torch.Tensor]]:
    """By the id of each, its whole storage on that device. Writes come back afterwards."""
    visitors: dict[tuple[int, torch.dtype], tuple[torch.Tensor, torch.Tensor]] = {}
    storages = {}
    for tensor in tensors:
        key = tensor.untyped_storage().data_ptr(), tensor.dtype
        if key not in visitors:
            home = whole_storage(tensor)
            visitors[key] = home, home if home.device.type == device else home.to(device)
        storages[id(tensor)] = visitors[key][1]
    yield storages
    for home, visitor in visitors.values():
        if visitor is not home:
            home.copy_(visitor)


@dataclass(frozen=True)
class _Buffer:
    # That of the kernel's parameter.
    name: str
    cells: torch.Tensor
    # As the kernel takes its elements.
    dtype: tl.dtype


class Memory:
    def __init__(self, kernel: str, storages: dict[int, torch.Tensor]) -> None:
        self._kernel, self._storages = kernel, storages
        self._buffers: list[_Buffer] = []
        # Cells, places in them, and what those held.
        self._overwritten: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
        self.races = Races(1)

    def begin(self, programs: int) -> None:
        self._overwritten.clear()
        self.races = Races(programs)

    def undo(self) -> None:
        """Takes back the writes since `begin`."""
        for cells, places, values in reversed(self._overwritten):
            cells.index_put_((places,), values)

    def pointer_to(self, name: str, argument: Any) -> tl.tensor:
        tensor = next(tensors_in([argument]))
        dtype = tl.str_to_ty(mangle_type(argument), None).element_ty
        dtype = tl.float32 if dtype.is_floating() and is_wide() else dtype
        self._buffers.append(_Buffer(name, self._storages[id(tensor)], dtype))
        address = (len(self._buffers) << _SHIFT) + tensor.storage_offset() * _bytes_of(dtype)
        kind = tl.pointer_type(dtype)
        return tl.tensor(TensorHandle(np.array([address], np.uint64), kind), kind)

    def load(
        self,
        pointers: TensorHandle,
        mask: np.ndarray,
        other: Handle | None,
        is_atomic: bool = False,
    ) -> Handle:
        """What lies outside a tensor reads as NaN, or as 0 in integers."""
        dtype = pointers.get_element_ty()
        mask = np.broadcast_arrays(mask, pointers.data)[0]
        unread = np.where(mask, np.nan, 0) if dtype.is_floating() else np.zeros(mask.shape)
        values = tensor_of(handle_of(unread, dtype))
        if other is not None:
            given = tensor_of(handle_of(other.data, dtype))
            values = torch.where(torch.from_numpy(mask.copy()), values, given)
        for buffer, cells, places, is_inside, is_outside in self._reach(pointers, mask):
            if is_outside.any() and not log.stray_read:
                self._note_stray_read(buffer)
            if not is_inside.any():
                continue
            if not is_atomic:
                self.races.note("read", cells, places, is_inside)
            read = cells[torch.from_numpy(np.where(is_inside, places, 0))].to(values.dtype)
            values = read if is_inside.all() else read.where(torch.from_numpy(is_inside), values)
        return handle_of(values, dtype)

    def store(self, pointers: TensorHandle, value: Handle, mask: np.ndarray) -> None:
        """What would land outside a tensor is noted, and not written."""
        shape = np.broadcast_shapes(pointers.data.shape, mask.shape, value.data.shape)
        values, mask = tensor_of(value).expand(shape), np.broadcast_to(mask, shape)
        for buffer, cells, places, is_inside, is_outside in self._reach(pointers, mask):
            if is_outside.any() and "stray_write" not in log.events:
                self._note_stray_write(buffer, len(cells), int(places[is_outside][0]))
            if log.stores is not None:
                log.stores[cells.data_ptr()] = here()
            self.races.note("write", cells, places, is_inside)
            written = torch.from_numpy(places[is_inside])
            self._overwritten.append((cells, written, cells[written]))
            cells.index_put_((written,), values[torch.from_numpy(is_inside)].to(cells.dtype))

    def _reach(
        self, pointers: TensorHandle, mask: np.ndarray
    ) -> Iterator[tuple[_Buffer, torch.Tensor, np.ndarray, np.ndarray, np.ndarray]]:
        """For each buffer: its cells, the lanes' places there, and those inside and outside it."""
        dtype = pointers.get_element_ty()
        addresses = np.broadcast_to(pointers.data.astype(np.int64), mask.shape)
        # To the nearest, so that a place before a tensor's start still belongs to it.
        numbers = (addresses + (1 << (_SHIFT - 1))) >> _SHIFT
        used = numbers[mask]
        is_one = used.size and used.min() == used.max()
        for number in used[:1].tolist() if is_one else np.unique(used).tolist():
            if not 0 < number <= len(self._buffers):
                raise NeedsGpu("the interpreter can't follow a pointer that is no argument")
            buffer = self._buffers[number - 1]
            cells = _cells_as(dtype, buffer)
            places = (addresses - (number << _SHIFT)) // _bytes_of(dtype)
            is_own = mask & (numbers == number)
            is_inside = is_own & (places >= 0) & (places < len(cells))
            yield buffer, cells, places, is_inside, is_own & ~is_inside

    def _note_stray_read(self, buffer: _Buffer) -> None:
        place = here()
        log.stray_read = (
            f"The kernel `{self._kernel}` reads outside `{buffer.name}`, which may crash on a GPU "
            f"({place.get('path')}:{place.get('line')})."
        )

    def _note_stray_write(self, buffer: _Buffer, count: int, place: int) -> None:
        message = (
            f"the kernel `{self._kernel}` writes to element {place} of `{buffer.name}`, "
            f"which has {count}"
        )
        log.events["stray_write"] = {"message": message, "location": here()}


def _bytes_of(dtype: tl.dtype) -> int:
    return max(1, int(dtype.primitive_bitwidth) // 8)


def _cells_as(dtype: tl.dtype, buffer: _Buffer) -> torch.Tensor:
    """A kernel may cast a pointer, and Triton does so for booleans."""
    if buffer.cells.is_floating_point() and is_wide():
        if dtype.is_floating():
            return buffer.cells
        raise NotImplementedError(f"the bits of `{buffer.name}` can't be had in float64")
    wanted = storage_type(dtype)
    return buffer.cells if buffer.cells.dtype == wanted else buffer.cells.view(wanted)
