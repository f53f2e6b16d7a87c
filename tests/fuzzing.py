"""usage: fuzzing.py [READER...] [graphs]

Seeds for each reader, and the search from them: FUZZ_SECONDS (600) of CPU time for each.
`graphs` compares rewritten random graphs with their originals, for FUZZ_SEEDS (0-99999).
"""

import gzip
import io
import json
import os
import re
import resource
import shutil
import struct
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


def program(build, reader):
    return build / "tests" / ("fuzz_windows_names" if reader == "windows_names" else "fuzz")


def several_files(files):
    """One input that stands for a folder. fuzz/folders.c lists the names that each reader takes."""
    return b"".join(b"\n==> %s\n%s" % (name.encode(), data) for name, data in files.items())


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


def text_seeds(folder):
    text = "One line.\r\n\n\ufeffZwei Zeilen, \u00e4\u20ac\U0001f600\r \t\nlast"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        (folder / encoding).write_text(text, encoding)
    (folder / "packed").write_bytes(gzip.compress(text.encode()))


def library_seeds(folder):
    """An ELF file and a DLL that hold only their lists of other libraries."""
    section = struct.Struct("<4xI16xQ8xI20x")
    elf = struct.pack("<5s35xQ12xH2x", b"\x7fELF\x02", 64, 2)
    elf += section.pack(6, 192, 1) + section.pack(3, 224, 0)
    (folder / "elf").write_bytes(elf + struct.pack("<4Q", 1, 0, 0, 0) + b"libcudart.so.12\0")
    dll = struct.pack("<60sI6sH12xH2xH118xI92xI20x", b"MZ", 64, b"PE", 1, 240, 0x20B, 4096, 4136)
    dll += struct.pack("<12x3I16x", 4096, 512, len(dll) + 40)
    dll += struct.pack("<12xI24x4xI56x", 4200, 4216)
    (folder / "dll").write_bytes(dll + b"cudart64_12.dll\0cudnn64_9.dll\0")


def hollow_model(inputs, outputs):
    """A model with no nodes. A port of rank 2 holds integers."""

    def ports(shapes):
        make = onnx.helper.make_tensor_value_info
        types = {2: onnx.TensorProto.INT64}
        return [make(n, types.get(len(s), onnx.TensorProto.FLOAT), s) for n, s in shapes.items()]

    graph = onnx.helper.make_graph([], "g", ports(inputs), ports(outputs))
    graph.node.extend(onnx.helper.make_node("Neg", [next(iter(inputs))], [n]) for n in outputs)
    model = onnx.helper.make_model(graph)
    onnx.helper.set_model_props(model, {"sample_rate": "16000"})
    return model.SerializeToString()


def folder_seeds(folder):
    def as_json(**members):
        return json.dumps(members).encode()

    ids, cache, states = {"input_ids": ["b", "s"]}, ["b", 2, "p", 4], ["b", "e", 8]
    encoded = {"encoder_hidden_states": states}
    past = {"past_key_values.0.decoder.key": cache}
    outputs = {"logits": ["b", "s", 9], "present.0.decoder.key": cache}
    sizes = {"vocab_size": 9, "num_attention_heads": 2, "hidden_size": 8}
    language = {
        "model.onnx": hollow_model(ids | past, outputs),
        "config.json": as_json(
            **sizes, model_type="roberta", max_position_embeddings=6, pad_token_id=1, head_dim=4
        ),
        "tokenizer.json": as_json(padding={"pad_id": 1}, truncation={"max_length": 5}),
        "tokenizer_config.json": as_json(model_max_length=7),
    }
    speech = {
        "encoder_model.onnx": hollow_model(
            {"input_features": ["b", 4, "t"]}, {"last_hidden_state": states}
        ),
        "config.json": as_json(
            **sizes, model_type="whisper", max_source_positions=3, num_mel_bins=4, bos_token_id=1
        ),
        "generation_config.json": as_json(
            decoder_start_token_id=1,
            forced_decoder_ids=[[1, None], [2, 3]],
            forced_bos_token_id=2,
            no_timestamps_token_id=4,
            suppress_tokens=[5],
            begin_suppress_tokens=[6],
        ),
        "preprocessor_config.json": as_json(sampling_rate=16000, hop_length=160, feature_size=4),
    }
    later = hollow_model(ids | encoded | past, outputs)
    options = {
        "provider_options": [{"cuda": {"enable_cuda_graph": "1"}}],
        "custom_ops_library": "x",
    }
    decoder = {"filename": "model.onnx", "session_options": options}
    genai = as_json(model={"context_length": 8, "vocab_size": 9, "decoder": decoder})
    layouts = {
        "language": language,
        "genai": language | {"genai_config.json": genai},
        "merged": speech | {"decoder_model_merged.onnx": later},
        "split": speech
        | {
            "decoder_model.onnx": hollow_model(ids | encoded, outputs),
            "decoder_with_past_model.onnx": later,
        },
    }
    for name, files in layouts.items():
        (folder / name).write_bytes(several_files(files))


