"""Models that are slow for one known reason. `fixed=True` gives each one without its fault."""

import numpy as np
from onnx import TensorProto as T

from models.builder import Graph, loop

IMAGE, PADS = [1, 64, 28, 28], [1, 1, 1, 1]


def conv_stack(edit=lambda w: w):
    g = Graph()
    x = g.input("x", IMAGE)
    for _ in range(4):
        x = g.op(
            "Relu", g.op("Conv", x, g.const(edit(g.random(64, 64, 3, 3, fan_in=288))), pads=PADS)
        )
    return g.model(x)


def to_int8(w):
    scale = np.float32(np.abs(w).max() / 63)
    return np.round(w / scale).astype(np.int8), scale


def denormal_weights(fixed):
    tiny = np.float32(0 if fixed else 1e-40)
    return conv_stack(lambda w: np.where(np.arange(w.size).reshape(w.shape) % 2, w, tiny))


def fp16_on_cpu(fixed):
    g, dtype = Graph(), np.float32 if fixed else np.float16
    x = g.input("x", [1, 256, 256], T.FLOAT if fixed else T.FLOAT16)
    for _ in range(4):
        x = g.op("Sigmoid", g.op("Mul", x, g.const(g.random(256), dtype)))
        x = g.op("Max", x, g.const(0.25, dtype))
        x = g.op("Concat", *reversed(g.op("Split", x, axis=2, outputs=2)), axis=2)
    return g.model(g.op("Cast", x, to=T.FLOAT))


def dynamic_quant_conv(fixed):
    g = Graph()
    x = g.input("x", IMAGE)
    for _ in range(4):
        w = g.random(64, 1, 3, 3, fan_in=9)
        if fixed:
            x = g.op("Conv", x, g.const(w), pads=PADS, group=64)
            continue
        w, scale = to_int8(w)
        q, step, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
        weight, middle = g.const(w + 64, np.uint8), g.const(64, np.uint8)
        x = g.op("ConvInteger", q, weight, zero, middle, pads=PADS, group=64)
        x = g.op("Mul", g.op("Cast", x, to=T.FLOAT), g.op("Mul", step, g.const(scale)))
    return g.model(x)


def qdq_not_fused(fixed):
    g = Graph()
    grid = (g.floats(1 / 32), g.const(0, np.uint8))
    x = g.op("QuantizeLinear", g.input("x", IMAGE), *grid)
    for _ in range(4):
        w, scale = to_int8(g.random(64, 64, 3, 3, fan_in=288))
        weight = g.op("DequantizeLinear", g.const(w), g.const(scale), g.const(0, np.int8))
        x = g.op("Conv", g.op("DequantizeLinear", x, *grid), weight, pads=PADS)
        x = g.op("QuantizeLinear", x if fixed else g.op("Max", x, g.floats(0)), *grid)
    return g.model(g.op("DequantizeLinear", x, *grid))


