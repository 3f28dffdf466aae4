"""Runs trainers on several numbers of workers, which are forked so that the imports are paid once.

    python trainer_probe.py FOLDER MICRO_BATCHES WORKER_COUNTS RUN...

It writes FOLDER/found.json, with an entry for each job: "stock", "loop", "best", "refused" or a
number.
"""

import copy
import datetime
import gc
import json
import multiprocessing
import os
import sys
import traceback
from pathlib import Path

import samebits.torch
import samebits.transformers as ours
import torch
import torch.distributed as dist
import trainer_runs as runs
import transformers as hf
import trl

TIMES = ("runtime", "per_second", "_time")


def trained(name, setup, checkpoint=None):
    # The workers build different weights, as they do in a script that seeds by rank.
    hf.set_seed(dist.get_rank() if dist.is_initialized() else 0)
    trainer = getattr(runs, name)(setup)
    trainer.remove_callback(hf.PrinterCallback)
    trainer.train(checkpoint)
    assert trainer.args.world_size == setup.workers
    assert trainer.args.gradient_accumulation_steps == setup.micro_batches // setup.workers
    logs = [
        {key: value for key, value in entry.items() if not key.endswith(TIMES)}
        for entry in trainer.state.log_history
    ]
    found = {"logs": logs, "digest": None if setup.is_stock else trainer.digest()}
    if trainer.compute_metrics:
        found["predicted"] = trainer.predict(trainer.eval_dataset).predictions.flatten().tolist()
    if not setup.is_random:
        weights = [x.detach().flatten() for x in trainer.model.parameters() if x.requires_grad]
        found["weights"] = torch.cat(weights).tolist()
    return found


def failure(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}


def on_workers(folder, micro_batches, workers, names, earlier_workers):
    """Each run from its start, and from the first checkpoint of another number of workers."""
    found = {}
    for name in names:
        setup = runs.Setup(folder / f"{name}-{workers}", micro_batches, workers)
        found[name] = failure(trained, name, setup)
        if earlier_workers:
            first = min((folder / f"{name}-{earlier_workers}").glob("checkpoint-*"), default="none")
            setup.folder = folder / f"{name}-resumed"
            found[f"{name} resumed"] = failure(trained, name, setup, str(first))
    return found


def beside_stock(folder, micro_batches, names):
    def run(name, is_stock):
        setup = runs.Setup(folder / f"{name}-{is_stock}", micro_batches, 1, False, is_stock)
        return failure(trained, name, setup)

    comparable = (name for name in names if getattr(runs, name) not in runs.WITH_RANDOM_DATA)
    return {name: [run(name, False), run(name, True)] for name in comparable}


def beside_a_loop(folder):
    """The digests from the Trainer, and from the same steps written out with Training."""
    setup = runs.Setup(folder / "loop", micro_batches=3)
    plain = {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0, "max_steps": 2}
    trainer = runs.causal(setup, train_sampling_strategy="sequential", seed=7, **plain)
    model = copy.deepcopy(trainer.model).train()
    trainer.train()
    training = samebits.torch.Training(model, torch.optim.SGD(model.parameters(), 0.01), seed=7)
    for _ in range(2):
        batch = trainer.train_dataset[training.position :][: 3 * runs.SIZE]
        count = torch.tensor(sum(len(row["input_ids"]) - 1.0 for row in batch))
        for inputs in training.micro_batches(batch, runs.SIZE, trainer.data_collator):
            model(**inputs, num_items_in_batch=count).loss.backward()
        training.optimizer.step()
        training.optimizer.zero_grad()
    return trainer.digest(), training.digest()


def beside_the_best(folder):
    """The digests of a run that goes back to its first checkpoint, and of that checkpoint."""
    setup = runs.Setup(folder / "best", micro_batches=1)
    config = hf.MixtralConfig(**runs.SHAPE, num_key_value_heads=1, num_local_experts=2)
    options = {"eval_strategy": "steps", "eval_steps": 2, "max_steps": 4}
    options |= {"load_best_model_at_end": True, "metric_for_best_model": "earliness"}
    trainer = runs.causal(setup, hf.MixtralForCausalLM(config), **options)
    trainer.compute_metrics = lambda _: {"earliness": -trainer.state.global_step}
    trainer.train()
    at_the_end = trainer.digest()
    trainer.model = hf.MixtralForCausalLM.from_pretrained(setup.folder / "checkpoint-2")
    return at_the_end, trainer.digest()


class Counting(ours.Trainer):
    calls = 0

    def compute_loss(self, *args, **options):
        self.calls += 1
        return super().compute_loss(*args, **options) / self.calls


class Gathering(ours.Trainer):
    def compute_loss(self, *args, **options):
        dist.all_gather_object([None] * 2, 0)


