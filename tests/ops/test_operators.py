"""The library of our operators, and its gated activations."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper

from harness import PINNED, data, fails
from models.builder import Graph
from models.gated_models import ANSWERS
from rewriting import OPS_LIBRARY, assert_close, kernel_session

RNG = np.random.default_rng(0)

# Version 1 of the domain. Stored models depend on each of these, so add to it and change nothing.
LAYOUTS = {"Gated": ["gate", "up"], "FirstHalfGated": ["x"], "SecondHalfGated": ["x"]}
ACTIVATIONS = {
    "Silu": {},
    "QuickGelu": {"alpha": 1.702},
    "Gelu": {},
    "GeluTanh": {},
    "Sigmoid": {},
    "Relu": {},
}
SUFFIXES = {"": np.float32, "Fp16": np.float16}


def one_node(op, dtype=np.float32, shapes=None, **attributes):
    """It has no body, so only the kernel can run it."""
    g, kind = Graph(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    names = next(names for layout, names in LAYOUTS.items() if op.startswith(layout))
    inputs = [g.input(name, shapes and shapes[i], kind) for i, name in enumerate(names)]
    return g.model((g.op(op, *inputs, domain="ai.ortscope", **attributes), kind))


def normal(shape, dtype=np.float32):
    return np.asarray(2 * RNG.standard_normal(shape), dtype)


def answer(activation, gate, up):
    return np.asarray(ANSWERS[activation](gate.astype(float)) * up, gate.dtype)


@pytest.mark.parametrize("isa", ["scalar", "avx2", "avx512"])
def test_the_stored_format_of_version_1(isa, monkeypatch):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    for activation, attributes in ACTIVATIONS.items():
        for suffix, dtype in SUFFIXES.items():
            gate, up = normal((2, 3, 37), dtype), normal((2, 3, 37), dtype)
            inputs = [
                [gate, up],
                [np.concatenate([gate, up], -1)],
                [np.concatenate([up, gate], -1)],
            ]
            for (layout, names), values in zip(LAYOUTS.items(), inputs, strict=True):
                model = one_node(layout + activation + suffix, dtype, **attributes)
                got = kernel_session(model).run(None, dict(zip(names, values, strict=True)))
                assert_close(got, [answer(activation, gate, up)], 1e-3 if suffix else 1e-6)


def test_scalar_float16_rounds_as_numpy_does(monkeypatch):
    monkeypatch.setenv("ORTSCOPE_ISA", "scalar")
    gate, up = (RNG.integers(0, 0x7C00, 200_000, np.uint16).view(np.float16) for _ in range(2))
    (got,) = kernel_session(one_node("GatedReluFp16", np.float16)).run(
        None, {"gate": gate, "up": -up}
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got, (gate.astype(np.float32) * -up).astype(np.float16))


@pytest.mark.parametrize(("suffix", "dtype"), SUFFIXES.items())
def test_broadcasting(suffix, dtype):
    runner = kernel_session(one_node("GatedSilu" + suffix, dtype), threads=2)
    pairs = [((), ()), ((), (5,)), ((0, 3), (1,)), ((300, 1), (1, 700)), ((70_001,), (70_001,))]
    for _ in range(100):
        full = RNG.choice([1, 2, 3, 17], RNG.integers(1, 5))
        parts = (full[RNG.integers(len(full)) :] for _ in range(2))
        pairs.append([np.where(RNG.random(len(part)) < 0.3, 1, part) for part in parts])
    for shapes in pairs:
        gate, up = (normal(shape, dtype) for shape in shapes)
        got = runner.run(None, {"gate": gate, "up": up})
        assert_close(got, [answer("Silu", gate, up)], 1e-3 if suffix else 1e-5)


@pytest.mark.parametrize("shape", [(2,), (0, 4), (4, 0), (301, 666), (2, 140_002), (40_000, 6)])
def test_halves_shared_among_threads(shape):
    x = normal(shape)
    got = kernel_session(one_node("SecondHalfGatedGelu"), threads=3).run(None, {"x": x})
    assert_close(got, [answer("Gelu", *np.split(x, 2, -1)[::-1])], 1e-6)


@pytest.mark.parametrize(
    ("op", "shapes", "expected"),
    [
        ("FirstHalfGatedRelu", [["n", 3, 8]], ["n", 3, 4]),
        ("FirstHalfGatedRelu", [[None, "width"]], ["?", "?"]),
        ("GatedRelu", [["n", "a", 1, "c", 5], ["b", "m", 4, 1]], ["n", "?", "m", 4, 5]),
        ("GatedRelu", [["n", 8], ["n", 8]], ["n", 8]),
        ("GatedRelu", [["n", 8], None], []),
    ],
)
def test_shapes_at_load(op, shapes, expected):
    shape = kernel_session(one_node(op, shapes=shapes)).get_outputs()[0].shape
    assert ["?" if str(size).startswith("ortscope_") else size for size in shape] == expected


@pytest.mark.parametrize(
    ("op", "shapes", "saying"),
    [
        ("GatedSilu", {"gate": (2, 3), "up": (4,)}, r"gate is \[2,3\] and up is \[4\]"),
        ("FirstHalfGatedSilu", {"x": (2, 5)}, r"x is \[2,5\].* even"),
        ("SecondHalfGatedSilu", {"x": ()}, r"x is \[\]"),
        ("GatedQuickGelu", {}, 'GatedQuickGelu: needs the attribute "alpha"'),
        ("GatedSiluFp16", {}, "tensor.float."),
    ],
)
def test_bad_inputs(op, shapes, saying):
    with pytest.raises(Exception, match=saying):
        kernel_session(one_node(op)).run(
            None, {name: normal(shape) for name, shape in shapes.items()}
        )


def test_an_unknown_instruction_set(monkeypatch):
    monkeypatch.setenv("ORTSCOPE_ISA", "sse")
    with pytest.raises(Exception, match="set it to scalar, avx2"):
        kernel_session(one_node("GatedSilu"))


@pytest.mark.parametrize("release", ["1.17.3", "1.24.3", PINNED])
def test_other_releases_run_the_kernel_on_their_threads(release, save):
    g = Graph()
    up, gate = g.op("Split", g.input("x", [300, 666]), outputs=2, axis=-1)
    stock = g.model(g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up, out="y"))
    ours = one_node("SecondHalfGatedSilu", shapes=[[300, 666]])
    ours.graph.node[0].output[0] = ours.graph.output[0].name = "y"
    flags = ["--ort", release, "--threads", 2, "--runs", 2, "--warmup", 1]
    result = data("compare", save(stock), save(ours, "ours.onnx"), *flags)
    assert result["variants"][1]["outputs_match"]
    odd = save(one_node("SecondHalfGatedSilu", shapes=[[3, 5]]))
    fails("profile", odd, *flags, saying=["x is [3,5]"])


@pytest.mark.parametrize("keep", [False, True])
def test_a_model_that_ort_saves_keeps_the_bodies_on_request(keep, save, tmp_path):
    model = one_node("GatedRelu", shapes=[[4], [4]])
    nodes = [helper.make_node("Relu", ["a"], ["r"]), helper.make_node("Mul", ["r", "b"], ["y"])]
    opsets = model.opset_import[:1]
    model.functions.append(
        helper.make_function("ai.ortscope", "GatedRelu", ["a", "b"], ["y"], nodes, opsets)
    )
    options = ort.SessionOptions()
    options.register_custom_ops_library(str(OPS_LIBRARY))
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.add_session_config_entry("session.disable_aot_function_inlining", str(int(keep)))
    ort.InferenceSession(save(model), options)
    assert len(onnx.load(tmp_path / "saved.onnx").functions) == keep


def test_an_old_release_is_told_so(mlp):
    fails("profile", mlp, "--ort", "1.13.1", "--custom-ops", OPS_LIBRARY, saying=["1.17 or later"])
