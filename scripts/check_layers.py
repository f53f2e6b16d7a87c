"""Check that each folder of src/ includes only folders on lower layers (docs/architecture.md)."""

from __future__ import annotations

import re
import sys
from pathlib import Path

LAYERS = [
    "base",
    "io json wire stats host ort",
    "trace graph measure report",
    "import onnx runner analysis render worker capture ops",
    "rules rewrites export",
    "views",
    "commands",
    "cli api preload",
]
LEVEL = {folder: level for level, layer in enumerate(LAYERS) for folder in layer.split()}

# ONNX Runtime is called only in a worker or for an application, and only main() becomes a worker.
ONLY_FOR = {"ort": {"worker", "capture", "ops"}, "worker": {"cli"}, "ops": set()}


def violations(source: Path) -> list[str]:
    found = []
    for path in sorted(source.glob("*/*.[ch]")):
        folder = path.parent.name
        if folder not in LEVEL:
            found.append(f"{path}: {folder} is on no layer")
            continue
        for other in re.findall(r'^#\s*include "([^"/]+)/', path.read_text(), re.MULTILINE):
            lower = other in LEVEL and LEVEL[other] < LEVEL[folder]
            if other != folder and not (lower and folder in ONLY_FOR.get(other, LEVEL)):
                found.append(f"{path}: {folder} may not include {other}")
    for path in sorted(source.glob("ops/kernels/*.[ch]")):
        for other in re.findall(r'^#\s*include "(?!ops/kernels/)(.+)"', path.read_text(), re.M):
            found.append(f"{path}: a kernel may not include {other}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
