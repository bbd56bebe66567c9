"""Programs of experiments/capture run on their own and under `flipper capture`, and must print the same
both times. `large.py` has 4.3 GiB of weights under `expandable_segments:True`, and `training.py` uses
cuDNN's batch normalisation. `plain.cu` has two launches that wait, which must be refused. Two of the
programs, and the self-test, are repeated with a later driver's libraries."""

import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from . import REPOSITORY, Cell, Json, Run, Sharing

TITLE = "Captures of real programs"
SHARING = Sharing.ANY_TIME
PROGRAMS = REPOSITORY / "experiments/capture"
LEAST_EXACT = 0.95
BATCH_NORM = re.compile("bn_fw|bn_bw|batchnorm")


@dataclass(frozen=True)
class Captured:
    label: str
    kernels: list[Json]
    mib: int
    prints_the_same: bool

    def count(self, replay: str) -> int:
        return Counter(kernel["replay"] for kernel in self.kernels)[replay]


def prepare(run: Run) -> None:
    nvcc = ["nvcc", "-arch=native", str(PROGRAMS / "plain.cu"), "-o", "plain"]
    subprocess.run(nvcc, cwd=run.work, check=True)


def capture(run: Run, file: str, is_newer: bool = False) -> Captured:
    name = f"{file}-newer" if is_newer else file
    variables = run.with_newer_driver() if is_newer else {}
    is_plain = file == "plain.cu"
    command = ["./plain"] if is_plain else [sys.executable, str(PROGRAMS / file)]
    # Its launch that waits for another kernel gives up after two seconds.
    flags = ["--timeout", "1s"] if is_plain else ["--timeout", "20s"]
    with subprocess.Popen(
        command, cwd=run.work, env=os.environ | variables, stdout=subprocess.PIPE
    ) as alone:
        redirected = ["sh", "-c", f'"$@" > {name}.txt', "sh", *command]
        words = ["--out", name, *flags, "--", *redirected]
        index = run.flipper("capture", *words, variables=variables).json
        printed = alone.communicate()[0]
    return Captured(
        label=f"`{file}`" + (", later driver" if is_newer else ""),
        kernels=index["kernels"],
        mib=index["bytes"] >> 20,
        prints_the_same=printed == (run.work / f"{name}.txt").read_bytes(),
    )


def self_test(run: Run, driver: str, variables: dict[str, str]) -> None:
    doctor = run.flipper("doctor", "--self-test", variables=variables).json
    works = {check["mechanism"]: check["works"] for check in doctor["self_test"]}
    others = "".join(f", not `{name}`" for name in works if not works[name])
    run.figure(
        f"Self-test with {driver} (CUDA {doctor['gpus'][0]['cuda']}): mechanisms that work",
        f"{sum(map(bool, works.values()))} of {len(works)}{others}",
        "capture and replay among them",
        bool(works["capture"] and works["replay"]),
    )


def check(run: Run) -> None:
    own = ["large.py", "training.py", "plain.cu", "graph.py", "with_cupy.py"]
    jobs = [(file, False) for file in own] + [("plain.cu", True), ("training.py", True)]
    with ThreadPoolExecutor(len(jobs)) as pool:
        capturing = pool.map(lambda job: capture(run, *job), jobs)
        self_test(run, "the machine's driver", {})
        self_test(run, "the later driver", run.with_newer_driver())
        captures = list(capturing)
    large, training, plain, graph, cupy, newer_plain, newer_training = captures

    replays = ["exact", "varies", "differs", "refused"]
    rows: list[list[Cell]] = [["Program", *replays, "MiB"]]
    rows += [[each.label, *map(each.count, replays), each.mib] for each in captures]
    run.table(rows)
    for each in captures:
        for kernel in (kernel for kernel in each.kernels if kernel["reason"]):
            print(f"  {each.label}: {kernel['name'][:60]}: {kernel['reason']}")

    same = sum(each.prints_the_same for each in captures)
    printed = f"{same} of {len(captures)}"
    run.figure("Programs that print the same", printed, "all", same == len(captures))
    for each in [large, training, graph, cupy, newer_training]:
        share = each.count("exact") / len(each.kernels)
        name = f"Kernels of {each.label} that replay exactly"
        run.figure(name, f"{share:.1%}", f"{LEAST_EXACT:.0%}", share >= LEAST_EXACT)
    norms = [k["replay"] for k in training.kernels if BATCH_NORM.search(k["mangled"])]
    run.figure(
        "cuDNN's batch-norm kernels that replay exactly",
        f"{norms.count('exact')} of {len(norms)}",
        "all",
        set(norms) == {"exact"},
    )
    for each in [plain, newer_plain]:
        others = [k["name"] for k in each.kernels if k["replay"] != "exact"]
        run.figure(
            f"Kernels of {each.label} that do not replay exactly",
            len(others),
            "the 2 that wait",
            len(others) == 2 and all("await" in name for name in others),
        )
