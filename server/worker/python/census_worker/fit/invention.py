"""Tells which of a fit's values were made up, and gives plausible ones to those that are no sizes."""

import ast
import re
from collections.abc import Iterator

from census_worker.arguments import Python, by_rule
from census_worker.fit.options import SOME_TEXT, STAND_INS, is_guessed_size
from census_worker.fit.roles import is_a_count
from census_worker.fit.signs import KNOWN_NAMES
from census_worker.fit.slot import Slot
from census_worker.fit.slots import Slots
from census_worker.fit.space import Point, Space

# They differ, so that two of them can't be swapped unnoticed.
_FRACTIONS = ("0.3", "0.7", "0.4", "0.6", "0.2", "0.8", "0.35", "0.65")


def with_fractions(slots: Slots, space: Space, point: Point) -> Iterator[tuple[Slot, Python]]:
    """A number whose name says nothing got a size. If it runs as a fraction too, it is none."""
    in_use = space.in_use(point, (*slots.init.values(), *slots.call.values()))
    unknown = (s for s in in_use if s.annotation != "int" and not is_a_count(s.name))
    guessed = (slot for slot in unknown if is_guessed_size(_rule(slot, space, point)))
    return zip(guessed, map(by_rule, _FRACTIONS), strict=False)


def as_modules(slots: Slots, space: Space, point: Point) -> Iterator[tuple[Slot, Python]]:
    """A config that holds only layers stands for a module. Only in one are their weights found."""
    for name, argument in space.arguments(point).init.items():
        value = argument.value
        rule = value.rule or value.text if isinstance(value, Python) else ""
        if rule.startswith("Config(") and not slots.init[name].declared:
            fields = getattr(ast.parse(rule, mode="eval").body, "keywords", [])
            if fields and all(re.match(r"nn\.\w+\(", ast.unparse(f.value)) for f in fields):
                layers = rule.removeprefix("Config")
                yield slots.init[name], by_rule(f"nn.ModuleDict(dict{layers})")


def invented(slots: Slots, space: Space, point: Point) -> list[str]:
    """The constructor's arguments for which an owner would know better."""
    made_up = {SOME_TEXT, *_FRACTIONS, *STAND_INS}

    def is_invented(slot: Slot) -> bool:
        rule = getattr(space.option(slot, point), "rule", "")
        is_suggested = by_rule(rule) in slot.learned and not rule.isalnum()
        is_any_name = rule in map(repr, KNOWN_NAMES.values()) and rule not in slot.literals
        return (
            is_suggested or (is_any_name and not slot.role) or _rule(slot, space, point) in made_up
        )

    return [name for name, slot in slots.init.items() if is_invented(slot)]


def _rule(slot: Slot, space: Space, point: Point) -> str:
    """Empty if there is evidence for its value."""
    option = space.option(slot, point)
    if slot.role or slot.declared or slot.is_array or not isinstance(option, Python):
        return ""
    return "" if option.rule in (*slot.literals, *slot.usage.choices) else option.rule
