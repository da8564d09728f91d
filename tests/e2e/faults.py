"""Right layers, each with one edit that gives it a finding of a self-check."""

from dataclasses import dataclass

from attention import changed
from harness import code, layer


@dataclass(frozen=True)
class Fault:
    kind: str
    good: str
    right: str
    wrong: str
    # A part of the line that is to blame, unless that is the edited one.
    line: str = ""

    @property
    def bad(self):
        return changed(self.good, self.right, self.wrong)


HEADS = "self.heads, self.qkv = heads, nn.Linear(dim, 3 * dim)"
SPLIT = "q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)"
JOIN = "out.transpose(1, 2).flatten(2)"
ROTATE = """
def rotate(x, start):
    places = torch.arange(start, start + x.shape[-2], dtype=torch.float32)
    angles = places[:, None] * 100 ** -torch.linspace(0, 1, x.shape[-1] // 2, dtype=torch.float32)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)
"""


def attention(*lines, call="x", parameters="dim=64, heads=4", init=""):
    return layer("\n".join([SPLIT, *lines]), f"{HEADS}\n{init}", call, parameters)


def function(forward, backward, call="return Own.apply(x)", init="", arguments="x"):
    return layer(call, init) + (
        "class Own(torch.autograd.Function):\n"
        f"    @staticmethod\n    def forward(ctx, {arguments}):\n"
        f"        ctx.save_for_backward({arguments})\n        return {forward}\n"
        "    @staticmethod\n    def backward(ctx, grad):\n"
        f"        [{arguments}] = ctx.saved_tensors\n        return {backward}\n"
    )


ROTARY_DECODER = (
    attention(
        "seen = 0 if past is None else past[0].shape[2]",
        "q, k = rotate(q, seen), rotate(k, seen)",
        "if past is not None:",
        "    k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)",
        "allowed = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(seen)",
        "out = F.scaled_dot_product_attention(q, k, v, allowed)",
        f"return {JOIN}, (k, v)",
        call="x, past=None",
    )
    + ROTATE
)
DICT_DECODER = attention(
    "if cache is not None:",
    "    if 'k' in cache:",
    "        k, v = torch.cat([cache['k'], k], 2), torch.cat([cache['v'], v], 2)",
    "    cache['k'], cache['v'] = k, v",
    "new, seen = q.shape[2], k.shape[2]",
    "allowed = torch.ones(new, seen, dtype=torch.bool).tril(seen - new)",
    "out = F.scaled_dot_product_attention(q, k, v, allowed)",
    f"return {JOIN}",
    call="x, cache=None",
)
OWN_CACHE = attention(
    "if use_cache and self.kept:",
    "    k, v = (torch.cat(pair, 2) for pair in zip(self.kept, (k, v)))",
    "if use_cache:",
    "    self.kept = k[:, :, 1 - self.window :], v[:, :, 1 - self.window :]",
    "back = torch.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - torch.arange(k.shape[2])",
    "out = F.scaled_dot_product_attention(q, k, v, (back >= 0) & (back < self.window))",
    f"return {JOIN}",
    call="x, use_cache=False",
    parameters="dim=64, heads=4, window=512",
    init="self.window, self.kept = window, None",
)
STREAMING_CONV = layer(
    """
    x = x.mT
    if state is None:
        state = x.new_zeros(*x.shape[:2], 2)
    padded = torch.cat([state, x], -1)
    return self.conv(padded).mT, padded[..., -2:]
    """,
    "self.conv = nn.Conv1d(dim, dim, 3)",
    "x, state=None",
)
RECURRENCE = layer(
    """
    h = torch.zeros_like(x[:, 0]) if hidden is None else hidden
    outputs = []
    for step in x.unbind(1):
        before = h
        h = (self.fc(step) + 0.7 * h).tanh()
        outputs.append(h)
    return torch.stack(outputs, 1), h
    """,
    "self.fc = nn.Linear(dim, dim)",
    "x, hidden=None",
)
PADDED = attention(
    "scores = q @ k.mT / q.shape[-1] ** 0.5",
    "if padding_mask is not None:",
    "    scores = scores.masked_fill(padding_mask[:, None, None], -1e4)",
    "out = scores.softmax(-1) @ v",
    f"return {JOIN}",
    call="x, padding_mask=None",
)
FOLDED = attention(
    "q, k, v = q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1)",
    "scores = q @ k.mT / q.shape[-1] ** 0.5",
    "if mask is not None:",
    "    scores = scores.masked_fill(~mask.repeat_interleave(self.heads, 0)[:, None], -1e4)",
    "out = (scores.softmax(-1) @ v).unflatten(0, (-1, self.heads))",
    f"return {JOIN}",
    call="x, mask=None",
)
MASKED_CONV = layer(
    """
    keep = 1 if mask is None else mask[..., None].to(x.dtype)
    return x + self.conv((x * keep).mT).mT * keep
    """,
    "self.conv = nn.Conv1d(dim, dim, 3, padding=1)",
    "x, mask=None",
)
POOLING = layer(
    """
    keep = (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
    y = self.fc(x)
    return y.masked_fill(~keep, -1e4).amax(1)
    """,
    "self.fc = nn.Linear(dim, dim)",
    "x, lengths",
)
CAUSAL = attention(
    "scores = q @ k.mT / q.shape[-1] ** 0.5",
    "if self.causal:",
    "    scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -math.inf)",
    "out = scores.softmax(-1) @ v",
    f"return {JOIN}",
    parameters="dim=64, heads=4, causal=False",
    init="self.causal = causal",
)
CAUSAL_AND_PADDED = attention(
    "allowed = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool)",
    "allowed = allowed.tril() if self.causal else allowed",
    "if key_padding_mask is not None:",
    "    allowed = allowed & ~key_padding_mask[:, None, None]",
    "out = F.scaled_dot_product_attention(q, k, v, allowed)",
    f"return {JOIN}",
    call="x, key_padding_mask=None",
    parameters="dim=64, heads=4, causal=True",
    init="self.causal = causal",
)
CAUSAL_BLOCK = layer(
    "y = self.conv(F.pad(x, (2 if self.causal else 1, 0 if self.causal else 1)))\n"
    "return F.layer_norm(y.mT, y.shape[1:2]).mT",
    "self.causal, self.conv = causal, nn.Conv1d(channels, channels, 3)",
    parameters="channels, causal=True",
)
POSITIONS = layer(
    "batch, length, _ = x.shape\nreturn x + self.table[: x.size(1)]",
    "self.table = nn.Parameter(torch.randn(512, dim))",
)
SINUSOIDS = layer(
    """
    places = torch.arange(x.shape[1], dtype=torch.float32)
    angles = places[:, None] * 100 ** -torch.linspace(0, 1, x.shape[2], dtype=torch.float32)
    return self.fc(x) + angles.sin().to(x.dtype)
    """,
    "self.fc = nn.Linear(dim, dim)",
)
LINEAR = "self.fc = nn.Linear(dim, dim)"
SCALE = "self.scale = nn.Parameter(torch.ones(dim))"

