"""Steps of a random graph that are the patterns of our rewrites, or that just miss them."""

import numpy as np
from onnx import TensorProto as T

from models.gated_models import ANSWERS, END
from models.random_scope import Value
from models.random_steps import broadcast, partner, replaced

HEAD_SIZE = 8


def with_three_axes(g, x):
    if x.rank < 3:
        return x.like(g.unsqueeze(x.name, *range(3 - x.rank)), (1,) * (3 - x.rank) + x.dims)
    while x.rank > 3:
        total = g.with_axes("ReduceSum", x.name, [0], keepdims=0)
        x = Value(g.op("Tanh", total), x.dims[1:])
    return x


def gate_and_up(g, x):
    """Gives their names, and the shape of their product."""
    way = g.pick("apart", "any", "halves", "halves", "chunks", "not halves")
    if way == "any":
        y = partner(g, x)
        return [x.name, g.op("Tanh", y.name)], broadcast(x.dims, y.dims)
    width = g.pick(1, 3, 4)
    if way == "apart":
        gate, up = g.project(x, width), g.project(x, width)
        return [gate.name, up.name], gate.dims
    if way == "chunks":  # of a last axis that may be free, but is even
        whole = with_three_axes(g, x)
        doubled = g.op("Concat", whole.name, g.op("Cos", whole.name), axis=2)
        middle = g.op("Div", g.slice(g.op("Shape", doubled), [2], [3]), g.ints([2]))
        return [
            g.slice(doubled, [0], middle, [2]),
            g.slice(doubled, middle, [END], [2]),
        ], whole.dims
    whole = with_three_axes(g, g.project(x, 2 * width))
    dims = replaced(whole.dims, 2, width)
    if way == "halves":
        return list(g.halves(whole.name, width)), dims
    bounds = g.pick(
        [([0], [END], [2], [2]), ([1], [END], [2], [2])],
        [([0], [width], [2]), ([width - 1], [-1], [2])],
        [([0], [width], [2]), ([-1], [width - 1], [2], [-1])],
        [([0], [width], [2]), ([-1], [END], [2])],
    )
    return [g.slice(whole.name, *each) for each in bounds], dims


def gated_activation(g, x):
    parts, dims = gate_and_up(g, x)
    parts, activation = parts[:: g.pick(1, -1)], g.pick(*ANSWERS)
    # An error makes one number wrong. An exponent stays whole, or there would be NaN.
    g.made, g.error = [], g.pick(1, 1, 1, 1, 4 / 3, 2)
    if activation == "Silu" and g.rng.chance(0.15):
        gate, up = (g.cast(part, T.DOUBLE) for part in parts)
        product = g.cast(g.product(g.op("Sigmoid", gate), gate, up), T.FLOAT)
        g.made = []
    else:
        product = g.gated(activation, *parts)
    results, g.error = [Value(product, dims, x.scale**2)], 1
    if g.rng.chance(0.2):  # something else needs a value from inside the pattern
        inner = g.op("Add", g.op("Softsign", g.pick(*parts, *g.made)), product)
        results.insert(0, Value(inner, dims, x.scale**2 + 1))
    return results


def prelu(g, x):
    fixed = [dim if isinstance(dim, int) and dim < 9 else 1 for dim in x.dims]
    shape = g.pick([], [1], fixed[-1:], [g.pick(dim, 1) for dim in fixed])
    slope = g.op("Cos", x.name) if g.rng.chance(0.15) else g.const(1.5 * g.rng.numbers(*shape))
    return [Value(g.op("PRelu", x.name, slope), x.dims, 1.5 * x.scale)]


