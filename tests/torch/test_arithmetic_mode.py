"""The mode gives the operators' bits under a tensor-core arithmetic, forward and backward."""

import concurrent.futures
import functools
import sys
from unittest import mock

import pytest
import samebits as sb
import torch
import torch.nn.functional as F
from conftest import RUN, execute, same
from samebits._mode import arithmetics, windows
from samebits.torch import NotReproducibleError
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.usefixtures("mode")
attend = F.scaled_dot_product_attention


def drawn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def cancelling(rows, columns, negated, dtype=torch.bfloat16):
    """Four copies of a matrix, of which the later ones along one axis are negated."""
    x = (torch.randn(rows, columns) * 2.0 ** torch.randint(-6, 4, (rows, columns))).to(dtype)
    return torch.cat([torch.cat([x, x], 1 - negated), torch.cat([-x, -x], 1 - negated)], negated)


def factors(dtype=torch.bfloat16):
    """x, w and g, whose three products are rounding error alone, so that 16 bits show it."""
    x, w, g = (cancelling(*each, dtype) for each in ((19, 23, 1), (21, 23, 0), (19, 21, 0)))
    return x.requires_grad_(), w.requires_grad_(), g


def products(x, w, g, arithmetic):
    with sb.settings(arithmetic=arithmetic):
        return sb.linear(x, w), sb.matmul(g, w), sb.matmul(g.T, x)


def all_same(found, expected):
    return all(same(a, b) for a, b in zip(found, expected, strict=True))


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x @ w.T

    @staticmethod
    def backward(ctx, grad):
        x, w = ctx.saved_tensors
        return grad @ w, sb.matmul(grad.T, x)


def into_a_view(x, w):
    whole = x.new_zeros(1, len(x), len(w))
    whole[0].addmm_(x, w.T)
    return whole[0]


def watched(x, w):
    with FlopCounterMode(display=False):
        return F.linear(x, w)


def under_autocast(x, w):
    wide = x.float(), w.float()
    with torch.autocast("cpu", x.dtype):
        return F.linear(*wide)


