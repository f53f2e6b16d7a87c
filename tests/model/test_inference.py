"""What is inferred about small models, each of which is also run in ONNX Runtime."""

import itertools
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper

from harness import ROOT
from inferring import ASSUMPTIONS, expose_tensors, infer, open_session, run_tensors
from models.builder import Graph

END = 2**63 - 1
MS = {"domain": "com.microsoft"}


@pytest.fixture
def inferred(tmp_path):
    """Gives a graph's facts, once they have held in a run at each size that the graph accepts."""

    def check(g, assumption="nothing", sizes=(0, 1, 2, 5), given=None, opset=18):
        model = g.model(opset=opset)
        expose_tensors(model)
        onnx.save(model, tmp_path / "m.onnx")
        [facts] = infer([tmp_path / "m.onnx"], assumption)
        ports = {port.name: port.type.tensor_type for port in g.inputs}
        names = sorted({dim.dim_param for t in ports.values() for dim in t.shape.dim} - {""})
        session, runs = open_session(model), 0
        for chosen in itertools.product(sizes, repeat=len(names)):
            size = dict(zip(names, chosen, strict=True))
            feeds = {
                name: np.ones(
                    [size.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim],
                    helper.tensor_dtype_to_np_dtype(tensor.elem_type),
                )
                for name, tensor in ports.items()
            }
            try:
                run = run_tensors(session, feeds | (given or {}))
            except Exception:
                continue
            assert not facts.contradictions(run), size
            runs += 1
        assert runs
        return facts

    return check


def shape(facts, name):
    """As a message spells it, with "?" for each size that is not derived, or None."""
    value = facts.values[name]
    if "dims" not in value:
        return None
    text, depth, parts = value["text"], 0, [""]
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        parts[-1:] = [parts[-1], ""] if letter == "," and not depth else [parts[-1] + letter]
    return ", ".join(
        "?" if facts.kinds([size]) & {"unknown", "data"} else part.strip()
        for size, part in zip(value["dims"], parts, strict=False)
    )


def size(g, tensor, axis):
    return g.op("Gather", g.op("Shape", tensor), g.ints([axis]))


def vector(g, *entries):
    return g.op("Concat", *(g.ints([e]) if isinstance(e, int) else e for e in entries), axis=0)


def sliced(g, tensor, start, end, step=1):
    return g.op("Slice", tensor, vector(g, start), vector(g, end), g.ints([0]), g.ints([step]))


def test_broadcasting_is_associative_and_idempotent_and_no_maximum(inferred):
    g = Graph()
    a, b, c = (g.input(name, [name]) for name in "abc")
    ab = g.op("Add", a, b)
    again, left = g.op("Add", ab, a), g.op("Add", ab, c)
    right = g.op("Add", a, g.op("Add", c, b))
    kept, fixed = g.op("Add", a, g.floats([1])), g.op("Add", c, g.floats([1, 2]))
    facts = inferred(g)
    assert shape(facts, ab) == shape(facts, again) == "broadcast(a, b)"
    assert facts.values[left]["dims"] == facts.values[right]["dims"]
    assert (shape(facts, kept), shape(facts, fixed)) == ("a", "2")


def test_slices_clamp_exactly(inferred):
    g = Graph()
    past, new, table = g.input("p", ["past"]), g.input("n", ["new"]), g.floats(np.ones(6))
    both = g.op("Concat", past, new, axis=0)
    total, count = size(g, both, 0), size(g, new, 0)
    first = g.op("Sub", total, count)
    expected = {
        sliced(g, both, 0, END): "past + new",
        sliced(g, both, 0, total): "past + new",
        sliced(g, both, first, total): "new",
        sliced(g, both, -1, -END, -1): "past + new",
        sliced(g, table, first, total): "min(6, past + new) - min(past, 6)",
        sliced(g, both, g.op("Neg", count), END): "first_nonzero(new, past + new)",
        g.op("Range", first, total, g.ints(1)): "new",
    }
    facts = inferred(g)
    assert {name: shape(facts, name) for name in expected} == expected


