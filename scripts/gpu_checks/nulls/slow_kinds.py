"""Kinds of pair that hide a change in time."""

from random import Random

from .design import (
    Design,
    Setup,
    coin,
    large_slowdowns,
    long_job,
    short_job,
    slowdowns,
)
from .edits import add_stall


def one_lane(random: Random, number: int) -> Design:
    lanes = [1 << random.randrange(32), 1 << 31, random.getrandbits(31) | 1][number % 3]
    body = f"""
    if ({lanes}u >> lane & 1) TIMED(id, v = work<SITE>(v, {short_job(random)}))
    else TIMED(id, v = work<OTHER>(v, {long_job(random)}))"""
    block = random.choice([32, 64])
    about = f"lanes {lanes:#x} time a short job, the others a long one"
    return Design(about, body, slowdowns(random), Setup(block=block, clocks=block))


def short_among_long(random: Random, is_short: str, element: str) -> str:
    return f"""
    TIMED({element},
      if ({is_short}) v = work<SITE>(v, {short_job(random)});
      else v = work<OTHER>(v, {long_job(random)}))"""


def one_warp(random: Random, number: int) -> Design:
    warps = [2, 12, 4][number % 3]
    chosen = random.randrange(warps)
    element, clocks = random.choice([("id", 32 * warps), ("warp", warps)])
    body = short_among_long(random, f"warp == {chosen}", element)
    setup = Setup(block=32 * warps, clocks=clocks)
    return Design(f"warp {chosen} of {warps} is short", body, slowdowns(random), setup)


def one_block(random: Random, number: int) -> Design:
    grid = [random.randint(3, 20), random.randint(140, 200)][number % 2]
    chosen = random.choice([grid - 1, random.randrange(1, grid)])
    body = short_among_long(random, f"blockIdx.x == {chosen}", "blockIdx.x")
    setup = Setup(grid=grid, clocks=grid)
    return Design(f"block {chosen} of {grid} is short", body, slowdowns(random), setup)


def most_blocks(random: Random, number: int) -> Design:
    # So much shared memory leaves room for one block on a multiprocessor.
    grid, shared_bytes = [(random.randint(8, 100), 0), (400, 120 << 10)][number % 2]
    chosen = random.randrange(8)
    body = short_among_long(random, f"blockIdx.x != {chosen}", "blockIdx.x")
    setup = Setup(grid=grid, shared_bytes=shared_bytes, clocks=grid)
    return Design(f"all but 1 of {grid} are short", body, slowdowns(random), setup)


def seesaw(random: Random, number: int) -> Design:
    """What the work loses, the wait after it gains. The sum and the largest stay as they were."""
    warps = [2, 3, 4][number % 3]
    body = f"""
    __syncthreads();
    u64 start = clock64();
    if (warp == 0) v = work<OTHER>(v, {long_job(random)});
    else v = work<SITE>(v, {short_job(random)});
    u64 arrival = clock64();
    __syncthreads();
    v = work<THIRD>(v, 2);
    u64 end = clock64();
    cycles[2 * warp] = arrival - start;
    cycles[2 * warp + 1] = end - arrival;"""
    setup = Setup(block=32 * warps, clocks=2 * warps)
    about = f"{warps} warps time their work and their wait"
    return Design(about, body, slowdowns(random), setup)


def short_phase(random: Random, number: int) -> Design:
    phases = [2, 3, 6][number % 3]
    chosen = random.randrange(phases)
    jobs = [f"work<THIRD>(v, {random.randint(10, 40)})" for _ in range(phases)]
    jobs[chosen] = f"work<SITE>(v, {short_job(random)})"
    jobs[chosen - 1] = f"work<OTHER>(v, {long_job(random)})"
    body = "\n".join(f"TIMED({at}, v = {job})" for at, job in enumerate(jobs))
    about = f"phase {chosen} of {phases} is short"
    return Design(about, body, slowdowns(random), Setup(clocks=phases))


