"""Follows each input through a call, so that an error can be laid at the right one's door."""

import linecache
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from census_worker.failures import message_of, submitted_frames
from census_worker.fit.conditions import Conditions, WantedShape
from census_worker.fit.meter import UnfitSizeError
from census_worker.fit.sketch import Place

_SOURCES, _INPUT = "_census_sources", "_census_input"
_KEEPS_VALUES = re.compile(
    r"view|reshape|flatten|(un)?squeeze|permute|transpose|expand(_as)?|__getitem__|contiguous|"
    r"clone|detach|float|double|to|type|type_as|cuda|cpu"
)
_WITH_SPATIAL_AXES = re.compile(r"_?(?:conv|conv_transpose|\w*pool)([123])d\w*")
# The functions between a call of `torch._assert` and its error.
_ASSERTING = ("_assert", "handle_torch_function", "__torch_function__")
# Of one call, about a second's worth in float32. The probes make dozens in float64.
_MAX_PRODUCTS = 20_000_000_000


class SlowCallError(UnfitSizeError):
    """It takes more multiplications than a call may."""


class LooseError(UnfitSizeError):
    """An operation would run, though not as it is meant to. Any one of `needs` may mend that."""

    def __init__(self, message: str, needs: list[tuple[torch.Tensor, WantedShape]]) -> None:
        super().__init__(message)
        self.needs = needs


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    is_float: bool
    # The inputs that it was computed from, the one that joined last first. None, for a weight.
    sources: tuple[Place, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> "Operand":
        shape = () if torch.nn.parameter.is_lazy(tensor) else tuple(tensor.shape)
        return Operand(shape, tensor.is_floating_point(), _sources_of(tensor))


@dataclass(frozen=True)
class Clash:
    """What went wrong in a call."""

    error: type[BaseException]
    message: str
    # The innermost line of submitted code.
    line: str
    # The function of torch's that raised, if one did, and its arguments that aren't arrays.
    operation: str = ""
    options: list[Any] = field(default_factory=list)
    # Its arrays, or else those that the failing line names.
    operands: list[Operand] = field(default_factory=list)
    # What the last convolution or pooling gave: channels and sides, without the batch.
    feature_map: tuple[int, ...] = ()
    # What the code's own checks ask for. See Conditions.
    shapes: list[tuple[Operand, WantedShape]] = field(default_factory=list)
    counts: list[tuple[Operand, int]] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    tested: set[str] = field(default_factory=set)


class Provenance(TorchFunctionMode):
    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__()
        # Those that succeeded, which tells how far a call got also within one line.
        self.operations = 0
        # About as many multiplications as they took.
        self.products = 0
        self._feature_map: tuple[int, ...] = ()
        self._first_uses: dict[Place, int] = {}
        self._failed: tuple[BaseException, str, list[Any]] | None = None
        # Of the inputs.
        self.shapes: dict[Place, torch.Size] = {}
        for place, tensor in _tensors_in(values, ()):
            self.shapes[place] = tensor.shape
            vars(tensor).update({_SOURCES: (place,), _INPUT: place})

    def note(self, name: str, given: list[Any], arrays: list[torch.Tensor], result: Any) -> None:
        """For a subclass: an operation on these arguments, and the arrays in them, has succeeded."""

    def input_in(self, array: torch.Tensor) -> Place:
        """The one whose very values it holds, in whatever shape. Empty if there is none."""
        return tuple(vars(array).get(_INPUT, ()))

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, given = getattr(func, "__name__", ""), [*args, *(kwargs or {}).values()]
        axes = _WITH_SPATIAL_AXES.fullmatch(name)
        try:
            if axes and args and args[0].dim() == int(axes[1]) + 1:
                raise LooseError(
                    "the input has no batch axis", [(given[0], (None,) * (int(axes[1]) + 2))]
                )
            result = func(*args, **(kwargs or {}))
        except Exception as error:
            self._failed = error, name, given
            raise
        results = [tensor for _, tensor in _tensors_in(result, ())]
        if results and axes:
            self._feature_map = tuple(results[0].shape[1:])
        if results:
            arrays = [tensor for _, tensor in _tensors_in(given, ())]
            self.note(name, given, arrays, result)
            self._pass_on(arrays, results, name)
        return result

    def clash(self, error: BaseException) -> Clash:
        frames = submitted_frames(error)
        line = linecache.getline(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else ""
        # Its frames hold the instance, of which mending would keep one for each call that failed.
        failed, self._failed = self._failed, None
        if failed and failed[0] is error and failed[1] != "_assert":
            _, name, given = failed
        else:
            # A library's layer checks some things before it calls a function.
            walked = traceback.walk_tb(error.__traceback__)
            innermost = [step for step in walked if step[0].f_code.co_name not in _ASSERTING][-1:]
            name, given = "", list(_named_on_lines([*frames[-1:], *innermost]))
        operands = [Operand.of(tensor) for _, tensor in _tensors_in(given, ())]
        options = [item for item in given if name and not list(_tensors_in(item, ()))]
        checks = Conditions(error)
        shapes = error.needs if isinstance(error, LooseError) else checks.shapes()
        return Clash(
            type(error),
            message_of(error),
            line,
            name,
            options,
            operands,
            self._feature_map,
            shapes=[(Operand.of(tensor), shape) for tensor, shape in shapes],
            counts=[(Operand.of(tensor), count) for tensor, count in checks.counts()],
            keys=[key for _, key in checks.lookups()],
            tested=checks.names(),
        )

    def _pass_on(self, given: list[torch.Tensor], results: list[torch.Tensor], name: str) -> None:
        self.operations += 1
        sources = {place: None for tensor in given for place in _sources_of(tensor)}
        for place in sources:
            self._first_uses.setdefault(place, self.operations)
        latest_first = tuple(sorted(sources, key=lambda place: -self._first_uses[place]))
        held = self.input_in(given[0]) if sources and _KEEPS_VALUES.fullmatch(name) else ()
        for tensor in results if sources else ():
            vars(tensor).update({_SOURCES: latest_first, _INPUT: held})
        has_weight = name.startswith(("conv", "linear")) and len(given) > 1
        self.products += results[0].numel() * (given[1][0].numel() if has_weight else 20)
        if self.products > _MAX_PRODUCTS:
            raise SlowCallError("these sizes make the call too slow")


def _sources_of(tensor: torch.Tensor) -> tuple[Place, ...]:
    return tuple(vars(tensor).get(_SOURCES, ()))


def _tensors_in(value: object, place: Place) -> Iterator[tuple[Place, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield place, value
    elif isinstance(value, dict | list | tuple) and len(place) < 4:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:64]):
            yield from _tensors_in(item, (*place, key))


def _named_on_lines(frames: list[tuple[Any, int]]) -> Iterator[object]:
    for frame, number in dict.fromkeys(frames):
        words = re.findall(r"\w+", linecache.getline(frame.f_code.co_filename, number))
        is_submitted = "__census_path__" in frame.f_globals
        for name in dict.fromkeys(words if is_submitted else frame.f_locals.keys()):
            yield frame.f_locals.get(name)