def test_a_table_of_positions_that_is_cut_to_length_broadcasts_to_that_length(inferred):
    g = Graph()
    x = g.input("x", ["length"])
    y = g.op("Add", x, sliced(g, g.floats(np.ones(4)), 0, size(g, x, 0)))
    assert shape(inferred(g), y) == "length"


def test_reshape_divides_exactly_and_minds_entries_that_may_be_zero(inferred):
    def build():
        g = Graph()
        x = g.input("x", ["b", "s", 576])
        b, s = size(g, x, 0), size(g, x, 1)
        rows = g.op("Reshape", x, vector(g, g.op("Mul", b, s), 576))
        return g, x, b, s, rows, g.op("Reshape", rows, vector(g, b, s, 576))

    g, x, b, s, rows, back = build()
    heads = g.op("Reshape", x, vector(g, b, s, -1, 64))
    facts = inferred(g)
    assert (shape(facts, heads), shape(facts, rows)) == ("b, s, 9, 64", "b * s, 576")
    g, *_, back = build()
    assert shape(inferred(g), back) == "b, first_nonzero(s, 576), 576"
    assert shape(inferred(g, "declared", sizes=(1, 3)), back) == "b, s, 576"


@pytest.mark.parametrize("name", ["n", "", "?", "None", "-1", -1])
def test_axes_share_an_atom_only_by_a_real_name_and_only_if_that_is_assumed(name, tmp_path):
    g = Graph()
    y = g.op("Add", g.input("a", [name]), g.input("b", [name]))
    onnx.save(g.model((y, T.FLOAT, [7])), tmp_path / "m.onnx")
    for assumption in ASSUMPTIONS:
        [facts] = infer([tmp_path / "m.onnx"], assumption)
        is_shared = facts.values["a"]["dims"] == facts.values["b"]["dims"]
        assert is_shared == (name == "n" and assumption == "declared")
        assert facts.kinds(facts.values[y]["dims"]) >= {"axis"}


def test_an_input_with_a_default_has_only_its_declared_shape(inferred):
    g = Graph()
    target = g.input(g.ints([2, 3]), ["rank"], T.INT64)
    y = g.op("ConstantOfShape", target)
    facts = inferred(g)
    assert (shape(facts, target), shape(facts, y)) == ("rank", None)


def test_an_input_that_is_declared_as_a_scalar_may_have_any_shape(inferred):
    g = Graph()
    y = g.op("Relu", g.input("x", []))
    assert shape(inferred(g, given={"x": np.ones((2, 3), np.float32)}), y) is None
    assert shape(inferred(g, "declared"), y) == ""


def test_concat_does_not_check_empty_inputs(inferred):
    g = Graph()
    x = g.input("x", ["rows", "columns"])
    doubtful = g.op("Concat", g.input("y", ["more", 2]), x, axis=0)
    certain = g.op("Concat", x, g.floats([[1, 2]]), axis=0)
    assert shape(facts := inferred(g), doubtful) == "rows + more, ?"
    assert shape(facts, certain) == "rows + 1, 2"


def test_an_empty_tensor_may_not_be_reduced_along_an_axis_from_the_end(inferred):
    g = Graph()
    x = g.input("x", ["n", 3])
    from_end, from_start = (g.op("ReduceSum", x, g.ints([axis])) for axis in (-1, 1))
    facts = inferred(g)
    assert (shape(facts, from_end), shape(facts, from_start)) == ("n, ?", "n, 1")
    assert shape(inferred(g, "declared", sizes=[2]), from_end) == "n, 1"


def test_pooling_says_less_where_releases_differ(inferred):
    g = Graph()
    x, options = g.input("x", [1, 1, 5]), {"strides": [2], "ceil_mode": 1}
    agreed = g.op("MaxPool", x, kernel_shape=[2], **options)
    starts_in_padding = g.op("MaxPool", x, kernel_shape=[2], pads=[1, 1], **options)
    too_wide = g.op("MaxPool", x, kernel_shape=[6], strides=[2])
    facts = inferred(g)
    assert shape(facts, agreed) == "1, 1, 3"
    assert shape(facts, starts_in_padding) == shape(facts, too_wide) == "1, 1, ?"


