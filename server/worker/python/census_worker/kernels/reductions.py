"""`tl.reduce` and `tl.associative_scan`. Triton's own call the combining function for each element."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl

from census_worker.kernels.builder import semantic
from census_worker.kernels.floats import Floats, handle_of

type _Blocks = tuple[tl.tensor, ...]
type _Operand = tl.tensor | _Blocks


def reduce(
    input: _Operand, axis: int | None, combine_fn: Callable[..., Any], keep_dims: bool = False
) -> _Operand:
    if not isinstance(input, tuple):
        return reduce((input,), axis, combine_fn, keep_dims)[0]
    axis, keep_dims = _plain(axis), _plain(keep_dims)
    rank = len(input[0].shape)
    blocks = tuple(_like(x, x.handle.data.reshape(-1)) for x in input) if axis is None else input
    along = 0 if axis is None else _checked(axis, rank)
    if isinstance(blocks[0].handle, Floats) and combine_fn is tl.standard._sum_combine:
        blocks = (_like(blocks[0], blocks[0].handle.data.sum(along, keepdim=True)),)
    # Every size of a block is a power of two.
    while blocks[0].handle.data.shape[along] > 1:
        even, odd = (_slices(blocks, along, slice(start, None, 2)) for start in (0, 1))
        blocks = _combined(combine_fn, even, odd)
    shape = list(blocks[0].handle.data.shape)
    if not keep_dims:
        del shape[along]
    elif axis is None:
        shape = [1] * rank
    return tuple(_like(x, x.handle.data.reshape(shape)) for x in blocks)


def associative_scan(
    input: _Operand, axis: int, combine_fn: Callable[..., Any], reverse: bool = False
) -> _Operand:
    if not isinstance(input, tuple):
        return associative_scan((input,), axis, combine_fn, reverse)[0]
    along = _checked(_plain(axis), len(input[0].shape))
    length = input[0].handle.data.shape[along]
    order = list(range(length))[:: -1 if _plain(reverse) else 1]
    blocks, step = _slices(input, along, order), 1
    while step < length:
        earlier = _slices(blocks, along, [max(0, place - step) for place in range(length)])
        rest = _slices(_combined(combine_fn, earlier, blocks), along, slice(step, None))
        blocks = _joined(_slices(blocks, along, slice(step)), rest, along)
        step *= 2
    return _slices(blocks, along, order)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _checked(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"a block of {rank} axes has no axis {axis}")
    return axis % rank


def _like(block: tl.tensor, data: Any) -> tl.tensor:
    """Triton takes only sizes that are powers of two, so the type may claim more than there is."""
    shape = [1 << (size - 1).bit_length() for size in data.shape]
    handle = handle_of(data if shape else data.reshape(1), block.dtype)
    return tl.tensor(handle, tl.block_type(block.dtype, shape) if shape else block.dtype)


def _slices(blocks: _Blocks, axis: int, part: slice | list[int]) -> _Blocks:
    return tuple(_like(x, x.handle.data[(*[slice(None)] * axis, part)]) for x in blocks)


def _joined(firsts: _Blocks, seconds: _Blocks, axis: int) -> _Blocks:
    def join(a: tl.tensor, b: tl.tensor) -> tl.tensor:
        concatenate: Any = torch.cat if isinstance(a.handle, Floats) else np.concatenate
        return _like(a, concatenate([a.handle.data, b.handle.data], axis))

    return tuple(map(join, firsts, seconds))


def _combined(combine: Callable[..., Any], firsts: _Blocks, seconds: _Blocks) -> _Blocks:
    results = combine(*firsts, *seconds)
    results = results if isinstance(results, tuple) else (results,)
    return tuple(semantic.cast(x, like.dtype) for x, like in zip(results, firsts, strict=True))
