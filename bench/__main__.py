"""usage: python -m bench [NAME...]"""

from __future__ import annotations

import sys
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


def main(names: list[str]) -> int:
    if set(names) - set(BENCHMARKS):
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    WORK.mkdir(parents=True, exist_ok=True)
    adopt_orphans()
    missed = 0
    for name in names or BENCHMARKS:
        for result in BENCHMARKS[name]():
            verdict = "ok" if result.met else "MISSED"
            print(
                f"{verdict:7}{result.name}: {result.figure} (target: {result.target})", flush=True
            )
            missed += not result.met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
