"""`optimize --ep cuda` brings attention to a fast kernel, and the rules say how."""

import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest

import fixes
import harness
import provider
from decoding import generation, real_logits
from harness import by, finding
from models import language_models
from models.attention_nodes import Attentions, Case
from models.spelled_encoders import encoder_feeds, encoder_layer
from rewriting import assert_close, outputs, session

EXPORTS = Path(__file__).parent.parent / "models/exports"
LLAMA, HALF_LLAMA = EXPORTS / "optimum_llama_64.onnx", EXPORTS / "optimum_llama_64_float16.onnx"
QUICK = ["--runs", 1, "--warmup", 1, "--threads", 1]
ZEROS, TRUTHS = {"STAND_IN_READS": 0}, {"STAND_IN_READS": 1}
FAST_PREFILLS = {"Flash", "cuDNN"}


def optimize(model, out, *flags):
    """Over the stand-in all outputs agree, and a race means nothing."""
    result = provider.data("optimize", model, out, "--keep-all", *QUICK, *flags, env=ZEROS)
    return by(result["rewrites"], "name")


def generate(model, **settings):
    flags = ["--prompt-tokens", 8, "--new-tokens", 4, "--runs", 1, "--threads", 1]
    return provider.data("generate", model, *flags, env=TRUTHS | settings)


def kernels(result, phase):
    """Of every block. One that is spelled out, or on the CPU, has None among them."""
    blocks = [block for block in result["attention"] if block["phase"] == phase]
    return {block[key] for block in blocks for key in ("observed", "expected")}


