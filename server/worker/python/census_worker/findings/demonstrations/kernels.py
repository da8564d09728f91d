"""What a Triton kernel does to the memory that it is given."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from census_worker.findings.demonstrations.layer import Finding, Layer, arrays_of

MARGIN = 1 << 15
# No result holds these by chance, and every dtype but bool holds them exactly.
FILLERS = (101, 117)


class Allocations(TorchDispatchMode):
    """Puts a filler into each empty tensor, and with `margin` also around each new one."""

    def __init__(self, filler: int, margin: int = 0) -> None:
        super().__init__()
        self.filler, self.margin = filler, margin
        self.made: list[torch.Tensor] = []

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = op(*args, **(kwargs or {})), op.__name__.partition(".")[0]
        kind = name.removeprefix("new_").removesuffix("_like").removesuffix("_strided")
        if kind not in ("empty", "zeros", "ones", "full", "clone") or result.numel() == 0:
            return result
        length = result.untyped_storage().nbytes() // result.element_size()
        self.made.append(result.new_full([length + 2 * self.margin], self.filler))
        inner = self.made[-1].as_strided(result.shape, result.stride(), self.margin)
        return inner if kind == "empty" else inner.copy_(result)


def results_of(layer: Layer, arguments: dict[str, Any], mode: Allocations) -> dict[str, Any]:
    """The outputs, and the gradients if there is a backward pass."""
    instance, values = layer.build(), layer.values(arguments)
    leaves = {f"`{name}`": x for name, x in values.items() if torch.is_tensor(x)}
    if isinstance(instance, torch.nn.Module):
        leaves.update({f"`{name}`": x for name, x in instance.named_parameters()})
    leaves = {name: x.requires_grad_() for name, x in leaves.items() if x.is_floating_point()}
    with mode:
        outputs = arrays_of(layer.call(instance, values, grad=True))
        results = {f"output {place}": x for place, x in enumerate(outputs, 1)}
        ends = [x for x in outputs if x.requires_grad]
        try:
            ones = [torch.ones_like(x) for x in ends]
            slopes = torch.autograd.grad(ends, list(leaves.values()), ones, allow_unused=True)
        except (RuntimeError, ValueError):
            return results
    return results | {f"the gradient of {n}": x for n, x in zip(leaves, slopes) if x is not None}  # noqa: B905


def leaves_unwritten(layer: Layer, arguments: dict[str, Any], sizes: str) -> None:
    first, second = (results_of(layer, arguments, Allocations(n, MARGIN)) for n in FILLERS)
    for name, x in first.items():
        if count := int((~x.isclose(second[name], 0, 0, True)).sum()):
            raise Finding(
                f"{sizes}, {count} of the {x.numel()} values of {name} depend on memory that "
                "nothing wrote"
            )


def writes_out_of_bounds(layer: Layer, arguments: dict[str, Any], sizes: str) -> None:
    for filler in FILLERS:
        results_of(layer, arguments, mode := Allocations(filler, MARGIN))
        for whole in mode.made:
            around = torch.cat([whole[:MARGIN], whole[-MARGIN:]])
            if count := int((around != around.new_tensor(filler)).sum()):
                raise Finding(
                    f"{sizes}, a kernel writes {count} values outside a tensor of "
                    f"{len(whole) - 2 * MARGIN}"
                )
