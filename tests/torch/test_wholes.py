"""Operators that are taken whole keep their bits, and their gradients', whoever watches them."""

import contextlib
import functools
import itertools
import math

import pytest
import samebits as sb
import torch
import torch.nn.functional as F
from conftest import same
from samebits.torch import NotReproducibleError
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree, checkpoint
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
attend = F.scaled_dot_product_attention
HEADS, KEYS = (2, 4, 9, 8), (2, 2, 70, 8)
SEEN = torch.arange(70) >= torch.tensor([0, 5])[:, None, None, None]
TARGETS = torch.tensor([3, 69, -100, 0, 7])

# Each is a function, and then the shapes of its operands.
CASES = {
    "linear": (lambda x, *p: F.linear(x.transpose(0, 1), *p), (3, 5, 70), (9, 70), (9,)),
    "matmul": (torch.matmul, (3, 1, 5, 70), (2, 70, 4)),
    "einsum": (lambda *x: torch.einsum("ikj,jkl,lm", *x), (3, 5, 20), (20, 5, 6), (6, 2)),
    "attention": (lambda *x: attend(*x, SEEN, enable_gqa=True), HEADS, KEYS, KEYS),
    "attention with a bias": (attend, HEADS, HEADS, HEADS, (4, 9, 9)),
    "attention of 3 axes": (lambda *x: attend(*x, is_causal=True), *[HEADS[1:]] * 3),
    "cross_entropy": (lambda x: F.cross_entropy(x, TARGETS), (5, 70)),
    "layer_norm": (lambda x, *p: F.layer_norm(x, (70,), *p), (5, 70), (70,), (70,)),
    "rms_norm": (lambda x, weight: F.rms_norm(x, (70,), weight), (5, 70), (70,)),
    "max_pool": (lambda x: F.max_pool2d(x, 2), (2, 3, 6, 6)),
}


class Wrapper(torch.Tensor):
    """A subclass that passes each operator on to the tensor that it holds."""

    @staticmethod
    def __new__(cls, inner):
        made = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, operator, types, args, kwargs=None):
        args = _pytree.tree_map_only(cls, lambda x: x.inner, args)
        return _pytree.tree_map_only(torch.Tensor, cls, operator(*args, **kwargs or {}))


def numbers(shape, dtype, seed=0):
    values = sb.normal(shape=(math.prod(shape),), seed=seed)
    return torch.from_numpy(values).to(dtype).view(shape)


def operands(name, dtype):
    return [numbers(shape, dtype, at) for at, shape in enumerate(CASES[name][1:], 1)]


def with_gradients(function, inputs, given, **options):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = function(*inputs)
    return y, *torch.autograd.grad(y, inputs, given, **options)


def within(*contexts):
    def run(function, inputs, given):
        with contextlib.ExitStack() as stack:
            for context in contexts:
                stack.enter_context(context())
            if torch.is_inference_mode_enabled():
                return (function(*inputs),)
            return with_gradients(function, inputs, given)

    return run


def selectively_checkpointed(function, inputs, given):
    saved = [torch.ops.aten.mm.default, torch.ops.aten.addmm.default]
    contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, saved)
    run = functools.partial(checkpoint.checkpoint, use_reentrant=False, context_fn=contexts)
    return with_gradients(functools.partial(run, function), inputs, given)


def in_a_subclass(function, inputs, given):
    return [y.inner for y in with_gradients(function, map(Wrapper, inputs), Wrapper(given))]


def with_tangents(function, inputs, given):
    def dual(*inputs):
        with forward_ad.dual_level():
            return function(*(forward_ad.make_dual(x, torch.ones_like(x)) for x in inputs))

    return with_gradients(dual, inputs, given)


def by_vjp(function, inputs, given):
    y, pull_back = func.vjp(function, *inputs)
    return y, *pull_back(given)


def by_vmap(function, inputs, given, batched=None):
    axes = [0 if at < (batched or len(inputs)) else None for at in range(len(inputs))]
    batch = [x if a is None else torch.stack([-x, x]) for x, a in zip(inputs, axes, strict=True)]
    each = func.vmap(lambda *x: by_vjp(function, x, given), tuple(axes))(*batch)
    return [y[1] for y in each]


def for_a_batch_of_gradients(function, inputs, given):
    y, *grads = with_gradients(
        function, inputs, torch.stack([-given, given]), is_grads_batched=True
    )
    return y, *(grad[1] for grad in grads)


def traced(function, inputs, given):
    graph = make_fx(lambda x, g: with_gradients(function, x, g))([-x for x in inputs], -given)
    return graph(inputs, given)


