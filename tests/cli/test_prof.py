"""What a profile says."""

import statistics
from decimal import Decimal
from itertools import pairwise

import pytest
from models import GPT2, LLAMA, write_model
from recordings import HOSTILE, WORKLOAD, Profile

TASK_INFO = """model_id op_name stream_id task_id block_num mix_block_num op_state task_type op_type
index_id thread_id timestamp batch_id tensor_num input_formats input_data_types input_shapes
output_formats output_data_types output_shapes device_id context_id op_flag hashid grid_dim
block_dim"""
HEADERS = {
    "op_summary": "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,"
    "Task Start Time(us),Task Duration(us),Task Wait Time(us),Block Num,Mix Block Num,"
    "HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,"
    "Output Formats,Context ID,",
    "op_statistic": "Device_id,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),"
    "Max Time(us),Ratio(%)\n",
    "api_statistic": "Device_id,Level,API Name,Time(us),Count,Avg(us),Min(us),Max(us),Variance\n",
}
OUTSIDE_A_GRAPH = 4294967295
WAYS = {
    "direct": ["linear", "host"],
    "queued": ["stream", "linear", "host"],
    "replayed": ["stream", "capture", "linear", "host", "capture=end", "replay"],
    "replayed directly": [
        "stream",
        "capture",
        "linear",
        "host",
        "capture=end",
        "stream=0",
        "replay",
    ],
}


@pytest.fixture
def profile(cli):
    return Profile(cli)


def test_an_unchanged_program_is_profiled_from_outside(cli):
    steps = ["say=its own output", "add=3", "linear"]
    text = cli.succeeds("prof", "--output", "a/b", "--", WORKLOAD, *steps)
    assert text.startswith("its own output\n4 tasks of 1 process took")
    assert [line.split()[:2] for line in text.splitlines() if line.startswith("add")] == [
        ["add", "3"]
    ]
    folder = cli.directory / "a/b"
    for name, header in HEADERS.items():
        assert (folder / f"{name}.csv").read_text().startswith(header)
    assert {"profile.db", "profile.html", "timeline.json"} < {
        path.name for path in folder.iterdir()
    }


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("level", ["l0", "l1", "l2"])
def test_each_level_shows_the_same_of_direct_and_replayed_tasks(profile, level, way):
    planned, host = profile.record(*WAYS[way], level=level).export().query("SELECT * FROM TaskInfo")
    assert list(planned) == TASK_INFO.split()
    tensors = [planned[column] for column in TASK_INFO.split()[13:20]]
    assert tensors == [
        3,
        "ND;ND",
        "FLOAT32;FLOAT32",
        '"48,256;160,256"',
        "ND",
        "FLOAT32",
        '"48,160"',
    ]
    assert [host[column] for column in TASK_INFO.split()[13:20]] == [0, *["N/A"] * 6]
    assert (planned["op_name"], host["op_name"]) == ("linear", "host task")

    typed = ["op_state", "task_type", "op_type", "op_flag"]
    if level == "l0":
        assert {row[column] for row in (planned, host) for column in [*typed, "hashid"]} == {"N/A"}
        assert planned["block_num"] == 0
    else:
        assert [planned[column] for column in typed] == ["static", "CPU", "linear", "NO"]
        assert [host[column] for column in typed] == ["dynamic", "HOST", "host task", "NO"]
        assert planned["hashid"].isdigit() and planned["block_num"] > 0
    in_graph = (1, 1) if way.startswith("replayed") else (OUTSIDE_A_GRAPH, 0)
    assert {(row["model_id"], row["index_id"]) for row in (planned, host)} == {in_graph}

    line, host_line = profile.table("op_summary")
    assert (line["Input Shapes"], host_line["Input Shapes"]) == ('"48,256;160,256"', "N/A")
    assert (line["Task Type"], line["Level"]) == (planned["task_type"], "3")
    assert "gemm" in line["Kernel"]
    assert (line["Attributes"] == "N/A") == (level != "l2")