def request_seeds(folder):
    """For the ports in fuzz/folders.c."""
    arrays = {
        "input_ids": np.arange(3)[None],
        "attention_mask": np.array([[0, 1, 1]], "i"),
        "audio": np.ones((1, 4)),
        "sr": np.array(8),
    }
    for save in (np.savez, np.savez_compressed):
        archive = io.BytesIO()
        save(archive, **arrays)
        (folder / save.__name__).write_bytes(several_files({"0.npz": archive.getvalue()}))
    for is_named in (False, True):
        files = {
            f"test_data_set_0/input_{i}.pb": onnx.numpy_helper.from_array(
                array, name if is_named else None
            ).SerializeToString()
            for i, (name, array) in enumerate(arrays.items())
        }
        (folder / f"test-data-{is_named}").write_bytes(several_files(files))


def journal_entry(where, number, profile=0):
    """An `osc_spool_entry` of trace/spool.h. Run n starts after n ms, and takes half of one."""
    times = number * 10**6, 0, 500_000, -1, 400_000, 3
    entry = struct.pack(
        "<I3i4x4Q7q", 0x4F534331, where, 7, 1, number, 1, profile, number, *times, 2
    )
    for text in (b"label\0", b"models/a.onnx\0", b"1.32.0\0"):
        entry += struct.pack("<Q", len(text)) + text
    return entry


def spool_seeds(folder):
    note, by_run, by_session, nowhere, load = 0, 1, 3, 5, 6

    def profile(*starts):
        events = [(traces.node("n", "Gemm", t + 1, 9), traces.model_run(t, 20)) for t in starts]
        return traces.write(folder / "runs", [e for pair in events for e in pair]).read_bytes()

    runs = [(note, 0), (by_run, 1), (load, 2), (by_run, 3), (nowhere, 4)]
    single = {"journal": b"".join(journal_entry(*run) for run in runs), "r1_a.json": profile(5)}
    whole = {
        "journal": journal_entry(by_session, 1, 1) + journal_entry(by_session, 2, 1),
        "s1_a.json": profile(1010, 2010),
    }
    (folder / "runs").write_bytes(several_files(single))
    (folder / "session").write_bytes(several_files(whole))


def name_seeds(folder):
    pairs = [
        ("/usr/lib", "../it's here/model.onnx"),
        ("C:\\Models\\", "c:/models/a\u2019 $x%y%\\"),
        ("\\\\server\\C$\\", "com\u00b9.txt:stream"),
        ('"a;b";c:d', "-.. \\NUL"),
        ("/src/a.cc:12 void onnxruntime::f(int) [ONNXRuntimeError] : 1 : FAIL : no\nway", "x"),
    ]
    for number, pair in enumerate(pairs):
        (folder / str(number)).write_text("\0".join(pair), "utf-8")


SEEDS = {
    "trace": trace_seeds,
    "log": log_seeds,
    "nsight": nsight_seeds,
    "qnn": qnn_seeds,
    "model": model_seeds,
    "rewrite": rewrite_seeds,
    "tensors": tensor_seeds,
    "saved": saved_seeds,
    "texts": text_seeds,
    "library": library_seeds,
    "folder": folder_seeds,
    "requests": request_seeds,
    "spool": spool_seeds,
    "names": name_seeds,
    "windows_names": name_seeds,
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
        [program(work, reader), work / reader, *flags],
        env=os.environ | {"FUZZ_READER": reader, "ASAN_OPTIONS": "allocator_may_return_null=1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
        capture_output=True,
        text=True,
        errors="replace",
    )
    survived = done.returncode < 0 and "SUMMARY:" not in done.stderr
    fault = re.search(r".*(ERROR: |runtime error: )", done.stderr)
    progress = re.findall(r"#(\d+)\s.*cov: (\d+)", done.stderr) or [(0, 0)]
    print(
        reader,
        "at least {} inputs, {} edges".format(*progress[-1]),
        "" if survived else done.stderr[fault.start() if fault else -4000 :][:4000],
        flush=True,
    )
    return survived


if __name__ == "__main__":
    failed = [
        reader for reader in sys.argv[1:] or [*SEEDS, "graphs", "layers"] if not search(reader)
    ]
    sys.exit(bool(failed))
