"""Scripts for transformers.Trainer, in the form that its docs and PEFT's give them."""

from datasets import load_dataset
from peft import LoraConfig, TaskType, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)


def language_model(folder, dtype, adapter=None, **arguments):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = load_dataset("text", data_files="train.txt", split="train")
    rows = rows.map(lambda rows: tokenizer(rows["text"]), batched=True, remove_columns="text")
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return Trainer(
        model=get_peft_model(model, adapter) if adapter else model,
        args=TrainingArguments(use_cpu=True, **arguments),
        train_dataset=rows,
        processing_class=tokenizer,
        data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
    )


def lora(folder, dtype, **arguments):
    adapter = LoraConfig(task_type=TaskType.CAUSAL_LM, r=8, lora_alpha=32, lora_dropout=0.1)
    return language_model(folder, dtype, adapter, **arguments)


def classifier(folder, dtype, **arguments):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = load_dataset("json", data_files="reviews.jsonl", split="train")
    rows = rows.map(lambda rows: tokenizer(rows["text"]), batched=True)
    rows = rows.train_test_split(test_size=0.2)
    model = AutoModelForSequenceClassification.from_pretrained(folder, num_labels=2, dtype=dtype)
    return Trainer(
        model=model,
        args=TrainingArguments(use_cpu=True, eval_strategy="epoch", **arguments),
        train_dataset=rows["train"],
        eval_dataset=rows["test"],
        processing_class=tokenizer,
    )