PRODUCTS = {
    "linear": F.linear,
    "matmul": lambda x, w: x @ w.T,
    "einsum": lambda x, w: torch.einsum("mk,nk->mn", x, w),
    "mm": lambda x, w: torch.mm(x, w.T),
    "addmm": lambda x, w: torch.addmm(x.new_zeros(len(w)), x, w.T),
    "addmm_": into_a_view,
    "bmm": lambda x, w: torch.bmm(x[None], w.T[None])[0],
    "baddbmm": lambda x, w: torch.baddbmm(x.new_zeros(()), x[None], w.T[None])[0],
    "addbmm": lambda x, w: torch.addbmm(x.new_zeros(()), x[None], w.T[None]),
    "tensordot": lambda x, w: torch.tensordot(x, w, ([1], [1])),
    "vmap": torch.vmap(F.linear, (0, None)),
    "a Function": Product.apply,
    "a dispatch mode": watched,
    "autocast": under_autocast,
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_later_backward_pass_has_the_arithmetic_of_its_forward(name, dtype):
    x, w, g = factors(dtype)
    for forward, backward in (("hopper", "ieee"), ("ieee", "ampere")):
        with sb.settings(arithmetic=forward):
            y = PRODUCTS[name](x, w)
        with sb.settings(arithmetic=backward):
            found = y, *torch.autograd.grad(y, (x, w), g)
            assert sb.current_settings().arithmetic == backward
        assert all_same(found, products(x, w, g, forward))
        assert not any(map(same, found, products(x, w, g, backward)))


OUTLIVING = PRODUCTS | {
    "attention": lambda x, w: attend(x, w, w),
    "convolution": lambda x, w: F.conv1d(x[..., None], w[..., None]),
    "a reentrant checkpoint": functools.partial(checkpoint, F.linear, use_reentrant=True),
    "a recomputed constant": functools.partial(
        checkpoint, lambda x, w: x[:, :1] * (x.detach() @ w.detach().T), use_reentrant=False
    ),
}


def test_a_backward_pass_after_the_mode_is_refused_unless_its_forward_was_ieee():
    x, w, g = factors()
    plain = [run(x, w) for run in OUTLIVING.values()]
    with sb.settings(arithmetic="hopper"):
        refused, resumed = [run(x, w) for run in OUTLIVING.values()], F.linear(x, w)
    sb.torch.disable()
    for y in plain:
        y.sum().backward()
    for y in refused:
        with pytest.raises(NotReproducibleError, match=r"arithmetic hopper.*the mode is off"):
            y.sum().backward()
    with sb.torch.mode():
        assert all_same(torch.autograd.grad(resumed, (x, w), g), products(x, w, g, "hopper")[1:])


@pytest.mark.parametrize("equation", ["bak,nk->abn", "bak,bnk->ban"])
def test_einsums_gradients_are_tensor_core_products_in_any_layout(equation):
    x, w, g = (each.detach() for each in factors())
    if "bnk" in equation:
        x, w, g = torch.stack([x, 3 * x]), w[None], torch.stack([g, g])
    else:
        x, g = x.view(19, 2, -1).transpose(0, 1), g.view(19, 2, -1)
    found = []
    for arithmetic, is_transposed in (("hopper", False), ("hopper", True), ("ieee", False)):
        *leaves, grad = (t.mT.contiguous().mT if is_transposed else t.clone() for t in (x, w, g))
        leaves = [leaf.requires_grad_() for leaf in leaves]
        with sb.settings(arithmetic=arithmetic):
            y = torch.einsum(equation, *leaves)
        found.append(torch.autograd.grad(y, leaves, grad))
    assert all_same(found[0], found[1]) and not any(map(same, found[0], found[2]))


def test_each_node_keeps_its_own_on_another_thread():
    (x, w, g), (other_x, other_w, other_g) = factors(), factors()
    with sb.settings(arithmetic="hopper"):
        first = torch.mm(x, w.T)
    with sb.settings(arithmetic="ampere"):
        second = F.linear(other_x, other_w)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(torch.autograd.backward, (first, second), (g, other_g)).result()
    assert all_same((first, x.grad, w.grad), products(x, w, g, "hopper"))
    expected = products(other_x, other_w, other_g, "ampere")
    assert all_same((second, other_x.grad, other_w.grad), expected)


def gradients_of(run, *operands, later):
    """Of a sum of squares under hopper. The backward pass is within that block, or `later`."""
    leaves = [x.detach().requires_grad_() for x in operands]
    with sb.settings(arithmetic="hopper"):
        loss = run(*leaves).float().square().sum()
    with sb.settings(arithmetic="ieee" if later else "hopper"):
        loss.backward()
    return [x.grad for x in leaves]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_is_recomputed_under_the_arithmetics_of_its_forward(is_reentrant):
    def block(x, w):
        with sb.settings(arithmetic="ampere"):
            inner = torch.mm(x, w.T)
        return torch.mm(((F.linear(x, w) + inner) * 2**14).sin(), w)

    def saving_memory(*operands):
        return checkpoint(block, *operands, use_reentrant=is_reentrant)

    operands = factors()[:2]
    expected = gradients_of(block, *operands, later=False)
    assert all_same(gradients_of(saving_memory, *operands, later=True), expected)


def first_derivative(a, b):
    return torch.autograd.grad(torch.mm(a, b), a, b, create_graph=True)[0]


RARER = {
    "mv": lambda a, b: torch.mv(a, b[0]),
    "addmv": lambda a, b: torch.addmv(b[1], a, b[0]),
    "addr": lambda a, b: torch.addr(a, b[0], b[1]),
    "bilinear": lambda a, b: F.bilinear(a, b, a[None]),
    "solve_triangular": lambda a, b: torch.linalg.solve_triangular(a, b, upper=True),
    "a second derivative": first_derivative,
}


@pytest.mark.parametrize("name", RARER)
def test_so_have_the_products_within_other_gradients(name):
    with sb.settings(arithmetic="hopper"):
        y = RARER[name](*(drawn(5, 5).requires_grad_() for _ in range(2)))
    used, call = [], arithmetics.call

    def noting(*args, **kwargs):
        used.append(sb.current_settings().arithmetic)
        return call(*args, **kwargs)

    with mock.patch.object(arithmetics, "call", noting):
        y.sum().backward()
    assert {*used} == {"hopper"}


def test_a_tensordot_over_all_axes_is_one_chain_in_any_layout():
    x, w = factors()[0].detach(), factors()[1].detach()[:38].abs()
    with sb.settings(arithmetic="hopper"):
        expected = sb.einsum("ij,ij", x, w)
        assert same(torch.tensordot(x.T.contiguous().T, w), expected)
        assert same(torch.tensordot(x.T, w, ([1, 0], [0, 1])), expected)
        assert not same((x * w).sum(), expected)


def test_a_failing_backward_pass_leaves_the_setting_alone():
    class Failing(Product):
        @staticmethod
        def backward(ctx, grad):
            raise ValueError(sb.current_settings().arithmetic)

    with sb.settings(arithmetic="hopper"):
        y = Failing.apply(*factors()[:2])
    with pytest.raises(ValueError, match="hopper"):
        y.sum().backward()
    assert sb.current_settings().arithmetic == "ieee"


def test_convolution():
    x, w = (each.detach()[:, :, None].repeat(1, 1, 2) for each in factors()[:2])
    with sb.settings(arithmetic="hopper"):
        found, expected = F.conv1d(x, w), sb.conv(x, w)
        assert same(
            F.conv_transpose1d(x[..., :1], w[..., :1].transpose(0, 1)),
            F.conv1d(x[..., :1], w[..., :1]),
        )
    assert same(found, expected) and not same(found, F.conv1d(x, w))


def in_full(x, leading):
    """As [batch, heads, tokens, width], with a copy of each head for each of the result's."""
    if x.dim() > 2 and x.shape[-3] != leading[-1]:
        x = x.repeat_interleave(leading[-1] // x.shape[-3], -3)
    return x.expand(*leading, -1, -1).reshape(-1, leading[-1] if leading else 1, *x.shape[-2:])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "leading",
    [
        [(2, 4), (2, 2), (2, 2)],
        [(), (), ()],
        [(4,), (2,), (2,)],
        [(2, 4), (1, 4), (1, 4)],
        [(2, 4), (2, 2), (2, 1)],
        [(2, 3, 2), (2, 3, 2), (2, 3, 2)],
    ],
    ids=str,
)
def test_attention_of_any_shapes_reaches_the_operators(leading, dtype):
    operands = [drawn(*axes, 70, 8, dtype=dtype).requires_grad_() for axes in leading]
    grad, seen = drawn(*leading[0], 70, 8, dtype=dtype), torch.rand(70, 70) < 0.8
    with sb.settings(arithmetic="hopper"):
        y = attend(*operands, seen, enable_gqa=bool(leading[0]))
        g, *full = (in_full(x, leading[0]) for x in (grad, *operands))
        expected = sb.attention(*full, seen), *sb.attention_backward(g, *full, seen)
    assert same(y, expected[0].view_as(y)) and not same(y, sb.attention(*full, seen).view_as(y))
    found = torch.autograd.grad(y, operands, grad)
    assert all_same(found, torch.autograd.grad(full, operands, expected[1:]))


ATTENDING = {
    "directly": attend,
    "a copied mask": lambda q, k, v, mask: attend(q, k, v, mask.clone()),
    "a widened mask": lambda q, k, v, mask: attend(q, k, v, mask.float()),
    "a checkpoint": functools.partial(checkpoint, attend, use_reentrant=False),
    "a reentrant checkpoint": functools.partial(checkpoint, attend, use_reentrant=True),
}


@pytest.mark.parametrize("name", ATTENDING)
def test_a_windows_mask_gives_the_windows_bits_though_saved_tensors_are_copied(name):
    """Each three keys are alike and their values cancel, so the places of the steps show."""
    q, grad = drawn(2, 2, 90, 8), drawn(2, 2, 90, 8)
    k, v = (drawn(2, 2, 30, 8).repeat_interleave(3, 2) for _ in range(2))
    v[:, :, 2::3] *= -2
    operands = [x.requires_grad_() for x in (4 * q, k, v)]
    is_real = torch.arange(90) >= torch.tensor([[0], [7]])
    mask, window = windows.causal_mask(is_real, 21), {"causal": True, "window": 21}
    with sb.settings(arithmetic="hopper"):
        with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x):
            y = ATTENDING[name](*operands, mask)
        assert same(y, sb.attention(*operands, is_real[:, None, None], **window))
        assert not same(y, attend(*operands, mask == 0))
        expected = sb.attention_backward(grad, *operands, is_real[:, None, None], **window)
    y.backward(grad)
    assert all_same([x.grad for x in operands], expected)


