"""On an idle GPU the self-test runs, and then the whole of `flipper replicate`."""

from collections import Counter

from . import Run

TITLE = "A replication"
REPLICATION_SECONDS = 25


def check(run: Run) -> None:
    checks = run.flipper("doctor", "--self-test").json["self_test"]
    failed = [f"`{check['mechanism']}`" for check in checks if not check["works"]]
    name = f"Those of the self-test's {len(checks)} mechanisms that fail"
    run.figure(name, ", ".join(failed) or "none", "none", not failed)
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
