// Constant, local, shared and global memory, and atomics whose result does not depend on order.
#include "corpus.cuh"

__constant__ u32 primes[16] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};
__constant__ u8 nibble_box[16] = {9, 4, 10, 11, 13, 1, 8, 5, 6, 2, 0, 3, 12, 14, 15, 7};
__constant__ i16 offsets[8] = {-300, 17, -1, 32000, -32000, 5, 0, -77};
__constant__ u64 multipliers[2] = {0x2545f4914f6cdd1dull, 0xd1342543de82ef95ull};
__device__ const u32 month_starts[12] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};

KERNEL(constant_tables, 2, 64) {
    u32 g = global_id(), x = in[g], factors = 0;
    for (u32 i = 0; i < n % 8 + 8; i++) factors += x % primes[i] == 0 ? primes[15 - i] : 0;
    out[g] = factors + primes[3];
    out[128 + g] = nibble_box[x % 16] << 4 | nibble_box[x >> 28];
    out[256 + g] = offsets[(x + g) % 8] * offsets[n % 8];
    out[384 + g] = fold(multipliers[g % 2] * x);
}

KERNEL(global_table, 1, 64) {
    u32 day = (in[threadIdx.x] + key) % 365, month = 11;
    while (month_starts[month] > day) month--;
    out[threadIdx.x] = month << 8 | (day - month_starts[month]);
}

KERNEL(local_shuffle, 1, 32) {
    u8 cards[52];
    u64 hands[4] = {};
    for (u32 i = 0; i < 52; i++) cards[i] = i;
#pragma unroll 1
    for (u32 i = 51; i > 0; i--) {
        u32 j = in[threadIdx.x * 16 + i] % (i + 1), card = cards[j];
        cards[j] = cards[i];
        hands[(i + j) % 4] |= 1ull << card;
    }
    for (u32 i = 0; i < 4; i++) ((u64*)out)[threadIdx.x * 4 + i] = hands[i];
}

KERNEL(shared_widths, 1, 64) {
    __shared__ uint4 quads[64];
    __shared__ u64 longs[64];
    __shared__ i16 shorts[64];
    __shared__ i8 bytes[64];
    u32 t = threadIdx.x, other = (in[512 + t] + t) % 64;
    uint4 q = quads[t] = ((const uint4*)in)[t];
    longs[63 - t] = wide(q.w, q.x);
    shorts[t] = q.y;
    bytes[t] = q.z;
    __syncthreads();
    ((uint4*)out)[t] = quads[other];
    ((u64*)out)[128 + t] = longs[other] + shorts[other];
    out[384 + t] = bytes[other] * (u8)bytes[t ^ 1] + (u16)shorts[t ^ 2];
}

KERNEL(pointer_chase, 2, 33) {
    u32 at = global_id(), sum = 0;
    for (u32 i = 0; i < n / 4 && at % 29 != 28; i++) {
        sum += at;
        at = (__ldg(in + at) + i) % IN_WORDS;
    }
    out[global_id()] = sum;
}

KERNEL(global_atomics, 3, 80) {
    u32 g = global_id(), x = in[g], slot = g % 8;
    atomicAdd(&out[slot], x);
    atomicSub(&out[8 + slot], x);
    atomicMax(&out[16 + slot], x);
    atomicMin((i32*)&out[24 + slot], (i32)x);
    atomicOr(&out[32 + slot], 1u << x % 32);
    atomicXor(&out[40 + slot], x);
    atomicInc(&out[48 + x % 8], 6);
    atomicDec(&out[56 + x % 8], 10);
    atomicAdd((u64*)&out[64 + 2 * slot], (u64)x << 7);
    atomicMax((u64*)&out[80 + 2 * slot], wide(g, x));
    // Small whole numbers add exactly, in any order.
    atomicAdd((float*)&out[96 + slot], (float)(x % 100));
    atomicAdd(&out[104], 1);
}

KERNEL(shared_atomics, 2, 96) {
    __shared__ u32 s[64];
    __shared__ u64 total;
    __shared__ float weight;
    u32 t = threadIdx.x, x = in[global_id()], slot = t % 8;
    if (t < 64) s[t] = in[512 + t];
    if (t == 0) total = 0, weight = 0;
    __syncthreads();
    atomicAdd(&s[slot], x);
    atomicMin(&s[8 + slot], x);
    atomicMax((i32*)&s[16 + slot], (i32)x);
    atomicAnd(&s[24 + slot], ~(1u << x % 32));
    atomicOr(&s[32 + slot], 1u << x % 32);
    atomicXor(&s[40 + slot], x);
    atomicAdd(&s[48 + x % 8], 1);
    atomicInc(&s[56 + slot], n);
    atomicAdd(&total, (u64)x * 3);
    atomicAdd(&weight, (float)(x % 16));
    __syncthreads();
    out[global_id()] = t < 64 ? s[t] : t % 2 ? fold(total) : bits(weight);
}

// Each thread has a word to itself, so the values that come back are fixed.
KERNEL(atomic_results, 1, 64) {
    __shared__ u32 s[64];
    u32 t = threadIdx.x, x = in[t], y = in[64 + t];
    out[64 + t] = atomicExch(&out[t], x);
    out[128 + t] = atomicAdd(&out[t], y);
    out[192 + t] = atomicCAS(&out[t], t % 2 ? x + y : key, n);
    out[256 + t] = atomicAnd(&out[t], y);
    s[t] = y;
    out[320 + t] = atomicExch(&s[t], x);
    out[384 + t] = atomicCAS(&s[t], t % 3 ? x : y, key);
    out[448 + t] = atomicMax(&s[t], y);
}

KERNEL(tickets, 3, 64) {
    u32 g = global_id();
    if ((in[g] + g) % 3 == 0) return;
    u32 ticket = atomicAdd(&out[511], 1);
    out[ticket] = ticket * key;
}
