# The template of a script for --repro. repro.cc keeps the parts whose labels it wants, and writes
# the part "case" anew. A name that several parts define is in only one of those that it keeps.
# ruff: noqa: F811

# part: all
"""Fails in an assertion while A and B differ as Census found. It needs only PyTorch."""

import contextlib
import importlib.util
import inspect
import itertools
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import torch


class Array(NamedTuple):
    shape: list
    dtype: str


# part: case
ASPECT = DTYPE = TOLERANCE = A = B = CHECKPOINT = None
# part: all

sys.dont_write_bytecode = True


@contextlib.contextmanager
def imported(side):
    """Gives the names of its file. Its repository's modules are forgotten afterwards."""
    with tempfile.TemporaryDirectory() as copy:
        root = (Path(__file__).parent / side["root"]).resolve()
        if side["commit"]:
            tar = subprocess.check_output(["git", "archive", side["commit"], "*.py"], cwd=root)
            root = Path(copy, root.name).resolve()
            root.mkdir()
            subprocess.run(["tar", "-x"], input=tar, cwd=root, check=True)
        file = root / side["path"]
        top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
        path, known = sys.path[:], set(sys.modules)
        sys.path[:0] = map(str, [top, root, root / "src", file.parent])
        home = root if top == file.parent and "from ." in file.read_text("latin-1") else top
        name = ".".join(file.relative_to(home).with_suffix("").parts).removesuffix(".__init__")
        if "." in name and "." not in file.stem:
            module = importlib.import_module(name)
        else:
            spec = importlib.util.spec_from_file_location(name, file)
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        yield vars(module)
        sys.path[:] = path
        for name in set(sys.modules) - known:
            where = str(getattr(sys.modules[name], "__dict__", {}).get("__spec__"))
            if str(root) in where and "-packages" not in where:
                del sys.modules[name]


def array(value, dtype, generator):
    if "float" not in value.dtype and "complex" not in value.dtype:
        numbers = torch.randint(2 if value.dtype == "bool" else 4, value.shape, generator=generator)
        if value.dtype == "bool" and value.shape:
            numbers[..., -1], numbers[..., 0] = 0, 1
        return numbers.to(getattr(torch, value.dtype))
    dtype = torch.complex128 if "complex" in value.dtype else dtype
    x = torch.randn(
        value.shape, generator=generator, dtype=torch.promote_types(dtype, torch.double)
    )
    # part: large
    x = x * 16
    # part: small
    x = x / 256
    # part: zeros
    torch.atleast_1d(x)[0] = 0
    # part: ties
    x = (x * 2).round() / 2
    # part: probabilities
    x = x.sigmoid()
    # part: outliers
    x.view(-1)[::37] = x.view(-1)[::37].sign() * 300
    # part: strided
    axes = list(reversed(range(x.ndim)))
    x = x.permute(axes).contiguous().permute(axes)
    # part: precision
    x = x.bfloat16() if x.is_floating_point() else x
    # part: all
    return x.to(dtype)


# part: config
class Config(dict):
    __setattr__, __hash__ = dict.__setitem__, object.__hash__

    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


# part: all
def evaluate(value, names, make):
    if isinstance(value, Array):
        return make(value)
    if isinstance(value, list):
        items = [evaluate(item, names, make) for item in value]
        return tuple(items) if len(items) == 2 else items
    given = {"torch": torch, "nn": torch.nn} | names
    # part: config
    given["Config"] = Config
    # part: all
    return eval(value, given)


def invoke(function, arguments, names, make):
    values = {name: evaluate(value, names, make) for name, value in arguments.items()}
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        return function.apply(*values.values())
    if "*" not in values:
        return function(**values)
    first = [values.pop(name) for name in list(values)[: list(values).index("*")]]
    return function(*first, *values.pop("*"), **values)


