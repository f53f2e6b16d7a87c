"""`optimize --quality`: the search, the limit and the report."""

import numpy as np
import onnx
import pytest

from harness import PINNED, by, data, fails, run
from models import folders, language_models
from models import quantizable as q
from models import slow_models as slow
from rewriting import optimize, outputs, stems

GAINS = [0.1, 1, 0.1, 0.1, 1, 0.1]
SHAPE = (16, q.WIDTH)
QUICK = ["--ort", PINNED, "--threads", 1, "--keep-all", "--runs", 1]


@pytest.fixture
def branches(save):
    return save(q.branches(GAINS))


@pytest.fixture
def requests(tmp_path):
    return q.write_requests(tmp_path / "requests", q.random_requests(60, SHAPE))


def snr_on_other_requests(out, path):
    others = q.random_requests(20, SHAPE, seed=1)
    return np.mean([q.snr(outputs(path, x)[0], outputs(out, x, True)[0]) for x in others])


def test_the_limit_is_spent_on_the_least_sensitive_layers(branches, requests):
    """One large branch in 7 bits leaves about 40 dB, and all the small ones together 54."""
    result = optimize(branches, "--data", requests, "--quality", "snr=48", "--kernels", "off")
    layers = [by(result["layers"], "name")[f"branch_{i}"] for i in range(len(GAINS))]
    assert [layer["form"] != "float" for layer in layers] == [gain < 1 for gain in GAINS]
    assert layers[1]["sensitivity"] == pytest.approx(100 * layers[0]["sensitivity"], rel=0.5)
    (figure,) = result["quality"]
    assert (figure["limit"], figure["requests"]) == (48, 30)
    assert figure["value"] == pytest.approx(snr_on_other_requests(result["out"], branches), abs=0.3)


def test_a_tight_limit_takes_more_exact_inputs(branches, requests):
    result = optimize(branches, "--data", requests, "--quality", "snr=43.5")
    forms = [by(result["layers"], "name")[f"branch_{i}"]["form"] for i in range(len(GAINS))]
    assert forms[0] == "int8" and "int8 with 14-bit inputs" in (forms[1], forms[4])
    assert snr_on_other_requests(result["out"], branches) > 43.5


def test_the_report_shows_the_steps(save, tmp_path):
    path = save(q.layers_with([("Relu", {})] * 2))
    flags = ["--data", q.write_requests(tmp_path / "requests", q.random_requests(8, (1, 5, 200)))]
    flags += ["--quality", "cosine=0.99", "--quality", "snr=20"]
    result = optimize(path, *flags)
    original, exact, quantized = result["steps"]
    assert [step["name"] for step in result["steps"]] == ["original", "exact", "quantized"]
    assert original["bytes"] == path.stat().st_size and original["speedup"] == 1
    assert quantized["bytes"] == result["out"].stat().st_size
    assert quantized["speedup"] == result["result"]["speedup"]
    assert exact["snr"] > 100 > quantized["snr"] == by(result["quality"], "metric")["snr"]["value"]
    text = " ".join(run("optimize", path, tmp_path / "again.onnx", *QUICK, *flags).out.split())
    for words in ("at cosine 0.9", "2 in int8", "for this CPU", "only 4 held-out requests"):
        assert words in text


def test_a_limit_that_nothing_fits_leaves_the_model(branches, requests):
    result = optimize(branches, "--data", requests, "--quality", "snr=90", "--only", "quantize")
    assert "no layer can be quantized" in result["rewrites"]["quantize"]["reason"]
    assert result["out"].read_bytes() == branches.read_bytes() and not result["layers"]


def test_a_result_that_misses_on_held_out_requests_is_not_written(save, tmp_path):
    """The first request is held out. Its one huge input, which has no weights, takes all the range
    of its row. A search that had seen it would have found no room, or smoothed it away."""
    path = save(q.one_layer(64, 32, lambda w: w * (np.arange(64) > 0)[:, None]))
    requests = q.random_requests(6, (8, 64))
    requests[0]["x"][:, 0] = 1e7
    flags = ["--data", q.write_requests(tmp_path / "requests", requests), "--only", "quantize"]
    result = optimize(path, *flags, "--quality", "snr=32")
    assert "misses the limit on the held-out" in result["rewrites"]["quantize"]["reason"]
    assert result["out"].read_bytes() == path.read_bytes()


def test_a_limit_that_is_met_narrowly_gets_a_note(save, tmp_path):
    """As above, but among 30 held-out requests. The bad one makes their mean uncertain by 3 dB."""
    path = save(q.one_layer(64, 32, lambda w: w * (np.arange(64) > 0)[:, None]))
    requests = q.random_requests(60, (8, 64))
    requests[0]["x"][:, 0] = 1e7
    flags = ["--data", q.write_requests(tmp_path / "requests", requests), "--only", "quantize"]
    loose = optimize(path, *flags, "--quality", "snr=20")
    assert loose["layers"] and not any("narrowly" in note for note in loose["notes"])
    tight = optimize(path, *flags, "--quality", f"snr={loose['quality'][0]['value'] - 1:.1f}")
    assert any("met narrowly: from 30 held-out requests" in note for note in tight["notes"])


def test_repeated_requests_count_once(branches, tmp_path):
    repeated = q.write_requests(tmp_path / "repeated", q.random_requests(6, SHAPE) * 5)
    result = optimize(branches, "--data", repeated, "--quality", "snr=20")
    assert result["quality"][0]["requests"] == 3
    equal = q.write_requests(tmp_path / "equal", q.random_requests(1, SHAPE) * 5)
    attempt = optimize(branches, "--data", equal, "--quality", "snr=20")["rewrites"]["quantize"]
    assert not attempt["kept"] and "pass more with --data" in attempt["reason"]


