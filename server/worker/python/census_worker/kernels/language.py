"""Makes `triton.language` callable from plain Python.

Triton's interpreter patches it anew for each launch and each call within one, which takes most of its
time. These patches stay, and leave the compiler's calls as they were.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton.language as tl
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime.interpreter import TensorHandle

from census_worker.kernels import reductions
from census_worker.kernels.builder import builder, semantic
from census_worker.kernels.floats import Floats, handle_of, tensor_of
from census_worker.kernels.lockstep import agreed
from census_worker.kernels.log import log


def _static_assert(cond: object, msg: str = "") -> None:
    if not cond:
        raise CompileTimeAssertionFailure(None, None, msg)


def _hint(input: Any, values: object) -> Any:
    return input


# By name, the builtins that would need the compiler.
_REPLACED: dict[str, Callable[..., Any]] = {
    "reduce": reductions.reduce,
    "associative_scan": reductions.associative_scan,
    "static_assert": _static_assert,
    "static_print": lambda *_, **__: None,
    **dict.fromkeys(("multiple_of", "max_contiguous", "max_constancy"), _hint),
}


@functools.cache
def callable_from_python(builtin: Callable[..., Any]) -> Callable[..., Any]:
    replacement = _REPLACED.get(builtin.__name__)

    @functools.wraps(builtin)
    def call(*args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        if log.on_step and _semantic is None:
            log.on_step()
        if replacement and _semantic in (None, semantic):
            kwargs.pop("_generator", None)
            return replacement(*args, **kwargs)
        return builtin(*args, _semantic=_semantic or semantic, **kwargs)

    return call


def loop(*bounds: Any) -> Iterator[tl.tensor]:
    """Unlike Python's `range`, a kernel's gives tensors."""
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, end, step = (semantic.to_tensor(bound).handle for bound in (start, end, step))
    dtype = tl.int64 if tl.int64 in (start.dtype, end.dtype, step.dtype) else tl.int32
    first, last, stride = (bound.data.astype(np.int64) for bound in (start, end, step))
    turns = agreed(np.maximum(-((first - last) // stride), 0))
    return (tl.tensor(handle_of(first + turn * stride, dtype), dtype) for turn in range(turns))


@functools.cache
def install() -> None:
    # The compiler does the same as it meets them.
    vars(libdevice).update(inspect.getmembers(cuda_libdevice, tl.core.is_builtin))
    homes = (tl, tl.core, tl.math, tl.tensor, tl.core.tensor_descriptor_base)
    for home in (*homes, libdevice, cuda_libdevice):
        for name, builtin in inspect.getmembers(home, tl.core.is_builtin):
            setattr(home, name, callable_from_python(builtin))

    tl.tensor.__index__ = lambda x: agreed(tensor_of(x.handle).numpy())
    tl.tensor.__bool__ = _truth
    tl.tensor.T = property(lambda x: tl.trans(x))
    tl.range.__iter__ = lambda r: loop(r.start, r.end, r.step)
    tl.static_range.__iter__ = lambda r: iter(range(r.start, r.end, r.step))
    tl.static_range.__init__ = _with_constants(tl.static_range.__init__)
    to_ir = tl.dtype.to_ir
    tl.dtype.to_ir = lambda dtype, own: dtype if own is builder else to_ir(dtype, own)


def is_interpreted(value: object) -> bool:
    return isinstance(getattr(value, "handle", None), Floats | TensorHandle)


def _truth(x: tl.tensor) -> bool:
    """Triton itself tests a block only to see that there is one."""
    return (
        not is_interpreted(x)
        or x.type.is_block()
        or bool(agreed(tensor_of(x.handle).bool().numpy()))
    )


def _with_constants(function: Callable[..., None]) -> Callable[..., None]:
    def constant(value: object) -> object:
        return tl.constexpr(value) if isinstance(value, int) else value

    return lambda self, *args, **kwargs: function(
        self, *map(constant, args), **{name: constant(value) for name, value in kwargs.items()}
    )
