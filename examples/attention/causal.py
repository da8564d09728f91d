"""Causal self-attention for a language model, set up by a config."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass
class ModelConfig:
    n_embd: int = 768
    n_head: int = 12
    block_size: int = 1024


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.n_head = config.n_head
        self.fan_out = nn.Linear(config.n_embd, 3 * config.n_embd)
        self.merge = nn.Linear(config.n_embd, config.n_embd)
        future = torch.ones(config.block_size, config.block_size, dtype=torch.bool).triu(1)
        self.register_buffer("future", future)

    def forward(self, x: Tensor) -> Tensor:
        length = x.size(1)
        q, k, v = self.fan_out(x).unflatten(-1, (3, self.n_head, -1)).permute(2, 0, 3, 1, 4)
        scores = torch.einsum("bhid,bhjd->bhij", q, k) / q.size(-1) ** 0.5
        scores = scores.masked_fill(self.future[:length, :length], -torch.inf)
        return self.merge((scores.softmax(dim=-1) @ v).transpose(1, 2).flatten(2))
