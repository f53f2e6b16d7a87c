"""A model of one node for each family of our kernels, at a size that real networks have.

None is small, since ORT's own work around a profiled node takes 4 to 13 us longer under Wine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bench.everyday import Feeds
from bench.operator_cases import Case, Constant, data

DOMAIN = "ai.ortscope"
GELU = {"activation": "Gelu", "alpha": 0.0, "beta": 0.0}
RELU = GELU | {"activation": "Relu"}
Node = tuple[onnx.ModelProto, Feeds]


def node(op: str, *inputs: Any, **attributes: Any) -> Node:
    case = Case(op, *inputs, **attributes)
    model = case.model()
    model.graph.node[0].domain = DOMAIN
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model, case.feeds()


def weights(*shape: int, kind: Any = np.float32) -> Constant:
    low, high = (0, 255) if kind == np.uint8 else (-1, 1)
    return Constant(data(*shape, kind=kind, low=low, high=high))


def linear(op: str, rows: int, depth: int, kind: Any) -> Node:
    panels = weights(48, depth, 32, kind=kind)
    return node(op, data(rows, depth), panels, weights(1536), columns=1536, **GELU)


def quantized_linear(bits: int, rows: int, depth: int) -> Node:
    matrix = [weights(96, depth * bits // 32, 32, 4, kind=np.uint8)]
    matrix += [weights(96, depth // 32, 32, kind=np.float16), weights(depth), weights(3072)]
    sizes = {"columns": 3072, "block_size": 32, "activation_bits": 8}
    return node(f"QuantizedLinear{bits}_0", data(rows, depth), *matrix, **sizes, **GELU)


def window(taps: int, stride: int = 1) -> dict[str, Any]:
    sizes = {"strides": [stride] * 2, "dilations": [1, 1], "pads": [taps // 2] * 4}
    return sizes | {"slope": 1.0} | RELU


def convolution(taps: int, stride: int = 1, group: int = 1) -> Node:
    inputs = [data(1, 56, 56, 128), weights(4, taps, taps, 128 // group, 32), weights(128)]
    return node("ChannelsLastConv_0", *inputs, group=group, **window(taps, stride))


def quantized_convolution() -> Node:
    inputs = [data(1, 28, 28, 128), weights(4, 3, 3, 32, 32, 4, kind=np.uint8), weights(128)]
    inputs += [Constant(np.full(128, 100, np.float32)), weights(128, kind=np.int8), weights(128)]
    return node("QuantizedConv_0", *inputs, activation_bits=8, **window(3))


def heads(count: int, shared: int) -> dict[str, Any]:
    sizes = {"num_heads": count, "kv_num_heads": shared, "head_size": 64}
    return sizes | {"scale": 0.125, "softcap": 0.0}


def cached_attention(new: int, past: int) -> Node:
    inputs = [data(1, new, 9 * 64), data(1, new, 3 * 64), data(1, new, 3 * 64)]
    inputs += [data(1, 3, past, 64), data(1, 3, past, 64), np.array(past)]
    inputs += [data(1, 1, new, past + new), data(1, 1, new, 64), data(1, 1, new, 64)]
    return node("RotaryCachedAttention", *inputs, outputs=3, rotary_size=64, **heads(9, 3))


def deformable() -> Node:
    levels = np.array([[40, 40], [20, 20], [10, 10]])
    points = [data(1, 300, 8, 3, 4, 2), *[data(1, 1, 1, 1, 1, 2) / 10 + shift for shift in (1, 0)]]
    inputs = [data(1, 2100, 8, 32), Constant(levels), *points, data(1, 300, 8, 3, 4)]
    return node("DeformableAttention3", *inputs)


def families() -> Iterator[tuple[str, Node]]:
    tokens, picture = data(6, 256, 384), data(1, 112, 112, 96)
    halves = tokens.astype(np.float16)
    yield "linear layer", linear("Linear_0", 128, 384, np.float32)
    yield "linear layer of one row in float16", linear("LinearFp16_0", 1, 4096, np.float16)
    yield "8-bit linear layer", quantized_linear(8, 128, 768)
    yield "4-bit linear layer of one row", quantized_linear(4, 1, 3072)
    yield "1x1 convolution", convolution(1)
    yield "strided convolution", convolution(3, stride=2)
    yield "Winograd convolution", convolution(3)
    yield "depthwise convolution", convolution(5, group=128)
    yield "8-bit convolution", quantized_convolution()
    yield "channel moments", node("ChannelMoments_0", picture, outputs=2)
    program = "Mul 0 1; Sin 2; Mul 3 3; Add 0 4; Erf 5"
    yield "elementwise program", node("Elementwise_0", picture, weights(96), program=program)
    inputs = [weights(384), weights(384), tokens, tokens]
    yield "layer norm", node("LayerNorm_0", *inputs, program="Add 0 1", epsilon=1e-5)
    yield "gated activation", node("GatedSilu", tokens, tokens)
    yield "gated activation in float16", node("GatedGeluFp16", halves, halves)
    inputs = [tokens, tokens, tokens, data(6, 1, 1, 256)]
    yield "encoder attention", node("TokenAttention_0", *inputs, **heads(6, 6))
    yield "attention of a prompt", cached_attention(256, 1)
    yield "attention of a step", cached_attention(1, 8192)
    yield "deformable attention", deformable()
    rows = data(16000, 1, kind=np.int64, low=0, high=3999)
    yield "scattered rows", node("ScatterAddRows", data(4000, 96), rows, data(16000, 96))
