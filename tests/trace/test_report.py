"""What `report` works out from a trace."""

import contextlib
import random
import threading

import numpy as np
import onnxruntime as ort
import pytest
from scipy import stats

import traces
from harness import RELEASES, by, fails, profile, report, run
from models import small_models
from models.builder import Graph
from traces import event, model_run, node


@pytest.mark.parametrize("release", RELEASES)
def test_control_flow_is_counted_once(release, save, tmp_path):
    path = tmp_path / "trace.json"
    profile(save(small_models.nested()), "--save-trace", path, ort=release)
    events = traces.load(path)
    result = report(path, "--select", "all")
    traces.assert_matches(result, events)
    run_us = sum(e["dur"] for e in events if e["name"] == "model_run")
    assert sum(r["self_us"] for r in result["ops"]) + result["trace"]["outside_us"] == run_us
    calls = traces.sums((r["parent"], r["calls"]) for r in result["nodes"] if r["name"] == "mm")
    runs = result["trace"]["runs"]
    assert calls == {None: runs, "loop": 4 * runs, "if": 4 * runs}


@pytest.mark.parametrize("seed", range(10))
def test_random_nesting_with_rounded_times(seed, tmp_path):
    rng, events, clock = random.Random(seed), [], 0.0

    def emit(tid, depth):
        nonlocal clock
        start, children = clock, rng.randrange(4) if depth < 3 and rng.random() < 0.4 else 0
        clock += rng.uniform(1, 2) if children else rng.expovariate(0.5)
        for _ in range(children):
            emit(tid, depth + 1)
        clock += 2 * bool(children)
        name = f"n{rng.randrange(5)}"
        events.append(
            node(name, "Loop" if children else "Add", int(start), int(clock - start), tid)
        )
        clock += rng.uniform(0, 1)

    for tid in (1, 2):
        clock = 0.0
        for _ in range(5):
            start = clock
            for _ in range(20):
                emit(tid, 0)
            events.append(model_run(int(start), int(clock - start), tid))
            clock += 2
    shuffled = traces.write(tmp_path / "t.json", rng.sample(events, len(events)))
    result = report(shuffled, "--select", "all")
    traces.assert_matches(result, events)
    assert result["notes"] == []


def test_concurrent_runs_keep_their_own_nodes(tmp_path):
    def drive(session):
        def requests():
            for _ in range(5):
                session.run(None, {"x": np.ones((256, 256), "f")})

        threads = [threading.Thread(target=requests) for _ in range(3)]
        for action in ("start", "join"):
            for thread in threads:
                getattr(thread, action)()

    path = traces.python_trace(small_models.mlp(width=256), tmp_path / "t.json", drive)
    result = report(path, "--select", "all")
    traces.assert_matches(result, traces.load(path))
    assert [r["nodes"] for r in result["runs"]] == [6] * 15


def test_parallel_mode_puts_nodes_on_other_threads(tmp_path):
    def drive(session):
        for _ in range(3):
            session.run(None, {"x": np.ones((8, 64), "f")})

    mode = ort.ExecutionMode.ORT_PARALLEL
    path = traces.python_trace(small_models.mlp(), tmp_path / "t.json", drive, execution_mode=mode)
    assert [r["nodes"] for r in report(path)["runs"]] == [6, 6, 6]


def test_time_outside_overlapping_nodes(tmp_path):
    events = [node("a", "Add", 10, 50, tid=2), node("b", "Mul", 30, 50, tid=3), model_run(0, 100)]
    result = report(traces.write(tmp_path / "t.json", events))
    assert result["trace"]["outside_us"] == 30
    assert "parallel" in result["notes"][0]


def timed_runs(path, durations):
    events, ts = [event("Session", "session_initialization", 0, 5)], 10
    for dur in durations:
        events += [node("n", "Add", ts + 1, dur - 2), model_run(ts, dur)]
        ts += dur + 5
    return traces.write(path, events)


@pytest.mark.parametrize(
    ("select", "counted"),
    [
        ("steady", [100, 110, 900, 120]),
        ("all", [5000, 4000, 100, 110, 900, 120]),
        ("2-3", [4000, 100]),
        ("5", [900]),
    ],
)
def test_selection(select, counted, tmp_path):
    path = timed_runs(tmp_path / "t.json", [5000, 4000, 100, 110, 900, 120])
    result = report(path, "--select", select)
    assert result["trace"]["selected_runs"] == result["latency"]["samples"] == len(counted)
    assert result["ops"][0]["self_us"] == sum(counted) - 2 * len(counted)
    assert result["latency"]["first_us"] == 5000
    assert result["latency"]["profiled"] is True


def test_a_range_past_the_end_is_refused(tmp_path):
    fails(
        "report",
        timed_runs(tmp_path / "t.json", [9]),
        "--select",
        "2-3",
        saying=["1 run"],
        status=2,
    )


@pytest.mark.parametrize("count", [1, 5, 6, 9, 10, 99, 100, 2001])
def test_statistics_agree_with_numpy_and_scipy(count, tmp_path):
    sample = np.sort(np.random.RandomState(count).randint(100, 9000, count))
    path = timed_runs(tmp_path / "t.json", sample.tolist())
    latency = report(path, "--select", "all")["latency"]
    assert latency["median_us"] == np.median(sample)
    for field, percent, least in (("p90_us", 90, 10), ("p99_us", 99, 100)):
        assert latency[field] == (
            pytest.approx(np.percentile(sample, percent)) if count >= least else None
        )
    interval = stats.quantile_test(sample).confidence_interval(0.95)
    expected = (None, None) if np.isnan(interval.low) else (interval.low, interval.high)
    assert (latency["median_low_us"], latency["median_high_us"]) == expected