def nbits_accuracy_level(fixed):
    g, n = Graph(), 1024
    x = g.input("x", [1, n])
    for _ in range(4):
        packed = g.const(g.rng.randint(0, 256, (n, n // 32, 16)), np.uint8)
        scales = g.floats(g.rng.choice([-1, 1], n * n // 32) / 148)
        sizes = {"K": n, "N": n, "bits": 4, "block_size": 32, "accuracy_level": 4 * fixed}
        x = g.op("MatMulNBits", x, packed, scales, domain="com.microsoft", **sizes)
    return g.model(x)


def initializers_as_inputs(fixed):
    g = Graph()
    x = g.input("x", [4, 512])
    for _ in range(4):
        w = g.weight(512, 512)
        x = g.op(
            "Tanh", g.op("MatMul", x, g.op("Transpose", w if fixed else g.input(w, [512, 512])))
        )
    return g.model(x)


def dequantized_weights(fixed):
    g = Graph()
    w, scale = to_int8(g.random(256, 256, 3, 3, fan_in=288))
    weight = g.const(w * scale) if fixed else g.op("DequantizeLinear", g.const(w), g.const(scale))
    return g.model(g.op("Conv", g.input("x", [1, 256, 4, 4]), weight))


def loop_overhead(fixed):
    """The fixed model loops as often, over a body that is worth it."""
    g, width = Graph(), 448 if fixed else 4

    def step(body, _, state):
        return body.op("Tanh", body.op("MatMul", state, body.weight(width, width)))

    return g.model(loop(g, 10, g.input("x", [width, width]), step))


def all_position_logits(fixed):
    g = Graph()
    x = g.op("Tanh", g.op("MatMul", g.input("x", [1, 256, 128]), g.weight(128, 128)))
    if fixed:
        x = g.op("Slice", x, g.ints([-1]), g.ints([256]), g.ints([1]))
    return g.model(g.op("MatMul", x, g.weight(128, 8192)))


def kv_repeat(fixed):
    g, heads, group, past, size = Graph(), 2, 4, 2048, 64
    q = g.input("q", [1, heads * group, 1, size])

    def cache(name):
        t = g.input(name, [1, heads, past, size])
        if fixed:
            return t
        t = g.op("Expand", g.op("Unsqueeze", t, g.ints([2])), g.ints([1, heads, group, past, size]))
        return g.op("Reshape", t, g.ints([1, heads * group, past, size]))

    q = g.op("Reshape", q, g.ints([1, heads, group, size])) if fixed else q
    scores = g.op("MatMul", q, g.op("Transpose", cache("k"), perm=[0, 1, 3, 2]))
    return g.model(g.op("MatMul", g.op("Softmax", scores), cache("v")))


def layout_churn(fixed):
    g = Graph()
    x = g.input("x", [1, 32, 96, 96])
    for _ in range(4):
        x = g.op("Conv", x, g.weight(32, 32, 1, 1))
        if not fixed:
            x = g.op("LayerNormalization", g.op("Transpose", x, perm=[0, 2, 3, 1]), g.weight(32))
            x = g.op("Transpose", x, perm=[0, 3, 1, 2])
    return g.model(x)


def attention(fixed):
    g = Graph()
    q, k, v = (g.input(name, [1, 256, 32]) for name in "qkv")
    if fixed:
        return g.model(g.op("MultiHeadAttention", q, k, v, num_heads=4, domain="com.microsoft"))

    def split(x, perm):
        return g.op("Transpose", g.op("Reshape", x, g.ints([1, 256, 4, 8])), perm=perm)

    scores = g.op("MatMul", split(q, [0, 2, 1, 3]), split(k, [0, 2, 3, 1]))
    weights = g.op("Softmax", g.op("Add", scores, g.input("bias", [1, 1, 256, 256])))
    return g.model(g.op("MatMul", weights, split(v, [0, 2, 1, 3])))


def prelu(fixed):
    """The PRelu kernel of ORT 1.27 and 1.31 is slow on data of mixed sign."""
    g = Graph()
    x, slope = g.op("Sub", g.input("x", [1, 64, 64, 64]), g.floats(0.01)), g.weight(64, 1, 1)
    if not fixed:
        return g.model(g.op("PRelu", x, slope))
    return g.model(g.op("Add", g.op("Relu", x), g.op("Mul", g.op("Min", x, g.floats(0)), slope)))


def layer_norm(half=False):
    g = Graph()
    kind, dtype = (T.FLOAT16, np.float16) if half else (T.FLOAT, np.float32)
    scale, bias = (g.const(g.random(512), dtype) for _ in range(2))
    return g.model((g.op("LayerNormalization", g.input("x", [512, 512], kind), scale, bias), kind))


def weight_reader(fixed):
    g = Graph()
    x = g.input("x", [64 if fixed else 1, 2048])
    for _ in range(3):
        x = g.op("MatMul", x, g.weight(2048, 2048))
    return g.model(x)
