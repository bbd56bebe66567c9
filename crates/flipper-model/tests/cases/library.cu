// libcu++'s waits. They have no bound of their own, so they are for the model only.
#include <cuda/barrier>
#include <cuda/pipeline>

#include <cooperative_groups.h>

#pragma nv_diag_suppress static_var_with_dynamic_init

// Both write `in` backwards, for 64 threads.
extern "C" __global__ void stages(unsigned* out, const unsigned* in) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    __shared__ unsigned s[2][16];
    unsigned t = threadIdx.x;
    // The first half of a warp produces.
    auto pipe = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state, 16);
    for (unsigned step = 0; step < 4; step++) {
        if (t < 16) {
            pipe.producer_acquire();
            cuda::memcpy_async(&s[step % 2][t], in + 16 * step + t, cuda::aligned_size_t<4>(4), pipe);
            pipe.producer_commit();
        } else {
            pipe.consumer_wait();
            if (t < 32) out[79 - 16 * step - t] = s[step % 2][t - 16];
            pipe.consumer_release();
        }
    }
}

extern "C" __global__ void aligned(unsigned* out, const unsigned* in) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ __align__(16) unsigned s[64];
    auto block = cooperative_groups::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, 64);
    block.sync();
    cuda::memcpy_async(block, s, in, cuda::aligned_size_t<16>(sizeof s), barrier);
    barrier.arrive_and_wait();
    out[threadIdx.x] = s[63 - threadIdx.x];
}
