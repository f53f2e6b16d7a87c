"""--data: reading many real requests, and timing their mix."""

import gzip
import json
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import traces
from harness import PINNED, alarms, by, data, fails, finding, profile, run
from models import folders, language_models, small_models, text_models
from models.builder import Graph
from models.text_models import batch, text

QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 1, "--warmup", 1]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(tmp_path):
    return text_models.saved(tmp_path / "encoder", text_models.encoder())


@pytest.fixture
def texts(tmp_path):
    def write(*word_counts):
        (tmp_path / "texts.txt").write_text("".join(text(n) + "\n" for n in word_counts))
        return "texts.txt"

    return write


@pytest.fixture
def requests(tmp_path):
    def write(*feeds, folder="requests"):
        (tmp_path / folder).mkdir(parents=True)
        for number, feed in enumerate(feeds, 1):
            np.savez(tmp_path / folder / f"{number}.npz", **feed)
        return folder

    return write


def lengths(result):
    row = by(result["mix_dims"], "name")["tokens"]
    return row["min"], row["max"]


def rows(count):
    return {"x": np.ones((count, 64), np.float32)}


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda lines: lines.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda lines: lines.replace("\n", "\r").encode(),
        lambda lines: lines.encode("utf-16"),
        lambda lines: gzip.compress(lines.encode()),
    ],
)
def test_each_line_that_is_not_blank_is_a_request(encode, model, tmp_path):
    (tmp_path / "t").write_bytes(encode(f"café w9\n\n \t\n{text(9)}\n{text(4)}"))
    result = profile(model, "--data", "t")
    assert sorted(result["mix"]["timed"]) == ["t:1", "t:4", "t:5"]
    assert (result["mix"]["requests"], result["mix"]["typical"]) == (3, "t:5")
    assert lengths(result) == (4, 11)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("w5\r\n\r\ncafé\r\n".encode("latin-1"), ["t:3", "0xe9", "UTF-8"]),
        ("w5".encode("utf-32"), ["t:1", "UTF-8"]),
        (b"\n \n", ["holds no text"]),
        (b"version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
    ],
)
def test_what_is_no_text_is_refused(content, words, model, tmp_path):
    (tmp_path / "t").write_bytes(content)
    fails("profile", model, *QUICK, "--data", "t", saying=words)


def test_text_needs_a_tokenizer_and_a_model_that_takes_tokens(save, texts, tmp_path):
    command = ["profile", save(small_models.mlp()), *QUICK, "--data", texts(3)]
    fails(*command, status=2, saying=["tokenizer.json", "--save-requests"])
    text_models.tokenizer(tmp_path)
    fails(*command, status=2, saying=["takes no token ids", "--save-requests"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokenizer_config.json", {"model_max_length": 8}),
        ("config.json", {"max_position_embeddings": 10, "model_type": "xlm-roberta"}),
        ("tokenizer.json", {"max_length": 8, "strategy": "LongestFirst", "stride": 0}),
    ],
)
def test_a_long_text_is_cut_and_keeps_its_closing_token(name, content, model, texts):
    (model.parent / "tokenizer_config.json").write_text(f'{{"model_max_length": {10**30}}}')
    if name == "tokenizer.json":
        text_models.tokenizer(model.parent, truncation=content)
    else:
        (model.parent / name).write_text(json.dumps(content))
    (model.parent / "onnx").mkdir()
    result = profile(model.rename(model.parent / "onnx/model.onnx"), "--data", texts(1, 6, 30))
    assert lengths(result) == (3, 8)
    assert "1 of 3 texts is cut to 8 tokens" in " ".join(result["notes"])


