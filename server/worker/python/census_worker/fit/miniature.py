"""Values that make a whole model small, in place of the defaults that make it a real one."""

import re

from census_worker.arguments import Array
from census_worker.fit.layouts import Layout
from census_worker.fit.roles import ArrayRole, Role, snake
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.usage import Sign

_WIDTHS = (Role.WIDTH, Role.OTHER_WIDTH, Role.INNER, Role.HEAD_WIDTH, None)
_LEAST_WIDTH = 16  # A smaller number in a list is a ratio, a kernel or a count.
# By role, the largest default that may stay, and the rule in place of a larger one.
_CAPS: dict[Role | None, tuple[int, str]] = {
    Role.DEPTH: (2, "2"),
    Role.GROUPS: (4, "4"),
    Role.WINDOW: (4, "4"),
    Role.CLASSES: (16, "width"),
    Role.VOCABULARY: (1024, "1024"),
    Role.LENGTH: (1024, "1024"),
    None: (256, "2 * width"),
}
# What conditions a model has a shape of its own, whatever that of its input.
_CONDITIONS = {
    r".*(pooled|temb|time_emb).*|emb": "(batch, width)",
    r".*(encoder|context|text|txt|caption|prompt).*mask": "(batch, 6)",
    r"(txt|text)_ids": "(6, 3)",
    r"(img|image)_ids": "(length, 3)",
    r".*(encoder|context|text|txt|caption|prompt).*": "(batch, 6, width)",
    r".*_(size|coords)": "(batch, 2)",
}


def is_needed(slot: Slot) -> bool:
    """Also `timestep: Tensor = None`, where only the order of the arguments called for a default."""
    if slot.default is None and slot.has(Sign.NONE_CHECKED):
        return False
    return slot.default is REQUIRED or bool(re.fullmatch(r"[\w.]*Tensor", slot.annotation))


def arrays_for(slot: Slot, layout: Layout) -> list[Array]:
    """The likeliest values for one of the call's further arrays."""
    if slot.array_role == ArrayRole.STEPS:
        return [Array((), "float32", "(batch,)")]
    rules = [rule for name, rule in _CONDITIONS.items() if re.fullmatch(name, snake(slot.name))]
    if "cond" in slot.name and layout.is_grid and not rules:
        # An image, beside latents of an eighth of its size.
        rules = [layout.rule, *(f"(batch, {n}, 8 * rows, 8 * columns)" for n in ("width", "3"))]
        return [Array((), "float32", rule) for rule in rules]
    dtype = "bool" if slot.array_role == ArrayRole.MASK else "float32"
    return [Array((), dtype, rule) for rule in rules[:1]]


def rules_for(slot: Slot) -> list[str]:
    """Likeliest first. None of them, if its default may stay."""
    default = slot.default
    if type(default) is int and slot.role in _CAPS:
        cap, rule = _CAPS[slot.role]
        is_size = slot.role or slot.usage.aliases[1:]
        return [rule] if default > cap and is_size else []
    if not (isinstance(default, tuple | list) and default and {*map(type, default)} == {int}):
        return []
    choices: list[list[str]] = []
    if slot.role == Role.DEPTH:
        # Only a second block has a shifted window, or goes without a downsampling.
        choices = [[str(min(n, 1 + (i < 2))) for i, n in enumerate(default)]]
    elif slot.role == Role.WINDOW:
        choices = [[str(min(n, 4)) for n in default]]
    elif slot.role in (Role.HEADS, Role.KV_HEADS):
        choices = [["heads"] * len(default)]
    elif slot.role in _WIDTHS and min(default) >= _LEAST_WIDTH:
        factors = [round(n / min(default)) for n in default]
        choices = [[_times_width(min(n, cap)) for n in factors] for cap in (2, max(factors))]
    brackets = "({},)" if isinstance(default, tuple) else "[{}]"
    return [brackets.format(", ".join(items)) for items in choices]


def _times_width(factor: int) -> str:
    return f"{factor} * width" if factor > 1 else "width"
