"""Our library for CUDA: in a user's program, in the commands, and as `optimize` comes to use it."""

import pickle
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import harness
import provider
from harness import BUILD, ROOT, by
from models import language_models
from models.builder import Graph
from models.deformable_models import Spec, attention
from models.gated_models import ANSWERS
from rewriting import OPS_LIBRARY, assert_close, outputs, rewrite_unchecked

LIBRARY = BUILD / "lib/ortscope/libortscope_cuda_ops.so"
RNG = np.random.default_rng(0)
TYPES = {"": np.float32, "Fp16": np.float16}

# Runs each model on its feeds, and gives its outputs or its error. With `replayed` feeds, a CUDA
# graph is captured first, and the outputs are those of a replay on these.
USER = """
import pickle, sys, onnxruntime as ort, ortscope
ort.preload_dlls()
ort.set_default_logger_severity(4)

def run(model, feeds, replayed=None):
    options = ort.SessionOptions()
    options.register_custom_ops_library(ortscope.ops_library("cuda"))
    cuda = ("CUDAExecutionProvider", {"enable_cuda_graph": int(bool(replayed)), "use_tf32": 0})
    session = ort.InferenceSession(model, options, providers=[cuda], enable_fallback=0)
    if not replayed:
        return session.run(None, feeds)
    binding = session.io_binding()
    values = {name: ort.OrtValue.ortvalue_from_numpy(a, "cuda", 0) for name, a in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for port in session.get_outputs():
        binding.bind_output(port.name, "cuda")
    for _ in range(3):
        session.run_with_iobinding(binding)
    for name, array in replayed.items():
        values[name].update_inplace(array)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()

results = []
for case in pickle.load(open(sys.argv[1], "rb")):
    try:
        results.append(run(*case))
    except Exception as error:
        results.append(str(error))
pickle.dump(results, open(sys.argv[1], "wb"))
"""


def run_all(tmp_path, cases):
    file = tmp_path / "cases.pickle"
    file.write_bytes(pickle.dumps(cases))
    variables = {"PYTHONPATH": f"{provider.SITE}:{ROOT / 'python'}", "ORTSCOPE_BUILD": BUILD}
    provider.python(USER, file, env=variables | {"STAND_IN_LOG": tmp_path / "log"})
    return pickle.loads(file.read_bytes())


def ours(log):
    return [name for name in provider.launched(log) if name.startswith("ortscope_")]


def assert_right(got, expected, tolerance):
    """Over the stand-in, only the shapes and the types can be."""
    assert not isinstance(got, str), got
    assert [(a.shape, a.dtype) for a in got] == [(a.shape, a.dtype) for a in expected]
    if provider.HAS_GPU:
        assert_close(got, expected, tolerance)


def one_node(op, feeds, **attributes):
    """It has no body, so only the kernel can run it."""
    g = Graph()
    for name, array in feeds.items():
        g.input(name, None, helper.np_dtype_to_tensor_dtype(array.dtype))
    y = g.op(op, *feeds, domain="ai.ortscope", **attributes)
    return g.model((y, g.inputs[0].type.tensor_type.elem_type)).SerializeToString(), feeds


def normal(shape, dtype=np.float32):
    return np.asarray(2 * RNG.standard_normal(shape), dtype)


def fused(path, target="cuda"):
    only = "gated-activation deformable-attention"
    return rewrite_unchecked(path, only=only, target=target, cuda_kernels=True)[0]


def gated_layer(rows=4, width=64):
    g = Graph()
    x = g.op("Neg", g.input("x", [rows, 2 * width]))
    up, gate = g.op("Split", x, axis=-1, outputs=2)
    activated = g.op("QuickGelu", gate, alpha=1.702, domain="com.microsoft")
    return g.model(g.op("Mul", activated, up))


def test_every_gated_operator(tmp_path):
    cases, answers = [], []
    for activation, answer in ANSWERS.items():
        attributes = {"alpha": 1.702} if activation == "QuickGelu" else {}
        for suffix, dtype in TYPES.items():
            gate, up = normal((2, 3, 36), dtype), normal((2, 3, 36), dtype)
            layouts = {
                "Gated": {"gate": gate, "up": up},
                "FirstHalfGated": {"x": np.concatenate([gate, up], -1)},
                "SecondHalfGated": {"x": np.concatenate([up, gate], -1)},
            }
            for layout, feeds in layouts.items():
                cases.append(one_node(layout + activation + suffix, feeds, **attributes))
                answers.append((answer(gate.astype(float)) * up).astype(dtype))
    for shapes in [((), ()), ((0, 3), (1,)), ((30, 1), (1, 70)), ((2, 1, 8), (5, 8))]:
        gate, up = map(normal, shapes)
        cases.append(one_node("GatedSilu", {"gate": gate, "up": up}))
        answers.append(np.asarray(ANSWERS["Silu"](gate) * up, np.float32))
    for got, answer in zip(run_all(tmp_path, cases), answers, strict=True):
        assert_right(got, [answer], 1e-3 if answer.dtype == np.float16 else 1e-5)
    if not provider.HAS_GPU:
        assert len(ours(tmp_path / "log")) == sum(answer.size > 0 for answer in answers)


