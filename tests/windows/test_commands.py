"""Each command, on paths with spaces, backslashes and letters beyond ASCII."""

import ast
import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import remedies
import traces
import wine
from harness import BUILD, PINNED, by, data, environment, fails, library, profile, report, run
from models import folders, small_models
from models.builder import Graph
from rewriting import optimize, session
from wine import host_path, windows_path

QUICK = ["--ort", PINNED, "--threads", 1, "--warmup", 1, "--runs", 2]
PROMPT = [5, 17, 3]
IDS = ["--prompt-ids", ",".join(map(str, PROMPT))]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """It also holds the temporary folder, which must be left empty."""
    folder = tmp_path / "Zoë's 模型 (2)"
    (folder / "tëmp").mkdir(parents=True)
    monkeypatch.setenv("WINETMP", windows_path(folder / "tëmp"))  # Wine makes it TMP.
    yield folder
    assert not [*(folder / "tëmp").iterdir(), *folder.rglob(".ortscope-*")]


@pytest.fixture
def model(home):
    path = home / "modèle un.onnx"
    options = {"save_as_external_data": True, "location": "poids é.data", "size_threshold": 0}
    onnx.save(small_models.prelu_layers(), path, **options)
    return path


def inputs_of(model):
    rng = np.random.default_rng(0)
    return {
        port.name: rng.normal(size=[n if isinstance(n, int) else 2 for n in port.shape]).astype("f")
        for port in session(model).get_inputs()
    }


def test_profile_report_and_export(model, home):
    trace, page = home / "trâce.json.gz", home / "réport.html"
    np.savez(home / "entrée.npz", **inputs_of(model))
    flags = ["--save-trace", windows_path(trace), "--also", windows_path(page)]
    measured = profile(windows_path(model), "--inputs", windows_path(home / "entrée.npz"), *flags)
    assert measured["nodes"] and "modèle un.onnx" in page.read_text()
    assert not any("could not save" in note for note in measured["notes"])
    read = report(".\\trâce.json.gz", "--model", "..\\" + home.name + "\\" + model.name, cwd=home)
    assert by(read["nodes"], "name").keys() == by(measured["nodes"], "name").keys()
    run("export", windows_path(trace), "--to", "perfetto", "-o", windows_path(home / "é.json"))
    assert json.loads((home / "é.json").read_text())
    run("explain", "all", "-o", windows_path(home / "règles.md"))
    assert "fusion-available" in (home / "règles.md").read_text()


def test_optimize_a_file_and_compare(model, home):
    (home / "sortie à").mkdir()
    out = home / "sortie à/vite é.onnx"
    for _ in range(2):  # The second replaces the first.
        result = optimize(windows_path(model), out=windows_path(out))
    assert result["rewrites"]["fused-linear"]["kept"]
    feeds = inputs_of(model)
    np.testing.assert_allclose(
        session(out).run(None, feeds)[0], session(model).run(None, feeds)[0], atol=1e-4
    )
    call = ast.parse(result["result"]["python"]).body[0].value
    assert host_path(call.args[0].value) == BUILD / "lib/ortscope/ortscope_ops.dll"

    (home / "requêtes").mkdir()
    for i in range(3):
        np.savez(home / f"requêtes/{i}.npz", **feeds)
    flags = ["--data", windows_path(home / "requêtes") + "\\", "--quality", "cosine=0.999"]
    compared = data("compare", windows_path(model), windows_path(out), *QUICK, *flags)
    assert compared["variants"][1]["outputs_match"] and compared["quality"][0]["requests"] == 3


def test_optimize_a_folder_and_generate(home):
    folder = folders.encoder_decoder("t5", home / "entrée t5")
    for path in folder.glob("*.onnx"):
        folders.list_weights(path, f"{path.name}_data")
    (folder / "notes/vide é").mkdir(parents=True)
    (home / "sortie é").mkdir()
    out = windows_path(home / "sortie é") + "\\"
    flags = [*IDS, "--new-tokens", 2, "--only", "listed-weights"]
    result = optimize(windows_path(folder) + "\\", *flags, out=out)
    assert "rewritten" in {file["action"] for file in result["files"]}
    before, after = ({p.relative_to(f) for p in f.rglob("*")} for f in (folder, home / "sortie é"))
    assert before == after
    row = data("generate", out, *QUICK, *IDS, "--new-tokens", 4)["generation"][0]
    assert row["tokens"] == folders.greedy_ids(folder, folders.text_inputs(PROMPT), [0], 4)
    inside = windows_path(folder).upper() + "\\new"
    fails("optimize", windows_path(folder), inside, *QUICK, status=2, saying=["input's folder"])


