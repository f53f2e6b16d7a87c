"""Decoders with their attention spelled out, as transformers' exports have it."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto as T

from models.builder import Graph

VOCABULARY, WIDTH, END = 128, 32, 2**63 - 1
LOWEST = np.finfo(np.float32).min


@dataclass
class Spelling:
    heads: int = 4
    kv_heads: int = 2
    size: int = 16
    layers: int = 2
    opset: int = 17
    scale: str = "scores"  # or "roots", on queries and keys; "divided"; "length"
    rotary: str = "halves"  # or "partial", "uneven", "swapped", "long", "none"
    mask: str = "causal"  # or "table", "padding", "none", "given", "by token"
    hidden: float = LOWEST
    window: int = 0  # of every second layer
    mask_input: bool = True
    dynamo: bool = False
    long_mask: bool = False
    rows_from_mask: bool = False  # the queries' positions are the last ones of a long mask
    nan_guard: bool = False
    norm: bool = False
    alibi: bool = False
    softcap: float = 0
    interleaved_heads: bool = False
    cut_cache: bool = False
    shows_scores: bool = False
    half_softmax: bool = False


class Decoder(Graph):
    def __init__(self, **choices):
        super().__init__()
        self.c = c = Spelling(**choices)
        self.ids = self.input("input_ids", ["batch", "seq"], T.INT64)
        if c.mask == "given":
            self.input("attention_mask", ["batch", 1, "seq", "total"])
        elif c.mask_input:
            self.input("attention_mask", ["batch", "total"], T.INT64)
        positions = self.input("position_ids", ["batch", "seq"], T.INT64)
        self.pasts = [
            self.input(f"past_key_values.{i}.{part}", ["batch", c.kv_heads, "past", c.size])
            for i in range(c.layers)
            for part in ("key", "value")
        ]
        x = self.op("Gather", self.weight(VOCABULARY, WIDTH, fan_in=1), self.ids)
        past = self.dim(self.op("Concat", self.pasts[0], axis=-2), 2)
        total = self.op("Add", past, self.dim(x, 1))
        length = self.dim("attention_mask", 1) if c.long_mask else total
        self.keys = self.op("Range", self.ints(0), length, self.ints(1))
        self.queries = self.lift(self.op("Range", past, total, self.ints(1)), 1)
        if c.rows_from_mask:
            first = self.op("Sub", length, self.dim(x, 1))
            self.queries = self.lift(self.cut(self.keys, first, END, axis=0), 1)
        self.tables = self.rotary_tables(positions)
        masks = [self.mask(0), self.mask(c.window)] if c.window else [self.mask(0)] * 2
        self.results = []
        for layer in range(c.layers):
            x = self.op("Add", x, self.attention(self.op("Tanh", x), layer, masks[layer % 2]))
        self.op("MatMul", x, self.weight(WIDTH, VOCABULARY), out="logits")

    def built(self):
        return self.model("logits", *self.results, opset=self.c.opset)

    def lift(self, x, *axes):
        if self.c.opset < 13:
            return self.op("Unsqueeze", x, axes=axes)
        return self.op("Unsqueeze", x, self.ints(axes))

    def dim(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def sizes(self, *parts):
        parts = [self.lift(p, 0) if isinstance(p, str) else self.ints([p]) for p in parts]
        return self.op("Concat", *parts, axis=0)

    def cut(self, x, start, end, axis=3, **out):
        return self.op("Slice", x, self.sizes(start), self.sizes(end), self.ints([axis]), **out)

    def real(self, x):
        return self.op("Cast", x, to=T.FLOAT)

    def rotary_tables(self, positions):
        half = self.c.size // (4 if self.c.rotary == "partial" else 2)
        rates = self.floats(100.0 ** -(np.arange(half) / half))
        if self.c.rotary == "long":
            far = self.op("Greater", self.op("ReduceMax", positions, keepdims=0), self.ints(400))
            rates = self.op("Where", far, self.op("Mul", rates, self.floats(0.3)), rates)
        angles = self.op("Mul", self.lift(self.real(positions), 2), rates)
        second = self.op("Neg", angles) if self.c.rotary == "uneven" else angles
        angles = self.op("Concat", angles, second, axis=-1)
        return [self.op("Mul", self.op(f, angles), self.floats(1.1)) for f in ("Cos", "Sin")]

    def mask(self, window):
        c = self.c
        if c.mask in ("given", "none"):
            return "attention_mask" if c.mask == "given" else None
        seen = self.op("Not", self.op("Greater", self.keys, self.queries))
        if c.mask in ("padding", "table"):
            seen = self.op("Greater", self.keys, self.ints(-1))
        if window:
            near = self.op("Greater", self.keys, self.op("Sub", self.queries, self.ints(window)))
            seen = self.op("And", seen, near)
        if c.mask == "by token":
            seen = self.op("Or", seen, self.lift(self.op("Equal", self.ids, self.ints(-1)), 1, 3))
        if c.mask_input:
            kept = self.lift(self.op("Cast", "attention_mask", to=T.BOOL), 1, 2)
            seen = self.op("And", seen, kept)
        bias = self.op("Where", seen, self.floats(0), self.floats(c.hidden))
        if c.alibi:
            slopes = self.floats(2.0 ** -np.arange(1, c.heads + 1).reshape(-1, 1, 1))
            bias = self.op("Add", bias, self.op("Mul", slopes, self.real(self.keys)))
        return bias

    def rotate(self, whole):
        c = self.c
        x = self.cut(whole, 0, c.size // 2) if c.rotary == "partial" else whole
        half = self.op("Div", self.dim(x, 3), self.ints(2))
        low, high = self.cut(x, 0, half), self.cut(x, half, END)
        low, high = (high, low) if c.rotary == "swapped" else (low, high)
        turned = self.op("Concat", self.op("Neg", high), low, axis=-1)
        cos, sin = (self.lift(table, 1) for table in self.tables)
        x = self.op("Add", self.op("Mul", x, cos), self.op("Mul", turned, sin))
        if c.rotary == "partial":
            return self.op("Concat", x, self.cut(whole, c.size // 2, END), axis=-1)
        return x

    def project(self, x, heads, by_position):
        c = self.c
        y = self.op("MatMul", x, self.weight(WIDTH, heads * c.size, fan_in=WIDTH / 4))
        y = self.op("Reshape", y, self.sizes(self.dim(x, 0), self.dim(x, 1), -1, c.size))
        if c.norm and by_position:
            square = self.op("ReduceMean", self.op("Mul", y, y), axes=[-1])
            y = self.op(
                "Mul", self.weight(c.size, fan_in=1), self.op("Div", y, self.op("Sqrt", square))
            )
        y = self.op("Transpose", y, perm=[0, 2, 1, 3])
        return self.rotate(y) if by_position and c.rotary != "none" else y

    def cache(self, past, fresh):
        c, name = self.c, past.replace("past_key_values", "present")
        self.results.append(name)
        x = self.op("Concat", past, fresh, axis=-2, out=None if c.cut_cache else name)
        if c.cut_cache:
            self.cut(x, -4096, END, axis=2, out=name)
        if c.heads == c.kv_heads:
            return x
        batch, heads, total, size = (self.dim(x, axis) for axis in range(4))
        group = c.heads // c.kv_heads
        spread = (group, heads) if c.interleaved_heads else (heads, group)
        x = self.lift(x, 1 if c.interleaved_heads else 2)
        x = self.op("Expand", x, self.sizes(batch, *spread, total, size))
        return self.op("Reshape", x, self.sizes(batch, c.heads, total, size))

    def turn(self, k):
        if not self.c.dynamo:
            return self.op("Transpose", k, perm=[0, 1, 3, 2])
        batch, heads, total, size = (self.dim(k, axis) for axis in range(4))
        k = self.op("Reshape", k, self.sizes(-1, total, size))
        k = self.op("Transpose", k, perm=[0, 2, 1])
        return self.op("Reshape", k, self.sizes(batch, heads, size, total))

    def scores(self, q, k):
        c, turned = self.c, self.turn(k)
        if c.scale != "scores":
            root = self.op("Sqrt", self.real(self.dim(turned if c.scale == "length" else q, -1)))
        if c.scale == "roots":
            factor = self.op("Sqrt", self.op("Div", self.floats(1), root))
            q, turned = self.op("Mul", q, factor), self.op("Mul", turned, factor)
        scores = self.op("MatMul", q, turned)
        if c.scale != "roots":
            by = ("Mul", self.floats(0.2)) if c.scale == "scores" else ("Div", root)
            scores = self.op(by[0], scores, by[1])
        if c.softcap:
            cap = self.floats(c.softcap)
            scores = self.op("Mul", self.op("Tanh", self.op("Div", scores, cap)), cap)
        if c.mask == "table":
            total = self.dim(k, 2)
            table = self.const(np.tri(320, dtype=bool)[None, None])
            rows = self.cut(table, self.op("Sub", total, self.dim(q, 2)), total, axis=2)
            scores = self.op("Where", self.cut(rows, 0, total), scores, self.floats(c.hidden))
        return scores

    def attention(self, x, layer, mask):
        c = self.c
        q = self.project(x, c.heads, True)
        k = self.cache(self.pasts[2 * layer], self.project(x, c.kv_heads, True))
        v = self.cache(self.pasts[2 * layer + 1], self.project(x, c.kv_heads, False))
        scores = self.scores(q, k)
        if mask:
            scores = self.op("Add", scores, self.cut(mask, 0, self.dim(k, 2), axis=-1))
        if c.half_softmax:
            scores = self.op("Cast", scores, to=T.FLOAT16)
        weights = self.real(self.op("Softmax", scores, axis=-1))
        if c.shows_scores and layer == 0:
            self.results.append(self.op("ReduceMax", weights, axes=[1, 3], keepdims=0))
        if c.nan_guard:
            weights = self.op("Where", self.op("IsNaN", weights), self.floats(0), weights)
        y = self.op("Transpose", self.op("MatMul", weights, v), perm=[0, 2, 1, 3])
        y = self.op("Reshape", y, self.sizes(self.dim(y, 0), self.dim(x, 1), -1))
        return self.op("MatMul", y, self.weight(c.heads * c.size, WIDTH))