def test_deformable_attention_in_each_spelling(tmp_path, save):
    specs = [
        Spec(reference=4, batch=2, depth=32),
        Spec(dynamic=True, reference=2, casts=True, opset=16),
        Spec(dynamic=True, reference=4, flat=True, depth=7),
        Spec(dtype=np.float16, reference=2),
        Spec(levels=[(3, 2)] * 8, reference=2, flat=True, points=5),
    ]
    cases, answers = [], []
    for spec in specs:
        path, feeds = save(attention(spec)), spec.feeds(RNG)
        cases.append((fused(path).read_bytes(), feeds))
        answers.append(outputs(path, feeds))
    for spec, got, answer in zip(specs, run_all(tmp_path, cases), answers, strict=True):
        assert_right(got, answer, 1e-5 if spec.dtype == np.float32 else 3e-3)
    if not provider.HAS_GPU:
        assert len(ours(tmp_path / "log")) == len(specs)


def test_a_cuda_graph_replays_them_on_the_stream_of_the_provider(tmp_path, save):
    spec = Spec(reference=2)
    feeds = [[{"x": normal((4, 128))}, spec.feeds(RNG)] for _ in range(2)]
    cases, answers = [], []
    for model, first, second in zip([gated_layer(), attention(spec)], *feeds, strict=True):
        cases.append((fused(save(model)).read_bytes(), first, second))
        answers.append(outputs(save(model), second))
    for got, answer in zip(run_all(tmp_path, cases), answers, strict=True):
        assert_right(got, answer, 1e-5)
    if provider.HAS_GPU:
        return
    events = provider.events(tmp_path / "log")
    marks = [i for i, event in enumerate(events) if event.kind == "capture"]
    assert len(marks) == 4
    for begin, end in (marks[:2], marks[2:]):
        launches = [e.detail.split() for e in events[begin:end] if e.kind == "launch"]
        assert {name.startswith("ortscope_") for _, name, _ in launches} == {True, False}
        assert len({stream for _, _, stream in launches}) == 1 and launches[0][0] == "own-stream"


def test_bad_inputs_are_named(tmp_path):
    alternating = {"gate": normal((2, 1) * 5), "up": normal((1, 2) * 5)}
    sampling = {"value": normal((1, 5, 1, 4)), "levels": np.array([[2, 3]])}
    sampling |= {"offsets": normal((1, 1, 1, 1, 2)), "scale": normal(()), "shift": normal(())}
    sampling |= {"weights": normal((1, 1, 1, 1))}
    cases = {
        "x is [2,5], and its last axis": one_node("FirstHalfGatedSilu", {"x": normal((2, 5))}),
        "at most 8 axes; the model also runs without": one_node("GatedRelu", alternating),
        "the levels have 6 pixels, but value has 5": one_node("DeformableAttention1", sampling),
    }
    for saying, error in zip(cases, run_all(tmp_path, list(cases.values())), strict=True):
        assert saying in error


def operators_of(result):
    return {(row["op"], row["provider"]) for row in result["nodes"]}


def test_our_other_operators_run_as_their_functions(save):
    g = Graph()
    x = g.op("MatMul", g.input("x", [4, 128]), g.weight(128, 256))
    first, second = g.op("Split", x, axis=-1, outputs=2)
    source = save(g.model(g.op("Mul", g.op("Sigmoid", first), second)))
    path, _ = rewrite_unchecked(source, only="gated-activation fused-linear")
    assert {n.op_type for n in onnx.load(path).graph.node} == {"Linear_0", "FirstHalfGatedSigmoid"}
    ran = operators_of(provider.profile(path))
    assert ("FirstHalfGatedSigmoid", "CUDAExecutionProvider") in ran
    assert not any(op.startswith("Linear") for op, _ in ran)
    for flags in (["--kernels", "off"], ["--custom-ops", OPS_LIBRARY]):
        ran = operators_of(provider.profile(path, *flags))
        assert ("FirstHalfGatedSigmoid", "CUDAExecutionProvider") not in ran


