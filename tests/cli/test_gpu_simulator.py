"""The simulated driver reports each mistake that it claims to, and passes the corrected kernel."""

import os
import re
import subprocess

import pytest
from conftest import BINARY, ROOT
from simulator import LIBRARY, behind_simulator, compile_program, needs_simulator

pytestmark = needs_simulator

SOURCES = ROOT / "tests" / "gpu" / "mistakes"
INVALID_VALUE, NO_BINARY, ILLEGAL_ADDRESS, MISALIGNED = 1, 209, 700, 716
LAUNCH_FAILED, INVALID_CLUSTER_SIZE = 719, 912


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    compile_program(SOURCES / "mistakes_sm90.cu", folder)
    (folder / "mistakes_sm90_F32.fatbin").write_text("mistakes")
    cache = (BINARY.parent / "CMakeCache.txt").read_text()
    headers = re.search("SAMEBITS_CUDA_HEADERS:PATH=(.*)", cache)[1]
    words = [f"-I{ROOT / 'src'}", "-isystem", headers, SOURCES / "launch.c", LIBRARY]
    subprocess.run(["cc", *words, "-o", folder / "launch"], check=True)

    def run(*words, gpu="h100"):
        variables = os.environ | behind_simulator(gpu, SIMULATED_PROGRAMS=str(folder))
        result = subprocess.run(
            [folder / "launch", *words], env=variables, capture_output=True, text=True, check=True
        )
        return int(result.stdout), result.stderr

    return run


@pytest.mark.parametrize(
    ("kernel", "error", "words"),
    [
        ("past_the_buffer", ILLEGAL_ADDRESS, "out of bounds"),
        ("past_shared_memory", ILLEGAL_ADDRESS, "out of bounds"),
        ("misaligned_vector", MISALIGNED, "mistakes_sm90.cu"),
        ("read_before_barrier", LAUNCH_FAILED, "a race"),
        ("write_before_barrier", LAUNCH_FAILED, "a race"),
        ("barrier_in_two_branches", LAUNCH_FAILED, "use a named barrier"),
        ("lanes_unsynchronised", LAUNCH_FAILED, "a race"),
        ("copy_not_waited_for", LAUNCH_FAILED, "without waiting for a copy"),
        ("load_not_waited_for", LAUNCH_FAILED, "a race"),
        ("load_left_in_flight", LAUNCH_FAILED, "still loading"),
        ("store_not_waited_for", LAUNCH_FAILED, "never waited for"),
        ("arrival_missing", LAUNCH_FAILED, "deadlock"),
        ("partner_has_left", LAUNCH_FAILED, "has already ended"),
        ("partner_may_leave", LAUNCH_FAILED, "may end before"),
        ("proxy_fence_missing", LAUNCH_FAILED, "no proxy fence"),
        ("wgmma_fence_missing", LAUNCH_FAILED, "no wgmma_fence"),
        ("sums_touched_in_flight", LAUNCH_FAILED, "while a wgmma had it"),
        ("operand_overwritten", LAUNCH_FAILED, "a read by wgmma"),
        ("too_many_registers", LAUNCH_FAILED, "setmaxnreg"),
    ],
)
def test_a_kernels_mistake_is_reported(launch, kernel, error, words):
    assert launch(kernel) == (0, "")
    code, report = launch(kernel, "errs=1")
    assert code == error and words in report and kernel in report


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("threads=288", INVALID_VALUE),
        ("grid_y=65536", INVALID_VALUE),
        ("grid_x=3", INVALID_CLUSTER_SIZE),
        ("shared_bytes=49153", INVALID_VALUE),
        ("offset=8", INVALID_VALUE),
        ("stride=136", INVALID_VALUE),
        ("rows=0", INVALID_VALUE),
        ("box_rows=257", INVALID_VALUE),
        ("box_columns=12", INVALID_VALUE),
        ("box_columns=128", INVALID_VALUE),
    ],
)
def test_a_bad_launch_or_tensor_map_is_refused(launch, change, error):
    assert launch("nothing", change)[0] == error


def test_code_for_sm_90a_loads_on_no_other_gpu(launch):
    assert [launch("nothing", gpu=gpu)[0] for gpu in ("h100", "a100", "b200")] == [
        0,
        NO_BINARY,
        NO_BINARY,
    ]
