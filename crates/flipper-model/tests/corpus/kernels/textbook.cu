// Numerical kernels in the style of a textbook: signed indices, bounds checks and shared tiles.
#include "corpus.cuh"

#define TILE 8

KERNEL(saxpy, 2, 160) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float* y = (float*)out;
    if (i < (int)n) y[i] = fmaf(unit(key), unit(in[i]), unit(in[i + n]));
}

KERNEL(matmul_naive, (2, 2), (8, 8)) {
    int size = 9 + n % 7;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < size && col < size) {
        const short* A = (const short*)in;
        const signed char* B = (const signed char*)(in + 512);
        int sum = 0;
        for (int k = 0; k < size; ++k) sum += A[row * size + k] * B[k * size + col];
        out[row * size + col] = sum;
    }
}

KERNEL(matmul_tiled, (3, 3), (8, 8)) {
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    int size = 17 + n % 5, tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int t = 0; t < (size + TILE - 1) / TILE; ++t) {
        int k = t * TILE;
        As[ty][tx] = row < size && k + tx < size ? unit(in[row * size + k + tx]) : 0.0f;
        Bs[ty][tx] = col < size && k + ty < size ? unit(in[512 + (k + ty) * size + col]) : 0.0f;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum = fmaf(As[ty][i], Bs[i][tx], sum);
        __syncthreads();
    }
    if (row < size && col < size) ((float*)out)[row * size + col] = sum;
}

KERNEL(transpose, (2, 1), (16, 4)) {
    __shared__ int tile[16][17];
    int x = blockIdx.x * 16 + threadIdx.x;
    for (int j = threadIdx.y; j < 16; j += blockDim.y) tile[j][threadIdx.x] = in[j * 32 + x];
    __syncthreads();
    for (int j = threadIdx.y; j < 16; j += blockDim.y)
        out[(blockIdx.x * 16 + j) * 16 + threadIdx.x] = tile[threadIdx.x][j];
}

KERNEL(heat_stencil, 1, (12, 12)) {
    __shared__ float u[2][14][14];
    int x = threadIdx.x + 1, y = threadIdx.y + 1, t = threadIdx.y * 12 + threadIdx.x;
    for (int i = t; i < 2 * 14 * 14; i += 144) u[i / 196][i / 14 % 14][i % 14] = unit(in[i]);
    __syncthreads();
    int now = 0;
    for (int step = 0; step < (int)n / 40; ++step, now = 1 - now) {
        float around = u[now][y - 1][x] + u[now][y + 1][x] + u[now][y][x - 1] + u[now][y][x + 1];
        u[1 - now][y][x] = u[now][y][x] + 0.2f * (around - 4.0f * u[now][y][x]);
        __syncthreads();
    }
    ((float*)out)[t] = u[now][y][x];
}

__constant__ float blur[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};

KERNEL(convolve, 4, 64) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, length = n;
    if (i >= length) return;
    float sum = 0.0f;
    for (int j = -2; j <= 2; ++j) sum += blur[j + 2] * unit(in[min(max(i + j, 0), length - 1)]);
    ((float*)out)[i] = sum;
}

KERNEL(sobel, (3, 3), (8, 8)) {
    const unsigned char* image = (const unsigned char*)in;
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y, w = 20 + n % 4;
    if (x < 1 || y < 1 || x >= w - 1 || y >= w - 1) return;
    auto at = [&](int dx, int dy) { return (int)image[(y + dy) * w + x + dx]; };
    int gx = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
    int gy = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
    ((unsigned char*)out)[y * w + x] = min((abs(gx) + abs(gy)) / 4, 255);
}

KERNEL(grayscale, 2, 128) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    uchar4 pixel = ((const uchar4*)in)[i];
    float gray = 0.299f * pixel.x + 0.587f * pixel.y + 0.114f * pixel.z;
    unsigned char level = (unsigned char)fminf(fmaxf(gray * 1.2f - 10.0f, 0.0f), 255.0f);
    ((uchar4*)out)[i] = make_uchar4(level, 255 - level, pixel.z / 2, pixel.w);
}

