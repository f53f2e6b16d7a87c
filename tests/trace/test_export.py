"""`export`, read back by the tools that it is for."""

import collections
import csv
import gzip
import io
import json
import random
import re
import shutil
import subprocess
import tarfile

import duckdb
import jsonschema
import pytest

import traces
from harness import BINARY, ROOT, by, data, fails, report, run
from traces import AWKWARD_NAMES, event, model_run, node


@pytest.fixture
def awkward(tmp_path):
    """Cut off, with a raw quote, a child that outlasts its parent, and kernels that overlap."""
    events = [node("inner", "Add", 15, 16), node('a "loop"', "Loop", 10, 20), model_run(5, 40)]
    events += [event("Kernel", f"k{i}", 12 + 2 * i, 9 - 3 * i, tid=-1) for i in range(3)]
    events += [node("late", "Mul", 50, 5)]
    lines = (
        json.dumps(e, separators=(",", " : ")).replace('"name" : ', '"name" :') for e in events
    )
    (tmp_path / "t.json").write_text("[\n" + ",\n".join(lines).replace('\\"', '"')[:-9])
    return tmp_path / "t.json"


def exported(path, form, *flags):
    return run("export", path, "--to", form, "--select", "all", *flags).out


def assert_nested(events):
    ends = collections.defaultdict(list)
    for e in (e for e in events if e["ph"] == "X"):
        stack = ends[e["pid"], e["tid"]]
        while stack and stack[-1] <= e["ts"]:
            stack.pop()
        assert e["tid"] > 0 and (not stack or e["ts"] + e["dur"] <= stack[-1])
        stack.append(e["ts"] + e["dur"])


def test_perfetto_keeps_every_figure(nested_trace, tmp_path):
    (tmp_path / "clean.json").write_text(exported(nested_trace, "perfetto"))
    assert_nested(json.loads((tmp_path / "clean.json").read_text()))
    before, after = (
        report(path, "--select", "all") for path in (nested_trace, tmp_path / "clean.json")
    )
    assert after["latency"] == before["latency"]
    for op in before["ops"]:
        same = by(after["ops"], "op")[op["op"]]
        assert (same["calls"], same["bytes"]) == (op["calls"], op["bytes"])
        assert same["self_us"] == pytest.approx(op["self_us"], abs=before["trace"]["events"] / 10)


def test_perfetto_repairs_a_file_and_cuts_out_runs(awkward, nested_trace):
    events = json.loads(exported(awkward, "perfetto"))
    assert_nested(events)
    spans = {e["name"]: (e["ts"], e["dur"]) for e in events if e["ph"] == "X"}
    assert spans == {
        "model_run": (5, 40),
        'a "loop"_kernel_time': (10, 20),
        "inner_kernel_time": (15, 15),
        "k0": (12, 9),
        "k1": (14, 6),
        "k2": (16, 3),
    }
    assert len({e["tid"] for e in events if e.get("cat") == "Kernel"}) == 3

    runs = [e["ts"] for e in traces.load(nested_trace) if e["name"] == "model_run"]
    events = json.loads(exported(nested_trace, "perfetto", "--select", "2-3"))
    assert [e["ts"] for e in events if e["name"] == "model_run"] == runs[1:3]
    assert min(e["ts"] for e in events if "ts" in e) == runs[1]


@pytest.fixture(scope="module")
def speedscope_schema():
    package = ROOT / "build/programs/speedscope-1.25.0.tgz"
    if not package.exists():
        package.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "pack", "-s", "speedscope@1.25.0"], cwd=package.parent, check=True)
    with tarfile.open(package) as files:
        return json.load(files.extractfile("package/dist/release/file-format-schema.json"))


