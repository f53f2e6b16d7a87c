"""Tiny language models of each kind that `generate` drives, and a Python loop to check it by."""

import json

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph

VOCABULARY, WIDTH, HEADS, SIZE = 256, 64, 4, 16


def declared(graph, **shapes):
    """Gives outputs their shapes, which genai and the search operators read."""
    for output in graph.output:
        kind = output.type.tensor_type.elem_type
        output.CopyFrom(
            helper.make_tensor_value_info(
                output.name, kind, shapes.get(output.name, shapes["rest"])
            )
        )
    return graph


def gpt2(heads=HEADS, size=SIZE):
    """Keys and values stacked in one cache for each layer, int32 ids and an additive 4-D mask."""
    g = Graph()
    ids, positions = (
        g.input(name, ["batch", "seq"], T.INT32) for name in ("input_ids", "position_ids")
    )
    mask = g.input("attention_mask", ["batch", 1, "seq", "total"])
    x = g.op(
        "Add",
        g.op("Gather", g.weight(VOCABULARY, WIDTH, fan_in=1), ids),
        g.op("Gather", g.weight(64, WIDTH, fan_in=1), positions),
    )
    presents = []
    for layer in range(2):
        qkv = g.op(
            "Reshape", g.op("MatMul", x, g.weight(WIDTH, 3 * WIDTH)), g.ints([0, 0, 3, HEADS, SIZE])
        )
        q, kv = g.op(
            "Split", g.op("Transpose", qkv, perm=[2, 0, 3, 1, 4]), g.ints([1, 2]), outputs=2
        )
        past = g.input(f"past_{layer}", [2, "batch", heads, "past", size])
        presents.append(g.op("Concat", past, kv, axis=3, out=f"present_{layer}"))
        k, v = (g.op("Gather", presents[-1], g.ints(i)) for i in (0, 1))
        scores = g.op(
            "MatMul", g.op("Gather", q, g.ints(0)), g.op("Transpose", k, perm=[0, 1, 3, 2])
        )
        y = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), v)
        x = g.op(
            "Add",
            x,
            g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), g.ints([0, 0, WIDTH])),
        )
    return g.model(g.op("MatMul", x, g.weight(WIDTH, VOCABULARY), out="logits"), *presents)


def grouped(gated=False):
    """GroupQueryAttention, as genai's builder lays it out."""
    g = Graph()
    ids, mask = (
        g.input("input_ids", ["batch", "seq"], T.INT64),
        g.input("attention_mask", ["batch", "total"], T.INT64),
    )
    last = g.op(
        "Cast", g.op("Sub", g.op("ReduceSum", mask, g.ints([1]), keepdims=0), g.ints(1)), to=T.INT32
    )
    total = g.op("Cast", g.op("Gather", g.op("Shape", mask), g.ints(1)), to=T.INT32)
    x, presents = g.op("Gather", g.weight(VOCABULARY, WIDTH, fan_in=1), ids), []
    for layer in range(2):
        qkv = [
            g.op("MatMul", x, g.weight(WIDTH, n * SIZE), module=f"layers.{layer}/proj")
            for n in (HEADS, 2, 2)
        ]
        past = [
            g.input(f"past_key_values.{layer}.{part}", ["batch", 2, "past", SIZE])
            for part in ("key", "value")
        ]
        sizes = {"num_heads": HEADS, "kv_num_heads": 2, "domain": "com.microsoft", "outputs": 3}
        y = g.op("GroupQueryAttention", *qkv, *past, last, total, **sizes)[0]
        presents += [f"present.{layer}.key", f"present.{layer}.value"]
        g.nodes[-1].output[1:] = presents[-2:]
        x = g.op(
            "Add",
            x,
            g.op("MatMul", y, g.weight(WIDTH, WIDTH, fan_in=4), module=f"layers.{layer}/out"),
        )
    if gated:
        both = g.op("MatMul", x, g.weight(WIDTH, 2 * WIDTH))
        gate, up = g.op("Split", both, g.ints([WIDTH, WIDTH]), axis=-1, outputs=2)
        x = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)
    model = g.model(
        g.op("MatMul", x, g.weight(WIDTH, VOCABULARY), out="logits", module="lm_head"), *presents
    )
    declared(model.graph, logits=["batch", "seq", VOCABULARY], rest=["batch", 2, "total", SIZE])
    return model


