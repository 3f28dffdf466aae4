"""The kernels in C give what the replacements in Python give: bits, strides and errors."""

import contextlib
import functools
import math
import random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import samebits as sb
import torch
from conftest import FULL, same
from samebits._mode import hot
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
NUMBERS = (
    2,
    3,
    1,
    1.0,
    -1,
    0.5,
    -0.5,
    0.1,
    0.9,
    -0.0,
    1e-42,
    1e39,
    math.nan,
    2**24 + 1,
    2**60,
    True,
)
SPECIAL = (math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-40)
VALUES = np.concatenate([sb.normal(shape=(4000,), seed=1, dtype="f64") * 3, SPECIAL * 9])
np.random.default_rng(0).shuffle(VALUES)
POOLS = {dtype: torch.from_numpy(VALUES).to(dtype) for dtype in FLOATS}
POOLS |= {
    dtype: torch.arange(len(VALUES)).remainder(3).to(dtype) for dtype in (torch.int64, torch.bool)
}
PACKAGE = str(Path(hot.__file__).parents[1])
DRAWS = 400 if FULL else 40


class Draw(random.Random):
    """Arguments that are mostly sound, in any layout. It uses none of the replaced operators."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = self.choice(FLOATS)

    def rarely(self):
        return self.random() < 0.06

    def shape(self, least=0, most=4):
        return [
            self.choice((1, 1, 2, 3, 5)) * (self.random() > 0.01)
            for _ in range(self.randint(least, most))
        ]

    def tensor(self, *shape, dtype=None):
        pool = POOLS[dtype or (self.choice(list(POOLS)) if self.rarely() else self.dtype)]
        order = self.sample(range(len(shape)), len(shape))
        if self.random() < 0.4:
            order.sort(reverse=True)
        strides, span = [0] * len(shape), 1
        for axis in order:
            span *= 2 if self.rarely() else 1
            if shape[axis] == 1 and self.random() < 0.3:
                strides[axis] = self.randint(0, 9)
            elif not self.rarely():
                strides[axis] = span
                span *= max(shape[axis], 1)
        start = self.randrange(len(pool))
        memory = pool.repeat(2 + span // len(pool))[start : start + span].clone()
        if self.random() < 0.02:
            raw = bytearray(b"." + memory.view(torch.uint8).numpy().tobytes())
            memory = torch.frombuffer(raw, dtype=memory.dtype, offset=1)
        x = memory.as_strided(shape, strides)
        return torch._neg_view(x) if x.is_floating_point() and self.random() < 0.02 else x

    def any(self, least=0):
        return self.tensor(*self.shape(least))

    def beside(self, x):
        """One that is x, overlaps it, broadcasts with it, or rarely does not fit."""
        if self.rarely():
            return self.choice((x, x[:1] if x.dim() else x, self.any()))
        shape = [
            self.choice((n, n, n, 1)) if n != 1 else self.choice((1, 1, 1, 2)) for n in x.shape
        ]
        dtype = self.choice(FLOATS) if self.random() < 0.15 else None
        return self.tensor(*shape[self.choice((0, 0, 1, 4)) :], dtype=dtype)

    def like(self, x):
        return self.beside(x) if self.rarely() else self.tensor(*x.shape)

    def number(self):
        return self.choice(NUMBERS)

    def maybe(self, **options):
        return {name: value for name, value in options.items() if self.random() < 0.4}

    def axis(self, x):
        return x.dim() if self.rarely() or not x.dim() else self.randrange(-x.dim(), x.dim())

    def length(self, n):
        return self.choice((1, n + 1)) if self.rarely() else n

    def form(self, name):
        return getattr(torch.Tensor, name + self.choice(("", "_")))


def unary(name, draw):
    return getattr(aten, name + draw.choice(("", "_"))), (draw.any(),), {}


def gelu(name, draw):
    return *unary(name, draw)[:2], draw.maybe(approximate=draw.choice(("tanh", "tanh", "other")))


def arithmetic(name, draw):
    x, name = draw.any(), name.removesuffix(".Tensor")
    other = draw.number() if draw.random() < 0.3 else draw.beside(x)
    options = draw.maybe(alpha=draw.number()) if name in ("add", "sub") else {}
    if draw.rarely():
        return getattr(torch, name), (x, other), options | {"out": draw.choice((x, draw.like(x)))}
    if draw.rarely():
        return getattr(torch, name), (other, x), options
    return draw.form(name), (x, other), options


def extreme(name, draw):
    return getattr(torch, name), (x := draw.any(), draw.beside(x)), {}


def with_number(name, draw):
    return draw.form(name.partition(".")[0]), (draw.any(), draw.number()), {}


def clamp(name, draw):
    return draw.form(name), (draw.any(),), draw.maybe(min=draw.number(), max=draw.number())


def add_scaled(name, draw):
    x = draw.any()
    return draw.form(name), (x, draw.beside(x), draw.like(x)), draw.maybe(value=draw.number())


def lerp(name, draw):
    return draw.form("lerp"), (x := draw.any(), draw.beside(x), draw.number()), {}


def reduction(name, draw):
    x = draw.any()
    axes = [draw.axis(x) for _ in range(draw.choice((0, 1, 1, 2)))]
    options = draw.maybe(keepdim=True)
    if name != "amax":
        options |= draw.maybe(dtype=draw.choice((draw.dtype, torch.float32)))
    return getattr(torch, name.partition(".")[0]), (x, axes), options


def softmax(name, draw):
    return getattr(aten, name), (x := draw.any(), draw.axis(x), draw.rarely()), {}


def softmax_backward(name, draw):
    x = draw.any()
    return getattr(aten, name), (x, draw.like(x), draw.choice((-1, draw.axis(x))), x.dtype), {}


def activation_backward(name, draw):
    options = draw.maybe(approximate="tanh") if "gelu" in name else {}
    return getattr(aten, name), (x := draw.any(), draw.like(x)), options


def product(name, draw):
    *batch, m, k, n = draw.shape(*[4 if name.startswith("b") else 3] * 2)
    a, b = draw.tensor(*batch, m, k), draw.tensor(*map(draw.length, (*batch, k)), n)
    if "add" not in name:
        return getattr(torch, name), (a, b), {}
    c = draw.beside(torch.zeros(*batch, m, n))
    return getattr(torch, name), (c, a, b), draw.maybe(alpha=draw.number(), beta=draw.number())


def matmul(name, draw):
    a = draw.any(1)
    batch = draw.beside(torch.zeros(a.shape[:-2])).shape
    return torch.matmul, (a, draw.tensor(*batch, draw.length(a.shape[-1]), *draw.shape(0, 1))), {}


def linear(name, draw):
    x, (n,) = draw.any(1), draw.shape(1, 1)
    weight = torch.nn.Parameter(draw.tensor(n, draw.length(x.shape[-1])), requires_grad=False)
    bias = draw.beside(torch.zeros(*x.shape[:-1], n))
    return functional.linear, (x, weight), draw.maybe(bias=bias)


def norm(name, draw):
    x = draw.any(1)
    shape = [draw.length(n) for n in x.shape[-draw.randint(1, 2) :]]
    options = draw.maybe(weight=draw.tensor(*map(draw.length, shape)), eps=0.25)
    if name == "layer_norm":
        options |= draw.maybe(bias=draw.tensor(*shape))
    return getattr(functional, name), (x, shape), options


def attention(name, draw):
    *batch, heads, queries, keys, width = draw.shape(4, 6)
    group = draw.choice((1, 1, 2))
    q = draw.tensor(*batch, heads * group, queries, width)
    k = draw.tensor(*map(draw.length, (*batch, heads)), keys, width)
    v = draw.tensor(*batch, heads, keys, draw.choice((width, width, 4)))
    shape = [1] * draw.randint(0, q.dim() - 2)
    mask = draw.tensor(*shape, queries, keys, dtype=draw.choice((torch.bool, draw.dtype)))
    options = draw.maybe(attn_mask=mask, scale=0.3, is_causal=True)
    options["enable_gqa"] = (group > 1) != draw.rarely()
    return functional.scaled_dot_product_attention, (q, k, v), options


BY_RECIPE = {"power": with_number, "product_added": product, "layer_norm": norm, "rms_norm": norm,
             "gelu_backward": activation_backward, "binary": arithmetic}  # fmt: skip
BY_NAME = {
    "maximum": extreme,
    "minimum": extreme,
    "clamp_min": with_number,
    "clamp_max": with_number,
}
CALLS = {
    name: BY_NAME.get(name) or BY_RECIPE.get(route.recipe) or globals()[route.recipe]
    for name, route in hot.ROUTES.items()
}


@contextlib.contextmanager
def frames():
    """The names of the package's Python functions that run within the block."""
    seen = []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            seen.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(None)


