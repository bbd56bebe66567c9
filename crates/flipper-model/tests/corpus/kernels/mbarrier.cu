// Each operation on an mbarrier.
#include "waits.cuh"

// One thread takes an mbarrier through each operation, and writes its phase and token after each. It never waits.
KERNEL(barrier_bits, 1, 1) {
    __shared__ u64 barrier;
    u32 at = shared_address(&barrier), *o = out, done, pending;
    u64 token = 0;
#define NOTE                                                                                            \
    PTX("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}", "=r"(done) : "r"(at)); \
    *o++ = done;                                                                                        \
    PTX("{.reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}", "=r"(done) : "r"(at), "l"(token)); \
    *o++ = done, *o++ = token >> 32;
#define STEP(text, count) PTX("mbarrier." text ";", "+l"(token) : "r"(at), "r"(count)); NOTE
    STEP("init.shared.b64 [%1], %2", n)
    STEP("arrive.shared.b64 %0, [%1]", 0)
    STEP("arrive.shared.b64 %0, [%1], %2", 7)
    STEP("arrive.noComplete.shared.b64 %0, [%1], %2", 3)
    PTX("mbarrier.pending_count.b64 %0, %1;", "=r"(pending) : "l"(token));
    out[511] = pending;
    STEP("arrive_drop.shared.b64 %0, [%1]", 0)
    STEP("arrive_drop.noComplete.shared.b64 %0, [%1], %2", 4)
    STEP("expect_tx.shared.b64 [%1], %2", 48)
    STEP("arrive.expect_tx.shared.b64 %0, [%1], %2", 16)
    STEP("arrive_drop.expect_tx.shared.b64 %0, [%1], %2", 32)
    STEP("arrive.shared.b64 %0, [%1], %2", n - 18)
    STEP("complete_tx.shared.b64 [%1], %2", 90)
    STEP("complete_tx.shared.b64 [%1], %2", 6)
    STEP("complete_tx.shared.b64 [%1], %2", 8)
    STEP("arrive.shared.b64 _, [%1]", 0)
    STEP("expect_tx.shared.b64 [%1], %2", 8)
    STEP("arrive_drop.shared.b64 %0, [%1], %2", n - 7)
    STEP("arrive.shared.b64 %0, [%1]", 0)
    PTX("mbarrier.inval.shared.b64 [%0];", : "r"(at));
}
