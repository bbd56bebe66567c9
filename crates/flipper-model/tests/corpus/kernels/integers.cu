// Integer arithmetic, division, bit tricks, bytes and shorts.
#include "corpus.cuh"

KERNEL(divide_32, 1, 128) {
    u32 t = threadIdx.x, a = in[t], b = in[128 + t] >> t % 32;
    if (b == 0) return;
    out[t] = a / b;
    out[128 + t] = a % b;
    i32 x = a, y = (i32)in[256 + t] >> t % 32;
    if (y == 0 || (y == -1 && a == 0x80000000u)) return;
    out[256 + t] = x / y;
    out[384 + t] = x % y;
}

KERNEL(divide_u64, 1, 128) {
    u32 t = threadIdx.x;
    u64 a = ((const u64*)in)[t], b = ((const u64*)in)[128 + t] >> t % 64;
    if (b == 0) b = n;
    ((u64*)out)[t] = a / b;
    ((u64*)out)[128 + t] = (a ^ key) % b;
}

KERNEL(divide_i64, 1, 128) {
    u32 t = threadIdx.x;
    i64 a = ((const i64*)in)[t], b = ((const i64*)in)[128 + t] >> t % 64;
    if (b == 0 || b == -1) b = -(i64)n;
    ((i64*)out)[t] = a / b;
    ((i64*)out)[128 + t] = (a >> 3) % b;
}

KERNEL(divide_by_constants, 1, 64) {
    u32 t = threadIdx.x, a = in[t], *o = out + t * 8;
    u64 w = wide(a, in[64 + t]);
    o[0] = a / 7;
    o[1] = (i32)a / -10;
    o[2] = (i32)a % 16;
    o[3] = fold(w / 1000000007);
    o[4] = fold((i64)w % 12345);
    o[5] = (u16)a / 13 + (i16)a % 9;
    o[6] = (u8)a / (u8)(t + 1);
    o[7] = key / n + key % (n - 3);
}

KERNEL(modular_power, 1, 64) {
    u32 t = threadIdx.x, modulus = in[t] | 1;
    u64 base = in[64 + t], result = 1;
    for (u32 e = in[128 + t] % 4096; e; e >>= 1) {
        if (e & 1) result = result * base % modulus;
        base = base * base % modulus;
    }
    out[t] = result;
}

KERNEL(wide_arithmetic, 1, 32) {
    u32 t = threadIdx.x, by = (in[200 + t] + t) % 64;
    u64 a = ((const u64*)in)[t], b = ((const u64*)in)[32 + t], *o = (u64*)out + t * 8;
    o[0] = __umul64hi(a, b);
    o[1] = __mul64hi(a, b);
    o[2] = (a << by) - (b >> by);
    o[3] = (i64)a >> by;
    o[4] = min(a, b) ^ (u64)max((i64)a, (i64)b) * 3;
    o[5] = (u64)((i64)(i32)a * (i32)b) + (0 - b);
    o[6] = __popcll(a) | __clzll(b) << 8 | __ffsll(a) << 16 | ((i64)a <= (i64)b) << 24;
    o[7] = __brevll(a) + ((i64)b < 0 ? 0 - b : b);
}

KERNEL(add_128, 1, 128) {
    const u32* x = in + threadIdx.x * 8;
    unsigned __int128 a = (unsigned __int128)wide(x[0], x[1]) << 64 | wide(x[2], x[3]);
    unsigned __int128 b = (unsigned __int128)wide(x[4], x[5]) << 64 | wide(x[6], x[7]);
    a = a < b ? a + b * key : a - b;
    for (int i = 0; i < 4; i++) out[threadIdx.x * 4 + i] = a >> 32 * i;
}

