"""Small runs of each trainer, for trainer_probe.py. Each function makes one from a `Setup`."""

import dataclasses
import random
from pathlib import Path

import datasets
import numpy as np
import peft
import samebits.transformers as ours
import tokenizers
import torch
import transformers as hf
import trl

WORDS = ["<pad>", "<eos>", "<mask>", *(f"w{at}" for at in range(21))]
SIZE = 2  # of a micro-batch
SHAPE = {
    "vocab_size": len(WORDS),
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
}


@dataclasses.dataclass
class Setup:
    folder: Path
    micro_batches: int  # in a step, over all the workers
    workers: int = 1
    is_random: bool = True  # without random numbers, the run can be compared with a stock one
    is_stock: bool = False

    @property
    def rows(self):
        """An epoch is two whole steps, and then one of two micro-batches, the last of one row."""
        return 2 * SIZE * self.micro_batches + SIZE + 1

    def kind(self, name):
        stock = trl if name.endswith(("FTTrainer", "POTrainer")) else hf
        return getattr(stock if self.is_stock else ours, name)

    def arguments(self, kind=hf.TrainingArguments, **options):
        usual = {
            "use_cpu": True,
            "bf16": False,
            "activation_checkpointing": False,
            "per_device_train_batch_size": SIZE,
            "per_device_eval_batch_size": SIZE,
            "gradient_accumulation_steps": self.micro_batches // self.workers,
            "learning_rate": 0.01,
            "max_steps": 5,
            "logging_steps": 1,
            "save_steps": 2,
            "disable_tqdm": True,
        }
        if not self.is_random:  # Adam would hide a gradient of the wrong scale.
            usual |= {"optim": "sgd", "learning_rate": 0.1, "save_strategy": "no"}
        return kind(str(self.folder), **usual | options)

    def llama(self):
        dropout = 0.1 * self.is_random
        config = hf.LlamaConfig(**SHAPE, attention_dropout=dropout, eos_token_id=1, bos_token_id=1)
        return hf.LlamaForCausalLM(config)

    def bert(self, kind):
        dropout = 0.1 * self.is_random
        return kind(
            hf.BertConfig(**SHAPE, hidden_dropout_prob=dropout, attention_probs_dropout_prob=0)
        )

    def lora(self):
        return peft.LoraConfig(
            r=2, lora_dropout=0.1 * self.is_random, target_modules=["q_proj", "v_proj"]
        )


def tokenizer(**options):
    words = tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<mask>")
    inner = tokenizers.Tokenizer(words)
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "eos_token": "<eos>", "mask_token": "<mask>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=inner, **special, **options)


def tokens(count, seed=0):
    draw = random.Random(seed)
    return [draw.choices(range(3, len(WORDS)), k=draw.randint(3, 9)) for _ in range(count)]


def texts(count, seed=0):
    return ["".join(f" {WORDS[at]}" for at in row) for row in tokens(count, seed)]


def rows_of(count, seed=0):
    return [{"input_ids": row} for row in tokens(count, seed)]


def labelled(count, seed=0):
    return [{"input_ids": row, "label": row[0] % 2} for row in tokens(count, seed)]


def causal(setup, model=None, rows=None, kind=None, callbacks=None, **options):
    return (kind or setup.kind("Trainer"))(
        model or setup.llama(),
        setup.arguments(**options),
        hf.DataCollatorForLanguageModeling(tokenizer(), mlm=False),
        rows_of(setup.rows) if rows is None else rows,
        rows_of(7, seed=1),
        callbacks=callbacks,
    )


def language_model(setup):
    return causal(
        setup,
        max_steps=-1,
        num_train_epochs=2,
        eval_strategy="steps",
        eval_steps=2,
        max_grad_norm=0.5,
        warmup_steps=2,
        include_num_input_tokens_seen="non_padding",
    )


def classifier(setup):
    """Its loss is a mean, and its best checkpoint is loaded at the end."""

    def metrics(found):
        return {"margin": float(found.predictions @ np.arange(len(found.label_ids)))}

    saving = {"load_best_model_at_end": True, "save_strategy": "steps"}
    return setup.kind("Trainer")(
        setup.bert(hf.BertForSequenceClassification),
        setup.arguments(eval_strategy="steps", eval_steps=2, label_smoothing_factor=0.1, **saving),
        train_dataset=labelled(setup.rows),
        eval_dataset=labelled(9, seed=1),
        processing_class=tokenizer(),
        compute_metrics=metrics,
        preprocess_logits_for_metrics=lambda logits, labels: logits[:, 0] - logits[:, 1],
    )


