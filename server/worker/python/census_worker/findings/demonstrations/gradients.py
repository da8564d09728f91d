"""What the backward pass gives, and which tensors it reaches."""

from collections.abc import Iterator
from typing import Any

import torch

from census_worker.findings.demonstrations.layer import Finding, Layer, NotShown, arrays_of


def cotangent(x: torch.Tensor) -> torch.Tensor:
    """Weights of both signs, under which nothing cancels as it would in a plain sum."""
    return torch.arange(1, x.numel() + 1, dtype=torch.float64).square().sin().view(x.shape).to(x)


def backward(outputs: list[torch.Tensor]) -> None:
    """Through sums, since torch imports SymPy to check gradients that it is handed."""
    torch.autograd.backward([(x * cotangent(x)).sum() for x in outputs])


def differentiable(returned: Any) -> list[torch.Tensor]:
    return [x for x in arrays_of(returned) if x.requires_grad and x.is_floating_point()]


def graph_of(outputs: list[torch.Tensor]) -> Iterator[Any]:
    waiting: list[Any] = [x.grad_fn for x in outputs]
    seen = {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += (earlier for earlier, _ in node.next_functions)
            yield node


def non_finite_gradient(
    layer: Layer, arguments: dict[str, Any], inputs: list[str], kind: str, training: bool
) -> None:
    instance, values = layer.build(training, noise=0), layer.values(arguments)
    for name in inputs:
        x = values[name]
        if kind == "zeros":
            torch.atleast_1d(x)[0] = 0
        if kind == "equal rows" and x.dim():
            like = next(values[other] for other in inputs if values[other].shape == x.shape)
            x.copy_(like.detach().reshape(-1, x.shape[-1])[0].clone())
        x.requires_grad_()
    outputs = differentiable(layer.call(instance, values, grad=True))
    if not outputs:
        raise NotShown("its output has no gradient")
    if not all(x.isfinite().all() for x in outputs):
        raise NotShown("its output is not finite")
    weights = instance.named_parameters() if isinstance(instance, torch.nn.Module) else ()
    leaves = {**dict(weights), **{name: values[name] for name in inputs}}
    for leaf in leaves.values():
        leaf.grad = None
    backward(outputs)
    for name, leaf in reversed(leaves.items()):
        if leaf.grad is not None and (count := int((~leaf.grad.to_dense().isfinite()).sum())):
            raise Finding(
                f"on {kind}, the output is finite, but {count} of {leaf.numel()} values in the "
                f"gradient of `{name}` are NaN or infinite"
            )


def applications(
    layer: Layer, arguments: dict[str, Any], inputs: list[str], training: bool
) -> dict[Any, Any]:
    """Each autograd.Function that a training step uses, with the arguments of its first use."""

    def step() -> list[torch.Tensor]:
        instance, values = layer.build(training), layer.values(arguments)
        for name in inputs:
            values[name].requires_grad_()
        return differentiable(layer.call(instance, values, grad=True))

    def record(function: Any) -> None:
        forward, skipped = function.forward, "setup_context" not in vars(function)

        def recording(*given: Any) -> Any:
            copies = (
                x.clone().requires_grad_(x.requires_grad)
                if type(x) is torch.Tensor and x.is_floating_point()
                else x
                for x in given[skipped:]
            )
            used[function], function.forward = list(copies), staticmethod(forward)
            return forward(*given)

        function.forward = staticmethod(recording)

    used: dict[Any, Any] = {}
    found = dict.fromkeys(
        getattr(node, "_forward_cls", torch.nn.Module) for node in graph_of(step())
    )
    if functions := [f for f in found if not f.__module__.startswith("torch.")]:
        for function in functions:
            record(function)
        step()
    return used


def slopes(function: Any, given: list[Any], x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Some places of `x` where the function is smooth, and its finite differences there."""

    def loss_terms(place: int, shift: float) -> torch.Tensor:
        flat = x.data.view(-1)
        original = flat[place].clone()
        flat[place] += shift
        with torch.no_grad():
            terms = [(y * cotangent(y)).flatten() for y in applied(function, given)]
        flat[place] = original
        return torch.cat(terms)

    def slope(place: int, step: float) -> float:
        return float((loss_terms(place, step) - loss_terms(place, -step)).sum()) / (2 * step)

    places = torch.randperm(x.numel(), generator=torch.Generator().manual_seed(0))[:32]
    coarse, fine = (torch.tensor([slope(int(p), step) for p in places]) for step in (1e-3, 3e-4))
    is_smooth = (coarse - fine).abs() <= 1e-3 * fine.abs()
    return places[is_smooth], fine[is_smooth]


def applied(function: Any, given: list[Any]) -> list[torch.Tensor]:
    torch.default_generator.manual_seed(0)
    copies = [x.clone() if type(x) is torch.Tensor else x for x in given]
    return [y for y in arrays_of(function.apply(*copies)) if y.is_floating_point()]


def wrong_gradient(
    layer: Layer, arguments: dict[str, Any], inputs: list[str], training: bool, name: str
) -> None:
    """`name` is that of an autograd.Function."""
    used = applications(layer, arguments, inputs, training)
    function, given = next(item for item in used.items() if item[0].__name__ == name)
    leaves = {i: x for i, x in enumerate(given) if torch.is_tensor(x) and x.requires_grad}
    for x in leaves.values():
        x.data, x.grad = x.data.contiguous(), None
    outputs = applied(function, given)
    if any(x.shape == outputs[0].shape and x.allclose(outputs[0]) for x in leaves.values()):
        raise NotShown(f"{name} passes its input on, and exists to change the gradient")
    outputs = [y for y in outputs if y.requires_grad]
    backward(outputs)
    wrong, compared = [], 0
    for index, x in leaves.items():
        if x.grad is None and not isinstance(x, torch.nn.Parameter):
            continue
        claimed = torch.zeros(x.numel()) if x.grad is None else x.grad.flatten().clone()
        places, true = slopes(function, given, x)
        claimed, compared = claimed[places], compared + len(places)
        # A straight-through estimator gives a slope where the function is flat.
        if claimed.any() and not true.any():
            raise NotShown(f"{name} is a step function, with a gradient that stands in")
        gaps = (claimed - true).abs().where(true != 0, 0)
        if len(gaps) and gaps.max() > 0.01 * true.abs().max():
            wrong.append((index, float(claimed[gaps.argmax()]), float(true[gaps.argmax()])))
    if not compared:
        raise NotShown(f"{name} gives no gradient where it is smooth")
    for index, claim, truth in wrong:
        raise Finding(
            f"{name}.backward gives {claim:.3g} for a value of its argument {index + 1}, "
            f"where finite differences give {truth:.3g}"
        )


def hidden_weights(layer: Layer, arguments: dict[str, Any], training: bool) -> list[torch.Tensor]:
    """The trainable tensors that reach the output, and that no optimiser would get."""
    instance, values = layer.build(training), layer.values(arguments)
    graphs = [graph_of(differentiable(layer.call(instance, values, seed, True))) for seed in (0, 1)]
    first, second = ([n.variable for n in graph if hasattr(n, "variable")] for graph in graphs)
    # What the caller passes in is the caller's to train.
    passed = [instance, *layer.given.values(), *values.values()]
    passed += [field for item in passed if isinstance(item, dict) for field in item.values()]
    owners = [m for m in passed if isinstance(m, torch.nn.Module)]
    known = {id(x) for x in [*arrays_of(passed), *(w for m in owners for w in m.parameters())]}

    def is_weight(x: torch.Tensor) -> bool:
        """Other code makes a new constant for each call, and asks for its gradient."""
        is_drawn = isinstance(x, torch.nn.Parameter) and not any(x.equal(y) for y in second)
        return is_drawn or any(x is y for y in second)

    return [x for x in first if id(x) not in known and is_weight(x)]


def unregistered_weight(layer: Layer, arguments: dict[str, Any], training: bool) -> None:
    if hidden := hidden_weights(layer, arguments, training):
        tensors = "a trainable tensor" if len(hidden) == 1 else f"{len(hidden)} trainable tensors"
        raise Finding(
            f"the output depends on {tensors} that parameters() doesn't have, of "
            f"{sum(x.numel() for x in hidden)} values in all, so no optimiser or checkpoint gets them"
        )
