#!/usr/bin/env python3
"""Measure the most memory that a run on the CPU model takes, against the size of its buffers.

Needs no GPU. Each run has one output and one mutant that changes it. Exits 3 if a run takes three
times its buffers or more.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CUBIN = (
    Path(__file__).resolve().parent.parent
    / "crates/flipper/tests/fixtures/sizes/kernels.cubin"
)
LIMIT = 3
PAGE_WORDS = 1024
# One page in how many is written, and what the output starts as.
CASES = [
    (1, "fill = [7]"),
    (3, "fill = [7]"),
    (100, "fill = [7]"),
    (1, 'file = "start.bin"'),
]
# The kernel writes one word in every `n`, but for the few blocks that exit at 0x70.
EXPERIMENT = """
[kernel]
cubin = "{cubin}"
name = "scatter"
grid = {grid}
block = 1
args = [
  {{ name = "out", type = "u32", len = {words}, {start}, observe = "output" }},
  {{ name = "odd", type = "u32", value = 1 }},
  {{ name = "n", type = "u32", value = {stride} }},
]

[[mutation]]
name = "no early exit"
select = {{ at = [0x70] }}
set = {{ guard = "!PT" }}
"""


def peak_bytes(flipper: Path, words: int, stride: int, start: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "exp.toml")
        with Path(folder, "start.bin").open("wb") as data:
            data.truncate(4 * words)
        sizes = {"grid": words // stride, "words": words, "stride": stride}
        file.write_text(EXPERIMENT.format(cubin=CUBIN, start=start, **sizes))
        command: list[str | Path] = [
            flipper,
            "run",
            file,
            "--backend",
            "model",
            "--arch",
            "sm_90",
        ]
        command += ["--out", Path(folder, "bundle")]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{flipper} failed")
    return usage.ru_maxrss * 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200, help="the output's size")
    parser.add_argument("--flipper", type=Path, default=Path("target/release/flipper"))
    args = parser.parse_args()
    size = args.megabytes * 10**6
    ratios = []
    for pages, start in CASES:
        peak = peak_bytes(args.flipper, size // 4, pages * PAGE_WORDS, start)
        ratios.append(peak / size)
        figures = f"{peak / 10**6:.0f} MB, {ratios[-1]:.2f} times the buffer"
        print(f"{start}, one page in {pages} written: {figures}")
    return 0 if max(ratios) < LIMIT else 3


if __name__ == "__main__":
    sys.exit(main())
