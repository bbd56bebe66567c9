import sys
from pathlib import Path

import flipper

PROGRAM = """
import ctypes as c, sys
import flipper

cuda = c.CDLL("libcuda.so.1")
context, module, memory = (c.c_uint64() for _ in range(3))

def launch(name):
    kernel, most = c.c_uint64(), c.c_uint32(7)
    assert not cuda.cuModuleGetFunction(c.byref(kernel), module, name)
    arguments = (c.c_void_p * 2)(c.addressof(memory), c.addressof(most))
    assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, arguments, None)

with flipper.capture():
    assert not cuda.cuInit(0)
    assert not cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0)
    assert not cuda.cuCtxSetCurrent(context)
    assert not cuda.cuModuleLoadData(c.byref(module), open(sys.argv[1], "rb").read())
    assert not cuda.cuMemAlloc_v2(c.byref(memory), c.c_size_t(256))
    launch(b"count")
launch(b"clamp")
"""


def test_only_the_marked_block_is_captured(stand_in, repository, monkeypatch):
    Path("driver/libcupti.so.13").symlink_to("libcuda.so")
    monkeypatch.setenv("FLIPPER_STANDIN", '{"reaches_all": true}')
    cubin = repository / "crates/flipper/tests/fixtures/capture/sm_90.cubin"
    found = flipper.command("capture", sys.executable, "-c", PROGRAM, cubin, out="it")
    assert [(it["name"], it["replay"]) for it in found["kernels"]] == [
        ("count", "exact")
    ]
    result = flipper.run("it", out="run", keep_data=True)
    assert result.experiments[0]["recorded"]["keeps_data"]
    assert (result.bundle / "baseline").is_dir()


def test_a_mark_does_nothing_outside_a_capture():
    with flipper.capture() as nothing:
        assert nothing is None
