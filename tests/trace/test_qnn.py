"""The CSV of the QNN provider."""

import csv
import gzip
import io
import json

import pytest

import qnn
from harness import by, data, fails, report, run
from models.builder import Graph

OTHER_GRAPH = {f"/tail/MatMul_{i}": 100 for i in range(6)}


@pytest.fixture
def path(tmp_path):
    return qnn.write(tmp_path / "qnn.csv", qnn.session())


def figures(result):
    return {key: result[key] for key in ("latency", "trace", "nodes", "qnn_stages")}


def has_note(result, words):
    return any(words in note for note in result["notes"])


def test_cycles_become_shares_of_the_graphs_time(path):
    qnn.assert_adds_up(report(path, "--select", "all"), path)
    result = report(path)
    assert (result["latency"]["median_us"], result["trace"]["warmup_runs"]) == (1540, 1)
    assert result["trace"]["providers"] == ["QNNExecutionProvider"]
    total = sum(qnn.CYCLES.values())
    assert {node["name"]: node["self_us"] for node in result["nodes"]} == pytest.approx(
        {name: 3000 * cycles / total for name, cycles in qnn.CYCLES.items()}, abs=0.005
    )
    ops = {"Input", "QuantizeLinear", "Conv", "Add", "layer_norm", "(unknown)", "Output"}
    assert by(result["ops"], "op").keys() == ops
    stages = {stage["stage"]: stage["run_us"] for stage in result["qnn_stages"]}
    assert stages == {"host": 40, "rpc": 300, "accelerator": 200, "graph": 1000}
    assert result["qnn_load_steps"][0] == {"step": "Graph Optimizations", "time_us": 20_000}
    screen = " ".join(run("report", path).out.split())
    for words in ("Estimated/run", "are estimates", "not judged", "loaded in 40.0 ms"):
        assert words in screen


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        # Around its graph, each run has 300 us of RPC and 240 us of QNN's own work.
        (
            qnn.session([60] * 4),
            "calling the accelerator (RPC) takes 50%, and the graph itself 10%",
        ),
        (qnn.session([1460] * 4), "the graph on the accelerator takes 73%; Conv takes 54%"),
        (qnn.session([1460] * 4, cycles={}), "the graph on the accelerator takes 73%"),
        (
            qnn.finalizing() * 2 + (qnn.execution(1460) + qnn.execution(60, OTHER_GRAPH)) * 4,
            "the graph on the accelerator takes 73%; Conv takes 54%",
        ),
    ],
    ids=["rpc", "graph", "basic level", "the larger of two graphs"],
)
def test_the_headline_leads_with_the_largest_part_of_a_run(tmp_path, lines, ending):
    headline = run("report", qnn.write(tmp_path / "a", lines)).out.split("\n\n")[0]
    assert " ".join(headline.split()).split("; ", 1)[1] == ending


def test_the_basic_level_has_the_graph_as_a_whole(tmp_path):
    lines = qnn.session(cycles={})[len(qnn.finalizing()) :]
    result = report(
        qnn.write(tmp_path / "a", [qnn.row("INIT", 900, "QNN (load binary) time"), *lines])
    )
    assert [(op["op"], op["self_us"]) for op in result["ops"]] == [("(whole graph)", 3000)]
    assert (result["trace"]["load_us"], result["trace"]["init_us"]) == (900, None)
    assert has_note(result, "profiling_level=detailed") and not has_note(result, "estimates")


def test_nodes_in_microseconds_may_follow_their_run(tmp_path):
    lines = [qnn.row("EXECUTE", 100, "NULL")]
    lines += [qnn.row("NODE", us, name, level="SUB-EVENT") for name, us in [("a", 60), ("b", 30)]]
    result = report(qnn.write(tmp_path / "a", lines * 3))
    assert {node["name"]: node["self_us"] for node in result["nodes"]} == {"a": 120, "b": 60}
    assert result["trace"]["outside_us"] == 20 and not result["qnn_stages"]


@pytest.mark.parametrize("between", [[], [qnn.HEADINGS]])
def test_each_appended_session_has_its_own_warm_up(tmp_path, between):
    result = report(qnn.write(tmp_path / "a", qnn.session() + between + qnn.session(count="_5")))
    assert [result["trace"][key] for key in ("sessions", "runs", "selected_runs")] == [2, 8, 6]
    assert by(result["nodes"], "name").keys() == qnn.CYCLES.keys()
    assert not result["latency"]["mixed_phases"] and result["trace"]["init_us"] == 80_000


def test_the_graphs_of_one_model_are_not_averaged(tmp_path):
    lines = qnn.finalizing() * 2 + (qnn.execution(1000) + qnn.execution(50, OTHER_GRAPH)) * 4
    result = report(qnn.write(tmp_path / "a", lines))
    assert result["latency"]["mixed_phases"] and has_note(result, "2 graphs")


