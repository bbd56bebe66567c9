// Kernels whose barriers, branches and warp syncs the experiments change.
// Every loop is bounded by a count. All blocks add into one zeroed output, and the first keeps the time.
#include <stdint.h>

struct Buffers {
  uint32_t* out;
  const uint32_t* in;
  uint32_t* mask;
  long long* cycles;
  uint32_t n;
  const uint32_t* heap;
  uint32_t words;
};

// Reads from a cache line somewhere in the heap, past the first-level cache.
__device__ __forceinline__ uint32_t scattered(const Buffers& b, uint32_t key) {
  return __ldcg(b.heap + __umulhi(key * 2654435761u, b.words));
}

// Each N gives different code, which the compiler cannot merge with another side's.
template <int N> __device__ __forceinline__ uint32_t step(uint32_t v) {
  v = v * (4 * N + 5) + N;
  return v ^ v >> (N + 3);
}

template <int N> __device__ __forceinline__ uint32_t loop(uint32_t v, uint32_t turns) {
#pragma unroll 1
  for (uint32_t i = 0; i < turns; i++) v = step<N>(v);
  return v;
}

// No loop, yet too long for the compiler to predicate.
template <int N> __device__ __forceinline__ uint32_t line(uint32_t v) {
#pragma unroll
  for (int i = 0; i < 16; i++) v = step<N>(v);
  return v;
}

// mask has six rows of a block's size. Row k holds the lanes that each thread of the first block ran
// with at look(k). The last is a checksum of the other blocks' looks.
constexpr int LOOKS = 5;

struct Thread {
  const Buffers& b;
  uint32_t path, v, seen[LOOKS] = {};
  long long start;

  __device__ Thread(const Buffers& b) : b(b), path(b.in[threadIdx.x & 31]), v(path + threadIdx.x) {
    // The clock is read once the input has arrived.
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, -1; mov.u64 %0, 0; @p mov.u64 %0, %%clock64; }"
                 : "=l"(start) : "r"(path) : "memory");
  }
  __device__ void look(int k) { seen[k] = __activemask(); }
  __device__ void finish() {
    long long end;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(end), "+r"(v) : : "memory");
    atomicAdd(b.out + threadIdx.x, v);
    uint32_t checksum = 0;
    for (int k = 0; k < LOOKS; k++) {
      if (blockIdx.x == 0) b.mask[k * blockDim.x + threadIdx.x] = seen[k];
      checksum = 3 * checksum + seen[k];
    }
    if (blockIdx.x == 0) b.cycles[threadIdx.x] = end - start;
    if (blockIdx.x != 0) atomicAdd(b.mask + LOOKS * blockDim.x + threadIdx.x, checksum);
  }
};

// A region of each barrier class, as in barriers.cu, for any number of warps.
// With READS, one side of each region also waits for memory.
template <bool READS> __device__ __forceinline__ void classes_body(Thread& t) {
  uint32_t n = t.b.n;
  auto read = [&] { return READS ? t.v + scattered(t.b, t.v + blockIdx.x) : t.v; };
  if (t.path & 1) t.v = loop<0>(read(), n); else t.v = loop<1>(t.v, n);
  t.look(0);
  if (t.path & 2) {
    if (t.path & 4) {
      t.v = loop<2>(read(), n + (t.path & 1));
      if (t.path & 8) goto left;
    } else {
      t.v = loop<3>(t.v, n + (t.path & 1));
    }
    t.look(1);
    t.v = loop<4>(t.v, n);
  }
left:
  t.look(2);
  uint32_t upper = __ballot_sync(0xffffffff, t.path & 16);
  if (t.path & 16) {
    t.v = loop<5>(read(), n + (t.path & 3));
    __syncwarp(upper);
    t.look(3);
  }
  t.look(4);
}

// One branch on the input. All branches go forward.
__device__ __forceinline__ void branch_body(Thread& t) {
  if (t.path & 1) { t.v = line<0>(t.v); t.look(0); } else { t.look(1); t.v = line<1>(t.v); }
  t.look(2);
}

// One branch on a parameter, which Blackwell's compiler makes a BRA.U.
__device__ __forceinline__ void parameter_body(Thread& t) {
  if (t.b.n) { t.v = line<0>(t.v); t.look(0); } else { t.look(1); t.v = line<1>(t.v); }
}

// Returns the lanes that leave the sync together.
__device__ __noinline__ uint32_t meet(uint32_t members) {
  __syncwarp(members);
  return __activemask();
}

// The lanes of n sync with each other, and so do the rest.
__device__ __forceinline__ uint32_t group(uint32_t n) { return n >> (threadIdx.x & 31) & 1 ? n : ~n; }

// Odd and even lanes come to one sync from the two sides of a branch. Every lane comes, and there is no loop.
__device__ __forceinline__ void sync_body(Thread& t) {
  if (t.path & 1) t.v = line<0>(t.v), t.seen[0] = meet(group(t.b.n)), t.v = step<2>(t.v ^ t.path);
  else t.v = line<1>(t.v), t.seen[0] = meet(group(t.b.n)), t.v = step<3>(t.v);
}

