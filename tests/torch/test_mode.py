"""Turning the mode on and off, what it refuses, and the ways by which work might slip past it."""

import itertools
import math
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from operator import mod

import pytest
import samebits as sb
import torch
from conftest import execute, same
from samebits.torch import BuiltWithoutModeWarning, NotReproducibleError
from torch import nn
from torch.nn import functional

X, W = (torch.from_numpy(sb.normal(shape=(rows, 700), seed=rows)) for rows in (9, 130))
OURS, STOCK = sb.tanh(sb.linear(X, W / 32)), functional.linear(X, W / 32).tanh()


def layer(x=X):
    return functional.linear(x, W / 32).tanh()


class Layer(nn.Module):
    def forward(self, x):
        return layer(x)


def test_it_comes_and_goes():
    assert not same(OURS, STOCK)
    with sb.torch.mode(level=2):
        with sb.torch.mode():
            assert sb.current_settings().level == 2
        assert sb.torch.is_enabled() and same(layer(), OURS)
    assert not sb.torch.is_enabled() and same(layer(), STOCK)
    assert sb.current_settings().level == 3
    sb.torch.enable()
    sb.torch.disable()
    with pytest.raises(ValueError, match="level"):
        sb.torch.enable(7)
    assert same(layer(), STOCK)


def test_it_covers_a_thread_that_was_running():
    with ThreadPoolExecutor(1) as pool:
        assert same(pool.submit(layer).result(), STOCK)
        with sb.torch.mode():
            assert same(pool.submit(layer).result(), OURS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        torch.inference_mode(),
        torch.no_grad(),
        lambda f: lambda x: f(x.clone().requires_grad_()),
        torch.compile,
        lambda f: torch.compile(f, fullgraph=True),
        lambda f: torch.export.export(Layer(), (X,)).module(),
        torch.vmap,
    ],
    ids=["inference", "no_grad", "grad", "compile", "fullgraph", "export", "vmap"],
)
def test_nothing_slips_past(mode, wrap):
    wrapped = wrap(layer)
    assert all(same(wrapped(X), OURS) for _ in range(4))


def test_what_was_compiled_before_does_not_slip_past():
    ran = []

    def backend(graph, inputs):
        return lambda *arguments: ran.append(None) or graph(*arguments)

    compiled = torch.compile(layer, backend=backend)
    compiled(X)
    with sb.torch.mode(), torch.compiler.set_stance("default"):
        assert same(compiled(X), OURS) and len(ran) == 1
    compiled(X)
    assert len(ran) == 2


def test_autocast_is_followed(mode):
    with torch.autocast("cpu", torch.bfloat16):
        assert same(functional.linear(X, W), sb.linear(X.bfloat16(), W.bfloat16()))


def test_the_fast_path_of_transformer_layers_is_closed(mode):
    block = nn.TransformerEncoderLayer(700, 7, 64, batch_first=True).eval()
    with torch.inference_mode():
        assert same(block(X[None])[0], block(torch.stack([W[:9], X]))[1])


def test_what_is_not_covered_is_named(mode):
    with pytest.raises(NotReproducibleError, match=r"aten::_foobar.* no kernel for it"):
        torch._foobar(X)
    with pytest.raises(NotReproducibleError, match="on SparseCPU"):
        X.to_sparse() * 2
    with pytest.raises(NotReproducibleError, match=r"aten::silu.*complex64"):
        torch.nn.functional.silu(torch.complex(X, X))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_arithmetic_on_a_gpu_is_named(mode):
    assert same(X.cuda().T.contiguous().cpu(), X.T)
    with pytest.raises(NotReproducibleError, match="on CUDA"):
        X.cuda() @ W.cuda().T


def test_without_strict_it_runs_and_is_reported():
    expected = torch._foobar(X)
    sb.torch.report(clear=True)
    with sb.torch.mode(strict=False):
        assert same(torch._foobar(X), expected) and same(layer(), OURS)
        torch.arange(5).gcd(torch.tensor(2))
    assert sb.torch.report(clear=True) == {"aten::_foobar": 1}
    assert not sb.torch.report()


def test_a_mistake_gets_pytorchs_error(mode):
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        X @ W
    with pytest.raises(IndexError, match="Dimension out of range"):
        X.softmax(2)
    with pytest.raises(RuntimeError, match="same dtype"):
        X @ W.T.double()


def test_a_model_that_was_built_before_gets_one_warning():
    old = nn.Sequential(nn.Linear(700, 3), nn.ReLU())
    with sb.torch.mode():
        with pytest.warns(BuiltWithoutModeWarning, match="Sequential") as seen:
            old(X)
        assert [warning.filename for warning in seen] == [__file__]
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            old(X), nn.Linear(700, 3)(X)


