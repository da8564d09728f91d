# The template of a script for --repro. repro.cc drops this comment, and each statement under a line
# "# only: LABEL..." unless it wants one of those labels. It writes the statement of "case" anew.
# ruff: noqa: F811
"""Fails in an assertion while A and B differ as Census found. It needs only PyTorch."""

import collections
import contextlib
import importlib.util

# only: defaults
import inspect

# only: by_order
import itertools

# only: git
import subprocess
import sys

# only: git
import tempfile
from pathlib import Path

import torch

Array = collections.namedtuple("Array", "shape dtype")
torch.set_num_threads(1)  # The arrays are small.
SEEDS = 4
# only: initialisation random
SEEDS = 1  # Each makes hundreds of draws.

# only: case
FOUND = ASPECT = DTYPE = TOLERANCE = A = B = CHECKPOINT = None


@contextlib.contextmanager
def imported(side):
    """Gives the names of its file. Its repository's modules are forgotten afterwards."""
    root = (Path(__file__).parent / side["root"]).resolve()
    # only: git
    if side["commit"]:
        tar = subprocess.check_output(["git", "archive", side["commit"], "*.py"], cwd=root)
        copy = tempfile.TemporaryDirectory()
        (root := Path(copy.name, root.name).resolve()).mkdir()
        subprocess.run(["tar", "-x"], input=tar, cwd=root, check=True)
    file, path, known = root / side["path"], sys.path, set(sys.modules)
    top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    sys.path = [*map(str, [top, root, root / "src", file.parent]), *path]
    sys.dont_write_bytecode = True
    home = root if top == file.parent and b"from ." in file.read_bytes() else top
    name = ".".join(file.relative_to(home).with_suffix("").parts)
    if "." in name:
        module = importlib.import_module(name.removesuffix(".__init__"))
    else:  # Another module may have its name.
        spec = importlib.util.spec_from_file_location(name, file)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    yield {"torch": torch, "nn": torch.nn} | vars(module)
    sys.path = path
    for name in set(sys.modules) - known:
        where = str(getattr(sys.modules[name], "__dict__", {}).get("__spec__"))
        if str(root) in where and "-packages" not in where:
            del sys.modules[name]


# only: config
class Config(dict):
    __setattr__, __hash__ = dict.__setitem__, object.__hash__

    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


