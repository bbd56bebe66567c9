// Narrow and packed floats, and wide accesses. Where Hopper lacks an instruction, the same source
// gives it other instructions with the same result.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "corpus.cuh"

#define PTX(text, ...) asm volatile(text : __VA_ARGS__)
#define HAS_FLOAT_REDUX (__CUDA_ARCH_SPECIFIC__ == 1000 || __CUDA_ARCH_SPECIFIC__ == 1030)

// Any float in odd threads, and in even ones a float near the range of the narrow formats.
__device__ inline float sample(u32 x) {
    return __uint_as_float(threadIdx.x % 2 ? x : (x * 0x9e3779b1u & 0x8ffc0000) + 0x38000000 + (x & 1));
}

KERNEL(to_bytes, 1, 64) {
    u32 t = threadIdx.x;
    float a = sample(in[t]), b = sample(in[64 + t]);
    u16* o = (u16*)out + 16 * t;
#define FROM_FLOATS(form) PTX("cvt.rn.satfinite." form ".f32 %0, %1, %2;", "=h"(*o++) : "f"(a), "f"(b))
#define FROM_HALVES(form) PTX("cvt.rn.satfinite." form ".f16x2 %0, %1;", "=h"(*o++) : "r"(in[t]))
    FROM_FLOATS("e4m3x2"); FROM_FLOATS("e5m2x2"); FROM_FLOATS("relu.e4m3x2"); FROM_FLOATS("relu.e5m2x2");
    FROM_HALVES("e4m3x2"); FROM_HALVES("e5m2x2"); FROM_HALVES("relu.e4m3x2"); FROM_HALVES("relu.e5m2x2");
    *(u32*)o = __nv_fp8x4_e4m3(make_float4(a, b, -b, 3.f)).__x;
    o[2] = __nv_fp8_e5m2(a).__x, o[3] = __nv_fp8_e4m3(__uint_as_float(key)).__x;
}

KERNEL(from_bytes, 1, 128) {
    u32 t = threadIdx.x, x = (t * 0x202 + 0x100) * 0x10001 ^ key << 16, *o = out + 4 * t;
#define WIDEN(form, half) PTX("cvt.rn." form " %0, %1;", "=r"(*o++) : "h"((u16)(half)))
    WIDEN("f16x2.e4m3x2", x); WIDEN("f16x2.e5m2x2", x);
    WIDEN("relu.f16x2.e4m3x2", x >> 16); WIDEN("relu.f16x2.e5m2x2", x >> 16);
}

KERNEL(to_halves_and_tf32, 1, 32) {
    u32 t = threadIdx.x, *o = out + 16 * t;
    float a = __uint_as_float(in[t]), b = __uint_as_float(in[32 + t]);
#define PAIR(form) PTX("cvt." form ".f32 %0, %1, %2;", "=r"(*o++) : "f"(a), "f"(b))
#define TF32(form) PTX("cvt." form ".tf32.f32 %0, %1;", "=r"(*o++) : "f"(b))
    PAIR("rn.satfinite.f16x2"); PAIR("rz.relu.satfinite.bf16x2"); PAIR("rn.satfinite.bf16x2");
    TF32("rna"); TF32("rna.satfinite"); TF32("rn"); TF32("rz"); TF32("rn.relu");
#define HALF(form) PTX("cvt." form " %0, %1;", "=h"(*(u16*)o++) : "h"((u16)in[t]))
    HALF("rn.bf16.f16"); HALF("rz.f16.bf16"); HALF("rni.bf16.bf16"); HALF("rzi.s16.bf16");
#define BOTH(form) PTX(form " %0, %1, %2;", "=r"(*o++) : "r"(in[t]), "r"(in[32 + t]))
    BOTH("min.xorsign.abs.f16x2"); BOTH("max.NaN.xorsign.abs.bf16x2");
}

