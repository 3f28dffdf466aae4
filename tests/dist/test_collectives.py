"""Collectives follow the tree on any number of ranks, and a mistake never hangs the job."""

import os

import pytest
from conftest import BUILD, COMMAND, OVER_TCP, RANK_COUNTS, program


@pytest.mark.parametrize("count", RANK_COUNTS)
def test_collectives(on_ranks, count):
    on_ranks(count, "collectives.all_of_them")


def test_over_tcp(on_ranks):
    on_ranks(3, "collectives.all_of_them", options=OVER_TCP)
    on_ranks(3, "operators.all_of_them", 1, 1, options=OVER_TCP)


@pytest.mark.parametrize("name", ["collectives.all_of_them", "operators.all_of_them"])
def test_ranks_on_different_instruction_sets(execute, name):
    words = []
    for threads, isa in enumerate(pytest.importorskip("samebits").instruction_sets(), 1):
        settings = [f"SAMEBITS_ISA={isa}", f"SAMEBITS_THREADS={threads}"]
        words += [":", "-n", 1, "env", *settings, *program(name)]
    assert execute("mpirun", *words[1:]).stdout.count("finished") == words.count(":") > 1


def test_streams(on_ranks):
    on_ranks(3, "collectives.on_streams")
    on_ranks(2, "readiness.queued")


@pytest.mark.parametrize("count", [2, 5])
def test_disagreements_fail_on_every_rank(on_ranks, count):
    on_ranks(count, "collectives.disagreements")


def test_another_numerics_version_fails_on_every_rank(execute):
    example = BUILD / "tests/sharded"
    done = execute("mpirun", "-n", 2, example, ":", "-n", 1, f"{example}_of_other_numerics", code=1)
    assert done.stderr.count("numerics version 2; but rank 2") == 3
    assert "numerics version 99" in done.stderr


@pytest.mark.parametrize(
    ("how", "message"),
    [("killed", "signal 9"), ("failing", "input is missing"), ("quietly", "rank 1 has ended")],
)
def test_a_rank_that_ends_takes_the_job_with_it(on_ranks, how, message):
    assert message in on_ranks(3, "collectives.one_rank_ends", how, code=None).stderr


def test_beside_mpi4py(on_ranks):
    pytest.importorskip("mpi4py")
    on_ranks(4, "collectives.beside_mpi4py")


@pytest.mark.skipif(not os.environ.get("SAMEBITS_FULL"), reason="it takes 4 GB; .ci/full runs it")
def test_past_2_to_the_31_elements(on_ranks):
    on_ranks(2, "collectives.past_2_to_the_31")


def test_the_example_gives_one_digest(execute):
    lines = {execute("mpirun", "-n", n, BUILD / "tests/sharded").stdout for n in (1, 2, 3)}
    execute(COMMAND, "op", "normal", "shape=8,1000", "seed=1", "-o", "x.npy")
    alone = execute(COMMAND, "einsum", "mk,nk->mn", "x.npy", "x.npy").stdout
    assert lines == {alone.split()[-1] + "\n"}
