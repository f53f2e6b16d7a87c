"""Random networks of whole layers: convolutions, transformer blocks and elementwise chains.

random_graphs.py mixes single nodes on tiny tensors, which the rewrites of layers leave alone."""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto as T

from models.builder import Graph


@dataclass
class Network:
    model: onnx.ModelProto
    feeds: list

    def contradicts_names(self, _feeds):
        return False


class Layers(Graph):
    def __init__(self, seed, opset=None):
        super().__init__()
        self.choices = np.random.default_rng(seed)
        self.opset = opset or self.pick(11, 13, 14, 17, 18, 20)
        self.extra_outputs = []

    def pick(self, *options):
        return options[self.choices.integers(len(options))]

    def chance(self, probability):
        return self.choices.random() < probability

    def binary(self, kind, a, b):
        a, b = (x if isinstance(x, str) else self.floats(x) for x in (a, b))
        return self.op(kind, *((b, a) if kind in ("Add", "Mul") and self.chance(0.5) else (a, b)))

    def on_axes(self, kind, x, axes, **attributes):
        if self.opset >= (13 if kind in ("Squeeze", "Unsqueeze", "ReduceSum") else 18):
            return self.op(kind, x, self.ints(axes), **attributes)
        return self.op(kind, x, axes=axes, **attributes)

    def cut(self, x, axis, first, end):
        return self.op("Slice", x, self.ints([first]), self.ints([end]), self.ints([axis]))

    def near_one(self, *shape):
        return self.floats(self.choices.uniform(0.5, 1.5, shape))

    def maybe_expose(self, x, rank):
        """An inner value that is an output too must survive every fusion."""
        if self.chance(0.06) and (x, rank) not in self.extra_outputs:
            self.extra_outputs.append((x, rank))
        return x

    def finish(self, y, rank, feeds):
        ports = dict([(y, rank), *self.extra_outputs]).items()
        outputs = [(name, T.FLOAT, [None] * axes) for name, axes in ports]
        return Network(self.model(*outputs, opset=self.opset), feeds)

    def normal(self, *shape):
        return self.choices.standard_normal(shape).astype(np.float32)


# ---- Activations and norms, in the spellings of exporters ----


def gelu(g, x):
    scaled = g.binary("Div", x, math.sqrt(2)) if g.chance(0.5) else g.binary("Mul", x, 0.5**0.5)
    gate = g.binary("Add", g.op("Erf", scaled), 1)
    if g.chance(0.5):
        return g.binary("Mul", x, g.binary("Mul", gate, 0.5))
    return g.binary("Mul", g.binary("Mul", x, gate), 0.5)


def gelu_tanh(g, x):
    cube = g.binary("Pow", x, 3) if g.chance(0.5) else g.binary("Mul", g.binary("Mul", x, x), x)
    inner = g.binary("Add", x, g.binary("Mul", cube, 0.044715))
    gate = g.binary("Add", g.op("Tanh", g.binary("Mul", inner, math.sqrt(2 / math.pi))), 1)
    return g.binary("Mul", x, g.binary("Mul", gate, 0.5))


def clipped(g, x):
    """HardSwish and HardSigmoid, and near misses of them."""
    gate = g.op("Clip", g.binary("Add", x, 3), g.floats(g.pick(0, 0, 0, -1)), g.floats(6))
    gate = g.binary("Mul", x, gate) if g.chance(0.7) else gate
    return g.binary("Div", gate, g.pick(6, 6, 6, 5))


def snake(g, x):
    return g.binary("Add", x, g.binary("Pow", g.op("Sin", g.binary("Mul", x, 1.3)), 2))


def select(g, x):
    """It is continuous, so that rounding cannot flip a result."""
    kinds = ["Greater", "Less", *["GreaterOrEqual", "LessOrEqual"] * (g.opset >= 12)]
    condition = g.binary(g.pick(*kinds), x, 0)
    return g.op(
        "Where", g.op("Not", condition) if g.chance(0.4) else condition, x, g.binary("Mul", x, 0.3)
    )


