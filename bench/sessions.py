"""Sessions of Python's ONNX Runtime that take turns, with our library of operators or without."""

from __future__ import annotations

import os
from pathlib import Path

import onnxruntime as ort

from bench.common import BINARY

LIBRARY = BINARY.parent / "lib/ortscope/libortscope_ops.so"


def session(model: Path | bytes, isa: str | None, threads: int = 1) -> ort.InferenceSession:
    """With no `isa`, without our library."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin after a run would slow the variant whose turn it is.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if isa:
        options.register_custom_ops_library(str(LIBRARY))
    os.environ["ORTSCOPE_ISA"] = isa or ""
    loaded = ort.InferenceSession(model, options)
    del os.environ["ORTSCOPE_ISA"]
    return loaded
