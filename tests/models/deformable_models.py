"""Multi-scale deformable attention, spelled as exporters spell it."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph


@dataclass
class Spec:
    levels: tuple = ((6, 5), (3, 4), (2, 1))
    batch: int = 1
    queries: int = 7
    heads: int = 3
    depth: int = 8
    points: int = 2
    dynamic: bool = False  # the batch, the queries and the size of every level
    flat: bool = False  # RT-DETRv2: one axis of points, and each Transpose before its cut
    split: bool = False  # or else a Slice for each level
    reference: int = 0  # the coordinates of a reference point; 0 for plain locations
    casts: bool = False
    opset: int = 17
    dtype: type = np.float32
    miss: str = ""  # one of MISSES

    def shapes(self, symbolic=False):
        n, q = ("n", "q") if symbolic else (self.batch, self.queries)
        count = len(self.levels)
        points = [count * self.points] if self.flat else [count, self.points]
        shapes = {
            f"level{i}": [n, *([f"h{i}", f"w{i}"] if symbolic else size), self.heads, self.depth]
            for i, size in enumerate(self.levels)
        }
        shapes["offsets"] = [n, q, self.heads, *points, 2]
        shapes["weights"] = [n, q, self.heads, *points]
        if self.reference:
            shapes["reference"] = [n, q, 1, *([1] if self.flat else [count, 1]), self.reference]
        return shapes

    def feeds(self, rng):
        feeds = {name: rng.uniform(-0.2, 1.2, shape) for name, shape in self.shapes().items()}
        return {name: array.astype(self.dtype) for name, array in feeds.items()}


# Each changes the results, or keeps the old nodes needed; and what the rewrite then says.
MISSES = {
    "nearest": "mode is not bilinear",
    "border": "padding_mode is not zeros",
    "corners": "align_corners",
    "gap": "leave out some of the values",
    "shifted": "not the consecutive parts",
    "value order": "not the consecutive parts",
    "level order": "locations are not laid out",
    "grid order": "locations are not laid out",
    "stack order": "not stacked level by level",
    "weight order": "weights are not laid out",
    "sum axis": "not the sum",
    "result order": "not the sum",
    "rounding": "mixes element types",
    "shared": "needed elsewhere",
}


class Export(Graph):
    def __init__(self, spec):
        super().__init__()
        self.spec, self.kind = spec, helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype))
        self.shapes = spec.shapes()
        for name, shape in spec.shapes(spec.dynamic).items():
            self.input(name, shape, self.kind)

    def size(self, name, axis):
        if not self.spec.dynamic and name in self.shapes:
            return self.ints([self.shapes[name][axis]])
        return self.op("Slice", self.op("Shape", name), self.ints([axis]), self.ints([axis + 1]))

    def join(self, *sizes):
        parts = [self.ints([s]) if isinstance(s, int) else s for s in sizes]
        return self.op("Concat", *parts, axis=0)

    def reshape(self, x, *sizes):
        return self.op("Reshape", x, self.join(*sizes))

    def swap(self, x, perm, miss=None, wrong=None):
        return self.op("Transpose", x, perm=wrong if self.spec.miss == miss else perm)

    def cast(self, x):
        return self.op("Cast", x, to=self.kind) if self.spec.casts else x

    def arithmetic(self, kind, x, number):
        return self.op(kind, x, self.const(number, self.spec.dtype))

    def cut(self, x, sizes, axis):
        if self.spec.split and self.spec.miss not in ("gap", "shifted"):
            parts = self.op("Split", x, self.join(*sizes), axis=axis, outputs=len(sizes))
            return parts if len(sizes) > 1 else [parts]
        parts, start = [], self.ints([int(self.spec.miss == "shifted" and axis != -2)])
        for size in sizes:
            end = self.op("Add", start, size)
            parts.append(self.op("Slice", x, start, end, self.ints([axis])))
            start = end
        return parts

    def locations(self, sides):
        spec = self.spec
        if spec.reference == 2:
            extents = [self.join(w, h) for h, w in sides for _ in range(spec.points**spec.flat)]
            extents = self.reshape(self.join(*extents), -1, *[1] * (not spec.flat), 2)
            moves = self.op("Div", "offsets", self.op("Cast", extents, to=self.kind))
            return self.op("Add", "reference", self.cast(moves))
        if spec.reference == 4:
            centre, box = self.op("Split", "reference", self.ints([2, 2]), axis=-1, outputs=2)
            moves = self.op("Mul", self.arithmetic("Div", "offsets", spec.points), box)
            return self.op("Add", centre, self.arithmetic("Mul", moves, 0.5))
        return "offsets"

    def images(self, sides, n, maps):
        spec = self.spec
        levels = [
            self.reshape(f"level{i}", 0, -1, spec.heads, spec.depth) for i in range(len(sides))
        ]
        value = self.op("Concat", *levels, *levels[: spec.miss in ("gap", "shifted")], axis=1)
        areas = [self.op("Mul", h, w) for h, w in sides]
        if spec.flat:
            value = self.swap(value, [0, 2, 3, 1], "value order", [0, 3, 2, 1])
            parts = self.cut(self.reshape(value, maps, spec.depth, -1), areas, -1)
        else:
            parts = [self.reshape(x, n, self.size(x, 1), -1) for x in self.cut(value, areas, 1)]
            parts = [self.swap(x, [0, 2, 1], "value order", [2, 0, 1]) for x in parts]
        return [self.reshape(x, maps, spec.depth, *s) for x, s in zip(parts, sides, strict=True)]

    def grids(self, locations, maps, q):
        spec, count = self.spec, len(self.spec.levels)
        grids = self.arithmetic("Sub", self.arithmetic("Mul", locations, 2), 1)
        perms = [0, 2, 1, 3, 4], "grid order", [0, 2, 3, 1, 4]
        if spec.flat:
            grids = self.reshape(self.swap(grids, *perms), maps, q, -1, 2)
            parts = self.cut(grids, [self.ints([spec.points])] * count, -2)
        else:
            parts = [self.op("Gather", grids, self.ints(i), axis=3) for i in range(count)]
            parts = [self.reshape(self.swap(x, *perms), maps, q, -1, 2) for x in parts]
        if spec.miss == "rounding":
            parts[0] = self.op("Cast", self.op("Cast", parts[0], to=T.FLOAT16), to=self.kind)
        return parts[::-1] if spec.miss == "level order" else [self.cast(x) for x in parts]


def attention(spec):
    g, miss = Export(spec), spec.miss
    sides = [(g.size(f"level{i}", 1), g.size(f"level{i}", 2)) for i in range(len(spec.levels))]
    locations = g.locations(sides)
    n, q = g.size("level0", 0), g.size(locations, 1)
    maps = g.op("Mul", n, g.size(locations, 2))
    options = {
        "mode": "nearest" if miss == "nearest" else "linear" if spec.opset >= 20 else "bilinear",
        "padding_mode": "border" if miss == "border" else "zeros",
        "align_corners": int(miss == "corners"),
    }
    pairs = zip(g.images(sides, n, maps), g.grids(locations, maps, q), strict=True)
    sampled = [g.op("GridSample", image, grid, **options) for image, grid in pairs]
    if spec.flat and miss != "stack order":
        stack = g.op("Concat", *sampled, axis=-1)
    else:
        axis = -1 if miss == "stack order" else -2
        stack = g.op("Concat", *[g.op("Unsqueeze", x, g.ints([axis])) for x in sampled], axis=axis)
        stack = g.reshape(stack, g.size(stack, 0), spec.depth, q, -1)
    rest = [] if spec.flat else [4]
    weights = g.swap("weights", [0, 2, 1, 3, *rest], "weight order", [0, 2, 3, 1, *rest])
    factors = [stack, g.cast(g.reshape(weights, maps, 1, q, -1))]
    product = g.op("Mul", *factors[:: -1 if spec.casts else 1])
    if miss == "sum axis":
        product = g.reshape(product, maps, spec.depth, -1, q)
    axes = g.ints([2 if miss == "sum axis" else -1])
    total = g.op("ReduceSum", product, axes, keepdims=int(spec.split))
    total = g.reshape(total, n, *((q, -1) if miss == "result order" else (-1, q)))
    outputs = [g.op("Neg", g.swap(total, [0, 2, 1])), *sampled[: miss == "shared"]]
    return g.model(*[(name, g.kind) for name in outputs], opset=spec.opset)
