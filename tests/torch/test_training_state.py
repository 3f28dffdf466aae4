"""A run goes on from its checkpoint as if it had never stopped, and exports its model."""

import collections
import decimal
import enum
import fractions
import json
import math
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import samebits.torch
import torch
import training_probe as probe
import transformers as hf
from samebits.torch import Training
from torch import nn, optim
from torch.optim import lr_scheduler as schedulers

pytestmark = pytest.mark.usefixtures("mode")
STORED = Path(__file__).resolve().parent / "stored"
Pair = collections.namedtuple("Pair", "left right")
Phase = enum.Enum("Phase", "WARM COLD", module=__name__)


def assert_identical(a, b):
    """Equal, and of the same types all the way down."""
    assert type(a) is type(b)
    if isinstance(a, torch.Tensor):
        assert (a.dtype, a.shape, a.requires_grad) == (b.dtype, b.shape, b.requires_grad)
        assert repr(a.tolist()) == repr(b.tolist())
    elif isinstance(a, np.ndarray | np.generic):
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    elif isinstance(a, dict):
        assert_identical(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple | collections.deque):
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    else:
        assert repr(a) == repr(b) if isinstance(a, float | complex) else a == b


def small(make_optimizer=optim.AdamW):
    torch.manual_seed(0)
    model = nn.Linear(3, 4, bias=False)
    return Training(model, make_optimizer(model.parameters()))


def accumulate(training):
    losses = []
    for x in training.micro_batches(torch.arange(12.0).view(4, 3).sin(), 2):
        losses.append((training.model(x) - 1).square().sum())
        losses[-1].backward()
    return samebits.torch.tree_sum(losses)


def take_steps(training, count, scheduler=None):
    def closure():
        training.optimizer.zero_grad()
        return accumulate(training)

    for _ in range(count):
        loss = training.optimizer.step(closure)
        if scheduler:
            scheduler.step(*[-loss] * isinstance(scheduler, schedulers.ReduceLROnPlateau))
    return training.digest()


def test_values_come_back_identical(tmp_path):
    shared = torch.ones(2)
    values = [
        [None, True, 2**200, -0.0, math.inf, -math.inf, math.nan, 1 - 2j, "é\0\ud800", b"\xff"],
        [(1, (2,)), {3, "a"}, frozenset([(1, 2)]), range(1, 9, 2), bytearray(b"a"), Pair(1, [2])],
        {1: "int", "1": "text", (1, 2): "tuple", None: 0, 0.5: 1, "tensor": {"tuple": []}},
        [collections.Counter([4, 4, 7]), collections.OrderedDict(b=1, a=2), Phase.COLD],
        [collections.defaultdict(list, a=[1]), collections.deque([1, 2], 5)],
        [fractions.Fraction(1, 3), decimal.Decimal("0.10")],
        [np.float64(0.1), np.float32("nan"), np.int8(3), np.bool_(True), np.str_("ab")],
        [np.arange(6, dtype=">u8").reshape(2, 3).T, np.zeros((0, 2)), np.array(1.5), np.str_("")],
        [torch.tensor(0.1), torch.arange(6).view(2, 3).T, torch.empty(0, 3), torch.tensor(True)],
        [torch.tensor([1 + 2j]).conj(), torch.tensor(7, dtype=torch.uint64), shared, shared],
        {"a/b\0": nn.Parameter(torch.ones(2)), "1": torch.ones(1), 1: torch.zeros(1).bfloat16()},
        [optim.SGD, float, math.cos, torch.tanh, take_steps, np.float32],
        [torch.bfloat16, torch.Size([2, 3]), torch.device("cpu")],
    ]
    small().save(tmp_path, values)
    found = small().load(tmp_path)
    assert_identical(found, values)
    assert found[9][2] is found[9][3] and found[4][0]["b"] == [] and found[4][1].maxlen == 5


class Settings(dict):
    def __init__(self, rate):
        super().__init__(rate=rate)
        self.__dict__ = self


class History(list):
    pass


class Rate(float):
    pass


