"""usage: export.py [NAME...]

Writes the models in this folder: real architectures with tiny random weights, from real exporters.
Needs torch 2.8, transformers 4.57, optimum-onnx 0.1 and onnxscript 0.7, and downloads nothing.
The tests read the checked-in files, and need none of these packages.
"""

from __future__ import annotations

import sys
import tarfile
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnx
import torch
import transformers as hf
from optimum.exporters.onnx import onnx_export_from_model
from torch import nn
from transformers.integrations.executorch import sdpa_mask_without_vmap
from transformers.models.deformable_detr import modeling_deformable_detr
from transformers.models.rt_detr import modeling_rt_detr
from transformers.models.rt_detr_v2 import modeling_rt_detr_v2

VOCABULARY, WIDTH, HEADS, KV_HEADS, HEAD_SIZE = 128, 16, 4, 2, 8
LEVELS = [(6, 5), (3, 4)]
TOKENS = {0: "batch_size", 1: "sequence_length"}


class Call(nn.Module):  # type: ignore[misc]
    """A module with the positional signature that `call(module, *inputs)` gives it."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


def randomize(module: Any) -> Any:
    """A new model's weights are so small that its outputs would hide a wrong attention."""
    for name, weight in module.named_parameters():
        if weight.dim() > 1:
            weight.data.normal_(0, WIDTH**-0.5)
        else:
            weight.data.normal_(1 if "norm" in name or "ln_" in name else 0, 0.2)
    return module.eval()


def export(
    module: Any,
    inputs: dict[str, Any],
    outputs: list[str],
    axes: dict[str, dict[int, str]],
    **options: Any,
) -> onnx.ModelProto:
    """With TorchScript, or with torch.export if the options have `dynamo=True`."""
    if options.get("dynamo"):
        dynamic = torch.export.Dim.DYNAMIC
        free = tuple(dict.fromkeys(axes.get(name, {}), dynamic) for name in inputs)
        options = {"dynamic_shapes": (free,), "external_data": False, "verbose": False} | options
    else:
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 17} | options
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = f"{folder}/model.onnx"
        names = {"input_names": list(inputs), "output_names": outputs}
        torch.onnx.export(module.eval(), tuple(inputs.values()), path, **names, **options)
        return onnx.load(path)


def optimum(model: Any, task: str, file: str = "model.onnx") -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        onnx_export_from_model(model, folder, task=task, do_validation=False)
        return onnx.load(f"{folder}/{file}")


# ---- Language models ----


def decoder(family: str, attention: str = "sdpa", layers: int = 1, **choices: Any) -> Any:
    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": 24,
        "num_hidden_layers": layers,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": HEAD_SIZE,
        "max_position_embeddings": 512,
        "tie_word_embeddings": False,
    }
    config = hf.AutoConfig.for_model(family, **sizes | choices)
    return randomize(hf.AutoModelForCausalLM.from_config(config, attn_implementation=attention))


def optimum_decoder(family: str, **choices: Any) -> onnx.ModelProto:
    return optimum(decoder(family, **choices), "text-generation-with-past")


def llama_for_cuda(dtype: Any, **choices: Any) -> onnx.ModelProto:
    """CUDA's fastest kernel needs heads of size 64."""
    model = decoder("llama", head_dim=64, num_attention_heads=2, num_key_value_heads=1, **choices)
    return optimum(model.to(dtype), "text-generation-with-past")


