// ldmatrix, stmatrix, movmatrix and mma.sync.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "corpus.cuh"

#define R1(x) "r"(x[0])
#define R2(x) R1(x), "r"(x[1])
#define R4(x) R2(x), "r"(x[2]), "r"(x[3])
#define IO2(x) "+r"(x[0]), "+r"(x[1])
#define IO4(x) IO2(x), "+r"(x[2]), "+r"(x[3])

// Each is named for the registers of D, A and B.
#define MMA(form, lists, ...) asm volatile("mma.sync.aligned." form " " lists ";" : __VA_ARGS__)
#define MMA_211(form) MMA(form, "{%0,%1},{%2},{%3},{%0,%1}", IO2(d) : R1(a), R1(b))
#define MMA_221(form) MMA(form, "{%0,%1},{%2,%3},{%4},{%0,%1}", IO2(d) : R2(a), R1(b))
#define MMA_242(form) MMA(form, "{%0,%1},{%2,%3,%4,%5},{%6,%7},{%0,%1}", IO2(d) : R4(a), R2(b))
#define MMA_421(form) MMA(form, "{%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3}", IO4(d) : R2(a), R1(b))
#define MMA_442(form) \
    MMA(form, "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3}", IO4(d) : R4(a), R2(b))

// Each of four warps does one multiplication. `source` and `sum` make its words from `in`'s.
#define FOUR(source, sum, first, second, third, fourth)                  \
    u32 t = threadIdx.x, a[4], b[4], d[4];                               \
    for (u32 i = 0; i < 4; i++) {                                        \
        a[i] = source(in[4 * t + i]), b[i] = source(in[512 + 4 * t + i]); \
        d[i] = sum(in[1023 - 4 * t - i]);                                \
    }                                                                    \
    switch (__shfl_sync(ALL, t / 32, 0)) {                               \
        case 0: first; break;                                            \
        case 1: second; break;                                           \
        case 2: third; break;                                            \
        default: fourth;                                                 \
    }                                                                    \
    for (u32 i = 0; i < 4; i++) out[4 * t + i] = d[i];

#define KEEP(x) (x)
// Numbers of nearby sizes, whose sums lose bits.
#define NEAR_HALVES(x) ((x) * 0x9e3779b1u & 0x8fff8fff | 0x30003000)
#define NEAR_BRAINS(x) ((x) * 0x9e3779b1u & 0x81ff81ff | 0x3e003e00)
#define NEAR_FLOAT(x) ((x) * 0x9e3779b1u & 0x81ffffff | 0x3e000000)
// Numbers whose sums are exact, however they are added.
#define FEW_BITS(x) ((x) * 0x9e3779b1u & 0x8f8f8f8f | 0x30303030)
#define WHOLE(x) __float_as_uint((x) % 64)

#define HALVES                                     \
    MMA_442("m16n8k16.row.col.f32.f16.f16.f32"),   \
    MMA_421("m16n8k8.row.col.f32.f16.f16.f32"),    \
    MMA_242("m16n8k16.row.col.f16.f16.f16.f16"),   \
    MMA_221("m16n8k8.row.col.f16.f16.f16.f16")
#define WIDE_EXPONENTS                             \
    MMA_442("m16n8k16.row.col.f32.bf16.bf16.f32"), \
    MMA_421("m16n8k8.row.col.f32.bf16.bf16.f32"),  \
    MMA_442("m16n8k8.row.col.f32.tf32.tf32.f32"),  \
    MMA_421("m16n8k4.row.col.f32.tf32.tf32.f32")
#define EACH(source, sum, ...) FOUR(source, sum, __VA_ARGS__)

KERNEL(near_halves, 1, 128) { EACH(NEAR_HALVES, NEAR_HALVES, HALVES) }

KERNEL(any_halves, 1, 128) { EACH(KEEP, KEEP, HALVES) }

KERNEL(near_wide_exponents, 1, 128) { EACH(NEAR_BRAINS, NEAR_FLOAT, WIDE_EXPONENTS) }

KERNEL(any_wide_exponents, 1, 128) { EACH(KEEP, KEEP, WIDE_EXPONENTS) }

KERNEL(float_bytes, 1, 128) {
    FOUR(FEW_BITS, WHOLE, MMA_442("m16n8k32.row.col.f32.e4m3.e4m3.f32"),
         MMA_442("m16n8k32.row.col.f32.e5m2.e4m3.f32"), MMA_442("m16n8k32.row.col.f32.e5m2.e5m2.f32"),
         MMA_421("m16n8k16.row.col.f32.e4m3.e5m2.f32"))
}

KERNEL(integer_bytes, 1, 128) {
    FOUR(KEEP, KEEP, MMA_211("m8n8k16.row.col.s32.u8.s8.s32"),
         MMA_421("m16n8k16.row.col.s32.s8.u8.s32"), MMA_442("m16n8k32.row.col.s32.s8.s8.s32"),
         MMA_442("m16n8k32.row.col.satfinite.s32.u8.s8.s32"))
}

