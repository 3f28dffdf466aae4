"""Our pages as Chromium lays them out. SAMEBITS_CLI names the binary."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SAMEBITS_CLI", ROOT / "build" / "samebits")).resolve()
HOSTILE = "</title></svg>\"'><script>document.title='x'</script><img src=x onerror=x()>&lt;"

# Our pages allow no script, so another page frames one, unchanged, and measures it.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre></pre><script>
function measure(page) {
  const all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const escapes = part => {
    const inner = box(part), outer = box(part.closest("svg"));
    return inner.left < outer.left - 1 || inner.right > outer.right + 1 ||
           inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
  };
  document.querySelector("pre").textContent = JSON.stringify({
    sections: all("section").map(section => [section.id, box(section).height]),
    charts: all("figure > svg").map(chart => ({
      section: chart.closest("section").id, width: box(chart).width, height: box(chart).height,
      marks: [...chart.querySelectorAll(".mark")].filter(mark => box(mark).width > 2).length})),
    clipped: all("figure > svg text, figure > svg .mark").filter(escapes).map(x => x.outerHTML),
    foreign: all("script, img, [onerror], [src], link").length,
    names: all("#results b").map(name => name.textContent),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}
</script><iframe src="PAGE" width="WIDTH" height="800"
                 onload="measure(this.contentDocument)"></iframe>"""


def run(*words):
    done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def lay_out(page, width):
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Debian's chromium package"
    folder = page.parent
    (folder / "probe.html").write_text(
        PROBE.replace("WIDTH", str(width)).replace("PAGE", page.name)
    )
    dom = run(
        chromium,
        "--headless",
        "--no-sandbox",  # which cannot start as root, as in a container
        "--disable-gpu",
        "--disable-background-networking",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "probe.html").as_uri(),
    )
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
