// Votes, shuffles, matches, reductions and block barriers.
#include "corpus.cuh"

KERNEL(votes, 1, 128) {
    u32 t = threadIdx.x, x = in[t];
    out[t] = __ballot_sync(ALL, x & 1);
    out[128 + t] = __any_sync(ALL, x % 41 == 7) | __all_sync(ALL, x % 43 != 7) << 1 |
                   __uni_sync(ALL, t < 48) << 2;
    out[256 + t] = __ballot_sync(ALL, x > key && t < n / 2);
}

KERNEL(shuffles, 1, 64) {
    u32 t = threadIdx.x, x = in[t], y = in[64 + t], *o = out + t * 8;
    o[0] = __shfl_sync(ALL, x, y % 32);
    o[1] = __shfl_sync(ALL, x, 11, 8);
    o[2] = __shfl_up_sync(ALL, x, 3, 16);
    o[3] = __shfl_down_sync(ALL, x, n % 8);
    o[4] = __shfl_down_sync(ALL, x, 1, 4);
    o[5] = __shfl_xor_sync(ALL, x, key % 32);
    o[6] = __shfl_xor_sync(ALL, x, 9, 8);
    o[7] = fold(__shfl_sync(ALL, wide(x, y), 31 - lane_id()));
}

KERNEL(matches, 1, 96) {
    u32 t = threadIdx.x, x = in[t];
    int same;
    out[t] = __match_any_sync(ALL, x % 6);
    out[96 + t] = __match_any_sync(ALL, wide(x & 1, x >> 30));
    out[192 + t] = __match_all_sync(ALL, t < 32 ? key : x % 2, &same);
    out[288 + t] = same;
}

KERNEL(warp_reductions, 1, 64) {
    u32 t = threadIdx.x, x = in[t], *o = out + t * 8;
    o[0] = __reduce_add_sync(ALL, x);
    o[1] = __reduce_min_sync(ALL, x);
    o[2] = __reduce_max_sync(ALL, x);
    o[3] = __reduce_min_sync(ALL, (i32)x);
    o[4] = __reduce_max_sync(ALL, (i32)x);
    o[5] = __reduce_and_sync(ALL, x | key);
    o[6] = __reduce_or_sync(ALL, x & x >> 7 & x >> 13 & key);
    o[7] = __reduce_xor_sync(ALL, x);
}

KERNEL(split_collectives, 2, 64) {
    u32 g = global_id(), x = in[g] + g;
    u32 odd = __ballot_sync(ALL, x & 1);
    if (x & 1) {
        x += __shfl_sync(odd, x, __ffs(odd) - 1);
        out[128 + g] = __ballot_sync(odd, x & 8);
    } else {
        x ^= __reduce_add_sync(~odd, x);
        out[256 + g] = __match_any_sync(~odd, x % 3);
    }
    out[g] = __shfl_xor_sync(ALL, x, 1);
}

// Each group of equal bins passes its own mask, at one instruction.
KERNEL(peer_groups, 2, 64) {
    u32 g = global_id(), bin = in[g] % 5;
    u32 peers = __match_any_sync(ALL, bin), leader = __ffs(peers) - 1;
    u32 sum = __reduce_add_sync(peers, in[128 + g]);
    if (lane_id() == leader) atomicAdd(&out[128 + bin], sum);
    out[g] = __shfl_sync(peers, g, leader);
}

KERNEL(shrinking_mask, 1, 64) {
    u32 t = threadIdx.x, x = in[t], rounds = (x + t) % 9, mask = ALL;
    for (u32 i = 0;; i++) {
        mask = __ballot_sync(mask, i < rounds);
        if (i >= rounds) break;
        x = x * 3 + __shfl_sync(mask, x, 31 - __clz(mask));
    }
    out[t] = x;
}

KERNEL(half_warp_sync, 1, 64) {
    __shared__ u32 s[64];
    u32 t = threadIdx.x;
    if (lane_id() < 16) {
        s[t] = in[t];
        __syncwarp(0x0000ffff);
        out[t] = s[t ^ 7];
    } else {
        s[t] = in[in[t] % IN_WORDS];
        __syncwarp(0xffff0000);
        out[t] = s[t ^ 9] + key;
    }
    __syncwarp();
    out[64 + t] = s[t ^ 16];
}

KERNEL(block_reduction, 4, 256) {
    __shared__ float partial[8];
    u32 t = threadIdx.x;
    float x = unit(in[global_id()]);
    for (int step = 16; step > 0; step /= 2) x += __shfl_down_sync(ALL, x, step);
    if (lane_id() == 0) partial[t / 32] = x;
    __syncthreads();
    if (t >= 8) return;
    x = partial[t];
    for (int step = 4; step > 0; step /= 2) x += __shfl_xor_sync(0xff, x, step);
    out[blockIdx.x * 8 + t] = bits(x);
}

KERNEL(barrier_votes, 2, 150) {
    u32 g = global_id(), x = in[g] + g;
    u32 count = __syncthreads_count(x % 3 == 0);
    u32 every = __syncthreads_and(g < n) != 0, some = __syncthreads_or(x % 211 == 3) != 0;
    out[g] = count << 2 | every << 1 | some;
}

KERNEL(full_block, 1, 1024) {
    __shared__ u32 s[1024];
    u32 t = threadIdx.x;
    s[t] = in[t] ^ key;
    __syncthreads();
    if (t < OUT_WORDS) out[t] = s[1023 - t] * 3 + s[t * 37 % 1024];
}