def test_lines_with_one_tab_each_are_pairs_with_token_types(tmp_path):
    g = Graph()
    ids, types = (
        g.input(name, ("batch", "tokens"), onnx.TensorProto.INT64)
        for name in ("input_ids", "token_type_ids")
    )
    # The model fails unless the tokens of the second text are w7 and [SEP].
    second = g.op("ReduceSum", g.op("Mul", ids, types), keepdims=0)
    wrong = g.op("Abs", g.op("Sub", second, g.ints(7 + text_models.SEP)))
    score = g.op("Gather", g.weight(1, 4), wrong)
    model = text_models.saved(tmp_path / "m", g.model((score, onnx.TensorProto.FLOAT, [4])))
    (model.parent / "tokenizer_config.json").write_text('{"model_max_length": 8}')
    (tmp_path / "t").write_text("w5\tw7\n\nw5 w6 w8 w9\tw7 w20 w21\n")
    result = profile(model, "--data", "t")
    assert lengths(result) == (5, 8)
    assert "read as a pair of texts" in " ".join(result["notes"])


def test_a_tab_in_only_some_lines_makes_no_pairs(model, tmp_path):
    (tmp_path / "t").write_text("w5\tw7\nw5 w6 w8\n")
    assert lengths(profile(model, "--data", "t")) == (4, 5)


def test_profile_takes_a_folder_unless_it_holds_a_language_model(model, texts, tmp_path):
    assert lengths(profile(model.parent, "--data", texts(1, 6))) == (3, 8)
    folders.decoder_only(tmp_path / "lm")
    fails("profile", "lm", *QUICK, saying=["ortscope generate lm"])


def test_fixed_sizes_are_filled(model, texts, tmp_path):
    fixed = text_models.saved(tmp_path / "fixed", text_models.encoder((2, 12)))
    for words in [fixed], [model, "--dim", "batch=2", "--dim", "tokens=12"]:
        result = profile(*words, "--data", texts(1, 30))
        assert [row["shape"] for row in result["inputs"]] == [[2, 12]] * 3


def test_a_decoder_gets_an_empty_cache_and_no_more_than_its_positions(texts, tmp_path):
    model = text_models.saved(tmp_path / "decoder", small_models.decoder(context=20))
    dims = by(profile(model, "--data", texts(2, 40))["mix_dims"], "name")
    assert (dims["past"]["max"], dims["seq"]["min"], dims["seq"]["max"]) == (0, 4, 20)


def test_the_mix_keeps_the_mean_size_of_a_skewed_set(model, texts):
    counts = np.sort(np.random.RandomState(0).lognormal(2.5, 0.8, 20_000).astype(int) + 1)
    result = profile(model, "--data", texts(*counts))
    timed = [counts[int(label.split(":")[1]) - 1] for label in result["mix"]["timed"]]
    assert result["mix"]["requests"] == 20_000 and 4 <= len(timed) <= 32
    assert np.mean(timed) == pytest.approx(counts.mean(), rel=0.05)
    assert by(result["mix_dims"], "name")["tokens"]["mean"] == pytest.approx(
        np.mean(timed) + 2, 1e-3
    )
    assert profile(model, "--data", "texts.txt")["mix"]["typical"] == result["mix"]["typical"]


def test_the_mix_keeps_the_share_of_padding(model, requests):
    real = np.random.RandomState(0).geometric(0.1, 300).clip(2, 64)
    result = profile(model, "--data", requests(*(batch([n], padded_to=64) for n in real)))
    timed = [np.load(path)["attention_mask"].sum() for path in result["mix"]["timed"]]
    assert np.mean(timed) == pytest.approx(real.mean(), rel=0.05)


@pytest.mark.parametrize("callers", [1, 2])
def test_only_whole_passes_are_timed_and_profiled(callers, mlp, requests, tmp_path):
    flags = ["--data", requests(rows(1), rows(300), rows(7)), "--concurrency", callers]
    result = profile(mlp, *flags, "--save-trace", "t.json", runs=10)
    assert result["latency"]["samples"] == 12 and result["trace"]["selected_runs"] % 3 == 0
    sizes = Counter(
        event["args"]["output_type_shape"][0]["float"][0]
        for event in traces.load(tmp_path / "t.json")
        if event["cat"] == "Node"
    )
    assert sizes[1] == sizes[7] == sizes[300] > 0
    assert finding(result, "changing-shapes") is None and len(result["phases"]) == 1


