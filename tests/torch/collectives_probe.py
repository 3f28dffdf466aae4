"""Reductions, DDP and FSDP2 on the workers of a job. Worker 0 prints the weights' digests.

Start it with torchrun, or give it a number of workers to fork, which spares their imports.
"""

import copy
import datetime
import json
import multiprocessing
import socket
import sys

import pytest
import samebits
import torch
import torch._dynamo  # the optimisers import it, so do that once, before forking
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

PATIENCE = datetime.timedelta(minutes=3)
Op = dist.ReduceOp
REDUCTIONS = {
    Op.SUM: samebits.sum,
    Op.AVG: samebits.mean,
    Op.PRODUCT: samebits.prod,
    Op.MAX: samebits.max,
    Op.MIN: samebits.min,
}


def assert_same(actual, expected):
    assert (actual.dtype, samebits.digest(actual)) == (expected.dtype, samebits.digest(expected))


def check_reductions(rank, ranks):
    torch.manual_seed(0)
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        for operation, reduce in REDUCTIONS.items():
            for count in (0, 1, 7, 600):
                terms = torch.randn(ranks, count, dtype=dtype)
                mine = terms[rank].clone()
                dist.all_reduce(mine, operation)
                assert_same(mine, reduce(terms, axis=0))

    terms = torch.randn(ranks, ranks * 5, 8)
    total = samebits.sum(terms, axis=0)
    strided = terms[rank].clone().t()
    work = dist.all_reduce(strided, async_op=True)
    assert work.wait() and work.is_completed()
    assert_same(work.get_future().value()[0].t(), total)
    assert_same(functional.all_reduce(terms[rank], "sum", dist.group.WORLD).wait(), total)
    parts = [part.clone() for part in terms[rank].split(4)]
    dist.all_reduce_coalesced(parts)
    assert_same(torch.cat(parts), total)
    numbers = torch.view_as_complex(terms[rank].clone().view(-1, 2))
    dist.all_reduce(numbers)
    assert_same(torch.view_as_real(numbers).view_as(total), total)

    mine = terms[rank].clone()
    dist.reduce(mine, ranks - 1)
    assert_same(mine, total if rank == ranks - 1 else terms[rank])
    shard = torch.empty(5, 8)
    dist.reduce_scatter_tensor(shard, terms[rank])
    assert_same(shard, total.chunk(ranks)[rank])
    lengths = [*range(ranks - 1), ranks * 5 - sum(range(ranks - 1))]
    shard = torch.empty(lengths[rank], 8)
    dist.reduce_scatter(shard, list(terms[rank].split(lengths)))
    assert_same(shard, total.split(lengths)[rank])
    with pytest.raises((RuntimeError, ValueError)):
        dist.all_reduce(mine, Op.BAND)

    ends = dist.new_group([0, ranks - 1], timeout=PATIENCE)
    if rank in (0, ranks - 1):
        dist.all_reduce(mine := terms[rank].clone(), group=ends)
        assert_same(mine, terms[0] + terms[-1])


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(7, 33), nn.LayerNorm(33), nn.GELU(), nn.Linear(33, 5))


def train(model, rows):
    """Three steps, each on these rows of a batch of 12."""
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    generator = torch.Generator().manual_seed(1)
    for _ in range(3):
        model(torch.randn(12, 7, generator=generator)[rows]).float().square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
    wholes = (p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters())
    return torch.cat([whole.detach().flatten() for whole in wholes])


def sharded(model, layers, **options):
    for layer in layers:
        fully_shard(model[layer], **options)
    return fully_shard(model, **options)


def trained(rank, ranks):
    model, rows = network(), slice(rank, None, ranks)
    alone = train(copy.deepcopy(model), slice(None))
    found = {"ddp": train(DistributedDataParallel(copy.deepcopy(model)), rows)}
    for options in ({"bucket_cap_mb": 1e-5}, {"find_unused_parameters": True}):
        assert_same(train(DistributedDataParallel(network(), **options), rows), found["ddp"])
    found["fsdp"] = train(sharded(network(), [0, 3]), rows)
    assert_same(train(sharded(network(), []), rows), found["fsdp"])
    for weights in found.values():
        torch.testing.assert_close(weights, alone)

    compressing = DistributedDataParallel(network())
    compressing.register_comm_hook(None, bf16_compress_hook)
    found["ddp in bf16"] = train(compressing, rows)
    mixed = MixedPrecisionPolicy(param_dtype=torch.bfloat16)
    found["fsdp in bf16"] = train(sharded(network(), [0, 3], mp_policy=mixed), rows)
    for weights in found.values():
        torch.testing.assert_close(weights, alone, atol=2e-3, rtol=0)
    return {name: samebits.digest(weights) for name, weights in found.items()}


def work(**joining):
    dist.init_process_group("gloo", timeout=PATIENCE, **joining)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    check_reductions(rank, ranks)
    digests = trained(rank, ranks)
    if rank == 0:
        print(json.dumps(digests), flush=True)
    dist.destroy_process_group()


def work_as(rank, count, listener):
    """The workers meet over TCP, as under torchrun."""
    serving = {"is_master": True, "master_listen_fd": listener.fileno()} if rank == 0 else {}
    store = dist.TCPStore(*listener.getsockname(), count, timeout=PATIENCE, **serving)
    work(store=store, rank=rank, world_size=count)


def fork(count):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        context = multiprocessing.get_context("fork")
        workers = [context.Process(target=work_as, args=(r, count, listener)) for r in range(count)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    return any(worker.exitcode for worker in workers)


if __name__ == "__main__":
    sys.exit(fork(int(sys.argv[1])) if sys.argv[1:] else work())