def test_random_numbers_follow_pytorchs_generators(mode):
    state, first = torch.get_rng_state(), torch.randn(1000)
    assert not same(torch.randn(1000), first)
    torch.set_rng_state(state)
    assert same(torch.randn(1000), first)
    own = [torch.rand(50, generator=torch.Generator().manual_seed(4)) for _ in range(2)]
    assert same(*own)


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda x: x.normal_(2, 3), 2, 3),
        (lambda x: x.uniform_(-1, 5), 2, 3**0.5),
        (lambda x: x.bernoulli_(0.2), 0.2, 0.4),
        (lambda x: x.exponential_(4), 0.25, 0.25),
        (lambda x: functional.dropout(x.fill_(1), 0.2), 1, 0.5),
        (lambda x: torch.tensor([4.0, 1]).expand(len(x), 2).multinomial(1).float(), 0.2, 0.4),
    ],
)
def test_distributions(mode, draw, mean, deviation):
    values = draw(torch.empty(100_000)).numpy()
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), rel=0.03)


def test_rare_tokens_keep_their_share_in_16_bits(mode):
    weights = torch.full((100, 30_001), 2.0**-17, dtype=torch.half)
    weights[:, 0] = 30_000 * 2.0**-17
    by_gumbel = functional.gumbel_softmax(weights.log()).argmax(1)
    for tokens in (weights.multinomial(1), by_gumbel):
        assert 35 <= tokens.count_nonzero() <= 65
    for dtype in (torch.half, torch.bfloat16):
        weights = (torch.rand(2000, 8) * 60_000).to(dtype)
        narrow, wide = (
            x.multinomial(3, generator=torch.Generator().manual_seed(1))
            for x in (weights, weights.float())
        )
        assert same(narrow, wide)


def test_small_exponential_numbers_are_not_raised_in_f16(mode):
    values = torch.empty(20_000, dtype=torch.half).exponential_(20_000).double()
    assert values.min() > 0 and values.mean().item() == pytest.approx(1 / 20_000, rel=0.03)


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_bytes_are_resized_to_within_a_level(method):
    text = (X.view(1, 3, 42, 50) > 0).byte() * 255
    sizes = [{"size": (17, 23)}, {"size": (100, 77)}, {"size": (42, 9)}, {"scale_factor": 1.01}]
    cases = [
        {"mode": method, "antialias": antialias, "align_corners": aligned, **size}
        for antialias, aligned, size in itertools.product((False, True), (False, True), sizes)
    ]
    stock = [functional.interpolate(text, **case) for case in cases]
    with sb.torch.mode():
        for case, expected in zip(cases, stock, strict=True):
            assert (functional.interpolate(text, **case).int() - expected).abs().max() <= 1, case


