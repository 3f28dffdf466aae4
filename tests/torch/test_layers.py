"""The layers beside convolution and attention: against stock PyTorch, and across batches."""

import itertools

import pytest
import samebits.torch
import torch
import torch.nn.functional as F
from conftest import needs_full, same
from torch import nn


def resizing(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


def unpooled(x):
    return F.max_unpool2d(*F.max_pool2d(x, 3, 2, return_indices=True), 3, 2)


def warping(mode, padding, aligned):
    """Each image takes its grid, which reaches well past its edges, from its own first channels."""

    def warp(x):
        grid = x[:, :2, :5].movedim(1, -1) * 1.7
        return F.grid_sample(x, grid, mode, padding, aligned)

    return warp


def affine_in_3d(x):
    grid = F.affine_grid(x[:, 0, :3, :4], (len(x), 2, 3, 4, 5), align_corners=False)
    return F.grid_sample(x.unflatten(1, (2, 5)), grid, align_corners=False)


OF_IMAGES = {
    "grid_sample": warping("bilinear", "zeros", False),
    "grid_sample, reflected": warping("bilinear", "reflection", False),
    "grid_sample, nearest": warping("nearest", "border", True),
    "grid_sample, bicubic": warping("bicubic", "reflection", True),
    "affine_grid": affine_in_3d,
    "group_norm": lambda x: F.group_norm(x, 2),
    "instance_norm": F.instance_norm,
    "hardswish": lambda x: F.hardswish(x * 2),
    "relu6": lambda x: F.relu6(F.relu6(x * 4) * 2 - 1, inplace=True),
    "fold": lambda x: F.fold(F.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1),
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


def test_image_layers_agree_with_pytorch_in_any_batch_and_layout():
    x = seeded(3, 10, 9, 13)
    expected = {name: with_gradient(function, x) for name, function in OF_IMAGES.items()}
    with samebits.torch.mode():
        actual = {name: with_gradient(function, x) for name, function in OF_IMAGES.items()}
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-11)
        for (name, function), images in itertools.product(
            OF_IMAGES.items(), (x.float(), x.bfloat16())
        ):
            whole = with_gradient(function, images)
            last = with_gradient(function, images.contiguous(memory_format=torch.channels_last))
            alone = with_gradient(function, images[1:2])
            assert all(map(same, whole, last)), name
            assert all(map(same, (y[1:2] for y in whole), alone)), name


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_nearest_element_is_one_in_any_layout_and_gets_the_gradient(mode, dtype):
    """On each of these, some of PyTorch's kernels disagree."""
    for length, function in (
        (141, resizing("nearest", scale_factor=(1, 2.005))),
        (6, resizing("nearest", size=(2, 141))),
        (6, resizing("nearest-exact", size=(2, 141))),
        (82, resizing("nearest-exact", size=(2, 141))),
    ):
        x = torch.arange(length, dtype=dtype).repeat(1, 4, 2, 1).requires_grad_()
        y = function(x)
        assert same(y.detach(), function(x.detach().contiguous(memory_format=torch.channels_last)))
        (of_x,) = torch.autograd.grad(y.sum(), x)
        assert of_x[0, 0, 0].tolist() == y[0, 0, 0].long().bincount(minlength=length).tolist()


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
        torch.testing.assert_close((packed, dense), expected, rtol=0, atol=1e-11)
        alone = run_packed(network, sequences[:1])
        # A GRU's state has three uses, whose gradients autograd groups by where a sequence ends.
        assert same(packed[0], alone[0]) and (kind is nn.GRU or same(packed[1], alone[1]))
        alone = with_gradient(lambda x: network(x)[0], x[:1])
        assert all(map(same, (y[:1] for y in dense), alone))


def agree(function, *operands):
    """Returns the mode's results and the gradients of the operands, which must be PyTorch's."""

    def run():
        given = [x.detach().clone().requires_grad_() for x in operands]
        results = function(*given)
        y, *others = results if isinstance(results, tuple) else (results,)
        gradients = torch.autograd.grad(y, given, seeded(*y.shape))
        return y.detach(), *others, *gradients

    expected = run()
    with samebits.torch.mode():
        actual = run()
    actual, expected = ([y.to_dense() for y in each] for each in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-10, equal_nan=True)
    return actual


def test_every_form_of_batch_norm_agrees_with_pytorch():
    aten, x, (weight, bias, mean, variance) = torch.ops.aten, seeded(3, 4, 5), seeded(4, 4).abs()

    def through(operator, *rest):
        def run(*operands):
            running = mean.clone(), variance.clone()
            return *(y for y in operator(*operands, *running, *rest) if y.numel()), *running

        return run

    agree(through(aten._native_batch_norm_legit, True, 0.3, 1e-3), x, weight, bias)
    agree(through(aten._native_batch_norm_legit_functional, True, 0.3, 1e-3), x, weight, bias)
    agree(through(aten._batch_norm_with_update, 0.3, 1e-3), x, weight, bias)
    agree(through(aten._batch_norm_no_update, 0.3, 1e-3), x, weight, bias)
    for operator, operands, rest in (
        (aten.batch_norm_update_stats, (x,), (0.3,)),
        (aten._batch_norm_with_update_functional, (x, weight, bias), (0.3, 1e-3)),
    ):
        expected = through(operator, *rest)(*operands)
        with samebits.torch.mode():
            torch.testing.assert_close(through(operator, *rest)(*operands), expected)


def test_batch_norm_has_the_same_bits_with_its_channels_last(mode):
    x = seeded(5, 19, 9, 13, dtype=torch.float32)
    x[:, 1], x[:, 2], x[:, 3], x[0, 4] = 3.3, x[:, 2] * 1e30, x[:, 3] + 1e5, torch.inf
    found = []
    for layout in (torch.contiguous_format, torch.channels_last):
        norm = nn.BatchNorm2d(19)
        y, of_x = with_gradient(norm, x.contiguous(memory_format=layout))
        assert y.is_contiguous(memory_format=layout) and of_x.is_contiguous(memory_format=layout)
        found.append((y, of_x, norm.running_mean, norm.running_var))
    assert all(map(same, *found))


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_of_a_transposed_tensor_can_be_viewed_flat(training):
    def flat(x):
        return F.batch_norm(x.mT, *seeded(2, 4).abs(), training=training).view(3, -1)

    agree(flat, seeded(3, 5, 4))


def test_a_draw_from_transposed_chances_can_be_viewed_flat(mode):
    chances = (seeded(3, 4) > 0).double().T
    assert same(torch.bernoulli(chances).view(-1), chances.flatten())


def test_max_pool_keeps_pytorchs_indices_for_ties_and_nans():
    x = seeded(2, 3, 8, 8).round()
    x[0, 0] = -torch.inf
    agree(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)
    x[1, 1, 2, 2:4] = torch.nan
    agree(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)


INDICES, OFFSETS = torch.tensor([4, 1, 4, 0, 2, 2, 2, 6, 1]), torch.tensor([0, 3, 3, 4, 7])


def in_every_mode(table, indices=INDICES, offsets=OFFSETS):
    choices = itertools.product(("sum", "mean", "max"), (None, 2))
    return torch.stack(
        [F.embedding_bag(indices, table, offsets, mode=m, padding_idx=row) for m, row in choices]
    )


@pytest.mark.parametrize(("width", "sparse"), [(1, False), (20, True)])
def test_embedding_bags_agree_with_pytorch_and_ignore_other_bags(width, sparse):
    def weighted(table, weights):
        options = {"mode": "sum", "padding_idx": 2, "sparse": sparse, "per_sample_weights": weights}
        return F.embedding_bag(INDICES.int(), table, OFFSETS.int(), **options)

    table = seeded(100, width)
    agree(weighted, table, seeded(9))
    bags, _ = agree(in_every_mode, table)
    with samebits.torch.mode():
        assert same(bags[:, :1], in_every_mode(table, INDICES[None, :3], None))


def test_an_embedding_bag_scales_by_frequency_as_an_embedding_does(mode):
    table = seeded(7, 3).requires_grad_()
    bags = F.embedding_bag(INDICES, table, OFFSETS, mode="sum", scale_grad_by_freq=True)
    rows = F.embedding(INDICES, table, scale_grad_by_freq=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), table) for y in (bags, rows)))


