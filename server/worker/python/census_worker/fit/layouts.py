"""The ways to read an input's axes, and the sizes that follow from each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from census_worker.arguments import Array, Sizes

STANDARD_SHAPES = {0: (), 1: (8,), 2: (4, 8), 3: (2, 4, 8), 4: (2, 3, 4, 4), 5: (2, 3, 2, 4, 4)}
HEAD, GRID = "width // heads", "(rows, columns)"
_MAX_WIDTH = 4096  # One square matrix has 17 million weights at this width.
_MAX_SIDE = 256  # Enough for the usual images. A larger hint is a number of cells.


@dataclass(frozen=True)
class Layout:
    axes: tuple[str, ...]
    batch: int = 2
    width: int = 8
    heads: int = 2
    length: int = 4
    rows: int = 2
    columns: int = 2
    frames: int = 1
    dtype: str = "float32"
    # Sizes keep their defaults, since this is the size that the implementation was written for.
    own: bool = False
    # The length is that of a grid of patches, and a class token.
    class_token: bool = False
    # For a miniature of a whole model: how many stages it has, where no default says.
    stages: int = 0

    @property
    def sizes(self) -> Sizes:
        names = ("batch", "width", "heads", "length", "rows", "columns", "frames")
        return {name: getattr(self, name) for name in names}

    @property
    def rule(self) -> str:
        return f"({', '.join(self.axes)}{',' if len(self.axes) == 1 else ''})"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(eval(self.rule, {}, self.sizes))

    @property
    def is_grid(self) -> bool:
        return "rows" in self.axes

    def with_width(self, width: int) -> "Layout":
        if "heads" in self.axes:
            return replace(self, width=width * self.heads)
        return replace(self, width=width, heads=2 if width % 2 == 0 else 1)

    def with_length(self, length: int) -> "Layout":
        cells = max(1, length - self.class_token)
        return replace(
            self, length=length, rows=grid_rows(cells), columns=cells // grid_rows(cells)
        )

    def with_grid(self, rows: int, columns: int) -> "Layout":
        length = rows * columns * self.frames + self.class_token
        return replace(self, length=length, rows=rows, columns=columns)

    def with_frames(self, frames: int) -> "Layout":
        return replace(self, frames=frames).with_grid(self.rows, self.columns)

    def spread_out(self) -> "Layout":
        """Sizes that all differ, so that axes can't be mixed up without an error."""
        side = 3 * self.rows if self.is_grid else 3  # 3, 5 and 7 have no factor in common.
        return replace(self, batch=5, width=self.width * 7).with_grid(side, side)


def grid_rows(length: int) -> int:
    """The rows of the squarest grid with so many cells."""
    return max(rows for rows in range(1, math.isqrt(length) + 1) if length % rows == 0)


TOKENS = Layout(("batch", "length", "width"))
WITH_CLASS_TOKEN = replace(TOKENS, class_token=True).with_length(4)
TIME_FIRST = Layout(("length", "batch", "width"), batch=4).with_length(2)
CHANNELS_FIRST = Layout(("batch", "width", "length"), width=4).with_length(8)
IMAGE = Layout(("batch", "width", "rows", "columns"), width=3, heads=1).with_grid(4, 4)
CHANNELS_LAST = Layout(("batch", "rows", "columns", "width"), width=4).with_grid(3, 4)
PER_HEAD = Layout(("batch", "heads", "length", "width // heads"), width=12, heads=3)
ROWS = Layout(("batch", "width"), batch=4)
TOKEN_IDS = Layout(("batch", "length"), batch=4, dtype="int64").with_length(8)
VIDEO = replace(IMAGE, axes=("batch", "width", "frames", "rows", "columns"), frames=2, length=32)
VIDEO_LAST = Layout(("batch", "frames", "rows", "columns", "width"), width=4, frames=3).with_grid(
    2, 4
)
FRAMES_FIRST = Layout(("batch", "frames", "width", "rows", "columns"))
WINDOWS = Layout(("batch", "frames", "frames", "rows", "columns", "width"), frames=3)
VECTOR = Layout(("width",))
SCALAR = Layout(())

