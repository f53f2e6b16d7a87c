"""Replays the fuzzers' seeds, and all that they have found."""

import subprocess

import pytest

import fuzzing
from harness import BUILD, environment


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
