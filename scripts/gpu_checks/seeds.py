"""`flipper run builtin:barrier-class` runs once with each of 100 seeds. On Hopper its class flips are
negative controls, so a run that does not exit 0 is a false alarm. After the first three, the runs overlap."""

import statistics
from functools import partial

from . import Finished, Run, staggered

TITLE = "The main job"
SEEDS = 100
LEAST_CLEAN = 98
# The share of a run after which the next starts. The rest is mostly starting CUDA and writing pages.
CADENCE = 0.35


def check(run: Run) -> None:
    def main_job(seed: int) -> Finished:
        flags = ["--backend", "gpu", "--seed", seed, "--out", seed]
        done = run.flipper("run", "builtin:barrier-class", *flags)
        if done.exit:
            print(f"  seed {seed} exits {done.exit}")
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

    alone = [main_job(seed) for seed in range(run.seed, run.seed + 3)]
    seconds = statistics.median(done.seconds for done in alone)
    seeds = range(run.seed + len(alone), run.seed + SEEDS)
    jobs = (partial(main_job, seed) for seed in seeds)
    runs = alone + staggered(jobs, CADENCE * seconds, most_at_once=4)
    clean = sum(done.exit == 0 for done in runs)
    run.figure(
        "Seeds that exit 0",
        f"{clean} of {SEEDS}",
        f"at least {LEAST_CLEAN}",
        clean >= LEAST_CLEAN,
    )
    run.figure("Seconds for a run on its own", seconds)