FAULTS = {
    "rotary positions that restart": Fault(
        "CACHE_DISAGREES", ROTARY_DECODER, "rotate(q, seen)", "rotate(q, 0)", "torch.arange"
    ),
    "a cache in the wrong order": Fault(
        "CACHE_DISAGREES", DICT_DECODER, "[cache['v'], v]", "[v, cache['v']]", "scaled_dot"
    ),
    "a mask that only single steps can do without": Fault(
        "CACHE_DISAGREES",
        DICT_DECODER,
        ".tril(seen - new)",
        ".tril(0 if new == seen else seen)",
        "allowed",
    ),
    "a cache inside that is one short of the window": Fault(
        "CACHE_DISAGREES",
        OWN_CACHE,
        "1 - self.window :], v[:, :, 1 -",
        "2 - self.window :], v[:, :, 2 -",
        "*",
    ),
    "a convolution that keeps the wrong frames": Fault(
        "CACHE_DISAGREES", STREAMING_CONV, "padded[..., -2:]", "padded[..., :2]", "self.conv("
    ),
    "a recurrence that returns the state before the last": Fault(
        "CACHE_DISAGREES", RECURRENCE, "outputs, 1), h", "outputs, 1), before", "*"
    ),
    "a mask on the queries": Fault(
        "LEAKS_PADDING", PADDED, "[:, None, None]", "[:, None, :, None]", "softmax"
    ),
    "masking after the softmax": Fault(
        "LEAKS_PADDING",
        PADDED,
        "scores.masked_fill(padding_mask[:, None, None], -1e4)",
        "(scores.softmax(-1) * ~padding_mask[:, None, None]) * 20 - 20",
        "softmax",
    ),
    "a mask that goes to other items' heads": Fault(
        "LEAKS_PADDING",
        FOLDED,
        "repeat_interleave(self.heads, 0)",
        "repeat(self.heads, 1)",
        "softmax",
    ),
    "a convolution before the mask": Fault("LEAKS_PADDING", MASKED_CONV, "(x * keep).mT", "x.mT"),
    "lengths that are off by one": Fault("LEAKS_PADDING", POOLING, "< lengths", "<= lengths", "*"),
    "hidden keys that count in the softmax": Fault(
        "LEAKS_PADDING",
        layer(
            "scores = self.fc(query) @ key.mT / 8\n"
            "return scores.masked_fill(~mask[:, None], -1e4).softmax(-1) @ value",
            LINEAR,
            "query, key, value, mask",
        ),
        "scores.masked_fill(~mask[:, None], -1e4).softmax(-1)",
        "scores.softmax(-1).masked_fill(~mask[:, None], 0)",
    ),
    "causal attention that masks the wrong axis": Fault(
        "LEAKS_PADDING",
        changed(
            PADDED,
            "out = scores",
            "scores = scores - 1e4 * torch.ones_like(scores).triu(1)\n        out = scores",
        ),
        "[:, None, None]",
        "[:, None, :, None]",
        "*",
    ),
    "a causal mask that is off by one, beside a required one": Fault(
        "LOOKS_AHEAD",
        changed(
            changed(CAUSAL, "self, x)", "self, x, mask)"),
            "out = scores",
            "out = scores.masked_fill(~mask, -1e4)",
        ),
        "triu(1)",
        "triu(2)",
        "softmax",
    ),
    "a scale from the batch, with its positions as rows": Fault(
        "DEPENDS_ON_BATCH_SIZE",
        layer("return self.fc(x).flatten(0, 1) / x.shape[1]", LINEAR),
        "shape[1]",
        "shape[0]",
        "*",
    ),
    "a causal mask that is off by one": Fault(
        "LOOKS_AHEAD", CAUSAL, "triu(1)", "triu(2)", "softmax"
    ),
    "a padding mask in place of the causal one": Fault(
        "LOOKS_AHEAD", CAUSAL_AND_PADDED, "allowed & ~key", "~key", "scaled_dot"
    ),
    "a norm over time": Fault(
        "LOOKS_AHEAD", CAUSAL_BLOCK, "F.layer_norm(y.mT, y.shape[1:2]).mT", "F.group_norm(y, 1)"
    ),
    "positions by item": Fault(
        "DEPENDS_ON_BATCH_SIZE", POSITIONS, "[: x.size(1)]", "[: x.size(0), None]", "*"
    ),
    "a scale from the wrong axis": Fault(
        "DEPENDS_ON_BATCH_SIZE",
        layer("return self.fc(x) / x.shape[-1] ** 0.5", LINEAR),
        "shape[-1]",
        "shape[0]",
    ),
    "a squeeze that makes a later line raise": Fault(
        "DEPENDS_ON_BATCH_SIZE",
        layer(
            "pooled = x.mean(1, keepdim=True).squeeze(1)\nreturn self.fc(pooled)[:, None] * x",
            LINEAR,
        ),
        "squeeze(1)",
        "squeeze()",
    ),
    "a derivative with a wrong sign": Fault(
        "WRONG_GRADIENT", function("x.cos()", "-grad * x.sin()"), "-grad", "grad"
    ),
    "a backward pass that forgets the chain rule": Fault(
        "WRONG_GRADIENT", function("x.tanh()", "grad * (1 - x.tanh() ** 2)"), "grad * (", "("
    ),
    "a wrong gradient for a weight": Fault(
        "WRONG_GRADIENT",
        function(
            "x * w",
            "grad * w, (grad * x).flatten(0, -2).sum(0)",
            "return Own.apply(x, self.scale)",
            SCALE,
            "x, w",
        ),
        ".sum(0)",
        ".mean(0)",
    ),
    "a root in the branch that is not taken": Fault(
        "NON_FINITE_GRADIENT",
        layer("return torch.where(x > 0, x.clamp(min=1e-4).sqrt(), 0)"),
        "x.clamp(min=1e-4).sqrt()",
        "x.sqrt()",
    ),
    "an epsilon outside the root": Fault(
        "NON_FINITE_GRADIENT",
        layer("return x / (x.float().square().sum(-1, keepdim=True) + 1e-6).sqrt()"),
        " + 1e-6).sqrt()",
        ").sqrt().add(1e-6)",
    ),
    "a loss at its optimum": Fault(
        "NON_FINITE_GRADIENT",
        layer("return ((x - y).float().square().mean() + 1e-8).sqrt()", call="x, y"),
        " + 1e-8",
        "",
    ),
    "a row that is all padding": Fault(
        "NON_FINITE_GRADIENT",
        changed(PADDED, "scores.softmax(-1)", "scores.softmax(-1).nan_to_num()"),
        "scores.masked_fill(padding_mask[:, None, None], -1e4)",
        "scores + torch.where(padding_mask[:, None, None], -math.inf, 0).to(x.dtype)",
        "softmax",
    ),
    "a constant that float16 doesn't hold": Fault("BREAKS_IN_HALF", PADDED, "-1e4", "-1e9"),
    "positions that are counted in half precision": Fault(
        "BREAKS_IN_HALF", SINUSOIDS, "[1], dtype=torch.float32", "[1], dtype=x.dtype", "sin()"
    ),
    "an epsilon that rounds to zero": Fault(
        "BREAKS_IN_HALF",
        layer("return x / x.norm(dim=-1, keepdim=True).clamp(min=1e-4)"),
        "1e-4",
        "1e-12",
    ),
    "a softplus that is written out": Fault(
        "BREAKS_IN_HALF", layer("return F.softplus(x)"), "F.softplus(x)", "(1 + x.exp()).log()"
    ),
    "layers in a dict": Fault(
        "UNREGISTERED_WEIGHT",
        layer("return self.own['a'](x)", "self.own = nn.ModuleDict({'a': nn.Linear(dim, dim)})"),
        "nn.ModuleDict(",
        "dict(",
    ),
    "a parameter that was scaled": Fault(
        "UNREGISTERED_WEIGHT", layer("return x * self.scale", SCALE), "ones(dim))", "ones(dim)) * 2"
    ),
    "a layer that each call makes anew": Fault(
        "UNREGISTERED_WEIGHT",
        layer("return self.fc(x)", LINEAR),
        "self.fc(x)",
        "nn.Linear(x.shape[-1], 4)(x)",
    ),
}

