import logging

import torch
import torch.nn.functional as F
from torch import nn

log = logging.getLogger(__name__)
FACTOR = 2.0


class Attention(nn.Module):
    def __init__(self, dim, fused=False):
        super().__init__()
        self.qkv, self.fused, self.scale = nn.Linear(dim, 3 * dim), fused, dim**-0.5

    def forward(self, x):
        log.debug("attending")
        q, k, v = self.qkv(x).chunk(3, -1)
        if self.fused:
            return F.scaled_dot_product_attention(q, k, v)
        return (q @ k.mT * self.scale).softmax(-1) @ v


class Gain(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.register_buffer("gains", base ** (torch.arange(8) / 8))

    def forward(self, x):
        return x * self.gains


def scaled(x):
    return x * FACTOR
