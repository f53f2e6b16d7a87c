"""Models that a CUDA provider takes whole, or whose ports it cannot take."""

import numpy as np
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph
from models.language_models import declared

VOCABULARY, HEADS, KV_HEADS, SIZE = 256, 4, 2, 64


def copier(wrong=False):
    """Only copies its input, which the stand-in carries out too. The wrong one copies a weight."""
    g = Graph()
    x = g.input("x", ["rows", 8])
    return g.model(g.op("Identity", g.weight(1, 8) if wrong else x, out="y"))


def half_decoder(logits=T.FLOAT16, layers=2):
    """GroupQueryAttention in float16, with heads of a size that XQA takes."""
    g, width = Graph(), HEADS * SIZE

    def weight(*shape, fan_in=None):
        return g.const(g.random(*shape, fan_in=fan_in), np.float16)

    ids = g.input("input_ids", ["batch", "seq"], T.INT64)
    mask = g.input("attention_mask", ["batch", "total"], T.INT64)
    seen = g.op("ReduceSum", mask, g.ints([1]), keepdims=0)
    last = g.op("Cast", g.op("Sub", seen, g.ints(1)), to=T.INT32)
    total = g.op("Cast", g.op("Gather", g.op("Shape", mask), g.ints(1)), to=T.INT32)
    x, presents = g.op("Gather", weight(VOCABULARY, width, fan_in=1), ids), []
    for layer in range(layers):
        qkv = [g.op("MatMul", x, weight(width, n * SIZE)) for n in (HEADS, KV_HEADS, KV_HEADS)]
        past = [
            g.input(f"past_key_values.{layer}.{part}", ["batch", KV_HEADS, "past", SIZE], T.FLOAT16)
            for part in ("key", "value")
        ]
        sizes = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "domain": "com.microsoft"}
        y = g.op("GroupQueryAttention", *qkv, *past, last, total, outputs=3, **sizes)[0]
        g.nodes[-1].output[1:] = [f"present.{layer}.key", f"present.{layer}.value"]
        presents += [(name, T.FLOAT16) for name in g.nodes[-1].output[1:]]
        x = g.op("Add", x, g.op("MatMul", y, weight(width, width, fan_in=width / 4)))
    scores = g.op("MatMul", x, weight(width, VOCABULARY))
    model = g.model((g.op("Cast", scores, to=logits, out="logits"), logits), *presents)
    cache = ["batch", KV_HEADS, "total", SIZE]
    declared(model.graph, logits=["batch", "seq", VOCABULARY], rest=cache)
    return model


def classifier():
    """Takes a string besides its numbers, and gives strings, a sequence and a sequence of maps."""
    g = Graph()
    scores = g.op("Softmax", g.op("MatMul", g.input("x", [1, 8]), g.weight(8, 2)), out="scores")
    g.op("Cast", scores, to=T.STRING, out="text")
    g.op("Identity", g.input("name", [1], T.STRING), out="echo")
    g.op("SequenceConstruct", scores, out="list")
    g.op("ZipMap", scores, classlabels_int64s=[0, 1], domain="ai.onnx.ml", out="maps")
    model = g.model("scores", ("text", T.STRING), ("echo", T.STRING))
    entry = helper.make_map_type_proto(T.INT64, helper.make_tensor_type_proto(T.FLOAT, []))
    model.graph.output.append(helper.make_tensor_sequence_value_info("list", T.FLOAT, None))
    model.graph.output.append(
        helper.make_value_info("maps", helper.make_sequence_type_proto(entry))
    )
    return model


def data_dependent():
    """NonZero waits for the device to learn its output's size."""
    g = Graph()
    return g.model((g.op("NonZero", g.op("Relu", g.input("x", [4, 8]))), T.INT64))


def square():
    g = Graph()
    x = g.input("x", ["n", "n"])
    return g.model(g.op("MatMul", x, x))
