"""The pinned cases of the PyTorch mode: PyTorch's own operators, forward and backward."""

import samebits.torch
import torch
import torch.nn.functional as F
from pins import digest_of, numbers

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.half, "f64": torch.double}
ROWS, IMAGE, HEADS = (7, 150), (2, 6, 9, 11), (2, 4, 70, 24)
TARGETS = torch.tensor([3, 149, 0, -100, 77, 3, 20])
IDS = torch.tensor([[1, 5, 1], [0, 6, 1]])
SEEN = torch.arange(70) >= torch.tensor([0, 5])[:, None, None, None]
attend = F.scaled_dot_product_attention


def batch_norm(x, weight, bias):
    mean, variance = torch.zeros_like(bias).detach(), torch.ones_like(bias).detach()
    return F.batch_norm(x, mean, variance, weight, bias, training=True), mean, variance


def frozen_batch_norm(x, weight, bias):
    return F.batch_norm(x, weight.detach(), bias.detach().abs(), weight, bias)


def harden(x):
    """Channels that are constant, far from 0, huge and tiny, beside ordinary ones."""
    limits = torch.finfo(x.dtype)
    scales = x.new_tensor([0, 1, limits.max / 4, limits.tiny, 1, 1])
    return x * scales.view(6, 1, 1) + x.new_tensor([3.3, 30_000, 0, 0, 0, 40]).view(6, 1, 1)


def resize_and_pad(x):
    resized = (F.interpolate(x, (13, 5), mode=mode) for mode in ("bilinear", "bicubic"))
    return *resized, F.pad(x, (3, 4, 5, 6), "reflect"), F.pad(x, (3, 4, 5, 6), "replicate")


def warp(x, grid):
    return tuple(F.grid_sample(x, grid, mode, "zeros", False) for mode in ("bilinear", "bicubic"))


def hide(x, mask):
    return attend(x, x, x, mask.detach().masked_fill(~SEEN, torch.finfo(x.dtype).min))


def hide_a_row(x, mask):
    return attend(x, x, x, mask.masked_fill(~SEEN.mT, torch.finfo(x.dtype).min))


def hide_a_nan(q, k, v):
    return attend(q, k.masked_fill(~SEEN.mT, torch.nan), v, SEEN)


def einsum_under_autocast(a, b):
    with torch.autocast("cpu"):
        return torch.einsum("ik,kj->ji", a, b)


def resize_bytes(x):
    image = (x > 0).byte() * 255
    return tuple(
        F.interpolate(image, (13, 7), mode="bicubic", antialias=on) for on in (False, True)
    )


def substitute(a, b):
    a = a / 8 + torch.eye(len(a), dtype=a.dtype)
    lower = torch.linalg.solve_triangular(a, b, upper=False)
    return lower, torch.linalg.solve_triangular(a, b.T, upper=True, left=False, unitriangular=True)


def factorise(a):
    a, linalg = a.to(torch.promote_types(a.dtype, torch.float32)), torch.linalg
    gram, corner = a.T @ a, a[:9, :9]
    results = [linalg.cholesky(gram), linalg.inv(gram), *linalg.qr(a), *linalg.eigh(gram)]
    results += [*linalg.svd(a), *map(torch.view_as_real, linalg.eig(corner)), linalg.det(corner)]
    return *results, linalg.matrix_exp(corner), linalg.ldl_factor(corner).LD, torch.cdist(a, gram)


def fourier(x):
    wide = x if x.dtype is torch.float64 else x.float()
    spectrum = torch.fft.rfft2(wide)
    return torch.fft.irfft(spectrum * spectrum), torch.fft.fft(wide, 67).abs()


def special_functions(x):
    y, special = x * 12, torch.special
    return (
        *(y.asinh(), y.atan2(x + 1), y.hypot(x), y.sinc(), y.lgamma(), y.erfc(), y.i0()),
        *(special.log_ndtr(y), special.ndtri(x.abs()), (y + 13).digamma()),
    )


def rarer_special_functions(x):
    y, special = x.double() * 15 + 15, torch.special
    z = torch.complex(x.double(), x.double().flip(0)) * 2
    of_complex = z.sqrt(), z.log(), z.exp(), z.tan(), z.asin(), z.atanh(), z**z, z.conj() / z
    return (
        *(torch.igamma(y, y.flip(0)), special.zeta(y + 1, y.flip(0)), special.airy_ai(y - 15)),
        *(special.bessel_j0(y), special.bessel_y1(y), special.modified_bessel_k0(y)),
        *(special.chebyshev_polynomial_u(x.double(), y * 2), *map(torch.view_as_real, of_complex)),
    )


def under_autocast(x, weight, bias):
    with torch.autocast("cpu"):
        return F.layer_norm(F.gelu(F.linear(x, weight, bias)) @ weight, (150,)).softmax(-1)