class Augmented(torch.utils.data.Dataset):
    """It draws from a generator of its own, and from a global one."""

    def __init__(self, count):
        self.rows, self.generator = tokens(count), np.random.default_rng(5)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        row = self.generator.permutation(self.rows[at]).tolist()
        return {"input_ids": [*row, random.randrange(3, len(WORDS))]}


def masked(setup, seed=None, **options):
    return setup.kind("Trainer")(
        setup.bert(hf.BertForMaskedLM),
        setup.arguments(eval_strategy="epoch", **options),
        hf.DataCollatorForLanguageModeling(tokenizer(), mlm_probability=0.6, seed=seed),
        Augmented(setup.rows),
        rows_of(5, seed=1),
    )


def loader_processes(setup):
    """Their number is no part of the result either."""
    return masked(setup, seed=3, dataloader_num_workers=setup.workers - 1)


def lora_in_bf16(setup):
    model = peft.get_peft_model(setup.llama(), setup.lora())
    return causal(setup, model, bf16=True, activation_checkpointing=True)


def renamed(setup):
    """Its checkpoints have the head under another name. The first falls on an epoch's last
    step, whose evaluation the scheduler counts.
    """
    model = hf.GPTNeoXForCausalLM(hf.GPTNeoXConfig(**SHAPE))
    options = {"lr_scheduler_type": "reduce_lr_on_plateau", "metric_for_best_model": "loss"}
    options["lr_scheduler_kwargs"] = {"patience": 0, "mode": "max", "threshold": 0.9}
    return causal(setup, model, eval_strategy="epoch", save_steps=3, max_steps=7, **options)


def by_length(setup):
    return causal(setup, train_sampling_strategy="group_by_length", dataloader_drop_last=True)


# Their data or its order comes from a global generator, so a stock run has other batches.
WITH_RANDOM_DATA = (masked, loader_processes, by_length)


def stream(setup):
    """It ends and begins again before the checkpoint that is resumed."""
    rows = datasets.Dataset.from_list(rows_of(SIZE * setup.micro_batches + 1))
    shuffled = rows.to_iterable_dataset().shuffle(seed=1, buffer_size=8)
    trainer = causal(setup, rows=shuffled, save_steps=3, eval_strategy="steps", eval_steps=5)
    trainer.eval_dataset = datasets.Dataset.from_list(rows_of(5, seed=1)).to_iterable_dataset()
    return trainer


def subclassed(setup):
    class Noise(hf.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, model, **_):
            model.lm_head.weight.grad += 0.01 * setup.is_random * torch.randn(len(WORDS), 16)

    class Mine(setup.kind("Trainer")):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            outputs = model(**inputs, num_items_in_batch=num_items_in_batch)
            penalty = self.accelerator.gather(outputs.logits.square().mean()).mean()
            self.log({"penalty": penalty.item()})
            loss = (outputs.loss + penalty) * self.accelerator.num_processes
            return (loss, outputs) if return_outputs else loss

        def training_step(self, model, inputs, num_items_in_batch=None):
            inputs["input_ids"] = inputs["input_ids"].clamp(max=20)
            return super().training_step(model, inputs, num_items_in_batch)

    plateau = {"lr_scheduler_type": "reduce_lr_on_plateau", "lr_scheduler_kwargs": {"patience": 0}}
    return causal(
        setup, kind=Mine, callbacks=[Noise()], eval_strategy="steps", eval_steps=1, **plateau
    )


