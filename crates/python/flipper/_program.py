"""Running the `flipper` program."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from importlib.metadata import files
from pathlib import Path
from typing import Any


class Error(Exception):
    """A command could not do its job. A finding, such as a missed expectation, is no error."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def path() -> Path:
    """The program of this same installation."""
    installed = files("sass-flipper") or []
    recorded = [
        Path(str(file.locate())) for file in installed if file.name == "flipper"
    ]
    # `pip install --target` moves it without saying so.
    for candidate in [Path(__file__).parent.parent / "bin/flipper", *recorded]:
        if candidate.is_file():
            return candidate.resolve()
    raise Error("the flipper program is missing; install the wheel again")


def flags(options: Mapping[str, object]) -> list[str]:
    """`--name=value` for each option: none for `None` and `False`, and one for each of a list."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, (list, tuple)):
            words += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def call(words: Iterable[str], text: str = "") -> tuple[Any, Error | None]:
    """What the program prints under `--json`, and any error that it then ends with.

    `text` is its standard input. Its warnings go to `sys.stderr`, where a notebook shows them.
    """
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(text.encode())
        given.seek(0)
        line = [str(path()), "--json", *words]
        with subprocess.Popen(
            line, stdin=given, stdout=printed, stderr=subprocess.PIPE
        ) as child:
            try:
                _relay(child.stderr or [])
                code = child.wait()
            except BaseException:
                # It then ends its worker, and leaves a bundle that can be resumed.
                child.terminate()
                child.communicate()
                raise
        printed.seek(0)
        try:
            answer = json.load(printed)
        except ValueError:
            how = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
            raise Error(f"flipper {how}, and printed no JSON", code) from None
    failure = answer.pop("error", None) if isinstance(answer, dict) else None
    return answer, Error(failure["message"], failure["exit"]) if failure else None


def _relay(lines: Iterable[bytes]) -> None:
    """Passes on all but a last error, which is raised instead."""
    is_error = False
    for line in lines:
        is_error = is_error or line.startswith(b"error: ")
        if not is_error:
            sys.stderr.write(line.decode(errors="replace"))