BY_RANK = {
    3: [TOKENS, CHANNELS_FIRST, TIME_FIRST, WITH_CLASS_TOKEN],
    4: [IMAGE, CHANNELS_LAST, PER_HEAD],
    2: [ROWS, TOKEN_IDS],
    5: [VIDEO, VIDEO_LAST],
    6: [WINDOWS],
    1: [VECTOR],
    0: [SCALAR],
}


def miniatures(rank: int, width: int) -> Iterator[Layout]:
    """With room for a model to halve its input several times, and to split its width."""
    for stages in (4, 2, 3):
        small: dict[str, Any] = {"width": width, "heads": 2, "stages": stages}
        if rank == 4:
            yield from (replace(IMAGE, **small).with_grid(side, side) for side in (32, 16, 64, 4))
            yield replace(CHANNELS_LAST, **small).with_grid(8, 8)
            yield replace(PER_HEAD, **small).with_length(16)
        elif rank == 5:
            yield replace(VIDEO, frames=4, **small).with_grid(16, 16)
            yield replace(FRAMES_FIRST, frames=2, **small).with_grid(8, 8)
        elif rank in (2, 3):
            first = TOKEN_IDS if rank == 2 else TOKENS
            yield replace(first, batch=2, **small).with_length(16)


def at_real_width(layout: Layout) -> Layout:
    """For code that takes a small fraction of its width, and divides that into groups."""
    return layout.with_width(64).with_grid(8, 8)


def is_standard(array: Array) -> bool:
    return STANDARD_SHAPES.get(len(array.shape)) == array.shape


def is_standard_layout(layout: Layout) -> bool:
    return STANDARD_SHAPES.get(len(layout.axes)) == layout.shape


def reading(array: Array) -> Iterator[Layout]:
    """The layouts that give a declared array its shape."""
    for layout in BY_RANK.get(len(array.shape), []):
        sizes = dict(zip(layout.axes, array.shape, strict=True))
        read = replace(layout, batch=sizes.get("batch", 2), frames=sizes.get("frames", 1))
        read = replace(read, heads=sizes.get("heads", read.heads))
        read = read.with_width(sizes.get("width", sizes.get("width // heads", layout.width)))
        if layout.is_grid:
            yield read.with_grid(sizes["rows"], sizes["columns"])
        else:
            yield read.with_length(sizes.get("length", layout.length))


def resized(layout: Layout, hints: list[int]) -> Iterator[Layout]:
    """The layout with each hint as its width, and then as its extent."""
    for size in hints:
        if size > _MAX_WIDTH:
            continue
        yield layout.with_width(size)
        yield replace(layout.with_width(size), own=True)
    for size in hints:
        if not layout.is_grid:
            yield layout.with_length(size)
            yield replace(layout, batch=size)
            if math.isqrt(size - 1) ** 2 == size - 1:
                yield replace(layout, class_token=True).with_length(size)
        elif math.isqrt(size) ** 2 == size:
            yield layout.with_grid(math.isqrt(size), math.isqrt(size))
        if layout.is_grid and size <= _MAX_SIDE:
            yield layout.with_grid(size, size)


def roomier(layout: Layout, default_width: int | None) -> Iterator[Layout]:
    """For code that halves or divides its sizes more often than the standard ones allow."""
    if layout.is_grid:
        yield from (layout.with_grid(side, side) for side in (8, 9, 32))
        yield layout.with_width(8).with_grid(8, 8)
        yield layout.with_width(32).with_grid(8, 8)
        yield layout.with_width(64).with_grid(16, 16)
        yield layout.with_width(1)
        # The images that models are written for, such as CIFAR's, MNIST's and ImageNet's.
        for width, side in ((3, 32), (3, 64), (1, 28), (3, 96), (3, 224)):
            yield replace(layout.with_width(width).with_grid(side, side), own=True)
        # A field of displacements.
        yield replace(layout.with_width(2), own=True)
    else:
        yield layout.with_width(64)
        yield layout.with_length(16)
        yield replace(layout, class_token=True).with_length(5)
        yield layout.with_width(64).with_length(64)
    if default_width:
        yield replace(layout.with_width(default_width), own=True)
