/* program CUBIN STEP...: a CUDA program on the driver's own calls, which does each step in turn and
   then prints a sum of its memory. It declares those calls itself, so it needs no toolkit. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef uint64_t Handle;
typedef struct { Handle function; unsigned shape[7]; void **arguments; Handle rest[3]; } KernelNode;
typedef struct { uint64_t to, pitch; unsigned value, element_bytes; size_t width, height; } FillNode;
typedef struct { unsigned id, padding, value[16]; } Attribute;
typedef struct { unsigned shape[7]; Handle stream; Attribute *attributes; unsigned count; } Config;
int cuLaunchKernelEx(Config *, Handle, void **, void **);
int cuStreamBeginRecaptureToGraph(Handle), cuStreamEndCapture(Handle);
int cuInit(unsigned), cuCtxSetCurrent(Handle), cuDevicePrimaryCtxRetain(Handle *, int), cuCtxSynchronize(void);
int cuModuleLoadData(Handle *, const void *), cuModuleGetFunction(Handle *, Handle, const char *);
int cuModuleGetGlobal_v2(uint64_t *, size_t *, Handle, const char *);
int cuMemAlloc_v2(uint64_t *, size_t), cuMemAllocHost_v2(void **, size_t);
int cuMemcpyHtoD_v2(uint64_t, const void *, size_t), cuMemcpyDtoH_v2(void *, uint64_t, size_t);
#define SHAPE unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned
int cuLaunchKernel(Handle, SHAPE, Handle, void **, void **), cuLaunchCooperativeKernel(Handle, SHAPE, Handle, void **);
int cuProfilerStart(void), cuProfilerStop(void);
int cuGraphCreate(Handle *, unsigned), cuGraphDestroy(Handle), cuGraphLaunch(Handle, Handle);
int cuGraphInstantiateWithFlags(Handle *, Handle, uint64_t);
int cuGraphAddKernelNode_v2(Handle *, Handle, Handle *, size_t, KernelNode *);
int cuGraphAddMemsetNode(Handle *, Handle, Handle *, size_t, FillNode *, Handle);
int cuGraphAddHostNode(Handle *, Handle, Handle *, size_t, void *);

#define CHECK(call) if (call) fputs(#call " failed\n", stderr), exit(9)
#define STEP(name) (!strcmp(argv[step], name))
#define WORDS 64

static Handle module, context, graph, last_node;

static Handle kernel(const char *name) {
    Handle function;
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

/* Its words count up from `first` by `step`. */
static uint64_t array(unsigned first, unsigned step) {
    unsigned words[WORDS];
    uint64_t address;
    for (int at = 0; at < WORDS; at++) words[at] = first + step * at;
    CHECK(cuMemAlloc_v2(&address, sizeof words) || cuMemcpyHtoD_v2(address, words, sizeof words));
    return address;
}

/* It goes into the graph, if one is being built. */
static void launch(Handle function, unsigned blocks, void *first, void *second) {
    void *arguments[] = {first, second};
    KernelNode node = {function, {blocks, 1, 1, 32, 1, 1, 0}, arguments};
    Handle after = last_node;
    CHECK(graph ? cuGraphAddKernelNode_v2(&last_node, graph, &after, after != 0, &node)
                : cuLaunchKernel(function, blocks, 1, 1, 32, 1, 1, 0, 0, arguments, NULL));
}

/* What PyTorch's allocator does with each block that it hands out. */
static void report_tensor(uint64_t address, int64_t bytes) {
    void (*report)(uint64_t, int64_t, size_t, size_t, uint16_t) =
        dlsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
    if (report) report(address, bytes, 0, 0, 1);
}

