"""Values that make a whole model small, in place of the defaults that make it a real one."""

from census_worker.fit.roles import Role
from census_worker.fit.slots import Slot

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
