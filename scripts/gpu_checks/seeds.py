"""`flipper run builtin:barrier-class` runs once with each of 100 seeds. On Hopper its class flips are
negative controls, so a run that does not exit 0 is a false alarm. Two runs go on at once, and
so each also has another program on the GPU."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from . import Finished, Run

TITLE = "The main job"
SEEDS = 100
LEAST_CLEAN = 98
AT_ONCE = 2


def check(run: Run) -> None:
    def main_job(seed: int) -> Finished:
        flags = ["--backend", "gpu", "--seed", seed, "--out", seed]
        done = run.flipper("run", "builtin:barrier-class", *flags)
        for experiment in done.json["experiments"]:
            if experiment["void"]:
                print(f"  seed {seed} is void: {experiment['void']}")
        for mutant in done.json["mutants"]:
            if (
                mutant["expect"]
                and mutant["verdict"] != "skipped"
                and not mutant["met"]
            ):
                print(f"  seed {seed}, {mutant['mutation']}: {mutant['reason']}")
        return done

    with ThreadPoolExecutor(AT_ONCE) as pool:
        runs = list(pool.map(main_job, range(run.seed, run.seed + SEEDS)))
    clean = sum(done.exit == 0 for done in runs)
    run.figure(
        "Seeds that exit 0",
        f"{clean} of {SEEDS}",
        f"at least {LEAST_CLEAN}",
        clean >= LEAST_CLEAN,
    )
    run.figure(
        "Median seconds for a run", statistics.median(done.seconds for done in runs)
    )
