"""A folder in gives a folder out."""

import json
import os
import shutil

import onnx
import onnxruntime_genai as og
import pytest

from harness import PINNED, by, data, fails, run
from models import folders
from models import language_models as lm
from models.builder import Graph
from rewriting import OPS_LIBRARY, OUR_DOMAIN, optimize

PROMPT = [5, 17, 3, 42, 9, 77]
IDS = ["--prompt-ids", ",".join(map(str, PROMPT))]
QUICK = ["--ort", PINNED, "--threads", 1, "--runs", 1]


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def named(result, action):
    return {file["name"] for file in result["files"] if file["action"] == action}


@pytest.mark.parametrize("merged", [True, False])
def test_each_part_in_use_is_rewritten_and_the_rest_is_copied(merged, tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "t5", merged)
    split = {"decoder_model.onnx", "decoder_with_past_model.onnx"}
    in_use = {"encoder_model.onnx"} | ({"decoder_model_merged.onnx"} if merged else split)
    for path in folder.glob("*.onnx"):
        folders.list_weights(path, f"{path.name}_data")
    (folder / "notes/empty").mkdir(parents=True)
    (folder / "notes/.hidden *").write_text("kept")
    (folder / "tokenizer.json").rename(tmp_path / "blob")
    (folder / "tokenizer.json").symlink_to(tmp_path / "blob")
    before = contents(folder)
    result = optimize(folder, "--prompt", "w5 w9", "--batch", 2, out=tmp_path / "out")
    after, out = contents(result["out"]), result["out"]

    assert contents(folder) == before and after.keys() == before.keys()
    assert {path.name for path in tmp_path.iterdir()} == {"t5", "out", "blob"}
    assert (out / "notes/empty").is_dir() and not (out / "tokenizer.json").is_symlink()
    changed = {name for name in before if before[name] != after[name]}
    assert {name for name in changed if name.endswith(".onnx")} == in_use
    assert changed <= named(result, "rewritten")
    assert named(result, "copied") == before.keys() - named(result, "rewritten")
    assert {label.split(":")[0] for label in result["result"]["checked_at"]} == in_use
    assert result["result"]["tokens_match"] and result["result"]["total_speedup"] > 0
    row = data("generate", out, *QUICK, *IDS, "--new-tokens", 9)["generation"][0]
    assert row["tokens"] == folders.greedy_ids(folder, folders.text_inputs(PROMPT), [0], 9)


def test_caches_from_a_decoder_for_the_first_step_are_not_shared(tmp_path):
    folder = folders.decoder_only(tmp_path / "in")
    model = onnx.load((folder / "model.onnx").rename(folder / "decoder_with_past_model.onnx"))
    for port in [port for port in model.graph.input if port.name.startswith("past")]:
        _, heads, _, size = (dim.dim_value for dim in port.type.tensor_type.shape.dim)
        empty = onnx.helper.make_tensor(port.name, onnx.TensorProto.FLOAT, [1, heads, 0, size], [])
        model.graph.initializer.append(empty)
        model.graph.input.remove(port)
    onnx.save(model, folder / "decoder_model.onnx")
    result = optimize(folder, *IDS, "--only", "fused-attention", out=tmp_path / "out")
    assert any("one buffer" in note for note in result["notes"])
    assert data("compare", folder, result["out"], *QUICK, *IDS)["variants"][1]["outputs_match"]


def test_data_that_two_models_share_stays_as_it_is(tmp_path):
    folder = folders.decoder_only(tmp_path / "in")
    model = onnx.load(folder / "model.onnx")
    unused = onnx.helper.make_tensor("unused", onnx.TensorProto.UINT8, [4096], bytes(4096), True)
    model.graph.initializer.append(unused)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    shutil.copy(folder / "model.onnx", folder / "other.onnx")
    result = optimize(folder, *IDS, out=tmp_path / "out")
    assert named(result, "rewritten") == {"model.onnx", "model.onnx.data.data"}
    assert contents(result["out"])["model.onnx.data"] == contents(folder)["model.onnx.data"]
    assert data("compare", folder, result["out"], *QUICK, *IDS)["variants"][1]["outputs_match"]


