"""Captures of several models, whose true totals are known exactly."""

import csv
import random
import shlex

import pytest

from captures import capture, part
from harness import by, report, run
from traces import mark, model_run, node


def activity(kind, start, dur):
    return [mark("activity", kind=kind, start_us=start, dur_us=dur)]


def warm(label, starts, dur, **facts):
    return part(label, starts, dur, cold=False, **facts)


@pytest.fixture
def alternating(tmp_path):
    """No one shape of the text model takes as long as the image model does in all."""
    text = [mark("process_name", name="text", cold=False)]
    for i in range(32):
        shape = [{"float": [1, 8 + i % 16]}]
        text += [
            node("n", "MatMul", i * 10_000 + 1, 7998, inputs=shape),
            model_run(i * 10_000, 8000),
        ]
    return capture(tmp_path, warm("image", range(9000, 320_000, 10_000), 1000), text)


def test_a_model_of_many_shapes_is_the_busiest(alternating):
    result = report(alternating)
    assert [(m["label"], m["runs"], m["time_us"], m["share"]) for m in result["models"]] == [
        ("text", 32, 256_000, 0.8),
        ("image", 32, 32_000, 0.1),
    ]
    assert result["application"]["outside_us"] == 32_000
    headline = "text, the busiest of 2 models: 80.0% of 320 ms, profiler on; 10.0% is outside"
    lines = run("report", alternating).out.splitlines()
    assert lines[0].startswith(headline)
    assert [line.split()[0] for line in lines[2:6]] == ["Model", "text", "image", "(outside"]
    assert f"<title>{headline}" in run("report", alternating, "--format", "html").out
    assert (
        run("report", alternating, "--format", "markdown").out.splitlines()[2].startswith("| Model")
    )
    assert [(f["rule"], f["session"]) for f in result["findings"] if "shapes" in f["rule"]] == [
        ("changing-shapes", "text")
    ]


def test_runs_are_numbered_in_time(alternating):
    result = report(alternating, "--select", "2-4")
    runs = result["runs"]
    assert [r["run"] for r in runs] == list(range(1, 65))
    assert [r["session"] for r in runs] == ["text", "image"] * 32
    assert [r["run"] for r in runs if r["selected"]] == [2, 3, 4]
    assert (result["latency"]["first_us"], by(result["phases"], "phase")["image"]["first_run"]) == (
        8000,
        2,
    )
    assert [(m["label"], m["time_us"]) for m in result["models"]] == [
        ("text", 8000),
        ("image", 2000),
    ]
    assert result["application"]["total_us"] == 11_000
    rows = csv.DictReader(run("export", alternating, "--to", "csv").out.splitlines())
    assert [(int(r["run"]), r["session"]) for r in rows if r["kind"] == "run"] == [
        (r["run"], r["session"]) for r in runs
    ]


@pytest.mark.parametrize("seed", range(5))
def test_every_moment_counts_once(tmp_path, seed):
    """Checked microsecond by microsecond."""
    rng = random.Random(seed)
    runs = [(rng.choice("abc"), rng.randrange(3000), rng.randrange(3, 300)) for _ in range(12)]
    fields = {
        "unprofiled": "no_profile",
        "load": "load",
        "recording": "recording",
        "unwatched": "unwatched",
    }
    others = [(kind, rng.randrange(3000), rng.randrange(1, 400)) for kind in [*fields] * 2]
    parts = [warm(label, [start], dur, process=i) for i, (label, start, dur) in enumerate(runs)]
    result = report(capture(tmp_path, *parts, *(activity(*each) for each in others)))

    expected = dict.fromkeys([*"abc", *fields.values(), "outside", "overlap"], 0)
    every_run = runs + [each for each in others if each[0] == "unprofiled"]
    for us in range(min(s for _, s, _ in every_run), max(s + d for _, s, d in every_run)):
        running = [label for label, start, dur in runs if start <= us < start + dur]
        for label in running:
            expected[label] += 1 / len(running)
        expected["overlap"] += len(running) > 1
        doing = {kind for kind, start, dur in others if start <= us < start + dur}
        expected[next((fields[kind] for kind in fields if kind in doing), "outside")] += not running
    found = {key.removesuffix("_us"): value for key, value in result["application"].items()}
    found |= dict.fromkeys("abc", 0) | {m["label"]: m["time_us"] for m in result["models"]}
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=0.01)
    assert found["total"] == sum(found[key] for key in ("models", "no_profile", "load", "outside"))
    assert sum(m["run_sum_us"] for m in result["models"]) == sum(dur for *_, dur in runs)


def test_a_capture_without_activities_tells_the_recording_by_its_calls(tmp_path):
    path = capture(tmp_path, warm("a", [0, 2000], 1000, wall_us=2600), warm("b", [4000], 500))
    times = report(path)["application"]
    assert (times["recording_us"], times["outside_us"], times["total_us"]) == (600, 1400, 3900)
    assert report(path, path)["application"]["total_us"] == 2 * 3900


def test_no_model_is_the_busiest_if_runs_with_no_profile_may_be(tmp_path):
    parts = warm("a", [0], 1000), warm("b", [1000], 500), activity("unprofiled", 1500, 8500)
    screen = run("report", capture(tmp_path, *parts)).out
    assert screen.startswith("Runs with no profile take 85.0%, and a 10.0% of 10.0 ms")


def test_a_model_that_ran_once_still_counts(tmp_path):
    parts = (
        part("encoder", [0], 9000, cold=True),
        part("decoder", [9000, 9100, 9200], 100, cold=True),
    )
    result = report(capture(tmp_path, *parts))
    assert [r["selected"] for r in result["runs"]] == [True, False, True, True]
    assert [(m["label"], m["warmup_us"]) for m in result["models"]] == [
        ("encoder", 9000),
        ("decoder", 100),
    ]


def test_findings_cover_every_model_and_name_its_file(tmp_path):
    def profiler_bound(label, start, runs, **facts):
        events = [mark("process_name", name=label, cold=False, **facts)]
        for ts in range(start, start + 1000 * runs, 1000):
            events += [
                node(f"n{i}", "Neg", ts + 9 * i, 3, inputs=[{"float": [1]}]) for i in range(100)
            ]
            events.append(model_run(ts, 900))
        return events

    paths = {"large": "/srv/it's here/model.onnx", "small": "/srv/$(b)/model.onnx", "bytes": None}
    parts = [
        profiler_bound(label, 100_000 * i, 1 if i else 40, model=path)
        for i, (label, path) in enumerate(paths.items())
    ]
    path = capture(tmp_path, *parts)
    fixes = {
        f["session"]: f["fix"] for f in report(path)["findings"] if f["rule"] == "profiler-overhead"
    }
    assert {label: shlex.split(fix.splitlines()[-1])[-1] for label, fix in fixes.items()} == (
        paths | {"bytes": "MODEL.onnx"}
    )
    screen = " ".join(run("report", path).out.split())
    assert all(f"profiler-overhead in {label}" in screen for label in paths)
