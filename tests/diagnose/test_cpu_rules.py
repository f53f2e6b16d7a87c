"""Each rule on a real model that has its fault, and on the same model without it."""

import os
import shlex

import numpy as np
import onnx
import pytest

import traces
from harness import PINNED, ROOT, alarms, data, finding, profile, report, run
from models import slow_models as slow
from models import small_models
from remedies import with_node_times

# The model, the rule, its operator, and whether a trace alone shows it.
CASES = [
    (slow.fp16_on_cpu, "fp16-on-cpu", "Cast", True),
    (slow.dynamic_quant_conv, "quantized-slow-path", "ConvInteger", True),
    (slow.qdq_not_fused, "quantized-slow-path", "Conv", True),
    (slow.nbits_accuracy_level, "quantized-slow-path", "MatMulNBits", False),
    (slow.initializers_as_inputs, "constant-work", "FusedMatMul", True),
    (slow.dequantized_weights, "constant-work", "DequantizeLinear", True),
    (slow.loop_overhead, "loop-overhead", "Loop", True),
    (slow.all_position_logits, "unused-logits", "MatMul", True),
    (slow.kv_repeat, "kv-cache-copies", "Expand", True),
    (slow.layout_churn, "layout-churn", "ReorderOutput", True),
    (slow.attention, "unfused-attention", "Softmax", True),
    (slow.prelu, "slow-kernel", "PRelu", True),
]


@pytest.mark.parametrize(
    ("make", "rule", "op", "in_trace"), CASES, ids=[c[0].__name__ for c in CASES]
)
@pytest.mark.parametrize("fixed", [False, True], ids=["slow", "fixed"])
def test_fault_and_its_fix(make, rule, op, in_trace, fixed, save, tmp_path):
    model, trace = save(make(fixed)), tmp_path / "t.json"
    results = [profile(model, "--save-trace", trace, runs=30), report(trace, "--model", model)]
    for result in results + [report(trace)] * in_trace:
        if fixed:
            assert rule not in alarms(result)
            continue
        found = finding(result, rule)
        assert op in found["ops"] and found["severity"] != "info" and found["fix"]
        assert set(found["nodes"]) <= {row["name"] for row in result["nodes"]}
        assert found["severity"] == ("high" if (found["share"] or 0) >= 0.2 else "medium")
        faults = [f for f in result["findings"] if f["rule"] != "quantization-available"]
        stakes = [f["at_stake_us"] or 0 for f in faults]
        assert stakes == sorted(stakes, reverse=True)


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (slow.initializers_as_inputs, "constant-work"),
        (slow.dequantized_weights, "constant-work"),
        (slow.nbits_accuracy_level, "quantized-slow-path"),
        (slow.fp16_on_cpu, "fp16-on-cpu"),
        (slow.all_position_logits, "unused-logits"),
        (slow.weight_reader, "memory-bound"),
    ],
)
def test_the_fix_can_be_pasted(make, rule, tmp_path, monkeypatch):
    path = tmp_path / 'a "model\'s" $(x).onnx'
    onnx.save(make(False), path)
    profile(path, "--save-trace", tmp_path / "t.json", runs=10)
    monkeypatch.chdir(tmp_path)
    code = finding(report("t.json", "--model", path), rule)["fix"].split("\n", 1)[1]
    if "--data PATH" in code:
        (port,) = onnx.load(path).graph.input
        shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
        (tmp_path / "PATH").mkdir()
        for seed in range(16):
            np.savez(f"PATH/{seed}.npz", np.random.RandomState(seed).randn(*shape))
    if code.startswith("ortscope"):
        run(*shlex.split(code)[1:], "--ort", PINNED, "--runs", 1, "--keep-all")
    else:
        exec(code, {})
    (written,) = set(tmp_path.glob("*.onnx")) - {path}
    assert rule not in alarms(profile(written, runs=10))


