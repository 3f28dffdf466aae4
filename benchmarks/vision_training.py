"""Times a training step of image models under the PyTorch mode against stock eager PyTorch.

Usage: vision_training.py [--rounds N] [--threads N...] [--batch N] [--channels-last] [MODEL...]

A step is the forward pass, the backward pass and SGD with momentum, on random images of 224 by 224
in f32. The two sides alternate in one process, on one copy of the weights. It needs samebits, torch
and torchvision, downloads nothing, and exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable

import samebits.torch
import torch
import torchvision

# Stock PyTorch's time over ours. Any of torchvision's classifiers can be named too.
TARGETS = {"resnet50": 1.0}
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def training_step(name: str, batch: int, channels_last: bool) -> Callable[[], None]:
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = torchvision.models.get_model(name).to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=1e-4)
    images = torch.randn(batch, 3, 224, 224).to(memory_format=layout)
    labels = torch.randint(1000, (batch,))

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def race(name: str, step: Callable[[], None], rounds: int, clock: Callable[[], float]) -> bool:
    """Prints its line, and returns whether it met its target. A first round only warms up."""

    def seconds() -> float:
        start = clock()
        step()
        return clock() - start

    pairs = []
    for _ in range(1 + rounds):
        peer = seconds()
        with samebits.torch.mode():
            pairs.append((peer, seconds()))
    ratios = [peer / ours for peer, ours in pairs[1:]]
    low, ratio, high = statistics.quantiles(ratios, method="inclusive")
    is_met = ratio >= TARGETS.get(name, 0)
    verdict = f"{TARGETS[name]:.2f} {'met' if is_met else 'MISSED'}" if name in TARGETS else ""
    times = "".join(f"{1e3 * statistics.median(s):10.0f}" for s in zip(*pairs[1:], strict=True))
    threads = torch.get_num_threads()
    print(f"{name:20}{threads:8}{times}{ratio:7.2f}  {low:.2f}-{high:.2f}  {verdict}", flush=True)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help="such as mobilenet_v2 or convnext_tiny"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("it needs two rounds or more")
    warnings.simplefilter("ignore", samebits.torch.BuiltWithoutModeWarning)
    print(
        f"{'model':20}{'threads':>8}{'peer, ms':>10}{'ours, ms':>10}{'ratio':>7}  quartiles  target"
    )
    met = []
    for name in options.models or TARGETS:
        step = training_step(name, options.batch, options.channels_last)
        for threads in options.threads:
            torch.set_num_threads(threads)
            met.append(race(name, step, options.rounds, CLOCKS[options.clock]))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
