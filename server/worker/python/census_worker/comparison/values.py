"""Other values for an option, by its role, its type and the value that it has."""

import re
import zlib
from collections.abc import Container, Iterator

import torch

from census_worker.comparison.survey import OPAQUE
from census_worker.fit.layouts import HEAD
from census_worker.fit.roles import Role
from census_worker.fit.slot import Slot
from census_worker.fit.usage import Sign

# Unlike the input's width, but still a multiple of the heads. The later ones suit more divisors.
OTHER_WIDTHS = ["width + 4 * heads", "3 * width", "2 * width"]
_WHOLE_NUMBERS: dict[Role | None, list[list[str]]] = {
    # Any name that ends in "size" has this role, so it may as well be a divisor.
    Role.WIDTH: [[*OTHER_WIDTHS, "width"], ["4", "5", "3"]],
    Role.OTHER_WIDTH: [OTHER_WIDTHS, ["width"], ["4 * heads", "width // 2"]],
    Role.INNER: [["3 * width", "2 * width"]],
    Role.HEAD_WIDTH: [["12", "16"], [HEAD]],
    Role.HEADS: [["heads", "4", "2"]],
    Role.KV_HEADS: [["1"]],
    Role.RATIO: [["2.5", "3", "2"]],
    Role.REDUCTION: [["4", "2", "3"]],
    Role.KERNEL: [["5", "3"], ["4", "2"], ["1"]],
    Role.STRIDE: [["2", "3"], ["1"]],
    Role.GROUPS: [["4", "5", "2", "3"]],
    Role.DEPTH: [["3", "4", "2"], ["1"]],
    Role.ZERO: [["3", "1", "2"]],
    Role.WINDOW: [["4", "3", "2", "5"]],
    Role.PATCH: [["3", "4", "2", "1"]],
    Role.CLASSES: [["13"]],
    Role.VOCABULARY: [],
    Role.MAX_LENGTH: [["length + 2"]],
    Role.LENGTH: [["length", "length + 2"]],
    Role.RESOLUTION: [["(rows, columns)", "rows"]],
}
_NORMS = ["nn.LayerNorm", "nn.BatchNorm2d", "nn.BatchNorm1d", "nn.RMSNorm", "nn.InstanceNorm2d"]
_NEEDS_A_WHOLE_NUMBER = (Sign.SIZE, Sign.COUNT, Sign.INDEX, Sign.AXIS, Sign.TIMES_HEADS)
_MODULE = re.compile(r"([\w.]*Optional\[)?[\w.]*\bModule\]?( \| None)?")
_COUNTS = re.compile(r"(^|_)(n|num|k|topk|rank|order|degree|steps?|bins|bands|bits)($|_)|size|dim")


def fraction(name: str, taken: Container[object] = ()) -> float:
    """Between 0.2 and 0.8, and not 0.5. It goes by the name, so two versions choose alike."""
    start = zlib.crc32(name.encode())
    options = (round(0.21 + 0.02 * ((start + step) % 30), 2) for step in range(30))
    return next((option for option in options if option not in taken), 0.37)


def may_be_a_fraction(slot: Slot) -> bool:
    if "float" in slot.annotation:
        return True
    is_whole = "int" in slot.annotation or slot.has(*_NEEDS_A_WHOLE_NUMBER)
    return slot.role == Role.SCALE or not (slot.role or is_whole or _COUNTS.search(slot.name))


def is_no_width(slot: Slot) -> bool:
    """Whether its default shows that only its name is a width's, as for a halo's size."""
    return slot.role == Role.WIDTH and type(slot.default) is int and 0 < slot.default < 8


