"""Times Fourier transforms under the PyTorch mode, against stock PyTorch's and SciPy's.

Usage: fourier.py [--rounds N] [--threads N] [--dtype float64] [--cpu-time] [WORK...]

The three take turns in one process. A ratio is the peer's best time over ours, so above 1 ours is
faster. An error is the relative distance from SciPy's result in extended precision.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import samebits.torch
import scipy.fft
import torch

SECONDS_A_TURN = 0.02
# Each is a function of both torch.fft and scipy.fft, and the shape of its input.
WORK = {
    "whisper": ("rfft", (3000, 400)),
    "spectrogram": ("rfft", (512, 1024)),
    "vocoder": ("irfft", (512, 513)),
    "long-convolution": ("rfft", (64, 16_384)),
    "recording": ("rfft", (480_000,)),
    "neural-operator": ("rfft2", (20, 32, 64, 64)),
    "neural-operator-back": ("irfft2", (20, 32, 64, 33)),
    "image": ("fft2", (1024, 1024)),
    "rows": ("fft", (1024, 256)),
    "one-row": ("fft", (4096,)),
    "million": ("fft", (1 << 20,)),
    "prime-rows": ("fft", (256, 1009)),
    "long-prime": ("fft", (100_003,)),
}


def seconds_a_call(call: Callable[[], Any], clock: Callable[[], float]) -> float:
    call()
    start, calls = clock(), 0
    while (elapsed := clock() - start) < SECONDS_A_TURN:
        call()
        calls += 1
    return elapsed / calls


def compare(work: str, options: argparse.Namespace) -> str:
    name, shape = WORK[work]
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape), options.dtype)
    array = real if name.startswith("rfft") else real + 1j * imaginary
    in_torch = functools.partial(getattr(torch.fft, name), torch.from_numpy(array))
    in_scipy = functools.partial(getattr(scipy.fft, name), workers=options.threads)
    clock = time.process_time if options.cpu_time else time.perf_counter
    ours = stock = by_scipy = float("inf")
    for _ in range(options.rounds):
        stock = min(stock, seconds_a_call(in_torch, clock))
        by_scipy = min(by_scipy, seconds_a_call(lambda: in_scipy(array), clock))
        with samebits.torch.mode():
            ours, result = min(ours, seconds_a_call(in_torch, clock)), in_torch()
    true = in_scipy(array * np.ones(1, np.longdouble))
    our_error, stock_error = (
        float(np.linalg.norm(y.numpy() - true) / np.linalg.norm(true)) for y in (result, in_torch())
    )
    return (
        f"| {work} | {name} {list(shape)} | {ours * 1e6:.0f} | {stock / ours:.2f} | "
        f"{by_scipy / ours:.2f} | {our_error:.1e} | {stock_error:.1e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", metavar="WORK", help=", ".join(WORK))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    options = parser.parse_args()
    if unknown := set(options.work) - set(WORK):
        parser.error(f"no such work: {', '.join(sorted(unknown))}")
    torch.set_num_threads(options.threads)
    print("| work | transform | ours, µs | over stock | over SciPy | our error | stock's error |")
    print("|---" * 7 + "|")
    for work in options.work or WORK:
        print(compare(work, options), flush=True)


if __name__ == "__main__":
    main()
