"""Random arithmetic on sizes, and random changes of shape, against ONNX Runtime at small sizes."""

import itertools
import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

from inferring import ASSUMPTIONS, expose_tensors, infer, open_session, run_tensors
from models.builder import Graph

ROUNDS = int(os.environ.get("ORTSCOPE_INFERENCE_ROUNDS", "1"))
EXTREMES = [2**63 - 1, -(2**63), 1 - 2**63, 2**31 - 1]


class Program:
    """Holds vectors of one integer, and tensors of rank 3."""

    def __init__(self, seed):
        self.g, self.rng = Graph(), random.Random(seed)
        self.tensors = [self.g.input("x", ["a", "b", 4]), self.g.input("y", ["c", 1, "d"])]
        self.integers = [
            self.size(name, axis) for name, axis in zip("xxyy", (0, 1, 0, 2), strict=True)
        ]

    def size(self, tensor, axis):
        return self.g.op("Gather", self.g.op("Shape", tensor), self.g.ints([axis]))

    def number(self, *choices):
        return self.g.ints([self.rng.choice(choices)])

    def integer(self, *constants):
        if self.rng.random() < 0.3:
            return self.number(*constants or range(-3, 6))
        return self.rng.choice(self.integers)

    def through_float(self):
        g, choice = self.g, self.rng.choice
        value = g.op("Cast", self.integer(), to=choice([T.FLOAT, T.DOUBLE]))
        for _ in range(choice([1, 2])):
            factor = g.op("CastLike", g.floats(choice([0.5, 2, 3, 1.25, 0.1, -2])), value)
            value = g.op(choice(["Mul", "Div", "Add", "Sub", "Max"]), value, factor)
        value = g.op(choice(["Floor", "Ceil", "Round", "Identity", "Abs"]), value)
        return g.op("Cast", value, to=T.INT64)

    def sliced(self, tensor, axis):
        start, end = (self.integer(*range(-3, 4), *EXTREMES) for _ in range(2))
        step = self.number(1, 1, 1, 2, 3, -1, -2)
        return self.g.op("Slice", tensor, start, end, self.g.ints([axis]), step)

    def add_integer(self):
        g, choice, integer = self.g, self.rng.choice, self.integer

        def divisor():
            return choice([self.number(1, 2, 3, 4, 6, -2), g.op("Max", integer(), g.ints([1]))])

        def truth():
            comparison = choice(["Less", "Equal", "Greater", "LessOrEqual", "GreaterOrEqual"])
            return g.op(comparison, integer(), integer())

        def narrowed():
            scaled = g.op("Mul", integer(), self.number(1, 100))
            narrow = g.op("Cast", scaled, to=choice([T.INT8, T.UINT8, T.INT32, T.BOOL]))
            return g.op("Min", g.op("Cast", narrow, to=T.INT64), g.ints([9]))

        makers = [
            lambda: g.op(choice(["Add", "Sub", "Min", "Max"]), integer(), integer()),
            lambda: g.op(choice(["Add", "Sub"]), integer(), integer()),
            lambda: g.op("Mul", integer(), choice([*self.integers[:4], self.number(2, 3, -1)])),
            lambda: g.op("Div", integer(), divisor()),
            lambda: g.op("Mod", integer(), divisor(), fmod=choice([0, 1])),
            lambda: g.op(choice(["Neg", "Abs", "Sign"]), integer()),
            lambda: g.op("Where", truth(), integer(), integer()),
            lambda: g.op("Cast", g.op(choice(["And", "Or", "Xor"]), truth(), truth()), to=T.INT64),
            lambda: self.size(g.op("Range", integer(), integer(), self.number(1, 2, -1, -3)), 0),
            lambda: self.size(self.sliced("x", 1), 1),
            lambda: self.size(self.sliced("x", 2), 2),
            self.through_float,
            narrowed,
        ]
        self.integers.append(choice(makers)())

    def add_tensor(self):
        g, choice, axis = self.g, self.rng.choice, self.rng.randrange(3)
        x, y = choice(self.tensors), choice(self.tensors)

        def vector(length, *constants):
            return g.op("Concat", *(self.integer(*constants) for _ in range(length)), axis=0)

        def reshaped():
            a, b, c = (self.size(x, i) for i in range(3))
            entries = choice(
                [[a, b, c], [g.op("Mul", a, b), c, g.ints([1])], [a, b, self.integer()]]
            )
            self.rng.shuffle(entries)
            entries[axis] = choice([entries[axis], g.ints([-1]), self.number(-1, 0)])
            return g.op("Reshape", x, g.op("Concat", *entries, axis=0), allowzero=choice([0, 0, 1]))

        def window():
            extent = choice([1, 2, 3])
            pads = [self.rng.randrange(extent) for _ in range(2)]
            padding = choice([{"pads": pads}, {"pads": pads}, {"auto_pad": "SAME_UPPER"}])
            return {"kernel_shape": [extent], "strides": [choice([1, 2, 3])], **padding}

        def convolved():
            attributes = window()
            weights = g.weight(1, 1, *attributes["kernel_shape"])
            return g.op(choice(["Conv", "ConvTranspose"]), "y", weights, **attributes)

        makers = [
            reshaped,
            reshaped,
            convolved,
            lambda: self.sliced(x, axis),
            lambda: g.op("Add", x, y),
            lambda: g.op("Add", x, self.sliced(x, axis)),
            lambda: g.op("MatMul", x, g.op("Transpose", y, perm=[0, 2, 1])),
            lambda: g.op("Concat", x, y, axis=axis),
            lambda: g.op("Expand", x, vector(3, 1)),
            lambda: g.op("Tile", x, vector(3, 0, 1, 2)),
            lambda: g.op("Pad", x, vector(2, -1, 0, 1), "", g.ints([axis])),
            lambda: choice(g.op("Split", x, axis=axis, num_outputs=2, outputs=2)),
            lambda: g.op("ReduceSum", x, self.number(axis, axis - 3)),
            lambda: g.op("MaxPool", x, ceil_mode=choice([0, 1]), **window()),
            lambda: g.op("Resize", x, "", g.floats([1, 1, choice([0.5, 2, 1.5, 1 / 3, 0.7])])),
        ]
        self.tensors.append(choice(makers)())
        self.integers.append(self.size(self.tensors[-1], axis))


