// Kernels that show in what order the groups of a split warp run, and where they rejoin.
// Launch with one warp. Bit `lane` of `n` chooses the lane's path. Every loop is counted.
typedef unsigned u32;

#define KERNEL(name)                                                            \
  __device__ __forceinline__ u32 name##_body(u32* out, u32 lane, u32 n, u32 key, u32 v); \
  extern "C" __global__ void name(const u32* in, u32* out, u32 n, u32 key) {    \
    out[threadIdx.x] = name##_body(out, threadIdx.x, n, key, in[threadIdx.x]);  \
  }                                                                             \
  __device__ __forceinline__ u32 name##_body(u32* out, u32 lane, u32 n, u32 key, u32 v)

#define CHOSEN (n >> lane & 1)
// Records when the lane passed mark `k`, and with which others.
#define MARK(k) (out[64 * (k) + lane] = clock(), out[64 * (k) + 32 + lane] = __activemask())
// Keeps a path too long to be predicated.
#define WORK _Pragma("unroll 1") for (u32 i = 0; i < (key & 7) + 2; i++) v = v * 5 + (v >> 3)
// A loop that could be waiting for another thread, so the compiler gives it a YIELD.
#define POLL(count, word) \
  _Pragma("unroll 1") for (u32 i = 0; i < (count) && ((volatile u32*)out)[word] != 77; i++) v++

KERNEL(two_ways) {
  if (CHOSEN) { MARK(1); WORK; } else { MARK(2); WORK; v ^= 5; }
  MARK(3);
  return v;
}

KERNEL(nested) {
  if (CHOSEN) {
    MARK(1); WORK;
    if (lane & 4) { MARK(4); WORK; } else { MARK(5); WORK; v++; }
    MARK(6);
  } else { MARK(2); WORK; v ^= 5; }
  MARK(3);
  return v;
}

KERNEL(breaking) {
  if (lane % 5) {
    if (CHOSEN) { MARK(1); WORK; if (lane & 8) goto done; } else { MARK(2); WORK; v ^= 5; }
    MARK(3); WORK;
  }
done:
  MARK(4);
  return v;
}

KERNEL(early_exits) {
  if (CHOSEN) { MARK(1); WORK; out[lane] = v; asm volatile("exit;"); }
  MARK(2); WORK;
  if (lane & 2) { MARK(4); WORK; out[lane] = v; asm volatile("exit;"); }
  MARK(3);
  return v;
}

KERNEL(jump_table) {
  u32 mark, time, mask;
#define CASE(k) "L" #k ": mov.u32 %1, %%clock; activemask.b32 %2; mov.u32 %0, " #k "; bra END;"
  asm volatile("{ CASES: .branchtargets L1, L2, L3, L4; brx.idx %3, CASES;"
               CASE(1) CASE(2) CASE(3) CASE(4) "END: }"
               : "=r"(mark), "=r"(time), "=r"(mask) : "r"(CHOSEN + 2 * (~lane >> 3 & 1)));
  out[64 * mark + lane] = time;
  out[64 * mark + 32 + lane] = mask;
  MARK(5);
  return v;
}

KERNEL(yield_in_loop) {
  POLL(CHOSEN ? key : 1, 500);
  MARK(1); WORK; MARK(2);
  return v;
}

KERNEL(yield_on_both_sides) {
  if (CHOSEN) { MARK(1); POLL(key, 500); MARK(2); } else { MARK(3); POLL(key, 501); v *= 3; MARK(4); }
  MARK(5);
  return v;
}

KERNEL(sleeping) {
  if (CHOSEN) { MARK(1); __nanosleep(100); MARK(2); WORK; }
  MARK(3);
  return v;
}

KERNEL(sync_on_both_sides) {
  if (lane & 16) {
    if (CHOSEN) { MARK(1); WORK; __syncwarp(0xffff0000); MARK(2); }
    else { MARK(3); WORK; v ^= 5; __syncwarp(0xffff0000); MARK(4); }
    MARK(5);
  }
  MARK(6);
  return v;
}

KERNEL(sync_by_label) {
  u32 alike = __match_any_sync(~0u, CHOSEN + (lane & 16));
  if (lane & 16) {
    MARK(1); v = __ballot_sync(alike, v & 1);
    MARK(2); v += __shfl_sync(alike, v, lane);
    MARK(3);
  }
  MARK(4);
  return v;
}

// The recorder rewrites the inner branch in each mode. It jumps forward, over mark 1.
KERNEL(branch_modes) {
  if (key >> lane & 1) {
    if (CHOSEN) { MARK(1); WORK; }
    MARK(2); WORK;
  }
  return v;
}
