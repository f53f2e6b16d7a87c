"""Every command that runs a model, on the real provider, with and without a CUDA graph."""

import json
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto as T

import harness
import provider
from harness import by, finding
from models import device_models, folders, language_models, slow_forms, small_models
from models.builder import Graph

GRAPH = ["--ep-option", "enable_cuda_graph=1"]
QUICK = ["--runs", 1, "--warmup", 1, "--threads", 1]
either_way = pytest.mark.parametrize("graph", [[], GRAPH], ids=["launched", "replayed"])


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "decoder.onnx"
    onnx.save(device_models.half_decoder(), path)
    return path


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def first_process(log):
    """The events of the worker whose runs are timed."""
    events = provider.events(log)
    return [event for event in events if event.process == events[0].process]


def count(events, kind, detail=""):
    return sum(event.kind == kind and detail in event.detail for event in events)


def requests(folder, row_counts, width=8):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for i, rows in enumerate(row_counts):
        np.savez(folder / f"{i:02}.npz", x=rng.standard_normal((rows, width), np.float32))
    return folder


def test_profile_times_the_replay_and_still_lists_the_operators(mlp, log):
    result = provider.profile(mlp, *GRAPH, runs=10, env={"STAND_IN_LOG": log})
    assert result["runtime"]["cuda_graph"]
    assert {"MatMul", "Tanh"} <= set(by(result["ops"], "op"))
    assert any("runs without the graph" in note for note in result["notes"])
    if not provider.HAS_GPU:
        timed = first_process(log)
        assert count(timed, "capture", "begin") == 1
        assert count(timed, "replay") == 11


@provider.on_stand_in
def test_no_timed_run_waits_for_the_whole_device(mlp, tmp_path):
    waits = []
    for runs in (3, 30):
        provider.profile(mlp, runs=runs, env={"STAND_IN_LOG": tmp_path / str(runs)})
        waits.append(count(first_process(tmp_path / str(runs)), "wait", "device"))
    assert waits[1] - waits[0] < 20


def as_release(version):
    """The flags and variables for the real provider in a runtime that claims to be older."""
    libraries = [provider.environment()["LD_LIBRARY_PATH"], *provider.SITE.glob("nvidia/*/lib")]
    env = {"FAULTY_MODE": "plain", "FAULTY_REAL": provider.LIBRARY, "FAULTY_VERSION": version}
    env["LD_LIBRARY_PATH"] = ":".join(map(str, libraries))
    return ["--ort", harness.BUILD / "tests/libfaulty_ort.so", "--ep", "cuda", *QUICK], env


@pytest.mark.parametrize("version", ["1.22.0", harness.PINNED])
def test_strings_maps_and_sequences_stay_on_the_host(version, save):
    """Before 1.23 a session does not tell where its ports live."""
    flags, env = as_release(version)
    model = save(device_models.classifier())
    result = harness.data("profile", model, *flags, "--concurrency", 2, "--runs", 2, env=env)
    assert {"MatMul", "ZipMap", "SequenceConstruct"} <= set(by(result["ops"], "op"))


def test_a_release_with_one_graph_refuses_a_second_size(save, tmp_path):
    flags, env = as_release("1.17.3")
    command = ["profile", save(device_models.copier()), *flags, *GRAPH, "--data"]
    harness.run(*command, requests(tmp_path / "equal", [2, 2]), env=env)
    unequal = requests(tmp_path / "unequal", [2, 3])
    harness.fails(*command, unequal, env=env, saying=["vary in size", "1.18"])


def test_an_older_release_gets_no_second_graph_that_would_spoil_the_first(decoder, save, tmp_path):
    g = Graph()
    x = g.op("Reshape", g.input("x", ["rows", 8]), g.ints([-1, 1, 2, 4]))
    broadcasts = save(g.model(g.op("MatMul", x, g.weight(1, 3, 4, 2))), "broadcasts.onnx")
    equal, unequal = requests(tmp_path / "equal", [2, 2]), requests(tmp_path / "unequal", [2, 3])
    flags, env = as_release("1.29.0")
    flags += GRAPH
    harness.fails(
        "profile", broadcasts, *flags, "--data", unequal, env=env, saying=["wrong", "1.30"]
    )
    harness.run("profile", broadcasts, *flags, "--data", equal, env=env)
    harness.run("profile", save(device_models.copier()), *flags, "--data", unequal, env=env)
    harness.run("generate", decoder, *flags, "--prompt-tokens", 8, "--new-tokens", 4, env=env)
    provider.profile(broadcasts, *GRAPH, "--data", unequal)


