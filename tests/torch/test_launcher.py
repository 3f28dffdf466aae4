"""`samebits run`, on programs that know nothing of samebits."""

import random
import sys
from pathlib import Path

import numpy as np
import samebits as sb
from conftest import OTHER_MACHINES, RUN, execute

FAMILY = """
import concurrent.futures, multiprocessing, subprocess, sys
import torch

def work():
    x = torch.arange(40_000).view(8, -1) / 7
    return (x @ x.T).numpy().tobytes().hex()

if __name__ == "__main__":
    print(work(), flush=True)
    if len(sys.argv) == 1:
        print(concurrent.futures.ThreadPoolExecutor().submit(work).result(), flush=True)
        subprocess.run([sys.executable, __file__, "child"], check=True)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1, torch.set_num_threads, [1]) as pool:
                print(pool.apply(work))
"""

MODEL = """
import numpy, torch
model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(3000, 40), torch.nn.Softmax(-1))
values = torch.from_numpy(numpy.random.default_rng(0).random((41, 3000), "f4"))
model[1].weight.data, model[1].bias.data = values[1:] / 64, values[0, :40]
with torch.no_grad(), samebits.settings(dump=True):
    model(values)
"""


def test_threads_and_children_are_covered(tmp_path):
    (tmp_path / "family.py").write_text(FAMILY)
    x = sb.div(sb.cast([*range(40_000)], dtype="f32").reshape(8, -1), 7)
    printed = execute(*RUN, "--", sys.executable, tmp_path / "family.py").stdout
    assert printed.split() == [sb.linear(x, x).tobytes().hex()] * 5


UNSEEDED = """
import multiprocessing, random, subprocess, sys

def draw():
    import numpy.random
    print(random.random(), numpy.random.rand(), flush=True)

if len(sys.argv) == 1:
    child = multiprocessing.get_context("fork").Process(target=draw)
    child.start(), child.join()
    subprocess.run([sys.executable, __file__, "child"], check=True)
draw()
"""


def test_a_script_is_seeded_by_its_rank_and_its_children_are_not(tmp_path):
    """test_scripts.py covers PyTorch's generator."""
    (tmp_path / "unseeded.py").write_text(UNSEEDED)
    command = [*RUN, "--", sys.executable, tmp_path / "unseeded.py"]
    drawn = []
    for seed, variables in ((0, {}), (0, {"SAMEBITS_SEEDED": "rank "}), (3, {"RANK": "3"})):
        numbers = [*map(float, execute(*command, **variables).stdout.split())]
        assert numbers[4:] == [random.Random(seed).random(), np.random.RandomState(seed).rand()]
        drawn += numbers[:4]
    assert len({*drawn, *numbers}) == 14


TRAINERS_SEEDS = """
import random, numpy, torch
from samebits._trainer.seeding import seed_if_unseeded

seed_if_unseeded()
print(torch.initial_seed(), numpy.random.get_state()[1][0], random.random())
torch.manual_seed(2**40), numpy.random.seed(5)
seed_if_unseeded()
print(torch.initial_seed(), numpy.random.get_state()[1][0])
"""


def test_the_trainers_import_gives_all_ranks_one_seed_but_keeps_the_programs():
    program = [sys.executable, "-c", TRAINERS_SEEDS]
    launched = execute(*RUN, "--", *program, RANK="3").stdout.split()
    assert launched == ["0", "0", str(random.Random(0).random()), str(2**40), "5"]
    alone = execute(*program, RANK="3").stdout.split()
    assert alone[:2] + alone[3:] == ["0", "0", str(2**40), "5"]


def test_the_script_of_a_launcher_is_seeded(tmp_path):
    script = [sys.executable, "-c", "import random; print(random.random())"]
    (tmp_path / "accelerate").write_text(f"import subprocess; subprocess.run({script})")
    printed = execute(*RUN, "--", sys.executable, tmp_path / "accelerate").stdout
    assert float(printed) == random.Random(0).random()


SPAWNING = """
import multiprocessing, samebits.torch, torch

class State(torch.utils.data.Dataset):
    def __getitem__(self, at):
        torch._foobar(torch.ones(1))  # which a strict mode would refuse
        return samebits.torch.is_enabled(), samebits.current_settings().level

if __name__ == "__main__":
    samebits.torch.enable(level=2, strict=False)
    for method in ("spawn", "forkserver"):
        options = {"sampler": [0], "num_workers": 1, "multiprocessing_context": method}
        print(*torch.utils.data.DataLoader(State(), None, **options))
"""


def test_spawned_workers_inherit_the_mode(tmp_path):
    (tmp_path / "spawning.py").write_text(SPAWNING)
    assert execute(sys.executable, tmp_path / "spawning.py").stdout == "[True, 2]\n" * 2


def test_what_is_not_covered_fails_or_is_listed():
    program = [sys.executable, "-c", "import torch; torch._foobar(torch.ones(2))"]
    isolated = [program[0], "-I", *program[1:]]  # which ignores PYTHONPATH
    assert "aten::_foobar is not reproducible" in execute(*RUN, "--", *isolated, code=1).stderr
    assert execute(*RUN, "--no-strict", "--", *program).stderr.endswith(" 1  aten::_foobar\n")


def dumps(folder, *options):
    program = "import samebits; samebits.configure(dump=False)" + MODEL
    for name, machine in (("a", {}), ("b", OTHER_MACHINES[0])):
        execute(
            *RUN,
            "--dump",
            name,
            *options,
            "--",
            sys.executable,
            "-c",
            program,
            cwd=folder,
            **machine,
        )
    return sb.diff(folder / "a", folder / "b")


def test_record_only_shows_where_stock_runs_part(tmp_path):
    found = dumps(tmp_path, "--record-only")
    assert (found["cause"], found["a"]["op"]) == ("outputs", "aten::addmm")
    assert found["a"]["range"] == "Sequential/1"


def test_under_the_mode_those_runs_are_equal(tmp_path):
    found = dumps(tmp_path)
    assert found["equal"] and found["calls"] == [3, 3]


def test_the_readmes_example_prints_what_it_says():
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    example = readme.split("```python\n")[1].partition("```")[0]
    _, under_the_mode = execute(sys.executable, "-c", example).stdout.splitlines()
    assert len(set(under_the_mode.split())) == 1 and f"show()  # {under_the_mode}," in example
