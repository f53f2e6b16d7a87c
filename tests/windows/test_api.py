"""The C API and the Python package, from an installation in a folder with an awkward name."""

import json
import re
import shutil
import subprocess

import pytest
from windows_python import ODD_NAME, PYTHON, call, helper, script, settings

import wine
from captures import NEW, OLD, numbered_model, numbers, numbers_by_label, span
from harness import BUILD, ROOT, library, report

both_kinds = pytest.mark.parametrize("release", [OLD, NEW])


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / ODD_NAME
    (path / "tmp").mkdir(parents=True)
    numbered_model(path / "m.onnx")
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Holds what a wheel does."""
    path = tmp_path_factory.mktemp("site") / ODD_NAME
    shutil.copytree(ROOT / "python/ortscope", path / "ortscope")
    output_of("cmake", "--install", BUILD, "--component", "runtime", "--prefix", path / "ortscope")
    return path


def exports(binary):
    listing = output_of("x86_64-w64-mingw32-objdump", "-p", binary)
    names = listing.partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0]
    return set(re.findall(r"\] (\w+)$", names, re.MULTILINE))


def test_the_dll_exports_the_header_and_nothing_foreign():
    header = (ROOT / "include/ortscope.h").read_text()
    declared = set(re.findall(r"ORTSCOPE_API [^(;#]*?(ortscope_\w+)\(", header))
    names = exports(BUILD / "ortscope.dll")
    assert declared == {name for name in names if not name.startswith("ortscope_hook_")}
    hooks = exports(BUILD / "lib/ortscope/ortscope_capture.dll")
    assert hooks and all(name.startswith("ortscope_hook_") for name in hooks)
    assert not exports(BUILD / "ortscope.exe")


def test_find_package(nested_trace, tmp_path):
    prefix = tmp_path / "prefix"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(ortscope 0.1 REQUIRED)
        foreach(kind ortscope static)
          add_executable(with_${{kind}} "{ROOT / "tests/helpers/api_reader.c"}")
          target_link_libraries(with_${{kind}} ortscope::${{kind}})
        endforeach()
        target_link_options(with_static PRIVATE -static)""")
    toolchain = f"-DCMAKE_TOOLCHAIN_FILE={ROOT / 'cmake/windows.cmake'}"
    choices = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DZLIB_USE_STATIC_LIBS=ON"]
    output_of("cmake", ".", toolchain, *choices, cwd=tmp_path)
    output_of("cmake", "--build", tmp_path)
    expected = report(nested_trace)
    assert json.loads(call(tmp_path / "with_static.exe", nested_trace, "format=json")) == expected

    shutil.copy(prefix / "bin/ortscope.dll", tmp_path)
    shutil.copy(nested_trace, tmp_path / "t.json")
    text = call("with_ortscope.exe", "t.json", "save=t.json", "format=json", cwd=tmp_path)
    assert json.loads(text)["ops"] == expected["ops"]
    assert (tmp_path / "t.json").read_bytes() == nested_trace.read_bytes()


def play(scenario, release, folder):
    arguments = [library(release), "m.onnx", scenario]
    said = call(helper("api_windows"), *arguments, cwd=folder, TMPDIR=folder / "tmp")
    assert not list((folder / "tmp").glob("*ortscope*"))
    return said.splitlines()


@both_kinds
def test_a_window_holds_its_own_runs_and_no_others(release, folder):
    play("in-order", release, folder)
    assert numbers_by_label(folder / "forty.json") == {"encoder": span(101, 140)}
    assert numbers_by_label(folder / "outer.json") == {"encoder": [1, 2], "decoder": [3, 4]}
    assert numbers_by_label(folder / "inner.json") == {"decoder": span(3, 6), "late": [7]}
    assert numbers_by_label(folder / "theirs.json") == {"m.onnx": [4, 5]}


@both_kinds
def test_no_run_is_lost_while_sessions_and_windows_come_and_go(release, folder):
    lines = [line.split() for line in play("at-once", release, folder)]
    runs = [tuple(map(int, line[1:])) for line in lines if line[0] == "run"]
    windows = [line[1:] for line in lines if line[0] == "window"]
    assert len(windows) == 16
    for name, *ticks in windows:
        starting, started, ending, ended = map(int, ticks)
        surely = {n for n, began, over in runs if began > started and over < ending}
        possibly = {n for n, began, over in runs if over > starting and began < ended}
        assert surely <= set(numbers(folder / f"{name}.json")) <= possibly


def from_site(site, release):
    return settings(release, site) | {"ORTSCOPE_BUILD": "", "PYTHONUTF8": 0}


@both_kinds
def test_pythons_window_and_commands(release, site, folder):
    program = script("""
    import ortscope
    ort.SessionOptions().register_custom_ops_library(ortscope.ops_library())
    session = load()
    run(session, 1, 3)
    with ortscope.window(session) as window:
        run(session, 4, 8)
    run(session, 9, 9)
    window.save("window.json")
    inputs = {"x": numpy.zeros(7, "f")}
    result = ortscope.profile("m.onnx", inputs=inputs, runs=3, warmup=1, threads=1)
    assert os.environ["TMP"] not in str(result) + str(result.to_dict()).replace("\\\\\\\\", "\\\\")
    print(window.report().trace.runs, result.runtime.version, result.inputs[0].shape)
    """)
    assert call(*program, cwd=folder, **from_site(site, release)) == f"5 {release} [7]\n"
    assert numbers(folder / "window.json") == span(4, 8)


def test_the_command_passes_on_the_status_of_a_recorded_program(site, folder):
    program = [wine.windows_path(PYTHON), *script("run(load(), 1, 4); sys.exit(9)")[1:]]
    command = [PYTHON, "-m", "ortscope", "record", "--format", "json", "--", *program]
    said = call(*command, cwd=folder, status=9, **from_site(site, NEW))
    assert json.loads(said)["trace"]["runs"] == 4
