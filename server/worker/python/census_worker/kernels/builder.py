"""Triton's interpreter, with its floats in torch and its pointers in a Memory."""

import copy
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
import triton.language as tl
from triton._C.libtriton import ir
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import (
    InterpreterBuilder,
    InterpreterOptions,
    TensorDescHandle,
    TensorHandle,
)

from census_worker.kernels import blocks
from census_worker.kernels.floats import (
    Floats,
    Handle,
    handle_of,
    held_as,
    is_wide,
    reinterpreted,
    tensor_of,
)
from census_worker.kernels.lockstep import agreed
from census_worker.kernels.log import NeedsGpu, log
from census_worker.kernels.memory import Memory

type _Function = Callable[..., torch.Tensor]

_NAMED_ALIKE = ("cos", "sin", "exp", "exp2", "log", "log2", "sqrt", "rsqrt", "erf", "floor", "ceil")
# By the builder's name for it, what an operation does where its first operand is a float.
_ON_FLOATS: dict[str, _Function] = {
    **{name: getattr(torch, name) for name in _NAMED_ALIKE},
    "fadd": torch.add,
    "fsub": torch.sub,
    "fmul": torch.mul,
    "fdiv": torch.div,
    "precise_divf": torch.div,
    "precise_sqrt": torch.sqrt,
    "frem": torch.fmod,
    "fabs": torch.abs,
    "fma": lambda x, y, z: x * y + z,
    "minimumf": torch.minimum,
    "maximumf": torch.maximum,
    "minnumf": torch.fmin,
    "maxnumf": torch.fmax,
    "clampf": lambda x, low, high, _: x.clamp(low, high),
}
_REARRANGEMENTS = "reshape broadcast splat unsplat expand_dims trans cat join split gather"
_COMPARISONS = {"OLT": "lt", "OLE": "le", "OGT": "gt", "OGE": "ge", "OEQ": "eq", "UNE": "ne"}
_ATOMICS: dict[Any, _Function] = {
    ir.ATOMIC_OP.ADD: torch.add,
    ir.ATOMIC_OP.FADD: torch.add,
    ir.ATOMIC_OP.MAX: torch.maximum,
    ir.ATOMIC_OP.UMAX: torch.maximum,
    ir.ATOMIC_OP.MIN: torch.minimum,
    ir.ATOMIC_OP.UMIN: torch.minimum,
    ir.ATOMIC_OP.AND: torch.bitwise_and,
    ir.ATOMIC_OP.OR: torch.bitwise_or,
    ir.ATOMIC_OP.XOR: torch.bitwise_xor,
    ir.ATOMIC_OP.XCHG: lambda old, new: new,
}
# The functions of libdevice, where torch doesn't have the same under the same name.
_LIBDEVICE: dict[str, _Function] = {
    "fabs": torch.abs,
    "rint": torch.round,
    "nearbyint": torch.round,
    "llrint": torch.round,
    "round": lambda x: (x.abs() + 0.5).floor().copysign(x),
    "llround": lambda x: (x.abs() + 0.5).floor().copysign(x),
    "fdivide": torch.div,
    "fdiv": torch.div,
    "ddiv": torch.div,
    "frcp": torch.reciprocal,
    "fsqrt": torch.sqrt,
    "frsqrt": torch.rsqrt,
    "powi": torch.pow,
    "exp10": lambda x: 10**x,
    "fma": lambda x, y, z: x * y + z,
    "saturate": lambda x: x.clamp(0, 1),
    "normcdf": torch.special.ndtr,
    "erfcx": torch.special.erfcx,
    "finite": torch.isfinite,
    "isfinite": torch.isfinite,
}
_IN_LIBDEVICE_TOO = (
    "acos acosh asin asinh atan atan2 atanh copysign cosh erfc erfinv expm1 fmod hypot isinf isnan "
    "lgamma log10 log1p pow signbit sinh tan tanh trunc"
)
_LIBDEVICE |= {name: getattr(torch, name) for name in (*_NAMED_ALIKE, *_IN_LIBDEVICE_TOO.split())}


