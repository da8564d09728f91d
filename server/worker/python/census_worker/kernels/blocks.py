"""The operations that rearrange a block. Its data has a further first axis, for the programs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from census_worker.kernels.floats import Floats, Handle


def library_of(handle: Handle) -> Any:
    return torch if isinstance(handle, Floats) else np


def like(handle: Handle, data: Any) -> Handle:
    return type(handle)(data, handle.dtype)


def reshape(handle: Handle, shape: Sequence[int], *_: object) -> Handle:
    return like(handle, handle.data.reshape(len(handle.data), *map(int, shape)))


def broadcast(handle: Handle, shape: Sequence[int]) -> Handle:
    whole = (len(handle.data), *map(int, shape))
    return like(handle, library_of(handle).broadcast_to(handle.data, whole))


def splat(dtype: Any, scalar: Handle) -> Handle:
    return broadcast(reshape(scalar, [1] * len(dtype.shape)), dtype.shape)


def unsplat(handle: Handle) -> Handle:
    return reshape(handle, [])


def expand_dims(handle: Handle, axis: int) -> Handle:
    shape = list(handle.data.shape[1:])
    return reshape(handle, [*shape[:axis], 1, *shape[axis:]])


def trans(handle: Handle, order: Sequence[int]) -> Handle:
    axes = (0, *(axis + 1 for axis in order))
    data: Any = handle.data
    return like(handle, data.permute(axes) if isinstance(handle, Floats) else data.transpose(axes))


def cat(first: Handle, second: Handle, axis: int = 0) -> Handle:
    return like(first, library_of(first).concatenate(_for_all_programs(first, second), axis + 1))


def join(first: Handle, second: Handle) -> Handle:
    return like(first, library_of(first).stack(_for_all_programs(first, second), -1))


def split(handle: Handle) -> tuple[Handle, Handle]:
    return like(handle, handle.data[..., 0]), like(handle, handle.data[..., 1])


def gather(handle: Handle, indices: Handle, axis: int) -> Handle:
    data, places = _for_all_programs(handle, indices)
    if isinstance(handle, Floats):
        return like(handle, data.gather(axis + 1, torch.from_numpy(places.astype(np.int64))))
    return like(handle, np.take_along_axis(data, places, axis + 1))


def _for_all_programs(*handles: Handle) -> list[Any]:
    count = max(len(handle.data) for handle in handles)
    return [library_of(h).broadcast_to(h.data, (count, *h.data.shape[1:])) for h in handles]
