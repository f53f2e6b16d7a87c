"""The metrics of --quality on models that are simply run, and the gate of `compare`."""

import numpy as np
import pytest
from onnx import TensorProto as T
from pytest import approx

from harness import fails, profile, run
from models import small_models
from models.builder import Graph
from qualities import (
    QUICK,
    agrees,
    compare,
    cosine,
    disturb,
    figures,
    kl,
    outputs_of,
    save_requests,
    snr,
)

ALL = ["--quality", "cosine=0.1,top1=0.01", "--quality", "snr=0.1,kl=99"]


def encoder(width=300, noise_at_padding=0):
    g = Graph()
    ids = g.input("input_ids", ["batch", "tokens"], T.INT64)
    mask = g.op("Cast", g.input("attention_mask", ["batch", "tokens"], T.INT64), to=T.FLOAT)
    states = g.op("MatMul", g.op("Gather", g.weight(50, 8, fan_in=1), ids), g.weight(8, width))
    padding = g.op("Unsqueeze", g.op("Equal", mask, g.floats(0)), g.ints([2]))
    noise = g.op("Where", padding, g.floats(noise_at_padding), g.floats(0))
    return g.model(g.op("Add", states, noise, out="states"))


def padded_requests(count=7):
    rng = np.random.default_rng(0)
    return [
        {
            "input_ids": rng.integers(0, 50, (3, length)),
            "attention_mask": 1 * (np.arange(length) < np.array([[length], [2], [4]])),
        }
        for length in range(5, 5 + count)
    ]


def head(finish, width=6, inputs=("batch", 16)):
    """A product, and whichever outputs `finish` makes of it."""
    g = Graph()
    return g.model(*finish(g, g.op("MatMul", g.input("x", inputs), g.weight(inputs[-1], width))))


def rows(*shape, count=6):
    rng = np.random.default_rng(0)
    return [{"x": rng.standard_normal(shape, np.float32)} for _ in range(count)]


@pytest.fixture
def pair(save, tmp_path):
    def make(model, requests, other=None):
        """The arguments that compare a model with a disturbed one."""
        a = save(model, "a.onnx")
        b = disturb(save(other or model, "b.onnx"), tmp_path / "b.onnx", 0.2)
        return [a, b, "--data", save_requests(tmp_path / "data", requests)]

    return make


def test_each_metric_leaves_the_padding_out(pair):
    requests = padded_requests()
    args = pair(encoder(), requests, encoder(noise_at_padding=np.nan))
    found = figures(compare(*args, *ALL))
    expected = {"cosine": [], "snr": [], "top1": [], "kl": []}
    for request, x, y in zip(requests, *(outputs_of(m, requests) for m in args[:2]), strict=True):
        real = request["attention_mask"] == 1
        pooled = [cosine(x[r, real[r]].mean(0), y[r, real[r]].mean(0)) for r in range(3)]
        expected["cosine"].append([np.mean(pooled)])
        expected["snr"].append([snr(x[real], y[real])])
        expected["top1"].append(agrees(x[real], y[real]))
        expected["kl"].append(kl(x[real], y[real]))
    for metric, values in expected.items():
        means = [np.mean(own) for own in values]
        worst = int(np.argmax(means) if metric == "kl" else np.argmin(means))
        row = found[metric]
        assert row["value"] == approx(np.concatenate(values).mean(), rel=1e-5)
        assert row["worst"] == approx(means[worst], rel=1e-5)
        assert row["worst_request"].endswith(f"{worst:03}.npz")
        assert (row["output"], row["requests"], row["variant"]) == ("states", 7, "b.onnx")
    assert found["top1"]["value"] < 1 and found["kl"]["limit"] == 99


def test_outputs_that_differ_only_in_their_padding_match(save, tmp_path):
    np.savez(tmp_path / "in.npz", **padded_requests()[0])
    models = save(encoder(), "a.onnx"), save(encoder(noise_at_padding=9), "b.onnx")
    result = compare(*models, "--inputs", tmp_path / "in.npz")
    assert result["variants"][1]["outputs_match"] and "quality" not in result


def test_an_embedding_as_long_as_the_text_is_not_taken_for_tokens(pair):
    g = Graph()
    mask = g.op("Cast", g.input("attention_mask", ["batch", 6], T.INT64), to=T.FLOAT)
    requests = [{"attention_mask": np.array([[1, 1, 1, 0, 0, 0]])}]
    args = pair(g.model(g.op("MatMul", mask, g.weight(6, 6))), requests)
    x, y = (outputs_of(model, requests)[0] for model in args[:2])
    assert figures(compare(*args, "--quality", "cosine=0.1"))["cosine"]["value"] == approx(
        cosine(x, y)
    )


