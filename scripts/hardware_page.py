#!/usr/bin/env python3
"""Writes docs/hardware.md from the records of check_gpu.py in docs/hardware/.

Where several records have the same part, the last by name counts. With --check it writes nothing,
and fails if the page is out of date.
"""

import json
import pkgutil
import sys
from pathlib import Path

import gpu_checks
from gpu_checks import Cell, Json

DOCS = Path(__file__).resolve().parent.parent / "docs"
INTRODUCTION = """# Measured on hardware

Every figure here is from a Hopper GPU. **None is a Blackwell result.** This page is generated from
the records in [`hardware/`](hardware/), which one command writes:

```sh gpu
scripts/check_gpu.py --flipper target/release/flipper --peer OLDER_FLIPPER --newer-driver DIR
```

Name parts after the command to run only those. `DIR` holds the libraries of a later driver, as
[the guide to audits](audit.md) describes.
"""
# What is known of a missed requirement, by the commit that was measured and the part.
CAUSES = {
    "ecc1d46": {
        "races": "Those four are safe by construction. The likely cause is a load whose value some threads"
        " drop. The release [answers `undecided`](syncs.md#races) there, which only the model has checked.",
        "expressions": "Program 1854 of this search is known to differ. ptxas 13.0 compiles it to code that"
        " [uses an unwritten register](compilers.md#findings), whose value on a GPU is not the model's.",
        "cases": "Both misses were `inconclusive` verdicts for `every-third`, which reads `%gridid`. The release"
        " launches such a kernel without a CUDA graph, which no GPU has checked. The script also took the"
        " cases after it for others, so those are unchecked.",
        "campaign": "Full verdicts may lose a fifth of their rate for their further launches. The release writes a"
        " large run's files in less time, which no GPU has measured.",
        "compilers": "These audits overlapped on one GPU, which moved a kernel's cost by 1.5%. Run one after"
        " another, five repeats of an earlier build all exited with 0.",
        "drift": "All CUDA-event times of one process were about 190 ns shorter, which left three kernels of"
        " 4 µs `inconclusive`.",
    }
}


def table(rows: list[list[Cell]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    lines.insert(1, "|" + "---|" * len(rows[0]))
    return "\n".join(lines) + "\n"


def requirement(figure: Json) -> str:
    required: str = figure["required"] or ""
    return required if figure["met"] else f"{required}: **missed**"


def section(name: str, record: Json) -> str:
    part = record["parts"][name]
    cause = CAUSES.get(record["commit"][:7], {}).get(name)
    figures = [
        [figure["name"], figure["value"], requirement(figure)]
        for figure in part["figures"]
    ]
    paragraphs = [
        f"## {part['title']}\n",
        f"{part['method']}\n",
        *(table(rows) for rows in part["tables"]),
        table([["Figure", "Measured", "Required"], *figures]),
        *([cause + "\n"] if cause else []),
        *([f"**This part failed:** {part['error']}\n"] if part["error"] else []),
        (
            f"Part `{name}`, {part['seconds']:.0f} s. {record['card']}, driver {record['driver']};"
            f" flipper {record['flipper']} at {record['commit'][:7]}; seed {record['seed']}.\n"
        ),
    ]
    return "\n".join(paragraphs)


def page() -> str:
    files = sorted((DOCS / "hardware").glob("*.json"))
    records = [json.loads(file.read_text()) for file in files]
    latest = {name: record for record in records for name in record["parts"]}
    sections = [section(name, record) for name, record in latest.items()]
    parts = (module.name for module in pkgutil.iter_modules(gpu_checks.__path__))
    missing = [f"`{name}`" for name in parts if name[0] != "_" and name not in latest]
    gap = [f"These parts have no record for this release: {', '.join(missing)}.\n"]
    return "\n".join([INTRODUCTION, *(gap if missing else []), *sections])


if __name__ == "__main__":
    if "--check" not in sys.argv:
        (DOCS / "hardware.md").write_text(page())
    elif (DOCS / "hardware.md").read_text() != page():
        sys.exit("docs/hardware.md is out of date; run scripts/hardware_page.py")
