// How many Collatz steps each lane waits for the slowest of its warp, up to a limit.
__global__ void collatz(unsigned* waits, const unsigned* starts, int limit) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned v = starts[i] + 1, n = 0;
  while (v != 1 && n < limit) {
    v = v & 1 ? 3 * v + 1 : v / 2;
    n++;
  }
  waits[i] = __reduce_max_sync(0xffffffff, n) - n;
}
