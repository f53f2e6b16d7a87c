"""Small models with the interfaces of real ones."""

from onnx import TensorProto as T

from models.builder import Graph, loop


def mlp(rows="batch", width=64, depth=3):
    g = Graph()
    x = g.input("x", [rows, width])
    for i in range(depth):
        x = g.op("MatMul", x, g.weight(width, width), module=f"layers.{i}/mlp/down_proj")
        x = g.op("Tanh", x, module=f"layers.{i}/act")
    return g.model(x)


def chain(names):
    g = Graph()
    x = g.input("x", [64, 64])
    for i, name in enumerate(names):
        x = g.op(["Sin", "Cos"][i % 2], x, name=name)
    return g.model(x)


def nested(trips=4):
    """A Loop whose body holds an If. Three nodes in three graphs are all called "mm"."""

    def branch(prefix, state, op):
        b = Graph(prefix)
        return b.graph(b.op(op, b.op("MatMul", state, b.weight(96, 96), name="mm")))

    def step(body, index, state):
        state = body.op("MatMul", state, body.weight(96, 96), name="mm")
        early = body.op("Less", index, body.ints(1))
        branches = {
            "then_branch": branch("a", state, "Sin"),
            "else_branch": branch("b", state, "Cos"),
        }
        return body.op("If", early, name="if", **branches)

    g = Graph()
    x = g.op("MatMul", g.input("x", [96, 96]), g.weight(96, 96), name="mm")
    return g.model(loop(g, trips, x, step))


def counting_loop(trips):
    g = Graph()
    return g.model(loop(g, trips, g.input("x", [4]), lambda body, _, state: body.op("Neg", state)))


def decoder(layers=2, vocabulary=50, context=4096, mask_axis="total", width=32, heads=2):
    """Fails unless ids, positions, mask and cache all agree."""
    g, size = Graph(), width // heads
    ids = g.input("input_ids", ["batch", "seq"], T.INT64)
    mask = g.input("attention_mask", ["batch", mask_axis], T.INT64)
    positions = g.input("position_ids", ["batch", "seq"], T.INT64)
    x = g.op("Gather", g.weight(vocabulary, width), ids, module="embed")
    x = g.op("Add", x, g.op("Gather", g.weight(context, width), positions))
    bias = g.op("Unsqueeze", g.op("Log", g.op("Cast", mask, to=T.FLOAT)), g.ints([1, 2]))
    presents = []
    for layer in range(layers):
        at = f"layers.{layer}/attn"
        projected = []
        for part in "qkv":
            y = g.op("MatMul", x, g.weight(width, width), module=f"{at}/{part}_proj")
            y = g.op("Reshape", y, g.ints([0, 0, heads, size]), module=at)
            projected.append(g.op("Transpose", y, perm=[0, 2, 1, 3], module=at))
        for part, fresh in zip(("key", "value"), projected[1:], strict=True):
            past = g.input(f"past_key_values.{layer}.{part}", ["batch", heads, "past", size])
            out = f"present.{layer}.{part}"
            presents.append(g.op("Concat", past, fresh, axis=2, out=out, module=at))
        keys = g.op("Transpose", presents[-2], perm=[0, 1, 3, 2], module=at)
        scores = g.op("Add", g.op("MatMul", projected[0], keys, module=at), bias, module=at)
        y = g.op("MatMul", g.op("Softmax", scores, module=at), presents[-1], module=at)
        y = g.op("Transpose", y, perm=[0, 2, 1, 3], module=at)
        x = g.op("Add", x, g.op("Reshape", y, g.ints([0, 0, width]), module=at))
    logits = g.op("MatMul", x, g.weight(width, vocabulary), out="logits", module="lm_head")
    return g.model(logits, *presents)


def device_chain(middle):
    """Hardmax has no WebGPU kernel, and Softmax has one."""
    g = Graph()
    x = g.op("MatMul", g.input("x", [8, 64]), g.weight(64, 64), name="first")
    return g.model(g.op("MatMul", g.op(middle, x, name="middle"), g.weight(64, 64), name="last"))


def streaming(state="state"):
    """It needs 400 samples or more. No axis has a name, and the state's second is the batch."""
    g = Graph()
    x = g.op("Unsqueeze", g.input("input", [None, None]), g.ints([1]))
    x = g.op("Conv", x, g.weight(64, 1, 400, fan_in=400), strides=[160])
    x = g.op("Add", g.op("ReduceMean", x, axes=[2], keepdims=0), g.input(state, [2, None, 64]))
    return g.model((g.op("Tanh", x), T.FLOAT, [2, None, 64]))


def prelu_layers():
    """The rewrites `prelu` and `fused-linear` apply to it, and so does `map-weights`."""
    g = Graph()
    x = g.op("MatMul", g.input("x", [8, 512]), g.weight(512, 600))
    return g.model(g.op("PRelu", x, g.floats([0.25] * 600), out="y"))