def described(x):
    bits = x.resolve_neg().clone(memory_format=torch.contiguous_format)
    return x.dtype, x.shape, x.stride(), sb.digest(bits)


def outcome(name, seed):
    """The result or the error, what became of the first argument, and whether Python ran."""
    function, args, kwargs = CALLS[name](name, Draw(f"{name} {seed}"))
    with frames() as seen:
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            result = error
    found = (type(result), str(result)) if isinstance(result, Exception) else described(result)
    first = described(args[0]) if isinstance(args[0], torch.Tensor) else None
    return (found, first, result is args[0]), bool(seen)


@contextlib.contextmanager
def mode_in_python():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hot, "ROUTES", {})
        with sb.torch.mode():
            yield


@pytest.mark.filterwarnings("ignore:An output with one or more elements", "ignore:Mismatch dtype")
def test_c_and_python_agree():
    cases = [(name, seed) for name in CALLS for seed in range(DRAWS)]
    with mode_in_python():
        expected = {case: outcome(*case)[0] for case in cases}
    served, differences = dict.fromkeys(CALLS, 0), {}
    with sb.torch.mode():
        for name, seed in cases:
            found, entered_python = outcome(name, seed)
            if found != expected[name, seed]:
                differences[name, seed] = found, expected[name, seed]
            served[name] += not entered_python and not isinstance(found[0][0], type)
    assert not differences
    # Once a process has trained under two arithmetics, Python takes its 16-bit products.
    assert min(served.values()) >= DRAWS // 20, served