# only: calls
class Float64(torch.overrides.TorchFunctionMode):
    """Computes in float64 whatever the code casts to, so that rounding is no difference."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def wide(x):
            return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x

        if function in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
            function = torch.Tensor.double
        return function(*map(wide, args), **{k: wide(v) for k, v in (kwargs or {}).items()})


# only: calls
class Instance:
    def __init__(self, side, names, seed, dtype=torch.float64):
        self.side, self.names, self.dtype, self.inputs = side, dict(names), dtype, []
        # only: config
        self.names["Config"] = Config
        self.generator = torch.Generator().manual_seed(seed)
        torch.set_default_dtype(torch.promote_types(dtype, torch.float32))
        torch.manual_seed(seed)
        self.code = code = names[side["symbol"]]
        self.names["rebuilt"] = lambda **more: self.invoke(code, side["init"], more)
        if isinstance(self.code, type) and not issubclass(self.code, torch.autograd.Function):
            self.code = self.invoke(self.code, side["init"])
        self.module = self.code if isinstance(self.code, torch.nn.Module) else torch.nn.Module()
        self.module.to(dtype).train(ASPECT in ("training", "gradient"))

    def value(self, given):
        if isinstance(given, str):
            return eval(given, self.names)
        # only: packed
        if isinstance(given, list) and str(given[:1]).startswith("lambda *arrays:", 2):
            return self.value(given[0])(*map(self.value, given[1:]))
        # only: lists
        if isinstance(given, list):
            return (tuple if len(given) == 2 else list)(map(self.value, given))
        shape, dtype = given
        # only: integers
        if "int" in dtype:
            return torch.randint(4, shape, generator=self.generator).to(getattr(torch, dtype))
        # only: booleans
        if dtype == "bool":
            mask = torch.rand(shape or [1], generator=self.generator, dtype=torch.float64) < 0.5
            mask[..., -1], mask[..., 0] = False, True
            return mask.view(shape)
        dtype = torch.complex128 if "complex" in dtype else torch.float64
        x = torch.randn(shape, generator=self.generator, dtype=dtype)
        # only: large
        x = x * 16
        # only: small
        x = x / 256
        # only: zeros
        torch.atleast_1d(x)[0] = 0
        # only: ties
        x = (x * 2).round() / 2
        # only: probabilities
        x = x.sigmoid()
        # only: outliers
        x.view(-1)[::37] = x.view(-1)[::37].sign() * 300
        # only: strided
        x = x.permute(axes := list(reversed(range(x.ndim)))).contiguous().permute(axes)
        # only: precision
        x = x.bfloat16().to(self.dtype) if x.is_floating_point() else x
        self.inputs.append(x)
        # only: gradient
        x = x.requires_grad_().clone()
        return x

    def invoke(self, function, arguments, more=()):
        values, first = {name: self.value(given) for name, given in arguments.items()}, []
        # only: star
        if "*" in values:
            first = [*map(values.pop, list(values)[: list(values).index("*")]), *values.pop("*")]
        if hasattr(function, "setup_context"):
            function, first, values = function.apply, [*first, *values.values()], {}
        with Float64() if self.dtype == torch.float64 else contextlib.nullcontext():
            return function(*first, **values | dict(more))

    def call(self, seed):
        torch.manual_seed(seed)
        torch.set_grad_enabled(ASPECT in ("training", "gradient"))
        outputs = {}
        for number, (method, arguments) in enumerate(self.side["calls"], 1):
            if method == "previous()":
                function = lambda **given: self.names["previous"](*given.values())  # noqa: E731
            else:
                function = getattr(self.code, method) if method else self.code
            result = self.invoke(function, arguments) if callable(function) else function
            self.names["previous"] = result
            outputs |= flatten(self.names["previous"], f"the output of call {number}")
        return outputs

    # only: by_name
    def load(self):
        state, own = {}, self.module.state_dict()
        for name, (shape, fill) in CHECKPOINT.items():
            x = torch.randn(shape, generator=self.generator, dtype=torch.float64)
            fan_in = x.squeeze()[0].numel() if x.squeeze().ndim > 1 else 4
            x = ((0.4 * x).exp() if fill == "positive" else x / fan_in**0.5).bfloat16()
            state[name] = state.get(fill, x.to(self.dtype)) if fill else own.get(name, x)
        # only: strict
        self.module.load_state_dict(state)
        # only: lenient
        self.module.load_state_dict(state, strict=False)
        return self

    # only: by_order
    def layers(self):
        layers = {}
        for name, weight in self.module.named_parameters():
            layers.setdefault(name.rpartition(".")[0] or name, []).append(weight)
        return list(layers.values())

    # only: by_order
    def load(self):
        """Deals a stream of values each over the matrices, the vectors and the state."""
        weights = [weight for index in self.side["order"] for weight in self.layers()[index]]
        matrices = [weight for weight in weights if weight.squeeze().ndim > 1]
        vectors = [weight for weight in weights if weight.squeeze().ndim < 2]
        state = [b for b in self.module.buffers() if not b.any() or (b == 1).all()]
        for stream, tensors in enumerate([matrices, vectors, state], 1):
            tensors = [tensor for tensor in tensors if tensor.is_floating_point()]
            sizes = [tensor.numel() for tensor in tensors]
            generator = torch.Generator().manual_seed(self.generator.initial_seed() + 99 * stream)
            x = 0.4 * torch.randn(sum(sizes), generator=generator, dtype=torch.float64)
            parts = (x.exp() if stream == 3 else x).bfloat16().split(sizes)
            for index, tensor in enumerate(tensors):
                tensor.data.copy_(parts[index].view_as(tensor))
        return self


# only: calls
def opened(value):
    """What a caller can get from an object."""
    if isinstance(value, torch.distributions.Distribution):
        torch.manual_seed(0)
        sample = value.rsample() if value.has_rsample else value.sample()
        return {"log_prob": value.log_prob(sample.detach()), "sample": sample}
    held, read = {}, set()
    for name in [] if isinstance(value, torch.nn.Module | type) else dir(value):
        with contextlib.suppress(Exception):
            if callable(item := getattr(value, name)):
                read.update(item.__code__.co_names if name != "__init__" else ())
            elif name[0] != "_":
                held[name] = item
    own = getattr(value, "__dict__", {})
    private = (own[name] for name in sorted(own.keys() & read - held.keys()))
    return held | dict(enumerate(x for x in private if isinstance(x, torch.Tensor | list | tuple)))


# only: calls
def flatten(value, label, around=()):
    if isinstance(value, torch.Tensor | int | float) or hasattr(value, "__array__"):
        return {label: torch.as_tensor(value).clone()}
    if isinstance(value, str | None) or id(value) in around or len(around) > 6:
        return {label: value if isinstance(value, str | None) else None}
    held = value if isinstance(value, dict | list | tuple) else opened(value)
    items = held.items() if isinstance(held, dict) else enumerate(held)
    parts = (flatten(item, f"{label}[{key}]", (*around, id(value))) for key, item in items)
    return {key: item for part in parts for key, item in part.items()}


# only: output training gradient
def observe(side, names, seed, draw=0):
    instance = Instance(side, names, seed).load()
    seen = instance.call(draw)
    # only: training
    seen |= {f"in round 2, {label}": x for label, x in instance.call(draw + 9999).items()}
    # only: training
    with contextlib.suppress(Exception):  # Some code runs only in training.
        instance.module.eval()
        seen |= {f"then in evaluation, {label}": x for label, x in instance.call(draw).items()}
    # only: output training
    state, label = instance.module.state_dict(), "afterwards, the state"
    # only: gradient
    if outputs := [x for x in seen.values() if torch.is_tensor(x) and x.requires_grad]:
        terms = (x * torch.arange(1, x.numel() + 1).square().sin().view_as(x) for x in outputs)
        sum(term.real.sum() for term in terms).backward()
    # only: gradient
    for x in [*instance.inputs, *instance.module.parameters()]:
        x.grad = torch.zeros_like(x) if x.grad is None else x.grad
        # only: kinks
        x.grad *= 0  # At a kink any slope is right, and only a NaN is wrong.
    # only: gradient
    seen, label = flatten([x.grad for x in instance.inputs], "the input's gradient"), "the gradient"
    # only: gradient
    state = {name: x.grad for name, x in instance.module.named_parameters()}
    # only: by_order
    state = [x.flatten() for x in state.values() if x.is_floating_point()]
    # only: by_order
    state = torch.cat([torch.zeros(1), *state]).sort().values  # Their names differ.
    return seen | flatten(state, label)


# only: exact
def compare(seen_a, seen_b):
    for label in seen_a | seen_b:
        a, b = seen_a.get(label, "absent"), seen_b.get(label, "absent")
        if not (torch.is_tensor(a) and torch.is_tensor(b)):
            is_same = type(a) is type(b) and a == b
            assert is_same or "the output" not in label, f"{label} is {b}, and was {a}"
            continue
        # only: versions
        if a.shape == b.shape and a.dtype == b.dtype:
            b = b.where(a.isfinite(), a)  # To mend a NaN is no fault.
        peers = a.detach().flatten() * 1.0
        # only: gradient
        peers = torch.cat([x.flatten() for x in seen_a.values()])
        atol = TOLERANCE * float(peers.abs().nan_to_num(0, 0).max()) if a.numel() else 0
        message = f"{label}: ".__add__
        torch.testing.assert_close(b, a, rtol=0, atol=atol, equal_nan=True, msg=message)


# only: precision
def observe(side, names, seed):
    """The dtype of each output, and how far it is from its value in float64."""
    low = Instance(side, names, seed, DTYPE).load().call(seed)
    exact = Instance(side, names, seed).load().call(seed)
    seen = {}
    for label, x in low.items():
        if torch.is_tensor(x) and x.numel():
            truth = exact[label] * 1.0
            held = truth.abs() < 6e4
            gaps = (x * 1.0 - truth).where(held, 0).abs().nan_to_num(torch.inf, torch.inf)
            error = gaps.max() / truth.where(held, 0).abs().max().clamp(min=1e-300)
            seen[label] = x.dtype, float(error)
    return seen


# only: precision
def compare(seen_a, seen_b):
    for label, (dtype, error) in seen_a.items():
        dtype_b, error_b = seen_b[label]
        assert dtype_b == dtype, f"{label} is {dtype_b}, and was {dtype}"
        bound = 4 * max(error, torch.finfo(DTYPE).eps)
        assert error_b <= bound, f"{label} has an error of {error_b:.2g}, and had {error:.2g}"


# only: defaults
def observe(side, names, _seed):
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
                required = [p.name for p in parameters if p.default is p.empty]
                defaults[f"{prefix}{name}'s order"] = required * ("positional" in FOUND)
            elif prefix and name[0] != "_":
                defaults[prefix + name] = member
    plain = int | float | tuple | list
    return {
        name: x if isinstance(x, plain) else getattr(x, "__name__", repr(x).partition(" at 0x")[0])
        for name, x in defaults.items()
        if x is not inspect.Parameter.empty
    }


# only: defaults
def compare(seen_a, seen_b):
    for label, a in seen_a.items():
        b = seen_b.get(label, "gone")
        assert a == b, f"the default of {label} is {b}, and was {a}"


# only: random
observe_once = observe


# only: initialisation
def observe_once(side, names, _seed, draw):
    """B also shows how it holds A's state, which a load hook may convert."""
    module = Instance(side, side.setdefault("names", names), draw).module
    seen = {name: x.clone() for name, x in module.state_dict().items()}
    if side is B:
        with contextlib.suppress(RuntimeError):
            module.load_state_dict(Instance(A, A["names"], draw).module.state_dict())
            seen |= {f"A's {name}": x for name, x in module.state_dict().items()}
    return seen


