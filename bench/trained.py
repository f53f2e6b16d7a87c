"""Exports the trained models of bench/everyday.py. It runs in the environment that has Optimum.

usage: python -m bench.trained NAME FOLDER
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from optimum.exporters.onnx import main_export
from transformers import AutoModel

PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
BY_OPTIMUM = {
    "distilbert": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "text-classification",
    ),
    "dinov2": ("facebook/dinov2-small", "feature-extraction"),
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}
TOKENIZERS = {"minilm": PUBLISHED["minilm"][0], "e5": "intfloat/e5-small-v2"}
FROM_TIMM = {"resnet50": "resnet50.a1_in1k", "mobilenetv3": "mobilenetv3_large_100.ra_in1k"}


def export(name: str, folder: Path) -> None:
    """MobileNet and E5 go through torch.export, and the others through TorchScript."""
    path = folder / "model.onnx"
    if name in TOKENIZERS:
        shutil.copy(hf_hub_download(TOKENIZERS[name], "tokenizer.json"), folder)
    if name in PUBLISHED:
        shutil.copy(hf_hub_download(*PUBLISHED[name]), path)
    elif name in BY_OPTIMUM:
        repository, task = BY_OPTIMUM[name]
        main_export(repository, folder, task=task, do_validation=False)
    elif name in FROM_TIMM:
        network, picture = (
            timm.create_model(FROM_TIMM[name], pretrained=True),
            torch.zeros(1, 3, 224, 224),
        )
        options = {
            "dynamo": name == "mobilenetv3",
            "input_names": ["pixel_values"],
            "opset_version": 18,
        }
        torch.onnx.export(network.eval(), (picture,), path, **options)
    else:
        network = AutoModel.from_pretrained("intfloat/e5-small-v2").eval()
        tokens = torch.full((2, 9), 2000)
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens).tril(6)}
        free = {key: {0: "batch_size", 1: "sequence_length"} for key in inputs}
        torch.onnx.export(
            network, (), path, kwargs=inputs, dynamo=True, dynamic_shapes=free, opset_version=18
        )


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