KERNEL(nibbles_and_bits, 1, 128) {
    FOUR(KEEP, WHOLE, MMA_442("m16n8k64.row.col.s32.s4.u4.s32"),
         MMA_211("m8n8k128.row.col.s32.b1.b1.s32.and.popc"),
         MMA_421("m16n8k128.row.col.s32.b1.b1.s32.and.popc"),
         MMA_442("m16n8k256.row.col.s32.b1.b1.s32.xor.popc"))
}

KERNEL(double_matrices, 1, 32) {
    u32 t = threadIdx.x;
    double a[8], b[4], d[14];
    for (u32 i = 0; i < 8; i++) a[i] = unit(in[8 * t + i]) / 3.0, b[i / 2] = unit(in[256 + 8 * t + i]) - 0.3;
    for (u32 i = 0; i < 14; i++) d[i] = unit(in[512 + 14 * t + i]);
#define D4(at) "+d"(d[at]), "+d"(d[at + 1]), "+d"(d[at + 2]), "+d"(d[at + 3])
#define A4(x, at) "d"(x[at]), "d"(x[at + 1]), "d"(x[at + 2]), "d"(x[at + 3])
    MMA("m8n8k4.row.col.f64.f64.f64.f64", "{%0,%1},{%2},{%3},{%0,%1}",
        "+d"(d[0]), "+d"(d[1]) : "d"(a[0]), "d"(b[0]));
    MMA("m16n8k4.row.col.f64.f64.f64.f64", "{%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3}",
        D4(2) : "d"(a[0]), "d"(a[1]), "d"(b[0]));
    MMA("m16n8k8.row.col.f64.f64.f64.f64", "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3}",
        D4(6) : A4(a, 0), "d"(b[0]), "d"(b[1]));
    MMA("m16n8k16.row.col.f64.f64.f64.f64",
        "{%0,%1,%2,%3},{%4,%5,%6,%7,%8,%9,%10,%11},{%12,%13,%14,%15},{%0,%1,%2,%3}",
        D4(10) : A4(a, 0), A4(a, 4), A4(b, 0));
    for (u32 i = 0; i < 14; i++) out[14 * t + i] = fold(__double_as_longlong(d[i]));
}

KERNEL(matrix_loads, 1, 32) {
    __shared__ __align__(16) u32 s[1024];
    u32 t = threadIdx.x, *o = out + 16 * t;
    for (u32 i = t; i < 1024; i += 32) s[i] = in[i];
    __syncwarp();
    u32 at = shared_address(s + in[t] % 200 * 4), v[16];
#define LOAD(form, list, ...) \
    asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " list ";" : __VA_ARGS__ : "memory")
#define OUT2(i) "=r"(v[i]), "=r"(v[i + 1])
    LOAD("x1", "{%0}, [%1]", "=r"(v[0]) : "r"(at));
    LOAD("x1.trans", "{%0}, [%1+16]", "=r"(v[1]) : "r"(at));
    LOAD("x2", "{%0,%1}, [%2+32]", OUT2(2) : "r"(at));
    LOAD("x2.trans", "{%0,%1}, [%2]", OUT2(4) : "r"(at));
    LOAD("x4", "{%0,%1,%2,%3}, [%4]", OUT2(6), OUT2(8) : "r"(at + n % 8 * 16));
    LOAD("x4.trans", "{%0,%1,%2,%3}, [%4+64]", OUT2(10), OUT2(12) : "r"(at));
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(v[14]) : "r"(in[t]));
    for (u32 i = 0; i < 15; i++) o[i] = v[i];
}

KERNEL(matrix_stores, 1, 32) {
    __shared__ __align__(16) u32 s[512];
    u32 t = threadIdx.x, v[4] = {in[t], in[32 + t], in[64 + t], in[96 + t]};
    for (u32 i = t; i < 512; i += 32) s[i] = 0;
    __syncwarp();
    u32 at = shared_address(s + (t ^ key % 8) * 4);
#define STORE(form, list, ...) \
    asm volatile("stmatrix.sync.aligned.m8n8." form ".shared.b16 " list ";" ::"r"(at), __VA_ARGS__ : "memory")
    STORE("x1", "[%0], {%1}", R1(v));
    STORE("x1.trans", "[%0+128], {%1}", R1(v));
    STORE("x2", "[%0+256], {%1,%2}", R2(v));
    STORE("x2.trans", "[%0+512], {%1,%2}", R2(v));
    STORE("x4", "[%0+768], {%1,%2,%3,%4}", R4(v));
    STORE("x4.trans", "[%0+1280], {%1,%2,%3,%4}", R4(v));
    __syncwarp();
    for (u32 i = t; i < 512; i += 32) out[i] = s[i];
}

KERNEL(fragments, 1, 64) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half s[1024];
    for (u32 i = threadIdx.x; i < 1024; i += 64) s[i] = unit(in[i]) - 0.5f;
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, half, col_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 0.25f);
    u32 warp = threadIdx.x / 32;
    for (u32 k = 0; k < 2; k++) {
        load_matrix_sync(a, s + 256 * (k + warp), 16);
        load_matrix_sync(b, s + 512 + 16 * k, 32);
        mma_sync(c, a, b, c);
    }
    store_matrix_sync((float*)out + 256 * warp, c, 16, mem_col_major);
}
