"""`flipper replicate` and `flipper audit` run whole. The audit has the suite of mutants and the first series
of generated programs, with no time for the second."""

from collections import Counter

from . import Run

TITLE = "A replication and an audit"
REPLICATION_SECONDS = 25
AUDIT_SECONDS = 12


def check(run: Run) -> None:
    study = run.flipper("replicate", "--out", "study")
    run.figure("Exit code of the replication", study.exit, "0", study.exit == 0)
    run.figure(
        "Seconds for the replication",
        study.seconds,
        f"under {REPLICATION_SECONDS}",
        study.seconds < REPLICATION_SECONDS,
    )
    mutants = run.flipper("report", "study").json["mutants"]
    verdicts = Counter(mutant["verdict"] for mutant in mutants)
    del verdicts["skipped"]
    counts = (f"{count} `{verdict}`" for verdict, count in verdicts.most_common())
    run.figure("Its verdicts", ", ".join(counts))

    first = run.flipper("audit", "--time", "0s", "--out", "first")
    run.figure(
        "Seconds for the audit",
        first.seconds,
        f"under {AUDIT_SECONDS}",
        first.seconds < AUDIT_SECONDS,
    )