def test_subclasses_of_plain_types_come_back(tmp_path):
    history, output = History([1, (2,)]), hf.modeling_outputs.CausalLMOutput(logits=torch.ones(2))
    history.title = "loss"
    values = [torch.__version__, Settings(Rate(0.1)), history, output]
    small().save(tmp_path, values)
    found = small().load(tmp_path)
    assert_identical(found, values)
    found[1].rate = 2
    assert found[1]["rate"] == 2 and found[2].title == "loss" and found[3].logits.sum() == 2


@pytest.mark.parametrize("value", [object(), lambda: 0, np.array([None]), torch.Generator()])
def test_another_object_is_refused_before_the_folder_is_touched(tmp_path, value):
    small().save(tmp_path, "old")
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(TypeError, match=f"keep the {type(value).__name__} at extra/notes/1"):
        small().save(tmp_path, {"notes": [0, value]})
    assert sorted(tmp_path.rglob("*")) == files and small().load(tmp_path) == "old"


SCHEDULERS = {
    "LambdaLR": [lambda step: 0.9**step],
    "MultiplicativeLR": [lambda step: 0.9],
    "StepLR": [2, np.float32(0.3)],
    "MultiStepLR": [[3, 3]],
    "ConstantLR": [0.5, 3],
    "LinearLR": [],
    "ExponentialLR": [0.9],
    "PolynomialLR": [],
    "CosineAnnealingLR": [3],
    "CosineAnnealingWarmRestarts": [3],
    "ReduceLROnPlateau": ["min", 0.5, 1],
    "CyclicLR": [0.01, 0.1, 2],
    "OneCycleLR": [0.1, 9],
}


def make_scheduler(name, optimizer):
    if name in SCHEDULERS:
        return getattr(schedulers, name)(optimizer, *SCHEDULERS[name])
    if name == "SWALR":
        return optim.swa_utils.SWALR(optimizer, 0.05)
    parts = [make_scheduler(part, optimizer) for part in ("LinearLR", "MultiStepLR")]
    if name == "SequentialLR":
        return schedulers.SequentialLR(optimizer, parts, (1,))
    return schedulers.ChainedScheduler(parts)


@pytest.mark.parametrize("name", [*SCHEDULERS, "SWALR", "SequentialLR", "ChainedScheduler"])
@pytest.mark.parametrize("as_rate", [float, torch.tensor])
def test_every_scheduler_goes_on(tmp_path, name, as_rate):
    first, second = (small(lambda p: optim.AdamW(p, as_rate(0.1))) for _ in range(2))
    stopped, resumed = (make_scheduler(name, one.optimizer) for one in (first, second))
    take_steps(first, 2, stopped)
    first.save(tmp_path, stopped.state_dict())
    resumed.load_state_dict(second.load(tmp_path))
    assert_identical(resumed.state_dict(), stopped.state_dict())
    assert take_steps(second, 2, resumed) == take_steps(first, 2, stopped)


class Counting(optim.SGD):
    """It keeps state outside `state`."""

    count = 0

    def step(self, closure):
        self.count += 1
        self.param_groups[0]["lr"] = 0.01 / self.count
        return super().step(closure)

    def state_dict(self):
        return super().state_dict() | {"count": self.count}

    def load_state_dict(self, state):
        self.count = state.pop("count")
        super().load_state_dict(state)


DENSE_OPTIMIZERS = [name for name in optim.__all__ if name[0].isupper()]
DENSE_OPTIMIZERS = sorted({*DENSE_OPTIMIZERS} - {"Optimizer", "SparseAdam"})


@pytest.mark.parametrize("name", [*DENSE_OPTIMIZERS, "Counting"])
def test_every_optimizer_goes_on(tmp_path, name):
    settings = {"LBFGS": {"max_iter": 3, "lr": 0.1}, "SGD": {"momentum": 0.9}}.get(name, {})
    kind = getattr(optim, name, Counting)
    first, second = (small(lambda p: kind(p, **settings)) for _ in range(2))
    take_steps(first, 2)
    first.save(tmp_path)
    second.load(tmp_path)
    assert_identical(second.optimizer.state_dict(), first.optimizer.state_dict())
    assert take_steps(second, 2) == take_steps(first, 2)


