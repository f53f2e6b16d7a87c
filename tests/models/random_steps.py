"""The ordinary steps of a random graph. Each takes a scope and a value, and gives new values."""

import itertools
import math

import numpy as np
from onnx import TensorProto as T
from onnx import numpy_helper

from models.gated_models import END
from models.random_scope import Value

MOST_ELEMENTS = 3000


def replaced(dims, axis, *new, count=1):
    return (*dims[:axis], *new, *dims[axis + count :])


def broadcast(a, b):
    """The shape of the result, or None."""
    pairs = list(itertools.zip_longest(reversed(a), reversed(b), fillvalue=1))
    if any(p != q and 1 not in (p, q) for p, q in pairs):
        return None
    return tuple(q if p == 1 else p for p, q in reversed(pairs))


def partner(g, x):
    """Some value that broadcasts with x, which may be x."""
    shapes = ((y, broadcast(x.dims, y.dims)) for y in g.values)
    fitting = [y for y, dims in shapes if dims and g.plan.most_elements(dims) <= MOST_ELEMENTS]
    y = g.rng.choice(fitting or [x])
    y.used = True
    return y


# ---- Arithmetic ----


def activation(g, x):
    kind = g.pick("Neg", "Abs", "Relu", "Tanh", "Sigmoid", "Sin", "Erf", "Softsign", "Softmax")
    y = g.op(kind, x.name, axis=-1 if kind == "Softmax" else None)
    return [x.like(y, exact=x.exact and kind in ("Neg", "Abs", "Relu"))]


def arithmetic(g, x):
    y, kind = partner(g, x), g.pick("Add", "Sub", "Mul", "Max", "Min", "Sum")
    scale = x.scale * y.scale if kind == "Mul" else x.scale + y.scale
    return [Value(g.op(kind, x.name, y.name), broadcast(x.dims, y.dims), scale)]


def no_operation(g, x):
    """Each leaves the elements alone, though a constant of a higher rank changes the shape."""
    ones = (1,) * g.rng.randint(0, min(x.rank + 1, 5))
    kind, neutral = g.pick(("Mul", 1), ("Div", 1), ("Add", 0), ("Sub", 0))
    if g.rng.chance(0.25):
        neutral = g.floats(np.full(ones, neutral))
        return [x.like(g.op(kind, x.name, neutral), broadcast(x.dims, ones))]
    spell = g.pick(
        lambda: g.op("Identity", x.name),
        lambda: g.op("Dropout", x.name),
        lambda: g.cast(x.name, T.FLOAT),
        lambda: g.op("Concat", x.name, axis=0),
        lambda: g.op("Transpose", x.name, perm=list(range(x.rank))),
        lambda: g.slice(x.name, [0], [END], [g.rng.randrange(x.rank)]),
        lambda: g.op("Expand", x.name, g.shape(x.dims)),
        lambda: g.reshape(x.name, x.dims),
    )
    return [x.like(spell())]


def round_trip(g, x):
    """A Cast and its inverse, which loses something unless it goes through float64."""
    kind = g.pick(T.DOUBLE, T.FLOAT16, T.INT64, T.INT32, T.BOOL) if x.exact else T.DOUBLE
    if kind == T.FLOAT16 and (g.depth or g.rng.chance(0.5)):
        kind = T.INT8
    y = g.cast(x.name, kind)
    like = g.opset >= 15 and g.rng.chance(0.3)
    y = g.op("CastLike", y, x.name) if like else g.cast(y, T.FLOAT)
    # ONNX Runtime 1.31 removes a pair of Casts even if a subgraph reads the result, and then fails.
    return [x.like(g.op("Neg", y))]


def select(g, x):
    if not x.exact:
        return [x.like(g.op("Clip", x.name, g.pick("", g.floats(-0.5)), g.floats(0.7)))]
    y, condition = partner(g, x), g.op(g.pick("Greater", "Less"), x.name, g.floats(0.1))
    chosen = g.op("Where", condition, x.name, y.name)
    return [Value(chosen, broadcast(x.dims, y.dims), max(x.scale, y.scale), y.exact)]


