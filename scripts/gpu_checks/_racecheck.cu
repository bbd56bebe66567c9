// Launches every kernel of some cubins once, with the arguments that _sync_kernels.py gives them.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <vector>

#define CHECK(call) if (CUresult error = call) { printf("%s gave %d\n", #call, error); exit(2); }

int main(int count, char** cubins) {
  CUcontext context;
  CUdeviceptr out, scratch;
  unsigned low = 0xffff, all = ~0u, launches = 0;
  void* arguments[] = {&out, &scratch, &low, &all, &all};
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuMemAlloc(&out, 1024));
  CHECK(cuMemAlloc(&scratch, 1024));
  for (int i = 1; i < count; i++) {
    CUmodule module;
    unsigned size;
    CHECK(cuModuleLoad(&module, cubins[i]));
    CHECK(cuModuleGetFunctionCount(&size, module));
    std::vector<CUfunction> kernels(size);
    CHECK(cuModuleEnumerateFunctions(kernels.data(), size, module));
    for (CUfunction kernel : kernels) {
      CHECK(cuFuncLoad(kernel));
      CHECK(cuLaunchKernel(kernel, 2, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
      CHECK(cuCtxSynchronize());
      launches++;
    }
  }
  printf("launched %u\n", launches);
}
