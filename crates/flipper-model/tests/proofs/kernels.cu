// Kernels whose syncs can or cannot be switched off with a proof that they end.
// nvcc 13.0.88: nvcc -cubin -arch=sm_90a kernels.cu -o kernels.cubin

#define KERNEL(name) extern "C" __global__ void name(unsigned* out, unsigned n)
#define EACH(i, n) _Pragma("unroll 1") for (unsigned i = 0; i < (n); i++)

__shared__ volatile unsigned slots[128];

__device__ unsigned exchange(unsigned value) {
  slots[threadIdx.x] = value;
  __syncthreads();
  return slots[threadIdx.x ^ 32];
}

KERNEL(counted) {
  unsigned x = threadIdx.x;
  EACH(i, n + blockIdx.x) x = exchange(x) * 3;
  out[threadIdx.x] = x;
}

KERNEL(indexed) { out[exchange(threadIdx.x)] = n; }

// A subroutine under a branch on what was read.
KERNEL(divided) { out[threadIdx.x] = __float_as_uint(n / __uint_as_float(exchange(threadIdx.x))); }

KERNEL(trips_from_memory) {
  unsigned x = 1, trips = exchange(n);
  EACH(i, trips) x = x * 5 + 1;
  out[threadIdx.x] = x;
}

// No arithmetic leads from what was read to the count of trips.
KERNEL(trips_from_a_branch) {
  unsigned x = 1, trips = n;
  if (exchange(n) == 7) {
    EACH(i, 1) out[0] = out[1] = out[2] = out[3] = out[4] = out[5] = out[6] = out[7] = out[8] = atomicAdd(out + 9, 1);
    trips = ~0u;
  }
  EACH(i, trips) x = x * 5 + 1;
  out[threadIdx.x] = x;
}

KERNEL(barrier_from_memory) {
  if (exchange(n)) out[threadIdx.x] = exchange(1);
}

KERNEL(barriers_by_thread) {
  EACH(i, threadIdx.x / 32 + n) out[threadIdx.x] += exchange(i);
}

KERNEL(part_of_a_block) {
  slots[threadIdx.x] = n;
  asm volatile("bar.sync 1, 64;" ::: "memory");
  out[threadIdx.x] = slots[threadIdx.x ^ 32];
}

// The count of trips passes from lane to lane after a join.
KERNEL(trips_from_a_shuffle) {
  unsigned x = threadIdx.x;
  EACH(i, threadIdx.x % 4) x = x * 5 + 1;
  unsigned trips = __shfl_xor_sync(~0u, n + threadIdx.x, 1);
  EACH(i, trips) x = x * 3 + 1;
  out[threadIdx.x] = x;
}

__device__ void multiply(float (&d)[4], unsigned long long matrix) {
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned;"
      "wgmma.wait_group.sync.aligned 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(matrix)
      : "memory");
}

KERNEL(wgmma_counted) {
  float d[4] = {};
  EACH(i, n) {
    exchange(i);
    multiply(d, i);
  }
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}

KERNEL(trips_from_wgmma) {
  float d[4] = {};
  exchange(n);
  multiply(d, n);
  unsigned x = 1;
  EACH(i, __float_as_uint(d[3])) x = x * 5 + 1;
  out[threadIdx.x] = x;
}
