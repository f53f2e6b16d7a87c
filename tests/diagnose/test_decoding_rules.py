"""Why a decode step is slow: its weights, or attention over its context. Times are scripted."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import numpy_helper

import traces
from harness import PINNED, by, data, finding, profile, report, run
from models import folders, language_models, small_models, spelled_decoders
from models import slow_models as slow
from models.builder import Graph
from remedies import assert_follows, remedy, with_scripted_times

WIDTH, KV_HEADS, HEAD_SIZE = 2048, 4, 128
BYTES_PER_US = 10_000
WEIGHT_US = 4 * WIDTH * WIDTH / BYTES_PER_US
ABOUT_ATTENTION = {"attention-dominates", "kv-cache-copies", "unfused-attention"}
ROW = {"float": [1, 1, WIDTH]}


def write_runs(path, nodes):
    """Each node is a name, an operator, its microseconds, and its shapes."""
    events, now = [], 0
    for _ in range(4):
        start = now
        for name, op, us, shapes in nodes:
            events.append(traces.node(name, op, now + 1, round(us), **shapes))
            now += round(us) + 1
        events.append(traces.model_run(start, now + 1 - start))
        now += 5
    return traces.write(path, events)


def cache_us(keys):
    return 2 * KV_HEADS * keys * HEAD_SIZE * 4 / BYTES_PER_US


def fused_step(path, keys, readings, shared=True, name="attention"):
    """One float weight sets the bandwidth, and attention takes so many readings of its cache."""
    new = {"float": [1, 1, KV_HEADS * HEAD_SIZE]}
    past, present = (
        {"float": [1, KV_HEADS, 32768 if shared else length, HEAD_SIZE]}
        for length in (keys - 1, keys)
    )
    shapes = {"inputs": [ROW, new, new, past, past], "outputs": [ROW, present, present]}
    nodes = [
        ("length", "Shape", 1, {"inputs": [{"int64": [1, keys]}], "outputs": [{"int64": [2]}]}),
        ("projection", "MatMul", WEIGHT_US, {"inputs": [ROW]}),
        (name, "GroupQueryAttention", readings * cache_us(keys), shapes),
    ]
    return finding(report(write_runs(path / "t.json", nodes)), "attention-dominates")


@pytest.mark.parametrize(("shared", "needed"), [(True, 1.6), (False, 2.5)])
def test_a_slow_fused_node_is_set_against_reading_its_cache(shared, needed, tmp_path):
    found = fused_step(tmp_path, 4000, readings=5, shared=shared)
    assert found["remedy"] == remedy("rewrite", "fused-attention") and found["severity"] == "high"
    assert found["at_stake_us"] == pytest.approx((5 - needed) * cache_us(4000), rel=0.02)
    for words in ("context of 4,000 tokens", "16.4 MB of keys and values", "10.0 GB/s"):
        assert words in found["message"]


@pytest.mark.parametrize(("keys", "readings"), [(200, 100), (1000, 10), (2000, 0.9)])
def test_a_short_context_or_a_small_share_is_healthy(keys, readings, tmp_path):
    assert not fused_step(tmp_path, keys, readings)


@pytest.mark.parametrize(("name", "readings"), [("a", 1.5), ("/fused-attention_GQA", 3)])
def test_what_the_bandwidth_explains_is_no_alarm(name, readings, tmp_path):
    found = fused_step(tmp_path, 4000, readings, name=name)
    assert (found["severity"], found["remedy"]) == ("info", remedy("manual", "shorten-context"))
    found = fused_step(tmp_path, 4000, readings, shared=False, name=name)
    assert found["remedy"] == remedy("setting", "past_present_share_buffer")
    assert found["at_stake_us"] < cache_us(4000)


def long_step(keys):
    sizes = {"batch": 1, "seq": 1, "past": keys - 1, "total": keys}
    return [word for name, size in sizes.items() for word in ("--dim", f"{name}={size}")]


def test_spelled_out_attention_is_one_finding_and_its_fix_works(save, tmp_path):
    """Its weights are tiny, so attention dominates however busy the machine is."""
    model = save(spelled_decoders.Decoder(size=64, rotary="none").built())
    result = profile(model, *long_step(5000))
    assert {f["rule"] for f in result["findings"]} & ABOUT_ATTENTION == {"attention-dominates"}
    found = finding(result, "attention-dominates")
    # Two layers have keys and values for two KV heads, which four query heads share.
    assert "context of 5,000" in found["message"] and "10.2 MB of keys" in found["message"]
    assert {"Concat", "Expand", "Softmax"} <= set(found["ops"])
    assert_follows(found, "fused-attention", tmp_path)

    fused = profile(tmp_path / "optimized.onnx", *long_step(5000))
    assert finding(fused, "attention-dominates")["remedy"]["kind"] != "rewrite"
    (row,) = (row for row in fused["ops"] if "Attention" in row["op"])
    assert row["flops"] / row["calls"] == 4 * 4 * 64 * 5000 and row["bound"] == "memory"
    assert row["bytes"] / row["calls"] == pytest.approx(2 * 2 * 2 * 5000 * 64 * 4, rel=0.001)

    bare = profile(tmp_path / "optimized.onnx", *long_step(5000), "--kernels", "off")
    about = [f for f in bare["findings"] if f["rule"] in ABOUT_ATTENTION]
    assert [f["remedy"] for f in about] == [remedy("setting", "kernels")]

    stock = finding(profile(model, *long_step(5000), "--kernels", "off"), "attention-dominates")
    assert_follows(stock, "decoder-attention", tmp_path)


def test_group_query_attention_is_replaced(save, tmp_path):
    model = save(language_models.grouped())
    keys = 10**7 // (2 * 2 * 2 * language_models.SIZE * 4)
    profile(model, *long_step(keys), "--save-trace", tmp_path / "t.json")
    trace = with_scripted_times(tmp_path / "t.json", "GroupQueryAttention")
    found = finding(report(trace, "--model", model), "attention-dominates")
    assert_follows(found, "fused-attention", tmp_path)


def rounded_to_bfloat16(model, count):
    for weight in model.graph.initializer[:count]:
        bits = numpy_helper.to_array(weight).view(np.uint32) & 0xFFFF0000
        weight.raw_data = bits.tobytes()
    return model


def weight_finding(model, op, tmp_path, *flags):
    profile(model, "--save-trace", tmp_path / "t.json", *flags)
    trace = with_scripted_times(tmp_path / "t.json", op)
    return finding(report(trace, "--model", model), "memory-bound")


@pytest.mark.parametrize("exact", [1, 2])
def test_only_exact_weights_are_at_stake_in_narrowing(exact, save, tmp_path):
    model = save(rounded_to_bfloat16(slow.weight_reader(False), exact))
    found = weight_finding(model, "MatMul", tmp_path)
    if exact == 1:
        assert (found["severity"], found["remedy"]["name"]) == ("info", "quantize")
    else:
        assert (found["severity"], found["remedy"]["name"]) == ("high", "narrow-weights")
        assert found["at_stake_us"] == pytest.approx(10_000, rel=0.01)


def test_narrowed_weights_with_and_without_the_kernels(save, tmp_path):
    model = save(rounded_to_bfloat16(slow.weight_reader(False), 3))
    assert_follows(weight_finding(model, "MatMul", tmp_path), "narrow-weights", tmp_path)
    narrowed = tmp_path / "optimized.onnx"
    found = weight_finding(narrowed, "NarrowMatMulBf16", tmp_path)
    assert found["severity"] == "info" and found["message"].startswith("25.2 MB of weights")
    assert "16-bit" in found["message"] and "--quality" in found["fix"]
    row = by(report(tmp_path / "t.json")["ops"], "op")["NarrowMatMulBf16"]
    assert row["flops"] / row["calls"] == 2 * WIDTH * WIDTH
    assert row["bytes"] / row["calls"] == 2 * WIDTH * WIDTH + 2 * 4 * WIDTH
    found = weight_finding(narrowed, "MatMul", tmp_path, "--kernels", "off")
    assert found["remedy"] == remedy("setting", "kernels") and "32-bit" in found["message"]


@pytest.mark.parametrize(("bits", "name"), [(8, "quantize"), (4, "batch-requests")])
def test_advice_fits_the_width_of_quantized_weights(bits, name, tmp_path):
    scales = {"float": [WIDTH * WIDTH // 32]}
    shapes = {"inputs": [ROW, scales], "parameter_size": str(WIDTH * WIDTH * (bits + 1) // 8)}
    nodes = [(f"n{i}", "MatMulNBits", 500, shapes) for i in range(8)]
    found = finding(report(write_runs(tmp_path / "t.json", nodes)), "memory-bound")
    assert f"They are {bits}-bit" in found["message"] and found["remedy"]["name"] == name
    assert ("4 bits" in found["fix"]) == (bits == 8)


def branching_products():
    """As in a merged decoder, both branches take their weight from the main graph."""
    g = Graph()
    x = g.op("Gemm", g.input("x", [1, WIDTH]), g.weight(WIDTH, WIDTH))
    weight, branches = g.weight(WIDTH, WIDTH), {}
    for name in ("then_branch", "else_branch"):
        body = Graph(name)
        branches[name] = body.graph(body.op("MatMul", x, weight))
    return g.model(g.op("If", g.input("flag", [], T.BOOL), **branches))


def test_the_printed_quantizer_reaches_a_gemm_and_the_branches_of_an_if(
    save, tmp_path, monkeypatch
):
    model = save(branching_products())
    found = weight_finding(model, "MatMul", tmp_path)
    assert "neither bfloat16 nor float16" in found["fix"]
    # `optimize` quantizes only for the CPU, so with a device the fix is ORT's own quantizer.
    events = traces.load(tmp_path / "scripted.json")
    for event in [event for event in events if event["cat"] == "Node"]:
        event["args"]["provider"] = "CUDAExecutionProvider"
        if event["args"]["op_name"] == "MatMul":
            link = {"parent_name": event["name"], "op_name": "MatMul"}
            events.append(traces.event("Kernel", "gemv", event["ts"], event["dur"], tid=-1, **link))
    trace = traces.write(tmp_path / "device.json", events)
    found = finding(report(trace, "--model", model), "memory-bound")
    monkeypatch.chdir(tmp_path)
    exec(found["fix"].split("\n", 1)[1], {})
    graph = onnx.load("int8.onnx").graph
    branches = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    products = [n.op_type for g in [graph, *branches] for n in g.node if n.op_type != "If"]
    assert products == ["MatMulNBits"] * 3


def test_narrowed_weights_count_where_a_branch_takes_them_from_outside(tmp_path):
    """ORT then reports them as activations."""
    shapes = {"inputs": [ROW, {"bfloat16": [WIDTH // 32, WIDTH, 32]}], "parameter_size": "0"}
    nodes = [(f"n{i}", "NarrowMatMulBf16", 500, shapes) for i in range(3)]
    found = finding(report(write_runs(tmp_path / "t.json", nodes)), "memory-bound")
    assert found["message"].startswith("25.2 MB of weights")


def test_a_merged_decoder_has_attention_in_both_branches(tmp_path):
    folders.encoder_decoder("t5", tmp_path / "t5")
    flags = ["--ort", PINNED, "--threads", 1, "--runs", 1, "--new-tokens", 4]
    result = data("generate", tmp_path / "t5", *flags)
    blocks = Counter(block["phase"] for block in result["attention"])
    assert blocks["decode"] == blocks["prefill"] == 2 * blocks["encoder"] > 0


def test_findings_are_weighed_by_the_whole_generation(save):
    model, steps = save(small_models.decoder(vocabulary=4000, width=128)), 599
    flags = ["--ort", PINNED, "--threads", 1, "--runs", 1, "--prompt-tokens", 64]
    command = ["generate", model, *flags, "--new-tokens", steps + 1]
    measured = [f for f in data(*command)["findings"] if f["at_stake_us"] and f["phase"]]
    totals = [f["at_stake_us"] * (steps if f["phase"] == "decode" else 1) for f in measured]
    assert totals == sorted(totals, reverse=True)
    assert {f["phase"] for f in measured} == {"prefill", "decode"}
    titles = [line for line in run(*command, "--by", "finding").out.splitlines() if line[:1] == "["]
    assert "in prefill" not in titles[0] and titles[0].endswith("of the generation")
