"""The commands that the docs show, their links, the man page and the completions."""

import glob
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import nsight
import qnn
import schema
from harness import BINARY, PINNED, ROOT, SWIFTSHADER, environment, library, profile, run
from models import folders, language_models, small_models, text_models

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "skills/ortscope/SKILL.md"]
NAMES = re.findall(r"^  (\w+) ", run("--help").out, re.M)


def shown_commands():
    """Whole ones: a word in capitals stands for something else."""
    command = rf"ortscope (?:{'|'.join(NAMES)}) [^`#\n]+"
    for page in PAGES:
        for line, quoted in re.findall(
            rf"^ *(?:\$ |\w+=\S+ )?({command})|`({command})(?<!\\)`", page.read_text(), re.M
        ):
            if not re.search(r" [A-Z]{2,}\b(?<!USR)|\.\.\.| \[", line or quoted):
                yield (line or quoted).strip()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a small file of each name that the docs use."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("model", "old", "new", "fast"):
        onnx.save(small_models.mlp(rows="batch_size"), folder / f"{name}.onnx")
    text_models.saved(folder / "minilm", text_models.encoder())
    shutil.copy(folder / "minilm/model.onnx", folder / "int8.onnx")
    for name in ("dinov2", "mobilenetv3"):
        (folder / name).mkdir()
        shutil.copy(folder / "model.onnx", folder / name)
    onnx.save(small_models.decoder(), folder / "decoder.onnx")
    (folder / "distilgpt2").mkdir()
    shutil.copy(folder / "decoder.onnx", folder / "distilgpt2/model.onnx")
    (folder / "genai_folder").mkdir(), (folder / "events").mkdir()
    language_models.genai_folder(folder / "genai_folder")
    for name in ("t5", "whisper"):
        folders.encoder_decoder(name, folder / f"{name}_folder")
    shutil.copytree(folder / "t5_folder", folder / "t5")
    np.savez(folder / "features.npz", input_features=np.ones((1, 8, 40), np.float32))
    (folder / "texts.txt").write_text("".join(f"w{i} w5 w9\n" for i in range(3, 43)))
    (folder / "requests").mkdir()
    for i, x in enumerate(np.random.default_rng(0).standard_normal((40, 1, 64), np.float32)):
        np.savez(folder / f"requests/{i}.npz", x=x)
    report = profile(folder / "model.onnx", "--save-trace", folder / "trace.json", runs=9)
    (folder / "baseline.json").write_text(json.dumps(report))
    for name in ("before", "after", "host1", "onnxruntime_profile_1", "ortscope-capture"):
        shutil.copy(folder / "trace.json", folder / f"{name}.json")
    shutil.copy(folder / "trace.json", folder / "yolov8n.json")
    for name in ("before", "after"):
        nsight.database(folder / f"{name}.sqlite")
    gputrace = nsight.tables(folder / "before.sqlite", "trace", old=True)
    (folder / "gputrace.json").write_bytes(nsight.written(gputrace, "json"))
    qnn.write(folder / "qnn.csv", qnn.session())
    app = "import onnxruntime as o; o.InferenceSession('model.onnx').run(None, {'x': [[1] * 64]})"
    for name, text in {
        "app.py": app,
        "serve.py": app,
        "server.js": "",
        "server": "#!/bin/sh",
    }.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


@pytest.mark.unsanitized
@pytest.mark.parametrize("line", sorted(set(shown_commands())))
def test_a_command_of_the_docs(line, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    _, command, *words = (
        match for word in shlex.split(line) for match in glob.glob(word) or [word]
    )
    if "webgpu" in words and not SWIFTSHADER:
        pytest.skip("needs SwiftShader")
    flags = run(command, "--help").out
    quick = ["--runs", 2, "--warmup", 1] * ("--runs" in flags) + ["--time", 0.01] * (
        command == "tune"
    )
    as_json = ["--format", "json"] * ("--format" in flags and "-o" not in words)
    # With a GPU, the release's number would fetch its build for CUDA.
    env = environment(
        ORTSCOPE_ORT=library(PINNED) if "cuda" in words else PINNED,
        PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    )
    argv = [command, *as_json, *words, *quick]
    done = subprocess.run([BINARY, *map(str, argv)], env=env, capture_output=True, text=True)
    assert done.returncode in ({3} if "cuda" in words else {0, "--fail-above" in words}), (
        done.stderr
    )
    if as_json and not done.returncode:
        schema.check(json.loads(done.stdout))


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], (page.name, path, anchor)


def test_every_flag_and_field_is_documented():
    flags, man = run("print", "flags").out, run("print", "man").out.replace("\\-", "-")
    for command in NAMES:
        section = man.split(f".SS {command} ")[1].split("\n.S")[0]
        for flag in re.findall(r"^  (-[\w-]+)", run(command, "--help").out, re.M):
            assert f"\\fB{flag}\\fR" in section, flag
            assert re.search(rf"^\| `{flag}[ `].*\| [a-z, ]*{command}[a-z, ]* \|$", flags, re.M)
    page = (ROOT / "docs/json.md").read_text()
    assert [key for key in schema.SCHEMA["properties"] if not re.search(f'`"?{key}\\b', page)] == []


def test_each_help_starts_with_a_sentence_and_fits_the_screen():
    for command in NAMES:
        lines = run(command, "--help").out.splitlines()
        assert re.search(r"[^.?]\.$", lines[0]) and max(map(len, lines)) <= 100, command


def test_the_page_of_flags_is_current():
    assert (ROOT / "docs/flags.md").read_text() == run("print", "flags").out, "make docs/flags.md"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("opt", "optimize"),
        ("bisect --g", "--good"),
        ("report --g", ""),
        ("export --to s", "speedscope"),
    ],
)
def test_bash_completes(words, offered):
    script = f"""{run("print", "bash").out}
    COMP_WORDS=(ortscope {words}); COMP_CWORD={len(words.split())}
    _ortscope ortscope "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh_completes():
    start = "compadd() { echo $@ }; words=(ortscope export --to s); CURRENT=4"
    script = f"{start}; f() {{\n{run('print', 'zsh').out}}}; f"
    assert "speedscope" in subprocess.check_output(["zsh", "-c", script], text=True).split()


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
@pytest.mark.parametrize(
    ("words", "offered"),
    [("opt", "optimize"), ("bisect --goo", "--good"), ("export --to s", "speedscope")],
)
def test_fish_completes(words, offered, tmp_path):
    script = f"{run('print', 'fish').out}\ncomplete -C 'ortscope {words}'"
    env = environment(HOME=tmp_path, PATH=f"{BINARY.parent}:{os.environ['PATH']}")
    lines = subprocess.check_output(["fish", "-c", script], env=env, cwd=tmp_path, text=True)
    assert [line.split("\t")[0] for line in lines.splitlines()] == [offered]
