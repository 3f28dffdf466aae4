"""Products on a GPU against cuBLAS, and on a CPU against our own in f32."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence

import cublas
import numpy as np
import samebits
from cuda import Replay
from races import OURS, Contender, Outcome, Run, check_bits, check_near, part_on_cpu, race

Case = tuple[str, Callable[[], Outcome]]

FORWARD, GRADIENTS = ("mk,nk->mn",), ("mn,nk->mk", "mn,mk->nk")
FEW_ROWS, MANY_ROWS = (1, 16, 64), (256, 1024, 8192)
_WEIGHTS = ((4096, 4096), (28672, 4096), (4096, 14336), (1024, 2048))
# Rows, columns and depth: the shapes of matmul.json with more than a few rows.
_ON_A_CPU = (
    *((side,) * 3 for side in (256, 1024, 2048)),
    *((rows, *weights) for weights in ((1536, 576), (4096, 4096)) for rows in (64, 512)),
)


def _on_gpu(run: Run, spec: str, lengths: dict[str, int], dtype: str) -> Outcome:
    terms = spec.replace("->", ",").split(",")
    shapes = [[lengths[label] for label in term] for term in terms]
    copies = run.copies_of(sum(map(math.prod, shapes)) * (4 if dtype == "f32" else 2))
    factors = [run.normal(shapes[:2], dtype) for _ in range(copies)]
    ours, theirs = (samebits.empty(shapes[2], dtype, run.device) for _ in range(2))
    contenders = {
        OURS: run.captured(lambda at: samebits.einsum(spec, *factors[at % copies], out=ours)),
        "cuBLAS": run.captured(
            lambda at: cublas.opened(run.queue).einsum(spec, *factors[at % copies], out=theirs)
        ),
    }
    with samebits.settings(arithmetic="ieee" if dtype == "f32" else run.tensor_cores):
        outcome = race(run, 2 * math.prod(lengths.values()), contenders, run.queue.time, copies)
        # Some rows and columns, the first and the last among them, are computed again on the CPU.
        sampled = {
            label: np.linspace(0, lengths[label] - 1, 23, dtype=int).tolist() for label in terms[2]
        }
        a, b, found = (
            part_on_cpu(
                x, {term.index(label): sampled[label] for label in term if label in sampled}
            )
            for x, term in zip((*factors[0], ours), terms, strict=True)
        )
        check_bits(found, samebits.einsum(spec, a, b))
    if "cuBLAS" in outcome.seconds:
        check_near("cuBLAS", theirs, ours)
    return outcome


def on_gpu(specs: Sequence[str], all_rows: Sequence[int], dtype: str, run: Run) -> Iterator[Case]:
    all_weights = [(72, 136)] if run.is_tiny else _WEIGHTS
    for spec in specs:
        for rows in all_rows[:1] if run.is_tiny else all_rows:
            for columns, depth in all_weights:
                lengths = {"m": rows, "n": columns, "k": depth}
                label = f"{spec} m={rows} n={columns} k={depth}"
                yield label, functools.partial(_on_gpu, run, spec, lengths, dtype)


def _wall_seconds(replays: Sequence[Replay]) -> list[float]:
    seconds = []
    for replay in replays:
        start = time.perf_counter()
        replay()
        seconds.append(time.perf_counter() - start)
    return seconds


def _on_cpu(run: Run, arithmetic: str, rows: int, columns: int, depth: int) -> Outcome:
    def contender(dtype: str) -> Contender:
        with samebits.settings(arithmetic=arithmetic, device="cpu"):
            x = samebits.normal(shape=(rows, depth), seed=0, dtype=dtype)
            weight = samebits.normal(shape=(columns, depth), seed=1, dtype=dtype)
            plan, out = samebits.Plan("linear", x, weight), samebits.empty((rows, columns), dtype)
        return lambda count: lambda: [plan(x, weight, out=out) for _ in range(count)]

    contenders = {OURS: contender("bf16"), "our f32": contender("f32")}
    return race(run, 2 * rows * columns * depth, contenders, _wall_seconds)


def on_cpu(arithmetic: str, run: Run) -> Iterator[Case]:
    for rows, columns, depth in [(16, 72, 136)] if run.is_tiny else _ON_A_CPU:
        label = f"m={rows} n={columns} k={depth}"
        yield label, functools.partial(_on_cpu, run, arithmetic, rows, columns, depth)
