"""Smaller arguments for a real model, whose defaults would make every probe take seconds."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from census_worker.arguments import Arguments
from census_worker.comparison import sizes
from census_worker.comparison.probes import Probe, sum_of
from census_worker.comparison.survey import Survey, rule_of, setting, value_of
from census_worker.fit.roles import Role
from census_worker.fit.slot import Slot

_WIDTHS = (Role.WIDTH, Role.OTHER_WIDTH, Role.INNER, Role.HIDDEN, Role.HEAD_WIDTH, Role.GROUPS)
_OTHER_WIDTH = re.compile(r"growth|filters|widths|_chs$")
_MULTIPLIER = re.compile(r"(width|channel)_(mult|multiplier|scale)")
_OTHER_DEPTH = re.compile(r"block_config|(^|_)(blocks|repeats|layers)$|_per_(block|stage)$")
# A width from this on is divided, but not to less than the second.
WIDE, NARROW = 32, 8
_MAX_LONE_WIDTHS = 6
_CLASSES, VOCABULARY = 13, 67
_SIDES = (16, 32, 64, 96, 112, 128)


class Step(NamedTuple):
    """Ways to make one thing smaller, the boldest first."""

    slots: list[Slot]
    candidates: list[Probe]


def steps(survey: Survey, base: Callable[[], Arguments]) -> Iterator[Step]:
    """`base` gives the arguments as the steps so far have left them."""
    start = base()
    wide = _wide(survey, start)
    yield _narrower(wide, start)
    for slot in wide[:_MAX_LONE_WIDTHS] if base() is start and wide[1:] else ():
        yield _narrower([slot], base())
    for slot in survey.settings():
        if _MULTIPLIER.search(slot.name) and value_of(slot, base()) == 1:
            yield Step([slot], [setting(slot, "0.25")])
    yield _shallower(survey, base())
    yield from _smaller_tables(survey, base())
    yield _smaller_image(survey, base())


def is_width(name: str, role: Role | None) -> bool:
    return role in _WIDTHS or bool(_OTHER_WIDTH.search(name))


def is_depth(name: str, role: Role | None) -> bool:
    return role == Role.DEPTH or bool(_OTHER_DEPTH.search(name))


def moved_token(token: int) -> int:
    """Its place in the smaller table."""
    return NARROW + token % (VOCABULARY - NARROW)


def _numbers(slot: Slot, base: Arguments) -> list[int]:
    """Its whole number or numbers, unless they follow the input."""
    value = value_of(slot, base)
    items: list[Any] = list(value) if isinstance(value, tuple | list) else [value]
    is_free = not sizes.is_named_in(rule_of(slot, base) or "")
    return items if is_free and all(type(item) is int for item in items) else []


def _mapped(slots: list[Slot], base: Arguments, change: Callable[[int, int], int]) -> Probe:
    """`change` takes a number and its place in its list."""

    def changed(slot: Slot) -> Probe:
        value = value_of(slot, base)
        items = [change(item, place) for place, item in enumerate(_numbers(slot, base))]
        is_list = isinstance(value, tuple | list)
        return setting(
            slot, repr(tuple(items) if type(value) is tuple else items if is_list else items[0])
        )

    return sum_of(map(changed, slots))


def _wide(survey: Survey, base: Arguments) -> list[Slot]:
    """The widest first."""
    widths = (s for s in survey.settings() if is_width(s.name, s.role))
    largest = [(max(_numbers(slot, base), default=0), slot) for slot in widths]
    return [slot for size, slot in sorted(largest, key=lambda pair: -pair[0]) if size >= WIDE]


def _narrower(slots: list[Slot], base: Arguments) -> Step:
    """All by one factor, so that those that divided each other still do."""

    def divided(factor: int) -> Probe:
        return _mapped(slots, base, lambda n, _: n // factor if n >= WIDE else n)

    found = [n for slot in slots if slot.role != Role.GROUPS for n in _numbers(slot, base)]
    least = min((n for n in found if n >= WIDE), default=0)
    factors = [factor for factor in (32, 16, 8, 4, 2) if least // factor >= NARROW]
    return Step(slots, [divided(factor) for factor in factors[:3]])


def _shallower(survey: Survey, base: Arguments) -> Step:
    """The stages keep unequal depths if they can, which shows a wrong index."""
    depths = (s for s in survey.settings() if is_depth(s.name, s.role))
    slots = [slot for slot in depths if sum(_numbers(slot, base)) > 2]
    limits: list[Callable[[int, int], int]] = [
        lambda n, place: min(n, 1 if place else 2),
        lambda n, _: min(n, 2),
        lambda n, _: min(n, 4),
    ]
    return Step(slots, [_mapped(slots, base, limit) for limit in limits] if slots else [])


def _smaller_tables(survey: Survey, base: Arguments) -> Iterator[Step]:
    large = [s for s in survey.settings() if max(_numbers(s, base), default=0) > VOCABULARY]
    if classes := [slot for slot in large if slot.role == Role.CLASSES]:
        yield Step(classes, [_mapped(classes, base, lambda *_: _CLASSES)])
    if tables := [slot for slot in large if slot.role == Role.VOCABULARY]:
        # Special tokens must stay in the table.
        tokens = [slot for slot in large if re.search(r"token_(id|index)$", slot.name)]
        moved = _mapped(tokens, base, lambda n, _: moved_token(n))
        yield Step(tables + tokens, [_mapped(tables, base, lambda *_: VOCABULARY) | moved])


def _smaller_image(survey: Survey, base: Arguments) -> Step:
    """An option that holds the image's size follows it."""
    rows = base.sizes.get("rows", 0) if "rows" in sizes.used_by(base) else 0
    slots = [
        s for s in survey.settings() if s.role == Role.RESOLUTION and rows in _numbers(s, base)
    ]
    rules = ("(rows, columns)" if len(_numbers(slot, base)) > 1 else "rows" for slot in slots)
    linked = sum_of(map(setting, slots, rules))
    grids = (sizes.with_grid(base, side, side) for side in _SIDES if side < rows)
    return Step(slots, [linked | Probe(sizes=grid) for grid in grids])
