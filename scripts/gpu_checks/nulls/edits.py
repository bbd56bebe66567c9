"""The only changes that a mutant makes. None of them can keep a kernel from ending.

A kernel's source marks an instruction by giving it one of the constants of MARKS as its immediate.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from .listing import CONTROL, Instruction, Listing

MARKS = {
    "SITE": 0x2C1B3C6D,
    "OTHER": 0x297A2D39,
    "THIRD": 0x1B873593,
    "LIMIT": 0x7FFFFFF1,
    "SCALE": 0x3F8009D5,  # 1.0003 as a float
}
LONGEST_STALL = 11
IMMEDIATE_START = 32


@dataclass(frozen=True)
class Mutation:
    name: str
    sites: list[Instruction]
    # The line of the experiment file that makes the change.
    change: str
    changes_data: bool = False


Edit = Callable[[Listing, Random], Mutation]


def marked(listing: Listing, mark: str = "SITE") -> list[Instruction]:
    found = [it for it in listing.instructions if it.immediate == MARKS[mark]]
    if not found:
        raise ValueError(f"no instruction holds {mark}")
    return found


def add_stall(cycles: int) -> Edit:
    """Adds to one stall of the marked loop."""

    def edit(listing: Listing, random: Random) -> Mutation:
        site = random.choice(stallable(listing, LONGEST_STALL - cycles))
        return Mutation(f"stall +{cycles}", [site], f"add = {{ stall = {cycles} }}")

    return edit


def slow(share: float) -> Edit:
    """Gives the longest stall to this share of the marked loop."""

    def edit(listing: Listing, random: Random) -> Mutation:
        sites = stallable(listing, LONGEST_STALL - 1)
        sites = random.sample(sites, max(1, round(share * len(sites))))
        change = f"set = {{ stall = {LONGEST_STALL} }}"
        return Mutation(f"slow {share:.0%} of the loop", sites, change)

    return edit


def stallable(listing: Listing, longest: int) -> list[Instruction]:
    # The compiler may peel a marked turn off, which then lies in no loop or in an outer one.
    loop = min(filter(None, map(listing.loop_around, marked(listing))), key=len)
    return [it for it in loop if it.opcode not in CONTROL and 0 < it.stall <= longest]


def barrier_bit(bit: int, opcodes: Sequence[str] = ("BSSY", "BREAK", "BSYNC")) -> Edit:
    """Flips bit 72 or 73, which Hopper ignores, in the innermost region around the mark."""

    def edit(listing: Listing, _: Random) -> Mutation:
        inside = marked(listing)[0].offset
        start = [
            it
            for it in listing.with_opcode("BSSY")
            if it.offset < inside < listing.target(it)
        ][-1]
        sites = [
            it
            for it in listing.with_opcode(*opcodes)
            if start.offset <= it.offset < listing.target(start)
            and start.operands[0] in it.operands
        ]
        names = ", ".join(dict.fromkeys(it.opcode for it in sites))
        return Mutation(f"bit {bit} of {names}", sites, f"flip = [{bit}]")

    return edit


def immediate_bit(bit: int, mark: str = "SITE") -> Edit:
    """Flips one bit of the mark itself."""

    def edit(listing: Listing, _: Random) -> Mutation:
        change = f"flip = [{IMMEDIATE_START + bit}]"
        name = f"bit {bit} of the immediate"
        return Mutation(name, marked(listing, mark), change, changes_data=True)

    return edit


def switched_off(name: str, sites: list[Instruction]) -> Mutation:
    if not sites or any(site.guard for site in sites):
        raise ValueError(f"{name}: it needs instructions without a guard")
    # This bit turns the guard PT into !PT.
    return Mutation(f"{name} off", sites, "flip = [15]", changes_data=True)


def stores_off(opcode: str, start: int, stop: int) -> Edit:
    """Switches off some of the stores with this opcode, counted in the listing's order."""

    def edit(listing: Listing, _: Random) -> Mutation:
        sites = listing.with_opcode(opcode)[start:stop]
        return switched_off(f"{opcode} {start}..{stop}", sites)

    return edit


def only_write_off(rank: int) -> Edit:
    """Switches off a marked instruction whose register nothing else writes. Rank 0 is the last."""

    def edit(listing: Listing, _: Random) -> Mutation:
        writers = Counter(name for it in listing.instructions for name in it.writes())
        alone = [
            it
            for it in reversed(marked(listing))
            if all(writers[name] == 1 for name in it.writes())
        ]
        site = alone[rank]
        return switched_off(f"the only write of {site.operands[0]}", [site])

    return edit
