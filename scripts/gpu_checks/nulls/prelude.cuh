// What the generated kernels are built from. SITE, OTHER and the like are the marks of edits.py.
typedef unsigned u32;
typedef unsigned long long u64;
#define INLINE static __device__ __forceinline__

// `zero` is always 0, which the compiler cannot know.
#define PARAMETERS u32 *out, const u32 *in, u32 *aux, u64 *cycles, u32 key, u32 zero
// The short loop waits for the load, so that no clock window holds it.
#define BEGIN                                                    \
  const u32 id = blockIdx.x * blockDim.x + threadIdx.x;          \
  const u32 lane = threadIdx.x % 32, warp = id / 32, x = in[id]; \
  u32 v = work<0x45d9f3b>(x + key, 2);
#define END out[id] = v;

#define TIMED(element, ...)               \
  {                                       \
    u64 start = clock64();                \
    __VA_ARGS__;                          \
    cycles[element] = clock64() - start;  \
  }

#define SPECIAL(type, constraint, width, name)                            \
  INLINE type name() {                                                    \
    type value;                                                           \
    asm volatile("mov." width " %0, %%" #name ";" : constraint(value));   \
    return value;                                                         \
  }
SPECIAL(u64, "=l", "u64", globaltimer)
SPECIAL(u64, "=l", "u64", gridid)
SPECIAL(u32, "=r", "u32", smid)
SPECIAL(u32, "=r", "u32", warpid)

template <u32 K> INLINE u32 times(u32 v, u32 plus = 0) {
  asm volatile("mad.lo.u32 %0, %0, %1, %2;" : "+r"(v) : "n"(K), "r"(plus));
  return v;
}

// One chain of dependent instructions. Longer stalls make it up to about twice as slow.
template <u32 K> INLINE u32 work(u32 v, u32 turns) {
#pragma unroll 1
  for (u32 i = 0; i < turns; i++) v = times<K>(v ^ v >> 7);
  return v;
}

// Four independent chains, which longer stalls make several times as slow.
template <u32 K> INLINE u32 wide_work(u32 v, u32 turns) {
  u32 a = v + 1, b = v + 2, c = v + 3;
#pragma unroll 1
  for (u32 i = 0; i < turns; i++) {
    v = times<K>(v ^ v >> 7), a = times<K>(a ^ a >> 9);
    b = times<K>(b ^ b >> 11), c = times<K>(c ^ c >> 13);
  }
  return v ^ a ^ b ^ c;
}

constexpr __device__ u32 inverse(u32 odd) {
  u32 result = odd;
  for (int i = 0; i < 5; i++) result *= 2 - odd * result;
  return result;
}

// Gives `v` back, unless SITE is changed.
INLINE u32 there_and_back(u32 v, u32 zero) {
  return times<inverse(SITE)>(times<SITE>(v) ^ zero);
}

// A number below `count` that depends on all of `bits`.
INLINE u32 draw(u32 bits, u32 count) {
  bits = (bits ^ bits >> 16) * 0x85ebca6b + 0x9e3779b9;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return __umulhi(bits ^ bits >> 16, count);
}

INLINE bool is_split() { return __activemask() != 0xffffffff; }

// Keeps the GPU busy while the truth's loop queues its launches.
extern "C" __global__ void gate(u32 *out, u32 turns) { *out = work<OTHER>(turns + threadIdx.x, turns); }
