"""The probes of other methods, such as an inverse or a setter, and of other paths through a call."""

import ast
import builtins
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from census_worker.arguments import DEFAULT, Argument, Arguments, Array, Python, Tuple, Value
from census_worker.comparison.arrays import values_for
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe, fitted
from census_worker.comparison.refitting import Refitting
from census_worker.comparison.survey import NO_EVIDENCE, value_of
from census_worker.comparison.values import alternatives, fraction, may_be_a_fraction
from census_worker.fit.analysis import Analysis
from census_worker.fit.options import options_for
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.target import RETURNED_LAYER

_MAX_METHODS = 12
_MAX_GUESSES = 10
# Callers use these on their own, though the call itself runs them too.
_STAGE = re.compile(r"forward_(features|head|intermediates)|(en|de)code(_\w+)?|\w+_features")
# These write files or fetch them.
_NO_METHOD = re.compile(r"pretrained|download|^(save|load|export|push|plot|print|log_|from_)")


def plan_methods(draft: Draft, refitting: Refitting) -> None:
    """The stages, and those that no probe has run in full. Code may move between the others."""
    names = [name for name in draft.survey.methods if not _NO_METHOD.search(name)]
    # A later stage may take what an earlier one returns, so the stages keep their order.
    for name in sorted(
        names, key=lambda n: 0 if _STAGE.fullmatch(n) else draft.focus.distance([n])
    ):
        if not (_STAGE.fullmatch(name) or any(s.function == name for s in draft.unreached())):
            continue
        count = sum(any(call.method for call in probe.calls) for probe, _ in draft.kept)
        changed = [s for s in draft.focus.changed if s.function == name]
        if count >= _MAX_METHODS and not changed:
            continue
        slots = slots_of(draft, name)
        call = fill(draft, Call(name), slots)
        if call is None and changed and not any(s.is_among(draft.lines) for s in changed):
            call = refitting.of_method(name)
        if call:
            _plan_method(draft, call, slots)


def _plan_method(draft: Draft, call: Call, slots: Slots) -> None:
    name = call.method

    def around(call: Call, title: str) -> Iterator[Probe]:
        needs = (f"method.{name}", *(f"{name}.{a}" for a in call.arguments if a in optional))
        # The call after it shows what it changed, and the one before gives it something to change.
        for calls in ((Call(), call, Call()), (call, Call()), (Call(), call), (call,)):
            if draft.plain.evaluates or len(calls) == 1:
                yield Probe(title, calls=calls, needs=needs)

    optional = {slot.name: slot for slot in slots.call.values() if slot.default is not REQUIRED}
    alone = Probe(f"{name}()", calls=(call,), needs=(f"method.{name}",))
    is_pure = draft.works(alone) and draft.trial(alone).outputs
    draft.keep_first([alone] if is_pure else around(call, f"{name}()"))
    if isinstance(draft.trial(alone).returned, torch.nn.Module):
        _plan_returned_layer(draft, alone)
    if is_pure and draft.plain.evaluates:
        after = next(around(call, f"{name}() between calls"))
        if draft.works(after) and _depends_on_order(draft, call, after):
            draft.keep(after)

    def varied(slot: Slot, value: Value | str) -> list[Probe]:
        other = replace(call, arguments=call.arguments | {slot.name: fitted(value)})
        shown = f"={value}" if isinstance(value, str) else " given"
        probes = list(around(other, f"{name}({slot.name}{shown})"))
        return probes[-1:] if is_pure else probes

    for slot in draft.nearest_first(slots.call.values()):
        for values in _departures(draft, slot, call):
            probes = [probe for value in values for probe in varied(slot, value)]
            if probes and not draft.keep_first(probes):
                draft.spare.append(next(filter(draft.works, probes), probes[0]))


def _plan_returned_layer(draft: Draft, making: Probe) -> None:
    """Such as a fused copy. As a result it is only an object, so it is called."""
    given = {name: item for name, item in draft.base.call.items() if item.origin != DEFAULT}
    calls = (*making.calls, Call(RETURNED_LAYER, given))
    name = f"the layer from {making.name}"
    draft.keep_first([replace(making, name=name, calls=calls, evaluation_only=True)])


def _departures(draft: Draft, slot: Slot, call: Call) -> Iterator[Sequence[Value | str]]:
    """For a method's argument. Of each list, the first that runs is worth a probe."""
    if slot.is_array:
        yield values_for(draft, slot)[:4] if slot.default is None else []
        return
    yield from ([choice] for choice in draft.survey.choices(slot)[:4])
    if slot.default is not REQUIRED:
        yield from ([rule] for rule in draft.survey.across_thresholds(slot, slot.default))
        yield from (rules[:3] for rules in alternatives(slot, slot.default, None))
    elif draft.focus.is_named(slot.names):
        # The guess may be the very value that the instance has already.
        value = value_of(slot, Arguments(call=call.arguments, sizes=draft.layout.sizes))
        if isinstance(value, tuple | list) and {*map(type, value)} == {int}:
            yield from ([repr(type(value)(max(1, n + step) for n in value))] for step in (2, -2))
        elif type(value) is int:
            yield from ([repr(max(1, value + step))] for step in (2, -2))


