// Built as relocatable code and then linked, so each function has a section of its own.
#include "corpus.cuh"

#define APART __device__ __noinline__

__constant__ u32 primes[4] = {2654435761u, 2246822519u, 3266489917u, 668265263u};
__device__ u32 salts[4] = {11, 22, 33, 44};
__shared__ u32 common[64];

APART u32 stir(u32 x) { return rotl(x * primes[x % 4], 13) + salts[x >> 30]; }

APART u32 halve(u32 x, u32 depth) {
    if (depth == 0 || x % 5 == 0) return stir(x);
    u32 left = halve(x / 2, depth - 1);
    return left ^ halve(x + left, depth - 1);
}

APART u32 twice(u32 x) { return 2 * x + 1; }

APART u32 neighbour(u32 x) {
    common[threadIdx.x] = x;
    __syncthreads();
    return common[63 - threadIdx.x] + __shfl_xor_sync(ALL, x, 1);
}

APART float ratio(float a, u32* to) {
    u32 scratch[8];
    for (u32 i = 0; i < 8; i++) scratch[i] = stir(*to + i);
    *to = scratch[*to % 8];
    return a / (1.5f + unit(*to));
}

__device__ u32 (*table[2])(u32) = {stir, twice};

struct Shape {
    __device__ virtual u32 area(u32 x) const { return x * 3; }
};

struct Square : Shape {
    __device__ u32 area(u32 x) const override { return x * x; }
};

KERNEL(calls_apart, 2, 64) {
    u32 g = global_id(), x = in[g];
    out[g] = x & 1 ? halve(x, 3) : stir(x);
    out[128 + g] = neighbour(x);
    out[256 + g] = bits(ratio(unit(x), &x)) + x;
    out[384 + g] = fold(wide(x, key) / (n + x % 9));
}

KERNEL(calls_by_pointer, 1, 64) {
    u32 t = threadIdx.x, x = in[t];
    u32 (*volatile chosen)(u32) = x & 2 ? twice : stir;
    Shape shape;
    Square square;
    const Shape* volatile either = x & 4 ? &shape : &square;
    out[t] = table[x & 1](x), out[64 + t] = chosen(x), out[128 + t] = either->area(x);
}
