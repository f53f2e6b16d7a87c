"""Gated activations in the spellings of exporters, and NumPy's answer for them."""

import numpy as np
from onnx import helper
from scipy.special import erf, expit

from models.builder import Graph

SCALE, CUBIC, END = np.sqrt(2 / np.pi), 0.044715, np.iinfo(np.int64).max

ANSWERS = {
    "Silu": lambda x: x * expit(x),
    "QuickGelu": lambda x: x * expit(1.702 * x),
    "Gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "GeluTanh": lambda x: x * (1 + np.tanh(SCALE * (x + CUBIC * x**3))) / 2,
    "Sigmoid": expit,
    "Relu": lambda x: np.maximum(x, 0),
}


class Speller(Graph):
    """Picks among the equal ways to write each step."""

    def __init__(self, seed, opset, dtype=np.float32):
        super().__init__()
        self.rng, self.opset, self.dtype = np.random.RandomState(seed), opset, dtype
        self.kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.error = 1  # a factor for the next number, to make it wrong
        self.made = []

    def pick(self, *choices):
        return choices[self.rng.randint(len(choices))]

    def number(self, value):
        value, self.error = value * self.error, 1
        return self.const(self.pick(value, [value]), self.dtype)

    def either(self, op, a, b):
        a, b = (v if isinstance(v, str) else self.number(v) for v in (a, b))
        self.made.append(self.op(op, *self.pick((a, b), (b, a))))
        return self.made[-1]

    def times(self, a, b):
        if not isinstance(b, str) and self.pick(False, True):
            return self.op("Div", a, self.number(1 / b))
        return self.either("Mul", a, b)

    def product(self, first, *others):
        for i in self.rng.permutation(len(others)):
            first = self.times(first, others[i])
        return first

    def single(self, activation, x):
        """One node, if there is such an operator."""
        ours = {"domain": "com.microsoft"}
        choices = {
            "Silu": [("QuickGelu", ours | {"alpha": 1.0}, 1), ("Swish", {}, 24)],
            "QuickGelu": [("QuickGelu", ours, 1), ("Swish", {"alpha": 1.702}, 24)],
            "Gelu": [("Gelu", ours, 1), ("Gelu", {}, 20)],
            "GeluTanh": [("FastGelu", ours, 1), ("Gelu", {"approximate": "tanh"}, 20)],
        }.get(activation, [(activation, {}, 1)])
        op, attributes, _ = self.pick(*(c for c in choices if c[2] <= self.opset))
        self.made.append(self.op(op, x, **attributes))
        return self.made[-1]

    def gated(self, activation, x, up, spell_out=False):
        if activation in ("Sigmoid", "Relu") or not (spell_out or self.pick(0, 1, 1)):
            return self.times(self.single(activation, x), up)
        if activation in ("Silu", "QuickGelu"):
            scaled = x if activation == "Silu" else self.times(x, 1.702)
            return self.product(self.op("Sigmoid", scaled), x, up)
        if activation == "Gelu":
            core = self.op("Erf", self.times(x, np.sqrt(0.5)))
        elif self.pick(0, 1):
            cube = self.op("Pow", x, self.number(3)) if self.pick(0, 1) else self.product(x, x, x)
            core = self.op(
                "Tanh", self.times(self.either("Add", x, self.times(cube, CUBIC)), SCALE)
            )
        else:
            inner = self.either("Add", self.product(x, x, CUBIC), 1)
            core = self.op("Tanh", self.product(inner, x, SCALE))
        if self.pick(0, 0, 0, 1):
            return self.product(self.either("Add", self.times(core, 0.5), 0.5), x, up)
        factors = [self.times(x, 0.5)] if self.pick(0, 1) else [x, 0.5]
        return self.product(self.either("Add", core, 1), *factors, up)

    def split(self, x, sizes, axis=-1, listed=True):
        count = {"outputs": len(sizes), "axis": axis}
        if not listed:
            return self.op("Split", x, **count, **{"num_outputs": 2} if self.opset >= 18 else {})
        if self.opset < 13:
            return self.op("Split", x, split=sizes, **count)
        return self.op("Split", x, self.ints(sizes), **count)

    def slice(self, x, *bounds):
        """Starts, ends, axes and steps."""
        return self.op("Slice", x, *(b if isinstance(b, str) else self.ints(b) for b in bounds))

    def halves(self, x, width):
        """Of the last of three axes."""
        axis, way = self.pick(-1, 2), self.pick("listed", "equal", "slices", "all axes", "chunk")
        if way in ("listed", "equal"):
            return self.split(x, [width, width], axis, way == "listed")
        middle, end = [self.pick(width, -width)], [self.pick(2 * width, END)]
        if way == "all axes":
            return (
                self.slice(x, [0, 0, 0], [END, END, *middle]),
                self.slice(x, [0, 0, *middle], [END, END, *end]),
            )
        if way == "chunk":
            size = self.op("Gather", self.op("Shape", x), self.ints([axis]))
            size = self.op("Div", self.op("Add", size, self.ints([1])), self.ints([2]))
            middle, end = (self.op("Mul", size, self.ints([n])) for n in (1, 2))
        return self.slice(x, [0], middle, [axis]), self.slice(x, middle, end, [axis], [1])

    def done(self, *outputs):
        return self.model(*((name, self.kind) for name in outputs), opset=self.opset)
