// cp.async, mbarriers, elect and dependent launches.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>

#include "waits.cuh"

KERNEL(copy_sizes, 1, 32) {
    __shared__ __align__(16) u32 s[512];
    u32 t = threadIdx.x, at = shared_address(s + 16 * t);
    for (u32 i = 0; i < 16; i++) s[16 * t + i] = key;
    const u32* from = in + 32 * t;
    PTX("cp.async.ca.shared.global [%0], [%1], 4;", : "r"(at), "l"(from));
    PTX("cp.async.ca.shared.global.L2::128B [%0+4], [%1+36], 4, %2;", : "r"(at), "l"(from), "r"(t % 5));
    PTX("cp.async.ca.shared.global [%0+8], [%1+8], 8, %2;", : "r"(at), "l"(from), "r"(t % 9));
    PTX("cp.async.cg.shared.global [%0+16], [%1+64], 16, %2;", : "r"(at), "l"(from), "r"(t % 17));
    PTX("{.reg .pred p; setp.lt.u32 p, %2, 9; cp.async.cg.shared.global.L2::256B [%0+32], [%1], 16, p;}",
        : "r"(at), "l"(t < 9 ? nullptr : from), "r"(t));
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    PTX("cp.async.ca.shared.global.L2::cache_hint [%0+48], [%1+16], 16, %2;", : "r"(at), "l"(in), "l"(policy));
    PTX("cp.async.wait_all;", :);
    __syncwarp();
    for (u32 i = t; i < 512; i += 32) out[i] = s[i];
}

KERNEL(three_stages, 2, 64) {
    __shared__ u32 s[3][64];
    u32 t = threadIdx.x, sum = key;
    for (u32 step = 0; step < n / 16 + 2; step++) {
        if (step < n / 16) __pipeline_memcpy_async(&s[step % 3][t], in + 64 * step + t, 4);
        __pipeline_commit();
        __pipeline_wait_prior(2);
        __syncthreads();
        if (step >= 2) sum = rotl(sum, 5) + s[(step - 2) % 3][(t + blockIdx.x + 33) % 64];
        __syncthreads();
    }
    out[global_id()] = sum;
}

KERNEL(copies_on_both_sides, 1, 64) {
    __shared__ u32 s[128];
    u32 t = threadIdx.x, x = in[t];
    if (x & 1) {
        __pipeline_memcpy_async(s + t, in + 64 + t, 4);
        __pipeline_commit();
        __pipeline_memcpy_async(s + 64 + t, in + 128 + t, 4);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        x += s[t];
    } else {
        __pipeline_memcpy_async(s + 64 + t, in + 256 + t, 4);
        __pipeline_commit();
    }
    __pipeline_wait_prior(0);
    out[t] = x ^ s[64 + t];
}

KERNEL(group_copy, 1, 96) {
    __shared__ u32 s[256];
    auto block = cooperative_groups::this_thread_block();
    cooperative_groups::memcpy_async(block, s, in + n % 7, 4 * n);
    cooperative_groups::wait(block);
    out[threadIdx.x] = s[n - 1 - threadIdx.x];
}

KERNEL(barrier_phases, 2, 96) {
    __shared__ u64 barrier;
    __shared__ u32 s[96];
    u32 t = threadIdx.x, x = in[global_id()], at = shared_address(&barrier);
    if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 96;", : "r"(at));
    __syncthreads();
    for (u32 step = 0; step < 4; step++) {
        s[t] = x;
        PTX("mbarrier.arrive.shared.b64 _, [%0];", : "r"(at));
        x = rotl(x, 3) + await_phase(at, 0);
        x += s[(t + 37) % 96];
        if (step == 2 && t % 3 == 0) {
            PTX("mbarrier.arrive_drop.shared.b64 _, [%0];", : "r"(at));
            break;
        }
        PTX("mbarrier.arrive.shared.b64 _, [%0];", : "r"(at));
        x += await_phase(at, 1);
    }
    out[global_id()] = x;
}

KERNEL(producer_and_consumer, 1, 64) {
    __shared__ u64 barriers[4];
    __shared__ u32 s[2][32];
    u32 t = lane_id(), sum = 0, full = shared_address(barriers), empty = full + 16;
    if (threadIdx.x < 4) PTX("mbarrier.init.shared.b64 [%0], 32;", : "r"(full + 8 * t));
    __syncthreads();
    for (u32 step = 0; step < n / 32; step++) {
        u32 stage = step % 2, parity = step / 2 % 2;
        if (threadIdx.x < 32) {
            sum += await_phase(empty + 8 * stage, parity ^ 1);
            __pipeline_memcpy_async(&s[stage][t], in + 32 * step + t, 4);
            PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", : "r"(full + 8 * stage));
        } else {
            sum += await_phase(full + 8 * stage, parity);
            sum = sum * 31 + s[stage][31 - t];
            PTX("mbarrier.arrive.shared.b64 _, [%0];", : "r"(empty + 8 * stage));
        }
    }
    out[threadIdx.x] = sum;
}

// The whole warp arrives at once, at several mbarriers.
KERNEL(copies_arrive, 1, 32) {
    __shared__ u64 barriers[2];
    __shared__ u32 s[64];
    u32 t = threadIdx.x, at = shared_address(barriers + t % 2), done = 0;
    if (t < 2) PTX("mbarrier.init.shared.b64 [%0], 32;", : "r"(at));
    __syncwarp();
    __pipeline_memcpy_async(s + t, in + t, 4);
    PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", : "r"(at));
    __pipeline_memcpy_async(s + 32 + t, in + 32 + t, 4);
    PTX("cp.async.mbarrier.arrive.shared.b64 [%0];", : "r"(at));
    PTX("mbarrier.arrive.shared.b64 _, [%0];", : "r"(at));
    for (u32 tries = 0; tries < 1000 && !done; tries++)
        PTX("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0, 1000; selp.u32 %0, 1, 0, p;}",
            "=r"(done) : "r"(at));
    out[t] = s[t ^ 2] + s[32 + (t ^ 6)], out[32 + t] = done;
}

KERNEL(elections, 1, 64) {
    u32 t = threadIdx.x, leader, chosen;
#define ELECT(mask) \
    PTX("{.reg .pred p; elect.sync %0|p, %2; selp.u32 %1, 1, 0, p;}", "=r"(leader), "=r"(chosen) : "r"(mask))
    ELECT(ALL);
    out[t] = leader + 256 * chosen;
    u32 odd = __ballot_sync(ALL, in[t] & 1);
    if (in[t] & 1) {
        ELECT(odd);
        out[64 + t] = leader + 256 * chosen;
    }
    ELECT(__match_any_sync(ALL, in[t] % 3));
    out[128 + t] = leader + 256 * chosen;
}

KERNEL(dependent_launch, 2, 32) {
    PTX("griddepcontrol.wait;", :);
    u32 x = in[global_id()];
    PTX("griddepcontrol.launch_dependents;", :);
    PTX("fence.proxy.async; fence.proxy.async.shared::cta;", :);
    PTX("fence.mbarrier_init.release.cluster; fence.acq_rel.cluster; fence.sc.sys;", :);
    PTX("prefetch.global.L2::evict_last [%0]; prefetch.global.L1 [%0+128];", : "l"(in));
    out[global_id()] = x + key;
}
