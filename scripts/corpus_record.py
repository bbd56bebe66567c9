"""Records what the corpus's sm_90 cubins write on a Hopper GPU.

It calls the CUDA driver directly, so that the recordings owe nothing to flipper's own code.
"""

import argparse
import ctypes
import hashlib
import json
import subprocess
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

CORPUS = Path(__file__).resolve().parents[1] / "crates/flipper-model/tests/corpus"
TARGET = "sm_90"
GUARD = b"\xa5" * 4096
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76

Json = dict[str, Any]


class UnfitKernel(Exception):
    """A kernel broke a rule of the corpus."""


class Gpu:
    """The first GPU, and one allocation on it: `in` and `out`, each between guards."""

    def __init__(self, in_bytes: int, out_bytes: int) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.device = c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.device), 0)
        context = c_void_p()
        self.call("cuDevicePrimaryCtxRetain", byref(context), self.device)
        self.call("cuCtxSetCurrent", context)
        out_start = 2 * len(GUARD) + in_bytes
        self.out = slice(out_start, out_start + out_bytes)
        self.memory = c_uint64()
        self.call(
            "cuMemAlloc_v2", byref(self.memory), c_size_t(self.out.stop + len(GUARD))
        )

    def call(self, function: str, *arguments: object) -> None:
        status = getattr(self.driver, function)(*arguments)
        if status != 0:
            raise OSError(f"{function} failed with CUDA error {status}")

    def name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self.device)
        return name.value.decode()

    def target(self) -> str:
        major, minor = c_int(), c_int()
        self.call("cuDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, self.device)
        self.call("cuDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, self.device)
        return f"sm_{major.value}{minor.value}"

    def load(self, cubin: bytes) -> c_void_p:
        module = c_void_p()
        self.call("cuModuleLoadData", byref(module), c_char_p(cubin))
        return module

    def launch(
        self, module: c_void_p, kernel: Json, scalars: Json, words: bytes
    ) -> bytes:
        """Runs `kernel` once on fresh buffers, and returns `out`."""
        function = c_void_p()
        self.call(
            "cuModuleGetFunction", byref(function), module, kernel["name"].encode()
        )
        head = GUARD + words + GUARD
        before = head + bytes(self.out.stop - self.out.start) + GUARD
        self.call("cuMemcpyHtoD_v2", self.memory, before, c_size_t(len(before)))

        values = (
            c_uint64(self.memory.value + len(GUARD)),
            c_uint64(self.memory.value + self.out.start),
            c_uint32(scalars["n"]),
            c_uint32(scalars["key"]),
            # Triton adds two pointers to scratch memory, which these kernels do not use.
            c_uint64(0),
            c_uint64(0),
        )
        arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = [*kernel["grid"], *kernel["block"], kernel["shared_bytes"]]
        self.call("cuLaunchKernel", function, *shape, None, arguments, None)
        self.call("cuCtxSynchronize")

        buffer = ctypes.create_string_buffer(len(before))
        self.call("cuMemcpyDtoH_v2", buffer, self.memory, c_size_t(len(before)))
        after = buffer.raw
        if not (after.startswith(head) and after.endswith(GUARD)):
            raise UnfitKernel("it wrote outside `out`")
        return after[self.out]


def steady_output(outputs: set[bytes]) -> bytes:
    if len(outputs) > 1:
        raise UnfitKernel(f"it gave {len(outputs)} different outputs")
    (output,) = outputs
    if not any(output):
        raise UnfitKernel("it wrote only zeros")
    return output


def record(
    gpu: Gpu, cubin: bytes, kernels: list[Json], inputs: list[Json], launches: int
) -> bytes:
    """One module's recording. Raises `UnfitKernel` with every kernel that broke a rule."""
    module = gpu.load(cubin)
    recording, unfit = b"", []
    for kernel in kernels:
        for scalars in inputs:
            where = f"{kernel['name']} on {scalars['name']}"
            words = (CORPUS / f"inputs/{scalars['name']}.bin").read_bytes()
            try:
                outputs = {
                    gpu.launch(module, kernel, scalars, words) for _ in range(launches)
                }
                recording += steady_output(outputs)
            except UnfitKernel as error:
                unfit.append(f"{where}: {error}")
            except OSError as error:
                raise OSError(f"{where}: {error}") from error
    if unfit:
        raise UnfitKernel("\n".join(unfit))
    return recording


def driver_release() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).split()[0]


def record_corpus(out: Path, launches: int) -> list[str]:
    """Records every module that it can, and returns the reasons for leaving out the rest."""
    manifest = json.loads((CORPUS / "manifest.json").read_text())
    gpu = Gpu(4 * manifest["in_words"], 4 * manifest["out_words"])
    if gpu.target() != TARGET:
        raise OSError(
            f"the recordings need an {TARGET} GPU, and this is {gpu.target()}"
        )
    hardware: Json = {
        "gpu": gpu.name(),
        "target": TARGET,
        "driver": driver_release(),
        "launches": launches,
        "sha256": {},
    }
    out.mkdir(parents=True, exist_ok=True)
    refusals = []
    triton = json.loads((CORPUS / "triton.json").read_text())
    for module in manifest["modules"] + triton:
        name = module["name"]
        cubin = (CORPUS / f"cubins/{name}.{TARGET}.cubin").read_bytes()
        try:
            recording = record(
                gpu, cubin, module["kernels"], manifest["inputs"], launches
            )
        except UnfitKernel as error:
            refusals.append(f"{name} was not recorded:\n{error}")
            continue
        (out / f"{name}.bin").write_bytes(recording)
        hardware["sha256"][name] = hashlib.sha256(cubin).hexdigest()
        (out / "hardware.json").write_text(json.dumps(hardware, indent=2) + "\n")
        print(f"{name}: {len(module['kernels'])} kernels")
    return refusals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=CORPUS / "recordings", help="where to write"
    )
    parser.add_argument(
        "--launches", type=int, default=20, help="for each kernel and input set"
    )
    options = parser.parse_args()
    if options.launches < 2:
        parser.error("it takes at least 2 launches to see that a kernel does not vary")
    try:
        refusals = record_corpus(options.out, options.launches)
    except OSError as error:
        sys.exit(str(error))
    if refusals:
        sys.exit("\n".join(refusals))


if __name__ == "__main__":
    main()