def linear(g, x):
    y = g.project(x, g.pick(2, 4, 6))
    return [y.like(g.op("Add", y.name, g.weight(y.dims[-1]))) if g.rng.chance(0.5) else y]


def reduction(g, x):
    axis = max(g.rng.permutation(x.rank)[:2], key=lambda at: g.plan.largest_size(x.dims[at]))
    keeps = x.rank == 1 or g.rng.chance(0.3)
    # With a negative axis, ONNX Runtime 1.31 gives an empty tensor's sum the wrong shape.
    total = g.with_axes("ReduceSum", x.name, [axis], keepdims=int(keeps))
    scale = x.scale * math.sqrt(g.plan.largest_size(x.dims[axis]))
    return [Value(total, replaced(x.dims, axis, *[1] * keeps), scale)]


def near_twins(g, x):
    """Two nodes that must not be merged, since they differ in one small way."""
    way = g.pick("attribute", "default", "order", "constant's shape")
    if way == "order":
        y = partner(g, x)
        names = [g.op("Sub", x.name, y.name), g.op("Sub", y.name, x.name)]
        return [Value(name, broadcast(x.dims, y.dims), x.scale + y.scale) for name in names]
    if way == "constant's shape":
        factors = [np.full(ones, 0.5) for ones in [(1,), (1,) * (x.rank + 1)]]
        products = [(g.op("Mul", x.name, g.floats(f)), f.shape) for f in factors]
        return [x.like(name, broadcast(x.dims, ones)) for name, ones in products]
    alphas = [0.25, None if way == "default" else 0.5]
    return [x.like(g.op("LeakyRelu", x.name, alpha=alpha), exact=False) for alpha in alphas]


def constant(g, x):
    """Later steps on it are all work that can be folded."""
    dims = tuple(dim if isinstance(dim, int) and dim < 9 else 1 for dim in x.dims[-3:])
    return [Value(g.const(2 * g.rng.numbers(*dims)), dims, 2, exact=True)]


def setting(g, x):
    """An input with a default."""
    dims = g.pick((), (1,))
    factor = g.model_input(dims, default=np.full(dims, g.pick(1, 0.5), np.float32))
    return [Value(g.op("Mul", x.name, factor), x.dims, 2 * x.scale)]


# ---- Moving elements ----


def transpose(g, x):
    if g.rng.chance(0.2):
        return [x.like(g.op("Transpose", x.name), x.dims[::-1])]
    order = g.rng.permutation(x.rank)
    return [x.like(g.op("Transpose", x.name, perm=order), [x.dims[axis] for axis in order])]


def concatenate(g, x):
    axis = g.rng.randrange(x.rank)
    rest = replaced(x.dims, axis)
    y = g.rng.choice([y for y in g.values if y.rank == x.rank and replaced(y.dims, axis) == rest])
    joined = g.op("Concat", x.name, y.name, axis=g.either_sign(axis, x.rank))
    dims = replaced(x.dims, axis, g.plan.combine(x.dims[axis], "+", y.dims[axis]))
    return [Value(joined, dims, max(x.scale, y.scale), x.exact and y.exact)]


def split(g, x):
    width = x.dims[-1]
    if not isinstance(width, int) or width < 2:
        return transpose(g, x)
    first = g.rng.randrange(1, width)
    sizes = [first, width - first]
    parts = zip(g.split(x.name, sizes), sizes, strict=True)
    return [x.like(name, (*x.dims[:-1], size)) for name, size in parts]


def squeeze(g, x):
    """Without axes, Squeeze also drops any free dimension that happens to be 1."""
    if g.rng.chance(0.3):
        return of_unknown_rank(g, x, g.op("Squeeze", x.name))
    if x.rank > 1 and 1 in x.dims:
        axis = x.dims.index(1)
        y = g.with_axes("Squeeze", x.name, [g.either_sign(axis, x.rank)])
        return [x.like(y, replaced(x.dims, axis))]
    axis = g.rng.randint(0, x.rank)
    y = g.unsqueeze(x.name, g.either_sign(axis, x.rank + 1))
    return [x.like(y, replaced(x.dims, axis, 1, count=0))]


