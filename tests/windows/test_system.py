"""What src/os/windows promises: workers, Ctrl-C, atomic output, and text in any alphabet."""

import os
import re
import subprocess

import pytest

import wine
from harness import BUILD, PINNED, by, data, environment, fails, library, profile, report, run

HELPERS = BUILD / "tests/windows"
FAULTY = HELPERS / "libfaulty_ort.dll"


def helper(name, *args, env=None, **options):
    command = [wine.launcher(HELPERS / f"{name}.exe"), *args]
    done = subprocess.run(
        command, env=environment(**env or {}), capture_output=True, timeout=600, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode()


def faulty(mode, **more):
    return {"FAULTY_MODE": mode, "FAULTY_REAL": wine.windows_path(library(PINNED))} | more


@pytest.mark.parametrize(
    "name",
    ["channel", "freezing", "handles", "batch-files", "finding", "files", "memory", "clocks"],
)
def test_the_system_layer(name, tmp_path):
    helper("os_checks", name, cwd=tmp_path)


def test_a_rename_waits_for_a_virus_scanner(tmp_path):
    helper("os_checks", "patience", cwd=tmp_path)


def test_four_gigabytes_are_written_at_once():
    helper("os_checks", "large-write")


def test_only_windows_own_dlls_are_needed():
    for binary in [*BUILD.glob("*.exe"), *BUILD.glob("*.dll"), *BUILD.glob("lib/**/*.dll")]:
        headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", binary], text=True)
        needed = set(re.findall(r"dll name: (\S+)\.dll", headers.lower()))
        assert needed and needed <= {"kernel32", "ntdll", "advapi32", "msvcrt"}, binary


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("crash", ["crashed (Access violation)", "--ort"]),
        ("overflow", ["crashed (Stack overflow)"]),
        ("exit", ["crashed (exit status 7)"]),
    ],
)
def test_a_crash_is_named(mode, words, mlp, tmp_path):
    words = [PINNED, "mlp.onnx", "about to fail", *words]
    fails("profile", mlp, "--ort", FAULTY, env=faulty(mode, TMPDIR=tmp_path), saying=words)
    assert not list(tmp_path.iterdir())


def test_a_hang_is_stopped(mlp, tmp_path):
    env = faulty("hang", TMPDIR=tmp_path)
    fails("profile", mlp, "--ort", FAULTY, "--timeout", 2, env=env, saying=["timed out"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("action", "status"), [("ctrl-c", 130), ("ctrl-break", 130), ("close", 143), ("kill", 1)]
)
def test_an_interrupt_leaves_nothing(action, status, mlp, tmp_path):
    scratch, started = tmp_path / "scratch", tmp_path / "started"
    scratch.mkdir()
    command = [BUILD / "ortscope.exe", "profile", mlp, "--ort", FAULTY, "-o", scratch / "r.json"]
    env = faulty("hang", FAULTY_LOG=started, TMPDIR=scratch)
    said = helper("console", action, started, *command, env=env)
    assert said == f"status {status}, worker ended\n"
    assert action == "kill" or not list(scratch.iterdir())


def test_an_output_is_replaced_whole_or_not_at_all(nested_trace, tmp_path):
    output, other_name = tmp_path / "out.json", tmp_path / "other"
    output.write_text("old")
    os.link(output, other_name)
    fails("export", "-", "--to", "perfetto", "-o", output, stdin=b"no trace", saying=["stdin"])
    assert output.read_text() == "old"
    run("export", nested_trace, "--to", "perfetto", "-o", output)
    assert output.read_bytes() == run("export", nested_trace, "--to", "perfetto").stdout
    assert other_name.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [other_name, output]


def test_an_input_is_not_overwritten_under_another_name(nested_trace, tmp_path):
    trace = tmp_path / "trace.json"
    trace.write_bytes(nested_trace.read_bytes())
    os.link(trace, tmp_path / "linked.json")
    for name in ["TRACE.JSON", "linked.json", wine.windows_path(trace)]:
        fails("report", "trace.json", "-o", name, cwd=tmp_path, saying=["overwritten"], status=2)
    line = f"{wine.windows_path(BUILD / 'ortscope.exe')} report - -o trace.json < trace.json"
    env = os.environ | wine.ENVIRONMENT
    done = subprocess.run(
        [wine.WINE, "cmd", "/c", line], cwd=tmp_path, env=env, capture_output=True
    )
    assert b"overwritten" in done.stderr
    assert trace.read_bytes() == nested_trace.read_bytes()


def test_the_standard_streams_pass_bytes_unchanged(nested_trace):
    assert b"\r" not in run("report", nested_trace).stdout
    packed = subprocess.check_output(["gzip", "-c", nested_trace])
    assert report("-", stdin=packed)["ops"] == report(nested_trace)["ops"]


def test_a_long_path_in_many_alphabets(nested_trace, tmp_path):
    folder = tmp_path.joinpath(*["données 模型 🙂 " + "x" * 60] * 4)
    folder.mkdir(parents=True)
    (folder / "é.json").write_bytes(nested_trace.read_bytes())
    run("report", wine.windows_path(folder / "é.json"), "-o", folder / "отчёт.txt")
    assert "é.json" in (folder / "отчёт.txt").read_text()


def test_the_machine_and_the_memory_are_described(mlp):
    result = profile(mlp, "--by", "memory")
    machine = result["machine"]
    assert machine["cpu"] and machine["cpus"] == len(os.sched_getaffinity(0))
    assert machine["memory_bytes"] > result["memory_peak"]["loading_bytes"] > 0
    parts = by(result["memory_parts"], "part")
    assert parts["freed"]["bytes"] is None
    assert parts["runtime"]["bytes"] > 0


def test_runtimes_lists_the_cache():
    paths = [wine.host_path(row["path"]) for row in data("runtimes")["runtimes"]]
    assert library(PINNED).resolve() in paths
