"""Attention on tensor cores, and its gradients, are at most twice as far from f64 as PyTorch's."""

import dataclasses
import functools

import pytest
import samebits
import torch
import torch.nn.functional as F


@dataclasses.dataclass(frozen=True)
class Case:
    queries: int
    keys: int
    width: int = 64
    heads: int = 2
    kv_heads: int = 2
    causal: bool = False
    spread: float = 1  # the scores' standard deviation
    sink: float = 0  # added to the first key's scores
    slope: float = 0  # of a bias that falls with distance, as ALiBi's does


CASES = {
    "causal": Case(300, 300, causal=True),
    "grouped": Case(130, 130, width=128, heads=4, kv_heads=1, causal=True),
    "decoding": Case(1, 4000, heads=8),
    "few keys": Case(500, 7, width=40),
    "peaked": Case(200, 200, causal=True, spread=6),
    "sink": Case(32, 2000, sink=8),
    "biased": Case(200, 200, slope=0.05),
}


def make_inputs(case, dtype):
    generator = torch.Generator().manual_seed(0)
    grad, q, k, v = (
        torch.randn(1, heads, tokens, case.width, generator=generator)
        for heads, tokens in [(case.heads, case.queries)] * 2 + [(case.kv_heads, case.keys)] * 2
    )
    q *= case.spread
    if case.sink:
        q[..., 0], k[..., 0] = case.width**0.5, 0
        k[:, :, 0, 0] = case.sink
    distances = (torch.arange(case.queries)[:, None] - torch.arange(case.keys)).abs()
    biases = [-case.slope * distances] if case.slope else []
    return [x.to(dtype) for x in (grad, q, k, v, *biases)]


def by_pytorch(case, grad, q, k, v, bias=None):
    inputs = [x.detach().requires_grad_() for x in (q, k, v)]
    out = F.scaled_dot_product_attention(*inputs, bias, is_causal=case.causal, enable_gqa=True)
    return out.detach(), *torch.autograd.grad(out, inputs, grad)


def by_samebits(case, arithmetic, grad, *inputs):
    with samebits.settings(arithmetic=arithmetic):
        out = samebits.attention(*inputs, causal=case.causal)
        return out, *samebits.attention_backward(grad, *inputs, causal=case.causal)


def errors(results, exact):
    return [float((x.double() - y).norm() / y.norm()) for x, y in zip(results, exact, strict=True)]


@functools.cache
def baseline(case, dtype):
    """The inputs, the results in f64, and the errors of PyTorch's in the inputs' dtype."""
    inputs = make_inputs(case, dtype)
    exact = by_pytorch(case, *(x.double() for x in inputs))
    return inputs, exact, errors(by_pytorch(case, *inputs), exact)


@pytest.mark.parametrize("arithmetic", ["hopper", "ampere"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bf16", "f16"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_errors_are_at_most_twice_pytorchs(case, dtype, arithmetic):
    inputs, exact, theirs = baseline(case, dtype)
    results = by_samebits(case, arithmetic, *inputs)
    assert not torch.equal(results[0], by_samebits(case, "ieee", *inputs)[0])
    ours = errors(results, exact)
    for name, our_error, their_error in zip(("out", "q", "k", "v"), ours, theirs, strict=True):
        assert our_error <= 2 * their_error, name
