"""Installations, used from outside the checkout."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import tempfile

import pytest

from harness import BUILD, PINNED, ROOT, environment, library, report, run

pytestmark = pytest.mark.unsanitized

READER = ROOT / "tests/helpers/api_reader.c"
ORT_HEADERS = ROOT / "build/ort-header/include/onnxruntime/core/session"
CC = os.environ.get("CC", "cc")


def call(*command, cwd="/", **extra):
    env = environment(**extra)
    for name in ["ORTSCOPE_BUILD", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "MAKEFLAGS"]:
        env.pop(name, None)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(folder)) for path in files}


def pkg_config(prefix, *flags):
    folder = next(prefix.rglob("pkgconfig"))
    return call("pkg-config", *flags, "ortscope", PKG_CONFIG_PATH=folder).split()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged for one place, and then moved to another."""
    folder = tmp_path_factory.mktemp("install")
    places = [f"BUILD={BUILD}", f"DESTDIR={folder}", "PREFIX=/opt/scope"]
    call("make", "--old-file=all", "install", *places, cwd=ROOT)
    return (folder / "opt/scope").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libortscope.so")).parent


def check_reader(program, trace, shared, libdir):
    assert ("libortscope.so.0" in call("readelf", "-d", program)) == shared
    text = call(program, trace, "format=json", LD_LIBRARY_PATH=libdir)
    assert json.loads(text) == report(trace)


def test_the_program_comes_with_its_files(prefix, libdir):
    assert call(prefix / "bin/ortscope", "--version") == run("--version").out
    assert run("--version").out.split()[1:] == pkg_config(prefix, "--modversion")
    assert files_in(libdir / "ortscope") == files_in(BUILD / "lib/ortscope")


def test_the_library_exports_the_header_and_nothing_foreign(prefix, libdir):
    header = (prefix / "include/ortscope.h").read_text()
    declared = set(re.findall(r"ORTSCOPE_API [^(;#]*?(ortscope_\w+)\(", header))
    listing = call("nm", "-D", "--defined-only", libdir / "libortscope.so")
    exported = {line.split()[-1] for line in listing.splitlines()}
    assert declared == {name for name in exported if not name.startswith("ortscope_hook_")}


@pytest.mark.parametrize("shared", [True, False])
def test_pkg_config(prefix, libdir, nested_trace, tmp_path, shared):
    flags = pkg_config(prefix, "--cflags", "--libs", *([] if shared else ["--static"]))
    flags = [f if shared or f != "-lortscope" else "-l:libortscope.a" for f in flags]
    call(CC, READER, *flags, "-o", tmp_path / "reader")
    check_reader(tmp_path / "reader", nested_trace, shared, libdir)


def test_find_package(prefix, libdir, nested_trace, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(ortscope 0.1 REQUIRED)
        foreach(kind ortscope static)
          add_executable(with_${{kind}} "{READER}")
          target_link_libraries(with_${{kind}} ortscope::${{kind}})
        endforeach()""")
    call("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    call("cmake", "--build", tmp_path)
    check_reader(tmp_path / "with_ortscope", nested_trace, True, libdir)
    check_reader(tmp_path / "with_static", nested_trace, False, libdir)


@pytest.mark.skipif(not ORT_HEADERS.exists(), reason="fetching ORT's header needs a conda tool")
@pytest.mark.parametrize("release", ["1.24.3", PINNED])
def test_the_example_profiles_forty_runs(prefix, libdir, mlp, tmp_path, release):
    ort = library(release)
    soname = re.search(r"soname: \[(.*)\]", call("readelf", "-d", ort))[1]
    (tmp_path / soname).symlink_to(ort)
    flags = [f"-I{ORT_HEADERS}", *pkg_config(prefix, "--cflags", "--libs"), ort]
    call(CC, ROOT / "examples/window.c", *flags, "-o", tmp_path / "window")
    trace = tmp_path / "trace.json"
    text = call(tmp_path / "window", mlp, trace, LD_LIBRARY_PATH=f"{libdir}:{tmp_path}")
    assert "MatMul" in text and "The window held 40 runs." in text
    calls = {row["op"]: row["calls"] for row in report(trace, "--select", "all")["ops"]}
    assert calls == {"MatMul": 3 * 40, "Tanh": 3 * 40}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed in a repository of its own."""
    folder = tmp_path_factory.mktemp("source") / "ortscope"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns("build", ".git", ".*_cache"))
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in [["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]]:
        call("git", *step, cwd=folder)
    return folder


def configured(name):
    found = re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found else ""


def pip(python, command, *arguments):
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir"]
    # Compiling is most of the time, and the optimizer most of that.
    quick = {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
    # The copy has no build folder, where `make test-cuda` puts its nvcc.
    inherited = ["ORTSCOPE_NVCC"]
    if shutil.which("ccache"):
        # Built inside its source, each copy has the same relative paths, and shares the objects.
        quick |= {"SKBUILD_BUILD_DIR": "build", "CMAKE_C_COMPILER_LAUNCHER": "ccache"}
        quick |= {"CCACHE_BASEDIR": tempfile.gettempdir(), "CCACHE_NOHASHDIR": 1}
    if configured("CMAKE_C_COMPILER_LAUNCHER") == "ccache":
        # With the same flags, it shares those of the checkout too.
        quick["SKBUILD_CMAKE_BUILD_TYPE"] = configured("CMAKE_BUILD_TYPE") or "RelWithDebInfo"
        inherited += ["CMAKE_C_COMPILER", "ORTSCOPE_STRICT"]
    else:
        quick["CCACHE_DIR"] = BUILD / "ccache"
    quick["SKBUILD_CMAKE_DEFINE"] = ";".join(f"{name}={configured(name)}" for name in inherited)
    call(python, "-m", "pip", command, *offline, *arguments, **quick)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_a_working_command(repository, mlp, tmp_path, source):
    # A new environment, never activated, that borrows pip, the build backend and onnxruntime.
    venv, python = tmp_path / "venv", tmp_path / "venv/bin/python"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    packages = next(venv.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    target = f"git+file://{repository}"
    if source == "wheel":
        pip(python, "wheel", "--wheel-dir", tmp_path, repository)
        (target,) = tmp_path.glob("ortscope-*-py3-none-linux_*.whl")
    pip(python, "install", target)

    (metadata,) = packages.glob("ortscope-*.dist-info/METADATA")
    assert "Requires-Dist" not in metadata.read_text()
    assert f"Version: {run('--version').out.split()[1]}\n" in metadata.read_text()
    assert files_in(packages / "ortscope") >= {"py.typed", "bin/ortscope", "lib/libortscope.so"}
    assert files_in(packages / "ortscope/lib/ortscope") == files_in(BUILD / "lib/ortscope")

    flags = ["--runs", 3, "--threads", 1, "--format", "json"]
    result = json.loads(call(venv / "bin/ortscope", "profile", mlp, *flags))
    assert result["latency"]["samples"] == 3
    assert {row["op"] for row in result["ops"]} == {"MatMul", "Tanh"}
    assert "site-packages/onnxruntime/capi" in result["runtime"]["path"]
