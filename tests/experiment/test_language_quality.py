"""The quality of language models, and the meter as a search uses it."""

import functools
import json
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from pytest import approx
from scipy import special

from harness import BINARY, BUILD, PINNED, environment, fails, run
from models import folders, small_models
from models import language_models as lm
from qualities import (
    QUICK,
    add_strength,
    agrees,
    compare,
    disturb,
    figures,
    kl,
    outputs_of,
    save_requests,
)

SHORT = ["--prompt-tokens", 4, "--new-tokens", 2]
TEXTS = [np.random.default_rng(n).integers(3, 128, n).tolist() for n in (20, 1, 2, 45, 7)]
ENDED = [[*text, 1] for text in TEXTS]


@pytest.fixture
def texts(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("".join(" ".join(f"w{i}" for i in text) + "\n" for text in TEXTS))
    return path


def untruncated(folder):
    folders.change_json(folder / "tokenizer.json", truncation=None)
    return folder


@pytest.fixture
def llama(tmp_path):
    return untruncated(folders.decoder_only(tmp_path / "llama"))


def disturbed(folder):
    other = shutil.copytree(folder, folder.with_name("other"))
    for path in other.glob("*.onnx"):
        disturb(path, path, 0.3)
    return other


@functools.cache
def loaded(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model, options)


def logits_of(model, ids):
    """Of one run on the whole text, with an empty cache."""
    session = loaded(model)
    known = folders.text_inputs(ids) | {"position_ids": np.arange(len(ids))[None]}
    feeds = {
        port.name: known[port.name]
        if port.name in known
        else np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
    }
    return session.run(["logits"], feeds)[0][0].astype(float)


def check_figures(result, xs, ys, following):
    """`following` has the next token of each position, or -1."""
    x, y, following = np.concatenate(xs), np.concatenate(ys), np.concatenate(following)
    found = figures(result)
    assert found["kl"]["value"] == approx(kl(x, y).mean(), rel=2e-3, abs=1e-7)
    assert found["kl"]["worst"] == approx(max(map(np.mean, map(kl, xs, ys))), rel=2e-3, abs=1e-7)
    assert found["top1"]["value"] == approx(agrees(x, y).mean())
    assert found["kl"]["value"] > 1e-5 and found["top1"]["limit"] is None and "snr" in found
    gaps = (special.log_softmax(x, -1) - special.log_softmax(y, -1))[np.arange(len(x)), following]
    ratio = result["language_quality"][0]["perplexity_ratio"]
    assert ratio == approx(np.exp(gaps[following >= 0].mean()), rel=1e-5)


def greedy_words(model, prompt):
    ids = list(prompt)
    while len(ids) < len(prompt) + 24 and ids[-1] != 1:
        ids.append(int(logits_of(model, ids)[-1].argmax()))
    names = list(folders.WORDS)
    return " ".join(names[i] for i in ids[len(prompt) :])


@pytest.mark.parametrize("as_folder", [True, False])
def test_a_decoder_is_forced_through_each_text(llama, texts, as_folder):
    folders.change_json(llama / "config.json", eos_token_id=1)
    other = disturbed(llama)
    files = [folder / "model.onnx" for folder in (llama, other)]
    models = [llama, other, *SHORT] if as_folder else files
    result = compare(*models, "--data", texts, "--quality", "kl=1e-6", status=1)
    xs, ys = ([logits_of(model, ids) for ids in ENDED] for model in files)
    check_figures(result, xs, ys, [[*ids[1:], -1] for ids in ENDED])
    shown = result["language_quality"][0]
    assert shown["prompt"] == " ".join(f"w{i}" for i in TEXTS[0][:11])
    assert shown["original_continuation"] == greedy_words(files[0], TEXTS[0][:11])
    assert shown["continuation"] == greedy_words(files[1], TEXTS[0][:11])


def test_logits_of_only_the_last_position_get_more_steps(llama, texts):
    other = disturbed(llama) / "model.onnx"
    last = other.with_name("last.onnx")
    only = ["--only", "last-token-logits", "--allow", "last-token-logits", "--keep-all"]
    run("optimize", other, last, *QUICK, *only)
    result = compare(llama / "model.onnx", last, "--data", texts, "--quality", "kl=9")
    xs, ys = ([logits_of(m, ids)[1:] for ids in ENDED] for m in (llama / "model.onnx", other))
    check_figures(result, xs, ys, [[*ids[2:], -1] for ids in ENDED])


def test_a_genai_folder_is_driven_through_its_decoder_and_cropped_to_its_context(tmp_path):
    (tmp_path / "genai").mkdir()
    folder = lm.genai_folder(tmp_path / "genai")
    other = disturbed(folder)
    ids = np.random.default_rng(0).integers(2, 200, 230).tolist()
    requests = save_requests(tmp_path / "data", [folders.text_inputs(ids)])
    lines = meter(folder, add_strength(*[other / "model.onnx"] * 2, "logits"), requests, "steps", 1)
    x = logits_of(folder / "model.onnx", ids[:200])
    y = logits_of(disturb(folder / "model.onnx", tmp_path / "plain.onnx", 0.3), ids[:200])
    assert lines[0]["value"] == approx(kl(x, y).mean(), rel=1e-3)


def test_without_data_a_decoder_samples_the_same_texts_in_batches_or_one_by_one(llama, tmp_path):
    (llama / "tokenizer.json").unlink()
    folders.change_json(llama / "config.json", bos_token_id=5, eos_token_id=list(range(6, 16)))
    other = disturbed(llama)
    single = shutil.copytree(llama, tmp_path / "single")
    model = onnx.load(single / "model.onnx")
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, single / "model.onnx")
    first, alone, reseeded = (
        compare(original, other, *SHORT, "--quality", "kl=9", "--seed", seed)
        for original, seed in [(llama, 0), (single, 0), (llama, 1)]
    )
    value = figures(first)["kl"]["value"]
    assert figures(first)["kl"]["requests"] == 64
    assert figures(alone)["kl"]["value"] == approx(value, rel=1e-4)
    assert figures(reseeded)["kl"]["value"] != approx(value, rel=1e-4)
    shown = first["language_quality"][0]
    made = [int(word) for word in shown["original_continuation"].split()]
    assert shown["prompt"].split()[0] == "5" and not set(made[:-1]) & set(range(6, 16))