def step(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    """Builds the causal mask itself, since the exporters cannot follow transformers' own."""
    keys = torch.arange(past[0].shape[2] + ids.shape[1])
    queries = torch.arange(ids.shape[1]) + past[0].shape[2]
    visible = (keys[None, :] <= queries[:, None]) & mask[:, None, None, :].bool()
    bias = torch.where(visible, 0.0, torch.finfo(torch.float32).min)
    return step_with_mask(model, ids, bias, positions, *past)


def step_with_mask(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
    cache = hf.DynamicCache()
    for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(key, value, layer)
    out = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
    return (out.logits, *(part for pair in out.past_key_values.to_legacy_cache() for part in pair))


def torch_decoder(family: str, attention: str, **options: Any) -> onnx.ModelProto:
    cached = ["0.key", "0.value"]
    past = {f"past_key_values.{name}": torch.randn(2, KV_HEADS, 3, HEAD_SIZE) for name in cached}
    inputs = {
        "input_ids": torch.ones(2, 4, dtype=torch.long),
        "attention_mask": torch.ones(2, 7, dtype=torch.long),
        "position_ids": torch.arange(3, 7).repeat(2, 1),
    }
    axes = {
        "input_ids": TOKENS,
        "attention_mask": {0: "batch_size", 1: "total_sequence_length"},
        "position_ids": TOKENS,
    } | {name: {0: "batch_size", 2: "past_sequence_length"} for name in past}
    exportable_mask = attention == "sdpa" and options.get("dynamo")
    module = Call(decoder(family, attention), step_with_mask if exportable_mask else step)
    outputs = ["logits", *(f"present.{name}" for name in cached)]
    # torch.export cannot follow vmap, so transformers has a second spelling of SDPA's mask.
    with patch.dict(hf.AttentionMaskInterface._global_mapping, sdpa=sdpa_mask_without_vmap):
        return export(module, inputs | past, outputs, axes, **options)


def t5() -> Any:
    config = hf.T5Config(
        vocab_size=VOCABULARY,
        d_model=WIDTH,
        d_kv=HEAD_SIZE,
        d_ff=24,
        num_layers=1,
        num_heads=2,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
    )
    return randomize(hf.T5ForConditionalGeneration(config))


def merged_t5() -> onnx.ModelProto:
    """The decoder's first step and its later steps are the two branches of an If."""
    return optimum(t5(), "text2text-generation-with-past", "decoder_model_merged.onnx")


def whisper() -> Any:
    """Its encoder turns 8 x 40 features into 20 frames."""
    config = hf.WhisperConfig(
        vocab_size=VOCABULARY,
        num_mel_bins=8,
        d_model=24,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=3,
        decoder_attention_heads=3,
        encoder_ffn_dim=24,
        decoder_ffn_dim=24,
        max_source_positions=20,
        max_target_positions=64,
        decoder_start_token_id=2,
        pad_token_id=1,
        bos_token_id=1,
        eos_token_id=1,
        begin_suppress_tokens=None,
        tie_word_embeddings=False,
    )
    return randomize(hf.WhisperForConditionalGeneration(config))


# ---- Single layers ----


class GatedLayer(nn.Module):  # type: ignore[misc]
    """One projection, cut in two with chunk(), as in Phi-3 and in diffusers' GEGLU."""

    def __init__(self, activation: Callable[[Any], Any], gate_first: bool) -> None:
        super().__init__()
        self.activation, self.gate_first = activation, gate_first
        self.up, self.down = nn.Linear(WIDTH, 48), nn.Linear(24, WIDTH)

    def forward(self, x: Any) -> Any:
        first, second = self.up(x).chunk(2, dim=-1)
        gate, up = (first, second) if self.gate_first else (second, first)
        return self.down(self.activation(gate) * up)


def gated_layers(dtype: Any = torch.float32, **options: Any) -> onnx.ModelProto:
    """SwiGLU, then GeGLU with the exact Gelu, then GeGLU with its approximation."""
    layers = nn.Sequential(
        GatedLayer(nn.functional.silu, gate_first=True),
        GatedLayer(nn.functional.gelu, gate_first=False),
        GatedLayer(partial(nn.functional.gelu, approximate="tanh"), gate_first=True),
    )
    module = Call(randomize(layers).to(dtype), lambda model, x: model(x))
    inputs = {"x": torch.randn(2, 3, WIDTH, dtype=dtype)}
    return export(module, inputs, ["y"], {"x": TOKENS}, **options)


def prelu_network(**options: Any) -> onnx.ModelProto:
    """One slope for each channel, then one for all, as in face and super-resolution models."""
    layers = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.PReLU(8), nn.Conv2d(8, 16, 3), nn.PReLU()
    )
    module = Call(randomize(layers), lambda model, x: model(x))
    axes = {"x": {0: "batch_size", 2: "height", 3: "width"}}
    return export(module, {"x": torch.randn(2, 3, 8, 9)}, ["y"], axes, **options)


def deformable(layer: Any, coordinates: int, **options: Any) -> onnx.ModelProto:
    """A reference point has 2 coordinates, or 4 if it is a box."""

    def attend(model: Any, queries: Any, pixels: Any, reference: Any) -> Any:
        levels = {"spatial_shapes": torch.tensor(LEVELS), "spatial_shapes_list": LEVELS}
        return model(queries, encoder_hidden_states=pixels, reference_points=reference, **levels)[0]

    inputs = {
        "queries": torch.randn(2, 7, WIDTH),
        "pixels": torch.randn(2, sum(height * width for height, width in LEVELS), WIDTH),
        "reference": torch.rand(2, 7, len(LEVELS) if coordinates == 2 else 1, coordinates),
    }
    per_query = {0: "batch_size", 1: "query_count"}
    axes = {"queries": per_query, "pixels": {0: "batch_size"}, "reference": per_query}
    return export(Call(randomize(layer), attend), inputs, ["y"], axes, **options)


def deformable_detr(**options: Any) -> onnx.ModelProto:
    config = hf.DeformableDetrConfig(
        d_model=WIDTH, num_feature_levels=len(LEVELS), disable_custom_kernels=True
    )
    layer = modeling_deformable_detr.DeformableDetrMultiscaleDeformableAttention(config, 2, 3)
    return deformable(layer, 2, **options)


def rt_detr() -> onnx.ModelProto:
    config = hf.RTDetrConfig(d_model=WIDTH, num_feature_levels=len(LEVELS))
    return deformable(modeling_rt_detr.RTDetrMultiscaleDeformableAttention(config, 2, 3), 4)


def rt_detr_v2() -> onnx.ModelProto:
    config = hf.RTDetrV2Config(
        d_model=WIDTH, decoder_attention_heads=2, decoder_n_levels=len(LEVELS), decoder_n_points=3
    )
    return deformable(modeling_rt_detr_v2.RTDetrV2MultiscaleDeformableAttention(config), 4)


# A name is an exporter, then a model. `dynamo` is torch.export, and `raw` is without its optimizer.
EXPORTS: dict[str, Callable[[], onnx.ModelProto]] = {
    "optimum_llama_sdpa": partial(optimum_decoder, "llama", layers=2),
    "optimum_llama_eager": partial(optimum_decoder, "llama", attention="eager"),
    "optimum_qwen3": partial(optimum_decoder, "qwen3"),
    "optimum_gemma2": partial(
        optimum_decoder,
        "gemma2",
        attention="eager",
        layers=2,
        sliding_window=6,
        attn_logit_softcapping=2.0,
        query_pre_attn_scalar=HEAD_SIZE,
    ),
    "optimum_phi": partial(
        optimum_decoder,
        "phi",
        hidden_size=32,
        num_attention_heads=2,
        head_dim=16,
        partial_rotary_factor=0.5,
    ),
    "optimum_gpt2": partial(
        optimum_decoder, "gpt2", num_attention_heads=2, bos_token_id=0, eos_token_id=0
    ),
    "optimum_llama_64": partial(llama_for_cuda, torch.float32, layers=2),
    "optimum_llama_64_float16": partial(llama_for_cuda, torch.float16, attention="eager"),
    "optimum_t5_merged": merged_t5,
    "torchscript_llama_sdpa": partial(torch_decoder, "llama", "sdpa", opset_version=14),
    "torchscript_llama_eager": partial(torch_decoder, "llama", "eager"),
    "dynamo_llama_sdpa": partial(torch_decoder, "llama", "sdpa", dynamo=True),
    "dynamo_llama_eager": partial(torch_decoder, "llama", "eager", dynamo=True),
    "dynamo_llama_raw": partial(torch_decoder, "llama", "sdpa", dynamo=True, optimize=False),
    "torchscript_gated": gated_layers,
    "torchscript_gated_float16": partial(gated_layers, torch.float16),
    "torchscript_gated_functions": partial(gated_layers, export_modules_as_functions={GatedLayer}),
    "dynamo_gated": partial(gated_layers, dynamo=True, opset_version=20),
    "dynamo_gated_raw": partial(gated_layers, dynamo=True, optimize=False),
    "torchscript_prelu": partial(prelu_network, opset_version=11),
    "torchscript_prelu_listed_weights": partial(prelu_network, keep_initializers_as_inputs=True),
    "dynamo_prelu": partial(prelu_network, dynamo=True),
    "torchscript_deformable_detr": deformable_detr,
    "dynamo_deformable_detr": partial(deformable_detr, dynamo=True),
    "torchscript_rt_detr": rt_detr,
    "torchscript_rt_detr_v2": rt_detr_v2,
}


# Whole folders. Their decoders are much alike, so an archive of one is small.
FOLDERS: dict[str, tuple[Callable[[], Any], str]] = {
    "optimum_t5_folder": (t5, "text2text-generation-with-past"),
    "optimum_whisper_folder": (whisper, "automatic-speech-recognition-with-past"),
}


def strip(message: Any) -> None:
    """Removes doc strings and metadata, which hold stack traces with this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in value if isinstance(value, Iterable) else [value]:
                strip(part)


def write_folder(name: str) -> None:
    make, task = FOLDERS[name]
    # The exporter's own sizes for Whisper's features are those of the real model.
    sizes = {"nb_max_frames": 40} if make is whisper else {}
    with tempfile.TemporaryDirectory() as folder:
        onnx_export_from_model(make(), folder, task=task, do_validation=False, **sizes)
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz") as archive:
            for path in sorted(Path(folder).iterdir()):
                if path.suffix == ".onnx":
                    model = onnx.load(path)
                    strip(model)
                    onnx.save(model, path)
                entry = tarfile.TarInfo(path.name)
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)


def main(names: list[str]) -> None:
    known = [*EXPORTS, *FOLDERS]
    if set(names) - set(known):
        sys.exit(f"{__doc__}\nnames: {' '.join(known)}")
    warnings.filterwarnings("ignore")
    for name in names or known:
        torch.manual_seed(0)
        if name in FOLDERS:
            write_folder(name)
            continue
        model = EXPORTS[name]()
        strip(model)
        onnx.save(model, Path(__file__).with_name(f"{name}.onnx"))


if __name__ == "__main__":
    main(sys.argv[1:])
