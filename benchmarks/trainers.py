"""Times a training step of each trainer under the PyTorch mode, against stock eager PyTorch.

Usage: trainers.py [--rounds N] [--threads N] [--tokens N] [--layers N] [--bf16] [WORK...]

It needs samebits, torch, transformers, peft, trl and accelerate, and downloads nothing: the models
have the shapes of DistilGPT2, DistilBERT and SmolLM2-135M, with random weights. The two sides take
turns within one run. It exits 1 if a target is missed.
"""

import argparse
import copy
import dataclasses
import gc
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import accelerate
import datasets
import huggingface_hub
import numpy as np
import peft
import samebits.torch
import tokenizers
import torch
import transformers
import trl

TARGET = 1.0
BATCH = 8  # the trainers' default
WORDS = 30_000  # which each vocabulary has room for


class Turns(transformers.TrainerCallback):  # type: ignore[misc]
    """Switches the mode after every two steps, of which the first only warms up."""

    def __init__(self, rounds: int, clock: Callable[[], float]) -> None:
        self.steps, self.clock, self.start = 4 * rounds, clock, 0.0
        self.times: list[float] = []

    def on_step_end(self, *_: object, **__: object) -> None:
        self.times.append(self.clock() - self.start)
        if len(self.times) % 2 == 0:
            (samebits.torch.disable if samebits.torch.is_enabled() else samebits.torch.enable)()
        self.start = self.clock()


@dataclasses.dataclass
class Run:
    options: argparse.Namespace
    turns: Turns
    folder: str

    def arguments(self, kind: Any, **more: object) -> Any:
        return kind(
            self.folder, use_cpu=True, bf16=self.options.bf16, max_steps=self.turns.steps,
            save_strategy="no", logging_strategy="no", disable_tqdm=True, **more,
        )  # fmt: skip

    def ids(self, share: int = 1) -> list[list[int]]:
        """Rows for every step, each with that share of the tokens."""
        shape = BATCH * self.turns.steps, self.options.tokens // share
        rows: list[list[int]] = np.random.default_rng(0).integers(2, WORDS, shape).tolist()
        return rows

    def texts(self, share: int = 1) -> list[str]:
        return ["".join(f"w{token} " for token in row) for row in self.ids(share)]

    def distilgpt2(self) -> Any:
        config = transformers.GPT2Config(n_layer=self.options.layers or 6)
        return transformers.GPT2LMHeadModel(config)

    def smollm2(self) -> Any:
        config = transformers.LlamaConfig(
            vocab_size=49152, hidden_size=576, intermediate_size=1536, num_attention_heads=9,
            num_key_value_heads=3, num_hidden_layers=self.options.layers or 30,
            tie_word_embeddings=True, pad_token_id=0, bos_token_id=1, eos_token_id=1,
        )  # fmt: skip
        return transformers.LlamaForCausalLM(config)

    def train(self, kind: Any, model: Any, args: Any, rows: dict[str, Any], **more: object) -> None:
        data = datasets.Dataset.from_dict(rows)
        trainer = kind(model, args=args, train_dataset=data, callbacks=[self.turns], **more)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()

    def train_plainly(self, model: Any, labels: list[Any]) -> None:
        args = self.arguments(transformers.TrainingArguments)
        self.train(transformers.Trainer, model, args, {"input_ids": self.ids(), "labels": labels})


def tokenizer() -> Any:
    vocabulary = {f"w{token}": token for token in range(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "eos_token": "<eos>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special)


def language_model(run: Run) -> None:
    run.train_plainly(run.distilgpt2(), run.ids())


def classifier(run: Run) -> None:
    config = transformers.DistilBertConfig(n_layers=run.options.layers or 6)
    model = transformers.DistilBertForSequenceClassification(config)
    run.train_plainly(model, [row[0] % 2 for row in run.ids()])


def lora(run: Run) -> None:
    adapter = peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=32, lora_dropout=0.1)
    run.train_plainly(peft.get_peft_model(run.smollm2(), adapter), run.ids())


def sft(run: Run) -> None:
    args, rows = run.arguments(trl.SFTConfig), {"text": run.texts()}
    run.train(trl.SFTTrainer, run.smollm2(), args, rows, processing_class=tokenizer())


def dpo(run: Run) -> None:
    """A row is two sequences, so each is half as long."""
    model, texts = run.smollm2(), run.texts(4)
    rows = {"prompt": texts, "chosen": texts[::-1], "rejected": texts}
    more = {"ref_model": copy.deepcopy(model), "processing_class": tokenizer()}
    run.train(trl.DPOTrainer, model, run.arguments(trl.DPOConfig), rows, **more)


def grpo(run: Run) -> None:
    def length(completions: list[str], **_: object) -> list[float]:
        return [float(len(completion)) for completion in completions]

    args = run.arguments(trl.GRPOConfig, max_completion_length=run.options.tokens // 2)
    more = {"reward_funcs": length, "processing_class": tokenizer()}
    run.train(trl.GRPOTrainer, run.smollm2(), args, {"prompt": run.texts(2)}, **more)


def accelerate_loop(run: Run) -> None:
    precision, model = "bf16" if run.options.bf16 else "no", run.distilgpt2()
    accelerator = accelerate.Accelerator(cpu=True, mixed_precision=precision)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=5e-5))
    for ids in torch.tensor(run.ids()).split(BATCH):
        accelerator.backward(model(ids, labels=ids).loss)
        optimizer.step()
        optimizer.zero_grad()
        run.turns.on_step_end()


WORKS = {
    work.__name__.replace("_", "-"): work
    for work in (language_model, classifier, lora, sft, dpo, grpo, accelerate_loop)
}


def race(name: str, options: argparse.Namespace) -> bool:
    """Prints its line, and says whether the target is met."""
    turns = Turns(options.rounds, time.process_time if options.cpu_time else time.perf_counter)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        WORKS[name](Run(options, turns, folder))
    gc.collect()
    peers, ours = turns.times[1::4], turns.times[3::4]
    ratios = [peer / own for peer, own in zip(peers, ours, strict=True)]
    low, ratio, high = statistics.quantiles(ratios, method="inclusive")
    times = "".join(f"{1e3 * statistics.median(side):10.0f}" for side in (peers, ours))
    verdict = f"{TARGET:.2f} {'met' if ratio >= TARGET else 'MISSED'}"
    print(f"{name:18}{times}{ratio:7.2f}  {low:.2f}-{high:.2f}  {verdict}", flush=True)
    return ratio >= TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=32, help=f"in each of a batch's {BATCH} rows")
    parser.add_argument("--layers", type=int, help="by default, as many as the model has")
    parser.add_argument("--bf16", action="store_true", help="autocast, which is TRL's default")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    options = parser.parse_args()
    if options.rounds < 2 or not {*options.works} <= WORKS.keys():
        parser.error(f"it needs two rounds or more, and works among {', '.join(WORKS)}")
    torch.set_num_threads(options.threads)
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # TRL would report each trainer that is made
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore", samebits.torch.BuiltWithoutModeWarning)
    print(f"{'work':18}{'peer, ms':>10}{'ours, ms':>10}{'ratio':>7}  quartiles  target")
    verdicts = [race(name, options) for name in options.works or WORKS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
