"""The commands, as functions."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Union

from . import _program
from ._result import Result

StrPath = Union[str, "os.PathLike[str]"]


def run(
    experiment: StrPath | Sequence[StrPath] | Mapping[str, Any],
    out: StrPath | None = None,
    *,
    backend: Literal["auto", "gpu", "model"] = "auto",
    arch: str | None = None,
    device: int | str | None = None,
    seed: int | None = None,
    meaning: str | None = None,
    model_budget: int | None = None,
    read_back: Literal["auto", "locator", "reporter"] | None = None,
    allow_unsafe: bool = False,
    resume: bool = False,
    shard: str | None = None,
    screen: bool = False,
    time: Sequence[int | str] = (),
    keep_data: bool = False,
) -> Result:
    """Runs a file, a capture, `builtin:NAME`, a list of those, or a dict with a file's keys.

    The bundle goes to `out`, a new or empty folder. The options are the flags of `flipper run`.
    """
    options = {
        "out": out and os.fspath(out),
        "backend": backend,
        "arch": arch,
        "device": device,
        "seed": seed,
        "meaning": meaning,
        "model_budget": model_budget,
        "read_back": read_back,
        "allow_unsafe": allow_unsafe,
        "resume": resume,
        "shard": shard,
        "screen": screen,
        "time": time,
        "keep_data": keep_data,
    }
    words = ["run", *_program.flags(options), "--"]
    if isinstance(experiment, Mapping):
        from ._experiment import as_toml

        with tempfile.TemporaryDirectory(prefix="flipper-") as folder:
            return _result(
                *_program.call([*words, "-"], as_toml(experiment, Path(folder)))
            )
    files = [experiment] if isinstance(experiment, (str, os.PathLike)) else experiment
    return _result(*_program.call([*words, *map(_word, files)]))


def load(bundle: StrPath) -> Result:
    """Checks any folder that flipper wrote and renews its report, as `flipper report` does."""
    return _result(*_program.call(["report", "--", _word(bundle)]), bundle)


def command(name: str, *arguments: object, **options: object) -> Any:
    """The JSON of any command, as in `command("replicate", out="study")`."""
    words = [name, *_program.flags(options), "--", *map(_word, arguments)]
    answer, error = _program.call(words)
    if error:
        raise error
    return answer


def _word(argument: object) -> str:
    if isinstance(argument, (bytes, os.PathLike)):
        return os.fsdecode(argument)
    return str(argument)


def _result(
    answer: dict[str, Any], error: _program.Error | None, folder: StrPath | None = None
) -> Result:
    if error and not answer:
        raise error
    if error:
        # A bundle that cannot be written to still gives its verdicts.
        warnings.warn(str(error), stacklevel=3)
    return Result(answer, folder)