def test_probabilities_are_not_softmaxed_again_and_scores_come_before_other_outputs(pair):
    def finish(g, x):
        return g.op("Softmax", x, out="probabilities"), g.op("Neg", x, out="features")

    requests = rows(20, 16)
    args = pair(head(finish), requests)
    result = compare(*args, *ALL)
    x, y = (np.log(outputs_of(model, requests)) for model in args[:2])
    found = figures(result, "probabilities")
    assert found["kl"]["value"] == approx(kl(x, y).mean(), rel=1e-4)
    assert found["top1"]["value"] == approx(agrees(x, y).mean())
    assert set(figures(result, "features")) == {"cosine", "snr"}


def test_the_classes_of_an_image_are_its_second_axis(pair):
    requests = rows(2, 5, 3, 16)
    args = pair(head(lambda g, x: [x], inputs=(2, 5, 3, 16)), requests)
    found = figures(compare(*args, *ALL))
    x, y = (np.moveaxis(np.concatenate(outputs_of(m, requests)), 1, -1) for m in args[:2])
    assert found["top1"]["value"] == approx(agrees(x, y).mean())
    assert found["kl"]["value"] == approx(kl(x, y).mean(), rel=1e-5)
    assert found["cosine"]["value"] == approx(np.mean([*map(cosine, x, y)]))


def test_integers_agree_when_they_are_equal(pair):
    requests = rows(30, 16)
    args = pair(head(lambda g, x: [(g.op("ArgMax", x, axis=1, keepdims=0), T.INT64)]), requests)
    share = np.mean(np.equal(*(outputs_of(model, requests) for model in args[:2])))
    assert figures(compare(*args, "--quality", "top1=0.1"))["top1"]["value"] == approx(share)
    assert share < 1
    for limit in ("kl=1", "snr=1"):
        fails("compare", *args, *QUICK, "--quality", limit, status=2, saying=["top1=0.98"])


def test_token_ids_have_no_cosine_but_pixels_do(pair):
    def integers(kind):
        return head(lambda g, x: [(g.op("Cast", g.op("Mul", x, g.floats(20)), to=kind), kind)])

    args = pair(integers(T.INT8), rows(4, 16))
    assert figures(compare(*args, "--quality", "cosine=0.1"))["cosine"]["value"] < 1
    args[0].write_bytes(integers(T.INT32).SerializeToString())
    fails("compare", *args, *QUICK, "--quality", "cosine=0.1", status=2, saying=["top1=0.98"])


def test_only_caches_are_left_out(pair):
    names = ["representations", "present.0.key", "new_cache"]
    model = head(lambda g, x: [g.op("Neg", x, out=name) for name in names], inputs=(1, 4, 16))
    result = compare(*pair(model, rows(1, 4, 16)), "--quality", "snr=1")
    assert [row["output"] for row in result["quality"]] == ["representations"]


def test_silent_requests_do_not_raise_the_snr(pair):
    loud = rows(4, 16, count=3)
    args = pair(head(lambda g, x: [x]), [{"x": np.zeros((4, 16), np.float32)}] * 3 + loud)
    found = figures(compare(*args, "--quality", "snr=60", status=1))["snr"]
    values = [*map(snr, *(outputs_of(model, loud) for model in args[:2]))]
    assert (found["value"], found["worst"]) == approx((np.mean(values), min(values)))


def test_masked_logits_and_half_precision(pair):
    def finish(kind):
        bias = np.where(np.arange(200) % 3, 0, -np.inf)
        return lambda g, x: [(g.op("Cast", g.op("Add", x, g.floats(bias)), to=kind), kind)]

    requests = rows(4, 16)
    args = pair(head(finish(T.FLOAT), 200), requests, head(finish(T.FLOAT16), 200))
    found = figures(compare(*args, *ALL))
    x, y = (np.array(outputs_of(m, requests))[..., np.arange(200) % 3 > 0] for m in args[:2])
    assert found["kl"]["value"] == approx(kl(x, y).mean(), rel=1e-4)
    assert found["snr"]["value"] == approx(np.mean([*map(snr, x, y)]))


@pytest.mark.parametrize("metric", ["cosine", "top1", "kl"])
def test_a_limit_that_measures_nothing_is_refused(pair, metric):
    args = pair(head(lambda g, x: [g.op("Squeeze", x, g.ints([1]))], width=1), rows(4, 16))
    fails("compare", *args, *QUICK, "--quality", f"{metric}=0.9", status=2, saying=[metric, "snr="])


