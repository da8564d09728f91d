"""Scaled dot-product attention without weights of its own."""

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    def forward(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
        scores = q @ k.mT * q.size(-1) ** -0.5
        if mask is not None:
            scores = scores.masked_fill(mask == 0, -torch.inf)
        return scores.softmax(dim=-1) @ v
