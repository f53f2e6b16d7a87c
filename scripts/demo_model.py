"""Write a small text encoder with random weights, using nothing but the standard library."""

from __future__ import annotations

import random
import struct
import sys
from pathlib import Path

VOCABULARY, WIDTH, HIDDEN, LAYERS = 1000, 192, 768, 4
FLOAT, INT64 = 1, 7


def varint(value: int) -> bytes:
    low, rest = value & 0x7F, value >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    payload = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def port(name: str, element: int, dims: list[int | str]) -> bytes:
    shape = b"".join(field(1, field(1 if isinstance(d, int) else 2, d)) for d in dims)
    return field(1, name) + field(2, field(1, field(1, element) + field(2, shape)))


class Graph:
    def __init__(self) -> None:
        self.fields: list[bytes] = []
        self.random = random.Random(0)

    def weight(self, rows: int, columns: int) -> str:
        name = f"weight{len(self.fields)}"
        values = [self.random.gauss(0, rows**-0.5) for _ in range(rows * columns)]
        tensor = field(1, rows) + field(1, columns) + field(2, FLOAT) + field(8, name)
        self.fields.append(field(5, tensor + field(9, struct.pack(f"<{len(values)}f", *values))))
        return name

    def node(self, module: str, op: str, *inputs: str) -> str:
        name = f"/{module}/{op}"
        uses = b"".join(field(1, value) for value in inputs)
        self.fields.append(field(1, uses + field(2, name) + field(3, name) + field(4, op)))
        return name


def encoder() -> bytes:
    g = Graph()
    x = g.node("embed", "Gather", g.weight(VOCABULARY, WIDTH), "input_ids")
    for index in range(LAYERS):
        layer = f"layers.{index}"
        up = g.node(f"{layer}/up_proj", "MatMul", x, g.weight(WIDTH, HIDDEN))
        active = g.node(f"{layer}/act", "Tanh", up)
        down = g.node(f"{layer}/down_proj", "MatMul", active, g.weight(HIDDEN, WIDTH))
        x = g.node(layer, "Add", x, down)
    ports = field(11, port("input_ids", INT64, ["batch", "sequence"]))
    ports += field(12, port(x, FLOAT, ["batch", "sequence", WIDTH]))
    graph = b"".join(g.fields) + field(2, "encoder") + ports
    return field(1, 7) + field(8, field(2, 13)) + field(7, graph)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(encoder())
