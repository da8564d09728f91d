"""A common slip: the scores are scaled by the model's width, and not by the head's."""

import math

from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, embed_dim: int, num_heads: int) -> None:
        super().__init__()
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.project_in = nn.Linear(embed_dim, 3 * embed_dim)
        self.project_out = nn.Linear(embed_dim, embed_dim)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project_in(x).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.num_heads, -1)).transpose(1, 2) for part in parts)
        scores = q @ k.mT / math.sqrt(self.embed_dim)
        return self.project_out((scores.softmax(dim=-1) @ v).transpose(1, 2).flatten(2))
