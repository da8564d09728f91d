"""Triton kernels, each beside the plain layer that it replaces."""

import textwrap

from harness import code, layer

TRITON = "import triton\nimport triton.language as tl\n"


def kernel(text):
    return TRITON + code(text)


PLAIN_NORM = layer(
    "wide = x.float()\n"
    "return (wide * (wide.square().mean(-1, keepdim=True) + self.eps).rsqrt()).to(x.dtype) * self.weight",
    "self.weight, self.eps = nn.Parameter(torch.ones(dim)), eps",
    parameters="dim, eps=1e-6",
)
# It loops over blocks, and has no backward pass.
NORM = kernel(
    """
    @triton.jit
    def norm(x_at, gain_at, y_at, width, eps, BLOCK: tl.constexpr):
        row = tl.program_id(0) * width
        squares = tl.zeros([BLOCK], tl.float32)
        for start in range(0, width, BLOCK):
            at = start + tl.arange(0, BLOCK)
            x = tl.load(x_at + row + at, mask=at < width, other=0.0).to(tl.float32)
            squares += x * x
        scale = tl.rsqrt(squares.sum(0) / width + eps)
        for start in tl.range(0, width, BLOCK):
            at = start + tl.arange(0, BLOCK)
            x = tl.load(x_at + row + at, mask=at < width).to(tl.float32)
            tl.store(y_at + row + at, x * scale * tl.load(gain_at + at, mask=at < width), mask=at < width)

    class Layer(nn.Module):
        def __init__(self, dim, eps=1e-6):
            super().__init__()
            self.weight, self.eps = nn.Parameter(torch.ones(dim)), eps

        def forward(self, x):
            assert x.is_cuda
            x = x.contiguous()
            y = torch.empty_like(x)
            norm[(x.numel() // x.size(-1),)](x, self.weight, y, x.size(-1), self.eps, BLOCK=256)
            return y
    """
)
# As torch.compile wants it, and with a limit that a row of float64 would exceed.
NORM_AS_OPERATOR = NORM[: NORM.index("class Layer")] + textwrap.dedent(
    """
    @torch.library.custom_op("fused::norm", mutates_args=["y"], device_types="cuda")
    def fused(x: torch.Tensor, gain: torch.Tensor, y: torch.Tensor, eps: float) -> None:
        assert x.size(-1) * x.element_size() <= 36000
        norm[(x.numel() // x.size(-1),)](x, gain, y, x.size(-1), eps, BLOCK=4096)

    class Layer(nn.Module):
        def __init__(self, dim, eps=1e-6):
            super().__init__()
            self.weight, self.eps = nn.Parameter(torch.ones(dim)), eps

        def forward(self, x):
            y = x.new_empty(x.shape)
            torch.ops.fused.norm(x.contiguous(), self.weight, y, self.eps)
            return y
    """
)

PLAIN_GELU = layer("return F.gelu(x, approximate='tanh')", parameters="")
# Its constants have the digits of a float32, and it has a backward kernel.
GELU = kernel(
    """
    from triton.language.extra.libdevice import tanh

    @triton.jit
    def inner(x):
        return tanh(0.7978846 * (x + 0.044715 * x * x * x))

    @triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 512})], key=["count"])
    @triton.jit
    def gelu(x_at, y_at, count, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_at + at, mask=at < count).to(tl.float32)
        tl.store(y_at + at, 0.5 * x * (1 + inner(x)), mask=at < count)

    @triton.jit
    def slope(x_at, dy_at, dx_at, size, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_at + at, mask=at < size).to(tl.float32)
        t = inner(x)
        dx = 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * 0.7978846 * (1 + 3 * 0.044715 * x * x)
        tl.store(dx_at + at, dx * tl.load(dy_at + at, mask=at < size), mask=at < size)

    class Gelu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            x = x.contiguous()
            ctx.save_for_backward(x)
            y = torch.empty_like(x)
            gelu[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel())
            return y

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            dx = torch.empty_like(x)
            slope[(triton.cdiv(x.numel(), 256),)](x, dy.contiguous(), dx, x.numel(), BLOCK=256)
            return dx

    class Layer(nn.Module):
        def forward(self, x):
            return Gelu.apply(x) if x.device.type == "cuda" else F.gelu(x, approximate="tanh")
    """
)

