"""Every row of the table of kernels, by the program in helpers/kernels."""

import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

FLAGS = Path("/proc/cpuinfo").read_text().split()
OPTIONS = ["-std=c11", "-O2", "-ffp-contract=fast", "-D_GNU_SOURCE", f"-I{ROOT}/src"]


def test_kernels_match_the_reference():
    needs = {"neon": "asimd", "neondot": "asimddp", "avx2": "avx2", "avxvnni": "avx_vnni"}
    needs |= {"avx512": "avx512vl", "avx512vnni": "avx512_vnni"}
    done = subprocess.run([BUILD / "tests/kernel_checks"], capture_output=True, text=True)
    assert done.stdout.split() == ["scalar", *(isa for isa in needs if needs[isa] in FLAGS)]
    assert done.returncode == 0


def test_the_threads_of_the_cuda_kernels_match_the_reference_on_the_host():
    done = subprocess.run([BUILD / "tests/cuda_kernels_on_host"], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("14 of 14 kernels match the reference\n", 0)


@pytest.mark.unsanitized
@pytest.mark.processor
@pytest.mark.skipif("avx512_vnni" not in FLAGS, reason="needs AVX-512 VNNI")
def test_avx_vnni_in_the_encoding_of_avx512(tmp_path):
    """A processor without AVX-VNNI runs its kernels with the instruction in its other encoding."""
    build = ["cc", *OPTIONS, "-DOSC_SIMD_AVX2", "-DOSC_SIMD_DOT"]
    build += ["-mfma", "-mf16c", "-mavx512vl", "-mavx512vnni", "-o", tmp_path / "check"]
    build += [*ROOT.glob("src/ops/kernels/*_integer.c"), *ROOT.glob("tests/helpers/kernels/*.c")]
    subprocess.run([*build, BUILD / "libortscope_kernels.a", "-lm"], check=True)
    done = subprocess.run([tmp_path / "check", "avxvnni"], capture_output=True, text=True)
    assert (done.stdout.split(), done.returncode) == (["avxvnni"], 0)
