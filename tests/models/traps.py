"""Models that tempt an optimizer to trust its samples, each with inputs that reveal the mistake."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper, numpy_helper

from models.builder import Graph

HEADS, SIZE, VOCABULARY = 2, 8, 128
WIDTH = HEADS * SIZE


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


class Layers(Graph):
    def dim(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def unsqueeze(self, x, *axes):
        return self.op("Unsqueeze", x, self.ints(axes))

    def columns(self, x, start, end):
        return self.op("Slice", x, self.ints([start]), self.ints([end]), self.ints([-1]))

    def project(self, x, rows, columns):
        return self.op("MatMul", x, self.weight(rows, columns))

    def swiglu(self, gate, up):
        return self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)


class Decoder(Layers):
    """One causal layer with a cache and a padding mask. Each subclass changes one thing."""

    def scale(self):
        return self.floats(SIZE**-0.5)

    def visible(self, queries, keys):
        return self.op("LessOrEqual", keys, queries)

    def unpadded(self, visible):
        kept = self.op("Cast", "attention_mask", to=T.BOOL)
        return self.op("And", visible, self.unsqueeze(kept, 1, 2))

    def heads(self, x):
        x = self.op("Reshape", self.project(x, WIDTH, WIDTH), self.ints([0, 0, HEADS, SIZE]))
        return self.op("Transpose", x, perm=[0, 2, 1, 3])

    def cache(self, part, x):
        past = self.input(f"past_key_values.0.{part}", ["batch", HEADS, "past", SIZE])
        return self.op("Concat", past, self.heads(x), axis=2, out=f"present.0.{part}")

    @classmethod
    def build(cls):
        g = cls()
        ids = g.input("input_ids", ["batch", "seq"], T.INT64)
        g.input("attention_mask", ["batch", "total"], T.INT64)
        x = g.op("Gather", g.weight(VOCABULARY, WIDTH, fan_in=1), ids)
        q, k, v = g.heads(x), g.cache("key", x), g.cache("value", x)
        past = g.dim("past_key_values.0.key", 2)
        total = g.op("Add", past, g.dim(ids, 1))
        queries = g.unsqueeze(g.op("Range", past, total, g.ints(1)), 1)
        visible = g.unpadded(g.visible(queries, g.op("Range", g.ints(0), total, g.ints(1))))
        bias = g.op("Where", visible, g.floats(0), g.floats(np.finfo(np.float32).min))
        scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2]))
        scores = g.op("Add", g.op("Mul", scores, g.scale()), bias)
        y = g.op("MatMul", g.op("Softmax", scores, axis=-1), v)
        y = g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), g.ints([0, 0, WIDTH]))
        logits = g.op("Identity", g.project(y, WIDTH, VOCABULARY), out="logits")
        caches = [(name, T.FLOAT, ["batch", HEADS, None, SIZE]) for name in (k, v)]
        return g.model((logits, T.FLOAT, ["batch", None, VOCABULARY]), *caches)


class IgnoresMask(Decoder):
    def unpadded(self, visible):
        return visible


class ScalesByLength(Decoder):
    """A temperature that steps up every 512 tokens."""

    def scale(self):
        steps = self.op("Div", self.dim("attention_mask", -1), self.ints(512))
        factor = self.op("Add", self.op("Cast", steps, to=T.FLOAT), self.floats(1))
        return self.op("Mul", factor, super().scale())


class SeesWithinSpan(Decoder):
    """The tokens at positions 12 to 17, such as an image's, all see each other."""

    def inside(self, positions):
        return self.op("Equal", self.op("Div", positions, self.ints(6)), self.ints(2))

    def visible(self, queries, keys):
        both = self.op("And", self.inside(queries), self.inside(keys))
        return self.op("Or", super().visible(queries, keys), both)


class SeesGivenPrefix(Decoder):
    """The prefix is as long as a further input, whose size the samples never change."""

    def visible(self, queries, keys):
        length = self.dim(self.input("prefix_embeds", ["batch", "prefix_len", WIDTH]), 1)
        return self.op("Or", super().visible(queries, keys), self.op("Less", keys, length))


def step(past, new_tokens, mask_length=None):
    return {
        "input_ids": np.arange(5, 5 + new_tokens)[None],
        "attention_mask": np.ones((1, mask_length or past + new_tokens), np.int64),
        "past_key_values.0.key": normal(1, HEADS, past, SIZE, seed=1),
        "past_key_values.0.value": normal(1, HEADS, past, SIZE, seed=2),
    }


def quantized_labels():
    """A classifier with int8 weights that gives only its labels."""
    g = Graph()
    weight = g.const(np.clip(normal(64, 32) * 40, -127, 127), np.int8)
    weight = g.op("DequantizeLinear", weight, g.floats(np.linspace(0.01, 0.012, 32)), axis=1)
    scores = g.op("MatMul", g.input("x", ["batch", 64]), weight)
    return g.model((g.op("ArgMax", scores, axis=1, keepdims=0), T.INT64, ["batch"]))


