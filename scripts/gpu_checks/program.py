"""experiments/capture/llama.py is captured, and `flipper run` answers for the whole capture with no file
edited. Longer stalls, and then a lost store, are planted in one kernel, and each must change the answer.
Those two runs have a budget of a few seconds."""

import json
import sys
from pathlib import Path

from . import REPOSITORY, Json, Run

TITLE = "One answer for a program"
MOST_SECONDS = 60
BUDGET = ["--budget", "4s"]
STALLS = """
[[mutation]]
name = "longer stalls"
select = {{ {} }}
set = {{ stall = 11 }}
"""
ARITHMETIC = 'opcode = ["FFMA", "FMUL", "SHF", "IADD3", "LOP3", "IMAD", "ISETP", "MOV"]'
LOST_STORE = """
[[mutation]]
name = "lost store"
select = { opcode = "STG" }
flip = [15]
"""


def longer_stalls(run: Run, file: Path, text: str) -> str:
    """Only a longer stall is safe, so a dry run first shows where 11 cycles are longer."""
    file.write_text(text + STALLS.format(ARITHMETIC))
    plan = run.flipper("run", file, "--dry-run", "--backend", "model").json
    sites = plan["mutants"][-1]["sites"]
    longer = [site["offset"] for site in sites if site["changes"] == ["stall"]]
    return STALLS.format(f"at = {longer}")


def answer(run: Run, name: str, *flags: str) -> Json:
    program: Json = run.flipper("run", "llama", "--out", name, *flags).json["program"]
    return program


def prepare(run: Run) -> None:
    script = REPOSITORY / "experiments/capture/llama.py"
    command = ["--out", "llama", "--", sys.executable, script]
    index = run.flipper("capture", *command).json
    (run.work / "index.json").write_text(json.dumps(index))


def check(run: Run) -> None:
    index = json.loads((run.work / "index.json").read_text())
    whole = run.flipper("run", "llama", "--out", "whole")
    run.figure("The answer", whole.json["program"]["sentence"])
    run.figure("Its exit code", whole.exit, "0", whole.exit == 0)
    quick = whole.seconds < MOST_SECONDS
    run.figure("Seconds for it", whole.seconds, f"under {MOST_SECONDS}", quick)

    # The kernel with the most time, among those whose stores the model could follow.
    marked = (kernel for kernel in index["kernels"] if kernel["writes"] == "marked")
    file = run.work / next(marked)["experiment"]
    text = file.read_text()
    file.write_text(text + longer_stalls(run, file, text))
    slower = answer(run, "slower", *BUDGET)
    is_slower = slower["change_percent"]["interval"][0] > 0
    run.figure("With longer stalls", slower["sentence"], "a longer time", is_slower)
    file.write_text(text + LOST_STORE)
    wrong = answer(run, "wrong", *BUDGET)
    differs = wrong["outputs_equal"] is False
    run.figure("With a lost store", wrong["sentence"], "other outputs", differs)
