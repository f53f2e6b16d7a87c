"""Generating with a model's folder, and racing such generations."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness import PINNED, by, data, fails, finding, profile, report, run
from models import folders, small_models
from models import language_models as lm

PROMPT = [5, 17, 3, 42, 9, 77]
IDS = ["--prompt-ids", ",".join(map(str, PROMPT))]
QUICK = ["--runs", 1, "--threads", 1]


def generate(model, *args, ort=PINNED, new=10, **options):
    return data("generate", model, "--ort", ort, *QUICK, "--new-tokens", new, *args, **options)


@pytest.fixture
def t5(tmp_path):
    return folders.encoder_decoder("t5", tmp_path / "t5")


@pytest.fixture
def whisper(tmp_path):
    return folders.encoder_decoder("whisper", tmp_path / "whisper")


@pytest.mark.parametrize(
    ("merged", "release"), [(True, PINNED), (False, PINNED), (False, "1.19.2")]
)
def test_the_prompt_feeds_the_encoder_and_each_phase_has_its_share(merged, release, tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5", merged)
    saving = ["--save-trace", tmp_path / "trace.json"]
    result = generate(folder, *IDS, "--batch", "1,3", *saving, ort=release, new=30)
    expected = folders.greedy_ids(folder, folders.text_inputs(PROMPT), [0], 30)
    assert [row["tokens"] for row in result["generation"]] == [expected] * 2
    assert len(set(expected)) > 1
    row, shares = result["generation"][-1], by(result["pipeline"], "phase")
    assert row["prompt_tokens"] == len(PROMPT) and 0 < row["encoder_us"] < row["ttft_us"]
    assert result["token_times"][0]["context"] == 2
    assert shares["encoder"]["total_us"] == row["encoder_us"]
    assert sum(phase["share"] for phase in shares.values()) == pytest.approx(1, abs=1e-3)
    split = ["decoder_model.onnx", "decoder_with_past_model.onnx"]
    decoders = ["decoder_model_merged.onnx"] * 2 if merged else split
    assert [phase["file"] for phase in shares.values()] == ["encoder_model.onnx", *decoders]
    runs = {phase["phase"]: phase["runs"] for phase in result["phases"]}
    assert runs["decode"] == 12 and runs["encoder"] in (1, 3) and runs["prefill"] == runs["encoder"]
    for phase in ("encoder", "prefill"):
        estimates = [r["estimated_run_us"] for r in result["phase_ops"] if r["phase"] == phase]
        assert sum(estimates) == pytest.approx(shares[phase]["total_us"], rel=1e-2)
    assert "encoder" in {block["phase"] for block in result["attention"]}
    assert report(tmp_path / "trace.json")["trace"]["runs"] >= sum(runs.values())


def test_whisper_starts_from_its_forced_tokens_and_avoids_the_suppressed(whisper, tmp_path):
    inputs = {"input_features": np.random.default_rng(0).normal(size=(1, 8, 40)).astype("f")}
    np.savez(tmp_path / "audio.npz", **inputs)
    start = [2, 11, 12, 13]
    free = folders.greedy_ids(whisper, inputs, start, 10)
    not_first = folders.greedy_ids(whisper, inputs, start, 1, never=[free[0]])
    folders.change_json(whisper / "config.json", forced_decoder_ids=[[1, 11], [2, 99]])
    folders.change_json(
        whisper / "generation_config.json",
        forced_decoder_ids=[[1, None], [2, 12]],
        no_timestamps_token_id=13,
        suppress_tokens=[free[0], 10**6],
        begin_suppress_tokens=not_first,
    )
    audio = ["--inputs", tmp_path / "audio.npz"]
    row = generate(whisper, *audio)["generation"][0]
    assert row["tokens"] == folders.greedy_ids(whisper, inputs, start, 10, [free[0]], not_first)
    assert row["prompt_tokens"] == 4 and row["prefill_tok_s"] is None
    own = generate(whisper, *audio, "--prompt", "w7 w8")["generation"][0]
    assert own["tokens"] == folders.greedy_ids(whisper, inputs, [7, 8], 10, [free[0]], not_first)
    fails("generate", whisper, "--ort", PINNED, *audio, "--batch", 2, saying=["--batch 1"])
    fails("generate", whisper, "--ort", PINNED, "--new-tokens", 62, saying=["length of 64"])


def test_a_finding_sends_the_whole_folder_to_optimize(save, tmp_path):
    save(small_models.decoder(vocabulary=4000, width=128))
    found = finding(generate(tmp_path, "--prompt-tokens", 64, new=2), "unused-logits")
    assert f"ortscope optimize {tmp_path} optimized --allow" in found["fix"]


def test_a_lone_whisper_part_gets_its_real_size(whisper):
    decoder = by(profile(whisper / "decoder_model_merged.onnx")["inputs"], "name")
    assert decoder["encoder_hidden_states"]["shape"] == [1, 20, 24]
    assert decoder["past_key_values.0.encoder.key"]["shape"] == [1, 3, 20, 8]
    encoder = onnx.load(whisper / "encoder_model.onnx")
    axes = encoder.graph.input[0].type.tensor_type.shape.dim
    axes[1].dim_param, axes[2].dim_param = "feature_size", "encoder_sequence_length"
    onnx.save(encoder, whisper / "encoder_model.onnx")
    assert profile(whisper / "encoder_model.onnx")["inputs"][0]["shape"] == [1, 8, 40]


def test_one_token_and_a_window_of_two_decoders(tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5", merged=False)
    assert generate(folder, new=1)["generation"][0]["decode_tok_s"] is None
    phases = generate(folder, "--window", "6-9")["phases"]
    assert [(phase["phase"], phase["runs"]) for phase in phases] == [("decode", 4)]


@pytest.mark.parametrize("installed", [None, "1.0.1"])
def test_a_prompt_is_tokenized(installed, t5, tmp_path):
    env = {}
    if installed:
        env["PYTHONPATH"] = tmp_path / "packages"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run(
            [*pip, "--target", env["PYTHONPATH"], f"tokenizers=={installed}"], check=True
        )
    row = generate(t5, "--prompt", "w5 'é\" w9\nw77", env=env)["generation"][0]
    ids = [5, 2, 9, 77, 1]
    assert row["prompt_tokens"] == len(ids)
    assert row["tokens"] == folders.greedy_ids(t5, folders.text_inputs(ids), [0], 10)
    (t5 / "tokenizer.json").write_text("{}")
    fails("generate", t5, "--ort", PINNED, "--prompt", "w5", env=env, saying=["tokenizer.json"])


def test_a_prompt_for_a_file_with_a_tokenizer_beside_it(save, tmp_path):
    folders.tokenizer(tmp_path)
    for module in ("array", "tokenizers"):
        (tmp_path / f"{module}.py").write_text(
            "raise SystemExit('the current folder was imported')"
        )
    path = save(lm.gpt2(), "mine.onnx")
    row = generate(path, "--prompt", "w5 w17", cwd=tmp_path)["generation"][0]
    assert row["tokens"] == lm.greedy_ids(lm.gpt2(), [5, 17, 1], 10)
    assert row["encoder_us"] is None


def remove(*names):
    return lambda folder, _: [(folder / name).unlink() for name in names]


def swap(name, *removed):
    def change(folder, other):
        shutil.copy(other / name, folder)
        remove(*removed)(folder, other)

    return change


def write(name, text):
    return lambda folder, _: (folder / name).write_text(text)


def lose_data(folder, _):
    path = folder / "encoder_model.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    (folder / "weights.bin").unlink()


MERGED, LATER = "decoder_model_merged.onnx", "decoder_with_past_model.onnx"
BROKEN = {
    "no encoder": (remove("encoder_model.onnx"), ["encoder_model.onnx is missing"]),
    "no decoder": (remove(MERGED, LATER, "decoder_model.onnx"), [f"{MERGED} is missing"]),
    "no later steps": (remove(MERGED, LATER), [f"{LATER} is missing"]),
    "no first step": (remove(MERGED, "decoder_model.onnx"), ["decoder_model.onnx is missing"]),
    "another width": (swap("encoder_model.onnx"), [MERGED, "16]", "encoder_model.onnx", "24]"]),
    "other heads": (swap(LATER, MERGED), [LATER, "past_key_values.0", "decoder_model.onnx"]),
    "no data": (lose_data, ["encoder_model.onnx", "weights.bin"]),
    "a cut part": (write("encoder_model.onnx", "\x08"), ["encoder_model.onnx"]),
    "a cut config": (write("config.json", '{"a": '), ["config.json", "JSON"]),
    "cut settings": (write("generation_config.json", "{"), ["generation_config.json"]),
    "no config": (remove("config.json", "generation_config.json"), ["config.json is missing"]),
}


@pytest.mark.parametrize(("damage", "words"), BROKEN.values(), ids=BROKEN)
def test_a_broken_folder_is_refused_by_name(damage, words, t5, whisper):
    damage(t5, whisper)
    out = t5.with_name("out")
    for command in (
        ["generate", t5],
        ["tune", t5],
        ["compare", whisper, t5],
        ["optimize", t5, out],
    ):
        fails(*command, "--ort", PINNED, saying=words)
    assert set(t5.parent.iterdir()) == {t5, whisper}


def test_a_part_that_does_not_load_or_is_missing_from_genai_is_named(t5, tmp_path):
    encoder = onnx.load(t5 / "encoder_model.onnx")
    encoder.graph.node[-1].op_type = "Unheard"
    onnx.save(encoder, t5 / "encoder_model.onnx")
    fails("generate", t5, "--ort", PINNED, saying=["encoder_model.onnx: ONNX Runtime"])
    (lm.genai_folder(tmp_path) / "model.onnx").unlink()
    fails("generate", tmp_path, saying=['names "model.onnx" as its decoder'])


def test_compare_races_whole_pipelines_and_their_tokens(t5, tmp_path):
    split = folders.encoder_decoder("t5", tmp_path / "split", merged=False)
    other = folders.encoder_decoder("t5", tmp_path / "other")
    folders.change_json(other / "generation_config.json", decoder_start_token_id=9)
    flags = ["--ort", PINNED, *QUICK, "--prompt", "w5 w9", "--new-tokens", 4]
    result = data("compare", t5, split, other, *flags)
    assert [variant["outputs_match"] for variant in result["variants"]] == [True, True, False]
    assert all(variant["ttft_us"] > 0 < variant["decode_tok_s"] for variant in result["variants"])
    assert not any("could not be profiled" in note for note in result["notes"])
    fails("compare", t5, split, "--batch", "1,2", saying=["one value"], status=2)


def test_a_folder_that_holds_no_language_model_is_simply_run(mlp, tmp_path):
    shutil.copy(mlp, tmp_path / "model.onnx")
    other = data("compare", mlp, tmp_path, "--ort", PINNED, *QUICK)["variants"][1]
    assert other["outputs_match"] and "ttft_us" not in other


def test_tune_times_generations(t5):
    result = data("tune", t5, "--ort", PINNED, *IDS, "--new-tokens", 3, "--time", 0.3, "--runs", 1)
    assert result["variants"][0]["ttft_us"] > 0
    assert result["trials"] and all(trial["outputs_match"] for trial in result["trials"])
    loader = f'ORTModelForSeq2SeqLM.from_pretrained("{t5}", session_options=options)'
    assert loader in result["tune"]["python"]
    assert "--batch" in run("tune", t5, "--goal", "throughput", status=2).err
