"""Builds and calls the code under test."""

import random
import sys
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch


class Finding(Exception):
    """The code has the fault."""

    def __init__(self, evidence: str, gap: float = 0) -> None:
        super().__init__(evidence)
        self.gap = gap


class NotShown(Exception):
    """These calls can't tell."""


class Array(NamedTuple):
    shape: Sequence[int]
    dtype: str


class OnCpu(torch.overrides.TorchFunctionMode):
    """Keeps on the CPU what the code places on a GPU."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        def here(x: Any) -> Any:
            return "cpu" if isinstance(x, (str, torch.device)) and str(x)[:4] == "cuda" else x

        if function is torch.Tensor.cuda:
            return args[0]
        return function(*map(here, args), **{k: here(v) for k, v in (kwargs or {}).items()})


def seed_all(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)


class Layer:
    """An argument is an Array, or Python in quotes. `leading` counts those that go by position."""

    def __init__(
        self,
        names: dict[str, Any],
        symbol: str,
        init: dict[str, Any],
        leading: Sequence[int],
        dtype: torch.dtype = torch.float32,
        inputs: str = "normal",
        stateful: bool = False,
    ) -> None:
        self.names = {"torch": torch, "nn": torch.nn, **names}
        self.code, self.init, self.leading = names[symbol], init, leading
        self.dtype, self.inputs, self.stateful = dtype, inputs, stateful
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(True)

    def build(self, training: bool = False, noise: float = 1) -> Any:
        """The weights get noise, since one that starts at zero would hide its branch."""
        if not isinstance(self.code, type) or issubclass(self.code, torch.autograd.Function):
            return getattr(self.code, "apply", self.code)
        seed_all(0)
        self.given = self.values(self.init)
        # This makes NaN of memory that is never written, which would differ from run to run.
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            instance = invoke(self.code, self.given, self.leading[0])
        finally:
            torch._C._set_deterministic_algorithms(False)
        if isinstance(instance, torch.nn.Module):
            for weight in instance.parameters():
                has_values = not (torch.nn.parameter.is_lazy(weight) or weight.is_meta)
                if has_values and weight.is_floating_point():
                    fan_in = weight[0].numel() if weight.squeeze().dim() > 1 else 100
                    drawn = torch.randn_like(weight.data).div_(max(fan_in, 1) ** 0.5)
                    if weight.data.add_(drawn, alpha=noise).sum().isnan():
                        weight.data.copy_(drawn.where(weight.isnan(), weight.data))
            instance.train(training)
        return instance

    def values(self, arguments: dict[str, Any], draw: int = 0) -> dict[str, Any]:
        return {name: self.value(given, f"{name} {draw}") for name, given in arguments.items()}

    def value(self, given: Any, label: str) -> Any:
        if isinstance(given, str):
            return eval(given, self.names)
        if not isinstance(given, Array):
            items = [self.value(item, f"{label} {i}") for i, item in enumerate(given)]
            if str(given[:1]).startswith("lambda *arrays:", 2):
                return items[0](*items[1:])
            return tuple(items) if len(given) == 2 else items
        generator = torch.Generator().manual_seed(zlib.crc32(label.encode()))
        if "int" in given.dtype:
            return torch.randint(4, given.shape, generator=generator).to(vars(torch)[given.dtype])
        x = torch.randn(given.shape, generator=generator, dtype=torch.float32).to(self.dtype)
        if given.dtype == "bool":
            mask = torch.atleast_1d(x > 0)
            mask[..., -1], mask[..., 0] = False, True
            return mask.view(x.shape)
        if "complex" in given.dtype:
            return torch.polar(torch.ones_like(x), x)
        return {"normal": x, "small": x / 2, "probabilities": x.sigmoid()}[self.inputs]

    def call(self, instance: Any, values: dict[str, Any], seed: int = 0, grad: bool = False) -> Any:
        """On copies of the arrays, which the code may change."""
        return self.call_in_place(instance, copy_of(values), seed, grad)

    def call_in_place(
        self, instance: Any, values: dict[str, Any], seed: int = 0, grad: bool = False
    ) -> Any:
        seed_all(seed)
        with torch.set_grad_enabled(grad):
            function = instance if callable(instance) else instance.forward
            return invoke(function, values, self.leading[1])

    def output(self, instance: Any, values: dict[str, Any]) -> torch.Tensor:
        """The first array that it returns."""
        return arrays_of(self.call(self.build() if self.stateful else instance, values))[0].clone()


def invoke(function: Any, values: dict[str, Any], leading: int) -> Any:
    items = list(values.items())
    first = [x for name, value in items[:leading] for x in (value if name == "*" else [value])]
    return function(*first, **dict(items[leading:]))


def copy_of(value: Any) -> Any:
    if type(value).__name__ in ("dict", "Config"):
        return type(value)({key: copy_of(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return type(value)(map(copy_of, value))
    return value.clone() if torch.is_tensor(value) else value


def arrays_of(value: Any) -> list[torch.Tensor]:
    if isinstance(value, dict) or hasattr(value, "__dataclass_fields__"):
        value = list((value if isinstance(value, dict) else vars(value)).values())
    if isinstance(value, (list, tuple)):
        return [array for item in value for array in arrays_of(item)]
    return [value] if torch.is_tensor(value) else []


def part_of(value: Any, axis: int, start: int, length: int) -> Any:
    """Of an array, or of each in a list or a dict."""
    if torch.is_tensor(value):
        return value.narrow(axis, start, length).clone()
    if isinstance(value, dict):
        return type(value)({k: part_of(item, axis, start, length) for k, item in value.items()})
    return type(value)(part_of(item, axis, start, length) for item in value)


def gap_between(a: torch.Tensor, b: torch.Tensor) -> float:
    """Relative to the largest finite magnitude."""
    if a.shape != b.shape or not torch.equal(a.isfinite(), b.isfinite()):
        return float("inf")
    a, b = ((x * 1.0).nan_to_num(0, 0, 0) for x in (a.detach(), b.detach()))
    scale = max(a.abs().max(), b.abs().max()) if a.numel() else 0
    return float((a - b).abs().max() / scale) if scale > 0 else 0.0


def by(gap: float) -> str:
    return f"by {gap:.2g} of its largest magnitude" if gap < float("inf") else "in its NaNs"


# Rounding in float32 stays below this.
TOLERANCE = 1e-4
