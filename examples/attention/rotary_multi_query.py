"""Causal attention with rotary positions, and one key and value head for all query heads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def rotate(x: Tensor, theta: float) -> Tensor:
    length, half = x.size(-2), x.size(-1) // 2
    angles = torch.outer(torch.arange(length), theta ** (-torch.arange(half) / half))
    cos, sin = angles.cos(), angles.sin()
    front, back = x.chunk(2, dim=-1)
    return torch.cat([front * cos - back * sin, back * cos + front * sin], dim=-1)


class Attention(nn.Module):
    def __init__(self, hidden_size: int, num_heads: int, rope_theta: float = 10000.0) -> None:
        super().__init__()
        self.head_dim, self.rope_theta = hidden_size // num_heads, rope_theta
        self.q_proj = nn.Linear(hidden_size, hidden_size, bias=False)
        self.kv_proj = nn.Linear(hidden_size, 2 * self.head_dim, bias=False)
        self.o_proj = nn.Linear(hidden_size, hidden_size, bias=False)

    def forward(self, hidden_states: Tensor) -> Tensor:
        q = self.q_proj(hidden_states).unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
        k, v = self.kv_proj(hidden_states).unsqueeze(1).chunk(2, dim=-1)
        q, k = rotate(q, self.rope_theta), rotate(k, self.rope_theta)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))
