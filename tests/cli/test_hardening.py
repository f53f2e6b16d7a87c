"""Limits, and a machine that fails us: each ends cleanly and loses nothing."""

import gzip
import json
import os
import resource
import shutil
import signal
import subprocess
import tarfile
import time

import onnx
import pytest

import traces
from harness import BINARY, PINNED, data, environment, fails, library, report, run
from models import slow_models

QUICK = ["--ort", PINNED, "--runs", 2, "--threads", 1]


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def capped(*args, saying):
    """Ten seconds of CPU time, and 1 GiB of address space."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    fails(*args, saying=saying, preexec_fn=limit)


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", [["export", "--to", "csv"], ["compare", "-"]])
def test_traces_past_a_limit(command, tmp_path):
    def endless(start, filler):
        """4 GiB once it is decompressed."""
        (tmp_path / "t.gz").write_bytes(
            gzip.compress(start) + gzip.compress(filler * (1 << 22)) * 1024
        )
        return [command[0], tmp_path / "t.gz", *command[1:]]

    capped(*endless(b'[{"cat" : "Node","name" :"', b"x"), saying=["16 MiB"])
    capped(*endless(b'[{"cat" : "Node","args" : {"a" : ', b"["), saying=["256"])
    capped(*endless(b'{"schema": 1, "command": "', b"x"), saying=["t.gz", "MiB"])


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", ["profile", "generate", "tune", "compare", "optimize"])
def test_models_past_a_limit(command, mlp, tmp_path):
    rest = {"compare": [mlp], "optimize": [tmp_path / "out.onnx"]}.get(command, [])
    with open(tmp_path / "huge.onnx", "wb") as file:
        file.truncate(2**31)
    capped(command, tmp_path / "huge.onnx", *rest, *QUICK, saying=["2 GiB"])
    if command != "generate":
        capped(command, mlp, *rest, *QUICK, "--dim", f"batch={2**40}", saying=["half", "memory"])


@pytest.mark.parametrize("extension", ["txt", "json", "html"])
def test_a_full_disk_keeps_the_old_file(extension, nested_trace, tmp_path):
    out, full = tmp_path / f"out.{extension}", limited(resource.RLIMIT_FSIZE, 100)
    out.write_text("old")
    fails("report", nested_trace, "-o", out, saying=[out, "cannot write"], **full)
    fails("export", nested_trace, "--to", "csv", "-o", out, saying=[out, "cannot write"], **full)
    assert os.listdir(tmp_path) == [out.name] and out.read_text() == "old"


def test_a_full_temporary_folder(mlp, tmp_path):
    done = run(
        "profile",
        mlp,
        *QUICK,
        env={"TMPDIR": tmp_path},
        status=3,
        **limited(resource.RLIMIT_FSIZE, 100),
    )
    assert "TMPDIR" in done.err and not os.listdir(tmp_path)


@pytest.mark.parametrize("folder", ["/proc", "/proc/absent"])
def test_a_folder_that_cannot_be_written(folder, mlp, nested_trace):
    """Not even root can write there."""
    for args in (
        ["report", nested_trace, "-o", f"{folder}/r.html"],
        ["export", nested_trace, "-o", f"{folder}/r.csv"],
        ["profile", mlp, "--save-trace", f"{folder}/t.json"],
        ["optimize", mlp, f"{folder}/m.onnx"],
        ["record", "--save-trace", f"{folder}/t.json", "true"],
    ):
        fails(*args, saying=[folder])
    fails("profile", mlp, *QUICK, env={"TMPDIR": folder}, saying=[folder, "TMPDIR"])
    fails("runtimes", "install", PINNED, env={"ORTSCOPE_CACHE": folder}, saying=[folder])


def test_a_closed_pipe(mlp, nested_trace, tmp_path):
    for args in (["profile", mlp, *QUICK], ["export", nested_trace, "--to", "jsonl"]):
        reader, writer = os.pipe()
        os.close(reader)
        command, env = [BINARY, *map(str, args)], environment(TMPDIR=tmp_path)
        done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=env)
        os.close(writer)
        assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (-signal.SIGPIPE, b"", [])


def test_awkward_paths_in_a_comma_locale(tmp_path):
    folder = tmp_path / "my módels 模型 [1]*"
    folder.mkdir()
    subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"], capture_output=True
    )
    env = {"TMPDIR": folder, "LOCPATH": folder, "LC_ALL": "de_DE.UTF-8"}
    model, trace, out = folder / "a b é.onnx", folder / "trace ü.json", folder / "schnell ß.onnx"
    onnx.save(
        slow_models.prelu(False),
        model,
        save_as_external_data=True,
        location="wé ights",
        size_threshold=0,
    )
    result = data("profile", model, *QUICK, "--time", "0.5", "--save-trace", trace, env=env)
    assert result["model"]["path"] == str(model) and 0 < result["ops"][0]["share"] < 1
    assert report(trace, "--model", model, env=env) == report(trace, "--model", model)
    assert data("optimize", model, out, *QUICK, "--keep-all", env=env)["result"]["changed"]
    assert (
        data("compare", model, out, *QUICK, "--margin", "2.5%", env=env)["comparison"]["margin"]
        == 0.025
    )
    assert "never used" in run("record", "--save-trace", trace, "true", env=env).out


@pytest.fixture
def slow_npm(tmp_path):
    """A stand-in that hands out a release once the file `go` is there."""
    (tmp_path / "bin").mkdir()
    with tarfile.open(tmp_path / "package.tgz", "w:gz", compresslevel=0) as package:
        for arch in ("x64", "arm64"):
            package.add(library("1.13.1"), f"package/bin/napi-v3/linux/{arch}/libonnxruntime.so.1")
    (tmp_path / "bin/npm").write_text(f"""#!/bin/sh
        for folder; do :; done
        touch "$folder/begun"
        until [ -e {tmp_path}/go ]; do sleep 0.02; done
        cp {tmp_path}/package.tgz "$folder/onnxruntime-node-1.13.1.tgz"
    """)
    (tmp_path / "bin/npm").chmod(0o755)
    env = environment(
        ORTSCOPE_CACHE=tmp_path / "cache", PATH=f"{tmp_path}/bin:{os.environ['PATH']}"
    )

    def start():
        before = len(list(tmp_path.rglob("begun")))
        process = subprocess.Popen(
            [BINARY, "runtimes", "install", "1.13.1", "--format", "json"],
            env=env,
            stdout=subprocess.PIPE,
        )
        while len(list(tmp_path.rglob("begun"))) == before:
            assert process.poll() is None
            time.sleep(0.01)
        return process

    return start


def test_two_fetches_at_once(slow_npm, tmp_path):
    both = [slow_npm(), slow_npm()]
    (tmp_path / "go").touch()
    assert [json.loads(each.communicate()[0])["runtimes"][0]["version"] for each in both] == [
        "1.13.1"
    ] * 2
    assert os.listdir(tmp_path / "cache/runtimes") == ["1.13.1"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fetch(number, slow_npm, tmp_path):
    first = slow_npm()
    first.send_signal(number)
    assert first.wait() == -number and not (tmp_path / "cache/runtimes/1.13.1").exists()
    assert number == signal.SIGKILL or not os.listdir(tmp_path / "cache/runtimes")
    second = slow_npm()
    (tmp_path / "go").touch()
    assert json.loads(second.communicate()[0])["runtimes"][0]["error"] is None


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "command",
    [["report", "--format", "html"], ["export", "--to", "perfetto"], ["compare", "copy.json"]],
)
def test_running_out_of_memory_at_any_point(command, tmp_path):
    events = [
        traces.node(f"/m{i % 50}/n{i}", "Add", 3 * i, 2, inputs=[{"float": [i]}])
        for i in range(5000)
    ]
    path = traces.write(tmp_path / "t.json", [*events, traces.model_run(0, 24000)])
    shutil.copy(path, tmp_path / "copy.json")
    ends = [
        subprocess.run(
            [BINARY, command[0], path, *command[1:]],
            cwd=tmp_path,
            capture_output=True,
            **limited(resource.RLIMIT_DATA, mib << 19),
        )
        for mib in [*range(2, 50, 5), 999]
    ]
    assert {done.returncode for done in ends} == {0, 3}
    assert all(
        b"memory" in done.stderr if done.returncode else done.stdout == ends[-1].stdout
        for done in ends
    )
