"""Measures what a constructor or a call does, in ways that are the same on every machine."""

import contextlib
import math
import re
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType

import torch
from torch.nn.modules import module as hooks
from torch.nn.modules.lazy import LazyModuleMixin

from census_worker import reuse
from census_worker.fit.meaning import Line
from census_worker.kernels.log import log
from census_worker.submitted import ROOT

# Work stands in for time: a line or a parameter costs a fixed part, and 1 for so many elements.
_LINE_WORK, _INPUT_ELEMENTS_PER_WORK = 4, 2000
_KERNEL_LINE_WORK = 40
_PARAMETER_WORK, _WEIGHTS_PER_WORK = 20, 200
# A tree of layers doubles them with each level, and its probes would run out of time.
_MOST_WEIGHT_TENSORS = 4000
_LARGE_BYTES, _FREED_BYTES_PER_WORK = 20_000_000, 80
_MAY_LACK_A_BATCH = re.compile(r"(?:Conv|Pool|InstanceNorm)\w*?([123])d$")
# Of sys.monitoring. comparison/lines.py has the other free one.
_TOOL = 3
_EVENTS = sys.monitoring.events
_running: list["Meter"] = []
# By the id of the code, which is kept alive here, and the offset of a jump back within one line.
_loops: dict[tuple[int, int], tuple[CodeType, int]] = {}


class UnfitSizeError(ValueError):
    """Sizes that would run, but to no purpose."""


@dataclass
class Measures:
    # Distinct lines run in the last stage.
    lines: int = 0
    work: int = 0
    # Of all the layers that it has made.
    parameters: int = 0
    # It ran, but in a way that its author won't have meant.
    accidental: bool = False


class Meter:
    """For one constructor or one call. An input of many elements makes every line cost more."""

    def __init__(
        self, result: Measures, max_parameters: int, largest_input: int = 0, is_guess: bool = False
    ) -> None:
        """`is_guess` says that the user has asked for none of the arguments."""
        self._result, self._max_parameters = result, max_parameters
        self._tensors_left = _MOST_WEIGHT_TENSORS if is_guess else math.inf
        self._lines: set[tuple[str, str, int]] = set()
        self._line_cost = _LINE_WORK + largest_input // _INPUT_ELEMENTS_PER_WORK

    @property
    def lines_run(self) -> set[Line]:
        return {(path, line) for path, _, line in self._lines}

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        _monitor_submitted_lines()
        with (
            hooks.register_module_parameter_registration_hook(self._on_parameter),
            hooks.register_module_forward_pre_hook(self._on_layer),
        ):
            _running.append(self)
            try:
                yield
            finally:
                _running.pop()
                self._result.lines = len(self._lines)

    def count_a_line(self, code: CodeType, line: int) -> None:
        # Hashing the code itself would read all of it, for each line.
        self._lines.add((code.co_filename, code.co_qualname, line))
        self._result.work += _KERNEL_LINE_WORK if log.is_running else self._line_cost

    def _on_parameter(self, layer: torch.nn.Module, name: str, value: torch.Tensor | None) -> None:
        if value is None or isinstance(layer, LazyModuleMixin) or torch.nn.parameter.is_lazy(value):
            return
        # A view may take much less memory than it has elements. See load/pretrained.py.
        stored = value.untyped_storage().nbytes() if value.layout == torch.strided else math.inf
        count = int(min(value.numel(), stored))
        self._result.parameters += count
        self._result.work += _PARAMETER_WORK + count // _WEIGHTS_PER_WORK
        if self._result.parameters > self._max_parameters:
            raise UnfitSizeError(
                f"these arguments give it over {self._max_parameters:,} parameters"
            )
        self._tensors_left -= 1
        if self._tensors_left < 0:
            raise UnfitSizeError(f"these arguments give it over {_MOST_WEIGHT_TENSORS:,} tensors")
        if value.numel() == 0 and type(layer).__module__.startswith("torch.nn"):
            raise UnfitSizeError(f"these sizes leave a {type(layer).__name__} with no {name}")

    def _on_layer(self, layer: torch.nn.Module, inputs: tuple[object, ...]) -> None:
        if not (inputs and isinstance(inputs[0], torch.Tensor)):
            return
        # A decoder may make a small image huge, and then take minutes.
        if not inputs[0].is_nested and inputs[0].numel() > self._max_parameters:
            raise UnfitSizeError(f"these sizes give a layer over {self._max_parameters:,} values")
        # Such layers also take an input without a batch axis, which no model passes them.
        axes = _MAY_LACK_A_BATCH.search(type(layer).__name__)
        if axes:
            self._result.accidental |= inputs[0].dim() == int(axes[1]) + 1


@contextlib.contextmanager
def charging_for_freed_arrays(frame: FrameType | None, result: Measures) -> Iterator[None]:
    """One line can make a huge array, which counting lines doesn't show. A buffer isn't freed."""
    sizes = _large_storages(frame) if frame else {}
    yield
    freed = sum(size for storage, size in sizes.items() if storage() is None)
    result.work += freed // _FREED_BYTES_PER_WORK


def _large_storages(frame: FrameType) -> dict[weakref.ref[torch.UntypedStorage], int]:
    arrays = (x for x in frame.f_locals.values() if type(x) is torch.Tensor)
    dense = (x.untyped_storage() for x in arrays if x.layout == torch.strided and not x.is_meta)
    return {weakref.ref(s): s.nbytes() for s in dense if s.nbytes() > _LARGE_BYTES}


def _monitor_submitted_lines() -> None:
    """For the rest of the job. Unlike a trace function, this leaves torch's code at full speed."""
    if sys.monitoring.get_tool(_TOOL) is None:
        sys.monitoring.use_tool_id(_TOOL, "census meter")
        sys.monitoring.register_callback(_TOOL, _EVENTS.PY_START, _on_start)
        sys.monitoring.register_callback(_TOOL, _EVENTS.LINE, _on_line)
        sys.monitoring.register_callback(_TOOL, _EVENTS.JUMP, _on_jump)
        sys.monitoring.set_events(_TOOL, _EVENTS.PY_START)
        reuse.undo.callback(_loops.clear)
        reuse.undo.callback(sys.monitoring.free_tool_id, _TOOL)
        reuse.undo.callback(sys.monitoring.set_events, _TOOL, 0)


def _on_start(code: CodeType, offset: int) -> object:
    if code.co_filename.startswith(ROOT):
        sys.monitoring.set_local_events(_TOOL, code, _EVENTS.LINE | _EVENTS.JUMP)
    return sys.monitoring.DISABLE


def _on_jump(code: CodeType, source: int, destination: int) -> object:
    """A comprehension's turns stay on one line, and so bring no event for that."""
    if (id(code), source) not in _loops:
        lines = {n for a, b, n in code.co_lines() if a <= source < b or a <= destination < b}
        if destination > source or len(lines) > 1:
            return sys.monitoring.DISABLE
        _loops[id(code), source] = code, lines.pop() or 0
    _on_line(*_loops[id(code), source])
    return None


def _on_line(code: CodeType, line: int) -> None:
    if _running:
        _running[-1].count_a_line(code, line)
