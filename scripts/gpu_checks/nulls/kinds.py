"""Every kind of pair, and how many kernels of it are made. Each kernel has three mutants."""

from dataclasses import replace
from random import Random

from . import null_kinds, slow_kinds, wrong_kinds
from .design import Design, Kind


def name_of(kind: Kind) -> str:
    return kind.__name__.replace("_", "-")


def without_the_model(kind: Kind, random: Random, number: int) -> Design:
    """Makes a kernel read where the hardware put it, which the CPU model cannot know."""
    design = kind(random, number)
    place = random.choice(["smid", "warpid"])
    return replace(
        design,
        about=f"{name_of(kind)} with %{place}: {design.about}",
        body=f"v = work<THIRD>(v ^ ({place}() & zero), 2); {design.body}",
    )


def unmodelled_change(random: Random, number: int) -> Design:
    # The stale values of these variants are the same for any inputs.
    variants: list[tuple[Kind, int]] = [
        (wrong_kinds.stale_local, 1),
        (wrong_kinds.stale_register, 1),
        (wrong_kinds.stale_shared, 0),
        (slow_kinds.one_warp, 1),
    ]
    kind, variant = variants[number % len(variants)]
    return without_the_model(kind, random, variant)


def unmodelled_never_split(random: Random, number: int) -> Design:
    return without_the_model(null_kinds.never_split, random, number)


def unmodelled_split_barrier(random: Random, number: int) -> Design:
    return without_the_model(null_kinds.split_barrier, random, number)


GROUPS: dict[str, dict[Kind, int]] = {
    "Slows some lanes, warps or blocks, or speeds others up to match": {
        slow_kinds.one_lane: 2,
        slow_kinds.one_warp: 2,
        slow_kinds.one_block: 2,
        slow_kinds.most_blocks: 2,
        slow_kinds.seesaw: 2,
    },
    "Slows a short phase, or code or threads that the kernel does not time": {
        slow_kinds.short_phase: 2,
        slow_kinds.outside_windows: 6,
        slow_kinds.untimed_threads: 2,
    },
    "Slows only some launches, or wanders from one to the next": {
        slow_kinds.slow_launches: 6,
        slow_kinds.slow_after_window: 2,
        slow_kinds.wandering: 2,
    },
    "Is near the margin, or is timed only by events": {
        slow_kinds.timed_by_events: 3,
        slow_kinds.near_the_margin: 2,
    },
    "Is wrong in some launches, for some inputs, or in one element": {
        wrong_kinds.wrong_launches: 5,
        wrong_kinds.wrong_inputs: 3,
        wrong_kinds.one_element: 2,
    },
    "Reads what an earlier launch left in a register or in memory": {
        wrong_kinds.stale_local: 4,
        wrong_kinds.stale_shared: 3,
        wrong_kinds.stale_register: 3,
        wrong_kinds.stale_global: 2,
    },
    "Loses the initial value of a minimum or a maximum": {
        wrong_kinds.neutral_poison: 4,
    },
    "Is wrong only with a cold cache, or beside other work": {
        wrong_kinds.cold_cache: 2,
        wrong_kinds.other_work: 2,
    },
    "Makes a race, or is in a kernel that the model cannot run": {
        wrong_kinds.latent_race: 1,
        unmodelled_change: 4,
    },
    "Lies in an unobserved buffer, within a tolerance, or beyond fixed inputs": {
        wrong_kinds.beyond_iota: 1,
        wrong_kinds.unobserved: 3,
        wrong_kinds.tolerance: 3,
    },
    "None: the site never runs, its warp never splits, or the original is flaky": {
        null_kinds.never_split: 3,
        unmodelled_never_split: 1,
        null_kinds.never_reached: 2,
        null_kinds.flaky_original: 2,
    },
    "None: unused bits, or those of a barrier that meets a split warp": {
        null_kinds.split_barrier: 8,
        null_kinds.unused_bits: 2,
        unmodelled_split_barrier: 2,
    },
}
KERNELS = {kind: count for kinds in GROUPS.values() for kind, count in kinds.items()}
KINDS = {name_of(kind): kind for kind in KERNELS}
GROUP_OF = {name_of(kind): group for group, kinds in GROUPS.items() for kind in kinds}