# Each is a function, and then the shapes of its operands.
DIFFERENTIABLE = {
    "linear": (F.linear, (3, *ROWS), (33, 150), (33,)),
    "matmul": (torch.matmul, (3, 1, *ROWS), (2, 150, 70)),
    "addmm": (lambda c, a, b: torch.addmm(c, a, b, beta=0.3, alpha=1.7), (9,), ROWS, (150, 9)),
    "bmm": (torch.bmm, (3, *ROWS), (3, 150, 5)),
    "einsum": (lambda *x: torch.einsum("ik,kj,jl->li", *x), ROWS, (150, 70), (70, 3)),
    "add": (lambda a, b: torch.add(a, b, alpha=0.3), ROWS, (150,)),
    "mul and div": (lambda a, b: a * b / (b + 2) * 0.1, ROWS, (7, 1)),
    "addcmul": (lambda *x: torch.addcmul(*x, value=0.3), ROWS, ROWS, ROWS),
    "lerp": (lambda a, b: a.lerp(b, 0.1), ROWS, ROWS),
    "pow": (lambda x: (x**2, x**3, (x + 2) ** 0.5, (x + 2) ** -0.5, (x + 2) ** 1.3), ROWS),
    "clamp": (lambda a, b: (a.clamp(-0.3, 0.4), torch.maximum(a, b)), ROWS, ROWS),
    "elementary": (lambda x: (x.exp(), (x + 2).log(), x.sin(), x.cos(), x.erf(), x.expm1()), ROWS),
    "activations": (lambda x: (F.gelu(x), F.silu(x), x.tanh(), x.sigmoid(), x.relu()), ROWS),
    "rarer activations": (lambda x: (F.gelu(x, approximate="tanh"), F.softplus(x), F.elu(x)), ROWS),
    "sum and mean": (lambda x: (x.sum(), x.sum(0), x.mean(), x.mean(-1)), ROWS),
    "cumsum": (lambda x: x.cumsum(-1), ROWS),
    "logsumexp": (lambda x: x.logsumexp(-1), ROWS),
    "var and std": (lambda x: (x.var(), x.var(0), x.std(-1), *torch.var_mean(x + 5, -1)), ROWS),
    "norm": (lambda x: (x.norm(), x.norm(1, -1), x.norm(3, 0), F.normalize(x)), ROWS),
    "softmax": (lambda x: (x.softmax(-1), x.softmax(0), x.log_softmax(-1)), ROWS),
    "layer_norm": (lambda x, *p: F.layer_norm(x, (150,), *p), ROWS, (150,), (150,)),
    "layer_norm far from 0": (lambda x: F.layer_norm(x + 30, (150,)), ROWS),
    "rms_norm": (lambda x, weight: F.rms_norm(x, (150,), weight, 1e-6), ROWS, (150,)),
    "group_norm": (lambda x, *p: F.group_norm(x, 2, *p), IMAGE, (6,), (6,)),
    "batch_norm": (batch_norm, IMAGE, (6,), (6,)),
    "batch_norm of hard channels": (lambda x, *p: batch_norm(harden(x), *p), IMAGE, (6,), (6,)),
    "batch_norm in eval": (frozen_batch_norm, IMAGE, (6,), (6,)),
    "group_norm of hard channels": (lambda x: F.group_norm(harden(x), 6), IMAGE),
    "hard activations": (
        lambda x: (F.hardswish(x * 4), F.hardsigmoid(x * 4), F.relu6(x * 8)),
        ROWS,
    ),
    "nearest, on a border": (lambda x: F.interpolate(x, 141, mode="nearest-exact"), (1, 2, 6)),
    "resizing and padding": (resize_and_pad, IMAGE),
    "average pools": (lambda x: (F.avg_pool2d(x, 3, 2, 1), F.adaptive_avg_pool2d(x, 4)), IMAGE),
    "grid_sample": (warp, IMAGE, (2, 5, 7, 2)),
    "embedding_bag": (lambda table: F.embedding_bag(IDS, table), ROWS),
    "ctc_loss": (
        lambda x: F.ctc_loss(x.float().log_softmax(2), IDS + 1, [9, 7], [3, 2]),
        (9, 2, 8),
    ),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1), IMAGE),
    "cross_entropy": (lambda x: F.cross_entropy(x, TARGETS), ROWS),
    "smoothed cross_entropy": (lambda x: F.cross_entropy(x, TARGETS, label_smoothing=0.1), ROWS),
    "fourier": (fourier, ROWS),
    "special functions": (special_functions, ROWS),
    "mse_loss": (F.mse_loss, ROWS, ROWS),
    "embedding": (lambda table: F.embedding(IDS, table), ROWS),
    "index_add": (lambda x, rows: x.index_add(0, IDS.flatten(), rows), ROWS, (6, 150)),
    "scatter_add": (lambda x, source: x.scatter_add(1, IDS, source), ROWS, (2, 3)),
    "indexing": (lambda x: (x[IDS], x.gather(1, IDS), x.topk(5).values), ROWS),
    "attention": (attend, HEADS, HEADS, HEADS),
    "causal, grouped attention": (
        lambda q, k, v: attend(q, k, v, is_causal=True, enable_gqa=True),
        *(HEADS, (2, 2, 70, 24), (2, 2, 70, 24)),
    ),
    "attention with padding": (lambda q, k, v: attend(q, k, v, SEEN), HEADS, HEADS, HEADS),
    "attention with a float mask": (hide, HEADS, (2, 1, 70, 70)),
    "attention with a trained mask": (attend, HEADS, HEADS, HEADS, (4, 70, 70)),
    "attention with a trained mask that hides queries": (hide_a_row, HEADS, (2, 1, 70, 70)),
    "attention with a hidden NaN": (hide_a_nan, HEADS, HEADS, HEADS),
    "attention with dropout": (lambda q, k, v: attend(q, k, v, None, 0.2), HEADS, HEADS, HEADS),
    "padded conv2d": (lambda x, *p: F.conv2d(x, *p, 2, 1), IMAGE, (9, 6, 3, 3), (9,)),
    "depthwise conv2d": (lambda x, w: F.conv2d(x, w, None, 2, 2, groups=6), IMAGE, (6, 1, 5, 5)),
    "conv_transpose2d": (lambda x, *p: F.conv_transpose2d(x, *p, 2, 1), IMAGE, (6, 5, 4, 4), (5,)),
    "dropout": (lambda x: F.dropout(x, 0.3), ROWS),
    "solve_triangular": (substitute, (70, 70), (70, 37)),
    "autocast": (under_autocast, ROWS, (33, 150), (33,)),
    "einsum under autocast": (einsum_under_autocast, ROWS, (150, 9)),
}
FORWARD_ONLY = {
    "conv2d": (lambda x, *p: F.conv2d(x, *p, 2, 1, groups=2), IMAGE, (4, 3, 3, 3), (4,)),
    "pooling": (lambda x: (F.max_pool2d(x, 3), F.avg_pool2d(x, 2), x.mean((2, 3))), IMAGE),
    "bilinear": (lambda x: F.interpolate(x, (13, 5), mode="bilinear"), IMAGE),
    "bicubic": (lambda x: F.interpolate(x, (13, 5), mode="bicubic"), IMAGE),
    "antialiasing": (lambda x: F.interpolate(x.float(), 4, mode="bicubic", antialias=True), IMAGE),
    "bicubic bytes": (resize_bytes, IMAGE),
    "factorisations": (factorise, (110, 70)),
    "rfft": (lambda x: torch.view_as_real(torch.fft.rfft(x.float())), ROWS),
    "rarer special functions": (rarer_special_functions, ROWS),
    "random": (lambda x: (torch.rand_like(x), torch.randn_like(x), x.abs().bernoulli()), ROWS),
    "multinomial": (lambda x: x.softmax(-1).multinomial(3), ROWS),
    "multinomial of rare tokens": (lambda x: x.softmax(-1).multinomial(20), (2, 30_000)),
    "exponential": (lambda x: torch.empty_like(x).exponential_(5000), ROWS),
    "linspace": (lambda x: torch.linspace(-1, 3, 77, dtype=x.dtype), (1,)),
}


def described(tensors):
    return [x if x is None else (str(x.dtype), tuple(x.shape), samebits.digest(x)) for x in tensors]


def seeded(name, shape, dtype):
    return torch.from_numpy(numbers(name, *shape or (1,))).to(dtype).reshape(shape)


def results_of(name, dtype, function, *shapes):
    is_trained = name in DIFFERENTIABLE
    inputs = [
        seeded(f"{name} {i}", shape, dtype).requires_grad_(is_trained)
        for i, shape in enumerate(shapes)
    ]
    torch.manual_seed(0)
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    yield "forward", described(y.detach() for y in outputs)
    if is_trained:
        outputs = [y for y in outputs if y.requires_grad]
        given = [seeded(f"gradient {i}", y.shape, y.dtype) for i, y in enumerate(outputs)]
        yield "backward", described(torch.autograd.grad(outputs, inputs, given, allow_unused=True))


def digests():
    with samebits.torch.mode():
        for name, case in (DIFFERENTIABLE | FORWARD_ONLY).items():
            for dtype in ("f32",) if name.endswith("autocast") else DTYPES:
                for way, result in results_of(name, DTYPES[dtype], *case):
                    yield f"{name}, {dtype}, {way}", digest_of(result)
