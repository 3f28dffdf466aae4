"""The runner's defaults fit the limits on its memory, and its memory follows the job."""

import json
import os
import re
import resource
import subprocess

import models
import pytest
from conftest import BINARY, IS_SANITIZED

if IS_SANITIZED:
    pytest.skip("a sanitizer needs memory and address space of its own", allow_module_level=True)

CONTEXT = 1 << 22
TOKEN_BYTES = models.LAYERS * 2 * models.KV_HEADS * models.HEAD_WIDTH * 4


@pytest.fixture
def model(tmp_path):
    """A full batch of its contexts would take 50 GB."""
    return models.write_model(
        tmp_path / "model", models.LLAMA | {"max_position_embeddings": CONTEXT}
    )


def cache_bytes(refusal):
    return int(re.search(r"the cache holds (\d+)", refusal)[1]) * TOKEN_BYTES


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_the_cache_fits_a_ulimit(cli, model, kind):
    words = ["generate", model, "-p", "a", "--threads=2"]
    limited = {"preexec_fn": lambda: resource.setrlimit(kind, (250 << 20, 250 << 20))}
    assert cli.json(*words, **limited) == cli.json(*words)
    assert 50 << 20 < cache_bytes(cli.fails(*words, "-n", CONTEXT, **limited)) < 125 << 20
    assert "ulimit" in cli.fails(*words, f"--cache-tokens={CONTEXT}", **limited)


LIMIT = 200 << 20
GROUPS = {
    "v2 in a container": ("0::/", {"memory.max": LIMIT}),
    "v2 under a parent": ("0::/a/b", {"a/memory.max": LIMIT, "a/b/memory.max": "max"}),
    "v1": (
        "5:cpu:/\n4:memory:/a\n0::/",
        {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/a/memory.limit_in_bytes": LIMIT},
    ),
    "v1 in a container": ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": LIMIT}),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_the_cache_fits_a_control_group(tmp_path, model, kind):
    """The command sees made-up groups, in a mount namespace of its own."""
    membership, files = GROUPS[kind]
    (tmp_path / "membership").write_text(membership + "\n")
    for name, value in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(f"{value}\n")
    script = 'mount -B groups /sys/fs/cgroup && mount -B membership /proc/$$/cgroup && exec "$@"'
    within = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 60}
    if subprocess.run([*within, "true"], **options).returncode:
        pytest.skip("this system allows no mount namespace")
    done = subprocess.run([*within, BINARY, "generate", model, "-pa", f"-n{CONTEXT}"], **options)
    assert 0.49 * LIMIT < cache_bytes(done.stderr) < 0.5 * LIMIT


def test_answers_do_not_pile_up_behind_a_slow_one(cli, model):
    def peak_bytes(count):
        slow, quick = {"prompt": "a", "max_tokens": 300}, {"prompt": "b", "max_tokens": 0}
        file = models.write_lines(cli, [slow] + [quick] * count)
        words = [BINARY, "generate", model, "--prompts=-", "--json", "--threads=1"]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            with subprocess.Popen(["cat", cli.directory / file], stdout=child.stdin):
                lengths = [
                    len(json.loads(child.stdout.readline())["ids"]) for _ in range(count + 1)
                ]
            with open(f"/proc/{child.pid}/status") as status:
                peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) << 10
        assert lengths == [300] + [0] * count
        return peak

    if not os.path.exists("/proc/self/status"):
        pytest.skip("needs Linux's /proc")
    assert peak_bytes(50_000) - peak_bytes(10_000) < 4 << 20
