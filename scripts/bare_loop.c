// The peer of bench_campaign.py: a synchronous driver loop over the reference two_way kernel,
// with no supervision, guards, read-back, statistics or files. Each load has one longer stall.
//
//     bare_loop CUBIN WORD_POSITION LOADS LAUNCHES
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define FIND(name) int (*name)() = dlsym(driver, #name)
#define CHECK(call) do { int code = call; if (code) { fprintf(stderr, #call ": %d\n", code); exit(1); } } while (0)

int main(int argc, char** argv) {
  static _Alignas(16) unsigned char image[1 << 20];
  FILE* file = argc == 5 ? fopen(argv[1], "rb") : NULL;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!file || !driver || !fread(image, 1, sizeof image, file)) return 2;
  long position = atol(argv[2]), loads = atol(argv[3]), launches = atol(argv[4]);
  FIND(cuInit); FIND(cuDevicePrimaryCtxRetain); FIND(cuCtxSetCurrent); FIND(cuCtxSynchronize);
  FIND(cuMemAlloc_v2); FIND(cuMemcpyHtoD_v2); FIND(cuMemcpyDtoHAsync_v2); FIND(cuLaunchKernel);
  FIND(cuModuleLoadData); FIND(cuModuleGetFunction); FIND(cuModuleUnload);

  // The four buffers share an allocation, so that one copy restores them and one brings them back.
  uint32_t initial[192] = {0}, result[192], n = 200;
  for (int lane = 0; lane < 32; lane++) initial[32 + lane] = lane;
  void *context, *module, *function;
  uint64_t out;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuMemAlloc_v2(&out, sizeof initial));
  uint64_t in = out + 128, mask = out + 256, cycles = out + 512;
  void* arguments[] = {&out, &in, &mask, &cycles, &n};

  for (long load = 0; load < loads; load++) {
    // The stall count starts at bit 105.
    image[position + 13] += 2;
    CHECK(cuModuleLoadData(&module, image));
    CHECK(cuModuleGetFunction(&function, module, "two_way"));
    for (long launch = 0; launch < launches; launch++) {
      CHECK(cuMemcpyHtoD_v2(out, initial, sizeof initial));
      CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL));
      CHECK(cuMemcpyDtoHAsync_v2(result, out, sizeof result, NULL));
      CHECK(cuCtxSynchronize());
    }
    CHECK(cuModuleUnload(module));
    image[position + 13] -= 2;
  }
  return result[64] != 0xffffffff;
}
