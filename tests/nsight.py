"""Nsight Systems exports, written in nsys's layouts and summed independently."""

import csv
import io
import json
import random
import sqlite3
from contextlib import closing

KERNELS = ['void gemm<float, (int)4>(const float *, "x")', "softmax;warp", "relu"]
COPIES = {
    1: ("HtoD", "Host-to-Device", "MemcpyHostToDevice"),
    2: ("DtoH", "Device-to-Host", "MemcpyDeviceToHost"),
}
THREAD = 1 << 48 | 77 << 24 | 78
PREAMBLE = "Generating SQLite file a.sqlite from a.nsys-rep\nProcessing [a.sqlite] with [b.py]...\n"
SCHEMA = """
create table StringIds(id integer primary key, value);
create table CUPTI_ACTIVITY_KIND_KERNEL(start, end, correlationId, globalPid, demangledName);
create table CUPTI_ACTIVITY_KIND_MEMCPY(start, end, correlationId, copyKind);
create table CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId);
create table NVTX_EVENTS(start, end, text, globalTid);
create table TARGET_INFO_SYSTEM_ENV(name, value);
insert into TARGET_INFO_SYSTEM_ENV values ('TOKEN', 'hunter2');
"""


def database(path, label=lambda i: None, runs=6, gemm_ns=40_000):
    """Each run's work reaches the device only after its range has closed."""
    rng = random.Random(1)
    with closing(sqlite3.connect(path)) as db, db:

        def insert(table, *row):
            db.execute(f"insert into {table} values ({','.join('?' * len(row))})", row)

        db.executescript(SCHEMA)
        db.executemany("insert into StringIds values (?, ?)", enumerate([*KERNELS, "hunter2"]))
        for i in range(runs):
            at = (i + 1) * 1_000_000
            if label(i):
                insert("NVTX_EVENTS", at, at + 1000, label(i), THREAD)
                insert("NVTX_EVENTS", at + 5, at + 50, "Conv", THREAD)
            for step in range(5):
                call, start = 1 + 5 * i + step, at + 2000 + 100_000 * step
                span = start, start + (gemm_ns if step == 0 else 5000) + rng.randrange(100), call
                insert("CUPTI_ACTIVITY_KIND_RUNTIME", at + 10 * step, at + 99, THREAD, call)
                if step < 3:
                    insert("CUPTI_ACTIVITY_KIND_KERNEL", *span, THREAD >> 24 << 24, step)
                else:
                    insert("CUPTI_ACTIVITY_KIND_MEMCPY", *span, step - 2)
    return path


def work(path, spelling=2, since=0):
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute(
            "select start, end - start, value from CUPTI_ACTIVITY_KIND_KERNEL "
            "join StringIds on id = demangledName"
        ).fetchall()
        for start, ns, kind in db.execute(
            "select start, end - start, copyKind from CUPTI_ACTIVITY_KIND_MEMCPY"
        ):
            name = COPIES[kind][spelling]
            rows.append((start, ns, name if spelling == 2 else f"[CUDA memcpy {name}]"))
    return sorted(row for row in rows if row[0] >= since)


def sums(rows):
    return {
        name: (sum(r[2] == name for r in rows), sum(r[1] for r in rows if r[2] == name))
        for name in sorted({r[2] for r in rows})
    }


def tables(path, kind, old=False):
    rows = work(path, spelling=0 if old else 1)
    if kind == "trace":
        heads = ["Start(sec)", "Duration(usec)"] if old else ["Start (ns)", "Duration (ns)"]
        body = [[s / 1e9, ns / 1e3, 7, n] if old else [s, ns, 7, n] for s, ns, n in rows]
        return [[[*heads, "Strm", "Name"], *body]]
    total = "Total Time" if old else "Total Time (ns)"
    body = [[ns, calls, name] for name, (calls, ns) in sums(rows).items()]
    if kind == "sum":
        return [[[total, "Instances", "Operation"], *body]]
    return [
        [[total, "Num Calls", "Name"], [999, 3, "cudaMalloc"]],
        [[total, "Instances", "Style", "Range"], [999, 3, "PushPop", "step"]],
        [[total, "Instances", "Name"], *(r for r in body if r[2] in KERNELS)],
        [
            [total, *(["Operations", "Name"] if old else ["Count", "Operation"])],
            *(r for r in body if r[2] not in KERNELS),
        ],
        [["Total (MB)", "Count", "Operation"], [1.5, 6, "[CUDA memcpy HtoD]"]],
    ]


def written(all_tables, form):
    out = io.StringIO()
    for table in all_tables:
        out.write(PREAMBLE)
        if form == "json":
            out.write(json.dumps([dict(zip(table[0], r, strict=True)) for r in table[1:]]) + "\n")
        elif form == "csv":
            csv.writer(out, lineterminator="\n").writerows(table)
        else:
            csv.writer(out, delimiter=";").writerows(
                [str(c).replace(".", ",") for c in reversed(row)] for row in table
            )
    return out.getvalue().encode("utf-8-sig" if form == "spreadsheet" else "utf-8")
