// Kernels that put one warp's barriers under each strain that a class might govern.
//
// The active lanes are read right after every join, so no later join can hide what an earlier one did.
// Paths depend on the lane alone and every loop is counted, so the input changes neither masks nor time.
#include <stdint.h>

// Each N gives different code, which the compiler cannot merge with another side's.
template <int N> __device__ __forceinline__ uint32_t step(uint32_t v) {
  v = v * (4 * N + 5) + N;
  return v ^ v >> (N + 3);
}

// Too long for the compiler to predicate. Around a loop it might put a barrier that never splits.
template <int N> __device__ __forceinline__ uint32_t work(uint32_t v) {
#pragma unroll
  for (int i = 0; i < 8; i++) v = step<N>(v);
  return v;
}

template <int N> __device__ __forceinline__ uint32_t loop(uint32_t v, uint32_t turns) {
#pragma unroll 1
  do v = step<N>(v); while (--turns);
  return v;
}

// A word for each lane.
__shared__ volatile uint32_t slots[32];

// mask has two rows of 32. Row k holds the lanes that each thread ran with at look(k).
struct Thread {
  uint32_t* out;
  const uint32_t* in;
  uint32_t* mask;
  long long* cycles;
  uint32_t n;
  uint32_t lane = threadIdx.x, v = in[lane], seen[2] = {};
  long long start;

  // Reads the clock once the input has arrived.
  __device__ void begin() {
    slots[lane] = v;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(start) : : "memory");
  }
  __device__ void look(int k) { seen[k] = __activemask(); }
  __device__ void finish() {
    long long end;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(end), "+r"(v) : : "memory");
    out[lane] = v;
    mask[lane] = seen[0];
    mask[32 + lane] = seen[1];
    cycles[lane] = end - start;
  }
};

#define KERNEL(name) \
  __device__ __forceinline__ void name##_body(Thread& t); \
  extern "C" __global__ void name(uint32_t* out, const uint32_t* in, uint32_t* mask, long long* cycles, uint32_t n) { \
    Thread t{out, in, mask, cycles, n}; \
    t.begin(); \
    name##_body(t); \
    t.finish(); \
  } \
  __device__ __forceinline__ void name##_body(Thread& t)

KERNEL(if_else) {
  if (t.lane & 1) t.v = work<0>(t.v); else t.v = work<1>(t.v);
  t.look(0);
}

// A quarter of the lanes yield, in a counted poll of a word that nobody sets. The rest take two paths,
// so the join has lanes to merge even when it opens early.
KERNEL(yielder) {
  slots[t.lane] = 0;
  if (t.lane & 1) {
    t.v = work<0>(t.v);
  } else if (t.lane & 2) {
    t.v = work<1>(t.v);
  } else {
    uint32_t turns = t.n;
#pragma unroll 1
    do t.v = t.v * 5 + 1; while (--turns > slots[t.lane]);
  }
  t.look(0);
}

// As `yielder`, but they sleep. How long a sleep lasts varies, so the lanes that pass the join first
// then keep the warp busy for longer than that.
KERNEL(sleeper) {
  if (t.lane & 1) {
    t.v = work<0>(t.v);
  } else if (t.lane & 2) {
    t.v = work<1>(t.v);
  } else {
    t.v = work<2>(t.v);
    __nanosleep(4 * t.n);
  }
  t.look(0);
  slots[t.lane] = t.seen[0];  // Keeps the look next to the join.
#pragma unroll
  for (int i = 0; i < 160; i++) slots[t.lane] = t.v, t.v = slots[t.lane];
}

// Whichever side runs first then waits long for the other, which never yields.
KERNEL(marathon) {
  if (t.lane & 3) t.v = loop<0>(t.v, 256 * t.n); else t.v = loop<1>(t.v, 256 * t.n);
  t.look(0);
}

// Both sides chase pointers past the first-level cache, so changing sides on a stall would halve the time.
KERNEL(both_load) {
  uint32_t turns = t.n;
  if (t.lane & 1) {
#pragma unroll 1
    do t.v += __ldcg(t.in + (t.v * 5 + 1 & 7)); while (--turns);
  } else {
#pragma unroll 1
    do t.v ^= __ldcg(t.in + ((t.v >> 1) + 3 & 7)); while (--turns);
  }
  t.look(0);
}

// Returns its result, and a checksum of the lanes that it ran with after the join at each depth.
__device__ __noinline__ uint2 descend(uint32_t v, uint32_t path, uint32_t n) {
  uint2 below = {v, 0};
  if (path & 1) below = descend(v + 1, path >> 1, n); else below.x = work<0>(v);
  return {below.x * 3 + 1, below.y * 3 + __activemask()};
}

// The warp splits at each depth of a recursion, which saves and restores its barrier.
KERNEL(recursion) {
  uint2 result = descend(t.v, t.lane & 7, t.n);
  t.v = result.x;
  t.seen[0] = result.y;
}

// Some lanes exit from a region that the others go on to rejoin.
KERNEL(exits) {
  if (t.lane & 1) {
    t.v = work<0>(t.v);
    if (t.lane & 2) {
      t.finish();
      asm volatile("exit;");
    }
    t.v = work<1>(t.v);
  } else {
    t.v = work<2>(t.v);
  }
  t.look(0);
}

// Returns its result, and the lanes that it ran with after the inner and the outer join.
__device__ __noinline__ uint3 leave(uint32_t v, uint32_t path) {
  uint32_t inner = 0;
  if (path & 1) {
    if (path & 2) {
      v = work<0>(v);
      if (path & 4) goto left;
    } else {
      v = work<1>(v);
    }
    inner = __activemask();
    v = work<2>(v);
  }
left:
  return {v, inner, __activemask()};
}

// Some lanes leave the inner of two regions by BREAK. A compiler that knew the warp to be whole would
// sync it after the outer join, and hide that join's work. A second call, never made, keeps it guessing.
KERNEL(breaks) {
  if (t.lane >= 32) {
    t.out[t.lane] = leave(t.v, t.n).x;
    asm volatile("exit;");
  }
  uint3 result = leave(t.v, t.lane);
  t.v = result.x;
  t.seen[0] = result.y;
  t.seen[1] = result.z;
}

// The lanes of one side sync with each other.
KERNEL(inner_sync) {
  uint32_t odd = __ballot_sync(0xffffffff, t.lane & 1);
  if (t.lane & 1) {
    t.v = work<0>(t.v);
    __syncwarp(odd);
  } else {
    t.v = work<1>(t.v);
  }
  t.look(0);
}

__device__ __noinline__ uint32_t meet(uint32_t members) {
  __syncwarp(members);
  return __activemask();
}

// Most lanes sync, inside the region, with others that first have to pass its join. Those are few, so
// that they run first and the join merges them before it opens.
KERNEL(crossed_sync) {
  uint32_t all = __activemask(), inside = __ballot_sync(0xffffffff, (t.lane & 7) && (t.lane & 24));
  if (!(t.lane & 7)) {
    t.v = work<0>(t.v);
  } else if (!(t.lane & 24)) {
    t.v = work<1>(t.v);
  } else {
    t.v += meet(all);
  }
  t.look(0);
  t.seen[1] = meet(inside >> t.lane & 1 ? inside : all);
}
