"""Written captures, a model whose runs can be told apart, and an independent reading."""

import json

import onnx
from onnx import TensorProto, helper

import traces
from traces import mark, model_run, node

OLD, NEW = "1.24.3", "1.32.0"


def numbered_model(path):
    """Run n is given n elements."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    nodes = [helper.make_node("Neg", ["x"], ["t"], "first"), helper.make_node("Exp", ["t"], ["y"])]
    graph = helper.make_graph(nodes, "numbered", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return path


def numbers_by_label(path):
    found, labels = {}, {}
    events = json.loads(path.read_text())
    for event in events:
        if event["name"] == "process_name":
            labels[event["pid"]] = event["args"]["name"]
        elif event["name"] == "first_kernel_time":
            size = event["args"]["input_type_shape"][0]["float"][0]
            found.setdefault(labels.get(event["pid"]), []).append(size)
    assert sum(e["name"] == "model_run" for e in events) == sum(map(len, found.values()))
    return found


def numbers(path):
    return sorted(number for each in numbers_by_label(path).values() for number in each)


def span(first, last):
    return list(range(first, last + 1))


def part(label, starts, dur, threads=1, **facts):
    pool = {"main_thread": {"core": 0}, "sub_threads": {i: {"core": i} for i in range(1, threads)}}
    args = {"node_index": "0", "thread_scheduling_stats": pool if threads > 1 else ""}
    events = [mark("process_name", name=label, **facts)]
    for ts in starts:
        events += [node("n", "Gemm", ts + 1, dur - 2, **args), model_run(ts, dur)]
    return events


def capture(tmp_path, *parts):
    return traces.write(tmp_path / "c.json", sum(parts, [mark("capture", version=1)]))
