"""Breaking off a program at each step of its writing, with tests/hardening/interrupt.c."""

import itertools
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "hardening/interrupt.c"


def interrupted(run, how):
    """Yields what `run(variables)` gave at each step, until there is none left to break off at."""
    with tempfile.TemporaryDirectory() as folder:
        shim, marker = Path(folder, "interrupt.so"), Path(folder, "interrupted")
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", SOURCE, "-o", shim], check=True)
        variables = {"LD_PRELOAD": str(shim), "INTERRUPTED": str(marker)}
        variables["ASAN_OPTIONS"] = "verify_asan_link_order=0"
        for step in itertools.count():
            done = run(variables | {"INTERRUPT": f"{how}:{step}"})
            if not marker.exists():
                break
            marker.unlink()
            assert done.returncode == (1 if how == "full" else -9), done.stderr
            assert how == "kill" or "space" in done.stderr or "full" in done.stderr, done.stderr
            yield done
    assert step >= 3 and done.returncode == 0, done.stderr
    print(f"{step} steps")
