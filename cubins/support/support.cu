// The worker's own kernels.

// Reads loaded code back, one instruction word to a thread.
extern "C" __global__ void copy(uint4* to, const uint4* from, unsigned long long words) {
  unsigned word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word < words) to[word] = from[word];
}

// Keeps the GPU busy while the host queues a timed launch. The count bounds it whatever the clock does.
extern "C" __global__ void wait(unsigned cycles) {
  long long start = clock64();
#pragma unroll 1
  for (unsigned turn = 0; turn < cycles && clock64() - start < cycles; turn++) {}
}

// Reports what a launch left in `working`, and restores it for the next. `record` is host memory
// and `shadow` the GPU's copy of it, so only words that have changed cross the bus. If any has, it
// sets `changed`, unless the word is one of the clock's, which change every time.
extern "C" __global__ void settle(uint4* record, uint4* shadow, uint4* working,
                                  const uint4* pristine, unsigned long long words,
                                  unsigned long long* changed, unsigned long long clock_start,
                                  unsigned long long clock_end) {
  unsigned word = blockIdx.x * blockDim.x + threadIdx.x;
  if (word >= words) return;
  uint4 known = shadow[word], initial = pristine[word];
#if __CUDA_ARCH__ >= 900
  // It may have started before the launch's writes have landed.
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  uint4 left = working[word];
  working[word] = initial;
  if ((left.x ^ known.x) | (left.y ^ known.y) | (left.z ^ known.z) | (left.w ^ known.w)) {
    record[word] = shadow[word] = left;
    if (word < clock_start || word >= clock_end) *changed = 1;
  }
}

// Poisons shared memory, which otherwise holds what the last launch left. A block takes all that
// it may have, so that each multiprocessor gets one.
extern "C" __global__ void scrub(unsigned words, unsigned poison) {
  extern __shared__ uint4 shared[];
#pragma unroll 1
  for (unsigned word = threadIdx.x; word < words; word += blockDim.x) {
    shared[word] = make_uint4(poison, poison, poison, poison);
  }
}

// Poisons each thread's stack, which otherwise holds what the last launch left in local memory.
extern "C" __global__ void scrub_stack(unsigned words, unsigned poison) {
#if __CUDA_ARCH__ >= 750
  volatile unsigned* stack = (volatile unsigned*)alloca(4 * words);
#pragma unroll 4
  for (unsigned word = 0; word < words; word++) stack[word] = poison;
#endif
}

// Poisons the registers. A block of 256 threads takes all that a multiprocessor has. The loads are
// volatile and the stores come after a barrier, so every value is held at once.
extern "C" __global__ void __launch_bounds__(256) scrub_registers(volatile unsigned* never,
                                                                  unsigned poison) {
  __shared__ uint4 source;
  source = make_uint4(poison, poison, poison, poison);
  unsigned held[248], from = __cvta_generic_to_shared(&source);
#pragma unroll
  for (int i = 0; i < 248; i += 4) {
    asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(held[i]), "=r"(held[i + 1]), "=r"(held[i + 2]), "=r"(held[i + 3])
                 : "r"(from)
                 : "memory");
  }
  __syncthreads();
  if (!never) return;
#pragma unroll
  for (int i = 0; i < 248; i++) *never = held[i];
}

// Poisons an output. Its last word may be only partly its own.
extern "C" __global__ void scrub_buffer(unsigned char* buffer, unsigned long long bytes,
                                        unsigned poison) {
  unsigned long long at = 4 * (blockIdx.x * (unsigned long long)blockDim.x + threadIdx.x);
  if (at + 4 <= bytes) {
    *(unsigned*)(buffer + at) = poison;
    return;
  }
  for (int byte = 0; byte < 3; byte++) {
    if (at + byte < bytes) buffer[at + byte] = poison >> 8 * byte;
  }
}

// Keeps the memory and each multiprocessor busy beside a launch. The count bounds it whatever the
// clock does.
extern "C" __global__ void crowd(volatile unsigned* ballast, unsigned long long words,
                                 unsigned long long cycles) {
  long long start = clock64();
  unsigned state = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (unsigned turn = 0; turn < cycles && clock64() - start < cycles; turn++) {
    state = state * 1664525 + 1013904223;
    ballast[__umulhi(state, words)] += state;
  }
}

// A part of the memory of a recorded launch. If it is an output, `kept` is where to copy it to.
struct Piece {
  uint4* working;
  const uint4* pristine;
  uint4* kept;
  unsigned long long words;
};

// Restores a recorded launch's memory, a piece to a block. Of the words that changed outside its
// outputs, `strays` gets the number and the highest address.
extern "C" __global__ void sweep(const Piece* pieces, unsigned long long* strays) {
  const Piece piece = pieces[blockIdx.x];
#pragma unroll 1
  for (unsigned word = threadIdx.x; word < (unsigned)piece.words; word += blockDim.x) {
    uint4 left = piece.working[word], initial = piece.pristine[word];
    if (piece.kept) piece.kept[word] = left;
    if ((left.x ^ initial.x) | (left.y ^ initial.y) | (left.z ^ initial.z) | (left.w ^ initial.w)) {
      piece.working[word] = initial;
      if (!piece.kept) {
        atomicAdd(strays, 1);
        atomicMax(strays + 1, (unsigned long long)(piece.working + word));
      }
    }
  }
}
