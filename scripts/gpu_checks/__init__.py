"""The parts of check_gpu.py, and what they share.

A part is a module whose name does not start with an underscore. It has:

- a docstring, which the manual shows as its method;
- `TITLE`;
- `check(run: Run)`, which has the GPU to itself, and reports through `run`;
- optionally `prepare(run: Run)`, for work that can share the machine. All parts prepare at once, first;
- optionally `SHARING`, if `check` needs no idle GPU.
"""

import json
import os
import subprocess
import time
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Cell = str | int | float

REPOSITORY = Path(__file__).resolve().parents[2]
COMMAND_SECONDS = 240


class Sharing(Enum):
    """When a part's `check` runs."""

    # While the others prepare.
    ANY_TIME = auto()
    # Then too, but with the first claim on the CPU.
    FOREGROUND = auto()
    # On its own.
    NONE = auto()


@dataclass(frozen=True)
class Figure:
    name: str
    value: Cell
    # What is required of it, in words, and whether it meets that.
    required: str | None
    met: bool


@dataclass(frozen=True)
class Finished:
    """One command of flipper's."""

    exit: int
    json: Json
    seconds: float


@dataclass
class Run:
    """One part's folder and figures."""

    program: Path
    work: Path
    seed: int
    peer: Path | None
    # The folder to put first on LD_LIBRARY_PATH.
    newer_driver: Path | None
    figures: list[Figure] = field(default_factory=list)
    tables: list[list[list[Cell]]] = field(default_factory=list)
    error: str | None = None

    def flipper(
        self,
        command: str,
        *words: object,
        variables: dict[str, str] | None = None,
    ) -> Finished:
        """Runs a command with `--json` in this part's folder. It must give a result in time."""
        start = time.monotonic()
        done = subprocess.run(
            [self.program, command, "--json", *map(str, words)],
            cwd=self.work,
            env=os.environ | (variables or {}),
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
            check=False,
        )
        if done.returncode not in (0, 3, 4, 5):
            message = (done.stderr or done.stdout).strip()
            raise OSError(f"flipper {command} exited {done.returncode}: {message}")
        took = round(time.monotonic() - start, 1)
        return Finished(done.returncode, json.loads(done.stdout), took)

    def with_newer_driver(self) -> dict[str, str]:
        """The variables under which a command loads the later driver's libraries."""
        if self.newer_driver is None:
            raise OSError("this part needs --newer-driver")
        others = os.environ.get("LD_LIBRARY_PATH", "")
        return {"LD_LIBRARY_PATH": f"{self.newer_driver}:{others}".rstrip(":")}

    def figure(
        self, name: str, value: Cell, required: str | None = None, met: bool = True
    ) -> None:
        """Records a figure, such as ("Seconds for an audit", 9.5, "under 12", True)."""
        self.figures.append(Figure(name, value, required, met))
        print(f"  {name}: {value}{'' if met else f'  MISSED: {required}'}", flush=True)

    def table(self, rows: list[list[Cell]]) -> None:
        """Records a table, whose first row holds the headings."""
        self.tables.append(rows)
        for row in rows:
            print("  " + " | ".join(map(str, row)), flush=True)

    def passed(self) -> bool:
        has_met_all = all(figure.met for figure in self.figures)
        return not self.error and bool(self.figures) and has_met_all