def test_a_kernel_is_judged_by_this_machine(save):
    """The first takes about 40 times as long as its bytes need, and the second 1.5 times. Both are
    so far from the rule's 9 times that a busy machine does not change the verdict."""
    slowest = profile(save(slow.layer_norm(half=True)), ort="1.27.0", runs=30)
    assert finding(slowest, "slow-kernel")["ops"] == ["LayerNormalization"]
    assert not finding(profile(save(slow.layer_norm()), ort=PINNED, runs=30), "slow-kernel")


def test_a_trace_is_not_judged_by_this_machine(tmp_path):
    """Every node is a thousand times slower than here, and as fast as the others."""
    shape, events = [{"float": [512, 512]}], []
    for start in range(0, 4_000_000, 1_000_000):
        events += [
            traces.node(op, op, start + 300_000 * i, 290_000, inputs=shape)
            for i, op in enumerate(["Add", "PRelu", "Relu"])
        ]
        events.append(traces.model_run(start, 900_000))
    result = report(traces.write(tmp_path / "t.json", events))
    assert not alarms(result) and {row["bound"] for row in result["ops"]} == {None}


def test_a_healthy_model_raises_no_alarm(save):
    done = run(
        "profile",
        save(slow.conv_stack()),
        "--ort",
        PINNED,
        "--threads",
        1,
        "--time",
        0.2,
        "--fail-on",
        "medium",
    )
    assert "[medium]" not in done.out and "[high]" not in done.out


def test_memory_bound(save, tmp_path):
    profile(save(slow.weight_reader(False)), "--save-trace", tmp_path / "t.json", runs=10)
    found = finding(report(tmp_path / "t.json"), "memory-bound")
    assert found["severity"] == "info" and found["message"].startswith(
        "50.3 MB of weights a run at "
    )
    assert not finding(profile(save(slow.weight_reader(True))), "memory-bound")


@pytest.mark.parametrize("external", [False, True])
def test_denormals(external, save):
    model = save(slow.denormal_weights(False), save_as_external_data=external)
    found = finding(profile(model, runs=30), "denormals")
    assert found["ops"] == ["Conv"] and len(found["nodes"]) == 4 and "50.0%" in found["message"]
    assert (found["at_stake_us"] is None) == ("gained nothing" in found["message"])
    assert not finding(profile(model, "--config", "session.set_denormal_as_zero=1"), "denormals")
    assert not finding(profile(save(slow.denormal_weights(True), "fixed.onnx")), "denormals")


def test_too_many_threads(save):
    model, cores = save(slow.conv_stack()), os.sched_getaffinity(0)
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(cores)])}
    found = finding(profile(model, "--threads", 8, **one_core), "thread-contention")
    assert (
        "8 intra-op threads compete for 1 core" in found["message"]
        and "--threads 1" in found["fix"]
    )
    assert ("affinity" in found["message"]) == (os.cpu_count() > 1)
    assert not finding(profile(model, "--threads", 1, **one_core), "thread-contention")


@pytest.mark.parametrize(("cores", "fires"), [(2, True), (12, False), (1, False)])
def test_too_many_threads_in_a_trace(cores, fires, tmp_path):
    pool = {
        "main_thread": {"core": 0},
        "sub_threads": {i: {"num_run": 5, "core": i % cores} for i in range(15)},
    }
    events = [
        traces.node("n", "Conv", 1, 90, thread_scheduling_stats=pool),
        traces.model_run(0, 99),
    ]
    assert (
        bool(finding(report(traces.write(tmp_path / "t.json", events)), "thread-contention"))
        == fires
    )


def test_profiler_overhead(save, tmp_path):
    live = profile(
        save(small_models.mlp(width=16, depth=200)), "--save-trace", tmp_path / "t.json", runs=20
    )
    for result in (live, report(tmp_path / "t.json")):
        assert finding(result, "profiler-overhead")["severity"] == "info"
    assert not finding(profile(save(slow.weight_reader(True))), "profiler-overhead")


def test_advice_does_not_write_over_an_optimized_model(tmp_path):
    path = tmp_path / "optimized.onnx"
    onnx.save(slow.all_position_logits(False), path)
    words = shlex.split(finding(profile(path, runs=10), "unused-logits")["fix"].splitlines()[-1])
    assert words[2] == str(path) and words[3] != path.name


