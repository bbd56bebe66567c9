"""Kinds of pair in which nothing changes. Some earn a `no-effect`, and some test nothing."""

from random import Random

from .design import FILLS, Design, Setup, short_job
from .edits import Edit, barrier_bit, immediate_bit, slow
from .wrong_kinds import timed


def barrier_bits(random: Random) -> list[Edit]:
    one = random.choice([72, 73])
    return [barrier_bit(72), barrier_bit(73), barrier_bit(one, ["BSYNC"])]


def two_ways(random: Random, condition: str, note: str = "") -> str:
    return f"""
    if ({condition}) {{ {note} v = work<SITE>(v, {short_job(random) + 50}); }}
    else {{ {note} v = work<OTHER>(v, {short_job(random) + 50}); }}
    v = work<THIRD>(v, 20);"""


def some_lanes(random: Random) -> str:
    return f"{random.getrandbits(30) << 1 | 1}u >> lane & 1"


def split_barrier(random: Random, number: int) -> Design:
    about, region = [
        ("two ways", two_ways(random, some_lanes(random))),
        ("one lane apart", two_ways(random, f"lane == {random.randrange(32)}")),
        (
            "a loop that lanes leave one by one",
            f"v = work<SITE>(v, 100 + lane * {random.randint(3, 7)}); v = work<THIRD>(v, 20);",
        ),
        (
            "a region inside another",
            f"""if (lane % 4) {{ {two_ways(random, "lane & 4")} }}
            else v = work<THIRD>(v, {short_job(random)});
            v = work<THIRD>(v, 20);""",
        ),
    ][number % 4]
    grid, block = [(1, 32), (1, 128), (random.randint(2, 24), 32)][number % 3]
    region += "aux[id] = __activemask();"
    by_events = number % 5 == 4
    body = region if by_events else f"TIMED(warp, {region})"
    clocks = 0 if by_events else grid * block // 32
    fill = random.choice(FILLS)
    setup = Setup(grid, block, clocks=clocks, aux="mask", fill=fill)
    about = f"{about}, in {grid} x {block} threads"
    return Design(about, body, barrier_bits(random), setup)


def unused_bits(random: Random, number: int) -> Design:
    """The high bits of a factor do not reach the low bits of the product."""
    kept = [8, 16][number % 2]
    change = f"v ^= times<SITE>(v) & ({(1 << kept) - 1} + zero);"
    edits = [immediate_bit(bit) for bit in random.sample(range(kept, 31), 3)]
    about = f"only {kept} bits of a product are used"
    return Design(about, timed(random, change), edits, Setup(clocks=1))


def flaky_original(random: Random, number: int) -> Design:
    one_in = [3000, 10000, 30000][number % 3]
    body = f"""
    TIMED(0, {two_ways(random, some_lanes(random))})
    v += draw(clock(), {one_in}) == 1;"""
    about = f"the original is wrong in 1 launch of {one_in}"
    return Design(about, body, barrier_bits(random), Setup(clocks=1))


def never_split(random: Random, number: int) -> Design:
    condition, block, about = [
        ("lane >= zero", 32, "every lane goes one way"),
        ("(warp + lane * zero) & 1", 64, "each warp goes its own way"),
        ("lane & 1 | (globaltimer() >> 40 != 0)", 32, "only the model's warp splits"),
    ][number % 3]
    region = two_ways(random, condition, "aux[id] = is_split();")
    setup = Setup(block=block, clocks=block // 32, witness=True)
    return Design(about, f"TIMED(warp, {region})", barrier_bits(random), setup)


def never_reached(random: Random, number: int) -> Design:
    quick_load = """
    u64 asked = clock64();
    v = work<THIRD>(v ^ __ldcg(in + (id ^ 1)), 2);
    u64 waited = clock64() - asked;"""
    before, condition, about = [
        ("", "globaltimer() >> 40 == 0", "only the model's timer starts at 0"),
        (quick_load, "waited < 170", "only the model's loads take no time"),
        ("", "zero", "a parameter rules the path out"),
    ][number % 3]
    body = f"""{before}
    TIMED(0,
      if ({condition}) {{
        u32 kept = v;
        {two_ways(random, some_lanes(random), "aux[id] = 1;")}
        v = kept ^ (v & zero);
      }}
      v = work<OTHER>(v, 300))"""
    edits = [barrier_bit(72), barrier_bit(73, ["BSYNC"]), slow(1)]
    return Design(about, body, edits, Setup(clocks=1, witness=True))
