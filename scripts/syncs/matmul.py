"""Compiles a Triton matrix product into the cache that TRITON_CACHE_DIR names. It needs no GPU.

Its tiles have 32 rows, for which Triton uses mma.sync. From 64 it uses wgmma on Hopper, which
flipper's model does not run.
"""

# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator"
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: int,
    k: int,
    TILE: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, k, TILE):
        left = tl.load(a + rows[:, None] * k + (start + inner)[None, :])
        right = tl.load(b + (start + inner)[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


if __name__ == "__main__":
    signature = {
        "a": "*fp16",
        "b": "*fp16",
        "c": "*fp16",
        "n": "i32",
        "k": "i32",
        "TILE": "constexpr",
    }
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(5)}
    source = ASTSource(matmul, signature, {"TILE": 32}, aligned)
    triton.compile(source, target=GPUTarget("cuda", int(sys.argv[1]), 32))
