"""Items a second, the real-time factor, and each variant's load time and peak memory."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

from harness import PINNED, data, profile, run
from models import folders, small_models
from models.builder import Graph

QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 3, "--warmup", 1]


def relu(name, shape):
    g = Graph()
    return g.model((g.op("ReduceMax", g.op("Relu", g.input(name, shape))), T.FLOAT))


def beside(model, name, **members):
    (model.parent / name).write_text(json.dumps(members))


def test_profile_leads_with_items_only_for_a_batch(mlp):
    latency = profile(mlp, "--dim", "batch=8")["latency"]
    assert (latency["items"], latency["real_time_factor"]) == (8, None)
    assert latency["items_per_s"] == pytest.approx(8 * latency["runs_per_s"])
    assert "items a second in batches of 8" in run("profile", mlp, *QUICK, "--dim", "batch=8").out
    assert "items" not in run("profile", mlp, *QUICK).out.splitlines()[0]


def test_a_mix_has_the_mean_of_its_batches(mlp, tmp_path):
    (tmp_path / "requests").mkdir()
    for rows in (1, 2, 7):
        np.savez(tmp_path / f"requests/{rows}.npz", x=np.ones((rows, 64), "f"))
    latency = profile(mlp, "--data", tmp_path / "requests")["latency"]
    assert latency["items"] == pytest.approx(10 / 3)
    command = ["compare", mlp, *QUICK, "--data", tmp_path / "requests", "--vary"]
    assert "items a second with arena=off" in run(*command, "arena=on,off").out
    assert run(*command, "ep=cpu,absent").out.startswith("ep=absent failed")


def test_batches_are_compared_by_their_items(mlp):
    result = data("compare", mlp, *QUICK, "--vary", "dim.batch=2,16", "--concurrency", 2)
    for variant, items in zip(result["variants"], (2, 16), strict=True):
        assert variant["items"] == items
        assert variant["items_per_s"] == pytest.approx(2e6 * items / variant["median_us"], rel=1e-2)
        assert variant["item_ratio"] == pytest.approx(variant["ratio"] * 2 / items)
        assert variant["load_us"] > 0 and variant["peak_memory_bytes"] > 1e6


@pytest.mark.parametrize(("shape", "items"), [([3, 8, 8], 1), ([4, 3, 8, 8], 4)])
def test_the_same_data_in_another_shape_is_no_larger_batch(shape, items, save):
    files = save(relu("x", [1, 3, 8, 8]), "a.onnx"), save(relu("x", shape), "b.onnx")
    assert data("compare", *files, *QUICK)["variants"][1]["items"] == items


@pytest.fixture
def saved(mlp, tmp_path):
    """A report of `profile` whose times are scripted."""
    real = profile(mlp, runs=20)

    def write(name, us, **members):
        times = {f"{key}_us": us for key in ("min", "median", "median_low", "median_high", "max")}
        path = tmp_path / f"{name}.json"
        path.write_text(json.dumps(real | {"latency": real["latency"] | times | members}))
        return path

    return write


def test_a_larger_batch_of_cheaper_items_is_not_called_slower(saved):
    files = saved("one", 1000, items=1), saved("four", 2000, items=4), saved("ten", 4000, items=10)
    four = data("compare", *files)["variants"][1]
    assert (four["ratio"], four["verdict"]) == (2, "slower")
    assert (four["items_per_s"], four["item_ratio"], four["item_verdict"]) == (2000, 0.5, "faster")
    screen = " ".join(run("compare", *files).out.split())
    assert screen.startswith("2,500 items a second with ten.json, against 1,000 with one.json")
    assert "an item is 2.50 times faster" in screen and "slower" not in screen
    assert "an item is 25.0% slower" in run(
        "compare", files[0], saved("b", 5000, items=4)
    ).out.replace("\n", " ")


def test_labels_that_are_cut_still_differ(saved):
    names = [f"{'a_long_start_' * 3}{size}_and_a_long_ending" for size in (8, 16)]
    files = [saved(name, 1000, items=items) for name, items in zip(names, (1, 2), strict=True)]
    rows = [line for line in run("compare", *files).out.splitlines() if "..." in line]
    assert rows[0].split()[0].endswith("8_and_a_long_ending.json")
    assert rows[1].split()[0].endswith("6_and_a_long_ending.json")


@pytest.mark.parametrize(
    ("us", "words"),
    [
        (700, "1.43 times faster"),
        (900, "1.11 times faster"),
        (1200, "20.0% slower"),
        (3000, "3.00 times slower"),
    ],
)
def test_the_words_for_a_ratio(us, words, saved):
    assert f"b.json is {words} than a.json" in run("compare", saved("a", 1000), saved("b", us)).out


def test_a_report_keeps_its_costs_and_a_trace_has_none(saved, mlp, tmp_path):
    profile(mlp, "--save-trace", tmp_path / "t.json", runs=9)
    files = saved("a", 1000, load_us=7000, peak_memory_bytes=5 * 10**9), tmp_path / "t.json"
    report, trace = data("compare", *files)["variants"]
    assert (report["load_us"], report["peak_memory_bytes"]) == (7000, 5 * 10**9)
    assert [trace[key] for key in ("load_us", "peak_memory_bytes", "items_per_s")] == [None] * 3
    assert "7.00 ms" in run("compare", *files).out


@pytest.mark.parametrize(
    ("us", "low", "high", "outcome"),
    [
        (1400, 870, 2240, "undecided"),
        (1000, 800, 1250, "undecided"),
        (1000, 1000, 1000, "passed"),
        (1400, 1300, 1500, "failed"),
    ],
)
def test_a_gate_passes_only_when_it_can_tell(us, low, high, outcome, saved):
    wide = saved("b", us, median_low_us=low, median_high_us=high)
    command = ["compare", saved("a", 1000), wide, "--fail-above", "5%"]
    assert f"Gate {outcome}" in " ".join(run(*command, status=outcome == "failed").out.split())
    gate = data(*command, "--fail-undecided", status=outcome != "passed")["gate"]
    assert gate["failed"] == ["b.json"] * (outcome != "passed")
    assert gate.get("undecided", []) == ["b.json"] * (outcome == "undecided")


def test_an_undecided_gate_measures_longer(saved, mlp):
    vague = saved("a", 100, median_low_us=0.001, median_high_us=10**7)
    result = data("compare", vague, mlp, *QUICK, "--fail-above", "5%")
    assert result["gate"]["undecided"] == ["mlp.onnx"] and result["variants"][1]["processes"] >= 6
    run("compare", vague, mlp, "--fail-undecided", status=2)


def audio(result):
    latency = result["latency"]
    if latency["audio_s"]:
        wanted = latency["median_us"] / 1e6 / latency["audio_s"]
        assert latency["real_time_factor"] == pytest.approx(wanted, rel=1e-2)
    return latency["audio_s"]


def test_each_source_of_the_sample_rate(save):
    model, shape = relu("x", ["batch", 2, "n"]), ["--shape", "x=3x2x8000"]
    assert audio(profile(save(model), *shape)) is None
    beside(save(model), "preprocessor_config.json", sampling_rate=16000, feature_size=1)
    assert audio(profile(save(model), *shape)) == 1.5
    onnx.helper.set_model_props(model, {"sample_rate": "8000"})
    assert audio(profile(save(model), *shape)) == 3
    assert audio(profile(save(model), *shape, "--sample-rate", 48000)) == 0.5


def test_an_input_gives_the_sample_rate_or_gets_it(save, tmp_path):
    model = small_models.streaming()
    model.graph.input.append(onnx.helper.make_tensor_value_info("sr", T.INT64, []))
    assert audio(profile(save(model))) == 512 / 16000
    assert audio(profile(save(model), "--sample-rate", 8000)) == 512 / 8000  # it needs 400
    np.savez(tmp_path / "i.npz", sr=np.int64(32000))
    result = profile(save(model), "--inputs", tmp_path / "i.npz", "--sample-rate", 8000)
    assert audio(result) == 0.032 and "32000 Hz" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("name", "shape", "flags", "seconds"),
    [
        ("encoder_out", ["n", 512], [], None),
        ("magnitudes", [1, 1, 257], [], None),
        ("audio", [1, 512], [], 0.032),
        ("x", [1, 512], ["--sample-rate", 16000], 0.032),
        ("x", [1, 160000], [], 10),
    ],
)
def test_features_are_no_waveform(name, shape, flags, seconds, save):
    model = save(relu(name, shape))
    beside(model, "config.json", sampling_rate=16000)
    assert audio(profile(model, *flags)) == seconds


def test_a_score_for_each_frame_is_no_waveform(save):
    g = Graph()
    scores = g.op("ReduceMean", g.input("x", [1, "frames", 80]), axes=[2], keepdims=0)
    model = save(g.model((scores, T.FLOAT, [1, "frames"])))
    beside(model, "config.json", sampling_rate=16000)
    assert audio(profile(model)) is None


@pytest.mark.parametrize("shape", [[1, 80, 300], [1, 300, 80]])
def test_frames_count_only_with_their_hop(shape, save):
    model = save(relu("input_features", shape))
    result = profile(model, "--sample-rate", 16000)
    assert audio(result) is None and "hop_length" in " ".join(result["notes"])
    beside(model, "preprocessor_config.json", sampling_rate=16000, feature_size=80, hop_length=160)
    assert audio(profile(model)) == 3


@pytest.mark.parametrize(("output", "seconds"), [("y", 0.5), ("logits", None)])
def test_speech_that_is_the_output(output, seconds, save):
    g = Graph()
    voice = g.op("ReduceMean", g.input("style", [1, 256]))
    sounds = g.op("Gather", g.weight(30, 1000), g.input("ids", [1, "tokens"], T.INT64))
    y = g.op("Mul", g.op("Reshape", sounds, g.ints([1, 1, -1])), voice, out=output)
    model = save(g.model(y))
    beside(model, "model.onnx.json", audio={"sample_rate": 22000})
    assert audio(profile(model, "--dim", "tokens=11")) == seconds
    variant = data("compare", model, *QUICK, "--vary", "dim.tokens=11,22")["variants"][1]
    wanted = pytest.approx(variant["median_us"] / 1e6, rel=1e-2) if seconds else None
    assert variant["real_time_factor"] == wanted


def test_a_transcription_has_a_real_time_factor(tmp_path):
    folder = tmp_path / "whisper"
    folders.encoder_decoder("whisper", folder)
    settings = {"sampling_rate": 16000, "feature_size": 8, "hop_length": 160}
    beside(folder / "config.json", "preprocessor_config.json", **settings)
    result = data("generate", folder, *QUICK, "--new-tokens", 3)
    whole_s = sum(phase["total_us"] for phase in result["pipeline"]) / 1e6
    assert result["audio"]["audio_s"] == 0.4
    assert result["audio"]["real_time_factor"] == pytest.approx(whole_s / 0.4, rel=1e-2)
