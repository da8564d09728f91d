"""What the source for a built module calls. It is sent along, and runs in the server's sandbox.

A report lists the lines that no probe ran, so each case has a function, which is sent only if needed.
"""

import base64
import json
import zlib
from typing import Any

import torch


def packed(values: list[Any]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(values).encode())).decode()


def constant(text: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    numbers = json.loads(zlib.decompress(base64.b64decode(text)))
    return torch.tensor(numbers, dtype=dtype).reshape(shape)


def weight(shape: tuple[int, ...], dtype: torch.dtype, fill: float | None) -> torch.nn.Parameter:
    """The server replaces its values, but goes by whether they were all one number."""
    values = (
        torch.randn(shape, dtype=dtype) if fill is None else torch.full(shape, fill, dtype=dtype)
    )
    return torch.nn.Parameter(values)


def restored_module(blank: Any, state: dict[str, Any]) -> Any:
    torch.nn.Module.__init__(blank)
    return restored(blank, vars(blank) | state)


def restored(blank: Any, state: dict[str, Any]) -> Any:
    blank.__setstate__(state)
    return blank


def with_attributes(blank: Any, state: dict[str, Any]) -> Any:
    vars(blank).update(state)
    return blank