KERNEL(narrower_than_bytes, 1, 64) {
    u32 t = threadIdx.x, x = in[128 + t], *o = out + 8 * t;
    float2 v = {sample(in[t]), sample(in[64 + t])};
    auto word = [](auto pair) { return pair.x | pair.y << 16; };
    *o++ = __nv_cvt_float2_to_fp4x2(v, __NV_E2M1, cudaRoundNearest);
    *o++ = __nv_cvt_float2_to_fp6x2(v, __NV_E2M3, cudaRoundNearest);
    *o++ = __nv_cvt_float2_to_fp6x2(v, __NV_E3M2, cudaRoundNearest);
    *o++ = word(__nv_cvt_fp4x2_to_halfraw2(x >> 8, __NV_E2M1));
    *o++ = word(__nv_cvt_fp6x2_to_halfraw2(x & 0x3f3f, __NV_E2M3));
    *o++ = word(__nv_cvt_fp6x2_to_halfraw2(x >> 16 & 0x3f3f, __NV_E3M2));
    *o++ = __nv_cvt_float2_to_e8m0x2(v, __NV_SATFINITE, cudaRoundPosInf) << 16 |
           __nv_cvt_float2_to_e8m0x2(v, __NV_NOSAT, cudaRoundZero);
    *o++ = word(__nv_cvt_e8m0x2_to_bf162raw(x));
}

#if __CUDA_ARCH__ >= 1000
#define PACKED(form, list)                                                                        \
    PTX("{.reg .b64 d, a, b, c; mov.b64 a, {%2,%3}; mov.b64 b, {%4,%5}; mov.b64 c, {%6,%7};" form \
        ".f32x2 d, " list "; mov.b64 {%0,%1}, d;}", "=f"(d.x), "=f"(d.y)                          \
        : "f"(a.x), "f"(a.y), "f"(b.x), "f"(b.y), "f"(c.x), "f"(c.y))
#else
#define HALF_OF(form, list, x) \
    PTX("{.reg .f32 a, b, c; mov.f32 a, %1; mov.f32 b, %2; mov.f32 c, %3;" form ".f32 %0, " list ";}", \
        "=f"(d.x) : "f"(a.x), "f"(b.x), "f"(c.x))
#define PACKED(form, list) HALF_OF(form, list, x); HALF_OF(form, list, y)
#endif

__device__ __forceinline__ u32 pairs(float2 a, float2 b, float2 c) {
    u32 hash = 0;
    float2 d;
#define HASH(form, list) PACKED(form, list); hash = (rotl(hash, 7) + bits(d.x)) * 31 + bits(d.y);
    HASH("add.rn", "a, b") HASH("sub.rz.ftz", "c, b") HASH("mul.rn", "a, b") HASH("mul.rp.ftz", "c, a")
    HASH("fma.rn", "a, b, c") HASH("fma.rm.ftz", "c, a, b")
    return hash;
}

KERNEL(float_pairs, 1, 64) {
    u32 t = threadIdx.x, *o = out + 8 * t;
    float2 a = {sample(in[t]), sample(in[64 + t])}, b = {sample(in[128 + t]), sample(in[192 + t])};
    float2 c = {sample(in[256 + t]), sample(in[320 + t])};
    float2 uniform = {__uint_as_float(key), __uint_as_float(n << 22)};
    *o++ = pairs(a, b, c);
    *o++ = pairs({a.x, a.x}, {b.y, b.x}, {-c.x, -c.y});
    *o++ = pairs({fabsf(a.y), fabsf(a.x)}, {1.5f, 1.5f}, {c.y, c.y});
    *o++ = pairs(a, uniform, c);
    *o++ = pairs(a, {-b.x, b.y}, {uniform.x, uniform.x});
    *o++ = pairs({a.x, -a.y}, {b.x, b.x}, {-0.3f, -0.3f});
    *o++ = pairs({a.y, -a.x}, {-b.y, b.x}, {c.x, -c.x});
}

#if HAS_FLOAT_REDUX
#define REDUCE(op, absolute, nan) PTX("redux.sync." op absolute nan ".f32 %0, %1, -1;", "=f"(y) : "f"(x))
#else
#define REDUCE(op, absolute, nan)        \
    y = *absolute ? fabsf(x) : x;        \
    for (u32 by = 16; by; by /= 2) PTX(op nan ".f32 %0, %0, %1;", "+f"(y) : "f"(__shfl_xor_sync(ALL, y, by)))
#endif

KERNEL(float_reductions, 1, 1024) {
    u32 t = threadIdx.x, *o = out + t / 32 * 6;
    float x = __uint_as_float(in[t] & (t < 64 ? 0x80000000 : ALL) | (t >= 992 ? 0x7fc00000 : 0)), y;
#define KEEP(...) REDUCE(__VA_ARGS__); if (lane_id() == 5) *o = bits(y); o++;
    KEEP("max", "", "") KEEP("min", "", "") KEEP("max", ".abs", "") KEEP("min", ".abs", "")
    KEEP("max", "", ".NaN") KEEP("min", ".abs", ".NaN")
}

