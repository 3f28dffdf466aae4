"""The README's table of headline figures, on two threads."""

import statistics
from collections.abc import Iterable

from page_markdown import number, table
from page_results import Run, operator_sets, python_results, ratio, threads_of

THREADS = 2


def mean(ratios: Iterable[float]) -> str:
    return number(statistics.geometric_mean(ratios))


def of_sets(*names: str) -> str:
    columns = {shapes.name: shapes.columns.get((False, THREADS)) for shapes in operator_sets()}
    found = (columns.get(name) for name in names)
    return "; ".join(number(each.verdict["geomean"]) if each else "no peer" for each in found)


def of_config(config: str, name: str) -> str:
    return mean(
        ratio(result)
        for result in Run(config).results()
        if result.get("target", {}).get("set") == name and threads_of(result) == THREADS
    )


def headline() -> str:
    models = [each for work, each in python_results(THREADS).items() if not work[0].isdigit()]
    llm = (of_config("llm", f"llm {phase}") for phase in ("prefill", "decode", "16 sequences"))
    pytorch = f"{mean(each['ratio'] for each in models)}; {of_config('training', 'training')}"
    rows = [
        ["matmul: f32; f64", "OpenBLAS, oneDNN, MKL", of_sets("f32 matmul", "f64 matmul")],
        ["bf16 matmul", "oneDNN", of_sets("bf16 matmul")],
        ["tensor contractions", "TBLIS, NumPy, PyTorch", of_sets("contraction")],
        [
            "softmax; norms; activations",
            "PyTorch, ONNX Runtime",
            of_sets("softmax", "norms", "activations"),
        ],
        ["attention: causal; decoding", "PyTorch", of_sets("causal attention", "decode attention")],
        ["language models: prefill; decoding; 16 at once", "llama.cpp", "; ".join(llm)],
        ["PyTorch models: inference; training", "stock PyTorch", pytorch],
    ]
    return table(["work", "against", "speed"], rows)
