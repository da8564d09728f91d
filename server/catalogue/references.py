"""The known references. Each docstring is the name that a matching family carries.

After a change here or in the battery, run scripts/catalogue to rewrite fingerprints.tsv.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_TRUE_BLOCKS, _ADDITIVE = 2, 3


class _Attention(nn.Module):
    causal = False
    input_bias = True
    output_bias = True

    def __init__(self, dim: int, num_heads: int, _polarity: int = 0) -> None:
        """A diff sets `_polarity` to the other side's MaskPolarity."""
        super().__init__()
        self.num_heads, self.polarity = num_heads, _polarity
        self.q, self.k, self.v = (nn.Linear(dim, dim, self.input_bias) for _ in range(3))
        self.out = nn.Linear(dim, dim, self.output_bias)

    def masked(self, scores: Tensor, mask: Tensor) -> Tensor:
        if self.causal:
            scores = scores + torch.full_like(scores, -torch.inf).triu(1)
        if self.polarity == _ADDITIVE:
            return scores + mask
        return scores.masked_fill(mask.bool() == (self.polarity == _TRUE_BLOCKS), -torch.inf)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        projected = self.q(query), self.k(key), self.v(value)
        q, k, v = (t.unflatten(-1, (self.num_heads, -1)).transpose(1, 2) for t in projected)
        if mask is None:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        else:
            mixed = self.masked(q @ k.mT / q.size(-1) ** 0.5, mask).softmax(-1) @ v
        output: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return output


class SelfAttention(_Attention):
    """multi-head self-attention"""

    def forward(self, x: Tensor, any_mask: Tensor | None = None) -> Tensor:
        return self.attend(x, x, x, any_mask)


class SelfAttentionWithoutBiases(SelfAttention):
    """multi-head self-attention without biases"""

    input_bias = output_bias = False


class SelfAttentionWithOutputBias(SelfAttention):
    """multi-head self-attention with an output bias only"""

    input_bias = False


class CausalAttention(SelfAttention):
    """causal multi-head self-attention"""

    causal = True


class CausalAttentionWithoutBiases(CausalAttention):
    """causal multi-head self-attention without biases"""

    input_bias = output_bias = False


class CausalAttentionWithOutputBias(CausalAttention):
    """causal multi-head self-attention with an output bias only"""

    input_bias = False


class CrossAttention(_Attention):
    """multi-head cross-attention"""

    def forward(self, x: Tensor, context: Tensor, any_mask: Tensor | None = None) -> Tensor:
        return self.attend(x, context, context, any_mask)


class CrossAttentionWithoutBiases(CrossAttention):
    """multi-head cross-attention without biases"""

    input_bias = output_bias = False


class CrossAttentionWithOutputBias(CrossAttention):
    """multi-head cross-attention with an output bias only"""

    input_bias = False


class MultiHeadAttention(_Attention):
    """multi-head attention"""

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, any_mask: Tensor | None = None
    ) -> Tensor:
        return self.attend(query, key, value, any_mask)


class MultiHeadAttentionWithoutBiases(MultiHeadAttention):
    """multi-head attention without biases"""

    input_bias = output_bias = False


class MultiHeadAttentionWithOutputBias(MultiHeadAttention):
    """multi-head attention with an output bias only"""

    input_bias = False


def dot_product_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """scaled dot-product attention"""
    return F.scaled_dot_product_attention(q, k, v)


def causal_dot_product_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """causal scaled dot-product attention"""
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class LayerNorm(nn.LayerNorm):
    """LayerNorm (eps 1e-5)"""

    epsilon = 1e-5
    has_bias = True

    def __init__(self, dim: int) -> None:
        super().__init__(dim, self.epsilon, bias=self.has_bias)


class LayerNorm6(LayerNorm):
    """LayerNorm (eps 1e-6)"""

    epsilon = 1e-6


class LayerNorm12(LayerNorm):
    """LayerNorm (eps 1e-12)"""

    epsilon = 1e-12


class LayerNormWithoutBias(LayerNorm):
    """LayerNorm without bias (eps 1e-5)"""

    has_bias = False


class LayerNorm6WithoutBias(LayerNorm6):
    """LayerNorm without bias (eps 1e-6)"""

    has_bias = False


class RMSNorm(nn.RMSNorm):
    """RMSNorm (eps 1e-6)"""

    epsilon = 1e-6

    def __init__(self, dim: int) -> None:
        super().__init__(dim, self.epsilon)


class RMSNorm5(RMSNorm):
    """RMSNorm (eps 1e-5)"""

    epsilon = 1e-5


class RMSNorm8(RMSNorm):
    """RMSNorm (eps 1e-8)"""

    epsilon = 1e-8


def gelu(x: Tensor) -> Tensor:
    """GELU (erf)"""
    return F.gelu(x)


def gelu_tanh(x: Tensor) -> Tensor:
    """GELU (tanh approximation)"""
    return F.gelu(x, approximate="tanh")


def gelu_sigmoid(x: Tensor) -> Tensor:
    """GELU (sigmoid approximation)"""
    return x * torch.sigmoid(1.702 * x)


class FeedForward(nn.Sequential):
    """feed-forward block with GELU (erf)"""

    has_bias = True

    def __init__(self, dim: int, hidden_dim: int) -> None:
        up, down = (
            nn.Linear(dim, hidden_dim, self.has_bias),
            nn.Linear(hidden_dim, dim, self.has_bias),
        )
        super().__init__(up, nn.GELU(), down)


class FeedForwardWithoutBiases(FeedForward):
    """feed-forward block with GELU (erf) without biases"""

    has_bias = False


class SwiGLU(nn.Module):
    """SwiGLU feed-forward block"""

    has_bias = True

    def __init__(self, dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.gate = nn.Linear(dim, hidden_dim, self.has_bias)
        self.up = nn.Linear(dim, hidden_dim, self.has_bias)
        self.down = nn.Linear(hidden_dim, dim, self.has_bias)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.down(F.silu(self.gate(x)) * self.up(x))
        return output


class SwiGLUWithoutBiases(SwiGLU):
    """SwiGLU feed-forward block without biases"""

    has_bias = False


def swiglu(x: Tensor) -> Tensor:
    """SwiGLU activation (gate first)"""
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate) * up


def rotate_halves(x: Tensor) -> Tensor:
    """rotary quarter turn on halves"""
    front, back = x.chunk(2, dim=-1)
    return torch.cat([-back, front], dim=-1)


def rotate_neighbours(x: Tensor) -> Tensor:
    """rotary quarter turn on neighbouring channels"""
    return torch.stack([-x[..., 1::2], x[..., ::2]], dim=-1).flatten(-2)


def _angles(length: int, width: int) -> Tensor:
    return torch.outer(torch.arange(length), 10000 ** (-torch.arange(0, width, 2) / width))


def rotary_halves(x: Tensor) -> Tensor:
    """rotary embedding on halves (base 10000)"""
    angles = _angles(x.size(-2), x.size(-1)).repeat(1, 2)
    return x * angles.cos() + rotate_halves(x) * angles.sin()


def rotary_neighbours(x: Tensor) -> Tensor:
    """rotary embedding on neighbouring channels (base 10000)"""
    angles = _angles(x.size(-2), x.size(-1)).repeat_interleave(2, dim=-1)
    return x * angles.cos() + rotate_neighbours(x) * angles.sin()
