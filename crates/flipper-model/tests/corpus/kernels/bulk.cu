// Bulk copies, which `cuda::memcpy_async` uses where its operands are aligned.
#include "waits.cuh"

KERNEL(bulk_copies, 2, 64) {
    __shared__ u64 barrier;
    __shared__ __align__(16) u32 s[256];
    u32 t = threadIdx.x, at = shared_address(&barrier), bytes = n / 4 * 16;
    if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 64; fence.proxy.async;", : "r"(at));
    __syncthreads();
    if (t == 0) {
        PTX("mbarrier.expect_tx.shared.b64 [%0], %1;", : "r"(at), "r"(bytes));
        PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];",
            : "r"(shared_address(s)), "l"(in + 260 * blockIdx.x), "r"(bytes), "r"(at));
    }
    PTX("mbarrier.arrive.shared.b64 _, [%0];", : "r"(at));
    u32 done = await_phase(at, 0);
    s[t] += s[64 + t] + done;
    PTX("fence.proxy.async;", :);
    __syncthreads();
    if (t == 0) {
        PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;",
            : "l"(out + 256 * blockIdx.x), "r"(shared_address(s)), "r"(bytes));
        PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;", :);
    }
}