ACTIVATIONS = [
    gelu,
    gelu_tanh,
    clipped,
    snake,
    select,
    lambda g, x: g.op(g.pick("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Selu", "Cos"), x),
    lambda g, x: g.op(g.pick("LeakyRelu", "Elu", "HardSigmoid"), x, alpha=g.pick(0.1, 0.4)),
    lambda g, x: g.op("LeakyRelu", x),
    lambda g, x: g.op("Relu", x),
    lambda g, x: g.op("Clip", x, g.floats(-0.5), *[g.floats(2)] * g.chance(0.5)),
    lambda g, x: g.binary("Mul", x, g.op("Sigmoid", g.binary("Mul", x, g.pick(1, 1.702)))),
    lambda g, x: g.binary("Mul", x, g.op("HardSigmoid", x)),
    lambda g, x: g.binary("Mul", x, g.op("Tanh", g.op("Softplus", x))),
    lambda g, x: g.op("HardSwish" if g.opset >= 14 else "Abs", x),
    lambda g, x: g.op("Mish" if g.opset >= 18 else "Neg", x),
    lambda g, x: g.op("Gelu", x, approximate=g.pick("none", "tanh")) if g.opset >= 20 else x,
]


def activation(g, x):
    return g.pick(*ACTIVATIONS)(g, x)


def moments(g, x, axes):
    """The mean, x less the mean, and the deviation."""
    mean = g.on_axes("ReduceMean", x, axes)
    centered = g.op("Sub", x, mean)
    square = g.binary("Pow", centered, 2) if g.chance(0.5) else g.op("Mul", centered, centered)
    variance = g.on_axes("ReduceMean", square, axes)
    return mean, centered, g.op("Sqrt", g.binary("Add", variance, 0.05))


def normalized(g, x, axes):
    _, centered, deviation = moments(g, x, axes)
    if g.chance(0.7):
        return g.op("Div", centered, deviation)
    return g.binary("Mul", centered, g.op("Reciprocal", deviation))


def layer_norm(g, x, width):
    scale, shift = g.near_one(width), g.weight(width)
    if g.opset >= 17 and g.chance(0.5):
        return g.op("LayerNormalization", x, scale, *[shift] * g.chance(0.8), epsilon=0.01)
    if g.chance(0.25):
        mean, _, deviation = moments(g, x, [-1])
        factor = g.binary("Mul", g.op("Reciprocal", deviation), scale)
        offset = g.op("Sub", shift, g.binary("Mul", mean, factor))
        return g.binary("Add", g.binary("Mul", x, factor), offset)
    y = normalized(g, x, [-1])
    y = g.binary("Mul", y, scale) if g.chance(0.8) else y
    return g.binary("Add", y, shift) if g.chance(0.8) else y


# ---- Convolutions ----


