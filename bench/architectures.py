"""usage: python -m bench.architectures NAME OUT

Export a real architecture. All but smollm2 have random weights, which serve for timing.
Runs in build/torch.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers as hf

from bench.common import TRAINED, WORK

TOKENS = {0: "batch_size", 1: "sequence_length"}


class Call(torch.nn.Module):  # type: ignore[misc]
    """A model with the positional signature that `call(model, *inputs)` gives it."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


def export(
    module: Any,
    path: str,
    inputs: dict[str, Any],
    outputs: list[str],
    axes: dict[str, Any],
    opset: int,
) -> None:
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=opset,
            dynamo=False,
        )


def resnet50(path: str) -> None:
    inputs = {"data": torch.randn(1, 3, 224, 224)}
    export(torchvision.models.resnet50(), path, inputs, ["logits"], {"data": {0: "N"}}, 12)


def minilm(path: str) -> None:
    config = hf.BertConfig(
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=1536,
        attn_implementation="eager",
    )
    ones = torch.ones(1, 16, dtype=torch.long)
    inputs = {"input_ids": ones, "attention_mask": ones, "token_type_ids": ones * 0}
    model = Call(
        hf.BertModel(config, add_pooling_layer=False), lambda m, *x: m(*x).last_hidden_state
    )
    export(model, path, inputs, ["last_hidden_state"], dict.fromkeys(inputs, TOKENS), 14)


def decoder_step(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    keys = torch.arange(mask.shape[1])
    queries = keys[mask.shape[1] - ids.shape[1] :]
    visible = (keys[None, :] <= queries[:, None]) & mask[:, None, None, :].bool()
    bias = torch.where(visible, 0.0, torch.finfo(torch.float32).min)
    cache = hf.DynamicCache.from_legacy_cache(tuple(zip(past[::2], past[1::2], strict=True)))
    out = model(input_ids=ids, attention_mask=bias, position_ids=positions, past_key_values=cache)
    return (out.logits, *[t for pair in out.past_key_values.to_legacy_cache() for t in pair])


def llama135m(path: str) -> None:
    config = hf.LlamaConfig(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        vocab_size=49152,
        attn_implementation="eager",
    )
    export_decoder(hf.AutoModelForCausalLM.from_config(config), path)


def smollm2(path: str) -> None:
    options = {"attn_implementation": "eager", "dtype": torch.float32, "cache_dir": WORK / "hub"}
    export_decoder(hf.AutoModelForCausalLM.from_pretrained(TRAINED, **options), path)


def export_decoder(decoder: Any, path: str) -> None:
    cached = [f"{layer}.{kind}" for layer in range(30) for kind in ("key", "value")]
    past = {f"past_key_values.{name}": torch.randn(1, 3, 3, 64) for name in cached}
    inputs = {
        "input_ids": torch.ones(1, 4, dtype=torch.long),
        "attention_mask": torch.ones(1, 7, dtype=torch.long),
        "position_ids": torch.arange(3, 7)[None],
        **past,
    }
    axes = {
        "input_ids": TOKENS,
        "position_ids": TOKENS,
        "attention_mask": {0: "batch_size", 1: "total_sequence_length"},
        **dict.fromkeys(past, {0: "batch_size", 2: "past_sequence_length"}),
    }
    model = Call(decoder, decoder_step)
    export(model, path, inputs, ["logits", *[f"present.{name}" for name in cached]], axes, 17)


def narrow_doubles(path: str) -> None:
    """The exporter leaves stray float64 values, for which ONNX Runtime has no GridSample."""
    model = onnx.load(path)
    attributes = [(node, a) for node in model.graph.node for a in node.attribute]
    for node, attribute in attributes:
        if node.op_type == "Cast" and attribute.i == onnx.TensorProto.DOUBLE:
            attribute.i = onnx.TensorProto.FLOAT
    for tensor in [a.t for _, a in attributes] + list(model.graph.initializer):
        if tensor.data_type == onnx.TensorProto.DOUBLE:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, path)


def detect(model: Any, pixels: Any) -> tuple[Any, Any]:
    out = model(pixel_values=pixels)
    return out.logits, out.pred_boxes


def deformable_detr(path: str) -> None:
    config = hf.DeformableDetrConfig(
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        backbone=None,
        backbone_config=hf.ResNetConfig(out_features=["stage2", "stage3", "stage4"]),
        num_labels=91,
        disable_custom_kernels=True,
    )
    model = hf.DeformableDetrForObjectDetection(config)
    # These start at zero in a new model; random ones make the sampling do real work.
    for name, parameter in model.named_parameters():
        if name.endswith(("sampling_offsets.weight", "attention_weights.weight")):
            parameter.data.normal_(0, 0.02)
    inputs = {"pixel_values": torch.randn(1, 3, 640, 640)}
    export(Call(model, detect), path, inputs, ["logits", "boxes"], {}, 17)
    narrow_doubles(path)


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    torch.manual_seed(0)
    exports = (resnet50, minilm, llama135m, smollm2, deformable_detr)
    {f.__name__: f for f in exports}[sys.argv[1]](sys.argv[2])
