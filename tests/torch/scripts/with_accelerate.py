"""A training loop, in the form that accelerate's docs give it."""

import torch
from accelerate import Accelerator
from datasets import load_dataset
from torch.utils.data import DataLoader
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    get_scheduler,
)


def loop(folder, dtype, learning_rate, bf16=False):
    accelerator = Accelerator(cpu=True, mixed_precision="bf16" if bf16 else "no")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = load_dataset("text", data_files="train.txt", split="train")
    rows = rows.map(lambda rows: tokenizer(rows["text"]), batched=True, remove_columns="text")
    collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
    loader = DataLoader(rows, batch_size=8, shuffle=True, collate_fn=collator)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    optimizer = torch.optim.AdamW(model.parameters(), lr=learning_rate)
    scheduler = get_scheduler("cosine", optimizer, 1, 3 * len(loader))
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)

    log = []
    model.train()
    for _ in range(3):
        for batch in loader:
            loss = model(**batch).loss
            accelerator.backward(loss)
            norm = accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            log.append({"loss": loss.item(), "grad_norm": norm.item()})
    return model, log