def test_a_mask_that_only_begins_as_a_windows_is_taken_as_it_is():
    q, mask = drawn(2, 2, 30, 8), windows.causal_mask(torch.ones(2, 30, dtype=torch.bool), 7)
    mask[1, 0, 20, 18] = -torch.inf
    with sb.settings(arithmetic="hopper"):
        assert same(attend(q, q, q, mask), sb.attention(q, q, q, mask))


def test_attention_that_only_f32_steps_could_compute_is_refused():
    q = drawn(1, 2, 5, 8)
    attend(q, q, q, dropout_p=0.1)
    with sb.settings(arithmetic="hopper"):
        attend(q.float(), q.float(), q.float(), dropout_p=0.1)
        with pytest.raises(NotReproducibleError, match="no dropout, unless the arithmetic is ieee"):
            attend(q, q, q, dropout_p=0.1)
        with pytest.raises(NotReproducibleError, match="16 axes"):
            attend(*[q[(None,) * 13]] * 3)


CHILDREN = """
import multiprocessing, samebits, torch

def arithmetic():
    return samebits.current_settings().arithmetic

if __name__ == "__main__":
    print(arithmetic())
    with samebits.settings(arithmetic="ampere"):
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply(arithmetic))
"""


def test_the_launcher_and_multiprocessing_pass_it_on(tmp_path):
    (tmp_path / "children.py").write_text(CHILDREN)
    done = execute(*RUN, "--arithmetic=hopper", "--", sys.executable, tmp_path / "children.py")
    assert done.stdout.split() == ["hopper", "ampere", "ampere"]
