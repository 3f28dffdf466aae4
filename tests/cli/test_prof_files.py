"""Taking a profile, and what happens when the program or its files go wrong."""

import json
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from conftest import BINARY
from recordings import WORKLOAD, Profile, fix_ceilings, workload

STORED = Path(__file__).parent / "stored"
PROGRESS_AT, LIVE_AT, CHUNKS_AT = 216, 512, 1 << 17


@pytest.fixture
def profile(cli):
    return Profile(cli)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def test_the_c_api_records_between_its_start_and_stop(cli, profile):
    workload(cli.directory, "add=5", "prof=out", "add=2", "prof", "add=7", "prof=out", "linear")
    names = [line["Op Name"] for line in profile.export().table("op_summary")]
    assert names == ["add", "add", "linear"]


def test_the_command_overrides_the_c_api(cli, profile):
    profile.record("add", "prof=own", "add", "prof", "add").export()
    assert profile.summary["tasks"] == 3 and not (cli.directory / "own").exists()


def test_json_has_the_standard_output_to_itself(cli, profile):
    done = cli.run("prof", "--json", "-o", profile.name, "--", WORKLOAD, "say=hello", "add")
    assert (json.loads(done.stdout)["tasks"], done.stderr) == (1, "hello\n")


def test_the_command_profiles_a_whole_tree_of_processes(cli, profile):
    script = f"cd / && '{WORKLOAD}' add & '{BINARY}' einsum i,i a.npy a.npy >/dev/null; wait"
    (cli.directory / "a.npy").symlink_to(cli.save([1.0, 2.0])[0])
    words = ["--json", "--task-time=l0", "-o", "out", "--", "sh", "-c", script]
    summary = json.loads(cli.succeeds("prof", *words))
    assert {row["name"] for row in summary["operators"]} == {"add", "einsum"}
    assert (summary["processes"], summary["task_time"]) == (2, "l0")


@pytest.mark.parametrize(("last", "code"), [("signal=9", 137), ("exit=7", 7)])
def test_a_program_that_dies_still_exports(cli, profile, last, code):
    result = cli.run("prof", "-o", "out", "--", WORKLOAD, "push=open", "add=20000", last)
    assert result.returncode == code
    assert [line["Range"] for line in profile.table("op_summary")] == ["open"] * 20000


