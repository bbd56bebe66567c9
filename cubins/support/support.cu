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
