// Kernels that wait on each other, some for ever. They are for the model only: never launch them.
typedef unsigned u32;

extern "C" __global__ void spin_lock(u32* out) {
  while (atomicCAS(out, 0, 1)) {}
  __threadfence();
  ((volatile u32*)out)[1] += 1;
  __threadfence();
  atomicExch(out, 0);
}

// The last block goes first.
extern "C" __global__ void blocks_in_turn(volatile u32* out) {
  u32 turn = gridDim.x - 1 - blockIdx.x;
  while (out[0] != turn) {}
  __syncthreads();
  out[0] = turn + 1;
}

extern "C" __global__ void no_flag(volatile u32* out) {
  while (!out[0]) {}
}

extern "C" __global__ void crossed_barriers(u32* out) {
  asm volatile("bar.sync %0;" ::"r"(threadIdx.x / 32));
  out[0] = 1;
}
