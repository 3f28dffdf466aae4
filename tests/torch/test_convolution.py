"""The gradients of convolution and transposed convolution under the mode."""

import functools

import pytest
import samebits as sb
import samebits.torch
import torch
from conftest import same
from torch.nn import functional as F

# The function, the shapes of x and of the weight, and the options.
CASES = {
    "1d": (F.conv1d, (3, 4, 21), (6, 4, 3), {"stride": 2, "padding": 1}),
    "same": (F.conv1d, (3, 4, 9), (6, 4, 4), {"padding": "same"}),
    "2d": (F.conv2d, (3, 9, 7, 10), (10, 9, 3, 3), {"padding": 1}),
    "pointwise": (F.conv2d, (3, 9, 7, 10), (10, 9, 1, 1), {"stride": 2}),
    "patches": (F.conv2d, (3, 3, 9, 12), (10, 3, 4, 4), {"stride": 4}),
    "groups": (F.conv2d, (3, 6, 11, 9), (4, 3, 3, 2), {"stride": 3, "dilation": 2, "groups": 2}),
    "depthwise": (F.conv2d, (3, 9, 8, 9), (9, 1, 5, 5), {"stride": 2, "padding": 2, "groups": 9}),
    "3d": (F.conv3d, (3, 2, 4, 5, 6), (3, 2, 2, 3, 2), {"stride": (1, 2, 2), "padding": 1}),
    "transposed 1d": (F.conv_transpose1d, (3, 4, 7), (4, 3, 3), {"stride": 2, "groups": 2}),
    "transposed 2d": (
        F.conv_transpose2d,
        *((3, 20, 4, 5), (20, 3, 3, 3)),
        {"stride": 2, "padding": 1, "output_padding": (1, 0)},
    ),
    "output padding past the stride": (
        F.conv_transpose2d,
        *((3, 4, 4, 5), (4, 3, 3, 2)),
        {"stride": (1, 2), "padding": 1, "dilation": 3, "output_padding": 2},
    ),
    "transposed 3d": (F.conv_transpose3d, (3, 4, 2, 3, 2), (4, 3, 2, 2, 2), {"stride": 2}),
}  # fmt: skip
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def problem(name, dtype=torch.float32):
    """The function, its three operands, and a gradient of its result."""
    function, x_shape, weight_shape, options = CASES[name]
    convolve = functools.partial(function, **options)
    torch.manual_seed(0)
    x, weight = torch.randn(x_shape), torch.randn(weight_shape)
    shape = convolve(x, weight).shape
    return convolve, *(t.to(dtype) for t in (x, weight, torch.randn(shape[1]), torch.randn(shape)))


def gradients(convolve, *tensors):
    *leaves, grad = (t.detach() for t in tensors)
    return torch.autograd.grad(convolve(*(t.requires_grad_() for t in leaves)), leaves, grad)


def second_derivatives(convolve, x, weight, bias, grad):
    leaves = [t.detach().requires_grad_() for t in (x, weight, grad)]
    first = torch.autograd.grad(
        convolve(*leaves[:2], bias), leaves[:2], leaves[2], create_graph=True
    )
    return torch.autograd.grad(first, leaves, (x, weight))


@pytest.fixture(scope="module")
def stock():
    """It comes before the mode, whose fixture has a narrower scope."""
    problems = {name: problem(name, torch.float64) for name in CASES}
    return {
        k: (given, gradients(*given), second_derivatives(*given)) for k, given in problems.items()
    }


def test_first_and_second_derivatives_agree_with_pytorch(stock, mode):
    for given, first, second in stock.values():
        torch.testing.assert_close(gradients(*given), first)
        torch.testing.assert_close(second_derivatives(*given), second)


def channels_last(t):
    return t.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_batch_and_the_layout_change_no_bit(mode, dtype):
    for name in CASES:
        convolve, x, weight, bias, grad = problem(name, dtype)
        expected = gradients(convolve, x, weight, bias, grad)
        assert same(gradients(convolve, x[1:2], weight, bias, grad[1:2])[0], expected[0][1:2]), name
        found = gradients(convolve, *map(channels_last, (x, weight)), bias, channels_last(grad))
        assert all(map(same, found, expected)), name
        assert x.dim() == 3 or found[0].stride(1) == 1, name


