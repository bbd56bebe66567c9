import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import flipper


def argument_hashes(result, name):
    plan = json.loads((result.bundle / "plan.json").read_text())
    cases = [it["arguments"] for it in plan["experiments"]]
    return [it["sha256"] for case in cases for it in case if it["name"] == name]


def sha256(array):
    return hashlib.sha256(array.astype("<u4").tobytes()).hexdigest()


def test_the_main_job_gives_what_the_command_line_gives(capsys):
    result = flipper.run("builtin:barrier-class", out="python", backend="model")
    line = "-m flipper run builtin:barrier-class --backend model --out line --json"
    printed = subprocess.run(
        [sys.executable, *line.split()], capture_output=True, check=True
    )
    assert [dict(it) for it in result.mutants] == json.loads(printed.stdout)["mutants"]
    assert (result.backend, result.exit_code) == ("model", 0)
    assert result.bundle == Path.cwd() / "python"
    [control] = [it for it in result.mutants if it.mutation == "control: last join off"]
    assert (control.verdict, control.met) == ("predicted-effect", None)
    assert "No GPU ran this" in capsys.readouterr().err
    assert flipper.load("line").json["mutants"] == result.json["mutants"]


@pytest.mark.parametrize("key", ["data", "file", "fill"])
def test_an_array_reaches_the_kernel_as_it_is(experiment, key):
    values = np.arange(64, dtype=">u4")[::-2]
    experiment["kernel"]["args"][1] = {"name": "in", key: values}
    result = flipper.run(experiment, "b", backend="model")
    assert argument_hashes(result, "in") == [sha256(values)]
    assert experiment["kernel"]["args"][1] == {"name": "in", key: values}


def test_arrays_and_numbers_can_be_swept(experiment):
    inputs = [
        np.zeros((4, 8), np.uint32),
        np.arange(32, dtype=np.uint32).reshape(8, 4).T,
    ]
    experiment["sweep"] = {"in": inputs, "n": np.array([2, 3])}
    result = flipper.run(experiment, "b", backend="model")
    assert argument_hashes(result, "in")[::2] == [sha256(it) for it in inputs]
    assert [it["case"]["n"] for it in result.experiments] == [2, 3, 2, 3]


def test_a_dict_leaves_nothing_but_its_bundle(experiment, monkeypatch):
    os.mkdir("scratch")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("scratch"))
    result = flipper.run(experiment, backend="model")
    assert result.bundle.parent.name == "flipper-runs"
    assert sorted(os.listdir()) == ["flipper-runs", "scratch", "sm_90.cubin"]
    assert os.listdir("scratch") == []


def test_the_programs_own_complaints_are_raised(experiment, capsys):
    experiment["kernel"]["args"][1]["type"] = "f32"
    with pytest.raises(flipper.Error, match="f32"):
        flipper.run(experiment, "b", backend="model")
    experiment["mutations"] = experiment.pop("mutation")
    with pytest.raises(flipper.Error, match="did you mean `mutation`") as caught:
        flipper.run(experiment, "b", backend="model")
    assert caught.value.exit_code == 2
    with pytest.raises(flipper.Error, match="--version.toml"):
        flipper.run("--version.toml")
    assert capsys.readouterr().err == ""
    assert not os.path.exists("b")


def test_a_bundle_is_never_overwritten_or_trusted_blindly(experiment):
    bundle = flipper.run(experiment, "-b $x", backend="model").bundle
    with pytest.raises(flipper.Error, match="not empty"):
        flipper.run(experiment, "-b $x", backend="model")
    verdicts = bundle / "verdicts.json"
    verdicts.write_text(verdicts.read_text().replace("unmodelled", "no-effect"))
    with pytest.raises(flipper.Error, match="damaged"):
        flipper.load("-b $x")


def test_a_missed_expectation_is_a_result(experiment, stand_in):
    experiment["mutation"][0]["expect"] = "no-effect"
    result = flipper.run(experiment, "b", backend="gpu")
    [mutant] = result.mutants
    assert (result.exit_code, mutant.verdict, mutant.met) == (3, "effect", False)


def test_any_command_gives_its_json(experiment):
    assert flipper.command("schema")["type"] == "object"
    plan = flipper.command("run", "builtin:class-joins", dry_run=True, arch="sm_100")
    assert plan["experiments"][0]["target"] == "sm_100"
    with pytest.raises(flipper.Error, match="--colour"):
        flipper.command("scan", "sm_90.cubin", colour=True)
