"""Output formats and the command line."""

import csv
import io
import json
import os
import select
import subprocess

import pytest
from markdown_it import MarkdownIt

import traces
from harness import BINARY, environment, fails, report, run
from traces import AWKWARD_NAMES


@pytest.fixture
def nasty(tmp_path):
    events = [traces.node(name, "Add", 100 * i, 90 - i) for i, name in enumerate(AWKWARD_NAMES)]
    return traces.write(tmp_path / "t.json", [*events, traces.model_run(0, 1000)])


def test_json_keeps_every_name(nasty):
    assert [row["name"] for row in report(nasty, "--top", 1)["nodes"]] == AWKWARD_NAMES


def test_text_cannot_steer_a_terminal(nasty):
    screen = run("report", nasty, "--by", "node").out
    assert not set(screen) & {"\x1b", "\u202e"}
    assert "\\x1b[31mred" in screen and "a\\nb" in screen


def test_csv_holds_no_formula(nasty):
    rows = list(
        csv.DictReader(io.StringIO(run("report", nasty, "--by", "node", "--format", "csv").out))
    )
    names = [row["name"] for row in rows]
    assert names[0] == "'=1+1" and names[6:8] == AWKWARD_NAMES[6:8]
    assert [float(row["self_us"]) for row in rows] == [90 - i for i in range(len(AWKWARD_NAMES))]


def test_markdown_renders_names_as_text(nasty):
    text = run("report", nasty, "--by", "node", "--format", "markdown").out
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    cells = [b for a, b in zip(tokens, tokens[1:], strict=False) if a.type == "td_open"]
    assert {child.type for cell in cells for child in cell.children} == {"text"}
    assert {"".join(c.content for c in cell.children) for cell in cells} >= set(
        AWKWARD_NAMES[:3] + AWKWARD_NAMES[4:7]
    )


def test_top_folds_the_rest_into_one_row(nasty):
    lines = run("report", nasty, "--by", "node", "--top", 2).out.splitlines()
    assert lines[-2].split() == ["(7", "more)", "7", "595", "us", "59.5%"]


@pytest.mark.parametrize(
    ("name", "start"), [("r.json", "{"), ("r.csv", "op,"), ("r.md", "## "), ("r.txt", "t.json")]
)
def test_the_extension_picks_the_format(name, start, nasty, tmp_path):
    assert run("report", nasty, "-o", tmp_path / name).out == ""
    assert (tmp_path / name).read_text().startswith(start)
    assert sorted(p.name for p in tmp_path.iterdir()) == [name, "t.json"]


def test_one_run_gives_several_formats(nasty, tmp_path):
    paths = {"json": tmp_path / "r.json", "html": tmp_path / "r.html", "text": tmp_path / "r.txt"}
    done = run("report", nasty, *(f"--also={path}" for path in paths.values()))
    assert done.out == run("report", nasty).out
    for name, path in paths.items():
        assert path.read_text() == run("report", nasty, "--format", name).out
    fails("report", nasty, "--also", tmp_path / "r.pdf", saying=["names no format"], status=2)
    fails("report", nasty, "--also", nasty, saying=["is an input"], status=2)
    both = ["-o", paths["json"], "--also", f"{tmp_path}/./r.json"]
    fails("report", nasty, *both, saying=["another flag writes"], status=2)
    fails("report", nasty, "--also", tmp_path / "absent/r.json", saying=["absent"])


def test_an_input_is_never_overwritten(nasty):
    before = nasty.read_bytes()
    fails("report", nasty, "-o", nasty, saying=["overwritten"], status=2)
    assert nasty.read_bytes() == before


def test_a_failure_leaves_the_old_output(nasty, tmp_path):
    (tmp_path / "r.json").write_text("{}")
    fails("report", tmp_path / "absent", "-o", tmp_path / "r.json", saying=["absent"])
    assert json.loads((tmp_path / "r.json").read_text()) == {}
    fails("report", nasty, "-o", tmp_path / "no/r.json", saying=["cannot write"])
    fails("report", nasty, "-o", "/dev/full", saying=["No space"])


WRONG = """
frobnicate; profile; profile a b; report x --threads 2; report x --top; report x --by colour;
report x --select 0-2; report x --select 5-2; report x --format yaml; profile m --dim n;
profile m --dim n=-1; profile m --runs 0; profile m --time soon; profile m --opt-level 7;
profile m --ep-option a=b; profile m --config key; runtimes remove; runtimes install ../x;
"""


@pytest.mark.parametrize("args", [args.strip() for args in WRONG.split(";")])
def test_wrong_usage(args):
    fails(*args.split(), saying=["--help"], status=2)


def test_help_and_version():
    assert "runtimes" in run("--help").out
    assert "--save-trace" in run("profile", "--help").out
    assert "--save-trace" not in run("help", "report").out
    assert run("--version").out.startswith("ortscope 0.")


def test_a_terminal_is_told_where_the_report_went(tmp_path):
    trace = traces.write(
        tmp_path / "t.json", [traces.node("n", "Add", 1, 8), traces.model_run(0, 9)]
    )
    args = ["report", trace, "-o", tmp_path / "r.html"]
    screen, terminal = os.openpty()
    subprocess.run([BINARY, *args], stderr=terminal, env=environment(TERM="xterm"), check=True)
    shown = b""
    while not shown.endswith(b"r.html\r\n") and select.select([screen], [], [], 5)[0]:
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert run("report", trace).out.splitlines()[0] in shown.decode()
    assert str(tmp_path / "r.html") in shown.decode()
    assert not run(*args).err
