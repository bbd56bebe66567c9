// One lane is late to post a note, and the other 31 read it after the join.
//   nvcc -cubin -arch=sm_103a late_lane.cu -o sm_103a.cubin
template <bool sleeps, bool syncs> __device__ void late_lane(unsigned *out, unsigned turns) {
  __shared__ volatile unsigned note;
  note = 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    if (sleeps) {
#pragma unroll 1
      for (unsigned turn = 0; turn < turns; turn++) __nanosleep(500);
    } else {
      for (unsigned start = clock(); (unsigned)clock() - start < turns;) {}
    }
    note = 2;
  }
  if (syncs) __syncwarp();
  out[threadIdx.x] = note;
}

extern "C" __global__ void spins(unsigned *out, unsigned turns) { late_lane<false, false>(out, turns); }
extern "C" __global__ void sleeps(unsigned *out, unsigned turns) { late_lane<true, false>(out, turns); }
extern "C" __global__ void sleeps_and_syncs(unsigned *out, unsigned turns) { late_lane<true, true>(out, turns); }
