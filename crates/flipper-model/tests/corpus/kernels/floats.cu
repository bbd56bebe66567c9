// Single-precision arithmetic and conversions. Every operation here is correctly rounded.
#include "corpus.cuh"

KERNEL(mandelbrot, (2, 2), (8, 8)) {
    u32 px = blockIdx.x * 8 + threadIdx.x, py = blockIdx.y * 8 + threadIdx.y, i = 0;
    float cx = px * 0.17f - 2.0f + unit(key) * 0.1f, cy = py * 0.15f - 1.2f, x = 0, y = 0;
    for (; i < n / 4 && fmaf(x, x, y * y) <= 4.0f; i++) {
        float next = x * x - y * y + cx;
        y = fmaf(2.0f * x, y, cy);
        x = next;
    }
    out[py * 16 + px] = i;
    out[256 + py * 16 + px] = bits(x);
}

KERNEL(newton_root, 1, 128) {
    float a = unit(in[threadIdx.x]) * 1000.0f + 0.01f, x = a;
    u32 steps = 0;
    for (; steps < 40 && fabsf(x * x - a) > 1e-5f * a; steps++) x = 0.5f * (x + a / x);
    out[threadIdx.x] = bits(x);
    out[128 + threadIdx.x] = steps;
}

KERNEL(kahan_sum, 1, 32) {
    float sum = 0, lost = 0;
    for (u32 i = threadIdx.x; i < n * 4; i += 32) {
        float y = (i32)in[i] * 1e-3f - lost, next = sum + y;
        lost = (next - sum) - y;
        sum = next;
    }
    out[threadIdx.x] = bits(sum);
    out[32 + threadIdx.x] = bits(lost);
}

KERNEL(horner, 2, 64) {
    float x = unit(in[global_id()]) * 2.0f - 1.0f, y = 0;
    for (u32 i = 0; i < n % 23 + 5; i++) y = fmaf(y, x, unit(in[512 + i]) - 0.5f);
    out[global_id()] = bits(y);
}

KERNEL(divide_and_root, 1, 128) {
    u32 t = threadIdx.x;
    float a = __uint_as_float(in[t]), b = __uint_as_float(in[128 + t]);
    out[t] = bits(a / b);
    out[128 + t] = bits(sqrtf(a));
    out[256 + t] = bits(1.0f / b);
    out[384 + t] = bits(sqrtf(fabsf(b)) / 3.0f);
}

KERNEL(rounding_modes, 1, 64) {
    u32 t = threadIdx.x, *o = out + t * 8;
    float a = __uint_as_float(in[t]), b = __uint_as_float(in[64 + t]), c = unit(in[128 + t]);
    o[0] = bits(__fadd_rz(a, b));
    o[1] = bits(__fadd_ru(a, -c));
    o[2] = bits(__fadd_rd(c, b));
    o[3] = bits(__fmul_rz(a, b));
    o[4] = bits(__fmul_ru(a, c));
    o[5] = bits(__fmaf_rd(a, c, b));
    o[6] = bits(__fmaf_rz(a, b, c));
    o[7] = bits(fmaf(-a, b, fabsf(c - a)));
}

KERNEL(float_to_integer, 1, 64) {
    u32 t = threadIdx.x, *o = out + t * 8;
    float x = t % 2 ? __uint_as_float(in[t]) : (i32)in[t] % 4000 * 0.25f;
    o[0] = __float2int_rn(x);
    o[1] = __float2int_rz(x);
    o[2] = __float2int_rd(x);
    o[3] = __float2uint_ru(x);
    o[4] = fold(__float2ll_rn(x));
    o[5] = fold(__float2ull_rz(x));
    o[6] = bits(floorf(x)) ^ rotl(bits(ceilf(x)), 9);
    o[7] = bits(rintf(x)) ^ rotl(bits(truncf(x)), 9) ^ rotl(bits(roundf(x)), 18);
}

KERNEL(integer_to_float, 1, 64) {
    u32 t = threadIdx.x, x = in[t], *o = out + t * 8;
    u64 w = wide(x, in[64 + t]);
    o[0] = bits((i32)x);
    o[1] = bits(x);
    o[2] = bits(__int2float_rd(x));
    o[3] = bits(__uint2float_ru(x)) ^ rotl(bits(__int2float_rz(x)), 9);
    o[4] = bits((i64)w);
    o[5] = bits(__ull2float_rz(w));
    o[6] = bits((float)(i8)(x >> 8) * (float)(u8)(x >> 24));
    o[7] = bits((float)(i16)x - (float)(u16)(x >> 16));
}

KERNEL(float_comparisons, 1, 96) {
    u32 t = threadIdx.x, *o = out + t * 5;
    float a = __uint_as_float(in[t]), b = __uint_as_float(in[96 + t]);
    o[0] = (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a > b) << 4 |
           isnan(a) << 5 | isinf(b) << 6 | isfinite(a) << 7 | (fabsf(a) >= -b) << 8;
    o[1] = bits(fminf(a, b) + 0.0f);
    o[2] = bits(fmaxf(-a, fabsf(b)) + 0.0f);
    o[3] = bits(__saturatef(a + b));
    o[4] = bits(copysignf(a > b ? 1.0f : 0.0f, (i32)in[t]));
}
