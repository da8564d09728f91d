"""Tries one set of arguments, and measures how far it gets."""

import contextlib
import linecache
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from types import FrameType
from typing import Any

import torch
from torch.nn.modules import module as hooks
from torch.nn.modules.lazy import LazyModuleMixin

from census_worker.arguments import Arguments, Config, arrays_in
from census_worker.failures import answer_for, submitted_frames
from census_worker.fit.draws import FewDraws
from census_worker.fit.meaning import IdleLoopError, Line, looks_broadcast, require_its_loop
from census_worker.fit.usage import Path
from census_worker.host import Host, Json
from census_worker.kernels.log import log
from census_worker.outputs import Returned
from census_worker.submitted import ROOT
from census_worker.target import Target, seed_generators

_MAX_HINT = 8192  # A larger number in an error is a count of elements rather than an axis.
_MAX_INPUT_ELEMENTS = 1 << 20  # Holds two images of 3 x 224 x 224 with room to spare.
_MAX_FRAMES = 40  # Endless recursion has a thousand, with no new suspect among them.
# Work stands in for time: a line or a parameter costs a fixed part, and 1 for so many elements.
_LINE_WORK, _INPUT_ELEMENTS_PER_WORK = 4, 2000
_KERNEL_LINE_WORK = 40
_PARAMETER_WORK, _WEIGHTS_PER_WORK = 20, 200


class Reached(IntEnum):
    CONSTRUCT = 0
    CALL = 1
    END = 2


@dataclass
class Attempt:
    arguments: Arguments
    reached: Reached = Reached.CONSTRUCT
    # Distinct lines run in the last stage, and the place within the last one.
    lines: int = 0
    offset: int = 0
    # A measure of its cost that is the same on every machine.
    work: int = 0
    # Of all the layers that it has made.
    parameters: int = 0
    # It ran, but in a way that its author won't have meant.
    accidental: bool = False
    answer: Json = field(default_factory=dict)
    # Files and lines, innermost first.
    trace: list[Line] = field(default_factory=list)
    # The sizes that the error and its line mention.
    hints: list[int] = field(default_factory=list)
    missing_field: tuple[Path, str] | None = None
    # Of what it returned.
    shapes: list[torch.Size] = field(default_factory=list)

    @property
    def sizes(self) -> tuple[object, ...]:
        """The same for two attempts that differ only in values."""
        return self.reached, self.parameters, self.shapes

    @property
    def progress(self) -> tuple[int, int, int]:
        return self.reached, self.lines, self.offset

    @property
    def message(self) -> str:
        return str(self.answer.get("failure", {}).get("message", ""))


class UnfitSizeError(ValueError):
    """Sizes that would run, but to no purpose."""


def attempt(target: Target, arguments: Arguments, host: Host, max_parameters: int) -> Attempt:
    result = Attempt(arguments)
    meter = Meter(result, max_parameters)
    values: dict[str, dict[str, Any]] = {}
    try:
        # An owner may have passed one, and no shared input is empty.
        if any(0 in array.shape for array in arrays_in(arguments.call)):
            raise ValueError("an array of the call is empty")
        torch.set_default_dtype(torch.float32)
        seed_generators(0)
        _announce(host, arguments, "STAGE_CONSTRUCT")
        with meter.measuring(Reached.CONSTRUCT), FewDraws():
            values["init"] = target.evaluate(arguments.init)
            instance = target.construct(values["init"], arguments)
        result.reached = Reached.CALL
        _announce(host, arguments, "STAGE_CALL")
        with meter.measuring(Reached.CALL):
            values["call"] = target.evaluate(arguments.call)
            returned = Returned(target.invoke(instance, values["call"]))
        require_its_loop(target, arguments, meter.lines_run)
        result.reached, result.lines = Reached.END, 0
        result.shapes = [array.shape for array in returned.arrays]
        result.accidental |= looks_broadcast(arguments, returned)
    except BaseException as error:
        _record(error, values, result)
    return result


def is_feasible(arguments: Arguments) -> bool:
    arrays = (array for array in arrays_in(arguments.call) if array.rule)
    return all(
        min(a.shape, default=1) > 0 and math.prod(a.shape) <= _MAX_INPUT_ELEMENTS for a in arrays
    )


def _announce(host: Host, arguments: Arguments, stage: str) -> None:
    host.send({"progress": {"arguments": arguments.to_json(), "failure": {"stage": stage}}})


