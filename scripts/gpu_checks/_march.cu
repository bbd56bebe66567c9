// Launches the ray marcher once, as its experiment file does, for Nsight Compute to count.
#include "march.cu"

int main() {
  float *image, *sums;
  cudaMalloc(&image, 65536 * sizeof(float));
  cudaMalloc(&sums, 512 * sizeof(float));
  march<<<512, 128>>>(image, sums, 256, 256, 128);
  return cudaDeviceSynchronize();
}
