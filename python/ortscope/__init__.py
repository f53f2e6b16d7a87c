"""Shows why an ONNX model is slow in ONNX Runtime.

Each function runs the command of its name and returns its JSON as objects:

    result = ortscope.profile("model.onnx", dim={"batch": 8}, threads=4)
    print(result.latency.median_us, result.ops[0].op)

`inputs={"x": array}` gives real inputs. A result prints as the command's screen, and a notebook
shows it as the HTML report.
"""

from ._commands import (
    Error,
    GateError,
    bisect,
    compare,
    explain,
    export,
    generate,
    optimize,
    profile,
    record,
    report,
    run,
    runtimes,
    text,
    tune,
)
from ._paths import ops_library
from ._result import Result
from ._window import Window, window

__all__ = [
    "Error",
    "GateError",
    "Result",
    "Window",
    "bisect",
    "compare",
    "explain",
    "export",
    "generate",
    "ops_library",
    "optimize",
    "profile",
    "record",
    "report",
    "run",
    "runtimes",
    "text",
    "tune",
    "window",
]
