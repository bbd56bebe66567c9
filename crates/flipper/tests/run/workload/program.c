/* program MODE OUT [turns]: stands in for a CUDA program that launches `two_way`. Its time grows
   with the stalls that were added to its library, and MODE says how it misbehaves. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODE(name) (!strcmp(argv[1], name))
const unsigned char *kernels(void);

static void wait_at(const char *mark) {
    printf("flipper: %s\n", mark);
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv) {
    static unsigned char original[1 << 20];
    const unsigned char *image = kernels();
    size_t size = fread(original, 1, sizeof original, fopen("sm_90.cubin", "r"));
    int stalls = 0, flipped = 0;
    for (size_t at = 0; at + 16 <= size; at += 16) {
        int added = (image[at + 13] >> 1 & 15) - (original[at + 13] >> 1 & 15);
        int is_bsync = image[at] == 0x41 && (image[at + 1] & 15) == 9;
        stalls += MODE("joins") ? 20 * is_bsync * added : added;
        flipped |= image[at + 9] != original[at + 9];
    }
    if (MODE("reopen")) dlopen(realpath("lib/libkernels.so", NULL), RTLD_NOW);
    const char *tracer = getenv("CUDA_INJECTION64_PATH");
    if (tracer && !MODE("untraced")) {
        ((int (*)(void))dlsym(dlopen(tracer, RTLD_NOW), "InitializeInjection"))();
        void (*launch)(const char *, const void *, size_t) = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "launch");
        launch("two_way", MODE("stale") ? original : image, size);
    }
    if (flipped && MODE("crash")) return fputs("an illegal instruction\n", stderr), 7;
    if (flipped && MODE("hang")) {
        if (!fork()) dprintf(creat("child", 0600), "%d", getpid());
        sleep(60);
    }
    if (argc > 3) {
        wait_at("ready");
        if (open("turn", O_CREAT | O_EXCL, 0600) < 0) return 9;
        usleep(200);
        unlink("turn");
        wait_at("done");
    }
    for (int step = 0; MODE("steps") && step < 8; step++) printf("time %d\n", step || !flipped ? 10000 : 14000);
    int is_wrong = flipped && (MODE("differ") || (MODE("once") && open("once", O_CREAT | O_EXCL, 0600) >= 0));
    printf("time %d\nanswer %d\n", MODE("blind") ? 10000 : 10000 + stalls, MODE("vary") ? getpid() : 42);
    if (MODE("silent") || chdir(argv[2])) return 0;
    float values[] = {1, is_wrong ? 2.25 : 2};
    FILE *file = fopen("values.npy", "w");
    fwrite("\x93NUMPY\x01\x00\x76\x00", 1, 10, file);
    fprintf(file, "%-117s\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }");
    fwrite(values, sizeof values, 1, file);
    return fclose(file);
}