// The two sides of a branch shuffle with each other, which takes the out-of-line collective path.
__device__ __forceinline__ void collective_body(Thread& t) {
  uint32_t members = group(t.b.n);
  if (t.path & 1) t.v = line<2>(__shfl_xor_sync(members, line<0>(t.v), 1));
  else t.v = line<3>(__shfl_xor_sync(members, line<1>(t.v), 1));
  t.look(0);
}

// Two loops, each left early by some lanes, and both at once by others.
__device__ __forceinline__ void breaks_body(Thread& t) {
#pragma unroll 1
  for (uint32_t i = 0; i < t.b.n; i++) {
#pragma unroll 1
    for (uint32_t j = 0; j < t.b.n; j++) {
      t.v = step<0>(t.v);
      if (i + j == t.path) goto done;
      if (j == (t.path & 3)) break;
    }
    t.look(0);
    t.v = loop<1>(t.v, 1 + (t.path & 1));
  }
done:
  t.look(1);
}

// Lanes exit from inside regions that others go on to rejoin.
__device__ __forceinline__ void exits_body(Thread& t) {
  if (t.path & 1) {
    t.v = loop<0>(t.v, t.b.n + (t.path & 2));
    if (t.path & 4) {
      atomicAdd(t.b.out + threadIdx.x, t.v);
      asm volatile("exit;");
    }
    t.v = loop<1>(t.v, t.b.n);
  } else {
    t.v = loop<2>(t.v, t.b.n);
  }
  t.look(0);
}

template <int N> __device__ __noinline__ uint32_t call(uint32_t v, uint32_t path, uint32_t n) {
  if (path & 1) v = loop<N>(v, n + (path & 2));
  else if constexpr (N > 0) v = call<N - 1>(v, path >> 1, n);
  else v = loop<6>(v, n + (path & 2));
  return step<N>(v) + __activemask();
}

// The warp splits at each of three depths of calls.
__device__ __forceinline__ void calls_body(Thread& t) {
  t.v = call<2>(t.v, t.path, t.b.n);
  t.look(0);
}

// Odd lanes wait for flags, half of which even lanes set, and give up after 8 n turns. Their outputs
// do not depend on how long they waited, but the time does.
__device__ __forceinline__ void spin_body(Thread& t) {
  __shared__ volatile uint32_t flags[1024];
  flags[threadIdx.x] = 0;
  __syncwarp();
  if (t.path & 1) {
#pragma unroll 1
    for (uint32_t turn = 0; turn < 8 * t.b.n && !flags[threadIdx.x]; turn++) {}
    t.v = step<0>(t.v);
  } else {
    t.v = loop<1>(t.v, t.b.n + (t.path & 2));
    flags[threadIdx.x ^ 1] = t.path & 4;
    t.v = loop<2>(t.v, t.b.n);
  }
  t.look(0);
}

__device__ __forceinline__ uint32_t memory_load(const Buffers& b) {
  uint32_t sum = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) sum += scattered(b, 8 * (blockIdx.x * blockDim.x + threadIdx.x) + i + sum);
  return sum;
}

__device__ __forceinline__ uint32_t tensor_load(const Buffers&) {
  uint32_t low = 0, high = 0, small = 0x2c002c00;
#pragma unroll
  for (int i = 0; i < 128; i++)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %2}, {%2}, {%0, %1};"
                 : "+r"(low), "+r"(high) : "r"(small));
  return low ^ high;
}

#define PARAMETERS uint32_t* out, const uint32_t* in, uint32_t* mask, long long* cycles, uint32_t n
#define RUN(body) \
  Thread thread(buffers); \
  body(thread); \
  thread.finish();
#define KERNEL(name, body) \
  extern "C" __global__ void name(PARAMETERS) { \
    Buffers buffers{out, in, mask, cycles, n}; \
    RUN(body) \
  }
// The block's upper half of warps makes the load, so each scheduler has warps of both kinds.
#define BESIDE(name, body, load) \
  extern "C" __global__ void name(PARAMETERS, const uint32_t* heap, uint32_t words) { \
    Buffers buffers{out, in, mask, cycles, n, heap, words}; \
    if (__shfl_sync(0xffffffff, threadIdx.x, 0) >= blockDim.x / 2) { \
      atomicAdd(out + threadIdx.x, load(buffers)); \
      return; \
    } \
    RUN(body) \
  }

KERNEL(classes, classes_body<false>)
KERNEL(branch, branch_body)
KERNEL(parameter_branch, parameter_body)
KERNEL(warp_sync, sync_body)
KERNEL(collective, collective_body)
KERNEL(nested_breaks, breaks_body)
KERNEL(early_exits, exits_body)
KERNEL(calls, calls_body)
KERNEL(spin_wait, spin_body)
BESIDE(classes_beside_memory, classes_body<false>, memory_load)
BESIDE(classes_reading_memory, classes_body<true>, memory_load)
BESIDE(classes_beside_tensor, classes_body<false>, tensor_load)
BESIDE(branch_beside_memory, branch_body, memory_load)
BESIDE(branch_beside_tensor, branch_body, tensor_load)
BESIDE(sync_beside_memory, sync_body, memory_load)
BESIDE(sync_beside_tensor, sync_body, tensor_load)
