"""usage: build.py SITE DRIVER INCLUDE

Builds the stand-in for the onnxruntime-gpu wheel that is installed in the folder SITE. NVIDIA's
libraries go where pip would put them, and the driver into the folder DRIVER. INCLUDE has the
headers of that wheel's CUDA version.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent

# Each library's prefix of names, its sources, and its folder in CUDA 12's wheels. A function that
# the sources lack only returns 0, which means success.
LIBRARIES = {
    "cublasLt": ("cublasLt", "cublas.c", "cublas"),
    "cublas": ("cublas", "cublas.c", "cublas"),
    "cudnn": ("cudnn", "cudnn.c", "cudnn"),
    "cufft": ("cufft", None, "cufft"),
    "curand": ("curand", None, "curand"),
    "nvrtc": ("nvrtc", None, "cuda_nvrtc"),
    "cudart": ("_*cuda", "runtime_*.c", "cuda_runtime"),
    "cuda": ("cu", "driver.c", None),
}
LOOKED_UP = r"(cudnn[A-Z]|cu(Func|Launch|Link|Module))\w+(?=\0)"


def wanted_names(site):
    """What the wheels import, and what they look up in cuDNN and the driver as they run."""
    names = set()
    for path in site.glob("onnxruntime*/**/lib*cuda.so"):
        listed = subprocess.check_output(["nm", "-D", "--undefined-only", path], text=True)
        names |= set(re.findall(r" U (\w+)", listed))
        lazy = subprocess.run(["grep", "-aoP", LOOKED_UP, path], capture_output=True)
        names |= set(lazy.stdout.decode().split())
    return names


def link(path, sources, names, include):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        stubs, versions, output = (Path(scratch, name) for name in ("stubs.c", "map", "out"))
        stubs.write_text("".join(f"[[gnu::weak]] int {n}(void) {{ return 0; }}\n" for n in names))
        versions.write_text(f"{path.name} {{ global: *; }};\n")
        flags = ["-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-Wl,-z,nodelete", "-isystem", include]
        flags += [f"-Wl,-soname,{path.name}", f"-Wl,--version-script,{versions}", "-o", output]
        subprocess.run([os.environ.get("CC", "cc"), *flags, stubs, *sources], check=True)
        output.replace(path)


def build(site, driver, include):
    header = (include / "cuda_runtime_api.h").read_text()
    major = int(re.search(r"#define CUDART_VERSION +(\d+)", header)[1]) // 1000
    versions = {"cuda": 1, "cudnn": 9, "curand": 10, "cufft": major - 1}
    names = wanted_names(site)
    for library, (prefix, sources, folder) in LIBRARIES.items():
        own = {name for name in names if re.match(prefix + "[A-Z]", name)}
        names -= own
        if major >= 13 and library != "cudnn":
            folder = f"cu{major}"
        place = driver if library == "cuda" else site / "nvidia" / folder / "lib"
        path = place / f"lib{library}.so.{versions.get(library, major)}"
        link(
            path,
            [HERE / "log.c", *sorted(HERE.glob(sources))] if sources else [],
            sorted(own),
            include,
        )


if __name__ == "__main__":
    site, driver, include = map(Path, sys.argv[1:])
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.*")))
    stamp, digest = site / "stand-in.sha256", hashlib.sha256(sources).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        build(site, driver, include)
        stamp.write_text(digest)
