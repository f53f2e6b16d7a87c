"""The quantized operators, as docs/operators.md defines them, against NumPy in float64."""

import numpy as np
import pytest
from onnx import helper

from harness import by, profile
from models.builder import Graph
from rewriting import OUR_DOMAIN, assert_close, kernel_session

RNG = np.random.default_rng(0)
ISAS = ["scalar", "avx2", "avxvnni", "avx512", ""]
LEAKY = {"activation": "LeakyRelu", "alpha": 0.5, "beta": 0.0}


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def leaky(x, slope=0.5):
    return np.where(x < 0, x * np.float32(slope), x)


def one_node(op, weights, shape=None, fed=(), **attributes):
    """The weights that are named in `fed` are inputs of the model, and the others constants."""
    g = Graph()
    first = np.dtype(np.int64 if "Gather" in op else np.float32)
    names = [g.input("x", shape, helper.np_dtype_to_tensor_dtype(first))]
    for name, array in weights.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        names.append(g.input(name, None, kind) if name in fed else g.const(array, array.dtype))
    return g.model(g.op(op, *names, domain=OUR_DOMAIN, **attributes))


def session(op, weights, threads=1, **options):
    return kernel_session(one_node(op, weights, **options), threads)


class Matrix:
    def __init__(self, bits, depth, columns, block_size, fill=None):
        zero, blocks, panels = 1 << bits - 1, -(-depth // block_size), -(-columns // 32)
        stored = np.full((blocks * block_size, panels * 32), zero, np.uint8)
        stored[:depth, :columns] = (
            RNG.integers(0, 2 * zero, (depth, columns)) if fill is None else fill
        )
        scales = (normal(blocks, panels * 32) / zero).astype(np.float16)
        scales[0, 1] = 0
        quads = stored.reshape(-1, 4, panels, 32).transpose(2, 0, 3, 1)
        self.bits, self.attributes = bits, {"columns": columns, "block_size": block_size}
        self.input_scales = (2.0 ** RNG.integers(-2, 3, depth)).astype(np.float32)
        self.weights = {
            "panels": quads if bits == 8 else quads[:, 0::2] | quads[:, 1::2] << 4,
            "scales": scales.reshape(blocks, panels, 32).transpose(1, 0, 2),
            "input_scales": self.input_scales,
        }
        self.scaled = ((stored - float(zero)) * scales.repeat(block_size, 0))[:depth, :columns]

    def linear(self, activation_bits, bias=None, changes=(), **options):
        zeros = np.zeros(self.scaled.shape[1], np.float32)
        weights = self.weights | {"bias": zeros if bias is None else bias} | dict(changes)
        options = self.attributes | LEAKY | {"activation_bits": activation_bits} | options
        return session(f"QuantizedLinear{self.bits}_7", weights, **options)

    def gather(self, **options):
        return session(f"QuantizedGather{self.bits}", self.weights, **self.attributes, **options)

    def check(self, got, x, bias=0.0, step=0.0):
        """Each value may be off by half a `step`, which is a share of the largest in its block."""
        x, size = x.astype(float) * self.input_scales, self.attributes["block_size"]
        largest = np.maximum.reduceat(abs(x), range(0, x.shape[-1], size), -1)
        errors = largest.repeat(size, -1)[..., : x.shape[-1]] * step / 2 + abs(x) * 2e-6
        wanted = leaky(x @ self.scaled + bias)
        assert got.shape == wanted.shape
        assert (abs(got - wanted) <= errors @ abs(self.scaled) + np.abs(bias) * 1e-6).all()


def step_of(activation_bits):
    return 1 / ((1 << activation_bits - 1) - 1)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("activation_bits", [7, 8, 14])
@pytest.mark.parametrize("sizes", [(1, 1, 32), (7, 33, 4096), (200, 450, 64), (2100, 70, 2112)])
def test_a_linear_layer_of_any_rank(bits, activation_bits, sizes):
    matrix, bias = Matrix(bits, *sizes), normal(sizes[1])
    one, three = (matrix.linear(activation_bits, bias, threads=n) for n in (1, 3))
    for rows in [(), (0,), (2, 0), (2,), (13,), (3, 67)]:
        x = normal(*rows, sizes[0])
        (got,) = three.run(None, {"x": x})
        matrix.check(got, x, bias, step_of(activation_bits))
        np.testing.assert_array_equal(got, one.run(None, {"x": x})[0])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("activation_bits", [7, 8, 14])
def test_values_that_need_no_rounding_give_the_exact_product(
    monkeypatch, isa, bits, activation_bits
):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    matrix, limit = Matrix(bits, 150, 97, 64), round(1 / step_of(activation_bits))
    x = RNG.integers(-limit, limit, (11, 150)).astype(np.float32)
    x[:, ::64] = limit
    x /= matrix.input_scales
    matrix.check(matrix.linear(activation_bits).run(None, {"x": x})[0], x)
    for fill in (0, (1 << bits) - 1):
        matrix = Matrix(bits, 8192, 3, 8192, fill)
        x = np.array([[1], [-1]], np.float32) / matrix.input_scales
        matrix.check(matrix.linear(activation_bits).run(None, {"x": x})[0], x)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("activation_bits", [7, 8, 14])
def test_each_row_keeps_its_size_and_its_nan(monkeypatch, isa, activation_bits):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    matrix = Matrix(8, 70, 40, 32)
    x = normal(7, 70) * np.array([[0], [1e-32], [1e35], [1], [1], [1], [1]], np.float32)
    x[4, 0], x[5, 69], x[6, 33] = np.nan, np.inf, -np.inf
    (got,) = matrix.linear(activation_bits).run(None, {"x": x})
    matrix.check(got[:4], x[:4], step=step_of(activation_bits))
    assert np.isnan(got[4:]).all()


@pytest.mark.parametrize("bits", [8, 4])
def test_each_index_picks_a_column(bits):
    matrix = Matrix(bits, 70, 45, 32)
    runner, rows = matrix.gather(threads=2), matrix.scaled.T * matrix.input_scales
    for shape in [(), (0,), (3, 100)]:
        x = np.asarray(RNG.integers(-45, 45, shape))
        np.testing.assert_array_equal(runner.run(None, {"x": x})[0], rows[x])
    for index in (45, -46):
        with pytest.raises(Exception, match=rf"index {index} .*\[-45,44\]"):
            runner.run(None, {"x": np.array([index])})


def test_shapes_at_load():
    matrix = Matrix(4, 5, 40, 32)
    assert matrix.linear(8, shape=["n", 5]).get_outputs()[0].shape == ["n", 40]
    assert matrix.gather(shape=["n", 3]).get_outputs()[0].shape == ["n", 3, 5]


@pytest.mark.parametrize(
    ("attributes", "saying"),
    [
        ({"columns": 0}, "columns is 0"),
        ({"columns": 65}, r"must be \[3,8,32,4\] and \[3,1,32\]"),
        ({"columns": 2**63 - 1}, "panels is"),
        ({"block_size": 0}, "block_size is 0"),
        ({"block_size": 48}, "multiple of 32"),
        ({"block_size": 2**63 - 32}, "panels is"),
        ({"activation_bits": 16}, "7, 8 or 14"),
        ({"activation": "Tan"}, "not a known function"),
    ],
)
def test_bad_attributes_are_refused_at_load(attributes, saying):
    with pytest.raises(Exception, match=saying):
        Matrix(8, 5, 40, 32).linear(**{"activation_bits": 8} | attributes)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("panels", np.zeros((2, 4, 32, 4), np.uint8)),
        ("scales", np.zeros((2, 32), np.float16)),
        ("input_scales", normal(0)),
        ("input_scales", normal(1, 5)),
        ("bias", normal(39)),
    ],
)
def test_bad_weights_are_refused_at_load_or_in_a_run(name, array):
    matrix = Matrix(8, 5, 40, 32)
    with pytest.raises(Exception, match=rf"{name} is \["):
        matrix.linear(8, changes={name: array})
    runner = matrix.linear(8, changes={name: array}, fed=[name])
    with pytest.raises(Exception, match=rf"{name} is \["):
        runner.run(None, {"x": normal(5), name: array})


