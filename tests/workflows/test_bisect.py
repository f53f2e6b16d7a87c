"""`bisect`, on stand-ins for builds: a real runtime that sleeps, or has another default."""

import json
import os
import shutil
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto as T
from onnx import numpy_helper

from harness import BUILD, PINNED, SCRIPTED_CLOCK, by, data, fails, library, run
from models.builder import Graph

# Every slowdown here is manyfold, so a wide margin keeps noise from being one.
QUICK = ["--time", 0.1, "--warmup", 1, "--threads", 1, "--margin", "50%"]
# An option that the user sets needs no experiment.
QUICK += ["--opt-level", "all", "--config", "session.intra_op.allow_spinning=1"]
for option in ("disable_prepacking", "force_spinning_stop", "disable_quant_qdq"):
    QUICK += ["--config", f"session.{option}=0"]
NEVER = "no.such.option=1"
DISABLE = "optimization.disable_specified_optimizers"


def build(folder, mode="plain", **settings):
    folder.mkdir(parents=True)
    shutil.copy(BUILD / "tests/libfaulty_ort.so", folder / "libonnxruntime.so")
    for name, value in {"mode": mode, "real": library(PINNED), **settings}.items():
        (folder / f"FAULTY_{name.upper()}").write_text(str(value))
    return folder


def tools(folder, **scripts):
    """An environment whose npm and pip are these scripts, or fail, and whose cache is empty."""
    (folder / "bin").mkdir()
    for name in ("npm", "python3"):
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{scripts.get(name, 'exit 1')}\n")
        (folder / "bin" / name).chmod(0o755)
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}", "ORTSCOPE_CACHE": folder / "cache"}


def bisect(model, *flags, cwd, env=None, clock=SCRIPTED_CLOCK):
    """On the scripted clock a build's sleep is all that counts, and takes no real time."""
    return data("bisect", model, *QUICK, *flags, cwd=cwd, env=clock | (env or {}))


def statuses(result):
    return [(row["label"], row["status"]) for row in result["releases"]]


def test_no_pip_is_taken_from_the_current_folder(mlp, tmp_path):
    env = tools(tmp_path, python3=f'exec {sys.executable} "$@"') | {"PIP_NO_INDEX": 1}
    build(tmp_path / "cache/runtimes/1.19.0")
    build(tmp_path / "cache/runtimes/1.21.0", slow_unless=NEVER)
    (tmp_path / "pip.py").write_text("open('was run', 'w')")
    bisect(mlp, "--good", "1.19.0", "--bad", "1.21.0", cwd=tmp_path, env=env)
    assert not (tmp_path / "was run").exists()


def test_published_releases_are_halved_and_those_that_fail_are_skipped(mlp, tmp_path):
    listed = ["1.12.0", "1.19.0", "1.20.0", "1.21.0", "1.21.5-dev.1", "1.22.0", "1.23.0", "1.24.0"]
    env = tools(tmp_path, npm=f"[ $1 = view ] && echo '{json.dumps(listed, indent=1)}'")
    cache = tmp_path / "cache/runtimes"
    for release in ("1.19.0", "1.20.0"):
        build(cache / release)
    build(cache / "1.22.0", "crash")
    for release in ("1.23.0", "1.24.0"):
        build(cache / release, slow_unless=NEVER)
    (tmp_path / "ortscope-bisect").mkdir()
    result = bisect(mlp, "--good", "1.19.0", "--bad", "1.24.0", cwd=tmp_path, env=env)
    found = result["bisect"]
    assert (found["last_good"], found["first_bad"]) == ("1.20.0", "1.23.0")
    assert found["cause"] is found["workaround"] is None
    assert not any("session." in e["setting"] for e in result["experiments"])
    assert statuses(result) == [
        *[("1.19.0", "good"), ("1.20.0", "good"), ("1.21.0", "skipped")],
        *[("1.22.0", "skipped"), ("1.23.0", "bad"), ("1.24.0", "bad")],
    ]
    assert "cannot fetch" in result["releases"][2]["error"]
    assert "crashed" in result["releases"][3]["error"]
    assert [(v["label"], v["verdict"]) for v in result["variants"]] == [
        ("1.20.0", "baseline"),
        ("1.23.0", "slower"),
    ]
    assert found["report"] == "ortscope-bisect-2/report.md"
    assert not os.listdir(tmp_path / "ortscope-bisect")
    text = (tmp_path / found["report"]).read_text()
    assert "none was found" in text and "1.22.0, which may be the first slow one" in text


def test_offline_and_backwards_with_a_setting_that_the_user_suspects(mlp, tmp_path):
    env = tools(tmp_path)
    build(tmp_path / "cache/runtimes/1.22.0")
    for release in ("1.20.0", "1.21.0"):
        build(tmp_path / "cache/runtimes" / release, slow_unless="my.option=7")
    flags = ["--good", "1.22.0", "--bad", "1.20.0", "--try", "config.my.option=7"]
    result = bisect(mlp, *flags, cwd=tmp_path, env=env)
    assert statuses(result) == [("1.20.0", "bad"), ("1.21.0", "bad"), ("1.22.0", "good")]
    assert result["bisect"]["first_bad"] == "1.21.0"
    assert result["bisect"]["workaround"] == "config.my.option=7"
    assert any("only those in the cache" in note for note in result["notes"])


def test_ends_that_do_not_differ_stop_it(mlp, tmp_path):
    names = ["a", "b", "c", "d"]
    for name in names:
        build(tmp_path / name, "crash" if name == "a" else "plain", slow_unless=NEVER)
    result = bisect(mlp, "--builds", ",".join(names), cwd=tmp_path)
    for key in ("last_good", "first_bad", "op", "cause", "workaround", "report"):
        assert result["bisect"][key] is None
    assert [row["label"] for row in result["releases"]] == ["a", "b", "d"]
    assert sorted(os.listdir(tmp_path)) == names