def test_the_scale_of_attention_is_a_number(inferred):
    g = Graph()
    depth = g.op("Cast", size(g, g.input("q", ["s", 80]), -1), to=T.FLOAT)
    scale = g.op("Div", g.floats(1), g.op("Sqrt", depth))
    [number] = inferred(g).values[scale]["numbers"]
    assert float.fromhex(number) == np.float32(1) / np.sqrt(np.float32(80))


def test_pytorchs_expand_sees_that_no_size_is_minus_one(inferred):
    g = Graph()
    x = g.op("Conv", g.input("x", [1, 1, "t"]), g.weight(1, 1, 4))
    target = vector(g, size(g, x, 2), -1)
    target = g.op("Where", g.op("Equal", target, g.ints(-1)), g.ints(1), target)
    y = g.op("Expand", g.floats([1, 2]), target)
    assert shape(inferred(g), y) == "t - 3, 2"


def test_integers_are_exact_or_not_claimed(inferred):
    g = Graph()
    exact = g.op("Sub", g.ints([END]), g.ints([1]))
    wrapped = [
        g.op("Add", g.ints([END]), g.ints([1])),
        g.op("Cast", g.ints([300]), to=T.UINT8),
        g.op("Mul", *[g.const([2**20], np.int32)] * 2),
        g.op("ReduceSum", g.ints([2**60 + 1, 2])),
        g.op("Pow", g.ints([3]), g.ints([39])),
    ]
    facts = inferred(g)
    assert facts.values[exact]["integers"] == [str(END - 1)]
    for name in wrapped:
        assert "integers" not in facts.values[name] or facts.kinds(facts.values[name]["integers"])


def test_sizes_survive_floats_and_int32_if_they_may_be_assumed_to_fit(inferred):
    g = Graph()
    x = g.input("x", [1, 1, "t"])
    half = g.op("Floor", g.op("Mul", g.op("Cast", size(g, x, 2), to=T.FLOAT), g.floats(0.5)))
    halved = g.op("ConstantOfShape", g.op("Cast", g.op("Cast", half, to=T.INT32), to=T.INT64))
    longer = g.op("Resize", x, "", g.floats([1, 1, 300]))
    back = g.op("Resize", longer, "", g.floats([1, 1, 1 / 300]))
    facts = inferred(g, "declared", sizes=range(1, 40))
    assert [shape(facts, y) for y in (halved, longer, back)] == [
        "floor_divide(t, 2)",
        "1, 1, 300 * t",
        "1, 1, t",
    ]
    assert shape(inferred(g), halved) == "?"


def test_a_length_that_depends_on_data_equals_itself(inferred):
    g = Graph()
    length = g.op("ReduceSum", g.input("durations", ["n"], T.INT64), g.ints([0]))
    first, second = (g.op("Range", g.ints(0), length, g.ints(1)) for _ in range(2))
    filled = g.op("ConstantOfShape", vector(g, length, 8))
    facts = inferred(g, "declared", (1, 3))
    assert facts.values[first]["dims"] == facts.values[second]["dims"]
    assert facts.kinds(facts.values[first]["dims"]) == {"max", "data"}
    assert shape(facts, filled) == "?, 8"


def test_if_keeps_what_its_branches_share_or_what_the_taken_one_gives(inferred):
    g = Graph()
    x = g.input("x", ["n", 2])

    def choose(condition, prefix):
        then, otherwise = Graph(f"{prefix}_then"), Graph(f"{prefix}_else")
        return g.op(
            "If",
            condition,
            then_branch=then.graph(then.op("Relu", x)),
            else_branch=otherwise.graph(otherwise.op("Concat", x, x, axis=1)),
        )

    either = choose(g.input("c", [1], T.BOOL), "either")
    known = choose(g.op("Equal", size(g, x, 1), g.ints(1)), "known")
    facts = inferred(g)
    assert (shape(facts, either), shape(facts, known)) == ("n, ?", "n, 4")
    assert [shape(facts, name) for name in facts.values if "thenRelu" in name] == ["n, 2"] * 2