KERNEL(dot_product, 2, 128, 512) {
    extern __shared__ float cache[];
    int t = threadIdx.x;
    float sum = 0.0f;
    for (size_t i = blockIdx.x * blockDim.x + t; i < 2 * (size_t)n; i += blockDim.x * gridDim.x)
        sum += unit(in[i]) * unit(in[512 + i]);
    cache[t] = sum;
    __syncthreads();
    for (int s = blockDim.x / 2; s > 0; s >>= 1) {
        if (t < s) cache[t] += cache[t + s];
        __syncthreads();
    }
    if (t == 0) ((float*)out)[blockIdx.x] = cache[0];
}

KERNEL(layer_norm, 4, 32) {
    const u32* row = in + blockIdx.x * 100;
    float sum = 0.0f, squares = 0.0f;
    for (int i = threadIdx.x; i < 100; i += warpSize) {
        sum += unit(row[i]);
        squares += unit(row[i]) * unit(row[i]);
    }
    for (int offset = warpSize / 2; offset > 0; offset /= 2) {
        sum += __shfl_xor_sync(0xffffffff, sum, offset);
        squares += __shfl_xor_sync(0xffffffff, squares, offset);
    }
    float mean = sum / 100, deviation = sqrtf(squares / 100 - mean * mean + 1e-5f);
    for (int i = threadIdx.x; i < 100; i += warpSize)
        ((float*)out)[blockIdx.x * 100 + i] = (unit(row[i]) - mean) / deviation;
}

APPROXIMATE_KERNEL(softmax, 1, 32) {
    const u32* row = in + threadIdx.x * 16;
    float* result = (float*)out + threadIdx.x * 16;
    int columns = 9 + n % 8;
    float largest = -INFINITY, sum = 0.0f;
    for (int i = 0; i < columns; ++i) largest = fmaxf(largest, 8.0f * unit(row[i]));
    for (int i = 0; i < columns; ++i) sum += result[i] = expf(8.0f * unit(row[i]) - largest);
    for (int i = 0; i < columns; ++i) result[i] /= sum;
}

APPROXIMATE_KERNEL(activations, 1, 64) {
    float x = 6.0f * unit(in[threadIdx.x]) - 3.0f, *y = (float*)out + threadIdx.x * 6;
    y[0] = 1.0f / (1.0f + __expf(-x));
    y[1] = tanhf(x);
    y[2] = logf(1.0f + x * x);
    y[3] = rsqrtf(x + 4.0f);
    y[4] = __sinf(x) * __cosf(x);
    y[5] = __fdividef(x, 5.0f + x);
}

struct Particle {
    float3 position;
    float mass;
};

__device__ Particle particle(const u32* in, int i) {
    uint4 v = ((const uint4*)in)[i];
    return {make_float3(unit(v.x), unit(v.y), unit(v.z)), 1.0f + unit(v.w)};
}

KERNEL(n_body, 1, 40) {
    Particle me = particle(in, threadIdx.x);
    float4 force = make_float4(0, 0, 0, me.mass);
    for (int j = 0; j < (int)n / 8; ++j) {
        if (j == (int)threadIdx.x) continue;
        Particle other = particle(in, j);
        float dx = other.position.x - me.position.x, dy = other.position.y - me.position.y;
        float dz = other.position.z - me.position.z, r2 = dx * dx + dy * dy + dz * dz + 0.01f;
        float scale = other.mass / (r2 * sqrtf(r2));
        force.x += dx * scale;
        force.y += dy * scale;
        force.z += dz * scale;
    }
    ((float4*)out)[threadIdx.x] = force;
}

KERNEL(nearest_centroid, 2, 128) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, best = -1;
    if (i >= (int)n) return;
    float nearest = 3.4e38f;
    for (int c = 0; c < 7; ++c) {
        float dx = unit(in[2 * i]) - unit(in[900 + 2 * c]);
        float dy = unit(in[2 * i + 1]) - unit(in[901 + 2 * c]);
        if (dx * dx + dy * dy < nearest) {
            nearest = dx * dx + dy * dy;
            best = c;
        }
    }
    out[i] = best;
    atomicAdd((int*)out + 256 + best, 1);
}

KERNEL(sparse_matvec, 1, 96) {
    int row = threadIdx.x, begin = row * 5 + in[row] % 5, end = row * 5 + 5 + in[row + 1] % 5;
    float sum = 0.0f;
    for (int j = begin; j < end; ++j) sum += unit(in[512 + j]) * unit(in[in[j] % n]);
    ((float*)out)[row] = sum;
}