def test_attributes_have_a_hash_and_l2_spells_them_out(profile):
    profile.record("softmax=0", "softmax=1", "softmax=0", "alpha=0.1", "add", level="l2").export()
    first, second, third, _ = (
        row["hashid"] for row in profile.query("SELECT hashid FROM TaskInfo")
    )
    assert first == third != second
    attributes = [line["Attributes"] for line in profile.table("op_summary")]
    assert attributes == ["axis=0", "axis=1", "axis=0", "alpha=0.1 beta=1"]


def test_rates_follow_from_the_work_and_the_ceilings(profile):
    (line,) = profile.record("linear").export().table("op_summary")
    nanoseconds = 1000 * float(line["Task Duration(us)"])
    flops, size = 2 * 48 * 256 * 160, 4 * (48 * 256 + 160 * 256 + 48 * 160)
    assert float(line["GFLOP/s"]) == pytest.approx(flops / nanoseconds, abs=1e-3)
    assert float(line["GB/s"]) == pytest.approx(size / nanoseconds, abs=1e-3)
    ideal = max(flops / 100, size / 10)
    assert float(line["Ceiling Share(%)"]) == pytest.approx(100 * ideal / nanoseconds, abs=1e-3)


def test_a_task_lasts_at_least_as_long_as_it_slept(profile):
    (task,) = profile.record("host=30").export().query("SELECT duration_ns FROM Task")
    assert 29.9e6 < task["duration_ns"] < 30e9


def test_the_statistics_add_up_the_tasks(profile):
    profile.record("add=7", "linear=3", "shapes=5", "event").export()
    tasks = profile.table("op_summary")
    lines = profile.table("op_statistic")
    assert {line["OP Type"]: line["Count"] for line in lines} == {"add": "12", "linear": "3"}
    for line in lines:
        own = [Decimal(t["Task Duration(us)"]) for t in tasks if t["Op Name"] == line["OP Type"]]
        found = [Decimal(line[f"{name} Time(us)"]) for name in ("Total", "Min", "Max")]
        assert found == [sum(own), min(own), max(own)]
    assert float(lines[0]["Total Time(us)"]) >= float(lines[1]["Total Time(us)"])
    assert sum(float(line["Ratio(%)"]) for line in lines) == pytest.approx(100, abs=0.01)

    calls = {line["API Name"]: line for line in profile.table("api_statistic")}
    assert (calls["sb_call"]["Count"], calls["plan cache miss"]["Count"]) == ("15", "7")
    durations = [float(task["Task Duration(us)"]) for task in tasks[:15]]
    variance = statistics.pvariance(durations)
    assert float(calls["sb_call"]["Variance"]) == pytest.approx(variance, rel=1e-6, abs=1e-6)


def test_threads_processes_and_ranks_share_one_sorted_profile(profile):
    profile.record("add=2", RANK="1")
    profile.record(
        "stream", "add=5000", "named=outer", "together=1234", "stream=0", "fork=5", "add"
    )
    lines = profile.export().table("op_summary")
    assert (len(lines), profile.summary["processes"]) == (2 + 5002 + 400 + 5 + 1, 3)
    places = [(int(line["Device_id"]), Decimal(line["Task Start Time(us)"])) for line in lines]
    assert places == sorted(places) and places[-2][0] == 1
    for before, after in pairwise(lines[:-2]):
        end = Decimal(before["Task Start Time(us)"]) + Decimal(before["Task Duration(us)"])
        gap = max(Decimal(after["Task Start Time(us)"]) - end, 0)
        assert Decimal(after["Task Wait Time(us)"]) == gap
    assert len({(line["Stream ID"], line["Task ID"]) for line in lines}) == len(lines)


