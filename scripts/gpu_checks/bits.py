"""The bits of one `FADD`, in a kernel with no loop, are flipped one at a time. A dry run first shows that
nvdisasm reads every flip that would be launched as a legal `FADD`, and the run stops at the first fault."""

import shutil
from collections import Counter

from . import REPOSITORY, Run

TITLE = "The bits of an FADD"
CASE = REPOSITORY / "crates/flipper/tests/fixtures/bits"
SECONDS = 10
FEWEST_LAUNCHED = 75
# What must change the outputs, with the part of the new text that shows what the bit is.
MEANINGS = {
    62: "|R9|",
    63: "-R9",
    72: "-R8",
    73: "|R8|",
    77: "FADD.SAT",
    78: "FADD.RM",
    79: "FADD.RP",
    80: "FADD.FTZ",
}


def prepare(run: Run) -> None:
    for name in ("k.cubin", "a.npy", "b.npy"):
        shutil.copyfile(CASE / name, run.work / name)
    text = (CASE / "fadd.toml").read_text()
    stopping = text.replace("[measure]\n", "[measure]\nstop_at_failure = true\n")
    (run.work / "fadd.toml").write_text(stopping)

    plan = run.flipper("run", "fadd.toml", "--dry-run", "--arch", "sm_90").json
    if "nvdisasm" not in plan or stopping == text:
        raise OSError("the sweep needs nvdisasm, and must stop at a fault")
    for mutant in plan["mutants"]:
        (swept,) = mutant["swept"]
        if mutant["skipped"] or "withheld" in mutant:
            continue
        words = (swept["text"] or "").replace(".", " ").split()
        if "FADD" not in words[:2] or mutant.get("clearance", "cleared") != "cleared":
            raise OSError(f"bit {swept['bit']} would be launched as {swept['text']}")


def check(run: Run) -> None:
    done = run.flipper("run", "fadd.toml", "--backend", "gpu", "--out", "map")
    bits = {bit["bit"]: bit for bit in done.json["bits"]}
    results = Counter(bit["result"] for bit in bits.values())
    launched = len(bits) - results["not-tried"] - results["illegal"]
    shown = sum(
        bits[number]["result"] == "changes-outputs" and part in bits[number]["text"]
        for number, part in MEANINGS.items()
    )
    hidden = [str(number) for number, bit in bits.items() if bit["hidden"]]

    is_quick = done.seconds < SECONDS
    run.figure("Seconds for the map", done.seconds, f"under {SECONDS}", is_quick)
    is_enough = launched >= FEWEST_LAUNCHED
    run.figure("Bits launched", launched, f"at least {FEWEST_LAUNCHED}", is_enough)
    run.figure("Flips that failed", results["fails"], "0", results["fails"] == 0)
    run.figure(
        "Bits for negation, absolute value, saturation, rounding and flushing that show",
        f"{shown} of {len(MEANINGS)}",
        "all",
        shown == len(MEANINGS),
    )
    counts = (f"{count} `{result}`" for result, count in results.most_common())
    run.figure("All 128 bits", ", ".join(counts))
    run.figure("Bits with an effect that nvdisasm ignores", ", ".join(hidden) or "none")
