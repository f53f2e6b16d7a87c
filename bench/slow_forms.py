"""Models that are slow for one known reason: the finding that each gets, and how close
`optimize` comes to the model that was cured by hand."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx

from bench.common import ROOT, WORK, Result, ortscope, wheel_folder
from bench.everyday import runner
from bench.sessions import paired_speedups

sys.path.append(str(ROOT / "tests"))
FORMS, MODELS = (
    importlib.import_module(f"models.{name}") for name in ("slow_forms", "slow_models")
)
CASES = {
    FORMS: """spectrogram scattered_rows weak_boxes classifier growing_list integer_product mish
        late_average_pool scaled_convs""",
    MODELS: """fp16_on_cpu dynamic_quant_conv qdq_not_fused nbits_accuracy_level
        initializers_as_inputs all_position_logits kv_repeat prelu""",
}
LEAST_SHARE = 0.9


def folder_of_cases() -> Path:
    """ORTSCOPE_CASES may name another folder, in which NAME.fixed.onnx is the cure of NAME.onnx."""
    if "ORTSCOPE_CASES" in os.environ:
        return Path(os.environ["ORTSCOPE_CASES"])
    folder = WORK / "cases"
    folder.mkdir(exist_ok=True)
    for module, names in CASES.items():
        for name in names.split():
            onnx.save(getattr(module, name)(False), folder / f"{name}.onnx")
            onnx.save(getattr(module, name)(True), folder / f"{name}.fixed.onnx")
    return folder


def on_random_inputs(path: Path, isa: str | None = None) -> Callable[[], Any]:
    """Inputs are made for each model from one seed, since its twin may take another type."""
    return runner(path, FORMS.random_feeds(onnx.load(path)), isa)


def measure(slow: Path, cured: Path) -> Result:
    """It does as the gravest finding says."""
    conditions, out = ["--ort", wheel_folder(), "--threads", 1], WORK / "cured.onnx"
    findings = ortscope("profile", slow, *conditions, "--time", 1)["findings"]
    alarms = [found for found in findings if found["severity"] != "info"]
    if not alarms:
        by_hand = paired_speedups([on_random_inputs(slow), on_random_inputs(cured)], 2)[1]
        return Result(
            slow.stem,
            f"no alarm; by hand {by_hand:.2f}x",
            "none if it is not slow here",
            by_hand < 1.1,
        )
    remedy = alarms[0]["remedy"]
    cause = f"{alarms[0]['rule']}, {remedy['name']}"
    if remedy["kind"] != "rewrite":
        return Result(slow.stem, cause, "a finding that says what to change", True)
    ortscope("optimize", slow, out, *conditions, "--allow", remedy["name"])
    ours = on_random_inputs(out, "avx512")
    speedup = paired_speedups([on_random_inputs(slow), ours], 1, repeats=3)[1]
    # The slow model stays out of this race, since it would empty the caches between the turns.
    share = paired_speedups([on_random_inputs(cured), ours], 2, repeats=3)[1]
    figure = f"{cause}; {speedup:.1f}x, or {share:.0%} of the cure by hand"
    return Result(slow.stem, figure, f"{LEAST_SHARE:.0%}", share >= LEAST_SHARE)


def against_cures() -> Iterator[Result]:
    for cured in sorted(folder_of_cases().glob("*.fixed.onnx")):
        yield measure(cured.with_name(cured.name.replace(".fixed", "")), cured)
