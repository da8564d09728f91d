"""The probes that pass masks, lengths, positions, labels and other optional arrays.

Arrays with chosen values are expressions in plain torch, since repro scripts quote them.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Argument, Array, Python, Tuple, Value, arrays_in
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe, fitted
from census_worker.comparison.sizes import used_by
from census_worker.comparison.survey import setting, value_of
from census_worker.comparison.values import OTHER_WIDTHS
from census_worker.comparison.watch import Event
from census_worker.fit.array_options import BOXES, MASKS
from census_worker.fit.layouts import HEAD
from census_worker.fit.options import options_for
from census_worker.fit.roles import ArrayRole, Role
from census_worker.fit.slot import Slot
from census_worker.fit.usage import Sign
from census_worker.variations import axes_of

OFFSET = re.compile(r"offset|start|(^|_)pos(ition)?$|past_(len|length)|^step$")
_START = re.compile(r"offset|start")
_PER_ITEM = "(torch.arange(batch) + 1)"
_POSITIONS = re.compile(r"pos\w*_ids?$|positions?$|(^|_)pos$")
# Past what float16 can count, and past what bfloat16 can.
_LATE_STARTS = (3001, 301)
_MAX_GUESSES = 16
_MAX_MASKS = 3
_PER_HEAD = ["(batch, heads, length, length)", "(batch * heads, length, length)"]
# Every item keeps a position and loses one, so no row is empty whichever way the mask is read.
_LENGTHS = "(length - 1 - torch.arange(batch) * 3 % max(1, length - 2))"


def plan_arrays(draft: Draft) -> list[Probe]:
    """Returns a departure for each optional array that the code took."""
    given = []
    for slot in draft.nearest_first(draft.survey.slots.call.values()):
        passed = draft.base.call.get(slot.name)
        is_unset = value_of(slot, draft.base) is None and not any(
            arrays_in(passed.value) if passed else ()
        )
        if slot.array_role == ArrayRole.MASK and (is_unset or slot.is_array):
            found = _plan_masks(draft, slot)
        elif slot.array_role == ArrayRole.LENGTHS or (is_unset and _may_hold_arrays(slot)):
            found = _plan_optional(draft, slot)
        else:
            if slot.default is None and slot.is_array:
                # Another optional array may take its place.
                draft.spare.append(setting(slot, "None"))
            continue
        given += [found] if found else []
    _plan_unequal_lengths(draft)
    return given


def _may_hold_arrays(slot: Slot) -> bool:
    return slot.is_array or (slot.array_role == ArrayRole.CACHE and slot.role != Role.FLAG)


def _plan_masks(draft: Draft, slot: Slot) -> Probe | None:
    """One for padding and one by pairs of positions, and any other that reaches more."""
    kept: dict[bool, Probe] = {}
    count = 0
    for shape in _mask_shapes(draft, slot):
        is_square = _is_square(_axes(shape))
        if count >= _MAX_MASKS or (is_square in kept and not draft.unreached()):
            continue
        for probe in _masks_of_shape(draft, slot, shape, is_first=not kept):
            if _has_grown(draft, probe):
                continue
            if draft.reaches_more(probe) or (is_square not in kept and draft.is_news(probe)):
                kept.setdefault(is_square, probe)
                draft.keep(probe)
                count += 1
            elif Event.PASSED_A_MASK_ON in draft.trial(probe).watch.events and count == 1:
                # It gives what the boolean one gave, but a rewrite may take only one of them.
                draft.keep(probe)
                count += 1
    if kept:
        _plan_empty_item(draft, slot, next(iter(kept.values())))
    else:
        draft.spare += [_mask(slot, shape, _keeps(shape), "mask") for shape in MASKS[:2]]
    return next(iter(kept.values()), None)


def _plan_empty_item(draft: Draft, slot: Slot, masked: Probe) -> None:
    """Masks the whole of the first row, if that gives numbers here. Then it must go on doing so."""
    mask = masked.calls[0].arguments[slot.name].value
    if not isinstance(mask, Python):
        return
    # Whichever way the mask is read, one row is empty: the first is its least value, the second its greatest.
    rows = f"(lambda m: torch.cat([m[:1] * 0 + m.min(), m[1:2] * 0 + m.max(), m[2:]]).to(m.dtype))({mask.rule})"
    probe = replace(setting(slot, rows, f"{slot.name} with empty rows"), evaluation_only=True)
    if draft.trial(probe).is_finite:
        draft.keep_first([probe])


def _has_grown(draft: Draft, probe: Probe) -> bool:
    """A mask of the wrong shape may run by broadcasting, and give the output more axes."""
    pairs = zip(draft.trial(probe).outputs[:1], draft.plain.outputs, strict=False)
    return any(masked.dim() > plain.dim() for masked, plain in pairs)


def _mask_shapes(draft: Draft, slot: Slot) -> list[str]:
    """A shape with the batch goes before one that might only broadcast."""
    shapes = [*MASKS[:7], *_PER_HEAD, MASKS[7]]
    if draft.layout.is_grid:
        shapes = [*MASKS[8:], *shapes[:4]]
    elif "length" not in used_by(draft.base) and draft.base.sizes:
        shapes = ["(batch,)", draft.layout.rule]
    keys = draft.plain.watch.keys
    if keys > 1 and keys != draft.layout.length:
        # The code makes positions of its own, as patches or a class token.
        inner = [shape.replace("length", str(keys)) for shape in (*MASKS[:2], *MASKS[3:5])]
        shapes = [*shapes[:2], *inner] if draft.layout.is_grid else [*shapes, *inner]
    return sorted(shapes, key=lambda shape: slot.usage.rank not in (None, len(_axes(shape))))


def _masks_of_shape(draft: Draft, slot: Slot, shape: str, is_first: bool) -> Iterator[Probe]:
    keeps = _keeps(shape)
    booleans = [_mask(slot, shape, keeps, "booleans"), _mask(slot, shape, f"~{keeps}", "booleans")]
    if re.search("pad|ignore", slot.name):
        booleans.reverse()
    additive = _mask(slot, shape, f"torch.where({keeps}, 0.0, -10000.0)", "additive")
    if "bias" in slot.name:
        additive = setting(
            slot, fitted(Array((), "float32", shape)), f"{slot.name} {_short(shape)}"
        )
    trial = draft.trial(booleans[0])
    is_boolean = trial.runs and Event.ADDED_BOOLEANS not in trial.watch.events
    if is_boolean:
        whole = (p for p in booleans if Event.MASKED_A_WHOLE_ROW not in draft.trial(p).watch.events)
        yield from itertools.islice(filter(draft.works, itertools.chain(whole, booleans)), 1)
    elif not trial.runs and not re.search(r"(?i)bool|dtype|float|type", trial.complaint):
        # The shape is wrong.
        return
    ones = _mask(slot, shape, f"{keeps}.to(torch.get_default_dtype())", "ones and zeros")
    if not is_boolean and not trial.runs and _scales_by(draft, additive):
        additive = ones
    is_other_kind = Event.PASSED_A_MASK_ON in trial.watch.events and is_first
    if draft.works(additive) and (not is_boolean or is_other_kind or draft.reaches_more(additive)):
        yield additive


def _scales_by(draft: Draft, additive: Probe) -> bool:
    """Code that computes `1 - mask` or `x * mask` gives wild values for an additive one."""
    trial = draft.trial(additive)
    largest = (float(a.abs().max()) for a in trial.outputs if a.numel() and a.is_floating_point())
    is_wild = not trial.is_finite or max(largest, default=0) > 1e3
    return is_wild or Event.SUBTRACTED_FROM_ONE in trial.watch.events


def _axes(shape: str) -> list[str]:
    return axes_of(Array((), "", shape))


def _is_square(axes: list[str]) -> bool:
    return len(axes) > 1 and axes[-1] == axes[-2] != "1"


def _short(shape: str) -> str:
    return f"[{', '.join(_axes(shape))}]"


def _mask(slot: Slot, shape: str, rule: str, kind: str) -> Probe:
    return setting(slot, rule, f"{slot.name} {_short(shape)} of {kind}")


def _keeps(shape: str) -> str:
    """True where a position is kept: padding at the end, or a pattern that keeps the diagonal."""
    axes = _axes(shape)
    if [axis for axis in axes if axis != "1"] == ["batch", "length"]:
        padded = f"(torch.arange(length) < {_LENGTHS}[:, None])"
        return padded if len(axes) == 2 else f"{padded}.view{shape}"
    if axes == ["length", "batch"]:
        return f"(torch.arange(length)[:, None] < {_LENGTHS})"
    # Squares modulo a prime have no short period, and no run longer than five.
    pattern = f"({counter(axes)} ** 2 % 13 < 5)"
    diagonal = f"torch.eye({axes[-1]}, dtype=torch.bool)" if _is_square(axes) else ""
    return f"({pattern} | {diagonal})" if diagonal else pattern


def counter(axes: list[str]) -> str:
    """An array of this shape that counts up from 0."""
    count = " * ".join(f"({axis})" for axis in axes) or "1"
    return f"torch.arange({count}).view({shape_of(axes)})"


def shape_of(axes: list[str]) -> str:
    return f"({''.join(f'{axis}, ' for axis in axes)})"


def rules_of_axes(array: Array) -> list[str]:
    return axes_of(array) if array.rule else list(map(str, array.shape))


def _plan_optional(draft: Draft, slot: Slot) -> Probe | None:
    probes = [setting(slot, fitted(v), f"{slot.name} given") for v in values_for(draft, slot)]
    kept = draft.keep_first(probes)
    if kept is not None:
        _plan_other_width(draft, slot, kept)
        return kept
    draft.spare += probes[:2]
    return _plan_unusual(draft, slot)


def plan_unforeseen(draft: Draft) -> list[Probe]:
    """For each unset argument of the call that was taken for a number, and that no number suits."""
    taken = {name for probe, _ in draft.kept for name in probe.settings}
    unset = [
        slot
        for slot in draft.nearest_first(draft.survey.settings())
        if slot.path[0] == "call" and f"call.{slot.name}" not in taken
        if value_of(slot, draft.base) is None
    ]
    return list(filter(None, (_plan_unusual(draft, slot) for slot in unset)))


def _plan_unusual(draft: Draft, slot: Slot) -> Probe | None:
    """Arrays of the shapes that its own layers give, alone and in lists, and one number an item."""
    if not any(not s.parent.words.isdisjoint(slot.names) for s in draft.unreached() if s.parent):
        return None
    inner = [Array(shape, "float32") for shape, _ in draft.plain.watch.shapes.most_common(3)]
    lists: list[Value] = [Tuple((array,) * count) for array in inner for count in (2, 4)]
    is_list = slot.has(Sign.SEQUENCE) or re.search(r"(?i)list|tuple|sequence", slot.annotation)
    values = [*lists, *inner] if is_list else [*inner, Python(_PER_ITEM, _PER_ITEM), *lists]
    probes = (setting(slot, fitted(value), f"{slot.name} given") for value in values)
    return draft.keep_first(filter(draft.reaches_more, probes))


def values_for(draft: Draft, slot: Slot) -> list[Value]:
    """For an optional array, likeliest first."""
    if slot.array_role == ArrayRole.MASK:
        return [Python(rule, rule) for rule in map(_keeps, MASKS[:2])]
    return list(dict.fromkeys(_guesses(draft, slot)))[:_MAX_GUESSES]


def _guesses(draft: Draft, slot: Slot) -> Iterator[Value]:
    def python(*rules: str) -> Iterator[Value]:
        return (Python(rule, rule) for rule in rules)

    if slot.array_role == ArrayRole.LENGTHS:
        # Packing wants them sorted, and the longest to fill the array.
        yield from python("(length - 3 * torch.arange(batch)).clamp(min=1)")
    elif _START.search(slot.name):
        yield from python(_PER_ITEM)
    elif _POSITIONS.search(slot.name):
        steps = "torch.arange(length) * 2 + 3"
        yield from python(f"{steps} + torch.arange(batch)[:, None]", steps, "torch.arange(length)")
    elif slot.array_role == ArrayRole.CACHE:
        past = Array((), "float32", "(batch, heads, length + 2, width // heads)")
        yield from (Tuple((past, past)), Array((), "float32", "(batch, length + 2, width)"))
    elif slot.array_role == ArrayRole.TOKEN_IDS:
        yield Array((), "int64", "(batch, length)")
    elif re.search("context|memory|encoder|cross|kv|cond", slot.name):
        yield Array((), "float32", "(batch, length + 2, width)")
    elif "target" in slot.name and "boxes" in draft.survey.words:
        # Unlike the boxes that are proposed, but overlapping them.
        yield from python(f"[{{'boxes': {BOXES} * 0.9, 'labels': torch.tensor([1, 2])}}] * batch")
    elif "bias" in slot.name:
        yield from (Array((), "float32", rule) for rule in (_PER_HEAD[0], "(width,)"))
    options = options_for(slot, draft.survey.slots, draft.layout)
    listed = [option for option in options if isinstance(option, Array | Tuple)]
    yield from listed[:10]
    if slot.array_role == ArrayRole.ROTARY:
        # A class token has no position.
        shapes = (f"(length - 1, {size})" for size in (f"2 * {HEAD}", HEAD))
        yield from (Array((), "float32", shape) for shape in shapes)
    yield from listed[10:]


def _plan_other_width(draft: Draft, slot: Slot, given: Probe) -> None:
    """An unset option may be the width of this array."""
    array = given.calls[0].arguments[slot.name].value
    if not (isinstance(array, Array) and "width" in axes_of(array)):
        return
    wider = fitted(replace(array, rule=array.rule.replace("width", OTHER_WIDTHS[0])))
    options = (s for s in draft.survey.settings() if s.role in (Role.WIDTH, Role.OTHER_WIDTH))
    unset = [option for option in options if value_of(option, draft.base) is None][:3]
    name = f"{slot.name} of another width"
    probes = (setting(option, OTHER_WIDTHS[0]) | setting(slot, wider) for option in unset)
    draft.keep_first(replace(probe, name=name) for probe in probes)


def _plan_unequal_lengths(draft: Draft) -> None:
    """As for queries and keys."""
    longer = {
        name: fitted(replace(item.value, rule=item.value.rule.replace("length", "length + 2")))
        for name, item in draft.base.call.items()
        if isinstance(item.value, Array)
        and "length" in axes_of(item.value)
        and "float" in item.value.dtype
    }
    names = list(longer)
    groups = (names[start:] for start in range(1, min(4, len(names))))
    calls = (Call(arguments={name: longer[name] for name in group}) for group in groups)
    draft.keep_first(Probe("unequal lengths", calls=(call,)) for call in calls)


def positions_from(draft: Draft, start: int) -> Iterator[tuple[str, Argument]]:
    """The arguments that tell a call where its first position is."""
    for slot in draft.survey.slots.call.values():
        if slot.is_array and _POSITIONS.search(slot.name):
            steps = f"(torch.arange(length) + {start})"
            yield slot.name, fitted(f"{steps}.expand(batch, -1)" if "ids" in slot.name else steps)
        elif OFFSET.search(slot.name) and not slot.is_array:
            yield slot.name, fitted(repr(start))


def late_positions(draft: Draft) -> Iterator[Probe]:
    for start in _LATE_STARTS:
        if told := dict(positions_from(draft, start)):
            needs = tuple(f"call.{name}" for name in told)
            yield Probe(f"positions from {start}", calls=(Call(arguments=told),), needs=needs)
