"""The rewrite `gated-activation`, on seeded random graphs."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto as T

from harness import PINNED, by, profile
from models.builder import Graph
from models.gated_models import ANSWERS, END, Speller
from rewriting import OPS_LIBRARY, assert_close, ops, optimize, outputs

NAME = "gated-activation"
LAYOUTS = ["", "FirstHalf", "SecondHalf"]
WIDTH = 19


def fuse(path, **options):
    return optimize(path, "--only", NAME, **options)


def normal(dtype=np.float32, **shapes):
    rng = np.random.default_rng(0)
    return {name: (2 * rng.standard_normal(shape)).astype(dtype) for name, shape in shapes.items()}


def assert_same_results(path, out, feeds, tolerance=1e-5):
    expected = outputs(path, feeds)
    for library in (False, True):
        assert_close(outputs(out, feeds, library), expected, tolerance)


def makers(path):
    """Our operator that makes each output, or None."""
    graph = onnx.load(path).graph
    ours = {n.output[0]: n.op_type for n in graph.node if n.domain == "ai.ortscope"}
    return [ours.get(port.name) for port in graph.output]


def every_variant(seed, opset, dtype, repeats):
    g = Speller(seed, opset, dtype)
    results, names, shapes = [], [], {}
    for activation in list(ANSWERS) * repeats:
        for layout in LAYOUTS:
            x, u = f"x{len(results)}", f"u{len(results)}"
            widths = {x: 2 * WIDTH} if layout else {x: WIDTH, u: WIDTH}
            parts = [g.input(n, ["batch", "rows", w], g.kind) for n, w in widths.items()]
            parts = g.halves(x, WIDTH) if layout else parts
            results.append(g.gated(activation, *parts[:: -1 if layout == "SecondHalf" else 1]))
            names.append(f"{layout}Gated{activation}{'Fp16' * (dtype == np.float16)}")
            shapes |= {n: (3, 5, w) for n, w in widths.items()}
    return g.done(*results), names, normal(dtype, **shapes)


@pytest.mark.parametrize(
    ("opset", "dtype", "release"),
    [
        (11, np.float32, "1.17.3"),
        (11, np.float16, PINNED),
        (13, np.float32, "1.24.3"),
        (17, np.float16, "1.17.3"),
        (18, np.float32, PINNED),
        (20, np.float16, "1.24.3"),
        (24, np.float32, PINNED),
    ],
)
def test_every_spelling_is_fused(opset, dtype, release, save):
    model, names, feeds = every_variant(opset, opset, dtype, repeats=2)
    path = save(model)
    result = fuse(path, ort=release)
    assert result["rewrites"][NAME]["kept"], result["rewrites"][NAME]["reason"]
    assert result["result"]["ops_library"] == str(OPS_LIBRARY.resolve())
    assert makers(result["out"]) == names and len(ops(result["out"])) == len(names)
    assert_same_results(path, result["out"], feeds, 1e-5 if dtype == np.float32 else 4e-3)
    fused = onnx.load(result["out"])
    for port in fused.graph.output:
        port.type.tensor_type.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * 3)
    onnx.checker.check_model(fused, full_check=True)


def executed(path, library=False):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("executed.onnx"))
    if library:
        options.register_custom_ops_library(str(OPS_LIBRARY))
    ort.InferenceSession(path, options)
    return Counter(ops(options.optimized_model_filepath))


@pytest.mark.parametrize("opset", [11, 17, 21])
def test_stock_ort_fuses_the_bodies_again(opset, save):
    g = Speller(0, opset)
    results = []
    for activation in ANSWERS:
        x = g.input(activation, ["rows", 2 * WIDTH])
        up, gate = g.split(x, [WIDTH, WIDTH])
        results.append(g.times(g.single(activation, gate), up))
    nodes = executed(fuse(save(g.done(*results)))["out"])
    assert (nodes["Split"], nodes["QuickGelu"], nodes["Mul"], nodes.total()) == (6, 2, 6, 18)


def test_the_nodes_after_it_still_fuse(save):
    g = Speller(0, 17)
    x = g.gated("Silu", *g.split(g.input("x", ["rows", 16]), [8, 8]))
    out = fuse(save(g.done(g.op("Add", g.op("MatMul", x, g.weight(8, 4)), g.weight(4)))))["out"]
    assert executed(out, library=True) == {"FirstHalfGatedSilu": 1, "Gemm": 1}


def captured(g, value):
    def branch(prefix):
        b = Graph(f"{prefix}{len(g.nodes)}")
        return b.graph(b.op("Neg", value))

    return g.op("If", "flag", then_branch=branch("a"), else_branch=branch("b"))


def leak(g, value):
    return g.pick(lambda: value, lambda: g.op("Neg", value), lambda: captured(g, value))()


def near_misses(g, x):
    """Yields gate and up that are not the halves of x for our operator's use alone."""
    w = WIDTH
    yield g.split(x(), [w - 1, w - 1, 2])[:2]
    yield g.split(x(), [2, 2], axis=1)
    yield g.split(x(), [w, w])[0], g.split(x(), [w, w])[1]
    for first, second in [
        (([0], [END], [2], [2]), ([1], [END], [2], [2])),
        (([0], [w], [2]), ([1], [w + 1], [2])),
        (([w], [END], [2]), ([1], [w + 1], [2])),
        (([0], [w], [2]), ([w], [0], [2], [-1])),
        (([0, 0], [3, w], [1, 2]), ([1, w], [4, END], [1, 2])),
        (([0, 0], [50, w], [0, 2]), ([0, w], [50, END], [0, 2])),
    ]:
        whole = x()
        yield g.slice(whole, *first), g.slice(whole, *second)


