"""Records the operations of a demonstration's calls, to find the line that is to blame."""

import contextlib
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from census_worker.findings.demonstrations.layer import TOLERANCE, Layer, arrays_of, gap_between
from census_worker.host import Json
from census_worker.submitted import ROOT, location

# Of all the results that one call's trace keeps. Later operations go unrecorded.
_MAX_ELEMENTS = 30_000_000


@dataclass
class Operation:
    # As the code calls it, but without underscores: "pow", "softmax".
    name: str
    line: tuple[str, int]
    operands: tuple[Any, ...]
    # A copy of the first array that it gave.
    result: torch.Tensor
    is_in_place: bool

    @property
    def location(self) -> Json:
        return location(*self.line)


type Trace = list[Operation]


class TracedLayer(Layer):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # One for each call.
        self.traces: list[Trace] = []
        # By the address of its values, where an array was first seen.
        self.origins: dict[int, tuple[str, int]] = {}
        # In the backward pass, each line that made NaN or infinity out of finite gradients.
        self.spoilers: list[tuple[str, int]] = []
        # Each line that drew from torch's generator.
        self.draws: list[tuple[str, int]] = []
        self._alive: list[torch.Tensor] = []
        self._hooked: set[Any] = {None}

    def build(self, training: bool = False, noise: float = 1) -> Any:
        with _Observing(self._note_origin):
            return super().build(training, noise)

    def call_in_place(
        self, instance: Any, values: dict[str, Any], seed: int = 0, grad: bool = False
    ) -> Any:
        trace: Trace = []
        self.traces.append(trace)
        self.passed, room = values, _MAX_ELEMENTS
        state = torch.Generator().manual_seed(seed).get_state()

        def record(name: str, line: tuple[str, int], operands: Any, result: torch.Tensor) -> None:
            nonlocal room, state
            self._note_origin(name, line, operands, result)
            self._hook(result.grad_fn, line)
            if not state.equal(state := torch.get_rng_state()):
                self.draws.append(line)
            if (room := room - result.numel()) > 0:
                is_in_place = name == "__setitem__" or _writes(name, operands, result)
                copy = result.detach().clone()
                trace.append(Operation(name.strip("_"), line, operands, copy, is_in_place))

        with _Observing(record):
            return super().call_in_place(instance, values, seed, grad)

    def _note_origin(self, _: str, line: tuple[str, int], __: Any, result: torch.Tensor) -> None:
        if result.data_ptr() not in self.origins:
            self.origins[result.data_ptr()] = line
            # Another array would get its address.
            self._alive.append(result)

    def _hook(self, node: Any, line: tuple[str, int]) -> None:
        def watch(given: Any, taken: Any) -> None:
            if is_finite(taken) and not is_finite(given):
                self.spoilers.append(line)

        if node not in self._hooked:
            self._hooked.add(node)
            node.register_hook(watch)
            for earlier, _ in node.next_functions:
                self._hook(earlier, line)


def _writes(name: str, operands: Any, result: torch.Tensor) -> bool:
    is_same = bool(operands) and result is operands[0]
    return (
        is_same and (name.endswith("_") or name in vars(torch.nn.functional)) and "drop" not in name
    )


def is_finite(arrays: Any) -> bool:
    return all(x.layout != torch.strided or x.isfinite().all() for x in arrays_of(arrays))


def in_step(first: Trace, second: Trace) -> Iterator[tuple[Operation, Operation]]:
    """Pairs the operations that two calls have in common."""

    def keyed(trace: Trace) -> Iterator[tuple[object, Operation]]:
        counts = Counter[object]()
        for operation in trace:
            counts[operation.line, operation.name] += 1
            yield (
                (operation.line, operation.name, counts[operation.line, operation.name]),
                operation,
            )

    others = dict(keyed(second))
    return ((operation, others[key]) for key, operation in keyed(first) if key in others)


def first_line(
    first: Trace, second: Trace, differ: Callable[[torch.Tensor, torch.Tensor], bool]
) -> Json | None:
    return next((a.location for a, b in in_step(first, second) if differ(a.result, b.result)), None)


def reaching(length: int, unchanged: int) -> Callable[[torch.Tensor, torch.Tensor], bool]:
    """Tells whether two arrays differ in their first positions."""

    def differ(a: torch.Tensor, b: torch.Tensor) -> bool:
        if a.shape != b.shape or a.shape.count(length) != 1:
            return False
        first, second = (x.narrow(a.shape.index(length), 0, unchanged) for x in (a, b))
        return gap_between(first, second) > TOLERANCE / 10

    return differ


class _Observing(TorchFunctionMode):
    """Passes on each operation of submitted code that gives a plain array."""

    def __init__(self, observe: Callable[[str, tuple[str, int], Any, torch.Tensor], None]) -> None:
        super().__init__()
        self._observe = observe

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        arrays = arrays_of(args[0] if name == "__setitem__" else result)
        frames = traceback.walk_stack(sys._getframe())
        lines = ((frame.f_code.co_filename, line) for frame, line in frames)
        line = next((line for line in lines if line[0].startswith(ROOT)), None)
        if line and arrays and name != "__get__":
            # Sparse, nested and lazy ones have no plain values.
            with contextlib.suppress(RuntimeError, ValueError):
                self._observe(name, line, (*args, *(kwargs or {}).values()), arrays[0])
        return result