def of_unknown_rank(g, like, name, most_elements=None):
    """Its elements, and its shape."""
    count = g.plan.unknown(most_elements or g.plan.most_elements(like.dims))
    shape = g.op("Sin", g.cast(g.op("Shape", name), T.FLOAT))
    flat = g.op("Reshape", name, g.ints([-1]))
    return [Value(shape, (g.plan.unknown(6),)), like.like(flat, [count])]


def gather(g, x):
    axis = g.rng.randrange(x.rank)
    if not isinstance(x.dims[axis], int):
        return window(g, x)
    indices = [g.rng.randrange(-x.dims[axis], x.dims[axis]) for _ in range(g.pick(1, 3))]
    picked = g.op("Gather", x.name, g.ints(indices), axis=axis)
    return [x.like(picked, replaced(x.dims, axis, len(indices)))]


def pad(g, x):
    axis, pads = g.rng.randrange(x.rank), [0] * (2 * x.rank)
    pads[axis + g.pick(0, x.rank)] = 1
    dims = replaced(x.dims, axis, g.plan.combine(x.dims[axis], "+", 1))
    return [x.like(g.op("Pad", x.name, g.ints(pads)), dims)]


def positive_elements(g, x):
    """How many there are depends on the data."""
    if not x.exact:
        return activation(g, x)
    flat = g.op("Reshape", x.name, g.ints([-1]))
    indices = g.op("NonZero", g.op("Greater", flat, g.floats(0)))
    count = g.plan.unknown(g.plan.most_elements(x.dims))
    return [x.like(g.op("Gather", flat, indices), (1, count))]


# ---- Arithmetic on shapes ----


def merge_axes(g, x):
    """And perhaps parts them again, though not always as they were."""
    if x.rank < 2:
        return squeeze(g, x)
    axis = g.rng.randrange(x.rank - 1)
    a, b = x.dims[axis : axis + 2]
    merged = -1 if g.rng.chance(0.4) else [g.op("Mul", g.size(a), g.size(b))]
    before = [g.pick(dim, dim, 0) for dim in x.dims[:axis]]
    y = g.reshape(x.name, [*before, merged, *x.dims[axis + 2 :]])
    if g.rng.chance(0.5):
        return [x.like(y, replaced(x.dims, axis, g.plan.combine(a, "*", b), count=2))]
    dims = replaced(x.dims, axis, *g.pick((a, b), (b, a)), count=2)
    return [x.like(g.reshape(y, dims), dims)]


def expand(g, x):
    axis, dim = g.rng.randint(0, x.rank), g.any_dim()
    dim = dim if g.plan.largest_size(dim) < 9 else 2
    dims, y = replaced(x.dims, axis, dim, count=0), g.unsqueeze(x.name, axis)
    way = g.pick("whole", "ones", "pytorch", "tile")
    filler = -1 if way == "pytorch" else 1
    shape = g.shape(dims if way == "whole" else replaced([filler] * len(dims), axis, dim))
    if way == "pytorch":
        one = numpy_helper.from_array(np.ones(1, np.int64))
        ones = g.op("ConstantOfShape", g.op("Shape", shape), value=one)
        shape = g.op("Where", g.op("Equal", shape, g.op("Mul", ones, g.ints(-1))), ones, shape)
    return [x.like(g.op("Tile" if way == "tile" else "Expand", y, shape), dims)]


def window(g, x):
    """A Slice whose bounds may lie beyond the ends, and so are clamped."""
    axis = g.rng.randrange(x.rank)
    dim = x.dims[axis]
    start, end, step = g.pick(
        lambda: ([1], [END], 1),
        lambda: ([0], [g.pick(-1, 3, 100)], 1),
        lambda: ([g.pick(-1, -2)], [END], 1),
        lambda: ([0], [END], 2),
        lambda: ([-1], [-END], -1),
        lambda: ([0], g.size(g.any_dim()), 1),
        lambda: (g.op("Neg", g.size(g.any_dim())), [END], 1),
        lambda: (g.op("Sub", g.size(dim), g.size(g.any_dim())), g.size(dim), 1),
        lambda: ([0], g.op("Div", g.op("Add", g.size(dim), g.ints([1])), g.ints([2])), 1),
    )()
    y = g.slice(x.name, start, end, [g.either_sign(axis, x.rank)], [step])
    return [x.like(y, replaced(x.dims, axis, g.plan.unknown(g.plan.largest_size(dim))))]


