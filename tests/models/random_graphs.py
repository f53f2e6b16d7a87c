"""Seeded random models with subgraphs, functions and free dimensions, and inputs to run them on."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper
from onnx import TensorProto as T

from models import spelled_decoders, traps
from models.random_patterns import PATTERNS, cached_attention, repeated_heads
from models.random_scope import LARGEST_FREE_SIZE, Dice, Input, Plan, Scope, Value
from models.random_steps import STEPS, of_unknown_rank, reduction, replaced, setting

DEEPEST_NESTING = 3
FUNCTION_DOMAIN = "random"


def tame(g, x):
    """Keeps numbers near 1, so that rounding stays far below the tolerance of a comparison."""
    if x.scale <= 5:
        return x
    return Value(g.op("Tanh", g.op("Mul", x.name, g.floats(3 / x.scale))), x.dims)


def remember(g, values):
    g.values += [value for value in (tame(g, value) for value in values) if value not in g.values]


def grow(g, count):
    """Takes `count` random steps, mostly from the latest value, and gives the last one."""
    choices = STEPS | PATTERNS | (NESTING if g.depth < DEEPEST_NESTING else {})
    if g.in_function:
        del choices[setting]
    weights = [
        weight / (1 + g.depth) if step in NESTING else weight for step, weight in choices.items()
    ]
    for step in g.rng.choices(list(choices), weights, k=count):
        x = g.values[-1] if g.rng.chance(0.6) else g.rng.choice(g.values)
        x.used = True
        if x.rank > 4 or g.plan.most_elements(x.dims) > 500:
            step = reduction
        # The same choices again give duplicated nodes.
        state = g.rng.getstate() if g.rng.chance(0.08) else None
        results = step(g, x)
        if state:
            g.rng.setstate(state)
            results += step(g, x)
        remember(g, results)
    return g.values[-1]


def latest(g, dims):
    return next(value for value in reversed(g.values) if value.dims == dims)


# ---- Subgraphs ----


def finish(body, *outputs):
    """A subgraph must make each of its outputs itself, and only once."""
    made, ports = {name for node in body.nodes for name in node.output}, []
    for output in outputs:
        name, kind = (output.name, T.FLOAT) if isinstance(output, Value) else output
        ports.append((name if name in made else body.op("Identity", name), kind))
        made.discard(name)
    return body.graph(*ports)


def formal_input(body, like, dims, **changes):
    """An input of a subgraph. It may take the name of an outer value, and so hide that."""
    name = body.new_name()
    hideable = [v for v in body.values if all(v.name != port.name for port in body.inputs)]
    if hideable and body.rng.chance(0.15):
        name = body.rng.choice(hideable).name
        body.values = [value for value in body.values if value.name != name]
        body.constants = {key: other for key, other in body.constants.items() if other != name}
    body.input(name, None if body.plan.hides_ranks else body.pick(None, [None] * len(dims)))
    body.values.append(like.like(name, dims, **changes))
    return body.values[-1]


def condition(g, x):
    ways = ["constant", "size", "sizes", "data" if x.exact else "size"]
    way = g.pick(*ways, *([] if g.in_function else ["input", "setting"]))
    if way in ("input", "setting"):
        return g.model_input((), T.BOOL, default=np.array(True) if way == "setting" else None)
    if way == "constant":
        return g.const(g.rng.chance(0.5))
    if way == "data":
        above = g.cast(g.op("Greater", x.name, g.floats(1.5)), T.FLOAT)
        return g.op("Greater", g.op("ReduceSum", above, keepdims=0), g.floats(1.5))
    other = g.size(g.any_dim()) if way == "sizes" else g.ints([g.pick(0, 1, 4)])
    return g.op(g.pick("Equal", "Greater"), g.size(g.any_dim()), other)


def in_branches(g, x, fill):
    """An If. `fill` builds a branch and gives its results, whose shapes may differ."""
    flag, branches = condition(g, x), [g.subgraph(), g.subgraph()]
    results = [fill(branch) for branch in branches]
    first, second = (finish(b, *values) for b, values in zip(branches, results, strict=True))
    g.skip_names_of(*branches)
    names = g.op("If", flag, then_branch=first, else_branch=second, outputs=len(results[0]))
    merged = []
    for name, a, b in zip(names, *results, strict=True):
        like = a.like(name, scale=max(a.scale, b.scale), exact=a.exact and b.exact)
        if a.rank != b.rank:
            merged += of_unknown_rank(
                g, like, name, max(g.plan.most_elements(v.dims) for v in (a, b))
            )
            continue
        dims = [
            p if p == q else g.plan.unknown(max(map(g.plan.largest_size, (p, q))))
            for p, q in zip(a.dims, b.dims, strict=True)
        ]
        merged.append(like.like(name, dims))
    return merged


def branch(g, x):
    return in_branches(g, x, lambda b: [grow(b, g.pick(0, 1, 2)), latest(b, x.dims)])


def is_steady(value):
    """Whether it has one shape in every iteration, as a scan output must."""
    return "?" not in str(value.dims)


def loop(g, x):
    """The carried value keeps its shape, or gains a row in each iteration."""
    trips, grows = g.pick(0, 1, 2, 3, "free"), g.rng.chance(0.25)
    count = g.ints(trips) if trips != "free" else g.op("Mod", g.scalar_size(g.any_dim()), g.ints(4))
    keeps_going = g.const(True) if g.rng.chance(0.7) else ""
    dims = (
        replaced(x.dims, 0, g.plan.unknown(g.plan.largest_size(x.dims[0]) + 3)) if grows else x.dims
    )
    body = g.subgraph()
    index, flag = body.input(body.new_name(), [], T.INT64), body.input(body.new_name(), [], T.BOOL)
    state = formal_input(body, x, dims, exact=False)
    if keeps_going and g.rng.chance(0.3):
        flag = body.op("Less", index, body.ints(1))
    moved = body.op("Add", state.name, body.op("Cos", body.cast(index, T.FLOAT)))
    body.values.append(state.like(moved))
    last = grow(body, g.pick(1, 2))
    carried = body.op("Tanh", latest(body, dims).name)
    if grows:
        carried = body.op("Concat", carried, body.slice(carried, [0], [1], [0]), axis=0)
    # The shape of a scan output after no iteration is not defined.
    scanned = [last] if trips not in (0, "free") and is_steady(last) else []
    graph = finish(body, (flag, T.BOOL), (carried, T.FLOAT), *scanned)
    g.skip_names_of(body)
    names = g.op("Loop", count, keeps_going, x.name, body=graph, outputs=1 + len(scanned))
    if not scanned:
        return [Value(names, dims, x.scale)]
    return [last.like(names[1], (g.plan.unknown(3), *last.dims)), Value(names[0], dims)]


def scan(g, x):
    """ONNX Runtime needs the ranks of the body's outputs, and aborts if they turn out wrong."""
    if g.plan.hides_ranks or x.rank < 2 or g.plan.largest_size(x.dims[0]) > 8:
        return loop(g, x)
    # ONNX Runtime cannot scan an empty sequence, so there is one more row.
    first = g.op("Tanh", g.with_axes("ReduceSum", x.name, [0], keepdims=0))
    rows, dims = g.op("Concat", g.unsqueeze(first, 0), x.name, axis=0), x.dims[1:]
    body = g.subgraph()
    state, row = (formal_input(body, x, dims, exact=False) for _ in range(2))
    body.values.append(row.like(body.op("Sub", row.name, state.name)))
    last = grow(body, g.pick(1, 2))
    scanned = last if is_steady(last) else row
    graph = finish(body, (body.op("Tanh", latest(body, dims).name), T.FLOAT), scanned)
    for port, rank in zip(graph.output, (len(dims), scanned.rank), strict=True):
        port.CopyFrom(helper.make_tensor_value_info(port.name, T.FLOAT, [None] * rank))
    g.skip_names_of(body)
    options = {"num_scan_inputs": 1, "scan_input_directions": [g.pick(0, 1)], "outputs": 2}
    final, stacked = g.op("Scan", first, rows, body=graph, **options)
    length = g.plan.combine(x.dims[0], "+", 1)
    return [Value(final, dims), scanned.like(stacked, (length, *scanned.dims))]


