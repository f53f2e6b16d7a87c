"""A finding's remedy: its forms in a report, and whether the rewrite that it names applies."""

import csv
import io
import shlex

import numpy as np
import pytest
from onnx import TensorProto as T
from onnx import helper

import ortscope
from harness import BUILD, PINNED, ROOT, by, data, finding, profile, report, run
from models import slow_models as slow
from models import small_models
from models.builder import Graph, loop
from models.deformable_models import Spec, attention
from models.fused import export
from remedies import assert_follows, remedy, with_scripted_times
from rewriting import optimize

EXPORTS = ROOT / "tests/models/exports"
SHAPE = [1, 8, 32, 64]
ONE_STEP = ["--dim", "batch_size=1", "--dim", "sequence_length=1"]
ONE_STEP += ["--dim", "past_sequence_length=63"]


def gate(g, x, up):
    return g.op("Mul", g.op("Relu", x), up)


def gated(opset=17):
    g = Graph()
    return g.model(gate(g, g.input("x", SHAPE), g.input("up", SHAPE)), opset=opset)


def gated_in_loop():
    g = Graph()
    x, up = g.input("x", SHAPE), g.input("up", SHAPE)
    return g.model(loop(g, 2, x, lambda body, _, state: gate(body, x, up)))


def deformable():
    return attention(Spec(levels=((16, 16), (8, 8)), queries=200, depth=32))


def weighted_samples():
    """GridSample, Mul and ReduceSum, as in deformable attention, but of one plain image."""
    g = Graph()
    y = g.op("GridSample", g.input("x", [1, 8, 32, 32]), g.input("grid", [1, 32, 32, 2]))
    return g.model(g.op("ReduceSum", g.op("Mul", y, g.input("w", [1, 1, 32, 32])), g.ints([-1])))


def too_old_to_fuse(model):
    model.opset_import[0].version = 10
    return model


def also_output(model, op):
    """The result of each node of this operator becomes an output of the model too."""
    for node in model.graph.node:
        if node.op_type == op:
            model.graph.output.append(helper.make_empty_tensor_value_info(node.output[0]))
    return model


def repeats_that_cannot_be_fused():
    return also_output(slow.kv_repeat(False), "Softmax")


def unnamed(model):
    for node in model.graph.node:
        node.name = ""
    return model


def adapter():
    """The listed matrix has a free size, so it is meant to be fed. Another, small one is not."""
    g = Graph()
    x = g.op("MatMul", g.input("x", [4, 512]), g.input(g.weight(512, 512), [512, "rank"]))
    small = g.op("Gather", g.input(g.weight(4, 4), [4, 4]), g.input("id", [1], T.INT64))
    return g.model(x, small)


def dequantized_in_blocks():
    g = Graph()
    weight, scale = g.const(np.ones((64, 64, 3, 3)), np.int8), g.weight(64, 2, 3, 3)
    floats = g.op("DequantizeLinear", weight, scale, axis=1, block_size=32)
    return g.model(g.op("Conv", g.input("x", [1, 64, 4, 4]), floats), opset=21, ir_version=10)


def old_float16():
    g = Graph()
    x = g.input("x", SHAPE, T.FLOAT16)
    for _ in range(3):
        x = g.op("Sigmoid", g.op("Mul", x, g.const(g.random(64), np.float16)))
        x = g.op("Concat", *reversed(g.op("Split", x, axis=2, outputs=2)), axis=2)
    return g.model((x, T.FLOAT16), opset=9)


def logits_read_by_another_output():
    g = Graph()
    logits = g.op("MatMul", g.input("x", [1, 16, 32]), g.weight(32, 4096))
    return g.model(logits, g.op("ReduceMean", logits))


def prelu_layers(*slopes):
    """A slope of None is an input, which the rewrite leaves. Only the first layer is large."""
    g, outputs = Graph(), []
    for i, slope in enumerate(slopes):
        x = g.input(f"x{i}", [1, 64, 64, 64] if i == 0 else [4])
        slope = g.input(f"slope{i}", [1]) if slope is None else g.floats([slope])
        outputs.append(g.op("PRelu", x, slope))
    return g.model(*outputs, g.op("Add", g.input("a", [512, 512]), g.input("b", [512, 512])))


def listed_prelu():
    """The slope is a constant only once listed-weights has taken it off the inputs."""
    g = Graph()
    y = g.op("PRelu", g.input("x", [1, 64, 64, 64]), g.input(g.weight(64, 1, 1), [64, 1, 1]))
    return g.model(g.op("Add", y, g.input("other", [1, 64, 64, 64])))


def scripted_trace(model, slow_op, folder, *flags):
    """A real profile in which each node takes 10 us, and a large `slow_op` 10 ms."""
    profile(model, "--save-trace", folder / "real.json", *flags)
    return with_scripted_times(folder / "real.json", slow_op)


def assert_declined(found, rewrite, reason):
    assert found["remedy"] == remedy("rewrite", rewrite, False)
    assert "optimize" not in found["fix"].split("ortscope compare")[0]
    assert "ortscope optimize" not in found["fix"]
    assert f"The {rewrite} rewrite does not apply: " in found["fix"] and reason in found["fix"]