class Float64(torch.overrides.TorchFunctionMode):
    """Computes in float64 whatever the code casts to, so that rounding is no difference."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def wide(x):
            return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x

        if function in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
            function = torch.Tensor.double
        return function(*map(wide, args), **{k: wide(v) for k, v in (kwargs or {}).items()})


class Instance:
    def __init__(self, side, names, seed, dtype=torch.float64):
        self.side, self.names, self.dtype, self.inputs = side, names, dtype, []
        self.generator = torch.Generator().manual_seed(seed)
        self.mode = Float64() if dtype == torch.float64 else contextlib.nullcontext()
        torch.set_default_dtype(torch.promote_types(dtype, torch.float32))
        torch.manual_seed(seed)
        self.code = names[side["symbol"]]
        if isinstance(self.code, type) and not issubclass(self.code, torch.autograd.Function):
            with self.mode:
                self.code = invoke(self.code, side["init"], names, self.make)
        self.module = self.code if isinstance(self.code, torch.nn.Module) else torch.nn.Module()
        self.module.to(dtype).train(ASPECT in ("training", "gradient"))

    def make(self, value):
        x = array(value, self.dtype, self.generator)
        self.inputs.append(x.requires_grad_(ASPECT == "gradient" and x.is_floating_point()))
        return x.clone() if x.requires_grad else x

    def call(self, seed):
        torch.manual_seed(seed)
        outputs, previous = {}, None
        for number, (method, arguments) in enumerate(self.side["calls"], 1):
            function = getattr(self.code, method) if method else self.code
            with self.mode, torch.set_grad_enabled(ASPECT in ("training", "gradient")):
                previous = invoke(
                    function, arguments, self.names | {"previous": previous}, self.make
                )
            outputs |= flatten(previous, f"the output of call {number}")
        return outputs


def flatten(value, label):
    if isinstance(value, int | float | complex):
        value = torch.tensor(value)
    if isinstance(value, torch.Tensor):
        return {label: value.clone()}
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, dict):
        value = vars(value)
    if not isinstance(value, dict | list | tuple):
        return {label: value if isinstance(value, str | None) else type(value).__name__}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flatten(item, f"{label}[{key}]").items()}


# part: by_name
def load(instance, seed, _order):
    state, own = {}, instance.module.state_dict()
    for name, (shape, fill, stream) in CHECKPOINT.items():
        generator = torch.Generator().manual_seed(zlib.crc32(stream.encode()) + seed)
        x = torch.randn(shape, generator=generator, dtype=torch.float64)
        fan_in = x.squeeze()[0].numel() if x.squeeze().ndim > 1 else 4
        x = ((0.4 * x).exp() if fill == "positive" else x / fan_in**0.5).bfloat16()
        state[name] = x.to(instance.dtype) if fill else own.get(name, x)
    instance.module.load_state_dict(state)
    return instance


def orders(_instance):
    return [None]


def by_name(tensors, label):
    return {f"{label} {name}": tensor for name, tensor in tensors.items()}


# part: by_order
def load(instance, seed, order):
    """Deals one stream of values over the matrices, one over the vectors, and one over the state."""
    layers = layers_of(instance)
    weights = [weight for index in order for weight in layers[index]]
    matrices = [weight for weight in weights if weight.squeeze().ndim > 1]
    vectors = [weight for weight in weights if weight.squeeze().ndim < 2]
    state = [b for b in instance.module.buffers() if not b.any() or (b == 1).all()]
    for stream, tensors in enumerate([matrices, vectors, state]):
        tensors = [tensor for tensor in tensors if tensor.is_floating_point()]
        sizes = [tensor.numel() for tensor in tensors]
        generator = torch.Generator().manual_seed(zlib.crc32(bytes([seed, stream])))
        x = 0.4 * torch.randn(sum(sizes), generator=generator, dtype=torch.float64)
        for tensor, part in zip(tensors, (x.exp() if stream == 2 else x).split(sizes), strict=True):
            tensor.data.copy_(part.bfloat16().view_as(tensor))
    return instance


def layers_of(instance):
    layers = {}
    for name, weight in instance.module.named_parameters():
        layers.setdefault(name.rpartition(".")[0] or name, []).append(weight)
    return list(layers.values())


def orders(instance):
    """The two may define their layers in different orders."""
    return itertools.islice(itertools.permutations(range(len(layers_of(instance)))), 120)


def by_name(tensors, label):
    """Their names differ, so this keeps only the values."""
    values = [t.flatten() for t in tensors.values() if t.is_floating_point()]
    return {f"{label} the weights, sorted": torch.cat([torch.zeros(1), *values]).sort().values}


# part: output training
def observe(side, names, seed, order):
    instance = load(Instance(side, names, seed), seed, order)
    seen = instance.call(seed)
    # part: training
    seen |= {f"in round 2, {label}": x for label, x in instance.call(seed + 1).items()}
    # part: inputs
    seen |= flatten(instance.inputs, "afterwards, the input")
    # part: output training
    return seen | by_name(instance.module.state_dict(), "afterwards,")


# part: gradient
def observe(side, names, seed, order):
    instance = load(Instance(side, names, seed), seed, order)
    outputs = [x for x in instance.call(seed).values() if torch.is_tensor(x)]
    terms = [x * torch.arange(1, x.numel() + 1).square().sin().view_as(x) for x in outputs]
    sum((term.real.sum() for term in terms), torch.zeros((), requires_grad=True)).backward()

    def gradient(x):
        return torch.zeros_like(x) if x.grad is None else x.grad

    weights = {name: gradient(x) for name, x in instance.module.named_parameters()}
    seen = flatten(list(map(gradient, instance.inputs)), "the gradient of the input")
    seen |= by_name(weights, "the gradient of")
    # part: kinks
    # At a kink any slope is right, and only a NaN is wrong.
    seen = {label: x * 0 for label, x in seen.items()}
    # part: gradient
    return seen


# part: precision
def observe(side, names, seed, order):
    low = load(Instance(side, names, seed, DTYPE), seed, order).call(seed)
    exact = load(Instance(side, names, seed), seed, order).call(seed)
    seen = {}
    for label, x in low.items():
        if torch.is_tensor(x) and x.numel():
            truth = exact[label].to(torch.promote_types(x.dtype, torch.float64))
            held = truth.abs() < 6e4
            gaps = (x - truth).where(held, 0).abs().nan_to_num(torch.inf, torch.inf)
            error = gaps.max() / truth.where(held, 0).abs().max().clamp(min=1e-300)
            seen[label] = x.dtype, float(error)
    return seen


def compare(a, b, label, _all):
    assert a[0] == b[0], f"{label} is {b[0]}, and was {a[0]}"
    bound = 4 * max(a[1], torch.finfo(DTYPE).eps)
    assert b[1] <= bound, f"{label} is off its float64 value by {b[1]:.2g}, and was by {a[1]:.2g}"


# part: defaults
def observe(side, names, _seed, _order):
    code = names[side["symbol"]]
    configs = [c for n, c in names.items() if n.endswith(("Config", "Cfg", "Args", "Settings"))]
    defaults = {}
    for owner in [code, *configs]:
        prefix = "" if owner is code else f"{getattr(owner, '__name__', '')}."
        members = inspect.getmembers(owner) if inspect.isclass(owner) else [("call", owner)]
        for name, member in members:
            if inspect.isfunction(member) and (name == "__init__" or name[0] != "_"):
                parameters = inspect.signature(member).parameters.values()
                defaults |= {f"{prefix}{name}.{p.name}": p.default for p in parameters}
            elif prefix and name[0] != "_":
                defaults[prefix + name] = member
    plain = int | float | tuple | list
    return {
        name: x if isinstance(x, plain) else getattr(x, "__name__", repr(x).partition(" at 0x")[0])
        for name, x in defaults.items()
        if x is not inspect.Parameter.empty
    }


def compare(a, b, label, _all):
    assert a == b, f"the default of {label} is {b!r}, and was {a!r}"


# part: initialisation
def draw(side, names, seed, _order):
    return Instance(side, names, seed).module.state_dict()


# part: random
def draw(side, names, seed, order):
    return load(Instance(side, names, 0), 0, order).call(seed)


# part: initialisation random
def observe(side, names, seed, order):
    """For each tensor, a row of statistics for each of many seeds."""
    rows = {}
    for number in range(400):
        for label, tensor in draw(side, names, 1000 * seed + number, order).items():
            if torch.is_tensor(tensor) and tensor.numel():
                x = tensor.detach().flatten().real.double()
                mixed = x * torch.arange(1, len(x) + 1).square().sin()
                row = [x, x.abs(), x.square(), x == 0, x.abs().max(), mixed, mixed.mean() ** 2]
                rows.setdefault(label, []).append([float(y.double().mean()) for y in row])
    return {label: torch.tensor(table) for label, table in rows.items()}


def compare(a, b, label, _all):
    bound = 5.5 * ((a.var(0) + b.var(0)) / len(a)).sqrt() + TOLERANCE * a.abs().amax(0)
    is_far = (a.mean(0) - b.mean(0)).abs() > bound
    assert not is_far.any(), f"{label} has another distribution: {b.mean(0)}, and was {a.mean(0)}"


# part: output training gradient
def compare(a, b, label, all_of_a):
    if not (torch.is_tensor(a) and torch.is_tensor(b)):
        assert type(a) is type(b) and a == b, f"{label} is {b}, and was {a}"
        return
    # part: versions
    if a.shape == b.shape and a.dtype == b.dtype:
        b = b.where(a.isfinite(), a)  # To mend a NaN is no fault.
    # part: output training gradient
    peers = all_of_a.values() if ASPECT == "gradient" else [a]
    sizes = [x[x.isfinite()].detach().abs().double() for x in peers if x.dtype != torch.bool]
    scale = max((float(x.max()) for x in sizes if x.numel()), default=0)
    torch.testing.assert_close(
        b, a, rtol=0, atol=TOLERANCE * scale, equal_nan=True, msg=lambda text: f"{label}: {text}"
    )


# part: all
def observe_all(side, names):
    """What it shows under each order of its weights, on a few seeds. Or else what it raises."""
    try:
        choices = [None] if ASPECT == "defaults" else orders(Instance(side, names, 0))
        return [[observe(side, names, seed, order) for seed in range(4)] for order in choices]
    except Exception as error:
        return error


def compare_all(a, b):
    for seen_a, seen_b in zip(a, b, strict=True):
        if ASPECT not in ("defaults", "initialisation"):
            lacks = [label for label in {*seen_a} ^ {*seen_b} if "the output" in label]
            assert not lacks, f"only one side has {lacks[0]}"
        for label, value in seen_a.items():
            if label in seen_b or ASPECT == "defaults":
                compare(value, seen_b.get(label, "gone"), label, seen_a)


def main():
    with imported(A) as names:
        a = observe_all(A, names)
    try:
        with imported(B) as names:
            b = observe_all(B, names)
    except Exception as error:
        raise AssertionError("B can't be imported") from error
    if isinstance(a, Exception) and isinstance(b, Exception):
        return print(f"Both raise: {b!r}")
    for name, result in ("A", a), ("B", b):
        if isinstance(result, Exception):
            raise AssertionError(f"only {name} raises") from result
    for pair in [*((a[0], other) for other in b[1:]), *((other, b[0]) for other in a[1:])]:
        with contextlib.suppress(AssertionError):
            compare_all(*pair)
            return print("They agree.")
    compare_all(a[0], b[0])
    return print("They agree.")


if __name__ == "__main__":
    main()
