"""Small models in which `optimize` puts every kind of operator that we have."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from models import language_models, quantizable, random_layers, slow_forms, spelled_encoders
from models.builder import Graph

EXPORTS = Path(__file__).parent / "exports"


@dataclass
class Case:
    model: onnx.ModelProto
    feeds: dict
    operators: str  # that the optimized model must run
    quality: str = ""  # the limit within which it is quantized


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def encoder():
    g = random_layers.Layers(1, opset=17)
    x, bias = g.input("x", ["batch", "tokens", 128]), random_layers.padding_bias(g)
    for layer in [random_layers.attention, random_layers.feed_forward] * 2:
        x = random_layers.encoder_block(g, x, 128, bias, layer)
    mask = np.arange(21) < np.array([[21], [9]])
    feeds = {"x": normal(2, 21, 128), "attention_mask": mask.astype(np.int64)}
    return Case(g.model(x), feeds, "Linear LinearFp16 TokenAttention LayerNorm")


def convolutions():
    g = random_layers.Layers(0, opset=17)
    x = g.input("x", [1, 16, 18, 13])
    for group in (1, 16, 1):
        weight = g.weight(16, 16 // group, 3, 3, fan_in=144 // group)
        x = g.op("Conv", x, weight, g.weight(16), pads=[1] * 4, group=group)
        if group == 1:
            x = random_layers.snake(g, random_layers.normalized(g, x, [2, 3]))
        else:
            squeezed = g.op("Conv", g.op("GlobalAveragePool", x), g.weight(16, 16, 1, 1))
            x = g.op("Mul", x, g.op("Sigmoid", squeezed))
    operators = "ChannelsLastConv ChannelMeans ChannelMoments Elementwise"
    return Case(g.model(x), {"x": normal(1, 16, 18, 13)}, operators)


def cross_attention():
    feeds = {"x": normal(2, 5, 24), "keys": normal(2, 3, 70, 8), "values": -normal(2, 3, 70, 8)}
    return Case(spelled_encoders.encoder_layer(None, by_head=True), feeds, "Attention")


def decoder(model, operators, quality="", past=19, new=1):
    feeds = {
        "input_ids": np.arange(3, 3 + new)[None],
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None],
    }
    for port in model.graph.input:
        if port.name.startswith("past"):
            _, heads, _, size = (dim.dim_value for dim in port.type.tensor_type.shape.dim)
            feeds[port.name] = normal(1, heads, past, size)
    return Case(model, {p.name: feeds[p.name] for p in model.graph.input}, operators, quality)


def export(name):
    return onnx.load(EXPORTS / f"{name}.onnx")


def tied_decoder(edit):
    """Its head is the transpose of its embedding, and `edit` rounds all its matrices."""
    model = language_models.grouped()
    weights, nodes = {w.name: w for w in model.graph.initializer}, model.graph.node
    table = next(node.input[0] for node in nodes if node.input[1:] == ["input_ids"])
    arrays = {name: numpy_helper.to_array(w) / 4 for name, w in weights.items() if len(w.dims) == 2}
    arrays[nodes[-1].input[1]] = arrays[table].T.copy()
    for name, array in arrays.items():
        weights[name].CopyFrom(numpy_helper.from_array(edit(array), name))
    return model


def as_bfloat16s(floats):
    return (floats.view(np.uint32) & 0xFFFF0000).view(np.float32)


def as_float16s(floats):
    return floats.astype(np.float16).astype(np.float32)


def rotary_decoder():
    model, angles = language_models.grouped(), normal(64, language_models.SIZE // 2)
    for name, table in {"cosines": np.cos(angles), "sines": np.sin(angles)}.items():
        model.graph.initializer.append(numpy_helper.from_array(table, name))
    for node in model.graph.node:
        if node.op_type == "GroupQueryAttention":
            node.input.extend(["cosines", "sines"])
            node.attribute.append(onnx.helper.make_attribute("do_rotary", 1))
    return model


def bfloat16_layer():
    g = Graph()
    y = g.op("MatMul", g.input("x", ["rows", 200]), g.const(as_bfloat16s(g.random(200, 100))))
    y = g.op("Relu", g.op("Add", y, g.weight(100)))
    return Case(g.model(y), {"x": normal(13, 200)}, "LinearBf16")


def gated(name, dtype, suffix):
    operators = f"FirstHalfGatedSilu{suffix} SecondHalfGatedGelu{suffix}"
    return Case(export(name), {"x": normal(5, 37, 16, dtype=dtype)}, operators)


def deformable():
    feeds = {"queries": normal(2, 37, 16), "pixels": normal(2, 42, 16)}
    feeds["reference"] = np.abs(normal(2, 37, 1, 4)) % 1
    return Case(export("torchscript_rt_detr"), feeds, "DeformableAttention2")


def scattered_rows():
    model = slow_forms.scattered_rows()
    return Case(model, slow_forms.random_feeds(model), "ScatterAddRows")


def quantized_convolutions():
    return Case(quantizable.convolutions(2), {"x": normal(1, 3, 15, 15)}, "QuantizedConv", "snr=20")


CASES = {
    "encoder": encoder,
    "convolutions": convolutions,
    "cross-attention": cross_attention,
    "prompt": lambda: decoder(
        export("optimum_llama_sdpa"), "RotaryCachedAttentionSafe GatedSilu", past=3, new=40
    ),
    "step": lambda: decoder(export("optimum_gpt2"), "CachedAttentionSafe LayerNormAndInput"),
    "capped": lambda: decoder(export("optimum_gemma2"), "RotaryCachedAttentionCapped"),
    "rotary-groups": lambda: decoder(rotary_decoder(), "RotaryGroupQueryAttention"),
    "bfloat16": lambda: decoder(
        tied_decoder(as_bfloat16s), "GroupQueryAttention NarrowMatMulBf16 NarrowGatherBf16"
    ),
    "float16": lambda: decoder(tied_decoder(as_float16s), "NarrowMatMulFp16 NarrowGatherFp16"),
    "bfloat16-layer": bfloat16_layer,
    "gated": lambda: gated("torchscript_gated", np.float32, ""),
    "gated-float16": lambda: gated("torchscript_gated_float16", np.float16, "Fp16"),
    "deformable": deformable,
    "scatter": scattered_rows,
    "8-bit": lambda: decoder(
        tied_decoder(np.array), "QuantizedLinear8 QuantizedGather8", "kl=2e-4"
    ),
    "4-bit": lambda: decoder(tied_decoder(np.array), "QuantizedLinear4 QuantizedGather4", "kl=50"),
    "8-bit-convolutions": quantized_convolutions,
}


def quality_flags(case, folder):
    """A decoder is judged on its own text, and any other model on requests like its feeds."""
    if "input_ids" in case.feeds:
        return ["--quality", case.quality]
    requests = quantizable.random_requests(6, case.feeds["x"].shape)
    data = quantizable.write_requests(folder / "requests", requests)
    return ["--quality", case.quality, "--data", data]
