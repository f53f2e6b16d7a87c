"""`optimize` keeps a model's results on inputs that it never sampled."""

import shutil
import subprocess

import numpy as np
import pytest

from harness import BINARY, PINNED, environment
from models.traps import TRAPS
from rewriting import assert_same_outputs, optimize, outputs


@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_keeps_its_results(name, tmp_path):
    trap = TRAPS[name]
    path = trap.write(tmp_path / "in")
    out = optimize(path, *trap.flags)["out"]
    assert_same_outputs(out, path, trap.revealing_inputs)


def test_every_label_is_kept(tmp_path):
    trap = TRAPS["quantized_labels"]
    path = trap.write(tmp_path / "in")
    labels = [outputs(model, trap.revealing_inputs) for model in (optimize(path)["out"], path)]
    np.testing.assert_array_equal(*labels)


def test_external_data_in_a_function_moves_to_another_folder(tmp_path):
    trap = TRAPS["function_data"]
    path, original = trap.write(tmp_path / "in"), trap.write(tmp_path / "original")
    (tmp_path / "out").mkdir()
    out = optimize(path, out=tmp_path / "out/fast.onnx")["out"]
    shutil.rmtree(path.parent)
    assert_same_outputs(out, original, trap.revealing_inputs)


def test_two_models_whose_data_has_one_name_go_to_one_folder_at_once(tmp_path):
    """Each gets its own weights, or one is refused."""
    paths = {name: TRAPS[name].write(tmp_path / name) for name in ("same_data_a", "same_data_b")}
    flags = ["--ort", PINNED, "--threads", "1", "--warmup", "1", "--runs", "1", "--keep-all"]
    commands = {
        name: subprocess.Popen(
            [BINARY, "optimize", path, tmp_path / f"{name}.onnx", *flags],
            stdout=subprocess.DEVNULL,
            env=environment(),
        )
        for name, path in paths.items()
    }
    statuses = {name: command.wait() for name, command in commands.items()}
    assert sorted(statuses.values()) in ([0, 0], [0, 3])
    for name, status in statuses.items():
        out = tmp_path / f"{name}.onnx"
        if status == 0:
            assert_same_outputs(out, paths[name], TRAPS[name].revealing_inputs)
        else:
            assert not out.exists()
