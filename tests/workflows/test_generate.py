"""Measuring generation."""

import json
import sys

import numpy as np
import onnxruntime as ort
import onnxruntime_genai as og
import pytest

from harness import PINNED, SWIFTSHADER, WEBGPU, by, data, fails, finding, report, run
from models import language_models as lm
from models import small_models

PROMPT = [5, 17, 3, 42, 9]
IDS = ["--prompt-ids", ",".join(map(str, PROMPT))]


def generate(model, *args, ort=PINNED, new=12, **options):
    flags = ["--ort", ort, "--runs", 1, "--threads", 1, "--new-tokens", new]
    return data("generate", model, *flags, *args, **options)


def refuses(model, *args, **options):
    fails("generate", model, "--ort", PINNED, *args, **options)


@pytest.fixture
def folder(tmp_path):
    return lm.genai_folder(tmp_path)


@pytest.mark.parametrize(
    ("make", "release"),
    [
        (lambda: small_models.decoder(layers=1), "1.13.1"),
        (lambda: small_models.decoder(layers=1), PINNED),
        (lm.gpt2, "1.17.3"),
        (lm.gpt2, PINNED),
        (lm.grouped, "1.24.3"),
        (lm.grouped, PINNED),
    ],
)
def test_tokens_equal_an_independent_loop(make, release, save):
    result = generate(save(make()), *IDS, "--batch", "1,3", ort=release, new=30)
    expected = lm.greedy_ids(make(), PROMPT, 30)
    assert [row["tokens"] for row in result["generation"]] == [expected] * 2 and len(
        set(expected)
    ) > 3
    assert result["model"]["shared_cache"] == (make is lm.grouped)
    assert {p["phase"]: p["runs"] for p in result["phases"]} == {"prefill": 3, "decode": 12}


def test_the_table_and_its_metrics(save):
    model = save(small_models.decoder())
    result = generate(model, "--prompt-tokens", "4,16", "--batch", "1,2", "--runs", 3, new="1,40")
    rows = result["generation"]
    assert [(r["batch"], r["prompt_tokens"], r["new_tokens"]) for r in rows] == [
        (b, p, n) for b in (1, 2) for p in (4, 16) for n in (1, 40)
    ]
    for row in rows:
        assert len(row["tokens"]) == row["new_tokens"] and row["generations"] == 3
        assert row["prefill_tok_s"] == pytest.approx(
            1e6 * row["batch"] * row["prompt_tokens"] / row["ttft_us"], rel=1e-3
        )
        assert (row["decode_tok_s"] is None) == (row["new_tokens"] == 1)
    assert (
        0
        < rows[-1]["sampling_us"]
        < rows[-1]["loop_us"]
        < rows[-1]["token_median_us"]
        <= rows[-1]["token_p99_us"]
    )
    assert [t["context"] for t in result["token_times"]] == list(range(17, 56))
    assert result["model"]["bytes"] == model.stat().st_size
    estimates = [r["estimated_run_us"] for r in result["phase_modules"] if r["phase"] == "decode"]
    assert sum(estimates) == pytest.approx(rows[-1]["token_median_us"], rel=1e-2)
    assert (
        run("generate", model, "--ort", PINNED, "--runs", 1, "--format", "csv").out.count("\n") == 2
    )


def test_each_phase_has_its_findings_and_growth_is_shown(save):
    result = generate(
        save(small_models.decoder(vocabulary=4000, width=128)), "--prompt-tokens", 64, new=900
    )
    assert finding(result, "unused-logits")["phase"] == "prefill"
    copies = finding(result, "kv-cache-copies")
    # Four caches of 128 floats a token, at contexts of 65 to 70 and 958 to 963.
    assert copies["phase"] == "decode" and "copies 1.05 MB" in copies["message"]
    growing = by(result["growth"], "op")
    assert "Concat" in growing and "Reshape" not in growing
    assert (growing["Concat"]["early_context"], growing["Concat"]["late_context"]) == (67, 961)


@pytest.mark.parametrize("release", ["1.19.2", PINNED])
@pytest.mark.parametrize(("first", "last"), [(1000, 1016), (1, 4), (2, 2)])
def test_a_window_holds_exactly_its_steps(first, last, release, save, tmp_path):
    flags = ["--window", f"{first}-{last}", "--save-trace", tmp_path / "t.json"]
    result = generate(save(small_models.decoder()), *IDS, *flags, ort=release, new=last)
    assert result["trace"]["runs"] == result["trace"]["selected_runs"] == last - first + 1
    blocks = [block for block in result["attention"] if block["phase"] == "decode"]
    assert len(PROMPT) + first - 1 <= blocks[0]["keys"] <= len(PROMPT) + last - 1
    assert report(tmp_path / "t.json")["trace"]["runs"] >= last - first + 1


