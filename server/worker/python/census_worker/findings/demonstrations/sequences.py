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


def replaced(x: torch.Tensor, places: torch.Tensor, axes: list[int]) -> torch.Tensor:
    """With other values of its kind at these places."""
    where = along(places, axes, x.dim())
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
        changed = {name: replaced(values[name], later, [axis]) for name, axis in axes.items()}
        # Each call needs a cache of its own.
        before, after = (layer.output(instance, layer.values(arguments) | c) for c in ({}, changed))
        if len(before.unique()) < 2:
            raise NotShown("its output is the same everywhere")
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
    axes: dict[str, list[int]],
    output_axes: list[int],
    at_start: bool = False,
) -> None:
    """Each array has its axes of items and positions. A pooled output has none."""
    instance, values = layer.build(), layer.values(arguments)
    length = next(values[name].shape[own[1]] for name, own in axes.items())
    positions = (torch.arange(length).flip(0) if at_start else torch.arange(length))[None]
    hidden = positions >= torch.tensor(lengths)[:, None]

    def effect_of(changed: torch.Tensor) -> float:
        """On the positions that are neither changed nor hidden."""
        other = {name: replaced(values[name], changed, own) for name, own in axes.items()}
        before, after = layer.output(instance, values), layer.output(instance, values | other)
        if output_axes:
            rest = along(~(changed | hidden), output_axes, before.dim())
            before, after = before.where(rest, 0), after.where(rest, 0)
        if not before.isfinite().all():
            raise NotShown("its output is not finite")
        return gap_between(before, after)

    # Under a mask that it reads the other way round, the second doesn't hold.
    if not hidden.any() or effect_of(positions == 1) <= TOLERANCE:
        raise NotShown("no position reaches another")
    if (gap := effect_of(hidden)) > TOLERANCE:
        raise Finding(
            f"other values of `{'` and `'.join(axes)}` at the {'first' if at_start else 'last'} "
            f"positions, which `{hider}` hides, changed the rest of the output {by(gap)}",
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
