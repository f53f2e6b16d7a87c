"""`compare` and `tune` on live models. Each true difference is a factor, far above any noise."""

import json

import onnxruntime as ort
import pytest
from onnx import TensorProto as T
from onnx import numpy_helper

from harness import (
    BUILD,
    NEWEST_ON_NPM,
    PINNED,
    SCRIPTED_CLOCK,
    SWIFTSHADER,
    by,
    data,
    fails,
    library,
    profile,
    run,
)
from models import language_models, slow_models
from models.builder import Graph

QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 30, "--warmup", 2]


def compare(*args, **options):
    return data("compare", *QUICK, *args, **options)


def chain(repeats=0, scale=1.0, name="x"):
    """Erfs that are computed and then multiplied by zero, so that they change no output."""
    g = Graph()
    y = x = g.op("MatMul", g.input(name, ["rows", 256]), g.weight(256, 256), name="first")
    for _ in range(repeats):
        y = g.op("Erf", y)
    return g.model(
        g.op("Add", g.op("Mul", x, g.floats(scale)), g.op("Mul", y, g.floats(0)), out="y")
    )


def test_a_slower_model_is_traced_to_its_operator(save):
    result = compare(
        save(chain(), "a.onnx"), save(chain(150, name="other"), "b.onnx"), "--dim", "rows=32"
    )
    a, b = result["variants"]
    assert (a["label"], a["verdict"], a["ratio"], a["outputs_match"]) == (
        "a.onnx",
        "baseline",
        1,
        True,
    )
    assert (b["verdict"], b["outputs_match"], b["changed"], b["op"]) == (
        "slower",
        True,
        "graph",
        "Erf",
    )
    assert 1 < b["ratio_low"] < b["ratio"] < b["ratio_high"] and b["processes"] == 5
    assert b["samples"] >= 30
    erf = result["changes"][0]
    assert (erf["variant"], erf["op"], erf["baseline_calls"], erf["variant_calls"]) == (
        "b.onnx",
        "Erf",
        0,
        150,
    )
    for changes in (result["changes"], result["node_changes"]):
        sizes = [abs(row["delta_us"]) for row in changes]
        assert sizes == sorted(sizes, reverse=True)
        total = sum(row["delta_us"] for row in changes)
        assert total == pytest.approx(a["median_us"] * (b["ratio"] - 1), rel=1e-3)


def test_other_outputs_leave_the_verdict_alone(save):
    result = compare(
        save(chain(150), "a.onnx"), save(chain(scale=1.01), "b.onnx"), "--dim", "rows=32"
    )
    b = result["variants"][1]
    assert (b["verdict"], b["outputs_match"]) == ("faster", False) and b["max_abs_error"] > 0
    assert '"y" differs by up to' in " ".join(result["notes"])


def test_random_outputs_are_not_compared_and_strings_are(save):
    g = Graph()
    noisy = save(g.model(g.op("RandomUniformLike", g.input("x", [64]))), "noisy.onnx")
    result = compare(noisy, noisy, "--runs", 3)
    assert [(v["label"], v["outputs_match"]) for v in result["variants"]] == [
        ("noisy.onnx", None),
        ("noisy.onnx (2)", None),
    ]

    def words(kind):
        g = Graph()
        text = g.op("Cast", g.op(kind, g.input("x", [8])), to=T.STRING, out="y")
        return save(g.model((text, T.STRING)), f"{kind}.onnx")

    result = compare(words("Abs"), words("Abs"), words("Neg"), "--runs", 3)
    assert [v["outputs_match"] for v in result["variants"]] == [True, True, False]


def test_every_combination(mlp):
    vary = ["--vary", "dim.batch=1,512", "--vary", "config.session.disable_prepacking=0,1"]
    variants = compare(mlp, *vary, "--runs", 15)["variants"]
    assert [v["label"] for v in variants] == [
        f"dim.batch={n} config.session.disable_prepacking={off}" for n in (1, 512) for off in (0, 1)
    ]
    assert [v["outputs_match"] for v in variants] == [True, True, None, None]
    assert (variants[2]["verdict"], variants[2]["changed"]) == ("slower", "shapes")


@pytest.mark.unsanitized
def test_a_regression_between_real_releases(save):
    result = compare(save(slow_models.prelu(False)), "--vary", "ort=1.24.3,1.27.0")
    new = result["variants"][1]
    assert (new["version"], new["verdict"], new["changed"]) == ("1.27.0", "slower", "kernel")
    assert result["changes"][0]["op"] == new["op"] == "PRelu"


