"""A process whose launcher's job MPI has not joined must not run as a job of its own."""

import numpy as np
import pytest
from conftest import COMMAND


@pytest.fixture
def einsum(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 3), "f4"))
    return COMMAND, "einsum", "ij->i", "x.npy", "--shard", "j", "--json", "-o", "y.npy"


@pytest.mark.parametrize(
    "variable",
    [
        "OMPI_COMM_WORLD_SIZE=2",
        "PMI_SIZE=2",
        "PMI_PORT=localhost:1",
        "PMIX_NAMESPACE=job@1",
        "PMIX_RANK=1",
        "SLURM_STEP_NUM_TASKS=2",
        "WORLD_SIZE=2",
    ],
)
def test_a_job_that_was_not_joined_is_refused(execute, einsum, tmp_path, variable):
    told = execute("env", variable, *einsum, code=1).stderr
    assert variable.split("=")[0] in told and "mpirun" in told
    assert not (tmp_path / "y.npy").exists()


def test_a_job_of_one_rank_runs_within_a_larger_allocation(execute, einsum):
    for launcher in (
        ["env", "SLURM_NTASKS=4", "WORLD_SIZE=1"],
        ["env", "SLURM_STEP_NUM_TASKS=4", "mpirun", "-n", 1],
    ):
        assert '"ranks": 1' in execute(*launcher, *einsum).stdout