def add_loop(g, trips, states, step, prefix="body"):
    """`step` gives the next states, and then any outputs to stack."""
    body = Graph(prefix)
    index = body.input(f"{prefix}_i", [], T.INT64)
    keep = body.input(f"{prefix}_keep", [], T.BOOL)
    results = step(body, index, *(body.input(f"{prefix}_{i}", None) for i in range(len(states))))
    graph = body.graph((body.op("Identity", keep), T.BOOL), *results)
    return g.op("Loop", trips, g.const(True), *states, body=graph, outputs=len(results))


def test_a_loop_widens_only_the_sizes_that_change(inferred):
    g = Graph()
    x = g.input("x", ["n", 2])

    def step(body, index, growing, lagging, steady):
        longer = body.op("Concat", growing, x, axis=0)
        return longer, body.op("Neg", growing), body.op("Neg", steady), body.op("Neg", steady)

    outputs = add_loop(g, g.ints(3), [x, x, x], step)
    facts = inferred(g)
    assert [shape(facts, y) for y in outputs] == ["?, 2", "?, 2", "n, 2", "3, n, 2"]


def test_sizes_of_one_iteration_do_not_leave_the_loop(inferred):
    g = Graph()
    x = g.input("x", [3])

    def step(body, index, first, second):
        ones = body.op("ConstantOfShape", body.op("Unsqueeze", index, body.ints([0])))
        return ones, body.op("Neg", first)

    outputs = add_loop(g, g.ints(4), [x, x], step)
    facts = inferred(g)
    inner = [value["dims"] for name, value in facts.values.items() if "@" in name]
    assert not any(facts.values[y]["dims"] in inner for y in outputs)


def test_a_loop_that_may_not_run_stacks_a_shape_that_is_made_up(inferred):
    g = Graph()
    x = g.input("x", ["n", 2])
    _, stacked = add_loop(g, size(g, x, 0), [x], lambda b, i, s: (b.op("Neg", s), b.op("Neg", s)))
    assert shape(inferred(g), stacked) is None


def test_deeply_nested_loops_take_bounded_work(tmp_path):
    def nest(g, state, depth):
        def step(body, index, inner):
            longer = body.op("Concat", inner, inner, axis=0)
            return [nest(body, longer, depth - 1) if depth else longer]

        return add_loop(g, g.ints(1), [state], step, f"level{depth}_")

    g = Graph()
    onnx.save(g.model(nest(g, g.input("x", [1]), 25)), tmp_path / "m.onnx")
    [facts] = infer([tmp_path / "m.onnx"], "nothing")
    assert all(value["type"] for value in facts.values.values())
    assert max(int(atom[1:]) for atom in facts.atoms) < 1000


def test_scan(inferred):
    g, body = Graph(), Graph("body")
    total = body.op("Add", body.input("state", None), body.input("row", None))
    graph = body.graph(total, body.op("Neg", total))
    inputs = g.input("start", ["n"]), g.input("rows", [4, "n"])
    outputs = g.op("Scan", *inputs, body=graph, num_scan_inputs=1, scan_output_axes=[1], outputs=2)
    facts = inferred(g, "declared", sizes=(1, 3))  # ONNX Runtime crashes on empty rows.
    assert [shape(facts, y) for y in outputs] == ["n", "n, 4"]


def test_sequences(inferred):
    g = Graph()
    parts = g.op("SplitToSequence", g.input("x", ["n", 5]), g.ints(2), axis=1)
    last = g.op("SequenceAt", parts, g.ints(-1))
    joined = g.op("ConcatFromSequence", g.op("SequenceInsert", parts, last), axis=1)
    row = g.op("SequenceAt", g.op("SplitToSequence", "x", keepdims=0), g.ints(0))
    facts = inferred(g)
    assert [shape(facts, y) for y in (last, joined, row)] == ["n, 1", "n, 6", "5"]


