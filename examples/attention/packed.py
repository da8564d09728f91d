"""Self-attention as vision transformers write it: one projection for queries, keys and values."""

from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, dim: int, num_heads: int = 12, attn_drop: float = 0.0) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.scale = (dim // num_heads) ** -0.5
        self.qkv = nn.Linear(dim, 3 * dim)
        self.drop = nn.Dropout(attn_drop)
        self.proj = nn.Linear(dim, dim)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, self.num_heads, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) * self.scale
        mixed = self.drop(scores.softmax(dim=-1)) @ v
        return self.proj(mixed.transpose(1, 2).reshape(batch, length, width))
