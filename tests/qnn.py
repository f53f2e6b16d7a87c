"""Writes profiles in the layout of the QNN provider's CSV, and reads them independently."""

import csv
from collections import Counter

HEADINGS = (
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"
)
CYCLES = {
    "Input": 50,
    "x_QuantizeLinear": 700,
    "/stem/Conv_token_1": 41_000,
    "/block/Add": 0,
    "/block/Add_3": 9_000,
    "node_layer_norm_1": 3_000,
    "head": 1_200,
    "Output": 30,
}


def row(message, value, name, unit="US", level="ROOT"):
    return f"0,{message},{value},{unit},BACKEND,{level},{name}"


def finalizing(us=40_000):
    return [
        row("BACKEND", us // 9, "RPC (finalize) time"),
        row("FINALIZE", us, "QNN (finalize) time"),
        row("UNKNOWN", us // 2, "Graph Optimizations", level="SUB-EVENT"),
        row("UNKNOWN", us // 4, "VTCM Allocation", level="SUB-EVENT"),
    ]


def node_rows(cycles, count):
    """The provider adds a `count` to each of the model's names."""
    for number, (name, value) in enumerate(cycles.items()):
        label = f"{name} " if name in ("Input", "Output") else f"{name}{count}:"
        yield row("NODE", value, f"{label}OpId_{number} (cycles)", "CYCLES", "SUB-EVENT")


def execution(graph_us, cycles=CYCLES, count="_2"):
    """One run on the NPU. Without `cycles`, it is of the basic level."""
    total = row("BACKEND", sum(cycles.values()), "Accelerator (execute) time (cycles)", "CYCLES")
    return [
        row("BACKEND", 4, "Number of HVX threads used", "COUNT"),
        row("BACKEND", graph_us + 500, "RPC (execute) time"),
        row("BACKEND", graph_us + 200, "QNN accelerator (execute) time"),
        *([total, *node_rows(cycles, count)] if cycles else []),
        row("BACKEND", graph_us, "Accelerator (execute) time"),
        row("BACKEND", graph_us - 9, "Accelerator (execute excluding wait) time"),
        row("UNKNOWN", "UNKNOWN", "Unknown event type", "OBJECT"),
        row("EXECUTE", graph_us + 540, "QNN (execute) time"),
    ]


def session(times_us=(1900, 1010, 1000, 990), **options):
    return finalizing() + [line for us in times_us for line in execution(us, **options)]


def write(path, lines, headings=HEADINGS):
    path.write_text("".join(f"{line}\n" for line in [headings, *lines] if line))
    return path


def assert_adds_up(result, path):
    """`result` is a report on all the runs of a detailed profile."""
    sums, cycles = Counter(), Counter()
    with path.open() as file:
        for line in csv.DictReader(file):
            if line["Unit of Measurement"] in ("US", "CYCLES"):
                group = cycles if line["Message"] == "NODE" else sums
                group[line["Event Identifier"]] += int(line["Time"])
    assert sorted(node["cycles"] for node in result["nodes"]) == sorted(cycles.values())
    for table in ("nodes", "ops", "modules", "providers"):
        inside_us = round(sum(each["self_us"] for each in result[table]), 3)
        assert inside_us == sums["Accelerator (execute) time"]
        assert inside_us + result["trace"]["outside_us"] == sums["QNN (execute) time"]
    assert result["trace"]["init_us"] == sums["QNN (finalize) time"]
    assert result["trace"]["complete"] and not result["findings"]
