"""Profiles made the way users make them, and an independent reading of any profile."""

import collections
import gzip
import json
import re

import numpy as np
import onnxruntime as ort

# Node names that a careless renderer would take for markup.
AWKWARD_NAMES = [
    "=1+1",
    "a|b",
    "<img src=x>",
    "\x1b[31mred",
    "[x](y)",
    "*a*_b_`c`",
    'q"uo,te',
    "a\nb",
    "\u202eevil",
]


def python_trace(model, path, drive, **settings):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.intra_op_num_threads = 1
    options.profile_file_prefix = str(path)
    for name, value in settings.items():
        setattr(options, name, value)
    session = ort.InferenceSession(model.SerializeToString(), options)
    drive(session)
    return path.with_name(session.end_profiling().rsplit("/", 1)[-1]).rename(path)


def generate(session, prompt, steps):
    names = [o.name for o in session.get_outputs()]
    cache = {
        i.name: np.zeros((1, i.shape[1], 0, i.shape[3]), "f")
        for i in session.get_inputs()
        if i.name.startswith("past")
    }
    seen = 0
    for new_tokens in [prompt] + [1] * steps:
        feeds = {
            "input_ids": np.ones((1, new_tokens), "i8"),
            "attention_mask": np.ones((1, seen + new_tokens), "i8"),
            "position_ids": np.arange(seen, seen + new_tokens)[None],
        }
        outputs = zip(names[1:], session.run(None, feeds | cache)[1:], strict=True)
        cache = {name.replace("present", "past_key_values"): value for name, value in outputs}
        seen += new_tokens


def node(name, op, ts, dur, tid=1, provider="CPU", inputs=None, outputs=None, **args):
    args |= {"op_name": op, "provider": f"{provider}ExecutionProvider"}
    if inputs is not None:
        args |= {"input_type_shape": inputs, "output_type_shape": outputs or inputs[:1]}
    return event("Node", f"{name}_kernel_time", ts, dur, tid, **args)


def event(cat, name, ts, dur, tid=1, **args):
    return {
        "cat": cat,
        "pid": 1,
        "tid": tid,
        "dur": dur,
        "ts": ts,
        "ph": "X",
        "name": name,
        "args": args,
    }


def model_run(ts, dur, tid=1):
    return event("Session", "model_run", ts, dur, tid)


def mark(kind, /, **args):
    return {"cat": "ortscope", "ph": "M", "name": kind, "args": args}


def write(path, events):
    path.write_text(json.dumps(events))
    return path


def load(path):
    raw = path.read_bytes()
    text = (gzip.decompress(raw) if path.suffix == ".gz" else raw).decode()
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        pattern = r'("name" :)"((?:(?!\n\{"cat").)*)"(,"args" : \{)'
        return json.loads(
            re.sub(pattern, lambda m: m[1] + json.dumps(m[2]) + m[3], text, flags=re.S)
        )


def self_times(events):
    """Works from ORT's order, in which children precede their parent; the product does not."""
    calls, finished = [], collections.defaultdict(list)
    for e in events:
        if e["cat"] != "Node" or not e["name"].endswith("_kernel_time"):
            continue
        own, earlier = e["dur"], finished[e["tid"]]
        while earlier and earlier[-1]["ts"] >= e["ts"]:
            own -= earlier.pop()["dur"]
        earlier.append(e)
        calls.append((e["name"].removesuffix("_kernel_time"), e["args"]["op_name"], own))
    return calls


def sums(pairs):
    totals = collections.Counter()
    for key, value in pairs:
        totals[key] += value
    return dict(totals)


def assert_matches(result, events):
    """`result` is a report made with --select all."""
    calls = self_times(events)
    runs = [e["dur"] for e in events if e["name"] == "model_run"]
    assert result["trace"]["runs"] == result["trace"]["selected_runs"] == len(runs)
    assert {r["op"]: r["self_us"] for r in result["ops"]} == sums((op, t) for _, op, t in calls)
    assert {r["op"]: r["calls"] for r in result["ops"]} == sums((op, 1) for _, op, _ in calls)
    nodes = sums((r["name"], r["self_us"]) for r in result["nodes"])
    assert nodes == sums((name, t) for name, _, t in calls)
    device = [e["dur"] for e in events if e["cat"] in ("Kernel", "Api")]
    assert sum(k["device_us"] for k in result["kernels"]) == sum(device)
    assert sum(k["calls"] for k in result["kernels"]) == len(device)
    if runs:
        assert result["latency"]["median_us"] == np.median(runs)