class Drawing(ours.Trainer):
    generator = torch.Generator()

    def compute_loss(self, *args, **options):
        return super().compute_loss(*args, **options) * torch.rand((), generator=self.generator)


class Bypassing(ours.Trainer):
    def _run_epoch(self, *args, **options):
        vars(self).pop("training_step")
        return super()._run_epoch(*args, **options)


class Summing(hf.TrainerCallback):
    def on_train_begin(self, *_, **__):
        dist.all_reduce(torch.ones(1))


def refused(folder, micro_batches, workers):
    setup = runs.Setup(folder / f"refused-{workers}", micro_batches, workers)
    other_batch = runs.Setup(setup.folder, 8, workers)
    saved = str(Path(__file__).resolve().parent / "stored" / "trainer-1")

    def without(name):
        method = getattr(trl.GRPOTrainer, name)
        delattr(trl.GRPOTrainer, name)
        try:
            runs.grpo(setup)
        finally:
            setattr(trl.GRPOTrainer, name, method)

    attempts = {
        "a counter": lambda: runs.causal(setup, kind=Counting).train(),
        "a collective": lambda: runs.causal(setup, kind=Gathering).train(),
        "a generator": lambda: runs.causal(setup, kind=Drawing).train(),
        "another loop": lambda: runs.causal(setup, kind=Bypassing).train(),
        "another batch": lambda: runs.causal(other_batch).train(saved),
        "split batches": lambda: runs.causal(setup, accelerator_config={"split_batches": True}),
        "a found batch size": lambda: runs.causal(setup, auto_find_batch_size=True),
        "a layerwise optimiser": lambda: runs.causal(setup, optim="lomo"),
        "vLLM": lambda: runs.grpo(setup, use_vllm=True),
        "another trainer": lambda: type("Mine", (ours.TrainerMixin, trl.RLOOTrainer), {})(),
        "the order of bases": lambda: type("Mine", (trl.SFTTrainer, ours.TrainerMixin), {})(
            setup.llama(),
            setup.arguments(trl.SFTConfig),
            train_dataset=runs.datasets.Dataset.from_list(runs.rows_of(2)),
            processing_class=runs.tokenizer(),
        ),
        "another release": lambda: without("_generate_single_turn"),
    }
    if workers > 1:
        attempts["split groups"] = lambda: runs.grpo(setup, num_generations_eval=4)
        attempts["no use_cpu"] = lambda: runs.causal(setup, use_cpu=False)
        attempts["a sum"] = lambda: runs.causal(setup, callbacks=[Summing()]).train()
        attempts["other data"] = lambda: runs.causal(
            setup, rows=runs.rows_of(setup.rows, seed=dist.get_rank())
        ).train()
    return {name: failure(lambda one=one: one() and {}) for name, one in attempts.items()}


def _work(place, rank, workers, job):
    if workers > 1:
        numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": workers}
        os.environ.update({name: str(value) for name, value in numbers.items()})
        os.environ.update(LOCAL_WORLD_SIZE=str(workers), GLOO_SOCKET_IFNAME="lo")
        store, patience = f"file://{place}.store", datetime.timedelta(minutes=1)
        dist.init_process_group("gloo", store, patience, rank=rank, world_size=workers)
    Path(f"{place}.{rank}").write_text(json.dumps(job()))
    if workers > 1:
        dist.barrier()


def forked(place, workers, job):
    """What each worker's job returns."""
    fork = multiprocessing.get_context("fork")
    processes = [
        fork.Process(target=_work, args=(place, rank, workers, job)) for rank in range(workers)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [json.loads(Path(f"{place}.{rank}").read_text()) for rank in range(workers)]


def main(folder, micro_batches, counts, *names):
    folder, micro_batches, counts = Path(folder), int(micro_batches), json.loads(counts)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    runs.datasets.disable_progress_bars()
    for name in names:  # This imports what the workers will need.
        getattr(runs, name)(runs.Setup(folder / "unused", micro_batches))
    gc.freeze()  # accelerate collects before each run, which would copy every page of a worker.
    found = {}
    for workers, earlier in zip(counts, [None, *counts], strict=False):

        def job(workers=workers, earlier=earlier):
            return on_workers(folder, micro_batches, workers, names, earlier)

        found[workers] = forked(folder / f"job-{workers}", workers, job)
    found["stock"] = forked(folder / "stock", 1, lambda: beside_stock(folder, 3, names))[0]
    found["loop"] = forked(folder / "by-hand", 1, lambda: beside_a_loop(folder))[0]
    found["best"] = forked(folder / "going-back", 1, lambda: beside_the_best(folder))[0]
    found["refused"] = {
        workers: forked(
            folder / f"refusals-{workers}",
            workers,
            lambda workers=workers: refused(folder, micro_batches, workers),
        )
        for workers in (1, 2)
    }
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