@pytest.mark.parametrize(("seed", "opset"), [(0, 11), (2, 21)])
def test_near_misses(seed, opset, save):
    g = Speller(seed, opset)
    g.input("flag", [], T.BOOL)
    shapes, results, names, leaked = {}, [], [], []

    def x():
        shapes[name := f"x{len(shapes)}"] = (60, 4, 2 * WIDTH)
        return g.input(name, ["batch", 4, 2 * WIDTH])

    def expect(name, result):
        names.append(name)
        results.append(result)

    for activation in ANSWERS:
        two_inputs = f"Gated{activation}"
        for gate, up in near_misses(g, x):
            expect(two_inputs, g.gated(activation, gate, up))
        for half in range(2):
            parts = g.halves(x(), WIDTH)
            leaked.append(leak(g, parts[half]))
            expect(two_inputs, g.gated(activation, *parts))
        gate, up = g.halves(x(), WIDTH)
        leaked.append(leak(g, activated := g.single(activation, gate)))
        expect(None, g.times(activated, up))
        expect(None, g.gated(activation, *g.split(x(), [1, 2 * WIDTH - 1])))
        expect(None, g.either("Add", g.single(activation, x()), x()))
        expect(None, g.op("Div", x(), g.either("Add", g.single(activation, x()), 3)))
        deep_one = g.floats([[[[1]]]])
        expect(None, g.times(g.times(g.single(activation, x()), deep_one), x()))
    for activation in ["Gelu", "GeluTanh"] * 6:
        g.error = g.pick(1.001, 0.5, -1) if activation == "Gelu" else 2 / 3
        expect(None, g.gated(activation, x(), x(), spell_out=True))
    for _ in range(20):  # Any step of any spelling may be needed elsewhere.
        g.made = []
        leaked.append(g.gated(g.pick(*ANSWERS), *g.halves(x(), WIDTH)))
        leaked += [leak(g, g.pick(*g.made[:-1]))] if g.made[:-1] else []

    path = save(g.done(*results, *leaked))
    result = fuse(path)
    assert result["rewrites"][NAME]["kept"], result["rewrites"][NAME]["reason"]
    assert makers(result["out"])[: len(names)] == names
    assert_same_results(path, result["out"], normal(**shapes) | {"flag": np.array(True)})


def test_float64_is_declined(save):
    g = Speller(0, 17, np.float64)
    gate, up = (g.input(name, [4, 8], T.DOUBLE) for name in ("gate", "up"))
    rewrite = fuse(save(g.done(g.gated("Silu", gate, up, spell_out=True))))["rewrites"][NAME]
    assert not rewrite["kept"] and "float32 and float16" in rewrite["reason"]


def test_sizes_that_no_sample_had(save):
    g = Speller(0, 18)
    gate, up = g.split(g.input("x", ["rows", "width"]), [0, 0], listed=False)
    both = g.times(g.single("Relu", g.input("a", ["rows", 8])), g.single("Gelu", "a"))
    path = save(g.done(g.gated("Silu", gate, up), both))
    out = optimize(path, "--only", NAME, "--dim", "width=8")["out"]
    assert makers(out)[1] == "GatedRelu"
    for rows, width in [(0, 8), (2, 3), (5, 100)]:
        assert_same_results(path, out, normal(x=(rows, width), a=(rows, 8)))


def test_profile_loads_the_library_unless_told_not_to(save):
    g = Speller(0, 17)
    out = fuse(save(g.done(g.gated("Silu", *g.split(g.input("x", [4, 16]), [8, 8])))))["out"]
    result = profile(out)
    assert set(by(result["ops"], "op")) == {"FirstHalfGatedSilu"}
    assert NAME in result["nodes"][0]["name"]
    assert set(by(profile(out, "--kernels", "off")["ops"], "op")) == {"Split", "QuickGelu", "Mul"}
    assert "Split" in by(profile(out, ort="1.13.1")["ops"], "op")
