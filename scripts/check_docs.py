#!/usr/bin/env python3
"""Holds the README and the manual to the program.

    scripts/check_docs.py target/debug/flipper

Every link must lead somewhere. The `flipper` commands of each page run in order in a new folder,
and in a `console` block the lines that are shown must be printed. A command that needs a GPU or the
reader's own program, or that searches for minutes, only has its options checked.
It needs scripts/install-tools.sh's settings.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
DOCS = REPOSITORY / "docs"
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_GPU = re.compile(
    r"^flipper (capture|compare|run (model|softmax)|audit (?!.*--compiler))"
    r"|--self-test|--device"
)
IS_LONG = re.compile(r"--time \d|--programs \d{4}")
NEEDS_OWN_PROGRAM = re.compile(r"exp\.toml|audit kernel\.toml|transformer\.toml")
# The checks ask for less than a command's default.
SHORTENED = {
    "search": ["--programs", "4"],
    "audit": ["--programs", "4"],
    "replicate": ["--only", "class-joins"],
}
# Findings and open verdicts are answers too.
ANSWERS = (0, 3, 4)


@dataclass(frozen=True)
class Example:
    command: str
    shown: list[str]


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings}


def dead_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link {link} leads nowhere"


def examples(page: Path) -> Iterator[Example]:
    for language, text in BLOCK.findall(page.read_text()):
        lines = text.replace("\\\n", "").splitlines()
        if language == "console":
            yield Example(lines[0].removeprefix("$ "), lines[1:])
        elif language == "sh":
            commands = (line.split(" #")[0].strip() for line in lines)
            yield from (Example(c, []) for c in commands if c.startswith("flipper "))


def furnish(folder: Path) -> None:
    """Gives a folder the files that the examples name."""
    (folder / "experiments").symlink_to(REPOSITORY / "experiments")
    for release in Path(os.environ["FLIPPER_DRIVERS"]).iterdir():
        (folder / release.name).symlink_to(release)
    shutil.copy(DOCS / "tutorial/hash.cu", folder)
    shutil.copy(REPOSITORY / "scripts/docs_kernel.cu", folder / "kernel.cu")


def fill_in_tutorial(file: Path) -> None:
    """Makes the edits that the tutorial asks its reader for."""
    blocks = BLOCK.findall((DOCS / "tutorial.md").read_text())
    launch, compare, *_ = (text for language, text in blocks if language == "toml")
    guesses = re.compile(r"^grid = .*?^\]\n", re.MULTILINE | re.DOTALL)
    file.write_text(guesses.sub(launch, file.read_text(), 1) + compare)


def missing_line(shown: list[str], printed: str) -> str | None:
    remaining = (line.rstrip() for line in printed.splitlines())
    wanted = (line for line in shown if line.strip() != "...")
    return next((line for line in wanted if line not in remaining), None)


def faults(flipper: Path, example: Example, folder: Path) -> Iterator[str]:
    command = example.command
    words = shlex.split(command)[1:]
    patterns = (NEEDS_GPU, IS_LONG, NEEDS_OWN_PROGRAM)
    if any(pattern.search(command) for pattern in patterns):
        words.insert(words.index("--") if "--" in words else len(words), "--help")
    elif (less := SHORTENED.get(words[0])) and less[0] not in words:
        words += less
    done = subprocess.run(
        [flipper, *words], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode not in ANSWERS:
        yield f"`{command}` exits with {done.returncode}: {done.stderr}"
    elif line := missing_line(example.shown, done.stdout):
        yield f"`{command}` does not print {line!r}, but:\n{done.stdout}"
    elif command.startswith("flipper init hash.cu"):
        fill_in_tutorial(folder / "hash.toml")


def main() -> int:
    flipper = Path(sys.argv[1]).resolve()
    failed = False
    for page in PAGES:
        found = list(dead_links(page))
        with tempfile.TemporaryDirectory() as folder:
            furnish(Path(folder))
            for example in examples(page):
                found += faults(flipper, example, Path(folder))
        for fault in found:
            print(f"{page.relative_to(REPOSITORY)}: {fault}", flush=True)
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