class Builder(InterpreterBuilder):  # type: ignore[misc]
    memory: Memory
    # The numbers of those that are running.
    programs: np.ndarray

    def __init__(self) -> None:
        super().__init__()
        self.options = InterpreterOptions(sanitize_overflow=False)

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsGpu(f"the interpreter has no `{name.removeprefix('create_')}`")

    def constant(self, value: float, dtype: tl.dtype) -> Floats:
        return Floats(torch.tensor([value], dtype=torch.float64).to(held_as(dtype)), dtype)

    def get_fp16(self, value: float) -> Floats:
        return self.constant(value, tl.float16)

    def get_fp32(self, value: float) -> Floats:
        return self.constant(value, tl.float32)

    def get_fp64(self, value: float) -> Floats:
        return self.constant(value, tl.float64)

    def get_null_value(self, dtype: tl.dtype) -> Handle:
        return handle_of(np.zeros(1), dtype.scalar)

    def cast_impl(self, source: Handle, dtype: tl.dtype) -> Handle:
        return handle_of(source.data, dtype.scalar)

    def create_fp_to_fp(self, source: Handle, dtype: tl.dtype, rounding: object) -> Handle:
        return self.cast_impl(source, dtype)

    def create_bitcast(self, source: Handle, dtype: tl.dtype) -> Handle:
        if isinstance(source, Floats) or dtype.scalar.is_floating():
            return reinterpreted(source, dtype.scalar)
        return super().create_bitcast(source, dtype)

    def create_make_range(self, dtype: tl.dtype, start: int, stop: int) -> Handle:
        log.blocks.add(stop - start)
        return TensorHandle(np.arange(start, stop, dtype=np.int32)[None], tl.int32)

    def create_get_program_id(self, axis: int) -> Handle:
        return handle_of(np.unravel_index(self.programs, self.grid_dim, "F")[axis], tl.int32)

    def create_histogram(self, values: Handle, bins: int, mask: Handle | None) -> Handle:
        counted = np.equal(values.data[..., None], np.arange(bins))
        return handle_of(
            (counted if mask is None else counted & mask.data[..., None]).sum(1), tl.int32
        )

    def create_select(self, condition: TensorHandle, yes: Handle, no: Handle) -> Handle:
        if isinstance(yes, Floats):
            return Floats(torch.where(tensor_of(condition), yes.data, no.data), no.dtype)
        return super().create_select(condition, yes, no)

    def create_dot(self, a: Handle, b: Handle, total: Handle, *precision: object) -> Handle:
        if not isinstance(total, Floats):
            return super().create_dot(a, b, total, *precision)
        wide = torch.promote_types(total.data.dtype, torch.float32)
        return handle_of(a.data.to(wide) @ b.data.to(wide) + total.data, total.dtype)

    def create_masked_load(
        self, pointers: TensorHandle, mask: TensorHandle, other: Handle | None, *_: object
    ) -> Handle:
        return self.memory.load(pointers, mask.data, other)

    def create_masked_store(
        self, pointers: TensorHandle, value: Handle, mask: TensorHandle, *_: object
    ) -> None:
        self.memory.store(pointers, value, mask.data)

    def create_advance(self, pointer: Any, steps: list[TensorHandle]) -> Any:
        moved = copy.copy(pointer)
        moved.offsets = list(map(self.create_add, pointer.offsets, steps))
        return moved

    def create_tensor_pointer_load(
        self, pointer: Any, checked: Sequence[int], padding: object, *_: object
    ) -> Handle:
        return self._load_tile(pointer, pointer.offsets, checked, padding)

    def create_tensor_pointer_store(
        self, pointer: Any, value: Handle, checked: Sequence[int], *_: object
    ) -> None:
        pointers, mask = self._tile(pointer, pointer.offsets, checked)
        self.memory.store(pointers, value, mask)

    def create_make_tensor_descriptor(
        self, base: Any, shape: Any, strides: Any, block: Any, is_signed: bool, padding: object
    ) -> Any:
        return TensorDescHandle(base, shape, strides, block, padding)

    def create_descriptor_load(self, tiled: Any, offsets: list[TensorHandle], *_: object) -> Handle:
        return self._load_tile(tiled, offsets, range(tiled.ndim), tiled.padding)

    def create_descriptor_store(
        self, tiled: Any, value: Handle, offsets: list[TensorHandle]
    ) -> None:
        pointers, mask = self._tile(tiled, offsets, range(tiled.ndim))
        self.memory.store(pointers, value, mask)

    def _load_tile(
        self, tiled: Any, offsets: list[TensorHandle], checked: Sequence[int], padding: object
    ) -> Handle:
        pointers, mask = self._tile(tiled, offsets, checked)
        nan = (
            handle_of(np.array(np.nan), tl.float32)
            if padding == ir.PADDING_OPTION.PAD_NAN
            else None
        )
        return self.memory.load(pointers, mask, nan)

    def _tile(
        self, tiled: Any, offsets: list[TensorHandle], checked: Sequence[int]
    ) -> tuple[TensorHandle, np.ndarray]:
        """The pointers of a block pointer or a descriptor, and which of them are within its shape."""

        def spread(scalar: TensorHandle) -> Any:
            return blocks.reshape(scalar, [1] * len(offsets)).data

        steps, mask = np.zeros(1, np.int64), np.ones(1, bool)
        for axis, lanes in enumerate(np.indices(tuple(map(int, tiled.block_shape)), sparse=True)):
            places = spread(offsets[axis]) + lanes
            steps = steps + places * spread(tiled.strides[axis])
            if axis in checked:
                mask = mask & (places >= 0) & (places < spread(tiled.shape[axis]))
        base = blocks.like(tiled.base, spread(tiled.base))
        return self.create_addptr(base, TensorHandle(steps, tl.int64)), mask

    def create_atomic_rmw(
        self, operation: Any, pointers: TensorHandle, value: Handle, mask: TensorHandle, *_: object
    ) -> Handle:
        shape = (len(self.programs), *pointers.data.shape[1:])
        addresses, waiting = (np.broadcast_to(x.data, shape).copy() for x in (pointers, mask))
        before = handle_of(np.zeros(shape), value.dtype)
        # Lanes that share an address take turns.
        while waiting.any():
            lanes, turn = np.flatnonzero(waiting), np.zeros(shape, bool)
            turn.flat[lanes[np.unique(addresses.flat[lanes], return_index=True)[1]]] = True
            before = self.memory.load(pointers, turn, before, is_atomic=True)
            after = _ATOMICS[operation](tensor_of(before), tensor_of(value))
            self.memory.store(pointers, handle_of(after, value.dtype), turn)
            waiting &= ~turn
        return before

    def create_atomic_cas(
        self, pointers: TensorHandle, expected: Handle, value: Handle, *_: object
    ) -> Handle:
        # It may be a lock, so programs that share it take turns.
        addresses = np.broadcast_to(
            pointers.data.reshape(len(pointers.data), -1)[:, 0], self.programs.shape
        )
        turns: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        agreed(np.array([next(turns[address]) for address in addresses]))
        before = self.memory.load(pointers, np.ones(1, bool), None)
        self.memory.store(pointers, value, (tensor_of(before) == tensor_of(expected)).numpy())
        return before

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Handle], dtype: tl.dtype, *_: Any
    ) -> Handle:
        # As in __nv_tanhf, __nv_fast_expf, __nv_isnand and __nv_fdiv_rn.
        name = re.sub(r"^__nv_(fast_)?|_rn$", "", symbol)
        function = _LIBDEVICE.get(name) or (name[-1] in "fd" and _LIBDEVICE.get(name[:-1]))
        if not function:
            raise NeedsGpu(f"the interpreter has no `{symbol}`")
        return handle_of(function(*map(tensor_of, operands)), dtype.scalar)

    def create_inline_asm(self, *_: object) -> NoReturn:
        raise NeedsGpu("the interpreter can't run inline assembly")

    def create_print(self, *_: object) -> None:
        """Nobody would read it."""


