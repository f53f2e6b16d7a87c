"""usage: decode_trace.py MODEL OUT RUNS

Profile a prefill and then decode steps, whose shapes grow on every run.
"""

from __future__ import annotations

import os
import sys

import numpy as np
import onnxruntime as ort


def main(model: str, out: str, runs: int) -> None:
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.intra_op_num_threads = 1
    options.profile_file_prefix = out
    session = ort.InferenceSession(model, options)
    pasts = [i for i in session.get_inputs() if i.name.startswith("past")]
    cache = [np.zeros((1, i.shape[1], 0, i.shape[3]), np.float32) for i in pasts]
    seen = 0
    for new_tokens in [32] + [1] * (runs - 1):
        feeds = {
            "input_ids": np.ones((1, new_tokens), np.int64),
            "attention_mask": np.ones((1, seen + new_tokens), np.int64),
            "position_ids": np.arange(seen, seen + new_tokens)[None],
        }
        cache = session.run(None, feeds | {i.name: c for i, c in zip(pasts, cache, strict=True)})[
            1:
        ]
        seen += new_tokens
    os.rename(session.end_profiling(), out)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
