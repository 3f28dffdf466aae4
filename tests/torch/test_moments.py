"""Moments under the mode, on rows where two plain passes fail."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from conftest import same
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.usefixtures("mode")
NORMS = {
    "layer": lambda x: F.layer_norm(x, x.shape[-1:], eps=1e-12),
    "native layer": lambda x: torch.native_layer_norm(x, x.shape[-1:], None, None, 1e-12)[0],
    "group": lambda x: F.group_norm(x[:, None], 1, eps=1e-12)[:, 0],
    "instance": lambda x: F.instance_norm(x[None], eps=1e-12)[0],
    "batch": lambda x: F.batch_norm(x.T, None, None, training=True, eps=1e-12).T,
}


def hard_rows():
    offsets = torch.tensor([0, 1e6, 0, 2e38, 0, -1e25, 0])[:, None]
    spreads = torch.tensor([1, 0.25, 3e38, 1e38, 1e-30, 1e19, 1e19])[:, None]
    return offsets + spreads * (torch.rand(7, 77) * 2 - 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("length", [3, 7, 768])
def test_a_constant_row_has_no_spread(dtype, length):
    values = torch.cat([torch.randn(200) * 100, torch.tensor([3e38, -1e-30, 0])]).to(dtype)
    x = values[:, None].repeat(1, length)
    variance, mean = torch.var_mean(x, 1)
    assert not variance.any() and not x.std(1).any() and same(mean, values)
    for name, norm in NORMS.items():
        assert not norm(x).any(), name


def test_moments_are_right_wherever_the_result_is_in_range():
    x = hard_rows()
    for function in (torch.var, torch.std, lambda x, dim: torch.std_mean(x, dim)[1]):
        torch.testing.assert_close(
            function(x, 1), function(x.double(), 1).float(), atol=0, rtol=1e-5
        )
    wide = torch.tensor([[1e300, -1e300], [3e-300, 1e-300]], dtype=torch.float64)
    assert wide.std(1, correction=0).tolist() == pytest.approx([1e300, 1e-300], rel=1e-15, abs=0)


@pytest.mark.parametrize("name", NORMS)
def test_norms_are_right_and_a_hard_row_leaves_its_neighbours_alone(name):
    x = hard_rows()
    torch.testing.assert_close(NORMS[name](x), NORMS[name](x.double()).float())
    assert same(NORMS[name](x)[:1], NORMS[name](x[:1]))


def test_an_infinite_row_keeps_its_mean():
    variance, mean = torch.var_mean(torch.tensor([[torch.inf] * 2, [1, torch.inf]]), 1)
    assert variance.isnan().all() and mean.tolist() == [torch.inf] * 2


SPREADS = {
    "std": lambda x: x.std(1, keepdim=True),
    "std and mean": lambda x: torch.stack(torch.std_mean(x, 1), 1),
}


def gradient(function, x):
    y = function(x := x.clone().requires_grad_())
    return torch.autograd.grad(y, x, (torch.arange(y.shape[1]) % 3 + 1.0).to(y).expand_as(y))[0]


def assert_rows_close(got, wanted, tolerance):
    assert ((got - wanted).abs() <= tolerance * wanted.abs().amax(1, keepdim=True)).all()


@pytest.mark.parametrize("name", NORMS | SPREADS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_gradients_are_right_and_a_hard_row_leaves_its_neighbours_alone(name, dtype, tolerance):
    function = (NORMS | SPREADS)[name]
    nearly_constant = 1024 * (1 + torch.finfo(dtype).eps * (torch.arange(77) % 5 == 0))
    x = torch.cat([hard_rows(), nearly_constant[None], torch.full((1, 77), 3e38)]).to(dtype)
    got = gradient(function, x)
    assert_rows_close(got, gradient(function, x.double()), tolerance)
    assert same(got[:1], gradient(function, x[:1]))


@pytest.mark.parametrize("name", NORMS)
def test_transforms_differentiate_a_nearly_constant_row(name):
    x = torch.stack([torch.randn(7), 1e6 + torch.arange(7) % 3 / 16, torch.full((7,), 7654321.0)])
    direction = torch.randn(3, 7)

    def both(x):
        y, tangent = torch.func.jvp(NORMS[name], (x,), (direction.to(x),))
        assert same(y, NORMS[name](x))
        return torch.cat([tangent, *torch.func.vjp(NORMS[name], x)[1](direction.to(x))])

    assert_rows_close(both(x), both(x.double()), 1e-5)


def test_var_has_the_same_right_gradient_under_a_transform():
    x = torch.stack([torch.randn(7), torch.full((7,), 0.7), 1e6 + torch.arange(7) % 3 / 16])
    got = gradient(lambda x: x.var(1, keepdim=True), x)
    assert_rows_close(got, (x.double() - x.double().mean(1, keepdim=True)) / 3, 1e-6)
    assert same(torch.func.vmap(torch.func.grad(torch.var))(x), got)
    assert same(x.clone().requires_grad_().var(1).detach(), x.var(1))


def test_covariances_of_hard_rows():
    constant = torch.stack([torch.full((7,), 0.7), torch.arange(7.0)])
    assert not torch.cov(constant)[0].any() and torch.corrcoef(constant)[0].isnan().all()
    x = hard_rows()
    torch.testing.assert_close(torch.corrcoef(x), torch.corrcoef(x.double()).float())
    x = x[[0, 1, 5, 6]]
    torch.testing.assert_close(torch.cov(x), torch.cov(x.double()).float(), atol=0, rtol=1e-4)
    with torch.inference_mode():
        assert same(torch.cov(x)[0, 0], torch.cov(x[0])) and torch.cov(constant[0]) == 0


def test_batch_norm_keeps_its_bias_beside_a_large_running_mean():
    mean, variance = torch.tensor([0.3, 123456.7, 3e38]), torch.tensor([1.0, 0, 0])
    x, bias = torch.stack([mean, mean + 0.5]), torch.full((3,), 0.3)
    y = F.batch_norm(x, mean, variance, None, bias)
    torch.testing.assert_close(y, (x - mean) / (variance + 1e-5).sqrt() + bias)
    assert same(y[:, :1], F.batch_norm(x[:, :1], mean[:1], variance[:1], None, bias[:1]))


@pytest.mark.parametrize(
    "norm",
    [
        lambda x, weight: F.layer_norm(x, (3,), weight, weight),
        lambda x, weight: F.batch_norm(x, None, None, weight, weight, training=True),
    ],
    ids=["layer", "batch"],
)
def test_second_derivatives_of_norms_match_differences(norm):
    def loss(v):
        return norm(v[3:].view(3, 3), v[:3]).sin().sum()

    v, grad = torch.randn(12, dtype=torch.float64), torch.func.grad(loss)
    steps = torch.eye(12, dtype=torch.float64) * 1e-6
    wanted = torch.stack([grad(v + step) - grad(v - step) for step in steps]) / 2e-6
    for outer, inner in itertools.product((torch.func.jacrev, torch.func.jacfwd), repeat=2):
        torch.testing.assert_close(outer(inner(loss))(v), wanted, atol=1e-5, rtol=1e-5)


def test_flops_can_be_counted_through_an_instance_norm():
    x = torch.randn(2, 3, 5)
    with FlopCounterMode(display=False):
        counted = F.instance_norm(x)
    assert same(counted, F.instance_norm(x))
