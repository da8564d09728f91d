"""For each kind of change that the gate must catch: good code, a fault, and a harmless rewrite."""

from typing import NamedTuple

from attention import PACKED, changed
from harness import code, layer


class Kind(NamedTuple):
    aspect: str
    good: str
    bad: str
    same: str


def kind(aspect, good, fault, rewrite):
    """The last two are pairs of old and new text."""
    return Kind(aspect, good, changed(good, *fault), changed(good, *rewrite))


def with_method(source, method):
    return source + "".join(f"    {line}\n" for line in method.splitlines())


LINEAR = "self.fc = nn.Linear(dim, dim)"
TWO_LINEARS = layer(
    "return self.down(self.up(x).tanh())",
    "self.up = nn.Linear(dim, dim)\nself.down = nn.Linear(dim, dim)",
)
SPELLED_OUT = ("self.up(x).tanh()", "torch.tanh(self.up(x))")
BY_EINSUM = ("q @ k.mT", "torch.einsum('bhid,bhjd->bhij', q, k)")
CACHED = layer(
    """
    keys = self.fc(x)
    if cache is not None:
        keys = torch.cat([cache, keys], 1)
    return (x @ keys.mT).softmax(-1) @ keys * keys[:, :1], keys
    """,
    LINEAR,
    call="x, cache=None",
)
SQUARE = code("""
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, gradient):
            return 2 * gradient * ctx.saved_tensors[0]
""") + layer("return Square.apply(self.fc(x))", LINEAR)
SETTINGS = "class LayerConfig:\n    hidden_size: int = 64\n    gain: float = 0.5\n" + layer(
    "return self.fc(x) * self.gain",
    "self.fc, self.gain = nn.Linear(config.hidden_size, 4), config.gain",
    parameters="config: LayerConfig",
)
CONVERTING = with_method(
    TWO_LINEARS.replace("self.up", "self.first"),
    """def _load_from_state_dict(self, state, prefix, *rest):
    for name in [name for name in state if name.startswith(prefix + "up.")]:
        state[name.replace("up.", "first.")] = state.pop(name)
    super()._load_from_state_dict(state, prefix, *rest)""",
)
UNLOADABLE = with_method(
    TWO_LINEARS,
    """def _load_from_state_dict(self, state, prefix, *rest):
    state[prefix + "up.scale"] = torch.ones(1)
    super()._load_from_state_dict(state, prefix, *rest)""",
)
CENTRED = with_method(
    layer("return x * (1 + self.gain)", "self.gain = nn.Parameter(torch.zeros(dim))"),
    """def _load_from_state_dict(self, state, prefix, *rest):
    state[prefix + "gain"] = state[prefix + "gain"] - 1
    super()._load_from_state_dict(state, prefix, *rest)""",
)

BOXED = code("""
    class Box:
        def __init__(self, values):
            self.values = values
""") + layer("return x, Box(self.fc(x).tanh())", LINEAR)
RENAMING = with_method(
    TWO_LINEARS,
    """def _load_from_state_dict(self, state, prefix, metadata, *rest):
    if metadata.get("version") is None:
        for old, new in (("first", "up"), ("second", "down")):
            if f"{prefix}{old}.weight" in state:
                state[f"{prefix}{new}.weight"] = state.pop(f"{prefix}{old}.weight")
    super()._load_from_state_dict(state, prefix, metadata, *rest)""",
)

