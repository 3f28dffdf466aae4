"""What a loop over micro-batches keys, and what it refuses, on any number of workers."""

import hashlib
import random
import tempfile
import weakref

import numpy as np
import pytest
import samebits.torch
import torch
from samebits.torch import Training
from torch import nn, optim
from training_probe import adamw

pytestmark = pytest.mark.usefixtures("mode")
GLOBAL_DRAWS = {"torch": lambda: torch.rand(()).item(), "python": random.random}
GLOBAL_DRAWS["numpy"] = np.random.normal


def run_loop(training, body=lambda: None):
    for ids in training.micro_batches(torch.arange(6), 2):
        body()
        training.model(ids).sum().backward()


def table(*layers):
    return nn.Sequential(nn.Embedding(6, 3), *layers)


@pytest.mark.parametrize("draw", GLOBAL_DRAWS.values(), ids=GLOBAL_DRAWS)
def test_each_micro_batch_of_each_loop_draws_fresh_numbers(draw):
    def draws(training):
        return [draw() for _ in training.micro_batches(range(3))]

    first, second = adamw(table()), adamw(table())
    found = draws(first) + draws(first)
    first.optimizer.step()
    found += draws(first)
    assert len({*found}) == 9
    draw()
    run_loop(second)  # a loop that draws nothing, such as an evaluation, moves nothing
    assert draws(second) + draws(second) == found[:6]
    second.optimizer.step()
    assert draws(second) == found[6:]


def test_an_evaluation_that_draws_does_not_move_training(tmp_path):
    def draw(training, mode):
        training.model.train(mode)
        return [random.random() for _ in training.micro_batches([0])]

    evaluated, plain, resumed = (adamw(table()) for _ in range(3))
    assert draw(evaluated, False) != draw(evaluated, False)
    evaluated.save(tmp_path), resumed.load(tmp_path)
    assert draw(evaluated, True) == draw(plain, True) == draw(resumed, True)
    assert draw(evaluated, False) == draw(resumed, False)
    first, second = adamw(table().eval()), adamw(table())
    run_loop(first, random.random)  # it gives gradients, so it is no evaluation
    assert draw(first, True) != draw(second, True)


def test_the_keys_are_as_defined():
    training = adamw(table())
    random.seed(1), np.random.seed(1)
    for text in ("5 0 0", "5 0 0 1", "5 0 0 2"):
        key = hashlib.sha256(text.encode()).digest()
        for _ in training.micro_batches([0]):
            assert torch.initial_seed() == int.from_bytes(key[:8], "little")
            assert random.random() == random.Random(int.from_bytes(key[8:16], "little")).random()
            assert np.random.rand() == np.random.RandomState(np.frombuffer(key[16:], "<u4")).rand()
    assert random.random() == random.Random(1).random()
    assert np.random.rand() == np.random.RandomState(1).rand()


OWN_GENERATORS = {
    "torch": (torch.Generator, lambda one: torch.randperm(3, generator=one)),
    "Generator": (np.random.default_rng, lambda one: one.random()),
    "RandomState": (np.random.RandomState, lambda one: one.rand()),
    "Random": (random.Random, lambda one: one.random()),
}


@pytest.mark.parametrize(("make", "draw"), OWN_GENERATORS.values(), ids=OWN_GENERATORS)
def test_a_generator_of_ones_own_is_refused(make, draw):
    training, local = adamw(table(nn.Sequential(nn.Tanh()))), make()
    run_loop(training, lambda: draw(make()))
    run_loop(training, lambda: tempfile.TemporaryDirectory().cleanup())
    draw(local)
    training.model[1][0].sources = {"noise": [make()]}
    for body in (lambda: draw(local), lambda: draw(training.model[1][0].sources["noise"][0])):
        with pytest.raises(ValueError, match="generator of the program's own"):
            run_loop(training, body)


def test_the_search_for_generators_leaves_a_functions_variables_alone():
    def train(rate):
        settings = locals()
        run_loop(adamw(table()))
        return settings

    def train_with_notes(rate):
        notes = {"settings": locals()}
        run_loop(adamw(table()))
        return notes["settings"]["rate"]

    assert train(0.5) == {"rate": 0.5} and train_with_notes(0.5) == 0.5
    activation = torch.ones(1)
    reference = weakref.ref(activation)
    run_loop(adamw(table()))
    del activation
    assert reference() is None