@pytest.mark.parametrize("export", ["torchscript_gated", "dynamo_deformable_detr"])
def test_converted_to_float16_with_the_kernels_and_without(export, tmp_path):
    source = shutil.copy(ROOT / f"tests/models/exports/{export}.onnx", tmp_path / "model.onnx")
    path = fused(source, "cuda-fp16")
    ports = onnx.load(source).graph.input
    shapes = {p.name: [d.dim_value or 3 for d in p.type.tensor_type.shape.dim] for p in ports}
    feeds = {name: RNG.random(shape, np.float32) for name, shape in shapes.items()}
    expected = outputs(source, feeds)
    assert_close(outputs(path, feeds), expected, 1e-2)
    assert_right(run_all(tmp_path, [(path.read_bytes(), feeds)])[0], expected, 1e-2)
    if not provider.HAS_GPU:
        assert {name.split("_")[2] for name in ours(tmp_path / "log")} == {"fp16"}
    np.savez(tmp_path / "inputs.npz", **feeds)
    ran = operators_of(
        provider.profile(path, "--kernels", "off", "--inputs", tmp_path / "inputs.npz")
    )
    on_cpu = {op for op, where in ran if where == "CPUExecutionProvider"}
    assert not on_cpu & {"GridSample", "Sigmoid", "QuickGelu", "Erf", "Gelu", "Tanh", "ReduceSum"}


def test_genai_loads_the_library(tmp_path):
    folder = language_models.genai_folder(tmp_path, gated=True)
    fused(folder / "model.onnx").replace(folder / "model.onnx")
    result = provider.data("generate", folder, "--prompt", "Hello", "--new-tokens", 3, "--runs", 1)
    assert any("Gated" in op and "CUDA" in where for op, where in operators_of(result))


def optimize(path, *flags, **options):
    out = path.with_name("optimized.onnx")
    result = provider.data("optimize", path, out, "--threads", 1, *flags, **options)
    return result["result"], by(result["rewrites"], "name")


def test_profile_points_to_the_kernels_and_claims_no_gain(save):
    g = Graph()  # ONNX Runtime fuses gated_layer() by itself
    gate = g.op("Mul", g.op("Relu", g.input("gate", [4, 64])), g.input("up", [4, 64]))
    models = {"gated-activation": g.model(gate), "deformable-attention": attention(Spec())}
    for rewrite, model in models.items():
        found = harness.finding(provider.profile(save(model)), "fusion-available")
        assert (found["remedy"]["name"], found["remedy"]["applies"]) == (rewrite, True)
        assert (found["severity"], found["at_stake_us"]) == ("info", None)


def test_optimize_keeps_no_kernel_untimed(save):
    result, rewrites = optimize(save(gated_layer()), "--keep-all", "--runs", 1)
    assert rewrites["gated-activation"]["matches"] == 1
    assert "leave out --keep-all" in rewrites["gated-activation"]["reason"]
    assert result["ops_library"] is None


def test_a_build_without_nvcc(save, tmp_path, monkeypatch):
    copy = tmp_path / "build"
    shutil.copytree(BUILD / "lib/ortscope", copy / "lib/ortscope")
    (copy / LIBRARY.relative_to(BUILD)).unlink()
    monkeypatch.setattr(harness, "BINARY", shutil.copy(harness.BINARY, copy))
    path = save(gated_layer())
    assert "built without them" in optimize(path)[1]["gated-activation"]["reason"]
    assert ("Split", "CUDAExecutionProvider") in operators_of(provider.profile(fused(path)))
    assert not harness.finding(provider.profile(save(attention(Spec()))), "fusion-available")


@provider.on_stand_in
def test_optimize_checks_and_races_the_kernel(save, tmp_path):
    flags = ["--only", "gated-activation", "--runs", 3, "--warmup", 1]
    _, rewrites = optimize(save(gated_layer()), *flags, env={"STAND_IN_LOG": tmp_path / "log"})
    assert set(ours(tmp_path / "log")) == {"ortscope_gated_fp32_x4"}, rewrites["gated-activation"]


@provider.on_gpu
@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("gated-activation", gated_layer(8192, 4096)),
        ("deformable-attention", attention(Spec(((80, 80), (40, 40)), 1, 8000, 8, 32, 4))),
    ],
    ids=["gated", "deformable"],
)
def test_optimize_keeps_a_kernel_that_wins_and_names_its_library(name, model, save):
    result, rewrites = optimize(save(model), "--only", name, "--time", 2)
    assert rewrites[name]["kept"], rewrites[name]["reason"]
    assert result["ops_library"] == str(LIBRARY.resolve())
    assert f'options.register_custom_ops_library("{LIBRARY.resolve()}")' in result["python"]


@provider.on_gpu
def test_the_kernels_match_the_reference():
    said = subprocess.check_output([BUILD / "tests/cuda_kernels_on_gpu", "--only-check"], text=True)
    assert said.startswith("14 of 14 kernels match the reference")