# They look like faults, and are none.
INNOCENT = {
    "a state that it takes for an interface's sake": layer(
        "return x.cumsum(1), x[:, -1]", call="x, state=None"
    ),
    "a decoder's cache, beside the ids for its encoder": layer(
        "own, other = self.table(decoder_input_ids), self.table(input_ids).mean(1, keepdim=True)\n"
        "total = own.cumsum(1) + (0 if past_key_values is None else past_key_values)\n"
        "return total + other, total[:, -1:]",
        "self.table = nn.Embedding(99, dim)",
        "input_ids, decoder_input_ids, past_key_values=None",
    ),
    "a loss over the batch": layer("return (x - target).abs().mean()", call="x, target"),
    "a contrastive loss": layer(
        "return F.cross_entropy(a.flatten(1) @ b.flatten(1).T / 99, torch.arange(len(a)))",
        call="a, b",
    ),
    "a straight-through function": function("x.round()", "grad"),
    "a clipped straight-through sign": function("x.sign()", "grad * (x.abs() <= 1)"),
    "a clamp that lets the gradient through": function("x.clamp(-1, 1)", "grad"),
    "a surrogate for a spike": function("(x > 0).to(x.dtype)", "grad / (1 + x.abs()) ** 2"),
    "a straight-through sum": layer("return x + (x.round() - x).detach()"),
    "a reversed gradient": function("x.view_as(x)", "-0.3 * grad"),
    "a bidirectional recurrence with a state": layer(
        "return self.rnn(x, state)",
        "self.rnn = nn.GRU(dim, dim, batch_first=True, bidirectional=True)",
        "x, state=None",
    ),
    "torch's recurrence with a state": layer(
        "return self.rnn(x, state)",
        "self.rnn = nn.LSTM(dim, dim, batch_first=True)",
        "x, state=None",
    ),
    "a cache that hooks fill, beside the scores that it returns": layer(
        """
        keys = self.fc(x) if kv_cache is None or self.fc not in list(kv_cache) else kv_cache[self.fc]
        scores = (x @ keys.mT / 8).softmax(-1).tril()
        return scores @ x, scores
        """,
        LINEAR,
        "x, kv_cache=None",
    ),
    "a state of two halves": layer(
        "return self.rnn(x, None if h0 is None or c0 is None else (h0, c0))",
        "self.rnn = nn.LSTM(dim, dim, batch_first=True)",
        "x, h0=None, c0=None",
    ),
    "a flag that asks for states": layer(
        "states = x.cumsum(1)\nreturn states, (states,) if output_hidden_states is not False else ()",
        call="x, output_hidden_states=None",
    ),
    "scores that overflow float16": layer("return (x @ x.mT).softmax(-1) @ x"),
    "a gated product": layer("a, b = self.fc(x).chunk(2, -1)\nreturn F.silu(a) * b", LINEAR),
    "a decoder whose caller brings the causal mask": attention(
        "if past is not None:",
        "    k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)",
        "scores = q @ k.mT / 4",
        "out = (scores if mask is None else scores + mask).softmax(-1) @ v",
        f"return {JOIN}, (k, v)",
        call="x, mask=None, past=None",
    ),
    "attention that takes an offset and has no cache": attention(
        "out = F.scaled_dot_product_attention(rotate(q, offset), k, v, is_causal=True)",
        f"return {JOIN}",
        call="x, offset=0",
    )
    + ROTATE,
    "a mask for the context": layer(
        """
        scores = self.fc(x) @ context.mT / 8
        if mask is not None:
            scores = scores.masked_fill(~mask[:, None], -1e4)
        return scores.softmax(-1) @ context + x.mean(1, keepdim=True)
        """,
        LINEAR,
        "x, context, mask=None",
    ),
    "one mask for attention and one for the convolution": layer(
        """
        y = self.attend(x, x, x, key_padding_mask=padding_mask)[0]
        y = y if conv_mask is None else y * conv_mask[..., None]
        return self.conv(y.mT).mT
        """,
        "self.attend = nn.MultiheadAttention(dim, heads, batch_first=True)\n"
        "self.conv = nn.Conv1d(dim, dim, 3, padding=1)",
        "x, padding_mask=None, conv_mask=None",
        "dim, heads",
    ),
    "a cell that takes one step": layer(
        "h = (self.fc(x) + (0 if state is None else state)).tanh()\nreturn h, h",
        LINEAR,
        "x, state=None",
    ),
    "attention to an encoder, with a cache of its keys": layer(
        """
        keys = self.fc(memory) if past is None else past
        return (x @ keys.mT / 8).softmax(-1) @ keys, keys
        """,
        LINEAR,
        "x, memory, past=None",
    ),
    "a mask of ones that is subtracted from one": layer(
        """
        scores = self.fc(x) @ x.mT / 8
        return (scores if mask is None else scores + (1.0 - mask[:, None]) * -6e4).softmax(-1) @ x
        """,
        LINEAR,
        "x, mask=None",
    ),
    "a mask that only turns causality on": attention(
        "out = F.scaled_dot_product_attention(q, k, v, is_causal=mask is not None)",
        f"return {JOIN}, None",
        call="x, mask=None, kv_cache=None",
    ),
    "one mask of pairs for all items": attention(
        "out = (q @ k.mT / 4).masked_fill(mask[None, None], -1e4).softmax(-1) @ v",
        f"return {JOIN}",
        call="x, mask",
    ),
    "an output in float16": layer("return self.fc(x).half()", LINEAR),
    "frequencies that NumPy draws": layer(
        "return (torch.arange(x.shape[1])[:, None] * torch.tensor(self.f)).sin().to(x) + x",
        "import numpy\nself.f = numpy.random.rand(dim)",
    ),
    "a frozen layer in a list": layer(
        "return self.frozen[0](x.float())",
        "self.frozen = [nn.Linear(dim, dim).requires_grad_(False)]",
    ),
    "a state that asks for its gradient": layer("return x + torch.zeros(1, requires_grad=True)"),
    "a hint that goes with a mask": code(
        """
        class Layer(nn.Module):
            def __init__(self, dim, heads):
                super().__init__()
                self.attend = nn.MultiheadAttention(dim, heads, batch_first=True)
            def forward(self, x, attn_mask=None, is_causal=False):
                return self.attend(x, x, x, attn_mask=attn_mask, is_causal=is_causal)[0]
        """
    ),
}
