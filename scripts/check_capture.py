#!/usr/bin/env python3
"""Checks on a GPU that real programs go from `flipper capture` to verdicts, with no file edited.

Each program of experiments/capture runs by itself, is captured, and is tested with `flipper run`. Its
printed result must be the same both times. Then a slowdown and a lost store are planted in a few of
its launches, and each must be found. The programs need nvcc, PyTorch, transformers, CuPy and JAX.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent.parent / "experiments/capture"
NAMES = ["plain", "with_cupy", "with_jax", "graph", "compiled", "llama"]
# The plain program's two launches that wait must be refused, the second by this deadline.
FLAGS = {"plain": ["--timeout", "500ms"]}
REFUSED = {"plain": 2}
LLAMA = {"slower": 1.5, "mib": 300e6 / 2**20, "exact": 104, "seconds": 300.0}
PLANTED_LAUNCHES = 4
PLANTS = """
[measure]
margin = { percent = 5 }

[[mutation]]
name = "slower"
select = { opcode = ["FFMA", "FMUL", "SHF", "IADD3", "LOP3", "IMAD", "ISETP", "MOV"] }
set = { stall = 11 }

[[mutation]]
name = "lost store"
select = { opcode = "STG" }
flip = [15]
"""


def timed(command: list[str]) -> tuple["subprocess.CompletedProcess[str]", float]:
    start = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done, time.monotonic() - start


def result(done: "subprocess.CompletedProcess[str]") -> Any:
    printed = json.loads(done.stdout)
    if "error" in printed:
        sys.exit(f"{done.stderr[-2000:]}\n{printed['error']['message']}")
    return printed


def command_of(name: str, out: Path) -> list[str]:
    if name != "plain":
        return [sys.executable, str(PROGRAMS / f"{name}.py")]
    program = out / "plain-program"
    nvcc = ["nvcc", "-arch=native", str(PROGRAMS / "plain.cu"), "-o", str(program)]
    subprocess.run(nvcc, check=True)
    return [str(program)]


def capture(flipper: str, name: str, out: Path) -> bool:
    command, folder = command_of(name, out), out / name
    alone, own_seconds = timed(command)
    flags = ["--json", "--out", str(folder), *FLAGS.get(name, [])]
    done, seconds = timed([flipper, "capture", *flags, "--", *command])
    kernels = result(done)["kernels"]
    replays = Counter(it["replay"] for it in kernels)
    mib = sum(it.stat().st_size for it in folder.rglob("*")) / 2**20
    is_same = alone.returncode == 0 and alone.stdout in done.stderr
    print(
        f"{name}: {own_seconds:.1f} s alone, {seconds:.1f} s captured, {mib:.0f} MiB,",
        f"{'the same' if is_same else 'ANOTHER'} result; {dict(replays)};",
        f"writes {dict(Counter(it['writes'] for it in kernels))}",
    )
    for it in kernels:
        if it["reason"]:
            print(f"  {it['replay']}: {it['name']}: {it['reason']}")
    passed = is_same and replays["exact"] > 0
    if name in REFUSED:
        passed &= replays == {"refused": REFUSED[name], "exact": replays["exact"]}
    if name == "llama":
        passed &= seconds <= LLAMA["slower"] * own_seconds and mib < LLAMA["mib"]
        passed &= replays["exact"] >= LLAMA["exact"]
    return passed


def run(flipper: str, name: str, out: Path) -> bool:
    bundle = out / f"{name}-run"
    done, seconds = timed(
        [flipper, "run", "--json", str(out / name), "--out", str(bundle)]
    )
    results = result(done)
    verdicts = Counter(it["verdict"] for it in results["mutants"])
    evidence = [it["evidence"] for it in results["mutants"] if it["evidence"]]
    lacks = Counter(kind for it in evidence for kind in it if not it[kind]["holds"])
    print(
        f"{name}: run in {seconds:.1f} s, exit {results['exit']}; {dict(verdicts)}; not shown {dict(lacks)}"
    )
    print(*(f"  {it}" for it in results["notes"] if "barriers in" in it), sep="\n")
    for it in results["experiments"]:
        if it["void"]:
            print(f"  void: {it['name']}: {it['void']}")
    return bool(results["exit"] == 0 and verdicts and seconds < LLAMA["seconds"])


def write_plants(flipper: str, file: Path, launch: str) -> None:
    """Only a longer stall is safe, so a dry run first shows where 11 cycles are that."""
    text = f'[kernel]\nlaunch = "{launch}"\n{PLANTS}'
    file.write_text(text)
    dry_run = [flipper, "run", "--json", "--dry-run", "--backend", "model", str(file)]
    sites = result(timed(dry_run)[0])["mutants"][0]["sites"]
    longer = [it["offset"] for it in sites if it["changes"] == ["stall"]]
    file.write_text(re.sub(r"opcode = \[.*\]", f"at = {longer}", text))


def plant(flipper: str, name: str, out: Path) -> bool:
    """Plants in the launches with most time whose stores the model could follow."""
    kernels = json.loads((out / name / "capture.json").read_text())["kernels"]
    usable = [
        it for it in kernels if (it["replay"], it["writes"]) == ("exact", "marked")
    ]
    files = []
    for it in usable[:PLANTED_LAUNCHES]:
        files.append(out / f"{name}-{it['id']}.toml")
        launch = f"{name}/launches/{it['id']}.json"
        write_plants(flipper, files[-1], launch)
    flags = ["--json", "--out", str(out / f"{name}-planted")]
    mutants = result(timed([flipper, "run", *flags, *map(str, files)])[0])["mutants"]
    for it in mutants:
        print(
            f"  {it['mutation']}: {it['verdict']} {it['channels']}: {it['reason'][:100]}"
        )
    return all(it["verdict"] == "effect" for it in mutants)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flipper", help="the binary")
    parser.add_argument("out", type=Path, help="a folder for the captures and bundles")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    steps = ["capture", "run", "plant"]
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    passed = True
    for name in args.only:
        if "capture" in args.steps:
            passed &= capture(args.flipper, name, args.out)
        if "run" in args.steps:
            passed &= run(args.flipper, name, args.out)
        if "plant" in args.steps and name == "llama":
            passed &= plant(args.flipper, name, args.out)
        sys.stdout.flush()
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