@pytest.mark.parametrize(
    ("model", "flags", "cause"),
    [
        (small_models.nested(), [], "an If, a Loop or a Scan"),
        (small_models.device_chain("Hardmax"), [], "some nodes run on the CPU"),
        (small_models.mlp(), ["--concurrency", 2], "cannot serve 2 callers"),
    ],
    ids=["loop", "fallback", "callers"],
)
def test_what_cannot_be_replayed_is_named(model, flags, cause, save):
    provider.fails("profile", save(model), *GRAPH, *flags, saying=[cause, "--ep-option"])


@provider.on_gpu
def test_a_size_that_depends_on_the_data_cannot_be_captured(save):
    model = save(device_models.data_dependent())
    provider.fails("profile", model, *GRAPH, saying=["cannot be captured", "depends on the data"])


def test_compare_checks_the_outputs_of_a_replay(save):
    flags = ["--vary", "ep-option.enable_cuda_graph=0,1", *QUICK]
    result = provider.data("compare", save(device_models.copier()), *flags)
    assert result["variants"][1]["outputs_match"]


def test_compare_sees_that_a_replay_gives_other_outputs(save):
    models = [save(device_models.copier(wrong), f"{wrong}.onnx") for wrong in (False, True)]
    result = provider.data("compare", *models, *GRAPH, *QUICK)
    assert result["variants"][1]["outputs_match"] is False


def test_each_request_is_copied_into_the_graph_for_its_size(save, tmp_path, log):
    """There are more sizes than graphs are kept for, and some come again with other values."""
    data = requests(tmp_path / "data", [1, 2, 1, 2, *range(3, 12), 1])
    flags = ["--vary", "ep-option.enable_cuda_graph=0,1", "--data", data, "--quality", "snr=100"]
    env = {"STAND_IN_LOG": log}
    result = provider.data("compare", save(device_models.copier()), *flags, *QUICK, env=env)
    assert [row["requests"] for row in result["quality"]] == [14]
    assert provider.HAS_GPU or count(provider.events(log), "capture", "begin") > 11


@pytest.mark.parametrize("goal", ["latency", "throughput"])
def test_tune_compares_the_outputs_of_a_graph(goal, save):
    flags = ["--goal", goal, "--time", 0.1, "--threads", 1]
    result = provider.data("tune", save(device_models.copier()), *GRAPH, *flags)
    assert not any(trial["error"] for trial in result["trials"])
    assert all(row["outputs_match"] for row in result["variants"][1:])


@either_way
def test_optimize_checks_its_rewrite(graph, save, tmp_path):
    flags = ["--only", "fold-scales", "--keep-all", *QUICK, *graph]
    result = provider.data("optimize", save(slow_forms.scaled_convs()), tmp_path / "o.onnx", *flags)
    assert result["variants"][1]["outputs_match"]


@either_way
def test_a_single_step_shares_its_cache_as_generate_does(graph, decoder, log):
    done = provider.run("profile", decoder, *QUICK, *graph, env={"STAND_IN_LOG": log})
    assert "past and present in one buffer" in " ".join(done.out.split())
    assert provider.HAS_GPU or count(first_process(log), "launch", "kernel_mha")


