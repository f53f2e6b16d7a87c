"""The rewrites that keep nodes on CUDA give the same results. tests/cuda checks where nodes run."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

from models import fallback_models
from models.builder import Graph
from rewriting import assert_close, optimize, outputs, rewrite_unchecked

IMAGES = {"x": np.random.default_rng(0).standard_normal(fallback_models.SHAPE, np.float32)}


def opset_of(path):
    return next(i.version for i in onnx.load(path).opset_import if not i.domain)


def test_respelled_nodes_give_the_same_results(save):
    path = save(fallback_models.without_kernels())
    out, matches = rewrite_unchecked(path, only="stay-on-device", target="cuda")
    assert matches["stay-on-device"] == len(fallback_models.NO_KERNEL)
    feeds = fallback_models.numbers()
    assert_close(outputs(out, feeds), outputs(path, feeds), 1e-6)


def test_large_integers_and_sizes_are_left(save):
    g = Graph()
    ids = g.input("ids", ["n"], T.INT64)
    sizes = g.op("Cast", g.op("Shape", ids), to=T.INT32)
    model = g.model((g.op("ArgMax", ids), T.INT64), (g.op("Relu", sizes), T.INT32))
    _, matches = rewrite_unchecked(save(model), only="stay-on-device", target="cuda")
    assert not matches.get("stay-on-device")


def resized(g, x, **attributes):
    return g.op("Resize", x, "", g.floats([1, 1, 1.5, 2]), mode="linear", **attributes)


def sampled(g, x, mode):
    return g.op("GridSample", x, g.weight(2, 5, 5, 2), mode=mode)


def quantized(g, x, kind):
    scale, zero = g.floats(0.1), g.const(0, kind)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero, saturate=1), scale, zero)


def through(g, x, kind):
    return g.op("Cast", g.op("Neg", g.op("Cast", x, to=kind, saturate=1)), to=T.FLOAT)


def cast_through(g, x, kind):
    return g.op("Cast", g.op("Transpose", g.op("Cast", x, to=kind)), to=T.FLOAT)


def averaged(g, x, **attributes):
    return g.op("AveragePool", x, kernel_shape=[2, 2], **attributes)


def grouped(g, x):
    return g.op("GroupNormalization", x, g.weight(4), g.weight(4), num_groups=2)


# ORT 1.24 has no Resize from opset 19 on, so each model goes back as far as its nodes allow.
FLOORS = {
    "gelu": (18, lambda g, x: g.op("Gelu", x)),
    "tanh gelu": (18, lambda g, x: g.op("Gelu", x, approximate="tanh")),
    "linear samples": (18, lambda g, x: sampled(g, x, "linear")),
    "cubic samples": (18, lambda g, x: sampled(g, x, "cubic")),
    "int8": (18, lambda g, x: quantized(g, x, np.int8)),
    "saturating cast": (18, lambda g, x: through(g, x, T.DOUBLE)),
    "undilated pool": (18, lambda g, x: averaged(g, x, dilations=[1, 1])),
    "dilated pool": (21, lambda g, x: averaged(g, x, dilations=[2, 2])),
    "wrapping pad": (21, lambda g, x: g.op("Pad", x, g.ints([0, 0, 1, 1] * 2), mode="wrap")),
    "symmetric resize": (
        21,
        lambda g, x: resized(g, x, coordinate_transformation_mode="half_pixel_symmetric"),
    ),
    "int16": (21, lambda g, x: quantized(g, x, np.int16)),
    "group norm": (21, grouped),
    "pool that rounds up": (23, lambda g, x: averaged(g, x, ceil_mode=1)),
    "rms norm": (23, lambda g, x: g.op("RMSNormalization", x, g.weight(6))),
    "bfloat16": (23, lambda g, x: cast_through(g, x, T.BFLOAT16)),
}


@pytest.mark.parametrize("case", FLOORS)
def test_a_model_goes_back_only_as_far_as_its_nodes_allow(case, save):
    opset, middle = FLOORS[case]
    path = save(fallback_models.late_opset(23, lambda g, x: resized(g, middle(g, x))))
    out, _ = rewrite_unchecked(path, only="older-opset", target="cuda", release="1.24.4")
    assert opset_of(out) == opset
    onnx.checker.check_model(out, full_check=True)
    assert_close(outputs(out, IMAGES), outputs(path, IMAGES), 1e-6)


@pytest.mark.parametrize("opset, target, kept", [(22, "cuda", 21), (21, "cuda", 21), (22, "", 22)])
def test_a_model_goes_back_no_further_than_the_release_needs(opset, target, kept, save):
    path = save(fallback_models.late_opset(opset, resized))
    assert opset_of(rewrite_unchecked(path, only="older-opset", target=target)[0]) == kept


def test_the_report_says_that_gelu_leaves_the_standard(save):
    path = save(fallback_models.late_opset(20, lambda g, x: averaged(g, g.op("Gelu", x))))
    assert any("has no Gelu" in note for note in optimize(path, "--only", "average-pool")["notes"])
