"""Rebuilds the corpus's Triton kernels, each as a module of its own. It needs no GPU."""

import hashlib
import importlib
import json
import os
import runpy
import sys
from typing import Any

from corpus_build import CORPUS, FLAGS

TRITON = "3.9.0"
SIGNATURE = {"source": "*i32", "out": "*i32", "n": "i32", "key": "i32"}
ALIGNED = {(index,): [["tt.divisibility", 16]] for index in range(2)}


def build(
    triton: Any, kernel: Any, blocks: int, warps: int, approximate: bool
) -> dict[str, object]:
    name, hashes, shared_bytes = f"triton_{kernel.__name__}", {}, 0
    for target in FLAGS:
        compiled = triton.compile(
            triton.compiler.ASTSource(kernel, SIGNATURE, attrs=ALIGNED),
            target=triton.backends.compiler.GPUTarget("cuda", int(target[3:]), 32),
            options={"num_warps": warps, "enable_fp_fusion": False},
        )
        (CORPUS / f"cubins/{name}.{target}.cubin").write_bytes(compiled.asm["cubin"])
        hashes[target] = hashlib.sha256(compiled.asm["cubin"]).hexdigest()
        shared_bytes = max(shared_bytes, compiled.metadata.shared)
    launch = {
        "name": kernel.__name__,
        "grid": [blocks, 1, 1],
        "block": [32 * warps, 1, 1],
        "shared_bytes": shared_bytes,
        "approximate": approximate,
    }
    return {"name": name, "sha256": hashes, "kernels": [launch]}


def main() -> None:
    # Line tables would hold the path of the source.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    triton = importlib.import_module("triton")
    if triton.__version__ != TRITON:
        sys.exit(f"the corpus needs Triton {TRITON}")
    launches = runpy.run_path(str(CORPUS / "kernels/triton_kernels.py"))["LAUNCHES"]
    modules = [json.dumps(build(triton, *launch)) for launch in launches]
    (CORPUS / "triton.json").write_text("[\n" + ",\n".join(modules) + "\n]\n")


if __name__ == "__main__":
    main()