# ---- Functions ----


def function_body(g):
    return Scope(g.plan, depth=g.depth + 1, in_function=True)


def define(body, inputs, outputs, attributes=()):
    """Gives the new function's name."""
    plan, outputs = body.plan, [port.name for port in finish(body, *outputs).output]
    plan.domains.add(FUNCTION_DOMAIN)
    name, imports = f"Function{len(plan.functions)}", plan.opset_imports()
    plan.functions.append(
        helper.make_function(
            FUNCTION_DOMAIN, name, inputs, outputs, body.nodes, imports, attributes
        )
    )
    return name


def in_function(g, arguments, step, calls=1):
    """`step` takes the body and its inputs, and gives at least two results."""
    body = function_body(g)
    inputs = [argument.like(body.new_name()) for argument in arguments]
    body.values = [value for value in inputs if value.scale]  # a padding mask holds no floats
    results = step(body, *inputs)
    name, values = define(body, [value.name for value in inputs], results), []
    for call in range(calls):
        given = [g.op("Neg", value.name) if call else value.name for value in arguments]
        names = g.op(name, *given, domain=FUNCTION_DOMAIN, outputs=len(results))
        values += [result.like(name) for name, result in zip(names, results, strict=True)]
    return values


def call(g, x):
    def step(body, *_):
        return [grow(body, g.pick(1, 2, 3)), latest(body, x.dims)]

    values = in_function(g, [g.rng.choice(g.values), x], step, calls=g.pick(1, 1, 2))
    return values if all(map(is_steady, values)) else values[:2]


