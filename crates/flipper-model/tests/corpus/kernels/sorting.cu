// Sorting and searching.
#include "corpus.cuh"

KERNEL(insertion_sort, 1, 40) {
    u32 a[12], t = threadIdx.x, count = 4 + (t + n) % 9;
    for (u32 i = 0; i < count; i++) {
        u32 x = in[t * 12 + i], j = i;
        for (; j > 0 && a[j - 1] > x; j--) a[j] = a[j - 1];
        a[j] = x;
    }
#pragma unroll 1
    for (u32 i = 0; i < count; i++) out[t * 12 + i] = a[i];
}

KERNEL(heap_sort, 1, 32) {
    i32* a = (i32*)out + threadIdx.x * 16;
    for (int i = 0; i < 16; i++) a[i] = in[threadIdx.x * 16 + i];
    for (int start = 8, end = 16; end > 1;) {
        if (start > 0) {
            start--;
        } else {
            i32 top = a[0];
            a[0] = a[--end];
            a[end] = top;
        }
        for (int root = start, child; (child = 2 * root + 1) < end; root = child) {
            if (child + 1 < end && a[child] < a[child + 1]) child++;
            if (a[root] >= a[child]) break;
            i32 parent = a[root];
            a[root] = a[child];
            a[child] = parent;
        }
    }
}

KERNEL(bitonic_sort, 2, 128) {
    __shared__ u32 s[128];
    u32 t = threadIdx.x;
    s[t] = in[global_id()];
    __syncthreads();
    for (u32 size = 2; size <= blockDim.x; size *= 2) {
        for (u32 step = size / 2; step > 0; step /= 2) {
            u32 other = t ^ step;
            if (other > t && (s[t] > s[other]) == ((t & size) == 0)) {
                u32 x = s[t];
                s[t] = s[other];
                s[other] = x;
            }
            __syncthreads();
        }
    }
    out[global_id()] = s[t];
}

KERNEL(odd_even_sort, 1, 48) {
    __shared__ i32 s[96];
    u32 t = threadIdx.x;
    s[t] = in[t];
    s[t + 48] = in[t + 48];
    __syncthreads();
    for (int round = 0; round < 48; round++) {
        int swapped = 0;
        for (u32 i = 2 * t; i < 2 * t + 2; i++) {
            if (i + 1 < 96 && s[i] > s[i + 1]) {
                i32 x = s[i];
                s[i] = s[i + 1];
                s[i + 1] = x;
                swapped = 1;
            }
            __syncthreads();
        }
        if (!__syncthreads_or(swapped)) break;
    }
    out[t] = s[t];
    out[t + 48] = s[t + 48];
}

KERNEL(rank_sort, 3, 96) {
    u32 g = global_id(), rank = 0;
    if (g >= n) return;
    for (u32 i = 0; i < n; i++) rank += in[i] < in[g] || (in[i] == in[g] && i < g);
    out[rank] = in[g];
    out[256 + rank] = g;
}

KERNEL(warp_radix_sort, 1, 64) {
    __shared__ u32 s[64];
    u32 x = in[threadIdx.x], below = (1u << lane_id()) - 1;
#pragma unroll 1
    for (int bit = 0; bit < 12; bit++) {
        bool one = x >> bit & 1;
        u32 ones = __ballot_sync(ALL, one);
        u32 to = one ? __popc(~ones) + __popc(ones & below) : __popc(~ones & below);
        s[(threadIdx.x & 32) + to] = x;
        __syncwarp();
        x = s[threadIdx.x];
        __syncwarp();
    }
    out[threadIdx.x] = x;
}

KERNEL(quick_select, 2, 32) {
    u32 a[15], g = global_id();
    for (int i = 0; i < 15; i++) a[i] = in[g * 15 + i];
    int low = 0, high = 14, wanted = (key + g) % 15;
    while (low < high) {
        u32 pivot = a[high];
        int store = low;
#pragma unroll 1
        for (int i = low; i < high; i++) {
            u32 x = a[i];
            if (x >= pivot) continue;
            a[i] = a[store];
            a[store++] = x;
        }
        a[high] = a[store];
        a[store] = pivot;
        if (store == wanted) break;
        if (store < wanted) low = store + 1;
        else high = store - 1;
    }
    out[g] = a[wanted];
}

KERNEL(binary_search, 1, 256) {
    __shared__ u32 s[256];
    u32 t = threadIdx.x;
    s[t] = t * 4 + in[t] % 4;
    __syncthreads();
    int low = 0, high = n - 1, found = -1;
    u32 wanted = (in[256 + t] ^ key) % 1024;
    while (low <= high) {
        int middle = (low + high) / 2;
        if (s[middle] == wanted) {
            found = middle;
            break;
        }
        if (s[middle] < wanted) low = middle + 1;
        else high = middle - 1;
    }
    out[t] = found;
    out[256 + t] = low;
}

KERNEL(linear_search, 2, 50) {
    u32 g = global_id();
    for (u32 i = 0; i < n; i++) {
        if (in[i] % 127 == g) {
            out[g] = i + 1;
            return;
        }
    }
    out[g] = ~key;
}

KERNEL(tree_search, 1, 64) {
    u8 child[16][2] = {};
    u32 value[16], t = threadIdx.x, depths = 0;
    value[0] = in[t * 16];
#pragma unroll 1
    for (u32 i = 1; i < 16; i++) {
        u32 x = value[i] = in[t * 16 + i], node = 0;
        while (value[node] != x) {
            u8& next = child[node][x > value[node]];
            depths += i;
            if (!next) next = i;
            node = next;
        }
    }
    out[t] = depths;
}
