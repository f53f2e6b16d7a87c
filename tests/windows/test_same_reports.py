"""`report` gives the same answer on Windows as on Linux."""

import gzip
import subprocess

import pytest

import qnn
import traces
from device_traces import ROUND_TRIP, attention, device_trace, log_of
from harness import BINARY, ROOT, environment, report

LINUX = ROOT / "build/ortscope"
CORPUS = ROOT.parent / "shared/traces"
FILES = sorted(path for path in CORPUS.rglob("*") if path.is_file() and path.suffix != ".md")


def assert_same(folder, *args):
    """Also where the file is refused. Gives the exit status."""
    linux, windows = (
        subprocess.run([program, *args], cwd=folder, env=environment(), capture_output=True)
        for program in (LINUX, BINARY)
    )
    assert windows.stdout.split(b"\n") == linux.stdout.split(b"\n")
    assert (windows.returncode, windows.stderr) == (linux.returncode, linux.stderr)
    return linux.returncode


@pytest.mark.corpus
@pytest.mark.skipif(not FILES, reason="the corpus of real traces is absent")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_corpus(path):
    status = assert_same(CORPUS, "report", path.relative_to(CORPUS), "--format", "json")
    assert status == 0 or ".json" not in path.name or ".capture." in path.name


@pytest.mark.parametrize("form", ["json", "text", "csv", "markdown", "html"])
def test_a_profile_from_windows_in_each_format(nested_trace, form):
    assert assert_same(nested_trace.parent, "report", nested_trace.name, "--format", form) == 0


def test_devices_logs_and_qnn(tmp_path):
    device_trace(tmp_path / "gpu.json", ROUND_TRIP + attention())
    log = log_of("All nodes placed on [CUDAExecutionProvider]. Number of nodes: 5000000000")
    (tmp_path / "ort.log").write_bytes(log.encode("utf-16"))
    qnn.write(tmp_path / "qnn.csv", qnn.session())
    for names in (["gpu.json", "ort.log"], ["qnn.csv"]):
        assert assert_same(tmp_path, "report", *names, "--format", "json") == 0


def test_ties_and_numbers_beyond_32_bits(tmp_path):
    events, shape = [], [{"float": [3, 2**32 + 5]}]
    for start in range(2**40, 2**40 + 4 * 2**34, 2**34):
        events += [
            traces.node(f"\x1a é{i}", f"Op{i % 7}", start + i * 2**28, 2**27, inputs=shape)
            for i in range(40)
        ]
        events.append(traces.model_run(start, 2**34 - 1))
    plain = traces.write(tmp_path / "large.json", events)
    (tmp_path / "large.json.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert assert_same(tmp_path, "report", "large.json.gz", "--format", "json") == 0
    assert assert_same(tmp_path, "export", "large.json", "--to", "perfetto") == 0


def test_wildcards_are_expanded(nested_trace, tmp_path):
    folder = tmp_path / "[é] x"
    folder.mkdir()
    for name in ("run[1]_b.json", "Run[1]_a.JSON", "run1_c.json"):
        (folder / name).write_bytes(nested_trace.read_bytes())
    result = report("[é] x\\run[1]_*.json", cwd=tmp_path)
    assert result["trace"]["runs"] == 2 * report(nested_trace)["trace"]["runs"]
