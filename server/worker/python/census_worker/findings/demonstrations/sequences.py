"""What reaches which position of a sequence."""

from typing import Any

import torch

from census_worker.findings.demonstrations.layer import (
    TOLERANCE,
    Finding,
    Layer,
    NotShown,
    arrays_of,
    by,
    gap_between,
    part_of,
)


def replaced(x: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    """With other values of its kind at these places."""
    if not (x.is_floating_point() or x.is_complex()):
        return torch.where(where, x % 3 + 1, x)
    return torch.where(where, 1 - x if (x.real >= 0).all() else 0.5 - 2 * x.flip(-1), x)


def along(places: torch.Tensor, axes: list[int], rank: int) -> torch.Tensor:
    """Lays the axes of `places` along these axes of an array."""
    padded = places.view(*places.shape, *[1] * (rank - places.dim()))
    return padded.movedim(list(range(len(axes))), axes)


def looks_ahead(
    layer: Layer, arguments: dict[str, Any], axes: dict[str, int], output_axis: int, claim: str
) -> None:
    """`axes` has the axis of positions for each array that is to be changed."""
    instance, values = layer.build(), layer.values(arguments)
    length = next(values[name].shape[axis] for name, axis in axes.items())
    for cut in dict.fromkeys([length - 1, *range(1, min(length, 16))]):
        later = torch.arange(length) >= cut
        changed = {
            name: replaced(values[name], along(later, [axis], values[name].dim()))
            for name, axis in axes.items()
        }
        # Each call needs a cache of its own.
        before, after = (layer.output(instance, layer.values(arguments) | c) for c in ({}, changed))
        earlier = cut * before.shape[output_axis] // length
        before, after = (x.narrow(output_axis, 0, earlier) for x in (before, after))
        if not before.isfinite().all():
            raise NotShown("its output is not finite")
        if (gap := gap_between(before, after)) > TOLERANCE:
            gaps = (before * 1.0 - after * 1.0).abs().movedim(output_axis, 0).reshape(earlier, -1)
            first = int((gaps.amax(1) > 1e-3 * gaps.max()).int().argmax())
            raise Finding(
                f"{claim}, but other inputs from position {cut} on changed the output "
                f"from position {first} on, {by(gap)}",
                gap=cut - first,
            )


def leaks_padding(
    layer: Layer,
    arguments: dict[str, Any],
    hider: str,
    lengths: list[int],
    name: str,
    axes: list[int],
    output_axes: list[int],
) -> None:
    """The axes are those of items and positions. A pooled output has none of the latter."""
    instance, values = layer.build(), layer.values(arguments)
    x = values[name]
    positions = torch.arange(x.shape[axes[1]]).expand(len(lengths), -1)
    hidden = positions >= torch.tensor(lengths)[:, None]

    def effect_of(changed: torch.Tensor) -> float:
        """On the positions that are neither changed nor hidden."""
        other = {name: replaced(x, along(changed, axes, x.dim()))}
        before, after = layer.output(instance, values), layer.output(instance, values | other)
        if len(output_axes) == 2:
            others = along(~(changed | hidden), output_axes, before.dim())
            before, after = before.where(others, 0), after.where(others, 0)
        if not before.isfinite().all():
            raise NotShown("its output is not finite")
        return gap_between(before, after)

    # Under a mask that it reads the other way round, this doesn't hold.
    if effect_of(positions == 1) <= TOLERANCE:
        raise NotShown("no position reaches another")
    if (gap := effect_of(hidden)) > TOLERANCE:
        raise Finding(
            f"other values of `{name}` at the positions that `{hider}` hides changed the rest "
            f"of the output {by(gap)}",
            gap,
        )


def cache_disagrees(
    layer: Layer,
    whole: dict[str, Any],
    pieces: list[tuple[int, dict[str, Any]]],
    axes: dict[str, int],
    output_axis: int,
    through: str,
) -> None:
    """Each piece has its length, and its own arguments. `previous` is what the last one returned."""
    values = layer.values(whole)
    expected = layer.output(layer.build(), values)
    if not expected.isfinite().all():
        raise NotShown("its output is not finite")
    instance, start = layer.build(), 0
    for length, own in pieces:
        sliced = {name: part_of(values[name], axis, start, length) for name, axis in axes.items()}
        piece = values | sliced | layer.values(own)
        layer.names["previous"] = returned = layer.call_in_place(instance, piece)
        output, part = arrays_of(returned)[0], expected.narrow(output_axis, start, length)
        if output.shape != part.shape:
            raise NotShown("a piece's output has another shape than its part of the whole")
        gap = gap_between(part, output)
        if gap > 10 * TOLERANCE and start == 0:
            raise NotShown("its first positions depend on later ones")
        if gap > 10 * TOLERANCE:
            piece_text = "a single step" if length == 1 else f"a chunk of {length}"
            raise Finding(
                f"through {through}, {piece_text} after {start} positions differs from the "
                f"whole sequence's output {by(gap)}",
                gap,
            )
        start += length