def test_terminating_the_command_ends_the_program_and_exports(cli, profile):
    words = [BINARY, "prof", "-o", "out", "--", WORKLOAD, "add=3", "say=ready", "host=60000"]
    with subprocess.Popen(words, cwd=cli.directory, stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == b"ready\n"
        running.terminate()
        assert running.wait(30) == 128 + signal.SIGTERM
    assert len(profile.table("op_summary")) == 3


def test_a_running_program_can_be_exported(cli, profile):
    steps = ["prof=out", "add", "say=ready", *["add=100", "host=1"] * 3000]
    with subprocess.Popen([WORKLOAD, *steps], cwd=cli.directory, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        for _ in range(3):
            assert profile.export().summary["tasks"] == len(profile.table("op_summary")) > 0
        running.kill()


def test_records_that_cannot_be_written_are_counted(cli, profile):
    profile.record("add", "limit=300000", "add=50000")
    result = cli.run("prof", "--export", "out")
    (counts,) = profile.query("SELECT dropped, (SELECT count(*) FROM TaskInfo) AS n FROM Process")
    assert counts["dropped"] > 0 and counts["dropped"] + counts["n"] == 50001
    assert result.returncode == 0 and f"{counts['dropped']} records were dropped" in result.stderr
    assert (
        f"{counts['dropped']} records were dropped" in (profile.folder / "profile.html").read_text()
    )


@pytest.mark.parametrize("step", ["in_turn=1", "fork=100"])
def test_what_gets_no_file_counts_its_records_as_dropped(cli, profile, step):
    profile.record("add", "limit=1000", step)
    cli.run("prof", "--export", "out")
    assert profile.query("SELECT dropped FROM Process") == [{"dropped": 100}]


def test_a_folder_that_is_used_again_says_so(cli, profile):
    profile.record("add")
    result = cli.run("prof", "-q", "-o", "out", "--", WORKLOAD, "add")
    assert (result.returncode, result.stdout) == (0, "") and "1 earlier process" in result.stderr
    assert len(profile.table("op_summary")) == 2


def test_damage_anywhere_is_refused_and_the_last_export_stays(cli, profile):
    profile.record("add=19000").export()
    (records,) = (profile.folder / "records").iterdir()
    whole, before = records.read_bytes(), profile.table("op_summary")
    chance = random.Random(5)
    stretches = [(20, 200), (LIVE_AT, LIVE_AT + 16000), (CHUNKS_AT, len(whole))]
    for offset in [chance.randrange(*stretch) for stretch in stretches for _ in range(4)]:
        flip(records, offset)
        assert f"{records.name} is damaged" in cli.fails("prof", "--export", "out")
        records.write_bytes(whole)
    progress = int.from_bytes(whole[PROGRESS_AT : PROGRESS_AT + 8], "little")
    one_chunk_fewer = (progress - (1 << 38)).to_bytes(8, "little")
    records.write_bytes(whole[:PROGRESS_AT] + one_chunk_fewer + whole[PROGRESS_AT + 8 :])
    assert "fail their checksum" in cli.fails("prof", "--export", "out")
    for size in (100, 600, CHUNKS_AT + 8, len(whole) - 1):
        records.write_bytes(whole[:size])
        assert "cut short" in cli.fails("prof", "--export", "out")
    assert profile.table("op_summary") == before


def test_foreign_and_later_files_are_refused(cli, profile):
    (records,) = (profile.record("add").export().folder / "records").iterdir()
    foreign = records.with_name("other.prof")
    foreign.write_text("some other profiler's")
    assert "other.prof is not a file of samebits records" in cli.fails("prof", "--export", "out")
    shutil.copy(records, foreign)
    assert "is a copy" in cli.fails("prof", "--export", "out")
    foreign.unlink()
    (profile.folder / "ceilings.json").write_text('{"version": 1}')
    assert "ceilings.json: a ceiling is missing" in cli.fails("prof", "--export", "out")
    flip(records, 16)
    assert "version 18" in cli.fails("prof", "--export", "out")

    (cli.directory / "text.db").write_text("not a database" * 20)
    assert "text.db as a profile" in cli.fails("diff", "out/profile.db", "text.db")
    with closing(sqlite3.connect(cli.directory / "other.db")) as other:
        other.execute("CREATE TABLE TaskInfo (op_name)")
    assert "not a samebits profile" in cli.fails("diff", "out/profile.db", "other.db")
    with closing(sqlite3.connect(profile.folder / "profile.db")) as later:
        later.execute("PRAGMA user_version = 3")
    assert "version 3" in cli.fails("diff", "out/profile.db", "out/profile.db")


def test_an_export_replaces_only_an_earlier_export(cli, profile):
    profile.record("add").export()
    exported = [path for path in profile.folder.glob("*.*") if path.name != "ceilings.json"]
    assert len(exported) == 7
    for path in exported:
        ours = path.read_bytes()
        path.write_text("mine")
        for words in (["--export", "out"], ["-o", "out", "--", WORKLOAD, "add"]):
            assert f"{path.name} is in the way" in cli.fails("prof", *words)
        assert path.read_text() == "mine"
        path.write_bytes(ours)
    profile.export()


def test_an_export_that_runs_out_of_room_leaves_nothing(cli, profile):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    profile.record("add=9000")
    assert "cannot write out/" in cli.fails("prof", "--export", "out", preexec_fn=limit)


def test_mistakes(cli):
    assert "--output DIR" in cli.fails("prof", "--", "true", code=2)
    assert "l0, l1 or l2" in cli.fails("prof", "--task-time=l3", "-o", "x", "--", "true", code=2)
    assert "cannot read absent" in cli.fails("prof", "--export", "absent")
    assert "no profile records" in cli.fails("prof", "--export", ".")
    assert "/dev/null" in cli.fails("prof", "-o", "/dev/null/x", "--", "true")
    (cli.directory / "out/records").mkdir(parents=True)
    assert "cannot run 'no-such'" in cli.fails("prof", "-o", "out", "--", "no-such")
    assert "nothing was recorded" in cli.fails("prof", "-o", "out", "--", "true")
    assert "SAMEBITS_PROF: " in workload(cli.directory, "add", code=3, SAMEBITS_PROF="/dev/null/x")
    workload(cli.directory, "prof=out", "add")
    assert "--export' first" in cli.fails("diff", "out", "out")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_profile_opens_whole(cli, version):
    with zipfile.ZipFile(STORED / f"profile-{version}.zip") as archive:
        archive.extractall(cli.directory / "stored")
        archive.extractall(cli.directory / "out")
    ceilings = (cli.directory / "out/ceilings.json").read_text()
    stored, again = Profile(cli, "stored"), Profile(cli)
    (again.folder / "ceilings.json").write_text(ceilings)
    for old, new in zip(
        stored.table("op_summary"), again.export().table("op_summary"), strict=True
    ):
        assert old.items() <= new.items()
        assert version > 1 or new["Arithmetic"] == ("N/A" if old["Level"] == "N/A" else "ieee")
    assert again.query("SELECT * FROM TaskInfo") == stored.query("SELECT * FROM TaskInfo")
    assert all(row["a"] == row["b"] for row in cli.json("diff", "stored", "out")["shapes"])


def test_ceilings_from_another_machine_are_pointed_out(cli, profile):
    fix_ceilings(profile.record("add").folder)
    path = profile.folder / "ceilings.json"
    path.write_text(path.read_text().replace('"host": "', '"host": "not-'))
    assert "ceilings were measured on not-" in cli.run("prof", "--export", "out").stderr
