#!/usr/bin/env python3
"""Compiles a CUDA source with NVRTC 12.9.86, as CUDA 13 has no compiler for Pascal.

Usage: nvrtc_cubin.py SOURCE CUBIN [OPTION...]
"""

import ctypes
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

WHEEL, RELEASE = "nvidia-cuda-nvrtc-cu12", "12.9.86"


def library() -> ctypes.CDLL:
    try:
        wheel = distribution(WHEEL)
    except PackageNotFoundError:
        wheel = None
    if wheel is None or wheel.version != RELEASE:
        sys.exit(f"this needs: pip install {WHEEL}=={RELEASE}")
    return ctypes.CDLL(str(wheel.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))


def main(source: Path, cubin: Path, options: list[str]) -> None:
    nvrtc, program = library(), ctypes.c_void_p()

    def result(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        contents = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, contents)
        return contents.raw

    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None
    )
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    if nvrtc.nvrtcCompileProgram(program, len(options), words) != 0:
        sys.exit(result("ProgramLog").rstrip(b"\0").decode())
    cubin.write_bytes(result("CUBIN"))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