@pytest.mark.parametrize("shape", [(), (2, 6)])
def test_rows_of_another_size_are_refused(shape):
    with pytest.raises(Exception, match="last axis must have the size 5"):
        Matrix(8, 5, 40, 32).linear(8).run(None, {"x": np.zeros(shape, np.float32)})


class Filter:
    def __init__(self, taps, channels, columns, bits=8, fill=None):
        shape = (*taps, channels, columns)
        self.stored = RNG.integers(0, 256, shape) if fill is None else np.full(shape, fill)
        padding = [(0, 0)] * len(taps) + [(0, -channels % 4), (0, -columns % 32)]
        padded = np.pad(self.stored, padding, constant_values=128).astype(np.uint8)
        quads = padded.reshape(*taps, -1, 4, padded.shape[-1] // 32, 32)
        self.taps, self.limit = taps, 1 << bits - 1
        self.weights = {
            "panels": np.moveaxis(quads, [-2, -3], [0, -1]),
            "scales": normal(columns) / 1000,
            "input_scales": normal(channels) * 50,
            "input_zeros": RNG.integers(-self.limit, self.limit, channels).astype(np.int8),
            "bias": normal(columns),
        }
        ones = [1] * len(taps)
        self.attributes = {"strides": ones, "dilations": ones, "pads": [0, 0] * len(taps)}
        self.attributes |= LEAKY | {"slope": 0.25, "activation_bits": bits}

    def session(self, changes=(), **options):
        return session(
            "QuantizedConv_47", self.weights | dict(changes), **self.attributes | options
        )

    def answer(self, x, residual=0):
        w, a, axes = self.weights, self.attributes, len(self.taps)
        zeros = w["input_zeros"].astype(float)
        rounded = np.nan_to_num(np.rint(leaky(x, a["slope"]) * w["input_scales"]))
        values = np.clip(rounded + zeros, -self.limit, self.limit - 1) - zeros
        pads = zip(a["pads"][:axes], a["pads"][axes:], strict=True)
        extents = (np.array(self.taps) - 1) * a["dilations"] + 1
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(values, [(0, 0), *pads, (0, 0)]), extents, tuple(range(1, axes + 1))
        )
        windows = windows[
            tuple(slice(None, None, n) for n in [1, *a["strides"], 1, *a["dilations"]])
        ]
        sums = np.tensordot(windows, np.moveaxis(self.stored - 128.0, -2, 0), axes + 1)
        return leaky(sums * w["scales"] + w["bias"] + residual).astype(np.float32)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("bits", [7, 8])