def refer(body, **references):
    """Has attributes of the last node that is no Identity come from the function's caller."""
    node = next(node for node in reversed(body.nodes) if node.op_type != "Identity")
    for name, (callers, kind) in references.items():
        node.attribute.add(name=name, ref_attr_name=callers, type=kind)


def call_with_attributes(g, x):
    """One function serves two shapes, with other attributes. One of those may be left out."""
    body = function_body(g)
    formal = body.new_name()
    leaky = body.op("LeakyRelu", formal)
    refer(body, alpha=("first", AttributeProto.FLOAT))
    factor = body.op("Constant")
    refer(body, value=("factor", AttributeProto.TENSOR))
    other = body.op("Elu", formal)
    refer(body, alpha=("second", AttributeProto.FLOAT))
    # With the right factor, this is a gated activation.
    result = body.product(body.op("Sigmoid", body.op("Mul", leaky, factor)), leaky, other)
    attributes = ["first", "second", "factor"]
    name = define(body, [formal], [(result, T.FLOAT)], attributes)
    if g.rng.chance(0.3):
        function = g.plan.functions[-1]
        function.attribute.remove("second")
        function.attribute_proto.append(helper.make_attribute("second", 0.3))
    if g.rng.chance(0.5):  # a second function passes the attributes on, crosswise
        outer = function_body(g)
        result = outer.op(name, outer.new_name(), domain=FUNCTION_DOMAIN)
        floats = {
            "first": ("second", AttributeProto.FLOAT),
            "second": ("first", AttributeProto.FLOAT),
        }
        refer(outer, **floats, factor=("factor", AttributeProto.TENSOR))
        name = define(outer, [formal], [(result, T.FLOAT)], attributes)
    values = []
    for argument in (g.rng.choice(g.values), x):
        given = {
            "first": g.pick(0.2, 0.6),
            "second": g.pick(0.4, 0.8, None),
            "factor": numpy_helper.from_array(np.array(g.pick(1, 1.702, -0.5), np.float32)),
        }
        result = g.op(name, argument.name, domain=FUNCTION_DOMAIN, **given)
        values.append(Value(result, argument.dims, argument.scale**2))
    return values