# The model, its slow operator, the rule, and the rewrite.
APPLIES = {
    "listed": (
        lambda: slow.initializers_as_inputs(False),
        *("FusedMatMul", "constant-work", "listed-weights"),
    ),
    "dequantized": (
        lambda: slow.dequantized_weights(False),
        *("DequantizeLinear", "constant-work", "constant-work"),
    ),
    "float16": (lambda: slow.fp16_on_cpu(False), "Cast", "fp16-on-cpu", "fp16-to-fp32"),
    "logits": (
        lambda: slow.all_position_logits(False),
        *("MatMul", "unused-logits", "last-token-logits"),
    ),
    "repeats": (repeats_that_cannot_be_fused, "Expand", "kv-cache-copies", "kv-repeat"),
    "gate": (gated, "Mul", "fusion-available", "gated-activation"),
    "unnamed gate": (lambda: unnamed(gated()), "Mul", "fusion-available", "gated-activation"),
    "gate in a loop": (gated_in_loop, "Mul", "fusion-available", "gated-activation"),
    "deformable": (deformable, "GridSample", "fusion-available", "deformable-attention"),
    "prelu": (lambda: prelu_layers(0.25), "PRelu", "slow-kernel", "prelu"),
    "unnamed prelu": (lambda: unnamed(prelu_layers(0.25, None)), "PRelu", "slow-kernel", "prelu"),
    "listed prelu": (listed_prelu, "PRelu", "slow-kernel", "prelu"),
}


@pytest.mark.parametrize("case", APPLIES)
def test_a_rewrite_that_applies(case, save, tmp_path):
    make, op, rule, rewrite = APPLIES[case]
    model = save(make())
    trace = scripted_trace(model, op, tmp_path)
    found, blind = finding(report(trace, "--model", model), rule), finding(report(trace), rule)
    assert_follows(found, rewrite, tmp_path)
    assert blind["remedy"] == remedy("rewrite", rewrite)
    assert blind["fix"] == found["fix"].replace(shlex.quote(str(model)), "model.onnx")


# The same, and words of the reason.
DECLINED = {
    "adapter": (adapter, "MatMul", "constant-work", "listed-weights", "only other parts"),
    "blocks": (
        dequantized_in_blocks,
        *("DequantizeLinear", "constant-work", "constant-work", "quantized in blocks"),
    ),
    "old float16": (old_float16, "Cast", "fp16-on-cpu", "fp16-to-fp32", "needs opset 10"),
    "logits": (
        logits_read_by_another_output,
        *("MatMul", "unused-logits", "last-token-logits", "nothing in the model"),
    ),
    "shared repeats": (
        lambda: also_output(repeats_that_cannot_be_fused(), "Reshape"),
        *("Expand", "kv-cache-copies", "kv-repeat", "needed elsewhere"),
    ),
    "old gate": (lambda: gated(10), "Mul", "fusion-available", "gated-activation", "opset 11"),
    "samples": (weighted_samples, "GridSample", "fusion-available", "deformable-attention", ""),
    "infinite": (
        lambda: too_old_to_fuse(prelu_layers(np.inf)),
        "PRelu",
        "slow-kernel",
        "prelu",
        "not finite",
    ),
    "another prelu": (
        lambda: too_old_to_fuse(prelu_layers(None, 0.25)),
        *("PRelu", "slow-kernel", "prelu", "only other parts"),
    ),
}


@pytest.mark.parametrize("case", DECLINED)
def test_a_rewrite_that_does_not_apply(case, save, tmp_path):
    make, op, rule, rewrite, reason = DECLINED[case]
    model = save(make())
    found = finding(report(scripted_trace(model, op, tmp_path), "--model", model), rule)
    assert_declined(found, rewrite, reason)
    assert (found["severity"] == "info") == (rule == "fusion-available")


def test_accuracy_level(save, tmp_path):
    """Only the model shows this fault, and the rewrite takes every node that has it."""
    found = finding(profile(save(slow.nbits_accuracy_level(False))), "quantized-slow-path")
    assert_follows(found, "accuracy-level", tmp_path)


@pytest.mark.parametrize(("rule", "op"), [("kv-cache-copies", "Expand"), ("unfused-attention", "")])
def test_fused_attention_takes_the_matches_of_kv_repeat(rule, op, tmp_path):
    model = EXPORTS / "optimum_llama_sdpa.onnx"
    trace = scripted_trace(model, op, tmp_path, *ONE_STEP)
    assert_follows(finding(report(trace, "--model", model), rule), "fused-attention", tmp_path)
    assert finding(report(trace), rule)["remedy"] == remedy("rewrite", "fused-attention")


def test_kv_repeat_is_left_where_fused_attention_declines(save, tmp_path):
    model = save(also_output(export("optimum_llama_eager"), "Softmax"))
    result = report(scripted_trace(model, "Expand", tmp_path, *ONE_STEP), "--model", model)
    assert_follows(finding(result, "kv-cache-copies"), "kv-repeat", tmp_path)
    assert_declined(finding(result, "unfused-attention"), "fused-attention", "at ")


