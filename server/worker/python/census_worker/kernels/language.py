"""Makes `triton.language` callable from plain Python.

Triton's interpreter patches it anew for each launch and each call within one, which takes most of its
time. These patches stay, and leave the compiler's calls as they were.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime.interpreter import TensorHandle

from census_worker.kernels import reductions
from census_worker.kernels.builder import builder, semantic
from census_worker.kernels.floats import Floats, handle_of


def _static_assert(cond: object, msg: str = "") -> None:
    if not cond:
        raise AssertionError(msg)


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
        if replacement and _semantic in (None, semantic):
            kwargs.pop("_generator", None)
            return replacement(*args, **kwargs)
        return builtin(*args, _semantic=_semantic or semantic, **kwargs)

    return call


def loop(*bounds: Any) -> Iterator[tl.tensor]:
    """Unlike Python's `range`, a kernel's gives tensors."""
    is_long = any(getattr(bound, "dtype", None) == tl.int64 for bound in bounds)
    dtype = tl.int64 if is_long else tl.int32
    return (tl.tensor(handle_of([n], dtype), dtype) for n in range(*bounds))


@functools.cache
def install() -> None:
    # The compiler does the same as it meets them.
    vars(libdevice).update(inspect.getmembers(cuda_libdevice, tl.core.is_builtin))
    homes = (tl, tl.core, tl.math, tl.tensor, tl.core.tensor_descriptor_base)
    for home in (*homes, libdevice, cuda_libdevice):
        for name, builtin in inspect.getmembers(home, tl.core.is_builtin):
            setattr(home, name, callable_from_python(builtin))

    tl.tensor.__index__ = lambda x: int(x.handle.data.item())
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
    return bool(x.handle.data.item()) if is_interpreted(x) and not x.type.is_block() else True


def _with_constants(function: Callable[..., None]) -> Callable[..., None]:
    def constant(value: object) -> object:
        return tl.constexpr(value) if isinstance(value, int) else value

    return lambda self, *args, **kwargs: function(
        self, *map(constant, args), **{name: constant(value) for name, value in kwargs.items()}
    )
