"""Recordings of real programs with several models."""

import json
import shlex
import shutil
import subprocess

import onnx
import pytest

from captures import NEW, OLD, numbered_model, numbers_by_label
from harness import PINNED, by, data, environment, report, run
from models import slow_models
from programs import python, python_path

both_kinds = pytest.mark.parametrize("release", [OLD, NEW])


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("m.onnx", "a/model.onnx", "b/model.onnx", "x/1/net.onnx", "y/1/net.onnx"):
        (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
        numbered_model(tmp_path / path)

    def go(script, *flags, release=NEW):
        command = ["--save-trace", "t.json", "-o", "r.json", *flags, "--", *python(script)]
        out = run("record", *command, env=python_path(release)).out
        return report("t.json"), out

    return go


@both_kinds
def test_names_tell_models_apart(record, release, tmp_path):
    script = """
    files = ["a/model.onnx", "b/model.onnx", "x/1/net.onnx", "y/1/net.onnx", "m.onnx", "m.onnx"]
    sessions = [load(source) for source in files + [open("m.onnx", "rb").read()] * 2]
    for n in range(16):
        run(sessions[n % 8], n + 1, n + 1)
    """
    result, _ = record(script, release=release)
    from_bytes = f"a model of {(tmp_path / 'm.onnx').stat().st_size} bytes"
    names = [
        "a",
        "b",
        "x/1/net.onnx",
        "y/1/net.onnx",
        "m.onnx",
        "m.onnx #2",
        from_bytes,
        f"{from_bytes} #2",
    ]
    assert numbers_by_label(tmp_path / "t.json") == {
        name: [i + 1, i + 9] for i, name in enumerate(names)
    }
    assert [r["session"] for r in result["runs"]] == names * 2
    assert by(result["models"], "label")["b"]["model"] == str(tmp_path / "b/model.onnx")
    assert json.loads((tmp_path / "r.json").read_text())["models"] == result["models"]


def test_a_session_for_each_request_is_one_model(record):
    result, _ = record("for n in range(1, 9): run(load(), n, n)")
    assert [(m["label"], m["runs"]) for m in result["models"]] == [("m.onnx", 8)]
    assert result["application"]["load_us"] > 0


@both_kinds
def test_the_totals_agree_with_the_programs_own_clock(record, release):
    """Only bounds that hold on a machine of any speed are checked."""
    script = """
    sessions, inside, between = [load("a/model.onnx"), load("b/model.onnx")], [0, 0], 0
    x = {"x": numpy.zeros(100_000, "f")}
    run(sessions[0], 1, 2)
    began = time.time()
    for n in range(10):
        start = time.time()
        time.sleep(0.01 * (n > 0))
        between += (time.time() - start) * (n > 0)
        start = time.time()
        sessions[n % 2].run(None, x)
        inside[n % 2] += time.time() - start
    print(*(1e6 * s for s in [*inside, between, time.time() - began]))
    """
    result, out = record(script, "--window", "3-12", release=release)
    a, b, slept, whole = map(float, out.split())
    models, times = by(result["models"], "label"), result["application"]
    assert 0 < models["a"]["time_us"] < a and 0 < models["b"]["time_us"] < b
    assert slept <= times["outside_us"] and times["recording_us"] > 0
    assert times["total_us"] + times["recording_us"] <= whole
    assert sum(m["share"] for m in models.values()) + times["outside_share"] == pytest.approx(
        1, abs=1e-3
    )


def test_a_window_of_the_api_has_the_totals_too(record, tmp_path):
    script = """
    import ortscope
    a, b = load("a/model.onnx"), load("b/model.onnx")
    with ortscope.window(a, ranker=b) as window:
        run(a, 1, 2), time.sleep(0.02), run(b, 1, 2), run(a, 1, 1)
    window.save("w.json")
    """
    env = environment(**python_path(NEW))
    subprocess.run(python(script), env=env, check=True)
    result = report(tmp_path / "w.json")
    assert [r["session"] for r in result["runs"]] == ["model.onnx"] * 2 + ["ranker"] * 2 + [
        "model.onnx"
    ]
    assert result["application"]["outside_us"] >= 20_000


def test_the_printed_fixes_run_and_a_graph_is_joined_only_to_its_model(record, tmp_path):
    (tmp_path / "it's here").mkdir()
    onnx.save(slow_models.dequantized_weights(False), tmp_path / "it's here/model.onnx")
    shutil.copy(tmp_path / "it's here/model.onnx", tmp_path / "b/model.onnx")
    script = """
    for s in load("it's here/model.onnx"), load("b/model.onnx"):
        feeds = {i.name: numpy.ones(i.shape, "f") for i in s.get_inputs()}
        for _ in range(6):
            s.run(None, feeds)
    """
    record(script)
    result = report("t.json", "--model", "b/model.onnx")
    assert {n["session"] for n in result["nodes"] if n["sources"]} == {"b"}
    assert not any("is it the model" in note for note in result["notes"])
    found = by([f for f in result["findings"] if f["remedy"]["kind"] == "rewrite"], "session")
    assert {label: f["remedy"]["applies"] for label, f in found.items()} == {
        "b": True,
        "it's here": None,
    }
    for finding in found.values():
        command = shlex.split(finding["fix"].splitlines()[-1])[1:]
        assert data(*command, "--keep-all", "--ort", PINNED, "--threads", 1)["result"]["changed"]
    assert {path.name for path in tmp_path.glob("*.optimized.onnx")} == {
        "b.optimized.onnx",
        "it-s-here.optimized.onnx",
    }
