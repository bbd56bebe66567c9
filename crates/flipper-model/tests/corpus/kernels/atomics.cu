// Every form of atomic and reduction. Each thread has its own cell, so no order matters.
#include "corpus.cuh"

#define PTX(text, ...) asm volatile(text : __VA_ARGS__ : "memory")

// A cell of 16 bytes, and two operands of that size.
#define START                                                                                  \
    __shared__ uint4 cells[32];                                                                \
    u32 t = threadIdx.x, step = 0, *o = out + 128 + t;                                         \
    const u64* words = (const u64*)in;                                                         \
    uint4 *own = (uint4*)out + t, *shared = cells + t;                                         \
    [[maybe_unused]] uint4* either = (t + n) % 2 ? own : shared;                               \
    *own = *shared = ((const uint4*)in)[t];                                                    \
    u64 hash = 0, old, high = 0;

// Runs `text` on a fresh cell, with %0 and %1 for its result, %2 the address and %3 to %6 operands.
#define ON(cell, address, text)                                                                \
    {                                                                                          \
        const u64* v = words + (37 * step++ + 6 * t) % 500;                                    \
        volatile u64* halves = (volatile u64*)cell;                                            \
        halves[0] = v[0], halves[1] = v[1], old = 0;                                           \
        PTX("{.reg .b16 h<24>; .reg .b32 w<12>; .reg .b128 q<3>;"                              \
            "mov.b64 {w4,w5}, %3; mov.b64 {w6,w7}, %4; mov.b64 {w8,w9}, %5;"                   \
            "mov.b64 {h8,h9,h10,h11}, %3; mov.b64 {h12,h13,h14,h15}, %4; mov.b16 h16, %7;"     \
            "mov.b128 q1, {%3,%4}; mov.b128 q2, {%5,%6};" text "}",                            \
            "+l"(old), "+l"(high) : "l"(address), "l"(v[t % 2 * 2]), "l"(v[t % 2 * 2 + 1]),    \
            "l"(v[4]), "l"(v[5]), "h"((u16)v[4]));                                             \
        hash = (hash + old + 3 * high + 5 * halves[0] + 7 * halves[1]) * 0x9e3779b97f4a7c15;   \
        hash ^= hash >> 32;                                                                    \
    }
#define NEXT *o = fold(hash), o += 32, hash = 0;

#define GLOBAL(kind, rest) ON(own, own, kind ".global." rest)
#define NOT_SHARED(kind, rest) GLOBAL(kind, rest) ON(own, own, kind "." rest)
#define ANYWHERE(kind, rest) \
    GLOBAL(kind, rest) ON(shared, (u64)shared_address(shared), kind ".shared." rest) ON(either, either, kind "." rest)

#define H(where, op) where("atom", op " h0, [%2+2], h9; cvt.u64.u16 %0, h0;") where("red", op " [%2], h9;")
#define W(where, op) where("atom", op " w0, [%2], w4; cvt.u64.u32 %0, w0;") where("red", op " [%2+4], w5;")
#define L(where, op) where("atom", op " %0, [%2], %3;") where("red", op " [%2+8], %4;")
#define VECTOR(op, result, source, packing) \
    NOT_SHARED("atom", op " " result ", [%2], " source ";" packing) NOT_SHARED("red", op " [%2], " source ";")
#define HALF_VECTORS(op, type)                                                                 \
    VECTOR(op ".noftz.v2." type, "{h0,h1}", "{h8,h9}", "mov.b64 %0, {h0,h1,h0,h1};")           \
    VECTOR(op ".noftz.v2." type "x2", "{w0,w1}", "{w4,w5}", "mov.b64 %0, {w0,w1};")            \
    VECTOR(op ".noftz.v4." type "x2", "{w0,w1,w2,w3}", "{w4,w5,w6,w7}",                        \
           "mov.b64 %0, {w0,w1}; mov.b64 %1, {w2,w3};") NEXT

KERNEL(integer_atomics, 1, 32) {
    START
    W(ANYWHERE, "min.s32") W(ANYWHERE, "inc.u32") W(ANYWHERE, "dec.u32") NEXT
    L(ANYWHERE, "add.u64") NEXT
    L(ANYWHERE, "min.s64") L(ANYWHERE, "max.u64") NEXT
    L(ANYWHERE, "xor.b64") NEXT
}

KERNEL(swaps, 1, 32) {
    START
    ANYWHERE("atom", "cas.b16 h0, [%2], h8, h16; cvt.u64.u16 %0, h0;") NEXT
    ANYWHERE("atom.acq_rel.cta", "cas.b64 %0, [%2], %3, %5;") NEXT
    ANYWHERE("atom.release.sys", "exch.b64 %0, [%2], %3;") NEXT
    ANYWHERE("atom", "cas.b128 q0, [%2], q1, q2; mov.b128 {%0,%1}, q0;") NEXT
    ANYWHERE("atom.acquire.cluster", "exch.b128 q0, [%2], q2; mov.b128 {%0,%1}, q0;") NEXT
}

KERNEL(float_atomics, 1, 32) {
    START
    H(ANYWHERE, "add.noftz.f16") NEXT
    H(ANYWHERE, "add.noftz.bf16") NEXT
    W(ANYWHERE, "add.noftz.f16x2") NEXT
    W(ANYWHERE, "add.noftz.bf16x2") NEXT
    W(ANYWHERE, "add.f32") NEXT
    L(GLOBAL, "add.f64") NEXT
}

KERNEL(vector_atomics, 1, 32) {
    START
    VECTOR("add.v2.f32", "{w0,w1}", "{w4,w5}", "mov.b64 %0, {w0,w1};") NEXT
    VECTOR("add.v4.f32", "{w0,w1,w2,w3}", "{w4,w5,w6,w7}", "mov.b64 %0, {w0,w1}; mov.b64 %1, {w2,w3};") NEXT
    HALF_VECTORS("add", "f16")
    HALF_VECTORS("min", "f16")
    HALF_VECTORS("add", "bf16")
    HALF_VECTORS("max", "bf16")
}
