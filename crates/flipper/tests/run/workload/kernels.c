/* A library that holds the reference cubin, and needs another that it finds by $ORIGIN. */
__asm__(".section .rodata\n.balign 16\nimage: .incbin \"sm_90.cubin\"\n.text");
extern const unsigned char image[] __attribute__((visibility("hidden")));
int neighbour(void);
const unsigned char *kernels(void) { return image + neighbour(); }