def with_functions(setup):
    """Functions make its model, its loss and, batch by batch, its metric."""
    margins = []

    def loss(outputs, labels, num_items_in_batch):
        total = torch.nn.functional.cross_entropy(outputs.logits, labels, reduction="sum")
        return total / num_items_in_batch

    def metrics(found, compute_result):
        margins.extend(found.predictions[:, 0].tolist())
        result = {"sum": sum(margins), "count": len(margins)}
        if compute_result:
            margins.clear()
        return result

    options = {"batch_eval_metrics": True, "train_sampling_strategy": "batch_rebalance"}
    options |= {"neftune_noise_alpha": 5.0 if setup.is_random else None, "save_total_limit": 2}
    return setup.kind("Trainer")(
        model_init=lambda: setup.bert(hf.BertForSequenceClassification),
        args=setup.arguments(eval_strategy="epoch", **options),
        train_dataset=labelled(setup.rows),
        eval_dataset=labelled(9, seed=1),
        processing_class=tokenizer(),
        compute_loss_func=loss,
        compute_metrics=metrics,
    )


def sequence_to_sequence(setup):
    config = hf.T5Config(
        vocab_size=len(WORDS),
        d_model=8,
        d_kv=4,
        d_ff=8,
        num_layers=1,
        num_heads=2,
        dropout_rate=0.1 * setup.is_random,
        decoder_start_token_id=0,
    )
    rows = [{"input_ids": row, "labels": row[:3]} for row in tokens(setup.rows)]
    generating = {"predict_with_generate": True, "generation_max_length": 4}
    return setup.kind("Seq2SeqTrainer")(
        hf.T5ForConditionalGeneration(config),
        setup.arguments(hf.Seq2SeqTrainingArguments, eval_strategy="epoch", **generating),
        hf.DataCollatorForSeq2Seq(tokenizer()),
        rows,
        rows[:5],
        compute_metrics=lambda found: {"sum": int(found.predictions.sum())},
    )


def sft(setup):
    return setup.kind("SFTTrainer")(
        setup.llama(),
        setup.arguments(trl.SFTConfig, eval_strategy="epoch"),
        train_dataset=datasets.Dataset.from_dict({"text": texts(setup.rows)}),
        eval_dataset=datasets.Dataset.from_dict({"text": texts(5, seed=1)}),
        processing_class=tokenizer(),
    )


def dpo(setup, **options):
    def pairs(count):
        columns = ("prompt", "chosen", "rejected")
        return datasets.Dataset.from_dict({x: texts(count, at) for at, x in enumerate(columns)})

    return setup.kind("DPOTrainer")(
        setup.llama(),
        setup.llama().eval(),
        setup.arguments(trl.DPOConfig, eval_strategy="epoch", disable_dropout=False, **options),
        train_dataset=pairs(setup.rows),
        eval_dataset=pairs(5),
        processing_class=tokenizer(),
    )


def dpo_precomputed(setup):
    return dpo(setup, precompute_ref_log_probs=True)


def dpo_with_a_moving_reference(setup):
    return dpo(setup, sync_ref_model=True, ref_model_sync_steps=1)


def grpo(setup, peft_config=None, **options):
    def reward(completion_ids, log_metric, **_):
        log_metric("rows", len(completion_ids))
        return [sum(ids) % 7 + setup.is_random * random.random() for ids in completion_ids]

    def fixed_rollout(prompts, trainer):
        prompt_ids = trainer.processing_class(prompts)["input_ids"]
        completions = tokens(len(prompts), trainer.state.global_step)
        return {"prompt_ids": prompt_ids, "completion_ids": completions, "logprobs": None}

    usual = {"max_steps": 3, "num_generations": 3, "num_generations_eval": 2}
    usual |= {"max_completion_length": 4, "eval_strategy": "steps", "eval_steps": 3}
    return setup.kind("GRPOTrainer")(
        setup.llama(),
        reward,
        setup.arguments(trl.GRPOConfig, **usual | options),
        datasets.Dataset.from_dict({"prompt": texts(SIZE * setup.micro_batches + 1)}),
        datasets.Dataset.from_dict({"prompt": texts(4, seed=1)}),
        tokenizer(padding_side="left"),
        peft_config=peft_config,
        rollout_func=None if setup.is_random else fixed_rollout,
    )


def grpo_off_policy(setup):
    """Its checkpoint falls among the steps that train on one generation batch."""
    options = {"num_iterations": 3, "max_steps": 4, "beta": 0.1, "scale_rewards": "batch"}
    options |= {"bf16": setup.is_random, "activation_checkpointing": True}
    return grpo(setup, setup.lora(), loss_type="grpo", **options)
