"""Tells whether a finding rests on a value or a shape that the fit made up."""

import re
from dataclasses import replace

import torch
from torch.utils._pytree import tree_leaves

from census_worker.arguments import DECLARED, FITTED, Argument, Python, arrays_in
from census_worker.comparison.base import invented_options
from census_worker.comparison.changes import is_fitted
from census_worker.comparison.probes import Probe
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import setting, value_of
from census_worker.findings.case import (
    SMALL,
    Case,
    Result,
    State,
    arrays_by_name,
    axes_for,
    floats,
    lead_name,
)
from census_worker.findings.masks import KEYS_AND_VALUES, OF_ANOTHER_SEQUENCE
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.usage import Sign
from census_worker.variations import axes_of, main_of

_MAX_TRIED = 12
_BESIDE_AN_INPUT = {ArrayRole.MASK, ArrayRole.LENGTHS, ArrayRole.CACHE, ArrayRole.ROTARY}
_USUAL = re.compile(r"(^|_)(pred\w*|targets?|logits|residual|skip|shortcut|h|temb)$")


def invented_cause(case: Case, result: Result) -> str:
    """The name of a number whose meaning is unknown, and without which the check passes."""
    assert result.attempt
    unknown = [
        slot
        for slot in case.survey.settings()
        if slot.path[0] == "init" and slot.role is None and is_fitted(slot, case.base)
        if type(value := value_of(slot, case.base)) in (int, float) and value
    ]
    for slot in unknown[:_MAX_TRIED]:
        zero = setting(slot, "0")
        if case.draft.trial(zero).weight_sizes != case.draft.plain.weight_sizes:
            continue  # A model of no layers has no fault.
        without = invocations(zero, result.attempt.arguments)[0][1]
        if case.run(replace(result.attempt, arguments=without)).state == State.PASSED:
            return slot.name
    return ""


def made_up_option(case: Case) -> str:
    """One that the code requires, and that is no size, so that the fit may have picked a dead end."""
    for slot in invented_options(case.survey, case.base):
        value = value_of(slot, case.base)
        is_a_choice = isinstance(value, str) or (len(slot.path) > 2 and slot.has(Sign.TESTED))
        if is_a_choice and "causal" not in slot.name and repr(value) not in slot.usage.choices:
            return slot.name
    return ""


def unknown_array(case: Case, along: str = "") -> str:
    """One beside the lead whose shape and range were guessed with no name to go by."""
    for name, array in arrays_by_name(case.base).items():
        is_named = array_role_of(name) or _USUAL.search(name) or OF_ANOTHER_SEQUENCE.search(name)
        is_known = (
            is_named or name == lead_name(case.base) or case.base.call[name].origin == DECLARED
        )
        if not is_known and (along in array.rule or not array.rule):
            return name
    return ""


def mask_of_floats(result: Result) -> str:
    """One that got normal values, where a caller would pass ones and zeros."""
    assert result.attempt
    given = result.attempt.arguments
    masks = (name for name in floats(given) if array_role_of(name) == ArrayRole.MASK)
    return next((name for name in masks if given.call[name].origin != DECLARED), "")


def second_input(case: Case) -> str:
    """Which axes it shares with the first was a guess, unless these are attention's three."""
    inputs = [
        name
        for name, item in case.base.call.items()
        if any(arrays_in(item.value)) and array_role_of(name) not in _BESIDE_AN_INPUT
        if item.origin != DECLARED and "pos" not in name
    ]
    if several := [name for name in inputs if list(arrays_in(case.base.call[name].value))[1:]]:
        return several[0]
    is_attention = len(inputs) == 3 and len(list(filter(KEYS_AND_VALUES.fullmatch, inputs))) == 2
    return "" if len(inputs) < 2 or is_attention else inputs[1]


def unsplit_array(case: Case) -> str:
    """One that has as many rows as the batch has items, and no rule that says why."""
    batch, split = case.base.sizes["batch"], axes_for("batch", case.base)
    arrays = arrays_by_name(case.base).items()
    return next((n for n, array in arrays if n not in split and array.shape[:1] == (batch,)), "")


def needs_no_offset(case: Case, result: Result) -> bool:
    """Whether the pieces agree with the whole if each is called as the first one is."""
    assert result.attempt
    keywords = result.attempt.keywords
    pieces = [(length, keywords["pieces"][0][1]) for length, _ in keywords["pieces"]]
    untold = replace(result.attempt, keywords=keywords | {"pieces": pieces})
    return case.run(untold).state == State.PASSED


def may_have_swapped_axes(case: Case) -> bool:
    """Whether the sequence ran only while it was as long as its input, or a convolution, is wide."""
    lead = arrays_by_name(case.base).get(lead_name(case.base))
    if lead is None or "length" not in axes_of(lead):
        return False
    length, plain = case.base.sizes["length"], case.draft.plain
    if "width" in axes_of(lead) and length == case.base.sizes["width"]:
        return True
    is_convolved = length in plain.weight_sizes and "conv1d" in plain.watch.operations
    return is_convolved and case.shape_of(Probe(sizes=case.resized("length", 2 * length))) is None


def guessed_values(case: Case) -> list[str]:
    return _fitted_texts(case.base.init)


def _fitted_texts(arguments: dict[str, Argument]) -> list[str]:
    values = (a.value for a in arguments.values() if a.origin == FITTED)
    return [value.text for value in values if isinstance(value, Python)]


def has_a_placeholder(case: Case) -> bool:
    texts = (*_fitted_texts(case.base.init), *_fitted_texts(case.base.call))
    return any(re.search(r"lambda |nn\.(PReLU|Linear)\(", text) for text in texts)


def guessed_part(case: Case) -> str:
    """The constructor's argument for which the fit chose one of the repository's modules."""
    for name, item in case.base.init.items():
        if item.origin == FITTED and "(" in getattr(item.value, "text", ""):
            value = case.survey.target.evaluate({name: item})[name]
            parts = (part for part in tree_leaves(value) if isinstance(part, torch.nn.Module))
            if any(type(part).__module__.startswith("submitted_") for part in parts):
                return name
    return ""


def is_cramped(case: Case) -> bool:
    """Whether it took no other width than the fit's standard one."""
    is_narrow = case.base.sizes.get("width", 0) == SMALL and "width" in main_of(case.base).rule
    return is_narrow and bool(guessed_values(case))
