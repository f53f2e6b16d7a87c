"""`optimize --ep cuda`: the conversion to float16, and the check of exact rewrites."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx.reference import ReferenceEvaluator

import fixes
import harness
import provider
from harness import ROOT, by
from models import folders
from models import language_models as lm
from models.builder import Graph
from rewriting import assert_close, outputs, rewrite_unchecked

NAME = "fp32-to-fp16"
RNG = np.random.default_rng(0)

# Over the stand-in, these nodes run on the CPU, so that calibration and the search see true values.
COMPUTED = [] if provider.HAS_GPU else ["--config", "session.name_based_layer_assignment=cpu(_)"]


def optimize(path, *flags, out=None):
    out = out or path.with_name("out.onnx")
    quick = ["--threads", 1, "--warmup", 1, "--runs", 1, "--keep-all"]
    result = provider.data("optimize", path, out, *quick, *flags)
    return result | {"rewrites": by(result["rewrites"], "name"), "out": out}


# ---- The table of kernels ----

REGISTRY = """
import json, onnxruntime
onnxruntime.preload_dlls()
from onnxruntime.capi import _pybind_state as state
print(json.dumps({
    "schemas": [(s.domain, s.name, s.since_version) for s in state.get_all_operator_schema()],
    "halves": [
        (k.domain, k.op_name, *k.version_range) for k in state.get_all_opkernel_def()
        if k.provider == "CUDAExecutionProvider" and "float16)" in str(k.type_constraints)
    ],
}))
"""
TENSORRT_CALLS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL getInferLibVersion
    createInferRuntime_INTERNAL createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL
    getPluginRegistry"""


def registry(folder):
    """ORT lists kernels only if all its providers load, so TensorRT gets empty libraries."""
    source = "".join(f"long {name}(void) {{ return 0; }}\n" for name in TENSORRT_CALLS.split())
    for name in "libnvinfer.so.10", "libnvonnxparser.so.10":
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / name]
        subprocess.run(command, input=source, text=True, check=True)
    path = f"{folder}:{provider.environment()['LD_LIBRARY_PATH']}"
    return json.loads(provider.python(REGISTRY, env={"LD_LIBRARY_PATH": path}).splitlines()[-1])


def our_table(newest_opset):
    text = (ROOT / "src/rewrite/half/half_kernels.c").read_text()
    for row in re.findall(r"\{\.ops = (.*?)\},", text, re.S):
        bounds = dict(re.findall(r"\.(first|last)_opset = (\d+)", row))
        opsets = range(int(bounds.get("first", 11)), int(bounds.get("last", newest_opset)) + 1)
        for op in "".join(re.findall(r'"(.*?)"', row)).split():
            domain, _, name = op.rpartition(":")
            yield from ((domain, name, opset) for opset in ([1] if domain else opsets))


def test_every_operator_that_we_convert_has_a_kernel_in_float16(tmp_path):
    known = registry(tmp_path)
    claims = list(our_table(max(since for domain, _, since in known["schemas"] if not domain)))
    assert len(claims) > 1000

    def has_kernel(*op, opset):
        since = max(s[2] for s in known["schemas"] if tuple(s[:2]) == op and s[2] <= opset)
        # A kernel with no last version serves only the schema of its first.
        ranges = [k[2:] for k in known["halves"] if tuple(k[:2]) == op]
        return any(first == since or first < since <= last < 1000 for first, last in ranges)

    assert [claim for claim in claims if not has_kernel(*claim[:2], opset=claim[2])] == []


PLACEMENT = """
import collections, json, sys, onnxruntime as ort
ort.preload_dlls()
ort.set_default_logger_severity(4)
for path in sys.argv[1:]:
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = ort.InferenceSession(path, options, ["CUDAExecutionProvider"], enable_fallback=0)
    parts = session.get_provider_graph_assignment_info()
    ops = [n.op_type for p in parts if p.ep_name.startswith("CPU") for n in p.get_nodes()]
    print("ops", json.dumps(collections.Counter(ops)))
"""


