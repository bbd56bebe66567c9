// Ways of ordering accesses, rightly and wrongly. Each kernel runs as 3 blocks of 64 threads.
// nvcc -cubin -std=c++17 -w -arch=sm_NN kernels.cu -o sm_NN.cubin
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(unsigned* out, unsigned* g)
#define T threadIdx.x
#define OWN out[blockIdx.x * 64 + T]
__shared__ __align__(16) unsigned s[128];

KERNEL(no_syncwarp) { s[T] = T; OWN = s[T ^ 1]; }
KERNEL(free_syncwarp) { s[T] = T; __syncwarp(); OWN = s[T ^ 1]; }
KERNEL(syncwarp_across_warps) { s[T] = T; __syncwarp(); OWN = s[T ^ 32]; }
KERNEL(half_syncwarp) { s[T] = T; __syncwarp(T & 16 ? 0xffff0000 : 0xffff); OWN = s[T ^ 8]; }
KERNEL(wrong_half_syncwarp) { s[T] = T; __syncwarp(T & 16 ? 0xffff0000 : 0xffff); OWN = s[T ^ 16]; }
KERNEL(shuffle_orders_nothing) { s[T] = T; OWN = s[__shfl_xor_sync(~0u, T, 1)]; }
KERNEL(neighbouring_bytes) { ((char*)s)[T] = T; __syncthreads(); ((char*)s)[64 + T] = ((char*)s)[63 - T]; OWN = 1; }
KERNEL(one_value) { s[0] = 1; __syncthreads(); OWN = s[0]; }
KERNEL(many_values) { s[0] = T / 32; __syncthreads(); OWN = s[0]; }
KERNEL(exit_is_an_arrival) { s[T] = T; if (T >= 40) return; __syncthreads(); OWN = s[63 - T]; }
KERNEL(across_blocks) { g[blockIdx.x * 64 + T] = T; __syncthreads(); OWN = g[(blockIdx.x + 1) * 64 + T]; }

KERNEL(arrive_then_sync) {
  if (T < 32) { s[T] = T; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
  else { asm volatile("bar.sync 1, 64;" ::: "memory"); OWN = s[T - 32]; }
}
KERNEL(arrive_learns_nothing) {
  if (T < 32) { asm volatile("bar.arrive 1, 64;" ::: "memory"); OWN = s[T]; }
  else { s[T - 32] = T; asm volatile("bar.sync 1, 64;" ::: "memory"); }
}

KERNEL(unused_word) {
  s[T] = T;
  __syncthreads();
  unsigned x, y, z, w;
  asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"((unsigned)__cvta_generic_to_shared(s)) : "memory");
  OWN = x * y + z;
  __syncthreads();
  if (T == 40) s[3] = 7;
}

// Every thread loads, and only the first USERS use the value, as when a compiler hoists a guarded load.
// Thread 40 then overwrites what thread 8 loaded.
template <int USERS, class Use> __device__ void hoisted(unsigned* out, Use use) {
  s[T] = T;
  __syncthreads();
  unsigned loaded;
  asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(loaded) : "r"((unsigned)__cvta_generic_to_shared(s + T)) : "memory");
  __syncwarp();
  if (T == 40) *(volatile unsigned*)(s + 8) = 7;
  use(loaded, T < USERS);
}
#define STORE [=](unsigned loaded, bool uses) { if (uses) OWN = loaded; }
#define SELECT [=](unsigned loaded, bool uses) { OWN = uses ? loaded : 77; }
KERNEL(guarded_load_dropped) { hoisted<8>(out, STORE); }
KERNEL(guarded_load_used) { hoisted<9>(out, STORE); }
KERNEL(selected_load_dropped) { hoisted<8>(out, SELECT); }
KERNEL(selected_load_used) { hoisted<9>(out, SELECT); }
KERNEL(shuffled_load_used) {
  hoisted<8>(out, [=](unsigned loaded, bool uses) { loaded = __shfl_down_sync(~0u, loaded, 1); if (uses) OWN = loaded; });
}

