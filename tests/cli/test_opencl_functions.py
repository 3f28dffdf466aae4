"""The elementary functions give the CPU's bits when their source is built as OpenCL C."""

import re

import numpy as np
import pytest
from conftest import ROOT
from tensors import assert_same, random

cl = pytest.importorskip("pyopencl", reason="'.ci/run gpu_source' builds the functions as OpenCL")

SOURCE = (ROOT / "tests" / "elementary" / "functions.cl").read_text()
NAMES = re.findall(r"vec_(\w+)\(", SOURCE)
COUNT = 8192


def inputs(dtype, seed):
    """Of ordinary size, and of any bit pattern."""
    bits = np.random.default_rng(seed).bytes(COUNT // 2 * np.dtype(dtype).itemsize)
    values = np.concatenate([3 * random(COUNT // 2, dtype, seed), np.frombuffer(bits, dtype)])
    values[:6] = [0, -0.0, 1, -1, np.inf, -np.inf]
    return values


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_opencl_gives_the_same_bits(cli, dtype):
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    options = [f"-DSB_IN_F{dtype[5:]}", f"-I{ROOT}/src", "-cl-fp32-correctly-rounded-divide-sqrt"]
    program = cl.Program(context, SOURCE).build(options, cache_dir=False)
    x, y, out = inputs(dtype, 1), inputs(dtype, 2), np.zeros((COUNT, len(NAMES)), dtype)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (out, x, y)]
    program.evaluate(queue, (COUNT,), None, *buffers)
    cl.enqueue_copy(queue, out, buffers[0])
    for name, column in zip(NAMES, out.T, strict=True):
        assert_same(column, cli.op(name, x, y) if name == "pow" else cli.op(name, x))
