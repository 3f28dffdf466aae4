"""transformers' Trainer on any number of workers. docs/trainer.md says how it works.

Every worker runs the stock loop as if it were the only process, over all the micro-batches. Only
the work on each micro-batch is divided among them, and its outcome is shared.
"""
