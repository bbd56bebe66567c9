// Written by scripts/corpus_generate.py. Do not edit.
#include "corpus.cuh"

KERNEL(generated_00, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((u8)a > (u8)b) {
        d ^= __funnelshift_l(g, c, (u32)(w >> 0x5487ce1eu % 64));
        if ((key ^ g) & 4 && (i32)d >= (i32)g) {
            w = w * 0x100000001b3ull + stack[key % 8];
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (b + g) % 6; i0 < count0; i0++) {
                stack[0x38c1962eu % 8] += (d ^ 0xe00u);
            }
        }
    }
    c ^= __ballot_sync(ALL, g & 2);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (g + g) % 6; i1 < count1; i1++) {
        f = fminf(fabsf(f - unit(__funnelshift_l(b, a, c))), 0.75f);
        if (w > wide(b, 0xeu) || (i32)b >= (i32)g) {
            d ^= __brev((u32)((const i8*)in)[d % 4096]);
            if ((b ^ g) & 4 && b < key) break;
            f = fminf(fabsf(f - unit((c >> a % 32))), 0.75f);
        }
        if ((i32)d >= (i32)0xa25b59fdu) continue;
        w ^= (u64)(c + d) << (u32)((const i8*)in)[0x5d51433u % 4096] % 64;
    }
    c += __reduce_add_sync(ALL, b);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((i32)0x59au >= (i32)a) return;
    if (w > wide(n, key)) {
        c -= (u32)((i32)(u32)__popc(a) >> (u32)max((i32)g, (i32)key) % 32);
    } else {
        c ^= (u32)((i32)(u32)(u16)0x143e2e04u >> (c - d) % 32);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_01, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((d ^ g) & 4 || w > wide(d, 0xeu)) {
        b ^= in[a % IN_WORDS];
        switch ((0xau ^ g) % 6) {
        case 0: b ^= min((u32)max((i32)g, (i32)d), b); break;
        case 1: c += (g / (key | 1u)); break;
        case 2: d ^= (u32)(u16)(u32)max((i32)key, (i32)a); break;
        case 3: c += ((u32)(w >> c % 64) - (u32)((i32)key / 7));
        case 4: d ^= (c * (u32)(w >> 0x4u % 64) + n);
        }
    } else {
        f = fmaf(f, -0.5f, unit(g));
    }
    c ^= (u32)__syncthreads_count(c & 1);
    if ((n + g) % 3 == 0) {
        d -= ((u32)((i32)d / 7) - b);
        if ((u8)n > (u8)n) {
            a ^= (u32)((const i8*)in)[(u32)__float2int_rn(f * (float)(u8)a) % 4096];
            if (f < unit(0xcu)) {
                a -= (((a * c) & (u32)(i8)d) | ~b);
            }
        }
    } else {
        d += (u32)max((i32)a, (i32)d);
        if ((c ^ g) & 4 || (key ^ g) & 4) {
            c ^= (g >> __brev(c) % 32);
        } else {
            c -= (d - b);
        }
    }
    c += __match_any_sync(ALL, n % 4);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (a < d) return;
    if ((i32)c >= (i32)d) {
        b -= (u32)__float2int_rn(f * (float)(u8)(0xdu / (n | 1u)));
    } else {
        b += (u32)((i32)stack[g % 8] >> stack[d % 8] % 32);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_02, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if (f < unit(key)) {
        a -= __byte_perm((u32)max((i32)g, (i32)g), a, 0x2715);
        if ((c + g) % 3 == 0) {
            c ^= ((u32)((i32)key / 7) ^ (u32)__popc(g));
        } else {
            d ^= (u32)__float2int_rn(f * (float)(u8)c);
        }
    }
    d ^= __reduce_add_sync(ALL, a);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (d + g) % 6; i2 < count2; i2++) {
        b -= (u32)(w >> d % 64);
        #pragma unroll 1
        for (u32 i1 = 0, count1 = (n + g) % 6; i1 < count1; i1++) {
            atomicXor(&out[504 + g % 8], (u32)((const i8*)in)[g % 4096]);
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (n + g) % 6; i0 < count0; i0++) {
                c ^= (b / (b | 1u));
                if (f < unit(b)) break;
                c -= (a >> (u32)(u16)a % 32);
            }
            if (w > wide(0xfu, 0xbu)) break;
            a -= (a - __funnelshift_l(b, d, 0x8d2u));
        }
    }
    d += (u32)__syncthreads_count(c & 1);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (b < a || (c ^ g) & 4) return;
    if ((b + g) % 3 == 0) {
        b ^= ((u32)((i32)0x2u >> 0x3b4dbf2cu % 32) ^ (u32)(u16)d);
    } else {
        d += (u32)((i32)(n >> a % 32) >> (u32)((i32)a >> c % 32) % 32);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_03, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((u8)n > (u8)0xeu) {
        atomicXor(&out[504 + g % 8], __umulhi(key, d));
        #pragma unroll 1
        for (u32 i0 = 0, count0 = (g + g) % 6; i0 < count0; i0++) {
            d -= ((n * 0xdu) + c);
        }
    } else {
        c -= (0x7u ^ (u32)(i16)key);
    }
    c ^= __reduce_add_sync(ALL, n);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (key + g) % 6; i2 < count2; i2++) {
        a ^= (key + (u32)(u16)g);
        #pragma unroll 1
        for (u32 i1 = 0, count1 = (n + g) % 6; i1 < count1; i1++) {
            w ^= (u64)(u32)__float2int_rn(f * (float)(u8)d) << (u32)((const i8*)in)[0x0u % 4096] % 64;
            if (f < unit(b) && a < n) {
                a -= (u32)((i32)(b - g) >> (a << c % 32) % 32);
                if ((i32)c >= (i32)g) continue;
                c ^= (u32)(w >> c % 64);
            } else {
                c ^= ((u32)max((i32)b, (i32)0x96d60464u) % ((b - key) % 255u + 1u));
            }
        }
        if (a < a && w > wide(n, c)) break;
        a += (u32)((i32)c / 7);
    }
    c ^= __reduce_add_sync(ALL, c);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((i32)a >= (i32)c && w > wide(b, b)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
        f = fmaf(f, -0.5f, unit(d));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_04, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((b ^ g) & 4) {
        c += (u32)((i32)((a & a) | ~a) / 7);
        if ((b + g) % 3 == 0) {
            atomicXor(&out[504 + g % 8], stack[g % 8]);
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (0x928u + g) % 6; i0 < count0; i0++) {
                a += (c / ((c / (a | 1u)) | 1u));
                if (w > wide(g, d)) continue;
                stack[__byte_perm(g, b, 0x2715) % 8] += (a - n);
            }
        }
    }
    b -= (u32)__syncthreads_count(b & 1);
    if ((a + g) % 3 == 0) {
        d -= (u32)max((i32)key, (i32)d);
        if ((c ^ g) & 4) {
            a -= (u32)((i32)a / 7);
            switch ((b ^ g) % 7) {
            case 0: w -= (u64)((i64)(i32)(g ^ d) * (i32)(g - c)); break;
            case 1: c -= ((u32)__clz(0x718u) >> (u32)max((i32)d, (i32)a) % 32); break;
            case 2: a -= in[(u32)__float2int_rn(f * (float)(u8)b) % IN_WORDS]; break;
            case 3: c -= min(a, (n * c)); break;
            case 4: c -= (u32)(i8)(u32)max((i32)key, (i32)a);
            case 5: f = fminf(fabsf(f - unit(a)), 0.75f);
            }
        }
    }
    c ^= __ballot_sync(ALL, c & 2);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(0xbu)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
        f = fminf(fabsf(f - unit((u32)((const i8*)in)[c % 4096])), 0.75f);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_05, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (key + g) % 6; i2 < count2; i2++) {
        b += (d + ((d & c) | ~n));
        #pragma unroll 1
        for (u32 i1 = 0, count1 = (c + g) % 6; i1 < count1; i1++) {
            d += in[in[c % IN_WORDS] % IN_WORDS];
            if (f < unit(0xfu)) {
                f = fmaf(f, -0.5f, unit(a));
                if ((c ^ g) & 4) continue;
                stack[b % 8] += (u32)__clz(a);
            }
            if (b < a || (u8)b > (u8)a) break;
            a ^= __funnelshift_l(d, b, __brev(d));
        }
    }
    a -= (u32)__syncthreads_count(a & 1);
    if ((u8)c > (u8)g) {
        d ^= (a / (__funnelshift_l(c, 0x980dc6ffu, a) | 1u));
        if (key < 0x558u) {
            b ^= (u32)((const i8*)in)[((c & 0x4b7u) | ~n) % 4096];
        } else {
            a -= (u32)__clz((a % (c % 255u + 1u)));
        }
    } else {
        c ^= __umulhi(d, d);
    }
    c += (u32)__syncthreads_count(g & 1);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(b) && w > wide(a, b)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (a + g) % 6; i0 < count0; i0++) {
        c -= (__byte_perm(d, a, 0x2715) % ((u32)((i32)g >> b % 32) % 255u + 1u));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_06, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (0xau + g) % 6; i2 < count2; i2++) {
        c -= in[a % IN_WORDS];
        #pragma unroll 1
        for (u32 i1 = 0, count1 = (c + g) % 6; i1 < count1; i1++) {
            c -= __umulhi((a << n % 32), (u32)__float2int_rn(f * (float)(u8)b));
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (b + g) % 6; i0 < count0; i0++) {
                c -= (u32)(u16)(0x9u / (key | 1u));
            }
        }
    }
    a ^= __match_any_sync(ALL, g % 4);
    if ((n ^ g) & 4 && 0x8677a5f2u < n) {
        c ^= ((d >> g % 32) << in[key % IN_WORDS] % 32);
        switch ((b ^ g) % 8) {
        case 0: b += ((u32)__clz(0x980u) / (d | 1u));
        case 1: a += stack[(d * c) % 8];
        case 2: a -= (u32)(w >> a % 64); break;
        case 3: atomicXor(&out[504 + g % 8], __brev(c)); break;
        case 4: d -= (u32)((i32)(u32)(i16)c >> key % 32);
        case 5: c -= __funnelshift_l(__funnelshift_l(key, d, c), a, (n - b)); break;
        case 6: b += (a - (u32)max((i32)g, (i32)d));
        }
    } else {
        a ^= ((c >> 0x18ea1be6u % 32) ^ 0x767u);
        if ((u8)b > (u8)key || (key + g) % 3 == 0) {
            d ^= (d + d);
        }
    }
    a -= __shfl_down_sync(ALL, n, 2);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((a + g) % 3 == 0 || a < d) return;
    if ((0x3u + g) % 3 == 0) {
        a -= ((d - b) % (key % 255u + 1u));
    } else {
        a -= (u32)__popc(c);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_07, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if (0x1818e811u < a) {
        out[320 + g] += __byte_perm(d, n, 0x2715);
        switch ((a ^ g) % 8) {
        case 0: w -= (u64)((i64)(i32)(n ^ key) * (i32)__byte_perm(d, g, 0x2715)); break;
        case 1: a ^= __funnelshift_l((u32)(i16)b, (u32)__popc(d), d); break;
        case 2: d += (b % ((u32)max((i32)b, (i32)d) % 255u + 1u)); break;
        case 3: a += __byte_perm(b, __funnelshift_l(d, 0xfu, key), 0x2715); break;
        case 4: c += (u32)(i16)c; break;
        case 5: c ^= __funnelshift_l((a - d), (u32)__float2int_rn(f * (float)(u8)c), __umulhi(c, g));
        case 6: a += (u32)(i16)c;
        }
    } else {
        f = fmaf(f, -0.5f, unit(stack[a % 8]));
    }
    c ^= __shfl_down_sync(ALL, 0x88du, 2);
    switch ((n ^ g) % 9) {
    case 0: d -= (u32)__float2int_rn(f * (float)(u8)g); break;
    case 1: c ^= (u32)__clz((d - b));
    case 2: w -= (u64)((i64)(i32)(u32)((i32)b / 7) * (i32)c); break;
    case 3: a ^= __funnelshift_l((d * d + a), (a * c + d), c); break;
    case 4: b -= (u32)__float2int_rn(f * (float)(u8)(u32)__float2int_rn(f * (float)(u8)b)); break;
    case 5: b -= in[(u32)(i8)d % IN_WORDS]; break;
    case 6: atomicXor(&out[504 + g % 8], (a + d)); break;
    case 7: a += (u32)(w >> b % 64); break;
    }
    c += __shfl_xor_sync(ALL, d, 5);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((n ^ g) & 4) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
        b += in[((key & c) | ~b) % IN_WORDS];
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_08, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    switch ((a ^ g) % 5) {
    case 0: f = fmaf(f, -0.5f, unit((d + n))); break;
    case 1: c += min((a >> d % 32), b); break;
    case 2: a -= stack[(u32)(i16)0xbu % 8]; break;
    case 3: d -= (__umulhi(d, c) ^ n); break;
    }
    b += __reduce_add_sync(ALL, c);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (b + g) % 6; i1 < count1; i1++) {
        b -= stack[__funnelshift_l(c, a, b) % 8];
        if (d < c) {
            d += ((u32)(i16)a * in[b % IN_WORDS] + in[c % IN_WORDS]);
            if ((u8)c > (u8)0x4u && w > wide(0xau, g)) break;
            c -= __brev((b ^ c));
        } else {
            b -= (b * stack[a % 8] + 0x2c066807u);
        }
    }
    d -= __shfl_xor_sync(ALL, d, 5);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(b)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
        a ^= (u32)__popc((0x1u << a % 32));
        if ((n ^ g) & 4 && (u8)n > (u8)d) continue;
        b ^= (u32)(i8)(b / (c | 1u));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_09, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((i32)a >= (i32)d || (u8)0xefb6fbfeu > (u8)a) {
        atomicXor(&out[504 + g % 8], c);
        if (n < 0x6237dbe6u && f < unit(b)) {
            f = fmaf(f, -0.5f, unit(b));
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
                w = w * 0x100000001b3ull + (a + d);
                if ((i32)b >= (i32)a && d < d) break;
                b ^= ((n + d) ^ min(b, c));
            }
        } else {
            b += (__umulhi(c, n) - c);
        }
    } else {
        a ^= (g - in[b % IN_WORDS]);
        if ((i32)n >= (i32)c || f < unit(a)) {
            f = fmaf(f, -0.5f, unit((a % (b % 255u + 1u))));
        } else {
            a -= (in[c % IN_WORDS] - (u32)(u16)n);
        }
    }
    c ^= __match_any_sync(ALL, c % 4);
    if ((a + g) % 3 == 0) {
        w = w * 0x100000001b3ull + (u32)((const i8*)in)[n % 4096];
        if (f < unit(c)) {
            d -= ((c * c) / ((u32)((const i8*)in)[a % 4096] | 1u));
            if (c < key) {
                atomicXor(&out[504 + g % 8], __umulhi(b, d));
            }
        }
    }
    a ^= __reduce_add_sync(ALL, g);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (n < g) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (a + g) % 6; i0 < count0; i0++) {
        f = fmaf(f, -0.5f, unit(d));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_10, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if (d < key || f < unit(g)) {
        d -= (b >> (u32)__float2int_rn(f * (float)(u8)b) % 32);
        if (w > wide(c, key) || (d + g) % 3 == 0) {
            b += ((a >> d % 32) - __umulhi(d, 0x531ec56cu));
            switch ((0x4d1u ^ g) % 5) {
            case 0: a += (u32)__float2int_rn(f * (float)(u8)min(b, c)); break;
            case 1: f = fmaf(f, -0.5f, unit(c));
            case 2: f = fminf(fabsf(f - unit(__brev(b))), 0.75f);
            case 3: a -= ((stack[c % 8] & (u32)((i32)d / 7)) | ~(u32)(u16)0x3e1u); break;
            }
        } else {
            d ^= __byte_perm((u32)__float2int_rn(f * (float)(u8)d), a, 0x2715);
        }
    } else {
        a -= (((u32)__popc(c) & __byte_perm(c, c, 0x2715)) | ~(c * a + b));
        if (d < c && f < unit(d)) {
            b -= (u32)((const i8*)in)[(u32)max((i32)g, (i32)c) % 4096];
        }
    }
    d += __reduce_add_sync(ALL, 0xau);
    switch ((d ^ g) % 7) {
    case 0: d += (__umulhi(b, a) - (u32)__clz(n)); break;
    case 1: f = fmaf(f, -0.5f, unit((a * d + g))); break;
    case 2: a += (u32)(w >> (u32)((i32)b >> key % 32) % 64);
    case 3: d += (u32)__float2int_rn(f * (float)(u8)(u32)((const i8*)in)[b % 4096]);
    case 4: d ^= (u32)((i32)in[a % IN_WORDS] / 7); break;
    case 5: c -= __brev(key); break;
    }
    d ^= __match_any_sync(ALL, d % 4);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((0xb847f03eu ^ g) & 4) return;
    switch ((b ^ g) % 7) {
    case 0: stack[(n * n) % 8] += ((g & a) | ~b); break;
    case 1: atomicXor(&out[504 + g % 8], n);
    case 2: a ^= (g % (b % 255u + 1u)); break;
    case 3: stack[n % 8] += in[n % IN_WORDS]; break;
    case 4: a += (b + (u32)__popc(b)); break;
    case 5: b ^= __funnelshift_l((u32)__popc(c), (u32)max((i32)b, (i32)g), (0x270e1922u << 0xau % 32));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_11, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if (f < unit(c)) {
        f = fminf(fabsf(f - unit(__umulhi(key, 0xf6fu))), 0.75f);
        if (w > wide(c, g) || 0xeu < a) {
            a ^= __byte_perm(key, (d + c), 0x2715);
            if (f < unit(a) || 0x6u < a) {
                w = w * 0x100000001b3ull + 0xeu;
            } else {
                b ^= (u32)__clz((u32)(u16)b);
            }
        } else {
            w ^= (u64)(b + b) << (u32)__popc(c) % 64;
        }
    } else {
        c += ((c << c % 32) << (u32)max((i32)a, (i32)n) % 32);
        if ((n ^ g) & 4 || w > wide(a, d)) {
            stack[b % 8] += __byte_perm(a, b, 0x2715);
        } else {
            b ^= (n ^ min(c, d));
        }
    }
    d -= __shfl_sync(ALL, key, d % 32);
    if (g < d || w > wide(a, n)) {
        w -= (u64)((i64)(i32)c * (i32)__umulhi(n, a));
        if ((i32)b >= (i32)d) {
            w -= (u64)((i64)(i32)key * (i32)c);
        } else {
            c -= ((u32)((i32)a / 7) + (u32)(i8)0xbu);
        }
    } else {
        w ^= (u64)__umulhi(a, c) << b % 64;
    }
    d += __shfl_xor_sync(ALL, b, 5);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(a)) return;
    if (w > wide(a, b) || (n ^ g) & 4) {
        c ^= stack[__brev(a) % 8];
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_12, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (c + g) % 6; i2 < count2; i2++) {
        b ^= (u32)((i32)(u32)(i8)n / 7);
        if ((u8)d > (u8)b || (i32)0x1u >= (i32)b) {
            a ^= ((key - b) * d);
            if ((i32)n >= (i32)a || (u8)b > (u8)c) {
                c ^= min((u32)(i8)d, b);
                if ((d + g) % 3 == 0) break;
                a -= (u32)__float2int_rn(f * (float)(u8)__brev(0x6d5fcd18u));
            } else {
                w ^= (u64)b << (d - key) % 64;
            }
        }
        if ((d + g) % 3 == 0 || w > wide(d, c)) continue;
        f = fmaf(f, -0.5f, unit(0xea5u));
    }
    b += (u32)__syncthreads_count(c & 1);
    if (g < a && (key + g) % 3 == 0) {
        d -= (d >> (u32)((i32)d >> c % 32) % 32);
        #pragma unroll 1
        for (u32 i0 = 0, count0 = (0xf1au + g) % 6; i0 < count0; i0++) {
            c += (u32)(i8)(u32)(u16)a;
        }
    } else {
        c += ((u32)((i32)d >> d % 32) ^ n);
    }
    d += __ballot_sync(ALL, b & 2);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((u8)b > (u8)c) return;
    switch ((c ^ g) % 8) {
    case 0: a -= ((u32)((const i8*)in)[g % 4096] << __funnelshift_l(g, key, d) % 32); break;
    case 1: b ^= (u32)(i16)(u32)(i16)0x4f8u; break;
    case 2: d -= (__funnelshift_l(c, 0x575d258eu, b) + (0x5ddu >> d % 32));
    case 3: d ^= ((u32)(u16)g ^ __funnelshift_l(d, a, d)); break;
    case 4: c ^= (u32)__popc((key * a + d));
    case 5: atomicXor(&out[504 + g % 8], __umulhi(d, 0x491u)); break;
    case 6: c -= __funnelshift_l(stack[n % 8], (a ^ n), c);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_13, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (c + g) % 6; i2 < count2; i2++) {
        b ^= (u32)(i16)(c >> g % 32);
        if ((key ^ g) & 4 && (u8)a > (u8)b) {
            d ^= (u32)(w >> (a ^ d) % 64);
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (b + g) % 6; i0 < count0; i0++) {
                b -= (u32)(i8)(n * a + g);
            }
        } else {
            f = fmaf(f, -0.5f, unit((u32)((i32)d / 7)));
            if ((c + g) % 3 == 0 && (u8)d > (u8)d) break;
            atomicXor(&out[504 + g % 8], (u32)(w >> a % 64));
        }
        if ((d ^ g) & 4 && w > wide(c, a)) break;
        b ^= (u32)(i8)(u32)(u16)n;
    }
    a ^= __ballot_sync(ALL, n & 2);
    if (w > wide(c, c)) {
        out[320 + g] += __umulhi(a, b);
        #pragma unroll 1
        for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
            b -= ((u32)((i32)b >> g % 32) * stack[0x55bu % 8] + __umulhi(g, d));
        }
    } else {
        d ^= (u32)(u16)a;
    }
    d ^= (u32)__syncthreads_count(a & 1);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((i32)d >= (i32)c) return;
    if (a < a && (i32)g >= (i32)a) {
        d += ((c - a) ^ (0x1u / (d | 1u)));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_14, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((b + g) % 3 == 0 || w > wide(d, c)) {
        a ^= ((u32)__float2int_rn(f * (float)(u8)b) * key + (key ^ c));
        if ((u8)b > (u8)c) {
            c += (u32)(i16)key;
        }
    } else {
        c -= (u32)(w >> d % 64);
    }
    c += __reduce_add_sync(ALL, a);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (0x1e4u + g) % 6; i1 < count1; i1++) {
        out[320 + g] += __brev(c);
        if (w > wide(c, d)) {
            out[320 + g] += (u32)__float2int_rn(f * (float)(u8)d);
            if ((i32)a >= (i32)a) continue;
            b += (u32)((i32)a / 7);
        } else {
            b -= (u32)__clz(0x0u);
            if (a < b) break;
            f = fminf(fabsf(f - unit((b << b % 32))), 0.75f);
        }
        if ((u8)c > (u8)d || (d + g) % 3 == 0) continue;
        c -= __funnelshift_l((u32)(i8)d, 0x2u, (u32)(u16)d);
    }
    a += __ballot_sync(ALL, c & 2);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((g + g) % 3 == 0) return;
    if (f < unit(c) && d < key) {
        a += __funnelshift_l(__umulhi(n, a), b, 0xa443387du);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_15, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (0x0u + g) % 6; i1 < count1; i1++) {
        w -= (u64)((i64)(i32)d * (i32)(u32)__popc(a));
        if ((d + g) % 3 == 0) {
            c -= (u32)(w >> (c >> d % 32) % 64);
        } else {
            d += (u32)(i8)in[b % IN_WORDS];
            if ((u8)a > (u8)d) break;
            b += stack[g % 8];
        }
    }
    c -= __reduce_add_sync(ALL, d);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (d + g) % 6; i1 < count1; i1++) {
        d += (u32)__popc(a);
        if ((a ^ g) & 4 && f < unit(b)) {
            atomicXor(&out[504 + g % 8], c);
        }
    }
    a -= (u32)__syncthreads_count(a & 1);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(0x3b5u) && f < unit(d)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (a + g) % 6; i0 < count0; i0++) {
        c ^= (u32)(i8)a;
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_16, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((a ^ g) & 4) {
        b ^= (stack[c % 8] + a);
        if ((i32)key >= (i32)d) {
            b ^= (u32)((i32)(u32)((const i8*)in)[0x6c5u % 4096] / 7);
            if (b < a && (u8)d > (u8)a) {
                a -= ((u32)__clz(a) * (u32)__float2int_rn(f * (float)(u8)d));
            } else {
                a += ((d + b) * (c - d));
            }
        } else {
            d += (u32)(u16)(c * b + a);
        }
    } else {
        c -= (u32)(u16)((d & b) | ~c);
        if ((d ^ g) & 4) {
            d -= (u32)max((i32)__brev(d), (i32)(u32)(i8)b);
        } else {
            out[320 + g] += (c ^ c);
        }
    }
    b ^= __shfl_sync(ALL, d, c % 32);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (n + g) % 6; i2 < count2; i2++) {
        w ^= (u64)a << key % 64;
        if ((u8)c > (u8)b) {
            d += ((a * g) % ((u32)(u16)a % 255u + 1u));
            if ((a ^ g) & 4) {
                w = w * 0x100000001b3ull + (g - d);
                if (f < unit(g)) continue;
                a += (u32)((i32)(u32)__popc(c) / 7);
            } else {
                stack[key % 8] += c;
            }
        } else {
            d += (u32)(w >> d % 64);
            if (a < c) continue;
            out[320 + g] += (n * d + a);
        }
        if (f < unit(0x694u) && f < unit(0x6u)) break;
        d += min((u32)(i8)d, a);
    }
    a += (u32)__syncthreads_count(d & 1);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (d < a) return;
    if (f < unit(g) && b < b) {
        c -= __funnelshift_l((c / (c | 1u)), (key / (d | 1u)), key);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_17, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    switch ((g ^ g) % 6) {
    case 0: w = w * 0x100000001b3ull + stack[a % 8]; break;
    case 1: a += (u32)(i16)g; break;
    case 2: f = fmaf(f, -0.5f, unit((key * 0x14fu + d))); break;
    case 3: a -= (u32)max((i32)a, (i32)__byte_perm(0x5ac9cd0eu, 0x5ffu, 0x2715)); break;
    case 4: f = fmaf(f, -0.5f, unit(b)); break;
    }
    b ^= __shfl_xor_sync(ALL, a, 5);
    if ((b + g) % 3 == 0 && (i32)n >= (i32)a) {
        stack[(u32)(w >> key % 64) % 8] += (b << d % 32);
        if ((u8)c > (u8)n && f < unit(d)) {
            c += (u32)(i16)(0x4e1c7a41u << b % 32);
        }
    } else {
        out[320 + g] += in[a % IN_WORDS];
    }
    a ^= __match_any_sync(ALL, d % 4);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (d < a || (u8)a > (u8)0x961u) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (c + g) % 6; i0 < count0; i0++) {
        d -= (u32)__popc((u32)__popc(d));
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_18, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (d + g) % 6; i1 < count1; i1++) {
        b -= (u32)(i8)(u32)__clz(a);
        #pragma unroll 1
        for (u32 i0 = 0, count0 = (g + g) % 6; i0 < count0; i0++) {
            b ^= (u32)((const i8*)in)[(u32)((const i8*)in)[d % 4096] % 4096];
            if ((u8)key > (u8)d || (i32)a >= (i32)0x386u) continue;
            d ^= __brev((u32)((i32)a >> a % 32));
        }
    }
    b ^= __shfl_sync(ALL, key, d % 32);
    if ((u8)b > (u8)d || (u8)b > (u8)key) {
        w -= (u64)((i64)(i32)(u32)__clz(0x17b57d83u) * (i32)(key << n % 32));
        #pragma unroll 1
        for (u32 i1 = 0, count1 = (g + g) % 6; i1 < count1; i1++) {
            w -= (u64)((i64)(i32)b * (i32)stack[c % 8]);
            if ((key + g) % 3 == 0 && w > wide(b, n)) {
                d += (u32)max((i32)a, (i32)c);
            } else {
                d ^= (u32)__popc((a + c));
            }
        }
    }
    b += (u32)__syncthreads_count(c & 1);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(b) && w > wide(d, 0xeu)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (g + g) % 6; i0 < count0; i0++) {
        f = fmaf(f, -0.5f, unit((n * d)));
        if ((b + g) % 3 == 0) continue;
        c -= stack[(u32)(w >> a % 64) % 8];
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_19, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (g + g) % 6; i1 < count1; i1++) {
        w -= (u64)((i64)(i32)(b * b + a) * (i32)__funnelshift_l(b, b, c));
        #pragma unroll 1
        for (u32 i0 = 0, count0 = (0x6u + g) % 6; i0 < count0; i0++) {
            out[320 + g] += key;
        }
    }
    d += __reduce_add_sync(ALL, key);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (c + g) % 6; i1 < count1; i1++) {
        atomicXor(&out[504 + g % 8], (u32)(u16)d);
        switch ((d ^ g) % 8) {
        case 0: c += __umulhi(d, (u32)__popc(b));
        case 1: out[320 + g] += ((a & a) | ~0xaffu);
        case 2: w ^= (u64)(u32)__popc(a) << (u32)(i8)b % 64;
        case 3: f = fminf(fabsf(f - unit(d)), 0.75f); break;
        case 4: b += (u32)(i16)key;
        case 5: c ^= (n / ((u32)((i32)d / 7) | 1u));
        case 6: f = fminf(fabsf(f - unit((0x861u << g % 32))), 0.75f); break;
        }
        if ((a + g) % 3 == 0 && (u8)a > (u8)key) continue;
        c -= (a - (b * d + key));
    }
    a ^= __shfl_down_sync(ALL, b, 2);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (w > wide(d, a) || f < unit(b)) return;
    if ((u8)a > (u8)a || c < 0x2u) {
        b += __umulhi(__funnelshift_l(a, a, c), (g >> a % 32));
    } else {
        w ^= (u64)(u32)__popc(d) << min(b, b) % 64;
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_20, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (b + g) % 6; i2 < count2; i2++) {
        b -= __byte_perm(0xfe6u, (n ^ d), 0x2715);
        #pragma unroll 1
        for (u32 i1 = 0, count1 = (b + g) % 6; i1 < count1; i1++) {
            b ^= (u32)(i8)stack[b % 8];
            if ((i32)0x4u >= (i32)a) {
                c ^= (u32)((i32)d >> (0x9e1fcc46u - c) % 32);
            } else {
                d ^= (u32)(i8)stack[c % 8];
            }
        }
    }
    a ^= __reduce_add_sync(ALL, d);
    #pragma unroll 1
    for (u32 i1 = 0, count1 = (c + g) % 6; i1 < count1; i1++) {
        b += (key * c + a);
        switch ((b ^ g) % 8) {
        case 0: f = fminf(fabsf(f - unit((u32)(i16)key)), 0.75f); break;
        case 1: c += (__brev(c) << (u32)(i16)c % 32); break;
        case 2: out[320 + g] += (d >> 0x8u % 32);
        case 3: c -= (u32)(i8)(u32)__clz(0xdu);
        case 4: d += (__funnelshift_l(key, a, c) / ((d / (b | 1u)) | 1u)); break;
        case 5: a += __brev(in[b % IN_WORDS]); break;
        case 6: w ^= (u64)(d - c) << (b * d) % 64; break;
        }
        if (w > wide(n, g) || (a ^ g) & 4) break;
        c -= (u32)__clz(in[d % IN_WORDS]);
    }
    c += __shfl_sync(ALL, b, b % 32);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (f < unit(d) && (u8)a > (u8)b) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (0x86cu + g) % 6; i0 < count0; i0++) {
        a ^= min(a, (u32)(i8)a);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_21, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    #pragma unroll 1
    for (u32 i2 = 0, count2 = (d + g) % 6; i2 < count2; i2++) {
        b += (u32)((const i8*)in)[__brev(g) % 4096];
        if ((u8)c > (u8)d || (i32)c >= (i32)c) {
            stack[(u32)(u16)b % 8] += (u32)(w >> b % 64);
            #pragma unroll 1
            for (u32 i0 = 0, count0 = (0x8u + g) % 6; i0 < count0; i0++) {
                a += min(((d & d) | ~0x3u), (u32)((const i8*)in)[n % 4096]);
            }
        }
        if ((g + g) % 3 == 0 || (d ^ g) & 4) continue;
        a ^= min(stack[0xb74ba47du % 8], d);
    }
    c ^= __reduce_add_sync(ALL, d);
    if ((i32)b >= (i32)n) {
        b += ((key & __brev(d)) | ~((n & 0x7dau) | ~key));
        if (c < d && a < key) {
            f = fmaf(f, -0.5f, unit((key * c)));
        }
    }
    c += __match_any_sync(ALL, a % 4);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (w > wide(d, 0xeu) && f < unit(c)) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (n + g) % 6; i0 < count0; i0++) {
        d ^= (u32)__clz(__umulhi(c, a));
        if (w > wide(0x537fdadbu, n)) break;
        out[320 + g] += (c + 0xau);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_22, 1, 64) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((b ^ g) & 4) {
        w = w * 0x100000001b3ull + __funnelshift_l(g, c, a);
        #pragma unroll 1
        for (u32 i0 = 0, count0 = (0x4f8u + g) % 6; i0 < count0; i0++) {
            b -= ((n & (a % (c % 255u + 1u))) | ~in[key % IN_WORDS]);
        }
    }
    a -= __match_any_sync(ALL, c % 4);
    if ((g + g) % 3 == 0 && (c ^ g) & 4) {
        a += min((g / (c | 1u)), c);
        switch ((0xedu ^ g) % 6) {
        case 0: b -= min((u32)__popc(c), min(b, key)); break;
        case 1: w -= (u64)((i64)(i32)d * (i32)(0x1f3u * n + b)); break;
        case 2: c += ((u32)(i16)d ^ (b * b));
        case 3: stack[(0xb12c06efu % (a % 255u + 1u)) % 8] += (b * d); break;
        case 4: a += ((u32)((i32)n >> d % 32) * (g * a + n)); break;
        }
    } else {
        atomicXor(&out[504 + g % 8], (c - d));
    }
    b += __shfl_sync(ALL, b, n % 32);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if (w > wide(a, n)) return;
    if (f < unit(0xcfc29c70u) || (d ^ g) & 4) {
        c += ((u32)((i32)a >> n % 32) ^ ((n & b) | ~g));
    } else {
        w -= (u64)((i64)(i32)(u32)((const i8*)in)[d % 4096] * (i32)d);
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}

