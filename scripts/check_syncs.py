#!/usr/bin/env python3
"""Takes four kernels from `flipper init` to an answer for every sync, and times each.

It needs nvcc and Triton. It does what a user does: it runs `init`, fills in the lines marked GUESS,
and runs the file. It fails if a kernel takes 30 s or more, compiling included, if a run is void, or
if a sync has no source line or was not tried.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LIMIT_SECONDS = 30
SOURCES = Path(__file__).resolve().parent / "syncs"
OUTPUT = ', observe = "output"'


@dataclass
class Kernel:
    source: Path
    grid: str
    # What follows the type of each argument that `init` guessed at, in their order.
    arguments: list[str]
    more: str = ""


KERNELS = {
    "hash": Kernel(
        SOURCES.parent.parent / "docs/tutorial/hash.cu",
        "64",
        [
            f'len = 16384, fill = "zero"{OUTPUT}',
            f'len = 16384, fill = "zero"{OUTPUT}',
            "value = 16384",
            'len = 8192, fill = "random"',
            f'len = 1, fill = "zero"{OUTPUT}',
            "value = 8192",
        ],
        '[[compare]]\nbuffers = ["t.keys", "t.vals"]\nas = "set"\n',
    ),
    "attn": Kernel(
        SOURCES / "attn.cu",
        "16",
        [*['len = 65536, fill = "random"'] * 2, f"len = 1024{OUTPUT}", "value = 1024"],
    ),
    "matmul": Kernel(
        SOURCES / "matmul.py",
        "[16, 16, 1]",
        [*['len = 262144, fill = "random"'] * 2, f"len = 262144{OUTPUT}"]
        + ["value = 512"] * 2,
    ),
    "sort": Kernel(
        SOURCES / "cubsort.cu",
        "4096",
        ['len = 2097152, fill = "random"', f"len = 2097152{OUTPUT}", "value = 2097152"],
    ),
}


def filled_in(draft: str, kernel: Kernel) -> str:
    """The draft with the kernel's launch and data in place of the guesses."""
    rests = iter(kernel.arguments)
    guess = r'(type = "\w+", ).* \},  # GUESS.*'
    text = re.sub(guess, lambda found: f"{found[1]}{next(rests)} }},", draft)
    return re.sub(r"grid = .*", f"grid = {kernel.grid}", text) + kernel.more


def ask(name: str, args: argparse.Namespace) -> tuple[Any, float]:
    """One kernel's results, and the time from `init` to them."""
    kernel, folder = KERNELS[name], args.out.resolve() / name
    folder.mkdir(parents=True)
    source, experiment = kernel.source, folder / f"{name}.toml"
    if source.suffix == ".py":
        cache = {**os.environ, "TRITON_CACHE_DIR": str(folder / "triton")}
        subprocess.run([sys.executable, source, args.sm], env=cache, check=True)
        source = folder / "triton"

    def flipper(*words: str | Path) -> Any:
        cold = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
        command = [args.flipper, *words, "--json", "--arch", f"sm_{args.sm}"]
        done = subprocess.run(command, env=cold, stdout=subprocess.PIPE, check=False)
        answer = json.loads(done.stdout)
        if "error" in answer:
            sys.exit(f"{name}: {answer['error']['message']}")
        return answer

    start = time.monotonic()
    draft = flipper("init", source, "--syncs", "-o", experiment)["text"]
    experiment.write_text(filled_in(draft, kernel))
    bundle = folder / "bundle"
    results = flipper("run", experiment, "--backend", args.backend, "--out", bundle)
    return results, time.monotonic() - start


def line(mutant: Any) -> str:
    """Where the kernel's own source has the sync, or nothing."""
    frames = mutant["sites"][0].get("source", [])
    return f"{Path(frames[-1]['file']).name}:{frames[-1]['line']}" if frames else ""


def describe(mutant: Any) -> str:
    sync, cost = mutant["sync"], mutant["sync"]["cost"]
    place = f"{mutant['sites'][0]['offset']:#x}, {line(mutant)}"
    price = f", costs {cost['percent']:.1f}%" if cost and cost["shown"] else ""
    return (
        f"  {sync['kinds'][0]} at {place}: {sync['answer']} ({sync['shown_by']}){price}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flipper", help="the binary")
    parser.add_argument("out", type=Path, help="a folder for the files and bundles")
    parser.add_argument("--only", choices=KERNELS, action="append")
    parser.add_argument("--backend", choices=["gpu", "model"], default="gpu")
    parser.add_argument("--sm", default="90", help="the architecture's number")
    args = parser.parse_args()

    passed = True
    for name in args.only or KERNELS:
        results, seconds = ask(name, args)
        mutants = results["mutants"]
        answers = Counter(mutant["sync"]["answer"] for mutant in mutants)
        device = (results["environment"] or {}).get("device", {})
        print(f"{name}: {seconds:.1f} s on {device.get('name', 'the model')},", end=" ")
        print(f"exit {results['exit']}, {dict(answers)}")
        print(*map(describe, mutants), sep="\n", flush=True)
        passed &= seconds < LIMIT_SECONDS and results["exit"] == 0
        passed &= all(map(line, mutants)) and "not-tried" not in answers
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
