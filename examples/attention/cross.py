"""Cross-attention from a sequence to a context, on PyTorch's own layer."""

from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, dim: int, num_heads: int = 8) -> None:
        super().__init__()
        self.inner = nn.MultiheadAttention(dim, num_heads, batch_first=True)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.inner(x, context, context, need_weights=False)[0]
