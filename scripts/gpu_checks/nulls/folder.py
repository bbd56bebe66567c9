"""The folder that holds the pairs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import Json
from .design import Setup

TARGET = "sm_90"
MANIFEST = "pairs.json"


@dataclass(frozen=True)
class Mutant:
    name: str
    # Each site's offset in the kernel, and its new word in hex.
    words: list[tuple[int, str]]


@dataclass(frozen=True)
class Kernel:
    """A kernel, whose files are NAME.cubin and NAME.toml, with its mutants."""

    name: str
    kind: str
    about: str
    setup: Setup
    key: int
    margin_percent: float
    # Where the code starts in the cubin.
    position: int
    mutants: list[Mutant]

    def image(self, folder: Path, mutant: Mutant | None = None) -> bytes:
        image = bytearray((folder / f"{self.name}.cubin").read_bytes())
        for offset, word in mutant.words if mutant else []:
            start = self.position + offset
            image[start : start + 16] = bytes.fromhex(word)[::-1]
        return bytes(image)


def words_of(mutant: Json) -> list[tuple[int, str]]:
    """The patched words of a mutant in flipper's plan or results."""
    return sorted((site["offset"], site["after"]) for site in mutant["sites"])


def save(folder: Path, kernels: list[Kernel]) -> None:
    (folder / MANIFEST).write_text(json.dumps([asdict(it) for it in kernels]))


def load(folder: Path) -> list[Kernel]:
    kernels = []
    for entry in json.loads((folder / MANIFEST).read_text()):
        entry["setup"] = Setup(**entry["setup"])
        entry["mutants"] = [
            Mutant(it["name"], [(offset, word) for offset, word in it["words"]])
            for it in entry["mutants"]
        ]
        kernels.append(Kernel(**entry))
    return kernels
