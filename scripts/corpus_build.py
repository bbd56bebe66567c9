"""Rebuilds the warp model's corpus byte for byte: generated source, cubins, inputs and manifest."""

import argparse
import ast
import hashlib
import json
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus_generate

CORPUS = Path(__file__).resolve().parents[1] / "crates/flipper-model/tests/corpus"
NVCC = "13.0.88"
# The last flag keeps a hash of the build folder out of internal symbol names.
COMMON = ["-cubin", "-std=c++17", "-fmad=false", "-Xcicc=--orig_src_path_name,corpus"]
FLAGS = {
    # By default nvcc makes jump tables only from sm_100 on.
    "sm_90": [*COMMON, "--jump-table-density=80"],
    "sm_100": COMMON,
    "sm_120": COMMON,
}
# The modules that are linked from relocatable code, and those that use a chip's own features.
LINKED = {"linked"}
SPECIFIC = {"formats"}
IN_WORDS = 1024
OUT_WORDS = 512

INTEGER_EDGES = [0, 1, 2, 31, 32, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFFFF]
FLOAT_EDGES = [
    0x007FFFFF,
    0x00800000,
    0x3F000000,
    0x3F800000,
    0x4F000000,
    0x7F7FFFFF,
    0x7F800000,
]
EDGES = [
    *INTEGER_EDGES,
    *(word ^ 0xFFFFFFFF for word in INTEGER_EDGES),
    *FLOAT_EDGES,
    *(word | 0x80000000 for word in FLOAT_EDGES),
]

# Each input set's `n`, and how it draws a word.
INPUTS: dict[str, tuple[int, Callable[[random.Random], int]]] = {
    "uniform": (256, lambda rng: rng.getrandbits(32)),
    "small": (201, lambda rng: rng.getrandbits(rng.randint(1, 32))),
    "edges": (143, lambda rng: rng.choice([rng.choice(EDGES), rng.getrandbits(32)])),
}


def dimensions(size: int | tuple[int, ...]) -> list[int]:
    return [*([size] if isinstance(size, int) else size), 1, 1][:3]


def launches(source: Path) -> list[dict[str, object]]:
    """The launch that each KERNEL line of `source` declares."""
    found = []
    pattern = r"^(APPROXIMATE_)?KERNEL\((\w+), (.*?)\) \{"
    for approximate, name, shape in re.findall(
        pattern, source.read_text(), re.MULTILINE
    ):
        grid, block, *shared = ast.literal_eval(shape)
        found.append(
            {
                "name": name,
                "grid": dimensions(grid),
                "block": dimensions(block),
                "shared_bytes": sum(shared),
                "approximate": bool(approximate),
            }
        )
    return found


def build_module(source: Path) -> dict[str, object]:
    hashes = {}
    for target, flags in FLAGS.items():
        cubin = f"../cubins/{source.stem}.{target}.cubin"
        arch = f"-arch={target}{'a' if source.stem in SPECIFIC else ''}"
        commands = [["nvcc", *flags, arch, source.name, "-o", cubin]]
        if source.stem in LINKED:
            # `nvcc -dlink` would write its own folder into the cubin.
            commands[0] += ["-rdc=true", "-w"]
            commands.append(["nvlink", arch, "-w", cubin, "-o", cubin])
        for command in commands:
            subprocess.run(command, cwd=source.parent, check=True)
        hashes[target] = hashlib.sha256(
            (source.parent / cubin).read_bytes()
        ).hexdigest()
    return {"name": source.stem, "sha256": hashes, "kernels": launches(source)}


def build_input(folder: Path, name: str) -> dict[str, object]:
    n, draw = INPUTS[name]
    rng = random.Random(name)
    words = [draw(rng) for _ in range(IN_WORDS)]
    (folder / f"{name}.bin").write_bytes(struct.pack(f"<{IN_WORDS}I", *words))
    return {"name": name, "n": n, "key": rng.getrandbits(32)}


def build(root: Path) -> None:
    """Writes all of the corpus but its README and recordings into the empty folder `root`."""
    shutil.copytree(CORPUS / "kernels", root / "kernels")
    (root / "kernels/generated.cu").write_text(corpus_generate.source())
    (root / "cubins").mkdir()
    (root / "inputs").mkdir()
    with ThreadPoolExecutor(4) as pool:
        modules = list(pool.map(build_module, sorted(root.glob("kernels/*.cu"))))
    manifest = {
        "nvcc": NVCC,
        "flags": FLAGS,
        "targets": list(FLAGS),
        "in_words": IN_WORDS,
        "out_words": OUT_WORDS,
        "inputs": [build_input(root / "inputs", name) for name in INPUTS],
        "modules": modules,
    }
    # One line for each kernel.
    text = re.sub(r"\n {10,}|\n {8}(?=\})", " ", json.dumps(manifest, indent=2))
    (root / "manifest.json").write_text(text + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="compare, and write nothing"
    )
    check = parser.parse_args().check
    if not shutil.which("nvcc") or f"V{NVCC}" not in subprocess.getoutput(
        "nvcc --version"
    ):
        sys.exit(f"the corpus needs nvcc {NVCC} on PATH")

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        build(root)
        built = {
            p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()
        }
    stale = [
        path
        for path, data in sorted(built.items())
        if not (CORPUS / path).exists() or (CORPUS / path).read_bytes() != data
    ]
    if check and stale:
        sys.exit("these differ from a fresh build: " + ", ".join(map(str, stale)))
    for path in stale:
        (CORPUS / path).parent.mkdir(exist_ok=True)
        (CORPUS / path).write_bytes(built[path])
    print(f"{len(built) - len(stale)} files match a fresh build, {len(stale)} written")


if __name__ == "__main__":
    main()