def check(programs, assumptions, sizes, folder):
    """Gives the number of runs that succeeded."""
    models = [program.g.model(opset=18) for program in programs]
    paths = [folder / f"{i}.onnx" for i in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        expose_tensors(model)
        onnx.save(model, path)
    runs = 0
    for path, *inferred in zip(paths, *(infer(paths, a) for a in assumptions), strict=True):
        try:
            session = open_session(path)
        except Exception:  # Its fixed sizes do not fit together.
            continue
        for a, b, c, d in sizes:
            feeds = {"x": np.ones((a, b, 4), np.float32), "y": np.ones((c, 1, d), np.float32)}
            try:
                run = run_tensors(session, feeds)
            except Exception:
                continue
            runs += 1
            for facts in inferred:
                assert not facts.contradictions(run), (path, a, b, c, d)
    return runs


def some_sizes(seed, count):
    return random.Random(seed).sample(list(itertools.product([0, 1, 2, 4, 7], repeat=4)), count)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_arithmetic_on_sizes(seed, tmp_path):
    programs = [Program(seed * 1000 + i) for i in range(30)]
    for program in programs:
        for _ in range(25):
            program.add_integer()
    assert check(programs, ASSUMPTIONS, some_sizes(seed, 12), tmp_path) > 150


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_changes_of_shape_with_nothing_assumed(seed, tmp_path):
    programs = [Program(seed * 1000 + i) for i in range(200)]
    for program in programs:
        program.add_integer()
        for _ in range(3):
            program.add_tensor()
    assert check(programs, ["nothing"], some_sizes(seed, 25), tmp_path) > 500
