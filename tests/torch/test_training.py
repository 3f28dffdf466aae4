"""Training ends in the same weights on any number of workers, and agrees with stock PyTorch."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import samebits.torch
import torch
import torch.nn.functional as F
import training_probe as probe
import transformers as hf
from conftest import FULL, OTHER_MACHINES, execute, needs_full, same

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"


def on_workers(count, *words, **variables):
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"]
    return execute(sys.executable, *(torchrun if count > 1 else []), *words, **variables).stdout


def probed(count, *words, **variables):
    # The gloo of older PyTorch releases prints lines of its own first.
    return json.loads(on_workers(count, probe.__file__, *words, **variables).splitlines()[-1])


def attention(q, k, v, **options):
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)


QKV = [(2, 4, 5, 3), (2, 2, 6, 3), (2, 2, 6, 2)]
TARGETS, MASK = torch.tensor([3, -100, 0, 3]), torch.arange(30).view(5, 6) % 4 > 0
GRADIENTS = {
    "softmax_backward": (lambda x: x.softmax(0), [(5, 3)]),
    "log_softmax_backward": (lambda x: x.log_softmax(-1), [(3, 5)]),
    "cross_entropy_backward": (lambda x: F.cross_entropy(x, TARGETS), [(4, 5)]),
    "layer_norm_backward": (
        lambda x, w, b: F.layer_norm(x, (2, 3), w, b),
        [(4, 2, 3), (2, 3), (2, 3)],
    ),
    "rms_norm_backward": (lambda x, w: F.rms_norm(x, (5,), w, 0.1), [(3, 5), (5,)]),
    "embedding_backward": (lambda table: F.embedding(TARGETS.clamp(min=1), table), [(5, 3)]),
    "activation_backward": (
        lambda x: F.gelu(x) + F.gelu(x, approximate="tanh") * F.silu(x.tanh()).sigmoid(),
        [(9,)],
    ),
    "attention_backward causal": (lambda *qkv: attention(*qkv, is_causal=True), QKV),
    "attention_backward masked": (lambda *qkv: attention(*qkv, attn_mask=MASK, scale=0.3), QKV),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradcheck_on_our_kernels(mode, tmp_path, name):
    function, shapes = GRADIENTS[name]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
    with samebits.dump(tmp_path, name.split()[0]):
        function(*inputs).sum().backward()
    assert list((tmp_path / "tensors").iterdir())


@pytest.mark.filterwarnings("ignore::samebits.torch.BuiltWithoutModeWarning")
@pytest.mark.parametrize("name", probe.MAKERS)
def test_gradients_agree_with_stock_pytorch(name):
    model, inputs = probe.make(name).eval(), samebits.torch.pad(probe.batch_at(0))
    expected = torch.autograd.grad(model(**inputs).loss, list(model.parameters()))
    with samebits.torch.mode():
        found = torch.autograd.grad(model(**inputs).loss, list(model.parameters()))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-6)


def test_gradients_are_the_tree_over_the_micro_batches(mode):
    model = torch.nn.Linear(1, 1, bias=False)
    training, terms = probe.adamw(model), [1e8, 1, 1, 1, -1e8, 4, 4]
    outer = torch.get_rng_state()
    draws = []
    for (term,) in training.micro_batches(terms):
        (model.weight.sum() * term).backward()
        draws.append(torch.rand(()).item())
    assert model.weight.grad == samebits.sum(torch.tensor(terms)) != sum(torch.tensor(terms))
    assert len({*draws}) == 7 and same(outer, torch.get_rng_state())
    training.optimizer.step()
    assert (training.step, training.position) == (1, 7)
    assert [torch.rand(()).item() for _ in training.micro_batches([0])] != draws[:1]
    with pytest.raises(ValueError, match="running statistics of 0"):
        next(probe.adamw(torch.nn.Sequential(torch.nn.BatchNorm1d(2))).micro_batches([0]))


def test_any_number_of_workers():
    alone = probed(1, "all_ways", **OTHER_MACHINES[0])
    assert alone["sharded"] == alone["replicated"]
    for count in [2, 3, 4, 6] if FULL else [3]:
        assert probed(count, "all_ways", OMP_NUM_THREADS=str(1 + count % 2)) == alone, count


def test_workers_that_differ_are_told():
    assert probed(2, "mistakes") == 0  # the tree's sum of [1e16, 1, -1e16, 1]


def test_elastic_restart(mode, tmp_path):
    probed(2, "resume", 2, "sharded", "-", tmp_path / "two")
    never_stopped = probe.resume(4, "replicated", "-", tmp_path / "whole")
    assert probe.resume(4, "replicated", tmp_path / "two", tmp_path / "one") == never_stopped
    assert probed(3, "resume", 4, "sharded", tmp_path / "two", tmp_path / "three") == never_stopped

    samebits.torch.export(tmp_path / "three", tmp_path / "exported")
    model = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "exported")
    assert probe.adamw(model).digest() == never_stopped[0]
    assert len(samebits.LLM(tmp_path / "exported").score(prompt_ids=[1, 2, 3])[0].logprobs) == 2
    with pytest.raises(ValueError, match="absent in the checkpoint"):
        probe.adamw(probe.make("llama")).load(tmp_path / "three")
    with pytest.raises(ValueError, match="AdamW is another optimiser"):
        samebits.torch.Training(model, torch.optim.SGD(model.parameters())).load(tmp_path / "three")


def test_format_1_opens(mode, tmp_path):
    """Two workers saved it, after two steps of the probe's odd model."""
    training = probe.adamw(model := probe.Odd())
    assert training.load(shutil.copytree(HERE / "stored/training-1", tmp_path / "stored")) is None
    assert (training.step, training.position, training.seed) == (2, 10, 5)
    assert training.optimizer.state[model.scale]["step"] == 2
    assert training.digest() == (HERE / "stored/training-1.digest").read_text().strip()