def test_a_busy_machine_is_not_the_profilers_cost(tmp_path):
    """Each run is pre-empted in another node, so the nodes' medians make half of a run."""
    events, now = [], 0
    for number in range(11):
        start = now
        for i in range(5):
            length = 6000 if i == number % 5 else 1000
            events.append(traces.node(f"n{i}", "Conv", now + 5, length))
            now += length + 10
        events.append(traces.model_run(start, now - start))
        now += 50
    assert not finding(report(traces.write(tmp_path / "t.json", events)), "profiler-overhead")


@pytest.mark.parametrize(
    ("make", "rule"), [(slow.layout_churn, "layout-churn"), (slow.attention, "unfused-attention")]
)
def test_advice_names_the_model(make, rule, tmp_path):
    path = tmp_path / "my model.onnx"
    onnx.save(make(False), path)
    command = finding(profile(path, runs=10), rule)["fix"].splitlines()[-1]
    program, _, operand = shlex.split(command)[:3]
    assert (program, operand) == ("ortscope", str(path))


@pytest.mark.parametrize(("sizes", "fires"), [(range(64, 100), True), ([64, 128] * 18, False)])
def test_changing_shapes(sizes, fires, tmp_path):
    def drive(session):
        for rows in sizes:
            session.run(None, {"x": np.ones((rows, 64), "f")})

    path = traces.python_trace(small_models.mlp(), tmp_path / "t.json", drive)
    found = finding(report(path), "changing-shapes")
    assert bool(found) == fires and (not fires or found["at_stake_us"] is None)
    assert ("a run over 35 shapes" in run("report", path).out) == fires


@pytest.mark.parametrize("generations", [1, 4])
def test_a_decode_is_judged_by_phase_and_is_not_changing_shapes(generations, tmp_path):
    def drive(session):
        for _ in range(generations):
            traces.generate(session, prompt=200, steps=40)

    path = traces.python_trace(small_models.decoder(vocabulary=4000), tmp_path / "t.json", drive)
    result = report(with_node_times(path, lambda node: 10 + int(node["output_size"]) // 100))
    assert finding(result, "unused-logits")["phase"] == "prefill"
    assert finding(result, "kv-cache-copies")["phase"] == "decode"
    assert not finding(result, "changing-shapes")


def test_unused_logits_cost_only_what_a_decode_step_does_not(tmp_path):
    def drive(session):
        for _ in range(3):
            traces.generate(session, prompt=8, steps=12)

    def node_us(node):
        shape = node["output_type_shape"][0]["float"] if node["op_name"] == "MatMul" else [0]
        return {8: 600_000, 1: 400_000}[shape[1]] if shape[-1] == 4000 else 10

    path = traces.python_trace(small_models.decoder(vocabulary=4000), tmp_path / "t.json", drive)
    found = finding(report(with_node_times(path, node_us)), "unused-logits")
    assert found["at_stake_us"] == pytest.approx(200_000, rel=0.1)


def test_the_gate(save, tmp_path):
    trace = tmp_path / "t.json"
    profile(save(slow.all_position_logits(False)), "--save-trace", trace)
    screen = run("report", trace, "--fail-on", "high", status=1).out.splitlines()
    assert screen[2].startswith("[high] unused-logits: ") and len(screen) <= 42
    profile(
        save(slow.all_position_logits(True)), "--save-trace", trace, "--fail-on", "medium", runs=10
    )


def test_explain_and_the_rules_page():
    rules = data("explain")["rules"]
    assert len(rules) == 34 and all(all(row.values()) for row in rules)
    assert run("explain", "denormals").out.startswith("denormals: ")
    assert "lists them" in run("explain", "gremlins", status=2).err
    page = run("explain", "all", "--format", "markdown").out
    assert (ROOT / "docs/rules.md").read_text() == page
    assert "Run `ortscope optimize`" in page and "\\`" not in page
