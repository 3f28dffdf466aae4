"""Unchanged transformers models give one sample the same bits. Without the mode, they do not."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import OTHER_MACHINES, RUN, execute, needs_full

PROBE = [sys.executable, Path(__file__).with_name("model_probe.py")]


def probe(launcher, size, names):
    """Each model's and dtype's results, with the digests of fresh processes on other kernels."""
    found = json.loads(execute(*launcher, *PROBE, size, "all", *names).stdout)
    for machine in OTHER_MACHINES:
        other = json.loads(execute(*launcher, *PROBE, size, "alone", *names, **machine).stdout)
        for name in names:
            for dtype, result in found[name].items():
                result["digests"][machine["SAMEBITS_ISA"]] = other[name][dtype]["digests"]["alone"]
    return {(name, dtype): result for name in names for dtype, result in found[name].items()}


def check(size, names):
    ours, stock = probe([*RUN, "--"], size, names), probe([], size, names)
    for case, result in ours.items():
        assert len(set(result["digests"].values())) == 1, (case, result["digests"])
        theirs = stock[case]["digests"]
        differing = [way for way in theirs if theirs[way] != theirs["alone"]]
        print(*case, "stock PyTorch differs by:", ", ".join(differing) or "nothing")
        assert differing or case[1] == "bf16", case  # whose rounding can hide a small change
    return ours, stock


def test_small_random_models():
    check("small", ["gpt2", "llama", "bert", "resnet", "vit", "whisper"])


@needs_full
@pytest.mark.parametrize("name", ["gpt2", "llama", "minilm", "resnet", "vit", "whisper"])
def test_published_models(name):
    ours, stock = check("published", [name])
    expected = np.array(stock[name, "f32"]["values"])
    for dtype, tolerance in (("f32", 1e-4), ("bf16", 0.1)):
        error = np.abs(ours[name, dtype]["values"] - expected).max()
        assert error < tolerance * np.abs(expected).max(), dtype


def responses(folder, launcher, batch):
    output = folder / f"logs-{len(launcher)}-{batch}"
    words = "--model hf --device cpu --model_args pretrained=openai-community/gpt2,dtype=float32"
    words += f" --tasks choose,continue --batch_size {batch} --log_samples --include_path ."
    program = [sys.executable, "-m", "lm_eval", *words.split(), "--output_path", output]
    execute(*launcher, *program, cwd=folder, HF_DATASETS_CACHE=str(folder / "cache"))
    logs = sorted(output.rglob("samples_*.jsonl"))
    return [json.loads(line)["resps"] for log in logs for line in log.read_text().splitlines()]


@needs_full
def test_lm_eval_logs_equal_responses(tmp_path):
    questions = [{"text": "It was late. " * i + f"The number after {i} is"} for i in range(12)]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, questions)))
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "data.jsonl")}},
        "test_split": "test",
        "doc_to_text": "{{text}}",
    }
    tasks = {
        "choose": {"output_type": "multiple_choice", "doc_to_target": 0}
        | {"doc_to_choice": ["two", "not known to us"], "metric_list": [{"metric": "acc"}]},
        "continue": {"output_type": "generate_until", "doc_to_target": "two"}
        | {"generation_kwargs": {"max_gen_toks": 8, "until": ["\n"]}},
    }
    for name, task in tasks.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps({"task": name, **common, **task}))
    alone = responses(tmp_path, [*RUN, "--"], 1)
    assert len(alone) == 24 and alone == responses(tmp_path, [*RUN, "--"], 8)
    assert responses(tmp_path, [], 1) != responses(tmp_path, [], 8)