KINDS = {
    "array_in_an_object": kind(
        "output", BOXED, ("tanh", "sin"), ("self.fc(x).tanh()", "torch.tanh(self.fc(x))")
    ),
    "loss_in_an_attribute": kind(
        "training",
        layer(
            """
            if self.training:
                loss = x.square().mean()
                if self.with_z:
                    loss = loss + self.fc(x).logsumexp(-1).sum()
                self.aux_loss = loss
            return x
            """,
            f"{LINEAR}\nself.aux_loss, self.with_z = None, with_z",
            parameters="dim, with_z=False",
        ),
        ("sum()", "mean()"),
        ("square()", "pow(2)"),
    ),
    "hook_that_loses_its_prefix": kind(
        "output",
        with_method(
            TWO_LINEARS,
            """def _load_from_state_dict(self, state, prefix, *rest):
    for key in [key for key in state if key.startswith(prefix + "first.")]:
        state[key.replace("first.", "up.")] = state.pop(key)
    super()._load_from_state_dict(state, prefix, *rest)""",
        ),
        ('prefix + "first."', '"first."'),
        ("    super()._load", '    state.pop(prefix + "mask", None)\n        super()._load'),
    ),
    "hook_for_older_checkpoints": kind(
        "output",
        RENAMING,
        ('"up"), ("second", "down"', '"down"), ("second", "up"'),
        ('metadata.get("version") is None', '"version" not in metadata'),
    ),
    "tiny_values": kind(
        "output", layer("return x.tanh() * 1e-9"), ("tanh", "sin"), ("* 1e-9", "/ 1e9")
    ),
    "batch_of_one": kind(
        "output",
        layer("return self.fc(x).squeeze(-1)", "self.fc = nn.Linear(dim, 1)"),
        ("squeeze(-1)", "squeeze()"),
        (".squeeze(-1)", "[..., 0]"),
    ),
    "batch_and_heads": kind(
        "output",
        layer(
            "b, n, d = x.shape\nreturn self.fc(x).view(b, n, self.heads, -1) / (b * self.heads)",
            f"self.heads = heads\n{LINEAR}",
            parameters="dim, heads",
        ),
        ("b * self", "b + self"),
        ("(b * self.heads)", "b / self.heads"),
    ),
    "odd_sizes": kind(
        "output",
        layer("b, n, d = x.shape\nreturn self.fc(x)[:, : (n + 1) // 2]", LINEAR),
        ("(n + 1)", "n"),
        ("(n + 1) // 2", "n - n // 2"),
    ),
    "not_square": kind(
        "output",
        layer(
            "b, c, h, w = x.shape\nreturn self.conv(x).sum(2) / h",
            "self.conv = nn.Conv2d(channels, channels, 1)",
            parameters="channels",
        ),
        ("/ h", "/ w"),
        ("sum(2) / h", "mean(2)"),
    ),
    "strided_input": kind(
        "output",
        layer("b, n, d = x.shape\nreturn self.fc(x.reshape(b * n, d))", LINEAR),
        ("reshape", "view"),
        ("reshape(b * n, d)", "flatten(0, 1)"),
    ),
    "past_a_block": kind(
        "output",
        layer(
            "b, n, d = x.shape\nreturn sum(part.sum(1) for part in self.fc(x).split(512, 1))",
            LINEAR,
        ),
        ("split(512, 1)", "split(512, 1)[:1]"),
        ("sum(part.sum(1) for part in self.fc(x).split(512, 1))", "self.fc(x).sum(1)"),
    ),
    "singled_out_label": kind(
        "output",
        code("""
            def Layer(logits: torch.Tensor, target):
                kept = target != -100
                losses = -logits.log_softmax(-1).gather(-1, (target * kept)[..., None])[..., 0] * kept
                return losses.sum() / kept.sum()
        """),
        ("kept.sum()", "kept.numel()"),
        ("losses.sum() / kept.sum()", "losses[kept].mean()"),
    ),
    "mask": kind("output", PACKED, ("~mask", "mask"), BY_EINSUM),
    "raises_on_a_mask": kind("output", PACKED, ("masked_fill", "mask_fill"), BY_EINSUM),
    "option_that_is_off": kind(
        "output",
        layer(
            "y = self.fc(x)\nif self.residual:\n    y = y + x\nreturn y",
            f"self.residual = residual\n{LINEAR}",
            parameters="dim, residual=False",
        ),
        ("y + x", "y - x"),
        ("y + x", "x + y"),
    ),
    "write_to_a_view_of_a_weight": kind(
        "output",
        layer(
            "gain = self.gain.view(1, -1)\nreturn x.mul_(gain) if self.inplace else x * gain",
            "self.inplace, self.gain = inplace, nn.Parameter(torch.ones(dim))",
            parameters="dim, inplace=False",
        ),
        ("x.mul_", "gain.mul_"),
        ("x * gain", "gain * x"),
    ),
    "number_for_a_pair": kind(
        "output",
        layer(
            "return x * self.scales[0] + self.scales[1]",
            "self.scales = nn.modules.utils._pair(scales)",
            parameters="scales: int | tuple[int, int] = (2, 3)",
        ),
        ("nn.modules.utils._pair(scales)", "scales"),
        ("self.scales[1]", "self.scales[-1]"),
    ),
    "other_method": kind(
        "output",
        with_method(
            layer("return x * self.gain", "self.gain = nn.Parameter(torch.ones(dim))"),
            "def inverse(self, x):\n    return x / self.gain",
        ),
        ("x / self.gain", "self.gain / x"),
        ("x / self.gain", "x * self.gain.reciprocal()"),
    ),
    "layer_that_a_method_returns": kind(
        "output",
        with_method(
            layer("return 2 * self.fc(x)", LINEAR),
            """def fuse(self):
    fused = nn.Linear(self.fc.in_features, self.fc.out_features)
    fused.load_state_dict({name: 2 * value for name, value in self.fc.state_dict().items()})
    return fused""",
        ),
        ("2 * value", "3 * value"),
        ("2 * value", "value + value"),
    ),
    "option_that_only_a_method_reads": kind(
        "output",
        with_method(
            layer(
                "return self.conv(x.mT)",
                "self.conv = nn.Conv1d(dim, dim, 3, stride)",
                parameters="dim, stride=1",
            ),
            """def fuse(self):
    fused = nn.Conv1d(self.conv.in_channels, self.conv.out_channels, 3, self.conv.stride)
    fused.load_state_dict(self.conv.state_dict())
    return nn.Sequential(Swap(), fused)""",
        )
        + "class Swap(nn.Module):\n    def forward(self, x):\n        return x.mT\n",
        (", self.conv.stride)", ")"),
        (", self.conv.stride)", ", stride=self.conv.stride)"),
    ),
    "array_for_a_list": kind(
        "output",
        layer(
            "parts = [xs] if isinstance(xs, torch.Tensor) else xs\nreturn torch.stack(parts).sum(0)",
            call="xs: list[torch.Tensor]",
        ),
        ("stack(parts)", "stack(xs)"),
        (".sum(0)", ".sum(dim=0)"),
    ),
    "targets_of_a_detector": kind(
        "output",
        layer(
            """
            if targets is None:
                return self.fc(x)
            boxes = torch.stack([target["boxes"] for target in targets])
            return self.fc(x) * (boxes[..., 2:] - boxes[..., :2]).mean()
            """,
            LINEAR,
            call="x, targets: list[dict[str, torch.Tensor]] | None = None",
        ),
        ("2:] - boxes", "2:] + boxes"),
        (").mean()", ").flatten().mean()"),
    ),
    "narrower_output": kind(
        "checkpoint",
        layer(
            "return self.fc(x)",
            "self.fc = nn.Linear(dim, out_dim) if out_dim != dim else nn.Identity()",
            parameters="dim, out_dim",
        ),
        ("out_dim != dim", "out_dim > dim"),
        ("out_dim != dim", "not out_dim == dim"),
    ),
    "value_that_only_another_block_reads": kind(
        "checkpoint",
        layer("return self.block(x)", "self.block = block(dim, 3 * dim)", parameters="dim, block")
        + code("""
            class PlainBlock(nn.Linear):
                def __init__(self, dim, inner):
                    super().__init__(dim, dim)
                def forward(self, x):
                    return super().forward(x)
            class WideBlock(nn.Sequential):
                def __init__(self, dim, inner):
                    super().__init__(nn.Linear(dim, inner), nn.Linear(inner, dim))
                def forward(self, x):
                    return super().forward(x)
            """),
        ("3 * dim", "4 * dim"),
        ("3 * dim", "dim * 3"),
    ),
    "exactly_one_window": kind(
        "output",
        layer(
            """
            b, n, d = x.shape
            if n == self.window_size:
                return self.fc(x).cumsum(1)
            return torch.cat([part.cumsum(1) for part in self.fc(x).split(self.window_size, 1)], 1)
            """,
            f"self.window_size = 13\n{LINEAR}",
        ),
        ("self.fc(x).cumsum(1)", "self.fc(x).cumsum(2)"),
        ("self.fc(x).cumsum(1)", "self.fc(x).cumsum(-2)"),
    ),
    "cache": kind(
        "output", CACHED, ("[cache, keys]", "[keys, cache]"), ("torch.cat", "torch.concat")
    ),
    "second_call": kind(
        "output",
        layer(
            """
            b, n, d = x.shape
            if self.steps is None or len(self.steps) < n:
                self.steps = torch.arange(n)[:, None] / 8
            return self.fc(x) + self.steps[:n]
            """,
            f"self.steps = None\n{LINEAR}",
        ),
        ("steps[:n]", "steps[-n:]"),
        ("self.fc(x) + self.steps[:n]", "self.steps[:n] + self.fc(x)"),
    ),
    "dropout_rate": kind(
        "training",
        layer(
            "return F.dropout(self.fc(x), self.dropout, self.training)",
            f"self.dropout = dropout\n{LINEAR}",
            parameters="dim, dropout=0.0",
        ),
        ("self.dropout, self.training", "self.dropout / 2, self.training"),
        ("self.dropout, self.training", "p=self.dropout, training=self.training"),
    ),
    "random_draws": kind(
        "training",
        layer(
            """
            if not self.training:
                return x
            kept = torch.rand_like(x) >= self.dropout
            return x * kept / (1 - self.dropout)
            """,
            "self.dropout = dropout",
            parameters="dropout=0.1",
        ),
        ("rand_like", "randn_like"),
        (
            "torch.rand_like(x) >= self.dropout",
            "torch.rand_like(x.mT.contiguous()).mT >= self.dropout",
        ),
    ),
    "faint_branch_that_drops_items": kind(
        "training",
        layer(
            """
            b, n, d = x.shape
            x = x + self.drop(self.fc(x))
            return x + self.drop_again(1e-5 * self.fc(x))
            """,
            f"""{LINEAR}
self.drop = lambda y: y * F.dropout(y.new_ones(len(y), 1, 1), drop_path, self.training)
self.drop_again = self.drop if drop_path > 0 else nn.Identity()""",
            parameters="dim, drop_path=0.0",
        ),
        ("drop_path > 0", "drop_path < 0"),
        ("drop_path > 0", "0 < drop_path"),
    ),
    "rate_that_needs_another_option": kind(
        "training",
        layer(
            """
            if not self.training or self.p == 0:
                return x
            if self.block_size % 2 == 0:
                raise ValueError("block size must be odd")
            return F.dropout(x, self.p) / (1 + self.eps)
            """,
            "self.p, self.block_size, self.eps = p, block_size, eps",
            parameters="p=0.0, block_size=4, eps=1e-6",
        ),
        ("block_size, eps\n", "block_size, p\n"),
        ("1 + self.eps", "self.eps + 1"),
    ),
    "running_mean": kind(
        "training",
        layer(
            """
            if self.training:
                self.mean.lerp_(x.detach().flatten(0, -2).mean(0), 0.1)
            return x.tanh()
            """,
            "self.register_buffer('mean', torch.zeros(dim))",
        ),
        ("0.1", "0.9"),
        ("flatten(0, -2)", "reshape(-1, x.size(-1))"),
    ),
    "detach": kind("gradient", TWO_LINEARS, (".tanh()", ".tanh().detach()"), SPELLED_OUT),
    "custom_backward": kind(
        "gradient", SQUARE, ("2 * gradient", "gradient"), ("2 * gradient", "(gradient + gradient)")
    ),
    "nan_gradient": kind(
        "gradient",
        layer("return x.norm(dim=-1)"),
        ("norm(dim=-1)", "square().sum(-1).sqrt()"),
        ("x.norm(dim=-1)", "torch.linalg.vector_norm(x, dim=-1)"),
    ),
    "overflow_in_half": kind(
        "precision",
        layer(
            "wide = x.float()\nreturn (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)"
        ),
        ("x.float()", "x"),
        ("wide.square()", "(wide * wide)"),
    ),
    "late_positions": kind(
        "precision",
        layer(
            """
            b, n, d = x.shape
            angles = torch.arange(n, dtype=torch.float32)[:, None]
            return x * angles.cos().to(x.dtype)
            """
        ),
        ("dtype=torch.float32", "dtype=x.dtype"),
        ("angles.cos()", "torch.cos(angles)"),
    ),
    "renamed_weight": Kind(
        "checkpoint", TWO_LINEARS, TWO_LINEARS.replace("self.up", "self.first"), CONVERTING
    ),
    "load_hook_that_breaks_loading": Kind(
        "checkpoint", TWO_LINEARS, UNLOADABLE, changed(UNLOADABLE, "state[", "_ = {}; _[")
    ),
    "class_that_never_loaded": kind("output", UNLOADABLE, ("tanh", "sin"), SPELLED_OUT),
    "weights_trade_roles": kind(
        "checkpoint", TWO_LINEARS, ("self.down(self.up(", "self.up(self.down("), SPELLED_OUT
    ),
    "initial_constant": kind(
        "initialisation",
        layer("return x * self.gain", "self.gain = nn.Parameter(torch.ones(dim))"),
        ("ones(dim)", "full((dim,), 0.1)"),
        ("ones(dim)", "full((dim,), 1.0)"),
    ),
    "initial_spread": kind(
        "initialisation",
        layer("return x @ self.w", "self.w = nn.Parameter(torch.randn(dim, dim) * 0.02)"),
        ("0.02", "0.03"),
        ("torch.randn(dim, dim) * 0.02", "torch.randn(dim * dim + 1)[1:].view(dim, dim) / 50"),
    ),
    "initial_orthogonality": kind(
        "initialisation",
        layer(
            "return x @ self.w", "self.w = nn.Parameter(nn.init.orthogonal_(torch.empty(dim, dim)))"
        ),
        ("nn.init.orthogonal_(torch.empty(dim, dim))", "torch.randn(dim, dim) / dim**0.5"),
        ("torch.empty(dim, dim))", "torch.empty(dim, dim)).T.contiguous()"),
    ),
    "initial_values_behind_a_load_hook": Kind(
        "initialisation",
        TWO_LINEARS,
        changed(CONVERTING, "self.down =", "nn.init.zeros_(self.first.bias); self.down ="),
        CONVERTING,
    ),
    "initial_values_that_a_load_hook_shifts": Kind(
        "initialisation",
        layer("return x * self.gain", "self.gain = nn.Parameter(torch.ones(dim))"),
        changed(CENTRED, "zeros", "ones"),
        CENTRED,
    ),
    "random_draws_of_a_distribution": kind(
        "output",
        layer("return x + (self.fc(x) / 2).exp() * torch.randn_like(x)", LINEAR),
        ("/ 2", "/ 1"),
        (
            "x + (self.fc(x) / 2).exp() * torch.randn_like(x)",
            "torch.distributions.Normal(x, (self.fc(x) / 2).exp()).rsample()",
        ),
    ),
    "order_of_arguments": kind(
        "defaults",
        layer("return self.fc(x) - y * gain", LINEAR, call="x, y, gain=1.5"),
        ("x, y, gain", "y, x, gain"),
        ("x, y, gain", "x, y, verbose=False, gain"),
    ),
    "choice_in_a_loop": kind(
        "output",
        layer(
            "for step in self.steps:\n    x = x.tanh() if step == 'T' else x + 1\nreturn x",
            "self.steps = list(plan * 2)",
            parameters="plan='C'",
        ),
        ("tanh", "sin"),
        ("x.tanh()", "torch.tanh(x)"),
    ),
    "order_of_keywords": kind(
        "output",
        layer("return self.fc(x) * gate + shift", LINEAR, call="x, *, gate, shift"),
        ("gate + shift", "shift + gate"),
        ("gate, shift", "shift, gate"),
    ),
    "default": kind(
        "defaults",
        layer(
            "return self.fc(x) + self.shift",
            f"self.shift = shift\n{LINEAR}",
            parameters="dim=512, shift=0.0",
        ),
        ("512", "768"),
        ("0.0", "False"),
    ),
    "config_default": kind("defaults", SETTINGS, ("= 64", "= 96"), ("= 0.5", "= 5e-1")),
    "finding": kind("findings", layer("return x * 2"), ("x * 2", "x.mul_(2)"), ("x * 2", "x + x")),
}


def files(version):
    """A file for each kind, with its `good`, `bad` or `same` code."""
    return {f"{name}.py": getattr(one, version) for name, one in KINDS.items()}