def test_one_cold_run_is_kept_and_called_cold(tmp_path):
    path = timed_runs(tmp_path / "t.json", [500])
    assert report(path)["trace"]["selected_runs"] == 1
    assert "one cold run" in run("report", path).out


def test_a_trace_with_no_run(tmp_path):
    result = report(traces.python_trace(small_models.mlp(), tmp_path / "t.json", lambda _: None))
    assert result["trace"]["runs"] == 0 and result["latency"]["median_us"] is None
    assert result["ops"] == result["nodes"] == result["kernels"] == []


def test_prefill_and_decode_are_kept_apart(tmp_path):
    def drive(session):
        for _ in range(3):
            traces.generate(session, prompt=40, steps=10)

    path = traces.python_trace(small_models.decoder(), tmp_path / "t.json", drive)
    result = report(path, "--select", "all")
    phases = by(result["phases"], "phase")
    assert {name: p["runs"] for name, p in phases.items()} == {"prefill": 3, "decode": 30}
    runs = [e["dur"] for e in traces.load(path) if e["name"] == "model_run"]
    assert phases["prefill"]["median_us"] == np.median(runs[::11])
    softmax = {r["phase"]: r["calls"] for r in result["phase_ops"] if r["op"] == "Softmax"}
    assert softmax == {"prefill": 6, "decode": 60}
    assert "prefill/run" in run("report", path).out
    assert by(result["modules"], "module")["layers.*.attn.q_proj"]["calls"] == 2 * 33


def test_different_batch_sizes_are_different_phases(tmp_path):
    def drive(session):
        for rows in [1, 64] * 4:
            session.run(None, {"x": np.ones((rows, 64), "f")})

    phases = report(traces.python_trace(small_models.mlp(), tmp_path / "t.json", drive))["phases"]
    assert [(p["shapes"], p["runs"]) for p in phases] == [
        ("float32[1,64]", 4),
        ("float32[64,64]", 4),
    ]


def test_each_session_has_its_own_warm_up_and_clock(nested_trace):
    one, two = report(nested_trace), report(nested_trace, nested_trace)
    assert two["trace"]["selected_runs"] == 2 * one["trace"]["selected_runs"]
    assert two["ops"][0]["self_us"] == 2 * one["ops"][0]["self_us"]
    assert report("-", stdin=nested_trace.read_bytes() * 2)["ops"] == two["ops"]


def test_arena_growth_and_peak(nested_trace):
    nodes = [e for e in traces.load(nested_trace) if e["cat"] == "Node"]
    peak = max(int(e["args"]["mem_in_use_peak"]) for e in nodes)
    grown = [n for e in nodes if (n := int(e["args"]["mem_arena_held_delta"])) > 0]
    memory = report(nested_trace)["memory"]
    assert [m["peak_bytes"] for m in memory if m["event"] == "peak"] == [peak]
    assert [m["grown_bytes"] for m in memory if m["event"] == "growth"] == sorted(grown)[::-1] != []


def test_device_time_is_not_host_time(tmp_path):
    launched = {"parent_name": "a_kernel_time", "op_name": "Conv"}
    events = [
        event("Kernel", "MemcpyHostToDevice", 1, 7, tid=-1, parent_name="session_initialization"),
        node("a", "Conv", 110, 5, provider="CUDA"),
        node("b", "Relu", 120, 300, provider="CUDA"),
        event("Kernel", "void conv<4>(float*)", 130, 250, tid=-1, **launched),
        model_run(100, 400),
    ]
    result = report(traces.write(tmp_path / "t.json", events))
    assert [(r["op"], r["self_us"], r["device_us"]) for r in result["ops"]] == [
        ("Relu", 300, 0),
        ("Conv", 5, 250),
    ]
    assert [k["kernel"] for k in result["kernels"]] == ["void conv<4>(float*)"]


def test_partitions_are_one_row_on_the_screen(tmp_path):
    events = [
        node(
            f"CoreMLExecutionProvider_77_CoreML_{i}_{i}",
            f"77_CoreML_{i}",
            10 * i,
            8,
            provider="CoreML",
        )
        for i in range(3)
    ]
    screen = run("report", traces.write(tmp_path / "t.json", [*events, model_run(0, 30)])).out
    assert ["CoreML", "partition", "3", "24.0", "us", "80.0%"] in map(
        str.split, screen.splitlines()
    )


def test_the_cap_is_reported(tmp_path):
    events = [
        model_run(0, 9),
        node("n", "Add", 20, 3),
        event("Session", "profile_truncated", 30, 0),
    ]
    result = report(traces.write(tmp_path / "t.json", events))
    assert not result["trace"]["complete"] and result["ops"] == []
    assert "1,000,000" in result["notes"][0]


def test_failed_runs_do_not_count(tmp_path):
    def drive(session):
        for size in (8, 8, 8, 7, 7, 7, 7):
            with contextlib.suppress(Exception):
                session.run(None, {"x": np.ones(size, "f")})

    g = Graph()
    model = g.model(g.op("Neg", g.op("Reshape", g.op("Sin", g.input("x", ["n"])), g.ints([2, 4]))))
    result = report(traces.python_trace(model, tmp_path / "t.json", drive, log_severity_level=4))
    assert not any(row["selected"] for row in result["runs"][3:]) and result["runs"][2]["selected"]
    assert result["notes"] == ["4 runs failed part of the way, and did not count."]
