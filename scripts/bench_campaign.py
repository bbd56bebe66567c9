#!/usr/bin/env python3
"""Times flipper's campaigns beside a bare driver loop and other builds of flipper, on one GPU.

The kernel is the reference two_way for sm_90. Every mutant is different, and safe: it only
lengthens stalls. Every time is that of a whole command: with the start of CUDA, and for flipper
with the plan, the bundle and the report. It needs a C compiler.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
REFERENCE = SCRIPTS.parent / "experiments" / "reference"
CUBIN = REFERENCE / "sm_90.cubin"
# The timed instructions outside two_way's loops whose stall can grow by 1.
SITES = [*range(0x70, 0x140, 16), *range(0x1C0, 0x220, 16), *range(0x290, 0x2F0, 16)]
# The instruction at 0x290, whose stall the bare loop lengthens.
WORD = bytes.fromhex("000fe200078e00ff0000000400087824")[::-1]
# Screening is short, so the programs take turns at it and each keeps its best.
SCREENING_ROUNDS = 5


@dataclass
class Rates:
    """Mutants a second."""

    screened: float = 0
    judged: float = 0


@dataclass(frozen=True)
class Measured:
    bare_loop: float
    programs: list[Rates]


def seconds(*command: object) -> float:
    start = time.monotonic()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def flipper_rate(program: Path, folder: Path, mutants: int, *flags: str) -> float:
    head = (REFERENCE / "two_way.toml").read_text().split("[[mutation]]")[0]
    mutations = (
        f"[[mutation]]\nname = 'stalls'\nselect.at = {list(at)}\nadd.stall = 1\n"
        for at in itertools.islice(itertools.combinations(SITES, 4), mutants)
    )
    file, out = folder / f"{mutants}.toml", tempfile.mkdtemp(dir=folder)
    head = head.replace('"{arch}.cubin"', json.dumps(str(CUBIN)))
    file.write_text(head + "".join(mutations))
    return mutants / seconds(
        program, "run", file, "--backend", "gpu", "--out", out, *flags
    )


def bare_rate(folder: Path, mutants: int) -> float:
    loop, compiler = folder / "bare_loop", os.environ.get("CC", "cc")
    seconds(compiler, "-std=gnu17", "-O2", "-o", loop, SCRIPTS / "bare_loop.c", "-ldl")
    return mutants / seconds(loop, CUBIN, CUBIN.read_bytes().index(WORD), mutants, 1)


def measure(programs: list[Path], folder: Path, screened: int, judged: int) -> Measured:
    measured = Measured(bare_rate(folder, screened), [Rates() for _ in programs])
    for _ in range(SCREENING_ROUNDS):
        for program, rates in zip(programs, measured.programs, strict=True):
            rate = flipper_rate(program, folder, screened, "--screen")
            rates.screened = max(rates.screened, rate)
    for program, rates in zip(programs, measured.programs, strict=True):
        rates.judged = flipper_rate(program, folder, judged)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--flipper", type=Path, default=Path("flipper"), help="a release build")
    option("--peer", type=Path, action="append", default=[], help="another build")
    option("--screened", type=int, default=10_000, help="mutants to screen")
    option("--judged", type=int, default=1000, help="mutants for full verdicts")
    options = parser.parse_args()
    programs = [options.flipper, *options.peer]
    with tempfile.TemporaryDirectory() as folder:
        measured = measure(programs, Path(folder), options.screened, options.judged)
    print(f"The bare loop launches {measured.bare_loop:.0f} mutants a second.")
    for program, rates in zip(programs, measured.programs, strict=True):
        print(
            f"{program} screens {rates.screened:.0f} a second,"
            f" and gives {rates.judged:.1f} full verdicts."
        )


if __name__ == "__main__":
    main()
