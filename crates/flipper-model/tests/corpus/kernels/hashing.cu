// Hashes, scans and histograms.
#include "corpus.cuh"

KERNEL(fnv1a, 2, 64) {
    const u8* text = (const u8*)in + global_id() * 29;
    u32 hash = 2166136261u, length = in[global_id()] % 30;
    for (u32 i = 0; i < length; i++) hash = (hash ^ text[i]) * 16777619u;
    out[global_id()] = hash;
}

KERNEL(murmur3, 2, 64) {
    u32 g = global_id(), hash = key, words = g % 9;
    for (u32 i = 0; i < words; i++) {
        hash ^= rotl(in[g * 8 + i] * 0xcc9e2d51u, 15) * 0x1b873593u;
        hash = rotl(hash, 13) * 5 + 0xe6546b64u;
    }
    hash ^= words * 4;
    hash = (hash ^ hash >> 16) * 0x85ebca6bu;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
    out[g] = hash ^ hash >> 16;
}

KERNEL(splitmix64, 2, 128) {
    u64 z = ((const u64*)in)[global_id()] + key * 0x9e3779b97f4a7c15ull;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
    z = (z ^ z >> 27) * 0x94d049bb133111ebull;
    ((u64*)out)[global_id()] = z ^ z >> 31;
}

KERNEL(xtea, 1, 96) {
    u32 t = threadIdx.x, a = in[4 + 2 * t], b = in[5 + 2 * t], sum = key;
#pragma unroll 2
    for (u32 round = 0; round < n % 32 + 3; round++) {
        a += ((b << 4 ^ b >> 5) + b) ^ (sum + in[sum & 3]);
        sum += 0x9e3779b9u;
        b += ((a << 4 ^ a >> 5) + a) ^ (sum + in[sum >> 11 & 3]);
    }
    out[2 * t] = a;
    out[2 * t + 1] = b;
}

// Where a key lands depends on the order of insertion; whether it is found does not.
KERNEL(hash_set, 1, 128) {
    __shared__ u32 slots[256];
    u32 t = threadIdx.x, mine = in[t] % 300 + 1, wanted = in[128 + t] % 300 + 1;
    slots[t] = slots[t + 128] = 0;
    __syncthreads();
    for (u32 i = 0; i < 256; i++) {
        u32 old = atomicCAS(&slots[(mine * 40503u + i) % 256], 0, mine);
        if (old == 0) atomicAdd(&out[128], 1);
        if (old == 0 || old == mine) break;
    }
    __syncthreads();
    for (u32 i = 0; i < 256; i++) {
        u32 seen = slots[(wanted * 40503u + i) % 256];
        if (seen == wanted) out[t] = wanted;
        if (seen == 0 || seen == wanted) break;
    }
}

KERNEL(warp_scan, 2, 96) {
    u32 x = in[global_id()];
    for (u32 step = 1; step < 32; step *= 2) {
        u32 y = __shfl_up_sync(ALL, x, step);
        if (lane_id() >= step) x += y;
    }
    out[global_id()] = x;
}

KERNEL(tree_scan, 2, 64) {
    __shared__ u32 s[128];
    u32 t = threadIdx.x, base = blockIdx.x * 128, stride = 1;
    s[t] = in[base + t];
    s[t + 64] = in[base + t + 64];
    for (u32 active = blockDim.x; active > 0; active /= 2, stride *= 2) {
        __syncthreads();
        if (t < active) s[stride * (2 * t + 2) - 1] += s[stride * (2 * t + 1) - 1];
    }
    if (t == 0) s[127] = 0;
    for (u32 active = 1; active <= blockDim.x; active *= 2) {
        stride /= 2;
        __syncthreads();
        if (t < active) {
            u32 left = stride * (2 * t + 1) - 1, x = s[left];
            s[left] = s[left + stride];
            s[left + stride] += x;
        }
    }
    __syncthreads();
    out[base + t] = s[t];
    out[base + t + 64] = s[t + 64];
}

KERNEL(segmented_max_scan, 1, 128) {
    i32 x = in[threadIdx.x];
    u32 heads = __ballot_sync(ALL, in[128 + threadIdx.x] % 5 == 0) | 1;
    u32 start = 31 - __clz(heads & ALL >> (31 - lane_id()));
    for (u32 step = 1; step < 32; step *= 2) {
        i32 y = __shfl_up_sync(ALL, x, step);
        if (lane_id() >= start + step) x = max(x, y);
    }
    out[threadIdx.x] = x;
}

KERNEL(compact, 1, 256) {
    __shared__ u32 counts[8];
    u32 t = threadIdx.x, x = in[t];
    bool keep = t < n && (x ^ key) % 3 != 0;
    u32 kept = __ballot_sync(ALL, keep), to = __popc(kept & ((1u << lane_id()) - 1));
    if (lane_id() == 0) counts[t / 32] = __popc(kept);
    __syncthreads();
    for (u32 warp = 0; warp < t / 32; warp++) to += counts[warp];
    if (keep) out[to] = x;
}

KERNEL(global_histogram, 3, 70) {
    for (u32 i = global_id(); i < n * 16; i += gridDim.x * blockDim.x)
        atomicAdd(&out[((const u8*)in)[i]], 1);
}

KERNEL(shared_histogram, 2, 128, 256) {
    extern __shared__ u32 bins[];
    u32 t = threadIdx.x;
    if (t < 64) bins[t] = 0;
    __syncthreads();
    for (u32 i = global_id(); i < n * 4; i += 256) atomicAdd(&bins[in[i] % 61], i % 7);
    __syncthreads();
    if (t < 64 && bins[t]) atomicAdd(&out[t], bins[t]);
}

KERNEL(local_histogram, 1, 32) {
    u16 bins[16] = {};
    for (u32 i = 0; i < n / 8; i++)
        for (u32 x = in[i * 32 + threadIdx.x]; x; x >>= 4) bins[x & 15]++;
    for (u32 i = 0; i < 16; i++) out[i * 32 + threadIdx.x] = bins[i];
}
