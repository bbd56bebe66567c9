"""Triton kernels with the corpus's signature. `scripts/corpus_triton.py` compiles them."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def unit(words):
    return ((words * 0x1E3779B1 >> 8) & 0xFFFFFF).to(tl.float32) / (1 << 24)


@triton.jit
def store_floats(at, values):
    tl.store(at, values.to(tl.float32).to(tl.int32, bitcast=True))


@triton.jit
def multiply(source, out, n, kind: tl.constexpr, sums: tl.constexpr):
    """A pipelined 32 by 16 product over `n / 32` steps, of numbers staged in `out`."""
    words = tl.arange(0, 512)
    tl.store(
        out + words, tl.load(source + words) * 0x1E3779B1 & ~0x40004000 | 0x30003000
    )
    tl.debug_barrier()
    data = out.to(tl.pointer_type(kind))
    rows, columns, depth = tl.arange(0, 32), tl.arange(0, 16), tl.arange(0, 32)
    total = tl.zeros((32, 16), sums)
    for step in range(tl.cdiv(n, 32)):
        a = tl.load(data + rows[:, None] * 8 + depth + step * 32)
        at = data + 128 + depth[:, None] * 8 + columns + step * 16
        b = tl.load(at, step * 32 + depth[:, None] < n, 0)
        total = tl.dot(a, b, total, out_dtype=sums)
    tl.debug_barrier()
    tl.store(out + rows[:, None] * 16 + columns, total.to(tl.int32, bitcast=True))


@triton.jit
def matmul_halves(source, out, n, key):
    multiply(source, out, n, tl.float16, tl.float32)


@triton.jit
def matmul_floats(source, out, n, key):
    multiply(source, out, n, tl.float32, tl.float32)


@triton.jit
def matmul_bytes(source, out, n, key):
    multiply(source, out, n, tl.int8, tl.int32)


@triton.jit
def attention(source, out, n, key):
    rows, lanes = tl.arange(0, 32), tl.arange(0, 16)
    tile = rows[:, None] * 16 + lanes
    queries = (tl.load(source + tile) % 3).to(tl.bfloat16)
    top, weight = tl.full((32,), -1e3, tl.float32), tl.zeros((32,), tl.float32)
    total = tl.zeros((32, 16), tl.float32)
    for step in range(n // 64):
        keys = (tl.load(source + 128 * step + tile) % 2).to(tl.bfloat16)
        scores = tl.dot(queries, tl.trans(keys))
        scores = tl.where(rows[:, None] + step >= rows, scores, -1e3)
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, scale = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        top, weight = higher, weight * scale + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.bfloat16), keys, total * scale[:, None])
    store_floats(out + tile, total / weight[:, None])


@triton.jit
def pointwise(source, out, n, key):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    x = unit(tl.load(source + at, at < 2 * n, 0, eviction_policy="evict_last")) - 0.5
    y = unit(tl.load(source + at % n, eviction_policy="evict_first")).to(tl.float16)
    gelu = x * 0.5 * (1 + libdevice.erf(x * 0.707)) + tl.sigmoid(x) * libdevice.tanh(x)
    narrow = x.to(tl.float8e4nv).to(tl.bfloat16) + y.to(tl.float8e5).to(tl.bfloat16)
    store_floats(out + at, gelu + y.to(tl.float32) + narrow + tl.rand(key, at))


@triton.jit
def layer_norm(source, out, n, key):
    tl.extra.cuda.gdc_wait()
    at = tl.arange(0, 256)
    row = tl.program_id(0) * 256 + at
    x = unit(tl.load(source + row, at < n, 0)).to(tl.float16).to(tl.float32)
    centred = x - tl.sum(x) / n
    y = centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.extra.cuda.gdc_launch_dependents()
    y += tl.max(tl.abs(y)) + tl.min(x) + tl.argmax(x, 0) + tl.cumsum(x, 0)
    tl.atomic_add(out.to(tl.pointer_type(tl.float32)) + row, y, sem="relaxed")


@triton.jit
def sort_and_count(source, out, n, key):
    at = tl.arange(0, 256)
    x = tl.load(source + at)
    tl.store(out + at, tl.sort(x) + tl.gather(x, x & 255, 0) + tl.xor_sum(x, 0))
    tl.store(out + 256 + tl.arange(0, 32), tl.histogram(x & 31, 32))
    tl.atomic_max(out + 288 + at % 8, tl.cumsum(x // n, 0))


# Each kernel's blocks and warps, and whether it is approximate.
LAUNCHES = [
    (matmul_halves, 1, 2, False),
    (matmul_floats, 1, 2, False),
    (matmul_bytes, 1, 2, False),
    (attention, 1, 2, True),
    (pointwise, 2, 2, True),
    (layer_norm, 2, 2, True),
    (sort_and_count, 1, 4, False),
]
