"""What the source for a built module calls. It is sent along, and runs in the server's sandbox."""

import base64
import json
import zlib
from typing import Any

import torch


def packed(values: list[Any]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(values).encode())).decode()


def constant(values: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    numbers = json.loads(zlib.decompress(base64.b64decode(values)))
    if dtype.is_complex:
        return torch.tensor([complex(*pair) for pair in numbers], dtype=dtype).reshape(shape)
    return torch.tensor(numbers, dtype=dtype).reshape(shape)


def weight(shape: tuple[int, ...], dtype: torch.dtype, fill: float | None) -> torch.nn.Parameter:
    """The server replaces its values, but goes by whether they were all one number."""
    values = (
        torch.randn(shape, dtype=dtype) if fill is None else torch.full(shape, fill, dtype=dtype)
    )
    return torch.nn.Parameter(values)


def restored(instance: Any, state: Any) -> Any:
    """Gives a blank instance its state, as `copy` does."""
    if isinstance(instance, torch.nn.Module):
        torch.nn.Module.__init__(instance)
        state = vars(instance) | state
    if hasattr(type(instance), "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance
