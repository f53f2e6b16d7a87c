"""`optimize` takes nodes off the CPU."""

import numpy as np
import pytest

import provider
from harness import by, finding
from models import fallback_models
from models.builder import Graph
from rewriting import assert_close, outputs, rewrite_unchecked

RUN = """
import sys, numpy, onnxruntime
onnxruntime.preload_dlls()
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CUDAExecutionProvider"])
numpy.savez(sys.argv[3], *session.run(None, dict(numpy.load(sys.argv[2]))))
"""


def on_cpu(result):
    return [row["op"] for row in result["nodes"] if row["provider"] == "CPUExecutionProvider"]


@pytest.mark.parametrize(
    "rewrite, model, count",
    [
        ("stay-on-device", fallback_models.without_kernels(), len(fallback_models.NO_KERNEL)),
        ("older-opset", fallback_models.late_opset(), 2),
    ],
    ids=["stay-on-device", "older-opset"],
)
def test_no_node_is_left_on_the_cpu(rewrite, model, count, save):
    path = save(model)
    before = provider.profile(path, "--opt-level", "disable")
    assert len([op for op in on_cpu(before) if op != "Cast"]) == count
    out, _ = rewrite_unchecked(path, only=rewrite, target="cuda")
    assert not on_cpu(provider.profile(out))


@provider.on_gpu
def test_respelled_nodes_give_the_results_of_the_cpu(save, tmp_path):
    path, feeds = save(fallback_models.without_kernels()), fallback_models.numbers()
    np.savez(tmp_path / "in.npz", **feeds)
    result = provider.data("optimize", path, tmp_path / "out.onnx", "--keep-all", "--runs", 1)
    assert by(result["rewrites"], "name")["stay-on-device"]["kept"]
    provider.python(RUN, "out.onnx", "in.npz", "out.npz", cwd=tmp_path)
    assert_close(list(np.load(tmp_path / "out.npz").values()), outputs(path, feeds))


def between_device_nodes(op, opset):
    g = Graph()
    y = g.op("Tanh", g.op(op, g.op("Tanh", g.input("x", [64, 64]))))
    return g.model(y, opset=opset, ir_version=10)


@pytest.mark.parametrize(
    "op, opset, remedy",
    [("Elu", 22, "older-opset"), ("Tan", 17, "stay-on-device"), ("Asin", 17, "replace-operators")],
)
def test_the_finding_names_the_rewrite_that_applies(op, opset, remedy, save):
    result = provider.profile(save(between_device_nodes(op, opset)))
    assert finding(result, "cpu-fallback")["remedy"]["name"] == remedy