def test_the_search_gets_over_requests_with_empty_outputs(save, tmp_path):
    """Only the first request, which is held out, has rows."""
    path = save(q.one_layer(64, 32))
    requests = [*q.random_requests(1, (8, 64)), *q.random_requests(1, (0, 64))]
    flags = ["--data", q.write_requests(tmp_path / "requests", requests), "--quality", "snr=20"]
    assert optimize(path, *flags)["quality"][0]["requests"] == 1


def test_a_model_that_the_deadline_left_untimed_keeps_its_label(branches, requests):
    flags = ["--data", requests, "--quality", "snr=20", "--deadline", 4, "--runs", 99999999]
    result = optimize(branches, *flags)
    assert {figure["variant"] for figure in result.get("quality", [])} <= {"optimized"}


def test_quantizing_needs_a_limit_and_data(branches, requests, tmp_path):
    out = tmp_path / "out.onnx"
    command = ["optimize", branches, out, *QUICK]
    fails(*command, "--quality", "snr=20", saying=["--data", "--save-requests"], status=2)
    fails(*command, "--data", requests, "--allow", "quantize", saying=["--quality"], status=2)
    assert not out.exists()
    attempt = optimize(branches, "--data", requests)["rewrites"]["quantize"]
    assert attempt["matches"] == len(GAINS) and "--quality cosine=0.995" in attempt["reason"]


@pytest.mark.parametrize(("limit", "is_kept"), [(20, True), (80, False)])
def test_a_limit_binds_and_allows_the_rewrites_that_repair(limit, is_kept, save, tmp_path):
    model = slow.dynamic_quant_conv(False)
    requests = q.write_requests(tmp_path / "requests", q.random_requests(4, slow.IMAGE))
    flags = [
        "--data",
        requests,
        "--quality",
        f"snr={limit}",
        *["--allow", "float-conv"] * (not is_kept),
    ]
    result = optimize(save(model), *flags)
    assert result["rewrites"]["float-conv"]["kept"] == is_kept
    assert bool(stems(result["out"])["ConvInteger"]) != is_kept
    assert is_kept or "misses the limit" in result["rewrites"]["float-conv"]["reason"]


def test_a_limit_never_changes_the_interface(save):
    path = save(language_models.grouped())
    assert not optimize(path, "--quality", "kl=1")["rewrites"]["last-token-logits"]["kept"]
    result = optimize(path, "--quality", "kl=1", "--allow", "last-token-logits")
    assert [step["name"] for step in result["steps"]][-2:] == ["last-token-logits", "quantized"]


def test_a_quantized_head_can_be_shortened_later(save, tmp_path):
    quantized = optimize(save(language_models.grouped()), "--quality", "kl=50")["out"]
    result = optimize(quantized, "--allow", "last-token-logits", out=tmp_path / "short.onnx")
    assert result["rewrites"]["last-token-logits"]["kept"]


@pytest.mark.parametrize("merged", [True, False])
def test_a_folder_with_an_encoder(merged, tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5", merged)
    rng = np.random.default_rng(0)
    for name in ("texts.txt", "others.txt"):
        lines = (" ".join(f"w{i}" for i in rng.integers(3, 128, 9)) for _ in range(24))
        (tmp_path / name).write_text("\n".join(lines))
    out = tmp_path / "out"
    result = optimize(folder, "--data", tmp_path / "texts.txt", "--quality", "kl=0.5", out=out)
    rewritten = [file for file in result["files"] if "quantize" in (file["rewrites"] or [])]
    assert len(rewritten) == (2 if merged else 3)
    for file in rewritten:
        assert any(op.startswith("QuantizedLinear") for op in stems(out / file["name"]))
        ports = [onnx.load(root / file["name"]).graph for root in (folder, out)]
        assert ports[0].input == ports[1].input and ports[0].output == ports[1].output
    gate = ["--data", tmp_path / "others.txt", "--quality", "kl=0.5", "--runs", 1]
    assert data("compare", folder, out, "--ort", PINNED, *gate)["quality"]


def test_a_genai_folder_still_generates(tmp_path):
    (tmp_path / "genai").mkdir()
    folder = language_models.genai_folder(tmp_path / "genai")
    result = optimize(folder, "--quality", "kl=0.01", out=tmp_path / "out")
    assert result["rewrites"]["quantize"]["kept"]
    assert len(language_models.genai_ids(tmp_path / "out", [5, 6, 7], 4)) == 4


def test_a_first_choice_that_misses_gives_way_to_a_safer_one(save, tmp_path):
    """An input that no branch reads takes more of the range in the held-out first request."""
    model = q.branches([1] * 8)
    for weight in model.graph.initializer:
        values = onnx.numpy_helper.to_array(weight) * (np.arange(q.WIDTH) > 0)[:, None]
        weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    requests = q.random_requests(2, (400, q.WIDTH))
    requests[0]["x"][0, 0] = 10
    flags = ["--data", q.write_requests(tmp_path / "requests", requests), "--kernels", "off"]
    done = run(
        "optimize", save(model), tmp_path / "out.onnx", *QUICK, *flags, "--quality", "snr=38.5"
    )
    assert "its safer second one was tried" in " ".join(done.out.split())
    assert 1 <= stems(tmp_path / "out.onnx")["DynamicQuantizeMatMul"] <= 3
    (feeds, _) = requests
    assert (
        q.snr(*(outputs(tmp_path / name, feeds)[0] for name in ("model.onnx", "out.onnx"))) > 38.5
    )
