"""`tune` and `optimize` for throughput, load time and memory.

Each gain is a matter of bytes, or of a runtime that sleeps for far longer than a run takes."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto as T

from harness import BUILD, PINNED, by, data, fails, library, run
from models import costly_models, folders, small_models
from models.builder import Graph
from rewriting import assert_close, optimize, outputs

pytestmark = pytest.mark.unsanitized

QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 3, "--warmup", 2]
THROUGHPUT = ["--goal", "throughput", "--runs", 2, "--warmup", 1]

ONE_CALLER = ["--concurrency", 1, "--time", 600]
CORES = sorted(os.sched_getaffinity(0))[:2]

# Each run sleeps for 20 ms, whatever its batch.
SLEEPY = {"FAULTY_MODE": "plain", "FAULTY_SLOW_UNLESS": "never=1"}

PEAK_OF_CODE = """
import sys, numpy, onnxruntime
def resident(key):
    return 1024 * int(next(l.split()[1] for l in open("/proc/self/status") if l.startswith(key)))
before = resident("VmRSS")
exec(sys.argv[1])
port = session.get_inputs()[0]
for _ in range(3):
    session.run(None, {port.name: numpy.zeros(port.shape, port.type[7:-1].replace("float", "f"))})
print(resident("VmHWM") - before)
"""


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    """`tune` may write a model into the current folder."""
    monkeypatch.chdir(tmp_path)


def peak_of(code):
    return int(subprocess.check_output([sys.executable, "-c", PEAK_OF_CODE, code]))


def sleepy_tune(path, *flags, **options):
    env = SLEEPY | {"FAULTY_REAL": library(PINNED)}
    ort_flag = ["--ort", BUILD / "tests/libfaulty_ort.so"]
    options["preexec_fn"] = lambda: os.sched_setaffinity(0, CORES)
    return data("tune", path, *ort_flag, *THROUGHPUT, *flags, env=env, **options)


def exploding(most_batch):
    """It needs a petabyte for a batch of more than `most_batch`."""
    g = Graph()
    x = g.input("x", ["batch", 8])
    excess = g.op("Sub", g.op("Shape", x, end=1), g.ints([most_batch]))
    size = g.op("Max", g.op("Mul", excess, g.ints([2**48])), g.ints([1]))
    return g.model(g.op("Add", x, g.op("ReduceSum", g.op("ConstantOfShape", size)), out="y"))


def table_model():
    """24 MB of weights in the file itself, of which a run reads one row."""
    g = Graph()
    rows = g.op("Gather", g.weight(24000, 256), g.input("ids", [1], T.INT64))
    return g.model(g.op("MatMul", rows, g.weight(256, 256), out="y"))


def digest(path):
    return hashlib.sha256(path.read_bytes()).digest()


def test_throughput_grows_the_batch_until_memory_runs_out_and_goes_on(save):
    result = sleepy_tune(save(exploding(8)), *ONE_CALLER, "--runs", 4)
    tune = result["tune"]
    assert (tune["outcome"], tune["batch"], tune["batch_dim"]) == ("faster", 8, "batch")
    assert (
        tune["batch_checked"] and tune["speedup"] > 3 and "Use a batch size of 8." in tune["python"]
    )
    # A run takes at least its sleep, so no more items than this can be served.
    assert tune["p95_us"] > 20_000 and tune["items_per_s"] < 8 / 0.02
    failed = [trial for trial in result["trials"] if trial["error"]]
    assert failed and {trial["batch"] for trial in failed} == {16}
    assert all(trial["items_per_s"] is None for trial in failed)
    assert any("the search went on" in note for note in result["notes"])
    exec(tune["python"], {"onnxruntime": ort})


def test_processes_run_at_once_and_their_memory_adds_up(save):
    path = save(small_models.mlp(rows=1))
    result = sleepy_tune(path, "--time", 600)
    tried = {(t["processes"], t["callers"], t["threads"]): t for t in result["trials"]}
    cores = max(processes for processes, _, _ in tried)
    if cores == 1:
        assert result["tune"]["processes"] == 1
        return
    many, one = tried[cores, 1, 1], tried[1, 1, cores]
    assert many["items_per_s"] > 1.3 * one["items_per_s"]
    assert many["peak_memory_bytes"] == pytest.approx(cores * one["peak_memory_bytes"], rel=0.2)
    assert result["tune"]["batch_dim"] is None


def test_a_limit_on_memory_rules_out_processes(save):
    path = save(table_model())
    alone = sleepy_tune(path, "--concurrency", 1, "--time", 1)["tune"]["peak_memory_bytes"]
    result = sleepy_tune(path, "--max-memory", f"{1.5 * alone / 1e6:.1f}", "--time", 1)
    assert result["tune"]["processes"] == 1 and result["tune"]["peak_memory_bytes"] < 1.5 * alone
    assert all(t["within_limits"] == (t["processes"] == 1) for t in result["trials"])


def test_a_limit_that_cannot_be_met_gives_the_nearest_result(mlp):
    result = sleepy_tune(mlp, "--max-p95", "5ms", "--time", 1, status=1)
    assert result["tune"]["outcome"] == "unmet" and result["tune"]["p95_us"] > 20_000
    assert not any(trial["within_limits"] for trial in result["trials"])
    flags = [*QUICK, "--time", 0.1, "--max-memory", 1]
    words = " ".join(run("tune", mlp, *flags, status=1).out.split())
    assert "nothing that was tried stays within a peak of 1.00 MB; the nearest is a peak" in words


@pytest.mark.parametrize("mixing", ["Softmax", "ReduceMean", "ReduceMax"])
def test_an_axis_whose_rows_mix_is_not_grown(save, mixing):
    g = Graph()
    x = g.input("x", ["n", 8])
    mixed = g.op(mixing, x, **({"axis": 0} if mixing == "Softmax" else {"axes": [0]}))
    result = sleepy_tune(save(g.model(g.op("Add", x, mixed, out="y"))), *ONE_CALLER)
    assert {trial["batch"] for trial in result["trials"]} | {result["tune"]["batch"]} == {1}


def test_a_batch_that_cannot_be_checked_says_so(save):
    model = exploding(2)
    model.graph.node[-1].output[0] = "plain"
    model.graph.node.append(onnx.helper.make_node("RandomUniformLike", ["plain"], ["y"]))
    tune = sleepy_tune(save(model), *ONE_CALLER)["tune"]
    assert tune["batch_checked"] is False


def test_a_limit_on_p95_rests_on_enough_runs(mlp):
    result = sleepy_tune(mlp, "--shape", "x=1x64", "--max-p95", "9s", *ONE_CALLER, "--runs", 1)
    assert all(variant["samples"] >= 20 for variant in result["variants"])


@pytest.mark.parametrize("flags", [["--dim", "batch=3"], ["--shape", "x=3x64"]])
def test_a_given_batch_size_stays(mlp, flags):
    result = sleepy_tune(mlp, *flags, *ONE_CALLER)
    assert {trial["batch"] for trial in result["trials"]} | {result["tune"]["batch"]} == {3}


def test_batches_of_real_requests_are_padded_to_their_longest(save, tmp_path):
    """The model refuses long requests in a batch of two, which only padding would give it."""
    g = Graph()
    x = g.input("x", ["batch", "length"])
    index = g.op("Sub", g.op("Size", x), g.ints(1))
    path = save(g.model(g.op("Add", x, g.op("Gather", g.floats(np.zeros(70)), index), out="y")))
    (tmp_path / "set").mkdir()
    for i, length in enumerate([2, 3, 4, 40]):
        np.savez(tmp_path / f"set/{i}.npz", x=np.ones((1, length), np.float32))
    result = sleepy_tune(path, "--data", tmp_path / "set", *ONE_CALLER)
    assert result["tune"]["batch"] == 1
    assert all(trial["error"] for trial in result["trials"] if trial["batch"] == 2)


def test_memory_is_cut_by_the_arenas_settings_and_python_agrees(save, tmp_path):
    path = save(costly_models.large_activations(256))
    flags = ["--goal", "memory", "--skip", "preoptimize,prepack"]
    result = data("tune", path, *QUICK, *flags)
    tune, (start, best) = result["tune"], result["variants"]
    assert tune["outcome"] == "faster" and {"memory-pattern=off", "arena=off"} & {*tune["settings"]}
    assert tune["peak_memory_bytes"] < 0.7 * start["peak_memory_bytes"] and best["ratio"] > 0
    assert tune["model"] is None and [*tmp_path.iterdir()] == [path]
    usual = f"session = onnxruntime.InferenceSession({str(path)!r})"
    assert peak_of(tune["python"]) < 0.7 * peak_of(usual)


def test_memory_is_cut_by_mapping_weights_into_a_new_file(save, tmp_path):
    path = save(table_model())
    before = digest(path)
    (tmp_path / "model.tuned.onnx").write_text("not ours")
    flags = ["--goal", "memory", "--skip", "preoptimize,prepack"]
    result = data("tune", path, *QUICK, *flags)
    tune = result["tune"]
    assert (tune["model"], tune["tied_to"]) == ("model.tuned-2.onnx", None)
    assert by(result["rewrites"], "name")["map-weights"]["kept"]
    assert tune["eventual_memory_bytes"] > tune["peak_memory_bytes"] + 15e6
    assert digest(path) == before and (tmp_path / "model.tuned.onnx").read_text() == "not ours"
    usual = f"session = onnxruntime.InferenceSession({str(path)!r})"
    assert peak_of(tune["python"]) < peak_of(usual) - 15e6
    feeds = {"ids": np.array([23999])}
    assert_close(outputs(tmp_path / tune["model"], feeds), outputs(path, feeds), 0)


def test_a_limit_on_memory_brings_its_settings_into_any_goal(save):
    path = save(costly_models.large_activations(256))
    usual = data("compare", path, path, *QUICK)["variants"][0]["peak_memory_bytes"]
    flags = ["--goal", "load", "--skip", "preoptimize,prepack", "--warmup", 3]
    tune = data("tune", path, *QUICK, *flags, "--max-memory", round(0.8 * usual / 1e6))["tune"]
    assert {"memory-pattern=off", "arena=off"} & {*tune["settings"]}


def test_requests_that_wait_in_the_worker_are_no_part_of_the_peak(save, tmp_path):
    g = Graph()
    path = save(g.model(g.op("ReduceSum", g.input("x", [1, 2**20]), out="y")))
    (tmp_path / "set").mkdir()
    for i in range(8):
        np.savez(tmp_path / f"set/{i}.npz", x=np.full((1, 2**20), i, np.float32))
    one, many = (
        data("compare", path, path, *QUICK, *flags)["variants"][0]["peak_memory_bytes"]
        for flags in (["--inputs", tmp_path / "set/0.npz"], ["--data", tmp_path / "set"])
    )
    assert many < one + 14e6


def test_a_named_model_is_written_even_if_nothing_gains(mlp, tmp_path):
    flags = ["--goal", "load", "--skip", "preoptimize,prepack", "--warmup", 0]
    result = data("tune", mlp, *QUICK, *flags, "--save-model", tmp_path / "m.onnx")
    assert digest(tmp_path / "m.onnx") == digest(mlp) and result["tune"]["first_answer_us"] > 0


def test_the_input_is_never_the_saved_model(save):
    path = save(table_model())
    flags = ["--goal", "load", "--save-model", path]
    fails("tune", path, *QUICK, *flags, status=2, saying=[path.name])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--goal", "speed"], "latency, throughput, load or memory"),
        (["--max-p95", "fast"], "milliseconds"),
        (["--max-p95", "0"], "milliseconds"),
        (["--max-memory", "2TB"], "megabytes"),
        (["--save-model", "out.onnx"], "--goal load"),
        (["--goal", "load", "--save-model", "m.ort"], "end it with .onnx"),
        (["--goal", "load", "--skip", "nothing"], "there is no rewrite"),
    ],
)
def test_a_wrong_flag_is_explained(mlp, flags, words):
    fails("tune", mlp, "--ort", PINNED, *flags, status=2, saying=[words])


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", ["preoptimize", "prepack"])
def test_a_graph_that_the_runtime_optimized_stands_by_itself(save, tmp_path, name, external):
    g = Graph()
    x = g.op("Relu", g.op("Conv", g.input("x", [1, 16, 8, 8]), g.weight(32, 16, 3, 3)))
    model = g.model(g.op("MatMul", g.op("Flatten", x), g.weight(1152, 300), out="y"))
    path = save(model, save_as_external_data=external, location="weights.bin")
    feeds = {"x": g.random(1, 16, 8, 8)}
    expected = outputs(path, feeds)
    (tmp_path / "out").mkdir()
    result = optimize(path, "--goal", "load", "--only", name, out=tmp_path / "out/m.onnx")
    assert result["rewrites"][name]["kept"] and PINNED in result["result"]["tied_to"]
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == ["m.onnx", "m.onnx.data"]
    saved = onnx.load(result["out"], load_external_data=False)
    assert "Relu" not in {node.op_type for node in saved.graph.node}
    keys = {entry.key for weight in saved.graph.initializer for entry in weight.external_data}
    assert any(key.startswith("prepacked") for key in keys) == (name == "prepack")
    (tmp_path / "weights.bin").unlink(missing_ok=True)
    assert_close(outputs(result["out"], feeds), expected)


def test_a_blocked_layout_fails_on_a_cpu_with_other_blocks(save):
    g = Graph()
    path = save(g.model(g.op("Conv", g.input("x", [1, 32, 8, 8]), g.weight(32, 32, 3, 3), out="y")))
    out = optimize(path, "--goal", "load", "--only", "preoptimize")["out"]
    model, feeds = onnx.load(out), {"x": g.random(1, 32, 8, 8)}
    assert_close(outputs(out, feeds), outputs(path, feeds))
    sizes = [w for w in model.graph.initializer if w.name == "ortscope/cpu_guard/size"]
    assert len(sizes) == any(node.domain.endswith("nchwc") for node in model.graph.node)
    for size in sizes:
        other = 24 - onnx.numpy_helper.to_array(size)
        size.CopyFrom(onnx.numpy_helper.from_array(other, size.name))
        with pytest.raises(Exception, match="optimized for another kind of CPU"):
            outputs(model.SerializeToString(), feeds)


def test_the_screen_says_that_it_is_tied(save, tmp_path):
    flags = [*QUICK, "--goal", "load", "--keep-all"]
    text = run("optimize", save(table_model()), tmp_path / "m.onnx", *flags).out
    assert "tied to this CPU and this release" in " ".join(text.split()) and "First answer" in text


def test_fewer_nodes_give_the_same_outputs_anywhere(save):
    path = save(costly_models.shape_arithmetic(20))
    result = optimize(path, "--goal", "load", "--only", "fewer-nodes")
    assert result["result"]["tied_to"] is None
    assert len(onnx.load(result["out"]).graph.node) < 0.5 * len(onnx.load(path).graph.node)
    feeds = {"x": Graph().random(2, 24, 16)}
    assert_close(outputs(result["out"], feeds), outputs(path, feeds))


def test_storing_is_left_alone_unless_it_is_the_goal(save):
    rewrites = optimize(save(table_model()))["rewrites"]
    for name in ["fewer-nodes", "map-weights", "preoptimize", "prepack"]:
        assert rewrites[name]["reason"] == "not chosen"


def test_our_operators_keep_their_standard_bodies(save):
    fused = optimize(save(table_model()), "--only", "fused-linear")["out"]
    result = optimize(fused, "--goal", "load", out=fused.with_name("stored.onnx"))
    assert "standard body" in result["rewrites"]["preoptimize"]["reason"]
    feeds = {"ids": np.array([7])}
    assert_close(outputs(result["out"], feeds), outputs(fused, feeds))


def test_an_old_release_is_told_what_it_lacks(save):
    flags = ["--goal", "memory", "--only", "map-weights,preoptimize"]
    rewrites = optimize(save(table_model()), *flags, ort="1.13.1")["rewrites"]
    assert rewrites["map-weights"]["kept"] and "1.17" in rewrites["preoptimize"]["reason"]


def test_every_part_of_a_folder_is_stored(tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5")
    flags = ["--goal", "load", "--only", "preoptimize", "--prompt-ids", "5,6,7", "--new-tokens", 3]
    result = optimize(folder, *flags, out=tmp_path / "out")
    assert result["result"]["tokens_match"] and result["result"]["tied_to"]
    rewritten = {file["name"] for file in result["files"] if file["rewrites"]}
    assert rewritten == {"encoder_model.onnx", "decoder_model_merged.onnx"}


def test_the_next_command_for_a_folder_names_a_folder(tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "optimized")
    flags = ["--goal", "memory", "--skip", "preoptimize,prepack,map-weights,fewer-nodes"]
    flags += ["--prompt-ids", "5,6,7", "--new-tokens", 2, "--time", 0.01]
    screen = " ".join(run("tune", folder, *QUICK, *flags).out.split())
    assert f"ortscope optimize {folder} optimized2 --goal memory" in screen
