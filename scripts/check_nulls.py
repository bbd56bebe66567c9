#!/usr/bin/env python3
"""Tries to get a false `no-effect` out of flipper, with seeded pairs of a kernel and a mutant.

Most pairs hide a real change across lanes, warps, blocks, launches, phases or memory spaces; the
rest change nothing. `make` needs nvcc and nvdisasm. `check` needs a Hopper GPU and NumPy: it gets
the truth from a driver loop of its own, and holds flipper's verdicts against it.

A `no-effect` is false if results differ on inputs of the file's kind, if a buffer or tolerance that
it does not name hides a difference, if the typical or mean time of an element or of the whole
kernel moved by clearly more than its bound, or if its sites never ran with the warp split. That
holds for the whole mutant, whichever sites the bound leaves out. An `effect` is unconfirmed if the
truth shows no such change of any size.

`check` exits 1 on a false null, and otherwise 3 if a pair was left unfinished.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

from nulls import check, folder, make, score, truth


def make_pairs(args: argparse.Namespace) -> int:
    args.folder.mkdir(parents=True)
    kernels = make.make(args.folder, args.flipper, args.seed)
    pairs = sum(len(kernel.mutants) for kernel in kernels)
    print(f"{pairs} pairs of {len(kernels)} kernels are in {args.folder}")
    return 0


def check_pairs(args: argparse.Namespace) -> int:
    deadline = time.monotonic() + args.seconds
    kernels = [it for it in folder.load(args.folder) if re.search(args.only, it.name)]
    if not kernels:
        raise ValueError(f"no kernel's name matches {args.only}")
    seed = [] if args.seed is None else ["--seed", str(args.seed)]
    with tempfile.TemporaryDirectory() as scratch:
        checker = check.Check(
            folder=args.folder,
            out=args.out or Path(scratch),
            flipper=[args.flipper, "run", *seed],
            effort=truth.TOKEN if args.token_truth else truth.FULL,
            deadline=deadline,
            device=check.device(args.folder),
        )
        for start in range(0, len(kernels), args.batch):
            checker.run(kernels[start : start + args.batch])

    wanted = sum(len(kernel.mutants) for kernel in kernels)
    print(
        f"{checker.device}: {len(checker.pairs)} of {wanted} pairs finished. The truth took"
        f" {checker.truth_seconds:.1f} s and flipper {checker.flipper_seconds:.1f} s.\n"
    )
    score.print_report(checker.pairs, args.every_pair)
    if checker.errors:
        print("\n## Errors\n", *(f"- {it}" for it in checker.errors), sep="\n")
    if any(pair.against_null() for pair in checker.pairs):
        return 1
    return 3 if len(checker.pairs) < wanted else 0


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(required=True)
    making = steps.add_parser("make", help="write the pairs to a new folder")
    checking = steps.add_parser("check", help="run the pairs of a folder")
    for step, function in [(making, make_pairs), (checking, check_pairs)]:
        step.set_defaults(function=function)
        step.add_argument("folder", type=Path)
        step.add_argument("--flipper", default="flipper", help="the program to check")
    making.add_argument("--seed", type=int, default=1, help="draws the pairs")
    option = checking.add_argument
    option("--only", default="", metavar="REGEX", help="only kernels with such names")
    option("--seconds", type=float, default=3600, help="then report what is finished")
    option("--batch", type=int, default=12, help="files for each `flipper run`")
    option("--seed", type=int, help="flipper's seed, in place of each file's")
    option("--out", type=Path, help="keep the bundles in this new folder")
    option("--every-pair", action="store_true", help="list true verdicts too")
    option(
        "--token-truth",
        action="store_true",
        help="use very few launches for the truth, to try this script on the stand-in driver",
    )
    args = parser.parse_args()
    try:
        sys.exit(args.function(args))
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