@pytest.mark.parametrize(
    ("finish", "words"),
    [
        (lambda g, x: [g.op("Sqrt", x, out="y"), g.op("Abs", x, out="z")], "NaN"),
        (lambda g, x: [g.op("Neg", x, out="y")], '"z" is missing'),
        (lambda g, x: [g.op("Transpose", x, out="y"), g.op("Abs", x, out="z")], "[6,4]"),
    ],
)
def test_outputs_that_cannot_be_compared_miss_every_limit(pair, finish, words):
    original = head(lambda g, x: [g.op("Neg", x, out="y"), g.op("Abs", x, out="z")])
    result = compare(*pair(original, rows(4, 16), head(finish)), *ALL, status=1)
    assert words in result["gate"]["quality_misses"][0] and "quality" not in result


def test_a_request_outside_the_timed_ones_still_counts(pair):
    requests = rows(4, 16, count=150)
    requests[77]["x"] *= 1e6
    to_half = head(lambda g, x: [(g.op("Cast", x, to=T.FLOAT16), T.FLOAT16)])
    result = compare(*pair(head(lambda g, x: [x]), requests, to_half), *ALL, status=1)
    assert "077.npz" in result["gate"]["quality_misses"][0]


def test_a_random_model_is_not_blamed_on_the_other(pair):
    def finish(g, x):
        return [g.op("Add", x, g.op("RandomNormalLike", x, scale=0.01))]

    args = pair(head(finish), rows(4, 16))
    fails("compare", *args, *QUICK, "--quality", "snr=60", saying=["a.onnx", "from run to run"])
    result = compare(*args, "--quality", "snr=30", status=1)
    assert "from run to run" in result["gate"]["quality_misses"][0]


def test_the_gate_in_each_format(pair):
    args = pair(head(lambda g, x: [g.op("Neg", x, out="<b>y</b>")]), rows(4, 16))
    result = compare(*args, args[0], "--quality", "cosine=0.9999", "--fail-above", 1e6, status=1)
    assert result["gate"]["failed"] == ["b.onnx"] and result["gate"]["limit"] == 1e4
    same = [row for row in result["quality"] if row["variant"] == "a.onnx (2)"]
    assert [(row["value"], row["limit"]) for row in same] == [(1, 0.9999), (160, None)]
    value = f"{result['quality'][0]['value']:.4f}"
    for form in ("text", "markdown", "html"):
        flags = [*QUICK, "--quality", "cosine=0.9999", "--format", form]
        shown = " ".join(run("compare", *args, *flags, status=1).out.split())
        assert f"is {value}, below the limit of 0.9999" in shown and "MISSED" in shown
        assert form == "text" or "<b>y" not in shown


def test_variants_of_one_model_are_gated(mlp, tmp_path):
    requests = save_requests(tmp_path / "data", rows(2, 64))
    result = compare(mlp, "--vary", "opt-level=none,all", "--data", requests, "--quality", "snr=90")
    assert result["gate"] == {"limit": None, "failed": [], "quality_misses": []}
    assert figures(result)["snr"]["variant"] == "opt-level=all"


def test_without_a_limit_a_sample_is_shown_and_nothing_is_gated(pair):
    result = compare(*pair(small_models.mlp(), rows(2, 64, count=50)))
    assert {metric: row["requests"] for metric, row in figures(result).items()} == {
        "cosine": 32,
        "snr": 32,
    }
    assert "gate" not in result and any("32 of the 50" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("psnr=30", "cosine, top1, snr or kl"),
        ("cosine", "cosine=0.995"),
        ("cosine=99.5", "up to 1"),
        ("top1=98%", "top1=0.98"),
        ("kl=0", "above 0"),
        ("snr=nan", "decibels"),
        ("snr=30,", "with its limit"),
        ("snr=30,snr=40", "only one limit"),
    ],
)
def test_impossible_limits(mlp, limit, words):
    fails("compare", mlp, mlp, "--quality", limit, status=2, saying=["--quality", words])


def test_quality_needs_data_and_models(mlp, tmp_path):
    limit = [*QUICK, "--quality", "snr=30"]
    ways = ["--data", "tokenizer.json", "--save-requests", ".npz", "data="]
    fails("compare", mlp, mlp, *limit, status=2, saying=ways)
    profile(mlp, "--save-trace", tmp_path / "trace.json")
    fails("compare", mlp, tmp_path / "trace.json", *limit, status=2, saying=["holds no outputs"])