def test_no_node_newly_falls_back_to_the_cpu(tmp_path):
    names = "optimum_gpt2 optimum_gemma2 dynamo_llama_sdpa optimum_t5_merged torchscript_rt_detr"
    paths = []
    for name in names.split():
        for only, target in ("", "cuda"), ("compact-norms", "cuda-fp16"):
            out = tmp_path / f"{name}-{target}.onnx"
            paths += [
                rewrite_unchecked(folders.EXPORTS / f"{name}.onnx", out, None, only, target)[0]
            ]
    lines = provider.python(PLACEMENT, *paths).splitlines()
    counts = [json.loads(line[4:]) for line in lines if line.startswith("ops ")]
    for name, before, after in zip(names.split(), counts[::2], counts[1::2], strict=True):
        assert {op: n for op, n in after.items() if n > before.get(op, 0)} == {}, name


# ---- Calibration and the search ----


@pytest.fixture
def requests(tmp_path):
    (folder := tmp_path / "requests").mkdir()
    for i in range(24):
        np.savez(folder / f"{i}.npz", x=RNG.standard_normal((8, 32), np.float32))
    return ["--data", folder, *COMPUTED]


def network(save, middle):
    """Two plain layers on each side of `middle`."""
    g = Graph()
    x = g.input("x", [8, 32])
    for name in "ab_cd":
        x = middle(g, x) if name == "_" else g.op("MatMul", x, g.weight(32, 32), name=f"{name}_")
    return save(g.model(x))


def overflowing(g, x):
    """As in T5's feed-forward, the weights fit and their product does not."""
    x = g.op("Relu", g.op("MatMul", x, g.const(g.random(32, 32) * 300), name="up_"))
    x = g.op("MatMul", x, g.const(g.random(32, 32) * 1000), name="down_")
    return g.op("LayerNormalization", x, g.floats(np.ones(32)))


def cancelling(g, x):
    """The result is the small difference of two large products."""
    large = g.random(32, 32) * 300
    plus = g.op("MatMul", x, g.const(large + g.random(32, 32)), name="plus_")
    return g.op("Sub", plus, g.op("MatMul", x, g.const(large), name="minus_"))


def rms_norm(g, x):
    """As ORT fuses it by itself in float32."""
    mean = g.op("ReduceMean", g.op("Pow", x, g.floats(2)), axes=[-1])
    root = g.op("Sqrt", g.op("Add", mean, g.floats(1e-6)))
    return g.op("Mul", g.op("Div", x, root), g.floats(np.full(32, 2)))


def left_in_float32(result):
    assert result["rewrites"][NAME]["kept"], result["rewrites"][NAME]["reason"]
    return {layer["name"] for layer in result["layers"] if layer["form"] == "float32"}


def test_without_a_limit_the_report_says_what_it_needs(save):
    result = optimize(network(save, lambda g, x: x))
    assert not result["result"]["changed"] and "--quality" in result["rewrites"][NAME]["reason"]


def test_a_value_that_overflows_on_the_data_stays_in_float32(save, requests, tmp_path):
    path = network(save, overflowing)
    result = optimize(path, *requests, "--quality", "snr=40")
    assert left_in_float32(result) == {"down_"}
    assert [step["name"] for step in result["steps"]] == ["original", NAME]
    feeds = {"x": RNG.standard_normal((8, 32), np.float32)}
    exact = ReferenceEvaluator(str(result["out"])).run(None, feeds)
    assert_close(exact, outputs(path, feeds), 0.01)
    if provider.HAS_GPU:
        fixes.run_twice([result["result"]["python"]], path, tmp_path)


def test_the_search_keeps_just_the_layers_that_cost_too_much(save, requests):
    exact = ["--ep-option", "use_tf32=0"]
    result = optimize(network(save, cancelling), *requests, *exact, "--quality", "snr=45")
    assert left_in_float32(result) == {"plus_", "minus_"}
    assert result["steps"][-1]["snr"] >= 45
    worst = max(result["layers"], key=lambda layer: layer["sensitivity"])
    assert worst["name"] in {"plus_", "minus_"}


def test_a_limit_that_float16_cannot_meet_leaves_the_model(save, requests):
    result = optimize(network(save, rms_norm), *requests, "--quality", "snr=120")
    assert result["rewrites"]["compact-norms"]["reason"] == f"it applies only together with {NAME}"
    assert result["rewrites"][NAME]["reason"] == "no layer can be converted within the limit"
    assert not result["result"]["changed"]


def test_the_printed_code_runs_the_output_on_the_device(save, tmp_path):
    path = network(save, lambda g, x: x)
    result = optimize(path, "--allow", NAME, "--ep-option", "prefer_nhwc=1")
    code = result["result"]["python"]
    assert str(result["out"]) in code and '"prefer_nhwc": "1"' in code
    fixes.run_twice([code], path, tmp_path)


