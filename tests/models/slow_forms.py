"""Standard operators in forms that ONNX Runtime runs slowly. With `fixed`, their cures."""

import numpy as np
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph


def spectrogram(fixed=False, length=400, onesided=1, has_window=True, samples=12000):
    g, step = Graph(), 150
    x, window = g.input("x", [2, samples]), np.hanning(length) if has_window else np.ones(length)
    if not fixed:
        signal = g.op("Unsqueeze", x, g.ints([2]))
        inputs = [g.floats(window)] if has_window else ["", g.ints(length)]
        return g.model(g.op("STFT", signal, g.ints(step), *inputs, onesided=onesided))
    bins = np.fft.rfft(np.diag(window), axis=0)
    basis = np.stack([bins.real, bins.imag], 1).reshape(-1, 1, length)
    y = g.op("Conv", g.op("Unsqueeze", x, g.ints([1])), g.floats(basis), strides=[step])
    return g.model(g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1]), g.ints([0, 0, -1, 2])))


def scattered_rows(fixed=False, axis=0, reduction="add"):
    g, shape = Graph(), [4000, 96]
    x, index = g.input("x", shape), g.input("index", [shape[0], 1], T.INT64)
    table = g.weight(4000, 96)
    if fixed:
        return g.model(g.op("ScatterND", table, index, x, reduction=reduction))
    spread = g.op("Expand", index, g.ints(shape))
    return g.model(g.op("ScatterElements", table, spread, x, axis=axis, reduction=reduction))


def weak_boxes(fixed=False, gives_all_picks=False):
    g, count = Graph(), 1500
    corners = g.op("Mul", g.input("corners", [1, count, 2]), g.floats(200))
    boxes = g.op("Concat", corners, g.op("Add", corners, g.floats(25)), axis=2)
    scores, limits = g.input("scores", [1, 2, count]), [g.ints([count]), g.floats([0.4])]
    picks = g.op("NonMaxSuppression", boxes, scores, *limits, *[g.floats([0.9])] * fixed)
    picked = g.op("GatherND", scores, picks)
    strong = g.op("Greater", picked, g.floats(0.9))
    outputs = [
        (g.op("Compress", picks, strong, axis=0), T.INT64),
        g.op("Compress", picked, strong, axis=0),
    ]
    return g.model(*outputs, *[(picks, T.INT64)] * gives_all_picks)


def classifier(fixed=False):
    g, labels, ml = Graph(), list(range(30)), {"domain": "ai.onnx.ml"}
    scores = g.op("Softmax", g.op("MatMul", g.input("x", [1500, 8]), g.weight(8, len(labels))))
    model = g.model((label := g.op("ArgMax", scores, axis=1), T.INT64), scores)
    if fixed:
        return model
    g.op("ZipMap", scores, out="chances", classlabels_int64s=labels, **ml)
    model = g.model((label, T.INT64))
    row = helper.make_map_type_proto(T.INT64, helper.make_tensor_type_proto(T.FLOAT, []))
    model.graph.output.append(
        helper.make_value_info("chances", helper.make_sequence_type_proto(row))
    )
    return model


def growing_list(fixed=False, axis=0, new_axis=1, reads_list=False, item="row"):
    """Each turn also carries a running sum, so the Loop has to stay."""
    g, body, turns = Graph(), Graph("body_"), 800
    x = g.input("x", [turns, 3, 4])
    turn, goes_on = body.input("turn", [], T.INT64), body.input("goes_on", [], T.BOOL)
    if not fixed:
        body.inputs.append(helper.make_tensor_sequence_value_info("rows", T.FLOAT, None))
    row = body.op("Tanh", body.op("Gather", x, turn))
    total = body.op("Add", body.input("total", [3, 4]), row)
    outputs = [(body.op("Identity", goes_on), T.BOOL, []), (total, T.FLOAT, [3, 4])]
    start = [g.ints(turns), g.const(True), g.floats(np.zeros((3, 4)))]
    if fixed:
        total, rows = g.op("Loop", *start, body=body.graph(*outputs, row), outputs=2)
        return g.model(rows, total)
    row = body.op("Mul", body.op("Softplus", row), total) if item == "chain" else row
    items = {"row": row, "chain": row, "output": total, "input": "total", "outer": start[2]}
    longer = body.op("SequenceInsert", "rows", items[item])
    graph = body.graph(*outputs)
    graph.output.insert(1, helper.make_tensor_sequence_value_info(longer, T.FLOAT, None))
    rows, total = g.op("Loop", *start[:2], g.op("SequenceEmpty"), start[2], body=graph, outputs=2)
    joined = g.op("ConcatFromSequence", rows, axis=axis, new_axis=new_axis)
    return g.model(joined, total, *([g.op("SequenceAt", rows, g.ints(1))] if reads_list else []))


