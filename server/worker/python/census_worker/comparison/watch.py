"""Watches the operations of a trial: what they cost, and what they do with masks and labels."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from census_worker.kernels.log import log

# Work is in units of about a nanosecond, but is the same on every machine.
_PER_OPERATION = 10_000
_PER_KERNEL_STEP = 50_000
_PER_JUMP = 300
_PRODUCTS_PER_UNIT = 16
# Reading more weights than this would take longer than the call.
FEW_WEIGHTS = 20_000
# Masked scores are below this.
_MASKED = -1e3

_WEIGHTED = {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"}
_EQUALITIES = {"eq", "ne", "__eq__", "__ne__"}
_ORDERS = {"lt", "le", "gt", "ge", "__lt__", "__le__", "__gt__", "__ge__"}
_SUMS = {"add", "add_", "__add__", "__radd__", "__iadd__"}
_PICKS = {"gather", "scatter", "scatter_", "one_hot", "take_along_dim", "__getitem__"}
_TESTS_FOR: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("isnan", "nanmean", "nansum"), (math.nan,)),
    **dict.fromkeys(("isfinite", "nan_to_num"), (math.nan, -math.inf, math.inf)),
    "isinf": (-math.inf, math.inf),
    "isneginf": (-math.inf,),
    "isposinf": (math.inf,),
}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
ATTENDING = {"softmax", *_ATTENTION}

# Our own operations need no mode, and each that is on would make them several times slower.
unwatched: Callable[[], AbstractContextManager[object]] = torch._C.DisableTorchFunction


class Event(Enum):
    # A sign that the code wants an additive mask.
    ADDED_BOOLEANS = auto()
    # Torch's own attention got a mask, and it takes both kinds.
    PASSED_A_MASK_ON = auto()
    MASKED_A_WHOLE_ROW = auto()
    # A sign that it wants a mask of ones and zeros.
    SUBTRACTED_FROM_ONE = auto()
    # Torch's own loss got probabilities as its target, and it takes labels too.
    PASSED_A_TARGET_ON = auto()


class TooCostly(BaseException):
    """No Exception, so that submitted code doesn't catch it."""


class Watch(TorchFunctionMode):
    def __init__(self, max_work: int) -> None:
        super().__init__()
        self.work = 0
        # The elements of the largest array.
        self.largest = 0
        self.events: set[Event] = set()
        # The names of those that gave an array.
        self.operations: set[str] = set()
        # The integers that integer arrays were compared with, and the sizes of the tables they index.
        self.labels: set[int] = set()
        self.tables: set[int] = set()
        # By each value that floats were tested for, whether some of an array had it, and some not.
        self.marks: dict[str, bool] = {}
        # Whether an integer array picked elements, as labels do.
        self.indexes = False
        # How often each shape of floats came out of a layer, and the keys of the first attention.
        self.shapes = Counter[tuple[int, ...]]()
        self.keys = 0
        self._max_work = max_work

    def count_a_jump(self) -> None:
        """With a value that it wasn't written for, a loop of plain Python may never end."""
        self._spend(_PER_JUMP)

    def count_a_kernel_step(self) -> None:
        self._spend(_PER_KERNEL_STEP)

    @property
    def is_spent(self) -> bool:
        return self.work > self._max_work

    def _spend(self, work: int) -> None:
        self.work += work
        if self.is_spent:
            raise TooCostly

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        result = func(*args, **kwargs)
        first = result[0] if type(result) is tuple and result else result
        if isinstance(first, torch.Tensor) and not torch.nn.parameter.is_lazy(first):
            self.operations.add(name)
            with unwatched():
                self._count(name, args, first)
                if args and isinstance(args[0], torch.Tensor) and not log.is_running:
                    self._notice(name, args, kwargs)
        return result

    def _count(self, name: str, args: tuple[Any, ...], result: torch.Tensor) -> None:
        size, products = result.numel(), 0
        if name in _WEIGHTED and len(args) > 1:
            products = size * args[1].numel() // max(1, len(args[1]))
            self.shapes[tuple(result.shape)] += 1
        elif name == "softmax" and result.dim() > 2:
            self.keys = self.keys or result.shape[-1]
        elif name in ("matmul", "bmm", "__matmul__") and args:
            products = size * args[0].shape[-1]
        elif name in _ATTENTION and len(args) > 1:
            is_per_head = name == "scaled_dot_product_attention"
            keys = args[1].shape[-2] if is_per_head else args[1].shape[0] * args[4]
            size, products = size // max(1, result.shape[-1]) * keys, 2 * size * keys
            self.keys = self.keys or args[1].shape[-2 if is_per_head else 0]
        self.largest = max(self.largest, size)
        self._spend(_PER_OPERATION + size + products // _PRODUCTS_PER_UNIT)

    def _notice(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        first, second = args[0], args[1] if len(args) > 1 else None
        if first.is_floating_point() and (name in _EQUALITIES or name in _TESTS_FOR):
            for mark in _TESTS_FOR.get(name, [math.nan if second is first else second]):
                self._notice_mark(first, mark)
        if name in _PICKS:
            operands = (*args, *kwargs.values(), *(second if type(second) is tuple else ()))
            self.indexes |= any(getattr(a, "dtype", None) == torch.int64 for a in operands)
        if name in _SUMS and isinstance(second, torch.Tensor):
            if torch.bool in (first.dtype, second.dtype) and first.dtype != second.dtype:
                self.events.add(Event.ADDED_BOOLEANS)
        elif name == "__rsub__" and isinstance(second, int | float) and second == 1:
            if first.numel() and first.is_floating_point() and first.min() < _MASKED:
                self.events.add(Event.SUBTRACTED_FROM_ONE)
        elif name in _EQUALITIES | _ORDERS and first.dtype == torch.int64 and type(second) is int:
            self.labels |= {second} if name in _EQUALITIES else {second - 1, second, second + 1}
        elif type(kwargs.get("ignore_index")) is int:
            self.labels.add(kwargs["ignore_index"])
            if isinstance(second, torch.Tensor) and second.is_floating_point():
                self.events.add(Event.PASSED_A_TARGET_ON)
        elif name == "embedding" and isinstance(second, torch.Tensor):
            self.tables.add(len(second))
        elif name == "softmax" and 0 < first.numel() < FEW_WEIGHTS and first.dim():
            if (first.amax(-1) < _MASKED).any():
                self.events.add(Event.MASKED_A_WHOLE_ROW)
        elif name in _ATTENTION:
            masks = (kwargs.get("attn_mask"), kwargs.get("key_padding_mask"), *args[3:4])
            if any(isinstance(mask, torch.Tensor) for mask in masks):
                self.events.add(Event.PASSED_A_MASK_ON)

    def _notice_mark(self, array: torch.Tensor, mark: object) -> None:
        if isinstance(mark, int | float) and array.layout == torch.strided and not array.is_meta:
            count = int((array.isnan() if math.isnan(mark) else array == mark).sum())
            text = str(float(mark)).removesuffix(".0")
            self.marks[text] = self.marks.get(text, False) or 0 < count < array.numel()
