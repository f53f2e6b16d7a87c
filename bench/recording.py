"""What `record` costs a program outside its window."""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Iterator

from bench.common import BINARY, ROOT, WORK, Result, model, ortscope
from bench.latency import save_chains

PAIRS, TURNS = 15, 60
RECORD = [
    str(BINARY),
    "record",
    "--window",
    "99999999-99999999",
    "-o",
    str(WORK / "idle.txt"),
    "--",
]

SERVER = """
import sys, time, numpy, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options)
feeds = {port.name: numpy.ones((1, 128), "i8") for port in session.get_inputs()}
for _ in sys.stdin:
    start = time.perf_counter()
    session.run(None, feeds)
    print(time.perf_counter() - start, flush=True)
"""


def one_run(server: subprocess.Popen[str]) -> float:
    assert server.stdin and server.stdout
    print(file=server.stdin, flush=True)
    return float(server.stdout.readline())


def fresh_pair(command: list[str]) -> float:
    """The two take turns, run by run, so that both meet the same noise."""
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(RECORD + command, stdin=pipe, stdout=pipe, text=True) as recorded,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as plain,
    ):
        return statistics.median([one_run(recorded) / one_run(plain) for _ in range(TURNS)][5:])


def outside_a_window() -> Iterator[Result]:
    command = [sys.executable, "-c", SERVER, str(model("minilm"))]
    ratio = statistics.median(fresh_pair(command) for _ in range(PAIRS))
    yield Result("minilm in Python, outside a window", f"{ratio:.3f}", "under 1.01", ratio < 1.01)

    library = ortscope("runtimes", "install", "1.32.0")["runtimes"][0]["path"]
    loop = [ROOT / "build/tests/bare_loop", library, save_chains("one_node", 1, 0, 1), "500000"]
    cost = statistics.median(
        float(subprocess.check_output([*RECORD, *loop])) - float(subprocess.check_output(loop))
        for _ in range(5)
    )
    yield Result("added to a C program's run there", f"{cost:.0f} ns", "under 1 us", cost < 1000)