def test_an_optimizer_that_only_the_bad_build_runs(save, tmp_path):
    g = Graph()
    model = save(g.model(g.op("Add", g.input("x", [8]), g.op("Neg", g.weight(8)))))
    build(tmp_path / "a", default=f"{DISABLE}=ConstantFolding")
    build(tmp_path / "b", slow_unless=f"{DISABLE}=ConstantFolding")
    found = bisect(model, "--builds", "a,b", cwd=tmp_path)["bisect"]
    assert "ConstantFolding changes this model in b" in found["cause"]
    assert found["workaround"] == f"config.{DISABLE}=ConstantFolding"


def test_a_cure_that_changes_the_outputs_is_no_workaround(save, tmp_path):
    g = Graph()
    tiny = g.op("Mul", g.input("x", [64]), g.floats(1e-39))
    model = save(g.model(g.op("Sign", g.op("Abs", g.op("Add", tiny, tiny)))))
    flush = "session.set_denormal_as_zero=1"
    build(tmp_path / "a")
    build(tmp_path / "b", slow_unless=flush)
    result = bisect(model, "--builds", "a,b", "--try", f"config.{flush}", cwd=tmp_path)
    assert result["bisect"]["workaround"] is None
    assert by(result["experiments"], "setting")[f"config.{flush}"]["outputs_match"] is False


def test_the_minimal_model_is_the_node_with_its_real_values(save, tmp_path):
    g = Graph()
    x = g.op("Tanh", g.input("x", ["rows", 16]))
    picked = g.op("Gather", x, g.op("ArgMax", x, axis=0, keepdims=0))
    square = g.weight(256, 256)
    # Equal products, which common-subexpression elimination makes one.
    wide = g.op("Tile", picked, g.ints([4, 16]), out="wide")
    products = [g.op("MatMul", wide, square) for _ in range(64)]
    whole = g.model(g.op("Sum", *products))
    onnx.save(whole, tmp_path / "copy.onnx")
    model = save(whole, save_as_external_data=True, location="weights.data")
    given = np.random.RandomState(0).rand(5, 16).astype(np.float32)
    np.save(tmp_path / "x.npy", given)
    build(tmp_path / "a")
    build(tmp_path / "b", default=f"{DISABLE}=CommonSubexpressionElimination")
    flags = ["--builds", "a,b", "--inputs", "x=x.npy", "--save-repro", "out/bug"]
    found = bisect(model, *flags, cwd=tmp_path, clock={})["bisect"]
    assert found["op"] == "MatMul" and found["workaround"] is None
    assert "CommonSubexpressionElimination does not change this model" in found["cause"]

    minimal = onnx.load(tmp_path / found["minimal_model"])
    onnx.checker.check_model(minimal, full_check=True)
    assert {node.op_type for node in minimal.graph.node} == {"MatMul"}
    [weight] = minimal.graph.initializer
    assert weight == onnx.load(tmp_path / "copy.onnx").graph.initializer[0]
    value = numpy_helper.to_array(onnx.load_tensor(tmp_path / "out/bug/test_data_set_0/input_0.pb"))
    np.testing.assert_allclose(value, np.tile(np.tanh(given)[given.argmax(0)], [4, 16]), atol=1e-5)
    text = (tmp_path / found["report"]).read_text()
    assert ("ortscope bisect minimal.onnx" in text) == found["reproduces"]
    fails("bisect", model, *flags, cwd=tmp_path, saying=["already holds"])


def test_indices_stay_valid_in_the_minimal_model(save, tmp_path):
    g = Graph()
    x = g.input("x", [3, 512])
    indices = g.op("Tile", g.op("ArgMax", x, axis=0, keepdims=0), g.ints([32]))
    table = g.op("Slice", x, g.ints([0]), g.ints([512]), g.ints([1]))
    model = save(g.model((g.op("Gather", table, indices), T.FLOAT)))
    build(tmp_path / "a")
    build(tmp_path / "b", slow_unless=NEVER)
    # A run is long and uneven, so the race gets as many rounds as its verdict needs.
    found = bisect(model, "--builds", "a,b", "--time", 600, cwd=tmp_path, clock={})["bisect"]
    path = tmp_path / found["minimal_model"]
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Gather"]
    session = onnxruntime.InferenceSession(path)
    [port] = session.get_inputs()
    [rows] = session.run(None, {port.name: np.indices(port.shape, np.float32)[0]})
    assert rows.shape == (32 * 512, 512) and set(rows[:, 0]) == {0, 1, 2}


def test_wrong_requests(mlp, tmp_path):
    ends = ["--good", "1.24.3", "--bad", PINNED]
    for flags in ([], ["--good", PINNED], ["--good", PINNED, "--bad", PINNED], ["--builds", "a,"]):
        fails("bisect", mlp, *flags, status=2, saying=["two different builds"])
    fails("bisect", mlp, *ends, "--try", "colour=red", status=2, saying=["colour"])
    fails("bisect", mlp, *ends, "--try", "dim.batch=2", status=2, saying=["keeps"])
    fails("bisect", mlp, *ends, "--save-repro", mlp / "below", saying=[mlp])
    fails("bisect", tmp_path / "none.onnx", *ends, saying=["none.onnx"])
    fails("bisect", mlp, "--good", tmp_path / "gone", "--bad", PINNED, saying=["--good", "gone"])
    fails("bisect", mlp, "--builds", "x,y", cwd=tmp_path, saying=["fewer than two", "x"])
    assert "--ort" not in run("bisect", "--help").out