@pytest.mark.parametrize(
    ("shape", "taps", "strides", "dilations", "pads"),
    [
        ((2, 30, 21, 3), (7, 7), [2, 2], [1, 1], [3, 3, 3, 3]),
        ((1, 9, 8, 40), (3, 3), [1, 1], [1, 1], [1, 0, 2, 1]),
        ((1, 9, 8, 17), (1, 1), [2, 3], [1, 1], [0, 1, 0, 0]),
        ((3, 19, 18, 6), (2, 3), [5, 1], [3, 2], [4, 0, 0, 7]),
        ((2, 500, 33), (5,), [1], [3], [6, 6]),
        ((0, 4, 1), (2,), [1], [1], [0, 0]),
    ],
)
def test_a_convolution(monkeypatch, isa, bits, shape, taps, strides, dilations, pads):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    x, conv = normal(*shape), Filter(taps, shape[-1], 300 if shape[0] == 1 else 37, bits)
    x.ravel()[:4] = [np.nan, np.inf, -np.inf, 1e30][: x.size]
    conv.attributes |= {"strides": strides, "dilations": dilations, "pads": pads}
    wanted = conv.answer(x)
    got = conv.session().run(None, {"x": x})
    assert_close(got, [wanted], 1e-6)
    fed = conv.session(fed=conv.weights, threads=3).run(None, {"x": x} | conv.weights)
    np.testing.assert_array_equal(got, fed)
    residual = normal(*wanted.shape)
    runner = conv.session({"residual": residual}, fed=["residual"])
    assert_close(runner.run(None, {"x": x, "residual": residual}), [conv.answer(x, residual)], 1e-6)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("bits", [7, 8])
