"""Our library of operators as a DLL, on Microsoft's onnxruntime.dll."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import foreign
import wine
from harness import BUILD, PINNED, ROOT, library
from models import fused, quantizable
from rewriting import assert_close, optimize, outputs, stems

DLL = BUILD / "lib/ortscope/ortscope_ops.dll"
ENV = os.environ | wine.ENVIRONMENT
ORT_HEADERS = ROOT / "build/ort-header/include/onnxruntime/core/session"


def objdump(*args):
    return subprocess.check_output(["x86_64-w64-mingw32-objdump", *args], text=True)


def printed(*command, **options):
    done = subprocess.run(command, env=ENV, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_model():
    return [
        wine.WINE,
        BUILD / "tests/windows/run_model.exe",
        library(PINNED),
        wine.windows_path(DLL),
    ]


def test_it_needs_only_windows_and_exports_only_its_entry_points():
    headers = objdump("-p", DLL)
    assert set(re.findall(r"DLL Name: (.*)", headers)) == {"KERNEL32.dll", "msvcrt.dll"}
    names = headers.split("[Ordinal/Name Pointer] Table")[1].split("\n\n")[0]
    assert re.findall(r"\] (\w+)", names) == ["RegisterCustomOps", "napi_register_module_v1"]


def test_it_stays_loaded():
    assert (
        printed(wine.WINE, BUILD / "tests/windows/free_library.exe", DLL).strip() == "still loaded"
    )


@pytest.mark.parametrize("binary", [DLL, BUILD / "ortscope.exe"], ids=lambda path: path.name)
def test_no_wide_vector_needs_an_aligned_address(binary):
    """GCC does not align the stack for them. Streaming stores check their own address."""
    code = objdump("-d", "--no-show-raw-insn", binary)
    moves = set(re.findall(r"\t(vmov\w+) [^\n]*%[yz]mm", code))
    assert "vmovups" in moves
    assert not {move for move in moves if re.match("vmov(ap|dqa|nt)", move)} - {"vmovntps"}


def test_kernels_match_the_reference():
    on_windows = printed(wine.WINE, BUILD / "tests/windows/kernel_checks.exe")
    assert on_windows == printed(foreign.LINUX / "tests/kernel_checks")


@pytest.mark.parametrize("name", fused.CASES)
def test_a_model_from_linux_gives_the_same_outputs(name, tmp_path):
    foreign.check_deployment(run_model(), fused.CASES[name](), tmp_path, ENV)


def test_optimize_keeps_a_fused_model(save):
    case = fused.encoder()
    path = save(case.model)
    result = optimize(path)
    assert wine.host_path(result["result"]["ops_library"]) == DLL.resolve()
    assert set(stems(result["out"])) >= set(case.operators.split())
    assert_close(foreign.outputs_here(result["out"], case.feeds), outputs(path, case.feeds))


@pytest.mark.skipif(not ORT_HEADERS.exists(), reason="fetching ORT's header needs a conda tool")
def test_the_c_program_of_the_manual(tmp_path):
    page = (ROOT / "docs/deploying.md").read_text()
    (tmp_path / "app.c").write_text(re.search(r"```c\n(.*?)```", page, re.S)[1])
    case = fused.Case(quantizable.one_layer(128, 128), {"x": np.ones((1, 128))}, "Linear")
    foreign.optimized_here(case, tmp_path).rename(tmp_path / "fast.onnx")
    for dll in (DLL, library(PINNED)):
        shutil.copy(dll, tmp_path)
    build = ["x86_64-w64-mingw32-gcc-posix", f"-I{ORT_HEADERS}", "app.c", "onnxruntime.dll"]
    printed(*build, "-o", "app.exe", cwd=tmp_path)
    assert "ready" in printed(wine.WINE, "app.exe", cwd=tmp_path)
