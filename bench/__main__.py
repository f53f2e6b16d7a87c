"""usage: python -m bench [NAME...]"""

from __future__ import annotations

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator

from bench import (
    bisecting,
    comparing,
    cuda,
    decoder,
    deformable,
    everyday,
    gated,
    generation,
    inference,
    language,
    latency,
    memory_parts,
    operators,
    pipelines,
    quantized,
    reading,
    recording,
    scale,
    serving,
    slow_forms,
    wheel,
    windows,
)
from bench.common import WORK, Result, adopt_orphans

BENCHMARKS: dict[str, Callable[[], Iterator[Result]]] = {
    "stopwatch": latency.against_a_stopwatch,
    "harness": latency.harness_cost,
    "correction": latency.correction,
    "trace": reading.large_trace,
    "nodes": scale.long_graph,
    "growth": scale.optimize_growth,
    "heavy": scale.heavy_model,
    "page": scale.large_page,
    "graph": reading.large_graph,
    "healthy": latency.no_false_alarm,
    "memory": memory_parts.add_up,
    "generate": generation.against_a_stopwatch,
    "window": generation.late_window,
    "pipelines": pipelines.end_to_end,
    "record": recording.outside_a_window,
    "self": comparing.false_alarms,
    "loss": comparing.small_loss,
    "tune": comparing.too_many_threads,
    "throughput": serving.throughput,
    "load": serving.load,
    "bisect": bisecting.real_regressions,
    "decoder": decoder.fused_attention,
    "language": language.against_stock,
    "rows": language.many_rows,
    "attention": language.long_attention,
    "optimize": decoder.whole_command,
    "gated": gated.against_stock,
    "deformable": deformable.speed_ups,
    "cuda": cuda.on_the_gpu,
    "everyday": everyday.against_stock,
    "padding": everyday.padded_batch,
    "quantized": quantized.against_stock,
    "windows": windows.against_linux,
    "cases": slow_forms.against_cures,
    "operators": operators.gaps,
    "wheel": wheel.first_use,
    "inference": inference.zoo_shapes,
}


def measure(name: str) -> None:
    """Prints the results, and exits with 1 if a target is missed."""
    adopt_orphans()
    missed = False
    for result in BENCHMARKS[name]():
        verdict = "ok" if result.met else "MISSED"
        print(f"{verdict:7}{result.name}: {result.figure} (target: {result.target})", flush=True)
        missed |= not result.met
    sys.exit(missed)


def main(names: list[str]) -> int:
    if set(names) - set(BENCHMARKS):
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    WORK.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in names or BENCHMARKS:
        print(f"== {name}", flush=True)
        start = time.monotonic()
        # In a process of its own, it leaves nothing to the next one, and a crash ends only itself.
        process = multiprocessing.get_context("fork").Process(target=measure, args=[name])
        process.start()
        process.join()
        print(f"{name} took {time.monotonic() - start:.0f} s\n", flush=True)
        if process.exitcode:
            failed.append(name)
    if failed:
        print(f"These missed a target or failed: {' '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
