"""One multi-head attention in several spellings, each easy to change."""

from harness import layer

PACKED = layer(
    """
    q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
    scores = q @ k.mT
    scores = scores / math.sqrt(q.size(-1))
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    mixed = scores.softmax(-1) @ v
    merged = mixed.transpose(1, 2).reshape(x.shape)
    return self.out(merged)
    """,
    "self.heads, self.qkv, self.out = heads, nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)",
    call="x, mask=None",
    parameters="dim, heads",
)

FUSED = layer(
    """
    k, v, q = (p(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for p in (self.k, self.v, self.q))
    mixed = F.scaled_dot_product_attention(q, k, v, mask)
    return self.out(mixed.transpose(1, 2).flatten(2))
    """,
    "self.heads, self.dropout = heads, dropout\nself.out, self.v, self.k, self.q = (nn.Linear(dim, dim) for _ in range(4))",
    call="x, mask=None",
    parameters="dim, heads, dropout=0.0",
)


def changed(source, old, new):
    assert old in source
    return source.replace(old, new)
