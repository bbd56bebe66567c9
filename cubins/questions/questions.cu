// Kernels for four questions that CUDA programmers ask. Every loop is bounded by a count.
#include <cooperative_groups.h>
#include <stdint.h>

#define KERNEL(name) \
  extern "C" __global__ void name(uint32_t* out, const uint32_t* in, long long* cycles, uint32_t n)

template <int N> __device__ __forceinline__ uint32_t step(uint32_t v) {
  v = v * (4 * N + 5) + N;
  return v ^ v >> (N + 3);
}

template <int N> __device__ __forceinline__ uint32_t loop(uint32_t v, uint32_t turns) {
#pragma unroll 1
  for (uint32_t i = 0; i < turns; i++) v = step<N>(v);
  return v;
}

// Times a function of the thread's input.
template <class Work> __device__ __forceinline__ void timed(uint32_t* out, const uint32_t* in, long long* cycles, Work work) {
  uint32_t v = in[threadIdx.x];
  long long start, end;
  // The clock is read once the input has arrived, and again once the result is there.
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, -1; mov.u64 %0, 0; @p mov.u64 %0, %%clock64; }"
               : "=l"(start), "+r"(v) : : "memory");
  v = work(v);
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(end), "+r"(v) : : "memory");
  cycles[threadIdx.x] = end - start;
  out[threadIdx.x] = v;
}
#define TIMED(...) timed(out, in, cycles, [&](uint32_t v) __VA_ARGS__)

// 1. Half-warp split. The input is 0 or 1 for each half of the warp.
__device__ __forceinline__ bool side(const uint32_t* in) { return in[threadIdx.x / 16]; }

KERNEL(distinct_sides) {
  bool upper = side(in);
  TIMED({ v = upper ? loop<0>(v, n) : loop<1>(v, n); __syncwarp(); return v; });
}

// The usual first attempt: both sides run the same code on different values.
KERNEL(alike_sides) {
  bool upper = side(in);
  TIMED({
    _Pragma("unroll 1") for (uint32_t i = 0; i < n; i++)
      if (upper) v = step<0>(v + 1); else v = step<0>(v + 2);
    __syncwarp();
    return v;
  });
}

// 2. Needless barriers. n is a multiple of the block's size, so no loop diverges.
template <int UNROLL> __device__ __forceinline__ uint32_t two_loops(uint32_t v, uint32_t first, uint32_t n, uint32_t stride) {
#pragma unroll UNROLL
  for (uint32_t i = first; i < n; i += stride) v = step<0>(v + i);
#pragma unroll UNROLL
  for (uint32_t i = first; i < n; i += stride) v = step<1>(v + i);
  return v;
}

KERNEL(rolled) { TIMED({ return two_loops<1>(v, threadIdx.x, n, blockDim.x); }); }
KERNEL(unrolled_by_4) { TIMED({ return two_loops<4>(v, threadIdx.x, n, blockDim.x); }); }

// The same loops for 32 threads and n = 256, with a count that the compiler knows.
KERNEL(constant_count) {
  TIMED({
    _Pragma("unroll") for (uint32_t turn = 0; turn < 8; turn++) v = step<0>(v + threadIdx.x + 32 * turn);
    _Pragma("unroll") for (uint32_t turn = 0; turn < 8; turn++) v = step<1>(v + threadIdx.x + 32 * turn);
    return v;
  });
}

// 3 and 4. n turns of the same work, with nothing or one kind of sync in each.
template <class Sync> __device__ __forceinline__ uint32_t turns(uint32_t v, uint32_t n, Sync sync) {
#pragma unroll 1
  for (uint32_t i = 0; i < n; i++) v = sync(step<0>(v));
  return v;
}
#define TURNS(...) TIMED({ return turns(v, n, [&](uint32_t v) __VA_ARGS__); })

KERNEL(no_sync) { TURNS({ return v; }); }
KERNEL(syncwarp) { TURNS({ __syncwarp(); return v; }); }
KERNEL(syncthreads) { TURNS({ __syncthreads(); return v; }); }

KERNEL(shared_reduction) {
  __shared__ uint32_t sums[32];
  TURNS({
    _Pragma("unroll") for (int distance = 16; distance > 0; distance /= 2) {
      sums[threadIdx.x] = v;
      __syncwarp();
      v += sums[threadIdx.x ^ distance];
      __syncwarp();
    }
    return v;
  });
}

KERNEL(shuffle_reduction) {
  TURNS({
    _Pragma("unroll") for (int distance = 16; distance > 0; distance /= 2) v += __shfl_xor_sync(0xffffffff, v, distance);
    return v;
  });
}

// 3. Each lane's output is the size of its coalesced group, in a function that both sides call.
__device__ __noinline__ uint32_t group_size() { return cooperative_groups::coalesced_threads().size(); }

KERNEL(coalesced) {
  TIMED({
    uint32_t size;
    if (v & 1) v = loop<0>(v, n), size = group_size(), v = loop<2>(v, n);
    else v = loop<1>(v, n), size = group_size(), v = loop<3>(v, n);
    out[32 + threadIdx.x] = v;
    return size;
  });
}