def test_ranges_follow_tasks_onto_streams_and_into_graphs(profile):
    capture = ["push=set-up", "capture", "push=inner", "add", "pop", "capture=end", "pop"]
    steps = ["stream", *capture, "push=step", "add", "named=own", "replay=2", "pop", "add"]
    lines = profile.record(*steps).export().table("op_summary")
    assert [(line["Op Name"], line["Range"]) for line in lines] == [
        *[("add", "step"), ("own", "step"), ("add", "step")],
        *[("add", "step/inner")] * 2,
        ("add", ""),
    ]
    ranges = profile.query("SELECT name FROM Range ORDER BY start_ns")
    assert [row["name"] for row in ranges] == ["set-up", "inner", "step"]
    replays = profile.query("SELECT index_id FROM TaskInfo WHERE model_id = 1")
    assert [row["index_id"] for row in replays] == [1, 2]


def test_plans_that_outnumber_the_slots_keep_their_own_shapes(profile):
    lines = profile.record("shapes=11000", "shapes=3").export().table("op_summary")
    lengths = [*range(11001, 1, -1), 4, 3, 2]
    assert [line["Output Shapes"] for line in lines] == [f'"1,{n}"' for n in lengths]
    assert profile.query("SELECT sum(count) AS n FROM Kind") == [{"n": 11003}]


@pytest.mark.parametrize(
    ("steps", "topic", "words"),
    [
        (["cache=0", "add=20"], "plan-cache misses", "19 plans were made again"),
        (["shapes=40"], "plan-cache misses", "40 of 40 calls"),
        (["linear=9"], "repacked weights", "packed again 8 times"),
        (["add=20"], "idle threads", "idle for 50%"),
        (["strided=3"], "strided access", "input 0 has strides [1,48]"),
    ],
)
def test_advice(profile, steps, topic, words):
    assert words in profile.record(*steps).export().advice()[topic]


def test_a_sound_program_gets_no_advice(profile):
    assert profile.record("packed=20", "add=20", SAMEBITS_THREADS="1").export().advice() == {}


@pytest.mark.parametrize("config", [LLAMA, GPT2])
def test_loading_a_model_gets_no_advice(cli, profile, config):
    model = write_model(cli.directory / "model", config)
    variables = {"SAMEBITS_PROF": profile.name}
    cli.succeeds("generate", model, "-p", "in", "-n", 20, "--threads=1", environment=variables)
    assert profile.export().advice() == {}
    assert "pack" in {row["name"] for row in profile.summary["operators"]}


def test_names_stay_text_in_every_output(cli, profile):
    steps = [step for name in HOSTILE for step in (f"push={name}", f"named={name}", "pop")]
    profile.record(*steps, b"push=not \xff UTF-8", "add", "pop").export()
    lines = [line for line in profile.table("op_summary") if line["Task Type"] == "HOST"]
    cells = [f"'{name}" if name.startswith("=") else name for name in HOSTILE]
    assert [line["Range"] for line in lines] == [line["Op Name"] for line in lines] == cells
    assert {line["OP Type"] for line in profile.table("op_statistic")} == {*cells, "add"}
    names = [*HOSTILE, "not ? UTF-8"]
    assert [event["name"] for event in profile.timeline() if event.get("cat") == "range"] == names
    assert [row["name"] for row in profile.query("SELECT name FROM Range")] == names
    page = (profile.folder / "profile.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in cli.succeeds("prof", "--export", "out")
    assert "\x1b" not in cli.succeeds("diff", "out", "out")


def test_two_profiles_are_compared_by_operator_and_shape(cli):
    Profile(cli, "a").record("add=3", "linear=2", "host").export()
    Profile(cli, "b").record("add=5", "packed", "host=50", level="l0").export()
    shapes = cli.json("diff", "a", "b/profile.db")["shapes"]
    counts = {row["op"]: [row[side] and row[side]["count"] for side in "ab"] for row in shapes}
    assert counts == {"add": [3, 5], "linear": [2, 1], "host task": [1, 1], "pack": [None, 1]}
    changes = [
        abs(
            sum(sign * (row[side] or {}).get("total_ns", 0) for side, sign in (("a", -1), ("b", 1)))
        )
        for row in shapes
    ]
    assert changes == sorted(changes, reverse=True)
    assert "linear f32[48,256] f32[160,256] -> f32[48,160]" in cli.succeeds("diff", "a", "b")