def test_sampled_tokens_follow_the_models_distribution(llama, tmp_path):
    """On the original's own samples, the log of the perplexity ratio estimates the KL."""
    sharp = add_strength(llama / "model.onnx", tmp_path / "sharp.onnx", "logits", True)
    model = onnx.load(sharp)
    for name, strength in [("a.onnx", 10), ("b.onnx", 4)]:
        model.graph.initializer[-1].CopyFrom(
            onnx.numpy_helper.from_array(np.float32(strength), "strength")
        )
        onnx.save(model, llama / name)
    result = compare(llama / "a.onnx", llama / "b.onnx", "--quality", "kl=99")
    divergence, ratio = figures(result)["kl"]["value"], result["language_quality"][0]
    assert divergence > 0.1 and np.log(ratio["perplexity_ratio"]) == approx(divergence, rel=0.15)


def forced_logits(folder, inputs, ids):
    states = loaded(folder / "encoder_model.onnx").run(None, inputs)[0]
    feeds = {"encoder_hidden_states": states, "input_ids": np.array([ids])}
    if "attention_mask" in inputs:
        feeds["encoder_attention_mask"] = inputs["attention_mask"]
    decoder = loaded(folder / "decoder_model.onnx")
    return decoder.run(["logits"], feeds)[0][0].astype(float)


@pytest.mark.parametrize(("name", "merged"), [("t5", True), ("t5", False), ("whisper", True)])
def test_after_an_encoder_the_text_is_the_originals_own(name, merged, texts, tmp_path):
    folder = untruncated(folders.encoder_decoder(name, tmp_path / name, merged))
    (folder / "generation_config.json").unlink(missing_ok=True)
    inputs, source = [folders.text_inputs(ids) for ids in ENDED], texts
    if name == "whisper":
        sounds = np.random.default_rng(0).normal(size=(3, 1, 8, 40)).astype("f")
        inputs = [{"input_features": sound} for sound in sounds]
        source = save_requests(tmp_path / "data", inputs)
    made = [folders.greedy_ids(folder, own, [2], 24) for own in inputs]
    end = made[0][5]
    made = [ids[: ids.index(end) + 1] if end in ids else ids for ids in made]
    settings = dict.fromkeys(["forced_decoder_ids", "suppress_tokens", "begin_suppress_tokens"])
    folders.change_json(
        folder / "config.json", decoder_start_token_id=2, eos_token_id=end, **settings
    )
    other = disturbed(folder)
    result = compare(folder, other, "--new-tokens", 2, "--data", source, "--quality", "kl=99")
    xs, ys = (
        [forced_logits(model, own, [2, *ids[:-1]]) for own, ids in zip(inputs, made, strict=True)]
        for model in (folder, other)
    )
    check_figures(result, xs, ys, made)
    fails("compare", folder, other, *QUICK, "--quality", "kl=1", status=2, saying=["--data"])


def meter(original, subject, data, mode, *strengths, limit="kl=0.01"):
    words = [BINARY, PINNED, limit, original, subject, data, mode]
    words += ["strength", *strengths] if strengths else []
    command = [BUILD / "tests/meter_calls", *map(str, words)]
    lines = subprocess.check_output(command, env=environment(), text=True).splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("mode", ["steps", "prefill"])
