"""Bad models, and runtimes that refuse, crash or hang."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper

from harness import BINARY, BUILD, PINNED, environment, fails, library, profile
from models import small_models
from models.builder import Graph


def refuses(model, *flags, saying, ort=PINNED, **options):
    return fails("profile", model, "--ort", ort, *flags, saying=saying, **options)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!doctype html>", "HTML"),
        (b'[\n{"cat" : "Session"}]', "ortscope report"),
        (small_models.mlp().SerializeToString()[:5000], "cut off"),
        (b"\x00\x01\x02 not a model", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model(content, words, tmp_path):
    (tmp_path / "given.onnx").write_bytes(content)
    refuses(tmp_path / "given.onnx", saying=["given.onnx", words])


def test_the_size_limit(tmp_path):
    with open(tmp_path / "huge.onnx", "wb") as file:
        file.truncate(2**31)
    refuses(tmp_path / "huge.onnx", saying=["2 GiB", "external data"])


def test_the_nesting_limit(tmp_path):
    def field(number, payload):
        size = len(payload)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + payload

    graph = b""
    for _ in range(65):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    (tmp_path / "deep.onnx").write_bytes(b"\x08\x08" + field(7, graph))
    refuses(tmp_path / "deep.onnx", saying=["limit of 64"])


def test_a_cycle(save):
    g = Graph()
    g.op("Add", g.input("x", [1]), "b", out="a", name="ring")
    g.op("Neg", "a", out="b", name="ring2")
    refuses(save(g.model(g.op("Relu", "b", name="after"))), saying=["cycle", "ring"])


@pytest.fixture
def external(save):
    return save(small_models.mlp(), save_as_external_data=True, location="weights.bin")


def test_external_data(external):
    data = external.with_name("weights.bin")
    assert profile(external)["ops"]
    refuses(external, "--save-trace", data, saying=["overwritten"], status=2)
    os.truncate(data, 20000)
    refuses(external, saying=["weights.bin", "20000", "again"])
    data.unlink()
    refuses(external, saying=["weights.bin", "missing"])


def test_external_data_outside_the_folder(external, tmp_path):
    (tmp_path / "inner").mkdir()
    model = onnx.load(external, load_external_data=False)
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "inner/weights.bin").symlink_to(tmp_path / "weights.bin")
    refuses(tmp_path / "inner/m.onnx", saying=["outside"])
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    refuses(tmp_path / "inner/m.onnx", saying=["../weights.bin", "outside"])


def test_a_hub_caches_links_are_fine(external, tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    for blob, name in enumerate(["model.onnx", "weights.bin"]):
        (tmp_path / name).rename(tmp_path / f"blobs/{blob}")
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert profile(tmp_path / "snapshot/model.onnx")["ops"]


@pytest.mark.parametrize("version", [{"ir_version": 10}, {"opset": 21}])
def test_a_model_too_new(version, save):
    g = Graph()
    model = save(g.model(g.op("Relu", g.input("x", [1])), **version))
    message = refuses(model, ort="1.13.1", saying=["model.onnx", "1.13.1", "too new", "--ort"])
    assert ".cc:" not in message


def test_an_unknown_operator(save):
    g = Graph()
    model = save(g.model(g.op("Mine", g.input("x", [1]), domain="org.example")))
    refuses(model, saying=["Mine", "--custom-ops"])
    refuses(model, "--custom-ops", library(PINNED), saying=["custom-op library"])


def test_inputs_that_the_model_rejects(save, tmp_path):
    g = Graph()
    model = save(g.model(g.op("Reshape", g.input("x", ["n"]), g.ints([7, 11]), name="picky")))
    refuses(model, saying=["model.onnx", PINNED, "picky", "float32[128]", "--dim"])
    np.savez(tmp_path / "i.npz", input_ids=np.full((1, 3), 999))
    refuses(save(small_models.decoder()), "--inputs", tmp_path / "i.npz", saying=["999"])


def test_a_sequence_input(save):
    g = Graph()
    g.inputs.append(helper.make_tensor_sequence_value_info("items", T.FLOAT, [2]))
    refuses(
        save(g.model(g.op("ConcatFromSequence", "items", axis=0))), saying=["items", "sequence"]
    )


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("crash", [PINNED, "crashed", "Segmentation", "mlp.onnx", "about to fail", "--ort"]),
        ("hang", [PINNED, "timed out", "mlp.onnx", "--timeout"]),
        ("ancient", ["1.12.1", "oldest"]),
    ],
)
def test_a_faulty_runtime(mode, words, mlp, tmp_path):
    env = {"FAULTY_MODE": mode, "FAULTY_REAL": library(PINNED), "TMPDIR": tmp_path}
    timeout = 3 if mode == "hang" else 60
    refuses(mlp, "--timeout", timeout, ort=BUILD / "tests/libfaulty_ort.so", env=env, saying=words)
    assert not list(tmp_path.iterdir())


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_nothing(number, save, tmp_path):
    library(PINNED)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    model = save(small_models.counting_loop(2**60))
    command = [BINARY, "profile", model, "--ort", PINNED, "-o", scratch / "r.json"]
    with subprocess.Popen(command, env=environment(TMPDIR=scratch)) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        worker = wait_for(lambda: children.read_text().split())[0]
        wait_for(lambda: "libonnxruntime" in Path(f"/proc/{worker}/maps").read_text())
        assert b"ORT_DISABLE_TELEMETRY=1" in Path(f"/proc/{worker}/environ").read_bytes()
        process.send_signal(number)
        assert process.wait(30) == -number
    wait_for(lambda: not is_alive(worker))
    assert number == signal.SIGKILL or not list(scratch.iterdir())


@pytest.mark.unsanitized
def test_running_out_of_memory():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (48 << 20, 48 << 20))

    lines = b"".join(b'{"name":"%d_kernel_time","ts":1,"dur":1}\n' % i for i in range(500_000))
    fails("report", "-", stdin=lines, preexec_fn=limit, saying=["out of memory"])


def test_a_model_too_new_for_the_newest_release_is_not_sent_to_that_release(save):
    g = Graph()
    model = save(g.model(g.op("Relu", g.input("x", [1])), ir_version=99))
    assert f"--ort {PINNED}" not in refuses(model, saying=["too new", "lower opset"])
