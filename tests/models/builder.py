"""Builds an ONNX graph, one node at a time."""

import numpy as np
from onnx import TensorProto as T
from onnx import helper, numpy_helper


class Graph:
    def __init__(self, prefix=""):
        self.prefix, self.nodes, self.weights, self.inputs = prefix, [], [], []
        self.rng = np.random.RandomState(0)

    def input(self, name, shape, kind=T.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def const(self, value, dtype=None):
        name = f"{self.prefix}w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def ints(self, value):
        return self.const(value, np.int64)

    def floats(self, value):
        return self.const(value, np.float32)

    def random(self, *shape, fan_in=None):
        return (self.rng.standard_normal(shape) / np.sqrt(fan_in or shape[0])).astype(np.float32)

    def weight(self, *shape, fan_in=None):
        return self.const(self.random(*shape, fan_in=fan_in))

    def op(self, kind, *inputs, name=None, module=None, out=None, outputs=1, **attributes):
        unique = f"{self.prefix}{kind}_{len(self.nodes)}"
        if name is None:
            name = f"/{module}/{unique}" if module else unique
        outs = [out] if out else [f"{unique}.{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, outs, name=name, **attributes))
        return outs[0] if outputs == 1 else outs

    def graph(self, *outputs):
        """Each output is a name, or a tuple of a name, a type and perhaps a shape."""
        ports = [(o, T.FLOAT) if isinstance(o, str) else o for o in outputs]
        infos = [helper.make_tensor_value_info(*(*port, None)[:3]) for port in ports]
        return helper.make_graph(self.nodes, self.prefix or "g", self.inputs, infos, self.weights)

    def model(self, *outputs, opset=17, ir_version=8):
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid("", opset)] + [helper.make_opsetid(d, 1) for d in domains]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=ir_version)


def loop(g, trips, state, step):
    body = Graph("body_")
    index, keep = body.input("i", [], T.INT64), body.input("keep", [], T.BOOL)
    result = step(body, index, body.input("state", None))
    graph = body.graph((body.op("Identity", keep), T.BOOL), result)
    return g.op("Loop", g.ints(trips), g.const(True), state, body=graph, name="loop")
