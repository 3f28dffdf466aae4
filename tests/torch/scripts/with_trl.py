"""Scripts for TRL's trainers, in the form that its docs give them."""

from datasets import load_dataset
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer


def sft(folder, dtype, **arguments):
    return SFTTrainer(
        model=folder,
        args=SFTConfig(use_cpu=True, model_init_kwargs={"dtype": dtype}, **arguments),
        train_dataset=load_dataset("text", data_files="train.txt", split="train"),
    )


def dpo(folder, dtype, **arguments):
    return DPOTrainer(
        model=folder,
        args=DPOConfig(use_cpu=True, model_init_kwargs={"dtype": dtype}, **arguments),
        train_dataset=load_dataset("json", data_files="pairs.jsonl", split="train"),
    )


def count_of_ones(completions, **_):
    return [float(completion.count("1")) for completion in completions]


def grpo(folder, dtype, **arguments):
    return GRPOTrainer(
        model=folder,
        reward_funcs=count_of_ones,
        args=GRPOConfig(
            use_cpu=True, model_init_kwargs={"dtype": dtype}, max_completion_length=6, **arguments
        ),
        train_dataset=load_dataset("json", data_files="prompts.jsonl", split="train"),
    )
