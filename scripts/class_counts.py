#!/usr/bin/env python3
"""Count how well `flipper explain` predicts the classes of NVIDIA's libraries.

Installs the libraries' wheels in a folder (about 4 GB), unless they are there already, and prints
the rows of the table in docs/classes.md. Exits 3 if the rule fits under 99.5% of a library
that it was worked out on.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

# Each library's name, wheel, version and files.
LIBRARIES = [
    ("cuSPARSE", "nvidia-cusparse", "12.9.8.2", "libcusparse.so.*"),
    ("NCCL", "nvidia-nccl-cu13", "2.32.7", "libnccl.so.*"),
    ("nvJPEG", "nvidia-nvjpeg", "13.3.2.43", "libnvjpeg.so.*"),
    ("cuBLAS", "nvidia-cublas", "13.11.0.59", "libcublas*.so.*"),
    ("cuRAND", "nvidia-curand", "10.4.5.76", "libcurand.so.*"),
    ("cuFFT", "nvidia-cufft", "12.5.0.65", "libcufft.so.*"),
    ("cuSOLVER", "nvidia-cusolver", "12.4.2.4", "libcusolver.so.*"),
    ("NPP", "nvidia-npp", "13.2.0.93", "libnpp*.so.*"),
]
# These played no part in working the rule out.
HELD_OUT = [
    ("nvJPEG2000", "nvidia-nvjpeg2k-cu13", "0.11.0.51", "libnvjpeg2k.so.*"),
    ("cuDNN", "nvidia-cudnn-cu13", "9.29.0.40", "libcudnn_*.so.*"),
    ("nvCOMP", "nvidia-libnvcomp-cu13", "6.0.0.12", "libnvcomp.so.*"),
    ("NVSHMEM", "nvidia-nvshmem-cu13", "3.9.1", "libnvshmem_host.so.3"),
]
# These keep most of their code among their ordinary data.
DEEP = ["cuRAND", "cuFFT"]
TARGETS = ["sm_100", "sm_120"]
AGREES = "agree"
LEAST_SHARE = 0.995


def install(wheel: str, version: str, folder: Path) -> Path:
    """The folder that holds this wheel's files."""
    own = folder / f"{wheel}-{version}"
    if not own.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", str(own), f"{wheel}=={version}"], check=True)
    return own


def outcome(region: dict[str, Any]) -> str:
    """Whether a region follows the rule, or else which kind of exception it is."""
    if region["class"] == region["predicted"]:
        return AGREES
    if region["class"] != "plain":
        return "have a class other than the predicted one"
    if "warp-sync" in region["holds"]:
        return "are plain, with a warp sync that the rule does not count"
    return "are plain for another reason"


def count(flipper: Path, files: list[Path], flags: list[str]) -> Counter[str]:
    """The regions of these files, by their outcome."""
    counts: Counter[str] = Counter()
    for file in files:
        command = [str(flipper), "explain", str(file), "--json", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            counts.update(map(outcome, json.loads(done.stdout)["regions"]))
        else:
            # Some of NPP's and cuDNN's files have no code for these targets.
            print(f"left out: {done.stderr.strip()}", file=sys.stderr)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the wheels are installed")
    parser.add_argument("--flipper", type=Path, default=Path("target/release/flipper"))
    arguments = parser.parse_args()

    fits = True
    outcomes: Counter[str] = Counter()
    for library in LIBRARIES + HELD_OUT:
        name, wheel, version, pattern = library
        files = sorted(install(wheel, version, arguments.folder).rglob(pattern))
        cells = []
        for target in TARGETS:
            deep = ["--deep"] if name in DEEP else []
            counts = count(arguments.flipper, files, ["--arch", target, *deep])
            total, agree = counts.total(), counts[AGREES]
            if total == 0:
                sys.exit(f"{name} has no region for {target}")
            cells.append(
                f"{agree:,} of {total:,} ({agree * 10_000 // total / 100:.2f}%)"
            )
            fits &= agree >= LEAST_SHARE * total or library in HELD_OUT
            outcomes += counts
        print(f"| {name} {version} | {' | '.join(cells)} |", flush=True)
    for kind, number in outcomes.most_common():
        print(f"{number:,} regions {kind}")
    return 0 if fits else 3


if __name__ == "__main__":
    sys.exit(main())
