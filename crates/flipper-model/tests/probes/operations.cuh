// A kernel applies its operation to operands that are per-lane, uniform and immediate, since each
// mix compiles to other instructions. Each lane hashes its results into one word of `out`.
// Launch with 16 blocks of 32 threads; `in` holds three 64-bit operands for each thread.

// The types, named by their constraint letters.
typedef unsigned short h;
typedef unsigned r;
typedef unsigned long long l;
typedef float f;
typedef double d;

// Block `b` takes entries `b` to `b + 2` as its uniform operands.
__constant__ l uniforms[18] = {
    0x9e3779b97f4a7c15, 0xc06ea00000000022, 0x405a197e43078000, 0x0000000000000000,
    0xffffffffffffffff, 0x8000000080000000, 0x0000000000000007, 0x7ff800007fc00001,
    0x3ff00000bf800000, 0x000fffff007fffff, 0x00000000ffffffff, 0xbfe0000040200000,
    0x7fffffff7fffffff, 0x0000000100000020, 0xfff00000ff800000, 0xd1b54a32d192ed03,
    0x41e000004f000000, 0x0000000000008000,
};

template <class To, class From> __device__ __forceinline__ To as(From from) {
  To to = 0;
  memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

// Operand `n` of type `T`: the lane's, the block's, or a large or a small constant.
#define V(T, n) #T(as<T>(in[3 * thread + n]))
#define U(T, n) #T(as<T>(uniforms[blockIdx.x + n]))
#define LARGE(T) #T(T(-0x87fff7ef9))
#define SMALL(T) #T(T(13.25))

#define USE(R, text, ...)                                 \
  {                                                       \
    R result;                                             \
    asm volatile(text : "=" #R(result) : __VA_ARGS__);    \
    hash = (hash ^ as<l>(result)) * 0x9e3779b97f4a7c15;   \
    hash ^= hash >> 32;                                   \
  }

#define JOIN(a, b) a##b
#define NAME(number) JOIN(op, number)
#define KERNEL(uses)                                                           \
  extern "C" __global__ void NAME(__COUNTER__)(const l* in, r* out, r, r) {    \
    r thread = 32 * blockIdx.x + threadIdx.x;                                  \
    l hash = thread;                                                           \
    uses atomicXor(out + threadIdx.x, r(hash));                                \
  }

#define OP1(R, A, text) KERNEL(USE(R, text, V(A, 0)) USE(R, text, U(A, 0)))

#define OP2(R, A, B, text)                                                \
  KERNEL(USE(R, text, V(A, 0), V(B, 1)) USE(R, text, U(A, 0), U(B, 1))    \
         USE(R, text, V(A, 0), U(B, 1)) USE(R, text, U(A, 0), V(B, 1))    \
         USE(R, text, V(A, 0), LARGE(B)) USE(R, text, V(A, 0), SMALL(B))  \
         USE(R, text, U(A, 0), SMALL(B)) USE(R, text, LARGE(A), V(B, 1)))

#define OP3(R, A, B, C, text)                                                               \
  KERNEL(USE(R, text, V(A, 0), V(B, 1), V(C, 2)) USE(R, text, U(A, 0), U(B, 1), U(C, 2))    \
         USE(R, text, V(A, 0), U(B, 1), V(C, 2)) USE(R, text, V(A, 0), V(B, 1), U(C, 2))    \
         USE(R, text, V(A, 0), LARGE(B), V(C, 2)) USE(R, text, V(A, 0), V(B, 1), SMALL(C))  \
         USE(R, text, U(A, 0), SMALL(B), U(C, 2)) USE(R, text, V(A, 0), SMALL(B), SMALL(C)))
