"""The computation of packed.py, in einops notation."""

from einops import rearrange
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int = 8, dim_head: int = 64) -> None:
        super().__init__()
        self.heads = heads
        self.scale = dim_head**-0.5
        self.to_qkv = nn.Linear(dim, 3 * heads * dim_head)
        self.to_out = nn.Linear(heads * dim_head, dim)

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = rearrange(self.to_qkv(tokens), "b n (p h d) -> p b h n d", p=3, h=self.heads)
        weights = (q @ k.mT * self.scale).softmax(dim=-1)
        return self.to_out(rearrange(weights @ v, "b h n d -> b n (h d)"))
