"""Check that each folder of src/ includes only the folders listed before it.

docs/architecture.md describes the folders.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

FOLDERS = """
    base
    os os/posix os/linux
    io/wire io io/json io/table
    ort
    model/graph model/onnx model/infer model/inputs
    ops/kernels ops
    trace trace/import trace/timeline trace/export
    runtime/protocol runtime/worker runtime
    capture capture/preload capture/supervisor
    rewrite/match rewrite/normalize rewrite/weights rewrite/activation rewrite/attention
    rewrite/deformable rewrite
    diagnose diagnose/rules
    experiment
    workflows/profile workflows/report workflows/record workflows/export
    workflows/explain workflows/runtimes workflows/generate workflows/compare workflows/tune
    workflows/bisect workflows/optimize
    report report/views report/render
    api cli
""".split()  # noqa: SIM905

# ONNX Runtime is called only in a worker or for an application, and only main() becomes a worker.
ONLY_FOR = {
    "ort": {"runtime/worker", "capture", "capture/preload", "ops"},
    "runtime/worker": {"cli"},
    "ops": set(),
    "ops/kernels": {"ops"},
}


def may_include(folder: str, other: str) -> bool:
    if folder == "ops/kernels":  # They know nothing of ONNX Runtime, or of the rest of ortscope.
        return other == folder
    is_earlier = other in FOLDERS[: FOLDERS.index(folder)]
    return other == folder or (is_earlier and folder in ONLY_FOR.get(other, FOLDERS))


def violations(source: Path) -> list[str]:
    found = []
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.parent.relative_to(source).as_posix()
        if folder not in FOLDERS:
            found.append(f"{path}: {folder} is not in the list of folders")
            continue
        for other in re.findall(r'^#\s*include "(.+)/', path.read_text(), re.MULTILINE):
            if not may_include(folder, other):
                found.append(f"{path}: {folder} may not include {other}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
