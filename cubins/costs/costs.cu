// What k paths through one warp cost. in[lane] names the lane's path, from 0 to 31.
// There is no #include, so that NVRTC can build this for Pascal.
#define KERNEL(name) \
  extern "C" __global__ void name(unsigned* out, const unsigned* in, long long* cycles, unsigned n)

// Each N gives different code, which the compiler cannot merge with another path's.
template <int N> __device__ __forceinline__ unsigned path(unsigned v, unsigned n) {
#pragma unroll 1
  for (unsigned i = 0; i < n; i++) {
    v = v * (2 * N + 3) + N;
    v ^= v >> (N % 7 + 3);
  }
  return v;
}

template <int N> __device__ __forceinline__ unsigned choose(unsigned which, unsigned v, unsigned n) {
  if constexpr (N == 31) return path<N>(v, n);
  else return which == N ? path<N>(v, n) : choose<N + 1>(which, v, n);
}

// Every block computes the same values. The first one keeps the time.
__device__ __forceinline__ void finish(unsigned* out, long long* cycles, unsigned v, long long start) {
  if (blockIdx.x == 0) cycles[threadIdx.x] = clock64() - start;
  out[threadIdx.x] = v;
}

// A loop for each path.
KERNEL(branched) {
  unsigned which = in[threadIdx.x & 31];
  long long start = clock64();
  unsigned v = choose<0>(which, threadIdx.x + 1, n);
  __syncwarp();
  finish(out, cycles, v, start);
}

// The same results from one loop, with the path folded into data.
KERNEL(folded) {
  unsigned which = in[threadIdx.x & 31], v = threadIdx.x + 1;
  unsigned factor = 2 * which + 3, shift = which % 7 + 3;
  long long start = clock64();
#pragma unroll 1
  for (unsigned i = 0; i < n; i++) {
    v = v * factor + which;
    v ^= v >> shift;
  }
  finish(out, cycles, v, start);
}

template <int N> __device__ __forceinline__ unsigned guarded(unsigned which, unsigned v) {
  asm volatile(
      "{ .reg .pred p; .reg .u32 t; setp.eq.u32 p, %1, %2;\n"
      "  @p mad.lo.u32 %0, %0, %3, %2; shr.u32 t, %0, %4; @p xor.b32 %0, %0, t; }"
      : "+r"(v) : "r"(which), "n"(N), "n"(2 * N + 3), "n"(N % 7 + 3));
  if constexpr (N == 31) return v;
  else return guarded<N + 1>(which, v);
}

// The same results from one loop that holds all 32 paths, each under a predicate.
KERNEL(predicated) {
  unsigned which = in[threadIdx.x & 31], v = threadIdx.x + 1;
  long long start = clock64();
#pragma unroll 1
  for (unsigned i = 0; i < n; i++) v = guarded<0>(which, v);
  finish(out, cycles, v, start);
}
