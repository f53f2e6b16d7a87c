"""No command writes a file that it reads, and an existing output keeps its mode and its links."""

import json
import os
import shutil
import stat
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from captures import NEW, numbered_model
from harness import BUILD, PINNED, fails, library, run
from models import language_models, small_models

# A command that measured before it noticed the clash would never end.
ENDLESS = ["--ort", PINNED, "--threads", 1, "--runs", 10**9]
QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 2, "--warmup", 0]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def refuses(tmp_path):
    def check(*args):
        before = contents(tmp_path)
        fails(*args, status=2, saying=["overwritten"])
        assert contents(tmp_path) == before

    return check


@pytest.fixture
def model(save):
    return save(small_models.mlp(), save_as_external_data=True, location="weights.bin")


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("victim", ["model.onnx", "weights.bin", "in.npz", "ops.so", "ort.so"])
def test_inputs_are_known_under_any_name(victim, link, model, refuses):
    name = onnx.load(model).graph.input[0].name
    np.savez("in.npz", **{name: np.zeros((1, 64), np.float32)})
    shutil.copy(BUILD / "lib/ortscope/libortscope_ops.so", "ops.so")
    shutil.copy(BUILD / "tests/libfaulty_ort.so", "ort.so")
    link(victim, "output")
    flags = [*ENDLESS, "--inputs", "in.npz", "--custom-ops", "./ops.so"]
    flags += ["--ort", "./ort.so"] * (victim == "ort.so")
    refuses("profile", model, *flags, "--save-trace", "output")
    refuses("profile", model, *flags, "-o", "output")
    refuses("optimize", model, "output", *flags)


@pytest.mark.parametrize("command", ["tune", "compare", "bisect"])
def test_other_commands_that_measure(command, model, refuses):
    flags = {
        "tune": ["--ort", PINNED, "--time", 9999],
        "compare": [model, *ENDLESS],
        "bisect": ["--good", "1.24.3", "--bad", PINNED, *ENDLESS[2:]],
    }
    refuses(command, model, *flags[command], "-o", "weights.bin", "--format", "json")


def test_commands_that_read_a_trace(model, nested_trace, refuses):
    output = ["-o", "weights.bin", "--format", "json"]
    refuses("report", nested_trace, "--model", model, *output)
    shutil.copy(nested_trace, "trace.json")
    refuses("export", "trace.json", "--to", "csv", "-o", "./trace.json")


def test_external_data_of_a_function(tmp_path, save, refuses):
    constant = numpy_helper.from_array(np.ones(1024, np.float32))
    (tmp_path / "function.bin").write_bytes(constant.raw_data)
    onnx.external_data_helper.set_external_data(constant, "function.bin")
    constant.ClearField("raw_data")
    body = [
        helper.make_node("Constant", [], ["c"], value=constant),
        helper.make_node("Add", ["a", "c"], ["b"]),
    ]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    function = helper.make_function("local", "Shift", ["a"], ["b"], body, opsets)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1024]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Shift", "x", "y", domain="local")], "g", [x], [y])
    path = save(helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=8))
    refuses("profile", path, *ENDLESS, "--save-trace", "function.bin")


def test_the_configuration_beside_a_decoder(tmp_path, save, refuses):
    path = save(small_models.decoder(layers=1))
    (tmp_path / "config.json").write_text('{"vocab_size": 50}')
    refuses("generate", path, *ENDLESS, "-o", "config.json")


def test_the_files_of_a_genai_folder(tmp_path, refuses):
    folder = language_models.genai_folder(tmp_path)
    flags = ["--genai", sys.prefix]
    for name in ("genai_config.json", "tokenizer.json", "model.onnx"):
        refuses("generate", folder, *ENDLESS, *flags, "--save-trace", name)
    (tmp_path / "report.json").write_text("an earlier report")
    run("generate", folder, *QUICK, *flags, "--prompt-tokens", 4, "-o", "report.json")


def test_the_model_of_a_recorded_program(tmp_path):
    before = numbered_model(tmp_path / "m.onnx").read_bytes()
    script = f"{BUILD / 'tests/plain_app'} {library(NEW)} m.onnx 2 ''"
    done = run("record", "--save-trace", "m.onnx", "sh", "-c", script, status=2)
    assert "overwritten" in done.err
    assert (tmp_path / "m.onnx").read_bytes() == before


def test_two_outputs_cannot_be_one_file(model, refuses):
    os.symlink("out.json", "link.json")
    refuses("profile", model, *ENDLESS, "-o", "out.json", "--save-trace", "link.json")


@pytest.mark.parametrize("exists", [True, False], ids=["existing", "dangling"])
def test_modes_and_links_survive(exists, model, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    targets = [tmp_path / "elsewhere" / name for name in ("report.json", "trace.json")]
    for target in targets:
        os.symlink(f"elsewhere/{target.name}", target.name)
        if exists:
            target.touch(0o600)
    run("profile", model, *QUICK, "-o", "report.json", "--save-trace", "trace.json")
    for target in targets:
        assert os.path.islink(target.name) and json.loads(target.read_text())
        assert not exists or stat.S_IMODE(target.stat().st_mode) == 0o600


def test_an_optimized_model_keeps_its_mode_and_its_link(save, tmp_path):
    target = tmp_path / "private.onnx"
    target.touch(0o600)
    os.symlink(target.name, "out.onnx")
    for _ in range(2):
        run("optimize", save(small_models.mlp()), "out.onnx", *QUICK, "--keep-all")
        assert os.path.islink("out.onnx") and stat.S_IMODE(target.stat().st_mode) == 0o600
        assert onnx.load(target).graph.node


def test_a_loop_of_links_is_left_alone(nested_trace):
    os.symlink("loop.json", "loop.json")
    fails("report", nested_trace, "-o", "loop.json", saying=["cannot write"])
    assert os.path.islink("loop.json")
