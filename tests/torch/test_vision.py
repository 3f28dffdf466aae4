"""Unchanged scripts train torchvision's and timm's models, a U-Net and an LSTM."""

import copy
import functools
import json
import sys
from pathlib import Path

import pytest
import samebits.torch
import torch
from conftest import OTHER_MACHINES, RUN, execute, needs_full

pytest.importorskip("timm")
import vision_probe

PROBE = [*RUN, "--", sys.executable, Path(__file__).with_name("vision_probe.py")]
SIZES = ["small", pytest.param("real", marks=needs_full)]
without_onednn = functools.partial(torch.backends.mkldnn.flags, False, allow_tf32=None)


@pytest.mark.parametrize("size", SIZES)
def test_training_ends_in_one_digest_on_any_instruction_set_and_thread_count(size):
    here = json.loads(execute(*PROBE, size, OMP_NUM_THREADS="2").stdout)
    for name, digests in here["models"].items():
        assert len({*digests.values()}) == 3, f"an epoch left {name} as it was"
    for machine in OTHER_MACHINES if size == "real" else OTHER_MACHINES[:1]:
        assert json.loads(execute(*PROBE, size, **machine).stdout) == here, machine


def gradient(model, images, labels):
    loss = vision_probe.loss_of(model, images, labels)
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])


def without_randomness(model):
    """The mode's random numbers are not stock PyTorch's. Batch norm stays in training."""
    for module in model.eval().modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train()
    return model


@pytest.mark.filterwarnings("ignore::samebits.torch.BuiltWithoutModeWarning")
@pytest.mark.parametrize("size", SIZES)
def test_gradients_are_as_near_the_exact_ones_as_those_of_stock_pytorch(size):
    torch.manual_seed(0)
    side = vision_probe.SIDES[size]
    images, labels = torch.randn(4, 3, side, side), torch.arange(4)

    def errors(model, exact):
        found = [gradient(model, images, labels)]
        # Without AVX-512, oneDNN has no LSTM in bf16, and stock PyTorch does not notice.
        with torch.autocast("cpu", torch.bfloat16), without_onednn():
            found.append(gradient(model, images, labels))
        return [((each - exact).norm() / exact.norm()).item() for each in found]

    for name, build in vision_probe.MODELS[size].items():
        model = without_randomness(build())
        with torch.no_grad():  # a head or a layer scale that starts at 0 would hide the rest
            for weight in model.parameters():
                weight += 0.01 * torch.randn_like(weight)
        wide = copy.deepcopy(model).double()
        exact = gradient(wide, images.double(), labels)
        stock = errors(model, exact)
        with samebits.torch.mode():
            ours, in_f64 = errors(model, exact), gradient(wide, images.double(), labels)
        assert (in_f64 - exact).norm() < 1e-6 * exact.norm(), name
        # In f32, one rounding can take an input across the kink of a ReLU, on either side.
        assert ours[0] < 3 * stock[0] + 2e-3 and ours[1] < 2 * stock[1], (name, ours, stock)
