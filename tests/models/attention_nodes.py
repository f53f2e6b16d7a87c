"""Single nodes of ONNX Runtime's fused attention operators, in the forms that steer dispatch."""

from dataclasses import dataclass, fields

import numpy as np
from onnx import TensorProto as T
from onnx import helper

from models.builder import Graph

BATCH, MICROSOFT = 2, "com.microsoft"
TYPES = {"fp32": T.FLOAT, "fp16": T.FLOAT16, "bf16": T.BFLOAT16}


@dataclass(frozen=True)
class Case:
    op: str  # "grouped", "multi_head", "projecting" (com.microsoft's Attention) or "standard"
    type: str = "fp16"
    size: int = 64
    queries: int = 128
    keys: int = 0  # of cross-attention
    past: int = 0
    group: int = 1
    mask: str = ""  # "lengths", "starts", "padding", "bias"; for "standard" also "float" or "bool"
    causal: bool = False
    shared: bool = False  # the cache has room for the new tokens
    softcap: float = 0

    def __str__(self):
        set_ = [f.name for f in fields(self)[1:] if getattr(self, f.name) != f.default]
        return ",".join([self.op, *(f"{name}={getattr(self, name)}" for name in set_)])


class Attentions(Graph):
    """Each case becomes a node of its name. `feeds` are the inputs."""

    def __init__(self, cases):
        super().__init__()
        self.feeds, self.results, self.shared = {}, [], {}
        for case in cases:
            self.case = case
            self.heads, self.kv_heads = 2 * case.group, 2
            self.total = case.past + (case.keys or case.queries)
            getattr(self, case.op)(case)

    def built(self):
        return self.model(*self.results, opset=24, ir_version=10)

    def fed(self, array, kind):
        name = f"input_{len(self.feeds)}"
        self.feeds[name] = array
        return self.input(name, array.shape, kind)

    def real(self, *shape):
        """NumPy lacks bfloat16, so the graph casts to it."""
        if self.case.type == "bf16":
            return self.op("Cast", self.fed(self.random(*shape), T.FLOAT), to=T.BFLOAT16)
        kind = TYPES[self.case.type]
        return self.fed(self.random(*shape).astype(helper.tensor_dtype_to_np_dtype(kind)), kind)

    def operands(self, c):
        kv_shape = (BATCH, c.keys or c.queries, self.kv_heads * c.size)
        queries = self.real(BATCH, c.queries, self.heads * c.size)
        return [queries, self.real(*kv_shape), self.real(*kv_shape)]

    def caches(self, c, tokens):
        return [self.real(BATCH, self.kv_heads, tokens, c.size) for _ in range(2)]

    def key_mask(self, c):
        rows = np.arange(BATCH + 1)
        lengths = np.full(BATCH, self.total - 1)
        masks = {
            "lengths": lengths,
            "starts": np.concatenate([lengths, rows * c.queries, rows * self.total]),
            "padding": np.ones((BATCH, self.total)),
        }
        return self.const(masks[c.mask], np.int32) if c.mask in masks else ""

    def bias(self, c):
        return self.real(BATCH, 1, c.queries, self.total) if c.mask == "bias" else ""

    def node(self, kind, inputs, outputs, **attributes):
        while not inputs[-1]:
            inputs.pop()
        made = self.op(kind, *inputs, name=str(self.case), outputs=outputs, **attributes)
        made, kind = (made if outputs > 1 else [made]), TYPES[self.case.type]
        if kind == T.BFLOAT16:
            made, kind = [self.op("Cast", name, to=T.FLOAT) for name in made], T.FLOAT
        self.results += [(name, kind) for name in made]
        return made

    def grouped(self, c):
        caches = self.caches(c, self.total + 5 if c.shared else c.past)
        lengths = [self.const([self.total - 1] * BATCH, np.int32), self.const(self.total, np.int32)]
        inputs = [*self.operands(c), *caches, *lengths, "", "", "", self.bias(c)]
        heads = {"num_heads": self.heads, "kv_num_heads": self.kv_heads}
        made = self.node(
            "GroupQueryAttention", inputs, 3, domain=MICROSOFT, softcap=float(c.softcap), **heads
        )
        if c.shared:
            self.shared |= dict(zip(made[1:], caches, strict=True))

    def multi_head(self, c):
        caches = self.caches(c, c.past) if c.past else []
        inputs = [*self.operands(c), "", self.key_mask(c), self.bias(c), *caches]
        options = {"num_heads": self.heads, "unidirectional": int(c.causal)}
        self.node("MultiHeadAttention", inputs, 1 + len(caches), domain=MICROSOFT, **options)

    def projecting(self, c):
        width = self.heads * c.size
        past = self.real(2, BATCH, self.heads, c.past, c.size) if c.past else ""
        projection = [
            self.real(BATCH, c.queries, 16),
            self.real(16, 3 * width),
            self.real(3 * width),
        ]
        inputs = [*projection, self.key_mask(c), past, self.bias(c)]
        options = {"num_heads": self.heads, "unidirectional": int(c.causal)}
        self.node("Attention", inputs, 1 + bool(past), domain=MICROSOFT, **options)

    def standard(self, c):
        mask = self.real(c.queries, self.total) if c.mask == "float" else self.bias(c)
        if c.mask == "bool":
            mask = self.fed(np.ones((c.queries, self.total), bool), T.BOOL)
        caches = self.caches(c, c.past) if c.past else []
        options = {"q_num_heads": self.heads, "kv_num_heads": self.kv_heads}
        options |= {"is_causal": int(c.causal), "softcap": float(c.softcap)}
        lengths = ["", "", self.ints([self.total - 1] * BATCH)] if c.mask == "lengths" else []
        inputs = [*self.operands(c), mask, *caches, *lengths]
        self.node("Attention", inputs, 1 + len(caches), **options)
