"""A rewrite finds its pattern behind an Identity, and inside subgraphs and functions."""

import numpy as np
import pytest
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph, loop
from rewriting import assert_same_outputs, operator_counts, optimize

WIDTH = 24


def swiglu(g, gate, up, between=lambda x: x):
    activated = g.op("Mul", between(gate), between(g.op("Sigmoid", between(gate))))
    return g.op("Mul", between(activated), up)


def behind_identities(g, x, up):
    return g.model(swiglu(g, x, up, between=lambda value: g.op("Identity", value)))


def branches(g, x, up):
    first, second = Graph("then_"), Graph("else_")
    return g.op(
        "If",
        "flag",
        then_branch=first.graph(swiglu(first, x, up)),
        else_branch=second.graph(swiglu(second, up, x)),
    )


def in_if(g, x, up):
    return g.model(branches(g, x, up))


def in_loop(g, x, up):
    return g.model(loop(g, 3, x, lambda body, _, state: swiglu(body, state, up)))


def in_if_in_loop(g, x, up):
    return g.model(loop(g, 2, x, lambda body, _, state: branches(body, state, up)))


def in_scan(g, x, up):
    body = Graph("body_")
    row = swiglu(body, body.input("x_row", [WIDTH]), body.input("up_row", [WIDTH]))
    return g.model(g.op("Scan", x, up, body=body.graph(row), num_scan_inputs=2))


def in_function(g, x, up):
    body, opsets = Graph(), [helper.make_opsetid("", 17)]
    result = swiglu(body, "gate", "up")
    model = g.model(g.op("SwiGLU", x, up, domain="own"))
    function = helper.make_function("own", "SwiGLU", ["gate", "up"], [result], body.nodes, opsets)
    model.functions.append(function)
    return model


@pytest.mark.parametrize(
    ("place", "count"),
    [
        (behind_identities, 1),
        (in_if, 2),
        (in_loop, 1),
        (in_if_in_loop, 2),
        (in_scan, 1),
        (in_function, 1),
    ],
)
def test_a_gated_activation_is_fused_wherever_it_is(place, count, save):
    g = Graph()
    g.input("flag", [], T.BOOL)
    path = save(place(g, g.input("x", ["rows", WIDTH]), g.input("up", ["rows", WIDTH])))
    result = optimize(path, "--only", "gated-activation")
    rewrite = result["rewrites"]["gated-activation"]
    assert rewrite["kept"] and rewrite["matches"] == count, rewrite["reason"]
    counts = operator_counts(result["out"])
    assert (counts["GatedSilu"], counts["Sigmoid"]) == (count, 0)
    x, up = np.random.default_rng(0).standard_normal((2, 11, WIDTH), np.float32)
    for flag in (False, True):
        assert_same_outputs(result["out"], path, {"flag": np.array(flag), "x": x, "up": up})
