"""Check that each folder of src/ includes only the folders listed before it, and that only the
folders of one operating system include that system's headers.

docs/architecture.md describes the folders.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

FOLDERS = """
    base
    os os/posix os/linux os/windows
    io/wire io io/json io/table
    ort
    model/graph model/onnx model/infer model/inputs
    ops/kernels ops/kernels/cuda ops ops/cuda
    trace trace/import trace/timeline trace/export
    runtime/protocol runtime/worker runtime
    capture capture/preload capture/supervisor
    rewrite/match rewrite/normalize rewrite/activation rewrite/weights rewrite/elementwise
    rewrite/norm rewrite/convolution rewrite/attention rewrite/deformable rewrite/rows
    rewrite/loops rewrite/operators rewrite/quantized rewrite/quantize rewrite/half
    rewrite/placement rewrite/loading rewrite
    diagnose diagnose/rules
    experiment experiment/quality
    workflows/profile workflows/report workflows/record workflows/export
    workflows/explain workflows/runtimes workflows/generate workflows/compare
    workflows/bisect workflows/optimize workflows/tune
    report report/views report/render
    api cli
""".split()  # noqa: SIM905

# ONNX Runtime is called only in a worker or for an application, and only main() becomes a worker.
ONLY_FOR = {
    "os/posix": {"os/linux"},
    "os/linux": set(),
    "os/windows": set(),
    "ort": {"runtime/worker", "capture", "capture/preload", "ops"},
    "runtime/worker": {"cli"},
    "ops": {"ops/cuda"},
    "ops/cuda": set(),
    "ops/kernels": {"ops", "ops/kernels/cuda"},
    "ops/kernels/cuda": {"ops/cuda"},
}

SYSTEM_FOLDERS = {"os/posix", "os/linux", "os/windows"}

# The headers that every other folder may include: our public one, and those of ISO C11.
PORTABLE_HEADERS = """
    ortscope assert ctype errno fenv float inttypes limits locale math setjmp signal stdalign stdarg
    stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string time uchar wchar wctype
""".split()  # noqa: SIM905

# These come with a compiler or with a portable library, and not with an operating system.
OTHER_HEADERS = {
    "io": {"zlib"},
    "io/json": {"emmintrin"},
    "ops/kernels": {"arm_neon", "immintrin"},
    "os": {"cpuid"},
}


def may_include_header(folder: str, header: str) -> bool:
    is_portable = header in PORTABLE_HEADERS or header in OTHER_HEADERS.get(folder, ())
    return is_portable or folder in SYSTEM_FOLDERS


def may_include(folder: str, other: str) -> bool:
    if folder.startswith("ops/kernels"):  # They know nothing of ONNX Runtime, and of us only `os`.
        return other in (folder, "ops/kernels", "os")
    is_earlier = other in FOLDERS[: FOLDERS.index(folder)]
    return other == folder or (is_earlier and folder in ONLY_FOR.get(other, FOLDERS))


def violations(source: Path) -> list[str]:
    found = []
    for path in sorted([*source.rglob("*.[ch]"), *source.rglob("*.cu")]):
        folder = path.parent.relative_to(source).as_posix()
        if folder not in FOLDERS:
            found.append(f"{path}: {folder} is not in the list of folders")
            continue
        for other in re.findall(r'^#\s*include "(.+)/', path.read_text(), re.MULTILINE):
            if not may_include(folder, other) and path != source / "os/conventions.h":
                found.append(f"{path}: {folder} may not include {other}")
        for header in re.findall(r"^#\s*include <(.+)\.h>", path.read_text(), re.MULTILINE):
            if not may_include_header(folder, header):
                found.append(f"{path}: <{header}.h> is not ISO C; make the call through src/os")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
