"""Marking the part of a program that `flipper capture` is to record."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def capture() -> Iterator[None]:
    """Has `flipper capture` record the launches in this block, and none outside such blocks.

    In a program that is run in any other way it does nothing.
    """
    _mark(is_start=True)
    try:
        yield
    finally:
        _mark(is_start=False)


def _mark(is_start: bool) -> None:
    if "FLIPPER_CAPTURE" in os.environ:
        tracer = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
        tracer.flipper_mark(ctypes.c_bool(is_start))
