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
    # Of keys and values, where the queries have more.
    key_heads = 0

    def __init__(self, dim: int, num_heads: int, _polarity: int = 0) -> None:
        """A diff sets `_polarity` to the other side's MaskPolarity."""
        super().__init__()
        self.num_heads, self.polarity = num_heads, _polarity
        self.head_dim = dim // num_heads
        key_dim = self.key_heads * self.head_dim or dim
        self.q, self.k, self.v = (
            nn.Linear(dim, n, self.input_bias) for n in (dim, key_dim, key_dim)
        )
        self.out = nn.Linear(dim, dim, self.output_bias)

    def placed(self, x: Tensor) -> Tensor:
        return x

    def masked(self, scores: Tensor, mask: Tensor) -> Tensor:
        if self.causal:
            scores = scores + torch.full_like(scores, -torch.inf).triu(1)
        if self.polarity == _ADDITIVE:
            return scores + mask
        return scores.masked_fill(mask.bool() == (self.polarity == _TRUE_BLOCKS), -torch.inf)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        projected = self.q(query), self.k(key), self.v(value)
        q, k, v = (t.unflatten(-1, (-1, self.head_dim)).transpose(1, 2) for t in projected)
        q, k = self.placed(q), self.placed(k)
        if self.key_heads:
            k, v = (t.repeat_interleave(self.num_heads // self.key_heads, 1) for t in (k, v))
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


class GroupedAttention(SelfAttention):
    """grouped-query self-attention with one group"""

    key_heads = 1


class CausalGroupedAttention(CausalAttentionWithoutBiases):
    """causal grouped-query self-attention with one group, without biases"""

    key_heads = 1


class RotaryAttention(SelfAttention):
    """rotary multi-head self-attention"""

    def placed(self, x: Tensor) -> Tensor:
        return rotary_halves(x)


class RotaryAttentionWithoutBiases(RotaryAttention):
    """rotary multi-head self-attention without biases"""

    input_bias = output_bias = False


class CausalRotaryAttention(RotaryAttention):
    """causal rotary multi-head self-attention"""

    causal = True


class CausalRotaryAttentionWithoutBiases(CausalRotaryAttention):
    """causal rotary multi-head self-attention without biases"""

    input_bias = output_bias = False


class CausalRotaryGroupedAttention(CausalRotaryAttentionWithoutBiases):
    """causal rotary grouped-query self-attention with one group, without biases"""

    key_heads = 1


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


class AttentionPooling(nn.Module):
    """additive attention pooling"""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, 1))

    def forward(self, x: Tensor) -> Tensor:
        pooled: Tensor = (self.score(x).softmax(1) * x).sum(1)
        return pooled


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

    @staticmethod
    def activation() -> nn.Module:
        return nn.GELU()

    def __init__(self, dim: int, hidden_dim: int) -> None:
        up, down = (
            nn.Linear(dim, hidden_dim, self.has_bias),
            nn.Linear(hidden_dim, dim, self.has_bias),
        )
        super().__init__(up, self.activation(), down)


class FeedForwardWithoutBiases(FeedForward):
    """feed-forward block with GELU (erf) without biases"""

    has_bias = False


class TanhFeedForward(FeedForward):
    """feed-forward block with GELU (tanh approximation)"""

    @staticmethod
    def activation() -> nn.Module:
        return nn.GELU("tanh")


class ReluFeedForward(FeedForward):
    """feed-forward block with ReLU"""

    @staticmethod
    def activation() -> nn.Module:
        return nn.ReLU()


class ReluFeedForwardWithoutBiases(ReluFeedForward):
    """feed-forward block with ReLU without biases"""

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


class SqueezeExcitation(nn.Module):
    """squeeze-and-excitation"""

    has_bias = True

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        self.down = nn.Conv2d(channels, channels // reduction, 1, bias=self.has_bias)
        self.up = nn.Conv2d(channels // reduction, channels, 1, bias=self.has_bias)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.up(F.relu(self.down(x.mean((2, 3), keepdim=True)))))


class SqueezeExcitationWithoutBiases(SqueezeExcitation):
    """squeeze-and-excitation without biases"""

    has_bias = False


class LayerScale(nn.Module):
    """LayerScale"""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class PatchEmbedding(nn.Module):
    """patch embedding"""

    def __init__(self, patch_size: int, in_chans: int, embed_dim: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(in_chans, embed_dim, patch_size, stride=patch_size)

    def forward(self, x: Tensor) -> Tensor:
        _batch, _channels, _rows, _columns = x.shape
        patches: Tensor = self.proj(x).flatten(2).transpose(1, 2)
        return patches


def sinusoidal_positions(x: Tensor) -> Tensor:
    """sinusoidal positions, added (interleaved, base 10000)"""
    angles = _angles(x.size(-2), x.size(-1))
    return x + torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def sinusoidal_halves(x: Tensor) -> Tensor:
    """sinusoidal positions, added (in halves, base 10000)"""
    angles = _angles(x.size(-2), x.size(-1))
    return x + torch.cat([angles.sin(), angles.cos()], dim=-1)


class LearnedPositions(nn.Module):
    """learned positions, added"""

    def __init__(self, dim: int, max_len: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(max_len, dim))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table[: x.size(1)]
