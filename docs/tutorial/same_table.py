"""A checker for hash.cu: two tables agree if they hold the same keys with the same counts."""

import sys
from pathlib import Path

import numpy as np


def entries(folder: Path) -> np.ndarray:
    keys, counts = (np.load(folder / f"t.{name}.npy") for name in ("keys", "vals"))
    return np.sort(keys.astype(np.uint64) << np.uint64(32) | counts)


for line in sys.stdin:
    pair = Path(line.strip())
    wrong = np.count_nonzero(entries(pair / "original") != entries(pair / "found"))
    print(f"differs: {wrong} sorted entries" if wrong else "same", flush=True)
