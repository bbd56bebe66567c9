#!/usr/bin/env python3
"""Holds the README and the manual to the program.

    scripts/check_docs.py target/debug/flipper

Every link must lead somewhere. The commands of each page run as they are written, in order, in a
new folder. In a `console` block the output must be the one shown, where `...` stands for any text.
Two kinds of block are not run:

- `sh gpu` needs a GPU, so only the options of its `flipper` commands are checked;
- `sh setup` installs, builds, tests or uses Slurm, which other steps of `.ci/run` do.

It needs scripts/install-tools.sh's settings, and the programs that `cargo test --workspace` builds.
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
BLOCK = re.compile(r"^```([\w ]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CARGO_RUN = re.compile(r"^cargo run .*?(?:--example (\w+)| -- )")
# Findings and open verdicts are answers too.
ANSWERS = (0, 3, 4)


@dataclass(frozen=True)
class Example:
    command: str
    shown: str = "..."


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings}


def dead_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link {link} leads nowhere"


def asking_for_help(command: str) -> Example:
    words = shlex.split(command, comments=True)
    words.insert(words.index("--") if "--" in words else len(words), "--help")
    return Example(shlex.join(words))


def examples(page: Path) -> Iterator[Example]:
    for kind, text in BLOCK.findall(page.read_text()):
        commands = text.splitlines()
        if kind == "console":
            for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = session.partition("\n")
                yield Example(command, shown)
        elif kind == "sh":
            yield from map(Example, commands)
        elif kind == "sh gpu":
            yield from (asking_for_help(c) for c in commands if c.startswith("flipper"))


def furnish(folder: Path) -> None:
    """Gives a folder the files that the examples name."""
    drivers = Path(os.environ["FLIPPER_DRIVERS"]).iterdir()
    checkout = [REPOSITORY / "experiments", REPOSITORY / "crates"]
    for path in [*checkout, *drivers, Path(os.environ["FLIPPER_NVJPEG"])]:
        (folder / path.name).symlink_to(path)
    shutil.copytree(DOCS / "tutorial", folder, dirs_exist_ok=True)


def fill_in_tutorial(file: Path) -> None:
    """Makes the edits that the tutorial asks its reader for."""
    blocks = BLOCK.findall((DOCS / "tutorial.md").read_text())
    launch, compare, *_ = (text for kind, text in blocks if kind == "toml")
    guesses = re.compile(r"^grid = .*?^\]\n", re.MULTILINE | re.DOTALL)
    file.write_text(guesses.sub(launch, file.read_text(), 1) + compare)


def is_shown(shown: str, printed: str) -> bool:
    def trimmed(text: str) -> str:
        return "\n".join(line.rstrip() for line in text.strip("\n").splitlines())

    pieces = re.split(r"\s*\.\.\.\s*", trimmed(shown))
    pattern = ".*".join(map(re.escape, pieces))
    return re.fullmatch(pattern, trimmed(printed), re.DOTALL) is not None


def already_built(found: re.Match[str]) -> str:
    """The program that a `cargo run` would build and start."""
    return found[1] or "flipper "


def faults(flipper: Path, example: Example, folder: Path) -> Iterator[str]:
    command = example.command
    path = f"{flipper.parent}:{flipper.parent / 'examples'}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", CARGO_RUN.sub(already_built, command)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in ANSWERS:
        yield f"`{command}` exits with {done.returncode}: {done.stderr}"
    elif not is_shown(example.shown, done.stdout):
        yield f"`{command}` does not print what is shown, but:\n{done.stdout}"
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
