"""Turns gradients on for a `forward` that raises without them, as a gradient penalty does."""

import functools
import inspect
import random
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

TAKES_GRADIENTS = re.compile(r"\bgrad\(")
_LACKS_THEM = "does not require grad and does not have a grad_fn"


def retry_with_gradients(cls: Any, report: Callable[[str], None]) -> None:
    forward = inspect.getattr_static(cls, "forward", None)
    if not (inspect.isfunction(forward) and issubclass(cls, torch.nn.Module)):
        return

    @functools.wraps(forward)
    def retrying(*args: Any, **kwargs: Any) -> Any:
        restore_generators = _saved_generators()
        try:
            return forward(*args, **kwargs)
        except RuntimeError as error:
            if torch.is_grad_enabled() or _LACKS_THEM not in str(error):
                raise
        restore_generators()
        with torch.enable_grad():
            result = forward(*args, **kwargs)
        report("turned gradients on, since `forward` takes some")
        return result

    cls.forward = retrying


def _saved_generators() -> Callable[[], None]:
    of_torch, of_python = torch.get_rng_state(), random.getstate()
    of_numpy = np.random.get_state()  # noqa: NPY002

    def restore() -> None:
        torch.set_rng_state(of_torch)
        random.setstate(of_python)
        np.random.set_state(of_numpy)  # noqa: NPY002

    return restore