PLAIN_LINEAR = layer("return self.fc(x)", "self.fc = nn.Linear(dim, 2 * dim)")
# Its weights have other names, and its matrix is transposed.
LINEAR = kernel(
    """
    @triton.jit
    def product(x_at, w_at, b_at, y_at, M, N, K, BLOCK: tl.constexpr):
        row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
        xs = tl.make_block_ptr(x_at, (M, K), (K, 1), (row, 0), (BLOCK, BLOCK), (1, 0))
        ws = tl.make_block_ptr(w_at, (K, N), (N, 1), (0, column), (BLOCK, BLOCK), (1, 0))
        total = tl.zeros((BLOCK, BLOCK), tl.float32)
        for _ in range(tl.cdiv(K, BLOCK)):
            x = tl.load(xs, boundary_check=(0, 1), padding_option="zero")
            total = tl.dot(x, tl.load(ws, boundary_check=(0, 1), padding_option="zero"), total)
            xs, ws = tl.advance(xs, (0, BLOCK)), tl.advance(ws, (BLOCK, 0))
        m, n = row + tl.arange(0, BLOCK)[:, None], column + tl.arange(0, BLOCK)[None, :]
        tl.store(y_at + m * N + n, total + tl.load(b_at + n, mask=n < N), mask=m < M and n < N)

    class Layer(nn.Module):
        def __init__(self, dim):
            super().__init__()
            self.shift, self.matrix = nn.Parameter(torch.zeros(2 * dim)), nn.Parameter(torch.randn(dim, 2 * dim))

        def forward(self, x):
            (K, N), rows = self.matrix.shape, x.reshape(-1, self.matrix.size(0)).contiguous()
            y = x.new_empty(len(rows), N)
            product[triton.cdiv(len(rows), 32), triton.cdiv(N, 32)](rows, self.matrix, self.shift, y, len(rows), N, K, 32)
            return y.view(*x.shape[:-1], N)
    """
)

PLAIN_PRODUCT = code("def Layer(a, b):\n    return a * b")
PRODUCT = kernel(
    """
    @triton.jit
    def times(a_at, b_at, y_at, count):
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(y_at + at, tl.load(a_at + at, at < count) * tl.load(b_at + at, at < count), at < count)

    def Layer(a, b):
        if b.numel() > a.numel():
            b = b.flatten()[: a.numel()]
        y = a.new_empty(a.shape)
        times[(triton.cdiv(a.numel(), 64),)](a.contiguous(), b.contiguous(), y, a.numel())
        return y
    """
)

PLAIN_MATMUL = code("def Layer(a, b):\n    return a @ b")
# Its arguments have other names, so the two sides have a fit each.
MATMUL = kernel(
    """
    @triton.jit
    def matmul(a_at, b_at, y_at, M, N, K):
        m, n = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
        total = tl.zeros((32, 32), tl.float32)
        for start in range(0, K, 32):
            k = start + tl.arange(0, 32)
            a = tl.load(a_at + m[:, None] * K + k, (m[:, None] < M) & (k < K), 0.0)
            total += tl.dot(a, tl.load(b_at + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0))
        tl.store(y_at + m[:, None] * N + n, total, (m[:, None] < M) & (n < N))

    def Layer(lhs, rhs):
        (M, K), (rows, N) = lhs.shape, rhs.shape
        assert K == rows
        y = lhs.new_empty(M, N)
        matmul[triton.cdiv(M, 32), triton.cdiv(N, 32)](lhs.contiguous(), rhs.contiguous(), y, M, N, K)
        return y
    """
)

PLAIN_SHARES = code("def Layer(x):\n    return x.square() / x.square().sum(-1, keepdim=True)")
# Each block of a row reads the row's total while others still add to it.
RACING_SHARES = kernel(
    """
    @triton.jit
    def shares(x_at, totals_at, y_at, width):
        row, column = tl.program_id(0), tl.program_id(1) * 64 + tl.arange(0, 64)
        x = tl.load(x_at + row * width + column, column < width, 0.0).to(tl.float32)
        tl.atomic_add(totals_at + row, tl.sum(x * x))
        tl.store(y_at + row * width + column, x * x / tl.load(totals_at + row), column < width)

    def Layer(x):
        totals, y = torch.zeros(x.numel() // x.size(-1)), x.new_empty(x.shape)
        shares[len(totals), triton.cdiv(x.size(-1), 64)](x.contiguous(), totals, y, x.size(-1))
        return y
    """
)