NESTING = {branch: 3, loop: 2, scan: 1, call: 2, call_with_attributes: 1}


# ---- Whole models ----


def add_attention(g):
    inputs, step = g.pick(repeated_heads, cached_attention)(g)
    place = g.pick("main", "main", "main", "branch", "function")
    if place == "branch":
        remember(g, in_branches(g, inputs[0], lambda b: step(b, *inputs)))
    else:
        remember(g, step(g, *inputs) if place == "main" else in_function(g, inputs, step))


def declare(plan, outputs):
    """Gives the model's inputs and outputs. Two dimensions that share a name need not be equal."""
    rng = plan.rng
    names = rng.choice(
        [{"a": "batch", "b": "tokens", "c": "past", "(c+b)": "total"}] * 4
        + [{"a": "n", "b": "n", "c": "n"}, {"a": "batch"}, {}]
    )

    def declared(dims):
        return [dim if isinstance(dim, int) else names.get(dim) for dim in dims]

    hides_ranks = plan.hides_ranks
    inputs = [
        (i.name, i.kind, None if hides_ranks and i.dims and rng.chance(0.6) else declared(i.dims))
        for i in plan.inputs
    ]
    # A fed shape that the generator did not plan changes the outputs' fixed sizes too.
    ports = [
        (name, kind, None if hides_ranks else [names.get(dim) for dim in dims])
        for name, kind, dims in outputs
    ]
    return [[helper.make_tensor_value_info(*port) for port in side] for side in (inputs, ports)]


def mixed_model(rng):
    plan = Plan(
        rng,
        opset=rng.randint(11, 23),
        identity_rate=rng.choice([0, 0, 0.03, 0.15]),
        node_constant_rate=rng.choice([0, 0.5, 1]),
        names_nodes=rng.chance(0.7),
        hides_ranks=rng.chance(0.1),
    )
    g, width = Scope(plan), rng.choice([2, 4, 6])
    shapes = [("a", "b", width)] * 3 + [("a", width), ("b", width), ("a", 1, width), ("a", "b")]
    for _ in range(rng.randint(1, 3)):
        g.float_input(*rng.choice([*shapes, ("c",), (3, width)]))
    has_attention = rng.chance(0.15)
    if has_attention:
        add_attention(g)
    last = grow(g, rng.randint(0, 2) if has_attention else rng.randint(2, 7))
    shown = [v for v in g.values if v is last or rng.chance(0.1 if v.used else 0.95)]
    outputs = {value.name: (value.name, T.FLOAT, value.dims) for value in shown}
    outputs |= {name: (name, T.INT64, [None]) for name in g.integer_outputs}
    graph = helper.make_graph(g.nodes, "random", *declare(plan, outputs.values()), g.weights)
    imports = plan.opset_imports()
    ir_version = max(helper.find_min_ir_version_for(imports[:1]), 9 * bool(plan.functions))
    model = helper.make_model(
        graph, opset_imports=imports, functions=plan.functions, ir_version=ir_version
    )
    return model, plan.inputs


