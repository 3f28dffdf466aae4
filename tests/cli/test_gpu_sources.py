"""Two rules of gpu/dialect.h that no compiler enforces, and that few inputs would show broken."""

import re

from conftest import ROOT

KERNEL = re.compile(r"^( *)KERNEL(?:_FOR)?\(.*?\{(.*?)^\1\}", re.MULTILINE | re.DOTALL)
BODIES = [
    (source.name, body.replace("\\", "").strip())
    for source in (ROOT / "src").rglob("*.cl")
    for _, body in KERNEL.findall(source.read_text())
]


def test_every_kernel_first_looks_at_the_stop_flag():
    assert len(BODIES) > 20
    looks = ("RETURN_IF_STOPPED();", "const bool is_stopped = STOP_FLAGS->is_stopped;")
    assert [name for name, body in BODIES if not body.startswith(looks)] == []


def test_every_kernel_with_barriers_leaves_together():
    with_barriers = [each for each in BODIES if re.search(r"\bSHARED\b|BARRIER", each[1])]
    assert len(with_barriers) > 10
    assert [name for name, body in with_barriers if not body.endswith("LEAVE_TOGETHER();")] == []