def test_a_fused_node_is_paired_with_its_parts(save):
    result = compare(
        save(slow_models.conv_stack()), "--vary", "opt-level=none,extended", "--runs", 3
    )
    assert [(n["before"], n["after"], n["changed"]) for n in result["node_changes"]] == [
        ("Conv + Relu", "FusedConv", "graph")
    ] * 4
    ops = by(result["changes"], "op")
    assert set(ops) == {"FusedConv", "Relu"} and ops["FusedConv"]["baseline_calls"] == 4


@pytest.mark.unsanitized
@pytest.mark.skipif(not SWIFTSHADER, reason="needs SwiftShader")
def test_a_change_of_placement(mlp):
    result = compare(mlp, "--vary", "ep=cpu,webgpu", "--ort", NEWEST_ON_NPM, "--runs", 1)
    assert result["variants"][1]["outputs_match"]
    assert {n["changed"] for n in result["node_changes"]} == {"placement"}


def test_a_crash_is_one_row(mlp, tmp_path):
    env = {"FAULTY_MODE": "crash", "FAULTY_REAL": library(PINNED), "TMPDIR": tmp_path}
    faulty = BUILD / "tests/libfaulty_ort.so"
    vary = [mlp, "--vary", f"ort={PINNED},{faulty},1.24.3", "--runs", 3]
    _, crashed, other = compare(*vary, env=env)["variants"]
    assert (crashed["verdict"], crashed["median_us"], crashed["ratio"]) == ("failed", None, None)
    assert "crashed" in crashed["error"] and other["median_us"] > 0
    assert (
        crashed["label"]
        in compare(*vary, "--fail-above", "900%", env=env, status=1)["gate"]["failed"]
    )
    fails("compare", mlp, "--vary", f"ort={faulty},{PINNED}", env=env, saying=["crashed"])
    assert not list(tmp_path.glob(".ortscope*"))


def test_labels_differ_and_a_failure_is_one_line(mlp):
    result = compare(mlp, "--vary", "ep=cpu,cpu,absent", "--runs", 1)
    assert [v["label"] for v in result["variants"]] == ["ep=cpu", "ep=cpu (2)", "ep=absent"]
    assert "ep=absent failed" in result["notes"][0] and "\n" not in result["notes"][0]


def test_a_gate_against_a_saved_report(save, tmp_path):
    saved, rows = tmp_path / "baseline.json", ["--dim", "rows=32"]
    saved.write_text(json.dumps(profile(save(chain(20)), *rows, runs=50), sort_keys=True, indent=1))
    result = compare(saved, save(chain(900)), *rows, "--fail-above", "5%", status=1)
    assert [v["kind"] for v in result["variants"]] == ["report", "model"]
    assert result["variants"][0]["samples"] == 50
    assert result["gate"] == {"limit": 0.05, "failed": ["model.onnx"]}
    assert result["changes"][0]["op"] == "Erf" and "different input" not in " ".join(
        result["notes"]
    )
    result = compare(saved, save(chain()), "--dim", "rows=2", "--fail-above", "5")
    assert not result["gate"]["failed"] and "[32,256] against [2,256]" in " ".join(result["notes"])


@pytest.mark.parametrize("kind", ["bare", pytest.param("genai", marks=pytest.mark.unsanitized)])
def test_generations(kind, save, tmp_path):
    model = (
        save(language_models.gpt2()) if kind == "bare" else language_models.genai_folder(tmp_path)
    )
    sizes = ["--prompt-tokens", 8, "--new-tokens", 6, "--runs", 3]
    result = compare(model, "--vary", "opt-level=all,none", *sizes)
    for v in result["variants"]:
        assert v["outputs_match"] and v["ttft_ratio_low"] <= v["ttft_ratio"] <= v["ttft_ratio_high"]
        assert v["median_us"] == pytest.approx(v["ttft_us"] + 5e6 / v["decode_tok_s"], rel=0.5)
    assert result["changes"][0]["phase"] in ("prefill", "decode")

    run("generate", model, *QUICK, *sizes, "-o", tmp_path / "saved.json")
    (row,) = json.loads((tmp_path / "saved.json").read_text())["generation"]
    saved, live = compare(tmp_path / "saved.json", model, "--runs", 3)["variants"]
    assert saved["ttft_us"] == row["ttft_us"] and live["decode_ratio"] > 0
    assert row["ttft_low_us"] <= row["ttft_us"] <= row["ttft_high_us"]
    assert row["decode_tok_s_low"] <= row["decode_tok_s"] <= row["decode_tok_s_high"]
    assert live["ttft_ratio_high"] >= live["ttft_us"] / row["ttft_low_us"]
    assert saved["decode_tok_s"] == pytest.approx(row["decode_tok_s"])

    once = tmp_path / "once.json"
    lone = {**row, "generations": 1, "ttft_us": 2 * row["ttft_us"]}
    once.write_text(json.dumps({"schema": 1, "command": "generate", "generation": [lone]}))
    assert compare(tmp_path / "saved.json", once)["variants"][1]["ttft_verdict"] == "unsure"


