// The worker's own kernels.

// Reads loaded code back, one instruction word to a thread.
extern "C" __global__ void copy(uint4* to, const uint4* from, unsigned long long words) {
  unsigned word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word < words) to[word] = from[word];
}

// Keeps the GPU busy while the host queues a timed launch. The count bounds it whatever the clock does.
extern "C" __global__ void wait(unsigned cycles) {
  long long start = clock64();
#pragma unroll 1
  for (unsigned turn = 0; turn < cycles && clock64() - start < cycles; turn++) {}
}

// Reports what a launch left in `working`, and restores it for the next. `record` is host memory
// and `shadow` the GPU's copy of it, so only words that have changed cross the bus.
extern "C" __global__ void settle(uint4* record, uint4* shadow, uint4* working,
                                  const uint4* pristine, unsigned long long words) {
  unsigned word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word >= words) return;
  uint4 known = shadow[word], initial = pristine[word];
#if __CUDA_ARCH__ >= 900
  // It may have started before the launch's writes have landed.
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  uint4 left = working[word];
  working[word] = initial;
  if ((left.x ^ known.x) | (left.y ^ known.y) | (left.z ^ known.z) | (left.w ^ known.w)) {
    record[word] = shadow[word] = left;
  }
}

// Poisons shared memory, which otherwise holds what the last launch left. A block takes all that
// it may have, so that each multiprocessor gets one.
extern "C" __global__ void scrub(unsigned words) {
  extern __shared__ uint4 shared[];
  const unsigned poison = 0x7ff57ff5;
#pragma unroll 1
  for (unsigned word = threadIdx.x; word < words; word += blockDim.x) {
    shared[word] = make_uint4(poison, poison, poison, poison);
  }
}
