"""Times each standard CPU operator against what its FLOPs and bytes allow on this machine.
A large gap must get a finding that names its cause."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

import numpy as np
import onnx

from bench.common import WORK, Result, ortscope, wheel_folder
from bench.operator_cases import Case, all_cases

LARGE_GAP = 9


def judge(case: Case) -> tuple[str, str]:
    """Gives the verdict, and what to say of the case."""
    onnx.save(case.model(), WORK / "operator.onnx")
    np.savez(WORK / "operator.npz", **case.feeds())
    flags = [
        "--ort",
        wheel_folder(),
        "--threads",
        1,
        "--time",
        0.1,
        "--inputs",
        WORK / "operator.npz",
    ]
    report = ortscope("profile", WORK / "operator.onnx", *flags)
    limits, node = report["machine"], max(report["nodes"], key=lambda node: node["self_us"])
    alarms = [
        f for f in report["findings"] if f["severity"] != "info" or f["rule"] == "unjudged-operator"
    ]
    remedy = alarms[0]["remedy"] if alarms else {"kind": None, "name": "no finding"}
    gap = "an unknown gap"
    if node["gb_s"] is not None:
        share = max(node["gflop_s"] / limits["core_gflop_s"], node["gb_s"] / limits["core_gb_s"])
        if share * LARGE_GAP > 1 and not alarms:
            return "near their limit", ""
        gap = f"{1 / share:.0f} times its limit"
    if remedy["name"] in ("no finding", "ort"):
        return "unexplained", f"{gap}; {remedy['name']}"
    is_unjudged = remedy["name"] == "measure-operator"
    verdict = (
        "cured" if remedy.get("applies") else "unjudged" if is_unjudged else "with a named cause"
    )
    return verdict, f"{gap}; {verdict}: {remedy['name']}"


def gaps() -> Iterator[Result]:
    """OPERATORS may list the operators to time."""
    verdicts: Counter[str] = Counter()
    cases = [
        case for case in all_cases() if case.op in os.environ.get("OPERATORS", case.op).split()
    ]
    for case in cases:
        verdict, figure = judge(case)
        verdicts[verdict] += 1
        if figure:
            yield Result(case.label(), figure, "a cure or a named cause", verdict != "unexplained")
    figure = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    name = f"{len(cases)} cases of {len({case.op for case in cases})} operators"
    yield Result(name, figure, "none unexplained", not verdicts["unexplained"])