def block(x, weight):
    """The steps of a Llama's layer."""
    x = weight[0] * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
    q = functional.linear(x, weight).view(1, -1, 2, 4).transpose(1, 2)
    q = q * q.cos() + torch.cat((-q[..., 2:], q[..., :2]), -1) * q.sin()
    seen = functional.scaled_dot_product_attention(q, q[:, :1], q[:, 1:], enable_gqa=True)
    return x + functional.silu(seen.transpose(1, 2).reshape(x.shape)) @ weight


def operands(dtype=torch.float32):
    x, weight = (torch.from_numpy(sb.normal(shape=(n, 8), seed=n)).to(dtype) for n in (3, 8))
    return x[None], torch.nn.Parameter(weight)


@pytest.mark.parametrize("within", [torch.no_grad, torch.inference_mode])
def test_decoding_enters_no_python(mode, within):
    x, weight = operands()
    with within(), frames() as seen:
        result = block(x, weight)
    assert not seen and not result.requires_grad
    assert result.is_inference() == (within is torch.inference_mode)


def test_a_result_owns_memory_that_can_be_resized(mode):
    x = operands()[0]
    assert same(x.tanh().resize_(1000)[:24], x.tanh().flatten())


def test_a_write_in_place_is_seen_by_autograd(mode):
    y = operands()[1].exp()
    y.detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_a_lazy_negation_is_negated_in_place(mode):
    for x in (operands()[0], operands()[0].as_subclass(type("Other", (torch.Tensor,), {}))):
        assert same(torch._neg_view(x.clone()).neg_().resolve_neg(), x)


def test_a_dispatch_mode_still_sees_the_products(mode):
    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            names.append(op.name())
            return op(*args, **kwargs or {})

    names, (x, weight) = [], operands()
    with torch.no_grad():
        with Listing():
            watched = block(x, weight)
        assert same(watched, block(x, weight)) and "aten::mm" in names


def test_the_settings_in_force_are_followed(mode):
    x = torch.from_numpy(sb.normal(shape=(16, 900), seed=0)).half()
    with sb.settings(arithmetic="ampere"):
        theirs = x @ x.T
        assert same(theirs, sb.matmul(x, x.T))
    assert not same(theirs, x @ x.T)
    y = torch.tensor([3e38, 1.0])
    with sb.settings(overflow=True), pytest.raises(FloatingPointError):
        y.mul_(2)
    assert y[1] == 2  # it was not run a second time


def test_dumps_agree(tmp_path):
    for name, within in (("c", sb.torch.mode), ("python", mode_in_python)):
        with within(), sb.dump(tmp_path / name), torch.no_grad():
            block(*operands(torch.bfloat16))
    assert sb.diff(tmp_path / "c", tmp_path / "python")["equal"]


def test_threads_may_call_at_once(mode):
    x, weight = operands()
    wide = x.repeat(1, 100, 1)  # large enough to be computed without the GIL
    run = torch.no_grad()(lambda rows: block(rows, weight))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(run, [x, wide] * 10))
    assert all(map(same, found, [run(x), run(wide)] * 10))


def test_no_reference_is_kept_or_lost(mode):
    x, number = operands()[0], 0.1 + len(hot.ROUTES)
    before = sys.getrefcount(x), sys.getrefcount(number)
    for _ in range(50):
        x.lerp_(x, 0.25).div_(number).sub_(x[:, :1])  # the last overlaps, and is left to Python
    assert (sys.getrefcount(x), sys.getrefcount(number)) == before
    result = weakref.ref(x.lerp(x, 0.25))
    assert result() is None


def test_a_view_of_freed_storage_is_refused(mode):
    x = torch.ones(100_000)[4:]
    x.untyped_storage().resize_(0)
    for call in (x.tanh, functools.partial(x.mul_, 2), x.sum):
        with pytest.raises(RuntimeError, match="freed"):
            call()
