"""Tries probes cheaply, in float32 and within a budget, so that only those that run are planned."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from census_worker.arguments import Arguments, Array, arrays_in
from census_worker.comparison import lines
from census_worker.comparison.probes import Inputs, Probe
from census_worker.comparison.realisation import invocations
from census_worker.comparison.statements import Line
from census_worker.comparison.watch import FEW_WEIGHTS, TooCostly, Watch, unwatched
from census_worker.draws import few_draws
from census_worker.failures import answer_for
from census_worker.host import Host, Json
from census_worker.kernels.log import log
from census_worker.outputs import Returned
from census_worker.target import Target, seed_generators, state_of

# In the units of Watch, for all trials. With the changed statements to aim at, fewer will do.
_BUDGET, _FOCUSED_BUDGET = 1_600_000_000, 600_000_000
# The budget holds this many trials of a small layer. A large model gets the least number.
_MAX_TRIALS, _MIN_TRIALS = 400, 40
# For choosing the base, and for a model so large that even the least number is too many.
_MAX_WORK = 4_000_000_000
# For one trial at a great length, and for any other.
MAX_TRIAL_WORK = 1_000_000_000
_MAX_OPTION_WORK = 300_000_000
# A large model's trials may take more.
_TIMES_THE_BASE = 12
_PER_WEIGHT = 10
_MAX_INPUT_ELEMENTS = 1 << 22


@dataclass
class Trial:
    watch: Watch
    constructs: bool = False
    # Every call returned, in evaluation mode and in training mode.
    evaluates: bool = False
    trains: bool = False
    # Why it didn't construct, evaluate or train.
    answer: Json = field(default_factory=dict)
    # All that ran, and the same without those of a training step that raised.
    touched: frozenset[Line] = frozenset()
    lines: frozenset[Line] = frozenset()
    # Of the last call in evaluation mode.
    returned: object = None
    outputs: list[torch.Tensor] = field(default_factory=list)
    is_finite: bool = True
    # Sums of the initial state, of what was returned and of the state afterwards.
    results: list[object] = field(default_factory=list)
    # The work of constructing and evaluating.
    work: int = 0
    # The numbers and flags that the instance's layers hold, and the sizes of its state.
    attributes: set[tuple[str, int]] = field(default_factory=set)
    weight_sizes: set[int] = field(default_factory=set)
    # By the name of each parameter and buffer, its dtype and its device.
    placements: dict[str, tuple[torch.dtype, str]] = field(default_factory=dict)

    @property
    def runs(self) -> bool:
        return self.evaluates or self.trains

    @property
    def complaint(self) -> str:
        """The error's message, and the line that raised it."""
        failure = self.answer.get("failure", {})
        return f"{failure.get('message', '')} {failure.get('location', {}).get('text', '')}"

    @property
    def cost(self) -> int:
        """Its work with training mode, or until it raised."""
        return max(self.work, self.watch.work)

    @property
    def behaviour(self) -> tuple[str, frozenset[Line]]:
        """Equal for two probes where the second shows nothing new."""
        return repr(self.results), self.lines