def quantized_weight(g, x):
    if not isinstance(x.dims[-1], int) or x.dims[-1] > 16:
        x = g.project(x, 4)
    shape, dtype = (x.dims[-1], g.pick(2, 4)), g.pick(np.int8, np.uint8, np.int8, np.int32)
    middle, attributes, scales = 128 * (dtype == np.uint8), {}, g.pick((), (), (1,))
    if g.opset >= 13 and g.rng.chance(0.6):
        axis = g.pick(0, 1)
        attributes, scales = {"axis": g.pick(axis, axis - 2, None if axis else 0)}, (shape[axis],)
        if g.opset >= 21 and dtype != np.int32 and g.rng.chance(0.3):
            attributes, scales = {"axis": 1, "block_size": 2}, (shape[0], shape[1] // 2)
    inputs = [g.const(127 * g.rng.numbers(*shape) + middle, dtype)]
    scale = np.asarray(0.004 + 0.002 * g.rng.numbers(*scales), np.float32)
    is_setting = not scales and not g.in_function and g.rng.chance(0.15)
    inputs.append(g.model_input((), default=scale) if is_setting else g.const(scale))
    if dtype != np.int32 and g.rng.chance(0.7):
        inputs.append(g.const(20 * g.rng.numbers(*scales) + middle, dtype))
    weight, name = g.op("DequantizeLinear", *inputs, **attributes), x.name
    if x.exact and g.rng.chance(0.2):
        grid = [g.floats(1 / 32), g.const(128, np.uint8)]
        name = g.op("DequantizeLinear", g.op("QuantizeLinear", name, *grid), *grid)
    product = g.op("MatMul", name, weight)
    if is_setting:  # a fed scale is far larger than its default
        product = g.op("Mul", product, g.floats(0.003))
    return [Value(product, (*x.dims[:-1], shape[1]), 2 * x.scale)]


def narrow_weight(g, x):
    """A matrix that fits into 16 bits, but for one element perhaps, in any of its spellings."""
    if not isinstance(x.dims[-1], int) or not 0 < x.dims[-1] <= 16:
        x = g.project(x, 4)
    depth, columns = x.dims[-1], g.pick(17, 32, 37)
    matrix = np.round(g.rng.numbers(depth, columns) * (steps := g.pick(64, 1024))) / steps
    matrix[-1, -1] = g.pick(0, 0, 0, 0.1)
    way = g.pick("plain", "plain", "transposed", "cast", "gemm")
    if way == "gemm" and x.rank == 2:
        is_transposed, addend = g.pick(0, 1), [g.const(g.rng.numbers(columns))][: g.pick(0, 1)]
        weight = g.const(matrix.T if is_transposed else matrix)
        factors = g.pick({}, {}, {"alpha": 0.5}, {"beta": 0.5})
        wide = g.op("Gemm", x.name, weight, *addend, transB=is_transposed, **factors)
    elif way == "transposed":
        wide = g.op("MatMul", x.name, g.op("Transpose", g.const(matrix.T)))
    else:
        weight = g.cast(g.const(matrix, np.float16), T.FLOAT) if way == "cast" else g.const(matrix)
        wide = g.op("MatMul", x.name, weight)
    # A row of an embedding that is tied to the matrix, or of one that is not.
    table = g.pick(matrix.T, matrix.T, matrix.T[::-1], np.tile(matrix.T, 17))
    zero = g.op("Min", g.op("Size", x.name), g.ints(0))
    index = g.op("Add", zero, g.ints(g.pick(0, -1, 16)))
    row = g.op("Gather", g.const(table), g.pick(index, g.cast(index, T.INT32)))
    back = g.op("MatMul", wide, g.const(g.rng.numbers(columns, depth) / columns))
    return [Value(g.op("Add", back, g.slice(row, [0], [depth])), x.dims, 2 * x.scale + 1)]


def repeat_heads(g, x, group, interleaved):
    """PyTorch's repeat_kv. Interleaved, the copies of a head do not lie side by side."""
    if group == 1:
        return x
    batch, heads, length, size = x.dims
    axis = 1 if interleaved else 2
    dims = replaced(x.dims if g.rng.chance(0.7) else [1] * 4, axis, group, count=0)
    copies = g.op("Expand", g.unsqueeze(x.name, axis), g.shape(dims))
    dims = (batch, heads * group, length, size)
    return x.like(g.reshape(copies, dims), dims)


def scores_of(g, queries, keys):
    transposed = g.op("Transpose", keys.name, perm=[0, 1, 3, 2])
    if g.rng.chance(0.3):
        return g.op("MatMul", *(g.times(side, 0.6) for side in (queries.name, transposed)))
    return g.times(g.op("MatMul", queries.name, transposed), 0.35)


def repeated_heads(g):
    """Makes the inputs. Gives them, and a step that may then be taken in any scope."""
    heads, group = g.pick(1, 2), g.pick(2, 3)
    inputs = [
        g.float_input("a", heads * group, "b", 4),
        g.float_input(g.pick("a", "a", 1), heads, "c", 4),
    ]

    def step(g, queries, keys):
        keys = repeat_heads(g, keys, group, interleaved=g.rng.chance(0.2))
        scores = Value(scores_of(g, queries, keys), replaced(queries.dims, 3, "c"), 3)
        if g.rng.chance(0.5):
            return [keys, scores]
        weights = g.op("Softmax", scores.name, axis=-1)
        return [scores, queries.like(g.op("MatMul", weights, keys.name), exact=False)]

    return inputs, step


def visible_keys(g, mask):
    """Most kinds are causal. With any of them, a query sees at least itself."""
    past = g.scalar_size("c")
    total = g.op("Add", past, g.scalar_size("b"))
    queries = g.unsqueeze(g.op("Range", past, total, g.ints(1)), 1)
    keys = g.op("Range", g.ints(0), total, g.ints(1))
    way = g.pick("causal", "causal", "causal", "window", "one ahead", "prefix", "late", "all")
    ahead = {"one ahead": 1, "all": 99}.get(way)
    last = g.op("Add", queries, g.ints(ahead)) if ahead else queries
    if g.opset >= 12 and g.rng.chance(0.5):
        visible = g.op("LessOrEqual", keys, last)
    else:
        visible = g.op("Not", g.op("Greater", keys, last))
    if way == "window":
        visible = g.op("And", visible, g.op("Greater", keys, g.op("Sub", queries, g.ints(3))))
    elif way in ("prefix", "late"):
        kind, position = ("Less", 3) if way == "prefix" else ("Equal", 9)
        visible = g.op("Or", visible, g.op(kind, keys, g.ints(position)))
    if g.rng.chance(0.8):
        visible = g.op("And", visible, g.unsqueeze(g.cast(mask.name, T.BOOL), 1, 2))
    return visible


def cached_attention(g):
    """Like `repeated_heads`. The dimension b counts the new tokens, and c those in the cache."""
    heads, group, layer = g.pick(1, 2), g.pick(1, 2), len(g.plan.inputs)
    inputs = [g.float_input("a", "b", 4)]
    for part in ("key", "value"):
        name = f"past_key_values.{layer}.{part}"
        inputs.append(g.float_input("a", heads, "c", HEAD_SIZE, name=name))
    mask_dims = ("a", g.plan.combine("c", "+", "b"))
    inputs.append(Value(g.model_input(mask_dims, T.INT64, f"attention_mask{layer}"), mask_dims, 0))

    def step(g, x, past_keys, past_values, mask):
        def split_heads(count):
            y = g.project(x, count * HEAD_SIZE).name
            y = g.reshape(y, [*g.pick((0, 0), ("a", "b")), count, HEAD_SIZE])
            return Value(g.op("Transpose", y, perm=[0, 2, 1, 3]), ("a", count, "b", HEAD_SIZE), 2)

        def extend(past):
            present = g.op("Concat", past.name, split_heads(heads).name, axis=g.pick(2, -2))
            g.values.append(Value(present, replaced(past.dims, 2, mask_dims[1]), 2))
            return g.values[-1]

        presents, interleaved = [extend(past_keys), extend(past_values)], g.rng.chance(0.1)
        keys, values = (repeat_heads(g, present, group, interleaved) for present in presents)
        scores, visible = scores_of(g, split_heads(heads * group), keys), visible_keys(g, mask)
        hidden = g.floats(g.pick(np.finfo(np.float32).min, -np.inf, -1e9, -4))
        if g.rng.chance(0.3):
            scores = g.op("Where", visible, scores, hidden)
        else:
            scores = g.either("Add", scores, g.op("Where", visible, g.floats(0), hidden))
        y = g.op("MatMul", g.op("Softmax", scores, axis=g.pick(-1, 3)), values.name)
        dims = ("a", "b", heads * group * HEAD_SIZE)
        y = g.reshape(g.op("Transpose", y, perm=[0, 2, 1, 3]), dims)
        return [*presents, Value(y, dims, 2)]

    return inputs, step


PATTERNS = {gated_activation: 7, prelu: 1.5, quantized_weight: 1.5, narrow_weight: 1.5}
