"""Fine-tunes a language model with Hugging Face's Trainer, to the same weights on any workers.

python examples/trainer.py --tiny
torchrun --nproc-per-node 3 examples/trainer.py --tiny            # the same last line
torchrun --nproc-per-node 2 examples/trainer.py --tiny --resume   # and again, from step 4
"""

import argparse
import os
import random

import transformers
from samebits.torch import pad
from samebits.transformers import Trainer  # in place of transformers.Trainer

MICRO_BATCHES = 12  # in a step, over all the workers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a small random model; no download")
    parser.add_argument("--output", default="trainer_output", help="the folder for checkpoints")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint of step 4")
    options = parser.parse_args()
    workers = int(os.environ.get("WORLD_SIZE", "1"))
    if MICRO_BATCHES % workers:
        parser.error(f"the number of workers must divide {MICRO_BATCHES}")

    random.seed(0)
    if options.tiny:
        config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=128)
        model = transformers.GPT2LMHeadModel(config)
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    # Each row counts upwards from a random token. An epoch's last step has only three rows.
    starts = random.choices(range(100), k=51)
    rows = [{"input_ids": list(range(start, start + random.randint(4, 20)))} for start in starts]

    arguments = transformers.TrainingArguments(
        options.output,
        use_cpu=True,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=MICRO_BATCHES // workers,
        learning_rate=1e-3,
        num_train_epochs=2,
        logging_steps=1,
        save_steps=4,
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, lambda batch: pad([x["input_ids"] for x in batch]), rows)
    trainer.train(os.path.join(options.output, "checkpoint-4") if options.resume else None)
    digest = trainer.digest()
    if trainer.is_world_process_zero():
        print(digest)


if __name__ == "__main__":
    main()