def positions(g, x):
    """Adds a Range along the last axis, or gives one whose length is that of no axis."""
    dim, offset = x.dims[-1], g.ints(0) if g.rng.chance(0.5) else g.scalar_size(g.any_dim())
    fits, size = g.rng.chance(0.7), g.scalar_size(dim)
    end, step = (g.op("Add", offset, size), 1) if fits else (size, g.pick(1, 2, -1))
    wave = g.op("Sin", g.cast(g.op("Range", offset, end, g.ints(step)), T.FLOAT))
    if fits:
        return [Value(g.op("Add", x.name, wave), x.dims, x.scale + 1)]
    largest = max(g.plan.largest_size(dim) for value in g.values for dim in value.dims)
    return [Value(wave, (g.plan.unknown(largest),))]


def filled(g, x):
    dims = [g.pick(dim, dim, 1) for dim in x.dims]
    value = g.pick(None, numpy_helper.from_array(np.float32([0.5])))
    fill = g.op("ConstantOfShape", g.shape(dims), value=value)
    return [Value(fill, tuple(dims), exact=True)]


def integer(g, x, depth):
    """A random expression of sizes, as a vector of one element. It is often negative."""
    if depth == 0:
        return g.pick(
            lambda: g.size(g.any_dim()),
            lambda: g.size(g.rng.choice(x.dims)),
            lambda: g.ints([g.rng.randint(-3, 5)]),
            lambda: g.unsqueeze(g.op("Size", x.name), 0),
            lambda: g.op("Shape", g.op("Shape", x.name)),
            lambda: g.op("ReduceProd", g.op("Shape", x.name)),
        )()
    a, divisor = integer(g, x, depth - 1), [g.pick(2, 3, -2)]

    def other():
        return integer(g, x, g.rng.randrange(depth))

    def halved():
        half = g.op("Mul", g.cast(a, T.FLOAT), g.floats(0.5))
        return g.cast(g.op(g.pick("Floor", "Ceil", "Identity"), half), T.INT64)

    return g.pick(
        lambda: g.op(g.pick("Add", "Sub", "Mul"), a, other()),
        lambda: g.op(g.pick("Min", "Max") if g.opset >= 12 else "Sub", a, other()),
        lambda: g.op(g.pick("Div", "Mod"), a, g.ints(divisor)),
        lambda: g.op("Mul", g.op("Div", a, g.ints(divisor)), g.ints(divisor)),
        lambda: g.op(g.pick("Neg", "Abs"), a),
        lambda: g.op("Where", g.op(g.pick("Equal", "Less"), a, other()), other(), a),
        lambda: g.cast(g.cast(a, g.pick(T.INT32, T.UINT8, T.BOOL)), T.INT64),
        halved,
    )()


def leaked_size(g, x):
    """Shape arithmetic that is a result, and so must be right at every size."""
    number = integer(g, x, g.rng.randint(0, 2))
    g.integer_outputs.append(g.pick(lambda: number, lambda: g.op("Shape", x.name))())
    small = g.op("Mod", number, g.ints([101]))
    wave = g.op("Sin", g.cast(small, T.FLOAT))
    return [Value(g.op("Add", x.name, wave), x.dims, x.scale + 1)]


# Each step, and how often it is taken.
STEPS = {
    activation: 4,
    arithmetic: 5,
    no_operation: 4,
    round_trip: 2,
    select: 1,
    linear: 2,
    reduction: 1,
    near_twins: 1,
    constant: 2,
    setting: 1,
    transpose: 2,
    concatenate: 2,
    split: 1,
    squeeze: 2,
    gather: 1,
    pad: 1,
    positive_elements: 0.5,
    merge_axes: 3,
    expand: 2,
    window: 3,
    positions: 2,
    filled: 1,
    leaked_size: 3,
}
