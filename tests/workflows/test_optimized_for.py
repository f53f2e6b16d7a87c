"""What `optimize` records of its target, and what the commands make of that on another provider."""

import onnx
import pytest

from harness import PINNED, WEBGPU, data, finding, profile, report, run
from models import folders, small_models
from models.builder import Graph
from rewriting import assert_close, optimize, outputs

QUICK = ["--threads", 1, "--runs", 2, "--warmup", 1]
RULE = "optimized-for-cpu"


def metadata(path):
    entries = onnx.load(path, load_external_data=False).metadata_props
    assert len({entry.key for entry in entries}) == len(entries)
    return {entry.key: entry.value for entry in entries}


def test_the_mark_joins_the_users_entries_and_survives_a_second_run(save, tmp_path):
    model = small_models.prelu_layers()
    onnx.helper.set_model_props(model, {"author": "me", "ortscope": "mine"})
    own = {"author": "me", "ortscope": "mine", "ortscope.target": "CPU"}
    path = save(model)
    portable = optimize(path, "--only", "map-weights", out=tmp_path / "portable.onnx")["out"]
    assert metadata(portable) == own
    first = optimize(path, "--only", "prelu")["out"]
    assert metadata(first) == own | {"ortscope.cpu_only": "prelu"}
    second = optimize(first, "--only", "map-weights", out=tmp_path / "second.onnx")
    assert second["rewrites"]["map-weights"]["kept"] and not second["result"]["tied_to"]
    assert metadata(second["out"]) == metadata(first)
    third = optimize(second["out"], "--only", "fused-linear", out=tmp_path / "third.onnx")["out"]
    assert metadata(third)["ortscope.cpu_only"] == "prelu, fused-linear"
    assert not finding(profile(third), RULE)


def test_each_changed_file_of_a_folder_is_marked(tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5")
    result = optimize(folder, "--prompt", "w5", out=tmp_path / "out")
    changed = [file for file in result["files"] if file["rewrites"]]
    assert len(changed) == 2
    for file in changed:
        marked = metadata(result["out"] / file["name"])["ortscope.cpu_only"]
        assert set(marked.split(", ")) <= set(file["rewrites"])


def test_webgpu_is_told_of_a_model_for_the_cpu(save, tmp_path):
    path = save(small_models.prelu_layers())
    out, trace = optimize(path, "--only", "prelu")["out"], tmp_path / "trace.json"
    result = data("profile", out, *WEBGPU, *QUICK, "--save-trace", trace)
    found = finding(result, RULE)
    assert found["severity"] == "info" and "(prelu)" in found["message"]
    assert "--ep webgpu" in found["fix"]
    assert "--ep WebGPU" in finding(report(trace, "--model", out), RULE)["fix"]
    assert not finding(report(trace, "--model", path), RULE)
    (note,) = [n for n in data("compare", path, out, *WEBGPU, *QUICK)["notes"] if "the CPU (" in n]
    assert note.startswith(str(out)) and "--ep webgpu" in note


def test_an_earlier_releases_output_stays_known_as_one_for_the_cpu(save):
    old = onnx.load(optimize(save(small_models.prelu_layers()), "--only", "fused-linear")["out"])
    del old.metadata_props[:]
    result = optimize(save(old), "--only", "prelu")
    assert metadata(result["out"])["ortscope.cpu_only"] == "ortscope's operators, prelu"


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_tied_model_keeps_its_guard_and_its_warning(save, tmp_path, has_metadata):
    g = Graph()
    x = g.op("Conv", g.input("x", [1, 32, 8, 8]), g.weight(32, 32, 3, 3))
    path = save(g.model(g.op("MatMul", g.op("Flatten", x), g.weight(1152, 300), out="y")))
    first = optimize(path, "--goal", "load", "--only", "preoptimize")
    assert metadata(first["out"])["ortscope.tied_to"] == first["result"]["tied_to"]
    model = onnx.load(first["out"])
    if not has_metadata:
        del model.metadata_props[:]
    tied, feeds = save(model, "tied.onnx"), {"x": g.random(1, 32, 8, 8)}

    for rewrite in ("fused-linear", "preoptimize"):
        result = optimize(tied, "--only", rewrite, out=tmp_path / f"{rewrite}.onnx")
        assert result["rewrites"][rewrite]["kept"], result["rewrites"][rewrite]["reason"]
        assert (PINNED if has_metadata else "kind of CPU") in result["result"]["tied_to"]
        assert_close(outputs(result["out"], feeds), outputs(path, feeds))
        again = onnx.load(result["out"])
        (size,) = [w for w in again.graph.initializer if w.name == "ortscope/cpu_guard/size"]
        other = 24 - onnx.numpy_helper.to_array(size)
        size.CopyFrom(onnx.numpy_helper.from_array(other, size.name))
        with pytest.raises(Exception, match="optimized for another kind of CPU"):
            outputs(again.SerializeToString(), feeds)

    flags = ["--ort", PINNED, *QUICK, "--only", "prelu"]
    screen = " ".join(run("optimize", tied, tmp_path / "copy.onnx", *flags).out.split())
    assert "still tied" in screen and "--skip preoptimize" not in screen
