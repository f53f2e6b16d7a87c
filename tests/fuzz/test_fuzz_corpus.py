"""Replays the fuzzers' seeds, and all that they have found."""

import subprocess

import pytest

import fuzzing
import traces
from harness import BUILD, environment, report


@pytest.mark.parametrize("reader", fuzzing.SEEDS)
def test_no_input_crashes_a_reader(reader, tmp_path):
    fuzzing.write_corpus(reader, tmp_path)
    files = sorted(tmp_path.iterdir())
    env = environment(FUZZ_READER=reader, ASAN_OPTIONS="allocator_may_return_null=1")
    done = subprocess.run(
        [fuzzing.program(BUILD, reader), *files], env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", f"{len(files)}\n") and len(
        files
    ) > 1


def test_a_damaged_entry_of_a_journal_is_left_out_with_a_note(tmp_path):
    sound, far_future = (fuzzing.journal_entry(1, number) for number in (1, 5 * 10**12))
    (tmp_path / "journal").write_bytes(far_future + sound)
    traces.write(tmp_path / "r1_a.json", [traces.node("n", "Gemm", 1, 9), traces.model_run(0, 20)])
    assert any("lacks up to 1 run" in note for note in report(tmp_path)["notes"])
