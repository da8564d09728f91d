"""An implementation at the sizes that its checks use, and the means to try demonstrations on it."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import torch

from census_worker.arguments import (
    DEFAULT,
    Argument,
    Arguments,
    Array,
    Config,
    Python,
    Sizes,
    Value,
    arrays_in,
    with_dropout,
)
from census_worker.comparison import sizes
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Inputs, Probe
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import setting, value_of
from census_worker.failures import message_of, submitted_frames
from census_worker.findings.demonstrations import layer as plain
from census_worker.findings.demonstrations.batches import depends_on_batch_size
from census_worker.findings.demonstrations.battery import stochastic
from census_worker.findings.demonstrations.half import breaks_in_half
from census_worker.findings.demonstrations.layer import Finding, Layer, NotShown
from census_worker.findings.demonstrations.sequences import (
    cache_disagrees,
    leaks_padding,
    looks_ahead,
)
from census_worker.findings.script import Source, script_of
from census_worker.findings.tracing import TracedLayer
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.host import Json
from census_worker.signatures import Parameters
from census_worker.submitted import location
from census_worker.variations import axes_of, main_of

# Nobody wants the gradient of these, and they never hold outliers.
_NO_ACTIVATION = re.compile(
    r"target|label|(^|_)(gt|true|truth|weights?|pos|t|time\w*|sigmas?)($|_)"
)
OF_THE_DECODER = "decoder_"
# The fit's standard sizes are at most this.
SMALL = 8
_WINDOW = 5
_COMPARE_POSITIONS = {cache_disagrees, leaks_padding, looks_ahead}
_NEED_NO_DRAWS = {*_COMPARE_POSITIONS, depends_on_batch_size, breaks_in_half}


class State(StrEnum):
    PASSED = "SELF_CHECK_STATE_PASSED"
    FOUND = "SELF_CHECK_STATE_FOUND"
    NOT_APPLICABLE = "SELF_CHECK_STATE_NOT_APPLICABLE"
    COULD_NOT_RUN = "SELF_CHECK_STATE_COULD_NOT_RUN"


@dataclass(frozen=True)
class Attempt:
    """A demonstration with all its arguments."""

    demonstration: Callable[..., None]
    # Only those of the constructor count.
    arguments: Arguments
    keywords: dict[str, Any]
    dtype: torch.dtype = torch.float32


@dataclass(frozen=True)
class Result:
    state: State
    # The evidence, or why there is none. For a pass, what it doesn't cover.
    text: str = ""
    # The rest is for what was found.
    attempt: Attempt | None = None
    gap: float = 0
    location: Json | None = None


def not_applicable(reason: str) -> Result:
    return Result(State.NOT_APPLICABLE, reason)


def worst_of(results: Iterable[Result], otherwise: str = "") -> Result:
    """Of attempts that must all pass. It stops at the first finding."""
    results, again = itertools.tee(results)
    worst = _first_of(results, (State.FOUND, State.PASSED, State.COULD_NOT_RUN), otherwise)
    if worst.state != State.PASSED:
        return worst
    gaps = (
        f"a part could not run: {result.text}"
        if result.state == State.COULD_NOT_RUN
        else result.text
        for result in again
        if result.state != State.NOT_APPLICABLE and result.text
    )
    return replace(worst, text=next(gaps, ""))


def best_of(results: Iterable[Result], otherwise: str = "") -> Result:
    """Of guesses at how the code wants to be called, of which one must pass."""
    return _first_of(results, (State.PASSED, State.FOUND, State.NOT_APPLICABLE), otherwise)


def _first_of(results: Iterable[Result], order: tuple[State, ...], otherwise: str) -> Result:
    seen = []
    for result in results:
        if result.state == order[0]:
            return result
        seen.append(result)
    ranks = {state: rank for rank, state in enumerate(order)}
    return min(
        seen,
        key=lambda result: (ranks.get(result.state, len(order)), result.gap),
        default=not_applicable(otherwise),
    )


class Case:
    def __init__(
        self, draft: Draft, source: Source, earlier: set[str], reads_sequence_first: bool
    ) -> None:
        """`earlier` has the kinds that the battery's probes found."""
        self.draft, self.base, self.survey = draft, draft.base, draft.survey
        self.source, self.symbol, self.earlier = source, source.symbol, earlier
        # By its text, whichever layout the base has.
        self.reads_sequence_first = reads_sequence_first
        self._known: dict[object, Any] = {}

    def once[T](self, work: Callable[["Case"], T]) -> T:
        """For what several checks need."""
        if work not in self._known:
            self._known[work] = work(self)
        known: T = self._known[work]
        return known

    def is_free(self, size: str) -> bool:
        """False if it is stuck at the fit's value by the weights, and so is a width in truth."""
        value = self.base.sizes[size]
        return value > SMALL or value not in self.draft.plain.weight_sizes or size == "frames"

    def windows(self) -> Iterator[Probe]:
        """As it is, and with any window so short that a sequence crosses it."""
        yield Probe()
        for slot in self.survey.settings():
            value, short = value_of(slot, self.base), setting(slot, repr(_WINDOW))
            is_long = "window" in slot.name and type(value) is int and value > _WINDOW
            if is_long and self.shape_of(short) is not None:
                yield short

    def at(self, probe: Probe) -> Arguments:
        """The arguments of its first call."""
        return invocations(probe, self.base)[0][1]

    def shape_of(self, probe: Probe) -> tuple[int, ...] | None:
        """Of the first output. None if the probe doesn't run."""
        trial = self.draft.trial(replace(probe, evaluation_only=True))
        outputs = plain.arrays_of(trial.returned) if trial.evaluates else []
        return tuple(outputs[0].shape) if outputs else None

    def output_axes(self, size: str, probe: Probe = Probe()) -> list[int] | None:  # noqa: B008
        """Those of the first output that grow with a size. None if that can't be told."""
        own, shape = self.at(probe).sizes[size], self.shape_of(probe)
        for other in (2 * own, own + 2) if shape is not None else ():
            grown = self.shape_of(probe | Probe(sizes=self.resized(size, other)))
            if shape is not None and grown is not None:
                pairs = enumerate(zip(shape, grown, strict=False))
                return (
                    [axis for axis, (a, b) in pairs if a != b] if len(shape) == len(grown) else None
                )
        return [shape.index(own)] if shape and shape.count(own) == 1 else None

    def resized(self, size: str, value: int) -> Sizes:
        if size == "frames":
            return sizes.with_grid(
                self.base, self.base.sizes["rows"], self.base.sizes["columns"], value
            )
        return sizes.with_length(self.base, value) if size == "length" else {size: value}

    @cached_property
    def _draws(self) -> bool:
        """The base has no dropout, so it may not though the fit does."""
        return bool(self.attempt(stochastic, self.base, seeds=8).attempt)

    def attempt(
        self, demonstration: Callable[..., None], called: Arguments, **keywords: Any
    ) -> Result:
        """With the call of `called` as its `arguments`, unless it has a `whole`."""
        given = {} if "whole" in keywords else {"arguments": written(called.call)}
        result = self.run(Attempt(demonstration, called, given | keywords))
        is_in_doubt = result.attempt or "STOCHASTIC" in self.earlier
        if demonstration in _NEED_NO_DRAWS and is_in_doubt and self._draws:
            return Result(State.COULD_NOT_RUN, "it is stochastic")
        return result

    def confirmed(self, result: Result) -> Result:
        """What goes away in float64 was rounding."""
        if result.attempt is None:
            return result
        wide = self.run(replace(result.attempt, dtype=torch.float64))
        return wide if wide.state == State.PASSED else result

    def run(self, attempt: Attempt, layer: Layer | None = None) -> Result:
        try:
            with self.layer_for(attempt, layer) as own:
                attempt.demonstration(own, **attempt.keywords)
        except Finding as finding:
            frames = submitted_frames(finding.__cause__) if finding.__cause__ else []
            line = location(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else None
            return Result(State.FOUND, message_of(finding), attempt, finding.gap, line)
        except NotShown as reason:
            return not_applicable(str(reason))
        except (Exception, SystemExit) as error:
            message = message_of(error).partition("\n")[0][:200]
            return Result(State.COULD_NOT_RUN, f"{type(error).__name__}: {message}")
        return Result(State.PASSED)

    def tracing(self, attempt: Attempt) -> TracedLayer:
        return self._layer(attempt, TracedLayer)

    def traced(self, attempt: Attempt) -> TracedLayer:
        """Makes the attempt again."""
        layer = self.tracing(attempt)
        self.run(attempt, layer)
        return layer

    @contextlib.contextmanager
    def layer_for(self, attempt: Attempt, layer: Layer | None = None) -> Iterator[Layer]:
        try:
            yield layer or self._layer(attempt, Layer)
        finally:
            torch.set_default_dtype(torch.float32)

    def script(self, attempt: Attempt) -> str:
        return script_of(
            self.source, self._options(attempt), attempt.demonstration, attempt.keywords
        )

    def _layer[L: Layer](self, attempt: Attempt, kind: type[L]) -> L:
        names = self.survey.target.namespace | {"Config": Config, "with_dropout": with_dropout}
        return kind(names, self.symbol, **self._options(attempt))

    def _options(self, attempt: Attempt) -> dict[str, Any]:
        target, init = self.survey.target, written(attempt.arguments.init)
        leading = [_leading(init, target.init), _leading(written(self.base.call), target.call)]
        options: dict[str, Any] = {"init": init, "leading": leading}
        if attempt.dtype != torch.float32:
            options["dtype"] = attempt.dtype
        compares = attempt.demonstration in _COMPARE_POSITIONS
        if self.draft.usual == Inputs.PROBABILITIES:
            options["inputs"] = "probabilities"
        elif compares and not self.draft.plain.weight_sizes:
            # Or a position would attend only to itself.
            options["inputs"] = "small"
        if "STATEFUL" in self.earlier:
            options["stateful"] = True
        return options


def _leading(given: dict[str, Any], parameters: Parameters) -> int:
    """As many as `bind` would pass by position."""
    pairs = enumerate(zip(given, parameters.items(), strict=False))
    others = (i for i, (name, (own, p)) in pairs if name != own or p.kind > p.VAR_POSITIONAL)
    return next(others, min(len(given), len(parameters)))


def written(arguments: dict[str, Argument]) -> dict[str, Any]:
    """As a demonstration takes them."""

    def value_of(value: Value) -> Any:
        if isinstance(value, Array):
            return plain.Array(list(value.shape), value.dtype)
        return value.text if isinstance(value, Python) else list(map(value_of, value.items))

    return {name: value_of(a.value) for name, a in arguments.items() if a.origin != DEFAULT}


def arrays_by_name(arguments: Arguments) -> dict[str, Array]:
    return {name: a.value for name, a in arguments.call.items() if isinstance(a.value, Array)}


def lead_name(arguments: Arguments) -> str:
    """Of the array that the output follows. A decoder's tokens come before what its encoder gave."""
    arrays, main = arrays_by_name(arguments), main_of(arguments)
    ids = [n for n, a in arrays.items() if a.rule == "(batch, length)" and "int" in a.dtype]
    decoded = (name for name in ids if name.startswith(OF_THE_DECODER))
    first = (name for name in list(arrays)[:1] if name in ids)
    return next(itertools.chain(decoded, first, (n for n, a in arrays.items() if a is main)), "")


def axes_for(size: str, arguments: Arguments) -> dict[str, int]:
    """By the name of each argument whose arrays all have this size in one place, that place."""
    found = {}
    for name, argument in arguments.call.items():
        rules = map(axes_of, arrays_in(argument.value))
        places = {axes.index(size) if axes.count(size) == 1 else -1 for axes in rules}
        if len(places) == 1 and -1 not in places:
            found[name] = places.pop()
    return found


def floats(arguments: Arguments) -> list[str]:
    return [name for name, array in arrays_by_name(arguments).items() if "float" in array.dtype]


def activations(arguments: Arguments) -> list[str]:
    """The float arrays that an earlier layer would give."""
    return [
        name
        for name in floats(arguments)
        if array_role_of(name) in (None, ArrayRole.FEATURES) and not _NO_ACTIVATION.search(name)
    ]


def located(result: Result, line: Json | None) -> Result:
    return replace(result, location=result.location or line)
