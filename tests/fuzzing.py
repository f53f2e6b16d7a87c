"""usage: fuzzing.py [READER...] [graphs]

Seeds for each reader, and the search from them: FUZZ_SECONDS (600) of CPU time for each.
`graphs` compares rewritten random graphs with their originals, for FUZZ_SEEDS (0-99999).
"""

import gzip
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import captures
import device_traces
import graph_fuzzing
import nsight
import qnn
import traces
from harness import ROOT, report
from models import slow_models, small_models
from models.random_graphs import random_graph

FOUND = ROOT / "tests/fuzz/found"
LARGEST_INPUT = 32768


def trace_seeds(folder):
    def drive(session):
        for _ in range(2):
            session.run(
                None,
                {port.name: np.ones([1] * len(port.shape), "f") for port in session.get_inputs()},
            )

    real = traces.python_trace(small_models.mlp(rows=1, width=1, depth=1), folder / "real", drive)
    (folder / "packed").write_bytes(gzip.compress(real.read_bytes()))
    (folder / "wide").write_text(real.read_text(), "utf-16")
    device_traces.device_trace(folder / "device", device_traces.ROUND_TRIP)
    device_traces.device_trace(folder / "attention", device_traces.attention())
    captures.capture(
        folder, captures.part("a", [0, 200], 100, threads=2, cores=1, wall_us=9, rival_cpu_us=9)
    )
    steps = []
    for run in range(6):
        cache = [{"float": [1, 2, 8 + run, 4]}, {"float": [1, 2, 1, 4]}]
        steps += [
            traces.node("c", "Concat", 100 * run + 2, 9, inputs=cache),
            traces.node("l", "Loop", 100 * run + 1, 50),
        ]
        steps += [traces.model_run(100 * run, 60)]
    traces.write(folder / "decode", steps)


def log_seeds(folder):
    (folder / "placed").write_text(device_traces.PLACED)
    lines = [
        "Add MemcpyToHost before b for CUDAExecutionProvider",
        "Force fallback to CPU execution for node: n",
        "CUDA kernel not found in registries for Op type: DFT node name: d",
        "Failed to create CUDAExecutionProvider.",
        " All nodes placed on [CPUExecutionProvider]. Number of nodes: 24",
        "Operator=Attention Node=a DataType=fp16 SdpaKernel=MATH",
        *(f'Starting program "MatMul[{i}]:1:x" (1, 1, 1)' for i in range(9)),
    ]
    (folder / "lines").write_text(device_traces.log_of(*lines))


def nsight_seeds(folder):
    database = nsight.database(folder / "database", lambda run: f"Batch-{run} Forward", runs=2)
    for kind in ("trace", "split"):
        for form in ("csv", "json"):
            (folder / f"{kind}.{form}").write_bytes(
                nsight.written(nsight.tables(database, kind), form)
            )


def qnn_seeds(folder):
    qnn.write(folder / "detailed", qnn.session((1900, 1000)))
    qnn.write(folder / "basic", qnn.session((90, 80), cycles={}) * 2, headings=None)
    lines = [f"{line},/block/Add;head" for line in qnn.execution(1000)]
    qnn.write(folder / "sources", lines, qnn.HEADINGS + ",ONNX Source Ops")


def model_seeds(folder):
    small = [
        small_models.nested(),
        small_models.mlp(width=2),
        slow_models.attention(False),
        slow_models.loop_overhead(False),
    ]
    for number, model in enumerate(small):
        onnx.save(model, folder / f"{number}.onnx")
    onnx.save(
        small_models.mlp(width=4),
        folder / "outer.onnx",
        save_as_external_data=True,
        size_threshold=0,
    )


def rewrite_seeds(folder):
    for seed in range(300):
        model = random_graph(seed).model
        if model.ByteSize() <= LARGEST_INPUT:
            onnx.save(model, folder / f"{seed}.onnx")


def tensor_seeds(folder):
    arrays = {"a": np.ones((2, 3), ">f4").T, "b": np.array(["x", "yz"]), "c": np.arange(3)}
    np.savez(folder / "plain", **arrays)
    np.savez_compressed(folder / "packed", **arrays)
    for name, array in arrays.items():
        np.save(folder / name, array)
    onnx.save_tensor(
        onnx.helper.make_tensor("t", onnx.TensorProto.INT64, [2], [1, 2]), folder / "t.pb"
    )
    onnx.save_tensor(
        onnx.helper.make_tensor("s", onnx.TensorProto.STRING, [1], [b"s"]), folder / "s.pb"
    )


def saved_seeds(folder):
    (folder / "report").write_text(
        json.dumps(report(device_traces.device_trace(folder / "report", device_traces.ROUND_TRIP)))
    )
    row = {"batch": 1, "new_tokens": 2, "ttft_us": 1, "decode_tok_s": 2, "generations": 3}
    generation = {
        "schema": 1,
        "command": "generate",
        "generation": [row],
        "inputs": [{"shape": [1]}],
    }
    (folder / "generation").write_text(json.dumps(generation))
    (folder / "config").write_text('{"model": {"context_length": 8, "decoder": {"filename": "m"}}}')


SEEDS = {
    "trace": trace_seeds,
    "log": log_seeds,
    "nsight": nsight_seeds,
    "qnn": qnn_seeds,
    "model": model_seeds,
    "rewrite": rewrite_seeds,
    "tensors": tensor_seeds,
    "saved": saved_seeds,
}


def write_corpus(reader, folder):
    """With each input that once made the reader fail."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as fresh:
        SEEDS[reader](Path(fresh))
        for path in [*Path(fresh).iterdir(), *FOUND.glob(f"{reader}-*")]:
            shutil.copy(path, folder)


def search(reader):
    if reader in graph_fuzzing.COMPARISONS:
        return graph_fuzzing.search(os.environ.get("FUZZ_SEEDS", "0-99999"), reader)
    work, seconds = ROOT / "build/fuzz", int(os.environ.get("FUZZ_SECONDS", "600"))
    write_corpus(reader, work / reader)
    flags = [
        f"-max_len={LARGEST_INPUT}",
        "-entropic=0",  # its bookkeeping takes a quarter of the time
        "-timeout=60",
        "-malloc_limit_mb=16000",
        "-rss_limit_mb=4000",
        f"-artifact_prefix={work}/{reader}-",
    ]
    done = subprocess.run(
        [work / "tests/fuzz", work / reader, *flags],
        env=os.environ | {"FUZZ_READER": reader, "ASAN_OPTIONS": "allocator_may_return_null=1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
        capture_output=True,
        text=True,
        errors="replace",
    )
    survived = done.returncode < 0 and "SUMMARY:" not in done.stderr
    progress = re.findall(r"#(\d+)\s.*cov: (\d+)", done.stderr) or [(0, 0)]
    print(
        reader,
        "at least {} inputs, {} edges".format(*progress[-1]),
        "" if survived else done.stderr[done.stderr.rfind("ERROR") :][:4000],
        flush=True,
    )
    return survived


if __name__ == "__main__":
    failed = [
        reader for reader in sys.argv[1:] or [*SEEDS, "graphs", "layers"] if not search(reader)
    ]
    sys.exit(bool(failed))