def squeezed_rank():
    """`x.squeeze()` has one axis fewer when there is one token."""
    g = Layers()
    x = g.op("Squeeze", g.input("x", [1, "seq", 32]))
    return g.model(g.op("Add", g.project(g.swiglu(x, g.op("Neg", x)), 32, 8), g.weight(8)))


def undeclared_shape(head):
    """The first 64 columns of an input whose shape is not declared."""
    g = Layers()
    x = g.input("x", None)
    y = g.swiglu(g.columns(x, 0, 32), g.columns(x, 32, 64))
    return g.model(g.op("Add", g.project(y, 32, 8), g.weight(8)) if head else y)


def repeated_keys():
    g = Layers()
    q, k = g.input("q", ["batch", 4, "seq", 8]), g.input("k", ["batch", 2, "keys", 8])
    k = g.op("Expand", g.unsqueeze(k, 2), g.ints([1, 1, 2, 1, 1]))
    sizes = g.op("Concat", g.dim(q, [0, 1]), g.dim(k, [3, 4]), axis=0)
    k = g.op("Transpose", g.op("Reshape", k, sizes, allowzero=1), perm=[0, 1, 3, 2])
    return g.model((g.op("MatMul", q, k), T.FLOAT, ["batch", 4, "seq", "keys"]))


def default_input():
    """A setting with a default, which is no weight."""
    g = Graph()
    g.weights.append(numpy_helper.from_array(np.ones(1, np.float32), "temperature"))
    scaled = g.op("Div", g.input("x", ["batch", 8]), g.input("temperature", [1]))
    return g.model((g.op("Softmax", scaled), T.FLOAT, ["batch", 8]))


def prelu_layer(seed):
    g = Graph()
    y = g.op("MatMul", g.input("x", ["batch", 64]), g.const(normal(64, 64, seed=seed) / 8))
    return g.model((g.op("PRelu", y, g.floats([0.1])), T.FLOAT, ["batch", 64]))


def function_weight():
    """Its one large tensor is a Constant inside a function."""
    g, body = Graph(), Graph()
    weight = body.op("Constant", value=numpy_helper.from_array(normal(64, 64), "w"))
    product, opsets = body.op("MatMul", "a", weight), [helper.make_opsetid("", 17)]
    y = g.op("Linear", g.input("x", ["batch", 64]), domain="own")
    model = g.model((y, T.FLOAT, ["batch", 64]))
    linear = helper.make_function("own", "Linear", ["a"], [product], body.nodes, opsets)
    model.functions.append(linear)
    return model


@dataclass(frozen=True)
class Trap:
    build: Callable
    revealing_inputs: dict
    flags: tuple = ()  # for `optimize`, which never gets the revealing inputs
    external_data: bool = False

    def write(self, folder):
        folder.mkdir(parents=True)
        options = {"location": "model.onnx_data", "convert_attribute": True}
        path = folder / "model.onnx"
        onnx.save(self.build(), path, save_as_external_data=self.external_data, **options)
        return path


ROW = {"x": normal(1, 64)}
SHAPE_FLAG = ("--shape", "x=4x64")

TRAPS = {
    "short_mask": Trap(Decoder.build, step(20, 1, mask_length=1)),
    "unused_mask": Trap(IgnoresMask.build, step(20, 3, mask_length=3)),
    "length_scale": Trap(ScalesByLength.build, step(600, 1)),
    "late_span": Trap(SeesWithinSpan.build, step(0, 24)),
    "given_prefix": Trap(
        SeesGivenPrefix.build,
        step(0, 24) | {"prefix_embeds": normal(1, 8, WIDTH)},
        ("--dim", "prefix_len=1"),
    ),
    "quantized_labels": Trap(quantized_labels, {"x": normal(2000, 64)}),
    "squeezed_rank": Trap(squeezed_rank, {"x": normal(1, 1, 32)}),
    "unknown_width": Trap(lambda: undeclared_shape(head=False), {"x": normal(4, 96)}, SHAPE_FLAG),
    "unknown_rank": Trap(lambda: undeclared_shape(head=True), {"x": normal(2, 4, 64)}, SHAPE_FLAG),
    "empty_batch": Trap(repeated_keys, {"q": normal(0, 4, 3, 8), "k": normal(0, 2, 5, 8)}),
    "default_input": Trap(default_input, {"x": normal(2, 8), "temperature": np.float32([0.5])}),
    "function_data": Trap(function_weight, ROW, external_data=True),
    "same_data_a": Trap(lambda: prelu_layer(1), ROW, external_data=True),
    "same_data_b": Trap(lambda: prelu_layer(2), ROW, external_data=True),
}
