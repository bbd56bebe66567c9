"""These tests run against the installed wheel, each from an empty folder."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[3]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def repository():
    return REPOSITORY


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts the imitation driver of flipper's own tests in the real one's place."""
    library = os.environ.get("FLIPPER_STANDIN_LIBRARY")
    if not library:
        pytest.skip("needs FLIPPER_STANDIN_LIBRARY, the path of libflipper_standin.so")
    (tmp_path / "driver").mkdir()
    for name in ["libcuda.so", "libcuda.so.1"]:
        (tmp_path / "driver" / name).symlink_to(library)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))


@pytest.fixture
def experiment():
    """The reference kernel, by a relative path, with a longer stall in a loop."""
    shutil.copy(REPOSITORY / "experiments/reference/sm_90.cubin", ".")
    arguments = [
        {"name": "out", "type": "u32", "len": 32, "observe": "output"},
        {"name": "in", "data": np.arange(32, dtype=np.uint32)},
        {"name": "mask", "type": "u32", "len": 64, "fill": "zero", "observe": "mask"},
        {"name": "cycles", "type": "u64", "len": 32, "observe": "cycles"},
        {"name": "n", "value": np.uint32(20)},
    ]
    return {
        "kernel": {
            "cubin": Path("sm_90.cubin"),
            "name": "two_way",
            "grid": (1, 1),
            "block": np.int64(32),
            "args": arguments,
        },
        "measure": {"margin": {"cycles": 5}, "seed": None},
        "mutation": [{"name": "stall", "select": {"at": [0x360]}, "add": {"stall": 1}}],
    }
