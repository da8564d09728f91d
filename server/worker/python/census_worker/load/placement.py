"""Sends what code places on a GPU by name to the worker's device instead."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

NAMES_A_GPU = re.compile(r"cuda|get_device|\bgpu|device\w*\s*=\s*\d|\.to\(\d", re.IGNORECASE)
_TENSOR_TYPES = ("Float", "Double", "Half", "Long", "Int", "Byte", "Bool")


class Placement(TorchFunctionMode):
    def __init__(self, device: torch.device, report: Callable[[str], None]) -> None:
        super().__init__()
        self._device = device
        self._report = report

    def install(self) -> None:
        """For the rest of the process."""
        self.__enter__()  # type: ignore[no-untyped-call]
        if self._device.type != "cpu":
            return
        replacements: dict[str, object] = {
            "current_device": lambda: 0,
            "device": lambda _: contextlib.nullcontext(),
            **dict.fromkeys(("set_device", "synchronize"), lambda *_, **__: None),
            **{f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _TENSOR_TYPES},
        }
        vars(torch.cuda).update(replacements)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "cuda":
            return args[0].to(self._moved())
        if _is_gpu(kwargs.get("device")):
            kwargs["device"] = self._moved()
        position = {"to": 1, "_parse_to": 0}.get(name)
        if position is not None and any(map(_is_gpu, args[position : position + 1])):
            args = (*args[:position], self._moved(), *args[position + 1 :])
        if name == "type" and ".cuda." in str(args[1:]):
            return func(args[0], args[1].replace(".cuda", "")).to(self._moved())
        return func(*args, **kwargs)

    def _moved(self) -> torch.device:
        self._report("moved hard-coded CUDA placement to the worker's device")
        return self._device


def _is_gpu(device: object) -> bool:
    if isinstance(device, torch.device | str):
        return str(device).startswith("cuda")
    return type(device) is int
