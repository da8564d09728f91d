"""The check for LOOKS_AHEAD."""

import re
from collections.abc import Iterator

from census_worker.comparison.probes import Probe, sum_of
from census_worker.comparison.survey import setting, value_of
from census_worker.findings.batches import mixes_along
from census_worker.findings.caches import feedings
from census_worker.findings.case import (
    Case,
    Result,
    State,
    arrays_by_name,
    axes_for,
    best_of,
    lead_name,
    located,
    not_applicable,
    worst_of,
)
from census_worker.findings.demonstrations.sequences import looks_ahead
from census_worker.findings.masks import KEYS_AND_VALUES, causal_masks, mask_slots
from census_worker.findings.padding import conventions
from census_worker.findings.tracing import first_line, reaching
from census_worker.fit.roles import ArrayRole, snake
from census_worker.variations import axes_of

_FLAG = re.compile(
    r"((is|use|apply|with)_)?(causal(ity)?|auto_?regressive)(_(mask(ing)?|attn|attention|conv|padding))?"
)
_NAME = re.compile(r"(?<!non_)(?<!non)(?<!anti_)(?<!anti)(?<![a-z])causal")
_SEES_ALL = re.compile(r"cross|is_decoder|bidir|encoder|prefix|(^|_)bi_|non_?causal")


def check_causality(case: Case) -> Result:
    flags = [
        slot
        for slot in case.survey.settings()
        if _FLAG.fullmatch(snake(slot.name)) and value_of(slot, case.base) in (True, False, None)
        if not slot.is_array
    ]
    if flags:
        host = sum_of(setting(slot, "True") for slot in flags)
        # Torch's own layers take this as a hint about the mask that comes with it.
        is_hint = all(slot.path == ("call", "is_causal") for slot in flags)
        return _check(case, host, f"`{flags[0].name}` is true", may_need_a_mask=is_hint)
    if _NAME.search(snake(case.symbol)):
        return _check(case, Probe(), "its name says causal", may_need_a_mask=True)
    caches = [f for f in case.once(feedings) if f.slot and f.slot.array_role == ArrayRole.CACHE]
    if caches:
        result = _check(case, caches[0].host, f"it takes {caches[0].through}", may_need_a_mask=True)
        if not (_may_see_all(case) and _sees_all(case, result, "length")):
            return result
    return not_applicable("it doesn't claim to be causal")


def _may_see_all(case: Case) -> bool:
    """A cache may hold what the encoder gave, or serve only when some flag is on."""
    names = [snake(case.symbol), *(slot.name for slot in case.survey.slots.walk())]
    return any(map(_SEES_ALL.search, names))


def _check(case: Case, host: Probe, claim: str, may_need_a_mask: bool) -> Result:
    name = lead_name(case.base)
    axes = axes_of(arrays_by_name(case.base)[name]) if name else []
    size = next((size for size in ("frames", "length") if size in axes), "")
    if not size and len(axes) == 4 and not case.draft.plain.weight_sizes:
        # With no weights to tell by, the fit takes heads for an image.
        size = axes[2]
    if size not in case.base.sizes or case.base.sizes[size] < 2 or not case.is_free(size):
        return Result(State.COULD_NOT_RUN, "no axis of its input is known to be time")
    result = worst_of(_unaided(case, host | window, size, claim) for window in case.windows())
    if result.state == State.PASSED:
        result = worst_of([result, *_beside_padding(case, host, size, claim)])
    elif may_need_a_mask and (result.state == State.COULD_NOT_RUN or _sees_all(case, result, size)):
        result = _with_a_causal_mask(case, host, size, claim) or result
    others = (other for other in axes[:-1] if other != size and other in case.base.sizes)
    if _sees_all(case, result, size) and any(_is_time(case, host, other) for other in others):
        return Result(State.PASSED)
    return _with_line(case, case.confirmed(result), case.base.sizes[size])


def _sees_all(case: Case, result: Result, size: str) -> bool:
    """Whether the last position reaches the first."""
    return result.gap == case.base.sizes[size] - 1


def _unaided(case: Case, host: Probe, size: str, claim: str) -> Result:
    """A mask that it can't do without hides nothing, since the fit's has random values."""
    required = [slot for slot in mask_slots(case) if slot.name in arrays_by_name(case.base)]
    whole = [case.base.sizes["length"]] * case.base.sizes["batch"]
    masks = [hiding.probe(whole) for hiding in conventions(case) if hiding.slot in required]
    masks = masks[:1] or [
        setting(slot, rule.format(start=0))
        for slot in required
        for rule in causal_masks(slot, diagonal="length")
    ]
    taken = [mask for mask in masks if case.shape_of(host | mask) is not None]
    return best_of(_attempt(case, host | mask, size, claim) for mask in taken or [Probe()])


def _with_a_causal_mask(case: Case, host: Probe, size: str, claim: str) -> Result | None:
    """None if it has no argument for one."""
    slots = [slot for slot in mask_slots(case) if "pad" not in slot.name]
    masks = (setting(s, rule.format(start=0)) for s in slots for rule in causal_masks(s))
    taken = (mask for mask in masks if case.shape_of(host | mask) is not None)
    result = best_of(_attempt(case, host | mask, size, claim) for mask in taken)
    if result.state in (State.PASSED, State.FOUND):
        return result
    return Result(State.COULD_NOT_RUN, "it took no causal mask that was tried") if slots else None


def _beside_padding(case: Case, host: Probe, size: str, claim: str) -> Iterator[Result]:
    """Code often drops its own causal mask once it is given another."""
    whole = [case.base.sizes["length"]] * case.base.sizes["batch"]
    for hiding in conventions(case) if size == "length" else ():
        # A mask by pairs of positions may be meant to take its place.
        if "expand" not in hiding.rule and "att" not in hiding.slot.name:
            told = f"{claim} and `{hiding.slot.name}` is given"
            yield _attempt(case, host | hiding.probe(whole), size, told)


def _attempt(case: Case, probe: Probe, size: str, claim: str) -> Result:
    arguments, shape = case.at(probe), case.shape_of(probe)
    if shape is None:
        return Result(State.COULD_NOT_RUN, f"it doesn't run where {claim}")
    output_axes, length = case.output_axes(size, probe), arguments.sizes[size]
    # A convolution may leave its padding for the caller to cut off.
    is_aligned = (
        output_axes and len(output_axes) == 1 and _is_in_step(shape[output_axes[0]], length)
    )
    if not (output_axes and is_aligned):
        return not_applicable("its output's positions are not those of its input")
    axes = {
        name: axis
        for name, axis in axes_for(size, arguments).items()
        if name == lead_name(case.base)
        or (KEYS_AND_VALUES.fullmatch(name) and name in arrays_by_name(arguments))
    }
    return case.attempt(looks_ahead, arguments, axes=axes, output_axis=output_axes[0], claim=claim)


def _is_in_step(outputs: int, inputs: int) -> bool:
    return outputs > 0 and (outputs % inputs == 0 or inputs % outputs == 0)


def _is_time(case: Case, host: Probe, size: str) -> bool:
    """Whether the code is causal along an axis that the fit took for something else."""
    causal = _attempt(case, host, size, "")
    return causal.state == State.PASSED and mixes_along(case, case.at(host), size)


def _with_line(case: Case, result: Result, length: int) -> Result:
    if not result.attempt:
        return result
    traces = case.traced(result.attempt).traces
    # Each cut takes two calls.
    cut = [length - 1, *range(1, length)][len(traces) // 2 - 1]
    return located(result, first_line(traces[-2], traces[-1], reaching(length, cut)))
