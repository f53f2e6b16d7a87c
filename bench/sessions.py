"""Sessions of Python's ONNX Runtime that take turns, with our library of operators or without."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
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


def paired_speedups(
    runners: Sequence[Callable[[], object]],
    seconds: float,
    clock: Callable[[], float] = time.process_time,
    repeats: int = 1,
    least: int = 5,
) -> list[float]:
    """Each one's speed-up over the first: the median over `least` rounds or more, in shuffled
    turns. A turn counts the best of its `repeats`."""
    for run in runners:
        run()
    rounds: list[list[float]] = []
    deadline = time.monotonic() + seconds
    while len(rounds) < least or time.monotonic() < deadline:
        best = [float("inf")] * len(runners)
        for i in (
            np.random.default_rng(len(rounds)).permutation(len(runners)).repeat(repeats).tolist()
        ):
            start = clock()
            runners[i]()
            best[i] = min(best[i], clock() - start)
        rounds.append([best[0] / own for own in best])
    return [statistics.median(column) for column in zip(*rounds, strict=True)]
