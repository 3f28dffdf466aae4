"""A profile's page in Chromium, and its timeline in Perfetto."""

import pytest
from pages import BINARY, HOSTILE, lay_out, run
from trace_processor import query

NAME = HOSTILE + "\n\\"
STEPS = [
    *[f"push={NAME}", "add=300", "linear=9", "softmax=1", "strided=4", f"named={NAME}", "pop"],
    *["stream", "push=queued", "add=300", "named=outer", "copy=64", "event", "pop"],
    *["capture", "add=2", "host", "capture=end", "replay=50", "stream=0", "replay=50"],
    *["together=123", "fork=10"],
]
TASKS = 316 + 305 + 2 * 150 + 300 + 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("profile")
    run(BINARY, "prof", "--output", made, "--", BINARY.parent / "tests" / "workload", *STEPS)
    return made


@pytest.mark.parametrize("width", [1200, 480])
def test_the_page_is_drawn_and_fits(folder, width):
    page = lay_out(folder / "profile.html", width)
    sections = [name for name, height in page["sections"] if height > 50]
    assert sections == ["advice", "breakdown", "roofline", "shapes"]
    charts = [(chart["section"], chart["marks"]) for chart in page["charts"]]
    assert charts == [("breakdown", 7), ("breakdown", 2), ("roofline", 6)]
    assert (page["clipped"], page["overflow"], page["foreign"]) == ([], 0, 0)


def test_perfetto_reads_every_task_with_an_arrow_from_its_launch(folder):
    errors, tasks, launches, ranges, processes = query(
        folder / "timeline.json",
        "SELECT name FROM stats WHERE severity IN ('error', 'data_loss') AND value > 0",
        "SELECT count(*) AS n FROM slice JOIN thread_track ON track_id = thread_track.id "
        "JOIN thread USING (utid) WHERE thread.name LIKE 'stream %'",
        "SELECT launch.name AS call, task.name AS task, count(*) AS n FROM flow "
        "JOIN slice launch ON slice_out = launch.id JOIN slice task ON slice_in = task.id "
        "GROUP BY 1, 2",
        "SELECT name FROM slice WHERE category = 'range' ORDER BY ts",
        "SELECT name FROM process WHERE name LIKE 'rank 0: workload%'",
    )
    assert (errors, tasks, len(processes)) == ([], [{"n": TASKS}], 2)
    assert [row["name"] for row in ranges] == [NAME, "queued"]
    assert {(row["call"], row["task"]): row["n"] for row in launches} == {
        ("sb_call", "add"): 305 + 301 + 300 + 10,
        ("sb_call", "linear"): 9,
        ("sb_call", "softmax"): 1,
        ("sb_stream_host_task", NAME): 1,
        ("sb_stream_host_task", "outer"): 1,
        ("sb_device_copy", "copy within device"): 1,
        ("sb_event_record", "event record"): 1,
        ("sb_event_wait", "event wait"): 1,
        ("sb_graph_run", "add"): 200,
        ("sb_graph_run", "host task"): 100,
    }
