"""The check for LEAKS_PADDING."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Arguments, Python
from census_worker.comparison.probes import Probe, sum_of
from census_worker.comparison.survey import setting, value_of
from census_worker.comparison.watch import Event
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
from census_worker.findings.masks import causal_masks, is_for_an_absent_array, mask_slots, paddings
from census_worker.findings.tracing import first_line, reaching
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.slots import Slot

_NO_PADDING = re.compile(r"causal|future|subsequent|look_?ahead|^(q|query)_|loss|label")
_OF_ANOTHER_SEQUENCE = re.compile(r"context|ctx|mem|enc|cross|cond|text|(^|_)kv(_|$)")
_SHORTEST = 3


def check_padding(case: Case) -> Result:
    if not hiders(case):
        return not_applicable("it takes no padding mask and no lengths")
    if not _sequences(case):
        return not_applicable("it takes no batch of sequences")
    if not case.is_free("length"):
        return Result(State.COULD_NOT_RUN, "no axis of its input is known to be time")
    lengths = lengths_of(case)
    tried = case.once(_try_each)
    hidden = {
        name for by_sequence in tried.values() for name, (r, _) in by_sequence.items() if _passed(r)
    }
    verdicts = []
    for hider, by_sequence in tried.items():
        verdict = best_of((result for result, _ in by_sequence.values()))
        if not by_sequence:
            verdict = Result(State.COULD_NOT_RUN, f"it took no value that was tried for `{hider}`")
        for name in (n for n in by_sequence if n not in hidden and len(tried) > 1):
            # One mask may be for its attention, and another for its convolution.
            together = sum_of(others[name][1] for others in tried.values() if name in others)
            if verdict.attempt and _passed(_attempt(case, together, hider, name, lengths)):
                verdict = Result(State.PASSED)
        verdicts.append(case.confirmed(verdict))
    return _with_line(case, worst_of(verdicts), lengths)


def hiders(case: Case) -> list[Slot]:
    """The arguments that say where the padding of a sequence is."""
    call = case.survey.slots.call.values()
    lengths = [slot for slot in call if slot.array_role == ArrayRole.LENGTHS]
    has_other = len(_sequences(case)) > 1
    return [
        slot
        for slot in (*mask_slots(case), *lengths)
        if not _NO_PADDING.search(slot.name)
        and (has_other or not _OF_ANOTHER_SEQUENCE.search(slot.name))
        and not is_for_an_absent_array(case, slot.name)
        and not isinstance(value_of(slot, case.base), bool | int | float)
    ]


def lengths_of(case: Case) -> list[int]:
    """Packing wants them sorted, and the longest to fill the array."""
    length, batch = case.base.sizes["length"], case.base.sizes["batch"]
    return [max(min(_SHORTEST, length), length - 3 * item) for item in range(batch)]


def _sequences(case: Case) -> list[str]:
    both = axes_for("length", case.base).keys() & axes_for("batch", case.base).keys()
    roles = (None, ArrayRole.FEATURES, ArrayRole.TOKEN_IDS)
    arrays = arrays_by_name(case.base).items()
    return [
        name
        for name, array in arrays
        if name in both
        and array_role_of(name) in roles
        and array.dtype != "bool"
        and "pos" not in name
    ]


def _passed(result: Result) -> bool:
    return result.state == State.PASSED


def _try_each(case: Case) -> dict[str, dict[str, tuple[Result, Probe]]]:
    """By hider and by sequence, the best result, and the probe that gave it."""
    sequences = _sequences(case)
    slots = hiders(case) if sequences else []
    return {slot.name: _try(case, slot, sequences, lengths_of(case)) for slot in slots}


def _try(
    case: Case, slot: Slot, sequences: list[str], lengths: list[int]
) -> dict[str, tuple[Result, Probe]]:
    best: dict[str, tuple[Result, Probe]] = {}
    for probe in accepted_paddings(case, slot, lengths):
        for name in sequences:
            result = _attempt(case, probe, slot.name, name, lengths)
            if name not in best or _is_likelier(result, best[name][0]):
                best[name] = result, probe
            if _passed(result):
                return best
    return best


def _is_likelier(later: Result, earlier: Result) -> bool:
    """A mask that the code misreads lets more through."""
    if later.attempt and earlier.attempt:
        return later.gap < earlier.gap / 3
    return best_of([earlier, later]) is later


def accepted_paddings(case: Case, slot: Slot, lengths: list[int]) -> Iterator[Probe]:
    """A mask of the wrong shape may run by broadcasting, and give the output another."""
    probes = (setting(slot, rule) for rule in paddings(slot, lengths))
    for probe in (p for p in probes if case.shape_of(p) == case.shape_of(Probe())):
        trial = case.draft.trial(replace(probe, evaluation_only=True))
        if Event.ADDED_BOOLEANS not in trial.watch.events:
            yield probe


def _attempt(case: Case, probe: Probe, hider: str, name: str, lengths: list[int]) -> Result:
    items, positions = case.output_axes("batch"), case.output_axes("length")
    shape = case.shape_of(Probe()) or ()
    is_pooled = positions == []
    is_aligned = [shape[axis] for axis in (*(items or ()), *(positions or ()))] == [
        len(lengths),
        case.base.sizes["length"],
    ]
    if not (is_pooled or is_aligned):
        return not_applicable("its output's positions are not those of its input")
    return case.attempt(
        leaks_padding,
        case.at(probe),
        hider=hider,
        lengths=lengths,
        name=name,
        axes=[axes_for(size, case.base)[name] for size in ("batch", "length")],
        output_axes=[] if is_pooled else [*(items or ()), *(positions or ())],
    )


def _with_line(case: Case, result: Result, lengths: list[int]) -> Result:
    if not result.attempt:
        return result
    traces = case.traced(result.attempt).traces
    reaches = reaching(case.base.sizes["length"], min(lengths))
    return located(result, first_line(*traces[-2:], reaches))


def padded(case: Case) -> Iterator[tuple[Arguments, str]]:
    """For other checks: calls with a mask in the code's own convention, and a name for each."""
    tried = (pair for by_name in case.once(_try_each).values() for pair in by_name.values())
    right = [probe for result, probe in tried if result.state in (State.PASSED, State.FOUND)]
    if right:
        yield case.at(right[0]), "padded inputs"
        lengths = lengths_of(case)
        [(name, item)] = right[0].calls[0].arguments.items()
        assert isinstance(item.value, Python)
        rule = item.value.rule.replace(repr(lengths), repr([*lengths[:-1], 0]))
        yield case.at(setting(case.survey.slots.call[name], rule)), "an item of padding alone"
    for slot in mask_slots(case)[:1] if _sequences(case) and not right else ():
        probes = (
            setting(slot, rule.format(start=0)) for rule in itertools.islice(causal_masks(slot), 1)
        )
        yield from ((case.at(p), "masked inputs") for p in probes if case.shape_of(p) is not None)
