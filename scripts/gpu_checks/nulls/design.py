"""What a kind of pair draws: one kernel, its launch, and the edits that make its mutants."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal

from .edits import Edit, add_stall, slow

Fill = Literal["random", "iota"]
FILLS: list[Fill] = ["random", "iota"]


@dataclass(frozen=True)
class Setup:
    """All that the experiment file and the truth's loop must agree on.

    `out`, `in` and `aux` have an element for each thread. `aux` starts as zeros.
    """

    grid: int = 1
    block: int = 32
    shared_bytes: int = 0
    # The elements of the cycles buffer. With none, events time the kernel.
    clocks: int = 0
    fill: Fill = "random"
    aux: Literal["output", "mask"] | None = None
    # An absolute and a relative tolerance, which make `out` a buffer of floats.
    tolerance: tuple[float, float] | None = None
    # The change shows in about one launch of so many, in time or in results.
    slow_one_in: int = 1
    wrong_one_in: int = 1
    # Whether the kernel sets `aux` exactly when its sites run with the warp split.
    witness: bool = False
    # What the truth's loop does to each launch that it compares.
    strain: Literal["cold", "crowded"] | None = None

    @property
    def threads(self) -> int:
        return self.grid * self.block


@dataclass(frozen=True)
class Design:
    about: str
    # CUDA statements between the BEGIN and END of prelude.cuh.
    body: str
    edits: list[Edit]
    setup: Setup
    declarations: str = ""


# Draws a kind's kernel with this number. The number picks the variant, so that each one occurs.
Kind = Callable[[Random, int], Design]


def slowdowns(random: Random) -> list[Edit]:
    return [add_stall(random.randint(3, 6)), slow(0.5), slow(1)]


def large_slowdowns() -> list[Edit]:
    return [slow(0.4), slow(0.7), slow(1)]


def long_job(random: Random) -> int:
    """Turns of `work` that take 5 to 7 us, and longer than any slowed short job."""
    return random.randint(300, 400)


def short_job(random: Random) -> int:
    return random.randint(50, 100)


def coin(number: int, one_in: int) -> tuple[str, str]:
    """A condition that holds in some launches, and what chooses them."""
    coins = [
        (f"draw(clock(), {one_in}) == 0", "the clock"),
        (f"draw(globaltimer(), {one_in}) == 0", "the timer"),
        (f"u32(gridid()) % {one_in} == 0", "the launch's number"),
        (f"draw(globaltimer() >> 15, {one_in}) == 0", "the timer, in bursts"),
    ]
    condition, source = coins[number % len(coins)]
    return condition, f"1 launch in {one_in}, by {source}"
