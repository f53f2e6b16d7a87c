"""`compare` on traces and saved reports, whose true answers are known exactly."""

import json

import pytest

import traces
from harness import by, data, fails, profile, report, run
from models.builder import Graph
from traces import event, model_run, node


def write(path, nodes, runs=12, gap=0):
    """Each node is (name, op, us), and then perhaps its provider and its output's sizes."""
    events, ts = [event("Session", "session_initialization", 0, 5)], 10
    for _ in range(runs):
        start = ts
        for name, op, us, provider, sizes in (n + ("CPU", [64, 512])[len(n) - 3 :] for n in nodes):
            events.append(node(name, op, ts + 1, us, provider=provider, inputs=[{"float": sizes}]))
            ts += us + gap
        events.append(model_run(start, ts + 2 - start))
        ts += 5
    return traces.write(path, events)


@pytest.fixture
def versus(tmp_path):
    def go(a, b, *flags, status=0, **how):
        files = write(tmp_path / "a.json", a, **how), write(tmp_path / "b.json", b, **how)
        result = data("compare", *files, *flags, status=status)
        deltas = [(row["op"], round(row["delta_us"], -1)) for row in result["changes"]]
        return result["variants"][1], deltas, " ".join(result["notes"])

    return go


BASE = [("conv", "Conv", 4000), ("relu", "Relu", 500), ("norm", "LayerNormalization", 500)]


def test_one_kernel(versus):
    slow = [*BASE[:2], ("norm", "LayerNormalization", 1500)]
    b, deltas, _ = versus(BASE, slow, "--fail-above", "10%", status=1)
    assert (b["verdict"], b["changed"], b["outputs_match"]) == ("slower", "kernel", None)
    assert b["ratio"] == pytest.approx(6002 / 5002) and deltas[0] == ("LayerNormalization", 1000)
    assert versus(BASE, slow, "--fail-above", "25%")[0]["verdict"] == "slower"
    assert versus(BASE, slow, "--margin", "30%")[0]["verdict"] == "same"
    assert versus(BASE, BASE)[0]["verdict"] == "same"


def test_a_large_operators_drift_does_not_hide_a_small_ones_loss(versus):
    b, deltas, _ = versus(BASE, [("conv", "Conv", 4600), BASE[1], (*BASE[2][:2], 1000)])
    assert (deltas[0][0], b["changed"], b["op"]) == ("Conv", "kernel", "LayerNormalization")


def test_a_loss_in_every_operator_blames_no_kernel(versus):
    slow = [(*BASE[0][:2], 8000), *((*n[:2], 800) for n in BASE[1:])]
    assert versus(BASE, slow)[0]["changed"] == "spread"


def test_a_renamed_node_is_no_loss_and_no_gain(versus):
    b, deltas, _ = versus(BASE, [("t7_nchwc", "FusedConv", 4100), BASE[2]])
    assert (b["verdict"], b["changed"]) == ("faster", "graph")
    assert deltas == [("Relu", -500), ("FusedConv", 100), ("LayerNormalization", 0)]


def test_placement(versus):
    on_device = [(*n, "CUDA") for n in BASE]
    fallen = [*on_device[:2], ("copy", "MemcpyToHost", 900, "CUDA"), (*BASE[2][:2], 2000)]
    assert versus(on_device, fallen)[0]["changed"] == "placement"


def test_warnings(versus):
    larger = [(name, op, 2 * us, "CPU", [128, 512]) for name, op, us in BASE]
    b, _, notes = versus(BASE, larger)
    assert b["changed"] == "shapes" and "different input shapes" in notes
    b, _, notes = versus(BASE, [BASE[0]], runs=1)
    assert (b["verdict"], b["ratio_low"]) == ("unsure", None) and notes.count("cold first run") == 2