def test_a_live_run_knows_the_release_and_the_kernels(save):
    result = profile(EXPORTS / "optimum_gpt2.onnx", *ONE_STEP, "--kernels", "off", ort="1.17.3")
    assert_declined(finding(result, "unfused-attention"), "decoder-attention", "needs ONNX Runtime")
    found = finding(profile(save(gated()), "--kernels", "off"), "fusion-available")
    assert_declined(found, "gated-activation", "--kernels off")


@pytest.mark.parametrize(
    ("kernels", "op"), [("on", "RotaryCachedAttentionSafe"), ("off", "GroupQueryAttention")]
)
def test_a_fused_decoder_is_healthy(kernels, op, tmp_path):
    model = EXPORTS / "optimum_llama_sdpa.onnx"
    out = optimize(model, "--kernels", kernels, out=tmp_path / "fast.onnx")["out"]
    live = profile(out, "--save-trace", tmp_path / "t.json", *ONE_STEP)
    trace = with_scripted_times(tmp_path / "t.json", op)
    for result in (report(trace), report(trace, "--model", out)):
        assert {f["rule"] for f in result["findings"]} <= {"profiler-overhead", "cold-start"}
    for result in (live, report(trace)):
        assert [block["op"] for block in result["attention"]] == [op] * 2
        # Other findings depend on a live run's times: without kernels, the activation is not fused.
        suggested = {f["remedy"]["name"] for f in result["findings"]}
        assert not suggested & {"fused-attention", "decoder-attention", "kv-repeat"}


def test_a_model_that_cannot_be_rewritten_is_still_reported(save, tmp_path):
    model = gated()
    trace = scripted_trace(save(model), "Mul", tmp_path)
    model.graph.node[0].attribute.append(helper.make_attribute("bodies", [Graph().graph()]))
    found = finding(report(trace, "--model", save(model)), "fusion-available")
    assert_declined(found, "gated-activation", "holds a list of graphs")


def test_a_name_in_the_reason_starts_no_line_of_code(save, tmp_path):
    model = too_old_to_fuse(prelu_layers(np.inf))
    trace = scripted_trace(save(model), "PRelu", tmp_path)
    model.graph.node[0].name = "first\nsecond"
    fix = finding(report(trace, "--model", save(model)), "slow-kernel")["fix"]
    assert "second" in fix and "\n" not in fix


def test_other_constant_work_is_not_sent_to_optimize(save, tmp_path):
    g = Graph()
    model = save(g.model(g.op("Add", g.input("x", [64, 64]), g.op("Tanh", g.weight(64, 64)))))
    trace = scripted_trace(model, "Tanh", tmp_path, "--opt-level", "none")
    for result in (report(trace), report(trace, "--model", model)):
        found = finding(result, "constant-work")
        assert found["remedy"] == remedy("manual", "fold-constants")
        assert "optimize" not in found["fix"]


def test_casts_of_float16_constants_are_no_finding_of_their_own(tmp_path):
    result = report(scripted_trace(EXPORTS / "torchscript_gated_float16.onnx", "", tmp_path))
    assert finding(result, "fp16-on-cpu") and not finding(result, "constant-work")


def test_a_text_recogniser_uses_all_its_logits(save, tmp_path):
    g = Graph()
    x = g.op("Conv", g.input("x", [1, 3, 40]), g.weight(96, 3, 1))
    x = g.op("MatMul", g.op("Transpose", x, perm=[0, 2, 1]), g.weight(96, 6000))
    live = profile(save(g.model(g.op("Softmax", x))), "--save-trace", tmp_path / "t.json")
    for result in (live, report(tmp_path / "t.json")):
        assert not finding(result, "unused-logits")


def test_csv_has_three_more_columns(save, tmp_path):
    model = save(gated())
    trace = scripted_trace(model, "Mul", tmp_path)
    released = "rule,severity,message,ops,nodes,at_stake_us,share,phase,fix,session"
    for flags, applies in ([], ""), (["--model", model], "true"):
        text = run("report", trace, *flags, "--by", "finding", "--format", "csv").out
        assert text.startswith(f"{released},remedy.kind,remedy.name,remedy.applies\n")
        row = by(csv.DictReader(io.StringIO(text)), "rule")["fusion-available"]
        assert list(row.values())[-3:] == ["rewrite", "gated-activation", applies]


@pytest.mark.unsanitized
def test_python_gives_a_nested_object(save, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTSCOPE_BUILD", str(BUILD))
    model = save(gated())
    found = ortscope.report(scripted_trace(model, "Mul", tmp_path), model=model).findings[0].remedy
    assert (found.kind, found.name, found.applies) == ("rewrite", "gated-activation", True)


def test_a_setting_is_spelled_as_for_vary(save):
    model = save(slow.denormal_weights(False))
    found = finding(profile(model), "denormals")["remedy"]
    assert found == remedy("setting", "config.session.set_denormal_as_zero")
    quick = ["--ort", PINNED, "--threads", 1, "--runs", 1, "--warmup", 1]
    varied = data("compare", save(small_models.mlp()), "--vary", f"{found['name']}=0,1", *quick)
    assert len(varied["variants"]) == 2
