"""torch.distributed's reductions are the tree over the ranks, so DDP and FSDP2 keep their bits."""

import json
import sys
from pathlib import Path

import pytest
import samebits.torch
import torch
import torch.distributed as dist
from conftest import OTHER_MACHINES, RUN, execute, needs_full

PROBE = Path(__file__).with_name("collectives_probe.py")


def digests(*words, **variables):
    # The gloo of older PyTorch releases prints lines of its own.
    lines = execute(*RUN, "--", sys.executable, *words, **variables).stdout.splitlines()
    (found,) = (json.loads(line) for line in lines if line.startswith("{"))
    return found


def test_ddp_and_fsdp2_end_in_the_same_weights_on_other_machines():
    here = digests(PROBE, 3, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")
    assert len(set(here.values())) == 4
    assert digests(PROBE, 3, **OTHER_MACHINES[0]) == here


@needs_full
@pytest.mark.parametrize("workers", [2, 4])
def test_under_torchrun(workers):
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={workers}", PROBE]
    here = digests(*torchrun, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")
    for machine in OTHER_MACHINES:
        assert digests(*torchrun, **machine) == here


def test_a_reduction_is_refused_just_while_there_is_a_training(mode):
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        model, x = torch.nn.Linear(2, 2), torch.ones(3)
        training = samebits.torch.Training(model, torch.optim.SGD(model.parameters(), 1))
        with pytest.raises(samebits.torch.NotReproducibleError, match="tree_sum"):
            dist.all_reduce(x)
        del training
        dist.all_reduce(x)
        assert x.tolist() == [1, 1, 1]
    finally:
        dist.destroy_process_group()