def test_bad_bags_and_targets_are_errors(mode):
    with pytest.raises(RuntimeError, match="offsets must not decrease"):
        F.embedding_bag(INDICES, seeded(7, 3), torch.tensor([0, 5, 2]))
    with pytest.raises((RuntimeError, IndexError), match=r"(?i)idx|index"):
        F.embedding_bag(INDICES, seeded(5, 3), OFFSETS)
    with pytest.raises(RuntimeError, match="not among the 4 classes"):
        F.ctc_loss(seeded(5, 1, 4), torch.tensor([[1, 4]]), [5], [2])


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_loss_agrees_with_pytorch_and_ignores_other_samples(zero_infinity):
    """The targets repeat a label, are too long for their input, are empty, and have no input."""
    targets = torch.tensor([[1, 1, 3, 0], [2, 2, 2, 1], [0] * 4, [3, 1, 2, 3], [0] * 4])
    steps, lengths = [7, 5, 3, 9, 0], [3, 4, 0, 4, 0]

    def loss(logits, targets=targets):
        count = logits.shape[1]
        return F.ctc_loss(
            logits.log_softmax(2), targets, steps[:count], lengths[:count], 0, "none", zero_infinity
        )

    logits = seeded(9, 5, 4)
    losses, of_logits = agree(loss, logits)
    assert same(losses, agree(lambda x: loss(x, targets[targets > 0]), logits)[0])
    alone = agree(lambda x: loss(x, targets[:1, :3]), logits[:7, :1])
    assert same(losses[:1], alone[0]) and same(of_logits[:7, :1], alone[1])


