"""The Python package's functions, from the checkout."""

import copy
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ortscope
import traces
from harness import BUILD, ROOT, environment, library, report, run
from models import language_models, slow_models, small_models, text_models

pytestmark = pytest.mark.unsanitized

QUICK = {"runs": 3, "warmup": 1, "threads": 1}


@pytest.fixture(autouse=True)
def checkout(monkeypatch):
    monkeypatch.setenv("ORTSCOPE_BUILD", str(BUILD))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.delenv("ORTSCOPE_ORT", raising=False)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment(), text=True, timeout=60, **options)


def test_a_result_is_the_json(nested_trace):
    result = ortscope.report(nested_trace, select=(2, 3), by=["op", "node"], model=None)
    expected = report(nested_trace, "--select", "2-3")
    assert result.to_dict() == expected and list(result) == list(expected)
    assert result.ops[0].self_us == result["ops"][0]["self_us"] == expected["ops"][0]["self_us"]
    assert "ops" in result and "generation" not in result and not hasattr(result, "generation")
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_result_prints_as_its_screen_after_one_run(nested_trace, monkeypatch):
    started, start = [], subprocess.Popen
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or start(*a, **k))
        result = ortscope.report(nested_trace, top=2)
        forms = str(result), repr(result), result.to_html(), result._repr_html_()
    assert len(started) == 1
    assert forms[0] + "\n" == forms[1] + "\n" == run("report", nested_trace, "--top", 2).out
    assert forms[2] == run("report", nested_trace, "--top", 2, "--format", "html").out
    for same in pickle.loads(pickle.dumps(result)), copy.copy(result), copy.deepcopy(result):
        assert same == result and str(same) == forms[0] and list(same) == list(result)

    assert repr(result.latency).startswith("Result(") and result.latency._repr_html_() is None
    with pytest.raises(ValueError, match="part of a result"):
        result.latency.to_html()


def test_record_and_export_print_too(nested_trace, tmp_path):
    assert str(ortscope.record(["true"])).startswith("true: no run was captured")
    result = ortscope.export(nested_trace, output=tmp_path / "e.csv", also=tmp_path / "r.txt")
    assert str(result) + "\n" == (tmp_path / "r.txt").read_text()


def test_text_is_what_the_command_prints(nested_trace):
    markdown = ortscope.text("report", nested_trace, format="markdown", top=1)
    assert markdown == run("report", nested_trace, "--format", "markdown", "--top", 1).out
    with pytest.raises(TypeError, match="ortscope.text"):
        ortscope.report(nested_trace, format="text")


@pytest.mark.parametrize("size", [{"dim": {"batch": np.int64(5)}}, {"shape": {"x": (5, 64)}}])
def test_keywords_become_flags(mlp, tmp_path, monkeypatch, size):
    monkeypatch.chdir(tmp_path)
    Path("-odd name.onnx").write_bytes(mlp.read_bytes())
    result = ortscope.profile("-odd name.onnx", save_trace=Path("t.json"), **size, **QUICK)
    assert result.inputs[0].shape == [5, 64] and isinstance(result.inputs[0].values, str)
    assert result.latency.samples == 3 and Path("t.json").exists()


def test_the_runtime_is_this_interpreters_unless_another_is_chosen(mlp, monkeypatch, tmp_path):
    (tmp_path / "libonnxruntime.so").symlink_to(library("1.17.3"))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    assert ortscope.profile(mlp, **QUICK).runtime.version == onnxruntime.__version__
    assert ortscope.profile(mlp, ort="1.24.3", **QUICK).runtime.version == "1.24.3"
    monkeypatch.setenv("ORTSCOPE_ORT", "1.17.3")
    assert ortscope.profile(mlp, **QUICK).runtime.version == "1.17.3"


def test_generate_explain_and_runtimes(save):
    model = save(language_models.gpt2())
    result = ortscope.generate(model, prompt_tokens=[4, 8], new_tokens=3, **QUICK)
    assert [(row.prompt_tokens, len(row.tokens)) for row in result.generation] == [(4, 3), (8, 3)]
    assert [row.rule for row in ortscope.explain("denormals").rules] == ["denormals"]
    assert ortscope.runtimes("install", "1.24.3").runtimes[0].version == "1.24.3"


def test_failures_carry_the_message(mlp, tmp_path):
    with pytest.raises(ortscope.Error, match="absent.json: No such file") as caught:
        ortscope.report(tmp_path / "absent.json")
    assert caught.value.status == 3
    with pytest.raises(ortscope.Error, match="^profile has no flag --thread-count") as caught:
        ortscope.profile(mlp, thread_count=2)
    assert pickle.loads(pickle.dumps(caught.value)).status == 2
    with pytest.raises(TypeError, match="not ModelProto; save"):
        ortscope.profile(small_models.mlp())


def test_a_failed_gate_keeps_the_report(save, tmp_path):
    trace = tmp_path / "trace.json"
    ortscope.profile(save(slow_models.attention(fixed=False)), save_trace=trace, **QUICK)
    with pytest.raises(ortscope.GateError) as caught:
        ortscope.report(trace, fail_on="info")
    assert caught.value.output.to_dict() == report(trace)


