"""The default thread count, in a process whose first thread OpenMP has bound to one core."""

import os
import subprocess
import sys

import pytest

CORES = os.sched_getaffinity(0) if sys.platform == "linux" else ()
PROGRAM = """
import ctypes, os, sys, time
if len(sys.argv) > 1:
    os.sched_setaffinity(0, {int(sys.argv[1])})
ctypes.CDLL("libgomp.so.1")
import samebits
before = set(os.listdir("/proc/self/task"))
with samebits.settings(threads=2):
    samebits.normal(shape=(1 << 20,), seed=0)
time.sleep(0.2)  # a worker narrows its cores for a moment, to leave the caller's
(worker,) = set(os.listdir("/proc/self/task")) - before
print(len(os.sched_getaffinity(0)), samebits.current_settings().threads)
print(len(os.sched_getaffinity(int(worker))))
"""


def counts(*words, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "SAMEBITS_THREADS"}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, *words], env=environment | variables
    )
    return [int(word) for word in printed.split()]


@pytest.mark.skipif(len(CORES) < 2, reason="it needs Linux and two cores")
def test_openmps_binding_is_undone_and_the_users_own_is_kept():
    bound = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    first_thread, threads, worker = counts(**bound)
    assert (first_thread, threads) == (1, counts()[1])
    assert worker == len(CORES)
    assert counts(str(min(CORES)), **bound) == [1, 1, 1]
