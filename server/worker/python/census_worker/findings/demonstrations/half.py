"""What float16 and bfloat16 make of a call."""

from typing import Any

import torch

from census_worker.findings.demonstrations.layer import Finding, Layer, NotShown, arrays_of


def of_kind(x: torch.Tensor, kind: str) -> torch.Tensor:
    if kind == "outliers of 300":
        x.view(-1)[::37] = 300 * x.view(-1)[::37].sign()
    if kind == "zeros":
        torch.atleast_1d(x)[0] = 0
    return 8 * x if kind == "inputs 8 times as large" else x


def cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, torch.nn.Module):
        return value._apply(lambda x: cast(x, dtype))
    if type(value) in (list, tuple):
        return type(value)(cast(item, dtype) for item in value)
    return value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value


def error_of(rounded: torch.Tensor, exact: torch.Tensor) -> float:
    """Relative to the root mean square. Infinite for a new NaN."""
    held = exact.abs() < 6e4
    gaps = (rounded.double() - exact).where(held, 0).nan_to_num(torch.inf, torch.inf, torch.inf)
    return float(gaps.norm() / exact.double().where(held, 0).norm().clamp(min=1e-3))


def breaks_in_half(
    layer: Layer, arguments: dict[str, Any], inputs: list[str], kind: str, dtype: torch.dtype
) -> None:
    def outputs(instance: Any, values: dict[str, Any]) -> list[torch.Tensor]:
        return [x for x in arrays_of(layer.call(instance, values)) if x.is_floating_point()]

    values, name = layer.values(arguments), str(dtype).removeprefix("torch.")
    values |= {input: of_kind(values[input], kind) for input in inputs}
    rounded = {argument: cast(value, dtype) for argument, value in values.items()}
    instance = layer.build(noise=0.1)
    exact = outputs(instance, values)
    if not exact or not (exact[0].abs() < 6e4).all():
        raise NotShown(f"its true output is none that {name} holds")
    try:
        low = outputs(cast(layer.build(noise=0.1), dtype), rounded)
    except RuntimeError as failure:
        if "without overflow" not in str(failure):
            raise
        raise Finding(f"in {name}, it raises: {failure}") from failure
    if low[0].shape != exact[0].shape or (error := error_of(low[0], exact[0])) < 0.2:
        return
    if count := int((~low[0].isfinite()).sum()):
        raise Finding(
            f"in {name}, on {kind}, {count} of {low[0].numel()} values are NaN or infinite, "
            f"where the true ones are at most {exact[0].abs().max():.3g}"
        )
    # No code can be more accurate than its rounded inputs allow.
    best = outputs(instance, {n: cast(value, torch.float32) for n, value in rounded.items()})[0]
    if best.shape == exact[0].shape and error > 10 * error_of(best, exact[0]):
        raise Finding(f"in {name}, on {kind}, the output's error is {error:.0%} of its size")
