#!/usr/bin/env python3
"""Runs flipper's checks on a Hopper GPU, and writes one record of the commit, the card and each figure.

Each module of gpu_checks/ is a part. They need nvcc, Compute Sanitizer, Nsight Compute, NumPy,
PyTorch and Triton. The command exits 1 if a part fails or misses a requirement.
scripts/hardware_page.py makes docs/hardware.md from the record.
"""

import argparse
import datetime
import importlib
import json
import os
import pkgutil
import shutil
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from types import ModuleType

import gpu_checks
from gpu_checks import Json, Run, Sharing

BACKGROUND_NICENESS = 15


def all_parts() -> dict[str, ModuleType]:
    found = pkgutil.iter_modules(gpu_checks.__path__)
    names = [module.name for module in found if not module.name.startswith("_")]
    return {name: importlib.import_module(f"gpu_checks.{name}") for name in names}


def describe_machine(run: Run) -> Json:
    doctor = run.flipper("doctor").json
    environment = run.flipper("run", "builtin:half-warp", "--backend", "gpu").json[
        "environment"
    ]
    return {
        "flipper": doctor["flipper"],
        "commit": doctor["commit"],
        "card": environment["device"]["name"],
        "driver": (environment["telemetry"] or {}).get("driver_release"),
        "date": datetime.datetime.now(datetime.timezone.utc).date().isoformat(),
    }


def attempt(step: str, module: ModuleType, run: Run) -> None:
    """Calls one of a part's functions, if it has it. An exception fails that part alone."""
    try:
        if hasattr(module, step) and not run.error:
            getattr(module, step)(run)
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        run.error = f"{type(error).__name__}: {error}"


def sharing(module: ModuleType) -> Sharing:
    return getattr(module, "SHARING", Sharing.NONE)


def check(module: ModuleType, run: Run) -> Json:
    start = time.monotonic()
    attempt("check", module, run)
    return {
        "title": module.TITLE,
        "method": " ".join((module.__doc__ or "").split()),
        "seconds": round(time.monotonic() - start, 1),
        "passed": run.passed(),
        "error": run.error,
        "figures": [asdict(figure) for figure in run.figures],
        "tables": run.tables,
    }


def read_options(parts: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    option("--flipper", default="flipper", help="the program to check")
    option("--record", type=Path, default=Path("hardware.json"), help="where to write")
    option("--work", type=Path, help="keep the bundles in this new folder")
    option("--seed", type=int, default=int(time.time()), help="by default a new one")
    option("--peer", type=Path, help="an earlier release, to time beside this one")
    option(
        "--newer-driver",
        type=Path,
        help="a folder or a tar file with the libraries of a later driver",
    )
    options = parser.parse_args()
    for name in set(options.parts) - set(parts):
        parser.error(f"there is no part `{name}`")
    return options


def main() -> int:
    parts = all_parts()
    options = read_options(list(parts))
    chosen = options.parts or list(parts)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        driver = options.newer_driver
        if driver and driver.is_file():
            shutil.unpack_archive(driver, work / "newer-driver")
            driver = work / "newer-driver"

        def new_run(name: str) -> Run:
            (work / name).mkdir(parents=True)
            return Run(
                program=Path(
                    shutil.which(options.flipper) or options.flipper
                ).resolve(),
                work=work / name,
                seed=options.seed,
                peer=options.peer and options.peer.resolve(),
                newer_driver=driver
                and next(driver.resolve().rglob("libcuda.so*")).parent,
            )

        record = describe_machine(new_run("machine"))
        record |= {"seed": options.seed, "parts": {}}
        runs = {name: new_run(name) for name in chosen}
        saving = threading.Lock()

        def check_and_save(name: str) -> None:
            result = check(parts[name], runs[name])
            word = "passed" if result["passed"] else "FAILED"
            so_far = round(time.monotonic() - start)
            print(f"[{so_far} s] {name} {word}, in {result['seconds']} s\n", flush=True)
            with saving:
                record["parts"][name] = result
                record["seconds"] = round(time.monotonic() - start)
                options.record.write_text(json.dumps(record, indent=1) + "\n")

        def begin(name: str) -> None:
            # On Linux this holds for the calling thread, and for the commands that it starts.
            os.setpriority(os.PRIO_PROCESS, 0, BACKGROUND_NICENESS)
            attempt("prepare", parts[name], runs[name])
            if sharing(parts[name]) == Sharing.ANY_TIME:
                check_and_save(name)

        def those(kind: Sharing) -> list[str]:
            return [name for name in chosen if sharing(parts[name]) == kind]

        with ThreadPoolExecutor(len(chosen)) as pool:
            begun = {name: pool.submit(begin, name) for name in chosen}
            for name in those(Sharing.FOREGROUND):
                begun[name].result()
                check_and_save(name)
        for name in those(Sharing.NONE):
            check_and_save(name)
    return 0 if all(run.passed() for run in runs.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
