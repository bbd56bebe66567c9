"""Writing a dict as an experiment file. The program checks it, as it does any other."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w


def as_toml(experiment: Mapping[str, Any], folder: Path) -> str:
    """The file's text. Buffers that are given as arrays are saved in `folder`."""
    return tomli_w.dumps(_Writer(folder).table({"name": "experiment", **experiment}))


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.saved = 0

    def table(self, table: Mapping[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in table.items() if value is not None}
        if "data" in given and "name" in given:
            if "file" in given:
                raise ValueError(f"`{given['name']}` has both `data` and `file`")
            given["file"] = np.asarray(given.pop("data"))
        written = {key: self.entry(key, value) for key, value in given.items()}
        for key in ["file", "fill", "value"]:
            dtype = getattr(given.get(key), "dtype", None)
            if isinstance(dtype, np.dtype) and dtype.kind in "uif":
                written.setdefault("type", f"{dtype.kind}{8 * dtype.itemsize}")
        return written

    def entry(self, key: str, value: object) -> object:
        if key == "sweep":
            return self.sweep(value)
        if key == "file" and isinstance(value, np.ndarray):
            return self.save(value)
        return self.plain(value)

    def sweep(self, values: object) -> object:
        """An array among the values of a key stands for a file."""
        if isinstance(values, Mapping):
            return {key: self.sweep(inner) for key, inner in values.items()}
        if isinstance(values, (list, tuple)):
            return [self.entry("file", value) for value in values]
        return self.plain(values)

    def plain(self, value: object) -> object:
        if isinstance(value, Mapping):
            return self.table(value)
        if isinstance(value, (np.ndarray, np.generic)):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, (bytes, bytearray)):
            return value.hex()
        if isinstance(value, Sequence) and not isinstance(value, str):
            return [self.plain(item) for item in value]
        return value

    def save(self, array: np.ndarray[Any, Any]) -> str:
        path = self.folder / f"array-{self.saved}.npy"
        self.saved += 1
        np.save(path, array, allow_pickle=False)
        return str(path)
