"""`record` on Python programs, on programs that use the C API, and on those that it cannot see."""

import json
import subprocess

import numpy as np
import pytest
from windows_python import ODD_NAME, PYTHON, call, helper, script, settings

import wine
from captures import NEW, OLD, numbered_model, numbers, numbers_by_label, span
from harness import BINARY, BUILD, fails, library, run

both_kinds = pytest.mark.parametrize("release", [OLD, NEW])
OUTPUTS = ["--save-trace", "trace.json", "-o", "report.json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    path = tmp_path / ODD_NAME
    path.mkdir()
    monkeypatch.chdir(path)
    numbered_model(path / "m.onnx")
    return path


def outcome(folder):
    assert not (folder / "trace.json.partial").exists()
    return json.loads((folder / "report.json").read_text()), numbers(folder / "trace.json")


@both_kinds
def test_python_with_a_child_its_streams_and_its_requests(release, folder):
    child = script("run(load('enfant é.onnx'), 6, 9)")[1:]
    numbered_model(folder / "enfant é.onnx")
    program = script(f"""
    import subprocess
    session = load()
    run(session, 1, 5)
    subprocess.run([sys.executable, *{child!r}], check=True)
    run(session, 10, 15)
    print(ort.__version__, input(), sys.argv[1:]), print("aside", file=sys.stderr)
    sys.exit(7)
    """)
    words = ['a "b" \\', "", "%PATH% é"]
    flags = [*OUTPUTS, "--window", "4-11", "--save-requests", "saved é"]
    options = {"env": settings(release), "stdin": b"typed\n", "status": 7}
    done = run("record", *flags, "--", *program, *words, **options)
    assert done.out == f"{release} typed {words}\r\n" and done.err.endswith("aside\r\n")
    assert numbers_by_label(folder / "trace.json") == {
        "m.onnx": [4, 5, 10, 11],
        "enfant é.onnx": span(6, 9),
    }
    report, _ = outcome(folder)
    assert report["trace"]["complete"] and report["record"]["runs"] == 15
    # Only a second session makes the window's first run a cold one.
    assert (report["runs"][0]["warmup"] and report["trace"]["warmup_runs"] > 0) or release == NEW
    saved = {wine.host_path(row["model"]).name: row["folder"] for row in report["saved_requests"]}
    files = sorted((folder / saved["m.onnx"].replace("\\", "/")).iterdir())
    assert [len(np.load(file)["x"]) for file in files] == [4, 5, 10, 11]


@pytest.mark.parametrize(
    ("flags", "expected"), [(["--for", 900], span(1, 3)), (["--after", 900, "--for", 1], [])]
)
def test_a_window_by_time(flags, expected, folder):
    run("record", *OUTPUTS, *flags, "--", *script("run(load(), 1, 3)"), env=settings(NEW))
    report, held = outcome(folder)
    assert held == expected and report["record"]["runs"] == 3


@pytest.mark.parametrize(
    ("release", "key"), [(NEW, "ctrl-c"), (OLD, "ctrl-c"), (OLD, "ctrl-break-both")]
)
def test_an_interrupt_ends_the_program_and_gives_the_report(release, key, folder):
    program = script("""
    session = load()
    run(session, 1, 9)
    with open("started", "w") as file:
        print(os.getpid(), file=file)
    while True:
        time.sleep(0.05)
    """)
    command = [BUILD / "ortscope.exe", "record", *OUTPUTS, "--", *program]
    said = call(helper("console"), key, "started", *command, **settings(release))
    report, held = outcome(folder)
    assert said == f"status {report['record']['exit_status']}, worker ended\n"
    assert held == span(1, 9) and report["trace"]["complete"]
    assert key != "ctrl-c" or report["record"]["exit_status"] == 130


def test_the_runs_of_an_old_release_survive_a_crash(folder):
    program = script("""
    import ctypes
    kernel = ctypes.windll.kernel32
    kernel.SetErrorMode(2)  # No debugger is to start.
    session = load()
    run(session, 1, 9)
    kernel.CreateThread(None, 0, 8, None, 0, None)
    time.sleep(600)
    """)
    run("record", *OUTPUTS, "--", *program, env=settings(OLD), status=0xC0000005 % 256)
    report, held = outcome(folder)
    assert held == span(1, 9) and "Access violation" in " ".join(report["notes"])


@both_kinds
def test_a_program_that_wraps_the_table(release, folder):
    program = [helper("api_windows"), library(release), "m.onnx", "without-windows"]
    run("record", *OUTPUTS, "--window", "11-20", "--", *program)
    report, held = outcome(folder)
    assert held == span(11, 20) and report["trace"]["complete"]
    assert wine.host_path(report["sessions"][0]["model"]) == folder / "m.onnx"


def test_a_program_that_is_linked_to_the_runtime_is_not_started(folder):
    source = b"void *OrtGetApiBase(void); int main(void) { return !OrtGetApiBase(); }"
    compiler = ["x86_64-w64-mingw32-gcc-posix", "-xc", "-", "-xnone", library(NEW)]
    subprocess.run([*compiler, "-o", "app.exe"], input=source, check=True)
    fails("record", *OUTPUTS, "--", ".\\app", saying=["was not started", "ortscope_ort_wrap("])
    assert sorted(path.name for path in folder.iterdir()) == ["app.exe", "m.onnx"]


def test_any_other_program_gets_advice(folder):
    run("record", *OUTPUTS, "--", "cmd", "/c", "exit")
    (note,) = (note for note in outcome(folder)[0]["notes"] if "could not be watched" in note)
    assert "ortscope_ort_wrap(" in note and "-I" in note and "LD_PRELOAD" not in note


def test_the_advice_also_comes_while_the_program_runs(folder):
    command = [BINARY, "record", *OUTPUTS, "--", PYTHON, "-I", "-c", "input()"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as recording:
        warning = recording.stderr.readline().decode()
        recording.communicate(b"\n")
    assert "ortscope_ort_wrap(" in warning and warning.endswith("`ortscope report`.\n")
    assert "-I" in warning and outcome(folder)[1] == []


def test_what_cannot_work_is_refused():
    fails("record", "--signal", "USR1", "--", "cmd", saying=["has none", "--window"], status=2)
    fails("record", "--", "absent", saying=["no such program"])