def alternatives(slot: Slot, value: object, rule: str | None) -> Iterator[list[str]]:
    """Lists of rules. Of each list, the first that runs is worth a probe."""
    match value:
        case bool():
            yield [repr(not value)]
        case None:
            yield from _for_unset(slot)
        case int() if slot.role == Role.FLAG and value in (0, 1):
            yield [repr(1 - value)]
        case int() if slot.role not in (Role.SCALE, Role.THETA, Role.EPSILON):
            yield from _for_whole_number(slot, value)
        case int() | float():
            yield _for_real_number(slot, value)
        case tuple() | list() if value and all(type(item) in (int, float) for item in value):
            yield _for_sequence(value)
            if slot.role == Role.OTHER_WIDTH:
                yield [repr(type(value)(max(1, item // 2) for item in value))]
        case tuple() | list() if not value:
            # Its items may be indices, or sizes.
            yield [repr(type(value)(items)) for items in ([0, 1], [1], [2, 4], [3, 3, 3])]
        case str() if slot.role == Role.ACTIVATION:
            yield ["'silu'", "'relu'"]
        case _ if value is OPAQUE or callable(value):
            is_layer = isinstance(value, torch.nn.Module) or (rule or "").endswith(")")
            yield [*_layers(slot, is_layer), *_with_other_epsilon(value)]


def _for_whole_number(slot: Slot, value: int) -> Iterator[list[str]]:
    if slot.has(Sign.AXIS) and value < 3:
        yield ["1", "-2", "-1", "0"]
    elif "dilation" in slot.name:
        # Unlike the stride.
        yield ["3", "2"]
    elif slot.role in _WHOLE_NUMBERS and not is_no_width(slot):
        yield from _WHOLE_NUMBERS[slot.role]
    elif value < 0:
        yield ["2", "1"]
    elif value > 8:
        # Small enough for the base's length to cross it.
        yield ["4", "6", repr(value // 2), repr(2 * value)]
    else:
        yield [repr(max(3, value + 1)), repr(2 * value), repr(value + 1), repr(value - 1)]
    is_extent = slot.role in (Role.KERNEL, Role.STRIDE, Role.WINDOW, Role.PATCH)
    if is_extent and (slot.has(Sign.SEQUENCE) or re.search(r"(?i)tuple|_2_t", slot.annotation)):
        yield ["(3, 5)", "(2, 3)", "(1, 2)"] if slot.role == Role.KERNEL else ["(2, 3)", "(1, 2)"]


def _for_real_number(slot: Slot, value: float) -> list[str]:
    part = fraction(slot.name, [value])
    if slot.role == Role.EPSILON:
        # Large enough to show where it is added.
        return [repr(round(part / 10, 3))]
    if slot.role == Role.RATIO:
        return _WHOLE_NUMBERS[Role.RATIO][0]
    if value > 1:
        return [
            f"{value * part:.3g}" if value > 100 else f"{value * (1 + part):.3g}",
            repr(2 * value),
        ]
    return [repr(part), repr(round(1 + part, 2)), "0.5", "2.0", *["3"] * (type(value) is int)]


def _for_sequence(value: tuple[float, ...] | list[float]) -> list[str]:
    """With items that differ from each other, where they didn't."""
    kind, last = type(value), value[-1]
    if isinstance(last, float):
        return [repr(kind(round(item * 0.7 + 0.03 * i, 4) for i, item in enumerate(value)))]
    every = [item + 2 * (1 + i % 2) for i, item in enumerate(value)]
    changes = (every, *([*value[:-1], other] for other in (last + 2, last + 1, 2 * last)))
    return [repr(kind(items)) for items in changes]


def _for_unset(slot: Slot) -> Iterator[list[str]]:
    is_flag = slot.role == Role.FLAG or "bool" in slot.annotation
    is_called, is_module = slot.has(Sign.FACTORY, Sign.APPLIED), _MODULE.fullmatch(slot.annotation)
    if slot.role in (Role.NORM, Role.ACTIVATION) or is_called or is_module:
        is_instance = bool(is_module or slot.has(Sign.APPLIED)) and not slot.has(Sign.FACTORY)
        yield _layers(slot, is_instance)
        if is_instance and re.search("down|short|skip|res", slot.name):
            # What goes round a strided layer must shrink as it does.
            yield ["nn.AvgPool2d(1, 2)"]
    elif is_flag:
        yield from (["True"], ["False"])
    elif slot.role in _WHOLE_NUMBERS:
        yield from _WHOLE_NUMBERS[slot.role]
    elif slot.role == Role.THETA:
        yield ["500.0"]
    elif "Tensor" in slot.annotation or (slot.name.endswith("weight") and not slot.annotation):
        yield ["torch.linspace(0.5, 1.5, width)", "torch.linspace(0.5, 1.5, length)"]
    elif slot.has(Sign.SEQUENCE) or re.search(r"(?i)tuple|list|sequence", slot.annotation):
        # It may need an item for each of something else.
        is_real = "float" in slot.annotation
        longer = (repr([n / 10 if is_real else n for n in (3, 5, 7, 9)[:i]]) for i in (3, 4, 1))
        yield [*(["[0.3, 0.5]"] if is_real else []), "(rows, columns)", "(3, 5)", "(1, 2)", *longer]
    elif "str" not in slot.annotation and not slot.has(Sign.STRING):
        is_real = may_be_a_fraction(slot) or slot.role in (Role.RATE, Role.EPSILON)
        yield [*([repr(fraction(slot.name))] if is_real else []), "3", "width"]


def _with_other_epsilon(norm: object) -> Iterator[str]:
    """For code that takes no other kind of norm than its own."""
    name = getattr(norm, "__name__", "")
    if "Norm" in name and getattr(torch.nn, name, None) is norm:
        yield f"__import__('functools').partial(nn.{name}, eps=0.3)"


def _layers(slot: Slot, is_instance: bool) -> list[str]:
    """Classes, or instances of them."""
    names = " ".join(slot.names).lower()
    if "norm" in names:
        return [f"{norm}(width)" for norm in _NORMS] if is_instance else _NORMS
    if slot.role == Role.ACTIVATION or "gate" in names or (is_instance and slot.has(Sign.APPLIED)):
        classes = ["nn.Hardswish", "nn.ELU"]
        return [f"{name}()" for name in classes] if is_instance else [*classes, "torch.tanh"]
    if is_instance:
        return ["nn.Tanh()"]
    return ["lambda *args, **kwargs: nn.Tanh()"] if slot.default is None else []