@either_way
@pytest.mark.parametrize("logits", [T.FLOAT16, T.FLOAT])
def test_generate_copies_only_the_last_logits(graph, logits, save, log):
    flags = ["--batch", 2, "--prompt-tokens", 40, "--new-tokens", 4, "--runs", 2, "--threads", 1]
    model = save(device_models.half_decoder(logits))
    result = provider.data("generate", model, *flags, *graph, env={"STAND_IN_LOG": log})
    assert result["runtime"]["cuda_graph"] == bool(graph)
    assert not finding(result, "cpu-fallback")
    if provider.HAS_GPU:
        return
    timed = first_process(log)
    row_bytes = device_models.VOCABULARY * (2 if logits == T.FLOAT16 else 4)
    copies = [e.detail.split() for e in timed if e.kind == "copy"]
    assert max(int(size) for way, size in copies if way == "device-to-host") == 2 * row_bytes
    assert count(timed, "launch", "kernel_mha")
    assert count(timed, "capture", "begin") == (1 if graph else 0)
    assert count(timed, "replay") == (9 if graph else 0)


def test_generate_says_why_a_growing_cache_is_not_replayed(save):
    model = save(small_models.decoder())
    provider.fails("generate", model, *GRAPH, saying=["cache grows with every token"])


@pytest.mark.skipif(not (provider.SITE / "onnxruntime_genai").exists(), reason="needs genai")
def test_a_genai_folder_that_asks_for_a_graph_is_profiled_without(tmp_path):
    folder = language_models.genai_folder(tmp_path)
    onnx.save(device_models.half_decoder(), folder / "model.onnx")
    config = json.loads((folder / "genai_config.json").read_text())
    options = {"provider_options": [{"cuda": {"enable_cuda_graph": "1"}}]}
    config["model"]["decoder"] |= {"head_size": device_models.SIZE, "session_options": options}
    (folder / "genai_config.json").write_text(json.dumps(config))
    result = provider.data("generate", folder, "--prompt-tokens", 8, "--new-tokens", 6, *QUICK)
    assert result["runtime"]["cuda_graph"]
    assert {row["phase"] for row in result["phase_ops"]} == {"prefill", "decode"}


