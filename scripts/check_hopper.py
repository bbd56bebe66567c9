#!/usr/bin/env python3
"""Holds `flipper run` on a Hopper GPU against figures that were measured without flipper.

It runs the three experiments of experiments/reference/ with each seed, and the built-in one once.
A false null is a `no-effect` where the figures show an effect; a false effect is the reverse, or an
original that differs from itself.
"""

import argparse
import array
import json
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REFERENCE = Path(__file__).resolve().parent.parent / "experiments" / "reference"
FULL = [0xFFFFFFFF]


@dataclass(frozen=True)
class Figures:
    """What an H100 80GB HBM3 with driver 580.178.04 gave under a plain driver script."""

    out_crc: int
    cycles: float
    masks: list[int]
    inner_masks: list[int]


TWO_WAY = Figures(0xE6A6454C, 17579.5, FULL, [])
NESTED = Figures(0xFC09F11D, 23424.5, FULL, [0xA2A22A2A])
PARTIAL = Figures(0x08173A2B, 6349.5, FULL, [0xAAAAAAAA])
QUARTERS = [0x02020202, 0x08080808, 0x20202020, 0x80808080]
EXPECTED: dict[str, tuple[Figures, dict[str, Figures]]] = {
    "two_way": (
        TWO_WAY,
        {
            "bit 73": TWO_WAY,
            "stall in loop": Figures(TWO_WAY.out_crc, 17780, FULL, []),
            "stall once": Figures(TWO_WAY.out_crc, 17580.5, FULL, []),
            "uniform back edge": TWO_WAY,
            "divergent branch": Figures(0xF67A936A, 11699.5, FULL, []),
        },
    ),
    "nested_break": (
        NESTED,
        {
            "bit 72": NESTED,
            "inner join off": Figures(
                NESTED.out_crc, 29037, FULL, [0x22222222, 0x80800808]
            ),
        },
    ),
    "partial_sync": (
        PARTIAL,
        {
            "sync off": Figures(PARTIAL.out_crc, 6317.5, FULL, PARTIAL.inner_masks),
            "join and sync off": Figures(PARTIAL.out_crc, 6432.5, FULL, QUARTERS),
        },
    ),
}


def words(path: Path) -> "array.array[int]":
    file = path.read_bytes()
    return array.array("I", file[10 + int.from_bytes(file[8:10], "little") :])


def buffers_agree(folder: Path, figures: Figures) -> bool:
    masks = words(folder / "mask.npy")
    return (
        zlib.crc32(words(folder / "out.npy").tobytes()) == figures.out_crc
        and sorted(set(masks[:32])) == figures.masks
        and sorted(set(masks[32:]) - {0}) == figures.inner_masks
    )


def run(
    flipper: str, experiment: str, seed: int, out: Path
) -> tuple[dict[str, Any], float]:
    command = [
        flipper,
        "run",
        experiment,
        "--json",
        "--backend",
        "gpu",
        "--arch",
        "sm_90",
    ]
    start = time.monotonic()
    done = subprocess.run(
        [*command, "--seed", str(seed), "--out", str(out)],
        capture_output=True,
        check=False,
    )
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout), time.monotonic() - start


def findings(name: str, results: dict[str, Any], bundle: Path) -> list[str]:
    """Everything in one run that the figures contradict, as `kind: detail`."""
    original, mutations = EXPECTED[name]
    experiment = results["experiments"][0]
    if experiment["void"]:
        kind = "false effect" if "against itself" in experiment["void"] else "void"
        return [f"{kind}: {experiment['void']}"]
    found = []
    if abs(experiment["time"] / original.cycles - 1) > 0.01:
        found.append(f"other figures: the original takes {experiment['time']} cycles")
    for mutant in results["mutants"]:
        if mutant["verdict"] == "skipped":
            continue
        figures, verdict = mutations[mutant["mutation"]], mutant["verdict"]
        detail = f"{mutant['mutation']}: {mutant['reason']}"
        kept = bundle / "mutants" / str(mutant["id"])
        if verdict != ("no-effect" if figures == original else "effect"):
            kind = {"no-effect": "false null", "effect": "false effect"}.get(
                verdict, verdict
            )
            found.append(f"{kind}: {detail}")
        elif abs(
            mutant["timing"]["estimate"] - (figures.cycles - original.cycles)
        ) > 1.5 or (
            not buffers_agree(kept if kept.exists() else bundle / "baseline", figures)
        ):
            found.append(f"other figures: {detail}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the bundles")
    parser.add_argument("--flipper", default="flipper", help="the program to check")
    parser.add_argument("--seeds", type=int, default=20, help="use seeds 1 to this")
    args = parser.parse_args()

    results, seconds = run(
        args.flipper, "builtin:barrier-class", 1, args.out / "barrier-class"
    )
    environment = results["environment"]
    print(
        f"{environment['device']['name']}, driver {environment['telemetry']['driver_release']}"
    )
    print(f"barrier-class: exit {results['exit']} in {seconds:.2f} s")
    failed = results["exit"] != 0
    runs: Counter[str] = Counter()
    for name in EXPECTED:
        times = []
        for seed in range(1, args.seeds + 1):
            bundle = args.out / f"{name}-{seed}"
            results, seconds = run(
                args.flipper, str(REFERENCE / f"{name}.toml"), seed, bundle
            )
            times.append(seconds)
            found = findings(name, results, bundle)
            runs.update({finding.split(":")[0] for finding in found} or {"agreeing"})
            for finding in found:
                print(f"  {name}, seed {seed}: {finding}")
        print(f"{name}: {min(times):.2f} to {max(times):.2f} s")
    print(f"Of {len(EXPECTED) * args.seeds} runs: {dict(runs)}")
    allowed = runs["false effect"] <= 0.05 * len(EXPECTED) * args.seeds
    sys.exit(
        int(failed or not allowed or not set(runs) <= {"agreeing", "false effect"})
    )


if __name__ == "__main__":
    main()
