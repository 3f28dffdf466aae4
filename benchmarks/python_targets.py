"""Times the Python package against NumPy, and the PyTorch mode against stock eager PyTorch.

Usage: python_targets.py [--rounds N] [--threads N] [--dtype bfloat16] [--json FILE] [WORK...]

It needs samebits, torch and transformers, and for minilm sentence-transformers. It downloads the
models. The two sides take turns in one process, on one copy of the weights. It exits 1 if a target
is missed. The work `overhead` stands for those that the cost of a call decides.
"""

import argparse
import contextlib
import dataclasses
import functools
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import samebits
import samebits.torch
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

Call = Callable[[], object]
SECONDS_A_TURN = 0.2
MODEL_TARGET, DECODING_TARGET, SMALL_CALL_TARGET = 1.2, 1.15, 0.6


@dataclasses.dataclass
class Race:
    peer: Call
    ours: Call | None = None  # by default, the peer's call
    within: Callable[[], contextlib.AbstractContextManager[object]] = samebits.torch.mode
    target: float | None = None


def tokens(*shape: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(0, 10_000, shape))


@functools.cache
def load(kind: Any, name: str, dtype: str) -> Any:
    """Each weight is copied out of its file, since GPT-2's lie misaligned, which slows PyTorch."""
    model = kind.from_pretrained(name, dtype=dtype)
    for weight in model.parameters():
        weight.data = weight.data.clone()
    return model


def encoding(count: int, dtype: str) -> Race:
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": dtype})
    texts = [f"Ferry {i} left the harbour at noon. " * (2 + i % 5) for i in range(count)]
    return Race(lambda: model.encode(texts), target=MODEL_TARGET)


def prefill(name: str, dtype: str) -> Race:
    model, ids = load(transformers.AutoModelForCausalLM, name, dtype), tokens(1, 256)
    return Race(lambda: model(ids), target=MODEL_TARGET)


def decoding_with(model: Any, target: float) -> Race:
    ids = tokens(1, 64)
    cache = model(ids, use_cache=True).past_key_values

    def steps() -> None:
        for at in range(8):
            model(ids[:, at : at + 1], past_key_values=cache)
        cache.crop(-8)

    return Race(steps, target=target)


def decoding(name: str, dtype: str) -> Race:
    return decoding_with(load(transformers.AutoModelForCausalLM, name, dtype), DECODING_TARGET)


def narrow_decoding(dtype: str) -> Race:
    """A Llama with random weights, so small that the calls cost more than their arithmetic."""
    config = transformers.LlamaConfig(
        vocab_size=10_000,
        hidden_size=384,
        intermediate_size=1024,
        num_hidden_layers=6,
        num_attention_heads=6,
        num_key_value_heads=2,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    return decoding_with(model.eval(), 1.0)


def classifying(name: str, dtype: str) -> Race:
    model = load(transformers.AutoModelForImageClassification, name, dtype)
    pixels = torch.rand(1, 3, 224, 224, dtype=model.dtype)
    return Race(lambda: model(pixels), target=MODEL_TARGET)


def thousand(function: Callable[..., object], *arguments: object) -> Call:
    def repeat() -> None:
        for _ in range(1000):
            function(*arguments)

    return repeat


def tiny_add(dtype: str) -> Race:
    x = np.ones(8, np.float32)
    return Race(thousand(np.add, x, x), thousand(samebits.add, x, x), contextlib.nullcontext, 1 / 3)


class Passing(TorchDispatchMode):  # type: ignore[misc]
    """The other way to intercept operators, here with no work of its own."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return op(*args, **kwargs or {})


def interception(function: Callable[..., object], within: Any, dtype: str) -> Race:
    return Race(thousand(function, torch.ones(8)), within=within)


def small_call(function: Callable[..., object], dtype: str) -> Race:
    return Race(thousand(function, torch.ones(8)), target=SMALL_CALL_TARGET)


GPT2, LLAMA = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKS: dict[str, Callable[[str], Race]] = {
    "minilm": functools.partial(encoding, 32),
    "minilm-one": functools.partial(encoding, 1),
    "gpt2-prefill": functools.partial(prefill, GPT2),
    "gpt2-decoding": functools.partial(decoding, GPT2),
    "llama-prefill": functools.partial(prefill, LLAMA),
    "llama-decoding": functools.partial(decoding, LLAMA),
    "narrow-decoding": narrow_decoding,
    "resnet": functools.partial(classifying, "microsoft/resnet-50"),
    "vit": functools.partial(classifying, "google/vit-base-patch16-224"),
    "1000-adds": tiny_add,
    "1000-tanhs": functools.partial(small_call, torch.tanh),
    "1000-views": functools.partial(interception, torch.t, samebits.torch.mode),
    "1000-tanhs-dispatch-mode": functools.partial(interception, torch.tanh, Passing),
    "1000-views-dispatch-mode": functools.partial(interception, torch.t, Passing),
}
OVERHEAD = ("1000-tanhs", "gpt2-decoding", "llama-decoding", "narrow-decoding")


def turn(call: Call) -> float:
    """The median seconds of a call, after one that warms up."""
    call()
    times: list[float] = []
    while sum(times) < SECONDS_A_TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(name: str, race: Race, rounds: int) -> dict[str, Any]:
    """Prints its line, and returns its result."""
    peers, ours = [], []
    for _ in range(rounds):
        peers.append(turn(race.peer))
        with race.within():
            ours.append(turn(race.ours or race.peer))
    ratios = [peer / own for peer, own in zip(peers, ours, strict=True)]
    low, ratio, high = statistics.quantiles(ratios, method="inclusive")
    is_met = ratio >= (race.target or 0)
    verdict = f"{race.target:.2f} {'met' if is_met else 'MISSED'}" if race.target else ""
    times = "".join(f"{1e3 * statistics.median(side):10.2f}" for side in (peers, ours))
    print(f"{name:26}{times}{ratio:7.2f}  {low:.2f}-{high:.2f}  {verdict}", flush=True)
    return {"work": name, "ratio": ratio, "target": race.target, "met": is_met}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--json", type=Path, help="also write the ratios to this file")
    options = parser.parse_args()
    asked = (OVERHEAD if name == "overhead" else (name,) for name in options.works or WORKS)
    names = [name for group in asked for name in group]
    if options.rounds < 2 or not {*names} <= WORKS.keys():
        parser.error(f"it needs two rounds or more, and works among {', '.join(WORKS)}")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore", FutureWarning)
    warnings.simplefilter("ignore", samebits.torch.BuiltWithoutModeWarning)
    print(f"{'work':26}{'peer, ms':>10}{'ours, ms':>10}{'ratio':>7}  quartiles  target")
    results = [run(name, WORKS[name](options.dtype), options.rounds) for name in names]
    if options.json:
        options.json.write_text(json.dumps({"threads": options.threads, "results": results}))
    return 0 if all(result["met"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