def test_a_time_is_the_mean_per_request(mlp, requests):
    flags = ["--data", requests(rows(1), rows(2000), rows(2))]
    latency = profile(mlp, *flags, runs=3)["latency"]
    assert latency["median_us"] == pytest.approx(latency["mean_us"], abs=0.01)
    screen = " ".join(run("profile", mlp, *QUICK, *flags).out.split())
    assert "a request (mean of 3 requests" in screen
    assert "timed 3 of 3 requests in requests, batch 1 to 2000" in screen


def test_folders_are_read_in_natural_order(mlp, requests, tmp_path):
    folder = requests(*[rows(1)] * 11)
    (tmp_path / folder / "._1.npz").write_text("what macOS leaves behind")
    assert profile(mlp, "--data", folder + "/")["mix"]["typical"] == "requests/6.npz"
    for number in range(3):
        (inner := tmp_path / f"sets/test_data_set_{number}").mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(rows(number + 1)["x"]), inner / "input_0.pb")
    assert by(profile(mlp, "--data", "sets")["mix_dims"], "name")["batch"]["mean"] == 2
    assert "--data sets" in " ".join(profile(mlp, "--inputs", "sets")["notes"])


def test_a_parent_folder_needs_one_choice(mlp, requests, tmp_path):
    (tmp_path / "saved").mkdir()
    fails("profile", mlp, *QUICK, "--data", "saved", saying=["no .npz files", "--save-requests"])
    requests(rows(1), folder="saved/a")
    assert profile(mlp, "--data", "saved")["mix"]["timed"] == ["saved/a/1.npz"]
    requests(rows(1), folder="saved/b")
    fails("profile", mlp, *QUICK, "--data", "saved", status=2, saying=["saved/a, saved/b"])
    fails("profile", mlp, *QUICK, "--data", "saved/a/1.npz", status=2, saying=["--inputs"])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"input_ids": np.ones(4, np.int64)}, "takes int64"),
        ({"attention_mask": np.ones((1, 4), np.int64)}, 'lacks the input "input_ids"'),
        ({"ids": np.ones((1, 4), np.int64)}, 'no input "ids"'),
        ({"input_ids": np.full((1, 4), 99)}, "ONNX Runtime says"),
        ({}, "no arrays"),
    ],
)
def test_a_request_that_does_not_fit_is_named(bad, words, model, requests):
    folder = requests(batch([5]), bad, batch([6]))
    fails("profile", model, *QUICK, "--data", folder, saying=["requests/2.npz", words])


def test_inputs_fill_what_a_request_lacks(model, requests):
    np.savez("common.npz", input_ids=batch([5])["input_ids"], attention_mask=np.zeros((1, 5), int))
    folder = requests({"attention_mask": np.ones((1, 5), int)})
    inputs = by(profile(model, "--data", folder, "--inputs", "common.npz")["inputs"], "name")
    assert inputs["input_ids"]["values"] == "from common.npz"
    assert inputs["attention_mask"]["values"] == "from requests/1.npz"


def test_spare_objects_are_passed_over_and_a_second_request_is_noted(model):
    spare = {"note": None, "meta": {"a": 1}, "when": np.datetime64("2024-01-01")}
    np.savez("a.npz", **batch([5]), **spare), np.savez("b.npz", **batch([6]))
    notes = " ".join(profile(model, "--inputs", "a.npz", "--inputs", "b.npz")["notes"])
    assert all(f'"{name}" is not a required input' in notes for name in spare)
    assert "--data" in notes


