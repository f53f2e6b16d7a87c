"""The reading half of the C API gives what the command line does."""

import gzip
import math
import subprocess

import numpy as np
import onnx
import pytest

import qnn
from harness import BUILD, environment, report, run
from models import small_models
from traces import python_trace

USAGE, BAD_INPUT = 1, 2
OPTIONS_BYTES = 40


def read(*args, status=0, stdin=b"", **env):
    command = [BUILD / "tests/api_reader", *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, env=environment(**env))
    assert done.returncode == status, done.stderr.decode()
    return (done.stderr if status else done.stdout).decode()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A model and a profile with two phases, that is cut off so that it has a note."""
    folder = tmp_path_factory.mktemp("api")
    onnx.save(small_models.mlp(), folder / "mlp.onnx")

    def drive(session):
        for rows in [1] * 6 + [64] * 6:
            session.run(None, {"x": np.ones((rows, 64), "f")})

    trace = python_trace(small_models.mlp(), folder / "trace.json", drive)
    trace.write_bytes(trace.read_bytes()[:-20])
    return folder / "mlp.onnx", trace


def cells_of(result):
    result["notes"] = [{"note": note} for note in result["notes"]]
    del result["schema"], result["command"]
    for table, rows in result.items():
        for index, row in enumerate(rows if isinstance(rows, list) else [rows]):
            row |= {f"remedy.{key}": value for key, value in row.pop("remedy", {}).items()}
            yield from (((table, str(index), column), value) for column, value in row.items())


def test_every_cell_is_that_of_the_json(recorded, nested_trace, tmp_path):
    model, trace = recorded
    of_qnn = qnn.write(tmp_path / "qnn.csv", qnn.session())
    seen = set()
    for path, options in [(trace, [f"model={model}"]), (nested_trace, []), (of_qnn, [])]:
        expected = dict(cells_of(report(path, *(f"--{option}" for option in options))))
        tables = {table for table, _, _ in expected}
        seen |= tables
        lines = read(path, *options, "no_such_table", *tables).split("\x1e")[:-1]
        cells = {tuple(c[:3]): (float(c[3]), c[4:]) for c in (n.split("\x1f") for n in lines)}
        assert cells.keys() == expected.keys()
        for place, value in expected.items():
            number, texts = cells[place]
            if isinstance(value, int | float):
                assert number == pytest.approx(float(value), abs=5.1e-4) and not texts, place
            else:
                assert math.isnan(number), place
                assert texts == ([value] if isinstance(value, str) else value or []), place
    assert seen >= {"trace", "latency", "ops", "nodes", "findings", "phases", "notes", "qnn_stages"}


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown"])
@pytest.mark.parametrize("options", [[], ["select=2-5", "by=node,run", "top=2"]])
def test_it_renders_as_the_command_does(recorded, form, options):
    _, trace = recorded
    options = [*options, f"format={form}"]
    assert read(trace, *options) == run("report", trace, *(f"--{o}" for o in options)).out


def test_the_locale_of_the_application_changes_nothing(recorded, tmp_path):
    made = subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"])
    if made.returncode:
        pytest.skip("the sources of the German locale are not installed")
    for form in ["format=text", "format=json"]:
        german = read(recorded[1], form, "point=,", LOCPATH=tmp_path, LC_ALL="de_DE")
        assert german == read(recorded[1], form, "point=.", LC_ALL="C")


def test_a_trace_is_saved_after_its_file_is_gone(nested_trace, tmp_path):
    packed = gzip.compress(nested_trace.read_bytes())
    (tmp_path / "first").write_bytes(packed)
    read(tmp_path / "first", f"save={tmp_path}/second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [packed]
    assert "cannot write" in read(tmp_path / "second", f"save={tmp_path}/no/x", status=BAD_INPUT)


def test_a_pipe_is_read_but_not_saved(nested_trace, tmp_path):
    piped = nested_trace.read_bytes()
    assert read("-", "ops", stdin=piped) == read(nested_trace, "ops")
    assert "pipe" in read("-", f"save={tmp_path}/copy", stdin=piped, status=USAGE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "status", "saying"),
    [
        ("select=5-2", USAGE, 'select "5-2": expected all, steady'),
        ("by=colour", USAGE, 'by "colour": expected'),
        ("by=input", USAGE, "does not hold its inputs"),
        ("format=pdf", USAGE, 'format "pdf": expected text'),
        ("size=0", USAGE, "sizeof(ortscope_report_options)"),
        (f"size={OPTIONS_BYTES + 16}", USAGE, "newer library"),
        ("model=absent.onnx", BAD_INPUT, "absent.onnx: No such file"),
    ],
)
def test_wrong_options_are_named(nested_trace, option, status, saying):
    assert saying in read(nested_trace, option, status=status)


def test_options_from_a_newer_header_are_accepted_if_unset(nested_trace):
    assert read(nested_trace, f"size={OPTIONS_BYTES + 8}", "ops") == read(nested_trace, "ops")


def test_a_wrong_file_is_named(mlp, tmp_path):
    assert "absent.json: No such file" in read(tmp_path / "absent.json", status=BAD_INPUT)
    assert "looks like an ONNX model" in read(mlp, status=BAD_INPUT)
