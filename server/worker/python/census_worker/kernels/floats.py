"""Inside the interpreter, torch holds the floats, and NumPy only integers and pointers.

All that Census does to torch's operations then reaches into kernels: it promotes them to float64, follows
weights through them, takes their gradients and names their lines. NumPy also has no bfloat16.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle, _get_np_dtype

from census_worker.kernels.log import NeedsGpu

_TORCH_TYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8e5": torch.float8_e5m2,
    "fp8e4nv": torch.float8_e4m3fn,
}


@dataclass
class Floats:
    """The counterpart of Triton's TensorHandle."""

    data: torch.Tensor
    dtype: tl.dtype

    def set_attr(self, name: str, value: object) -> None:
        """Hints are for the compiler."""


type Handle = Floats | TensorHandle


def is_wide() -> bool:
    """Then every float is a float64, whatever the kernel casts it to. It takes them for float32."""
    return torch.get_default_dtype() == torch.float64


def storage_type(dtype: tl.dtype) -> torch.dtype:
    if not dtype.is_floating():
        return getattr(torch, _get_np_dtype(dtype).name)  # type: ignore[no-any-return]
    if dtype.name not in _TORCH_TYPES:
        raise NeedsGpu(f"the interpreter has no {dtype}")
    return _TORCH_TYPES[dtype.name]


def held_as(dtype: tl.dtype) -> torch.dtype:
    return torch.float64 if is_wide() and dtype.is_floating() else storage_type(dtype)


def handle_of(data: Any, dtype: tl.dtype) -> Handle:
    """From a tensor or an array of any dtype."""
    if dtype.is_floating():
        tensor = data if isinstance(data, torch.Tensor) else torch.from_numpy(np.array(data))
        return Floats(
            tensor if tensor.dtype == held_as(dtype) else tensor.to(held_as(dtype)), dtype
        )
    if isinstance(data, torch.Tensor):
        data = (data.double() if data.is_floating_point() else data).data.numpy()
    return TensorHandle(np.asarray(data).astype(_get_np_dtype(dtype)), dtype)


def tensor_of(handle: Handle) -> torch.Tensor:
    return handle.data if isinstance(handle, Floats) else torch.from_numpy(handle.data.copy())


def reinterpreted(handle: Handle, dtype: tl.dtype) -> Handle:
    """The same bits, as another type of their width. A wide float is rounded to float32 for that."""
    if not is_wide():
        return handle_of(tensor_of(handle).view(storage_type(dtype)), dtype)
    if not all(kind.is_int() or kind.primitive_bitwidth >= 32 for kind in (handle.dtype, dtype)):
        raise NotImplementedError("the bits of a half can't be had in float64")
    values = tensor_of(handle).data.numpy().astype(_get_np_dtype(handle.dtype))
    return handle_of(values.view(_get_np_dtype(dtype)), dtype)
