"""`flipper replicate` runs whole."""

from collections import Counter

from . import Run

TITLE = "A replication"
REPLICATION_SECONDS = 25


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
