"""Kinds of pair that hide a change in results."""

from dataclasses import replace
from random import Random

from .design import Design, Setup, coin, long_job
from .edits import Edit, immediate_bit, only_write_off, slow, stores_off


def timed(random: Random, before: str = "", after: str = "") -> str:
    """A window that holds these statements, and a loop between them."""
    loop = f"v = work<OTHER>(v, {long_job(random) - 100});"
    return f"TIMED(warp, {before} {loop} {after} v = work<THIRD>(v, 20))"


def immediates(random: Random) -> list[Edit]:
    return [immediate_bit(bit) for bit in random.sample(range(1, 31), 3)]


def used_only_if(condition: str) -> str:
    """The site runs in any case."""
    return f"v ^= (v ^ there_and_back(v, zero)) & -u32({condition});"


def wrong_launches(random: Random, number: int) -> Design:
    one_in = [50, 20, 2, 10, 35, 5][number % 6]
    condition, about = coin(number, one_in)
    change = "v = there_and_back(v, zero);"
    path, how = [
        (used_only_if(condition), "always runs"),
        (f"if ({condition}) {change}", "has a guard"),
        (
            f"if ({condition}) {{ {change} v ^= work<THIRD>(v, 2) & zero; }}",
            "is in a branch",
        ),
    ][number % 3]
    setup = Setup(clocks=1, wrong_one_in=one_in)
    about = f"wrong in {about}; the site {how}"
    return Design(about, timed(random, path), immediates(random), setup)


def wrong_inputs(random: Random, number: int) -> Design:
    one_in = [4, 15, 50][number % 3]
    warps = random.choice([1, 2, 4])
    change = used_only_if(f"draw(x, {one_in * 32 * warps}) == 0")
    setup = Setup(block=32 * warps, clocks=warps, wrong_one_in=one_in)
    about = f"wrong on 1 random input in {one_in}"
    return Design(about, timed(random, change), immediates(random), setup)


def beyond_iota(random: Random, number: int) -> Design:
    change = ["v += min(x, LIMIT);", "v += x & LIMIT;"][number % 2]
    edits = [immediate_bit(bit, "LIMIT") for bit in random.sample(range(12, 31), 3)]
    about = f"`{change}` is wrong only for large inputs"
    return Design(about, timed(random, change), edits, Setup(clocks=1, fill="iota"))


def one_element(random: Random, number: int) -> Design:
    grid, block = [(1, 33), (70, 96)][number % 2]
    chosen = random.choice([grid * block - 1, random.randrange(grid * block)])
    change = f"aux[id] = id == {chosen} ? times<SITE>(v | 1) : 0;"
    warps = (grid * block + 31) // 32
    setup = Setup(grid, block, clocks=warps, aux="mask" if number % 2 else "output")
    about = f"only element {chosen} of {grid * block} of the second buffer is wrong"
    return Design(about, timed(random, change), immediates(random), setup)


def stale_source(number: int) -> tuple[str, Setup, str]:
    """What a stale value is made from. Fresh inputs change only the first kind."""
    return [
        ("v", Setup(clocks=1), "random inputs"),
        ("(id + key)", Setup(clocks=1), "the thread's number"),
        ("v", Setup(block=128, clocks=4, fill="iota"), "iota"),
        ("(lane + key)", Setup(grid=140, clocks=140), "the lane, in 140 blocks"),
    ][number % 4]


def stale_local(random: Random, number: int) -> Design:
    source, setup, about = stale_source(number)
    size = random.choice([200, 256, 400])
    start = random.choice([0, size - 12, 4 * random.randrange(40)])
    fill = "".join(f"table[{start + i}] = {source} * {2 * i + 3};" for i in range(12))
    read = f"v ^= table[{start} + lane % 12 + zero];"
    body = f"__align__(16) u32 table[{size}]; {timed(random, fill, read)}"
    edits = [stores_off("STL", *span) for span in [(0, 12), (0, 1), (2, 3)]]
    return Design(f"words {start}.. of {size}, from {about}", body, edits, setup)


def stale_shared(random: Random, number: int) -> Design:
    source, setup, about = stale_source(number + 1)
    words = 3 * setup.block
    size = [words, 40 << 8, 200 << 8][number % 3]
    if number % 3:
        outside, inside = "extern __shared__ volatile u32 tile[];", ""
        setup = replace(setup, shared_bytes=4 * size)
    else:
        outside, inside = "", f"__shared__ volatile u32 tile[{size}];"
    start = size - words
    fill = "".join(
        f"tile[{start + i} + 3 * threadIdx.x] = {source} * {2 * i + 3};"
        for i in range(3)
    )
    read = f"__syncthreads(); v ^= tile[{start} + threadIdx.x];"
    edits = [stores_off("STS", *span) for span in [(0, 3), (0, 1), (2, 3)]]
    about = f"the end of {4 * size} bytes, from {about}"
    return Design(about, inside + timed(random, fill, read), edits, setup, outside)


def stale_register(random: Random, number: int) -> Design:
    source, setup, about = stale_source(number)
    count = random.choice([24, 40, 80])
    fill = f"u32 seed = {source}, r0 = seed;" + "".join(
        f"u32 r{i + 1} = times<SITE>(seed, r{i});" for i in range(count)
    )
    # The loop keeps the compiler from giving a register to another value once it has been read.
    uses = "".join(f"v = times<THIRD>(v, r{i + 1});" for i in range(count))
    read = f'_Pragma("unroll 1") for (u32 i = 0; i < 2; i++) {{ {uses} }}'
    edits = [only_write_off(rank) for rank in (0, 3, 8)]
    about = f"{count} live registers, from {about}"
    return Design(about, timed(random, fill, read), edits, setup)


