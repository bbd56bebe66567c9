// mma.sp, whose A has two of each four elements.
#include "corpus.cuh"

#define SPARSE(form, lists, selector, ...)                                          \
    asm volatile("mma.sp::ordered_metadata.sync.aligned." form " {%0,%1,%2,%3}," lists "," #selector ";" \
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : __VA_ARGS__)
#define SHORT(form, places, selector) \
    SPARSE(form, "{%4,%5},{%6,%7},{%0,%1,%2,%3},%8", selector, "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1]), "r"(places))
#define LONG(form, places, selector)                                                             \
    SPARSE(form, "{%4,%5,%6,%7},{%8,%9,%10,%11},{%0,%1,%2,%3},%12", selector, "r"(a[0]), "r"(a[1]), \
           "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "r"(places))

// Each of four warps does one multiplication.
#define FOUR(first, second, third, fourth)                                        \
    u32 t = threadIdx.x, a[4], b[4], d[4], pairs = 0, singles = 0;                \
    for (u32 i = 0; i < 4; i++) {                                                 \
        a[i] = near(in[4 * t + i]), b[i] = near(in[512 + 4 * t + i]);             \
        d[i] = near(in[1023 - 4 * t - i]);                                        \
    }                                                                             \
    for (u32 i = 0, x = (in[t] + t) * 0x9e3779b1u; i < 32; i += 4, x /= 6) {      \
        pairs |= (0xedc984 >> x % 6 * 4 & 15) << i;                               \
        singles |= (x % 2 ? 0xe : 4) << i;                                        \
    }                                                                             \
    switch (__shfl_sync(ALL, t / 32, 0)) {                                        \
        case 0: first; break;                                                     \
        case 1: second; break;                                                    \
        case 2: third; break;                                                     \
        default: fourth;                                                          \
    }                                                                             \
    for (u32 i = 0; i < 4; i++) out[4 * t + i] = d[i];

__device__ inline u32 near(u32 x) { return x * 0x9e3779b1u & 0x83ff83ff | 0x3c003c00; }

KERNEL(sparse_halves, 1, 128) {
    FOUR(SHORT("m16n8k16.row.col.f32.f16.f16.f32", pairs, 0), SHORT("m16n8k16.row.col.f32.bf16.bf16.f32", pairs, 3),
         LONG("m16n8k32.row.col.f32.f16.f16.f32", pairs, 1), LONG("m16n8k32.row.col.f32.bf16.bf16.f32", pairs, 0))
}

KERNEL(sparse_words_and_bytes, 1, 128) {
    FOUR(SHORT("m16n8k8.row.col.f32.tf32.tf32.f32", singles, 2), LONG("m16n8k16.row.col.f32.tf32.tf32.f32", singles, 1),
         SHORT("m16n8k32.row.col.s32.s8.u8.s32", pairs, 1), LONG("m16n8k64.row.col.s32.s8.s8.s32", pairs, 0))
}