def _on_floats(name: str, function: _Function, gives: tl.dtype | None = None) -> None:
    inherited = getattr(InterpreterBuilder, name)

    def operation(builder: Builder, first: Handle, *others: Any) -> Any:
        if not isinstance(first, Floats):
            return inherited(builder, first, *others)
        given = (tensor_of(x) if isinstance(x, Floats | TensorHandle) else x for x in others)
        return handle_of(function(first.data, *given), gives or first.dtype)

    setattr(Builder, name, operation)


for _name in _REARRANGEMENTS.split():
    setattr(Builder, f"create_{_name}", staticmethod(getattr(blocks, _name)))
for _name, _function in _ON_FLOATS.items():
    _on_floats(f"create_{_name}", _function)
for _name, _in_torch in _COMPARISONS.items():
    _on_floats(f"create_fcmp{_name}", getattr(torch, _in_torch), tl.int1)


class Semantic(TritonSemantic):  # type: ignore[misc]
    """Triton's rules for types, but for wide floats, which all pass for float32."""

    def scalar_constant(self, value: Any, dtype: tl.dtype) -> tl.tensor:
        if dtype.is_floating():
            return tl.tensor(self.builder.constant(value, dtype), dtype)
        return super().scalar_constant(value, dtype)

    def cast(self, value: tl.tensor, dtype: tl.dtype, rounding: str | None = None) -> tl.tensor:
        if is_wide() and dtype.scalar.is_floating():
            dtype, rounding = tl.float32, None
        return super().cast(value, dtype, rounding)

    def dot(
        self, a: tl.tensor, b: tl.tensor, total: tl.tensor | None, *rest: Any, **named: Any
    ) -> tl.tensor:
        if is_wide() and a.dtype.is_floating():
            a, b = self.cast(a, tl.float32), self.cast(b, tl.float32)
            total = None if total is None else self.cast(total, tl.float32)
            return super().dot(a, b, total, None, None, tl.float32)
        return super().dot(a, b, total, *rest, **named)

    def atomic_max(self, pointers: tl.tensor, value: tl.tensor, mask: Any, *_: str) -> tl.tensor:
        return self._atomic(ir.ATOMIC_OP.MAX, pointers, value, mask)

    def atomic_min(self, pointers: tl.tensor, value: tl.tensor, mask: Any, *_: str) -> tl.tensor:
        return self._atomic(ir.ATOMIC_OP.MIN, pointers, value, mask)

    def _atomic(self, operation: Any, *operands: Any) -> tl.tensor:
        """Triton would take floats apart into bits."""
        pointers, value, mask = self.atom_red_typechecking_impl(*operands, "max")
        handles = (x.handle for x in (pointers, value, mask))
        return tl.tensor(self.builder.create_atomic_rmw(operation, *handles), value.type)


builder = Builder()
semantic = Semantic(builder)
