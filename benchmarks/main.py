"""Times samebits against its peers, alternating them and taking the median ratio of their speeds.

A line shows ours at level 3 and level 0, each peer's fastest call, the ceiling that binds (the FMA
peak, or reading the case's operands once) with our share of it, and the ratio to the fastest peer.
A case at 90% of its ceiling counts as met. Every result is checked against NumPy's.
"""

import argparse
import ctypes
import importlib.metadata
import json
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from pathlib import Path

import cases
import report
from model import FULL_ROUNDS, PEERS, BenchmarkError, Result, Settings

SETS = ("matmul", "bf16", "contraction", "permutation", "sum", "add", "tiny")
MAX_THREADS = 1024
EPILOG = """\
benchmarks/run --setup installs the peers (several GB); it needs micromamba.

environment:
  SAMEBITS_LIBRARY      the library to time (default: build/libsamebits.so)
  SAMEBITS_PEERS_CONDA  the prefix with OpenBLAS, oneDNN and MKL (default: build/peers/conda)
  SAMEBITS_PEERS_VENV   the venv with NumPy, pytblis and PyTorch (default: build/peers/venv)

exit status: 1 for a missed target or wrong values, 2 if something could not be run
"""


def parse_arguments() -> argparse.Namespace:
    def thread_counts(text: str) -> list[int]:
        return [int(each) for each in text.split(",")]

    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description=__doc__,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sets", nargs="*", metavar="SET", help=f"{', '.join(SETS)} (default: all)")
    add("--threads", type=thread_counts, default=[1, 2], metavar="N,N", help="default: 1,2")
    add("--match", action="append", metavar="TEXT", help="cases with TEXT in the name; repeatable")
    add("--rounds", type=int, default=FULL_ROUNDS, metavar="N", help="default: %(default)s")
    add("--isa", metavar="NAME", help="our instruction set; peers and ceilings keep the widest")
    add("--peers", metavar="A,B", help=f"some of {', '.join(PEERS)}, or none (default: all)")
    add("--json", type=Path, metavar="FILE", help="write every sample and summary")
    add("--contractions", type=Path, metavar="TSV", help="columns: einsum, extents (a=4,b=8)")
    add("--permutations", type=Path, metavar="TSV", help="columns: shape_rowmajor, axes_rowmajor")
    arguments = parser.parse_intermixed_args()
    arguments.sets = arguments.sets or SETS
    arguments.peers = arguments.peers.split(",") if arguments.peers else list(PEERS)
    for kind, known, names in (
        ("set", SETS, arguments.sets),
        ("peer", (*PEERS, "none"), arguments.peers),
    ):
        for name in names:
            if name not in known:
                parser.error(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not all(1 <= threads <= MAX_THREADS for threads in arguments.threads):
        parser.error(f"--threads must be from 1 to {MAX_THREADS}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: no directory {arguments.json.parent}")
    return arguments


def compile_loops(directory: Path) -> Path:
    """Compiled for each run, since a copy kept from another CPU would give wrong ceilings."""
    here, library = Path(__file__).resolve().parent, directory / "loops.so"
    command = shlex.split(os.environ.get("CC") or "cc")
    command += ["-std=gnu11", "-O2", "-march=native", "-ffp-contract=fast", "-pthread", "-fPIC"]
    command += ["-shared", f"-I{here.parent / 'include'}", f"{here}/loops.c", "-o", str(library)]
    subprocess.run(command, check=True)
    return library


def peer_versions(conda: Path) -> list[str]:
    versions = [
        " ".join(record.name.split("-")[:2])
        for name in ("openblas", "onednn", "mkl")
        for record in conda.glob(f"conda-meta/{name}-[0-9]*.json")
    ]
    for name in ("numpy", "pytblis", "torch"):
        versions += [f"{name} {d.version}" for d in importlib.metadata.distributions(name=name)]
    return versions


def set_peer_environment(threads: int) -> None:
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_WAIT_POLICY"):
        os.environ.pop(name, None)
    for prefix in ("OMP", "OPENBLAS", "MKL", "TBLIS"):
        os.environ[f"{prefix}_NUM_THREADS"] = str(threads)
    # The default of 200 ms would be spent waiting after every sample. This many milliseconds
    # still keep the threads spinning from one call of a sample to the next.
    os.environ["KMP_BLOCKTIME"] = "10"


def measure(name: str, settings: Settings) -> list[Result]:
    # oneDNN needs conda's C++ runtime, and NumPy would load the system's older one first.
    runtime = settings.conda / "lib" / "libstdc++.so.6"
    if runtime.exists():
        ctypes.CDLL(str(runtime))
    # Imported here so that only the child process pays for NumPy and starts its threads.
    from measure import measure_set

    return measure_set(name, settings)


def measure_in_child(name: str, settings: Settings) -> list[Result] | None:
    """Peers read their thread count as they load, and bring OpenMP runtimes of their own."""
    set_peer_environment(settings.threads)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        try:
            return child.submit(measure, name, settings).result()
        except BrokenProcessPool:
            problem = "the measuring process crashed"
        except ImportError as error:
            problem = f"{error}; run 'benchmarks/run --setup'"
        except (BenchmarkError, OSError) as error:
            problem = str(error)
    where = f"{name}, {report.thread_count(settings.threads)}"
    print(f"benchmarks/run: {where}: {problem}", file=sys.stderr)
    return None


def conclude(arguments: argparse.Namespace, results: list[Result], versions: list[str]) -> bool:
    """Prints the summary, writes the JSON file and returns whether all is well."""
    summaries = report.summarize(results)
    whole = arguments.rounds >= FULL_ROUNDS and set(arguments.peers) >= set(PEERS)
    caveat = "" if whole and not arguments.match else " (partial: fewer cases, peers or rounds)"
    print(f"\nsummary{caveat}", *map(report.summary_line, summaries), sep="\n")
    print(report.workspace_line(results))
    wrong = [result for result in results if result.wrong]
    if wrong:
        print(f"  WRONG VALUES in {len(wrong)} of {len(results)} cases")
    if arguments.json:
        document = {
            "peers": versions,
            "isa": arguments.isa,
            "summaries": [asdict(summary) for summary in summaries],
            "cases": [
                {"ratio": report.ratio(result) if result.peers else None, **asdict(result)}
                for result in results
            ],
        }
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    return not wrong and all(summary.verdict != "MISSED" for summary in summaries)


def main() -> int:
    arguments = parse_arguments()
    contractions = cases.contractions(arguments.contractions)
    permutations = cases.permutations(arguments.permutations)
    library = Path(os.environ["SAMEBITS_LIBRARY"]).resolve()
    if not library.is_file():
        raise BenchmarkError(f"no library at {library}; run ./build.sh or set SAMEBITS_LIBRARY")
    conda = Path(os.environ["SAMEBITS_PEERS_CONDA"]).resolve()
    versions = peer_versions(conda)
    print(f"{library} against {', '.join(versions)}", flush=True)
    outcomes = []
    with tempfile.TemporaryDirectory() as directory:
        loops = compile_loops(Path(directory))
        for name in arguments.sets:
            for threads in arguments.threads:
                settings = Settings(
                    library=library,
                    conda=conda,
                    loops=loops,
                    threads=threads,
                    rounds=arguments.rounds,
                    isa=arguments.isa,
                    peers=arguments.peers,
                    matches=arguments.match or [],
                    contractions=contractions,
                    permutations=permutations,
                )
                outcomes.append(measure_in_child(name, settings))
    results = [result for outcome in outcomes for result in outcome or []]
    passed = bool(results) and conclude(arguments, results, versions)
    if None in outcomes:
        raise BenchmarkError(f"{outcomes.count(None)} of {len(outcomes)} runs of a set failed")
    if not results:
        raise BenchmarkError(f"no case matches {' or '.join(map(repr, arguments.match))}")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as failure:
        print(f"benchmarks/run: {failure}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
