"""Spares the fit most random initialisation, which takes longer than the rest of a constructor."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# A prime, so that the rows of a matrix still differ.
_PERIOD = 4093
_MANY_WEIGHTS = 5 * _PERIOD
_BY_FAN = {"kaiming_uniform_", "kaiming_normal_"}
_ELEMENTWISE = {"uniform_", "normal_", "erfinv_"}


class FewDraws(TorchFunctionMode):
    """A large parameter repeats a few drawn values."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name not in _BY_FAN and name not in _ELEMENTWISE:
            return func(*args, **kwargs)
        weight = args[0] if args else kwargs["tensor"]
        is_large = type(weight) is torch.nn.Parameter and weight.numel() > _MANY_WEIGHTS
        if not (is_large and weight.is_contiguous() and weight.is_floating_point()):
            return func(*args, **kwargs)
        flat = weight.detach().view(-1)
        sample = flat[:_PERIOD]
        if name in _BY_FAN:
            sample.normal_(std=(len(weight) / len(flat)) ** 0.5)
        else:
            func(sample, *args[1:], **{k: v for k, v in kwargs.items() if k != "tensor"})
        rest = len(flat) % _PERIOD
        flat[_PERIOD : len(flat) - rest].view(-1, _PERIOD).copy_(sample)
        flat[len(flat) - rest :].copy_(sample[:rest])
        return weight
