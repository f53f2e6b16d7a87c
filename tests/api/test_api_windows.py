"""Windows of the C API. `make sanitize` runs these under the thread sanitizer too."""

import subprocess

import pytest

from captures import NEW, OLD, numbered_model, numbers, numbers_by_label, span
from harness import BUILD, by, environment, library, report

both_kinds = pytest.mark.parametrize("release", [OLD, NEW])


def play(scenario, release, folder):
    (folder / "tmp").mkdir()
    program = [BUILD / "tests/api_windows", library(release), numbered_model(folder / "m.onnx")]
    # The runtime is not instrumented, so the thread sanitizer cannot follow its synchronization.
    # It also needs an address space that is not randomized.
    done = subprocess.run(
        ["setarch", "-R"] * ("tsan" in BUILD.name) + [*program, scenario],
        cwd=folder,
        env=environment(TMPDIR=folder / "tmp", TSAN_OPTIONS="ignore_noninstrumented_modules=1"),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not list((folder / "tmp").glob(".ortscope*"))
    return done.stdout.splitlines()


@both_kinds
def test_a_window_holds_its_own_runs_and_no_others(release, tmp_path):
    (refusal,) = play("in-order", release, tmp_path)
    assert refusal.startswith("1 this session was not created through the table")
    assert numbers_by_label(tmp_path / "forty.json") == {"encoder": span(101, 140)}
    assert numbers_by_label(tmp_path / "empty.json") == {}
    assert numbers_by_label(tmp_path / "outer.json") == {"encoder": [1, 2], "decoder": [3, 4]}
    assert numbers_by_label(tmp_path / "inner.json") == {"decoder": span(3, 6), "late": [7]}
    assert numbers_by_label(tmp_path / "theirs.json") == {"m.onnx": [4, 5]}

    forty = report(tmp_path / "forty.json")
    assert forty["trace"]["runs"] == 40 and forty["trace"]["complete"]
    assert (forty["trace"]["warmup_runs"] > 0) == (release == OLD)
    session = by(forty["sessions"], "label")["encoder"]
    assert (session["first_run"], session["last_run"], session["runtime"]) == (101, 140, release)
    outer = report(tmp_path / "outer.json", "--select", "all")
    firsts = [node["session"] for node in outer["nodes"] if node["name"] == "first"]
    assert sorted(firsts) == ["decoder", "encoder"]


@both_kinds
def test_no_run_is_lost_while_sessions_and_windows_come_and_go(release, tmp_path):
    lines = [line.split() for line in play("at-once", release, tmp_path)]
    runs = [tuple(map(int, line[1:])) for line in lines if line[0] == "run"]
    windows = [line[1:] for line in lines if line[0] == "window"]
    assert len(windows) == 16
    for name, *ticks in windows:
        starting, started, ending, ended = map(int, ticks)
        held = numbers(tmp_path / f"{name}.json")
        surely = {n for n, began, over in runs if began > started and over < ending}
        possibly = {n for n, began, over in runs if over > starting and began < ended}
        assert surely and surely <= set(held) <= possibly
        assert len(held) == len(set(held))
        assert report(tmp_path / f"{name}.json")["trace"]["complete"]
