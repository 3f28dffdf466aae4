"""Checks and times one set at one thread count, in a process of its own."""

import numpy

import report
from arrays import BF16, agree
from loops import Loops
from model import BenchmarkError, Result, Settings
from sets import Case, Sets
from timing import Timer, race


def wrong_contenders(case: Case) -> list[str]:
    """The peers are checked too: a wrongly called one could be fast for that reason."""
    wrong = []
    for name, timer in (case.ours.timers | case.peers).items():
        case.out.fill(numpy.nan)
        timer(1)
        if name not in case.unchecked and not agree(case.out, case.expected, case.tolerance):
            wrong.append(name)
    return wrong


def measure_case(name: str, case: Case, settings: Settings, loops: Loops) -> Result:
    arrays = [tensor.array for tensor in case.ours.tensors]
    ceilings: dict[str, Timer] = {}
    if case.tiny:
        unit, work = "ns", 0.0
    else:
        unit, work = "GB/s", sum(array.nbytes for array in arrays)
        ceilings["read"] = loops.read(arrays)
    if case.flops:
        unit, work = "GFLOP/s", case.flops
        ceilings["fma"] = loops.peak(case.flops, arrays[0].dtype == BF16)
    wrong = wrong_contenders(case)
    samples = race(case.ours.timers | case.peers | ceilings, settings.rounds)
    return Result(
        name=name,
        target=case.target,
        threads=settings.threads,
        unit=unit,
        work=work,
        ours={each: samples[each] for each in case.ours.timers},
        peers={each: samples[each] for each in case.peers},
        ceilings={each: samples[each] for each in ceilings},
        kernel=case.ours.kernel,
        workspace_per_thread=case.ours.workspace_per_thread,
        wrong=wrong,
    )


def measure_set(set_name: str, settings: Settings) -> list[Result]:
    sets = Sets(settings)
    chosen = [
        (name, build)
        for name, build in getattr(sets, set_name)()
        if not settings.matches or any(text in name for text in settings.matches)
    ]
    if chosen:
        print(f"\n{set_name}, {report.thread_count(settings.threads)}", flush=True)
    results = []
    for name, build in chosen:
        try:
            results.append(measure_case(name, build(), settings, sets.loops))
        except (BenchmarkError, MemoryError) as error:
            raise BenchmarkError(f"{name}: {error}") from error
        width = max(len(each) for each, _ in chosen)
        print(report.case_line(results[-1], width), flush=True)
    return results
