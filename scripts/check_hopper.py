#!/usr/bin/env python3
"""Holds `flipper run` on a Hopper GPU against figures that were measured without flipper.

It runs the built-in experiment and the three of experiments/reference/ with each seed, and makes two
counts. One is of the runs that exit 0, which must be 98% for each file. The other is of the reference
runs that agree with the figures. A false null is a `no-effect` where the figures show an effect; a
false effect is the reverse, or an original that differs from itself.
"""

import argparse
import array
import json
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REFERENCE = Path(__file__).resolve().parent.parent / "experiments" / "reference"
FULL = [0xFFFFFFFF]
PERCENT_CLEAN = 98
# The experiments have a deadline for each launch. This one is for flipper itself.
RUN_SECONDS = 60

Json = dict[str, Any]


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
FILES = {
    "barrier-class": "builtin:barrier-class",
    **{name: str(REFERENCE / f"{name}.toml") for name in EXPECTED},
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


@dataclass(frozen=True)
class Part:
    """One file's share of a run."""

    experiment: Json
    mutants: list[Json]
    bundle: Path
    baseline: Path


def run(flipper: str, names: list[str], seed: int, bundle: Path) -> Json:
    """The results of one `flipper run`. Raises `OSError` if it gave none."""
    command = [flipper, "run", *(FILES[name] for name in names), "--json"]
    command += ["--backend", "gpu", "--arch", "sm_90"]
    command += ["--seed", str(seed), "--out", str(bundle)]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=RUN_SECONDS, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise OSError(error) from error
    results: Json = json.loads(done.stdout or "{}")
    if "mutants" not in results:
        raise OSError(f"exit {done.returncode}: {(done.stderr or done.stdout).strip()}")
    return {**results, "exit": done.returncode}


def parts(results: Json, bundle: Path) -> list[Part]:
    """Each file's first experiment, in order, and then those that `barrier-class` brings along."""
    several = len(results["experiments"]) > 1
    return [
        Part(
            experiment,
            [
                mutant
                for mutant in results["mutants"]
                if mutant["experiment"] == number and mutant["verdict"] != "skipped"
            ],
            bundle,
            bundle / "baseline" / (str(number) if several else ""),
        )
        for number, experiment in enumerate(results["experiments"])
    ]


def spoilers(part: Part) -> list[str]:
    """What in this file keeps a run from exiting 0."""
    if part.experiment["void"]:
        return [f"void: {part.experiment['void']}"]
    return [
        f"mutant {mutant['id']}, {mutant['mutation']}: {mutant['verdict']}: {mutant['reason']}"
        for mutant in part.mutants
        if mutant["expect"] and not mutant["met"]
    ]


def findings(name: str, part: Part) -> list[str]:
    """Everything in one run that the figures contradict, as `kind: detail`."""
    original, mutations = EXPECTED[name]
    experiment = part.experiment
    if experiment["void"]:
        kind = "false effect" if "against itself" in experiment["void"] else "void"
        return [f"{kind}: {experiment['void']}"]
    found = []
    if abs(experiment["time"] / original.cycles - 1) > 0.01:
        found.append(f"other figures: the original takes {experiment['time']} cycles")
    for mutant in part.mutants:
        figures, verdict = mutations[mutant["mutation"]], mutant["verdict"]
        detail = f"{mutant['mutation']}: {mutant['reason']}"
        kept = part.bundle / "mutants" / str(mutant["id"])
        shift = figures.cycles - original.cycles
        if verdict != ("no-effect" if figures == original else "effect"):
            wrong = {"no-effect": "false null", "effect": "false effect"}
            found.append(f"{wrong.get(verdict, verdict)}: {detail}")
        elif (
            not mutant["timing"]
            or abs(mutant["timing"]["estimate"] - shift) > 1.5
            or not buffers_agree(kept if kept.exists() else part.baseline, figures)
        ):
            found.append(f"other figures: {detail}")
    return found


@dataclass
class Tally:
    """The two counts over the seeds so far."""

    device: str = "No GPU was opened"
    # By file, and under "together" for whole runs of several.
    runs: Counter[str] = field(default_factory=Counter)
    clean: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, list[float]] = field(default_factory=dict)
    # The reference files' runs, by what the figures say of them.
    compared: Counter[str] = field(default_factory=Counter)
    # The seeds of each finding, since a card's own timing gives the same one in every run.
    disagreements: dict[str, list[int]] = field(default_factory=dict)
    spoiled: list[str] = field(default_factory=list)

    def add_run(self, flipper: str, names: list[str], seed: int, out: Path) -> None:
        title = names[0] if len(names) == 1 else "together"
        bundle = out / f"{title}-{seed}"
        self.runs.update({*names, title})
        start = time.monotonic()
        try:
            results = run(flipper, names, seed, bundle)
        except OSError as error:
            self.spoiled.append(f"{title}, seed {seed}: failed: {error}")
            self.compared["failed"] += len(set(names) & set(EXPECTED))
            return
        self.seconds.setdefault(title, []).append(time.monotonic() - start)
        environment = results["environment"]
        driver = (environment.get("telemetry") or {}).get("driver_release")
        self.device = f"{environment['device']['name']}, driver {driver}"

        shares = parts(results, bundle)
        by_name = dict(zip(names, shares[: len(names)], strict=True))
        spoiled = {name: spoilers(part) for name, part in by_name.items()}
        for part in shares[len(names) :]:
            spoiled["barrier-class"] += spoilers(part)
        if results["exit"] == 0:
            self.clean.update({*names, title})
        elif any(spoiled.values()):
            self.clean.update(name for name in names if not spoiled[name])
        else:
            spoiled = {title: ["no verdict explains it"]}
        for name, reasons in spoiled.items():
            where = f"{name}, seed {seed}, exit {results['exit']}"
            self.spoiled += [f"{where}: {reason}" for reason in reasons]
        for name, part in by_name.items():
            if name in EXPECTED:
                self.compare(name, seed, part)

    def compare(self, name: str, seed: int, part: Part) -> None:
        found = findings(name, part)
        self.compared.update({it.split(":")[0] for it in found} or {"agreeing"})
        for finding in found:
            self.disagreements.setdefault(f"{name}: {finding}", []).append(seed)

    def report(self) -> bool:
        """Prints the counts, and returns whether both pass."""
        for finding, seeds in self.disagreements.items():
            print(f"Against the figures, {len(seeds)} from seed {seeds[0]}: {finding}")
        for line in self.spoiled:
            print(f"Spoiled: {line}")
        print(self.device)
        for title in [*FILES, "together"]:
            times = self.seconds.get(title)
            took = f", in {min(times):.2f} to {max(times):.2f} s" if times else ""
            if self.runs[title]:
                print(
                    f"{title}: {self.clean[title]} of {self.runs[title]} exit 0{took}"
                )
        total = sum(self.runs[name] for name in EXPECTED)
        print(f"Against the figures, of {total} runs: {dict(+self.compared)}")
        return (
            all(100 * self.clean[it] >= PERCENT_CLEAN * self.runs[it] for it in FILES)
            and self.compared["false effect"] <= 0.05 * total
            and set(+self.compared) <= {"agreeing", "false effect"}
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the bundles")
    parser.add_argument("--flipper", default="flipper", help="the program to check")
    parser.add_argument("--seeds", type=int, default=100, help="use this many seeds")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument(
        "--together",
        action="store_true",
        help="give all four files to one run, which starts CUDA once. A file counts as exiting 0"
        " if nothing in it spoiled the run. The files then share one campaign's chance of a false"
        " effect, so each has fewer than it would alone",
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=3600,
        help="start no seed after this time; the check then reports what it has, and fails",
    )
    args = parser.parse_args()

    deadline = time.monotonic() + args.seconds
    groups = [list(FILES)] if args.together else [[name] for name in FILES]
    tally, done = Tally(), 0
    while done < args.seeds and time.monotonic() < deadline:
        for names in groups:
            tally.add_run(args.flipper, names, args.first_seed + done, args.out)
        done += 1
        if not tally.seconds:
            sys.exit("\n".join(tally.spoiled))
    passed = tally.report()
    if done < args.seeds:
        print(f"Time ran out after {done} of {args.seeds} seeds")
    sys.exit(int(not passed or done < args.seeds))


if __name__ == "__main__":
    main()
