"""The default audit holds a newer driver's libraries, over the same kernel module, against the installed
driver. Then it runs on an idle GPU, and five times more against that baseline."""

from . import Finished, Run

TITLE = "Real drivers' miscompiles"
AUDIT_SECONDS = 40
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
    run.flipper("audit", "--out", "installed")
    words = ["--baseline", "installed", "--out", "newer"]
    report_upgrade(run, run.flipper("audit", *words, variables=run.with_newer_driver()))


def check(run: Run) -> None:
    first = run.flipper("audit", "--out", "first")
    report_first(run, first)

    again = ["audit", "--baseline", "first", "--out"]
    exits = [run.flipper(*again, f"repeat-{number}").exit for number in range(REPEATS)]
    text = ", ".join(map(str, exits))
    run.figure("Exit codes of its repeats", text, "all 0", not any(exits))