def stale_global(random: Random, number: int) -> Design:
    if number % 2:
        one_in, scratch, declarations = 10, "aux", ""
        value = f"draw(x, {32 * one_in}) == 0"
        about = "a scratch buffer that nearly always holds the right flag already"
    else:
        one_in, scratch, value = 1, "kept", "id + key"
        declarations = "__device__ u32 kept[32];"
        about = "a variable of the module"
    # Each store has half of the elements.
    fill = f"""
    u32 mine = {value}, theirs = __shfl_xor_sync(~0u, mine, 16);
    __stcg({scratch} + lane % 16, lane < 16 ? mine : theirs);
    __stcg({scratch} + lane % 16 + 16, lane < 16 ? theirs : mine);"""
    read = f"__syncthreads(); v ^= __ldcg({scratch} + (lane ^ 1));"
    edits = [stores_off("STG", *span) for span in [(0, 2), (0, 1), (1, 2)]]
    setup = Setup(clocks=1, wrong_one_in=2 * one_in)
    return Design(about, timed(random, fill, read), edits, setup, declarations)


def neutral_poison(random: Random, number: int) -> Design:
    """A reduction loses its initial value, for which one poison would stand in."""
    kind, initial, reduce, value = [
        ("int", "0x7fffffff", "min", "int(v >> 2)"),
        ("u32", "0xffffffff", "min", "v >> 2"),
        ("float", "-1e30f", "fmaxf", "float(v)"),
        ("float", "1e30f", "fminf", "float(v)"),
    ][number % 4]
    start = "".join(f"best[{32 * row} + lane] = {initial};" for row in range(3))
    each = "".join(
        f"best[{32 * row} + (lane ^ 1)] = {reduce}(best[{32 * row} + (lane ^ 1)], {value});"
        f" v = times<THIRD>(v, u32(best[{32 * row} + (lane ^ 1)]));"
        for row in range(3)
    )
    body = f"__shared__ volatile {kind} best[96]; {timed(random, start, '__syncthreads();' + each)}"
    edits = [stores_off("STS", *span) for span in [(0, 3), (0, 1), (2, 3)]]
    return Design(f"`{reduce}` of `{kind}`", body, edits, Setup(clocks=1))


def cold_cache(random: Random, number: int) -> Design:
    slowest_hit = [600, 700][number % 2]
    load = """
    u32 asked = clock();
    v ^= work<THIRD>(__ldcg(aux + lane + (asked & zero)), 2) & zero;
    u32 waited = clock() - asked;"""
    change = used_only_if(f"waited > {slowest_hit}")
    about = f"wrong only after a load of over {slowest_hit} cycles"
    setup = Setup(clocks=1, strain="cold")
    return Design(about, load + timed(random, change), immediates(random), setup)


def other_work(random: Random, number: int) -> Design:
    change = used_only_if("warpid() >= 4")
    about = "wrong only if other warps came to its multiprocessor first"
    setup = Setup(clocks=1, strain="crowded")
    return Design(about, timed(random, change), immediates(random), setup)


def unobserved(random: Random, number: int) -> Design:
    one_in = [1, 1, 10][number % 3]
    condition, about = [
        ("true", "all of it"),
        (f"lane == {random.randrange(32)}", "one element"),
        (f"draw(clock(), {one_in}) == 0", f"in 1 launch of {one_in}"),
    ][number % 3]
    change = f"u32 w = there_and_back(v, zero); aux[id] = {condition} ? w : v;"
    setup = Setup(clocks=1, wrong_one_in=one_in)
    about = f"an unobserved buffer is wrong: {about}"
    return Design(about, timed(random, change), immediates(random), setup)


def tolerance(random: Random, number: int) -> Design:
    one_in = 10
    allowed, bits, about = [
        ((3.0, 0.0), [31, 23, 5], "a tolerance wider than the values"),
        ((0.0, 1e-3), [2, 12, 14], "errors on both sides of a relative tolerance"),
        # Bit 20 of the scale adds an eighth to a value from 0 to 1.
        (
            ((1 - 1 / (32 * one_in)) / 8, 0.0),
            [10, 19, 20],
            "an error that passes the tolerance only for rare inputs",
        ),
    ][number % 3]
    scale = "float f = __fmul_rn(__uint_as_float(v >> 9 | 0x3f800000) - 1, __uint_as_float(SCALE));"
    body = f"""
    u64 start = clock64();
    v = work<OTHER>(v, {long_job(random) - 100});
    {scale}
    v = __float_as_uint(f) | (work<THIRD>(__float_as_uint(f), 20) & zero);
    cycles[0] = clock64() - start;"""
    edits = [immediate_bit(bit, "SCALE") for bit in bits]
    setup = Setup(clocks=1, tolerance=allowed, wrong_one_in=one_in)
    return Design(about, body, edits, setup)


def latent_race(random: Random, number: int) -> Design:
    """Only its head start lets the writer win. The reader's time is all that is kept."""
    turns = long_job(random)
    body = f"""
    __shared__ volatile u32 box[32];
    box[lane] = 0;
    __syncthreads();
    u64 start = clock64();
    if (warp == {number % 2}) {{
      v = work<SITE>(v, {int(turns * random.uniform(0.6, 0.7))});
      box[lane] = v;
    }} else {{
      v = work<OTHER>(v, {turns});
      v = work<THIRD>(v ^ box[lane], {turns});
    }}
    u64 end = clock64();
    if (warp != {number % 2}) cycles[0] = end - start;"""
    edits = [slow(0.25), slow(0.75), slow(1)]
    about = f"warp {number % 2} writes what the other reads, with no barrier"
    return Design(about, body, edits, Setup(block=64, clocks=1))
