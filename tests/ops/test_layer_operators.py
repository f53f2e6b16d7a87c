"""Our operators for layers, as docs/operators.md defines them, against NumPy in float64."""

import numpy as np
import pytest
from onnx import TensorProto as T

from models.builder import Graph
from rewriting import OUR_DOMAIN, assert_close, kernel_session

RNG = np.random.default_rng(0)
NO_ACTIVATION = {"activation": "Identity", "alpha": 0.0, "beta": 0.0}


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def run(op, inputs, constants=(), outputs=1, **attributes):
    """Inputs at the positions `constants` are weights. All numbers of threads must agree."""
    g, feeds, names = Graph(), {}, []
    for position, array in enumerate(inputs):
        if position in constants:
            names.append(g.const(array))
        else:
            names.append(
                g.input(f"x{position}", None, T.INT64 if array.dtype == np.int64 else T.FLOAT)
            )
            feeds[names[-1]] = array
    results = g.op(op, *names, domain=OUR_DOMAIN, outputs=outputs, **attributes)
    model = g.model(*np.atleast_1d(results))
    one, three = (kernel_session(model, threads).run(None, feeds) for threads in (1, 3))
    np.testing.assert_equal(one, three)
    return one


def assert_near(got, *expected, tolerance=2e-5):
    assert_close(got, [np.asarray(array, np.float32) for array in expected], tolerance)


def in_panels(weights):
    """The last axis has the columns."""
    padded = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, -weights.shape[-1] % 32)])
    return np.moveaxis(padded.reshape(*weights.shape[:-1], -1, 32), -2, 0).copy()


@pytest.mark.parametrize(
    "shapes", [[(3, 700, 33), (33,), (3, 1, 1)], [(), (1,), ()], [(0, 4), (4,), (1,)]]
)
def test_a_program_broadcasts_its_operands(shapes):
    a, b, c = (np.asarray(normal(*shape)) for shape in shapes)
    got = run("Elementwise_95", [a, b, c], program="Mul 0 1; Sin 3; Add 4 2; Max 5 0")
    assert_near(got, np.maximum(np.sin(a.astype(float) * b) + c, a))


def test_a_layer_norm_gives_its_input_too():
    scale, shift, x, skip = normal(70), normal(70), normal(4, 300, 70) + 100, normal(300, 70)
    got = run(
        "LayerNormAndInput_0", [scale, shift, x, skip], outputs=2, program="Add 0 1", epsilon=0.1
    )
    total = (x + skip).astype(float)
    centered = total - total.mean(-1, keepdims=True)
    assert_near(
        got, centered / np.sqrt(centered.var(-1, keepdims=True) + 0.1) * scale + shift, total
    )


@pytest.mark.parametrize("rows", [0, 1, 13, 400])
def test_a_linear_layer(rows):
    x, weights, bias = normal(rows, 500), normal(500, 75), normal(75)
    activation = {"activation": "LeakyRelu", "alpha": 0.25, "beta": 0.0}
    got = run("Linear_0", [x, in_panels(weights), bias], [1, 2], columns=75, **activation)
    y = x.astype(float) @ weights + bias
    assert_near(got, np.where(y < 0, y / 4, y))


def window(stride=1, group=1):
    sizes = {"strides": [stride] * 2, "dilations": [1, 1], "pads": [1, 1, 1, 1]}
    return sizes | {"group": group, "slope": 1.0} | NO_ACTIVATION


@pytest.mark.parametrize(("stride", "group"), [(1, 1), (2, 1), (1, 40), (2, 40)])
@pytest.mark.parametrize("has_constant_filter", [False, True])
def test_a_convolution_with_its_residual(stride, group, has_constant_filter):
    x, weights, bias = normal(2, 30, 21, 40), normal(3, 3, 40 // group, 40), normal(40)
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]).astype(float)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[
        :, ::stride, ::stride
    ]
    y = np.einsum("nhwcij,ijck->nhwk" if group == 1 else "nhwkij,ijck->nhwk", windows, weights)
    inputs = [x, in_panels(weights), bias, residual := normal(*y.shape)]
    got = run("ChannelsLastConv_0", inputs, [1, 2] * has_constant_filter, **window(stride, group))
    assert_near(got, y + bias + residual)


def test_moments_are_exact_far_from_zero():
    x = normal(2, 900, 5, 19) + 1000
    got = run("ChannelMoments_0", [x], outputs=2)
    wide = x.astype(float)
    assert_near(got, wide.mean((1, 2), keepdims=True), wide.var((1, 2), keepdims=True))
    assert_near(run("ChannelMeans_0", [x]), got[0])


def test_rows_with_one_index_add_up():
    data, indices, updates = normal(5, 3, 7), RNG.integers(-5, 5, (200, 1, 1)), normal(200, 3, 7)
    expected = data.astype(float)
    np.add.at(expected, indices.ravel(), updates)
    assert_near(run("ScatterAddRows", [data, indices, updates]), expected)


@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (50, 3), (130, 600), (0, 4)])
def test_attention_by_token(queries, keys):
    q, k, v, bias = (
        normal(2, queries, 60),
        normal(2, keys, 60),
        normal(2, keys, 60),
        normal(2, 1, 1, keys),
    )
    sizes = {"num_heads": 3, "kv_num_heads": 3, "head_size": 20, "scale": 0.3, "softcap": 0.0}
    q3, k3, v3 = (x.reshape(2, x.shape[1], 3, 20).astype(float) for x in (q, k, v))
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q3, k3) * 0.3 + bias)
    y = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v3)
    assert_near(run("TokenAttention_0", [q, k, v, bias], **sizes), y.reshape(q.shape))


FILTER = [in_panels(normal(3, 3, 4, 8)), normal(8)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "saying"),
    [
        ("Elementwise_0", [normal(3), normal(4)], {"program": "Add 0 1"}, "do not broadcast"),
        ("Elementwise_0", [normal(3)], {"program": "Add 0 1"}, "not a program"),
        ("Elementwise_0", [normal(3)], {"program": "Tan 0"}, "not a program"),
        (
            "LayerNorm_0",
            [normal(3), normal(4), normal(2, 4)],
            {"program": "", "epsilon": 1.0},
            "scale",
        ),
        ("ChannelsLastConv_0", [normal(1, 5, 5, 3), *FILTER], window(), "4 channels"),
        ("ChannelsLastConv_0", [normal(1, 5, 5, 4), *FILTER, normal(8)], window(), "residual"),
        ("ChannelsLastConv_0", [normal(1, 5, 5, 4), *FILTER], window(0), "positive stride"),
        ("ChannelsLastConv_0", [normal(1, 5, 5, 4), *FILTER], window(group=2), "group is 2"),
        ("ChannelMeans_0", [normal(3, 3)], {}, "three axes"),
        ("ScatterAddRows", [normal(2, 3), np.array([[2]]), normal(1, 3)], {}, "out of bounds"),
        ("ScatterAddRows", [normal(2, 3), np.array([[0]]), normal(1, 4)], {}, "a row of data"),
    ],
)
def test_bad_inputs_are_errors(op, inputs, attributes, saying):
    with pytest.raises(Exception, match=saying):
        run(op, inputs, **attributes)
