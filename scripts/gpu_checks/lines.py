"""Each sync of a ray marcher is switched off on the GPU. The lanes and splits that flipper gives for
each source line are held against Nsight Compute's counts for each instruction, which nvdisasm places
on the lines. Then a Triton kernel is captured, and its barriers must be placed in its own file.
"""

import csv
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from . import REPOSITORY, Cell, Json, Run

TITLE = "A kernel's table by source line"

HERE = Path(__file__).parent
FIXTURES = REPOSITORY / "crates/flipper/tests/fixtures/races"
MOST_SECONDS = 15
MOST_UNDECIDED = 5
TOLERANCE = 0.02
# The call of the function whose sqrtf has a barrier that costs time.
IDLE_LINE = 16


def tool(run: Run, *command: str) -> str:
    return subprocess.check_output(command, cwd=run.work, text=True, timeout=60)


def prepare(run: Run) -> None:
    shutil.copy(FIXTURES / "march.cu", run.work)
    shutil.copy(HERE / "_march.cu", run.work / "main.cu")
    shutil.copy(HERE / "_ln_softmax.py.txt", run.work / "ln_softmax.py")
    text = (FIXTURES / "march.toml").read_text()
    text = text.replace('cubin = "march.cubin"', 'source = "march.cu"')
    (run.work / "march.toml").write_text(text)
    tool(run, "nvcc", "-arch=sm_90", "-lineinfo", "main.cu", "-o", "march")
    tool(run, "nvcc", "-arch=sm_90", "-lineinfo", "-cubin", "march.cu")
    triton(run)


def instruction_lines(run: Run) -> list[int]:
    """For each instruction, its innermost line in march.cu."""
    listing = tool(run, "nvdisasm", "-c", "--print-line-info-inline", "march.cubin")
    lines, line, is_new = [], 0, True
    for text in listing.splitlines():
        if re.match(r"\s+/\*[0-9a-f]{4}\*/", text):
            lines.append(line)
            is_new = True
        elif is_new and (found := re.search(r'march\.cu", line (\d+)', text)):
            line, is_new = int(found[1]), False
    return lines


def counted(run: Run) -> dict[str, Counter[int]]:
    """Nsight Compute's counts by line."""
    ncu = ["ncu", "--clock-control", "none", "--section", "SourceCounters", "--csv"]
    text = tool(run, *ncu, "--page", "source", "--print-source", "sass", "./march")
    (run.work / "ncu.csv").write_text(text)
    rows = csv.DictReader(text[text.index('"Address"') :].splitlines())
    names = {
        "warps": "Instructions Executed",
        "threads": "Thread Instructions Executed",
        "splits": "Divergent Branches",
    }
    sums: dict[str, Counter[int]] = {key: Counter() for key in names}
    for line, row in zip(instruction_lines(run), rows, strict=True):
        for key, name in names.items():
            sums[key][line] += int(re.sub(r"\D", "", row[name]) or 0)
    return sums


def beside_ncu(run: Run, lines: list[Json]) -> None:
    sums = counted(run)
    own = {line["line"]: line for line in lines if line["instructions"]}
    rows: list[list[Cell]] = [["Line", "Lanes", "By ncu", "Splits", "By ncu"]]
    worst = {"lanes": 0.0, "splits": 0.0}
    for number in sorted(set(own) | set(+sums["warps"])):
        line = own.get(number, {"lanes": 0, "splits": 0})
        lanes = sums["threads"][number] / max(sums["warps"][number], 1)
        splits = sums["splits"][number]
        for key, theirs in {"lanes": lanes, "splits": splits}.items():
            worst[key] = max(worst[key], abs(line[key] - theirs) / max(theirs, 1))
        if splits or line["splits"]:
            both = [round(line["lanes"], 2), round(lanes, 2), line["splits"], splits]
            rows.append([number, *both])
    run.table(rows)
    for key, share in worst.items():
        name = f"Largest difference in a line's {key}, %"
        run.figure(name, round(100 * share, 2), "at most 2", share <= TOLERANCE)


def check(run: Run) -> None:
    done = run.flipper("run", "march.toml", "--backend", "gpu", "--out", "march-run")
    is_quick = done.seconds < MOST_SECONDS
    run.figure("Seconds for all answers", done.seconds, "under 15", is_quick)
    alone = [one for one in done.json["mutants"] if len(one["sync"]["kinds"]) == 1]
    answers = Counter(mutant["sync"]["answer"] for mutant in alone)
    run.figure("Answers", ", ".join(f"{n} {answer}" for answer, n in answers.items()))
    open_ones = answers["undecided"] + answers["not-tried"]
    run.figure("Syncs left open", open_ones, "at most 5", open_ones <= MOST_UNDECIDED)
    (sync,) = (
        mutant["sync"]
        for mutant in alone
        if mutant["sites"][0]["source"][-1]["line"] == IDLE_LINE
    )
    name = f"The barrier from line {IDLE_LINE}"
    run.figure(name, sync["answer"], "idle", sync["answer"] == "idle")
    cost = sync["cost"] or {"percent": 0, "shown": False}
    run.figure("Its cost, %", round(cost["percent"], 1), "shown", cost["shown"])
    beside_ncu(run, done.json["experiments"][0]["lines"])


def triton(run: Run) -> None:
    variables = {"TRITON_CACHE_DIR": str(run.work / "triton-cache")}
    capture = ["--syncs", "--kernel", "ln_softmax", "--out", "capture"]
    program = [sys.executable, "ln_softmax.py"]
    run.flipper("capture", *capture, "--", *program, variables=variables)
    plan = run.flipper("run", "capture", "--dry-run", variables=variables).json
    files = [
        Path(mutant["sites"][0]["source"][-1]["file"]).name
        for mutant in plan["mutants"]
        if mutant.get("off", {}).get("syncs") == ["block-barrier"]
    ]
    placed = files.count("ln_softmax.py")
    name = "Triton's barriers on a line of the user's file"
    run.figure(name, f"{placed} of {len(files)}", "all", 0 < placed == len(files))
