"""Sends what code places on a GPU by name to the worker's device instead."""

import ast
import contextlib
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from census_worker import reuse

NAMES_A_GPU = re.compile(r"cuda|get_device|\bgpu|device\w*\s*=\s*\d|\.to\(\d", re.IGNORECASE)
MOVED = "moved hard-coded CUDA placement to the worker's device"
_PLACING = frozenset({"cuda", "to", "_parse_to", "type"})
_TENSOR_TYPES = ("Float", "Double", "Half", "Long", "Int", "Byte", "Bool")


def without_prose(code: str) -> str:
    """Comments and docstrings mention GPUs far more often than code does."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)


class Placement(TorchFunctionMode):
    def __init__(self, device: Callable[[], str], report: Callable[[str], None]) -> None:
        super().__init__()
        self._device = device
        self._report = report

    def install(self) -> None:
        """For the rest of the job."""
        reuse.enter_mode(self)
        replacements = {f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _TENSOR_TYPES}
        if not torch.cuda.is_initialized():
            replacements |= {
                "current_device": lambda: 0,
                "device": contextlib.nullcontext,
                "synchronize": lambda *_, **__: None,
            }
        for name, value in (replacements | {"set_device": lambda *_, **__: None}).items():
            reuse.patch(vars(torch.cuda), name, value)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name not in _PLACING and kwargs.get("device") is None:
            return func(*args, **kwargs)
        if name == "cuda":
            return args[0].to(self._moved())
        if self._is_elsewhere(kwargs.get("device")):
            kwargs = kwargs | {"device": self._moved()}
        position = {"to": 1, "_parse_to": 0}.get(name)
        if position is not None and any(map(self._is_elsewhere, args[position : position + 1])):
            args = (*args[:position], self._moved(), *args[position + 1 :])
        if name == "type" and ".cuda." in str(args[1:]):
            return func(args[0], args[1].replace(".cuda", "")).to(self._moved())
        return func(*args, **kwargs)

    def _is_elsewhere(self, device: object) -> bool:
        return _is_gpu(device) and device != torch.device(self._device())

    def _moved(self) -> torch.device:
        self._report(MOVED)
        return torch.device(self._device())


def _is_gpu(device: object) -> bool:
    if isinstance(device, torch.device | str):
        return str(device).startswith("cuda")
    return type(device) is int
