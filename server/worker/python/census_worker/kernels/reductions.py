"""`tl.reduce` and `tl.associative_scan`. Triton's own call the combining function for each element."""

from collections.abc import Callable
from typing import Any

import triton.language as tl

from census_worker.kernels import blocks
from census_worker.kernels.builder import semantic
from census_worker.kernels.floats import Floats, Handle

type _Blocks = tuple[tl.tensor, ...]
type _Operand = tl.tensor | _Blocks


def reduce(
    input: _Operand, axis: int | None, combine_fn: Callable[..., Any], keep_dims: bool = False
) -> _Operand:
    if not isinstance(input, tuple):
        return reduce((input,), axis, combine_fn, keep_dims)[0]
    rank, is_whole = len(input[0].shape), _plain(axis) is None
    values = tuple(_like(x, blocks.reshape(x.handle, [-1])) for x in input) if is_whole else input
    along = 0 if is_whole else _checked(_plain(axis), rank)
    if isinstance(first := values[0].handle, Floats) and combine_fn is tl.standard._sum_combine:
        values = (_like(values[0], blocks.like(first, first.data.sum(along + 1, keepdim=True))),)
    # Every size of a block is a power of two.
    while values[0].shape[along] > 1:
        even, odd = (_slices(values, along, slice(start, None, 2)) for start in (0, 1))
        values = _combined(combine_fn, even, odd)
    shape = list(values[0].shape)
    if not _plain(keep_dims):
        del shape[along]
    elif is_whole:
        shape = [1] * rank
    return tuple(_like(x, blocks.reshape(x.handle, shape)) for x in values)


def associative_scan(
    input: _Operand, axis: int, combine_fn: Callable[..., Any], reverse: bool = False
) -> _Operand:
    if not isinstance(input, tuple):
        return associative_scan((input,), axis, combine_fn, reverse)[0]
    along = _checked(_plain(axis), len(input[0].shape))
    length = int(input[0].shape[along])
    order = list(range(length))[:: -1 if _plain(reverse) else 1]
    values, step = _slices(input, along, order), 1
    while step < length:
        earlier = _slices(values, along, [max(0, place - step) for place in range(length)])
        pairs = zip(values, _combined(combine_fn, earlier, values), strict=True)
        both = tuple(_like(old, blocks.cat(old.handle, new.handle, along)) for old, new in pairs)
        values = _slices(both, along, [*range(step), *range(length + step, 2 * length)])
        step *= 2
    return _slices(values, along, order)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _checked(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"a block of {rank} axes has no axis {axis}")
    return axis % rank


def _like(value: tl.tensor, handle: Handle) -> tl.tensor:
    shape = list(handle.data.shape[1:])
    return tl.tensor(handle, tl.block_type(value.dtype, shape) if shape else value.dtype)


def _slices(values: _Blocks, axis: int, part: slice | list[int]) -> _Blocks:
    index = (*[slice(None)] * (axis + 1), part)
    return tuple(_like(x, blocks.like(x.handle, x.handle.data[index])) for x in values)


def _combined(combine: Callable[..., Any], firsts: _Blocks, seconds: _Blocks) -> _Blocks:
    results = combine(*firsts, *seconds)
    results = results if isinstance(results, tuple) else (results,)
    return tuple(semantic.cast(x, like.dtype) for x, like in zip(results, firsts, strict=True))
