#!/usr/bin/env python3
"""Checks on a GPU that an audit is quick, and that repeated audits of one driver show no drift.

It makes a baseline, then audits against it, each in a process of its own. It fails if an audit takes
30 s or more, if one of the later audits does not exit 0, or if the driver's compiler was not compared
or its code not launched.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

LIMIT_SECONDS = 30


def audit(flipper: str, out: Path, flags: list[str]) -> tuple[Any, float]:
    """One audit's result, and its wall time."""
    start = time.monotonic()
    command = [flipper, "audit", "--json", "--out", str(out), *flags]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if not done.stdout:
        sys.exit(f"{out}: flipper exited {done.returncode} with no result")
    return json.loads(done.stdout), time.monotonic() - start


def largest_movement(checks: list[Any], kind: str) -> float:
    """The most that a figure of this kind moved, as a share of its tolerance."""
    tests = [c["contrast"] for c in checks if c["kind"] == kind and "contrast" in c]
    shares = (abs(t["after"] - t["before"]) / t["tolerance"] for t in tests)
    return float(max(shares, default=0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flipper", help="the binary")
    parser.add_argument("out", type=Path, help="a folder for the bundles")
    parser.add_argument("--audits", type=int, default=10, help="after the baseline")
    args = parser.parse_args()

    baseline = args.out / "0"
    result, seconds = audit(args.flipper, baseline, [])
    environment = result["environments"][0]
    release = (environment["telemetry"] or {}).get("driver_release", "unknown")
    print(f"{environment['device']['name']}, driver {release}")
    print(f"baseline: {seconds:.1f} s, exit {result['exit']}", flush=True)
    passed = seconds < LIMIT_SECONDS and not any(m["error"] for m in result["compiled"])
    launched = result["launched"]
    print(f"{launched['agreed']} of {launched['programs']} generated programs agreed")
    passed &= launched["agreed"] == launched["programs"] > 0

    for number in range(1, args.audits + 1):
        out = args.out / str(number)
        result, seconds = audit(args.flipper, out, ["--baseline", str(baseline)])
        checks = result["comparison"]["checks"]
        print(
            f"audit {number}: {seconds:.1f} s, exit {result['exit']}.",
            result["comparison"]["summary"],
            f"Effects moved by at most {largest_movement(checks, 'effect'):.0%}",
            f"of their tolerance, costs by {largest_movement(checks, 'cost'):.0%}.",
            flush=True,
        )
        passed &= seconds < LIMIT_SECONDS and result["exit"] == 0
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
