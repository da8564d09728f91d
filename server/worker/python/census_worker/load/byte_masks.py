"""Lets old code mask with bytes, as torch allowed before it had booleans."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

MAKES_BYTES = re.compile(r"\.byte\(\)|ByteTensor")
_TAKES_A_MASK = re.compile(r"masked_(fill|select|scatter)_?|__[gs]etitem__")


class ByteMasks(TorchFunctionMode):
    def __init__(self, report: Callable[[str], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        is_bytes = len(args) > 1 and getattr(args[1], "dtype", None) is torch.uint8
        if is_bytes and _TAKES_A_MASK.fullmatch(getattr(func, "__name__", "")):
            self._report("restored the removed masks of `torch.uint8`")
            args = (args[0], args[1].bool(), *args[2:])
        return func(*args, **(kwargs or {}))
