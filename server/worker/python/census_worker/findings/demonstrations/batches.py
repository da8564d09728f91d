"""What the items of a batch have to do with each other. `axes` has each array's axis of items."""

import traceback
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


def depends_on_batch_size(
    layer: Layer, arguments: dict[str, Any], axes: dict[str, int], output_axis: int
) -> None:
    instance, values = layer.build(), layer.values(arguments)
    count = next(arrays_of(values[name])[0].shape[axis] for name, axis in axes.items())
    together, outputs = layer.output(instance, values), []
    rows = together.shape[output_axis] // count
    for item in reversed(range(count)):
        alone = values | {n: part_of(values[n], axis, item, 1) for n, axis in axes.items()}
        expected = together.narrow(output_axis, item * rows, rows)
        try:
            output = layer.output(instance, alone)
        except (RuntimeError, IndexError, ValueError) as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line or ""
            if line.startswith("raise") and "batch" in str(error).lower():
                raise NotShown("it refuses a batch of one") from error
            reason = str(error).partition("\n")[0][:150]
            raise Finding(f"an item alone raises {type(error).__name__}: {reason}") from error
        if output.shape == together.shape:
            raise NotShown("its first axis is no batch")
        if output.dim() == expected.dim():  # The batch may be padded to its longest item.
            expected = expected[tuple(map(slice, output.shape))]
        if output.shape != expected.shape:
            raise Finding(
                f"an item alone gives the shape {list(output.shape)}, where a batch of {count} "
                f"gives {list(together.shape)}"
            )
        outputs.append(output.flatten())
        if rows > 1 and item > 0:
            continue
        if rows > 1:  # Their order is the code's own choice.
            expected, output = together.flatten().sort().values, torch.cat(outputs).sort().values
        if (gap := gap_between(expected, output)) > 10 * TOLERANCE:
            raise Finding(
                f"an item's output alone differs from that in a batch of {count} {by(gap)}", gap
            )


def mixes_batch(
    layer: Layer, arguments: dict[str, Any], axes: dict[str, int], output_axis: int
) -> None:
    instance, values = layer.build(), layer.values(arguments)
    others = layer.values(arguments, draw=1)
    count = next(arrays_of(values[name])[0].shape[axis] for name, axis in axes.items())
    for item, rest in ((0, 1), (count - 1, 0)):
        changed = layer.values(arguments)
        for name, axis in axes.items():
            for index, x in enumerate(arrays_of(changed[name])):
                other = arrays_of(others[name])[index]
                scale = 4 if x.is_floating_point() else 1
                x.select(axis, item).copy_(scale * other.select(axis, item))
        before, after = layer.output(instance, values), layer.output(instance, changed)
        before, after = (x.narrow(output_axis, rest, count - 1) for x in (before, after))
        if (gap := gap_between(before, after)) > TOLERANCE:
            raise Finding(f"another item {item} changed the other items' output {by(gap)}")


def first_item_agrees(
    layer: Layer, arguments: dict[str, Any], axes: dict[str, int], output_axis: int
) -> bool:
    """As it does where the axis is time in truth, and nothing looks ahead."""
    instance, values = layer.build(), layer.values(arguments)
    alone = values | {name: part_of(values[name], axis, 0, 1) for name, axis in axes.items()}
    expected = layer.output(instance, values).narrow(output_axis, 0, 1)
    return gap_between(expected, layer.output(instance, alone)) <= 10 * TOLERANCE
