"""For scripts that run kernels. The client's scripts quote it too."""

import os
import zlib
from typing import Any

import torch


def interpret_kernels() -> None:
    """Has Triton run kernels on the CPU, and lets code believe that its tensors are on a GPU."""
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import Autotuner, interpreter

    class Device(str):
        type, index = "cuda", 0  # type: ignore[assignment]

    def in_torch(name: str) -> Any:
        def function(first: Any, *others: Any) -> Any:
            given = [x.handle.data if isinstance(x, tl.tensor) else x for x in (first, *others)]
            values = getattr(torch, name)(*map(torch.tensor, given)).numpy()
            data = values.astype(first.handle.data.dtype)
            return tl.tensor(interpreter.TensorHandle(data, first.dtype), first.type)

        return function

    def patch_tensor(tensor: Any, *scope: Any) -> None:
        patch(tensor, *scope)
        tensor.__index__ = lambda x: int(x.handle.data.item())  # Its own fails in NumPy 2.4.

    torch.Tensor.is_cuda, torch.Tensor.device = True, Device("cpu")  # type: ignore[assignment]
    for name in filter(vars(torch).get, [n for n in vars(libdevice) if n[0] != "_"]):
        setattr(libdevice, name, in_torch(name))
    patch, interpreter._patch_lang_tensor = interpreter._patch_lang_tensor, patch_tensor
    Autotuner._bench = rank_of_config


def rank_of_config(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> list[int]:
    """In place of its time. That chooses alike on every machine, and differently for each size."""
    given = tuner.nargs | kwargs
    sizes = [given[name] for name in tuner.keys if isinstance(given.get(name), int)]
    return [zlib.crc32(f"{config.kwargs} {sizes}".encode())]