def test_generate_runs_an_encoder_and_a_growing_cache(tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5")
    flags = ["--prompt-tokens", 8, "--new-tokens", 4, *QUICK]
    rows = provider.data("generate", folder, *flags)["generation"]
    assert rows[0]["encoder_us"] > 0
    if provider.HAS_GPU:
        on_cpu = harness.data("generate", folder, *flags, "--ort", provider.LIBRARY)
        assert rows[0]["tokens"] == on_cpu["generation"][0]["tokens"]


def test_the_arena_holds_the_weights_and_little_else(save):
    model = save(small_models.mlp(width=1024, depth=2))
    weight_bytes = model.stat().st_size
    done = provider.run("profile", model, *QUICK)
    assert "On device" in done.out
    profiled = provider.profile(model)["latency"]
    raced = provider.data("compare", model, "--vary", "threads=1,2", "--runs", 1)["variants"]
    for row in (profiled, *raced):
        assert weight_bytes < row["device_arena_bytes"] < 8 * weight_bytes + (64 << 20)
        assert (row["device_memory_bytes"] or np.inf) > row["device_arena_bytes"]


@provider.on_stand_in
@pytest.mark.parametrize(("other", "expected"), [(1, 3_000_000), (2**31 - 1, None)])
def test_the_drivers_figure_counts_only_if_its_numbers_are_ours(other, expected, decoder):
    """No process here has the second number, so the driver is giving those of the host."""
    libraries = f"{harness.BUILD}/tests/nvml:{provider.environment()['LD_LIBRARY_PATH']}"
    env = {"LD_LIBRARY_PATH": libraries, "FAKE_NVML_OTHER": other}
    rows = provider.data("generate", decoder, "--new-tokens", 2, *QUICK, env=env)["generation"]
    assert rows[0]["device_memory_bytes"] == expected


def most_at_once(log):
    """The most workers that took turns with each other."""
    spans = {}
    for i, event in enumerate(provider.events(log)):
        spans[event.process] = (spans.get(event.process, (i,))[0], i)
    return max(sum(a <= start <= b for a, b in spans.values()) for start, _ in spans.values())


@provider.on_stand_in
def test_a_race_keeps_only_as_many_workers_as_the_device_holds(save, log):
    model = save(small_models.mlp(width=1024, depth=2))
    env = {"STAND_IN_LOG": log, "STAND_IN_MEMORY": 48 << 20}
    result = provider.data("compare", model, "--vary", "threads=1,2,3,4", "--runs", 2, env=env)
    assert all(row["processes"] == 2 for row in result["variants"][1:])
    assert most_at_once(log) == 2


def test_tune_says_which_memory_it_limits(mlp):
    result = provider.data("tune", mlp, "--max-memory", 50000, "--time", 0.1, "--threads", 1)
    assert any("mean the host's memory" in note for note in result["notes"])
    assert result["tune"]["device_arena_bytes"] > 0


APPLICATION = """
import sys, numpy, onnxruntime
onnxruntime.preload_dlls()
options = {"enable_cuda_graph": sys.argv[2]}
session = onnxruntime.InferenceSession(sys.argv[1], providers=[("CUDAExecutionProvider", options)])
binding = session.io_binding()
value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.ones((1, 64), "float32"), "cuda", 0)
binding.bind_ortvalue_input("x", value)
binding.bind_output(session.get_outputs()[0].name, "cuda")
for _ in range(6):
    session.run_with_iobinding(binding)
"""


@pytest.mark.parametrize("replays", [0, 1])
def test_record(replays, mlp, tmp_path):
    command = ["--", sys.executable, "-c", APPLICATION, mlp, replays]
    harness.run("record", "-o", tmp_path / "report.md", *command, env=provider.environment())
    report = " ".join((tmp_path / "report.md").read_text().split())
    assert "MatMul" in report
    assert ("replayed a captured graph" in report) == bool(replays)
    assert "may have been full" not in report


def test_bisect(mlp, tmp_path):
    builds = ["--good", provider.LIBRARY, "--bad", provider.LIBRARY.parent, "--ep", "cuda", *GRAPH]
    flags = ["--time", 0.1, "--threads", 1, "--margin", "90%"]
    result = harness.data("bisect", mlp, *builds, *flags, env=provider.environment(), cwd=tmp_path)
    assert len(result["releases"]) == 2


@provider.on_gpu
@either_way
@pytest.mark.parametrize("kind", ["mlp", "decoder"])
def test_outputs_agree_with_the_cpu(graph, kind, request):
    model = request.getfixturevalue(kind)
    flags = ["--ort", provider.LIBRARY, "--vary", "ep=cpu,cuda", *QUICK, *graph]
    result = harness.data("compare", model, *flags, env=provider.environment())
    assert result["variants"][1]["max_abs_error"] < (0.01 if kind == "mlp" else 0.3)


def cpu_logits(model, ids):
    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    empty = np.zeros((1, device_models.KV_HEADS, 0, device_models.SIZE), np.float16)
    feeds = {port.name: empty for port in session.get_inputs()}
    feeds |= {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}
    return session.run(["logits"], feeds)[0][0].astype(np.float32)


@provider.on_gpu
@either_way
def test_the_generated_tokens_are_the_cpus(graph, decoder, tmp_path):
    """Rounding may choose another of two tokens that are nearly tied."""
    prompt = [5, 17, 200, 3, 99, 42]
    flags = ["--prompt-ids", ",".join(map(str, prompt)), "--new-tokens", 24, "--runs", 2, *graph]
    ids = provider.data("generate", decoder, *flags)["generation"][0]["tokens"]
    logits = cpu_logits(decoder, prompt + ids)[len(prompt) - 1 : -1]
    chosen = logits[np.arange(len(ids)), ids]
    assert np.all(logits.max(axis=1) - chosen < 0.02 * np.abs(logits).max())


@provider.on_gpu
@either_way
def test_a_run_lasts_until_the_device_has_finished(graph, save):
    """No GPU does this product of 1.1 TFLOP in under 0.2 ms, and any launches it in less."""
    flags = ["--dim", "n=8192", *graph]
    result = provider.profile(save(device_models.square()), *flags)
    assert 200 < result["latency"]["median_us"] < 5e6