KERNEL(mixed_precision, 1, 64) {
    u32 t = threadIdx.x, x = in[t], *o = out + 8 * t;
    float c = sample(in[64 + t]), y;
#if __CUDA_ARCH__ >= 1000
#define MIXED(op, type, list, a, b) PTX(op ".f32." type " %0, " list ";", "=f"(y) : "h"((u16)(a)), "h"((u16)(b)), "f"(c))
#else
#define MIXED(op, type, list, a, b) PTX(op ".f32 %0, " list ";", "=f"(y) : "f"(WIDEN_(type, a)), "f"(WIDEN_(type, b)), "f"(c))
#define WIDEN_(type, x) (*type == 'b' ? __uint_as_float((x) << 16) : __half2float(__ushort_as_half(x)))
#endif
#define WRITE(...) MIXED(__VA_ARGS__); *o++ = bits(y);
    WRITE("add.rn", "f16", "%1, %3", x, x) WRITE("sub.rz", "bf16", "%1, %3", x >> 16, x)
    WRITE("fma.rn", "f16", "%1, %2, %3", x, x >> 16) WRITE("fma.rp.sat", "bf16", "%1, %2, %3", x >> 16, key)
    // Eight floats go into one word and come out again.
    u32 packed = 0;
#if __CUDA_ARCH__ >= 1000
    PTX("{.reg .b8 a, b, c, d; cvt.rn.satfinite.e2m1x2.f32 a, %1, %2; cvt.rn.satfinite.e2m1x2.f32 b, %2, %3;"
        "cvt.rn.satfinite.e2m1x2.f32 c, %3, %4; cvt.rn.satfinite.e2m1x2.f32 d, %4, %1; mov.b32 %0, {a,b,c,d};}",
        "=r"(packed) : "f"(c), "f"(-2 * c), "f"(4 * c), "f"(-8 * c));
    PTX("{.reg .b8 a, b, c, d; mov.b32 {a,b,c,d}, %3; cvt.rn.f16x2.e2m1x2 %0, b; cvt.rn.f16x2.e2m1x2 %1, c;"
        "cvt.rn.f16x2.e2m1x2 %2, d;}", "=r"(o[1]), "=r"(o[2]), "=r"(o[3]) : "r"(x));
#else
    float v[] = {c, -2 * c, 4 * c, -8 * c};
    for (u32 i = 0; i < 4; i++) {
        packed |= __nv_cvt_float2_to_fp4x2({v[(i + 1) % 4], v[i]}, __NV_E2M1, cudaRoundNearest) << 8 * i;
        __half2_raw pair = __nv_cvt_fp4x2_to_halfraw2(x >> 8 * i, __NV_E2M1);
        o[i] = pair.x | pair.y << 16;
    }
#endif
    o[0] = packed;
}

KERNEL(wide_accesses, 1, 64) {
    u64 v[4];
    const u32* from = in + 8 * (63 - threadIdx.x);
    u32* to = out + 8 * threadIdx.x;
#if __CUDA_ARCH__ >= 1000
    PTX("ld.global.v4.u64 {%0,%1,%2,%3}, [%4+64];", "=l"(v[0]), "=l"(v[1]), "=l"(v[2]), "=l"(v[3]) : "l"(from));
    PTX("st.global.v4.u64 [%4], {%0,%1,%2,%3};", : "l"(v[1]), "l"(v[2] + key), "l"(v[3]), "l"(v[0]), "l"(to));
#else
    for (u32 i = 0; i < 4; i++) v[i] = ((const u64*)from)[8 + i];
    for (u32 i = 0; i < 4; i++) ((u64*)to)[i] = v[(i + 1) % 4] + (i == 1 ? key : 0);
#endif
}

KERNEL(half_functions, 1, 64) {
    u32 t = threadIdx.x;
    float* o = (float*)out + 8 * t;
    // Whole powers and saturated tangents are exact in a half, however they are approximated.
    __half2 h = __floats2half2_rn(in[t] % 20 - 10.f, in[t] % 7), big = __hmul2(h, __float2half2_rn(64));
    __nv_bfloat162 b = __float22bfloat162_rn(__half22float2(h)), large = __hmul2(b, __float2bfloat162_rn(64));
#define APPLY(form, v) PTX(form " %0, %0;", "+r"(*(u32*)&v)); *o++ = v.x, *o++ = v.y;
    APPLY("ex2.approx.f16x2", h) APPLY("tanh.approx.f16x2", big)
    APPLY("ex2.approx.ftz.bf16x2", b) APPLY("tanh.approx.bf16x2", large)
}
