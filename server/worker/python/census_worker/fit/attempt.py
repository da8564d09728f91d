"""Tries one set of arguments, and measures how far it gets."""

import linecache
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from types import FrameType
from typing import Any

import torch

from census_worker.arguments import DECLARED, DEFAULT, Arguments, Config, arrays_in
from census_worker.draws import few_draws
from census_worker.failures import answer_for, submitted_frames
from census_worker.fit.conditions import Conditions
from census_worker.fit.meaning import (
    IdleRunError,
    Line,
    looks_broadcast,
    require_its_work,
)
from census_worker.fit.meter import Measures, Meter, charging_for_freed_arrays
from census_worker.fit.usage import Path
from census_worker.host import Host, Json
from census_worker.outputs import Returned
from census_worker.snapshot import Snapshot
from census_worker.target import Target, seed_generators

_MAX_HINT = 8192  # A larger number in an error is a count of elements rather than an axis.
_MAX_INPUT_ELEMENTS = 1 << 20  # Holds two images of 3 x 224 x 224 with room to spare.
_MAX_IMAGES = 64  # More of them only make up a number of features that one should have.
_MAX_EDGE = 1024  # And so does a volume with a longer edge.
_MAX_FRAMES = 40  # Endless recursion has a thousand, with no new suspect among them.
_MAX_RETURNED = 1 << 22  # As many values as are recorded. A real vocabulary gives more.
_MAX_KEPT, _MAX_KEPT_BYTES = 8, 80_000_000


class Reached(IntEnum):
    CONSTRUCT = 0
    CALL = 1
    END = 2


@dataclass(kw_only=True)
class Attempt(Measures):
    arguments: Arguments
    reached: Reached = Reached.CONSTRUCT
    # The place within the last line that ran.
    offset: int = 0
    answer: Json = field(default_factory=dict)
    # Files and lines, innermost first.
    trace: list[Line] = field(default_factory=list)
    # The sizes that the error and its line mention.
    hints: list[int] = field(default_factory=list)
    # These four are as in Conditions.
    passing_sizes: tuple[int, int] | None = None
    words: dict[str, list[str]] = field(default_factory=dict)
    lookups: list[tuple[str, str]] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    missing_field: tuple[Path, str] | None = None
    # Of what it returned.
    shapes: list[torch.Size] = field(default_factory=list)
    has_nans: bool = False
    returns_its_input: bool = False
    # By a call that returned.
    lines_run: set[Line] = field(default_factory=set)

    @property
    def sizes(self) -> tuple[object, ...]:
        """The same for two attempts that differ only in values."""
        return self.reached, self.parameters, self.shapes

    @property
    def returns_too_much(self) -> bool:
        return sum(map(math.prod, self.shapes)) > _MAX_RETURNED

    @property
    def progress(self) -> tuple[int, int, int]:
        return self.reached, self.lines, self.offset

    @property
    def exception(self) -> str:
        return str(self.answer.get("failure", {}).get("exception", ""))

    @property
    def line(self) -> str:
        return str(self.answer.get("failure", {}).get("location", {}).get("text", ""))

    @property
    def message(self) -> str:
        return str(self.answer.get("failure", {}).get("message", ""))


@dataclass
class Construction:
    # How far it got, which holds for any call.
    run: Attempt
    values: dict[str, Any]
    instance: Any = None
    # From before its first call.
    snapshot: Snapshot | None = None
    calls: int = 0

    def is_spoiled(self) -> bool:
        return bool(self.calls and self.snapshot and not self.snapshot.still_holds())


class Constructions:
    """Most attempts differ only in the call, and constructing takes longer than calling."""

    def __init__(self, target: Target) -> None:
        self._target = target
        # The one that was used last comes last.
        self._kept: dict[str, Construction] = {}

    def get(self, arguments: Arguments, max_parameters: int) -> Construction:
        """An instance is used again only if its calls have left it as it was."""
        given = (item for item in arguments.init.items() if item[1].origin != DEFAULT)
        dtypes = [array.dtype for array in arrays_in(arguments.call) if "float" in array.dtype]
        texts = [(name, getattr(item.value, "text", item.value)) for name, item in given]
        key = repr((texts, dtypes[:1], max_parameters))
        kept = self._kept.pop(key, None)
        if kept is None or kept.is_spoiled():
            del kept
            self._make_room()
            kept = self._construct(arguments, max_parameters)
        self._kept[key] = kept
        return kept

    def forget(self, used: Construction) -> None:
        self._kept = {key: kept for key, kept in self._kept.items() if kept is not used}

    def _make_room(self) -> None:
        last = next(reversed(self._kept.values()), None)
        # Its calls may have made it larger. Each of the others was the last at some time.
        if last and last.is_spoiled():
            self.forget(last)
        held = [(kept, kept.snapshot.bytes) for kept in self._kept.values() if kept.snapshot]
        while len(held) > _MAX_KEPT or sum(size for _, size in held) > _MAX_KEPT_BYTES:
            self.forget(held.pop(0)[0])

    def _construct(self, arguments: Arguments, max_parameters: int) -> Construction:
        built = Construction(Attempt(arguments=arguments), {})
        try:
            torch.set_default_dtype(torch.float32)
            seed_generators(0)
            is_guess = all(item.origin != DECLARED for item in arguments.init.values())
            with Meter(built.run, max_parameters, is_guess=is_guess).measuring(), few_draws():
                built.values = self._target.evaluate(arguments.init)
                built.instance = self._target.construct(built.values, arguments)
            built.run.reached, built.snapshot = Reached.CALL, Snapshot(built.instance)
        except BaseException as error:
            _record(error, {"init": built.values}, built.run)
            built.values = {}
        return built


