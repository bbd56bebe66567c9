"""The default audit runs on the installed driver, five times more against that baseline, and once with a
newer driver's libraries over the same kernel module."""

import os

from . import Finished, Run

TITLE = "Real drivers' miscompiles"
AUDIT_SECONDS = 40
REPEATS = 5


def kinds(audit: Finished, status: str) -> list[str]:
    rows = audit.json["miscompiles"]
    return [row["kind"] for row in rows if row["status"] == status]


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def default_audit(run: Run) -> None:
    first = run.flipper("audit", "--out", "first")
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
    exits = [
        run.flipper("audit", "--baseline", "first", "--out", f"repeat-{number}").exit
        for number in range(REPEATS)
    ]
    text = ", ".join(map(str, exits))
    run.figure("Exit codes of its repeats", text, "all 0", not any(exits))


def upgrade(run: Run) -> None:
    if run.newer_driver is None:
        raise OSError("this part needs --newer-driver")
    path = f"{run.newer_driver}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    words = ["--baseline", "first", "--out", "newer"]
    newer = run.flipper("audit", *words, variables={"LD_LIBRARY_PATH": path})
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


def check(run: Run) -> None:
    default_audit(run)
    upgrade(run)
