// One warp that splits and rejoins in a region of each barrier class.
// Every loop is counted and none waits for another lane, so no barrier can keep it from ending.
#include <stdint.h>

// Each N gives different code, which the compiler cannot merge with another side's.
template <int N> __device__ __forceinline__ uint32_t work(uint32_t v, uint32_t turns) {
#pragma unroll 1
  for (uint32_t i = 0; i < turns; i++) {
    v = v * (4 * N + 5) + N;
    v ^= v >> (N + 3);
  }
  return v;
}

// mask[32 * k + lane] is the set of lanes that came out of region k together.
extern "C" __global__ void three_classes(uint32_t* out, const uint32_t* in, uint32_t* mask,
                                         long long* cycles, uint32_t n) {
  __shared__ uint32_t exchange[32];
  uint32_t lane = threadIdx.x, path = in[lane], v = path;
  long long start = clock64();

  // An if and an else: RECONVERGENT.
  if (path & 1) v = work<0>(v, n); else v = work<1>(v, n);
  mask[lane] = __activemask();

  // A region that some lanes leave through a BREAK: RELIABLE.
  if (path & 2) {
    if (path & 4) {
      v = work<2>(v, n + (path & 1));
      if (path & 8) goto left;
    } else {
      v = work<3>(v, n + (path & 1));
    }
    mask[32 + lane] = __activemask();
    v = work<4>(v, n);
  }
left:
  mask[64 + lane] = __activemask();

  // A region around a partial-mask warp sync: plain.
  uint32_t upper = __ballot_sync(0xffffffff, path & 16);
  if (path & 16) {
    exchange[lane] = work<5>(v, n + (path & 3));
    __syncwarp(upper);
    v += exchange[__ffs(upper) - 1];
  }
  mask[96 + lane] = __activemask();

  cycles[lane] = clock64() - start;
  out[lane] = v;
}
