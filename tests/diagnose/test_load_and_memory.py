"""The parts of the time to a first answer and of the peak of memory, and the rules about them."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from harness import PINNED, RELEASES, SWIFTSHADER, WEBGPU, by, finding, profile, run
from models import costly_models as costly
from models import small_models
from models.builder import Graph

# The sanitizer has a malloc of its own, and takes much memory.
pytestmark = pytest.mark.unsanitized

ROWS, WIDTH, TOKENS = 8192, 1024, 256
TENSOR = 4 * TOKENS * WIDTH
PROGRAM = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
exec(sys.argv[2])
session = onnxruntime.InferenceSession(sys.argv[1], options)
for _ in range(3):
    session.run(None, {x.name: numpy.ones(x.shape, "float32") for x in session.get_inputs()})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def peak_in_python(path, setting=""):
    return 1024 * int(subprocess.check_output([sys.executable, "-c", PROGRAM, path, setting]))


def memory(result, when="running_bytes"):
    return {row["part"]: row[when] for row in result["memory_parts"]}


def assert_quiet(result):
    assert not finding(result, "slow-load") and not finding(result, "high-memory")


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "layers.onnx"
    onnx.save(costly.table_and_layers(ROWS, WIDTH), path)
    return path


def profile_layers(path, *flags, **options):
    return profile(path, "--dim", f"tokens={TOKENS}", *flags, runs=2, **options)


@pytest.mark.parametrize("release", RELEASES)
def test_every_release_has_the_parts(layers, release):
    result = profile_layers(layers, ort=release)
    latency, times = result["latency"], {p["part"]: p["dur_us"] for p in result["load_parts"]}
    assert min(times.values()) >= 0 and times["first_run"] == latency["first_us"]
    assert sum(times.values()) == pytest.approx(latency["first_answer_us"], abs=1)
    of_load = [times[part] for part in ("reading", "optimizing", "placing", "prepacking", "rest")]
    assert sum(of_load) == pytest.approx(latency["load_us"], abs=1)

    parts, peak = memory(result), result["memory_peak"]
    assert parts["weights"] == pytest.approx(4 * ROWS * WIDTH, abs=1e4)
    assert parts["prepacked"] == 4 * 4 * WIDTH * WIDTH
    assert parts["tensors"] == 4 * TENSOR + 8 * TOKENS
    assert (peak["node"], peak["op"]) == ("join", "Concat")
    assert [t["node"] for t in result["live_tensors"]] == ["join", "layer3", "sine", None]
    highest = max(peak["loading_bytes"], peak["running_bytes"])
    assert peak[f"{peak['during']}_bytes"] == highest == latency["peak_memory_bytes"]
    assert sum(filter(None, memory(result, "bytes").values())) == pytest.approx(highest, abs=8)
    assert_quiet(result)


@pytest.mark.parametrize(
    "flags",
    [[], ["--arena", "off"], ["--threads", 2], ["--config", "session.disable_prepacking=1"]],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_little_is_unexplained(layers, flags):
    result = profile_layers(layers, *flags)
    for when in ("loading_bytes", "running_bytes"):
        assert abs(memory(result, when)["unexplained"]) < 0.1 * result["memory_peak"][when]
    assert (memory(result)["prepacked"] == 0) == ("--config" in flags)


def test_mapped_weights_count_as_far_as_they_are_read(save, tmp_path):
    path = save(costly.table_and_layers(ROWS, WIDTH), save_as_external_data=True)
    np.savez(tmp_path / "first_row.npz", ids=np.zeros(TOKENS, np.int64))
    result = profile(path, "--inputs", tmp_path / "first_row.npz")
    assert memory(result)["weights"] < 4 * ROWS * WIDTH / 2
    assert abs(memory(result)["unexplained"]) < 0.1 * result["memory_peak"]["running_bytes"]


def test_the_largest_request_decides(save, tmp_path):
    (tmp_path / "requests").mkdir()
    for i, tokens in enumerate([8, 9, 10, TOKENS]):
        np.savez(tmp_path / f"requests/{i}.npz", ids=np.zeros(tokens, np.int64))
    result = profile(save(costly.table_and_layers(4, 64)), "--data", tmp_path / "requests")
    assert result["live_tensors"][0]["shape"] == f"float32[2,{TOKENS},64]"
    assert memory(result)["tensors"] == pytest.approx(4 * 4 * TOKENS * 64, rel=0.01)


def test_a_loop_holds_one_round_and_every_branch(save):
    result = profile(save(small_models.nested()))
    matrix = 4 * 96 * 96
    assert memory(result)["prepacked"] == 4 * matrix
    assert 3 * matrix <= memory(result)["tensors"] < 6 * matrix
    assert None not in [part["dur_us"] for part in result["load_parts"]]


def test_a_weight_that_is_also_gathered_is_held_twice(save):
    g = Graph()
    table = g.weight(256, 64)
    rows = g.op("Gather", table, g.input("ids", [4], onnx.TensorProto.INT64))
    parts = memory(profile(save(g.model(g.op("Gemm", rows, table, transB=1)))))
    assert parts["weights"] == parts["prepacked"] == 4 * 256 * 64


@pytest.mark.skipif(not SWIFTSHADER, reason="needs SwiftShader")
def test_weights_on_a_device_are_not_the_hosts(save):
    path = save(small_models.device_chain("Softmax"))
    parts = memory(profile(path, *WEBGPU))
    assert parts["weights"] == parts["prepacked"] == 0
    assert "host alone" in run("profile", path, *WEBGPU, "--runs", 2, "--by", "memory").out


def test_the_screens(mlp):
    command = ["profile", mlp, "--ort", PINNED, "--threads", 1, "--runs", 2, "--warmup", 1]
    usual, asked = run(*command).out, run(*command, "--by", "load,memory").out
    assert "to a first answer" in usual and "(--by memory)" in usual
    for row in ("optimizing the graph", "prepacked copies", "measured peak", "(input)"):
        assert row in asked and row not in usual
    table = run(*command, "--by", "load", "--format", "csv").out.splitlines()
    assert table[0] == "part,dur_us,share" and len(table) == 8


def test_an_arena_that_holds_memory(save):
    path = save(costly.large_activations())
    result = profile(path)
    found = finding(result, "high-memory")
    assert found["remedy"]["name"] == "arena" and found["nodes"][0] == "join"
    saved = peak_in_python(path) - peak_in_python(path, found["fix"].splitlines()[-1])
    assert saved == pytest.approx(memory(result)["slack"], rel=0.25) and saved > 50e6

    # Without an arena, what the runs take is what is alive.
    cured = profile(path, "--arena", "off")
    grown = cured["memory_peak"]["running_bytes"] - cured["memory_peak"]["loading_bytes"]
    assert grown == pytest.approx(memory(cured)["tensors"], rel=0.1)
    assert_quiet(cured)
    assert_quiet(profile(save(costly.large_activations(side=192), "smaller.onnx")))


def test_copies_of_a_shared_weight(save):
    path = save(costly.shared_weight(readers=128))
    old = profile(path, ort="1.17.3")
    assert finding(old, "high-memory")["remedy"]["name"] == "config.session.disable_prepacking"
    cured = profile(path, "--config", "session.disable_prepacking=1", ort="1.17.3")
    assert cured["latency"]["peak_memory_bytes"] < old["latency"]["peak_memory_bytes"] / 3
    assert_quiet(cured)

    # Later releases keep one copy, though they still make them all.
    path = save(costly.shared_weight(readers=1500), "longer.onnx")
    new = profile(path, runs=1)
    assert memory(new)["prepacked"] == 4 * 512 * 512 and not finding(new, "high-memory")
    found = finding(new, "slow-load")
    assert "goes to prepacking" in found["message"] and "disable_prepacking" in found["fix"]


def test_shape_arithmetic_slows_the_load(save):
    found = finding(profile(save(costly.shape_arithmetic(400)), runs=1), "slow-load")
    assert found["remedy"]["name"] == "fix-shapes"
    assert "goes to optimizing" in found["message"] and "7,200 only compute" in found["message"]
    cured = profile(save(costly.shape_arithmetic(400, fixed=True), "fixed.onnx"), runs=1)
    assert len(cured["nodes"]) <= 1600 and "Shape" not in by(cured["ops"], "op")
    assert_quiet(cured)


def test_many_nodes_slow_the_load(save, tmp_path, monkeypatch):
    path = save(costly.long_chain(12_000))
    found = finding(profile(path, runs=3), "slow-load")
    assert found["remedy"]["name"] == "opt-level"
    monkeypatch.chdir(tmp_path)
    program = {"onnxruntime": onnxruntime, "options": onnxruntime.SessionOptions()}
    exec(found["fix"].split("\n", 1)[1], program)
    feeds = {"x": np.ones(4, np.float32)}
    expected = onnxruntime.InferenceSession(path).run(None, feeds)
    got = program["session"].run(None, feeds)
    np.testing.assert_array_equal(got, expected)
    assert_quiet(profile("sooner.onnx", "--opt-level", "none", runs=1))
