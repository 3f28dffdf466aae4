"""Direct calls on PyTorch's tensors, under autograd and tracers, and where there is no storage."""

import sys

import pytest
import samebits as sb
import torch
from conftest import execute
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx


def directly(a):
    sb.add(a, a, out=a)


def by_plan(a):
    sb.Plan("add", a, a)(a, a, out=a)


def on_a_stream(a):
    with sb.Stream():
        directly(a)


def graph_of(write, a, *buffers):
    with sb.Graph(*buffers) as graph:
        write(a)
    return graph


def as_a_buffer(a):
    stand_in = torch.zeros(4)
    graph_of(lambda x: directly(x[:]), stand_in, stand_in)(a)


def by_a_graph_within_a_graph(a):
    inner = graph_of(directly, a)
    with sb.Stream():
        graph_of(lambda _: inner(), a)()


WRITERS = [
    directly,
    by_plan,
    on_a_stream,
    as_a_buffer,
    by_a_graph_within_a_graph,
    lambda a: graph_of(directly, a)(),
    lambda a: directly(a[1:]),
    lambda a: sb.topk(torch.arange(9.0), 4, out=(a, torch.empty(4, dtype=torch.int64))),
]


@pytest.mark.parametrize("write", WRITERS)
def test_autograd_hears_of_a_write_to_a_tensor_that_it_saved(write):
    weight, constant = torch.ones(4, requires_grad=True), torch.ones(4)
    for saved in (constant, weight):
        loss = (weight * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="is at version"):
            loss.backward()
    (weight * constant).sum().backward()
    assert torch.equal(weight.grad, constant) and constant[1] != 1


@pytest.mark.parametrize("write", WRITERS)
def test_no_gradient_passes_through_values_that_were_overwritten(write):
    weight = torch.ones(4, requires_grad=True)
    hidden = weight + 2
    earlier = hidden.sum()
    write(hidden)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        hidden.sum().backward(retain_graph=True)
    earlier.backward()
    assert weight.grad.tolist() == [1] * 4


def test_reading_planning_and_capturing_are_no_writes():
    weight, a, other = torch.ones(4, requires_grad=True), torch.ones(4), torch.ones(4)
    loss = (weight * a).sum()
    sb.Plan("neg", a, out=a)
    graph_of(directly, a, a)(other)
    graph_of(sb.neg, other, other)(a)
    loss.backward()
    assert weight.grad.tolist() == [1] * 4 and other.tolist() == [2] * 4


def test_a_replay_overwrites_the_results_of_the_last():
    with sb.Graph() as graph:
        y = sb.neg(torch.ones(4))
    graph()
    loss = (torch.ones(4, requires_grad=True) * y).sum()
    graph()
    with pytest.raises(RuntimeError, match="is at version"):
        loss.backward()


@pytest.mark.filterwarnings("ignore")
def test_inference_tensors_are_written_and_dual_ones_refused():
    with torch.inference_mode():
        a = torch.ones(4)
        directly(a)
    assert a.tolist() == [2] * 4
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="tangent"):
        directly(forward_ad.make_dual(torch.ones(4), torch.ones(4)))


CONSTANT = torch.ones(4)
REPLAY = graph_of(directly, torch.zeros(4))
CALLS = {
    "result": lambda x: sb.neg(x) + 1,
    "out": lambda x: sb.normal(shape=4, seed=1, out=x),
    "constant": lambda x: x + sb.neg(CONSTANT),
    "list": lambda x: torch.as_tensor(sb.sum([x, x], 0)),
    "copy": lambda x: torch.from_dlpack(sb.to_device(x, "cpu")),
    "replay": lambda x: REPLAY() or x + 1,
}


class Wrapping(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x)


