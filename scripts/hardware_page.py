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
[the guide to audits](audit.md) describes. Times depend on the host's CPU too: among hosts with an H200,
the bare driver loop below has ranged from 8,000 to 11,300 mutants a second.
"""
# What is known of a figure that falls short or surprises, by the commit that was measured and the part.
CAUSES = {
    "858b78b": {
        "drift": "The other repeat was inconclusive, as a kernel of 4 µs moved by about its tolerance. Such"
        " short launches vary from process to process. In a longer test with the same capture on an H200, at 419b912, each"
        " of 20 audits was held against the one before: 11 found no drift, 8 were inconclusive, and 1 reported"
        " drift though the driver was the same.",
        "studies": "The time varies from run to run. The same launches took 24.2 s on an H200 at 419b912.",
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


def duration(record: Json) -> str:
    parts, seconds = len(record["parts"]), record["seconds"]
    return (
        f"The {parts} parts that ran on {record['date']} took {seconds} s together.\n"
    )


def page() -> str:
    files = sorted((DOCS / "hardware").glob("*.json"))
    records = [json.loads(file.read_text()) for file in files]
    latest = {name: record for record in records for name in record["parts"]}
    sections = [section(name, record) for name, record in latest.items()]
    parts = (module.name for module in pkgutil.iter_modules(gpu_checks.__path__))
    missing = [f"`{name}`" for name in parts if name[0] != "_" and name not in latest]
    gap = [f"These parts have no record for this release: {', '.join(missing)}.\n"]
    times = [duration(record) for record in records]
    return "\n".join([INTRODUCTION, *times, *(gap if missing else []), *sections])


if __name__ == "__main__":
    if "--check" not in sys.argv:
        (DOCS / "hardware.md").write_text(page())
    elif (DOCS / "hardware.md").read_text() != page():
        sys.exit("docs/hardware.md is out of date; run scripts/hardware_page.py")
