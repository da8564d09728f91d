"""Small, realistic implementations, no two of which share a code sha or an output."""

import itertools
from dataclasses import dataclass
from pathlib import Path

_HEADER = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n\n"
_ATTENTION = """class Layer(nn.Module):
    def __init__(self, dim, heads):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(dim, 3 * dim)
        self.out = nn.Linear(dim, dim)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.mT * q.size(-1) ** -0.5).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).flatten(2)) * GAIN
"""
_FUSED_ATTENTION = """class Layer(nn.Module):
    def __init__(self, dim, heads):
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.out = (nn.Linear(dim, dim) for _ in range(4))

    def forward(self, x):
        q, k, v = (f(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2)) * GAIN
"""
_FEED_FORWARD = """class Layer(nn.Module):
    def __init__(self, dim, hidden_dim):
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.up = nn.Linear(dim, hidden_dim)
        self.down = nn.Linear(hidden_dim, dim)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(self.norm(x)))) * GAIN
"""
_RMS_NORM = """class Layer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(dim))

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * self.weight * GAIN
"""

# Each with the arguments of its constructor.
KINDS = [
    (_ATTENTION, {"dim": 8, "heads": 2}),
    (_FUSED_ATTENTION, {"dim": 8, "heads": 2}),
    (_FEED_FORWARD, {"dim": 8, "hidden_dim": 32}),
    (_RMS_NORM, {"dim": 8}),
]
_serials = itertools.count(1)


@dataclass(frozen=True)
class Implementation:
    path: Path
    kind: int

    @property
    def arguments(self) -> dict[str, int]:
        return KINDS[self.kind][1]

    def declaration(self, census: str, fit: bool = False) -> str:
        """Its entry in census.toml."""
        lines = [
            "[[implementation]]",
            'symbol = "Layer"',
            f'path = "{self.path.name}"',
            f'census = "{census}"',
        ]
        if not fit:
            lines += ["fit = false", "call.x = { shape = [2, 4, 8] }"]
            lines += (f"init.{name} = {value}" for name, value in self.arguments.items())
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Repository:
    root: Path
    implementations: list[Implementation]

    def declare(self, *censuses: str, fit: bool = False) -> "Repository":
        entries = (one.declaration(name, fit) for name in censuses for one in self.implementations)
        (self.root / "census.toml").write_text("".join(entries))
        return self


def new_repository(parent: Path, size: int, first_kind: int = 0) -> Repository:
    root = parent / f"repository{next(_serials)}"
    root.mkdir()
    implementations = [
        Implementation(root / f"model{i}.py", (first_kind + i) % len(KINDS)) for i in range(size)
    ]
    for one in implementations:
        gain = 1 + next(_serials) / 2**16
        one.path.write_text(_HEADER + KINDS[one.kind][0].replace("GAIN", repr(gain)))
    return Repository(root, implementations).declare(root.name)