TRACERS = {
    "jit": torch.jit._trace.trace,  # which later releases no longer export
    "make_fx": lambda call, x: make_fx(call)(x),
    "pre_dispatch": lambda call, x: make_fx(call, pre_dispatch=True)(x),
    "export": lambda call, x: torch.export.export(Wrapping(call), (x,)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_tracers_are_refused(tracer):
    for call in CALLS.values():
        with pytest.raises(RuntimeError, match="cannot record what samebits does"):
            TRACERS[tracer](call, torch.ones(4))


@pytest.mark.filterwarnings("ignore")
def test_the_way_out_of_a_trace_works():
    @torch.library.custom_op("samebits_test::neg", mutates_args=())
    def neg(x: torch.Tensor) -> torch.Tensor:
        return sb.neg(x)

    for tracer in ("jit", "make_fx"):
        traced = TRACERS[tracer](lambda x: neg(x) + 1, torch.ones(4))
        assert traced(torch.arange(4.0)).tolist() == [1, 0, -1, -2]


@pytest.mark.filterwarnings("ignore")
def test_compiled_code_makes_the_calls():
    def function(x):
        y = x + 1
        directly(y)
        by_plan(y)
        with sb.Stream():
            z = sb.add(y, 0.5)
        return z * y

    compiled = torch.compile(function, backend="aot_eager")
    for x in (torch.ones(4), torch.arange(4.0)):
        assert torch.equal(compiled(x), (4 * x + 4.5) * (4 * x + 4))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(torch.ones(4, requires_grad=True)).sum().backward()


def test_transforms_and_fake_modes_are_refused():
    x = torch.ones(3, 4)
    for transformed in (
        torch.vmap(lambda row: sb.neg(row[1:])),
        torch.func.grad(lambda x: sb.sum(x[1:])),
        torch.func.functionalize(lambda x: sb.neg(x[1:])),
    ):
        with pytest.raises(ValueError, match="no strided storage"):
            transformed(x)
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(ValueError, match="fake"):
        sb.neg(x)


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *_):
        raise NotImplementedError


def resized(size, step=1):
    view = torch.ones(4 + 4 * step)[4::step]
    view.untyped_storage().resize_(size)
    return view


HOLLOW = {
    "meta": lambda: torch.ones(8, device="meta")[4:],
    "fake": lambda: FakeTensorMode().from_tensor(torch.ones(8)[4:]),
    "wrapper": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), 4),
    "zeros": lambda: torch._efficientzerotensor(8)[4:],
    "sparse": lambda: torch.ones(4).to_sparse(),
    "freed": lambda: resized(0),
    "short": lambda: resized(28),
    "short-strided": lambda: resized(40, step=2),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", HOLLOW)
def test_a_tensor_without_its_storage_is_refused(kind):
    x = torch.ones(4)
    plan, graph = sb.Plan("neg", x), graph_of(sb.neg, x, x)
    for call in (
        sb.neg,
        sb.digest,
        sb.Graph,
        graph,
        on_a_stream,
        lambda hollow: sb.sum([hollow]),
        lambda hollow: sb.neg(x, out=hollow),
        lambda hollow: plan(hollow, out=x),
        lambda hollow: plan(x, out=hollow),
    ):
        with pytest.raises(ValueError, match="storage"):
            call(HOLLOW[kind]())


def test_the_mode_refuses_a_view_of_freed_storage():
    program = """
import samebits.torch, torch
samebits.torch.enable()
view = torch.ones(1 << 20)[-4:]
view.untyped_storage().resize_(0)
view @ view
"""
    assert "has been freed" in execute(sys.executable, "-c", program, code=1).stderr


@pytest.mark.parametrize(
    "change", [lambda w: w.untyped_storage().resize_(0), lambda w: w.set_(torch.ones(2, 4))]
)
def test_a_graph_notices_that_a_tensor_has_lost_its_storage(change):
    weight = torch.ones(2, 4)
    graph = graph_of(sb.neg, weight.T)
    change(weight)
    with pytest.raises(ValueError, match="other storage"):
        graph()