@pytest.fixture(scope="module", params=[LLAMA, HALF_LLAMA], ids=lambda path: path.stem)
def llama(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("llama") / "fast.onnx"
    rewrites = optimize(request.param, out, *["--quality", "kl=0.01"] * (request.param == LLAMA))
    assert rewrites["decoder-attention"]["kept"], rewrites["decoder-attention"]["reason"]
    return request.param, out


def test_an_optimized_llama_decodes_with_xqa(llama, tmp_path):
    result = generate(llama[1], STAND_IN_LOG=tmp_path / "log")
    assert {(b["op"], b["provider"]) for b in result["attention"]} == {
        ("GroupQueryAttention", "CUDAExecutionProvider")
    }
    assert result["model"]["shared_cache"] and not finding(result, "cpu-fallback")
    assert kernels(result, "decode") == {"XQA"} and kernels(result, "prefill") <= FAST_PREFILLS
    assert not finding(result, "slow-attention-kernel")
    if not provider.HAS_GPU:
        # Our guard is no branch that the user could export by itself.
        launches = finding(result, "underused-gpu")
        assert not launches or launches["remedy"]["name"] == "export-fused-attention"
        launched = " ".join(provider.launched(tmp_path / "log"))
        assert (
            "kernel_mha" in launched and "flash_fwd" in launched and "softmax_warp" not in launched
        )


ON_THE_GPU = """
import pickle, sys, onnxruntime as ort
from decoding import generation
ort.preload_dlls()
model = ort.InferenceSession(sys.argv[1], providers=["CUDAExecutionProvider"])
model.disable_fallback()
calls = pickle.load(open(sys.argv[2], "rb"))
results = [model.run(None, c) if isinstance(c, dict) else generation(model, *c) for c in calls]
pickle.dump(results, open(sys.argv[2], "wb"))
"""


def run_on_cuda(model, calls, tmp_path):
    """Each call is the feeds of a run, or the arguments of a generation."""
    file = tmp_path / "calls.pickle"
    file.write_bytes(pickle.dumps(calls))
    provider.python(ON_THE_GPU, model, file, cwd=harness.ROOT / "tests")
    return pickle.loads(file.read_bytes())


@provider.on_gpu
def test_its_logits_match_padded_or_not(llama, tmp_path):
    runs = [((0,), (40, 3, 1, 1)), ((0, 0), (6, 1, 3, 1)), ((2, 0, 5), (13, 1, 1))]
    calls = [(*run, shares_cache) for run in runs for shares_cache in (False, True)]
    for (*run, _), got in zip(calls, run_on_cuda(llama[1], calls, tmp_path), strict=True):
        expected = generation(session(llama[0]), *run)
        assert_close(real_logits(got, *run), real_logits(expected, *run), 0.03)


def test_float32_is_not_sent_to_the_cpu_and_the_fix_says_so(tmp_path):
    rewrite = optimize(LLAMA, tmp_path / "fast.onnx")["decoder-attention"]
    assert not rewrite["kept"] and "--quality" in rewrite["reason"]
    for rule in ("kv-cache-copies", "unfused-attention"):
        found = finding(generate(LLAMA), rule)
        assert found["remedy"] == {"kind": "rewrite", "name": "decoder-attention", "applies": True}
        assert "--quality" in shlex.split(found["fix"].splitlines()[-1])


@pytest.mark.parametrize("in_genai", [False, True])
def test_group_query_attention_in_float32_is_cured_by_the_conversion(in_genai, save, tmp_path):
    model, out = save(language_models.grouped()), tmp_path / "fast.onnx"
    if in_genai:
        (tmp_path / "genai").mkdir()
        model, out = language_models.genai_folder(tmp_path / "genai"), tmp_path / "fast"
    before = generate(model, **ZEROS)
    assert finding(before, "cpu-fallback")["remedy"]["name"] == "fp32-to-fp16"
    assert optimize(model, out, "--quality", "kl=0.01")["fp32-to-fp16"]["kept"]
    after = generate(out, **ZEROS)
    assert kernels(after, "decode") in ({"Flash"}, {"cuDNN"})
    assert not finding(after, "slow-attention-kernel")


@provider.on_stand_in
def test_a_failed_guard_is_explained(llama):
    assert "guard" in finding(generate(llama[1], **ZEROS), "unfused-attention")["fix"]


def test_masked_cross_attention_reaches_a_fused_kernel_at_any_number_of_keys(save, tmp_path):
    model, out = save(encoder_layer(["batch", 1, 1, "frames"])), tmp_path / "fast.onnx"
    sizes = ["--dim", "tokens=256", "--dim", "frames=77"]
    found = finding(provider.profile(model, *sizes), "unfused-attention")
    assert found["remedy"] == {"kind": "rewrite", "name": "stock-attention", "applies": True}
    assert optimize(model, out, *sizes)["stock-attention"]["kept"]
    assert kernels(provider.profile(out, *sizes), None) == {"memory-efficient"}
    if provider.HAS_GPU:
        calls = [encoder_feeds(model, 2, *sizes) for sizes in [(256, 77), (9, 16), (1, 300)]]
        for feeds in calls:
            feeds["mask"][0, ..., 5:] = feeds["mask"][1] = np.finfo(np.float32).min
        for feeds, got in zip(calls, run_on_cuda(out, calls, tmp_path), strict=True):
            assert_close(got, outputs(model, feeds), 0.01)


@provider.on_stand_in
@pytest.mark.parametrize(
    ("case", "sm", "obstacle", "remedy"),
    [
        (Case("multi_head", queries=77, mask="bias"), 80, "multiple of 8", "pad-inputs"),
        (Case("multi_head", mask="padding"), 80, "2-D mask", "export-without-mask"),
        (Case("multi_head", "fp32"), 80, "fp32", "fp32-to-fp16"),
        (Case("grouped"), 75, "SM 8.0", "export-fused-attention"),
        (Case("multi_head", mask="bias"), 90, None, None),
    ],
    ids=str,
)
def test_the_cause_of_a_slow_kernel_is_named(case, sm, obstacle, remedy, save):
    result = provider.profile(save(Attentions([case]).built()), env={"STAND_IN_SM": sm})
    found = finding(result, "slow-attention-kernel")
    assert (found and found["remedy"]["name"]) == remedy
    assert not found or (obstacle in found["message"] and "Check" not in found["fix"])


@pytest.mark.parametrize(
    ("case", "option"),
    [(Case("multi_head", mask="bias"), "639"), (Case("projecting", size=128), "631")],
    ids=str,
)
def test_a_python_fix_runs_twice_and_cures(case, option, save, tmp_path):
    """From SM 9.0 these nodes are fast already, so there the kernel is turned off first."""
    model = save(Attentions([case]).built())
    flags = ["--ep-option", "sdpa_kernel=16"] * provider.HAS_GPU
    code = fixes.python_of(finding(provider.profile(model, *flags), "slow-attention-kernel")["fix"])
    assert provider.HAS_GPU or option in code
    fixes.run_twice([code], model, tmp_path)
    cured = provider.profile(model, "--ep-option", f"sdpa_kernel={option}")
    assert kernels(cured, None) <= FAST_PREFILLS