def test_an_interrupt_leaves_nothing_behind(mlp, tmp_path, monkeypatch):
    def interrupt(*_):
        if any(tmp_path.iterdir()):
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            ortscope.profile(mlp, time=60, threads=1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert not list(tmp_path.iterdir())


def test_the_module_is_the_command():
    done = python("-m", "ortscope", "report", capture_output=True)
    assert (done.returncode, done.stderr) == (2, run("report", status=2).err)
    reader, writer = os.pipe()
    os.close(reader)
    assert python("-m", "ortscope", "--help", stdout=writer).returncode == -signal.SIGPIPE
    os.close(writer)


def test_it_imports_neither_onnxruntime_nor_numpy():
    script = "import sys, ortscope; ortscope.explain(); print(*sys.modules)"
    modules = python("-c", script, capture_output=True, check=True).stdout.split()
    assert "ortscope" in modules and not {"onnxruntime", "numpy"} & set(modules)


X = np.random.RandomState(0).randn(64, 7).astype("f").T


@pytest.mark.parametrize(
    "inputs",
    [
        {"x": X},
        X,
        [X],
        {"x": X.tolist()},
        {"x": onnxruntime.OrtValue.ortvalue_from_numpy(X.copy())},
    ],
)
def test_arrays_are_inputs(mlp, inputs):
    result = ortscope.profile(mlp, inputs=inputs, **QUICK)
    assert result.inputs[0].shape == [7, 64]
    assert "ortscope-" not in str(result) + str(result.to_dict())


def test_arrays_and_files_keep_their_order_and_their_values(save, tmp_path):
    model = save(
        onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[a] file, int64[1] size, string[b] words) => (float[c] y, string[b] z) {
            filled = ConstantOfShape(size)
            y = Concat<axis = 0>(file, filled)
            z = Identity(words)
        }""")
    )
    np.save(tmp_path / "size.npy", [37])
    file, words = np.ones(5, "f"), np.array(["é", "two words"], object)
    for inputs in (
        {"file": file, "size": tmp_path / "size.npy", "words": words},
        [file, tmp_path / "size.npy", words],
        [{"words": ["a", "b"], "size": [37]}, file],
    ):
        ortscope.profile(model, inputs=inputs, save_trace=tmp_path / "t.json", **QUICK)
        concat = next(e for e in traces.load(tmp_path / "t.json") if "Concat" in e["name"])
        assert concat["args"]["output_type_shape"] == [{"float": [42]}]


def test_every_command_that_runs_a_model_takes_arrays(mlp, save, tmp_path):
    flags = {"inputs": {"x": X}, **QUICK}
    assert "[7,64]" in str(ortscope.compare(mlp, mlp, **flags))
    assert "[7,64]" in ortscope.text("profile", mlp, **flags)
    assert "[7,64]" in str(ortscope.tune(mlp, time=0.1, **flags))
    optimized = ortscope.optimize(mlp, tmp_path / "o.onnx", only="prelu", **flags)
    assert "--inputs inputs.npz" in " ".join(str(optimized).split())
    decoder, ids = save(language_models.gpt2()), np.array([[3, 14, 15]])
    given, named = (
        ortscope.generate(decoder, new_tokens=4, **prompt, **QUICK).generation[0]
        for prompt in ({"inputs": {"input_ids": ids}}, {"prompt_ids": "3,14,15"})
    )
    assert (given.prompt_tokens, given.tokens) == (3, named.tokens)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": None}, r"inputs\['x'\]: a NoneType is not a tensor"),
        ({"x": {"a": 1}}, "a dict is not a tensor"),
        ({"x": [[1, 2], [3]]}, "this list cannot be made a tensor"),
        ({"x": np.ones(2, complex)}, "elements of type complex128; use astype"),
        ([np.array(["2020-01-01"], "M8[D]")], r"inputs\[0\]: .* datetime64"),
        (np.array([1, None]), "elements of type object"),
        ([1.5, 2.5], "a list of those, and not float"),
    ],
)
def test_what_cannot_be_a_tensor_is_named(mlp, inputs, words):
    with pytest.raises(TypeError, match=words):
        ortscope.profile(mlp, inputs=inputs)


def test_an_array_that_does_not_fit_is_named(mlp):
    with pytest.raises(ortscope.Error, match=r'^inputs.npz: holds float32\[64,7\], but input "x"'):
        ortscope.profile(mlp, inputs={"x": X.T})
    with pytest.raises(ortscope.Error, match='no input "y" .*inputs: x'):
        ortscope.profile(mlp, inputs={"y": X})


def test_data_is_any_iterable_of_feeds_or_of_texts(mlp, tmp_path):
    model = text_models.saved(tmp_path / "encoder", text_models.encoder())
    feeds = ({"x": np.ones((rows, 64))} for rows in (1, 2, 6))
    result = ortscope.profile(mlp, data=feeds, **QUICK)
    assert result.mix_dims[0].mean == 3 and not Path(result.mix.path).parent.exists()
    result = ortscope.profile(model, data=iter(["w5\nw6", "", "café"]), **QUICK)
    assert sorted(label[-2:] for label in result.mix.timed) == [":1", ":3"]
    for bad in {"x": np.ones(1)}, ["w5", 3], [np.ones(1)]:
        with pytest.raises(TypeError, match="iterable of texts"):
            ortscope.profile(mlp, data=bad)
    with pytest.raises(ValueError, match="empty"):
        ortscope.profile(mlp, data=feeds)


@pytest.mark.parametrize("quality", [{"cosine": 0.995, "snr": 30}, ["cosine=0.995", "snr=30"]])
def test_quality_is_a_dict_or_strings(quality, mlp):
    feeds = [{"x": np.random.RandomState(0).randn(2, 64)}]
    result = ortscope.compare(mlp, mlp, data=feeds, quality=quality, **QUICK)
    assert {row.metric: row.limit for row in result.quality if row.limit} == {
        "cosine": 0.995,
        "snr": 30,
    }
