// CUB's block-wide sorts, scans and reductions.
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "corpus.cuh"

KERNEL(radix_sort_pairs, 2, 64) {
    using Load = cub::BlockLoad<u32, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<u32, 64, 4, u32>;
    __shared__ union {
        Load::TempStorage load;
        Sort::TempStorage sort;
    } storage;
    u32 keys[4], values[4];
    Load(storage.load).Load(in + 256 * blockIdx.x, keys, n, ALL);
    __syncthreads();
    for (u32 i = 0; i < 4; i++) values[i] = 4 * threadIdx.x + i;
    Sort(storage.sort).Sort(keys, values);
    for (u32 i = 0; i < 4; i++) out[4 * global_id() + i] = keys[i] + values[i];
}

KERNEL(merge_scan_and_count, 1, 128) {
    u32 t = threadIdx.x, keys[2] = {in[t], in[128 + t]}, bins[2] = {keys[0] % 64, keys[1] % 64};
    cub::BlockMergeSort<u32, 128, 2>().Sort(keys, [](u32 a, u32 b) { return a > b; });
    u64 sum;
    cub::BlockScan<u64, 128>().ExclusiveSum(wide(keys[0], keys[1]), sum);
    out[t] = fold(sum);
    float top = cub::BlockReduce<float, 128>().Reduce(unit(keys[0]), [](float a, float b) { return fmaxf(a, b); });
    if (t == 0) out[128] = bits(top);
    __shared__ u32 counts[64];
    cub::BlockHistogram<u32, 128, 2, 64>().Histogram(bins, counts);
    __syncthreads();
    if (t < 64) out[192 + t] = counts[t];
}
