"""A layer of cross-attention that is spelled out, and its inputs."""

import numpy as np
import onnx

from models.builder import Graph


def encoder_layer(mask_shape, finish=lambda g, y: y, nan_guard=False, by_head=False):
    """As BERT's export has it, with the two Transposes of the keys merged. Or else the keys and
    values come `by_head`, as they do from the cache of an encoder's output."""
    g = Graph()
    x = g.input("x", ["batch", "tokens", 24])

    def heads(source, order):
        split = g.op("Reshape", g.op("MatMul", source, g.weight(24, 24)), g.ints([0, 0, 3, 8]))
        return g.op("Transpose", split, perm=order)

    if by_head:
        keys, values = (g.input(name, ["batch", 3, "frames", 8]) for name in ("keys", "values"))
        keys = g.op("Transpose", keys, perm=[0, 1, 3, 2])
    else:
        memory = g.input("memory", ["batch", "frames", 24])
        keys, values = heads(memory, [0, 2, 3, 1]), heads(memory, [0, 2, 1, 3])
    scores = g.op("MatMul", heads(x, [0, 2, 1, 3]), keys)
    if mask_shape:
        scores = g.op("Add", scores, g.input("mask", mask_shape))
    weights = g.op("Softmax", scores, axis=-1)
    if nan_guard:
        weights = g.op("Where", g.op("IsNaN", weights), g.floats(0), weights)
    y = g.op("Transpose", g.op("MatMul", weights, values), perm=[0, 2, 1, 3])
    return g.model(finish(g, g.op("Reshape", y, g.ints([0, 0, 24]))))


def encoder_feeds(path, batch, tokens, frames):
    sizes, rng = {"batch": batch, "tokens": tokens, "frames": frames}, np.random.default_rng(0)
    return {
        port.name: rng.standard_normal(
            [sizes.get(dim.dim_param, dim.dim_value) for dim in port.type.tensor_type.shape.dim],
            np.float32,
        )
        for port in onnx.load(path).graph.input
    }