def test_speedscope(nested_trace, awkward, speedscope_schema):
    for path in (awkward, nested_trace):
        file = json.loads(exported(path, "speedscope"))
        jsonschema.validate(file, speedscope_schema)
        calls = collections.Counter()
        for profile in file["profiles"]:
            times, stack = [e["at"] for e in profile["events"]], []
            assert [profile["startValue"], *times, profile["endValue"]] == sorted(
                [times[0], *times, times[-1]]
            )
            for e in profile["events"]:
                assert (
                    stack.append(e["frame"]) is None
                    if e["type"] == "O"
                    else stack.pop() == e["frame"]
                )
                calls[file["shared"]["frames"][e["frame"]]["name"].split()[0]] += e["type"] == "O"
            assert not stack
        assert calls >= collections.Counter(
            {op["op"]: op["calls"] for op in report(path, "--select", "all")["ops"]}
        )


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl", "events.jsonl.gz"])
def test_duckdb_gets_the_true_self_times(name, nested_trace, tmp_path):
    summary = data("export", nested_trace, "--select", "all", "-o", tmp_path / name)["export"]
    table = duckdb.sql(f"from '{tmp_path / name}'")
    calls = traces.self_times(traces.load(nested_trace))
    sums = table.filter("kind = 'node'").aggregate("op, sum(self_us)").fetchall()
    assert dict(sums) == traces.sums((op, us) for _, op, us in calls)
    assert len(table) == summary["events"] == len(calls) + summary["runs"]
    whole = table.aggregate("sum(self_us), sum(dur_us) filter (kind = 'run')").fetchall()[0]
    assert whole[0] == pytest.approx(whole[1], abs=summary["runs"])


def test_a_name_that_promises_compression_is_kept_or_refused(tmp_path):
    noise = random.Random(0)
    events = [node(noise.randbytes(40).hex(), "Add", 10 * i, 9) for i in range(4000)]
    path = traces.write(tmp_path / "t.json", [*events, model_run(0, 40000)])
    run("export", path, "-o", tmp_path / "e.csv.gz")
    assert gzip.decompress((tmp_path / "e.csv.gz").read_bytes()).decode() == exported(path, "csv")
    fails("export", path, "--to", "csv", "-o", tmp_path / "e.zst", status=2, saying=[".gz"])


def test_the_query_of_the_docs(nested_trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events").mkdir()
    for host in "ab":
        shutil.copy(nested_trace, f"{host}.json")
        run("export", f"{host}.json", "-o", f"events/{host}.jsonl")
    (query,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.S)
    rows, expected = duckdb.sql(query).fetchall(), report(nested_trace)
    top = expected["ops"][0]
    assert rows[0][:3] == (
        top["op"],
        2,
        pytest.approx(top["self_us"] / expected["trace"]["selected_runs"]),
    )


def test_names_stay_text(tmp_path):
    events = [node(name, "Add", 100 * i, 90) for i, name in enumerate(AWKWARD_NAMES)]
    path = traces.write(tmp_path / "t.json", [*events, model_run(0, 1000)])
    assert [json.loads(line)["name"] for line in exported(path, "jsonl").splitlines()][
        1:
    ] == AWKWARD_NAMES
    names = [row["name"] for row in csv.DictReader(io.StringIO(exported(path, "csv")))]
    assert (
        names[1] == "'=1+1"
        and len(names) == len(AWKWARD_NAMES) + 1
        and "\x1b" not in "".join(names)
    )


def test_warm_up_is_left_out_aloud_and_failures_are_clean(nested_trace, tmp_path):
    done = run("export", nested_trace, "--to", "csv")
    assert "--select all" in done.err and ",true," not in done.out
    fails("export", nested_trace, status=2, saying=["--to"])
    fails("export", nested_trace, "--to", "xml", status=2, saying=["speedscope"])
    fails("export", nested_trace, "-o", nested_trace, status=2, saying=["overwritten"])
    fails("export", nested_trace, "--to", "csv", "-o", "/dev/full", saying=["cannot write"])
    with open("/dev/full", "w") as full:
        assert (
            subprocess.run([BINARY, "export", nested_trace, "--to", "csv"], stdout=full).returncode
            == 3
        )