def _record(error: BaseException, values: dict[str, dict[str, Any]], result: Attempt) -> None:
    frames = submitted_frames(error)[::-1]
    result.trace = [(frame.f_code.co_filename, line) for frame, line in frames[:_MAX_FRAMES]]
    result.trace += [error.line] if isinstance(error, IdleLoopError) else []
    mentioned = list(_integers_on_line(*frames[0])) if frames else []
    traceback = error.__traceback__
    while traceback:
        if frames and traceback.tb_frame is frames[0][0]:
            result.offset = traceback.tb_lasti
        traceback = traceback.tb_next

    config = getattr(error, "obj", None)
    if isinstance(config, Config):
        paths = (path for part in values for path in _paths_to(config, values[part], (part,)))
        result.missing_field = next(((path, getattr(error, "name", "")) for path in paths), None)

    stage = "STAGE_CALL" if result.reached else "STAGE_CONSTRUCT"
    result.answer = answer_for(error, stage)
    numbers = [int(n) for n in re.findall(r"(?<![\d.])\d{1,5}(?![\d.]\d)", result.message)]
    result.hints = [n for n in dict.fromkeys(numbers + mentioned) if 0 < n <= _MAX_HINT]


def _paths_to(wanted: Config, values: dict[str, Any], path: Path) -> Iterator[Path]:
    for name, value in values.items():
        if isinstance(value, Config):
            # The code may have made a copy.
            if value is wanted or value.keys() == wanted.keys():
                yield (*path, name)
            yield from _paths_to(wanted, value, (*path, name))


def _integers_on_line(frame: FrameType, line: int) -> Iterator[int]:
    text = linecache.getline(frame.f_code.co_filename, line)
    attributes = getattr(frame.f_locals.get("self"), "__dict__", {})
    for word in re.findall(r"\w+", text):
        for scope in (attributes, frame.f_locals, frame.f_globals):
            value = int(word) if word.isdecimal() else scope.get(word)
            items = value if type(value) in (tuple, list) else [value]
            # A shape has few items, unlike a table. A number up to 3 is an axis or a factor.
            yield from (item for item in items[:4] if type(item) is int and item > 3)  # type: ignore[index]


class Meter:
    """Fills in an attempt's lines, work and parameters."""

    def __init__(self, result: Attempt, max_parameters: int) -> None:
        self._result, self._max_parameters = result, max_parameters
        self._lines: set[tuple[str, str, int]] = set()
        self._line_cost = _LINE_WORK

    @property
    def lines_run(self) -> set[Line]:
        return {(path, line) for path, _, line in self._lines}

    @contextlib.contextmanager
    def measuring(self, stage: Reached) -> Iterator[None]:
        self._lines.clear()
        # A large input makes every line of the call cost more.
        inputs = arrays_in(self._result.arguments.call) if stage == Reached.CALL else ()
        largest = max((math.prod(array.shape) for array in inputs), default=0)
        self._line_cost = _LINE_WORK + largest // _INPUT_ELEMENTS_PER_WORK
        with (
            hooks.register_module_parameter_registration_hook(self._on_parameter),
            hooks.register_module_forward_pre_hook(self._on_layer),
        ):
            sys.settrace(self._on_call)
            try:
                yield
            finally:
                sys.settrace(None)
                self._result.lines = len(self._lines)

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        return self._on_line if frame.f_code.co_filename.startswith(ROOT) else None

    def _on_line(self, frame: FrameType, event: str, arg: object) -> Any:
        if event == "line":
            # Hashing the code itself would read all of it, for each line.
            code = frame.f_code
            self._lines.add((code.co_filename, code.co_qualname, frame.f_lineno))
            self._result.work += _KERNEL_LINE_WORK if log.is_running else self._line_cost
        return self._on_line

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
        if value.numel() == 0 and type(layer).__module__.startswith("torch.nn"):
            raise UnfitSizeError(f"these sizes leave a {type(layer).__name__} with no {name}")

    def _on_layer(self, layer: torch.nn.Module, inputs: tuple[object, ...]) -> None:
        if not (inputs and isinstance(inputs[0], torch.Tensor)):
            return
        # A decoder may make a small image huge, and then take minutes.
        if not inputs[0].is_nested and inputs[0].numel() > self._max_parameters:
            raise UnfitSizeError(f"these sizes give a layer over {self._max_parameters:,} values")
        # Such layers also take an input without a batch axis, which no model passes them.
        axes = re.search(r"(?:Conv|Pool|InstanceNorm)\w*?([123])d$", type(layer).__name__)
        if axes:
            self._result.accidental |= inputs[0].dim() == int(axes[1]) + 1