def test_a_dearer_profiler_is_no_regression(tmp_path):
    def trace(name, cost):
        tiny = [(f"n{i}", "Neg", cost, "CPU", [1]) for i in range(300)]
        return write(tmp_path / name, [BASE[0], *tiny], gap=2 * cost)

    for pair in [
        [trace("a.json", 1), trace("b.json", 4)],
        [tmp_path / "c.json", tmp_path / "d.json"],
    ]:
        result = data("compare", *pair, "--fail-above", "5%")
        assert result["variants"][1]["ratio"] > 1.5 and result["variants"][1]["verdict"] == "unsure"
        assert "profiler's own cost" in " ".join(result["notes"])
        for source, saved in zip(pair, "cd", strict=True):
            if source.stem in "ab":
                run("report", source, "-o", tmp_path / f"{saved}.json")


def test_nor_is_noise_in_a_trace_that_is_nearly_all_profiler(tmp_path):
    def trace(name, jitter):
        tiny = [(f"n{i}", "Neg", 7 + jitter * (i % 4 == 0), "CPU", [1]) for i in range(300)]
        return write(tmp_path / name, tiny, gap=13)

    result = data("compare", trace("a.json", 0), trace("b.json", 5))
    assert result["variants"][1]["ratio"] > 1.06 and result["variants"][1]["verdict"] == "unsure"
    assert "too large a part" in " ".join(result["notes"])


def test_nor_is_that_of_a_real_release(save, tmp_path):
    g = Graph()
    x = g.input("x", [1])
    for _ in range(1000):
        x = g.op("Neg", x)

    def verdict():
        for release in ("1.24.3", "1.32.0"):
            profile(save(g.model(x)), "--save-trace", tmp_path / release, ort=release, runs=20)
        return data("compare", tmp_path / "1.24.3", tmp_path / "1.32.0")["variants"][1]["verdict"]

    # The machine's own speed may change between the two.
    assert any(verdict() != "slower" for _ in range(3))


def test_saved_reports_compare_as_their_traces_do(tmp_path):
    files = write(tmp_path / "a", BASE), write(tmp_path / "b", [*BASE[1:], ("conv", "Conv", 3000)])
    for file in files:
        file.with_suffix(".json").write_text(json.dumps(report(file)), encoding="utf-16")
    saved = data("compare", *(file.with_suffix(".json") for file in files))
    assert saved["variants"][1]["ratio"] == data("compare", *files)["variants"][1]["ratio"]
    assert by(saved["changes"], "op")["Conv"]["delta_us"] == -1000
    run("compare", *files, "-o", tmp_path / "c.json")
    fails("compare", tmp_path / "c.json", files[0], saying=["holds no latency"])


def test_a_saved_report_in_place_of_a_trace_is_named(tmp_path):
    saved, path = report(write(tmp_path / "a", BASE)), tmp_path / "a.json"
    for members in (saved, dict(reversed(saved.items()))):
        path.write_text(json.dumps(members))
        for command in (["report"], ["export", "--to", "csv"]):
            fails(*command, path, saying=["report that ortscope saved", "compare", "--save-trace"])
    path.write_text(json.dumps(saved | {"schema": "1"}))
    fails("compare", path, path, saying=['"schema" is not a number'])
    path.write_text(json.dumps({"command": "another tool's"}))
    fails("compare", path, path, saying=["holds no ONNX Runtime events"])


def test_text_before_the_json_is_named(tmp_path):
    trace, path = write(tmp_path / "a", BASE), tmp_path / "a.json"
    for content in (report(trace), json.loads(trace.read_text())):
        path.write_text(f"// Monday\n{json.dumps(content, indent=1)}")
        fails("compare", path, trace, saying=["text before its JSON"])


def test_a_gate_with_no_interval_goes_by_the_ratio(versus):
    slow = [(*n[:2], n[2] * 2) for n in BASE]
    b, _, notes = versus(BASE, slow, "--fail-above", "5%", status=1, runs=1, gap=9)
    assert b["verdict"] == "unsure" and "interval covers" not in notes
    versus(slow, BASE, "--fail-above", "5%", runs=1)


