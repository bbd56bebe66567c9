#!/usr/bin/env python3
"""Times flipper's campaigns beside a process for each mutant and a bare driver loop, on one GPU.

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
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
REFERENCE = SCRIPTS.parent / "experiments" / "reference"
# The timed instructions outside two_way's loops whose stall can grow by 1.
SITES = [
    0x70,
    0x80,
    0x90,
    0xA0,
    0xB0,
    0xC0,
    0xD0,
    0xE0,
    0xF0,
    0x100,
    0x110,
    0x120,
    0x130,
]
SITES += [
    0x1C0,
    0x1D0,
    0x1E0,
    0x1F0,
    0x200,
    0x210,
    0x290,
    0x2A0,
    0x2B0,
    0x2C0,
    0x2D0,
    0x2E0,
]
# The instruction at 0x290, whose stall the bare loop lengthens.
WORD = bytes.fromhex("000fe200078e00ff0000000400087824")[::-1]


def experiment(folder: Path, mutants: int) -> Path:
    head = (REFERENCE / "two_way.toml").read_text().split("[[mutation]]")[0]
    head = head.replace('"{arch}.cubin"', json.dumps(str(REFERENCE / "sm_90.cubin")))
    mutations = (
        f"[[mutation]]\nname = 'stalls'\nselect.at = {list(at)}\nadd.stall = 1\n"
        for at in itertools.islice(itertools.combinations(SITES, 4), mutants)
    )
    path = folder / f"{mutants}.toml"
    path.write_text(head + "".join(mutations))
    return path


def flipper(
    program: str, folder: Path, mutants: int, flags: list[str]
) -> tuple[float, int]:
    """Prints one run's figures, and gives its seconds and the number of its mutants' loads."""
    path, out = experiment(folder, mutants), Path(tempfile.mkdtemp(dir=folder))
    command = [program, "run", str(path), "--backend", "gpu", "--out", str(out), *flags]
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    # The kernel's own figure would be the larger of the supervisor's and the worker's.
    peak = 0
    while child.poll() is None:
        for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peak = int(line.split()[1])
        time.sleep(0.002)
    seconds = time.monotonic() - start
    if child.returncode:
        raise SystemExit(f"flipper exited {child.returncode}")
    with (out / "observations.jsonl").open() as lines:
        records = (json.loads(line) for line in lines)
        loads = sum(
            len(r["trial"]["loads"]) for r in records if r["record"] == "mutant"
        )
    what = "screening" if flags else "full verdicts"
    print(
        f"flipper, {what} of {mutants}: {mutants / seconds:.1f} a second, "
        f"{seconds / mutants * 1e3:.3f} ms each, supervisor {peak / 1024:.0f} MB"
    )
    return seconds, loads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flipper", default="flipper", help="a release build")
    parser.add_argument(
        "--screened", type=int, default=10_000, help="mutants to screen"
    )
    parser.add_argument(
        "--judged", type=int, default=1000, help="mutants for full verdicts"
    )
    parser.add_argument(
        "--long", type=int, help="then so many full verdicts, with no peer"
    )
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, cubin = Path(name), REFERENCE / "sm_90.cubin"
        peer = folder / "bare_loop"
        compiler = os.environ.get("CC", "cc")
        source = SCRIPTS / "bare_loop.c"
        subprocess.run(
            [compiler, "-std=gnu17", "-O2", "-o", peer, source, "-ldl"], check=True
        )

        def bare(loads: int, launches: int) -> float:
            numbers = [cubin.read_bytes().index(WORD), loads, launches]
            start = time.monotonic()
            subprocess.run([str(peer), str(cubin), *map(str, numbers)], check=True)
            return time.monotonic() - start

        process = 5 / sum(bare(1, 1) for _ in range(5))
        print(f"a process for each mutant: {process:.2f} a second")
        loop = args.screened / bare(args.screened, 1)
        print(f"bare loop, one launch: {loop:.0f} a second")

        flipper(args.flipper, folder, args.screened // 10, ["--screen"])
        seconds, _ = flipper(args.flipper, folder, args.screened, ["--screen"])
        rate = args.screened / seconds
        print(
            f"  {rate / process:.0f} times the processes, {rate / loop:.2f} of the bare loop"
        )

        seconds, loads = flipper(args.flipper, folder, args.judged, [])
        same = bare(loads, 16)
        print(f"bare loop, the same {loads} loads of 16 launches: {same:.2f} s")
        print(f"  flipper is {same / seconds:.2f} times as fast")
        if args.long:
            flipper(args.flipper, folder, args.long, [])


if __name__ == "__main__":
    main()
