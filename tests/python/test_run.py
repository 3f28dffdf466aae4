"""`samebits run`, as far as it can be seen without PyTorch."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import samebits
from samebits._command import BINARY

SHOW = "import json, os, sys; print(json.dumps([dict(os.environ), list(sys.modules), sys.argv]))"


def test_it_becomes_the_command(command):
    done = command(
        "run", "--", "sh", "-c", 'cat; echo "$1"; exit 7', "-", "$x; a", code=7, input="in"
    )
    assert done.stdout == "in$x; a\n"


def test_options_reach_python_which_imports_nothing_of_weight(command, tmp_path):
    options = ["--no-strict", "--dump", "d", "--threads", "3"]
    done = command("run", *options, "--", sys.executable, "-c", SHOW, "--help")
    variables, modules, arguments = json.loads(done.stdout)
    assert [variables[f"SAMEBITS_{name}"] for name in ("TORCH", "DUMP", "THREADS")] == [
        "lenient",
        str(tmp_path / "d"),
        "3",
    ]
    assert "_samebits_startup" in modules and not {"numpy", "samebits", "torch"} & {*modules}
    assert arguments == ["-c", "--help"]


def test_the_users_sitecustomize_still_runs(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine', flush=True)")
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(tmp_path)]))
    done = command("run", "--", sys.executable, "-c", "", env=os.environ | {"PYTHONPATH": path})
    assert done.stdout == "mine\n" * 2  # in the launcher, and in the program


@pytest.mark.parametrize(
    "line",
    [
        '"$0" -I "$1"',
        '"$0" -E -X dev "$1"',
        '"$0" -S - <"$1"',
        'PYTHONPATH=elsewhere "$0" "$1"',
        'env -u PYTHONPATH "$0" "$1"',
        'LD_PRELOAD= "$0" "$1"',
    ],
)
def test_a_python_is_reached_however_it_is_started(command, tmp_path, line):
    (tmp_path / "show.py").write_text("import sys; print(sys.meta_path[0]._name, dir()[-1])")
    done = command("run", "--", "sh", "-c", line, sys.executable, "show.py")
    assert (done.stdout, done.stderr) == ("torch sys\n", "")


def test_the_package_may_lie_in_a_folder_with_a_space(tmp_path):
    package = tmp_path / "my files"
    for part in ("_startup", "preload"):
        shutil.copytree(Path(samebits.__file__).parent / part, package / part)
    # Without -S, an installed package's own .pth file would come first.
    program = [sys.executable, "-IS", "-c", "import _samebits_startup as s; print(s.__file__)"]
    printed = subprocess.check_output(
        [BINARY, "run", "--", *program],
        env=dict.fromkeys(("SAMEBITS_PYTHON_PACKAGE", "SAMEBITS_PYTHON_BUILT"), str(package)),
        text=True,
    )
    assert printed.startswith(str(package))


def test_mistakes_are_named(command):
    assert "needs a COMMAND" in command("run", code=2).stderr
    assert "--dump DIR" in command("run", "--record-only", "--", "true", code=2).stderr
    assert "cannot run 'no-such-program'" in command("run", "--", "no-such-program", code=1).stderr
    assert "'env -i' would drop" in command("run", "--", "env", "-u", "A", "-i", code=2).stderr