def test_the_layout_comes_from_a_config_or_a_flag(save, tmp_path):
    model = save(lm.gpt2("heads", "size"))
    expected = lm.greedy_ids(lm.gpt2(), PROMPT, 12)
    refuses(model, saying=["layout", "--dim"])
    assert generate(model, *IDS, "--dim", "heads=4,size=16")["generation"][0]["tokens"] == expected
    config = {"nested": {"n_head": 9}, "n_head": 4, "n_embd": 64}
    (tmp_path / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-16")
    assert generate(tmp_path, *IDS)["generation"][0]["tokens"] == expected


def test_what_cannot_be_generated_with(mlp, save, tmp_path):
    refuses(mlp, saying=["not a decoder", "ortscope profile"])
    refuses(tmp_path, saying=["genai_config.json"])
    model = save(lm.gpt2())
    assert generate(model, "--prompt-tokens", 60, new=5)["model"]["context_length"] == 64
    refuses(
        model,
        "--prompt-tokens",
        60,
        "--new-tokens",
        6,
        saying=["context length of 64", "--prompt-tokens"],
    )
    refuses(model, "--prompt-tokens", "70,8", saying=["a prompt of 70"])
    refuses(model, "--prompt-ids", "1,256", saying=["vocabulary of 256"])
    refuses(model, "--prompt", "hi", saying=["--prompt-ids"], status=2)
    refuses(model, "--beams", 2, saying=["greedily"], status=2)
    refuses(model, "--window", "5-9", "--new-tokens", 8, saying=["--new-tokens"], status=2)


def test_a_genai_folder(folder):
    result = generate(folder, *IDS, "--batch", "1,2", new=40, env={"VIRTUAL_ENV": sys.prefix})
    assert [row["tokens"] for row in result["generation"]] == [lm.genai_ids(folder, PROMPT, 40)] * 2
    assert result["runtime"]["genai_version"] == og.__version__ and result["trace"]["threads"] == 1
    assert result["generation"][0]["ttft_us"] > result["generation"][0]["sampling_us"] > 0
    assert {p["phase"]: p["runs"] for p in result["phases"]} == {"prefill": 3, "decode": 12}
    assert generate(folder, *IDS, "--window", "100-116", new=116)["trace"]["runs"] == 17


def test_a_folder_that_asks_for_several_sequences(folder):
    config = json.loads((folder / "genai_config.json").read_text())
    expected = lm.genai_ids(folder, PROMPT, 12)
    config.setdefault("search", {})["num_return_sequences"] = 2
    (folder / "genai_config.json").write_text(json.dumps(config))
    assert generate(folder, *IDS)["generation"][0]["tokens"] == expected


def test_a_genai_prompt_and_a_fetched_release(folder):
    row = generate(folder, "--prompt", "Hello", "--genai", og.__version__)["generation"][0]
    assert (row["prompt_tokens"], row["tokens"]) == (5, lm.genai_ids(folder, list(b"Hello"), 12))


def test_what_genai_cannot_do(folder):
    refuses(folder, "--ort", "1.24.3", saying=["needs ONNX Runtime 1.31", "--genai"])
    refuses(folder, "--prompt-tokens", 199, saying=["context length of 200"])
    refuses(folder, "--genai", folder / "model.onnx", saying=["cannot be loaded"])
    config = (folder / "genai_config.json").read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        (folder / "genai_config.json").write_text(config, encoding=encoding)
        refuses(folder, saying=["genai_config.json", "UTF-8 with no byte-order mark"])
    (folder / "genai_config.json").write_text(f"// tuned\n{config}")
    refuses(folder, saying=["genai_config.json", "no comment"])
    (folder / "genai_config.json").write_text('{"model": {')
    refuses(folder, saying=["genai_config.json", "JSON"])


@pytest.mark.parametrize("refeeds", [False, True])
def test_a_search_node(refeeds, save):
    model = lm.beam_search(refeeds)
    result = generate(save(model), *IDS, "--beams", 3, "--warmup", 1, new=20)
    settings = {"most": 21, "least": 21, "beams": 3, "kept": 1}
    feeds = {name: np.array([value], "i4") for name, value in settings.items()}
    feeds |= dict.fromkeys(["length_penalty", "repetition_penalty"], np.ones(1, "f"))
    sequences = ort.InferenceSession(model.SerializeToString()).run(
        None, feeds | {"input_ids": np.array([PROMPT], "i4")}
    )
    assert result["generation"][0]["tokens"] == sequences[0][0, 0, 1:].tolist()
    steps, search = result["search_steps"], result["search"]
    assert [s["tokens_fed"] for s in steps[1:]] == (list(range(2, 21)) if refeeds else [1] * 19)
    assert (
        search["steps"] == 19
        and search["encoder_us"] == steps[0]["dur_us"]
        and search["own_us"] > 0
    )
    assert bool(finding(result, "beam-search-refeed")) == refeeds


@pytest.mark.skipif(not SWIFTSHADER, reason="Chromium's SwiftShader is not installed")
@pytest.mark.parametrize(
    "make", [lambda: small_models.decoder(layers=1), lm.grouped], ids=["concat", "grouped"]
)
def test_webgpu(make, save):
    result = generate(save(make()), *IDS, *WEBGPU, new=26)
    assert result["generation"][0]["tokens"] == lm.greedy_ids(make(), PROMPT, 26)
    assert "WebGpuExecutionProvider" in result["trace"]["providers"]
    assert not finding(result, "shader-recompile")
