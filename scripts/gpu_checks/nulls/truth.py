"""What each mutant really does, from a plain loop over the CUDA driver that owes nothing to flipper."""

import ctypes
import functools
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_float, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from corpus_record import Gpu
from numpy.typing import NDArray

from .design import Setup
from .folder import TARGET, Kernel

Words = NDArray[np.uint32]
Times = NDArray[np.float64]

MAX_DYNAMIC_SHARED_BYTES = 8
GATE_TURNS_A_SECOND = 60e6
NON_BLOCKING = 1
# Several times any L2 cache.
BALLAST_BYTES = 256 << 20
# The gate as other work: its blocks, their threads, and its turns.
CROWD = (132, 256, 6000)
UNWRITTEN = 0xDEADBEEF
# A shift counts only as far as it exceeds this many standard errors.
STANDARD_ERRORS = 5
# Mismatches are the mutant's if the original would have as many with at most this chance.
CHANCE = 1e-4
OUT, IN, AUX = range(3)


@dataclass(frozen=True)
class Effort:
    # Launches in a load, or between two copies.
    launches: int
    # Loads of each image that are timed, and launches that are compared.
    loads: int
    trials: int
    # The least number of launches, for each launch in which a rare change shows.
    timed_per_slow: int
    trials_per_wrong: int
    most_gate_turns: int


FULL = Effort(64, 24, 256, 250, 50, 200_000)


@dataclass(frozen=True)
class Shift:
    """A change in one time."""

    of: str
    unit: str
    original: float
    estimate: float
    # The size that it clearly has.
    at_least: float


@dataclass(frozen=True)
class Truth:
    trials: int
    # In how many trials each comparison of `mismatches` failed, if clearly more than the original's.
    wrong: dict[str, int]
    # The same for random inputs, where the file asks for others.
    wrong_on_other_inputs: dict[str, int]
    # Whether the original ever wrote anything but 0 to `aux`.
    aux_set: bool
    # The clearest shifts of the typical and the mean time: of any element, and of the whole kernel.
    shifts: list[Shift]
    # The original's typical times: its largest element, and the whole kernel.
    cycles: float
    ns: float


class Loop:
    def __init__(self, folder: Path) -> None:
        self.gpu = Gpu(0, 0)
        if self.gpu.target() != TARGET:
            raise OSError(f"the pairs are for {TARGET}, not {self.gpu.target()}")
        gate = self.gpu.load((folder / "gate.cubin").read_bytes())
        self.gate = self.function(gate, "gate")
        self.seconds_to_queue = 1.0
        self.events = [c_void_p() for _ in range(FULL.launches + 1)]
        for event in self.events:
            self.gpu.call("cuEventCreate", byref(event), 0)
        self.ballast, self.side_stream = self.allocate(BALLAST_BYTES), c_void_p()
        self.gpu.call("cuStreamCreate", byref(self.side_stream), NON_BLOCKING)

    def allocate(self, size: int) -> int:
        """The memory is the process's until it ends."""
        address = c_uint64()
        self.gpu.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address.value

    def function(self, module: c_void_p, name: str) -> c_void_p:
        function = c_void_p()
        self.gpu.call("cuModuleGetFunction", byref(function), module, name.encode())
        return function

    @contextmanager
    def loaded(self, kernel: Kernel, image: bytes) -> Iterator[c_void_p]:
        module = self.gpu.load(image)
        function = self.function(module, kernel.name)
        shared_bytes = kernel.setup.shared_bytes
        self.gpu.call(
            "cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_BYTES, shared_bytes
        )
        yield function
        self.gpu.call("cuModuleUnload", module)

    def launch(self, function: c_void_p, setup: Setup, arguments: "Arguments") -> None:
        shape = (setup.grid, 1, 1, setup.block, 1, 1, setup.shared_bytes)
        self.gpu.call(
            "cuLaunchKernel", function, *shape, None, arguments.pointers, None
        )

    def strain(self, setup: Setup) -> None:
        """Empties the cache, or starts other work, for the next launch."""
        if setup.strain == "cold":
            place = c_uint64(self.ballast), 1, c_size_t(BALLAST_BYTES)
            self.gpu.call("cuMemsetD8_v2", *place)
        elif setup.strain == "crowded":
            blocks, threads, turns = CROWD
            arguments = Arguments([self.ballast], [turns])
            shape = (blocks, 1, 1, threads, 1, 1, 0, self.side_stream)
            self.gpu.call("cuCtxSynchronize")
            self.gpu.call("cuLaunchKernel", self.gate, *shape, arguments.pointers, None)

    def write(self, address: int, array: NDArray[Any]) -> None:
        start = c_void_p(array.ctypes.data)
        self.gpu.call(
            "cuMemcpyHtoD_v2", c_uint64(address), start, c_size_t(array.nbytes)
        )

    def read(self, address: int, array: NDArray[Any]) -> None:
        start, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self.gpu.call("cuMemcpyDtoHAsync_v2", start, c_uint64(address), size, None)
        self.gpu.call("cuCtxSynchronize")

    def elapsed_ns(self, count: int) -> list[float]:
        milliseconds, times = c_float(), []
        for start, end in zip(self.events[:count], self.events[1:]):
            self.gpu.call("cuEventElapsedTime", byref(milliseconds), start, end)
            times.append(milliseconds.value * 1e6)
        return times


