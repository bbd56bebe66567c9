// Programming exercises, as a student might port them to a GPU.
#include "corpus.cuh"

KERNEL(crc32_table, 1, 256) {
    __shared__ unsigned table[256];
    unsigned c = threadIdx.x;
    for (int k = 0; k < 8; k++) c = (c & 1) ? 0xEDB88320u ^ (c >> 1) : c >> 1;
    table[threadIdx.x] = c;
    __syncthreads();
    const unsigned char* data = (const unsigned char*)in + threadIdx.x * 13;
    unsigned crc = ~0u;
    for (int i = 0; i < (int)n / 10; i++) crc = table[(crc ^ data[i]) & 0xFF] ^ (crc >> 8);
    out[threadIdx.x] = ~crc;
}

struct Pcg {
    u64 state, increment;
    __device__ unsigned next() {
        u64 old = state;
        state = old * 6364136223846793005ULL + increment;
        unsigned shifted = ((old >> 18) ^ old) >> 27, by = old >> 59;
        return (shifted >> by) | (shifted << ((0 - by) & 31));
    }
};

KERNEL(monte_carlo_pi, 2, 64) {
    int id = blockIdx.x * blockDim.x + threadIdx.x, hits = 0;
    Pcg rng = {key + (u64)in[id], 2ULL * id + 1};
    for (int i = 0; i < (int)n / 8; i++) {
        float x = rng.next() / 4294967296.0f;
        float y = rng.next() / 4294967296.0f;
        if (x * x + y * y <= 1.0f) hits++;
    }
    out[id] = hits;
    atomicAdd((unsigned long long*)(out + 128), (unsigned long long)hits);
}

KERNEL(substring_search, 4, 64) {
    const char* text = (const char*)in;
    const char* pattern = text + key % 500;
    int length = 4, id = blockIdx.x * blockDim.x + threadIdx.x;
    for (int start = id; start + length <= (int)n * 4; start += blockDim.x * gridDim.x) {
        int j = 0;
        while (j < length && (text[start + j] & 3) == (pattern[j] & 3)) j++;
        if (j == length) atomicOr(&out[start / 32], 1u << (start % 32));
    }
}

KERNEL(edit_distance, 1, 48) {
    const char *a = (const char*)in + threadIdx.x * 40, *b = a + 20;
    int la = 4 + threadIdx.x % 9, lb = 3 + (threadIdx.x + n) % 11, row[14];
    for (int j = 0; j <= lb; j++) row[j] = j;
    for (int i = 1; i <= la; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= lb; j++) {
            int above = row[j], cost = a[i - 1] % 3 == b[j - 1] % 3 ? 0 : 1;
            row[j] = min(min(above + 1, row[j - 1] + 1), diagonal + cost);
            diagonal = above;
        }
    }
    out[threadIdx.x] = row[lb];
}

KERNEL(breadth_first_search, 1, 256) {
    __shared__ int level[256];
    __shared__ bool changed;
    int v = threadIdx.x;
    level[v] = v < 3 ? 0 : -1;
    for (int depth = 0; depth < 20; depth++) {
        if (v == 0) changed = false;
        __syncthreads();
        bool found = false;
        for (int e = 0; e < 3 && v < (int)n && level[v] < 0; e++)
            found |= level[(in[v * 3 + e] + v) % n] == depth;
        int count = __syncthreads_count(found);
        if (found) level[v] = depth + 1;
        if (v == 0 && count > 0) changed = true;
        __syncthreads();
        bool again = changed;
        __syncthreads();
        if (!again) break;
    }
    out[v] = level[v];
}

KERNEL(game_of_life, 1, (16, 16)) {
    __shared__ bool alive[16][16];
    int x = threadIdx.x, y = threadIdx.y;
    bool me = (in[y * 16 + x] + x) % 3 == 0;
    for (int generation = 0; generation < 2 + (int)n % 3; generation++) {
        alive[y][x] = me;
        __syncthreads();
        int neighbours = 0;
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++)
                if (dx || dy) neighbours += alive[(y + dy + 16) % 16][(x + dx + 16) % 16];
        me = neighbours == 3 || (me && neighbours == 2);
        __syncthreads();
    }
    ((bool*)out)[y * 16 + x] = me;
}

__device__ bool is_prime(int x) {
    if (x < 2) return false;
    for (int d = 2; d * d <= x; d++)
        if (x % d == 0) return false;
    return true;
}

KERNEL(next_prime, 1, 64) {
    int x = in[threadIdx.x] % 2000;
    while (!is_prime(x)) x++;
    out[threadIdx.x] = x;
}

KERNEL(format_decimal, 1, 64) {
    long long value = (long long)(int)in[threadIdx.x] * (int)n;
    char digits[20], *text = (char*)out + threadIdx.x * 24;
    int count = 0;
    if (value < 0) {
        *text++ = '-';
        value = -value;
    }
    do {
        digits[count++] = '0' + value % 10;
        value /= 10;
    } while (value != 0);
    while (count > 0) {
        *text++ = digits[--count];
        if (count > 0 && count % 3 == 0) *text++ = ',';
    }
}

KERNEL(base64, 2, 128) {
    const char* alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= (int)n) return;
    const unsigned char* p = (const unsigned char*)in + 3 * i;
    int group = p[0] << 16 | p[1] << 8 | p[2];
    for (int j = 0; j < 4; j++) ((char*)out)[4 * i + j] = alphabet[(group >> (18 - 6 * j)) & 63];
}

KERNEL(caesar_cipher, 3, 100) {
    int shift = key % 26;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (int)n * 3; i += 300) {
        char c = ((const char*)in)[i] & 127;
        if (c >= 'a' && c <= 'z') c = 'a' + (c - 'a' + shift) % 26;
        else if (c >= 'A' && c <= 'Z') c = 'A' + (c - 'A' + shift) % 26;
        else if (c < ' ') c = '.';
        ((char*)out)[i] = c;
    }
}

KERNEL(knapsack, 1, 100) {
    __shared__ int best[100];
    int capacity = threadIdx.x;
    best[capacity] = 0;
    __syncthreads();
    for (int item = 0; item < (int)n / 10; item++) {
        int weight = 1 + in[2 * item] % 30, worth = in[2 * item + 1] % 1000, mine = best[capacity];
        if (weight <= capacity) mine = max(mine, best[capacity - weight] + worth);
        __syncthreads();
        best[capacity] = mine;
        __syncthreads();
    }
    out[capacity] = best[capacity];
}

struct Record {
    int id;
    short score;
    unsigned char flags;
    unsigned level : 3, zone : 5;
};

KERNEL(update_records, 1, 200) {
    Record r = ((const Record*)in)[threadIdx.x];
    if (r.flags & 1) r.score = r.score / 2 + r.level;
    else r.level = r.zone % 7;
    r.flags ^= r.id < 0 ? 0x80 : 0x02;
    r.zone++;
    ((Record*)out)[threadIdx.x] = r;
}

__device__ __noinline__ unsigned add_op(unsigned a, unsigned b) { return a + b; }
__device__ __noinline__ unsigned multiply_op(unsigned a, unsigned b) { return a * b; }
__device__ __noinline__ unsigned remainder_op(unsigned a, unsigned b) { return b ? a % b : a; }

KERNEL(function_pointers, 1, 64) {
    unsigned (*const operations[3])(unsigned, unsigned) = {add_op, multiply_op, remainder_op};
    int t = threadIdx.x;
    out[t] = operations[(in[t] + t) % 3](in[64 + t], in[128 + t]);
}
