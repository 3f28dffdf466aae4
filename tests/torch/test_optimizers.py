"""Every form of an optimiser, and of clipping, gives the bits of the plain one."""

import inspect
import sys

import pytest
import samebits.torch
import torch
from conftest import same
from samebits._mode.replacements.optimizers import plain_step
from torch import nn, optim

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
WITH_FOREACH = [
    kind
    for kind in vars(optim).values()
    if inspect.isclass(kind) and "foreach" in inspect.signature(kind).parameters
]
FUSED = [
    (optim.AdamW, {"eps": 1e-3}),
    (optim.AdamW, {"eps": 1e-3, "amsgrad": True, "maximize": True, "betas": (0.3, 0.9)}),
    (optim.AdamW, {"eps": 1e-3, "lr": torch.tensor(0.03), "weight_decay": 0.3}),
    (optim.AdamW, {"eps": 1e-3, "betas": (torch.tensor(0.8), torch.tensor(0.9))}),
    (optim.AdamW, {"eps": 1e-3, "lr": torch.tensor(0.03, dtype=torch.float64)}),
    (optim.Adam, {"eps": 1e-3}),
    (optim.Adam, {"eps": 1e-3, "weight_decay": 0.1, "maximize": True, "betas": (0.0, 0.0)}),
    (optim.Adam, {"eps": 1e-3, "weight_decay": 0.1, "lr": torch.tensor([0.03]), "amsgrad": True}),
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.2, "lr": torch.tensor(0.03)}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "maximize": True}),
    (optim.Adagrad, {"eps": 1e-3, "lr_decay": 0.1, "weight_decay": 0.1, "maximize": True}),
    (optim.Adagrad, {"eps": 1e-3, "lr": torch.tensor(0.03)}),
]


@pytest.fixture(scope="module", autouse=True)
def mode_for_all():
    with samebits.torch.mode():
        yield


def parameters(dtype):
    torch.manual_seed(0)
    values = [torch.randn(37, 19), torch.randn(5, 9).T, torch.randn(())]
    return [nn.Parameter(x.to(dtype)) for x in values]


def weights_and_state(optimizer):
    params = optimizer.param_groups[0]["params"]
    return params + [x for p in params for _, x in sorted(optimizer.state[p].items())]


def train(kind, dtype, steps=3, **settings):
    params = parameters(dtype)
    optimizer = kind(params, **{"lr": 0.03} | settings)
    for step in range(steps):
        for param in params[: None if step else -1]:  # the last one joins late
            param.grad = torch.randn_like(param)
        optimizer.step()
    assert all(p.isfinite().all() for p in params) and not same(params[0], parameters(dtype)[0])
    return weights_and_state(optimizer)


def assert_all_same(ours, plain):
    assert [same(a, b) for a, b in zip(ours, plain, strict=True)] == [True] * len(plain)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kind", "settings"), FUSED)
def test_a_fused_optimiser_has_the_plain_ones_bits(kind, settings, dtype, monkeypatch):
    fused, unfused = (train(kind, dtype, fused=form, **settings) for form in (True, False))
    # Under the mode, plain Adam takes one pass too, so this puts PyTorch's own steps back.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_single_tensor_adam", plain_step("adam"))
    plain = train(kind, dtype, **settings)
    assert_all_same(fused, plain)
    assert_all_same(unfused, plain)


@pytest.mark.parametrize("fused", [False, True])
def test_autograd_notices_a_step_between_forward_and_backward(fused):
    param = parameters(torch.float32)[0]
    loss, param.grad = param.square().sum(), torch.ones_like(param)
    optim.AdamW([param], fused=fused).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_parameter_at_an_odd_address_or_that_is_its_own_gradient_is_stepped_once():
    values = parameters(torch.float32)[0].detach().flatten()
    odd = torch.frombuffer(bytearray(1) + values.numpy().tobytes(), dtype=torch.float32, offset=1)
    params = [nn.Parameter(x) for x in (values.clone(), odd, values.clone())]
    for param, grad in zip(params, (values, values, params[2].detach()), strict=True):
        param.grad = grad
    optim.Adam(params, fused=True).step()
    assert not same(params[0], values)
    assert_all_same([param.clone() for param in params[1:]], [params[0]] * 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", WITH_FOREACH)
def test_a_foreach_optimiser_has_the_plain_ones_bits(kind, dtype):
    settings = {"steps": 7, "maximize": True}  # RAdam changes its formula at the sixth
    if kind is not optim.Rprop:
        settings["weight_decay"] = 0.1
    foreach, plain = (train(kind, dtype, foreach=form, **settings) for form in (True, False))
    assert_all_same(foreach, plain)


@pytest.mark.parametrize("unscales_first", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"), [(optim.AdamW, {}), (optim.SGD, {"momentum": 0.9}), (optim.Adagrad, {})]
)
def test_a_scaler_skips_and_unscales_alike_for_every_form(kind, settings, unscales_first):
    def run(**form):
        params = parameters(torch.float32)
        optimizer = kind(params, lr=0.03, **settings, **form)
        scaler = torch.amp.GradScaler("cpu", init_scale=1000.0, growth_interval=2)
        for factor in (torch.inf, 1, 1, torch.nan, 1):
            optimizer.zero_grad()
            scaler.scale(sum(p.sin().sum() for p in params) * factor).backward()
            if unscales_first:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() == 500 and all(p.isfinite().all() for p in params)
        return weights_and_state(optimizer) + [p.grad for p in params]

    assert_all_same(run(fused=True), run())
    assert_all_same(run(foreach=True), run())


def test_sgds_operator_has_the_plain_steps_bits():
    """The optimiser does not call it under the mode, but a program may."""
    settings = {"lr": 0.03, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}
    ours, plain = [p.detach() for p in parameters(torch.float32)], parameters(torch.float32)
    momenta, optimizer = [torch.empty_like(p) for p in ours], optim.SGD(plain, **settings)
    for step in range(2):
        for param in plain:
            param.grad = torch.randn_like(param)
        torch._fused_sgd_(
            ours, [p.grad for p in plain], momenta, **settings,
            nesterov=False, maximize=False, is_first_step=step == 0,
        )  # fmt: skip
        optimizer.step()
    assert_all_same(ours + momenta, weights_and_state(optimizer))


def test_a_state_of_another_shape_is_rejected_before_any_weight_changes():
    params = parameters(torch.float32)
    optimizer = optim.AdamW(params, fused=True)
    for param in params:
        param.grad = torch.ones_like(param)
    optimizer.step()
    before = params[0].clone()
    optimizer.state[params[1]]["exp_avg"] = torch.zeros(2)
    with pytest.raises(RuntimeError, match="shape and dtype"):
        optimizer.step()
    assert same(params[0], before)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", [2, 1, 3, torch.inf])
def test_clipping_has_the_same_bits_in_every_form(order, dtype):
    def clip(foreach):
        params = parameters(dtype)
        for param in params:
            param.grad = torch.randn_like(param)
        norm = nn.utils.clip_grad_norm_(params, 0.7, order, True, foreach)
        after = nn.utils.get_total_norm([p.grad for p in params], order)
        assert after.item() == pytest.approx(0.7, rel=0.02)
        nn.utils.clip_grad_value_(params, 0.03, foreach)
        return [norm, *(p.grad for p in params)]

    assert_all_same(clip(True), clip(False))
    assert_all_same(clip(None), clip(False))