def test_no_request_is_overwritten(mlp, model, requests, texts, tmp_path):
    folder = requests(*[rows(1)] * 100)
    for source, path, target in (mlp, folder, "requests/77.npz"), (model, texts(3), "texts.txt"):
        before = (tmp_path / target).read_bytes()
        flags = ["--data", path, "--format", "json", "-o", target]
        fails("profile", source, *QUICK, *flags, status=2, saying=["is an input"])
        assert (tmp_path / target).read_bytes() == before


def test_variants_run_the_same_requests(model, texts, tmp_path):
    copy = tmp_path / "without_tokenizer.onnx"
    copy.write_bytes(model.read_bytes())
    result = data("compare", model, copy, *QUICK, "--data", texts(1, 9, 4, 30, 2))
    assert lengths(result) == (3, 32) and result["variants"][1]["outputs_match"]
    assert [variant["samples"] for variant in result["variants"]] == [5, 5]


def test_tune_and_optimize_time_the_mix(texts, tmp_path):
    model = text_models.saved(tmp_path / "wide", text_models.encoder(width=256))
    flags = [*QUICK, "--data", texts(1, 9, 4, 30)]
    assert len(data("tune", model, *flags, "--time", 0.01)["mix"]["timed"]) == 4
    result = data("optimize", model, "out.onnx", *flags, "--keep-all", "--allow", "skip-padding")
    assert [variant["samples"] for variant in result["variants"]] == [4, 4]
    assert sum("from texts.txt:" in label for label in result["result"]["checked_at"]) == 3
    assert not alarms(profile(model, "--data", "texts.txt")) & {"cold-start", "changing-shapes"}


@pytest.mark.parametrize("kind", ["decoder", "t5"])
def test_a_text_of_median_length_is_the_prompt(kind, texts, tmp_path):
    folder = tmp_path / kind
    folders.decoder_only(folder) if kind == "decoder" else folders.encoder_decoder(kind, folder)
    command = ["generate", folder, *QUICK, "--new-tokens", 3]
    result = data(*command, "--data", texts(9, 2, 5))
    expected = data(*command, "--prompt", text(5))["generation"][0]
    assert result["mix"]["timed"] == ["texts.txt:3"]
    for field in "prompt_tokens", "tokens":
        assert result["generation"][0][field] == expected[field]
    flagged = data(*command, "--data", "texts.txt", "--prompt-tokens", 4)
    assert flagged["generation"][0]["prompt_tokens"] == 4 and "mix" not in flagged


def test_a_genai_folder_takes_texts(tmp_path):
    (tmp_path / "genai").mkdir(), (tmp_path / "t").write_text("ab\nabcdefg\nabcd\n")
    command = ["generate", language_models.genai_folder(tmp_path / "genai"), *QUICK]
    assert data(*command, "--new-tokens", 2, "--data", "t")["generation"][0]["prompt_tokens"] == 4


def test_an_audio_encoder_gets_the_typical_request(requests, tmp_path):
    features = np.random.RandomState(0).randn(1, 8, 40).astype(np.float32)
    folder = folders.encoder_decoder("whisper", tmp_path / "whisper")
    command = ["generate", folder, *QUICK, "--new-tokens", 4]
    result = data(*command, "--data", requests({"input_features": features}))
    expected = data(*command, "--inputs", "requests/1.npz")
    assert result["generation"][0]["tokens"] == expected["generation"][0]["tokens"]
    assert "random" not in " ".join(result["notes"])


@pytest.mark.parametrize("operand", ["decoder", "decoder/model.onnx"])
def test_optimize_times_a_decoder_on_the_typical_text(operand, texts, tmp_path):
    folders.decoder_only(tmp_path / "decoder")
    flags = [*QUICK, "--keep-all", "--only", "decoder-attention", "--data", texts(9, 2, 5)]
    screen = " ".join(run("optimize", operand, "out" + operand[13:], *flags).out.split())
    assert "generating from texts.txt:3" in screen
    assert "prompt of 6 " in screen or "prefill of 6 " in screen
