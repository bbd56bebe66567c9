"""The three experiments of `experiments/reference/` run with several seeds, and are held against
figures from an independent driver script. Outputs and masks must be exact, effects within 1.5 cycles,
and the original's own time within 1%."""

import array
import zlib
from dataclasses import dataclass
from pathlib import Path

from . import REPOSITORY, Json, Run

TITLE = "The reference experiments"
SEEDS = 3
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


def disagreements(results: Json, number: int, name: str, bundle: Path) -> list[str]:
    """Everything in one experiment's results that the figures contradict."""
    original, mutations = EXPECTED[name]
    experiment = results["experiments"][number]
    if experiment["void"]:
        return [f"void: {experiment['void']}"]
    found = []
    if abs(experiment["time"] / original.cycles - 1) > 0.01:
        found.append(f"the original takes {experiment['time']} cycles")
    for mutant in results["mutants"]:
        if mutant["experiment"] != number or mutant["verdict"] == "skipped":
            continue
        figures = mutations[mutant["mutation"]]
        kept = bundle / "mutants" / str(mutant["id"])
        buffers = kept if kept.exists() else bundle / "baseline" / str(number)
        shift = figures.cycles - original.cycles
        agrees = (
            mutant["verdict"] == ("no-effect" if figures == original else "effect")
            and mutant["timing"]
            and abs(mutant["timing"]["estimate"] - shift) <= 1.5
            and buffers_agree(buffers, figures)
        )
        if not agrees:
            found.append(
                f"{mutant['mutation']}: {mutant['verdict']}: {mutant['reason']}"
            )
    return found


def check(run: Run) -> None:
    files = [REPOSITORY / f"experiments/reference/{name}.toml" for name in EXPECTED]
    agreeing = 0
    for seed in range(run.seed, run.seed + SEEDS):
        bundle = run.work / str(seed)
        flags = ["--backend", "gpu", "--seed", seed, "--out", bundle]
        results = run.flipper("run", *files, *flags).json
        for number, name in enumerate(EXPECTED):
            found = disagreements(results, number, name, bundle)
            agreeing += not found
            for disagreement in found:
                print(f"  {name}, seed {seed}: {disagreement}")
    total = SEEDS * len(EXPECTED)
    run.figure(
        "Experiments that agree", f"{agreeing} of {total}", "all", agreeing == total
    )
