"""Attention in bf16, against PyTorch's FlashAttention and cuDNN back ends."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import samebits
from cuda import Replay
from products import Case
from races import OURS, Outcome, Run, Unavailable, check_bits, check_near, part_on_cpu, race

Work = Literal["prefill", "gradients", "decoding"]

BACK_ENDS = {"FlashAttention": "FLASH_ATTENTION", "cuDNN": "CUDNN_ATTENTION"}
_GROUP, _WIDTH = 4, 128
# Sequences, and the keys of each.
_PREFILLS = ((16, 512), (8, 2048), (2, 8192))
_DECODINGS = ((1, 1024), (1, 8192), (8, 4096), (32, 4096), (128, 1024))


def _import_torch() -> Any:
    try:
        import torch
        import torch.nn.attention
    except ImportError:
        raise Unavailable("PyTorch is not installed") from None
    if not torch.cuda.is_available():
        raise Unavailable("this PyTorch has no GPU")
    return torch


class _BackEnd:
    """A contender. PyTorch captures its own graphs, since it must know of the memory in them."""

    def __init__(self, run: Run, name: str, work: Work, copies: Sequence[Sequence[Any]]) -> None:
        self._run, self._name, self._work, self._copies = run, name, work, copies
        self.results: Sequence[Any] = ()

    def _call_on(self, torch: Any, operands: Sequence[Any]) -> Callable[[], Sequence[Any]]:
        *grad, q, k, v = map(torch.from_dlpack, operands)

        def forward() -> Sequence[Any]:
            attend = torch.nn.functional.scaled_dot_product_attention
            return [attend(q, k, v, is_causal=self._work != "decoding", enable_gqa=True)]

        if not grad:
            return forward
        leaves = [x.requires_grad_() for x in (q, k, v)]
        return functools.partial(torch.autograd.grad, forward(), leaves, grad, retain_graph=True)

    def __call__(self, count: int) -> Replay:
        torch, queue = _import_torch(), self._run.queue
        torch.cuda.set_device(queue.ordinal)
        stream, graph = torch.cuda.ExternalStream(queue.handle), torch.cuda.CUDAGraph()
        back_end = getattr(torch.nn.attention.SDPBackend, BACK_ENDS[self._name])
        try:
            with torch.cuda.stream(stream), torch.nn.attention.sdpa_kernel(back_end):
                calls = [self._call_on(torch, operands) for operands in self._copies]
                self.results = calls[0]()
                with torch.cuda.graph(graph, stream=stream):
                    for at in range(count):
                        calls[at % len(calls)]()
        except RuntimeError as error:
            raise Unavailable(str(error).partition("\n")[0]) from None

        # The graph reads what the forward pass saved, which lives as long as `calls`.
        def replay(kept: object = calls) -> None:
            with torch.cuda.stream(stream):
                graph.replay()

        return replay


def _last_group(x: Any, kv_heads: int) -> Any:
    """Of the last sequence, on the CPU."""
    sequences, heads = x.shape[:2]
    return part_on_cpu(x, {0: [sequences - 1], 1: range(heads - heads // kv_heads, heads)})


def _race(run: Run, work: Work, sequences: int, keys: int) -> Outcome:
    kv_heads, queries = 1 if run.is_tiny else 8, 1 if work == "decoding" else keys
    of_q, of_k = (
        (sequences, kv_heads * _GROUP, queries, _WIDTH),
        (sequences, kv_heads, keys, _WIDTH),
    )
    shapes = [of_q, of_q, of_k, of_k] if work == "gradients" else [of_q, of_k, of_k]
    copies = [
        run.normal(shapes, "bf16") for _ in range(run.copies_of(2 * sum(map(math.prod, shapes))))
    ]
    made = (of_q, of_k, of_k) if work == "gradients" else (of_q,)
    outputs = tuple(samebits.empty(shape, "bf16", run.device) for shape in made)
    operator: Any = samebits.attention_backward if work == "gradients" else samebits.attention
    attend = functools.partial(operator, causal=work != "decoding")
    peers = {name: _BackEnd(run, name, work, copies) for name in BACK_ENDS}
    ours = run.captured(lambda at: attend(*copies[at % len(copies)], out=outputs))
    # FlashAttention's count: two products forward and five backward, over the visible half.
    flops = math.prod(of_q) * keys * {"prefill": 2, "gradients": 5, "decoding": 4}[work]
    with samebits.settings(arithmetic=run.tensor_cores):
        outcome = race(run, flops, {OURS: ours, **peers}, run.queue.time, len(copies))
        on_cpu = attend(*(_last_group(x, kv_heads) for x in copies[0]))
    for found, expected in zip(outputs, on_cpu if work == "gradients" else [on_cpu], strict=True):
        check_bits(_last_group(found, kv_heads), expected)
    for name in peers.keys() & outcome.seconds.keys():
        for theirs, found in zip(peers[name].results, outputs, strict=True):
            check_near(name, theirs, found)
    return outcome


def cases(work: Work, run: Run) -> Iterator[Case]:
    sizes = [(1, 70)] if run.is_tiny else _DECODINGS if work == "decoding" else _PREFILLS
    for sequences, keys in sizes:
        yield f"{sequences} x {keys} tokens", functools.partial(_race, run, work, sequences, keys)