def test_margin_losses_agree_with_pytorch():
    x, classes = seeded(3, 5), torch.tensor([4, 0, 2])
    labels = torch.tensor([[3, 0, -1, 1, 1], [-1, 0, 0, 0, 0], [2, 2, 4, 1, -1]])

    def losses(x, reduction):
        yield F.multilabel_margin_loss(x, labels, reduction=reduction)
        yield F.multi_margin_loss(x, classes, 2, 0.7, seeded(5), reduction=reduction)

    agree(lambda x: torch.hstack([y for how in ("none", "mean", "sum") for y in losses(x, how)]), x)


@pytest.mark.filterwarnings("ignore::samebits.torch.BuiltWithoutModeWarning")
def test_weight_norm_and_spectral_norm_agree_with_pytorch():
    for dim, shape in ((0, (4, 1, 1)), (2, (1, 1, 5))):
        agree(lambda v, g, dim=dim: torch._weight_norm(v, g, dim), seeded(4, 3, 5), seeded(*shape))
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(5, 4).double())

    def run(weight):
        state = {name: part.clone() for name, part in layer.named_buffers()}
        state["parametrizations.weight.original"] = weight
        return torch.func.functional_call(layer, state, seeded(2, 5))

    agree(run, seeded(4, 5))


def test_second_derivatives_agree_with_pytorch():
    def gradient(x):
        names = ("avg_pool", "adaptive_max_pool", "bicubic", "reflection", "fold", "group_norm")
        total = sum(OF_IMAGES[name](x).pow(3).mean() for name in names)
        return torch.autograd.grad(total, x, create_graph=True)

    agree(gradient, seeded(1, 2, 9, 13))


@needs_full
def test_tangents_of_glu_and_of_its_gradient_agree_with_pytorch():
    def tangents(x, along):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x.clone().requires_grad_(), along)
            y = F.glu(dual)
            (of_x,) = torch.autograd.grad(y, dual, y, create_graph=True)
            return [torch.autograd.forward_ad.unpack_dual(z).tangent.detach() for z in (y, of_x)]

    operands = seeded(2, 3, 8)
    expected = tangents(*operands)
    with samebits.torch.mode():
        torch.testing.assert_close(tangents(*operands), expected)


def test_rrelu_draws_a_slope_for_each_negative_element(mode):
    x = seeded(2000).requires_grad_()
    y = F.rrelu(x, 0.1, 0.3, training=True)
    (slopes,) = torch.autograd.grad(y.sum(), x)
    drawn = slopes[x <= 0]
    assert same(y.detach(), x.detach() * slopes) and (slopes[x > 0] == 1).all()
    assert 0.1 <= drawn.min() < 0.11 and 0.29 < drawn.max() < 0.3 and abs(drawn.mean() - 0.2) < 0.01
