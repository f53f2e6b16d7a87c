"""The kernel that we expect of each attention node is the one that the provider launches."""

import pickle
import re

import onnx
import pytest

import provider
from harness import report
from models.attention_nodes import Attentions, Case

SMS = ["own"] if provider.HAS_GPU else [80, 90]
STEP = {"queries": 1, "past": 63}
LAUNCHES = {
    "XQA": "kernel_mha",
    "cuDNN": "cudnn_graph",
    "Flash": "flash_fwd_(splitkv_)?kernel",
    "TensorRT-fused": "fmha_v2_|fmha_mhca_",
    "memory-efficient": "attention_kernel_batched_impl",
    "unfused": "Softmax|softmax_",
}


def without_a_cache():
    for type_ in ("fp16", "fp32", "bf16"):
        for queries in (77, 128, 264, 640):
            for mask in ("", "lengths", "starts", "padding", "bias"):
                yield Case("multi_head", type_, queries=queries, mask=mask)
                yield Case("projecting", type_, queries=queries, mask=mask)
        for queries in (77, 128):
            for mask in ("", "float", "bool", "bias"):
                yield Case("standard", type_, queries=queries, mask=mask)
        yield Case("standard", type_, group=4, mask="float")
    for op in ("multi_head", "projecting", "standard"):
        yield from (Case(op, size=size) for size in (12, 32, 40, 96, 128, 256, 320))
        yield from (Case(op, causal=True, mask=mask) for mask in ("", "bias"))
    for size in (32, 96, 128):
        yield Case("multi_head", size=size, mask="lengths", queries=400)
    for op in ("multi_head", "standard"):
        for queries, keys in ((128, 304), (77, 128), (1, 77), (1, 128)):
            for mask in ("", "bias", "lengths"):
                yield Case(op, queries=queries, keys=keys, mask=mask)
    yield from (Case("standard", softcap=30), Case("standard", keys=77, causal=True))


def with_a_cache():
    for op in ("multi_head", "standard"):
        for past in (63, 64):
            for mask in ("", "bias"):
                yield from (Case(op, queries=1, past=past, mask=mask, causal=c) for c in (0, 1))
    yield Case("projecting", causal=True, **STEP)
    for choices in ({}, {"type": "bf16"}, {"mask": "bias"}, {"softcap": 30}, {"size": 320}):
        yield from (Case("grouped", **choices), Case("grouped", **STEP, **choices))


def with_a_shared_cache():
    choices = [{"group": group} for group in (1, 2, 3, 4, 5, 6, 7, 8, 16, 32)]
    choices += [{"size": size} for size in (32, 96, 128, 256, 320)]
    choices += [{"mask": "bias"}, {"softcap": 30}]
    yield from (Case("grouped", shared=True, **STEP, **choice) for choice in choices)
    yield Case("grouped", shared=True)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    path = tmp_path_factory.mktemp("grid") / "grid.onnx"
    cases = list(dict.fromkeys([*without_a_cache(), *with_a_cache()]))
    onnx.save(Attentions(cases).built(), path)
    return path, cases


def kernels_in(log):
    names = provider.launched(log)
    return [kernel for name in names for kernel in LAUNCHES if re.search(LAUNCHES[kernel], name)]


def assert_dispatch(blocks, cases, log):
    assert {block["node"] for block in blocks} == set(map(str, cases))
    wrong = [b for b in blocks if b["observed"] != b["expected"]]
    assert not wrong, "\n".join("{node}: {observed}, not {expected}".format(**b) for b in wrong)
    if not provider.HAS_GPU:
        assert kernels_in(log)[: len(blocks)] == [block["expected"] for block in blocks]
    return {block["node"]: block["expected"] for block in blocks}


def profile(grid, tmp_path, sm, *flags):
    settings = {"STAND_IN_SM": sm, "STAND_IN_LOG": tmp_path / "launches"}
    blocks = provider.profile(grid[0], *flags, runs=1, env=settings)["attention"]
    return assert_dispatch(blocks, grid[1], tmp_path / "launches")


@pytest.mark.parametrize("sm", SMS)
def test_each_operator_by_type_size_and_mask(sm, grid, tmp_path):
    expected = profile(grid, tmp_path, sm)
    known = {
        Case("standard", mask="float"): "memory-efficient",
        Case("standard", mask="bool"): "memory-efficient",
        Case("multi_head", queries=77, mask="bias"): "unfused",
        Case("multi_head", "fp32"): "unfused",
        Case("multi_head", "fp32", mask="lengths"): "unfused",
        Case("projecting"): "TensorRT-fused",
    }
    assert sm != 80 or {case: expected[str(case)] for case in known} == known


@pytest.mark.parametrize("option", [631, 639])
def test_the_values_of_sdpa_kernel_that_we_advise(option, grid, tmp_path):
    profile(grid, tmp_path, 80, "--ep-option", f"sdpa_kernel={option}")


IN_PLACE = """
import pickle, sys, onnxruntime as ort
ort.preload_dlls()
feeds, shared = pickle.load(sys.stdin.buffer)
options = ort.SessionOptions()
options.enable_profiling, options.profile_file_prefix = True, "trace"
session = ort.InferenceSession("model.onnx", options, providers=["CUDAExecutionProvider"])
values = {name: ort.OrtValue.ortvalue_from_numpy(a, "cuda", 0) for name, a in feeds.items()}
binding = session.io_binding()
for name, value in values.items():
    binding.bind_ortvalue_input(name, value)
for output in session.get_outputs():
    if output.name in shared:
        binding.bind_ortvalue_output(output.name, values[shared[output.name]])
    else:
        binding.bind_output(output.name, "cuda")
session.run_with_iobinding(binding)
session.end_profiling()
"""


@pytest.mark.parametrize("sm", SMS)
def test_a_shared_cache_in_a_trace_of_the_user(sm, save, tmp_path):
    cases, log = list(with_a_shared_cache()), tmp_path / "launches"
    graph = Attentions(cases)
    model = save(graph.built())
    (tmp_path / "feeds").write_bytes(pickle.dumps((graph.feeds, graph.shared)))
    settings = {"STAND_IN_SM": sm, "STAND_IN_LOG": log, "ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": 1}
    with (tmp_path / "feeds").open() as feeds:
        printed = provider.python(IN_PLACE, env=settings, cwd=tmp_path, stdin=feeds)
    (tmp_path / "printed.txt").write_text(printed)
    result = report(*tmp_path.glob("trace*"), tmp_path / "printed.txt", "--model", model)
    assert "XQA" in assert_dispatch(result["attention"], cases, log).values()
