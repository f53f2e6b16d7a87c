"""`record --save-requests`, with NumPy as the reader."""

import json
import shlex
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

import schema
from captures import NEW, OLD, numbered_model, span
from harness import fails, profile, run
from models.builder import Graph
from programs import app, python, python_path

pytestmark = pytest.mark.usefixtures("model")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return numbered_model(tmp_path / "m.onnx")


def record(*words, **options):
    done = run("record", "--save-requests", "saved", "-o", "report.json", *words, **options)
    done.report = schema.check(json.loads(Path("report.json").read_text()))
    done.notes = " ".join(done.report["notes"])
    return done


def saved(name):
    return [dict(np.load(path)) for path in sorted(Path("saved", name).iterdir())]


def sizes(name):
    return [len(request["x"]) for request in saved(name)]


@pytest.mark.parametrize(("release", "how"), [(OLD, ""), (NEW, ""), (NEW, "async")])
def test_a_native_program(release, how, model):
    done = record("--window", "4-9", *app(release, model, 12, how), umask=0)
    assert done.out == "done\n" and sizes("m") == span(4, 9) and "users' data" in done.notes
    for path in Path("saved"), *Path("saved").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    (row,) = done.report["saved_requests"]
    words = shlex.split(row["command"])
    assert row["requests"] == 6 and words[:3] == ["ortscope", "optimize", str(model)]
    assert words[4:] == ["--data", "saved/m", "--quality", "snr=30"]
    assert profile(model, "--data", "saved")["mix_dims"][0]["mean"] == 6.5


def test_native_strings(save):
    g = Graph()
    g.op("Identity", g.input("x", ["n"], T.STRING), out="y")
    record(*app(NEW, save(g.model(("y", T.STRING)), "words.onnx"), 1, "words"))
    assert saved("words")[0]["x"].tolist() == ["café", "", "tea"]


def test_what_cannot_be_saved_is_counted(model):
    done = record(*app(NEW, model, 3, "bound"))
    assert "3 runs were not saved" in done.notes and done.report["saved_requests"] == []


def test_python_saves_each_kind_of_input():
    kinds = {"half": T.FLOAT16, "flag": T.BOOL, "naïve/ids:0": T.INT64, "words": T.STRING}
    g = Graph()
    outputs = [(g.op("Identity", g.input(name, None, kind)), kind) for name, kind in kinds.items()]
    onnx.save(g.model(*outputs), "kinds.onnx")
    script = """
    session = load("kinds.onnx")
    half = numpy.arange(6, dtype="f2").reshape(2, 3).T
    feed = {"half": half, "flag": numpy.array(True), "naïve/ids:0": [[1, 2]]}
    feed["words"] = numpy.array(["café", ""], object)
    assert (session.run(None, input_feed=feed)[0] == half).all()
    feed["half"] = ort.OrtValue.ortvalue_from_numpy(numpy.zeros((0, 3), "f2"))
    session.run(None, feed)
    try:
        session.run(None, feed | {"half": numpy.zeros(2)})
    except Exception as error:
        print("float16" in str(error))
    """
    assert record("--", *python(script)).out == "True\n"
    first, second = saved("kinds")
    assert {name: array.tolist() for name, array in first.items()} == {
        "half": [[0, 3], [1, 4], [2, 5]],
        "flag": True,
        "naïve/ids:0": [[1, 2]],
        "words": ["café", ""],
    }
    assert first["half"].dtype == np.float16 and second["half"].shape == (0, 3)


@pytest.mark.parametrize("release", [OLD, NEW])
def test_each_model_has_one_subfolder_in_all_processes(release, model):
    Path("other").mkdir(), numbered_model(Path("other/m.onnx"))
    script = """
    run(load(), 1, 2), run(load("other/m.onnx"), 3, 3)
    if not os.fork():
        run(load(), 4, 4), os._exit(0)
    os.wait(), run(load(open("m.onnx", "rb").read()), 5, 5)
    """
    rows = record("--", *python(script), env=python_path(release)).report["saved_requests"]
    assert [sizes(name) for name in ("m", "m-2", "model")] == [[1, 2, 4], [3], [5]]
    assert [row["model"] for row in rows] == [str(model), str(model.parent / "other/m.onnx"), None]


def test_saving_stops_at_the_limit():
    script = "session = load(); run(session, 100_000, 100_004); run(session, 1, 1)"
    done = record("--save-limit", 1, "--", *python(script))
    assert sizes("m") == [100_000, 100_001] and done.report["record"]["save_limit_reached"]
    assert "limit of 1.00 MB" in done.notes and done.report["record"]["window_runs"] == 6


def test_a_failed_write_does_not_disturb_the_program():
    script = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    session = load(); run(session, 50_000, 50_000); run(session, 2, 2)
    """
    assert "1 run could not be written" in record("--", *python(script)).notes
    assert sizes("m") == [2]


def test_a_folder_in_use_is_refused_before_the_program_starts():
    Path("saved/m").mkdir(parents=True)
    for path in "saved", "m.onnx":
        fails("record", "--save-requests", path, "touch", "ran", status=2, saying=["new one"])
    fails("record", "--save-requests", "no/such", "touch", "ran", saying=["no/such"])
    fails("record", "--save-limit", 1, "touch", "ran", status=2, saying=["--save-requests"])
    assert not Path("ran").exists()
