// Switches, calls, nested breaks and early exits.
#include "corpus.cuh"

KERNEL(dense_switch, 2, 64) {
    u32 g = global_id(), x = in[g], y = in[g + 128];
    switch ((x + g) % 13) {
    case 0: y += in[x % 512]; break;
    case 1: y = y * y + key; break;
    case 2: out[128 + g] = x; break;
    case 3: y = __brev(y) - n;  // falls through
    case 4: y ^= in[y % 100] >> 3; break;
    case 5: y /= x | 1; break;
    case 6: return;
    case 7: for (; x; x >>= 5) y += x; break;
    case 8: out[256 + g] = y--; break;
    case 9: y = __umulhi(y, key); break;
    case 10: y = min(y, in[g + 1]); break;
    case 11: atomicAdd(&out[511], y); break;
    default: y = ~y;
    }
    out[g] = y;
}

KERNEL(sparse_switch, 1, 128) {
    u32 t = threadIdx.x, x = in[t];
    switch (1u << (x + t) % 12) {
    case 1: x += in[t + 1]; break;
    case 8: x *= in[t + 2]; break;
    case 64: x = rotl(x, 9) ^ key; break;
    case 512: out[128 + t] = n; break;
    case 2048: x %= n; break;
    }
    out[t] = x;
}

KERNEL(stack_machine, 1, 64) {
    u32 stack[8] = {key, n}, top = 1, t = threadIdx.x;
    for (u32 pc = 0; pc < 32; pc++) {
        u32 code = ((const u8*)in)[t * 32 + pc], x = stack[top % 8];
        switch ((code + pc) % 12) {
        case 0: stack[++top % 8] = code; break;
        case 1: stack[--top % 8] += x; break;
        case 2: stack[--top % 8] *= x | 1; break;
        case 3: stack[top % 8] = rotl(x, 7); break;
        case 4: stack[++top % 8] = x; break;
        case 5: if (x & 1) pc += 2; break;
        case 6: stack[top % 8] = in[x % IN_WORDS]; break;
        case 7: out[64 + t] ^= x; break;
        case 8: stack[--top % 8] -= x; break;
        case 9: stack[top % 8] = (i32)x >> code % 32; break;
        case 10: if (code > 200) pc = 32; break;
        case 11: top += 3; continue;
        }
        out[128 + t] += pc;
    }
    out[t] = stack[top % 8];
}

// Every lane takes the same case, so the jump can use the uniform datapath.
KERNEL(uniform_switch, 4, 32) {
    u32 g = global_id(), x = in[g];
#pragma unroll 1
    for (u32 i = 0; i < n % 8 + 9; i++) {
        switch ((key + i + blockIdx.x) % 10) {
        case 0: x += in[i]; break;
        case 1: x = x * 33 + i; break;
        case 2: x ^= __shfl_xor_sync(ALL, x, 1) >> 1; break;
        case 3: out[128 + g] += x; break;
        case 4: x = __brev(x); break;
        case 5: x -= __popc(x); break;
        case 6: x += __ballot_sync(ALL, x & 4); break;
        case 7: x ^= in[x % IN_WORDS]; break;
        case 8: out[256 + g] ^= x; break;
        default: x = rotl(x, 11);
        }
    }
    out[g] = x;
}

KERNEL(collatz, 2, 48) {
    u64 x = in[global_id()] % 100000 + 1, peak = x;
    u32 steps = 0;
    for (; x != 1 && steps < n; steps++) {
        x = x & 1 ? 3 * x + 1 : x / 2;
        if (x > peak) peak = x;
    }
    out[global_id()] = steps;
    out[96 + global_id()] = fold(peak);
}

KERNEL(nested_break, 1, 96) {
    u32 t = threadIdx.x, sum = 0;
#pragma unroll 1
    for (u32 i = 0; i < 6; i++) {
#pragma unroll 1
        for (u32 j = 0; j < 2 + (t + i) % 5; j++) {
            u32 x = in[t + i * 96 + j] + j;
            if (x % 7 == 0) continue;
            if (x % 11 == 1) break;
#pragma unroll 1
            for (u32 k = 0; k < x % 4; k++) {
                sum = sum * 3 + in[(x + k) % IN_WORDS];
                if (sum % 37 == 5) goto done;
                if (sum % 13 == 2) goto next;
            }
        }
        sum ^= key;
    next:
        out[96 + t] += sum;
    }
    sum += n;
done:
    out[t] = sum + __shfl_xor_sync(ALL, sum, 5);
}

KERNEL(early_exit, 3, 96) {
    u32 g = global_id();
    if (g >= n) return;
    u32 x = in[g] + g;
    if (x % 5 == 0) return;
    out[g] = 1;
    if (x & 2) {
        x = x * key + in[x % 512];
        if (x % 3 == 0) return;
        out[256 + g] = x;
    } else if (x & 4 && in[g + 1] > key) {
        out[g] = 2;
        return;
    }
    out[g] += x;
}

__device__ __noinline__ u32 gcd(u32 a, u32 b) {
    while (b) {
        u32 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

__device__ __noinline__ u64 lcm(u32 a, u32 b) { return a && b ? (u64)(a / gcd(a, b)) * b : 0; }

KERNEL(nested_calls, 2, 40) {
    u32 g = global_id(), a = in[g], b = in[g + 80];
    out[g] = (a + g) & 1 ? gcd(a, b) : fold(lcm(a % 1000, b));
    if (g % 3 == 0) out[80 + g] = gcd(n, g);
}

// `p` is generic: it points into local, shared or global memory.
__device__ __noinline__ void stir(u32* p, u32 count, u32 by) {
#pragma unroll 1
    for (u32 i = 0; i < count; i++) by = p[i] = p[i] * 5 + by;
}

KERNEL(generic_pointers, 1, 64) {
    __shared__ u32 s[256];
    u32 t = threadIdx.x, a[4];
    for (u32 i = 0; i < 4; i++) a[i] = s[t * 4 + i] = in[t * 4 + i];
    u32 choice = (in[256 + t] + t) % 3;
    stir(choice == 0 ? a : choice == 1 ? s + t * 4 : out + t * 4, 1 + t % 4, key);
    for (u32 i = 0; i < 4; i++) out[256 + t * 4 + i] = a[i] * 3 + s[t * 4 + i];
}

__device__ __noinline__ u32 descend(const u32* in, u32 node, u32 depth) {
    u32 x = in[node % IN_WORDS];
    if (depth == 0 || (x + node) % 5 == 0) return x;
    return rotl(descend(in, 2 * node, depth - 1), 3) * (descend(in, 2 * node + 1, depth - 1) | 1);
}

KERNEL(recursion, 1, 64) { out[threadIdx.x] = descend(in, threadIdx.x + 1, 2 + n % 3); }

KERNEL(grid_2d, (3, 2), (10, 7)) {
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    u32 width = gridDim.x * blockDim.x, height = gridDim.y * blockDim.y;
    out[y * width + x] = in[x * height + y] + (x > y ? key : n);
}

KERNEL(grid_3d, (2, 2, 2), (4, 3, 5)) {
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    u32 g = block * blockDim.x * blockDim.y * blockDim.z + t;
    u32 odd = __ballot_sync(t < 32 ? ALL : 0x0fffffffu, (in[g] + threadIdx.y) & 1);
    out[g] = odd + threadIdx.z * gridDim.z;
}
