"""The speed and memory of reading large files."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.common import BINARY, ROOT, WORK, Result, Usage, model, usage

# The last release before memory figures: 155 runs make 200 MB, with the most events for the size.
RELEASE, RUNS, ROUNDS = "1.24.3", 155, 5

BASELINE = """
import collections, gc, json, sys
gc.disable()
totals = collections.Counter()
for event in json.load(open(sys.argv[1])):
    if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
        totals[event["args"]["op_name"]] += event["dur"]
"""


def decode_trace() -> Path:
    path, wheel = WORK / "decode.json", WORK / f"onnxruntime-{RELEASE}"
    if not path.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", wheel, f"onnxruntime=={RELEASE}"], check=True)
        script: list[str | Path] = [
            sys.executable,
            ROOT / "bench/decode_trace.py",
            model("llama135m"),
            path,
        ]
        subprocess.run(["env", f"PYTHONPATH={wheel}", *script, str(RUNS)], check=True)
    return path


def repeated(source: Path, times: int) -> Path:
    """The same events again and again, later each time."""
    path = WORK / "longer.json"
    lines = [line.rstrip(b",\n") for line in source.open("rb") if line.startswith(b"{")]
    parts = [re.split(rb'(?<="ts" :)(\d+)', line, maxsplit=1) for line in lines]
    span = 2 * max(int(ts) for _, ts, _ in parts)
    with path.open("wb") as out:
        for turn in range(times):
            out.write(b",\n" if turn else b"[\n")
            out.write(b",\n".join(b"%s%d%s" % (a, int(ts) + turn * span, b) for a, ts, b in parts))
        out.write(b"\n]\n")
    return path


def best(*commands: list[object]) -> list[Usage]:
    rounds = [[usage(*command) for command in commands] for _ in range(ROUNDS)]
    return [min(tries, key=lambda used: used.cpu_s) for tries in zip(*rounds, strict=True)]


def large_trace() -> Iterator[Result]:
    trace = decode_trace()
    longer = repeated(trace, 10)
    ours, python, tenfold = best(
        [BINARY, "report", trace, "--format", "json"],
        [sys.executable, "-c", BASELINE, trace],
        [BINARY, "report", longer, "--format", "json"],
    )
    longer.unlink()
    name = f"{trace.stat().st_size / 1e6:.0f} MB decode trace"
    speedup, growth = python.cpu_s / ours.cpu_s, tenfold.cpu_s / ours.cpu_s
    figure = f"{speedup:.1f}x: {ours.cpu_s:.2f} s against {python.cpu_s:.2f} s"
    yield Result(f"{name}, CPU time against json.load", figure, "10x", speedup >= 10)
    figure = f"{ours.peak_mib:.0f} MiB against {python.peak_mib:.0f} MiB"
    yield Result(f"{name}, peak memory", figure, "96 MiB", ours.peak_mib <= 96)
    yield Result("ten times the events", f"{growth:.1f} times as long", "11 times", growth <= 11)


def large_graph() -> Iterator[Result]:
    """The limit on data covers all private memory, and not the mapped file."""
    path, trace = model("llama135m"), WORK / "empty.json"
    trace.write_text("[]")
    command = f'ulimit -d {50 * 1024}; exec "$0" report "$1" --model "$2"'
    (used,) = best(["sh", "-c", command, BINARY, trace, path])
    name = f"reading llama135m's graph ({path.stat().st_size / 1e6:.0f} MB) within 50 MiB"
    yield Result(name, f"{used.cpu_s:.3f} s", "0.1 s", used.cpu_s < 0.1)