template <class First, class Second> __device__ void phases(unsigned* out, First first, Second second) {
  s[T] = 0; __syncthreads();
  first(); __syncthreads();
  second(); __syncthreads();
  OWN = s[T];
}
__device__ void swap_in(unsigned* at, float (*change)(float)) {
  unsigned old = *at, expected;
  do old = atomicCAS(at, expected = old, __float_as_uint(change(__uint_as_float(old)))); while (old != expected);
}
KERNEL(add_add) { phases(out, [] { atomicAdd(s + T % 8, 1); }, [] { atomicAdd((int*)s + T % 8, T); }); }
KERNEL(add_max) { phases(out, [] { atomicAdd(s + T % 8, 1); }, [] { atomicMax(s + T % 8, T); }); }
KERNEL(add_exchange) { phases(out, [] { atomicAdd(s + T % 8, 1); }, [] { if (T < 8) atomicExch(s + T, 0); }); }
KERNEL(add_ticket) { phases(out, [] { atomicAdd(s + T % 8, 1); }, [=] { g[blockIdx.x * 64 + T] = atomicAdd(s + T % 8, 1); }); }
KERNEL(wide_adds) {
  phases(out, [] { atomicAdd((unsigned long long*)s + T % 8, T); }, [] { atomicAdd((unsigned long long*)s + T % 8, 1ull << 40); });
}
KERNEL(own_loop_adds) {
  phases(out, [] { swap_in(s + T % 8, [](float x) { return x + 1; }); }, [] { atomicAdd((float*)s + T % 8, 2.f); });
}
KERNEL(own_loop_scales) {
  phases(out, [] { swap_in(s + T % 8, [](float x) { return x * 3; }); }, [] { atomicAdd((float*)s + T % 8, 2.f); });
}
KERNEL(atomic_for_one_block) { atomicAdd_block(g, 1); OWN = 1; }

template <int FENCE> __device__ void last_block(unsigned* out, unsigned* g) {
  if (T) return;
  g[1 + blockIdx.x] = 5;
  if (FENCE == 1) __threadfence_block();
  if (FENCE == 2) __threadfence();
  if (atomicAdd(g, 1) == 2) { __threadfence(); *out = g[1] + g[2] + g[3]; }
}
KERNEL(no_fence) { last_block<0>(out, g); }
KERNEL(narrow_fence) { last_block<1>(out, g); }
KERNEL(fence) { last_block<2>(out, g); }

KERNEL(lock) {
  if (T % 32) return;
  while (atomicCAS(g, 0, 1)) {}
  __threadfence();
  *out += 1;
  __threadfence();
  atomicExch(g, 0);
}
template <bool BARRIER> __device__ void hand_over(unsigned* out) {
  volatile unsigned* flag = s + 64;
  if (T == 0) *flag = 0;
  __syncthreads();
  if (T == 0) { s[0] = 9; __threadfence_block(); *flag = 1; }
  if (BARRIER) __syncthreads();
  if (T == 32) { while (!*flag) {} __threadfence_block(); OWN = s[0]; }
}
KERNEL(volatile_flag) { hand_over<false>(out); }
KERNEL(flag_and_barrier) { hand_over<true>(out); }
KERNEL(released_flag) {
  cuda::atomic_ref<unsigned, cuda::thread_scope_device> flag(*g);
  if (T == 0 && blockIdx.x == 1) { g[1] = 9; flag.store(1, cuda::memory_order_release); }
  if (T == 0 && blockIdx.x != 1) { while (!flag.load(cuda::memory_order_acquire)) {} OWN = g[1]; }
}

template <bool EARLY> __device__ void mbarrier(unsigned* out) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  if (T == 0) init(&bar, 64);
  __syncthreads();
  if (!EARLY) s[T] = T;
  auto token = bar.arrive();
  if (EARLY) s[T] = T;
  bar.wait(std::move(token));
  __syncwarp();
  OWN = s[63 - T];
}
KERNEL(mbarrier_after_write) { mbarrier<false>(out); }
KERNEL(mbarrier_before_write) { mbarrier<true>(out); }

template <int WAIT> __device__ void copy(unsigned* out, unsigned* g, unsigned other) {
  __pipeline_memcpy_async(s + T, g + T, 4);
  __pipeline_commit();
  if (WAIT == 0) __pipeline_wait_prior(0);
  if (other) __syncthreads();
  if (WAIT == 1) __pipeline_wait_prior(0);
  OWN = s[T ^ other];
}
KERNEL(own_copy) { copy<0>(out, g, 0); }
KERNEL(copy_not_awaited) { copy<2>(out, g, 0); }
KERNEL(copy_then_barrier) { copy<0>(out, g, 32); }
KERNEL(barrier_then_copy) { copy<1>(out, g, 32); }
