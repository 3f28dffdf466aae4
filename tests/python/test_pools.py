"""Every worker of a process pool has the arithmetic of the thread that made the pool."""

import subprocess
import sys

import pytest

PROGRAM = """
import concurrent.futures, multiprocessing, os, sys
import samebits as sb

def note(text):
    os.environ["NOTE"] = text

def job(_=None):
    return sb.current_settings().arithmetic + os.environ.get("NOTE", "")

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with sb.settings(arithmetic="hopper"):
        pool = context.Pool(1, note, ("+own",), maxtasksperchild=1)
        executor = concurrent.futures.ProcessPoolExecutor(1, context)
        with multiprocessing.pool.ThreadPool(1) as threads:
            threads.apply(job)
    print(job())
    plain = concurrent.futures.ProcessPoolExecutor(1, context)
    sb.configure(arithmetic="ampere")
    with pool, executor, plain:
        print(*pool.map(job, range(2), 1))
        print(executor.submit(job).result(), plain.submit(job).result())
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_start_later_have_it_too(tmp_path, method):
    (program := tmp_path / "pools.py").write_text(PROGRAM)
    printed = subprocess.check_output([sys.executable, program, method], text=True, timeout=300)
    assert printed.split() == ["ieee", "hopper+own", "hopper+own", "hopper", "ieee"]
