"""`flipper run builtin:barrier-class` runs once with each of 100 seeds. On Hopper its class flips are
negative controls, so a run that does not exit 0 is a false alarm. Other checks share the GPU meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor

from . import Finished, Run, Sharing

TITLE = "The main job"
SHARING = Sharing.FOREGROUND
SEEDS = 100
LEAST_CLEAN = 98
# Runs that overlap on the GPU slow each other down. But this last of a run's experiments takes about
# as long as the next run needs to start CUDA.
LAST_EXPERIMENT = "baseline/2"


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

    with ThreadPoolExecutor(2) as pool:
        started = []
        for seed in range(run.seed, run.seed + SEEDS):
            started.append(pool.submit(main_job, seed))
            is_ending = (run.work / str(seed) / LAST_EXPERIMENT).exists
            while not (is_ending() or started[-1].done()):
                time.sleep(0.01)
    clean = sum(future.result().exit == 0 for future in started)
    run.figure(
        "Seeds that exit 0",
        f"{clean} of {SEEDS}",
        f"at least {LEAST_CLEAN}",
        clean >= LEAST_CLEAN,
    )