int main(int argc, char **argv) {
    /* As with Python's `multiprocessing`: a marked part, whose workers run no exit handlers. */
    int is_worker = argc > 2 && !strcmp(argv[2], "fork");
    if (is_worker) {
        void (*mark)(_Bool) = dlsym(RTLD_DEFAULT, "flipper_mark");
        mark(1);
        if (fork() && fork()) {
            while (wait(NULL) > 0) {}
            return 0;
        }
    }
    static _Alignas(16) char image[1 << 20];
    CHECK(!fread(image, 1, sizeof image, fopen(argv[1], "r")));
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuModuleLoadData(&module, image));
    Handle diverge = kernel("diverge"), through_table = kernel("through_table"), clamp = kernel("clamp");
    Handle count = kernel("count"), await = kernel("await"), with_variables = kernel("with_variables");
    uint64_t out = array(0, 0), in = array(0x5ec2e700, 1), other = array(5, 3), zeros = array(0, 0), table = array(0, 0);
    CHECK(cuMemcpyHtoD_v2(table, (uint64_t[]){out + 8, other}, 16));
    unsigned most = ~0u, turns = 3, *host = calloc(WORDS, sizeof *host);
    uint64_t zero = 0, pool = 0;

    for (int step = 2; step < argc; step++) {
        if (STEP("diverge")) launch(diverge, 1, &out, &in);
        if (STEP("table")) launch(through_table, 2, &table, NULL);
        if (STEP("clamp")) launch(clamp, 1, &in, &most);
        if (STEP("count")) launch(count, 1, &zeros, NULL);
        if (STEP("await")) launch(await, 1, &zeros, &turns);
        if (STEP("even")) launch(diverge, 1, &out, &zeros);
        if (STEP("clamp-low")) launch(clamp, 1, &in, &turns);
        if (STEP("pin")) CHECK(cuMemAllocHost_v2((void **)&host, WORDS * sizeof *host));
        if (STEP("await-host")) launch(await, 1, &host, &turns);
        if (STEP("unread-host")) launch(kernel("with_unread"), 1, &other, &host);
        if (STEP("unused-host")) launch(kernel("with_optional"), 1, &zeros, &host);
        if (STEP("used-host")) launch(kernel("with_optional"), 1, &other, &host);
        if (STEP("printing")) launch(kernel("printing"), 1, &out, &zero);
        if (STEP("surface")) launch(kernel("to_surface"), 1, &out, &zero);
        if (STEP("tile")) CHECK(cuLaunchKernel(kernel("tile"), 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&out}, NULL));
        if (STEP("rows")) {
            struct __attribute__((packed)) { char tag; uint64_t values; } rows[] = {{1, out}, {2, other}};
            uint64_t packed = array(0, 0);
            CHECK(cuMemcpyHtoD_v2(packed, rows, sizeof rows));
            launch(kernel("through_packed"), 2, &packed, NULL);
        }
        /* Two arrays, 4 MiB apart, in the middle of 5 GiB. */
        if (STEP("pool")) {
            CHECK(cuMemAlloc_v2(&pool, 5ull << 30));
            pool += 1 << 30;
            CHECK(cuMemcpyHtoD_v2(pool, host, 256) || cuMemcpyHtoD_v2(pool + (4 << 20), host, 256));
        }
        if (STEP("tensors")) report_tensor(pool, 512), report_tensor(pool + (4 << 20), 512);
        if (STEP("near")) launch(kernel("with_unread"), 1, &pool, &zero);
        if (STEP("far")) launch(kernel("far"), 1, &pool, &(size_t){1 << 20});
        if (STEP("by-distance")) launch(kernel("far"), 1, &out, &(size_t){(other - out) / 4});
        if (STEP("attributes")) {
            Attribute all[] = {{4, 0, {1, 1, 1}}, {11, 0, {2, 1, 1}}, {5, 0, {2}}, {1, 0, {7}}, {99, 0, {1}}};
            CHECK(cuLaunchKernelEx(&(Config){{2, 1, 1, 32, 1, 1, 0}, 0, all, 5}, through_table, (void *[]){&table}, NULL));
        }
        if (STEP("[")) CHECK(cuStreamBeginRecaptureToGraph(1));
        if (STEP("]")) CHECK(cuStreamEndCapture(1));
        if (STEP("variables")) {
            uint64_t offset;
            CHECK(cuModuleGetGlobal_v2(&offset, NULL, module, "offset") || cuMemcpyHtoD_v2(offset, &(unsigned){1000}, 4));
            launch(with_variables, 1, &out, NULL);
        }
        if (STEP("packed")) {
            void *extra[] = {(void *)1, (uint64_t[]){other, in}, (void *)2, &(size_t){16}, NULL};
            CHECK(cuLaunchKernel(diverge, 1, 1, 1, 32, 1, 1, 0, 0, NULL, extra));
        }
        if (STEP("cooperative")) CHECK(cuLaunchCooperativeKernel(diverge, 1, 1, 1, 32, 1, 1, 0, 0, (void *[]){&out, &in}));
        if (STEP("large")) {
            static unsigned noise[1 << 19];
            uint64_t large;
            for (int at = 0; at < 1 << 19; at++) noise[at] = rand() ^ rand() << 16;
            CHECK(cuMemAlloc_v2(&large, sizeof noise) || cuMemcpyHtoD_v2(large, noise, sizeof noise));
            launch(clamp, 1, &large, &turns);
        }
        if (STEP("(")) CHECK(cuProfilerStart());
        if (STEP(")")) CHECK(cuProfilerStop());
        Handle after = last_node, ready;
        if (STEP("{")) CHECK(cuGraphCreate(&graph, 0));
        if (STEP("fill")) CHECK(cuGraphAddMemsetNode(&last_node, graph, &after, after != 0, &(FillNode){in, 0, 3, 1, 16, 1}, context));
        if (STEP("callback")) CHECK(cuGraphAddHostNode(&last_node, graph, &after, after != 0, (void *[]){getpid, NULL}));
        if (STEP("}")) {
            CHECK(cuGraphInstantiateWithFlags(&ready, graph, 0) || cuGraphDestroy(graph));
            CHECK(cuGraphLaunch(ready, 0) || cuGraphLaunch(ready, 0));
            graph = last_node = 0;
        }
        if (STEP("fail")) return 7;
        if (STEP("leave")) return 0;
        if (STEP("linger")) fclose(fopen("lingering", "w")), sleep(60);
    }
    CHECK(cuCtxSynchronize());
    unsigned words[WORDS], sum = 0;
    for (uint64_t *each = (uint64_t[]){out, in, other, zeros, 0}; *each; each++) {
        CHECK(cuMemcpyDtoH_v2(words, *each, sizeof words));
        for (int at = 0; at < WORDS; at++) sum = sum * 31 + words[at];
    }
    printf("sum %u, and %u on the host\n", sum, host[0]);
    if (is_worker) _exit(0);
}