def test_an_exporters_own_numbers_stay(tmp_path):
    cycles = {f"{op}_{i}": 10 for i, op in enumerate(["Conv", "Relu"] * 3)}
    result = report(qnn.write(tmp_path / "a", qnn.session(cycles=cycles, count="")))
    assert by(result["nodes"], "name").keys() == cycles.keys()


def test_the_column_of_sources_and_commas_in_names(tmp_path):
    sources = {"/block/Add_3": "x_DequantizeLinear;/block/Add_3;y_QuantizeLinear"}
    lines = [
        line + "," + next((text for name, text in sources.items() if name in line), "")
        for line in qnn.session(cycles={"/block/Add_3_fused": 9, "a, b": 1}, count="")
    ]
    result = report(qnn.write(tmp_path / "a", lines, qnn.HEADINGS + ",ONNX Source Ops"))
    assert [(node["name"], node["cycles"]) for node in result["nodes"]] == [
        ("/block/Add_3", 27),
        ("a, b", 3),
    ]


def test_nodes_are_found_in_the_model(path, save):
    g = Graph()
    x = g.op("Conv", g.input("x", [1, 1, 4, 4]), g.weight(1, 1, 1, 1), name="/stem/Conv")
    for name in ("/block/Add", "/block/Add_3"):
        x = g.op("Add", x, x, name=name)
    nodes = by(report(path, "--model", save(g.model(x)))["nodes"], "name")
    assert nodes["/stem/Conv_token_1"]["sources"] == ["/stem/Conv"]
    assert nodes["/block/Add_3"]["sources"] == ["/block/Add_3"]


def from_spreadsheet(text):
    """With a title, semicolons, quotes, grouped digits, an empty row, and no final line break."""
    out = io.StringIO()
    rows = [["My profile"], *csv.reader(text.splitlines())]
    for cells in rows[2:]:
        cells[2] = f"{int(cells[2]):,}".replace(",", ".") if cells[2].isdigit() else cells[2]
    rows.insert(9, [""] * 7)
    csv.writer(out, delimiter=";", quoting=csv.QUOTE_ALL).writerows([*row, ""] for row in rows)
    return out.getvalue().rstrip().encode("utf-8-sig")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.partition("\n")[2].encode(),
        from_spreadsheet,
    ],
    ids=["utf-16", "gzip", "no headings", "spreadsheet"],
)
def test_files_as_users_save_them(path, saved):
    assert figures(report("-", stdin=saved(path.read_text()))) == figures(report(path))


def test_a_file_longer_than_the_window(tmp_path):
    path = qnn.write(tmp_path / "a", qnn.session(range(1000, 1600)))
    qnn.assert_adds_up(report(path, "--select", "all"), path)
    fails("report", path, env={"ORTSCOPE_MAX_EVENTS": 999}, saying=["limit of 999"])


def test_what_is_lost_is_noted(tmp_path):
    half = qnn.execution(5000)[:7]
    for lines, runs, words in [
        (qnn.session() + half, 4, "cut off"),
        (qnn.session() + half + qnn.session(), 8, "1 run that never ended"),
        (qnn.session() + half + qnn.execution(1000), 5, "1 run that never ended"),
        ([*qnn.session(), qnn.row("EXECUTE", -5, "QNN (execute) time")], 4, "left out 1 row"),
    ]:
        result = report(qnn.write(tmp_path / "a", lines), "--select", "all")
        assert result["trace"]["runs"] == runs and not result["trace"]["complete"]
        assert has_note(result, words)
        assert {node["calls"] for node in result["nodes"]} == {runs}


def test_what_cannot_be_read_says_what_to_do(tmp_path):
    fails("report", qnn.write(tmp_path / "a", []), saying=["profiling_level"])
    fails("report", qnn.write(tmp_path / "a", ["0,EXECUTE,1"]), saying=["1 row with missing cells"])
    viewer = qnn.write(tmp_path / "b", ["0,EXECUTE,3301,US,NETRUN,ROOT,Graph 0: net"])
    fails("report", viewer, saying=["qnn-profile-viewer", "profiling_file_path"])


def test_compare_names_the_operator(path, tmp_path):
    total = sum(qnn.CYCLES.values())
    slow = qnn.CYCLES | {"/block/Add_3": qnn.CYCLES["/block/Add_3"] + total}
    other = qnn.write(tmp_path / "b", qnn.session((3000, 2020, 2000, 1980), cycles=slow))
    result = data("compare", path, other)
    after = result["variants"][1]
    assert (after["verdict"], after["op"]) == ("slower", "Add")
    assert after["ratio"] == pytest.approx(2540 / 1540)
    assert not has_note(result, "profiler's own cost")


def test_export_keeps_the_times(path):
    done = run("export", path, "--to", "jsonl")
    events = [json.loads(line) for line in done.out.splitlines()]
    assert [e["dur_us"] for e in events if e["kind"] == "run"] == [1550, 1540, 1530]
    assert sum(e["self_us"] for e in events) == pytest.approx(4620) and "estimates" in done.err
