#!/usr/bin/env python3
""".ci/hazards.py FATBIN...: fails if machine code touches a register that a wgmma is using.

The simulator runs a kernel's source, so it cannot see what ptxas does with the registers, and
before CUDA 13.3 ptxas could reuse those of a wgmma in flight. This follows every path through
each kernel. It needs cuobjdump and nvdisasm on PATH.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

KERNEL = re.compile(r"^\.text\.(\w+):$", re.MULTILINE)
LABEL = re.compile(r"(\S+):$")
INSTRUCTION = re.compile(r"\s+/\*(\w+)\*/\s+(@\S+ )?([\w.]+) *(.*?) *;")
REGISTER = re.compile(r"\bR(\d+)(\.64)?")
WAIT = "WARPGROUP.DEPBAR"
# These name a register first, but only read it.
WITHOUT_RESULT = ("BAR", "RET", "WARPSYNC", "NANOSLEEP")


class Instruction(NamedTuple):
    address: str
    is_conditional: bool
    opcode: str
    operands: list[str]


class Wgmma(NamedTuple):
    sums: range
    left: range  # which is empty if that factor is in shared memory
    age: int  # how many groups have been committed since it started, its own included


class State(NamedTuple):
    at: int
    in_flight: frozenset[Wgmma]


def parse(text: str) -> tuple[list[Instruction], dict[str, int]]:
    code: list[Instruction] = []
    labels = {}
    for line in text.splitlines():
        if found := INSTRUCTION.match(line):
            code.append(Instruction(found[1], bool(found[2]), found[3], found[4].split(", ")))
        elif found := LABEL.match(line):
            labels[found[1]] = len(code)
    return code, labels


def registers(operand: str, count: int = 1) -> range:
    found = REGISTER.search(operand)
    return range(int(found[1]), int(found[1]) + (2 if found[2] else count)) if found else range(0)


def data_registers(opcode: str) -> int:
    """How many adjacent registers the result, or the data of a store, takes."""
    parts = opcode.split(".")
    if parts[0] in ("LDSM", "STSM"):
        return int(parts[-1]) if parts[-1].isdigit() else 1
    is_pair = parts[0] in ("CS2R", "DMUL", "DADD", "DFMA") or {"64", "WIDE"} & set(parts)
    return 4 if "128" in parts else 2 if is_pair else 1


def written_and_named(instruction: Instruction) -> tuple[set[int], set[int]]:
    values = [each for each in instruction.operands if not re.fullmatch(r"!?U?P\w", each)]
    width = data_registers(instruction.opcode)
    is_store = instruction.opcode.startswith("ST")
    has_result = values and "[" not in values[0]
    written = set()
    if has_result and not instruction.opcode.startswith(WITHOUT_RESULT):
        written = set(registers(values[0], width))
    named = [registers(each, width if is_store and "[" not in each else 1) for each in values]
    return written, written.union(*named)


def start(instruction: Instruction) -> Wgmma:
    columns = int(instruction.opcode.split("x")[1])
    sums, left = instruction.operands[:2]
    return Wgmma(registers(sums, columns // 2), registers(left, 4), age=0)


def conflicts(instruction: Instruction, pending: Wgmma) -> bool:
    if instruction.opcode.startswith("HGMMA"):
        # The hardware keeps in order only those with the same sums.
        new = start(instruction)
        written = set() if new.sums == pending.sums else set(new.sums)
        named = written.union(new.left)
    else:
        written, named = written_and_named(instruction)
    return not (written.isdisjoint(pending.left) and named.isdisjoint(pending.sums))


def after(instruction: Instruction, in_flight: frozenset[Wgmma]) -> frozenset[Wgmma]:
    oldest = 8  # which no wait lets pass, so a loop without a wait has few states
    if instruction.opcode.startswith("HGMMA"):
        in_flight |= {start(instruction)}
        if instruction.operands[-1] == "gsb0":
            return frozenset(each._replace(age=min(each.age + 1, oldest)) for each in in_flight)
    elif instruction.opcode.startswith(WAIT):
        allowed = int(instruction.operands[1], 16)
        return frozenset(each for each in in_flight if each.age <= allowed)
    return in_flight


def successors(instruction: Instruction, at: int, labels: dict[str, int]) -> Iterator[int]:
    """A call goes both into its routine and past it, so a return leads nowhere."""
    name = instruction.opcode.split(".")[0]
    if name in ("BRA", "CALL"):
        yield labels[instruction.operands[-1].strip("`()")]
    always_jumps = instruction.opcode == "BRA" and len(instruction.operands) == 1
    if instruction.is_conditional or not (always_jumps or name in ("EXIT", "RET")):
        yield at + 1


def find_faults(text: str) -> Iterator[str]:
    code, labels = parse(text)
    seen, due = set(), [State(0, frozenset())]
    while due:
        state = due.pop()
        if state in seen:
            continue
        seen.add(state)
        instruction = code[state.at]
        place = f"{instruction.opcode} at {instruction.address}"
        if instruction.opcode.startswith("BRX"):
            yield f"{place} jumps where this check cannot follow"
        if any(conflicts(instruction, each) for each in state.in_flight):
            yield f"{place} touches the registers of a wgmma in flight"
        in_flight = after(instruction, state.in_flight)
        due += [State(at, in_flight) for at in successors(instruction, state.at, labels)]


def check_kernel(text: str) -> set[str]:
    """A kernel without its waits must fail, or else the listing has not been understood."""
    if not any(find_faults(text.replace(WAIT, "NOP"))):
        return {"it passes even without its waits, so this check cannot read it"}
    return set(find_faults(text))


def disassemble(fatbin: Path) -> Iterator[tuple[str, str]]:
    """The name and the listing of each kernel."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_output(["cuobjdump", "-xelf", "all", fatbin.resolve()], cwd=folder)
        for cubin in Path(folder).iterdir():
            _, *parts = KERNEL.split(subprocess.check_output(["nvdisasm", "-c", cubin], text=True))
            yield from zip(parts[::2], parts[1::2], strict=True)


def main() -> int:
    faults = {
        kernel: check_kernel(text)
        for fatbin in sys.argv[1:]
        for kernel, text in disassemble(Path(fatbin))
        if "HGMMA" in text
    }
    for kernel, found in faults.items():
        for fault in sorted(found):
            print(f"{kernel}: {fault}")
    failures = sum(map(bool, faults.values()))
    print(f"{len(faults)} kernels with wgmma were checked, and {failures} failed")
    return 1 if failures or not faults else 0


if __name__ == "__main__":
    sys.exit(main())
