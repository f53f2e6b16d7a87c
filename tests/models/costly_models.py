"""Models that are slow to load, or take much memory, for one known reason."""

from models.builder import Graph


def shape_arithmetic(blocks, fixed=False):
    """As an export with free axes, each block works out the sizes to which it reshapes."""
    g = Graph()
    x, weight = g.input("x", [1, 128, 16] if fixed else ["batch", "tokens", 16]), g.weight(16, 16)

    def size(axis):
        return g.op("Unsqueeze", g.op("Gather", g.op("Shape", x), g.ints(axis)), g.ints([0]))

    for _ in range(blocks):
        if fixed:
            split, whole = g.ints([1, 16, 8, 16]), g.ints([1, 128, 16])
        else:
            groups = g.op("Div", size(1), g.ints([8]))
            split = g.op("Concat", size(0), groups, g.ints([8, 16]), axis=0)
            whole = g.op("Concat", size(0), size(1), size(2), axis=0)
        x = g.op("Tanh", g.op("Reshape", g.op("MatMul", g.op("Reshape", x, split), weight), whole))
    return g.model(x)


def long_chain(nodes):
    g = Graph()
    x = g.input("x", [4])
    for i in range(nodes):
        x = g.op(["Sin", "Cos"][i % 2], x)
    return g.model(x)


def shared_weight(readers, width=512):
    g = Graph()
    x, weight = g.input("x", [1, width]), g.weight(width, width)
    for _ in range(readers):
        x = g.op("MatMul", x, weight)
    return g.model(x)


def large_activations(side=384):
    """The arena grows for the first run, and again for the memory pattern of the second."""
    g = Graph()
    x = g.op("Relu", g.op("Conv", g.input("x", [1, 1, side, side]), g.weight(32, 1, 1, 1)))
    x = g.op("Concat", x, g.op("Neg", x), axis=1, name="join")
    return g.model(g.op("ReduceMax", x, axes=[1]))


def table_and_layers(rows, width):
    """Its table is read as it is, and its four matrices are prepacked. At `join`, a tensor of
    [tokens, width] is alive twice by itself and twice in the result."""
    g = Graph()
    x = g.op("Gather", g.weight(rows, width), g.input("ids", ["tokens"], 7))
    for i in range(4):
        x = g.op("MatMul", x, g.weight(width, width), name=f"layer{i}")
    other = g.op("Unsqueeze", g.op("Sin", x, name="sine"), g.ints([0]))
    x = g.op("Concat", g.op("Unsqueeze", x, g.ints([0])), other, axis=0, name="join")
    return g.model(g.op("ReduceMax", x, axes=[0, 2]))
