"""The parts of docs/performance.md about models, ranks and the profiler."""

from page_markdown import number, table, target_text, threads_text
from page_results import THREADS, Record, Run, label, python_results, ratio, threads_of, value

SHAPES = {"135m": "SmolLM2-135M", "1b": "Llama 3.2 1B"}
PHASES = {"prefill": "prefill of 512 tokens", "decode": "decoding", "16": "16 sequences"}
CALLS = {"cached": "`sb_call`", "planned": "`sb_run`", "replayed": "replayed"}


def judged(result: Record) -> str:
    """One result's ratio against its set's target."""
    wanted = max(result.get("target", {}).get(key, 0) for key in ("geomean", "floor"))
    return number(ratio(result), ratio(result) >= wanted)


def language_models() -> str:
    cells: dict[tuple[str, str, int], dict[str, str]] = {}
    targets = {}
    for result in Run("llm").results():
        _, shape, phase = result["sweep"]["of"].split(".")
        row = cells.setdefault((shape, result["sweep"]["point"]["case"], threads_of(result)), {})
        speed = value(result, "infer.speed")
        row[phase] = f"{judged(result)}; {speed:,.{int(speed < 20)}f}"
        targets[phase] = target_text(result["target"])
    rows = [
        [SHAPES[shape], dtype, str(threads), *(row.get(phase, "") for phase in PHASES)]
        for (shape, dtype, threads), row in cells.items()
    ]
    heads = [f"{name} (target {targets[phase]})" for phase, name in PHASES.items()]
    return table(["shape", "dtype", "threads", *heads], rows)


def pytorch() -> str:
    columns = [python_results(threads) for threads in THREADS]
    rows = [
        [
            f"`{work}`",
            *(number(column[work]["ratio"], column[work]["met"]) for column in columns),
            f"{result['target']:.2g}" if result["target"] else "",
        ]
        for work, result in columns[0].items()
    ]
    return table(["work", *map(threads_text, THREADS), "target"], rows)


def training() -> str:
    *steps, memory = Run("training").results()
    rows = [
        [
            f"a step of `{step['sweep']['point']['case']}`, on {threads_text(threads_of(step))}",
            judged(step),
            target_text(step["target"]),
        ]
        for step in steps
    ]
    share, most = value(memory, "train.memory_share"), memory["config"]["max_memory_share"]
    rows.append(["a worker's memory, sharded on 4", number(share, share <= most), f"≤ {most}"])
    return table(["measure", "ratio", "target"], rows)


def size_text(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KB', 'MB', 'GB')[power]}"


def collectives() -> str:
    run = Run("ranks")
    calls: dict[str, dict[int, str]] = {}
    for result in run.results():
        if result["testcase"].startswith("comm."):
            floor = result.get("target", {}).get("floor", 0)
            for row in run.series(result, "comm.ratio"):
                cell = number(float(row["ratio"]), float(row["ratio"]) >= floor)
                calls.setdefault(result["operator"]["name"], {})[int(row["size_bytes"])] = cell
    sizes = sorted({size for cells in calls.values() for size in cells})
    rows = [[size_text(size), *(cells.get(size, "") for cells in calls.values())] for size in sizes]
    return table(["size", *calls], rows)


def tensor_parallel() -> str:
    results = [each for each in Run("ranks").results() if each["testcase"].startswith("infer.")]
    rows = [
        [
            result["sweep"]["point"]["case"],
            judged(result),
            f"{value(result, 'infer.rank_weights_over_weights'):.0%}",
            f"{value(result, 'infer.rank_peak_over_weights'):.0%}",
        ]
        for result in results
    ]
    decoding = f"decoding ({target_text(results[0]['target'])})"
    return table(["model", decoding, "a rank's share of the weights", "its peak memory"], rows)


def profiler() -> str:
    results = {label(result): result for result in Run("profiler").results()}

    def across(level: str) -> list[Record]:
        return [results[f"profiler.{level}.{call}"] for call in CALLS]

    def added(result: Record) -> str:
        return f"{value(result, 'profiler.added'):.0f} ns"

    off = across("off")
    rows = [
        ["off, against a build without hooks", *map(judged, off), target_text(off[0]["target"])]
    ]
    for level in ("l0", "l1"):
        each = across(level)
        rows.append([f"added by {level}", *map(added, each), ""])
        target = target_text(each[0]["target"])
        rows.append(["what `torch.profiler` adds, over that", *map(judged, each), target])
    rows.append(["added by l2", added(results["profiler.l2.cached"]), "", "", ""])
    return table(["measure", *CALLS.values(), "target"], rows)


def exports() -> str:
    rows = [
        [
            f"{result['config']['tasks']:,}",
            f"{value(result, 'profiler.export_time'):.1f} s",
            f"{value(result, 'profiler.export_memory'):.0f} MB",
            f"{result['config']['max_seconds']} s, {result['config']['max_megabytes']} MB",
        ]
        for result in Run("profiler").results()
        if "tasks" in result["config"]
    ]
    return table(["tasks exported", "time", "peak memory", "target"], rows)