class ConvNet:
    """Each step takes the latest value and its number of channels, and gives the next ones."""

    def __init__(self, g, axes):
        self.g, self.axes, self.spatial = g, axes, list(range(2, 2 + axes))

    def each_axis(self, *options):
        same = self.g.pick(*options)
        return [same if self.g.chance(0.8) else self.g.pick(*options) for _ in range(self.axes)]

    def per_channel(self, channels):
        g, ones = self.g, [1] * self.axes
        return g.near_one(*g.pick([], [1], [channels, *ones], [1, channels, *ones]))

    def conv(self, x, channels, columns=None):
        """With `columns`, it keeps the spatial sizes."""
        g, keeps_size = self.g, columns is not None
        columns = columns or g.pick(channels, channels, 1, 8, 16, 24, 40, 70)
        group = g.pick(1, 1, channels, 2) if columns == channels and channels % 2 == 0 else 1
        taps = self.each_axis(1, 3, 3, 5, 7) if keeps_size else self.each_axis(1, 2, 3, 3, 4, 11)
        window = {"dilations": self.each_axis(1, 1, 1, 2, 3)}
        window["pads"] = [d * (t // 2) for d, t in zip(window["dilations"], taps, strict=True)] * 2
        if not keeps_size:
            window["pads"] = [pad + g.pick(0, 0, 1) for pad in window["pads"]]
            if g.chance(0.25):
                window = {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
            window["strides"] = self.each_axis(1, 1, 2, 3)
        depth = channels // group
        weights = g.weight(columns, depth, *taps, fan_in=depth * math.prod(taps))
        bias = [g.weight(columns)] * g.chance(0.7)
        return g.op("Conv", x, weights, *bias, group=group, **window), columns

    def transposed(self, x, channels):
        g, columns, strides = self.g, self.g.pick(1, 8, 20), self.each_axis(1, 2, 2, 3)
        taps = [stride + g.pick(-1, 0, 1, stride) or 1 for stride in strides]
        window = {
            "strides": strides,
            "pads": [g.pick(0, 1, 2) for _ in range(2 * self.axes)],
            "output_padding": [g.pick(0, stride - 1) for stride in strides],
        }
        weights = g.weight(channels, columns, *taps, fan_in=channels)
        bias = [g.weight(columns)] * g.chance(0.7)
        return g.op("ConvTranspose", x, weights, *bias, **window), columns

    def residual(self, x, channels):
        g = self.g
        y, _ = self.conv(activation(g, x) if g.chance(0.5) else x, channels, channels)
        other = self.conv(x, channels, channels)[0] if g.chance(0.3) else x
        return g.binary("Add", g.maybe_expose(y, self.axes + 2), other), channels

    def scaled(self, x, channels):
        kind = self.g.pick("Mul", "Add", "Sub", "Div", "PRelu")
        operands = [x, self.per_channel(channels)]
        return self.g.binary(
            kind, *operands[:: -1 if kind == "Sub" and self.g.chance(0.3) else 1]
        ), channels

    def norm(self, x, channels):
        g, lists = self.g, [self.g.near_one(channels) for _ in range(4)]
        if g.chance(0.3):
            return g.op("BatchNormalization", x, *lists), channels
        if g.chance(0.4):
            return g.op("InstanceNormalization", x, *lists[:2], epsilon=0.05), channels
        return normalized(g, x, g.pick(self.spatial, self.spatial, [1])), channels

    def gate(self, x, channels):
        g = self.g
        kind = g.pick("GlobalAveragePool", "ReduceMean", "ReduceMean", "ReduceMax")
        pooled = g.op(kind, x) if "Pool" in kind else g.on_axes(kind, x, self.spatial)
        gate = g.op("Sigmoid", self.conv(pooled, channels, channels)[0])
        return g.binary("Mul", x, gate), channels

    def joined(self, x, channels):
        other, columns = self.conv(x, channels, self.g.pick(3, 16))
        return self.g.op(
            "Concat", x, other, axis=self.g.pick(1, -1 - self.axes)
        ), channels + columns

    def halved(self, x, channels):
        g = self.g
        if channels % 2:
            return g.cut(x, -1, 1, 1000), channels
        if g.chance(0.5):
            halves = g.cut(x, 1, 0, channels // 2), g.cut(x, 1, channels // 2, channels)
        else:
            halves = g.op(
                "Split", x, axis=1, outputs=2, **{"num_outputs": 2} if g.opset >= 18 else {}
            )
        return g.op("Mul", g.op("Tanh", halves[0]), g.op("Sigmoid", halves[1])), channels // 2

    def padded(self, x, channels):
        pads = [0, 0, *self.each_axis(0, 1, 2), 0, 0, *self.each_axis(0, 1)]
        mode = self.g.pick("constant", "reflect", "edge")
        return self.g.op("Pad", x, self.g.ints(pads), mode=mode), channels

    def pooled(self, x, channels):
        window = {"kernel_shape": self.each_axis(2, 3), "strides": self.each_axis(1, 1, 2)}
        if self.g.chance(0.3):
            return self.g.op("MaxPool", x, **window), channels
        window |= {"pads": self.each_axis(0, 1) * 2, "count_include_pad": self.g.pick(0, 1)}
        return self.g.op("AveragePool", x, **window), channels

    def by_own_shape(self, x, channels):
        g = self.g
        last = g.op("Gather", g.op("Shape", x), g.ints(g.pick(-1, 2)))
        return g.op("Add", x, g.op("Sin", g.op("Cast", last, to=T.FLOAT))), channels

    def activated(self, x, channels):
        return activation(self.g, x), channels

    def step(self, x, channels):
        common = [self.conv, self.residual, self.scaled, self.activated] * 3
        rare = [self.transposed, self.norm, self.gate, self.joined, self.halved, self.padded]
        y, columns = self.g.pick(*common, *rare, self.pooled, self.by_own_shape)(x, channels)
        return self.g.maybe_expose(y, self.axes + 2), columns


def conv_net(g):
    axes, channels, is_fixed = g.pick(1, 2), g.pick(1, 3, 16, 20), g.chance(0.4)
    net, rank = ConvNet(g, axes), axes + 2
    sizes = [
        [batch, channels, *g.choices.integers(7, 90 if axes == 1 else 26, axes)] for batch in (1, 2)
    ]
    shape = [int(size) for size in sizes[0]] if is_fixed else ["n", channels, "h", "w"][:rank]
    comes_last = g.chance(0.15)
    order = [0, *range(2, rank), 1] if comes_last else list(range(rank))
    x = g.input("x", [shape[axis] for axis in order])
    x = g.op("Transpose", x, perm=np.argsort(order).tolist()) if comes_last else x
    for _ in range(g.pick(2, 4, 8)):
        x, channels = net.step(x, channels)
    ending = g.pick("plain", "plain", "transposed", "mean")
    if ending == "transposed":
        x = g.op("Transpose", x, perm=g.choices.permutation(rank).tolist())
    elif ending == "mean":
        x, rank = g.on_axes("ReduceMean", x, net.spatial, keepdims=0), 2
    feeds = [{"x": g.normal(*size).transpose(order).copy()} for size in sizes[: 2 - is_fixed]]
    return g.finish(x, rank, feeds)


# ---- Transformers ----


def linear(g, x, depth, columns):
    weights = g.random(depth, columns)
    y = g.op("MatMul", x, g.floats(weights.astype(np.float16) if g.chance(0.3) else weights))
    bias = g.weight(*g.pick([columns], [columns], [1, 1, columns]), fan_in=4)
    return g.binary("Add", g.maybe_expose(y, 3), bias) if g.chance(0.8) else y


def attention(g, x, width, bias):
    heads = g.pick(1, 2, 4)
    split, scale = g.ints([0, 0, heads, width // heads]), (width // heads) ** -0.5
    queries, keys, values = (linear(g, x, width, width) for _ in range(3))
    scales_queries = g.chance(0.4)
    queries = g.binary("Mul", queries, scale) if scales_queries else queries
    queries, keys, values = (
        g.op("Transpose", g.op("Reshape", merged, split), perm=order)
        for merged, order in [(queries, [0, 2, 1, 3]), (keys, [0, 2, 3, 1]), (values, [0, 2, 1, 3])]
    )
    scores = g.op("MatMul", queries, keys)
    scores = scores if scales_queries else g.binary("Div", scores, 1 / scale)
    weights = g.op("Softmax", g.binary("Add", scores, bias) if bias else scores, axis=3)
    attended = g.op("Transpose", g.op("MatMul", weights, values), perm=[0, 2, 1, 3])
    return linear(g, g.op("Reshape", attended, g.ints([0, 0, width])), width, width)


def folded_attention(g, x, width, bias):
    """torch.bmm's spelling, with the heads in the batch, as BART and CLIP had it."""
    heads = g.pick(1, 2, 4)
    size, shape = width // heads, g.op("Shape", x)
    batch, tokens = (g.op("Gather", shape, g.ints([axis])) for axis in (0, 1))
    groups, each = g.op("Mul", batch, g.ints([heads])), g.ints([heads])

    def reshaped(value, *sizes):
        return g.op("Reshape", value, g.op("Concat", *sizes, axis=0))

    def fold():
        by_token = g.op("Reshape", linear(g, x, width, width), g.ints([0, 0, heads, size]))
        return reshaped(
            g.op("Transpose", by_token, perm=[0, 2, 1, 3]), groups, tokens, g.ints([size])
        )

    keys = g.op("Transpose", fold(), perm=[0, 2, 1])
    scores = g.op("MatMul", g.binary("Mul", fold(), size**-0.5), keys)
    if bias:
        masked = g.binary("Add", reshaped(scores, batch, each, tokens, tokens), bias)
        scores = reshaped(masked, groups, tokens, tokens)
    elif g.chance(0.5):
        by_key = g.op("Transpose", g.cut(fold(), 2, 0, 1), perm=[0, 2, 1])
        scores = g.binary("Add", scores, by_key)
    attended = g.op("MatMul", g.op("Softmax", scores, axis=2), fold())
    by_head = reshaped(attended, batch, each, tokens, g.ints([size]))
    return g.op("Reshape", g.op("Transpose", by_head, perm=[0, 2, 1, 3]), g.ints([0, 0, width]))


def feed_forward(g, x, width, _bias):
    hidden = g.pick(50, 200)
    return linear(g, activation(g, linear(g, x, width, hidden)), hidden, width)


def encoder_block(g, x, width, bias, layer):
    normalizes_first = g.chance(0.5)
    y = layer(g, layer_norm(g, x, width) if normalizes_first else x, width, bias)
    y = g.binary("Mul", y, g.near_one(width)) if g.chance(0.3) else y
    y = g.maybe_expose(g.binary("Add", y, x), 3)
    return y if normalizes_first else layer_norm(g, y, width)


def padding_bias(g):
    mask = g.input("attention_mask", ["batch", "tokens"], T.INT64)
    kept = g.op("Cast", g.on_axes("Unsqueeze", mask, [1, 2]), to=T.FLOAT)
    return g.binary("Mul", g.binary("Sub", 1, kept), -3e38)


def transformer(g):
    width, is_masked = g.pick(24, 128, 132), g.chance(0.5)
    x, bias = g.input("x", ["batch", "tokens", width]), padding_bias(g) if is_masked else None
    for _ in range(g.pick(1, 2, 3)):
        x = encoder_block(g, x, width, bias, g.pick(attention, folded_attention, feed_forward))
    ending, rank = g.pick("plain", "gather", "slice"), 3
    if ending == "gather":
        index = g.pick(0, 0, -1, 2, [1])
        x, rank = g.op("Gather", x, g.ints(index), axis=g.pick(1, 1, -2, 0)), 2 + np.ndim(index)
    elif ending == "slice":
        x = g.cut(x, 1, *g.pick((0, 1), (1, 3), (-1, 2**62), (-3, -1), (2, -1), (-2, 4)))
    feeds = []
    for batch, tokens in [(1, 1), (3, 5), (2, 41)]:
        mask = np.arange(tokens) < g.choices.integers(1, tokens + 1, (batch, 1))
        masks = {"attention_mask": mask.astype(np.int64)} if is_masked else {}
        feeds.append({"x": g.normal(batch, tokens, width)} | masks)
    return g.finish(x, rank, feeds)


# ---- Elementwise chains ----


def chain(g):
    """Inputs broadcast in every way, some only in a run: each names its free axes apart."""
    sizes = [g.pick(2, 3, 17, 40) for _ in range(g.pick(1, 2, 3, 4))]
    values, feeds = [], [{}, {}]
    for name in "abc":
        own = [g.pick(size, size, 1) for size in sizes[g.pick(0, 0, 1) if values else 0 :]]
        is_free = [g.chance(0.5) for _ in own]
        shape = [f"{name}{i}" if is_free[i] else size for i, size in enumerate(own)]
        values.append(g.input(name, shape))
        feeds[0][name] = g.normal(*own)
        feeds[1][name] = g.normal(
            *(g.pick(s, s, 1, 1) if f else s for s, f in zip(own, is_free, strict=True))
        )
    y = values[0]
    for _ in range(g.pick(1, 3, 8, 30)):
        other = g.pick(*values, g.near_one(), g.near_one(sizes[-1]))
        if g.chance(0.35):
            y = activation(g, y)
        elif g.chance(0.15):
            y = g.op(g.pick("Sum", "Max", "Min"), y, other, g.pick(*values))
        elif g.chance(0.2):
            positive = g.binary("Add", g.op("Abs", other), 1)
            y = g.op("Div", y, g.op(g.pick("Sqrt", "Identity"), positive))
        else:
            y = g.op("Tanh", g.binary(g.pick("Add", "Sub", "Mul"), y, other))
        values.append(g.maybe_expose(y, len(sizes)))
    return g.finish(g.op("Neg", y), len(sizes), feeds)


def random_network(seed):
    g = Layers(seed)
    return g.pick(conv_net, conv_net, transformer, chain)(g)