KERNEL(generated_23, 2, 32) {
    u32 g = global_id(), a = in[g], b = in[64 + g], c = in[128 + g], d = in[192 + g];
    u32 stack[8] = {a, b, c, d};
    u64 w = wide(in[256 + g], in[320 + g]);
    float f = unit(in[384 + g]);
    if ((g + g) % 3 == 0 && (d + g) % 3 == 0) {
        c ^= ((d + g) >> (u32)max((i32)a, (i32)a) % 32);
        if ((i32)b >= (i32)b) {
            a -= __byte_perm(c, ((key & d) | ~b), 0x2715);
        }
    }
    c ^= __shfl_xor_sync(ALL, n, 5);
    if ((d + g) % 3 == 0 || (u8)c > (u8)b) {
        w -= (u64)((i64)(i32)c * (i32)(0x64bu - 0xau));
        if ((i32)a >= (i32)d) {
            f = fminf(fabsf(f - unit((d << d % 32))), 0.75f);
            if ((u8)c > (u8)g || f < unit(b)) {
                w = w * 0x100000001b3ull + (c % (n % 255u + 1u));
            }
        }
    }
    b ^= __match_any_sync(ALL, b % 4);
    out[g] = a, out[64 + g] = b, out[128 + g] = c, out[192 + g] = d;
    if ((a + g) % 3 == 0) return;
    #pragma unroll 1
    for (u32 i0 = 0, count0 = (key + g) % 6; i0 < count0; i0++) {
        out[320 + g] += (u32)(i16)0xb04455afu;
    }
    out[256 + g] = fold(w) + stack[g % 8];
    out[384 + g] = bits(f) + (a ^ b) + (c ^ d);
}
