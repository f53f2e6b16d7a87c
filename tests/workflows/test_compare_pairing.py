"""`compare` of two forms of one model, whose nodes share neither names nor operators."""

import numpy as np

import traces
from harness import PINNED, ROOT, by, data, profile, run
from models.builder import Graph
from rewriting import optimize

WIDTH, NARROW, LAYERS = 64, 32, 3
QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 3]
ONE_STEP = ["--dim", "batch_size=1", "--dim", "sequence_length=1"]
ONE_STEP += ["--dim", "past_sequence_length=63"]


def product(g, x, columns, quantized):
    if not quantized:
        return g.op("MatMul", x, g.weight(WIDTH, columns))
    packed = g.const(g.rng.randint(0, 256, (columns, WIDTH // 32, 16)), np.uint8)
    scales = g.floats(np.full(columns * WIDTH // 32, 0.01))
    sizes = {"K": WIDTH, "N": columns, "bits": 4, "block_size": 32, "accuracy_level": 4}
    return g.op("MatMulNBits", x, packed, scales, domain="com.microsoft", **sizes)


def layers(quantized):
    """In the quantized form one product stands for those of the queries, keys and values."""
    g = Graph("q" if quantized else "f")

    x, sizes = g.input("x", [1, WIDTH]), [WIDTH, NARROW, NARROW]
    for _ in range(LAYERS):
        if quantized:
            q, k, v = g.op(
                "Split", product(g, x, sum(sizes), True), g.ints(sizes), axis=1, outputs=3
            )
        else:
            q, k, v = (product(g, x, size, False) for size in sizes)
        x = product(g, g.op("Max", q, g.op("Concat", k, v, axis=1)), WIDTH, quantized)
    return g.model(g.op("Tanh", x, out="y"))


def test_a_quantized_build(save):
    models = save(layers(False), "float.onnx"), save(layers(True), "int4.onnx")
    command = ["compare", *models, *QUICK]
    result = data(*command)
    products = [(n["before"], n["after"]) for n in result["node_changes"] if "MatMul" in n["op"]]
    expected = [("MatMul", "MatMulNBits"), ("MatMul + MatMul + MatMul", "MatMulNBits")]
    assert sorted(products) == sorted(expected * LAYERS)
    ops = by(result["changes"], "op")
    assert "MatMul" not in ops and ops["MatMulNBits"]["baseline_ops"] == ["MatMul"]
    assert (ops["MatMulNBits"]["baseline_calls"], ops["MatMulNBits"]["variant_calls"]) == (12, 6)
    screen = run(*command, "--by", "op").out
    assert "\nMatMul to MatMulNBits " in screen
    assert " ".join(screen.split("\n\n")[0].split()).endswith("; the outputs differ")


def test_a_product_that_had_absorbed_a_scale(save):
    """ORT fuses the Mul into the float product only, which therefore shares a source with it."""

    def scaled(quantized):
        g = Graph()
        x = g.op("Mul", g.input("x", [1, WIDTH]), g.floats(0.5), name="scale")
        return g.model(product(g, x, WIDTH, quantized))

    models = save(scaled(False), "float.onnx"), save(scaled(True), "int4.onnx")
    ops = by(data("compare", *models, *QUICK)["changes"], "op")
    assert ops["MatMulNBits"]["baseline_ops"] == ["FusedMatMul"]
    assert ops["Mul"]["baseline_us"] == 0


def test_spelled_out_attention_pairs_with_a_fused_node(tmp_path):
    model = ROOT / "tests/models/exports/optimum_llama_sdpa.onnx"
    fast = optimize(model, out=tmp_path / "fast.onnx")["out"]
    files = [tmp_path / "a.json", tmp_path / "b.json"]
    for path, trace in zip((model, fast), files, strict=True):
        profile(path, *ONE_STEP, "--save-trace", trace)
    ops = by(data("compare", *files)["changes"], "op")
    (fused,) = (row for op, row in ops.items() if "Attention" in op)
    assert {"Softmax", "Expand", "Concat"} <= set(fused["baseline_ops"]) and "Softmax" not in ops
    calls = sum(e["cat"] == "Node" for e in traces.load(files[0]))
    runs = sum(e["name"] == "model_run" for e in traces.load(files[0]))
    assert sum(row["baseline_calls"] for row in ops.values()) == calls / runs