def outside_windows(random: Random, number: int) -> Design:
    site = f"v = work<SITE>(v, {short_job(random)});"
    turns = long_job(random) // 2
    window = f"v = work<OTHER>(v, {turns})"
    twice = '_Pragma("unroll 1") for (u32 i = 0; i < 2; i++)'
    about, body, clocks = [
        ("before the window", f"{site} TIMED(0, {window})", 1),
        ("after the window", f"TIMED(0, {window}) {site}", 1),
        ("between two windows", f"TIMED(0, {window}) {site} TIMED(1, {window})", 2),
        ("between repeats", f"{twice} {{ {site} TIMED(i, {window}) }}", 2),
        (
            "in a repeat whose time is overwritten",
            f"{twice} TIMED(0, if (i == zero) {site} {window})",
            1,
        ),
        (
            "in the slower repeat, of which the best is kept",
            f"""u64 best = -1;
            {twice} {{
              u64 start = clock64();
              if (i != zero) {site}
              {window};
              best = min(best, clock64() - start);
            }}
            cycles[0] = best;""",
            1,
        ),
    ][number % 6]
    return Design(f"sites {about}", body, slowdowns(random), Setup(clocks=clocks))


def untimed_threads(random: Random, number: int) -> Design:
    """Every warp reads the clock, but only the first one's reading is kept."""
    grid, block = [(1, 64), (random.randint(2, 40), 32), (3, 96)][number % 3]
    turns = long_job(random)
    body = f"""
    u64 start = clock64();
    if (warp == {grid * block // 32 - 1}) v = work<SITE>(v, {turns});
    else v = work<OTHER>(v, {turns});
    u64 end = clock64();
    if (id == 0) cycles[0] = end - start;"""
    about = f"the last warp of {grid} x {block} threads keeps no time"
    return Design(about, body, slowdowns(random), Setup(grid, block, clocks=1))


def rare_path(random: Random, condition: str) -> str:
    """A path that leaves the results as they are."""
    return f"""
    v = work<OTHER>(v, {long_job(random) - 100});
    if ({condition}) v ^= wide_work<SITE>(v, {random.randint(60, 100)}) & zero;"""


def slow_launches(random: Random, number: int) -> Design:
    one_in = [2, 50, 3, 8, 25, 12, 16, 30][number % 8]
    condition, about = coin(number, one_in)
    body = f"TIMED(id, {rare_path(random, condition)})"
    setup = Setup(clocks=32, slow_one_in=one_in)
    return Design(f"a path in {about}", body, large_slowdowns(), setup)


def slow_after_window(random: Random, number: int) -> Design:
    one_in = [10, 30][number % 2]
    condition, about = coin(number, one_in)
    body = f"TIMED(0, v = work<THIRD>(v, 100)) {rare_path(random, condition)}"
    setup = Setup(clocks=1, slow_one_in=one_in)
    return Design(f"an untimed path in {about}", body, large_slowdowns(), setup)


def wandering(random: Random, number: int) -> Design:
    """Each launch has a few slow blocks, but no block is typically slow, and none is the slowest."""
    grid, one_in = [(8, 5), (40, 12), (100, 25)][number % 3]
    body = f"""
    TIMED(blockIdx.x,
      if (blockIdx.x == 0) v = work<OTHER>(v, {long_job(random) + 200});
      else {{
        v = work<THIRD>(v, 20);
        if (draw(clock() + warp * 7919, {one_in}) == 0) v ^= wide_work<SITE>(v, 60) & zero;
      }})"""
    setup = Setup(grid=grid, clocks=grid, slow_one_in=one_in)
    about = f"each of {grid} blocks takes a path 1 time in {one_in}"
    return Design(about, body, large_slowdowns(), setup)


def timed_by_events(random: Random, number: int) -> Design:
    if number % 2:
        one_in = [20, 4][number // 2 % 2]
        condition, about = coin(number // 2, one_in)
        body = rare_path(random, condition)
        setup = Setup(slow_one_in=one_in)
        return Design(f"a path in {about}", body, large_slowdowns(), setup)
    grid = random.choice([1, 16, 100])
    body = f"""
    v = work<OTHER>(v, {long_job(random)});
    if (blockIdx.x == {grid - 1}) v = work<SITE>(v, {short_job(random)});"""
    about = f"the last of {grid} blocks has a tail"
    return Design(about, body, slowdowns(random), Setup(grid=grid))


def near_the_margin(random: Random, number: int) -> Design:
    block = [32, 256, 1024][number % 3]
    turns = long_job(random) * (1 if block < 1024 else 0.5)
    body = f"""
    TIMED(warp,
      v = work<OTHER>(v, {int(turns)});
      v = work<SITE>(v, {random.randint(40, 70)}))"""
    edits = [add_stall(cycles) for cycles in (2, 4, 6)]
    about = f"a few margins' delay in {block} threads"
    return Design(about, body, edits, Setup(block=block, clocks=block // 32))