def test_one_subject_is_measured_again_with_other_feeds(llama, texts, mode, tmp_path):
    subject = add_strength(llama / "model.onnx", tmp_path / "subject.onnx", "logits")
    lines = meter(llama, subject, texts, mode, 1, 3, 2, 3)
    x = np.concatenate([logits_of(llama / "model.onnx", ids) for ids in ENDED])
    expected = [kl(x, strength * x).mean() for strength in (1, 3, 2, 3)]
    assert [line["value"] for line in lines] == approx(expected, rel=1e-3)
    assert lines[1] == lines[3] and lines[1]["cautious"] > lines[1]["value"] == lines[1]["loss"]


@pytest.mark.parametrize("is_optional", [True, False])
@pytest.mark.parametrize("part", ["encoder_model", "decoder_model", "decoder_with_past_model"])
def test_extra_feeds_reach_only_the_part_that_declares_them(part, is_optional, texts, tmp_path):
    folder = untruncated(folders.encoder_decoder("t5", tmp_path / "t5", merged=False))
    other = shutil.copytree(folder, tmp_path / "other")
    path = other / f"{part}.onnx"
    add_strength(path, path, onnx.load(path).graph.output[0].name, is_optional)
    same, changed = meter(folder, other, texts, "prefill", 1, 2)
    assert same["value"] < 1e-7 < changed["value"]


def expose(path, name):
    """Adds the input of the last product as an output, and an empty one."""
    model = onnx.load(path)
    inner = [node for node in model.graph.node if node.op_type == "MatMul"][-1].input[0]
    nothing = onnx.numpy_helper.from_array(np.zeros((0, 3), np.float32))
    model.graph.node.append(onnx.helper.make_node("Identity", [inner], [name]))
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["empty"], value=nothing))
    model.graph.output.extend(
        onnx.helper.make_tensor_value_info(own, 1, None) for own in (name, "empty")
    )
    onnx.save(model, path)


def test_the_outputs_of_each_part_and_step_come_without_the_caches(texts, tmp_path):
    folder = untruncated(folders.encoder_decoder("t5", tmp_path / "t5", merged=False))
    other = shutil.copytree(folder, tmp_path / "other")
    for part in ("encoder_model", "decoder_model", "decoder_with_past_model"):
        expose(other / f"{part}.onnx", part)
    outputs = meter(folder, other, texts, "prefill")[0]
    names = [name for name, _, _ in outputs]
    steps = names.count("logits")
    assert steps > 1 and names.count("decoder_with_past_model") == steps - 1
    assert names.count("decoder_model") == 1 and len(names) == 3 * (steps + 1)
    session = ort.InferenceSession(other / "encoder_model.onnx")
    inner = session.run(["encoder_model"], folders.text_inputs(ENDED[0]))[0]
    assert outputs[1] == ["encoder_model", list(inner.shape), approx(inner.sum(), rel=1e-4)]
    assert all((name == "empty") == (shape == [0, 3]) for name, shape, _ in outputs)


def test_a_decoder_gives_its_outputs_in_one_prefill_or_in_steps(llama, texts, tmp_path):
    subject = shutil.copy(llama / "model.onnx", tmp_path / "subject.onnx")
    expose(subject, "inner")
    for mode, lengths in [("prefill", [21]), ("steps", [11, *[1] * 10])]:
        outputs = meter(llama, subject, texts, mode)[0]
        assert [shape[1] for name, shape, _ in outputs if name == "inner"] == lengths


def test_cautious_values_and_losses(save, tmp_path):
    original = save(small_models.mlp(depth=1), "a.onnx")
    other = disturb(original, tmp_path / "b.onnx", 0.1)
    subject = add_strength(other, tmp_path / "c.onnx", onnx.load(other).graph.output[0].name)
    rng = np.random.default_rng(0)
    requests = [{"x": rng.standard_normal((9, 64), np.float32)} for _ in range(40)]
    folder = save_requests(tmp_path / "data", requests)
    x, y = (np.array(outputs_of(model, requests)) for model in (original, other))

    def margin(values):
        return 2 * np.sqrt(2 * np.var(values, ddof=1) / len(values))

    flips = np.mean([~agrees(x, x + sign * 1.3 * (y - x)) for sign in (1, -1)], 0)
    flips = flips.reshape(40, -1).mean(1)
    line = meter(original, subject, folder, "steps", 1, limit="top1=0.99")[0]
    assert line["cautious"] == approx(1 - flips.mean() - margin(flips))
    assert line["loss"] == approx(kl(x, y).mean(), rel=1e-4)
    assert line["loss_at_limit"] == approx(line["loss"] * (0.013 / flips.mean()) ** 2)

    noise = ((x - y) ** 2).sum((1, 2)) / (x**2).sum((1, 2))
    decibels = -10 * np.log10(noise)
    line = meter(original, subject, folder, "steps", 1, limit="snr=40")[0]
    assert line["cautious"] == approx(decibels.mean() - margin(decibels))
    assert line["loss"] == approx(noise.mean()) and line["loss_at_limit"] == approx(1e-4, rel=0.05)