KERNEL(bit_counts, 1, 64) {
    u32 t = threadIdx.x, x = in[t], y = in[64 + t], *o = out + t * 8;
    o[0] = __popc(x) | __clz(x) << 8 | __ffs(x) << 16 | __popc(~y) << 24;
    o[1] = __brev(x);
    o[2] = (x & (0 - x)) | (y & (y - 1));
    o[3] = x >> t % 32 & ((1u << y % 32) - 1);
    o[4] = (i32)(x << 7) >> 20;
    o[5] = (x & key) | (y & ~key);
    o[6] = (x & ~0xff0u) | (y << 4 & 0xff0u);
    o[7] = x > 1 && x <= 0x80000000u ? 1u << (32 - __clz(x - 1)) : 0;
}

KERNEL(permutes, 1, 64) {
    u32 t = threadIdx.x, x = in[t], y = in[64 + t], z = in[128 + t], *o = out + t * 8;
    o[0] = __byte_perm(x, y, z & 0x7777);
    o[1] = __byte_perm(x, 0, 0x0123);
    o[2] = __byte_perm(x, y, 0x6240);
    o[3] = __funnelshift_l(x, y, z);
    o[4] = __funnelshift_r(x, y, t);
    o[5] = __funnelshift_lc(x, y, t);
    o[6] = __funnelshift_rc(x, y, z);
    o[7] = x << z % 32 | x >> (0 - z) % 32;
}

KERNEL(integer_intrinsics, 1, 64) {
    u32 t = threadIdx.x, x = in[t], y = in[64 + t], z = in[128 + t], *o = out + t * 8;
    o[0] = __mulhi(x, y) + z;
    o[1] = __umulhi(x, y);
    o[2] = __mul24(x, y) ^ __umul24(y, z);
    o[3] = __sad(x, y, z);
    o[4] = __usad(x, y, z);
    o[5] = __hadd((i32)x, (i32)y) ^ __urhadd(y, z);
    o[6] = abs((i32)x >> 1) + min(max((i32)y, -1000), (i32)n);
    o[7] = max(max(x, y), z) - min(x + y, z);
}

KERNEL(bytes_and_shorts, 2, 100) {
    u32 g = global_id();
    i8 a = ((const i8*)in)[g * 3];
    u8 b = ((const u8*)in)[g * 5 + 1];
    i16 c = ((const i16*)in)[g + 7];
    u16 d = ((const u16*)in)[g * 2 + 1];
    ((i8*)out)[g] = a < (i8)b ? a * b : c >> 5;
    ((u16*)out)[128 + g] = c > (i16)d ? c - a : d / (b | 1);
    out[256 + g] = a * c + (u8)(b + d) + (i16)(d << 3);
}

KERNEL(morton_codes, 1, 128) {
    u32 t = threadIdx.x;
    u64 code = 0;
    for (u32 axis = 0; axis < 2; axis++) {
        u64 x = in[2 * t + axis];
        x = (x | x << 16) & 0x0000ffff0000ffffull;
        x = (x | x << 8) & 0x00ff00ff00ff00ffull;
        x = (x | x << 4) & 0x0f0f0f0f0f0f0f0full;
        x = (x | x << 2) & 0x3333333333333333ull;
        code |= ((x | x << 1) & 0x5555555555555555ull) << axis;
    }
    ((u64*)out)[t] = code;
}

// Everything but the last step is the same in every lane.
KERNEL(uniform_arithmetic, 6, 32) {
    u32 a = key ^ blockIdx.x * 0x01000193u, b = n;
    u64 w = wide(key, n);
#pragma unroll 1
    for (u32 i = 0; i < n % 16 + 2; i++) {
        a = rotl(a, 5) + (b & ~i) + __popc(a) + __clz(b);
        b = (i32)a < (i32)b ? b * a + 1 : __brev(b) >> i % 8;
        w = w * 6364136223846793005ull + (a > key && i != 3 ? a : b);
        a ^= (u32)(w >> 37) + __byte_perm(a, b, 0x5140) + (i8)b;
    }
    out[global_id()] = in[(a + threadIdx.x) % IN_WORDS] + fold(w) + min(a, b);
}