counting = functools.partial(FlopCounterMode, display=False)
WAYS = {
    "FlopCounterMode": within(counting),
    "FlopCounterMode in inference": within(torch.inference_mode, counting),
    "profiler": within(torch.autograd.profiler.profile),
    "selective checkpoint": selectively_checkpointed,
    "subclass": in_a_subclass,
    "forward AD": with_tangents,
    "create_graph": functools.partial(with_gradients, create_graph=True),
    "is_grads_batched": for_a_batch_of_gradients,
    "vjp": by_vjp,
    "jvp": lambda function, x, given: func.jvp(function, tuple(x), tuple(x))[:1],
    "vmap": by_vmap,
    "vmap of the first operand": functools.partial(by_vmap, batched=1),
    "functionalize": lambda f, x, given: with_gradients(func.functionalize(f), x, given),
    "make_fx": traced,
}


@pytest.mark.parametrize("way", WAYS)
def test_the_bits_are_the_plain_ones(mode, way):
    for name, dtype in itertools.product(CASES, (torch.float32, torch.bfloat16)):
        function = CASES[name][0]
        inputs = operands(name, dtype)
        given = numbers(function(*inputs).shape, dtype)
        plain, found = with_gradients(function, inputs, given), WAYS[way](function, inputs, given)
        for at, y in enumerate(found):
            assert same(y.detach(), plain[at].detach()), (name, dtype, at)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (torch.addmm, [(9,), (5, 70), (70, 9)]),
        (torch.addbmm, [(9,), (2, 5, 70), (2, 70, 9)]),
        (F.conv1d, [(2, 3, 8), (4, 3, 3), (4,)]),
        (lambda x, *p: F.group_norm(x, 2, *p), [(2, 4, 9), (4,), (4,)]),
        (lambda x, *p: F.batch_norm(x, None, None, *p, training=True), [(2, 4, 9), (4,), (4,)]),
    ],
)
def test_vmap_rounds_no_bias_on_its_own(mode, function, shapes):
    for dtype in (torch.float32, torch.bfloat16):
        batch = [numbers((2, *shape), dtype, at) for at, shape in enumerate(shapes)]
        assert same(func.vmap(function)(*batch)[1], function(*(x[1] for x in batch)))


@pytest.mark.parametrize("name", CASES)
def test_derivatives_of_each_order_and_direction_are_right(mode, name):
    function, inputs = CASES[name][0], operands(name, torch.float64)

    def along_a_line(t):
        return function(*(x + t * x.flip(-1) for x in inputs)).square().sum()

    at, step = torch.zeros((), dtype=torch.float64), 1e-6
    slope = (along_a_line(at + step) - along_a_line(at - step)) / (2 * step)
    gradient = func.grad(along_a_line)
    curvature = (gradient(at + step) - gradient(at - step)) / (2 * step)
    for first in (func.jacrev, func.jacfwd):
        assert first(along_a_line)(at).item() == pytest.approx(slope.item(), rel=1e-5)
        # Stock PyTorch's own second derivatives of layer_norm are wrong under these transforms.
        for second in () if name == "layer_norm" else (func.jacrev, func.jacfwd):
            found = second(first(along_a_line))(at)
            assert found.item() == pytest.approx(curvature.item(), rel=1e-5), (first, second)


@pytest.mark.parametrize("way", WAYS)
def test_dropout_in_attention_is_the_same_too(mode, way):
    def function(*qkv):
        torch.manual_seed(3)
        return attend(*qkv, dropout_p=0.5, is_causal=True)

    inputs, given = operands("attention of 3 axes", torch.float32), torch.ones(HEADS[1:])
    if "vmap" in way:
        with pytest.raises(RuntimeError, match="randomness"):
            WAYS[way](function, inputs, given)
    elif way != "make_fx":  # whose graph would not hold the seeding
        assert same(WAYS[way](function, inputs, given)[0].detach(), function(*inputs))


@pytest.mark.parametrize("shape", [(1, 2, 5, 4), (2, 5, 4)])
@pytest.mark.parametrize("hiding", [-math.inf, torch.finfo().min])
def test_what_attention_hides_is_hidden_from_its_gradients(mode, shape, hiding):
    q, k, v, given = (numbers(shape, torch.float32, seed) for seed in range(4))
    mask = numbers((5, 5), torch.float32)
    mask[0] = mask[:, 2] = hiding
    clean = with_gradients(attend, (q, k, v, mask), given)
    assert not clean[0][..., 0, :].any() and not clean[4][0].any()
    k[..., 2, 0], v[..., 2, 1] = math.inf, math.nan
    untrained = with_gradients(lambda *qkv: attend(*qkv, mask), (q, k, v), given)
    assert all(map(torch.equal, with_gradients(attend, (q, k, v, mask), given), clean))
    assert all(map(torch.equal, untrained, clean))
    given[..., 0, :] = 7  # the query that sees nothing passes nothing back
    assert all(map(torch.equal, with_gradients(attend, (q, k, v, mask), given), clean))