def check_sampler_equals_trainer(model, sampler):
    prompts = [{"prompt_ids": [3, *range(5, 5 + count)]} for count in (1, 40, 7)]
    answers = sampler.generate(prompts, temperature=0.7, max_tokens=9, ignore_eos=True)
    rows = [torch.tensor(answer.prompt_ids + answer.ids) for answer in answers]
    for side in ("right", "left"):
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1, padding_side=side)
        found = samebits.torch.token_logprobs(model, ids.clamp(min=0), (ids >= 0).long(), 0.7)
        scored = (ids[:, 1:] >= 0) & (ids[:, :-1] >= 0)
        assert found.requires_grad and not found[~scored].any()
        for row, kept, answer in zip(found, scored, answers, strict=True):
            assert row[kept][-9:].tolist() == answer.logprobs
    return found.sum()


@pytest.mark.parametrize(
    "family", ["Llama", "Qwen2", "Qwen3", pytest.param("published", marks=needs_full)]
)
def test_the_sampler_equals_the_trainer(mode, tmp_path, family):
    if family == "published":
        folder = "HuggingFaceTB/SmolLM2-135M-Instruct"
        model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    else:
        sizes = probe.SIZES | {"intermediate_size": 70, "num_key_value_heads": 2, "head_dim": 24}
        model = hf.AutoModelForCausalLM.from_config(getattr(hf, f"{family}Config")(**sizes))
        model.save_pretrained(folder := tmp_path)
    sampler = samebits.LLM(folder, dtype="f32")
    check_sampler_equals_trainer(model.train(), sampler).backward()
    torch.optim.SGD(model.parameters(), 1e-4).step()
    with pytest.raises(AssertionError):
        check_sampler_equals_trainer(model, sampler)
    sampler.load_weights(model)  # the long prompt's first block was in the prefix cache
    check_sampler_equals_trainer(model, sampler)


@needs_full
@pytest.mark.parametrize("size", [["--tiny", "--steps", 6], ["--steps", 3]])
def test_the_training_example(size):
    words = EXAMPLES / "train.py", *size
    alone = on_workers(1, *words)
    losses = [float(line.split()[-1]) for line in alone.splitlines()[:-1]]
    assert losses[-1] < losses[0] - 0.5 and len(alone.splitlines()[-1]) == 32
    assert on_workers(2, *words, **OTHER_MACHINES[-("--tiny" not in size)]) == alone
    assert on_workers(3, *words, "--shard") == on_workers(4, *words) == alone
    assert len(words[0].read_text().splitlines()) < 100


@needs_full
def test_the_rl_example():
    *lines, digest = on_workers(1, EXAMPLES / "rl.py").splitlines()
    assert float(lines[-1].split()[-1]) > float(lines[0].split()[-1]) + 0.1 and len(digest) == 32


def test_the_train_benchmark(tmp_path):
    sizes = {"hidden_size": 16, "vocab_size": 40, "seq_len": 8, "train_iters": 4, "lr": 0.02}
    configs = [{"peers": ["torch"], "train_args": sizes}]
    configs += [{"train_args": sizes | {"parallel": {"dp": 2}, "fully_shard": True}}] * FULL
    tests = [{"testcase": "train.megatron.Pretrain", "config": config} for config in configs]
    (tmp_path / "config.json").write_text(json.dumps(tests))
    execute(sys.executable, "-m", "samebits", "bench", "config.json", cwd=tmp_path)
    results = json.loads((tmp_path / "output/metrics.json").read_text())
    assert len({result["operator"]["digest"] for result in results}) == 1
    urls = {metric["name"]: metric.get("raw_data_url") for metric in results[0]["metrics"]}
    heading, *rows = (tmp_path / "output" / urls["train.loss"]).read_text().split()
    losses = [float(row.split(",")[1]) for row in rows]
    assert heading == "iteration,loss" and len(losses) == 4 and losses[-1] < losses[0]
    assert results[0]["ratio"]["peer"].startswith("torch")
