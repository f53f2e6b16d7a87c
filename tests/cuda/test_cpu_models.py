"""Each command says so when a model that was optimized for the CPU runs on CUDA."""

import onnx
import pytest

import provider
from harness import ROOT, data, finding
from models import small_models
from rewriting import optimize

QUICK = ["--threads", 1, "--runs", 1, "--warmup", 1]
RULE = "optimized-for-cpu"
OLD_MODEL = ROOT / "tests/released/0.1.0/gated.optimized.onnx"


def notes(result):
    return [note for note in result["notes"] if "optimized for the CPU" in note]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("marked") / "model.onnx"
    onnx.save(small_models.prelu_layers(), path)
    return path


@pytest.fixture(scope="module")
def for_cpu(original):
    return optimize(original, "--only", "prelu")["out"]


def test_profile_has_a_finding(for_cpu):
    result = provider.profile(for_cpu)
    found = finding(result, RULE)
    assert found["severity"] == "info" and "--ep cuda" in found["fix"] and not notes(result)


def test_an_earlier_releases_output_is_known_by_its_operators():
    assert "ortscope's operators" in finding(provider.profile(OLD_MODEL), RULE)["message"]


def test_our_operators_in_a_model_for_cuda_raise_nothing(save):
    model = onnx.load(OLD_MODEL)
    onnx.helper.set_model_props(model, {"ortscope.target": "CUDA"})
    assert not finding(provider.profile(save(model)), RULE)


def test_compare_names_only_the_side_that_runs_on_cuda(original, for_cpu):
    flags = ["--ort", provider.LIBRARY, "--vary", "ep=cpu,cuda", *QUICK]
    (note,) = notes(data("compare", original, for_cpu, *flags, env=provider.environment()))
    assert note.startswith(str(for_cpu)) and note.endswith("with --ep cuda.")


def test_tune_has_one_note(for_cpu):
    assert len(notes(provider.data("tune", for_cpu, *QUICK, "--time", 0.1))) == 1


def test_generate_has_one_note(save):
    model = small_models.decoder()
    onnx.helper.set_model_props(model, {"ortscope.target": "CPU", "ortscope.cpu_only": "prelu"})
    result = provider.data("generate", save(model), *QUICK, "--prompt-tokens", 4, "--new-tokens", 4)
    assert len(notes(result)) == 1 and not finding(result, RULE)


@pytest.mark.parametrize("is_for_cpu", [True, False])
def test_optimizing_for_cuda_records_it_and_hides_nothing(original, for_cpu, is_for_cpu, tmp_path):
    path, out = for_cpu if is_for_cpu else original, tmp_path / "out.onnx"
    result = provider.data("optimize", path, out, *QUICK, "--only", "map-weights", "--keep-all")
    assert len(notes(result)) == is_for_cpu
    entries = {entry.key: entry.value for entry in onnx.load(out).metadata_props}
    assert entries.pop("ortscope.target") == "CUDA"
    assert entries == ({"ortscope.cpu_only": "prelu"} if is_for_cpu else {})


def test_bisect_has_one_note(for_cpu, tmp_path):
    flags = ["--good", provider.LIBRARY, "--bad", provider.LIBRARY.parent, "--ep", "cuda", *QUICK]
    assert (
        len(notes(data("bisect", for_cpu, *flags, env=provider.environment(), cwd=tmp_path))) == 1
    )