def test_the_first_differing_token_is_named(save):
    prompt = [3, 1, 4]
    model, changed = language_models.gpt2(), language_models.gpt2()
    expected = language_models.greedy_ids(model, prompt, 8)
    # The prefill reads only the prompt's positions, so the first token stays as it is.
    (table,) = (w for w in changed.graph.initializer if w.name == changed.graph.node[1].input[0])
    positions = numpy_helper.to_array(table).copy()
    positions[len(prompt) + 1 :] *= -10
    table.CopyFrom(numpy_helper.from_array(positions, table.name))
    got = language_models.greedy_ids(changed, prompt, 8)
    first = [a == b for a, b in zip(expected, got, strict=True)].index(False) + 1
    assert first > 1

    sizes = ["--prompt-ids", ",".join(map(str, prompt)), "--new-tokens", 8, "--runs", 1]
    result = compare(save(model), save(changed, "changed.onnx"), *sizes)
    assert result["variants"][1]["outputs_match"] is False
    assert any(f"tokens differ from token {first} on" in note for note in result["notes"])


def test_wrong_usage(mlp, nested_trace):
    fails("compare", mlp, status=2, saying=["nothing to compare"])
    fails("compare", mlp, "--vary", "cores=1,2", status=2, saying=["dim.NAME"])
    fails("compare", mlp, "--vary", "threads=1,x", status=2, saying=['"threads=x"'])
    fails("compare", mlp, *["--vary", "threads=1,2"] * 2, status=2, saying=["varied twice"])
    fails("compare", mlp, "--vary", "ep-option.a=0,1", status=2, saying=["--ep"])
    fails("compare", mlp, "--vary", "dim.absent=1,2", status=2, saying=["absent"])
    fails(
        "compare",
        nested_trace,
        nested_trace,
        "--vary",
        "threads=1",
        status=2,
        saying=["needs a model"],
    )
    fails("compare", mlp, "absent.onnx", saying=["absent.onnx: No such file"])


@pytest.mark.unsanitized
def test_tuning_cures_too_many_threads_and_its_code_runs(mlp):
    # Unless it has one thread, this runtime sleeps for a thousand times as long as a run takes.
    env = SCRIPTED_CLOCK | {
        "FAULTY_MODE": "plain",
        "FAULTY_REAL": library(PINNED),
        "FAULTY_SLOW_UNLESS": "threads=1",
    }
    flags = ["--ort", BUILD / "tests/libfaulty_ort.so", "--threads", 3, "--runs", 3, "--time", 600]
    result = data("tune", mlp, *flags, env=env)
    tune, (start, best) = result["tune"], result["variants"]
    assert "threads=1" in tune["settings"]
    assert tune["outcome"] == "faster" and best["outputs_match"] and start["verdict"] == "baseline"
    assert tune["speedup"] == pytest.approx(1 / best["ratio"], rel=1e-5) and tune["speedup_low"] > 1
    assert best["label"].split() == tune["settings"] and len(result["trials"]) > 2

    scope = {"onnxruntime": ort}
    exec(tune["python"].rsplit("\n", 1)[0], scope)
    genai = json.loads(tune["genai_config"])["model"]["decoder"]["session_options"]
    assert scope["options"].intra_op_num_threads == genai["intra_op_num_threads"]
    assert f"SetIntraOpNumThreads(options, {genai['intra_op_num_threads']})" in tune["c"]


def test_tuning_claims_no_gain_within_the_margin(mlp):
    flags = ["--ort", PINNED, "--time", 1, "--margin", "95%", "--goal", "throughput"]
    result = data("tune", mlp, *flags)
    tune = result["tune"]
    assert (tune["settings"], tune["speedup"], tune["goal"]) == ([], None, "throughput")
    assert tune["outcome"] in ("unchanged", "unsure") and tune["batch"] == 1
