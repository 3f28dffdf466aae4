"""The plain data that passes between the command line, the measuring process and the report."""

from dataclasses import dataclass
from pathlib import Path

FULL_ROUNDS = 11
OURS = "level 3"
OURS_LEVEL_0 = "level 0"
PEERS = ("openblas", "onednn", "mkl", "tblis", "memcpy", "torch", "numpy")


class BenchmarkError(Exception):
    """A failure that the user is told about without a traceback."""


@dataclass(frozen=True)
class Contraction:
    spec: str
    extents: dict[str, int]


@dataclass(frozen=True)
class Permutation:
    shape: tuple[int, ...]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Settings:
    library: Path
    conda: Path
    loops: Path
    threads: int
    rounds: int
    isa: str | None
    peers: list[str]
    matches: list[str]
    contractions: list[Contraction]
    permutations: list[Permutation]


@dataclass(frozen=True)
class Target:
    """Bounds on the ratio of our speed to the fastest peer's, over a group of cases."""

    group: str
    mean: float = 0.0
    floor: float = 0.0
    judged: bool = True  # False when the peers that ran only stand in for the target's own


@dataclass(frozen=True)
class Result:
    name: str
    target: Target
    threads: int
    unit: str
    work: float  # flops or bytes in one call, to match the unit
    ours: dict[str, list[float]]  # seconds a call, one for each round, as in the next two
    peers: dict[str, list[float]]
    ceilings: dict[str, list[float]]
    kernel: str
    workspace_per_thread: float
    wrong: list[str]  # the contenders whose values disagree with NumPy's
