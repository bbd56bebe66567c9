// The signature that every kernel of the corpus has. See ../README.md.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;

// KERNEL(name, grid, block[, shared_bytes]). The launch shape goes into the manifest.
#define KERNEL(name, ...) extern "C" __global__ void name(const u32* in, u32* out, u32 n, u32 key)

// A kernel whose outputs are floats that depend on the hardware's approximations.
#define APPROXIMATE_KERNEL KERNEL

constexpr u32 IN_WORDS = 1024;
constexpr u32 OUT_WORDS = 512;
constexpr u32 ALL = 0xffffffffu;

__device__ inline u32 global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline u32 lane_id() { return threadIdx.x % 32; }

// `by` is from 1 to 31.
__device__ inline u32 rotl(u32 x, u32 by) { return x << by | x >> (32 - by); }

__device__ inline u64 wide(u32 low, u32 high) { return (u64)high << 32 | low; }

__device__ inline u32 fold(u64 x) { return (u32)x * 31u + (u32)(x >> 32); }

// A float from 0 up to 1, which is never subnormal.
__device__ inline float unit(u32 x) { return (x * 0x9e3779b1u >> 8) * 0x1p-24f; }

// A float's bits, with one pattern for every NaN, since compilers need not keep a NaN's payload.
__device__ inline u32 bits(float x) { return x != x ? 0x7fffffffu : __float_as_uint(x); }

__device__ inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
