"""Models for `optimize --quality`, requests for them, and their quality by NumPy."""

import numpy as np
from onnx import TensorProto as T

from models.builder import Graph

WIDTH = 96


def write_requests(folder, requests):
    folder.mkdir()
    for i, feeds in enumerate(requests):
        np.savez(folder / f"{i}.npz", **feeds)
    return folder


def random_requests(count, shape, seed=0, edit=lambda x: x):
    rng = np.random.default_rng(seed)
    return [{"x": edit(rng.standard_normal(shape)).astype(np.float32)} for _ in range(count)]


def snr(expected, got):
    return 10 * np.log10(np.sum(np.square(expected, dtype=float)) / np.sum((expected - got) ** 2.0))


def kl(expected, got):
    def log_softmax(x):
        x = x.astype(float) - x.max(-1, keepdims=True)
        return x - np.log(np.exp(x).sum(-1, keepdims=True))

    p, q = log_softmax(expected), log_softmax(got)
    return (np.exp(p) * (p - q)).sum(-1).mean()


def one_layer(depth, columns, edit=lambda w: w, opset=17):
    g = Graph()
    weight = g.floats(edit(g.random(depth, columns)))
    return g.model(g.op("MatMul", g.input("x", ["rows", depth]), weight), opset=opset)


def layers_with(activations, depth=200, opset=17):
    """No size is a multiple of a block or a panel."""
    g = Graph()
    x = g.input("x", [1, "tokens", depth])
    for op, attributes in activations:
        x = g.op("MatMul", x, g.weight(depth, depth - 7))
        depth -= 7
        x = g.op(op, g.op("Add", x, g.weight(depth, fan_in=4)), **attributes)
    return g.model(x, opset=opset)


def branches(gains):
    """The sum of some layers, each times its gain. Its noise counts by the square of that."""
    g = Graph()
    x = g.input("x", ["rows", WIDTH])
    terms = [
        g.op("MatMul", x, g.floats(gain * g.random(WIDTH, WIDTH)), name=f"branch_{i}")
        for i, gain in enumerate(gains)
    ]
    return g.model(g.op("Sum", *terms))


def nested():
    """A layer in an If in an If, one that two branches share, and one in a Loop."""
    g = Graph()
    x, shared = g.input("x", ["rows", WIDTH]), g.weight(WIDTH, WIDTH)

    def is_positive(graph, value):
        return graph.op("Greater", graph.op("ReduceSum", value, keepdims=0), graph.floats(0))

    def product(prefix, value, weight=None):
        inner = Graph(prefix)
        weight = weight or inner.floats(g.random(WIDTH, WIDTH))
        return inner.graph(inner.op("MatMul", value, weight))

    then = Graph("then_")
    y = then.op("MatMul", x, shared)
    inner = {"then_branch": product("a_", y), "else_branch": product("b_", y)}
    then_branch = then.graph(then.op("If", is_positive(then, y), **inner))
    y = g.op("If", is_positive(g, x), then_branch=then_branch, else_branch=product("c_", x, shared))
    body = Graph("body_")
    body.input("i", [], T.INT64)
    keep, state = body.input("keep", [], T.BOOL), body.input("state", ["rows", WIDTH])
    step = body.op("MatMul", state, body.floats(g.random(WIDTH, WIDTH)))
    graph = body.graph((body.op("Identity", keep), T.BOOL), step)
    return g.model(g.op("Loop", g.ints(2), g.const(True), y, body=graph))


def convolutions(axes):
    """With a residual, a stride, a LeakyRelu in front, and layers that have to stay in float."""
    g = Graph()

    def conv(x, columns, channels, taps, **attributes):
        weight = g.weight(columns, channels, *[taps] * axes, fan_in=channels * taps**axes)
        return g.op("Conv", x, weight, g.weight(columns), pads=[taps // 2] * 2 * axes, **attributes)

    x = g.op("Relu", conv(g.input("x", [1, 3, *["size"] * axes]), 34, 3, 3))
    x = g.op("Relu", g.op("Add", conv(x, 34, 34, 3), x))
    x = conv(x, 34, 1, 3, group=34)
    x = conv(g.op("LeakyRelu", x, alpha=0.1), 50, 34, 3, strides=[2] * axes)
    return g.model(g.op("Tanh", conv(x, 17, 50, 1)))


def with_blocks(model, bits, block_size, has_zero_points=False):
    """Replaces each MatMul of a weight by a MatMulNBits with random blocks."""
    g = Graph("blocks_")
    shapes = {weight.name: weight.dims for weight in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type != "MatMul" or node.input[1] not in shapes:
            continue
        depth, columns = shapes[node.input[1]]
        blocks = -(-depth // block_size)
        packed = g.rng.randint(0, 256, (columns, blocks, block_size * bits // 8))
        scales = g.rng.uniform(0.5, 1.5, columns * blocks) * 3 / 2**bits / np.sqrt(depth)
        inputs = [node.input[0], g.const(packed, np.uint8), g.floats(scales)]
        if has_zero_points:
            zero_points = g.rng.randint(100, 150, columns * -(-blocks * bits // 8))
            inputs.append(g.const(zero_points, np.uint8))
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
        g.op("MatMulNBits", *inputs, out=node.output[0], domain="com.microsoft", **sizes)
        node.CopyFrom(g.nodes[-1])
    used = {name for node in model.graph.node for name in node.input}
    weights = [w for w in [*model.graph.initializer, *g.weights] if w.name in used]
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(weights)
    return model
