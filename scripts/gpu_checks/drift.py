"""A PyTorch program is captured once and audited four times, and no repeat may show drift. Neither may a
repeat of a kernel that writes its rows in any order. A mutant that slows only every third launch is then
held against one that slows none, which must show as drift. Last, the main job is held against release
0.1.2's, as a new flipper must not pass for a new driver."""

import shutil
import sys
from dataclasses import replace

from . import REPOSITORY, Json, Run

TITLE = "Drift"
FIXTURES = REPOSITORY / "crates/flipper/tests/fixtures"
PROGRAM = REPOSITORY / "experiments/capture/graph.py"
REPEATS = 3
WIDEST_PERCENT = 5


def explain(comparison: Json) -> None:
    for found in comparison["checks"]:
        if found["status"] != "same":
            print(f"  {found['status']}: {found['subject']}: {found['detail']}")


def prepare(run: Run) -> None:
    run.flipper("capture", "--out", "app", "--", sys.executable, PROGRAM)


def check_capture(run: Run) -> None:
    run.flipper("audit", "app", "--out", "first")
    clean, widest, moved = 0, 0.0, 0.0
    for number in range(REPEATS):
        repeat = run.flipper("audit", "app", "--baseline", "first", "--out", number)
        comparison = repeat.json["comparison"]
        explain(comparison)
        clean += repeat.exit == 0
        widest = max(widest, comparison["tolerance_percent"]["most"])
        costs = (found.get("contrast") for found in comparison["checks"])
        shares = (abs(cost["after"] / cost["before"] - 1) for cost in costs if cost)
        moved = max(moved, 100 * max(shares))
    name = "Repeated audits of a capture that exit 0"
    run.figure(name, f"{clean} of {REPEATS}", "all", clean == REPEATS)
    name = "Their widest tolerance on time, in percent"
    run.figure(name, widest, f"at most {WIDEST_PERCENT}", widest <= WIDEST_PERCENT)
    run.figure("The most that a time moved, in percent", round(moved, 1))


def check_set(run: Run) -> None:
    audit = ["audit", FIXTURES / "drift/set/exp.toml", "--programs", 0, "--time", "0s"]
    run.flipper(*map(str, audit), "--out", "set")
    repeat = run.flipper(*map(str, audit), "--baseline", "set", "--out", "set-again")
    explain(repeat.json["comparison"])
    name = "Exit code of a repeat with rows in another order"
    run.figure(name, repeat.exit, "0", repeat.exit == 0)


def check_slow_launches(run: Run) -> None:
    """No real driver can be made to slow a mutant, so the two runs' mutants share only their name."""
    case = FIXTURES / "nulls/every-third"
    shutil.copy(case / "sm_90.cubin", run.work)
    kernel = (case / "exp.toml").read_text().split("[sweep]")[0]
    longer = ["--select", "at=0x0", "--add", "stall=1"]
    run.flipper("patch", "sm_90.cubin", *longer, "-o", "other.cubin")
    mutation = '[[mutation]]\nname = "m"\nselect = {{ at = [{}] }}\n{}\n'
    texts = {
        "none": kernel.replace("sm_90.cubin", "other.cubin")
        + mutation.format("0x0", "add = { stall = 1 }"),
        "third": kernel
        + mutation.format("0x1f0, 0x200, 0x210, 0x220", "set = { stall = 11 }"),
    }
    for name, text in texts.items():
        (run.work / f"{name}.toml").write_text(text)
        run.flipper("run", f"{name}.toml", "--backend", "gpu", "--out", name)
    compared = run.flipper("compare", "none", "third", "--allow-mixed=cubins")
    explain(compared.json["comparisons"][0])
    kinds = compared.json["comparisons"][0]["drift"]
    name = "Drift when every third launch slows down"
    run.figure(name, ", ".join(kinds) or "none", "effect", "effect" in kinds)


def check_earlier_release(run: Run) -> None:
    if run.peer is None:
        raise ValueError("this part needs --peer")
    job = ["builtin:barrier-class", "--backend", "gpu", "--out"]
    replace(run, program=run.peer).flipper("run", *job, "earlier")
    run.flipper("run", *job, "later")
    compared = run.flipper("compare", "earlier", "later")
    explain(compared.json["comparisons"][0])
    name = "Exit code of the comparison with the earlier release"
    run.figure(name, compared.exit, "0", compared.exit == 0)


def check(run: Run) -> None:
    check_capture(run)
    check_set(run)
    check_slow_launches(run)
    check_earlier_release(run)
