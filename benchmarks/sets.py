"""The cases of each set: their data, their contenders and their targets."""

import importlib
import math
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy

import blas
from arrays import BF16, Array, empty, random, truncate_to_bf16
from loops import Loops
from model import Contraction, Permutation, Settings, Target
from ours import Entry, Samebits
from timing import Timer, looped

LARGEST_PACKED_M = 8
UNPACKED_FLOOR = 0.65
PRODUCT_TOLERANCE = 1e-4
# PyTorch's bf16 product falls back to a plain loop on some CPUs, which would take minutes.
SLOWEST_STAND_IN_SECONDS = 0.1


@dataclass(frozen=True)
class Case:
    target: Target
    ours: Entry
    peers: dict[str, Timer]
    out: Array
    expected: Array
    tolerance: float = 0.0
    flops: float = 0.0  # 0 for a case that is measured in bytes
    unchecked: tuple[str, ...] = ()  # peers that do not leave the expected values in `out`
    tiny: bool = False  # all overhead, so it is shown as a time and has no ceiling


# A case is built only once its name has been chosen, because its data is large.
Cases = Iterator[tuple[str, Callable[[], Case]]]


def times(extents: tuple[int, ...]) -> str:
    return "x".join(map(str, extents))


def commas(axes: tuple[int, ...]) -> str:
    return ",".join(map(str, axes))


