"""Records the warp model's probes on a Hopper GPU.

crates/flipper-model/tests/probes/README.md describes the probes and the files.
"""

import argparse
import random
import struct
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from corpus_record import TARGET, Gpu

PROBES = Path(__file__).resolve().parents[1] / "crates/flipper-model/tests/probes"
BLOCKS = 16
OUT_WORDS = 512
MARKS = range(1, 7)

EDGES_32 = [0, 1, 2, 7, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 0x7FFF, 0x8000]
EDGES_32 += [0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x7F800000, 0xFF800000]
EDGES_32 += [0x7FC00001, 0xFF800123, 0x800000, 0x807FFFFF, 0x3F7FFFFF, 0x3F800000]
EDGES_32 += [0x3F000000, 0x7F7FFFFF, 0x4F000000, 0xDF000000, 0x7C007E01, 0x3C00FC00]
EDGES_64 = [0, 1, 1 << 63, (1 << 63) - 1, (1 << 64) - 1, 0x7FF << 52, 0xFFF << 52]
EDGES_64 += [0x7FF8 << 48 | 5, 0xFFF1 << 48 | 9, 1 << 52, (1 << 52) - 1, 0x3FF << 52]
EDGES_64 += [0x41E << 52, 0xC3E << 52, 0x37A << 52, 0x47F << 52, (0x7FF << 52) - 1]

KERNELS = ["two_ways", "nested", "breaking", "early_exits", "jump_table", "sleeping"]
KERNELS += ["yield_in_loop", "yield_on_both_sides"]
KERNELS += ["sync_on_both_sides", "sync_by_label"]
PATHS = [0xAAAAAAAA, 0x55555555, 0x00010001, 0xFFFEFFFE, 0x7FFF7FFF, 0xFF00FF00]
PATHS += [0x9E3779B9, 0x2545F491, 0xD1B54A32, 0x0C41C806]

# The word before the inner `@!P0 BRA` of `branch_modes`, and that branch.
BRANCH_CONTEXT = bytes.fromhex(
    "127cff0004000000ffc0800f00da0f0047893000000000000000800300ea0f00"
)


def operand(rng: random.Random) -> int:
    """64 bits that are of interest as an integer, a float or a double."""
    single = int.from_bytes(struct.pack("<f", rng.randrange(-1200, 1200) / 4), "little")
    double = int.from_bytes(struct.pack("<d", rng.randrange(-1200, 1200) / 4), "little")
    kinds = [
        rng.getrandbits(64),
        rng.getrandbits(rng.randrange(1, 64)),
        rng.choice(EDGES_64),
        rng.choice(EDGES_32) << 32 | rng.choice(EDGES_32),
        double | rng.choice(EDGES_32),
        double | single,
        double,
    ]
    return rng.choice(kinds)


def launch(kernel: str, blocks: int) -> dict[str, object]:
    return {
        "name": kernel,
        "grid": [blocks, 1, 1],
        "block": [32, 1, 1],
        "shared_bytes": 0,
    }


def record_operations(gpu: Gpu, cubin: bytes, operands: bytes) -> bytes:
    lines = (PROBES / "operations.cu").read_text().splitlines()
    module = gpu.load(cubin)
    return b"".join(
        gpu.launch(module, launch(f"op{n}", BLOCKS), {"n": 0, "key": 0}, operands)[:128]
        for n in range(sum(line.startswith("OP") for line in lines))
    )


def branch_edits() -> Iterator[int]:
    """The bits to flip in an `@!P0 BRA` for each mode, guard, second predicate and mask."""
    masks = [0, 1 << 91 | 4 << 24, 1 << 91 | 63 << 24, 1 << 91 | 127 << 24]
    predicates = [(0, 7), (7, 7), (15, 7), (7, 0)]
    for mode, (guard, second), mask in product([1, 2, 3], predicates, masks):
        if mode != 1 or mask == 0:
            yield mode << 32 | (guard ^ 8) << 12 | (second ^ 7) << 87 | mask


def events(out: bytes) -> str:
    """Each group that passed a mark, in order of time."""
    words = struct.unpack(f"<{OUT_WORDS}I", out)
    passed = {
        (words[64 * mark + lane], mark, words[64 * mark + 32 + lane])
        for mark, lane in product(MARKS, range(32))
    }
    return " ".join(f"{mark}:{mask:08x}" for _, mark, mask in sorted(passed) if mask)


def record_scheduling(gpu: Gpu, cubin: bytes, operands: bytes) -> Iterator[str]:
    if cubin.count(BRANCH_CONTEXT) != 1:
        raise ValueError("the inner branch of branch_modes has changed")
    at = cubin.index(BRANCH_CONTEXT) + 16
    cases = [(kernel, 0, n, 40) for kernel, n in product(KERNELS, PATHS)]
    cases += product(
        ["branch_modes"],
        branch_edits(),
        [0, 0xFFFFFFFF, 0x00FFFF00, 0x0000FF00],
        [0xFFFFFFFF, 0x00FFFF00],
    )
    for kernel, edit, n, key in cases:
        word = int.from_bytes(cubin[at : at + 16], "little") ^ edit
        module = gpu.load(cubin[:at] + word.to_bytes(16, "little") + cubin[at + 16 :])
        scalars = {"n": n, "key": key}
        seen = {
            events(gpu.launch(module, launch(kernel, 1), scalars, operands))
            for _ in range(5)
        }
        yield f"{kernel}\t{edit:x}\t{n:x}\t{key:x}\t{' or '.join(sorted(seen))}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cubin", type=Path, help=f"operations.cu built for {TARGET}")
    parser.add_argument("--out", type=Path, default=PROBES, help="folder to write to")
    arguments = parser.parse_args()
    rng = random.Random(1)
    operands = b"".join(
        operand(rng).to_bytes(8, "little") for _ in range(3 * 32 * BLOCKS)
    )
    try:
        gpu = Gpu(len(operands), 4 * OUT_WORDS)
        if gpu.target() != TARGET:
            raise ValueError(f"the GPU is {gpu.target()}, not {TARGET}")
        results = record_operations(gpu, arguments.cubin.read_bytes(), operands)
        cubin = (PROBES / f"scheduling.{TARGET}.cubin").read_bytes()
        lines = "".join(record_scheduling(gpu, cubin, operands))
        (arguments.out / "operands.bin").write_bytes(operands)
        (arguments.out / "operations.bin").write_bytes(results)
        (arguments.out / "scheduling.tsv").write_text(lines)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(f"recorded on {gpu.name()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
