"""Operators that are taken whole, on the DTensors of one process."""

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from conftest import same
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

pytestmark = pytest.mark.usefixtures("mode")
CASES = {
    "layer_norm": (lambda x, weight: F.layer_norm(x, (9,), weight), (4, 9), (9,)),
    "rms_norm": (lambda x: F.rms_norm(x, (9,)), (4, 9)),
    "einsum": (lambda a, b: torch.einsum("bij,bkj->bik", a, b), (2, 3, 70), (2, 4, 70)),
    "attention": (F.scaled_dot_product_attention, *[(2, 2, 5, 8)] * 3),
    "cross_entropy": (lambda x: F.cross_entropy(x, torch.tensor([1, 0, 4, 2])), (4, 9)),
}


@pytest.fixture(scope="module")
def mesh():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    dist.destroy_process_group()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("placement", [Replicate(), Shard(0)], ids=str)
def test_a_dtensor_gets_the_plain_bits_and_keeps_its_placement(mesh, name, placement):
    function, *shapes = CASES[name]
    plain = [torch.randn(shape, requires_grad=True) for shape in shapes]
    placed = [distribute_tensor(x.detach(), mesh, [placement]).requires_grad_() for x in plain]
    wanted, got = function(*plain), function(*placed)
    assert got.placements == (placement if got.dim() else Replicate(),)
    assert same(got.full_tensor().detach(), wanted.detach())
    for y in (wanted, got):
        y.backward(y.detach())
    assert all(same(x.grad.full_tensor(), y.grad) for x, y in zip(placed, plain, strict=True))
