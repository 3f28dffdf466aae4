"""Times the tensor-core arithmetics, and f32 on a GPU, against their targets.

It prints a line for each case and then one for its set, whose ratio is the geometric mean of the
peer's time over ours. On a GPU, part of each result must have the CPU's bits. It exits 1 if a case
fails, or else 3 if a target is missed, or else 4 if one could not be judged.
"""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attention
import products
import samebits
from products import FEW_ROWS, FORWARD, GRADIENTS, MANY_ROWS, Case
from races import OURS, Outcome, Run

MET, FAILED, MISSED, NOT_JUDGED = 0, 1, 3, 4


class Set(NamedTuple):
    cases: Callable[[Run], Iterator[Case]]
    peers: Sequence[str]  # the fastest of these counts, in each case
    target: float | None


def all_sets() -> dict[str, Set]:
    def product(specs: Sequence[str], rows: Sequence[int], dtype: str, target: float) -> Set:
        return Set(functools.partial(products.on_gpu, specs, rows, dtype), ["cuBLAS"], target)

    def attending(work: attention.Work, peers: Sequence[str], target: float) -> Set:
        return Set(functools.partial(attention.cases, work), peers, target)

    def on_cpu(arithmetic: str) -> Set:
        target = {"avx512": 0.2, "avx2": 0.12}.get(samebits.current_settings().isa)
        return Set(functools.partial(products.on_cpu, arithmetic), ["our f32"], target)

    return {
        "products": product(FORWARD, MANY_ROWS, "bf16", 0.95),
        "few-rows": product(FORWARD, FEW_ROWS, "bf16", 0.85),
        "attention": attending("prefill", ["FlashAttention"], 1.3),
        "decoding": attending("decoding", ["FlashAttention", "cuDNN"], 0.9),
        "attention-gradients": attending("gradients", ["FlashAttention"], 0.9),
        "product-gradients": product(GRADIENTS, MANY_ROWS, "bf16", 0.95),
        "f32": product(FORWARD, FEW_ROWS + MANY_ROWS, "f32", 0.7),
        "cpu-hopper": on_cpu("hopper"),
        "cpu-ampere": on_cpu("ampere"),
    }


def describe(outcome: Outcome) -> str:
    ours = statistics.median(outcome.seconds[OURS])
    text = f"{ours * 1e6:10.1f} us {outcome.flops / ours / 1e12:8.3f} TFLOP/s"
    peers = (name for name in sorted(outcome.seconds) if name != OURS)
    return text + "".join(f"  {outcome.ratio(name):5.2f} x {name}" for name in peers)


def judge(chosen: Set, outcomes: Sequence[Outcome], is_tiny: bool) -> tuple[int, str]:
    """A status, and its summary. Peers that do not count are given beside those that do."""
    absent = {name: reason for outcome in outcomes for name, reason in outcome.absent.items()}
    skipped = "".join(f"; skipped {name}: {reason}" for name, reason in absent.items())
    ratios = [
        [each.ratio(name) for name in chosen.peers if name in each.seconds] for each in outcomes
    ]
    if not all(ratios):
        return NOT_JUDGED, f"{len(outcomes)} of {len(outcomes)} cases have the CPU's bits{skipped}"
    mean = statistics.geometric_mean(map(min, ratios))
    text = f"{mean:.2f} x {' or '.join(chosen.peers)}, at worst {min(map(min, ratios)):.2f}"
    for name in sorted(outcomes[0].seconds.keys() - {OURS, *chosen.peers, *absent}):
        text += f"; {statistics.geometric_mean(each.ratio(name) for each in outcomes):.2f} x {name}"
    if is_tiny or chosen.target is None:
        return NOT_JUDGED, f"{text}; there is no target for this run{skipped}"
    return MET if mean >= chosen.target else MISSED, f"{text}; target {chosen.target}{skipped}"


def measure(chosen: Set, run: Run) -> tuple[int, str]:
    outcomes, failures = [], []
    for label, race in chosen.cases(run):
        try:
            outcomes.append(race())
            print(f"  {label:36}{describe(outcomes[-1])}", flush=True)
        except (AssertionError, MemoryError, OSError, RuntimeError, ValueError) as error:
            failures.append(f"{label}: {error}")
            print(f"  {failures[-1]}", flush=True)
    if failures:
        return FAILED, f"{len(failures)} of {len(failures) + len(outcomes)} failed; {failures[0]}"
    return judge(chosen, outcomes, run.is_tiny)


def main() -> int:
    sets = all_sets()
    parser = argparse.ArgumentParser("benchmarks/tensor_cores", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(sets))
    parser.add_argument("--device", default="cuda", help="such as cuda:1")
    parser.add_argument("--arithmetic", choices=["hopper", "ampere"], help="default: the GPU's own")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--tiny", action="store_true", help="rehearse, on one small shape")
    options = parser.parse_args()
    if options.rounds < 1 or not {*options.sets} <= sets.keys():
        parser.error(f"it needs a round or more, and sets among {', '.join(sets)}")
    if options.device.partition(":")[0] != "cuda":
        parser.error("--device is cuda, or cuda:N")
    run = Run(
        options.device, options.arithmetic, 1 if options.tiny else options.rounds, options.tiny
    )
    statuses = set()
    for name in options.sets or sets:
        status, summary = measure(sets[name], run)
        print(f"{name}: {summary}", flush=True)
        statuses.add(status)
    return min(statuses - {MET}, default=MET)


if __name__ == "__main__":
    sys.exit(main())