def _depends_on_order(draft: Draft, call: Call, between: Probe) -> bool:
    alone = draft.trial(Probe(calls=(call,)))
    after = draft.trial(Probe(calls=(Call(), call)))
    unmoved = agree(draft.trial(between).outputs, draft.plain.outputs)
    return not (unmoved and agree(after.outputs, alone.outputs)) or draft.reaches_more(between)


def agree(first: list[torch.Tensor], second: list[torch.Tensor]) -> bool:
    return len(first) == len(second) and all(
        a.shape == b.shape and a.dtype == b.dtype and torch.allclose(a, b, 1e-3, 1e-4, True)
        for a, b in zip(first, second, strict=True)
    )


def slots_of(draft: Draft, method: str) -> Slots:
    target = draft.survey.target.for_method(method)
    return Slots(target, Analysis(target), Arguments(), NO_EVIDENCE)


def fill(draft: Draft, call: Call, slots: Slots, host: Probe | None = None) -> Call | None:
    """Guesses the required arguments that a method's call lacks. None if no guess runs."""
    required = (s for s in slots.call.values() if s.default is REQUIRED and s.name != "*")
    missing = [slot for slot in required if slot.name not in call.arguments]
    guesses = [list(_guesses(draft, slot, slots))[:_MAX_GUESSES] for slot in missing]
    # The likeliest for each, and then with one or two further down their lists.
    ranks = itertools.product(
        *(range(len(options) if i < 3 else 1) for i, options in enumerate(guesses))
    )
    for rank in sorted(ranks, key=sum)[: 2 * _MAX_GUESSES]:
        chosen = {s.name: options[i] for s, options, i in zip(missing, guesses, rank, strict=True)}
        guess = replace(call, arguments=chosen | call.arguments)
        orders = (
            [(guess,), (Call(), guess)] if draft.plain.evaluates and not any(rank) else [(guess,)]
        )
        if any(draft.trial(replace(host or Probe(), calls=calls)).evaluates for calls in orders):
            return guess
    return None


def _guesses(draft: Draft, slot: Slot, slots: Slots) -> Iterator[Argument]:
    same = draft.base.call.get(slot.name)
    if same and same.origin != DEFAULT:
        yield same
    options = options_for(slot, slots, draft.layout)
    guesses = [fitted(o) for o in options if isinstance(o, Python | Array | Tuple)]
    if slot.is_array:
        # An inverse or a decoder takes what the call returns.
        stages = (
            t for p, t in draft.kept if len(p.calls) == 1 and _STAGE.fullmatch(p.calls[0].method)
        )
        for output in [*draft.plain.outputs[:2], *(a for t in stages for a in t.outputs[:1])]:
            dtype = str(output.dtype).removeprefix("torch.")
            guesses.insert(1, fitted(Array(tuple(output.shape), dtype)))
        guesses.insert(3, fitted(Array((), "int64", "(batch, length)")))
    elif may_be_a_fraction(slot):
        guesses.insert(0, fitted(repr(fraction(slot.name))))
    yield from guesses


def plan_other_paths(draft: Draft) -> list[Probe]:
    """Turns over each flag that no argument sets, and that only picks a way to the same result.

    Such are fused kernels and checkpointing. A version without the flag must still agree.
    """
    found = []
    tested = {w for s in draft.unreached() if s.parent for w in s.parent.words} - {"training"}
    for name, value in sorted(draft.plain.attributes):
        is_free = type(value) is bool and name in tested and not _follows_an_argument(draft, name)
        if is_free and draft.plain.evaluates:
            turn = f"lambda m: hasattr(m, {name!r}) and setattr(m, {name!r}, {not value})"
            calls = (Call("apply", {"fn": fitted(turn)}), Call())
            probe = Probe(f"with {name} set to {not value}", calls=calls)
            if draft.reaches_more(probe) and agree(draft.trial(probe).outputs, draft.plain.outputs):
                draft.keep(probe)
                found.append(probe)
    return found


def _follows_an_argument(draft: Draft, attribute: str) -> bool:
    """Another version may act on such a flag while it constructs, and not look again."""
    known = draft.survey.target.namespace.keys() | vars(builtins).keys()
    for statement in draft.survey.statements:
        match statement.header:
            case (ast.Attribute(attr=name, ctx=ast.Store()), value) if name == attribute:
                names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
                if statement.function == "__init__" and not names <= known:
                    return True
    return False
