"""The ways in which a profile is repackaged, damaged or mistaken for something else."""

import gzip
import json
import random

import pytest
import zstandard

import traces
from harness import RELEASES, fails, profile, report
from models import small_models

NAMES = ['quo"te', "back\\slash", "tab\there", "new\nline", "größe_名前_🙂", "x_kernel_time",
         'a","args" : {},"z":"b', "trailing\\", '"}}', "C:\\temp"]  # fmt: skip


def dumped(transform=lambda events: events, **options):
    return lambda raw: json.dumps(transform(json.loads(raw)), **options).encode()


def fractional(events):
    return [e | {"ts": e["ts"] + 0.0, "dur": float(e["dur"])} for e in events]


VARIANTS = {
    "bom": lambda raw: b"\xef\xbb\xbf" + raw,
    "utf-16": lambda raw: raw.decode().encode("utf-16"),
    "utf-16-be": lambda raw: ("\ufeff" + raw.decode()).encode("utf-16-be"),
    "utf-16-unmarked": lambda raw: raw.decode().encode("utf-16-le"),
    "crlf": lambda raw: raw.replace(b"\n", b"\r\n"),
    "indented": dumped(indent="\t"),
    "minified": dumped(separators=(",", ":")),
    "sorted-keys": dumped(sort_keys=True),
    "shuffled": dumped(lambda e: random.Random(0).sample(e, len(e))),
    "traceEvents": dumped(lambda e: {"meta": {"a": [1]}, "traceEvents": e, "unit": ["ms", {}]}),
    "events": dumped(lambda e: {"events": e}, indent=1),
    "json-lines": lambda raw: "\n".join(map(json.dumps, json.loads(raw))).encode(),
    "fractional": dumped(fractional),
    "gzip": gzip.compress,
    "gzip-members": lambda raw: gzip.compress(raw[:999]) + gzip.compress(raw[999:]),
    "zstd": zstandard.compress,
    "gzip-of-utf-16": lambda raw: gzip.compress(raw.decode().encode("utf-16")),
    "past-the-window": lambda raw: raw.replace(b"},\n", b"}," + b" " * 9973 + b"\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_repackaging_changes_nothing(variant, nested_trace, tmp_path):
    changed = VARIANTS[variant](nested_trace.read_bytes())
    (tmp_path / "any.name").write_bytes(changed)
    assert report(tmp_path / "any.name") == report("-", stdin=changed) == report(nested_trace)


def test_fractions_of_a_microsecond_are_kept(tmp_path):
    events = [traces.node("n", "Add", 0.25, 1.125), traces.model_run(0, 2.5e0)]
    result = report(traces.write(tmp_path / "t.json", events))
    assert (result["ops"][0]["self_us"], result["trace"]["outside_us"]) == (1.125, 1.375)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("names", [NAMES, ["C:\\temp\\new"]], ids=["broken", "ambiguous"])
def test_names_come_back_as_written(release, names, save):
    result = profile(save(small_models.chain(names)), ort=release)
    assert sorted(row["name"] for row in result["nodes"]) == sorted(names)
    assert result["trace"]["complete"]


@pytest.mark.parametrize("pack", [bytes, lambda raw: gzip.compress(raw, 0)], ids=["plain", "gzip"])
def test_a_cut_off_file_gives_what_it_holds(pack, nested_trace):
    raw = pack(nested_trace.read_bytes())
    result = report("-", "--select", "all", stdin=raw[: raw.rindex(b"model_run")])
    events = traces.load(nested_trace)[:-1]
    traces.assert_matches(result, events)
    assert not result["trace"]["complete"]
    assert "cut off" in result["notes"][0]


def test_a_damaged_record_is_left_out_and_said(nested_trace):
    lines = nested_trace.read_bytes().split(b"\n")
    lines[3] = lines[3][:40] + bytes(30)
    result = report("-", "--select", "all", stdin=b"\n".join(lines))
    events = traces.load(nested_trace)
    traces.assert_matches(result, events[:2] + events[3:])
    assert "damaged in 1 place" in result["notes"][0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"PK\x03\x04....", "unpack"),
        (b'{"model_type": "bert"}', "no ONNX Runtime events"),
        (b"[1, 2, 3]", "no ONNX Runtime events"),
        (b"just words", "no ONNX Runtime events"),
        (small_models.mlp().SerializeToString(), "ortscope profile"),
        (b"\x1f\x8b\x08\x00" + b"\xff" * 40, "gzip"),
        (b"[" * 300, "256"),
        (b'[{"args":' + b"[" * 300, "256"),
        (b'[{"name":"' + b"x" * (17 << 20) + b'"}]', "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_profile(content, words, tmp_path):
    (tmp_path / "given.json").write_bytes(content)
    fails("report", tmp_path / "given.json", saying=["given.json", words])


def test_a_long_record_below_the_limit(tmp_path):
    path = traces.write(tmp_path / "t.json", [traces.node("n", "Add", 1, 2, note="x" * (15 << 20))])
    assert report(path)["ops"][0]["self_us"] == 2


def test_missing_file_and_folder(tmp_path):
    fails("report", tmp_path / "absent.json", saying=["absent.json", "No such file"])
    fails("report", tmp_path, saying=[tmp_path, "directory"])


def test_the_event_limit(nested_trace):
    count = len(traces.load(nested_trace))
    assert report(nested_trace, env={"ORTSCOPE_MAX_EVENTS": count})["trace"]["events"] == count
    fails("report", nested_trace, env={"ORTSCOPE_MAX_EVENTS": count - 1}, saying=["limit of"])
