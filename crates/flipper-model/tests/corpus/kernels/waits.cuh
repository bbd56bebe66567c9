// What the kernels with mbarriers share.
#pragma once
#include "corpus.cuh"

#define PTX(text, ...) asm volatile(text : __VA_ARGS__ : "memory")

// Waits a limited time for the phase with this parity, and says whether it ended.
__device__ inline u32 await_phase(u32 at, u32 parity) {
    u32 done = 0;
    for (u32 tries = 0; tries < 2000 && !done; tries++) {
        PTX("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}",
            "=r"(done) : "r"(at), "r"(parity));
        if (!done) __nanosleep(100);
    }
    return done;
}
