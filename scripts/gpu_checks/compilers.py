"""The default audit holds a newer driver's libraries, over the same kernel module, against the installed
driver. Then it runs again on an idle GPU. Its suite, which is all but the programs of expressions, is
repeated five times and compared with that."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import Finished, Run
from .drift import explain

TITLE = "Audits of real drivers"
AUDIT_SECONDS = 40
SUITE_SECONDS = 12
REPEATS = 5


def kinds(audit: Finished, status: str) -> list[str]:
    rows = audit.json["miscompiles"]
    return [row["kind"] for row in rows if row["status"] == status]


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def report_first(run: Run, first: Finished) -> None:
    rows = first.json["miscompiles"]
    seen = [row["kind"] for row in rows if row["shown_by"] == "gpu"]
    run.figure("Compiler", first.json["expressions"]["compiler"]["name"])
    run.figure(
        "Kinds that the default audit saw", len(seen), "2 or more", len(seen) > 1
    )
    run.figure(
        "Seconds for it",
        first.seconds,
        f"under {AUDIT_SECONDS}",
        first.seconds < AUDIT_SECONDS,
    )


def report_upgrade(run: Run, newer: Finished) -> None:
    told = newer.json["environments"][0]["telemetry"]
    library, module = told["driver_release"], told["kernel_module_release"]
    run.figure(
        "The newer library, and the kernel module",
        f"{library}, {module}",
        "two releases",
        library != module,
    )
    fixed = kinds(newer, "fixed")
    run.figure("Kinds that it fixed", quoted(fixed), "some", bool(fixed))
    run.figure("Kinds that are new in it", quoted(kinds(newer, "new")))
    run.figure("Kinds that remain", len(kinds(newer, "known")))


def prepare(run: Run) -> None:
    """Kinds of miscompile do not depend on time, so these audits can share the GPU."""
    installed = run.flipper("audit", "--out", "installed")
    (run.work / "kinds.txt").write_text("\n".join(kinds(installed, "new")))
    words = ["--baseline", "installed", "--out", "newer"]
    report_upgrade(run, run.flipper("audit", *words, variables=run.with_newer_driver()))


def check_repeats(run: Run) -> None:
    folders = [f"repeat-{number}" for number in range(REPEATS)]
    repeats = [run.flipper("audit", "--time", "0s", "--out", out) for out in folders]
    seconds = statistics.median(repeat.seconds for repeat in repeats)
    name = "Median seconds for the suite"
    run.figure(name, seconds, f"under {SUITE_SECONDS}", seconds < SUITE_SECONDS)
    with ThreadPoolExecutor() as pool:
        compared = list(pool.map(partial(run.flipper, "compare", "first"), folders))
    for done in compared:
        explain(done.json["comparisons"][0])
    exits = [done.exit for done in compared]
    text = ", ".join(map(str, exits))
    run.figure("Exit codes of the comparisons", text, "all 0", not any(exits))


def check(run: Run) -> None:
    first = run.flipper("audit", "--out", "first")
    report_first(run, first)
    earlier = set((run.work / "kinds.txt").read_text().split())
    unlike = sorted(earlier ^ set(kinds(first, "new")))
    name = "Kinds that only one of its two runs saw"
    run.figure(name, quoted(unlike), "none", not unlike)
    check_repeats(run)