class Sets:
    """A method for each set, by the set's name."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.loops = Loops(settings)
        self.ours = Samebits(settings, self.loops)

    @cached_property
    def torch(self) -> Any:
        module = importlib.import_module("torch")
        module.set_num_threads(self.settings.threads)
        return module

    @cached_property
    def bf16_has_peer(self) -> bool:
        if "onednn" not in self.settings.peers:
            return False
        a, out = empty([256, 256], BF16), empty([256, 256])
        if blas.OneDnn(self.settings.conda).has_tuned_matmul(a, a, out):
            return True
        print("  oneDNN has no tuned bf16 matmul on this CPU, so the target cannot be judged.")
        print("  Not the target's peers: openblas, mkl and onednn run in f32, torch in bf16.")
        return False

    def matmul(self) -> Cases:
        return self.products(Target("matmul", mean=0.95, floor=0.8), bf16=False)

    def bf16(self) -> Cases:
        return self.products(Target("bf16", mean=0.9), bf16=True)

    def products(self, target: Target, bf16: bool) -> Cases:
        """Names are MxKxN."""
        unpacked = Target(f"{target.group} unpacked", floor=UNPACKED_FLOOR)
        for size in (256, 1024, 2048):
            shape = (size, size, size)
            yield f"square {times(shape)}", partial(self.product, target, "matmul", shape, bf16)
        for k, n in ((576, 1536), (4096, 4096)):
            for m in (1, 8, 64, 512):
                name, shape = f"linear {m}x{k}x{n}", (m, k, n)
                build = partial(self.product, operator="linear", shape=shape, bf16=bf16)
                if m <= LARGEST_PACKED_M:
                    yield f"{name} packed", partial(build, target, packed=True)
                    yield f"{name} unpacked", partial(build, unpacked)
                else:
                    yield name, partial(build, target)

    def product(
        self,
        target: Target,
        operator: str,
        shape: tuple[int, int, int],
        bf16: bool,
        packed: bool = False,
    ) -> Case:
        m, k, n = shape

        def k_by_n(weight: Array) -> Array:
            return weight.T if operator == "linear" else weight

        x, weight = random([m, k], 1), random([n, k] if operator == "linear" else [k, n], 2)
        a, b = (truncate_to_bf16(x), truncate_to_bf16(weight)) if bf16 else (x, weight)
        out = empty([m, n])
        if not bf16 or self.bf16_has_peer:
            peers = blas.timers(self.settings, a, k_by_n(b), out, packed)
        else:
            target = replace(target, judged=False)
            peers = blas.timers(self.settings, x, k_by_n(weight), out, packed)
            peers |= self.torch_bf16(a, k_by_n(b))
        ours = self.ours.planned(operator, a, self.ours.pack(b) if packed else b, out)
        expected = x @ k_by_n(weight)
        flops = 2.0 * m * k * n
        return Case(target, ours, peers, out, expected, PRODUCT_TOLERANCE, flops, ("torch",))

    def torch_bf16(self, a: Array, b: Array) -> dict[str, Timer]:
        if "torch" not in self.settings.peers:
            return {}

        def timer(left: Array, right: Array) -> Timer:
            arrays = (left, right, empty([left.shape[0], right.shape[1]], BF16))
            x, y, out = (self.torch.from_numpy(each).view(self.torch.bfloat16) for each in arrays)
            return looped(partial(self.torch.mm, x, y, out=out))

        rows, columns = a[:16], b[:, :256]
        probe = timer(rows, columns)
        scale = a.size / rows.size * b.size / columns.size
        too_slow = min(probe(1) for _ in range(3)) * scale > SLOWEST_STAND_IN_SECONDS
        return {} if too_slow else {"torch": timer(a, b)}

    def contraction(self) -> Cases:
        def build(case: Contraction) -> Case:
            terms = case.spec.replace("->", ",").split(",")
            shapes = [[case.extents[label] for label in term] for term in terms]
            a, b, out = random(shapes[0], 1), random(shapes[1], 2), empty(shapes[2])
            peers = {}
            if "tblis" in self.settings.peers:
                tblis = importlib.import_module("pytblis")
                tblis.set_num_threads(self.settings.threads)
                peers["tblis"] = looped(partial(tblis.mult, a, b, out, *terms))
            ours = self.ours.planned("einsum", a, b, out, spec=case.spec)
            expected = numpy.asarray(numpy.einsum(case.spec, a, b, optimize=True), order="C")
            flops = 2.0 * math.prod(case.extents.values())
            target = Target("contraction", mean=1.0)
            return Case(target, ours, peers, out, expected, PRODUCT_TOLERANCE, flops)

        for case in self.settings.contractions:
            yield case.spec, partial(build, case)

    def permutation(self) -> Cases:
        def build(case: Permutation) -> Case:
            x = random(case.shape, 1)
            expected = x.transpose(case.axes).copy()
            out = empty(expected.shape)
            peers = {"memcpy": self.loops.copy(x, out)} if "memcpy" in self.settings.peers else {}
            ours = self.ours.planned("permute", x, out, axes=commas(case.axes))
            target = Target("permutation", mean=0.6)
            return Case(target, ours, peers, out, expected, unchecked=("memcpy",))

        for case in self.settings.permutations:
            yield f"{times(case.shape)} {commas(case.axes)}", partial(build, case)

    def sum(self) -> Cases:
        def build(shape: tuple[int, int], axes: tuple[int, ...]) -> Case:
            x = random(shape, 1)
            expected = numpy.asarray(x.sum(axes, numpy.float64))
            out = empty(expected.shape)
            peers = {}
            if "torch" in self.settings.peers:
                source, result = map(self.torch.from_numpy, (x, out))
                peers["torch"] = looped(partial(self.torch.sum, source, axes, out=result))
            ours = self.ours.planned("sum", x, out, axis=commas(axes))
            return Case(Target("sum", mean=0.9), ours, peers, out, expected, tolerance=1e-3)

        for shape in ((4096, 4096), (2048, 768)):
            for name, axes in (("whole", (0, 1)), ("rows", (1,)), ("columns", (0,))):
                yield f"{name} {times(shape)}", partial(build, shape, axes)

    def add(self) -> Cases:
        def build(shape: tuple[int, ...], other_shape: tuple[int, ...]) -> Case:
            a, b, out = random(shape, 1), random(other_shape, 2), empty(shape)
            peers = {}
            if "torch" in self.settings.peers:
                left, right, result = map(self.torch.from_numpy, (a, b, out))
                peers["torch"] = looped(partial(self.torch.add, left, right, out=result))
            ours = self.ours.planned("add", a, b, out)
            return Case(Target("add", mean=0.9), ours, peers, out, a + b)

        for shape in ((4096, 4096), (2048, 768)):
            yield f"plain {times(shape)}", partial(build, shape, shape)
            yield f"bias {times(shape)}", partial(build, shape, shape[1:])

    def tiny(self) -> Cases:
        def build(planned: bool) -> Case:
            a, b, out = random([8], 1), random([8], 2), empty([8])
            peers: dict[str, Timer] = {}
            if "numpy" in self.settings.peers:
                # timeit compiles the statement into its loop, so no wrapper adds to NumPy's time.
                names = {"add": numpy.add, "a": a, "b": b, "out": out}
                peers["numpy"] = timeit.Timer("add(a, b, out=out)", globals=names).timeit
            if planned:
                target = Target("tiny planned (0.15 x the time)", mean=1 / 0.15)
                ours = self.ours.planned("add", a, b, out, from_c=True)
            else:
                target = Target("tiny cached (0.4 x the time)", mean=1 / 0.4)
                ours = self.ours.cached_add(a, b, out)
            return Case(target, ours, peers, out, a + b, tiny=True)

        yield "cached sb_add 8", partial(build, planned=False)
        yield "planned sb_run 8", partial(build, planned=True)
