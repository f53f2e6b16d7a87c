"""Traces with scripted times, and the remedies of their findings."""

import shlex

import traces
from harness import PINNED, by, data


def with_scripted_times(path, slow_op):
    def node_us(node):
        # An output that is no tensor has no size.
        is_slow = node["op_name"] == slow_op and not 0 < int(node["output_size"]) <= 64
        return 10_000 if is_slow else 10

    return with_node_times(path, node_us)


def with_node_times(path, node_us):
    """A copy of a real profile, in which `node_us` gives each node's time from its arguments."""
    events = [e for e in traces.load(path) if e["name"] == "model_run" or e["cat"] == "Node"]
    moments = sorted(
        [(e["ts"], 1, -e["dur"], -i) for i, e in enumerate(events)]
        + [(e["ts"] + max(e["dur"], 0.5), 0, e["dur"], i) for i, e in enumerate(events)]
    )
    now = 0
    for _, is_start, _, index in moments:
        event = events[abs(index)]
        if is_start:
            event["ts"] = now = now + 1
            continue
        now += node_us(event["args"]) if "op_name" in event["args"] else 10
        event["dur"] = now - event["ts"]
    return traces.write(path.with_name("scripted.json"), events)


def remedy(kind, name, applies=None):
    return {"kind": kind, "name": name, "applies": applies}


def assert_follows(found, rewrite, folder):
    """The last line of the fix is a command that keeps this rewrite."""
    assert found["remedy"] == remedy("rewrite", rewrite, True)
    words = shlex.split(found["fix"].splitlines()[-1])
    assert words[:2] == ["ortscope", "optimize"]
    quick = ["--ort", PINNED, "--threads", 1, "--keep-all", "--runs", 1]
    assert by(data(*words[1:], *quick, cwd=folder)["rewrites"], "name")[rewrite]["kept"]
