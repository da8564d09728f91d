"""Which numbers are sizes, and how far each kind of size may be scaled down.

All sizes of a kind are divided by one factor, so those that were equal or divided each other still do.
"""

import math
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from census_worker.arguments import Arguments
from census_worker.captured.numbers import Number, changed, numbers_in
from census_worker.comparison import shrinking
from census_worker.fit.roles import Role, role_of, snake

_BATCH = 3
# A shorter axis stays, and so does a count that is no larger.
_SHORT = 16
_LEAST_HEAD_WIDTH = 8
_LEAST_EXTENT = 4
# A width that no exact divisor brings below this is rounded.
_ODD_WIDTH = 128
# For the longest axis. A model may halve an image five times, so a large one starts at the second.
_EXTENTS, _LARGE_IMAGE = (11, 32, 64, 112), 128
_EXTENT_ROLES = (Role.MAX_LENGTH, Role.LENGTH, Role.RESOLUTION, Role.ROWS, Role.COLUMNS)
_SPECIAL_TOKEN = re.compile(r"(token|pad|padding|blank|ignore|[be]os|mask)_(id|idx|index)$")


class Kind(Enum):
    OPTION = auto()
    BATCH = auto()
    WIDTH = auto()
    EXTENT = auto()
    DEPTH = auto()
    TABLE = auto()
    TOKEN = auto()
    # A large number whose name says nothing, and that is no other size.
    UNKNOWN = auto()


class Scale(NamedTuple):
    batch: int
    width_divisor: int
    extent_divisor: int
    # No stack is deeper.
    depth: float
    shrinks_tables: bool
    # What an axis is taken for if no argument has its size: the last, and the second of an image.
    inner_axis: Kind
    # A length may be the cells of a grid whose sides are divided.
    lengths_are_grids: bool
    unknown: Kind


