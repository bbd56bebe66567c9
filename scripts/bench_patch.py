#!/usr/bin/env python3
"""Time `flipper patch` on every sm_120 convergence barrier of a library, such as NCCL's.

Needs a release build of flipper. It runs on two cores, and checks with `flipper diff` that the copy
holds every change. Exits 3 if the patch takes 20 s or more, or prints more than a screen.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT_SECONDS = 20
SCREEN_LINES = 50
EDIT = ["--arch", "sm_120", "--select", "family=barrier", "--set", "class=plain"]


def lines_of(*command: str | Path) -> list[str]:
    return subprocess.check_output(command, text=True).splitlines()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--flipper", type=Path, default=Path("target/release/flipper"))
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        start = time.perf_counter()
        summary = lines_of(args.flipper, "patch", args.library, *EDIT, "-o", copy)
        wall = time.perf_counter() - start
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        diff = lines_of(args.flipper, "diff", "--arch", "sm_120", args.library, copy)
    print(*summary, diff[-1], sep="\n")
    print(
        f"{wall:.1f} s wall, {usage.ru_utime + usage.ru_stime:.1f} s CPU, "
        f"{usage.ru_maxrss // 1024} MiB, {len(summary)} lines"
    )
    is_whole = summary[-1].startswith(f"Changed {diff[-1].split()[-1]} of")
    return (
        0 if is_whole and wall < LIMIT_SECONDS and len(summary) <= SCREEN_LINES else 3
    )


if __name__ == "__main__":
    sys.exit(main())