def test_a_growing_cache_is_the_same_shape_whichever_run_is_typical(tmp_path):
    def decoding(name, typical, first=32):
        events, ts = [event("Session", "session_initialization", 0, 5)], 10
        for step in range(12):
            us = 1000 + (step - typical + 6) % 12
            events.append(
                node("attend", "Softmax", ts + 1, us, inputs=[{"float": [8, first + step]}])
            )
            events.append(node("project", "MatMul", ts + us + 1, 500, inputs=[{"float": [8, 64]}]))
            events.append(model_run(ts, us + 502))
            ts += us + 505
        return traces.write(tmp_path / name, events)

    same = data("compare", decoding("a", 4), decoding("b", 9))
    assert same["variants"][1]["verdict"] == "same" and "shapes" not in " ".join(same["notes"])
    longer = data("compare", tmp_path / "a", decoding("c", 4, first=512))
    assert "[8,523] against [8,43]" in " ".join(longer["notes"])


def test_a_saved_mix_of_phases_is_called_one(tmp_path):
    saved = report(write(tmp_path / "a", BASE))
    for mixed in (False, True):
        saved["latency"]["mixed_phases"] = mixed
        (tmp_path / "a.json").write_text(json.dumps(saved))
        notes = data("compare", tmp_path / "a.json", tmp_path / "a")["notes"]
        assert ("several kinds" in " ".join(notes)) == mixed


def test_a_saved_report_may_have_its_members_in_any_order(tmp_path):
    trace = write(tmp_path / "a", [(f"n{i}", "Conv", 900) for i in range(60)])
    (tmp_path / "a.json").write_text(json.dumps(dict(reversed(report(trace).items()))))
    saved, again = data("compare", tmp_path / "a.json", trace)["variants"]
    assert (saved["kind"], again["ratio"]) == ("report", 1)


def test_the_interval_covers_a_change_in_the_machines_speed(versus):
    changed = [*BASE[:2], (*BASE[2][:2], 1100)]
    truth = 5602 / 5002
    for speed, verdict in [(1, "slower"), (1.25, "slower"), (0.8, "unsure")]:
        b, _, notes = versus(BASE, [(*n[:2], round(n[2] * speed)) for n in changed])
        assert b["ratio"] == pytest.approx(truth * speed, rel=0.001)
        assert b["ratio_low"] < truth < b["ratio_high"] and b["verdict"] == verdict
        assert ("machine's speed" in notes) == (speed != 1)
    for factor, verdict in [(1.4, "unsure"), (2, "slower")]:
        slowed = [(*n[:2], round(n[2] * factor)) for n in BASE]
        assert versus(BASE, slowed)[0]["verdict"] == verdict


def test_partitions_pair_up_whatever_their_hash(tmp_path):
    def trace(name, digest, times):
        ops = [f"TRTKernel_graph_main_{digest}_{i}" for i in range(2)]
        parts = [
            (f"TensorrtExecutionProvider_{op}_{i}", op, times[i], "Tensorrt")
            for i, op in enumerate(ops)
        ]
        path = write(tmp_path / name, [parts[0], BASE[1], parts[1]])
        run("report", path, "-o", path.with_suffix(".json"))
        return path

    files = (
        trace("a", 840458842886639952, [1000, 2000]),
        trace("b", 1234567890123456789, [1000, 3000]),
    )
    for pair in (files, [path.with_suffix(".json") for path in files]):
        result = data("compare", *pair)
        assert result["variants"][1]["changed"] == "kernel"
        assert [(c["op"], round(c["delta_us"], -1)) for c in result["changes"]] == [
            ("TensorRT partition", 1000),
            ("Relu", 0),
        ]
        assert [round(c["delta_us"], -1) for c in result["node_changes"]] == [1000, 0, 0]