def test_onnx_runtimes_own_operators(inferred):
    g = Graph()
    x, gain, past = g.input("x", ["b", "s", 32]), g.weight(32), g.input("p", ["b", 2, "t", 16])
    packed, scales = g.const(np.ones((48, 1, 16)), np.uint8), g.weight(48)
    skip = g.op("SkipSimplifiedLayerNormalization", x, x, gain, outputs=4, **MS)
    g.nodes[-1].output[1:3] = "", ""
    heads = g.op(
        "MultiHeadAttention", x, x, x, "", "", "", past, past, num_heads=2, outputs=3, **MS
    )
    total = g.op("Cast", size(g, heads[1], 2), to=T.INT32)
    lengths = g.op("Expand", g.op("Sub", total, g.const(1, np.int32)), size(g, x, 0))
    inputs = x, x, x, past, past, lengths, total
    grouped = g.op("GroupQueryAttention", *inputs, num_heads=2, kv_num_heads=2, outputs=3, **MS)
    turns = g.weight(9, 8)
    expected = {
        skip[3]: "b, s, 32",
        heads[0]: "b, s, 32",
        heads[2]: "b, 2, s + t, 16",
        grouped[0]: "b, s, 32",
        grouped[1]: "b, 2, s + t, 16",
        g.op("MatMulNBits", x, packed, scales, K=32, N=48, bits=4, block_size=32, **MS): "b, s, 48",
        g.op("Attention", x, g.weight(32, 48), g.weight(48), num_heads=2, **MS): "b, s, 16",
        g.op("FusedMatMul", x, x, transB=1, **MS): "b, s, s",
        g.op("RotaryEmbedding", x, g.ints([0]), turns, turns, **MS): "b, s, 32",
        g.op("SimplifiedLayerNormalization", x, gain): "b, s, 32",
        g.op("QuickGelu", x, **MS): "b, s, 32",
    }
    facts = inferred(g, "declared", sizes=(1, 3))
    assert {name: shape(facts, name) for name in expected} == expected


def test_our_operators_search_nodes_and_unknown_operators(tmp_path):
    g, decoder, ours = Graph(), Graph("decoder"), {"domain": "ai.ortscope"}
    x = g.input("x", ["n", 7, 2, 6])
    decoder.op("Neg", decoder.input("ids", ["rows", 4], T.INT32), out="next")
    search = g.op("GreedySearch", x, decoder=decoder.graph(("next", T.INT32)), **MS)
    six, forty = g.weight(6), g.weight(40)
    matrix = [
        g.const(np.zeros((2, 4, 32, 4)), np.uint8),
        g.const(np.ones((2, 1, 32)), np.float16),
        six,
    ]
    conv = [
        g.const(np.zeros((2, 3, 2, 2, 32, 4)), np.uint8),
        forty,
        six,
        g.const([0] * 6, np.int8),
        forty,
    ]
    expected = {
        g.op("SecondHalfGatedGeluFp16", x, **ours): "n, 7, 2, 3",
        g.op("GatedSilu", x, x, **ours): "n, 7, 2, 6",
        g.op("DeformableAttention2", x, x, g.input("offsets", ["n", 9, 2]), **ours): "n, 9, 12",
        g.op("QuantizedLinear4_1", x, *matrix, forty, columns=40, **ours): "n, 7, 2, 40",
        g.op("QuantizedGather4", g.input("picks", ["n"], T.INT64), *matrix, **ours): "n, 6",
        g.op("QuantizedConv_0", x, *conv, strides=[2, 1], pads=[0, 1, 0, 0], **ours): "n, 3, 2, 40",
        g.op("Mystery", x, domain="elsewhere", out="mystery"): None,
    }
    outputs = [(search, T.INT32), *((name, T.FLOAT, [3]) for name in expected)]
    onnx.save(g.model(*outputs), tmp_path / "m.onnx")
    [facts] = infer([tmp_path / "m.onnx"], "declared")
    assert {name: shape(facts, name) for name in expected} == expected
    assert (facts.values["mystery"]["type"], shape(facts, "next@1")) == (T.FLOAT, "?, 4")


