#!/usr/bin/env python3
"""Holds the model's active lanes per instruction against Nsight Compute's counter.

It needs a GPU and ncu. The kernel is launched through the driver, not through flipper.
"""

import argparse
import csv
import ctypes
import json
import subprocess
import sys
import tempfile
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from corpus_record import Gpu

CUBINS = Path(__file__).resolve().parents[1] / "cubins/costs"
METRIC = "smsp__thread_inst_executed_per_inst_executed.ratio"
PATHS = range(1, 33)
TURNS = 1000
TOLERANCE = 0.03


def launch() -> None:
    """Launches `branched` as cost-laws.toml does, once for each k."""
    gpu, function = Gpu(0, 0), c_void_p()
    module = gpu.load((CUBINS / f"{gpu.target()}.cubin").read_bytes())
    gpu.call("cuModuleGetFunction", byref(function), module, b"branched")
    out, paths, cycles = (c_uint64(gpu.memory.value + at) for at in (0, 1024, 2048))
    values = (out, paths, cycles, c_uint32(TURNS))
    arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
    for k in PATHS:
        words = (c_uint32 * 32)(*(lane % k for lane in range(32)))
        gpu.call("cuMemcpyHtoD_v2", paths, words, c_size_t(ctypes.sizeof(words)))
        gpu.call(
            "cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, 0, None, arguments, None
        )
        gpu.call("cuCtxSynchronize")


def counted() -> list[float]:
    command = ["ncu", "--clock-control", "none", "--csv", "--metrics", METRIC]
    command += [sys.executable, __file__, "--launch"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    rows = [row for row in csv.reader(done.stdout.splitlines()) if METRIC in row]
    if len(rows) != len(PATHS):
        sys.exit(f"ncu did not count every launch:\n{done.stdout}{done.stderr}")
    return [float(row[row.index(METRIC) + 2]) for row in rows]


def modelled(flipper: str, target: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [flipper, "run", "builtin:cost-laws", "--backend", "model", "--json"]
        command += ["--arch", target, "--out", folder]
        results = json.loads(subprocess.check_output(command))
    cases = (case for case in results["experiments"] if case["kernel"] == "branched")
    return [case["model"]["active_lanes"] for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flipper", default="flipper", help="the program to check")
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.launch:
        launch()
        return
    gpu, worst = Gpu(0, 0), 0.0
    print(f"{gpu.name()}\n k  counter   model")
    both = zip(PATHS, counted(), modelled(arguments.flipper, gpu.target()), strict=True)
    for k, counter, model in both:
        print(f"{k:2} {counter:8.2f} {model:7.3f}")
        worst = max(worst, abs(model / counter - 1))
    print(f"The largest difference is {worst:.2%}.")
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
