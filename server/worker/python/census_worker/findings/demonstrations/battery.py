"""The findings that the battery's probes make, with the code's own weights."""

import contextlib
from typing import Any

import torch

from census_worker.findings.demonstrations.layer import Finding, Layer, arrays_of, gap_between


def differ(a: Any, b: Any) -> bool:
    first, second = arrays_of(a), arrays_of(b)
    return len(first) != len(second) or any(gap > 1e-6 for gap in map(gap_between, first, second))


def stochastic(layer: Layer, arguments: dict[str, Any], seeds: int = 64) -> None:
    values = layer.values(arguments)
    for seed in range(1, seeds + 1):
        first = layer.call(layer.build(), values)
        if differ(first, layer.call(layer.build(), values, seed)):
            raise Finding("in evaluation mode, another seed changed the output")


def stateful(layer: Layer, arguments: dict[str, Any]) -> None:
    values, others = layer.values(arguments), layer.values(arguments, draw=1)
    for earlier in (values, others):
        expected, instance = layer.call(layer.build(), values), layer.build()
        layer.call(instance, earlier)
        for _ in range(3):
            try:
                output = layer.call(instance, values)
            except Exception as error:
                raise Finding("a second call raises") from error
            if differ(expected, output):
                raise Finding("an earlier call changed the output")


def mutates_input(layer: Layer, arguments: dict[str, Any], name: str) -> None:
    values = layer.values(arguments)
    layer.call_in_place(layer.build(), values)
    if differ(layer.values(arguments)[name], values[name]):
        raise Finding(f"the call changed `{name}`")


def ignores(layer: Layer, arguments: dict[str, Any], others: dict[str, Any]) -> None:
    values = layer.values(arguments)
    changed = values | layer.values(others, draw=1)

    def matters(training: bool) -> bool:
        return differ(*(layer.call(layer.build(training), given) for given in (values, changed)))

    if matters(training=False):
        return
    with contextlib.suppress(Exception):  # Some code runs only in evaluation mode.
        if matters(training=True):
            return
    raise Finding(f"other values for {', '.join(others)} changed nothing")


def non_finite(layer: Layer, arguments: dict[str, Any], inputs: list[str]) -> None:
    for scale in (1, 16, 1 / 256):
        values = layer.values(arguments)
        values |= {name: scale * values[name] for name in inputs}
        if not all(torch.isfinite(x).all() for x in arrays_of(layer.call(layer.build(), values))):
            raise Finding(f"normal inputs times {scale} give NaN or infinity")