def test_every_standard_operator_has_its_traits(tmp_path):
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    g = Graph()
    x = g.input("x", [1])
    outputs = [
        g.op(name, *[x] * (3 if name == "Dropout" else 2), out=name) for name in sorted(names)
    ]
    onnx.save(g.model(*outputs), tmp_path / "m.onnx")
    [facts] = infer([tmp_path / "m.onnx"], "nothing")
    pure, draws, commute = ({n for n in names if facts.values[n]["traits"][i]} for i in range(3))
    assert draws == {name for name in names if "seed" in onnx.defs.get_schema(name).attributes}
    assert names - pure == draws | {"If", "Loop", "Scan", "SequenceMap"}
    assert commute >= {"Add", "Mul", "Equal"} and not commute & {"Sub", "Div", "Less", "MatMul"}


def test_real_exports_get_symbolic_shapes():
    paths = sorted((ROOT / "tests/models/exports").glob("*.onnx"))
    for path, facts in zip(paths, infer(paths, "declared"), strict=True):
        share = np.mean([facts.has_symbolic_shape(name) for name in facts.values])
        assert share > 0.9 or onnx.load(path).functions, path.name


@pytest.mark.parametrize("assumption", ASSUMPTIONS)
def test_invalid_nodes_only_give_fewer_facts(assumption, tmp_path):
    """Every operator gets inputs and attributes that make no sense."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    rng, g = random.Random(assumption), Graph()
    numbers = [0, 0, 1, 1, 2, 3, -1, -1, -2, 64, 65, 2**31, 2**40, END, -END - 1]
    shapes = [None, [], ["n"], [0, 2**62], ["n", 2, "m"], [1, 2, "m", 4], [1] * 24, [1] * 99]
    values = [g.input(f"x{i}", dims) for i, dims in enumerate(shapes)] + [""]
    for dims in [[], [], [0], [1], [1], [2], [3], [4], [2, 2], [1, 1, 2], [30]] * 3:
        values.append(g.ints(np.reshape(rng.choices(numbers, k=int(np.prod(dims))), dims)))
    values += [g.floats(v) for v in (0, 0.5, np.nan, -np.inf, 1e30, [1, 1, 1e-30], [2, 3])]
    values += [g.op("Shape", f"x{i}") for i in range(len(shapes))]
    makers = {
        "INT": lambda: rng.choice(numbers),
        "INTS": lambda: rng.choices(numbers, k=rng.randint(1, 4)),
        "STRING": lambda: rng.choice(["SAME_UPPER", "...ab,b...->.a", "ij,", "none", "\xff"]),
    }
    schemas = [s for s in get_all_operator_schema() if s.domain in ("", "com.microsoft")]
    schemas.sort(key=lambda s: (s.domain, s.name, s.since_version))
    first = len(values)
    for schema in rng.choices(schemas, k=20_000):
        attributes = {
            name: makers[attribute.type.name]()
            for name, attribute in sorted(schema.attributes.items())
            if attribute.type.name in makers and name != "name" and rng.random() < 0.4
        }
        count = rng.choice([len(schema.inputs), len(schema.inputs), rng.randrange(5)])
        inputs = rng.choices(rng.choice([values[:first], values[:first], values[-20:]]), k=count)
        values += g.op(
            schema.name, *inputs, outputs=rng.randint(2, 4), domain=schema.domain, **attributes
        )[:1]
    model = g.model(opset=18)
    expose_tensors(model)
    onnx.save(model, tmp_path / "m.onnx")
    [facts] = infer([tmp_path / "m.onnx"], assumption)
    for value in facts.values.values():
        elements = value.get("integers", value.get("numbers"))
        if elements is not None:
            assert len(elements) == np.prod([int(size) for size in value["dims"]], dtype=object)
