"""Small models that each show one thing on a GPU: many launches, or an obstacle to capture."""

import numpy as np
import onnx
from onnx import TensorProto as T

from models.builder import Graph, loop

LAUNCHES = 200


def save_requests(model, *batches):
    """A folder beside the model's file, with one request for each size of the batch."""
    folder, rng = model.with_name("requests"), np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    _, *item = onnx.load(model).graph.input[0].type.tensor_type.shape.dim
    for batch in batches:
        shape = [batch, *(axis.dim_value for axis in item)]
        np.savez(folder / f"{batch}.npz", x=rng.random(shape, np.float32))
    return folder


def chain(g, x, count=LAUNCHES):
    for i in range(count):
        x = g.op(("Tanh", "Sigmoid")[i % 2], x)
    return x


def launch_bound(middle=lambda g, x: x, more_outputs=lambda g, x: []):
    g = Graph()
    x = chain(g, g.input("x", ["batch", 8, 8]))
    return g.model(chain(g, middle(g, x), 2), *more_outputs(g, x))


def _batch_size(g, x):
    return g.op("Cast", g.op("Gather", g.op("Shape", x), g.ints(0)), to=T.FLOAT)


def _determinants(g, x):
    return g.op("Add", x, g.op("Unsqueeze", g.op("Det", x), g.ints([1, 2])))


BLOCKED = {
    "control-flow": lambda: launch_bound(
        lambda g, x: loop(g, 2, x, lambda b, _, s: b.op("Neg", s))
    ),
    "data-dependent-shapes": lambda: launch_bound(
        more_outputs=lambda g, x: [(g.op("NonZero", x), T.INT64)]
    ),
    "random-numbers": lambda: launch_bound(lambda g, x: g.op("RandomUniformLike", x)),
    "cpu-nodes": lambda: launch_bound(_determinants),
    "host-input": lambda: launch_bound(
        lambda g, x: g.op("Tile", x, g.input("repeats", [3], T.INT64))
    ),
    "host-output": lambda: launch_bound(more_outputs=lambda g, x: [(g.op("Shape", x), T.INT64)]),
    "copied-sizes": lambda: launch_bound(lambda g, x: g.op("Div", x, _batch_size(g, x))),
}


def layers(kind=np.float32, count=2, width=512):
    """Products, each with 1 MB of weights if they are float32."""
    g = Graph()
    element = T.FLOAT if kind is np.float32 else T.FLOAT16
    x = g.input("x", ["batch", width], element)
    for _ in range(count):
        x = g.op("Tanh", g.op("MatMul", x, g.const(g.random(width, width), kind)))
    return g.model((x, element))


def convolutions(count=2):
    g = Graph()
    x = g.input("x", [1, 8, 16, 16])
    for _ in range(count):
        x = g.op("Tanh", g.op("Conv", x, g.weight(8, 8, 3, 3, fan_in=72), pads=[1] * 4))
    return g.model(x)


def attention(element=T.FLOAT16):
    g = Graph()
    x = g.input("x", [1, 64, 128], element)
    y = g.op("MultiHeadAttention", x, x, x, num_heads=2, domain="com.microsoft")
    return g.model((y, element))
