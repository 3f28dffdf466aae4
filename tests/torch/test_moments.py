"""Moments under the mode, on rows where two plain passes fail."""

import pytest
import torch
import torch.nn.functional as F
from conftest import same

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