# ---- Decoders ----


def float_ports(path):
    graph = onnx.load(path, load_external_data=False).graph
    types = {port.name: port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}
    return {name: kind for name, kind in types.items() if kind in (T.FLOAT, T.FLOAT16)}


def assert_only_the_cache_is_half(path):
    for name, kind in float_ports(path).items():
        assert (kind == T.FLOAT16) == name.startswith(("past", "present")), (path, name)


def test_a_decoder_is_checked_measured_and_timed_with_its_cache_in_float16(tmp_path):
    path = folders.EXPORTS / "optimum_gpt2.onnx"
    limit = "kl=0.001" if provider.HAS_GPU else "kl=100"
    result = optimize(path, "--quality", limit, "--prompt-tokens", 8, out=tmp_path / "out.onnx")
    assert not left_in_float32(result) or not provider.HAS_GPU
    assert_only_the_cache_is_half(result["out"])
    assert any("KV cache is now in float16" in note for note in result["notes"])


@pytest.mark.parametrize("merged", [True, False])
def test_the_parts_of_a_folder_agree_on_the_cache(merged, tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5", merged)
    flags = ["--prompt", "w5 w9", "--allow", NAME, "--only", f"{NAME},compact-norms"]
    result = optimize(folder, *flags, out=tmp_path / "out")
    rewritten = [file["name"] for file in result["files"] if NAME in file["rewrites"]]
    assert len(rewritten) == (2 if merged else 3)
    for name in rewritten:
        assert_only_the_cache_is_half(result["out"] / name)
    assert result["result"]["max_relative_error"] < 0.02 if provider.HAS_GPU else True


@provider.on_stand_in
def test_a_genai_folder_moves_its_attention_to_the_device(tmp_path):
    (folder := tmp_path / "in").mkdir()
    lm.genai_folder(folder)
    result = optimize(folder, "--prompt-tokens", 4, "--allow", NAME, out=tmp_path / "out")
    assert_only_the_cache_is_half(result["out"] / "model.onnx")
    provider.python("import onnxruntime, onnxruntime_genai\n" + result["result"]["python"])
    lengths = ["--prompt-tokens", 4, "--new-tokens", 4, "--runs", 1]
    nodes = provider.data("generate", result["out"], *lengths)["nodes"]
    assert {n["provider"] for n in nodes if "Attention" in n["op"]} == {"CUDAExecutionProvider"}


# ---- Exact rewrites ----


def test_each_rewrite_of_a_slower_bundle_gets_a_race_of_its_own(save, tmp_path):
    """Here `stay-on-device` saves 30 ms of sleep, and `older-opset` costs 90."""
    g = Graph()
    x = g.op("Gelu", g.op("Celu", g.input("x", [1, 2, 4, 4])), approximate="tanh")
    path = save(g.model(g.op("Resize", x, "", g.floats([1, 1, 2, 2])), opset=20, ir_version=9))
    build = provider.faulty_build(
        tmp_path / "build", version="1.24.4", costs="Celu=30 Resize=10 FastGelu=90"
    )
    flags = ["--ort", build, "--ep", "cuda", "--threads", 1, "--warmup", 1, "--runs", 3]
    env = provider.environment(STAND_IN_READS=0)
    result = harness.data("optimize", path, tmp_path / "out.onnx", *flags, env=env)
    rewrites = by(result["rewrites"], "name")
    assert rewrites["stay-on-device"]["kept"] and not rewrites["older-opset"]["kept"]
    assert "slower" in rewrites["older-opset"]["reason"]


@provider.on_gpu
def test_tf32_does_not_make_an_exact_rewrite_fail_its_check(save):
    g = Graph()
    x = g.input("x", [8, 64, 32, 32])
    for _ in range(3):
        x = g.op("Mul", x, g.floats(1 + g.rng.random((64, 1, 1))))
        x = g.op("Relu", g.op("Conv", x, g.weight(64, 64, 1, 1)))
    result = optimize(save(g.model(x)), "--only", "fold-scales")
    assert result["rewrites"]["fold-scales"]["kept"]
    assert result["result"]["max_relative_error"] < 1e-5
    assert result["result"]["own_relative_error"] is None
