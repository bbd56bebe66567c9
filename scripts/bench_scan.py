#!/usr/bin/env python3
"""Time `flipper scan` beside cuobjdump and beside bare decompression of the same cubins.

Needs a release build of flipper, cuobjdump and nvdisasm on PATH, and the system's libzstd.
Exits 3 if scan is under 500 times faster than cuobjdump or, on a library of over 100 MB, takes
more than 1.5 times as long as one thread that only decompresses.
"""

import argparse
import ctypes
import mmap
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FATBIN_START = b"\x50\xed\x55\xba\x01\x00\x10\x00"
CUBIN = 2
ZSTD = 0x8000
LARGE_LIBRARY_BYTES = 100_000_000


@dataclass(frozen=True)
class Cost:
    """Seconds on the clock and on all CPUs."""

    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:9.4f} s wall {self.cpu:9.4f} s CPU"


def median(costs: list[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
    )


def run(command: list[str]) -> Cost:
    """What a command costs, with its children. Its output is discarded."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - start
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(wall, usage.ru_utime + usage.ru_stime)


def peak_megabytes(command: list[str]) -> float:
    """The command's peak resident size. `wait4` would count this script's memory in."""
    timed = ["/usr/bin/time", "--format=%M", *command]
    report = subprocess.run(timed, capture_output=True, text=True, check=True).stderr
    return int(report.split()[-1]) * 1024 / 1e6


def fatbins(library: Path) -> Iterator[bytes]:
    with (
        library.open("rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        start = data.find(FATBIN_START)
        while start >= 0:
            end = start + 16 + struct.unpack_from("<Q", data, start + 8)[0]
            if end <= len(data):
                yield data[start:end]
            start = data.find(FATBIN_START, end if end <= len(data) else start + 1)


def zstd_cubins(fatbin: bytes, sm: int) -> Iterator[tuple[bytes, int]]:
    """Each compressed cubin for `sm`, with its unpacked size."""
    at = 16
    while at < len(fatbin):
        kind, header, padded, stored, target, flags, size = struct.unpack_from(
            "<H2xIQI8xI8xQ8xQ", fatbin, at
        )
        if kind == CUBIN and target == sm and flags & ZSTD:
            yield fatbin[at + header : at + header + stored], size
        at += header + padded


class Decompressor:
    """One thread of libzstd, from memory into a buffer that is already mapped."""

    def __init__(self, cubins: list[tuple[bytes, int]]) -> None:
        self.cubins = cubins
        self.zstd = ctypes.CDLL("libzstd.so.1")
        self.zstd.ZSTD_createDCtx.restype = ctypes.c_void_p
        self.zstd.ZSTD_decompressDCtx.restype = ctypes.c_size_t
        self.context = ctypes.c_void_p(self.zstd.ZSTD_createDCtx())
        self.buffer = ctypes.create_string_buffer(
            max((size for _, size in cubins), default=1)
        )

    def run(self) -> Cost:
        wall, cpu = time.perf_counter(), time.process_time()
        for stored, size in self.cubins:
            sizes = ctypes.c_size_t(size), ctypes.c_size_t(len(stored))
            written = self.zstd.ZSTD_decompressDCtx(
                self.context, self.buffer, sizes[0], stored, sizes[1]
            )
            if written != size:
                sys.exit("a cubin did not decompress")
        return Cost(time.perf_counter() - wall, time.process_time() - cpu)


def growth(scan: list[str], library: Path, repeats: int) -> None:
    """Scans the library's fatbins once, twice and four times over."""
    with tempfile.NamedTemporaryFile() as file:
        for copies, added in ((1, 1), (2, 1), (4, 2)):
            for _ in range(added):
                file.writelines(fatbins(library))
            file.flush()
            os.fsync(file.fileno())
            command = [*scan, file.name]
            cost = median([run(command) for _ in range(repeats)])
            size, peak = file.tell() / 1e6, peak_megabytes(command)
            print(f"  {copies}x, {size:5.0f} MB  {cost} {peak:6.0f} MB resident")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--sm", type=int, default=120)
    parser.add_argument("--flipper", default="target/release/flipper")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--no-cuobjdump", action="store_true", help="it takes minutes")
    args = parser.parse_args()
    library: Path = args.library
    scan = [args.flipper, "scan", "--arch", f"sm_{args.sm}"]

    cubins = [it for fatbin in fatbins(library) for it in zstd_cubins(fatbin, args.sm)]
    decompressor = Decompressor(cubins)
    # In turns, so that other load on the machine falls on both alike.
    turns = [
        (run([*scan, str(library)]), decompressor.run()) for _ in range(args.repeats)
    ]
    ours, floor = (median(list(costs)) for costs in zip(*turns, strict=True))
    size = library.stat().st_size
    print(f"{library.name}, {size / 1e6:.0f} MB, sm_{args.sm}, {os.cpu_count()} CPUs")
    print(f"  flipper scan  {ours}")
    met = True
    if cubins:
        wall, cpu = ours.wall / floor.wall, ours.cpu / floor.cpu
        print(f"  zstd alone    {floor}  scan takes {wall:.2f}x ({cpu:.2f}x the CPU)")
        met = size <= LARGE_LIBRARY_BYTES or wall <= 1.5
    if not args.no_cuobjdump:
        peer = run(["cuobjdump", "-sass", "-arch", f"sm_{args.sm}", str(library)])
        wall, cpu = peer.wall / ours.wall, peer.cpu / ours.cpu
        print(f"  cuobjdump     {peer}  {wall:.0f}x scan ({cpu:.0f}x the CPU)")
        met = met and wall >= 500
    growth(scan, library, args.repeats)
    return 0 if met else 3


if __name__ == "__main__":
    sys.exit(main())
