"""The driver of `optimize`, and the rewrites that need no kernel."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper

from harness import BINARY, PINNED, SCRIPTED_CLOCK, by, environment, fails, run
from models import language_models
from models import slow_models as slow
from models.builder import Graph
from rewriting import assert_close, ops, optimize, outputs

RNG = np.random.default_rng(0)
# This leaves the nodes that the rewrite prelu makes as they are.
UNFUSED = ["--skip", "fused-elementwise"]


def feeds_of(model, **sizes):
    weights = {weight.name for weight in model.graph.initializer}
    return {
        port.name: RNG.standard_normal(
            [d.dim_value or sizes[d.dim_param] for d in kind.shape.dim]
        ).astype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
        for port in model.graph.input
        if port.name not in weights and (kind := port.type.tensor_type)
    }


@pytest.mark.parametrize(
    ("make", "name", "lossy", "tolerance"),
    [
        (slow.initializers_as_inputs, "listed-weights", False, 1e-5),
        (slow.dequantized_weights, "constant-work", False, 1e-5),
        (slow.prelu, "prelu", False, 0),
        (slow.fp16_on_cpu, "fp16-to-fp32", True, 2e-3),
        (slow.nbits_accuracy_level, "accuracy-level", True, 0.05),
    ],
)
def test_each_cure(make, name, lossy, tolerance, save):
    model = make(False)
    path = save(model)
    if lossy:
        refused = optimize(path, "--only", name)["rewrites"][name]
        assert refused["matches"] and not refused["kept"] and "--allow" in refused["reason"]
    result = optimize(path, "--allow", name, "--only", name)
    assert result["rewrites"][name]["kept"] and result["result"]["ops_library"] is None
    assert result["result"]["max_relative_error"] <= tolerance
    assert (result["result"]["max_abs_error"] > 0) >= (name == "fp16-to-fp32")
    feeds = feeds_of(model)
    assert_close(outputs(result["out"], feeds), outputs(path, feeds), tolerance)
    old = {node.name for node in model.graph.node}
    assert all(n.name in old or name in n.name for n in onnx.load(result["out"]).graph.node)
    again = optimize(
        result["out"], "--allow", name, "--only", name, out=path.with_name("again.onnx")
    )
    assert name == "fp16-to-fp32" or not again["rewrites"][name]["matches"]


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("kind", [np.int8, np.uint8])
def test_weights_dequantized_by_channel(axis, kind, save):
    g = Graph()
    count = (6, 5)[axis]
    grid = g.floats(RNG.uniform(0.1, 1, count)), g.const(RNG.integers(0, 9, count), kind)
    weight = g.op("DequantizeLinear", g.const(RNG.integers(0, 127, (6, 5)), kind), *grid, axis=axis)
    model = g.model(g.op("Add", g.input("x", [6, 5]), weight))
    path, feeds = save(model), feeds_of(model)
    out = optimize(path)["out"]
    assert "DequantizeLinear" not in ops(out)
    assert_close(outputs(out, feeds), outputs(path, feeds), 0)


def test_only_what_helps_is_kept(save):
    path = save(slow.dequantized_weights(False))
    result = optimize(path, keep_all=False)
    gain = result["result"]
    assert result["rewrites"]["constant-work"]["kept"] and 1 < gain["speedup_low"] < gain["speedup"]
    assert gain["speedup"] == pytest.approx(1 / result["variants"][1]["ratio"], rel=1e-5)

    result = optimize(save(slow.prelu(False)), "--runs", 10, *UNFUSED, ort="1.24.3", keep_all=False)
    assert result["rewrites"]["prelu"]["matches"] == 1 and not result["rewrites"]["prelu"]["kept"]
    assert result["out"].read_bytes() == path.read_bytes() and result["result"]["speedup"] == 1
    text = run("optimize", path, result["out"], *UNFUSED, "--skip", "prelu,constant-work").out
    assert "Nothing to gain" in text and "Timed" not in text
    assert "no rewrite that was tried matches" in text and "ortscope tune" in text
    assert "a run spends" in text and "in PRelu" in text and "ortscope profile" in text


def test_a_race_without_a_verdict_is_not_called_nothing_to_gain(save, tmp_path):
    path = save(slow.dequantized_weights(False))
    flags = ["--ort", PINNED, "--threads", 1, "--only", "constant-work", "--runs", 1]
    text = run("optimize", path, tmp_path / "out.onnx", *flags, env=SCRIPTED_CLOCK).out
    assert text.startswith("Cannot tell whether the rewrites help")
    assert "with a longer --time" in " ".join(text.split())


@pytest.mark.parametrize("name", [None, ""])
def test_a_rewrite_that_loses_is_taken_out_of_its_bundle(name, save):
    """PRelu is fast in this release, so spelling it out takes several times as long."""
    g = Graph()
    weight, scale = slow.to_int8(g.random(256, 256, 3, 3, fan_in=288))
    weight = g.op("DequantizeLinear", g.const(weight), g.const(scale), name=name)
    y = g.op("Conv", g.input("x", [1, 256, 3, 3]), weight)
    z = g.op("PRelu", g.input("z", [256, 1024]), g.floats([0.1]), name=name)
    result = optimize(save(g.model(y, z)), "--runs", 100, *UNFUSED, ort="1.24.3", keep_all=False)
    loser, winner = (result["rewrites"][key] for key in ("prelu", "constant-work"))
    assert not loser["kept"] and "in a profile" in loser["reason"] and loser["speedup"] is None
    assert loser["estimated_speedup"] < 1 < winner["estimated_speedup"]
    assert winner["kept"] and winner["speedup"] == result["result"]["speedup"] > 1
    assert "PRelu" in ops(result["out"]) and "DequantizeLinear" not in ops(result["out"])


def test_a_bundle_is_raced_once_and_an_allowed_rewrite_by_itself(save, tmp_path):
    """The last two nodes cost next to nothing, with or without their rewrites."""
    g = Graph()
    weight, scale = slow.to_int8(g.random(256, 256, 3, 3, fan_in=288))
    weight = g.op("DequantizeLinear", g.const(weight), g.const(scale))
    y = g.op("Conv", g.input("x", [1, 256, 3, 3]), weight)
    z = g.op("PRelu", g.input("z", [4]), g.floats([0.1]))
    half = g.op("Add", g.input("h", [4], T.FLOAT16), g.const([1, 2, 3, 4], np.float16))
    path = save(g.model(y, z, (half, T.FLOAT16)))
    flags = ["--ort", PINNED, "--threads", 1, "--margin", "30%", "--runs", 200, "--format", "json"]
    done = run("optimize", path, tmp_path / "o.onnx", "--allow", "fp16-to-fp32", *flags)
    assert [line for line in done.err.splitlines() if " against " in line] == [
        "ortscope: race: constant-work, prelu against the original",
        "ortscope: race: fp16-to-fp32 against the best model so far",
    ]
    stages = [line.split(": ")[1] for line in done.err.splitlines()]
    assert list(dict.fromkeys(stages)) == ["read", "rewrite", "check", "race", "write"]
    rewrites = by(json.loads(done.out)["rewrites"], "name")
    assert [name for name, row in rewrites.items() if row["kept"]] == ["constant-work", "prelu"]
    assert rewrites["prelu"]["speedup"] is None and rewrites["fp16-to-fp32"]["speedup"] > 0


def test_an_input_is_safe_from_a_deadline_that_comes_before_any_worker(save, tmp_path):
    library = tmp_path / "own.so"
    library.write_text("the user's")
    flags = ["--ort", PINNED, "--custom-ops", library, "--deadline", 0.001]
    fails("optimize", save(with_prelu()), library, *flags, status=2, saying=["is an input"])
    assert library.read_text() == "the user's"


@pytest.mark.parametrize("flags", [["--deadline", 0.001], ["--deadline", 1, "--runs", 99999999]])
def test_a_deadline_with_nothing_proved_gives_a_copy(flags, save, tmp_path):
    path = save(with_prelu(), save_as_external_data=True, location="weights", size_threshold=100)
    (tmp_path / "far").mkdir()
    result = optimize(path, *flags, out=tmp_path / "far/m.onnx", keep_all=False)
    assert result["result"]["deadline_reached"] and not result["result"]["changed"]
    assert "deadline" in result["rewrites"]["prelu"]["reason"]
    assert sorted(os.listdir(tmp_path / "far")) == ["m.onnx", "weights"]
    assert result["out"].read_bytes() == path.read_bytes()


def test_a_deadline_keeps_what_was_proved(save):
    model = with_prelu()
    path, feeds = save(model), feeds_of(model, rows=3, width=5)
    result = optimize(path, "--deadline", 5, "--runs", 99999999)
    assert result["result"]["deadline_reached"] and result["rewrites"]["prelu"]["kept"]
    assert result["result"]["changed"] and result["result"]["speedup"] is None
    assert "PRelu" not in ops(result["out"])
    assert_close(outputs(result["out"], feeds), outputs(path, feeds))
    assert not optimize(path, "--deadline", 600)["result"]["deadline_reached"]


def test_without_kernels_only_stock_operators_are_inserted(save, tmp_path):
    g = Graph()
    x = g.op("PRelu", g.input("x", ["rows", 8]), g.weight(8))
    path = save(g.model(g.op("Mul", g.op("Mul", x, g.op("Sigmoid", x)), g.op("Neg", x))))
    result = optimize(path, "--kernels", "off")
    assert result["rewrites"]["prelu"]["kept"] and result["result"]["ops_library"] is None
    assert "--kernels off" in result["rewrites"]["gated-activation"]["reason"]
    assert {node.domain for node in onnx.load(result["out"]).graph.node} == {""}

    fused = optimize(path, *UNFUSED, "--skip", "prelu", out=tmp_path / "fused.onnx")
    assert fused["result"]["ops_library"]
    result = optimize(fused["out"], "--kernels", "off")
    assert result["rewrites"]["prelu"]["kept"] and result["result"]["ops_library"] is None
    assert "ai.ortscope" in {node.domain for node in onnx.load(result["out"]).graph.node}


def with_prelu(rows="rows"):
    g = Graph()
    x = g.op(
        "MatMul", g.input("x", [rows, "width"]), g.op("Transpose", g.input("z", [64, "width"]))
    )
    x = g.op("MatMul", g.op("PRelu", x, g.weight(64), name="/act/PRelu"), g.weight(64, 64))
    model = g.model(g.op("Tanh", x, out="y"))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", T.FLOAT, [rows, 64]))
    return model


def test_all_else_survives_byte_for_byte(tmp_path):
    model = with_prelu()
    model.doc_string, model.graph.doc_string, model.graph.node[0].doc_string = "abc"
    helper.set_model_props(model, {"licence": "MIT"})
    unknown = bytes([0xFA, 0x07, 3]) + b"new"
    for message in (model, model.graph, model.graph.node[1], model.graph.initializer[0]):
        message.MergeFromString(unknown)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    result = optimize(tmp_path / "m.onnx", *UNFUSED)
    out = onnx.load(result["out"])
    onnx.checker.check_model(out, full_check=True)
    for parts, count in ((out.graph.node, 4), (out.graph.initializer, 1)):
        new = [part for part in parts if part.name.startswith("/act/prelu_")]
        assert len(new) == count
        for part in new:
            parts.remove(part)
    out.graph.node.insert(2, model.graph.node[2])
    del out.metadata_props[1:]  # Ours follow the user's.
    assert out.SerializeToString() == model.SerializeToString()
    first, second = result["result"]["checked_at"]
    assert "[1," in first and "[1," not in second and first.split(",")[-1] != second.split(",")[-1]


def test_a_value_that_a_subgraph_reads_is_kept(save):
    g, branches = Graph(), {}
    slope = g.weight(4)
    x = g.op("PRelu", g.input("x", [4]), slope)
    for name in ("then_branch", "else_branch"):
        branch = Graph(name)
        branches[name] = branch.graph(branch.op("Mul", x, g.weight(4)))
    model = g.model(g.op("If", g.op("Greater", g.op("ReduceSum", "x"), g.floats(0)), **branches))
    path, feeds = save(model), feeds_of(model)
    out = optimize(path)["out"]
    assert ops(out)[-1] == "If" and "PRelu" not in ops(out)
    assert_close(outputs(out, feeds), outputs(path, feeds), 0)


@pytest.mark.parametrize("changes", [True, False])
def test_external_data(changes, save, tmp_path):
    model, flags = with_prelu(), [] if changes else [*UNFUSED, "--skip", "prelu"]
    feeds = feeds_of(model, rows=3, width=5)
    (tmp_path / "sub").mkdir(), (tmp_path / "far").mkdir()
    path = save(model, save_as_external_data=True, location="sub/weights", size_threshold=100)
    weights, expected = (tmp_path / "sub/weights").read_bytes(), outputs(path, feeds)
    for out in (tmp_path / "near.onnx", tmp_path / "far/m.onnx", tmp_path / "far/again.onnx"):
        result = optimize(path, *flags, out=out)
        assert result["result"]["changed"] == changes
        assert ("input's own" in " ".join(result["notes"])) == (out.parent == tmp_path)
        assert_close(outputs(out, feeds), expected)
    assert (tmp_path / "far/sub/weights").read_bytes() == weights and not list(tmp_path.rglob(".*"))
    (tmp_path / "far/sub/weights").write_text("another model's")
    fails("optimize", path, tmp_path / "far/m.onnx", saying=["another folder"])
    for out in (path, tmp_path / "sub/weights"):
        fails("optimize", path, out, status=2, saying=[out])
    assert (tmp_path / "sub/weights").read_bytes() == weights


def with_a_dead_weight():
    model = with_prelu()
    model.graph.initializer.append(numpy_helper.from_array(np.ones(9999, np.float32), "dead"))
    return model


@pytest.mark.parametrize("location", ["weights", "o.onnx.data"])
def test_an_output_with_fewer_weights_gets_a_data_file_of_its_own(location, save, tmp_path):
    model, out, data = with_a_dead_weight(), tmp_path / "far/o.onnx", tmp_path / "far/o.onnx.data"
    feeds = feeds_of(model, rows=3, width=5)
    path = save(model, save_as_external_data=True, location=location, size_threshold=100)
    out.parent.mkdir()
    for mode in (0o644, 0o600):
        result = optimize(path, out=out)
        assert any("weights are in o.onnx.data" in note for note in result["notes"])
        assert sorted(out.parent.iterdir()) == [out, data] and data.stat().st_size < 9999 * 4
        assert_close(outputs(out, feeds), outputs(path, feeds))
        out.chmod(mode), data.chmod(mode)
    optimize(path, out=out)
    assert out.stat().st_mode & 0o777 == data.stat().st_mode & 0o777 == 0o600

    weights = data.read_bytes()
    out.write_text("no model that uses them")
    fails("optimize", path, out, "--ort", PINNED, saying=[data, "exists"])
    assert sorted(out.parent.iterdir()) == [out, data] and data.read_bytes() == weights


def test_the_inputs_data_is_never_taken_for_the_old_outputs(save, tmp_path):
    path = save(
        with_a_dead_weight(), save_as_external_data=True, location="o.onnx.data", size_threshold=100
    )
    shutil.copy(path, tmp_path / "o.onnx")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    fails("optimize", path, tmp_path / "o.onnx", "--ort", PINNED, status=2, saying=["o.onnx.data"])
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_model_in_a_hub_cache(save, tmp_path):
    model, blobs, snapshot = with_prelu(), tmp_path / "blobs", tmp_path / "snapshot"
    feeds = feeds_of(model, rows=3, width=5)
    path = save(model, save_as_external_data=True, location="weights", size_threshold=100)
    expected = outputs(path, feeds)
    blobs.mkdir(), snapshot.mkdir()
    for name in (path.name, "weights"):
        (snapshot / name).symlink_to((tmp_path / name).rename(blobs / f"{name}.blob"))
    path = snapshot / path.name
    fails("optimize", path, snapshot / "o.onnx", saying=["link", "another folder"])
    assert_close(outputs(optimize(path, out=tmp_path / "o.onnx")["out"], feeds), expected)


def test_no_output_lands_on_another_file(save, tmp_path):
    path = save(with_prelu(), save_as_external_data=True, location="weights", size_threshold=100)
    far = tmp_path / "far"
    far.mkdir()
    for name in ("o.onnx", "weights"):
        fails("optimize", path, far / "o.onnx", "-o", f"{far}/./{name}", status=2, saying=[name])
    model = onnx.load(path, load_external_data=False)
    for weight in model.graph.initializer:
        for entry in weight.external_data:
            entry.value = "../weights" if entry.key == "location" else entry.value
    (far / "m.onnx").write_bytes(model.SerializeToString())
    fails("optimize", far / "m.onnx", tmp_path / "o.onnx", saying=["../weights", "outside"])
    assert os.listdir(far) == ["m.onnx"]


def test_a_size_that_was_the_same_in_every_sample_is_not_declared(save):
    g = Graph()
    x = g.op("Slice", g.input("x", [2, "n"]), g.ints([0]), g.ints([3]), g.ints([1]))
    y = g.op("Mul", g.op("Sigmoid", x), g.op("Neg", x))
    width = g.op("Cast", g.op("Gather", g.op("Shape", y), g.ints(1)), to=T.FLOAT)
    model = g.model(g.op("Div", y, width))
    path, feeds = save(model), feeds_of(model, n=2)
    result = optimize(path, "--dim", "n=16")
    assert result["rewrites"]["gated-activation"]["kept"]
    for library in (False, True):
        assert_close(outputs(result["out"], feeds, library), outputs(path, feeds))


def test_outputs_that_are_not_checked_are_named(save):
    model = with_prelu()
    model.graph.node.append(helper.make_node("SequenceConstruct", ["y"], ["all"]))
    model.graph.output.append(helper.make_tensor_sequence_value_info("all", T.FLOAT, None))
    assert any(note.endswith("not checked: all.") for note in optimize(save(model))["notes"])


@pytest.mark.parametrize(("opset", "kept"), [(7, 0), (9, 1), (11, 3)])
def test_an_old_model_with_unnamed_nodes(opset, kept, save):
    g = Graph()
    x = g.op("PRelu", g.input("x", ["n", 8]), g.weight(8), name="")
    model = g.model(
        g.op("Mul", g.op("Sigmoid", x, name=""), g.op("Neg", x, name=""), name="", out="y"),
        opset=opset,
        ir_version=3,
    )
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", T.FLOAT, ["n", 8]))
    model.graph.input.append(helper.make_tensor_value_info("w0", T.FLOAT, [8]))
    path, feeds = save(model), feeds_of(model, n=5)
    result = optimize(path)
    rewrites = result["rewrites"]
    assert sum(row["kept"] for row in rewrites.values()) == kept
    for name, row in rewrites.items():
        matched = name in ("prelu", "gated-activation", "fused-elementwise")
        reasons = ["needs opset"] if matched else ["no match", "not chosen", "it is only for"]
        assert row["kept"] or any(reason in row["reason"] for reason in reasons)
    onnx.checker.check_model(result["out"], full_check=True)
    assert_close(outputs(result["out"], feeds), outputs(path, feeds))


def test_last_token_logits(save):
    path = save(language_models.gpt2())
    result = optimize(path, "--allow", "last-token-logits", "--only", "last-token-logits")
    assert (
        result["rewrites"]["last-token-logits"]["kept"] and result["result"]["prefill_speedup"] > 0
    )
    assert any("padded" in label for label in result["result"]["checked_at"])
    new, old = (
        language_models.greedy_ids(onnx.load(p), [3, 4, 5], 6) for p in (result["out"], path)
    )
    assert new == old

    model = slow.all_position_logits(False)
    path, feeds = save(model), feeds_of(model)
    out = optimize(path, "--allow", "last-token-logits")["out"]
    assert_close(outputs(out, feeds), [outputs(path, feeds)[0][:, -1:]])


def test_an_interrupt_or_a_full_disk_leaves_nothing(save, tmp_path):
    path, out = save(with_prelu()), tmp_path / "out/m.onnx"
    out.parent.mkdir()
    out.write_text("old")
    command = [BINARY, "optimize", path, out, "--ort", PINNED, "--runs", "99999999"]
    with subprocess.Popen(command, env=environment()) as process:
        while not list(out.parent.rglob("*draft*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    fails(*command[1:], preexec_fn=limit, saying=["cannot write"])
    assert os.listdir(out.parent) == ["m.onnx"] and out.read_text() == "old"


def test_wrong_names(mlp, tmp_path):
    fails(
        "optimize", mlp, tmp_path / "o.onnx", "--only", "prelu,magic", status=2, saying=['"magic"']
    )
    fails("optimize", mlp, tmp_path / "absent/o.onnx", saying=["absent"])