class Arguments:
    def __init__(self, addresses: list[int], scalars: list[int]) -> None:
        self.values = [*map(c_uint64, addresses), *map(c_uint32, scalars)]
        pointers = map(ctypes.addressof, self.values)
        self.pointers = (c_void_p * len(self.values))(*pointers)


class Bench:
    """One kernel's launches. Each has a slot of its own for `out`, `in` and `aux`, and for `cycles`."""

    def __init__(
        self, loop: Loop, folder: Path, kernel: Kernel, effort: Effort
    ) -> None:
        self.loop, self.kernel, self.effort = loop, kernel, effort
        self.setup = kernel.setup
        self.random = np.random.default_rng(kernel.key)
        # The original comes first.
        self.images = [kernel.image(folder, it) for it in [None, *kernel.mutants]]
        self.clocks = max(1, self.setup.clocks)
        # One slot more than the launches, for a decoy or a warm-up.
        self.slots = effort.launches + 1
        self.cycles = loop.allocate(8 * self.clocks * self.slots)
        self.data = loop.allocate(3 * 4 * self.setup.threads * self.slots)

    def arguments(self, data_slot: int, cycles_slot: int, key: int) -> Arguments:
        size = 4 * self.setup.threads
        buffers = [self.data + size * (3 * data_slot + at) for at in (OUT, IN, AUX)]
        cycles = self.cycles + 8 * self.clocks * cycles_slot
        return Arguments([*buffers, cycles], [key, 0])

    def contents(self, fill: str) -> Words:
        """Every slot before a launch. The last one's inputs are always random."""
        threads = self.setup.threads
        slots = np.zeros((self.slots, 3, threads), np.uint32)
        slots[:, OUT] = UNWRITTEN
        slots[:, IN] = self.random.integers(
            1 << 32, size=(self.slots, threads), dtype=np.uint32
        )
        if fill == "iota":
            slots[:-1, IN] = np.arange(threads)
        return slots

    def results(self, function: c_void_p, original: c_void_p, before: Words) -> Words:
        """Runs each slot once, after the original has left the values of another key everywhere."""
        last = self.slots - 1
        decoy = self.arguments(last, last, self.kernel.key + 1)
        self.loop.write(self.data, before)
        for slot in range(last):
            # A changing number of decoys keeps the trials out of step with any period.
            for _ in range(self.random.integers(1, 3)):
                self.loop.launch(original, self.setup, decoy)
            arguments = self.arguments(slot, slot, self.kernel.key)
            self.loop.strain(self.setup)
            self.loop.launch(function, self.setup, arguments)
        after = np.empty_like(before[:last])
        self.loop.read(self.data, after)
        return after

    def compare(self, fill: str) -> tuple[int, list[dict[str, int]], bool]:
        """The number of trials, each mutant's mismatches, and whether the original set `aux`."""
        effort = self.effort
        wanted = max(effort.trials, effort.trials_per_wrong * self.setup.wrong_one_in)
        batches = math.ceil(wanted / effort.launches)
        counts: list[Counter[str]] = [Counter() for _ in self.images]
        aux_set = False
        with ExitStack() as stack:
            functions = [
                stack.enter_context(self.loop.loaded(self.kernel, image))
                for image in self.images
            ]
            for _ in range(batches):
                before = self.contents(fill)
                reference = self.results(functions[0], functions[0], before)
                if (reference[:, OUT] == UNWRITTEN).all():
                    raise OSError("the original wrote no results")
                aux_set |= bool(reference[:, AUX].any())
                for count, function in zip(counts, functions):
                    after = self.results(function, functions[0], before)
                    count.update(mismatches(self.setup, reference, after))
        wrong = [
            {name: n for name, n in count.items() if clearly_more(n, counts[0][name])}
            for count in counts[1:]
        ]
        return batches * effort.launches, wrong, aux_set

    def time_load(self, image: bytes, launches: list[Arguments]) -> Times:
        """A row for each launch but the first: its elements of `cycles`, and then its nanoseconds."""
        loop = self.loop
        with loop.loaded(self.kernel, image) as function:
            # The gate lasts as long as the last load took to queue, so the events time the GPU alone.
            turns = int(loop.seconds_to_queue * GATE_TURNS_A_SECOND)
            gate = Arguments([self.cycles], [min(turns, self.effort.most_gate_turns)])
            loop.launch(loop.gate, Setup(), gate)
            start = time.perf_counter()
            for arguments, event in zip(launches, loop.events):
                loop.launch(function, self.setup, arguments)
                loop.gpu.call("cuEventRecord", event, None)
            loop.seconds_to_queue = time.perf_counter() - start
            cycles = np.empty((self.slots, self.clocks), np.uint64)
            loop.read(self.cycles, cycles)
        elapsed = loop.elapsed_ns(self.effort.launches)
        return np.column_stack([cycles[1:, : self.setup.clocks], elapsed])

    def timings(self) -> tuple[Times, Times]:
        """The median and the mean of each time, by image and load."""
        effort = self.effort
        wanted = effort.timed_per_slow * self.setup.slow_one_in
        loads = max(effort.loads, math.ceil(wanted / effort.launches))
        self.loop.write(self.data, self.contents(self.setup.fill)[:1])
        launches = [self.arguments(0, at, self.kernel.key) for at in range(self.slots)]
        shape = (len(self.images), loads, self.setup.clocks + 1)
        medians, means = np.empty(shape), np.empty(shape)
        # One image is loaded at a time, so that each lies where the others did.
        for load in range(loads):
            for image in self.random.permutation(len(self.images)):
                times = self.time_load(self.images[image], launches)
                medians[image, load] = np.median(times, axis=0)
                means[image, load] = times.mean(axis=0)
        return medians, means


