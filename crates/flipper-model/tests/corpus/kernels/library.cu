// Kernels as a library author writes them: templates, vector loads and cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "corpus.cuh"

namespace cg = cooperative_groups;

KERNEL(tile_reduce, 2, 64) {
    auto block = cg::this_thread_block();
    auto tile = cg::tiled_partition<8>(block);
    const u32 i = block.group_index().x * block.size() + block.thread_rank();
    out[i] = cg::reduce(tile, in[i], cg::plus<u32>());
    out[128 + i] = bits(cg::reduce(tile, unit(in[i]), cg::greater<float>()));
    out[256 + i] = tile.ballot(in[i] & 1) + tile.shfl(in[i], tile.meta_group_rank() % 8);
}

KERNEL(tile_scan, 1, 128) {
    auto block = cg::this_thread_block();
    auto warp = cg::tiled_partition<32>(block);
    __shared__ u32 totals[4];
    const u32 i = block.thread_rank();
    u32 sum = cg::inclusive_scan(warp, in[i]);
    if (warp.thread_rank() == warp.size() - 1) totals[warp.meta_group_rank()] = sum;
    block.sync();
    for (u32 w = 0; w < warp.meta_group_rank(); ++w) sum += totals[w];
    out[i] = sum;
}

KERNEL(labelled_groups, 1, 64) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const u32 i = threadIdx.x;
    auto group = cg::labeled_partition(warp, (int)(in[i] % 4));
    out[i] = group.size() << 8 | group.thread_rank();
    out[64 + i] = group.shfl(in[64 + i], 0);
}

template <typename T>
struct Indexed {
    T value;
    int index;
};

template <int Width, typename T>
__device__ __forceinline__ Indexed<T> arg_max(Indexed<T> mine) {
#pragma unroll
    for (int offset = Width / 2; offset > 0; offset >>= 1) {
        const T value = __shfl_xor_sync(ALL, mine.value, offset, Width);
        const int index = __shfl_xor_sync(ALL, mine.index, offset, Width);
        if (value > mine.value || (value == mine.value && index < mine.index))
            mine = {value, index};
    }
    return mine;
}

KERNEL(arg_maxima, 1, 128) {
    const int i = threadIdx.x;
    out[i] = arg_max<32>(Indexed<float>{unit(in[i]), i}).index;
    out[128 + i] = arg_max<16>(Indexed<i64>{((const i64*)in)[i], i}).index;
}

__device__ __forceinline__ uint4 philox_round(uint4 c, uint2 k) {
    const u64 p = 0xD2511F53ull * c.x, q = 0xCD9E8D57ull * c.z;
    return make_uint4((u32)(q >> 32) ^ c.y ^ k.x, (u32)q, (u32)(p >> 32) ^ c.w ^ k.y, (u32)p);
}

KERNEL(philox, 2, 64) {
    const uint4* __restrict__ counters = reinterpret_cast<const uint4*>(in);
    uint4 c = __ldg(counters + global_id());
    uint2 k = make_uint2(key, n);
#pragma unroll
    for (int round = 0; round < 10; ++round, k.x += 0x9E3779B9u, k.y += 0xBB67AE85u)
        c = philox_round(c, k);
    reinterpret_cast<uint4*>(out)[global_id()] = c;
}

template <typename T>
__device__ __forceinline__ T clamp(T x, T low, T high) {
    return x < low ? low : high < x ? high : x;
}

KERNEL(quantize, 2, 128) {
    const uint4 v = reinterpret_cast<const uint4*>(in)[global_id()];
    const float scale = 400.0f / (1.0f + unit(key));
    auto level = [=](u32 x) {
        return (i8)clamp(__float2int_rn((unit(x) - 0.5f) * scale), -128, 127);
    };
    reinterpret_cast<char4*>(out)[global_id()] = {level(v.x), level(v.y), level(v.z), level(v.w)};
}

KERNEL(packed_dot, 1, 64) {
    const u32 i = threadIdx.x;
    int sum = 0;
    for (u32 j = 0; j < n / 32; ++j) sum = __dp4a((int)in[j * 64 + i], (int)in[512 + j], sum);
    out[i] = sum;
    out[64 + i] = __vadd4(in[i], in[64 + i]);
}

KERNEL(strided_gather, 3, 128) {
    const i64 shape[3] = {5, 3 + n % 5, 2 + key % 9}, strides[3] = {1, 97, 7};
    i64 rest = (i64)blockIdx.x * blockDim.x + threadIdx.x, offset = 0;
    if (rest >= shape[0] * shape[1] * shape[2]) return;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
        offset += rest % shape[axis] * strides[axis];
        rest /= shape[axis];
    }
    out[global_id()] = in[offset];
}

// A maximum of floats, built from compare-and-swap.
KERNEL(atomic_float_max, 2, 64) {
    const float value = unit(in[global_id()]);
    u32* cell = out + global_id() % 4;
    u32 seen = 0;
    // Each failure means that another of the 128 threads succeeded.
    for (int attempt = 0; attempt < 129 && __uint_as_float(seen) < value; ++attempt) {
        const u32 expected = seen;
        seen = atomicCAS(cell, expected, __float_as_uint(value));
        if (seen == expected) break;
    }
}

// Whichever block finishes last adds up the partial sums.
KERNEL(last_block_sum, 4, 64) {
    __shared__ bool is_last;
    const u32 sum = __reduce_add_sync(ALL, in[global_id()]);
    if (lane_id() == 0) out[2 + global_id() / 32] = sum;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(out, gridDim.x) == gridDim.x - 1;
    __syncthreads();
    if (!is_last || threadIdx.x != 0) return;
    __threadfence();
    for (u32 i = 0; i < 2 * gridDim.x; ++i) out[1] += ((volatile u32*)out)[2 + i];
}