def test_a_rate_that_the_program_holds_stays_the_optimizers(tmp_path):
    small(lambda p: optim.SGD(p, torch.tensor(0.25))).save(tmp_path)
    rate = torch.tensor(1.0)
    training = small(lambda p: optim.SGD(p, rate))
    training.load(tmp_path)
    assert training.optimizer.param_groups[0]["lr"] is rate and rate == 0.25


def test_a_run_goes_on_from_the_middle_of_a_step(tmp_path):
    first, second = probe.noisy(), probe.noisy(seed=1)
    probe.add_noisy_gradients(first)
    first.save(tmp_path)
    expected = probe.take_noisy_steps(first, 1), random.random(), np.random.rand(), torch.rand(())
    second.load(tmp_path)
    found = probe.take_noisy_steps(second, 1), random.random(), np.random.rand(), torch.rand(())
    assert found == expected
    with pytest.raises(ValueError, match=r"optimisers \['AdamW', 'SGD'\], but the Training has"):
        Training(first.model, first.optimizer).load(tmp_path)


def test_the_full_state_dict_keeps_the_weights_of_its_time():
    training = small()
    best, expected = training.full_state_dict(), training.model.weight.detach().clone()
    take_steps(training, 1)
    assert torch.equal(best["weight"], expected)


def test_a_modules_extra_state_is_kept(tmp_path):
    class Noting(nn.Linear):
        def get_extra_state(self):
            return self.note

        def set_extra_state(self, note):
            self.note = note

    saved, loaded = Noting(1, 1), Noting(1, 1)
    saved.note, loaded.note = {1: (2, 3)}, None
    probe.adamw(saved).save(tmp_path)
    probe.adamw(loaded).load(tmp_path)
    assert loaded.note == {1: (2, 3)}


def test_damage_is_refused_and_leaves_the_run_as_it_was(tmp_path):
    saved, running = small(), small()
    take_steps(saved, 2)
    saved.save(tmp_path)
    before = take_steps(running, 1)
    part, index = tmp_path / "save-1/part-0.safetensors", tmp_path / "checkpoint.json"
    moment = saved.optimizer.state[saved.model.weight]["exp_avg"].numpy().tobytes()
    weights = saved.model.weight.detach().numpy().tobytes()
    for file, old in ((part, moment), (part, weights), (index, b'"step\\": 2')):
        sound = file.read_bytes()
        file.write_bytes(sound.replace(old, old[:-1] + bytes([old[-1] ^ 1])))
        with pytest.raises(ValueError, match=rf"{file.name} is damaged.*checksum"):
            running.load(tmp_path)
        file.write_bytes(sound)
    assert running.digest() == before and running.optimizer.state[running.model.weight]["step"] == 1


def test_format_1_gives_a_scheduler_its_milestones_back(tmp_path):
    folder = shutil.copytree(STORED / "training-1", tmp_path / "stored")
    training, index = probe.adamw(probe.Odd()), json.loads((folder / "checkpoint.json").read_text())
    state = make_scheduler("ChainedScheduler", training.optimizer).state_dict()
    index["metadata"] = json.dumps(json.loads(index["metadata"]) | {"extra": state})
    (folder / "checkpoint.json").write_text(json.dumps(index))
    assert_identical(training.load(folder), state)


def test_format_2_opens(tmp_path):
    """Two workers saved it, sharded, by the probe's `save_noisy`."""
    training = probe.noisy(seed=1)
    extra = training.load(shutil.copytree(STORED / "training-2", tmp_path / "stored"))
    assert_identical(extra, probe.EXTRA)
    assert (training.step, training.position, training.seed) == (1, 15, 5)
    assert probe.take_noisy_steps(training, 1) == (STORED / "training-2.digest").read_text().strip()


# ---- Export


def llama(**settings):
    sizes = probe.SIZES | {"num_hidden_layers": 1, "intermediate_size": 8}
    return hf.AutoModelForCausalLM.from_config(hf.LlamaConfig(**sizes, **settings))