class Stateful(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.weight, self.change = nn.Parameter(torch.ones(3)), change
        self.register_buffer("mean", torch.zeros(3), persistent=False)
        self.calls, self.level = 0, torch.ones(3)

    def forward(self, x):
        self.change(self, x.detach())
        return x * self.weight


CHANGES = {
    "values of 1.mean": lambda self, x: setattr(self, "mean", x.mean(0)),
    "values of 1.weight": lambda self, x: self.weight.data.clamp_(max=0.5),
    "attribute 1.calls": lambda self, x: setattr(self, "calls", self.calls + 1),
    "attribute 1.level": lambda self, x: self.level.lerp_(x[0], 0.1),
}


@pytest.mark.parametrize("what", CHANGES)
def test_state_that_changes_in_forward_is_refused(what):
    training = adamw(table(Stateful(CHANGES[what])))
    with pytest.raises(ValueError, match=f"{what} changed within micro_batches"):
        run_loop(training)
    assert training.position == 0 and training.model[0].weight.grad is None


def test_pytorchs_modules_that_change_in_forward_are_refused():
    normed = table(nn.utils.parametrizations.spectral_norm(nn.Linear(3, 30)))
    normed[1].parametrizations.weight.original.data.normal_()
    for model in (nn.Embedding(6, 3, max_norm=0.1), normed):
        with pytest.raises(ValueError, match="changed within micro_batches"):
            run_loop(adamw(model))
    run_loop(adamw(normed.eval()))


def test_a_buffer_of_a_module_outside_the_model_is_watched_too():
    training, teacher = adamw(table()), Stateful(lambda self, x: self.mean.data.lerp_(x, 0.1))
    unused = [nn.LazyBatchNorm1d(), nn.BatchNorm1d(2, device="meta")]
    run_loop(training, lambda: len(unused))
    with pytest.raises(ValueError, match=r"Stateful\.mean changed within micro_batches"):
        run_loop(training, lambda: teacher(torch.ones(3)))


def test_a_sparse_buffer_is_not_made_dense():
    with samebits.torch.mode(strict=False):
        edges = torch.sparse_coo_tensor([[0], [1]], [1.0], (10**8, 10**8), check_invariants=True)
        (model := table()).register_buffer("edges", edges)
        run_loop(adamw(model))
        with pytest.raises(ValueError, match="edges changed"):
            run_loop(adamw(model), lambda: edges._values().add_(1))
    samebits.torch.report(clear=True)


def test_a_module_may_keep_a_result_or_a_cache():
    def keep(self, x):
        self.last = x.sum()
        if self.calls != (length := random.randrange(1, 4)):
            self.calls, self.level = length, torch.ones(length)
        self.level.sum()

    training = adamw(table(Stateful(keep)))
    for _ in range(4):
        run_loop(training)
    assert type(training.model[1].calls) is int and type(training.model[1].last) is torch.Tensor


def test_an_optimizer_that_training_was_not_given_is_refused():
    model = table(nn.Linear(3, 3, bias=False))
    adam, muon = optim.AdamW(model[0].parameters()), optim.Muon(model[1].parameters())
    run_loop(Training(model, adam))
    with pytest.raises(ValueError, match="this Muon steps a model whose Training was not given"):
        muon.step()
    model.zero_grad()
    model(torch.arange(2)).sum().backward()
    muon.step()  # these gradients are not a Training's
    training = Training(model, [adam, muon])
    run_loop(training)
    muon.step(), adam.step()
    assert training.step == 1 and training.optimizer is adam


def test_such_an_optimizer_is_noticed_with_other_gradients_too(tmp_path):
    model = table(nn.Linear(3, 3, bias=False))
    training = Training(model, optim.AdamW(model[0].parameters()))
    muon = optim.Muon(model[1].parameters())
    run_loop(training)
    model[1].weight.grad = model[1].weight.grad / 3
    muon.step()
    for call in (lambda: run_loop(training), lambda: training.save(tmp_path)):
        with pytest.raises(ValueError, match="this Muon steps a model whose Training was not"):
            call()
    run_loop(adamw(model))  # to a new run, that step is in the past


def test_a_gradient_outside_the_model_is_not_stepped():
    training, critic = adamw(table()), adamw(table())
    scale = torch.ones((), requires_grad=True)
    run_loop(training, lambda: (critic.model(torch.arange(2)).sum() * scale).backward())
    run_loop(critic)
    for optimizer in (optim.SGD([scale]), critic.optimizer):
        with pytest.raises(ValueError, match="only this worker's were summed"):
            optimizer.step()
    critic.optimizer.zero_grad(set_to_none=False)
    run_loop(critic)
    critic.optimizer.step()


def test_an_earlier_training_of_the_model_still_gets_gradients():
    first = adamw(model := table())
    adamw(model)
    run_loop(first)
    assert (model[0].weight.grad == 1).all()


def test_what_needs_every_worker_is_refused_within_a_loop(tmp_path):
    training = adamw(table())
    calls = [training.optimizer.step, training.digest, lambda: training.save(tmp_path)]
    calls += [lambda: samebits.torch.tree_sum([1.0]), lambda: run_loop(training)]
    for call in calls:
        with pytest.raises(RuntimeError, match="within a loop over micro_batches"):
            run_loop(training, call)


def test_a_step_after_a_loop_that_was_left_is_refused():
    training = adamw(table())
    for _, ids in zip(range(3), training.micro_batches(torch.arange(6), 2), strict=False):
        training.model(ids).sum().backward()
    with pytest.raises(RuntimeError, match="did not run to its end"):
        training.optimizer.step()
    run_loop(Training(training.model, training.optimizer))
    training.optimizer.step()
