// Tables of pointers, a cooperative launch, a graph, a cluster, a 3 GiB pool, and two launches that wait.
#include <cstdio>

#include "coop.cu"
#include "ptrs.cu"

__constant__ float weight;
__device__ unsigned rounds;

__global__ void in_graph(float* values, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 1 + threadIdx.x % 3) sum += weight * i;
  values[threadIdx.x] += sum + __shfl_xor_sync(~0u, sum, 1);
  if (threadIdx.x == 0) rounds++;
}

// It finds its array by the distance from another.
__global__ void by_distance(float* first, long long distance) { first[distance + threadIdx.x] *= 2; }

struct __attribute__((packed)) Row {
  char length;
  float* values;
};

__global__ void by_packed_table(const Row* rows) {
  if (threadIdx.x < rows[blockIdx.x].length) rows[blockIdx.x].values[threadIdx.x] += 1;
}

// The second pointer is to the host's memory, and is never followed.
__global__ void in_pool(float* values, const float* stale) { values[threadIdx.x] += values[0] < 0 ? *stale : threadIdx.x; }

__global__ void in_cluster(float* values) {
  __shared__ float own;
  auto cluster = cg::this_cluster();
  if (threadIdx.x == 0) own = values[blockIdx.x];
  cluster.sync();
  if (threadIdx.x == 0) values[64 + blockIdx.x] = *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1);
  cluster.sync();
}

// It gives up after about two seconds.
template <int>
__global__ void await(volatile int* flag) {
  for (int turn = 0; turn < 2000 && !*flag; turn++) __nanosleep(1000000);
}

__global__ void set_flag(int* flag) { *flag = 1; }

template <class T>
T* upload(const T* from, int count) {
  T* to;
  cudaMalloc(&to, count * sizeof(T));
  cudaMemcpy(to, from, count * sizeof(T), cudaMemcpyHostToDevice);
  return to;
}

int main() {
  static float host[4096];
  int n = 4096, steps = 5, sizes[] = {1000, 77, 4096}, zero = 0, *pinned;
  for (int i = 0; i < n; i++) host[i] = i % 17;
  float *tensors[] = {upload(host, n), upload(host, n), upload(host, n)}, half = .5f;
  multi_scale<<<3, 64>>>(upload(tensors, 3), upload(sizes, 3), 1.5f);
  void* arguments[] = {&tensors[0], &tensors[1], &n, &steps};
  cudaLaunchCooperativeKernel((void*)relax, 7, 96, arguments);

  cudaStream_t first, second;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaMemcpyToSymbol(weight, &half, sizeof half);
  cudaDeviceSynchronize();
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  cudaMemsetAsync(tensors[2], 0, 40, first);
  cudaMemcpyAsync(tensors[2] + 10, tensors[1], 40, cudaMemcpyDeviceToDevice, first);
  in_graph<<<1, 64, 0, first>>>(tensors[2], 100);
  by_distance<<<1, 32, 0, first>>>(tensors[0], tensors[2] + 100 - tensors[0]);
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&ready, graph);
  cudaGraphDestroy(graph);
  cudaGraphLaunch(ready, first);

  cudaLaunchAttribute cluster[] = {{cudaLaunchAttributeClusterDimension}, {cudaLaunchAttributeClusterSchedulingPolicyPreference}};
  cluster[0].val.clusterDim = {2, 1, 1};
  cluster[1].val.clusterSchedulingPolicyPreference = cudaClusterSchedulingPolicyLoadBalancing;
  cudaLaunchConfig_t config = {4, 32, 0, first, cluster, 2};
  cudaLaunchKernelEx(&config, in_cluster, tensors[2]);

  cudaMallocHost(&pinned, sizeof(int));
  *pinned = 0;
  Row rows[] = {{5, tensors[1]}, {9, tensors[2] + 200}};
  by_packed_table<<<2, 32, 0, first>>>(upload(rows, 2));
  float* pool;
  cudaMalloc(&pool, 3ull << 30);
  cudaMemsetAsync(pool, 0, 3ull << 30, first);
  in_pool<<<1, 32, 0, first>>>(pool + (1 << 28), (float*)pinned);

  await<0><<<1, 1, 0, first>>>(pinned);
  *(volatile int*)pinned = 1;
  int* flag = upload(&zero, 1);
  set_flag<<<1, 1, 0, second>>>(upload(&zero, 1));
  cudaDeviceSynchronize();
  await<1><<<1, 1, 0, first>>>(flag);
  set_flag<<<1, 1, 0, second>>>(flag);

  cudaError_t error = cudaDeviceSynchronize();
  unsigned ran;
  cudaMemcpy(host, tensors[2], sizeof host, cudaMemcpyDeviceToHost);
  cudaMemcpyFromSymbol(&ran, rounds, sizeof ran);
  double sum = 0;
  for (float value : host) sum += value;
  printf("%.1f after %u round\n", sum, ran);
  return error;
}