def exported(model, folder):
    Training(model, optim.SGD(model.parameters())).save(folder / "run")
    samebits.torch.export(folder / "run", folder / "model")
    return folder / "model"


def assert_loads_as(model, folder):
    loaded = hf.AutoModelForCausalLM.from_pretrained(exported(model, folder))
    ids = torch.arange(9)[None]
    assert loaded.config.architectures == [type(loaded).__name__]
    assert torch.equal(loaded(ids).logits, model.eval()(ids).logits)


def test_a_compiled_model_exports_as_itself(tmp_path):
    model = llama(tie_word_embeddings=True)
    model.model.layers[0] = torch.compile(model.model.layers[0])
    assert_loads_as(torch.compile(model), tmp_path)
    assert samebits.LLM(tmp_path / "model").score(prompt_ids=[1, 2])[0].logprobs


@pytest.mark.parametrize("says_tied", [False, True])
def test_weights_that_are_tied_otherwise_than_the_config_says(tmp_path, says_tied):
    model = llama(tie_word_embeddings=says_tied)
    table = model.model.embed_tokens.weight
    model.lm_head.weight = nn.Parameter(table.detach() * 2) if says_tied else table
    assert_loads_as(model, tmp_path)
    assert not json.loads((tmp_path / "model/config.json").read_text())["tie_word_embeddings"]


def test_a_model_that_would_not_load_is_refused(tmp_path):
    model = llama()
    nn.utils.parametrize.register_parametrization(model.lm_head, "weight", nn.Tanh())
    with pytest.raises(ValueError, match=r"has no lm_head\.weight of shape \[50, 32\]"):
        exported(model, tmp_path)
    assert not (tmp_path / "model").exists()


def test_a_model_that_would_load_without_its_additions_is_refused(tmp_path):
    model = llama()
    model.value_head = nn.Linear(32, 1)
    assert_loads_as(model, tmp_path)
    model.model.layers[0].mlp.up_proj.low_rank = nn.Parameter(torch.ones(2, 32))
    with pytest.raises(ValueError, match=r"has no model\.layers\.0\.mlp\.up_proj\.low_rank"):
        exported(model, tmp_path)


ADAPTERS = {
    "plain": {},
    "scaled": {"use_rslora": True, "rank_pattern": {"v_proj": 2}, "alpha_pattern": {"q_proj": 3}},
    "dora": {"use_dora": True},
    "with more": {"modules_to_save": ["lm_head", "norm"], "bias": "all"},
    "on tied tables": {"target_modules": ["embed_tokens", "lm_head"]},
    "tokens": {"trainable_token_indices": [1, 4]},
}


def with_lora(name, wrap, dtype=torch.float32):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(**{"target_modules": ["q_proj", "v_proj"], **ADAPTERS[name]})
    model = wrap(peft, llama(tie_word_embeddings=True, attention_bias=True, dtype=dtype), config)
    for parameter in model.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.1 * parameter.requires_grad)
    return model


def wrapped(peft, model, config):
    return peft.get_peft_model(model, config)


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_lora_model_exports_as_itself(tmp_path, name):
    assert_loads_as(with_lora(name, wrapped), tmp_path)


def test_other_ways_to_hold_an_adapter(tmp_path):
    def added(peft, model, config):
        model.add_adapter(config, "mine")
        return model

    assert_loads_as(with_lora("plain", added), tmp_path)
    model, ids = with_lora("plain", wrapped, torch.bfloat16), torch.arange(9)[None]
    auto = pytest.importorskip("peft").AutoPeftModel  # which keeps the adapter in f32
    assert torch.equal(
        auto.from_pretrained(exported(model, tmp_path))(ids).logits, model(ids).logits
    )
    assert_loads_as(torch.compile(model := with_lora("plain", wrapped)), tmp_path)
    with pytest.raises(ValueError, match="would apply to this model"):
        exported(llama(), tmp_path)
    model.merge_adapter()
    with pytest.raises(ValueError, match="not merged"):
        exported(model, tmp_path)
    assert_loads_as(model.merge_and_unload(), tmp_path / "merged")
