"""samebits.transformers' trainers end in one digest on any number of workers.

The import turns the mode on, so they run in trainer_probe.py, and these tests read what it found.
"""

import importlib.util
import json
import socket
import sys
from pathlib import Path

import pytest
from conftest import FULL, OTHER_MACHINES, execute, needs_full

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("trl"), reason="TRL is not installed")

HERE = Path(__file__).resolve().parent
QUIET = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
WITH_RANDOM_DATA = ["masked", *(["loader_processes", "by_length"] if FULL else [])]
RUNS = ["language_model", "classifier", "renamed", "sft", "dpo", "grpo"]
if FULL:
    RUNS += ["lora_in_bf16", "stream", "subclassed", "sequence_to_sequence"]
    RUNS += ["dpo_precomputed", "dpo_with_a_moving_reference", "grpo_off_policy", "with_functions"]
MICRO_BATCHES, WORKERS = (12, [1, 2, 3, 4]) if FULL else (6, [1, 3])
REFUSALS = {
    "a counter": "trainer.calls is carried from one micro-batch to the next",
    "a collective": "torch.distributed was used to load or to run a micro-batch",
    "a generator": "a generator of the program's own",
    "another loop": "cannot hook this trainer's loop",
    "another batch": "gradient_accumulation_steps is 8, but was 6",
    "split batches": "split_batches cannot",
    "a found batch size": "auto_find_batch_size cannot",
    "a layerwise optimiser": "optim=lomo cannot",
    "vLLM": "use_vllm cannot",
    "another trainer": "RLOOTrainer cannot",
    "the order of bases": "TrainerMixin must come before SFTTrainer",
    "another release": "lacks GRPOTrainer._generate_single_turn",
}
# One worker has no cause for these, or is refused by TRL itself.
REFUSALS_ON_SEVERAL = {
    "split groups": "must hold whole groups of 4",
    "no use_cpu": "set use_cpu=True",
    "a sum": "depends on the number of workers",
    "other data": "disagree on the contents of the batch",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer")
    words = (folder, MICRO_BATCHES, WORKERS, *RUNS, *WITH_RANDOM_DATA)
    execute(sys.executable, HERE / "trainer_probe.py", *words, **QUIET)
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return json.loads((folder / "found.json").read_text())


def finished(run):
    assert "error" not in run, run["trace"]
    return run


@pytest.mark.parametrize("name", RUNS + WITH_RANDOM_DATA)
def test_weights_and_logs_do_not_depend_on_the_workers(found, name):
    expected = finished(found["1"][0][name])
    assert any(entry.get("grad_norm", 0) > 0 for entry in expected["logs"])
    for workers in WORKERS[1:]:
        for worker in found[str(workers)]:
            assert finished(worker[name]) == expected


@pytest.mark.parametrize("name", RUNS + WITH_RANDOM_DATA)
def test_a_run_resumes_on_another_number(found, name):
    def steps(run):
        # The stock loop's summary covers only the steps since the restart, and it counts a
        # stream's epochs from there.
        return [entry | {"epoch": None} for entry in run["logs"][:-1]]

    expected = finished(found["1"][0][name])
    for workers in WORKERS[1:]:
        resumed = finished(found[str(workers)][-1][f"{name} resumed"])
        assert (resumed["digest"], steps(resumed)) == (expected["digest"], steps(expected))


@pytest.mark.parametrize("name", RUNS)
def test_losses_and_gradients_mean_what_the_stock_trainers_do(found, name):
    ours, stock = map(finished, found["stock"][name])
    assert ours["weights"] == pytest.approx(stock["weights"], rel=1e-5, abs=1e-6)
    assert ours.get("predicted", []) == pytest.approx(stock.get("predicted", []), abs=1e-5)
    for own, theirs in zip(ours["logs"], stock["logs"], strict=True):
        assert own == pytest.approx(theirs, rel=1e-4, abs=1e-6)


def test_a_step_has_the_bits_of_a_loop_with_training(found):
    from_the_trainer, from_the_loop = found["loop"]
    assert from_the_trainer == from_the_loop


def test_the_best_checkpoint_is_loaded_with_its_experts(found):
    at_the_end, in_the_checkpoint = found["best"]
    assert at_the_end == in_the_checkpoint


@pytest.mark.parametrize(
    ("workers", "name", "message"),
    [(workers, *pair) for workers in "12" for pair in REFUSALS.items()]
    + [("2", *pair) for pair in REFUSALS_ON_SEVERAL.items()],
)
def test_what_would_depend_on_the_workers_is_refused(found, workers, name, message):
    for worker in found["refused"][workers]:
        assert message in worker[name].get("error", "")


def test_checkpoints_are_the_usual_folders_on_any_number(folder):
    one, several = (folder / f"language_model-{count}" / "checkpoint-2" for count in (1, 3))
    names = {path.name for path in several.iterdir()}
    assert names == {path.name for path in one.iterdir()}
    assert names >= {"config.json", "optimizer.pt", "scheduler.pt", "trainer_state.json"}
    assert (one / "model.safetensors").read_bytes() == (several / "model.safetensors").read_bytes()


@needs_full
def test_the_example_under_each_launcher(tmp_path):
    def digest(launcher, *words, **variables):
        example = (HERE.parents[1] / "examples" / "trainer.py", "--tiny", "--output", tmp_path)
        done = execute(sys.executable, *launcher, *example, *words, **QUIET | variables)
        return done.stdout.splitlines()[-1]

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=3"]
    accelerate = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    expected = digest([], **OTHER_MACHINES[0])
    assert digest(torchrun) == expected
    assert digest([*accelerate, f"--main_process_port={port}"], "--resume") == expected