def mismatches(setup: Setup, reference: Words, after: Words) -> dict[str, int]:
    """How many launches differ in `out`, in `out` by more than its tolerance, and in `aux`."""
    differs = reference != after
    beyond = differs[:, OUT]
    if setup.tolerance:
        absolute, relative = setup.tolerance
        right = reference[:, OUT].view(np.float32).astype(np.float64)
        error = np.abs(after[:, OUT].view(np.float32) - right)
        beyond = beyond & ~(error <= absolute + relative * np.abs(right))
    found = {"out bits": differs[:, OUT], "out": beyond, "aux": differs[:, AUX]}
    return {name: int(where.any(axis=1).sum()) for name, where in found.items()}


def clearly_more(mutant: int, original: int) -> bool:
    total = mutant + original
    ways: int = sum(math.comb(total, count) for count in range(original + 1))
    return ways / (1 << total) <= CHANCE


def shifts(statistic: str, original: Times, mutant: Times) -> list[Shift]:
    """The shift of the whole kernel, and that of the element that moved most clearly."""
    differences = mutant - original
    estimates = differences.mean(axis=0)
    errors = differences.std(axis=0, ddof=1) / math.sqrt(len(differences))
    sizes = np.abs(estimates) - STANDARD_ERRORS * errors
    columns = [(-1, "the whole kernel", "ns")]
    if len(sizes) > 1:
        element = int(sizes[:-1].argmax())
        columns.append((element, f"cycles[{element}]", "cycles"))
    return [
        Shift(
            of=f"the {statistic} time of {name}",
            unit=unit,
            original=float(original[:, column].mean()),
            estimate=float(estimates[column]),
            at_least=max(0.0, float(sizes[column])),
        )
        for column, name, unit in columns
    ]


@functools.cache
def open_loop(folder: Path) -> Loop:
    return Loop(folder)


def measure(folder: Path, kernel: Kernel) -> list[Truth]:
    """The truth about each mutant. After an error the process may be unable to use CUDA."""
    bench = Bench(open_loop(folder), folder, kernel, FULL)
    trials, wrong, aux_set = bench.compare(kernel.setup.fill)
    elsewhere = wrong if kernel.setup.fill == "random" else bench.compare("random")[1]
    medians, means = bench.timings()
    typical = np.median(medians[0], axis=0)
    return [
        Truth(
            trials=trials,
            wrong=wrong[number],
            wrong_on_other_inputs=elsewhere[number],
            aux_set=aux_set,
            shifts=shifts("typical", medians[0], medians[number + 1])
            + shifts("mean", means[0], means[number + 1]),
            cycles=float(typical[:-1].max(initial=0)),
            ns=float(typical[-1]),
        )
        for number in range(len(kernel.mutants))
    ]
