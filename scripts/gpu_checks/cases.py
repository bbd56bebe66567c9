"""The cases of `crates/flipper/tests/fixtures/nulls/` each fooled an earlier method. They run on the
GPU, and are held to the verdicts that a plain driver loop showed to be right."""

import json
import subprocess
from pathlib import Path

import numpy as np

from . import REPOSITORY, Run

TITLE = "Cases that fooled a simpler method"
FIXTURES = REPOSITORY / "crates/flipper/tests/fixtures"

# The verdicts that each case's mutants may get.
ALLOWED = {
    "stale-local": {"effect"},
    "rare-input": {"effect"},
    "between-windows": {"effect"},
    "largest-element": {"effect"},
    "every-third": {"effect"},
    "poison-min": {"effect"},
    "model-reach": {"inconclusive"},
    # Its flips do nothing, and must not be blamed for the original's rare wrong result.
    "flaky-original": {"inconclusive", "no-effect"},
    "racy-sort": {"effect", "inconclusive", "withheld"},
}
# What kernels with structs, globals, dynamic shared memory and clusters must write.
OUTPUTS = {
    "structs": ("p.out", [65001, 65111, 65221, 65331]),
    "globals": ("out", [10, 30, 30, 70]),
    "dynamic": ("out", list(range(31, -1, -1))),
    "ranks": ("out", [0, 1, 2, 3, 0, 1, 2, 3]),
}


def prepare(run: Run) -> None:
    case = FIXTURES / "nulls/workload-steps"
    # Its processes take longer to start while the other parts prepare.
    text = (case / "exp.toml").read_text().replace('budget = "55s"', 'budget = "130s"')
    (run.work / "workload.toml").write_text(text)
    command = ["nvcc", "-arch=sm_90", "-o", "prog", str(case / "k.cu")]
    subprocess.run(command, cwd=run.work, check=True)
    # It uses one stream, and with one work queue its 214 processes start in a third of the time.
    one_queue = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    done = run.flipper("run", "workload.toml", variables=one_queue)
    verdict, reason = (done.json["mutants"][0][key] for key in ("verdict", "reason"))
    print(f"  workload-steps, in {done.seconds} s: {reason}")
    name = "A whole program with a few slow steps"
    run.figure(name, f"`{verdict}`", "`effect`", verdict == "effect")


def check(run: Run) -> None:
    files = [FIXTURES / "nulls" / name / "exp.toml" for name in ALLOWED]
    results = run.flipper("run", *files, "--backend", "gpu", "--out", "nulls").json
    plan = json.loads((run.work / "nulls/plan.json").read_text())
    # A file with a sweep is several experiments.
    case_of = [Path(each["file"]).parent.name for each in plan["experiments"]]
    right = 0
    for name, allowed in ALLOWED.items():
        own = [one for one in results["mutants"] if case_of[one["experiment"]] == name]
        wrong = [mutant for mutant in own if mutant["verdict"] not in allowed]
        right += bool(own) and not wrong
        for mutant in wrong:
            print(f"  {name}: {mutant['verdict']}: {mutant['reason']}")
    total = len(ALLOWED)
    run.figure("Cases judged rightly", f"{right} of {total}", "all", right == total)

    files = [FIXTURES / "own" / f"{name}.toml" for name in OUTPUTS]
    run.flipper("run", *files, "--backend", "gpu", "--out", "own")
    right = sum(
        np.load(run.work / f"own/baseline/{number}/{buffer}.npy").tolist() == expected
        for number, (buffer, expected) in enumerate(OUTPUTS.values())
    )
    total = len(OUTPUTS)
    name = "Kernels with structs, globals, shared memory or clusters that run rightly"
    run.figure(name, f"{right} of {total}", "all", right == total)