def test_gradients_for_each_sample_under_vmap_are_those_of_a_loop(mode):
    for name in ("2d", "depthwise", "transposed 2d"):
        convolve, x, weight, bias, grad = problem(name)

        def of_sample(x, grad, convolve=convolve, weight=weight, bias=bias):
            return torch.func.vjp(convolve, x[None], weight, bias)[1](grad[None])

        found = [each[2] for each in torch.func.vmap(of_sample)(x, grad)]
        assert all(map(same, found, gradients(convolve, x[2:], weight, bias, grad[2:]))), name


def test_an_empty_batch_gives_zeros_to_the_parameters(mode):
    for name in ("2d", "depthwise", "transposed 2d"):
        convolve, x, weight, bias, grad = problem(name)
        found = gradients(convolve, x[:0], weight, bias, grad[:0])
        assert all(map(same, found, map(torch.zeros_like, (x[:0], weight, bias))))


def test_the_functions_of_torch_nn_grad_are_the_operators(mode):
    _, x, weight, _, grad = problem("2d")
    assert same(
        torch.nn.grad.conv2d_input(x.shape, weight, grad, padding=1),
        sb.conv_backward_input(grad, weight, size=x.shape[2:], padding=1),
    )
    assert same(
        torch.nn.grad.conv2d_weight(x, weight.shape, grad, padding=1),
        sb.conv_backward_weight(grad, x, kernel=3, padding=1),
    )


def test_conv_tbc_is_conv1d_with_its_axes_moved(mode):
    _, x, weight, bias, _ = problem("1d")
    moved = x.permute(2, 0, 1).contiguous(), weight.permute(2, 1, 0).contiguous(), bias
    y = torch.conv_tbc(*moved, 1)
    assert y.is_contiguous() and same(y.permute(1, 2, 0), F.conv1d(x, weight, bias, padding=1))
    of_x, of_weight, of_bias = gradients(functools.partial(torch.conv_tbc, pad=1), *moved, y)
    expected = gradients(
        functools.partial(F.conv1d, padding=1), x, weight, bias, y.permute(1, 2, 0)
    )
    found = of_x.permute(1, 2, 0), of_weight.permute(2, 1, 0), of_bias
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_mistakes_get_errors_that_name_them(mode):
    _, x, weight, _, grad = problem("2d")
    with pytest.raises(RuntimeError, match="output padding must be smaller"):
        F.conv_transpose2d(grad, weight, output_padding=1)
    with pytest.raises(RuntimeError, match="grad has shape"):
        torch.nn.grad.conv2d_input(x.shape, weight, grad[..., 1:], padding=1)


@pytest.mark.parametrize("function", [F.conv1d, F.conv_transpose1d], ids=["plain", "transposed"])
def test_later_derivatives_have_the_arithmetic_of_the_forward_pass(mode, function):
    """Each dot holds 2^20, -2^20 and some terms of 2^-10, which a tensor core cuts away."""
    line = torch.tensor([2.0**10, -(2.0**10), *[2.0**-20] * 6])
    x = torch.full((8, 8, 1), 2.0**10, dtype=torch.bfloat16)
    grad = torch.stack([line.roll(i) for i in range(8)])[..., None].bfloat16()

    def derivatives(forward, backward):
        leaves = [t.clone().requires_grad_() for t in (x, x, grad)]
        with sb.settings(arithmetic=forward):
            y = function(*leaves[:2])
        with sb.settings(arithmetic=backward):
            first = torch.autograd.grad(y, leaves[:2], leaves[2], create_graph=True)
            second = torch.autograd.grad(first, leaves[:2], (x, x))
        return [t.detach() for t in (*first, *second)]

    plain = derivatives("ieee", "ieee")
    assert all(map(same, derivatives("ieee", "ampere"), plain))
    for arithmetic in ("hopper", "ampere"):
        expected = derivatives(arithmetic, arithmetic)
        assert all(map(same, derivatives(arithmetic, "ieee"), expected))
        assert not any(map(same, expected, plain))