def attempt(
    target: Target,
    arguments: Arguments,
    host: Host,
    max_parameters: int,
    constructions: Constructions | None = None,
) -> Attempt:
    """With `constructions`, its work is that of a new instance, whether it needed one or not."""
    # An owner may have passed one, and no shared input is empty.
    if any(0 in array.shape for array in arrays_in(arguments.call)):
        empty = ValueError("an array of the call is empty")
        return Attempt(arguments=arguments, answer=answer_for(empty, "STAGE_CONSTRUCT"))
    constructions, reported = constructions or Constructions(target), arguments.to_json()
    _announce(host, reported, "STAGE_CONSTRUCT")
    built = constructions.get(arguments, max_parameters)
    result = replace(built.run, arguments=arguments)
    if result.reached == Reached.CONSTRUCT:
        return result
    _announce(host, reported, "STAGE_CALL")
    _call(target, built, max_parameters, result)
    if result.reached == Reached.END and built.calls > 1:
        # A snapshot doesn't see everything, and a fit must hold for a new instance.
        constructions.forget(built)
        del built
        return attempt(target, arguments, host, max_parameters, constructions)
    return result


def _call(target: Target, built: Construction, max_parameters: int, result: Attempt) -> None:
    arguments, values = result.arguments, {"init": built.values}
    meter = Meter(result, max_parameters, largest_input(arguments))
    built.calls += 1
    try:
        seed_generators(0)
        with meter.measuring():
            values["call"] = target.evaluate(arguments.call)
            returned = Returned(target.invoke(built.instance, values["call"]))
        result.lines_run = meter.lines_run
        require_its_work(target, arguments, result.lines_run, returned)
        result.reached, result.lines = Reached.END, 0
        result.shapes = [array.shape for array in returned.arrays]
        dense = (array for array in returned.arrays if array.layout == torch.strided)
        result.has_nans = any(array.isnan().any() for array in dense if not array.is_meta)
        given = values["call"].values()
        result.returns_its_input = any(out is x for out in returned.arrays[:1] for x in given)
        result.accidental |= looks_broadcast(arguments, returned) or result.returns_too_much
    except BaseException as error:
        _record(error, values, result)


def largest_input(arguments: Arguments) -> int:
    return max((math.prod(array.shape) for array in arrays_in(arguments.call)), default=0)


def is_feasible(arguments: Arguments) -> bool:
    ruled = (array.shape for array in arrays_in(arguments.call) if array.rule)
    guessed = {name: item for name, item in arguments.call.items() if item.origin != DECLARED}
    has_a_likely_batch = len(guessed) < len(arguments.call) or all(
        len(array.shape) < 4 or array.shape[0] <= _MAX_IMAGES for array in arrays_in(guessed)
    )
    is_in_bounds = all(
        min(shape, default=1) > 0 and math.prod(shape) <= _MAX_INPUT_ELEMENTS for shape in ruled
    )
    shapes = [array.shape for array in arrays_in(guessed)]
    # With one value in each input, the most broken code runs.
    is_trivial = any(shape[2:] for shape in shapes) and largest_input(arguments) == 1
    has_a_long_edge = any(len(shape) == 5 and max(shape[2:]) > _MAX_EDGE for shape in shapes)
    return has_a_likely_batch and is_in_bounds and not (is_trivial or has_a_long_edge)


def _announce(host: Host, arguments: Json, stage: str) -> None:
    host.send({"progress": {"arguments": arguments, "failure": {"stage": stage}}})


def _record(error: BaseException, values: dict[str, dict[str, Any]], result: Attempt) -> None:
    frames = submitted_frames(error)[::-1]
    result.trace = [(frame.f_code.co_filename, line) for frame, line in frames[:_MAX_FRAMES]]
    result.trace += [error.line] if isinstance(error, IdleRunError) else []
    mentioned = list(_integers_on_line(*frames[0])) if frames else []
    conditions = Conditions(error)
    result.words, result.lookups = conditions.words(), conditions.lookups()
    result.keywords = conditions.keywords()
    if not result.reached and (sizes := result.arguments.sizes).keys() >= {"width", "heads"}:
        result.passing_sizes = conditions.passing_sizes(sizes["width"], sizes["heads"])
    del conditions  # It holds the arrays that are to be freed below.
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
    with charging_for_freed_arrays(frames[0][0] if frames else None, result):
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