def genai_folder(folder, gated=False):
    """Its tokenizer has one token for each letter."""
    onnx.save(grouped(gated), folder / "model.onnx")
    decoder = {
        "filename": "model.onnx",
        "head_size": SIZE,
        "hidden_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": HEADS,
        "num_key_value_heads": 2,
        "session_options": {"provider_options": []},
    }
    model = {
        "type": "llama",
        "context_length": 200,
        "vocab_size": VOCABULARY,
        "decoder": decoder,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 255,
    }
    search = {"max_length": 200, "past_present_share_buffer": True}
    (folder / "genai_config.json").write_text(json.dumps({"model": model, "search": search}))
    letters = {"<|endoftext|>": 1} | {chr(code): code for code in range(33, 127)}
    tokenizer = {"added_tokens": [], "model": {"type": "BPE", "vocab": letters, "merges": []}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    special = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>")
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "GPT2Tokenizer"} | special)
    )
    return folder


def genai_ids(source, prompt, count):
    """`source` is a folder, or a model that genai has loaded."""
    import onnxruntime_genai as og

    model = source if isinstance(source, og.Model) else og.Model(str(source))
    params = og.GeneratorParams(model)
    params.set_search_options(min_length=len(prompt) + count, max_length=len(prompt) + count)
    generator = og.Generator(model, params)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return generator.get_sequence(0)[len(prompt) :].tolist()


def beam_search(refeeds=False):
    """A T5 in outline. With `refeeds`, the length of the decoder's ids is not the constant 1."""

    def head(g, ids):
        x = g.op("Gather", g.weight(VOCABULARY, WIDTH, fan_in=1), ids)
        x = g.op("ReduceMean", g.op("Tanh", g.op("MatMul", x, g.weight(WIDTH, WIDTH))), axes=[1])
        g.op("MatMul", x, g.weight(WIDTH, VOCABULARY), out="logits")
        return g.op("Unsqueeze", x, g.ints([1]))

    own, cross = (
        [f"present_{part}_{kind}_0" for part in ("key", "value")] for kind in ("self", "cross")
    )
    shapes = {
        "logits": ["b", 1, VOCABULARY],
        "encoder_hidden_states": ["b", "e", WIDTH],
        "rest": ["b", 1, "n", WIDTH],
    }
    e = Graph("encoder_")
    ids, _, first = (
        e.input(name, ["b", n], T.INT32)
        for name, n in (
            ("encoder_input_ids", "e"),
            ("encoder_attention_mask", "e"),
            ("decoder_input_ids", 1),
        )
    )
    hidden = e.op("Gather", e.weight(VOCABULARY, WIDTH), ids, out="encoder_hidden_states")
    state = head(e, first)
    for name in own:
        e.op("Identity", state, out=name)
    for name in cross:
        e.op("Unsqueeze", hidden, e.ints([1]), out=name)
    d = Graph("decoder_")
    state = head(d, d.input("input_ids", ["b", "s" if refeeds else 1], T.INT32))
    d.input("encoder_attention_mask", ["b", "e"], T.INT32)
    d.input("encoder_hidden_states", shapes["encoder_hidden_states"])
    pasts = [
        d.input(name.replace("present", "past"), ["b", 1, name, WIDTH]) for name in own + cross
    ]
    for past, name in zip(pasts, own, strict=False):
        d.op("Concat", past, state, axis=2, out=name)
    g = Graph()
    inputs = [
        g.input("input_ids", ["b", "e"], T.INT32),
        *(g.input(name, [1], T.INT32) for name in ("most", "least", "beams", "kept")),
        *(g.input(name, [1]) for name in ("length_penalty", "repetition_penalty")),
    ]
    graphs = {
        "encoder": declared(e.graph("logits", hidden, *own, *cross), **shapes),
        "decoder": declared(d.graph("logits", *own), **shapes),
    }
    ids = {"model_type": 1, "eos_token_id": 1, "pad_token_id": 0, "decoder_start_token_id": 0}
    return g.model((g.op("BeamSearch", *inputs, domain="com.microsoft", **ids, **graphs), T.INT32))


def greedy_ids(model, prompt, count):
    """Feeds the whole sequence to an empty cache at every step, so it shares no logic with ours."""
    session, ids = ort.InferenceSession(model.SerializeToString()), list(prompt)
    for _ in range(count):
        n, feeds = len(ids), {}
        for port in session.get_inputs():
            kind = {"tensor(int64)": "i8", "tensor(int32)": "i4"}.get(port.type, "f")
            causal = np.triu(np.full((1, 1, n, n), -1e9), 1)
            known = {
                "input_ids": [ids],
                "position_ids": [range(n)],
                "attention_mask": causal if len(port.shape) == 4 else [[1] * n],
            }
            empty = (
                np.zeros(
                    [
                        {"batch": 1, "past": 0, "heads": HEADS, "size": SIZE}.get(d, d)
                        for d in port.shape
                    ]
                )
                if "past" in port.name
                else None
            )
            feeds[port.name] = np.array(known.get(port.name, empty), kind)
        ids.append(int(session.run(["logits"], feeds)[0][0, -1].argmax()))
    return ids[len(prompt) :]
