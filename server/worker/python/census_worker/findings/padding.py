"""The check for LEAKS_PADDING."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from census_worker.arguments import Arguments
from census_worker.comparison.probes import Probe, sum_of
from census_worker.comparison.survey import setting, value_of
from census_worker.comparison.watch import ATTENDING, Event
from census_worker.findings.case import (
    Case,
    Result,
    State,
    arrays_by_name,
    axes_for,
    best_of,
    located,
    not_applicable,
    worst_of,
)
from census_worker.findings.demonstrations.sequences import leaks_padding
from census_worker.findings.masks import (
    KEYS_AND_VALUES,
    OF_ANOTHER_SEQUENCE,
    causal_masks,
    is_for_an_absent_array,
    mask_slots,
    paddings,
)
from census_worker.findings.tracing import first_line, in_step, reaching
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.slot import Slot

_NO_PADDING = re.compile(r"causal|future|subsequent|look_?ahead|^(q|query)_|loss|label")
_SHORTEST = 3

# The names of the arrays that share their positions, as keys and values do.
type Sequence = tuple[str, ...]


@dataclass(frozen=True)
class Hiding:
    """One guess at how an argument hides the padding of one sequence, and what came of it."""

    slot: Slot
    # As from `paddings`.
    rule: str
    sequence: Sequence
    result: Result

    def probe(self, lengths: list[int], at_start: bool = False) -> Probe:
        return _probe(self.slot, self.rule, lengths, at_start)


def check_padding(case: Case) -> Result:
    if not _hiders(case):
        return not_applicable("it takes no padding mask and no lengths")
    if not _sequences(case):
        return not_applicable("it takes no batch of sequences")
    if not case.is_free("length"):
        return Result(State.COULD_NOT_RUN, "no axis of its input is known to be time")
    result = worst_of(case.confirmed(_verdict(case, slot)) for slot in _hiders(case))
    if not result.attempt or result.attempt.keywords.get("at_start"):
        return result
    before, after = case.traced(result.attempt).traces[-2:]
    reaches = reaching(case.base.sizes["length"], min(_lengths(case)))
    return located(result, first_line(before, after, reaches))


def finds_its_own_padding(case: Case, result: Result) -> bool:
    """Whether zeros in place of the last positions make a mask, as `ids != 0` does."""
    assert result.attempt
    keywords, layer = result.attempt.keywords, case.tracing(result.attempt)
    with case.layer_for(result.attempt, layer):
        instance, values = layer.build(), layer.values(keywords["arguments"])
        for zeroed in (0, 1):
            for name, (_, axis) in keywords["axes"].items():
                values[name] = values[name].where(values[name] != 0, 1)
                values[name].narrow(axis, values[name].shape[axis] - zeroed, zeroed).zero_()
            layer.call(instance, values)
    return any(
        a.result.dtype == torch.bool and a.result.dim() == 2 and not a.result.equal(b.result)
        for a, b in in_step(*layer.traces)
    )


def conventions(case: Case) -> list[Hiding]:
    """The guesses that the code reads as they are meant."""
    return [h for h in case.once(_hidings) if h.result.state in (State.PASSED, State.FOUND)]


def padded(case: Case) -> Iterator[tuple[Arguments, str]]:
    """For other checks: calls with a mask, and a name for each."""
    for hiding in conventions(case)[:1]:
        yield case.at(hiding.probe(_lengths(case))), "padded inputs"
        yield case.at(hiding.probe([*_lengths(case)[:-1], 0])), "an item of padding alone"
        return
    for slot in mask_slots(case)[:1] if _sequences(case) else ():
        probe = setting(slot, next(causal_masks(slot)).format(start=0))
        if case.shape_of(probe) is not None:
            yield case.at(probe), "masked inputs"


def _verdict(case: Case, slot: Slot) -> Result:
    hidings, lengths = case.once(_hidings), _lengths(case)
    own = [hiding for hiding in hidings if hiding.slot is slot]
    if not own:
        return Result(State.COULD_NOT_RUN, f"it took no value that was tried for `{slot.name}`")
    if tight := next((h for h in own if h.result.state == State.PASSED), None):
        return _beyond_causality(case, tight)
    for hiding in own:
        # One mask may be for its attention, and another for its convolution.
        alike = [other for other in hidings if other.sequence == hiding.sequence]
        if len(alike) > 1 and all(other.result.attempt for other in alike):
            together = sum_of(other.probe(lengths) for other in alike)
            if (result := _attempt(case, together, slot, hiding.sequence)).state == State.PASSED:
                return result
    return best_of(hiding.result for hiding in own)


def _beyond_causality(case: Case, hiding: Hiding) -> Result:
    """Nothing at the end reaches the rest of a causal layer, whatever it does with its mask."""
    lengths = _lengths(case)
    unmasked = hiding.probe([case.base.sizes["length"]] * len(lengths))
    if _attempt(case, unmasked, hiding.slot, hiding.sequence).state != State.PASSED:
        return hiding.result
    if (
        hiding.slot.array_role != ArrayRole.MASK
        or not case.draft.plain.watch.operations & ATTENDING
    ):
        return not_applicable("no later position reaches an earlier one")
    is_optional = hiding.slot.name not in arrays_by_name(case.base)
    if is_optional and _attempt(case, Probe(), hiding.slot, hiding.sequence).attempt:
        return not_applicable(f"`{hiding.slot.name}` only turns on a causal mask")
    at_start = hiding.probe(lengths, at_start=True)
    return _attempt(case, at_start, hiding.slot, hiding.sequence, at_start=True)


def _hiders(case: Case) -> list[Slot]:
    """The arguments that say where the padding of a sequence is."""
    call = case.survey.slots.call.values()
    lengths = [slot for slot in call if slot.array_role == ArrayRole.LENGTHS]
    has_other = len(_sequences(case)) > 1
    return [
        slot
        for slot in (*mask_slots(case), *lengths)
        if not _NO_PADDING.search(slot.name)
        and (has_other or not OF_ANOTHER_SEQUENCE.search(slot.name))
        and not is_for_an_absent_array(case, slot.name)
        and not isinstance(value_of(slot, case.base), bool | int | float)
    ]


def _lengths(case: Case) -> list[int]:
    """Packing wants them sorted, and the longest to fill the array."""
    length, batch = case.base.sizes["length"], case.base.sizes["batch"]
    return [max(min(_SHORTEST, length), length - 3 * item) for item in range(batch)]


def _sequences(case: Case) -> list[Sequence]:
    both = axes_for("length", case.base).keys() & axes_for("batch", case.base).keys()
    names = [
        name
        for name, array in arrays_by_name(case.base).items()
        if name in both and array.dtype != "bool" and "pos" not in name
        if array_role_of(name) in (None, ArrayRole.FEATURES, ArrayRole.TOKEN_IDS)
    ]
    attended = tuple(filter(KEYS_AND_VALUES.fullmatch, names))
    return [*((name,) for name in names if name not in attended), *([attended] if attended else [])]


def _hidings(case: Case) -> list[Hiding]:
    """For each hider and sequence, the likeliest."""
    slots = _hiders(case) if _sequences(case) else []
    return [hiding for slot in slots for hiding in _likeliest(case, slot)]


def _likeliest(case: Case, slot: Slot) -> list[Hiding]:
    best: dict[Sequence, Hiding] = {}
    for rule in paddings(slot):
        probe = _probe(slot, rule, _lengths(case))
        for sequence in _sequences(case) if _is_taken(case, probe) else ():
            result = _attempt(case, probe, slot, sequence)
            if sequence not in best or _is_likelier(result, best[sequence].result):
                best[sequence] = Hiding(slot, rule, sequence, result)
            if result.state == State.PASSED:
                return [best.pop(sequence), *best.values()]
    return list(best.values())


def _probe(slot: Slot, rule: str, lengths: list[int], at_start: bool = False) -> Probe:
    return setting(slot, rule.format(lengths=lengths, flip=".flip(0)" if at_start else ""))


def _is_taken(case: Case, probe: Probe) -> bool:
    """A mask of the wrong shape may run by broadcasting, and one of the wrong kind by a cast."""
    events = case.draft.trial(replace(probe, evaluation_only=True)).watch.events
    is_misread = events & {Event.ADDED_BOOLEANS, Event.SUBTRACTED_FROM_ONE}
    return case.shape_of(probe) == case.shape_of(Probe()) and not is_misread


def _is_likelier(later: Result, earlier: Result) -> bool:
    """A mask that the code misreads lets more through."""
    if later.attempt and earlier.attempt:
        return later.gap < earlier.gap / 3
    return best_of([earlier, later]) is later


def _attempt(case: Case, probe: Probe, slot: Slot, sequence: Sequence, **more: bool) -> Result:
    sizes, shape = ("batch", "length"), case.shape_of(Probe()) or ()
    items, positions = map(case.output_axes, sizes)
    output_axes = [] if positions == [] else [*(items or ()), *(positions or ())]
    is_aligned = [shape[axis] for axis in output_axes] == [case.base.sizes[s] for s in sizes]
    if not (positions == [] or is_aligned):
        return not_applicable("its output's positions are not those of its input")
    return case.attempt(
        leaks_padding,
        case.at(probe),
        hider=slot.name,
        lengths=_lengths(case),
        axes={name: [axes_for(size, case.base)[name] for size in sizes] for name in sequence},
        output_axes=output_axes,
        **more,
    )
