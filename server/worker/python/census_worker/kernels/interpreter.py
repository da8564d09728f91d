"""Runs a kernel on the CPU."""

import functools
import math
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.jit import JITFunction, KernelParam
from triton.tools.tensor_descriptor import TensorDescriptor

from census_worker.kernels import language
from census_worker.kernels.builder import builder, semantic
from census_worker.kernels.lockstep import run_programs
from census_worker.kernels.log import log
from census_worker.kernels.memory import Memory, tensors_in, visiting
from census_worker.kernels.rewriting import function_of

# A kernel's text may name a larger block than its constant parameters do.
_LEAST_BLOCK = 1024


def run(kernel: JITFunction, grid: tuple[int, int, int], arguments: dict[str, Any]) -> None:
    _install()
    function = function_of(kernel)
    with (
        # A dispatch mode sees nothing of a kernel on a GPU either.
        torch._C._DisableTorchDispatch(),
        visiting(tensors_in(arguments.values()), "cpu") as storages,
        np.errstate(all="ignore"),
    ):
        builder.memory = Memory(kernel.__name__, storages)
        builder.set_grid_dim(*grid)
        log.is_running = True
        try:
            values = [_as_parameter(param, arguments[param.name]) for param in kernel.params]

            def run_some(programs: np.ndarray) -> None:
                builder.programs = programs
                function(*values)

            sides = sorted(value for value in values if type(value) is int and value > 1)
            block = max(_LEAST_BLOCK, math.prod(sides[-2:]))
            run_programs(math.prod(grid), block, builder.memory, run_some)
        finally:
            log.is_running = False
            del builder.memory


@functools.cache
def _install() -> None:
    language.install()
    JITFunction.__call__ = lambda kernel, *args, **kwargs: function_of(kernel)(*args, **kwargs)
    # As in `x.sum()`.
    JITFunction.__get__ = lambda kernel, owner, _=None: (
        functools.partial(kernel, owner) if language.is_interpreted(owner) else kernel
    )


def _as_parameter(parameter: KernelParam, value: Any) -> Any:
    if parameter.is_constexpr or isinstance(value, tl.constexpr):
        return value.value if isinstance(value, tl.constexpr) else value
    converted = _converted(parameter.name, value)
    if isinstance(value, int | float) and parameter.annotation_type:
        return semantic.cast(converted, tl.str_to_ty(parameter.annotation_type, None))
    return converted


def _converted(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return semantic.to_tensor(value)
    if isinstance(value, tuple):
        items = [_converted(name, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, TensorDescriptor):
        base = builder.memory.pointer_to(name, value.base)
        shape, strides = _converted(name, (tuple(value.shape), tuple(value.strides[:-1])))
        block = list(map(tl.constexpr, value.block_shape))
        return semantic.make_tensor_descriptor(
            base, shape, [*strides, tl.constexpr(1)], block, value.padding
        )
    return (
        builder.memory.pointer_to(name, value) if any(True for _ in tensors_in([value])) else value
    )