def test_a_genai_folder_runs_with_our_operators_and_without(tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    expected = lm.genai_ids(lm.genai_folder(folder, gated=True), PROMPT, 12)
    result = optimize(folder, "--prompt", "Hello", out=out)
    assert result["rewrites"]["gated-activation"]["kept"] and result["result"]["tokens_match"]
    assert named(result, "rewritten") == {"model.onnx"}
    assert not any(str(OPS_LIBRARY).encode() in text for text in contents(out).values())
    assert lm.genai_ids(out, PROMPT, 12) == expected

    ours = {
        n.op_type.split("_")[0]
        for n in onnx.load(out / "model.onnx").graph.node
        if n.domain == OUR_DOMAIN
    }
    before = contents(out)
    for kernels in ("on", "off"):
        flags = [*QUICK, *IDS, "--new-tokens", 12, "--kernels", kernels]
        report = data("generate", "out", *flags, cwd=tmp_path)
        assert report["generation"][0]["tokens"] == expected
        assert ours and (ours <= by(report["ops"], "op").keys()) == (kernels == "on")
    assert contents(out) == before

    names = {"os": os, "shutil": shutil, "json": json, "onnxruntime_genai": og}
    exec(result["result"]["python"], names)
    assert lm.genai_ids(names["model"], PROMPT, 12) == expected


def test_the_report_gives_the_lines_for_optimum(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    onnx.save(lm.grouped(gated=True), folder / "model.onnx")
    text = run("optimize", "in/", "out/", *QUICK, "--keep-all", cwd=tmp_path).out
    assert f'options.register_custom_ops_library("{OPS_LIBRARY}")' in text
    assert 'ORTModelForCausalLM.from_pretrained("out/", session_options=options)' in text
    assert "Rewritten  model.onnx" in text and "its tokens are the same" in " ".join(text.split())


def test_prompt_flags_choose_what_a_file_is_timed_on(tmp_path):
    path = folders.decoder_only(tmp_path / "in") / "model.onnx"
    result = optimize(path, "--prompt", "w5 w9", "--batch", 3, out=tmp_path / "out.onnx")["result"]
    assert "batch 3, 0 cached and 3 new tokens" in result["checked_at"] and result["tokens_match"]


def test_a_folder_that_does_not_generate(mlp, tmp_path):
    folder = tmp_path / "in"
    (folder / "onnx").mkdir(parents=True)
    shutil.copy(mlp, folder / "onnx/model.onnx")
    folders.list_weights(folder / "onnx/model.onnx")
    (folder / "gone").symlink_to("nowhere")
    result = optimize(folder, out=tmp_path / "out")
    assert (named(result, "rewritten"), named(result, "left out")) == (
        {"onnx/model.onnx"},
        {"gone"},
    )
    assert result["result"]["tokens_match"] is None


def test_a_link_to_the_parts_folder_becomes_a_whole_copy(mlp, tmp_path):
    folder = tmp_path / "in"
    (folder / "onnx").mkdir(parents=True)
    shutil.copy(mlp, folder / "onnx/model.onnx")
    folders.list_weights(folder / "onnx/model.onnx", "weights")
    (folder / "latest").symlink_to("onnx")
    result = optimize(folder, out=tmp_path / "out")
    assert "onnx/model.onnx" in named(result, "rewritten")
    assert contents(result["out"] / "latest") == contents(folder / "onnx")


def test_an_onnx_folder_brings_the_configuration_above_it(tmp_path):
    folder = folders.encoder_decoder("t5", tmp_path / "in/onnx")
    above = {path.rename(folder.parent / path.name).name for path in folder.glob("*.json")}
    result = optimize(folder, "--deadline", 0.001, out=tmp_path / "out")
    assert len(above) == 3 and above <= named(result, "copied")
    assert data("compare", folder, result["out"], *QUICK, *IDS)["variants"][1]["outputs_match"]


def test_rewrites_that_pass_the_check_but_change_a_token_are_dropped(tmp_path):
    """The logits are 1 plus the rounding error of a gated activation, which so picks each token."""
    g = Graph()
    ids = g.input("input_ids", ["batch", "new"], onnx.TensorProto.INT64)
    past = g.input("past_key_values.0.key", ["batch", 1, "past", 100])
    gate, up = (g.op("Gather", g.weight(100, 100, fan_in=1), ids) for _ in range(2))
    present = g.op("Concat", past, g.op("Unsqueeze", up, g.ints([1])), axis=2, out="present.0.key")
    gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
    divisor = g.op("Add", g.op("Exp", g.op("Neg", gate)), g.floats(1))
    error = g.op("Sub", gated, g.op("Div", g.op("Mul", gate, up), divisor))
    logits = g.op("Add", g.op("Mul", error, g.floats(10)), g.floats(1), out="logits")
    folder = tmp_path / "in"
    folder.mkdir()
    onnx.save(g.model(logits, present), folder / "model.onnx")

    result = optimize(folder, *IDS, "--runs", 1, out=tmp_path / "out", keep_all=False)
    rewrite = result["rewrites"]["gated-activation"]
    assert not rewrite["kept"] and "the generated tokens differ" in rewrite["reason"]
    assert contents(result["out"]) == contents(folder)
    forced = optimize(folder, *IDS, out=tmp_path / "forced")
    assert forced["rewrites"]["gated-activation"]["kept"]
    assert forced["result"]["tokens_match"] is False


def test_a_deadline_gives_a_whole_copy(tmp_path):
    folder = folders.encoder_decoder("whisper", tmp_path / "in")
    (tmp_path / "out").mkdir()
    result = optimize(folder, "--deadline", 0.001, out=tmp_path / "out")
    assert result["result"]["deadline_reached"] and contents(result["out"]) == contents(folder)


def test_where_a_folder_cannot_go(tmp_path):
    folder = folders.decoder_only(tmp_path / "in")
    (tmp_path / "link").symlink_to(folder)
    (tmp_path / "empty").mkdir()
    (tmp_path / "used").mkdir()
    (tmp_path / "used/.mine").write_text("precious")
    before = sorted(tmp_path.rglob("*")), contents(tmp_path)
    refusals = {
        "in": "is the input's folder",
        "link/": "is the input's folder",
        "link/fast": "lies in the input's folder",
        "used": "not an empty folder",
        "used/.mine": "not an empty folder",
        ".": "not an empty folder",
        "fast.onnx": "a folder in gives a folder out",
    }
    for out, words in refusals.items():
        fails("optimize", "in", out, saying=[words], status=2, cwd=tmp_path)
    fails("optimize", "in", "out", "-o", "out", saying=["overwritten"], status=2, cwd=tmp_path)
    fails("optimize", folder, ".", saying=["current folder"], status=2, cwd=tmp_path / "empty")
    fails("optimize", "in", "no/out", saying=["cannot write no/out"], cwd=tmp_path)
    fails("optimize", "in", "out", *QUICK, "--prompt-ids", 999, saying=["token 999"], cwd=tmp_path)
    (folder / "up").symlink_to("..")
    fails("optimize", "in", "out", saying=["in/up", "circle"], cwd=tmp_path)
    (folder / "up").unlink()
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == before
