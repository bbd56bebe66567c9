"""Derives the mnemonic of each opcode from nvdisasm, and writes the decoder's table of them.

nvdisasm names a word only if all its modifiers are legal, so each opcode is tried with many. What
is found on one architecture, or for one shape of operands, is then tried on all the others.
"""

import random
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "crates/flipper-sass/src/op/mnemonics.tsv"
SMS = [75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121]
SEARCHED = [75, 89, 90, 100, 107, 120]
# Bits 0 to 11 and bit 91 are the opcode, of which bits 9 to 11 and 91 give the operands' shape.
SHAPES = [low << 9 | high << 91 for low in range(8) for high in range(2)]
OPCODE = 0xFFF | 1 << 91
MODIFIERS = [bit for bit in range(60, 105) if bit != 91]
# No guard, a stall of 1, and no scoreboard.
PLAIN = 7 << 12 | 0xFC2 << 104
ILLEGAL = 0

Names = dict[int, str]


def nvdisasm(sm: int, words: list[int]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join((word | PLAIN).to_bytes(16, "little") for word in words))
        file.flush()
        target = f"SM{sm}{'a' if sm >= 90 else ''}"
        command = ["nvdisasm", "--no-dataflow", "-b", target, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def legal(sm: int, candidates: Iterable[int]) -> list[int]:
    """nvdisasm gives up at an ambiguous word without saying which. An illegal word after each
    opcode shows how far it came, and that opcode's words are left out."""
    groups: dict[int, list[int]] = defaultdict(list)
    for word in sorted(set(candidates)):
        groups[word & OPCODE].append(word)
    words = [word for group in groups.values() for word in [*group, ILLEGAL]]
    found = []
    while words:
        errors = nvdisasm(sm, words).stderr
        places = re.findall(r"error .* address 0x(\w+)", errors)
        refused = {int(at, 16) // 16 for at in places}
        end = max(refused, default=-1) + 1
        found += [word for at, word in enumerate(words[:end]) if at not in refused]
        words = words[words.index(ILLEGAL, end) + 1 :] if words[end:] else []
    return found


def disassemble(sm: int, candidates: Iterable[int]) -> Names:
    """The mnemonic of each word that is legal."""
    words = legal(sm, candidates)
    while (done := nvdisasm(sm, words)).returncode != 0:
        places = re.findall(r"error .* address 0x(\w+)", done.stderr)
        if not places:
            raise OSError(done.stderr)
        refused = {int(at, 16) // 16 for at in places}
        words = [word for at, word in enumerate(words) if at not in refused]
    lines = re.findall(r"/\*([0-9a-f]+)\*/\s+(?:@\S+ )?([A-Z]\w*)", done.stdout)
    return {words[int(at, 16) // 16]: name for at, name in lines}


def examples(names: Names) -> set[int]:
    """The word with the fewest bits for each opcode and mnemonic."""
    words = sorted(names, key=lambda word: (-word.bit_count(), word))
    return set({(word & OPCODE, names[word]): word for word in words}.values())


def search(sm: int) -> set[int]:
    rng = random.Random(sm)
    bodies = [0, *(1 << bit for bit in range(72, 91))]
    bodies += [rng.getrandbits(19) << 72 for _ in range(12)]
    codes = [low | shape for low in range(512) for shape in SHAPES]
    return examples(disassemble(sm, (code | body for code in codes for body in bodies)))


def deciding_bits(names: Names) -> int:
    """The fewest bits that tell apart the mnemonics of one opcode."""
    for count in range(4):
        for bits in combinations(MODIFIERS, count):
            mask = sum(1 << bit for bit in bits)
            pairs = {(word & mask, name) for word, name in names.items()}
            if len(pairs) == len(dict(pairs)):
                return mask
    raise ValueError(f"no three bits tell {set(names.values())} apart")


def rows(sm: int, seeds: set[int]) -> set[tuple[int, int, int, str]]:
    """Each opcode as 13 bits, a mask and a value for bits 60 up, and the mnemonic."""
    names = disassemble(
        sm, (w & ~0xE00 & ~(1 << 91) | s for w in seeds for s in SHAPES)
    )
    for _ in range(2):
        flips = (word ^ 1 << bit for word in examples(names) for bit in MODIFIERS)
        names |= disassemble(sm, (word for word in flips if word not in names))
    by_code: dict[int, Names] = defaultdict(dict)
    for word, name in names.items():
        by_code[word & 0xFFF | word >> 79 & 0x1000][word] = name
    found = set()
    for code, alike in by_code.items():
        mask = deciding_bits(alike)
        found |= {(code, mask >> 60, (w & mask) >> 60, n) for w, n in alike.items()}
    return found


def main() -> None:
    seeds = {word for sm in SEARCHED for word in search(sm)}
    chips: dict[tuple[int, int, int, str], list[int]] = defaultdict(list)
    for sm in SMS:
        for row in rows(sm, seeds):
            chips[row].append(sm)
    codes: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for (code, mask, value, name), sms in sorted(chips.items()):
        codes[name, " ".join(map(str, sms)), f"{mask:x}\t{value:x}"].append(f"{code:x}")
    lines = [
        f"{name}\t{' '.join(each)}\t{bits}\t{sms}\n"
        for (name, sms, bits), each in sorted(codes.items())
    ]
    TABLE.write_text("".join(lines))
    print(f"{len({name for name, _, _ in codes})} mnemonics")


if __name__ == "__main__":
    main()