PLAIN_DROPOUT = layer(
    "return F.dropout(x, self.p, self.training)", "self.p = p", parameters="p=0.25"
)
DROPOUT = kernel(
    """
    @triton.jit
    def drop(x_at, y_at, count, p, seed):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        x = tl.load(x_at + at, at < count)
        tl.store(y_at + at, tl.where(tl.rand(seed, at) > p, x / (1 - p), 0.0), at < count)

    class Layer(nn.Module):
        def __init__(self, p=0.25):
            super().__init__()
            self.p = p

        def forward(self, x):
            if not self.training:
                return x
            y, seed = x.new_empty(x.shape), int(torch.randint(2**30, ()))
            drop[(triton.cdiv(x.numel(), 1024),)](x.contiguous(), y, x.numel(), self.p, seed)
            return y
    """
)


def on_rows(body, plain):
    """A kernel that has each row's 8 values in `x`, and the function that it should equal."""
    launch = kernel(
        f"""
        from triton.language.extra import libdevice

        @triton.jit
        def linear(a1, b1, a2, b2):
            return a1 * a2, b1 * a2 + b2

        @triton.jit
        def rows(x_at, y_at):
            i = tl.arange(0, 8)
            at = tl.program_id(0) * 8 + i
            x = tl.load(x_at + at)
            {body}

        def Layer(x):
            assert x.size(-1) == 8
            y = torch.zeros(x.shape, dtype=x.dtype)
            rows[(x.numel() // 8,)](x.contiguous(), y)
            return y
        """
    )
    return launch, code(f"def Layer(x):\n    assert x.size(-1) == 8\n    return {plain}")


def stored(expression, plain):
    return on_rows(f"tl.store(y_at + at, {expression})", plain)


# Each pair gives the same values.
LANGUAGE = {
    "softmax": stored("tl.softmax(x)", "x.softmax(-1)"),
    "argmax": stored("x * 0 + tl.argmax(x, 0)", "x * 0 + x.argmax(-1, keepdim=True)"),
    "cumsum": stored("tl.cumsum(x, 0, reverse=True)", "x.flip(-1).cumsum(-1).flip(-1)"),
    "scan": stored(
        "tl.associative_scan((x * 0 + 0.5, x), 0, linear)[1]",
        "x @ (0.5 ** (torch.arange(8) - torch.arange(8)[:, None])).triu()",
    ),
    "sort": stored("tl.sort(x)", "x.sort().values"),
    "masks": stored(
        "tl.where(x > 0 and not i > 5 or i == 7, x, 0)",
        "x * ((x > 0) & (torch.arange(8) < 6) | (torch.arange(8) == 7))",
    ),
    "builtins": stored(
        "max(x, 0.5) + min(i, 3) + -i // 3", "x.clamp(0.5) + torch.tensor([0, 1, 2, 2, 2, 2, 1, 1])"
    ),
    "libdevice": stored("libdevice.log1p(libdevice.pow(x, 2))", "(x * x).log1p()"),
    "pairs": on_rows(
        "a, b = x.reshape(4, 2).split(); tl.store(y_at + at, tl.join(b, -a).reshape(8))",
        "torch.stack([x[..., 1::2], -x[..., ::2]], -1).flatten(-2)",
    ),
    "atomics": on_rows(
        "tl.atomic_add(y_at + at // 4 * 4, x); tl.atomic_max(y_at + at // 4 * 4 + 1, x)",
        "F.pad(torch.stack([(q := x.unflatten(-1, (2, 4))).sum(-1), q.amax(-1).relu()], -1), (0, 2)).flatten(-2)",
    ),
}
ASSEMBLY = stored(
    "tl.inline_asm_elementwise('tanh.approx.f32 $0, $1;', '=r,r', [x], tl.float32, True, 1)", "x"
)[0]
