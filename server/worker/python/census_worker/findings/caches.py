"""The check for CACHE_DISAGREES, on the ways of decoding that a comparison's planner finds."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from census_worker.arguments import Argument, Arguments, arrays_in
from census_worker.comparison.arrays import positions_from
from census_worker.comparison.caches import fed_back_in_vain, plan_caches, state_slots
from census_worker.comparison.probes import Call, Probe, fitted, sum_of
from census_worker.comparison.sizes import used_by
from census_worker.comparison.survey import setting, value_of
from census_worker.findings.batches import mixes_along
from census_worker.findings.case import (
    OF_THE_DECODER,
    Case,
    Result,
    State,
    axes_for,
    best_of,
    lead_name,
    located,
    not_applicable,
    worst_of,
    written,
)
from census_worker.findings.demonstrations.layer import TOLERANCE, gap_between, part_of
from census_worker.findings.demonstrations.sequences import cache_disagrees
from census_worker.findings.masks import OF_ANOTHER_SEQUENCE, causal_masks, mask_slots
from census_worker.findings.tracing import first_line
from census_worker.fit.roles import ArrayRole, array_role_of, snake
from census_worker.fit.slot import Slot

# The lengths of the pieces. Code may take only single steps, after a prompt or from the start.
_SCHEDULES = ((7, 1, 1, 1, 1, 1, 1), (7, 3, 2, 1), (1,) * 13)


@dataclass(frozen=True)
class Feeding:
    # Its first call has the arguments of the first piece.
    host: Probe
    later: dict[str, Argument]
    # None if no argument holds the cache.
    slot: Slot | None
    through: str


def feedings(case: Case) -> list[Feeding]:
    slots = case.survey.slots.call
    if lead_name(case.base) not in axes_for("length", case.base):
        return []
    case.draft.allow(1)
    found = []
    for probe in plan_caches(case.draft) or fed_back_in_vain(case.draft):
        told = dict(positions_from(case.draft, 0))
        later = {name: a for name, a in probe.calls[1].arguments.items() if name not in told}
        changed = [name for name, a in later.items() if probe.calls[0].arguments.get(name) != a]
        host = replace(probe, calls=probe.calls[:1], name="")
        # The output itself runs as many an optional array, and is no cache. Nor is None.
        parts = {getattr(later[name].value, "text", "") for name in changed}
        if "previous" in parts or (
            "previous[1:]" in parts and len(case.draft.trial(host).outputs) < 2
        ):
            continue
        # A cache inside the instance is turned on by a flag, or told where a piece starts.
        if names := changed or [
            *(name for name in told if name in probe.calls[1].arguments),
            *later,
        ]:
            slot = slots[changed[0]] if changed else None
            found.append(Feeding(host, later, slot, f"`{names[0]}`"))
    return found


def check_cache(case: Case) -> Result:
    if not (ways := case.once(feedings)):
        if any(slot.array_role == ArrayRole.CACHE for slot in state_slots(case.draft)):
            return Result(State.COULD_NOT_RUN, "no way was found to fill its cache")
        return not_applicable("it takes no cache, state or offset")
    provided = {
        *(slot.name for slot in mask_slots(case)),
        *axes_for("length", case.base),
        *ways[0].later,
    }
    for name, item in case.base.call.items():
        is_table = array_role_of(name) == ArrayRole.ROTARY and any(arrays_in(item.value))
        if name not in provided and (is_table or "length" in used_by(Arguments(call={name: item}))):
            return Result(State.COULD_NOT_RUN, f"`{name}` can't be split into pieces")
    # Beside a cache, an offset alone is only half of what the code needs.
    ways = [way for way in ways if way.slot] or ways
    hosts = (replace(way, host=way.host | window) for way in ways for window in case.windows())
    result = case.confirmed(worst_of(_through(case, way) for way in hosts))
    return _with_line(case, result)


def _through(case: Case, way: Feeding) -> Result:
    causal = sum_of(
        setting(slot, "True")
        for slot in case.survey.settings()
        if "causal" in slot.name and value_of(slot, case.base) is False and slot.path[0] == "init"
    )
    hosts = [way.host | causal, way.host] if causal.init else [way.host]
    host = next((host for host in hosts if case.shape_of(host) is not None), way.host)
    axes = case.output_axes("length", host)
    if not axes or len(axes) > 1:
        return not_applicable("its output's positions are not those of its input")
    if way.slot and not mixes_along(case, case.at(way.host), "length"):
        return not_applicable("it takes one step in each call")

    def results(mask: tuple[str, str] | None, told: tuple[str, ...]) -> Iterator[Result]:
        for lengths in _SCHEDULES:
            result = _attempt(case, replace(way, host=host), lengths, mask, told, axes[0])
            if result.attempt and not way.slot and not _remembers(case, result):
                result = not_applicable("it keeps nothing of earlier positions")
            yield result

    masks = [(slot.name, rule) for slot in mask_slots(case) for rule in causal_masks(slot)]
    # Of the arguments that may say where a piece starts: all, each alone, and none.
    names = tuple(dict(positions_from(case.draft, 0)))
    tellings = dict.fromkeys([names, *((name,) for name in names), *([()] if way.slot else [])])
    guesses = itertools.product([None, *masks], tellings)
    return best_of(worst_of(results(mask, told)) for mask, told in guesses)


def _attempt(
    case: Case,
    way: Feeding,
    lengths: tuple[int, ...],
    mask: tuple[str, str] | None,
    told: tuple[str, ...],
    output_axis: int,
) -> Result:
    def call_at(start: int, length: int) -> dict[str, Argument]:
        own = dict(way.later if start else {})
        own |= {name: a for name, a in positions_from(case.draft, start) if name in told}
        own |= {mask[0]: fitted(mask[1].format(start=start))} if mask else {}
        first = way.host.calls[0].arguments
        call = Call(arguments=first | own, sizes=case.resized("length", length))
        return case.at(replace(way.host, calls=(call,))).call

    whole = replace(case.at(way.host), call=call_at(0, sum(lengths)))
    sequences = axes_for("length", whole)
    # Each piece attends to all of the encoder's sequence.
    is_cross = "cross" in snake(case.symbol) or lead_name(case.base).startswith(OF_THE_DECODER)
    axes = {
        name: axis
        for name, axis in sequences.items()
        if name == lead_name(case.base) or not (is_cross or OF_ANOTHER_SEQUENCE.search(name))
    }
    pieces = []
    for start, length in zip(itertools.accumulate(lengths, initial=0), lengths, strict=False):
        call = call_at(start, length)
        # The whole sequence must not leave anything in the cache that the pieces use.
        own = {
            n: a
            for n, a in call.items()
            if n not in sequences and (a != whole.call.get(n) or n in way.later)
        }
        pieces.append((length, written(own)))
    return case.attempt(
        cache_disagrees,
        whole,
        whole=written(whole.call),
        pieces=pieces,
        axes=axes,
        output_axis=output_axis,
        through=way.through,
    )


def _remembers(case: Case, result: Result) -> bool:
    """Whether it keeps what it needs of earlier pieces, or needs nothing of them."""
    assert result.attempt
    if not mixes_along(case, case.base, "length"):
        return True
    keywords = result.attempt.keywords
    outputs = []
    with case.layer_for(result.attempt) as layer:
        for draw in (0, 1):
            instance = layer.build()
            for (length, own), values in zip(keywords["pieces"], (draw, 2), strict=False):
                whole = layer.values(keywords["whole"], values)
                sliced = {
                    n: part_of(whole[n], axis, 0, length) for n, axis in keywords["axes"].items()
                }
                output = layer.output(instance, whole | sliced | layer.values(own))
            outputs.append(output)
    return gap_between(*outputs) > TOLERANCE


def _with_line(case: Case, result: Result) -> Result:
    if not result.attempt:
        return result
    whole, *pieces = case.traced(result.attempt).traces
    lengths = [length for length, _ in result.attempt.keywords["pieces"]]
    start, length = sum(lengths[: len(pieces) - 1]), lengths[len(pieces) - 1]

    def differ(part: torch.Tensor, entire: torch.Tensor) -> bool:
        if part.dim() != entire.dim():
            return False
        for axis, size in enumerate(entire.shape):
            if size == sum(lengths) and part.shape[axis] in (length, start + length):
                entire = entire.narrow(axis, start + length - part.shape[axis], part.shape[axis])
        return part.shape == entire.shape and gap_between(part, entire) > TOLERANCE

    return located(result, first_line(pieces[-1], whole, differ))