def test_a_variable_reaches_our_operators(model, home):
    optimize(windows_path(model), out=windows_path(home / "out.onnx"))
    flags = [*QUICK, "--vary", "env.ORTSCOPE_ISA=scalar,unheard-of"]
    rows = data("compare", windows_path(home / "out.onnx"), *flags)["variants"]
    assert 'ORTSCOPE_ISA is "unheard-of"' in rows[-1]["error"]


def test_tune(model, home):
    flags = ["--goal", "load", "--save-model", windows_path(home / "réglé.onnx"), "--time", 1]
    result = data("tune", windows_path(model), *QUICK, *flags, cwd=home)
    assert result["tune"]["first_answer_us"] > 0 and (home / "réglé.onnx").exists()


def test_bisect(model, home):
    for name in ("bon é", "mauvais é"):
        shutil.copytree(library(PINNED).parent, home / name)
    ends = ["--good", windows_path(home / "bon é"), "--bad", ".\\mauvais é\\onnxruntime.dll"]
    flags = ["--threads", 1, "--time", 0.1, "--margin", "90%"]
    result = data("bisect", windows_path(model), *ends, *flags, cwd=home)
    assert [row["error"] for row in result["releases"]] == [None, None]


def one_prelu():
    """The Add shows how fast a kernel can be."""
    g = Graph()
    x = g.input("x", [1, 64, 64, 64])
    return g.model(g.op("PRelu", x, g.floats([0.25])), g.op("Add", x, x))


@pytest.fixture(scope="module")
def slow_prelu(tmp_path_factory):
    path, feeds = tmp_path_factory.mktemp("prelu") / "t.json", {"x": np.ones((1, 64, 64, 64), "f")}
    traces.python_trace(one_prelu(), path, lambda s: [s.run(None, feeds) for _ in range(4)])
    return remedies.with_scripted_times(path, "PRelu")


def printed_command(trace, model, **options):
    fixes = [found["fix"] or "" for found in report(trace, "--model", model, **options)["findings"]]
    return next(fix.splitlines()[-1] for fix in fixes if "ortscope optimize" in fix)


def test_a_printed_command_runs_in_cmd(slow_prelu, home):
    path = home / "a & b^ 100%.onnx"
    onnx.save(one_prelu(), path)
    command = printed_command(slow_prelu, windows_path(path))
    assert f'"{windows_path(path)}"' in command
    # In a variable, the line reaches cmd as it would from the keyboard.
    line = f"{command} --keep-all --runs 1 --threads 1 --only prelu"
    env = environment(**wine.ENVIRONMENT, WINEPATH=windows_path(BUILD), LINE=line)
    subprocess.run([wine.WINE, "cmd", "/c", "%LINE%"], env=env, cwd=home, check=True)
    assert (home / "optimized.onnx").exists()


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("plain\\a.onnx", "plain\\a.onnx"),
        ("C$\\é a.onnx", '"C$\\é a.onnx"'),
        ("$a's`.onnx", '"`$a\'s``.onnx"'),
        ("%OS%.onnx", '"%$()OS%$().onnx"'),
    ],
)
def test_what_double_quotes_would_not_protect_suits_powershell(name, word, slow_prelu, tmp_path):
    path = tmp_path / name.replace("\\", "/")
    path.parent.mkdir(exist_ok=True)
    onnx.save(one_prelu(), path)
    assert f"ortscope optimize {word} " in printed_command(slow_prelu, name, cwd=tmp_path)


def test_cmd_takes_no_part_of_a_name_for_a_command(slow_prelu, tmp_path):
    name = "$a & mkdir made & %OS%.onnx"
    onnx.save(one_prelu(), tmp_path / name)
    command = printed_command(slow_prelu, name, cwd=tmp_path)
    (tmp_path / "line.cmd").write_text(f"echo {command}\r\n")
    env = environment(**wine.ENVIRONMENT)
    subprocess.run([wine.WINE, "cmd", "/c", "line.cmd"], env=env, cwd=tmp_path, check=True)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "location", ["..\\w", "a\\..\\..\\w", ".. \\w", "\\w", "Z:w", "Z:/w", "w:stream", "a/Nul.data"]
)
def test_external_data_may_not_leave_the_folder(location, model):
    proto = onnx.load(model, load_external_data=False)
    for weight in proto.graph.initializer:
        weight.external_data[0].value = location
    model.write_bytes(proto.SerializeToString())
    fails("profile", windows_path(model), *QUICK, saying=["lies outside"])