def loop_over_rows(turns=300, uses_turn=False):
    g, body = Graph(), Graph("body_")
    x = g.input("x", [300, 8])
    turn, goes_on = body.input("turn", [], T.INT64), body.input("goes_on", [], T.BOOL)
    row = body.op("MatMul", body.op("Gather", x, turn), g.weight(8, 5))
    shift = body.op("Cast", turn, to=T.FLOAT) if uses_turn else body.weight(5)
    graph = body.graph((body.op("Identity", goes_on), T.BOOL, []), body.op("Add", row, shift))
    return g.model(g.op("Loop", g.ints(turns), g.const(True), body=graph))


def integer_product(fixed=False, kind=np.int64):
    g, code = Graph(), helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    x, weights = g.input("x", [300, 200], code), g.rng.randint(-50, 50, (200, 128))
    if not fixed:
        return g.model((g.op("MatMul", x, g.const(weights, kind)), code))
    y = g.op("MatMul", g.op("Cast", x, to=T.DOUBLE), g.const(weights, np.float64))
    return g.model((g.op("Cast", y, to=code), code))


def mish(fixed=False):
    g = Graph()
    x = g.input("x", [64, 4096])
    if not fixed:
        return g.model(g.op("Mul", x, g.op("Tanh", g.op("Softplus", x))))
    power = g.op("Exp", x)
    top = g.op("Mul", power, g.op("Add", power, g.floats(2)))
    return g.model(g.op("Mul", x, g.op("Div", top, g.op("Add", top, g.floats(2)))))


def late_average_pool(fixed=False, needs_late_opset=False):
    g = Graph()
    x = g.input("x", [1, 20, 80, 80])
    x = g.op("Tanh" if fixed else "Gelu", x)
    if needs_late_opset:
        x = g.op("Pad", x, g.ints([0, 0, 1, 1] * 2), mode="wrap")
    y = g.op(
        "AveragePool",
        x,
        kernel_shape=[3, 3],
        pads=[1] * 4,
        **{} if fixed else {"dilations": [1, 1]},
    )
    return g.model(y, opset=18 if fixed else 20, ir_version=9)


def resized_table(mode="cubic", transformation="half_pixel", uses_scales=False, corner=1.0):
    """A position embedding that is fitted to the input."""
    g = Graph()
    x, values = g.input("x", [1, 48, "height", "width"]), g.random(1, 48, 16, 12)
    values[-1, -1, -1, -1] = corner
    table = g.floats(values)
    sizes = g.op("Concat", g.ints([1, 48]), g.op("Shape", x, start=2), axis=0)
    how = {"mode": mode, "coordinate_transformation_mode": transformation}
    if not uses_scales:
        return g.model(g.op("Add", x, g.op("Resize", table, "", "", sizes, **how)))
    factors = g.op("Div", g.op("Cast", g.op("Shape", x, start=2), to=T.FLOAT), g.floats(7))
    return g.model(
        g.op("Resize", table, "", g.op("Concat", g.floats([1, 1]), factors, axis=0), **how)
    )


def scaled_convs(fixed=False):
    g = Graph()
    x = g.input("x", [1, 48, 40, 100])
    for _ in range(3):
        weights, bias = g.random(48, 48, 1, 1), g.random(48)
        if fixed:
            x = g.op(
                "HardSwish", g.op("Conv", x, g.floats(weights * 0.7), g.floats(bias * 0.7 + 0.1))
            )
            continue
        x = g.op("Mul", g.op("Conv", x, g.floats(weights), g.floats(bias)), g.floats([0.7]))
        x = g.op("Add", x, g.floats([0.1]))
        gate = g.op("Clip", g.op("Add", x, g.floats(3)), g.floats(0), g.floats(6))
        x = g.op("Div", g.op("Mul", x, gate), g.floats(6))
    return g.model(x)


def random_feeds(model, free_size=20, seed=0):
    """Floats of both signs, and integers that are valid indices in these models."""
    rng, feeds = np.random.default_rng(seed), {}
    weights = {weight.name for weight in model.graph.initializer}
    for port in (port for port in model.graph.input if port.name not in weights):
        tensor = port.type.tensor_type
        shape = [dim.dim_value or free_size + axis for axis, dim in enumerate(tensor.shape.dim)]
        kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        limit = 1 if kind.kind == "f" else 90
        feeds[port.name] = rng.uniform(-limit, limit, shape).astype(kind)
    return feeds
