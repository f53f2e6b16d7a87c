"""Tiny Optimum folders, and a greedy loop over them that needs no cache."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

EXPORTS = Path(__file__).parent / "exports"
WORDS = {"<pad>": 0, "</s>": 1, "<unk>": 2} | {f"w{i}": i for i in range(3, 128)}


def tokenizer(folder):
    """Reads "w5 w9" as 5, 9 and the end of text. Its padding and truncation must not be applied."""
    end = {"id": "</s>", "type_id": 0}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    template = {
        "type": "TemplateProcessing",
        "single": [first, {"SpecialToken": end}],
        "pair": [first, second],
        "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
    }
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    content = {
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "padding": padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "<pad>"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": template,
        "model": {"type": "WordLevel", "vocab": WORDS, "unk_token": "<unk>"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(content))


def encoder_decoder(name, folder, merged=True):
    """`name` is "t5" or "whisper"."""
    folder.mkdir(parents=True)
    with tarfile.open(EXPORTS / f"optimum_{name}_folder.tar.xz") as archive:
        for entry in archive:
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    if not merged:
        (folder / "decoder_model_merged.onnx").unlink()
    tokenizer(folder)
    return folder


def decoder_only(folder):
    folder.mkdir(parents=True)
    shutil.copy(EXPORTS / "optimum_llama_sdpa.onnx", folder / "model.onnx")
    (folder / "config.json").write_text('{"vocab_size": 128}')
    tokenizer(folder)
    return folder


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def text_inputs(ids):
    return {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}


def greedy_ids(folder, inputs, start, count, never=(), not_first=()):
    """Feeds the whole sequence to decoder_model.onnx at every step."""
    states = ort.InferenceSession(folder / "encoder_model.onnx").run(None, inputs)[0]
    decoder = ort.InferenceSession(folder / "decoder_model.onnx")
    feeds = {"encoder_hidden_states": states}
    if "attention_mask" in inputs:
        feeds["encoder_attention_mask"] = inputs["attention_mask"]
    made = []
    while len(made) < count:
        logits = decoder.run(["logits"], feeds | {"input_ids": np.array([start + made])})[0][0, -1]
        logits[[*never, *(() if made else not_first)]] = -np.inf
        made.append(int(logits.argmax()))
    return made


def list_weights(path, data_name=None):
    """Gives `optimize` something to do in any model: its weights become inputs too."""
    model = onnx.load(path)
    for weight in model.graph.initializer:
        if len(weight.dims) == 2:
            port = onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
            model.graph.input.append(port)
    onnx.save(model, path, save_as_external_data=bool(data_name), location=data_name)