class Scales:
    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._numbers = numbers_in(arguments)
        # Where two kinds have one value, the later wins.
        self._kinds_by_value = {
            number.value: kind
            for kind in (Kind.TABLE, Kind.EXTENT, Kind.WIDTH)
            for number in self._numbers
            if not number.shape and number.value > _SHORT and _kind_by_name(number) == kind
        }
        self._axes = {number.value for number in self._numbers if number.shape}
        shapes = sorted((n.shape for n in self._numbers if n.shape), key=lambda s: len(s) < 2)
        self._batch = shapes[0][0] if shapes else 0
        self._depths = {n.value for n in self._numbers if _kind_by_name(n) == Kind.DEPTH}

    def choices(self) -> list[Sequence[object]]:
        """For each field of Scale, with the one to prefer first."""
        # Windows may be folded into the batch, beside a mask for each window of one image.
        firsts = {n.shape[0] for n in self._numbers if n.shape and n.shape[0] > _BATCH}
        return [
            [_BATCH, *sorted(size for size in firsts if self._batch % size == 0)],
            self._width_divisors(),
            self._extent_divisors(),
            [2, 4, math.inf],
            [True, False],
            [Kind.WIDTH, Kind.OPTION, Kind.EXTENT],
            [False, True],
            [Kind.OPTION, Kind.WIDTH, Kind.EXTENT],
        ]

    def apply(self, scale: Scale) -> Arguments:
        def cut(length: int) -> int:
            """A long list has an item for each layer."""
            return int(min(length, scale.depth)) if length in self._depths - {3, 4} else length

        return changed(self._arguments, lambda number: self._scaled(number, scale), cut)

    def _scaled(self, number: Number, scale: Scale) -> int:
        size, kind = number.value, self._kind(number)
        if kind == Kind.UNKNOWN:
            kind = scale.inner_axis if number.shape else scale.unknown
        match kind:
            case Kind.BATCH:
                return min(size, scale.batch)
            case Kind.WIDTH if size >= shrinking.WIDE:
                return max(size // scale.width_divisor, 1)
            case Kind.EXTENT:
                return _shorter(size, scale.extent_divisor, scale.lengths_are_grids)
            case Kind.DEPTH:
                return int(min(size, scale.depth))
            case Kind.TABLE if scale.shrinks_tables and size > shrinking.VOCABULARY:
                return shrinking.VOCABULARY
            case Kind.TOKEN if scale.shrinks_tables and size >= shrinking.VOCABULARY:
                return shrinking.moved_token(size)
        return size

    def _kind(self, number: Number) -> Kind:
        named = self._kinds_by_value.get(number.value)
        if not number.shape:
            kind = _kind_by_name(number)
            if kind != Kind.UNKNOWN:
                # The axis of this size can't tell which of the two it is.
                return named if named and kind in (Kind.EXTENT, Kind.TABLE) else kind
            return named or kind
        rank = len(number.shape)
        if number.axis == 0 and number.value == self._batch and (rank > 1 or not named):
            return Kind.EXTENT if named == Kind.EXTENT and rank != 2 else Kind.BATCH
        if named or number.value <= _SHORT:
            return named or Kind.OPTION
        is_last = number.axis == rank - 1
        is_square = rank > 2 and number.shape[-1] == number.shape[-2]
        is_channels = rank > 3 and number.axis == 1 and is_square
        return (
            Kind.UNKNOWN
            if is_channels or (is_last and not self._is_extent(number))
            else Kind.EXTENT
        )

    def _is_extent(self, last: Number) -> bool:
        """Whether an array's last axis is not its width."""
        others = (n for n in self._numbers if 0 < n.axis < len(n.shape) - 1)
        widths = [value for value, kind in self._kinds_by_value.items() if kind == Kind.WIDTH]
        has_own_width = any(size in widths for size in last.shape[1:-1])
        takes_ids = (
            len(last.shape) == 2 and not self._axes & {*widths} and self._has(Role.VOCABULARY)
        )
        return has_own_width or takes_ids or any(n.value == last.value for n in others)

    def _has(self, role: Role) -> bool:
        return any(not n.shape and role_of(n.name) == role for n in self._numbers)

    def _width_divisors(self) -> list[int]:
        """The heads and the groups stay, and each keeps some channels."""
        sizes = (n for n in self._numbers if n.value >= shrinking.WIDE)
        kinds = [(n, self._kind(n)) for n in sizes]
        widths = [n.value for n, k in kinds if k == Kind.WIDTH or (k == Kind.UNKNOWN and n.shape)]
        heads = (n.value for n in self._numbers if not n.shape and role_of(n.name) == Role.HEADS)
        least = min(widths, default=0)
        most = min(least // shrinking.NARROW, max(widths, default=0) // _LEAST_HEAD_WIDTH)
        if count := min(heads, default=0):
            of_heads = {n.value for n, _ in kinds if role_of(n.name) == Role.HEAD_WIDTH}
            whole = (w for w in widths if w >= count * _LEAST_HEAD_WIDTH and w not in of_heads)
            model = min(whole, default=count * least)
            most = min(most, model // (count * _LEAST_HEAD_WIDTH))
        divisors = [d for d in (256, 128, 64, 32, 16, 8, 4, 2) if d <= most]
        exact = [*(d for d in divisors if least % d == 0), 1]
        # Such as the 50,257 logits that a loss takes.
        rounded = divisors[:1] if least // exact[0] > _ODD_WIDTH else []
        return list(dict.fromkeys([*rounded, *exact[:3], 1]))

    def _extent_divisors(self) -> list[int]:
        extents = [n for n in self._numbers if self._kind(n) == Kind.EXTENT and n.value > _SHORT]
        longest = max(
            [n for n in extents if n.shape] or extents, key=lambda n: n.value, default=None
        )
        if longest is None:
            return [1]
        size = longest.value
        is_image = len(longest.shape) > 3 and size >= _LARGE_IMAGE
        found = []
        for least in _EXTENTS[is_image:]:
            exact = [d for d in range(1, size // least + 1) if size % d == 0]
            is_near = exact and size // exact[-1] < 2 * least
            found.append(exact[-1] if is_near else max(size // least, 1))
        return list(dict.fromkeys([*found, *([2] if found[-1] > 2 else []), 1]))


def _kind_by_name(number: Number) -> Kind:
    name, role = snake(number.name), role_of(number.name)
    if number.shape:
        return Kind.UNKNOWN
    if _SPECIAL_TOKEN.search(name):
        return Kind.TOKEN
    if role == Role.BATCH:
        return Kind.BATCH
    if role in (Role.VOCABULARY, Role.CLASSES):
        return Kind.TABLE
    if role in _EXTENT_ROLES or (role == Role.WINDOW and number.value >= shrinking.WIDE):
        return Kind.EXTENT
    if shrinking.is_depth(name, role) and "expert" not in name:
        return Kind.DEPTH
    if shrinking.is_width(name, role) or role == Role.KEY_WIDTH:
        return Kind.WIDTH
    return Kind.UNKNOWN if role is None and number.value >= shrinking.WIDE else Kind.OPTION


def _shorter(size: int, divisor: int, is_grid: bool) -> int:
    if size <= _SHORT:
        return size
    for class_tokens in (0, 1) if is_grid else ():
        side = math.isqrt(size - class_tokens)
        if side**2 == size - class_tokens and side >= 2 * divisor:
            return (side // divisor) ** 2 + class_tokens
    return max(size // divisor, _LEAST_EXTENT)