def decoder_model(rng):
    """A whole language model, which `generate` could drive."""
    if rng.chance(0.3):
        variants = [traps.Decoder, traps.IgnoresMask, traps.SeesWithinSpan, traps.SeesGivenPrefix]
        model = rng.choice([traps.Decoder, *variants]).build()
    else:
        kv_heads = rng.choice([1, 2])
        flags = [
            "dynamo",
            "long_mask",
            "nan_guard",
            "norm",
            "alibi",
            "interleaved_heads",
            "cut_cache",
        ]
        model = spelled_decoders.Decoder(
            layers=1,
            kv_heads=kv_heads,
            heads=kv_heads * rng.choice([1, 2]),
            size=8,
            opset=rng.choice([12, 14, 17]),
            scale=rng.choice(["scores", "roots", "divided"] * 3 + ["length"]),
            rotary=rng.choice(["halves", "partial", "uneven", "swapped", "none"]),
            mask=rng.choice(["causal"] * 10 + ["table", "padding", "none", "by token"]),
            softcap=rng.choice([0, 0, 1.5]),
            **{flag: rng.chance(0.1) for flag in flags},
        ).built()
    symbols = {"batch": "a", "seq": "b", "past": "c", "total": "(c+b)", "prefix_len": "b"}
    inputs = []
    for port in model.graph.input:
        tensor = port.type.tensor_type
        dims = tuple(dim.dim_value or symbols[dim.dim_param] for dim in tensor.shape.dim)
        inputs.append(Input(port.name, dims, tensor.elem_type))
    return model, inputs


def random_array(rng, port, shape, sizes):
    numbers = rng.numbers(*shape)
    if port.kind == T.FLOAT:
        return np.asarray(2 * numbers)
    if port.kind == T.BOOL:
        return np.asarray(numbers > 0)
    if not port.name.startswith("attention_mask"):
        return (50 + 49 * numbers).astype(np.int64)
    # Only cached tokens are padding, since results at padded positions may change.
    is_new = np.arange(shape[-1]) >= min(sizes["c"], shape[-1] - sizes["b"])
    return ((numbers > -0.6) | is_new).astype(np.int64)


def random_feeds(rng, model, inputs):
    """At ordinary sizes, at 1 and at 0, and then with one input that does not fit the others."""

    def size():
        return rng.randint(2, LARGEST_FREE_SIZE)

    free = "abc"
    all_sizes = [
        dict(zip(free, rng.sample(range(2, LARGEST_FREE_SIZE + 1), 3), strict=True)),
        dict.fromkeys(free, rng.choice([1, size()])),
        {symbol: rng.choice([1, size()]) for symbol in free},
        {symbol: rng.choice([1, size()]) for symbol in free} | {rng.choice("abcc"): 0},
        {symbol: size() for symbol in free},
    ]
    has_rank = {port.name: port.type.tensor_type.HasField("shape") for port in model.graph.input}
    for sizes in all_sizes:
        sizes["(c+b)"] = sizes["c"] + sizes["b"]
        shapes = {port.name: [sizes.get(dim, dim) for dim in port.dims] for port in inputs}
        if sizes is all_sizes[-1]:
            port = rng.choice([port for port in inputs if port.dims and not port.has_default])
            axes = [
                at for at, dim in enumerate(port.dims) if dim in sizes or not has_rank[port.name]
            ]
            if not has_rank[port.name] and rng.chance(0.5):
                shapes[port.name].insert(0, rng.choice([1, 2]))
            elif axes:
                shapes[port.name][rng.choice(axes)] = rng.choice([1, 1, size()])
        fed = [port for port in inputs if not port.has_default or rng.chance(0.5)]
        yield {port.name: random_array(rng, port, shapes[port.name], sizes) for port in fed}


@dataclass
class RandomGraph:
    model: onnx.ModelProto
    feeds: list  # the model may refuse some

    def contradicts_names(self, feeds):
        """Whether two dimensions that are declared with one name have two sizes."""
        sizes = {}
        for port in self.model.graph.input:
            shape = feeds[port.name].shape if port.name in feeds else ()
            for dim, size in zip(port.type.tensor_type.shape.dim, shape, strict=False):
                if dim.dim_param and sizes.setdefault(dim.dim_param, size) != size:
                    return True
        return False


def random_graph(seed):
    rng = Dice(seed)
    model, inputs = decoder_model(rng) if rng.chance(0.03) else mixed_model(rng)
    return RandomGraph(model, list(random_feeds(rng, model, inputs)))
