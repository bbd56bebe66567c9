/* A stand-in for CUPTI, which reports the launch and the module that the program tells it of. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static void (*callback)(void *, int, int, void *);
static void (*lend)(uint8_t **, size_t *, size_t *);
static void (*take)(void *, uint32_t, uint8_t *, size_t, size_t);
static const char *launched;

int cuptiSubscribe(void **handle, void *function, void *data) { callback = function; return 0; }
int cuptiEnableCallback(uint32_t on, void *handle, int domain, int event) { return 0; }
int cuptiActivityRegisterCallbacks(void *first, void *second) { lend = first; take = second; return 0; }
int cuptiActivityEnable(int kind) { return 0; }

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, uint8_t **record) {
    if (*record) return 12;
    *record = buffer;
    return 0;
}

/* The offsets are those of CUpti_ActivityKernel10 in CUDA 13.0. */
int cuptiActivityFlushAll(uint32_t flags) {
    uint8_t *buffer;
    size_t size, most;
    lend(&buffer, &size, &most);
    *(uint32_t *)buffer = 10;
    *(uint64_t *)(buffer + 16) = 1000;
    *(uint64_t *)(buffer + 24) = 1500;
    memcpy(buffer + 104, &launched, sizeof launched);
    take(NULL, 0, buffer, size, 112);
    return 0;
}

void launch(const char *name, const void *cubin, size_t size) {
    struct { uint32_t id; size_t size; const void *cubin; } module = {1, size, cubin};
    void *resource[] = {NULL, NULL, &module};
    callback(NULL, 3, 6, resource);
    launched = name;
}
