"""Seeded CUDA kernels with block and warp syncs, for which it is known which syncs are needed.

A kernel is a list of steps. No loop and no address depends on memory, and every thread comes to
every sync, so a kernel ends whichever sync is switched off.
"""

import random
from dataclasses import dataclass
from functools import cache

THREADS = 128
BLOCKS = 2
ARGUMENTS = f"""[
  {{ name = "out", type = "u32", len = {THREADS * BLOCKS}, observe = "output" }},
  {{ name = "scratch", type = "u32", len = {THREADS * BLOCKS}, fill = "iota" }},
  {{ name = "low", type = "u32", value = 0xffff }},
  {{ name = "all", type = "u32", value = 0xffffffff }},
  {{ name = "same", type = "u32", value = 0xffffffff }},
]"""
OPENING = """(unsigned* out, unsigned* scratch, unsigned low, unsigned all, unsigned same) {
  __shared__ unsigned a[128], b[128], bins[128];
  __shared__ float sums[128];
  unsigned t = threadIdx.x, v = t * 2654435761u + blockIdx.x, *g = scratch + blockIdx.x * 128;
  unsigned half = t & 16 ? ~low : low, warp = t & 16 ? same : all;
  a[t] = v; b[t] = ~v; bins[t] = 0; sums[t] = 0;"""

# By the number of neighbouring threads that each orders. A mask that the compiler cannot see
# through leaves a WARPSYNC to switch off.
SYNCS = {
    16: "__syncwarp(half);",
    32: "__syncwarp(warp);",
    64: 'asm volatile("bar.sync %0, 64;" :: "r"(1 + t / 64) : "memory");',
    128: "__syncthreads();",
}
# By what they do to memory. Atomics of one kind commute.
STATEMENTS = {
    "read": "v = v * 3 + (unsigned){};",
    "write": "{} = v + t;",
    "update": "{} += v | 1;",
    "add": "atomicAdd(&{}, t % 4 + 1);",
    "max": "atomicMax(&{}, v % 1000);",
}


@dataclass(frozen=True)
class Access:
    kind: str
    array: str
    # Thread t, if it is below `threads`, touches element (t ^ flip) & keep.
    flip: int
    keep: int
    threads: int
    # Whether the lanes first go round a loop different numbers of times.
    diverges: bool

    def text(self) -> str:
        element = f"{self.array}[(t ^ {self.flip}) & {self.keep}]"
        loop = "for (unsigned j = 0; j < t % 5; j++) v += v >> 3; " * self.diverges
        return f"{loop}if (t < {self.threads}) {STATEMENTS[self.kind].format(element)}"


Step = Access | int


@cache
def distance(first: Access, second: Access) -> int:
    """The smallest group of neighbours that holds every two threads whose accesses conflict."""
    commute = first.kind == second.kind and first.kind in ("read", "add", "max")
    if first.array != second.array or commute:
        return 1
    touching: dict[int, list[int]] = {}
    for one in range(first.threads):
        touching.setdefault((one ^ first.flip) & first.keep, []).append(one)
    apart = (
        one ^ other
        for other in range(second.threads)
        for one in touching.get((other ^ second.flip) & second.keep, [])
    )
    return 1 << max(apart, default=0).bit_length()


def races(steps: list[Step]) -> set[str]:
    """The kinds of race that these steps have."""
    found = set()
    for place, first in enumerate(steps):
        ordered = 1
        for second in steps[place + 1 :]:
            if isinstance(second, int):
                ordered = max(ordered, second)
            elif isinstance(first, Access) and distance(first, second) > ordered:
                if {first.kind, second.kind} == {"add", "max"}:
                    found.add("atomics")
                else:
                    found.add("global" if first.array == "g" else "shared")
    return found


def random_access(rng: random.Random) -> Access:
    array = rng.choice(["a", "a", "b", "g", "g", "bins", "bins", "sums"])
    kinds = {
        "bins": ["add", "add", "max", "max", "read"],
        "sums": ["add", "add", "read"],
    }
    kind = rng.choice(kinds.get(array, ["read", "read", "write", "update"]))
    may_share = kind not in ("write", "update")
    return Access(
        kind=kind,
        array=array,
        flip=rng.choice([0, 0, 1, 8, 16, 21, 32, 64, 127]),
        keep=rng.choice([127, 127, 124, 7]) if may_share else 127,
        threads=rng.choice([128, 128, 128, 96, 40, 1]),
        diverges=rng.random() < 0.2,
    )


@dataclass(frozen=True)
class Kernel:
    name: str
    steps: list[Step]
    # The place among them of the sync that is switched off.
    off: int

    def truth(self) -> str:
        """`safe`, or the plainest kind of race that it has without that sync."""
        found = races(self.steps[: self.off] + self.steps[self.off + 1 :])
        kinds = ["shared", "global", "atomics"]
        return next((kind for kind in kinds if kind in found), "safe")

    def lines(self) -> list[str]:
        opening = f'extern "C" __global__ void {self.name}{OPENING}'.splitlines()
        steps = [
            SYNCS[step] if isinstance(step, int) else step.text() for step in self.steps
        ]
        result = "v + a[t] + b[t] + bins[t] + (unsigned)sums[t] + g[t]"
        return [*opening, *steps, f"out[blockIdx.x * 128 + t] = {result}; }}"]

    def line_of_sync(self) -> int:
        return len(OPENING.splitlines()) + self.off + 1

    def family(self) -> str:
        return "warp-sync" if self.steps[self.off] in (16, 32) else "block-barrier"


def random_kernel(name: str, rng: random.Random, is_safe: bool) -> Kernel:
    """One that has no race with all its syncs, and without one of them is safe or not, as asked."""
    while True:
        steps: list[Step] = [THREADS]
        for _ in range(rng.randint(4, 8)):
            access = random_access(rng)
            enough = [size for size in SYNCS if not races([*steps, size, access])]
            if races([*steps, access]) or rng.random() < 0.5:
                steps.append(rng.choice([enough[0], rng.choice(enough)]))
            steps.append(access)
        size = rng.choice(list(SYNCS))
        places = [place for place, step in enumerate(steps) if place and step == size]
        rng.shuffle(places)
        for place in places:
            kernel = Kernel(name, [*steps, THREADS], place)
            if (kernel.truth() == "safe") == is_safe:
                return kernel
