"""A seeded property test: rewrites and layouts keep a network's family, and mutations change it."""

import os
import random
from dataclasses import dataclass, replace

import pytest

from harness import layer

NETWORKS = int(os.environ.get("CENSUS_NETWORKS", "16"))
ACTIVATIONS = {
    "tanh": ["{0}.tanh()", "2 * torch.sigmoid(2 * {0}) - 1"],
    "silu": ["F.silu({0})", "{0} / (1 + (-{0}).exp())"],
    "gelu": ["F.gelu({0})", "0.5 * {0} * (1 + torch.erf({0} / 2**0.5))"],
    "sin": ["{0}.sin()", "torch.cos({0} - math.pi / 2)"],
}


@dataclass(frozen=True)
class Block:
    kind: str
    first: str
    second: str
    bias: bool
    scale: float = 0.5


def network(rng):
    kinds = ["feed_forward", "gated", "attention", "branches", "gain"]
    return [
        Block(rng.choice(kinds), *rng.sample(sorted(ACTIVATIONS), 2), rng.random() < 0.5)
        for _ in range(rng.randint(1, 3))
    ]


def mutated(blocks, rng):
    index = rng.randrange(len(blocks))
    block = blocks[index]
    other = rng.choice(sorted(ACTIVATIONS.keys() - {block.first, block.second}))
    change = rng.choice([{"first": other}, {"bias": not block.bias}, {"scale": 0.51}])
    return [*blocks[:index], replace(block, **change), *blocks[index + 1 :]]


class Writer:
    """Writes a network down, making every choice that doesn't matter at random."""

    def __init__(self, blocks, rng):
        self.rng, self.init, self.forward = rng, [], []
        value = "x"
        for block in blocks:
            change = getattr(self, block.kind)(value, block)
            value = self.let(self.either(value, "+", self.either(change, "*", block.scale)))
        rng.shuffle(self.init)
        start = rng.choice(["p.data.zero_()", "p.data.normal_()", "pass"])
        init = [*self.init, f"for p in self.parameters():\n    {start}"]
        self.source = layer(
            "\n".join(["dim = x.size(-1)", *self.forward, f"return {value}"]), "\n".join(init)
        )

    def name(self):
        return f"n{self.rng.getrandbits(40):x}"

    def let(self, expression):
        name = self.name()
        self.forward.append(f"{name} = {expression}")
        return name

    def either(self, a, operator, b):
        return "(({}) {} ({}))".format(*self.rng.choice([(a, operator, b), (b, operator, a)]))

    def member(self, expression):
        name = f"self.{self.name()}"
        self.init.append(f"{name} = {expression}")
        return name

    def stored(self, *shape):
        """A weight of this shape, kept in some layout."""
        sizes = ", ".join(shape)
        count = " * ".join(f"({size})" for size in shape)

        def parameter(sizes):
            return self.member(f"nn.Parameter(torch.ones({sizes}))")

        match self.rng.choice(["as it is", "transposed", "leading axis", "permuted", "split"]):
            case "as it is":
                return parameter(sizes)
            case "transposed":
                return f"{parameter(', '.join(reversed(shape)))}.t()"
            case "leading axis":
                return f"{parameter(f'1, {sizes}')}[0]"
            case "permuted":
                generator = f"torch.Generator().manual_seed({self.rng.randrange(99)})"
                order = self.member(f"torch.randperm({count}, generator={generator})")
                return f"{parameter(count)}[{order}].view({sizes})"
        return f"torch.cat([{parameter('3')}, {parameter(f'{count} - 3')}]).view({sizes})"

    def linear(self, value, bias, count=1):
        if self.rng.random() < 0.3:
            return f"{self.member(f'nn.Linear(dim, {count} * dim, {bias})')}({value})"
        product = f"({value} @ {self.stored('dim', f'{count} * dim')})"
        return self.either(product, "+", self.stored(f"{count} * dim")) if bias else product

    def projections(self, value, bias, count):
        if self.rng.random() < 0.3:
            parts = [self.let(self.linear(value, bias)) for _ in range(count)]
        else:
            packed = self.let(self.linear(value, bias, count))
            part = self.rng.choice(["{0}.chunk({2}, -1)[{1}]", "{0}[..., {1}::{2}]"])
            parts = [part.format(packed, i, count) for i in range(count)]
        self.rng.shuffle(parts)
        return parts

    def act(self, name, value):
        return f"({self.rng.choice(ACTIVATIONS[name]).format(self.let(value))})"

    def feed_forward(self, value, block):
        return self.linear(self.act(block.first, self.linear(value, block.bias)), block.bias)

    def gated(self, value, block):
        gate, up = self.projections(value, block.bias, 2)
        return self.either(self.act(block.first, gate), "*", self.let(f"{up} / 4")) + ".tanh()"

    def branches(self, value, block):
        a, b = self.projections(value, block.bias, 2)
        return self.either(self.act(block.first, a), "+", self.act(block.second, b))

    def gain(self, value, block):
        scaled = self.either(self.act(block.first, value), "*", self.stored("dim"))
        return self.either(scaled, "+", self.stored("dim")) if block.bias else scaled

    def attention(self, value, block):
        q, k, v = self.projections(self.let(self.act(block.first, value)), block.bias, 3)
        return self.rng.choice(
            [
                f"F.scaled_dot_product_attention({q}, {k}, {v})",
                f"(({q} @ {k}.mT / {q}.size(-1) ** 0.5).softmax(-1) @ {v})",
                f"((({k} @ {q}.mT).mT / dim**0.5).softmax(-1) @ {v})",
            ]
        )


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_rewrites_keep_the_family_and_mutations_change_it(server, seed):
    rng = random.Random(seed)
    blocks = network(rng)
    files = {f"same{i}.py": Writer(blocks, rng).source for i in range(4)}
    files |= {f"mutant{i}.py": Writer(mutated(blocks, rng), rng).source for i in range(2)}
    families = {path: member["family"] for path, member in server.examine(files).items()}
    assert len(families) == len(files) and all(families.values())
    for path, family in families.items():
        assert (family == families["same0.py"]) == path.startswith("same"), (
            files[path] + files["same0.py"]
        )