class Trials:
    def __init__(self, target: Target, host: Host, runs_backward: bool) -> None:
        """`runs_backward` says whether any submitted line waits for a backward pass."""
        self._target, self._host, self._runs_backward = target, host, runs_backward
        self._known: dict[str, Trial] = {}
        self._spent, self._allowed, self._budget = 0, _MAX_WORK, _MAX_WORK
        self._least_cost = _MAX_WORK // _MAX_TRIALS
        # Of the fit, and later of the base.
        self._usual_work: int | None = None

    def begin(self, plain: Probe, base: Arguments, is_focused: bool) -> Trial:
        """Tries the base, and sets the budget by its cost. None of that is allowed yet."""
        self._spent, self._allowed = 0, _MAX_WORK
        trial = self.run(plain, base)
        budget = _FOCUSED_BUDGET if is_focused else _BUDGET
        self._budget = min(_MAX_WORK, max(budget, _MIN_TRIALS * trial.cost))
        self._least_cost, self._usual_work = self._budget // _MAX_TRIALS, trial.work
        self._spent = self._allowed = 0
        return trial

    @property
    def is_spent(self) -> bool:
        return self._spent >= self._allowed

    def allow(self, share: float) -> None:
        self._allowed = max(self._allowed, self._spent) + int(share * self._budget)

    def run(self, probe: Probe, base: Arguments, most_work: int = 0) -> Trial:
        """Once its allowance is spent, no new probe runs."""
        trial = Trial(Watch(most_work or self._limit_for(probe)))
        try:
            calls = invocations(probe, base)
        except (NameError, ArithmeticError, SyntaxError, LookupError):
            # Its rules don't hold at the base's sizes.
            return trial
        passed = [(method, call.init, call.call) for method, call in calls]
        key = repr((passed, probe.inputs, probe.evaluation_only))
        if key in self._known:
            return self._known[key]
        if self._known and not probe.declared and (self.is_spent or not _is_feasible(calls)):
            return trial
        self._known[key] = trial
        lines.start()
        log.on_step = trial.watch.count_a_kernel_step
        try:
            with lines.on_jumps(trial.watch.count_a_jump), few_draws():
                self._run(probe, calls, trial)
        except BaseException as error:
            trial.answer = answer_for(error, "STAGE_CONSTRUCT")
        log.on_step = None
        if most_work and trial.watch.is_spent:
            # Another caller may afford it.
            del self._known[key]
        trial.touched = lines.so_far()
        trial.lines = trial.lines or trial.touched
        self._spent += max(trial.cost, self._least_cost)
        if self._usual_work is None:
            self._usual_work = trial.work
        return trial

    def _limit_for(self, probe: Probe) -> int:
        if self._usual_work is None or probe.declared:
            return 100 * _MAX_WORK
        is_long = probe.evaluation_only and probe.sizes
        return max(
            MAX_TRIAL_WORK if is_long else _MAX_OPTION_WORK, _TIMES_THE_BASE * self._usual_work
        )

    def _run(self, probe: Probe, calls: list[tuple[str, Arguments]], trial: Trial) -> None:
        seed_generators(0)
        first = calls[0][1]
        with trial.watch:
            instance = self._target.construct(self._target.evaluate(first.init), first)
        trial.constructs = True
        # Only the arrays of a call grow with its length.
        trial.watch.largest = 0
        state = state_of(instance)
        weights = [tensor for _, tensor, is_parameter in state if is_parameter]
        with unwatched():
            trial.placements = {name: (t.dtype, t.device.type) for name, t, _ in state}
            trial.results.append([(name, *_summary(tensor)) for name, tensor, _ in state])
            trial.weight_sizes = {size for _, tensor, _ in state for size in tensor.shape}
            _disturb(weights)
        trial.attributes = _attributes(instance)
        try:
            trial.returned, trial.outputs = self._call(instance, calls, probe.inputs, trial, False)
            trial.evaluates = True
            trial.is_finite = not any(map(_has_nan, trial.outputs))
        except (Exception, SystemExit) as error:
            trial.answer = answer_for(error, "STAGE_CALL")
        trial.work = trial.watch.work + _PER_WEIGHT * sum(tensor.numel() for tensor in weights)
        if isinstance(instance, torch.nn.Module) and not probe.evaluation_only:
            instance.train()
        elif not self._runs_backward or probe.evaluation_only:
            return
        evaluated = lines.so_far() if trial.evaluates else frozenset()
        try:
            # Twice over, since a first step often only sets things up.
            for _ in range(2 if len(state) > len(weights) else 1):
                self._call(instance, calls, probe.inputs, trial, self._runs_backward)
            trial.trains = True
            trial.results.append([_summary(t) for _, t, weight in state_of(instance) if not weight])
        except (Exception, TooCostly) as error:
            trial.lines, trial.answer = evaluated, trial.answer or answer_for(error, "STAGE_CALL")

    def _call(
        self,
        instance: Any,
        calls: list[tuple[str, Arguments]],
        inputs: Inputs,
        trial: Trial,
        gradients: bool,
    ) -> tuple[object, list[torch.Tensor]]:
        scope = self._target.scope_for(calls[0][1])
        previous: object = None
        outputs: list[torch.Tensor] = []
        for method, arguments in calls:
            target = self._target.for_method(method)
            arrays = [self._input(array, inputs) for array in arrays_in(arguments.call)]
            leaves = [a.requires_grad_() for a in arrays if gradients and a.is_floating_point()]
            values = target.evaluate(arguments.call, [a.clone() for a in arrays], scope)
            with trial.watch:
                previous = scope["previous"] = target.invoke(instance, values, gradients, previous)
            returned = Returned(previous)
            outputs = returned.arrays
            trial.results += [returned.structure, returned.others, *map(_summary, outputs)]
            if losses := [a.abs().sum() for a in outputs if gradients and a.requires_grad]:
                torch.autograd.backward(losses, retain_graph=True)
                trial.results += [_summary(a.grad) for a in leaves if a.grad is not None]
        return previous, outputs

    def _input(self, array: Array, inputs: Inputs) -> torch.Tensor:
        """Only the kinds that decide whether code runs at all, or clamps, are told apart."""
        values = self._host.shared_input(array.shape, array.dtype)
        if inputs == Inputs.PROBABILITIES and values.is_floating_point():
            return values.sigmoid()
        if inputs == Inputs.LARGE and values.is_floating_point():
            return 16 * values
        if inputs == Inputs.STRIDED and values.is_floating_point():
            backwards = list(reversed(range(values.dim())))
            return values.permute(backwards).contiguous().permute(backwards)
        return values


def _is_feasible(calls: list[tuple[str, Arguments]]) -> bool:
    shapes = (array.shape for _, arguments in calls for array in arrays_in(arguments.call))
    return all(min(s, default=1) > 0 and math.prod(s) <= _MAX_INPUT_ELEMENTS for s in shapes)


@cache
def _noise() -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randn(FEW_WEIGHTS, generator=generator, dtype=torch.float32)


def _disturb(weights: Iterable[torch.Tensor]) -> None:
    """A weight that starts at zero would hide what an option does."""
    for weight in weights:
        if weight.is_floating_point() and weight.numel() <= FEW_WEIGHTS:
            weight.detach().add_(_noise()[: weight.numel()].view(weight.shape), alpha=0.05)


def _summary(array: torch.Tensor) -> tuple[object, ...]:
    if array.layout != torch.strided or array.is_meta or array.is_quantized:
        return (tuple(array.shape),)
    values = array.detach().flatten()[:FEW_WEIGHTS].real.float().nan_to_num(1.0, 2.0, -2.0)
    return tuple(array.shape), float(values @ _noise()[: len(values)])


def _has_nan(array: torch.Tensor) -> bool:
    return array.layout == torch.strided and bool(array.isnan().any())


def _attributes(instance: object) -> set[tuple[str, int]]:
    layers = instance.modules() if isinstance(instance, torch.nn.Module) else [instance]
    own = (layer for layer in layers if type(layer).__module__.startswith("submitted_"))
    held = (item for layer in own for item in getattr(layer, "__dict__", {}).items())
    return {(name, value) for name, value in held if type(value) in (int, bool)}
