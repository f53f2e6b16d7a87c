"""Reading the exports of Nsight Systems."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from harness import by, data, fails, report, run
from nsight import KERNELS, THREAD, database, sums, tables, work, written


def change(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def assert_holds(result, expected):
    found = {k["kernel"]: (k["calls"], round(k["device_us"] * 1000)) for k in result["kernels"]}
    assert found == expected
    assert round(result["trace"]["device_us"] * 1000) == sum(ns for _, ns in expected.values())
    assert not result["findings"]


@pytest.fixture
def db(tmp_path):
    return database(tmp_path / "a ?#%41.db")


def test_a_database_is_summed_and_left_alone(db):
    before = db.read_bytes()
    result = report(db)
    assert_holds(result, sums(work(db)))
    assert result["trace"]["runs"] == 0 and "hunter2" not in json.dumps(result)
    assert "of device time in 30 calls" in run("report", db).out
    assert run("report", db, "--format", "csv").out.startswith("kernel,calls")
    assert db.read_bytes() == before and list(db.parent.iterdir()) == [db]


@pytest.mark.parametrize("form", ["csv", "json", "spreadsheet"])
@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("kind", ["trace", "sum", "several"])
def test_stats_equal_the_database(db, kind, old, form):
    result = report("-", stdin=written(tables(db, kind, old), form))
    assert_holds(result, sums(work(db)))
    assert result["trace"]["complete"] and not result["notes"]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_long_files_and_repeated_tables(tmp_path, form):
    db = database(tmp_path / "a", runs=3000)
    text = written(tables(db, "trace") + tables(db, "several") + tables(db, "sum"), form)
    result = report("-", stdin=gzip.compress(text, 1))
    assert_holds(result, sums(work(db)))
    assert result["trace"]["complete"] and "several tables" in result["notes"][0]
    fails("report", db, env={"ORTSCOPE_MAX_EVENTS": 100}, saying=["limit of 100"])


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u202f", "\u2019", "'"])
def test_digits_may_be_grouped_as_any_locale_does(mark):
    text = "Total Time (us);Instances;Name\n1_234_567,5;1_200;a\n2_000.25;3;b\n12_34;1;c\n"
    result = report("-", stdin=text.replace("_", mark).encode())
    assert_holds(result, {"a": (1200, 1_234_567_500), "b": (3, 2_000_250)})
    assert "1 row" in result["notes"][0]


def test_absurd_counts_and_bad_rows():
    text = (
        b'Total Time (ms),Instances,Name\n1.5,4000000000000,a\n-1,1,b\n1,0,c\n2,"1,200",d\n1,1,"e'
    )
    result = report("-", stdin=text)
    assert_holds(result, {"a": (4 * 10**12, 1_500_000), "d": (1200, 2_000_000)})
    assert not result["trace"]["complete"] and "3 rows" in result["notes"][0]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_cut_keeps_whole_rows(db, form):
    text = written(tables(db, "trace"), form)
    result = report("-", stdin=text[: text.rindex(b"Device-to-Host") - 20])
    assert_holds(result, sums(work(db)[:-1]))
    assert not result["trace"]["complete"]


@pytest.mark.parametrize("label", [lambda i: f"Batch-{i} Forward", lambda i: "infer"])
def test_ranges_are_runs_and_own_what_they_launch(tmp_path, label):
    db = database(tmp_path / "a", label)
    result = report(db)
    assert (result["trace"]["runs"], result["trace"]["selected_runs"]) == (6, 5)
    assert_holds(result, sums(work(db, since=2_000_000)))
    start, ns, _ = work(db)[4]
    assert result["latency"]["first_us"] == (start + ns - 1_000_000) / 1000
    # The last kernel of the first run executes during the second.
    change(db, "update CUPTI_ACTIVITY_KIND_KERNEL set start = 2000100, end = 2000200 where rowid=3")
    assert {k["calls"] for k in report(db, "--select", "2")["kernels"]} == {1}
    assert_holds(report(db, "--select", "all"), sums(work(db)))


@pytest.mark.parametrize(
    "label", [lambda i: f"layer{i}", lambda i: ["Conv", "Relu"][i % 2], lambda i: i % 2 and "blas"]
)
def test_other_ranges_are_not_runs(tmp_path, label):
    db = database(tmp_path / "a", label)
    assert report(db)["trace"]["runs"] == 0
    assert_holds(report(db), sums(work(db)))


def test_tables_and_columns_are_optional(db):
    expected = {name: row for name, row in sums(work(db)).items() if name in KERNELS}
    change(
        db,
        """drop table NVTX_EVENTS; drop table CUPTI_ACTIVITY_KIND_MEMCPY;
        alter table CUPTI_ACTIVITY_KIND_KERNEL drop column correlationId;
        alter table CUPTI_ACTIVITY_KIND_KERNEL rename column demangledName to shortName;
        create view CUPTI_ACTIVITY_KIND_MEMCPY as with recursive forever(start, end) as
            (select 1, 2 union all select start, end from forever) select * from forever""",
    )
    assert_holds(report(db), expected)


def test_what_cannot_be_read_says_what_to_do(db):
    whole = db.read_bytes()
    fails("report", "-", stdin=whole, saying=["plain file"])
    fails("report", "-", stdin=b"NVIDIA Tegra Profiler Report 2025\0", saying=["nsys export"])
    for text in (
        b" Time (%)  Total Time (ns)  Instances  Name\n 100.0  1,200  2  relu\n",
        b"Start (ns),Duration (ns),Name,Result,CorrID,Pid,Tid\n1,2,cudaMalloc,0,1,2,3\n",
    ):
        fails("report", "-", stdin=text, saying=["--format csv"])
    fails("report", "-", stdin=b"Total Time (h),Instances,Name\n1,1,a\n", saying=["--timeunit"])
    db.write_bytes(whole[:9000])
    fails("report", db, saying=["damaged"])
    db.write_bytes(whole)
    change(db, "drop table CUPTI_ACTIVITY_KIND_KERNEL; drop table CUPTI_ACTIVITY_KIND_MEMCPY")
    fails("report", db, saying=["no CUDA kernel"])


@pytest.mark.parametrize("form", ["runs", "stats"])
def test_compare_names_the_kernel(tmp_path, form):
    label = (lambda i: "infer") if form == "runs" else (lambda i: None)
    a, b = database(tmp_path / "a", label), database(tmp_path / "b", label, gemm_ns=90_000)
    if form == "stats":
        a.write_bytes(written(tables(a, "several"), "csv"))
        b.write_bytes(written(tables(b, "trace", old=True), "json"))
    changes = by(data("compare", a, b)["kernel_changes"], "kernel")
    assert changes.pop(KERNELS[0])["delta_us"] == pytest.approx(50 if form == "runs" else 300)
    assert not any(row["delta_us"] for row in changes.values())


def test_compare_does_not_mix_unequal_work(tmp_path):
    a, b = database(tmp_path / "a"), database(tmp_path / "b", runs=4)
    assert any("30 against 20" in note for note in data("compare", a, b)["notes"])
    assert not any("against" in note for note in data("compare", a, a)["notes"])
    marked = database(tmp_path / "c", lambda i: "infer")
    fails("compare", marked, a, status=2, saying=["marks no runs"])
    fails("compare", a, marked, status=2, saying=["marks no runs"])


def test_memsets_count_in_the_run_that_launched_them(tmp_path):
    path = database(tmp_path / "a.sqlite", lambda i: f"Batch-{i} Forward")
    change(
        path,
        f"""create table CUPTI_ACTIVITY_KIND_MEMSET(start, end, correlationId, value);
        insert into CUPTI_ACTIVITY_KIND_MEMSET values (2900000, 2900700, 900, 0);
        insert into CUPTI_ACTIVITY_KIND_RUNTIME values (2000060, 2000070, {THREAD}, 900);""",
    )
    assert_holds(report(path, "--select", "all"), sums(work(path)) | {"Memset": (1, 700)})
    assert "Memset" in by(report(path, "--select", "2-2")["kernels"], "kernel")
    assert "Memset" not in by(report(path, "--select", "3-6")["kernels"], "kernel")
