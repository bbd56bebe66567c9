"""A kernel that CuPy compiles, and some of CuPy's own."""

import cupy

collatz = cupy.RawKernel(
    """extern "C" __global__ void collatz(const unsigned* from, unsigned* steps) {
      unsigned at = blockIdx.x * blockDim.x + threadIdx.x, n = from[at], turns = 0;
      for (; n > 1 && turns < 200; turns++) n = n & 1 ? 3 * n + 1 : n / 2;
      steps[at] = turns + __shfl_xor_sync(~0u, turns, 1);
    }""",
    "collatz",
)
numbers = cupy.arange(1, 4097, dtype=cupy.uint32)
steps = cupy.empty_like(numbers)
collatz((32,), (128,), (numbers, steps))
print(steps.max())