ROWS = torch.tensor([7, 0, 7, 40_000])
PLACES = ROWS[:, None].expand(4, 8)
SCATTERS = {
    "index_add_": lambda x, rows: x.index_add_(0, ROWS, rows),
    "index_add into x": lambda x, rows: torch.index_add(x, 0, ROWS, rows, out=x),
    "scatter_add_": lambda x, rows: x.scatter_add_(0, PLACES, rows),
    "scatter_reduce_": lambda x, rows: x.scatter_reduce_(0, PLACES, rows, "sum"),
    "index_put_": lambda x, rows: x.index_put_((ROWS,), rows, accumulate=True),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_a_scatter_in_place_copies_no_table(mode, dtype):
    rows = (X[:4, :8] * 100).round().to(dtype)
    for name, scatter in SCATTERS.items():
        table = torch.ones(50_000, 8, dtype=dtype)
        expected = table.index_add(0, ROWS, rows)
        with torch.autograd.profiler.profile(profile_memory=True) as run:
            assert scatter(table, rows) is table
        assert max(event.cpu_memory_usage for event in run.function_events) < 1000, name
        assert same(table, expected), name


def test_a_bad_index_leaves_the_table_as_it_was(mode):
    table = X.clone()
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        table.index_add_(0, torch.tensor([0, 9]), X[:2])
    assert same(table, X)


def test_flushing_subnormals_is_refused():
    with sb.torch.mode(), pytest.raises(NotReproducibleError, match="set_flush_denormal"):
        torch.set_flush_denormal(True)
    try:
        assert torch.set_flush_denormal(True)
        with pytest.raises(NotReproducibleError, match="subnormal"):
            sb.torch.enable()
    finally:
        torch.set_flush_denormal(False)
    assert not sb.torch.is_enabled()


def test_training_ends_in_the_same_weights(mode):
    def train(threads):
        torch.set_num_threads(threads)
        torch.manual_seed(1)
        model = nn.Sequential(nn.Linear(700, 300), nn.GELU(), nn.Dropout(), nn.LayerNorm(300))
        optimiser, losses = torch.optim.AdamW(model.parameters(), foreach=threads > 1), []
        for _ in range(5):
            optimiser.zero_grad()
            losses.append(functional.cross_entropy(model(W), torch.arange(130)))
            losses[-1].backward()
            optimiser.step()
        assert losses[-1] < losses[0]
        return model[0].weight

    assert same(train(1), train(3))


def test_weights_at_an_odd_address_work(mode):
    odd = torch.frombuffer(bytearray(b"." + W.numpy().tobytes()), dtype=W.dtype, offset=1)
    weight = nn.Parameter(odd.view(W.shape))
    assert same(functional.linear(X, odd.view(W.shape)), sb.linear(X, W))
    assert same(X @ weight.T, sb.linear(X, W)) and weight.data_ptr() % 4 == 0


def test_the_librarys_own_pool_does_no_work():
    """In a process of its own, since a pool's threads stay."""
    program = """
import os, torch, samebits.torch
torch.set_num_threads(2)
x = torch.ones(900, 900)
x.exp() @ x
before = len(os.listdir("/proc/self/task"))
samebits.torch.enable()
x.exp() @ x
under_the_mode = len(os.listdir("/proc/self/task"))
samebits.matmul(x, x)
print(under_the_mode == before < len(os.listdir("/proc/self/task")))
"""
    assert execute(sys.executable, "-c", program, SAMEBITS_THREADS="2").stdout == "True\n"


def test_dumps_name_modules(mode, tmp_path):
    model = nn.Sequential(nn.Tanh(), nn.Sequential(nn.ReLU(), nn.Linear(700, 4)))
    for name in "ab":
        with sb.dump(tmp_path / name), torch.no_grad():
            model(X)
            model[1][1].weight[0, 0] = 5
    found = sb.diff(tmp_path / "a", tmp_path / "b")
    assert (found["a"]["op"], found["a"]["range"]) == ("linear", "Sequential/1/1")


def test_recording_leaves_pytorchs_results(tmp_path):
    for name, x in (("a", X), ("b", X.clone()), ("c", X + 1)):
        with sb.torch.record(tmp_path / name):
            result = layer(x)
        assert same(result, layer(x))
    assert sb.diff(tmp_path / "a", tmp_path / "b")["equal"]
    assert sb.diff(tmp_path / "a", tmp_path / "c")["a"]["op"] == "aten::mm"


def test_floats_can_be_summed_as_integers(mode):
    """transformers finds each expert's tokens so."""
    counts = torch.tensor([2.0, 0, 3])
    assert same(counts.cumsum(0, dtype=torch.int32), torch.tensor([2, 2, 5], dtype=torch.int32))
    assert same(counts.sum(dtype=torch.int64), torch.tensor(5))


def test_an_operand_may_be_part_of_the_tensor_that_is_written(mode):
    x = X.clone()
    x -= x[:, :1]
    assert same(x, X - X[:, :1])
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(2, -1).add_(1.0)


@pytest.mark.parametrize("reduce", [torch.sum, torch.mean, torch.cumsum])
def test_a_wider_output_keeps_its_precision(mode, reduce):
    x = X.bfloat16()
    assert same(reduce(x, 1, out=torch.empty(0)), reduce(x.float(), 1))


@pytest.mark.parametrize(("modulo", "exact"), [(torch.fmod, math.fmod), (torch.remainder, mod)])
def test_a_remainder_is_exact_though_the_quotient_overflows(mode, modulo, exact):
    x = torch.tensor([3e38, -3e38, -1.0] * 20)
    assert modulo(x, 0.375).tolist() == [exact(each, 0.375) for each in x.tolist()]


@pytest.mark.filterwarnings("ignore:.*fbgemm")
def test_kernels_that_only_look_harmless_are_refused(mode):
    with pytest.raises(NotReproducibleError, match="fbgemm_linear"):
        torch.fbgemm_linear_fp16_weight(X, W, W[:, 0])


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("left", [False, True])
def test_triangular_systems_are_solved(mode, upper, left):
    """The linear attention of Qwen3-Next needs them."""
    a, b = torch.randn(3, 9, 9) + 5 * torch.eye(9), X if left else X.T
    x = torch.linalg.solve_triangular(a, b, upper=upper, left=left)
    assert same(x[1], torch.linalg.solve_triangular(a[1], b, upper=upper, left=left))
    a = a.triu() if upper else a.tril()
    assert torch.allclose(a @ x if left else x @ a, b, atol=1e-5)


@pytest.mark.parametrize("axes", [([0, 1], [0, 1]), ([1, 0], [1, 0])])
def test_a_tensordot_over_all_axes_does_not_depend_on_the_layout(mode, axes):
    x, w = X, W[:9]
    expected = sb.matmul(x.flatten(), w.flatten()) if axes[0] == [0, 1] else (x * w).T.sum()
    for a, b in itertools.product((x, x.T.contiguous().T), (w, w.T.contiguous().T)):
        assert same(torch.tensordot(a, b, axes), expected)