# only: initialisation random
def observe(side, names, seed):
    """For each tensor, a row of statistics for each of many seeds."""
    rows, before = {}, {}
    for draw in range(1000 * seed, 1000 * seed + 400):
        drawn = observe_once(side, names, seed, draw)
        for label, tensor in drawn.items():
            if torch.is_tensor(tensor) and tensor.numel():
                x = tensor.detach().flatten().real.double()
                mixed = x * torch.arange(1, len(x) + 1).square().sin()
                row = [x, x.abs(), x.square(), x == 0, x.abs().max(), mixed, mixed.mean() ** 2]
                matrix = x.view(len(torch.atleast_1d(tensor)), -1)
                row.append((matrix[:64] @ matrix[:64].T).square())  # Tells an orthogonal one.
                last, before[label] = before.get(label, matrix), matrix
                if last.shape == matrix.shape:
                    x = (matrix == last).all(1)  # The fewer draws an item has, the more it repeats.
                row.append(x)
                rows.setdefault(label, []).append([float(y.double().mean()) for y in row])
    return {label: torch.tensor(table) for label, table in rows.items()}


# only: initialisation random
def compare(seen_a, seen_b):
    # only: initialisation
    seen_a = seen_a | {name[4:]: x for name, x in seen_b.items() if name.startswith("A's ")}
    for label in seen_a.keys() & seen_b.keys():
        a, b = seen_a[label], seen_b[label]
        bound = 5.5 * ((a.var(0) + b.var(0)) / len(a)).sqrt() + TOLERANCE * a.abs().amax(0)
        is_far = (a.mean(0) - b.mean(0)).abs() > bound
        assert not is_far.any(), f"{label} has the statistics {b.mean(0)}, and had {a.mean(0)}"


def run(side):
    """What it shows on a few seeds, or else what it raises."""
    with imported(side) as names:
        try:
            sides = [side]
            # only: by_order
            if "order" not in side:
                # The two may define their layers in different orders.
                orders = itertools.permutations(range(len(Instance(side, names, 0).layers())))
                sides = [side | {"order": order} for order in itertools.islice(orders, 120)]
            return [observe(side, names, seed) for side in sides for seed in range(SEEDS)]
        except Exception as error:
            return error


a, b = run(A), run(B)
if isinstance(a, list) != isinstance(b, list):
    raise AssertionError("only one side raises") from (b if isinstance(a, list) else a)
if not isinstance(a, list):
    print(f"Both raise: {b!r}")
    sys.exit()
# only: by_order
for i, j in [
    *((0, j) for j in range(0, len(b), SEEDS)),
    *((i, 0) for i in range(0, len(a), SEEDS)),
]:
    with contextlib.suppress(AssertionError):
        list(map(compare, a[i : i + SEEDS], b[j : j + SEEDS]))
        a, b = a[i:], b[j:]
        break
for seed in range(SEEDS):
    compare(a[seed], b[seed])
print("They agree.")