@pytest.mark.parametrize("shape", [(1, 2, 5, 4), (2, 5, 4)])
def test_a_nan_key_spoils_only_the_gradients_of_queries_that_see_it(mode, shape):
    q, k, v, given = (numbers(shape, torch.float32, seed) for seed in range(4))
    causal = functools.partial(attend, is_causal=True)
    clean = with_gradients(causal, (q, k, v), given)[1]
    k[..., 3, 0] = math.nan
    of_q = with_gradients(causal, (q, k, v), given)[1]
    assert same(of_q[..., :3, :], clean[..., :3, :]) and of_q[..., 3:, :].isnan().all()


def flops_of_each():
    found = {}
    for name in ("linear", "matmul", "einsum"):
        function, inputs = CASES[name][0], operands(name, torch.float32)
        given = torch.ones_like(function(*inputs))
        with counting() as counter:
            function(*inputs)
        with torch.autograd.profiler.profile(with_flops=True) as run:
            function(*inputs)
        profiled = sum(event.flops for event in run.key_averages())
        with counting() as training:
            with_gradients(function, inputs, given)
        found[name] = profiled, counter.get_total_flops(), training.get_total_flops()
    return found


def test_flops_are_counted_as_in_stock_pytorch():
    stock = flops_of_each()
    inputs = [x.requires_grad_() for x in operands("attention", torch.float32)]
    with sb.torch.mode():
        assert flops_of_each() == stock and all(map(all, stock.values()))
        with counting() as counter:
            CASES["attention"][0](*inputs).sum().backward()
    assert counter.get_total_flops() == (2 + 5) * 2 * math.prod(HEADS) * KEYS[2]


def autocast_dtypes():
    equations = ["ij,jk", "ij,ij->ij", "ij,kl->ik", "ij->i", "...i,...i->", "...j,...k->jk"]
    equations += ["ij,jk,ik->ik", "ij,ij,jk->ik", "ij,ij,ij->i", "ii,i->"]
    dtypes, found = (torch.float32, torch.bfloat16, torch.float64), []
    for equation, length, *pair in itertools.product(equations, (1, 3), dtypes, dtypes):
        if pair.count(torch.float64) != 1:
            terms = zip(equation.partition("->")[0].split(","), itertools.cycle(pair))
            inputs = [
                torch.ones([length] * min(len(term), 2), dtype=dtype) for term, dtype in terms
            ]
            with torch.autocast("cpu"):
                found.append((equation, length, pair, torch.einsum(equation, *inputs).dtype))
    for name, (function, *_) in CASES.items():
        inputs = operands(name, torch.float32)
        with torch.autocast("cpu"):
            found.append((name, function(*inputs).dtype, func.vjp(function, *inputs)[0].dtype))
    return found


def test_autocast_gives_pytorchs_dtypes():
    stock, (a, b) = autocast_dtypes(), operands("matmul", torch.float32)
    with sb.torch.mode():
        assert autocast_dtypes() == stock
        with torch.autocast("cpu"):
            assert same(torch.einsum("...ij,...jk", a, b), a @ b)


class Choosy(Wrapper):
    @classmethod
    def __torch_dispatch__(cls, operator, types, args, kwargs=None):
        if operator.namespace != "aten":
            return NotImplemented
        return super().__torch_dispatch__(operator, types, args, kwargs)


def test_nothing_falls_back_in_silence(mode):
    x = numbers((3, 5), torch.float32)
    with pytest.raises(NotReproducibleError, match="Choosy does not pass on samebits::rms_norm"):
        F.rms_norm(Choosy(x), (5,))
    with pytest.raises(NotReproducibleError, match=r"layer_norm.*eps"):
        F.layer_norm(x, (5,), eps=float("inf"))
    with sb.torch.mode(strict=False):
        assert torch.allclose(F.rms_norm(Choosy(x), (5,)).inner, F.rms_norm(x, (5,)))
    assert sb.torch.report(clear=True) == {"aten::rms_norm": 1}


@pytest.mark.parametrize("kind", [TypeError, ValueError])
def test_an_error_is_not_taken_for_a_declined_call(mode, kind):
    def fail(x):
        raise kind("from a hook")

    x = numbers((3, 3), torch.float32).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(fail, fail), pytest.raises(kind) as raised:
        torch.matmul(x, x)
    assert [entry.name for entry in raised.traceback[-2:]] == ["kernel", "fail"]


def test_a_kernel_may_multiply_below_autograd_during_forward_ad(mode):
    x = torch.randn(3, 3)
    with torch.autograd.forward_ad.dual_level(), torch._C._AutoDispatchBelowAutograd():
        found = x @ x
    assert same(found, x @ x)
