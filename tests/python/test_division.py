"""Large work divides evenly among 64 threads. With -s, this prints the figures of the docs."""

import math

import numpy as np
import pytest
import samebits as sb

THREADS = 64
WORK = {
    "1021³": ("matmul", [(1021, 1021)] * 2, {}),
    "4096³": ("matmul", [(4096, 4096)] * 2, {}),
    "1 row": ("linear", [(1, 4096), (4096, 4096)], {}),
    "64 rows": ("linear", [(64, 4096), (4096, 4096)], {}),
    "deep": ("matmul", [(64, 1 << 18), (1 << 18, 64)], {}),
    "small matrices": ("matmul", [(4096, 16, 16)] * 2, {}),
    "rows": ("softmax", [(4096, 4096)], {}),
    "one row": ("layer_norm", [(1, 1 << 22)], {}),
    "transposition": ("permute", [(4096, 4096)], {}),
    "columns": ("sum", [(4096, 4096)], {"axis": 0}),
    "prefill": ("attention", [(12, 1024, 64)] * 3, {"causal": 1}),
    "decoding": ("attention", [(32, 1, 128), (8, 8192, 128), (8, 8192, 128)], {}),
}


@pytest.mark.parametrize("name", WORK)
def test_the_last_round_of_tasks_is_nearly_full(name):
    operator, shapes, attributes = WORK[name]
    with sb.settings(threads=THREADS):
        plan = sb.Plan(operator, *(np.empty(shape, np.float32) for shape in shapes), **attributes)
    tasks = plan.info.tasks
    balance = tasks / (THREADS * math.ceil(tasks / THREADS))
    print(f"{name}: {tasks} tasks, balance {balance:.2f}")
    assert balance >= 0.85 and plan.info.workspace <= THREADS * (8 << 20)
