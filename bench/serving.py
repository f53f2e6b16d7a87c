"""What `tune` finds for a service, checked by servers and processes of Python's ONNX Runtime."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.common import WORK, Result, ortscope, wheel_folder
from bench.everyday import trained

BATCHES = [1, 2, 4, 8, 16, 32]
TURN_S, GRID_ROUNDS, FINALISTS, FINAL_ROUNDS, LOAD_ROUNDS = 0.6, 3, 3, 21, 21

# A model, the length of its texts, and a limit on p95 as a multiple of the quickest run.
CASES = [("mobilenetv3", 0, 0), ("minilm", 128, 0), ("minilm", 12, 0), ("minilm", 12, 5)]

FIRST_ANSWER = """
import sys, time, numpy, onnxruntime
start = time.perf_counter()
exec(sys.argv[1])
loaded = time.perf_counter()
session.run(None, {"pixel_values": numpy.zeros((1, 3, 224, 224), numpy.float32)})
print(loaded - start, time.perf_counter() - start)
"""


def session_code(path: Path, threads: int) -> str:
    return (
        f"options = onnxruntime.SessionOptions()\noptions.intra_op_num_threads = {threads}\n"
        f"session = onnxruntime.InferenceSession({str(path)!r}, options)"
    )


def request(session: onnxruntime.InferenceSession, batch: int, tokens: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    if not tokens:
        return {"pixel_values": rng.random((batch, 3, 224, 224), np.float32)}
    ids = rng.integers(1000, 20000, (batch, tokens))
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return {port.name: feeds[port.name] for port in session.get_inputs()}


def serve(code: str, callers: int, tokens: int, channel: Connection) -> None:
    """A worker process. For each batch size that it is sent, its callers are busy for a turn."""
    scope: dict[str, Any] = {"onnxruntime": onnxruntime}
    exec(code, scope)
    session = scope["session"]

    def call(feeds: dict[str, Any]) -> list[float]:
        ends = [time.perf_counter()]
        while ends[-1] - ends[0] < TURN_S:
            session.run(None, feeds)
            ends.append(time.perf_counter())
        return [float(seconds) for seconds in np.diff(ends)]

    with ThreadPoolExecutor(callers) as pool:
        while batch := channel.recv():
            feeds = request(session, batch, tokens)
            session.run(None, feeds)
            channel.send(None)
            channel.recv()
            channel.send(list(pool.map(call, [feeds] * callers)))


class Server:
    def __init__(self, code: str, processes: int, callers: int, tokens: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.channels = []
        for _ in range(processes):
            ours, theirs = context.Pipe()
            context.Process(target=serve, args=(code, callers, tokens, theirs), daemon=True).start()
            self.channels.append(ours)

    def ask(self, message: int) -> list[Any]:
        for channel in self.channels:
            channel.send(message)
        return [channel.recv() for channel in self.channels]

    def turn(self, batch: int) -> tuple[float, list[float]]:
        """Items a second, and the time of each run."""
        self.ask(batch)
        callers = [runs for process in self.ask(batch) for runs in process]
        time.sleep(0.05)  # Its pools stop spinning.
        return sum(batch * len(runs) / sum(runs) for runs in callers), [*itertools.chain(*callers)]

    def close(self) -> None:
        for channel in self.channels:
            channel.send(0)


class Point:
    """One server at one batch size, with what its turns have measured."""

    def __init__(self, label: str, server: Server, batch: int) -> None:
        self.label, self.server, self.batch = label, server, batch
        self.rates: list[float] = []
        self.runs_s: list[float] = []

    def p95_s(self) -> float:
        return float(np.quantile(self.runs_s, 0.95))


def take_turns(points: list[Point], rounds: int) -> None:
    for point in points:
        point.rates, point.runs_s = [], []
    for seed in range(rounds):
        for point in random.Random(seed).sample(points, len(points)):
            rate, runs_s = point.server.turn(point.batch)
            point.rates.append(rate)
            point.runs_s += runs_s


def whole_grid(path: Path, tokens: int, stack: ExitStack) -> list[Point]:
    """Every count of processes, threads and callers that asks for at most twice the cores."""
    cores = len(os.sched_getaffinity(0))
    counts = sorted({2**n for n in range(cores.bit_length())} | {cores})
    points = []
    for processes, threads, callers in itertools.product(counts, repeat=3):
        if processes * threads * callers > 2 * cores:
            continue
        server = Server(session_code(path, threads), processes, callers, tokens)
        stack.callback(server.close)
        label = f"{processes} x {threads} threads x {callers} callers"
        points += [Point(f"{label}, batch {n}", server, n) for n in (BATCHES if tokens else [1])]
    return points


def check_throughput(name: str, tokens: int, p95_factor: float, stack: ExitStack) -> Result:
    path = trained(name)
    grid = whole_grid(path, tokens, stack)
    take_turns(grid, GRID_ROUNDS)
    limit_s = p95_factor * min(statistics.median(point.runs_s) for point in grid)
    flags = ["--ort", wheel_folder(), "--goal", "throughput"]
    flags += ["--dim", f"sequence_length={tokens}"] * bool(tokens)
    flags += ["--max-p95", f"{limit_s * 1000:.2f}"] * bool(limit_s)
    tune = ortscope("tune", path, *flags)["tune"]
    server = Server(tune["python"], tune["processes"], tune["concurrency"], tokens)
    stack.callback(server.close)
    answer = Point("", server, int(tune["batch"]))

    # The grid's best are timed afresh, so that luck in choosing them is not counted.
    allowed = [point for point in grid if not limit_s or point.p95_s() <= limit_s]
    finalists = sorted(allowed, key=lambda point: -statistics.median(point.rates))[:FINALISTS]
    take_turns([answer, *finalists], FINAL_ROUNDS)
    shares = {
        point.label: statistics.median(np.divide(answer.rates, point.rates))
        for point in finalists
        if not limit_s or point.p95_s() <= limit_s
    }
    best = min(shares, key=lambda label: shares[label], default="")
    share = shares.get(best, 1)
    return Result(
        f"throughput of {name}"
        + f", {tokens} tokens" * bool(tokens)
        + f", p95 within {limit_s * 1000:.1f} ms" * bool(limit_s),
        f"{tune['processes']} x {tune['threads']} threads x {tune['concurrency']} callers, batch "
        f"{answer.batch} has {share:.3f} of the best of {len(grid)} ({best}); tune says "
        f"{tune['items_per_s']:.0f} items/s and Python {statistics.median(answer.rates):.0f}, at a "
        f"p95 of {answer.p95_s() * 1000:.1f} ms",
        "0.95 of the best" + ", and a p95 within 10% of the limit" * bool(limit_s),
        share >= 0.95 and (not limit_s or answer.p95_s() <= 1.1 * limit_s),
    )


def throughput() -> Iterator[Result]:
    for case in CASES:
        with ExitStack() as stack:
            yield check_throughput(*case, stack)


def start_times(code: str) -> list[float]:
    return [
        *map(float, subprocess.check_output([sys.executable, "-c", FIRST_ANSWER, code]).split())
    ]


def load() -> Iterator[Result]:
    path, folder = trained("mobilenetv3"), WORK / "load"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    flags = ["--ort", wheel_folder(), "--threads", 1, "--goal", "load"]
    tuned = ortscope("tune", path, *flags, "--save-model", folder / "tuned.onnx")["tune"]["python"]
    optimized = ortscope("optimize", path, folder / "optimized.onnx", *flags)["result"]
    codes = {"tune": tuned, "optimize": session_code(Path(optimized["path"]), 1)}
    for command, code in codes.items():
        ratios = [
            np.divide(start_times(session_code(path, 1)), start_times(code))
            for _ in range(LOAD_ROUNDS)
        ]
        loading, answering = np.median(ratios, axis=0)
        figure = f"{loading:.1f}x, and {answering:.1f}x to the first answer"
        yield Result(f"load of mobilenetv3 after {command}", figure, "1.7x", loading >= 1.7)
