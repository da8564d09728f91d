"""Attention among the pixels of a feature map, added to it through a gate that starts shut."""

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.to_qkv = nn.Conv2d(channels, 3 * channels, kernel_size=1)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.to_qkv(x).flatten(2).mT.chunk(3, dim=-1)
        mixed = (q @ k.mT).softmax(dim=-1) @ v
        return x + self.gate * mixed.mT.reshape(x.shape)
