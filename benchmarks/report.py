"""Turns samples into ratios and verdicts. A ratio is our speed over the fastest peer's."""

from dataclasses import dataclass
from statistics import geometric_mean, median

from model import OURS, OURS_LEVEL_0, Result, Target

AT_CEILING = 0.9


@dataclass(frozen=True)
class Summary:
    target: Target
    threads: int
    mean: float
    credited_mean: float  # with each case at its ceiling raised to the target
    worst: float
    worst_case: str
    verdict: str


def thread_count(threads: int) -> str:
    return f"{threads} thread{'' if threads == 1 else 's'}"


def ratio_to(result: Result, seconds: list[float]) -> float:
    return median(other / ours for other, ours in zip(seconds, result.ours[OURS], strict=True))


def fastest_peer(result: Result) -> str:
    return min(result.peers, key=lambda name: median(result.peers[name]))


def ratio(result: Result) -> float:
    return ratio_to(result, result.peers[fastest_peer(result)])


def binding_ceiling(result: Result) -> str:
    return max(result.ceilings, key=lambda name: median(result.ceilings[name]))


def at_ceiling(result: Result) -> bool:
    """A peer that beats the measured ceiling shows that the true one is at least that high."""
    if not result.ceilings:
        return False
    share = ratio_to(result, result.ceilings[binding_ceiling(result)])
    return min(share, ratio(result)) >= AT_CEILING


def case_line(result: Result, width: int) -> str:
    def figure(seconds: list[float]) -> str:
        nanoseconds = median(seconds) * 1e9
        return f"{nanoseconds if result.unit == 'ns' else result.work / nanoseconds:5.1f}"

    parts = [
        f"{result.name:{width}}",
        f"L3 {figure(result.ours[OURS])} {result.unit}",
        f"L0 {figure(result.ours[OURS_LEVEL_0])}",
    ]
    ways: dict[str, list[list[float]]] = {}
    for name, seconds in result.peers.items():
        ways.setdefault(name.partition("/")[0], []).append(seconds)
    parts += [f"{peer} {figure(min(each, key=median))}" for peer, each in ways.items()]
    if result.ceilings:
        name = binding_ceiling(result)
        seconds = result.ceilings[name]
        parts.append(f"ceiling {figure(seconds)} {name:4} {ratio_to(result, seconds):4.0%}")
    if result.peers:
        parts.append(f"{ratio(result):.2f} x {fastest_peer(result)}")
        if at_ceiling(result):
            parts.append("at ceiling")
    if result.wrong:
        parts.append(f"WRONG VALUES from {', '.join(result.wrong)}")
    return "  " + "  ".join(parts)


def summarize_group(results: list[Result]) -> Summary:
    target = results[0].target
    credited = [
        max(ratio(result), target.mean, target.floor) if at_ceiling(result) else ratio(result)
        for result in results
    ]
    credited_mean = geometric_mean(credited)
    # Logarithms can round the mean of values that equal the target to just under it.
    met = round(credited_mean, 9) >= round(target.mean, 9) and min(credited) >= target.floor
    verdict = "met" if met else "MISSED"
    worst = min(results, key=ratio)
    return Summary(
        target=target,
        threads=worst.threads,
        mean=geometric_mean(map(ratio, results)),
        credited_mean=credited_mean,
        worst=ratio(worst),
        worst_case=worst.name,
        verdict=verdict if target.judged else "not judged (not the target's peer)",
    )


def summarize(results: list[Result]) -> list[Summary]:
    groups: dict[tuple[Target, int], list[Result]] = {}
    for result in results:
        if result.peers:
            groups.setdefault((result.target, result.threads), []).append(result)
    return [summarize_group(group) for group in groups.values()]


def summary_line(summary: Summary) -> str:
    target = summary.target
    mean = f"geomean {summary.mean:.3f}"
    if summary.credited_mean != summary.mean:
        mean += f" ({summary.credited_mean:.3f} with cases at the ceiling as met)"
    bounds = {"geomean": target.mean, "worst": target.floor}
    wanted = " and ".join(f"{name} {bound:.2f}" for name, bound in bounds.items() if bound)
    return (
        f"  {target.group}, {thread_count(summary.threads)}: {mean}, "
        f"worst {summary.worst:.3f} ({summary.worst_case}); target {wanted}: {summary.verdict}"
    )


def workspace_line(results: list[Result]) -> str:
    largest = max(results, key=lambda result: result.workspace_per_thread)
    return (
        f"  largest workspace: {largest.workspace_per_thread / 1e6:.2f} MB a thread "
        f"({largest.target.group}, {largest.name}, {thread_count(largest.threads)})"
    )