def test_the_largest_window_does_not_overflow(monkeypatch, isa, bits):
    monkeypatch.setenv("ORTSCOPE_ISA", isa)
    for fill, zero in [(0, -128), (0, 127), (255, -128), (255, 127)]:
        conv = Filter((256,), 256, 2, bits, fill)
        conv.weights["input_zeros"][:], conv.weights["input_scales"][:] = zero, 1
        x = np.full((2, 256, 256), 1e4, np.float32)
        x[1] *= -1
        assert_close(conv.session().run(None, {"x": x}), [conv.answer(x)], 1e-6)
    with pytest.raises(Exception, match="a window has 65792 values"):
        Filter((257,), 256, 2).session()


def test_the_shape_of_a_convolution_at_load():
    runner = Filter((3, 2), 5, 40).session(shape=["n", 9, 9, 5], strides=[2, 1])
    assert runner.get_outputs()[0].shape == ["n", 4, 8, 40]


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize(
    ("changes", "attributes", "saying"),
    [
        ({"x": normal(1, 5, 5, 4)}, {}, "5 channels"),
        ({"x": normal(1, 2, 5, 5)}, {}, "room for one window"),
        ({"x": normal(5, 5)}, {}, "4 axes"),
        ({"panels": np.zeros((1, 3, 3, 1, 32, 4), np.uint8)}, {}, "panels is"),
        ({"panels": np.zeros((1, 3, 0, 2, 32, 4), np.uint8)}, {}, "panels is"),
        ({"panels": np.zeros((1, 3, 2, 32, 4), np.uint8)}, {}, "panels is"),
        ({"scales": normal(0)}, {}, "neither may be empty"),
        ({"input_scales": normal(9)}, {}, r"input_zeros is \[5\]"),
        ({"bias": normal(7)}, {}, r"bias is \[7\]"),
        ({"residual": normal(8)}, {}, "the residual is"),
        ({}, {"strides": [0, 1]}, "positive stride"),
        ({}, {"activation_bits": 14}, "7 or 8"),
        ({}, {"dilations": [2**30] * 2, "pads": [2**30] * 4}, "out of memory"),
    ],
)
def test_a_bad_convolution_is_an_error(is_fed, changes, attributes, saying):
    conv, changes = Filter((3, 3), 5, 8), dict(changes)
    x = changes.pop("x", normal(1, 5, 5, 5))
    fed = changes if is_fed else {}
    with pytest.raises(Exception, match=saying):
        conv.session(changes, fed=fed, **attributes).run(None, {"x": x} | fed)


def profiled(save, op, weights, **options):
    row = by(profile(save(one_node(op + "_0", weights, **options)))["ops"], "op")[op]
    return row["flops"] / row["calls"], row["bytes"] / row["calls"]


def test_a_profile_counts_the_work_without_the_padding(save):
    matrix, conv = Matrix(4, 70, 40, 64), Filter((3, 2), 5, 8)
    weights = matrix.weights | {"bias": normal(40)}
    options = matrix.attributes | LEAKY | {"activation_bits": 8, "shape": [3, 70]}
    read = sum(array.nbytes for array in weights.values()) + 3 * (70 + 40) * 4
    assert profiled(save, "QuantizedLinear4", weights, **options) == (2 * 3 * 70 * 40, read)
    flops, _ = profiled(save, "QuantizedConv", conv.weights, shape=[1, 9, 9, 5], **conv.attributes)
    assert flops == 2 * (7 * 8 * 8) * (3 * 2 * 5)
