"""The stored format of captures: labelled parts, notes, and the threads of several sessions."""

import json

import numpy as np
import pytest

import traces
from captures import capture, part
from harness import by, fails, finding, report, run
from models import small_models
from traces import mark, model_run


def test_labels_keep_equal_nodes_apart_and_join_their_parts(tmp_path):
    path = capture(
        tmp_path,
        part("encoder", [0, 2000], 1000, cold=False, model='a"b.onnx', first_run=101, last_run=102),
        part("decoder", [4000, 5000, 6000], 300, cold=True, runtime=None, unprofiled_us=250.5),
        part("encoder", [8000], 1000, cold=False, process=77),
    )
    result = report(path)
    assert [(n["session"], n["calls"], n["self_us"]) for n in result["nodes"]] == [
        ("encoder", 3, 3 * 998),
        ("decoder", 2, 2 * 298),
    ]
    assert [(p["phase"], p["session"], p["runs"]) for p in result["phases"]] == [
        ("encoder", "encoder", 3),
        ("decoder", "decoder", 3),
    ]
    assert [r["warmup"] for r in result["runs"]] == [False, False, True, False, False, False]
    assert [r["session"][0] for r in result["runs"]] == list("eeddde")
    first, second, third = result["sessions"]
    assert (first["model"], first["first_run"], first["last_run"]) == ('a"b.onnx', 101, 102)
    assert (second["runtime"], second["median_us"], second["unprofiled_us"]) == (None, 300, 250.5)
    assert (third["process"], third["runs"]) == (77, 1)
    assert result["trace"]["events"] == 12 and not result["notes"]
    assert run("report", path).out.startswith("encoder, the busiest of 2 models: 33.3% of 9.00 ms")


def test_a_warm_part_in_orts_own_layout_counts_every_run(tmp_path):
    def drive(session):
        for _ in range(5):
            session.run(None, {"x": np.ones((2, session.get_inputs()[0].shape[1]), "f")})

    plain = traces.python_trace(small_models.mlp(), tmp_path / "t.json", drive)
    marks = [
        mark("capture", version=1),
        mark("a later mark", nested={"name": [1]}),
        mark("process_name", name="mlp", cold=False, unprofiled_us=2000, unprofiled_runs=9),
    ]
    path = tmp_path / "c.json"
    path.write_text("[" + "".join(json.dumps(m) + ",\n" for m in marks) + plain.read_text()[1:])
    traces.assert_matches(report(path), traces.load(plain))
    screen = run("report", path).out
    assert screen.startswith("mlp: ") and "2.00 ms a run before the window" in screen


@pytest.mark.parametrize("parts", [[], [mark("process_name", name="idle")]])
def test_a_capture_without_events_is_valid(tmp_path, parts):
    path = capture(tmp_path, parts, [mark("note", text="It was killed.", incomplete=True)])
    result = report(path)
    assert result["trace"]["runs"] == 0 and not result["trace"]["complete"]
    assert result["notes"] == ["It was killed."]
    assert result["nodes"] == result["findings"] == [] and len(result["sessions"]) == len(parts)
    for form in ("text", "csv", "markdown"):
        assert run("report", path, "--format", form).out


def test_a_later_version_is_refused(tmp_path):
    path = traces.write(tmp_path / "c.json", [mark("capture", version=2)])
    fails("report", path, saying=["version 2", "update ortscope"])


@pytest.mark.parametrize(
    ("threads", "rival", "cores", "share"),
    [(2, 1, 2, 0.5), (4, 2, 5, 0.25), (2, 1, 4, None), (2, 0.2, 2, None), (2, None, 2, None)],
)
def test_spinning_rivals_matter_only_where_cores_are_short(tmp_path, threads, rival, cores, share):
    facts = {"threads": threads, "cores": cores, "wall_us": 2000, "cold": False}
    path = capture(
        tmp_path,
        part("large", [10_000], 9000, cold=False),
        part("small", [0, 1000], 1000, rival_cpu_us=rival and rival * 2000, **facts),
    )
    found = by(report(path)["findings"], "rule").get("thread-contention")
    assert (found and (found["session"], found["share"], found["at_stake_us"])) == (
        share and ("small", share, share * 1000)
    )
    assert not found or "allow_spinning" in found["fix"]


@pytest.mark.parametrize(
    ("offset", "cores", "raised"), [(100, 2, True), (800, 2, False), (100, 4, False)]
)
def test_overlapping_sessions_with_too_many_threads(tmp_path, offset, cores, raised):
    facts = {"threads": 2, "cores": cores, "cold": False}
    path = capture(
        tmp_path,
        part("a", [0, 5000], 1000, **facts),
        part("b", [offset, 5000 + offset], 1000, **facts),
    )
    found = finding(report(path), "thread-contention")
    assert bool(found) == raised
    assert not found or (found["severity"], found["at_stake_us"]) == ("info", None)


@pytest.mark.parametrize(
    ("compiling", "runs", "raised"),
    [
        (range(20), 20, True),
        (range(10), 20, False),
        ([0, 1, 2, 17, 18, 19], 20, False),
        ([10, 50, 90, 99], 100, False),
    ],
    ids=["always", "settles", "few", "rare"],
)
def test_pipelines_must_keep_arriving(tmp_path, compiling, runs, raised):
    events = [mark("process_name", name="web", browser=True), mark("program", name="too early")]
    for r in range(runs):
        made = mark("program", name="Softmax", dispatches=2, pipelines=int(r in compiling))
        events += [model_run(r * 100, 90), made]
    result = report(capture(tmp_path, events))
    assert bool(finding(result, "shader-recompile")) == raised
    assert [list(p.values()) for p in result["programs"]] == [
        ["Softmax", "web", 2 * runs, len(compiling), compiling[-1] + 1]
    ]
    assert run("report", tmp_path / "c.json", "--format", "csv").out.startswith("program,")


@pytest.mark.parametrize(("step", "raised"), [(1, True), (32, False)])
def test_compilations_alone_tell_only_if_a_length_counts_up(tmp_path, step, raised):
    keys = [f"Norm[{('f32', 'vec2')[i % 2]}]:1,{64 + i * step}" for i in range(10)]
    log = "".join(f"[I,2024-08-20][artifact] key: {key}, programName: Norm\n" for key in keys)
    (tmp_path / "console.log").write_text(log)
    found = finding(report(tmp_path / "console.log"), "shader-recompile")
    assert bool(found) == raised
    assert not found or "Norm[vec2]:1,<72, then 73>" in found["message"]
