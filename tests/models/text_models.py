"""A small text encoder, and a tokenizer that reads "w5 w9" as [CLS], 5, 9 and [SEP]."""

import json

import numpy as np
import onnx
from onnx import TensorProto as T

from models.builder import Graph

PAD, UNKNOWN, CLS, SEP = range(4)
WORDS = {"[PAD]": PAD, "[UNK]": UNKNOWN, "[CLS]": CLS, "[SEP]": SEP, "café": 4}
WORDS |= {f"w{i}": i for i in range(5, 50)}


def tokenizer(folder, **more):
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ("[CLS]", "[SEP]"))
    a, b = ({"Sequence": {"id": name, "type_id": i}} for i, name in enumerate("AB"))
    template = {
        "type": "TemplateProcessing",
        "single": [first, a, last],
        "pair": [first, a, last, b, {"SpecialToken": {"id": "[SEP]", "type_id": 1}}],
        "special_tokens": {
            name: {"id": name, "ids": [WORDS[name]], "tokens": [name]}
            for name in ("[CLS]", "[SEP]")
        },
    }
    content = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": template,
        "model": {"type": "WordLevel", "vocab": WORDS, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(content | more))


def encoder(shape=("batch", "tokens"), width=16, layers=2, classes=None):
    """It fails unless the last token that the mask shows is [SEP], and the token types are 0."""
    g = Graph()
    ids, mask, types = (
        g.input(name, shape, T.INT64) for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    last = g.op("Sub", g.op("ReduceSum", mask, g.ints([1])), g.ints(1))
    wrong = g.op("Abs", g.op("Sub", g.op("GatherElements", ids, last, axis=1), g.ints(SEP)))
    x = g.op("Gather", g.weight(len(WORDS), width), ids)
    x = g.op("Add", x, g.op("Gather", g.weight(1, width), g.op("Add", types, wrong)))
    for _ in range(layers):
        x = g.op("Relu", g.op("MatMul", x, g.weight(width, width)))
    if not classes:
        return g.model((g.op("Identity", x, out="hidden"), T.FLOAT, [*shape, width]))
    first = g.op("Gather", x, g.ints(0), axis=1)
    logits = g.op("MatMul", first, g.weight(width, classes), out="logits")
    return g.model((logits, T.FLOAT, [shape[0], classes]))


def saved(folder, model):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    tokenizer(folder)
    return folder / "model.onnx"


def text(words):
    return " ".join(f"w{5 + i % 45}" for i in range(words))


def batch(lengths, padded_to=None):
    """A length counts the special tokens."""
    ids = np.zeros((len(lengths), padded_to or max(lengths)), np.int64)
    for row, length in zip(ids, lengths, strict=True):
        row[:length] = [CLS, *[7] * (length - 2), SEP]
    return {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64)}
