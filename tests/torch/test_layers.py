"""The layers beside convolution and attention: against stock PyTorch, and across batches."""

import pytest
import samebits.torch
import torch
import torch.nn.functional as F
from conftest import same
from torch import nn


def resizing(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


def unpooled(x):
    return F.max_unpool2d(*F.max_pool2d(x, 3, 2, return_indices=True), 3, 2)


OF_IMAGES = {
    "avg_pool": lambda x: F.avg_pool2d(x, (3, 4), (2, 3), 1, True, count_include_pad=False),
    "avg_pool3d": lambda x: F.avg_pool3d(x, 3, 2, 1, True),
    "adaptive_avg_pool": lambda x: F.adaptive_avg_pool2d(x, (4, 17)),
    "adaptive_max_pool": lambda x: F.adaptive_max_pool2d(x, (4, 17)),
    "max_pool and unpool": unpooled,
    "nearest": resizing("nearest", size=(25, 4)),
    "nearest-exact": resizing("nearest-exact", scale_factor=2),
    "bilinear": resizing("bilinear", scale_factor=1.7),
    "bicubic": resizing("bicubic", size=(5, 30), align_corners=True),
    "antialiased": resizing("bicubic", size=(3, 20), antialias=True),
    "reflection": lambda x: F.pad(x, (3, 12, -2, 4), "reflect"),
    "replication": lambda x: F.pad(x, (20, -1, 0, 4), "replicate"),
}
if hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"):
    OF_IMAGES["lanczos"] = resizing("lanczos", size=(4, 30), antialias=True)


def seeded(*shape, dtype=torch.float64):
    """The same numbers with and without the mode."""
    numbers = torch.randint(-(2**20), 2**20, shape, generator=torch.Generator().manual_seed(1))
    return (numbers.double() / 2**19).to(dtype)


def with_gradient(function, x):
    """Every sample of the batch is given the same gradient."""
    x = x.detach().requires_grad_()
    y = function(x)
    given = seeded(1, *y.shape[1:], dtype=y.dtype).expand_as(y)
    return y.detach(), *torch.autograd.grad(y, x, torch.empty_like(y).copy_(given))


@pytest.mark.parametrize("name", OF_IMAGES)
def test_an_image_layer_agrees_with_pytorch_in_any_batch_and_layout(name):
    function, x = OF_IMAGES[name], seeded(3, 10, 9, 13)
    expected = with_gradient(function, x)
    with samebits.torch.mode():
        torch.testing.assert_close(with_gradient(function, x), expected, rtol=0, atol=1e-12)
        for images in (x.float(), x.bfloat16()):
            whole = with_gradient(function, images)
            last = with_gradient(function, images.contiguous(memory_format=torch.channels_last))
            assert all(map(same, whole, last))
            assert all(map(same, (y[1:2] for y in whole), with_gradient(function, images[1:2])))


def run_packed(network, sequences):
    """The padded outputs, and the gradient of the first sequence."""
    first = sequences[0].detach().requires_grad_()
    packed = nn.utils.rnn.pack_sequence([first, *sequences[1:]], enforce_sorted=False)
    y, _ = nn.utils.rnn.pad_packed_sequence(network(packed)[0], batch_first=True)
    return y[0, : len(first)].detach(), *torch.autograd.grad(y[0].square().sum(), first)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(nn.LSTM, {}), (nn.LSTM, {"proj_size": 3}), (nn.GRU, {}), (nn.RNN, {"nonlinearity": "relu"})],
)
@pytest.mark.filterwarnings("ignore::samebits.torch.BuiltWithoutModeWarning")
def test_a_recurrent_network_agrees_with_pytorch_and_ignores_other_sequences(kind, options):
    torch.manual_seed(0)
    network = kind(5, 7, 2, batch_first=True, bidirectional=True, **options).double()
    x = seeded(3, 6, 5)
    sequences = [x[0, :4], x[1], x[2, :1]]
    expected = run_packed(network, sequences), with_gradient(lambda x: network(x)[0], x)
    with samebits.torch.mode():
        packed, dense = run_packed(network, sequences), with_gradient(lambda x: network(x)[0], x)
        torch.testing.assert_close((packed, dense), expected, rtol=0, atol=1e-12)
        alone = run_packed(network, sequences[:1])
        # A GRU's state has three uses, whose gradients autograd groups by where a sequence ends.
        assert same(packed[0], alone[0]) and (kind is nn.GRU or same(packed[1], alone[1]))
        alone = with_gradient(lambda x: network(x)[0], x[:1])
        assert all(map(same, (y[:1] for y in dense), alone))
