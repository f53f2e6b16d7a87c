"""padding-waste and quantization-available, on models whose time is nearly all in their layers."""

import json
import shlex
import subprocess

import numpy as np
import pytest

from harness import BINARY, PINNED, data, environment, finding, profile, run
from models import small_models, text_models
from models.text_models import batch
from remedies import assert_follows, remedy


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return text_models.saved(tmp_path, text_models.encoder(width=768, layers=4))


def padding_waste(model, feeds):
    np.savez("batch.npz", **feeds)
    return finding(profile(model, "--inputs", "batch.npz", runs=5), "padding-waste")


def test_padding_is_counted_and_skip_padding_cures_it(model, tmp_path):
    feeds = batch([40, 8, 8, 8])
    found = padding_waste(model, feeds)
    assert "60.0% of the tokens are padding (96 of 160" in found["message"]
    assert 0.15 <= found["share"] <= 0.6 and "Sort the texts" in found["fix"]
    assert_follows(found, "skip-padding", tmp_path)
    assert padding_waste(tmp_path / "optimized.onnx", feeds) is None


def test_little_padding_is_no_finding(model):
    assert padding_waste(model, batch([40, 36, 34, 30])) is None
    assert padding_waste(model, batch([4], padded_to=8)) is None


def test_texts_that_are_padded_to_a_fixed_length(model, tmp_path):
    (tmp_path / "t").write_text(f"{text_models.text(6)}\n{text_models.text(22)}\n")
    found = finding(profile(model, "--data", "t", "--dim", "tokens=64", runs=6), "padding-waste")
    assert "75.0% of the tokens" in found["message"] and "longest" in found["fix"]
    assert "--data t" in found["fix"]
    assert finding(profile(model, "--data", "t"), "padding-waste") is None


@pytest.mark.parametrize(
    ("classes", "limit"), [(None, "cosine=0.995"), (3, "top1=0.98"), (1, "snr=30")]
)
def test_float_layers_can_be_quantized(classes, limit, model, tmp_path):
    text_models.saved(tmp_path, text_models.encoder(width=768, layers=4, classes=classes))
    (tmp_path / "t").write_text(text_models.text(60))
    np.savez("batch.npz", **batch([60]))
    for flags, path in (["--inputs", "batch.npz"], "PATH"), (["--data", "t"], "t"):
        found = profile(model, *flags, runs=5)["findings"][-1]
        assert (found["rule"], found["severity"]) == ("quantization-available", "info")
        assert found["remedy"] == remedy("rewrite", "quantize", True)
        words = shlex.split(found["fix"].splitlines()[-1])
        assert words[words.index("--quality") + 1] == limit
        assert words[words.index("--data") + 1] == path and words.count("--data") == 1
    screen = run("profile", model, "--ort", PINNED, "--threads", 1, "--runs", 5, "--data", "t").out
    assert "[info] quantization-available" in screen


def test_the_offer_fails_no_gate(model):
    np.savez("batch.npz", **batch([60]))
    flags = f"--ort {PINNED} --threads 1 --runs 5 --inputs batch.npz --fail-on info --format json"
    command = [BINARY, "profile", model, *flags.split()]
    done = subprocess.run(command, env=environment(), capture_output=True)
    *faults, offer = json.loads(done.stdout)["findings"]
    assert offer["rule"] == "quantization-available" and done.returncode == bool(faults)


def test_a_language_model_needs_no_data(save):
    model = save(small_models.decoder(layers=1, vocabulary=8000, context=64, width=768))
    flags = ["--ort", PINNED, "--threads", 1, "--runs", 1, "--prompt-tokens", 4, "--new-tokens", 8]
    fix = finding(data("generate", model, *flags), "quantization-available")["fix"]
    assert "--quality kl=0.005" in fix and "--data" not in fix


def test_small_weights_are_not_worth_quantizing(mlp):
    assert finding(profile(mlp, "--dim", "batch=512"), "quantization-available") is None
