"""Spares most random initialisation, which takes longer than the rest of a constructor."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

# A prime, so that the rows of a matrix still differ.
_PERIOD = 4093
_MANY_WEIGHTS = 5 * _PERIOD
_are_few = False


def install() -> None:
    """A mode of torch's would slow every other operation too."""
    for name in ("uniform_", "normal_", "erfinv_"):
        setattr(torch.nn.Parameter, name, _sparing(name))


@contextlib.contextmanager
def few_draws(are_few: bool = True) -> Iterator[None]:
    """A large parameter repeats a few drawn values."""
    global _are_few
    outer, _are_few = _are_few, are_few
    try:
        yield
    finally:
        _are_few = outer


def _sparing(name: str) -> Callable[..., Any]:
    fill = getattr(torch.Tensor, name)

    def sparing(weight: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if not (_are_few and _is_large(weight)):
            return fill(weight, *args, **kwargs)
        # To a mode that counts work, this is the one operation.
        detached = weight.detach()
        with torch._C.DisableTorchFunction():
            flat = detached.view(-1)
            if name == "erfinv_" and not flat[:_PERIOD].equal(flat[_PERIOD : 2 * _PERIOD]):
                # It draws nothing, and can be spared only after a draw that was.
                return fill(weight)
            sample, rest = fill(flat[:_PERIOD], *args, **kwargs), len(flat) % _PERIOD
            flat[_PERIOD : len(flat) - rest].view(-1, _PERIOD).copy_(sample)
            flat[len(flat) - rest :].copy_(sample[:rest])
        return weight

    return sparing


def _is_large(weight: torch.Tensor) -> bool:
    is_large = type(weight) is torch.nn.Parameter and weight.numel() > _MANY_WEIGHTS
    return is_large and weight.is_contiguous() and weight.is_floating_point()
