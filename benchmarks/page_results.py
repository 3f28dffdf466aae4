"""Makes and reads the measurements behind docs/performance.md."""

import csv
import dataclasses
import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

Record = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent
STORE = ROOT / "build" / "performance"
THREADS = (1, 2)
MISSED_GATE = 5
OPERATORS = (
    *("matmul", "matmul-kinds", "matmul-bf16", "contraction", "permutation"),
    *("rows", "attention", "convolution", "add", "sum"),
)
# The other sets have a peer that cannot be held to AVX2, or, for bf16, none at all there.
# Each has the text that picks its tests: OpenBLAS 0.3.34's dgemm for Haswell crashes on Zen 4.
IN_AVX2_TOO = {"matmul": "f32", "attention": "attention"}
OTHERS = ("scaling", "llm", "training", "ranks", "profiler", "invariance")


class PageError(Exception):
    """The page cannot be drawn from what was measured."""


@dataclasses.dataclass(frozen=True)
class Run:
    """One config, on the widest instruction set or with AVX2 forced."""

    config: str
    in_avx2: bool = False

    @property
    def name(self) -> str:
        return self.config + "-avx2" * self.in_avx2

    def measure(self) -> None:
        shutil.rmtree(STORE / self.name, ignore_errors=True)
        command = ["benchmarks/run", f"benchmarks/{self.config}.json", "--json"]
        command += ["-o", str(STORE / self.name / "output")]
        if self.in_avx2:
            command += ["--isa", "avx2", "--match", IN_AVX2_TOO[self.config]]
        # A missed target exits with 1 too, so failures are read from the results.
        summary = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False).stdout
        if summary:
            (STORE / self.name / "summary.json").write_bytes(summary)

    def results(self) -> list[Record]:
        results: list[Record] = read(self.name, "output/metrics.json")
        for result in results:
            if result["result_code"] not in (0, MISSED_GATE):
                raise PageError(f"{self.name}: {result['run_id']} failed: {result['error_msg']}")
        return results

    def verdicts(self) -> list[Record]:
        verdicts: list[Record] = read(self.name, "summary.json")["targets"]
        return verdicts

    def series(self, result: Record, name: str) -> list[Record]:
        path = STORE / self.name / "output" / metric(result, name)["raw_data_url"]
        with path.open(newline="") as file:
            return list(csv.DictReader(file))


@functools.cache
def read(name: str, file: str) -> Any:
    path = STORE / name / file
    if not path.exists():
        raise PageError(f"{name} has no results; benchmarks/run --page {name} measures it")
    return json.loads(path.read_text())


def measure_python() -> None:
    shutil.rmtree(STORE / "python", ignore_errors=True)
    (STORE / "python").mkdir(parents=True)
    for threads in THREADS:
        command = [sys.executable, "benchmarks/python_targets.py", "--threads", str(threads)]
        command += ["--json", str(STORE / "python" / f"{threads}.json")]
        subprocess.run(command, cwd=ROOT, check=False)


def python_results(threads: int) -> dict[str, Record]:
    return {result["work"]: result for result in read("python", f"{threads}.json")["results"]}


def machine() -> Record:
    described: Record = Run("hardware").results()[0]["environment"]["cluster"][0]["machine"]
    return described


def avx2_choices() -> tuple[bool, ...]:
    """Forcing AVX2 is a second measurement only where something wider exists."""
    return (False, True) if machine()["isa"] == "avx512" else (False,)


def metric(result: Record, name: str) -> Record:
    metrics: list[Record] = result["metrics"] + result.get("other_metrics", [])
    return next(each for each in metrics if each["name"] == name)


def value(result: Record, name: str) -> float:
    return float(metric(result, name)["value"])


def ratio(result: Record) -> float:
    if "ratio" not in result:
        raise PageError(f"{result['run_id']} ran without a peer; see benchmarks/run --setup")
    return float(result["ratio"]["median"])


def threads_of(result: Record) -> int:
    return int(result["config"].get("threads") or result["operator"]["threads"])


def label(result: Record) -> str:
    """Its place in the sweep, whatever the thread count."""
    sweep = result.get("sweep") or {"of": result["run_id"], "point": {}}
    parts = [sweep["of"], *(str(at) for key, at in sweep["point"].items() if key != "threads")]
    return " ".join(dict.fromkeys(parts))


@dataclasses.dataclass
class Column:
    """The results of one set, on one thread count and instruction set."""

    results: list[Record]
    verdict: Record


@dataclasses.dataclass
class Set:
    """Shapes that share a target. The columns' keys are (in_avx2, threads)."""

    name: str
    config: str
    target: Record
    columns: dict[tuple[bool, int], Column]


def operator_sets() -> list[Set]:
    """Without those that no peer can run, such as bf16 on a CPU that stops at AVX2."""
    sets: dict[str, Set] = {}
    for config in OPERATORS:
        for in_avx2 in avx2_choices() if config in IN_AVX2_TOO else (False,):
            run = Run(config, in_avx2)
            for verdict in run.verdicts():
                if not verdict["tests"]:
                    continue
                name, threads = verdict["set"], verdict["threads"]
                results = [
                    result
                    for result in run.results()
                    if result["target"]["set"] == name and threads_of(result) == threads
                ]
                found = sets.setdefault(name, Set(name, config, verdict["target"], {}))
                found.columns[in_avx2, threads] = Column(results, verdict)
    return list(sets.values())
