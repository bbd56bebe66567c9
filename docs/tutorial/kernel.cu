// The `kernel.cu` of the manual's examples. It has a sync and an FADD.
extern "C" __global__ void add_neighbour(float* out, const float* in) {
  __shared__ float tile[1024];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x] + tile[threadIdx.x ^ 32];
}
