"""Gets what ortscope infers about a model, and compares it with the tensors of a run."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

BUILD = Path(__file__).resolve().parent.parent / os.environ.get("ORTSCOPE_BUILD", "build")
ASSUMPTIONS = ("nothing", "declared")
ATOM = re.compile(r"a\d+")
OPERATIONS: dict[str, Any] = {
    "divide": lambda a, b: a // b,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
    "unless_zero": lambda a, b: a or b,
}


class Facts:
    """The output of tests/helpers/inferred_facts.c for one model."""

    def __init__(self, line: str) -> None:
        printed = json.loads(line)
        assert "error" not in printed, printed["error"]
        self.values: dict[str, Any] = printed["values"]
        self.atoms: dict[str, Any] = printed["atoms"]
        self.kinds_of_atom: dict[str, set[str]] = {}

    def kinds(self, sizes: Iterable[str]) -> set[str]:
        """The kinds of atom that some sizes are built from, at any depth."""
        found: set[str] = set()
        for name in ATOM.findall(" ".join(sizes)):
            if name not in self.kinds_of_atom:
                atom = self.atoms[name]
                self.kinds_of_atom[name] = {atom["kind"]} | self.kinds(atom["operands"])
            found |= self.kinds_of_atom[name]
        return found

    def has_symbolic_shape(self, name: str, unless: Iterable[str] = ("unknown", "data")) -> bool:
        value = self.values[name]
        return "dims" in value and not self.kinds(value["dims"]) & set(unless)

    def claims(self, name: str, tensor: Any) -> Iterator[tuple[str, str, int]]:
        """Each size that is inferred for a tensor, with its place and its true value."""
        for key, truth in (("dims", tensor.shape), ("integers", tensor.flat)):
            for i, (size, true) in enumerate(zip(self.values[name].get(key, []), truth)):  # noqa: B905
                yield f"{name}: {key}[{i}]", size, int(true)

    def contradictions(self, run: Mapping[str, Any]) -> list[str]:
        """`run` has the inputs and any other tensors. An atom that is not derived takes the first
        value that it is seen to have, and must then keep it."""
        tensors = {
            name: np.asarray(tensor)
            for name, tensor in run.items()
            if name in self.values and isinstance(tensor, np.ndarray | np.generic)
        }
        found = [
            f"{name}: {wrong} in {self.values[name]}, for {tensor.dtype}{list(tensor.shape)}"
            for name, tensor in tensors.items()
            for wrong in wrong_parts(self.values[name], tensor)
        ]
        claims = [claim for name, tensor in tensors.items() for claim in self.claims(name, tensor)]
        atoms = AtomValues(self.atoms, run)
        for _, size, true in claims:
            if size in self.atoms and self.atoms[size]["kind"] in ("data", "unknown"):
                atoms.setdefault(size, true)
        for place, size, true in claims:
            if (inferred := atoms.evaluate(size)) not in (None, true):
                found.append(f"{place} is {true}, not {size} = {inferred}")
        return found


class AtomValues(dict[str, int]):
    def __init__(self, atoms: Mapping[str, Any], run: Mapping[str, Any]) -> None:
        self.atoms, self.run = atoms, run

    def __missing__(self, name: str) -> int:
        atom = self.atoms[name]
        if atom["kind"] == "axis":
            self[name] = self.run[atom["input"]].shape[atom["axis"]]
        else:
            self[name] = OPERATIONS[atom["kind"]](*(eval(s, {}, self) for s in atom["operands"]))
        return self[name]

    def evaluate(self, size: str) -> int | None:
        """None if it depends on an atom that was never seen alone."""
        try:
            return int(eval(size, {}, self))
        except NameError:
            return None


def wrong_parts(facts: Mapping[str, Any], tensor: Any) -> Iterator[str]:
    if facts["type"] not in (0, helper.np_dtype_to_tensor_dtype(tensor.dtype)):
        yield "the type"
    if len(facts.get("dims", tensor.shape)) != tensor.ndim:
        yield "the rank"
    if len(facts.get("integers", facts.get("numbers", range(tensor.size)))) != tensor.size:
        yield "the number of elements"
    elif "numbers" in facts:
        # Pow may differ in its last bit, and half precision is computed with more.
        tolerance = {2: 1e-2, 4: 2.5e-7, 8: 1e-15}[tensor.itemsize]
        numbers = [float.fromhex(number) for number in facts["numbers"]]
        if not np.allclose(numbers, tensor.astype(float).ravel(), tolerance, 0, equal_nan=True):
            yield f"the elements, which are {tensor.ravel()},"


def infer(paths: Iterable[Path], assumption: str) -> list[Facts]:
    printed = subprocess.check_output([BUILD / "tests/inferred_facts", assumption, *paths])
    return [Facts(line) for line in printed.decode().splitlines()]


def expose_tensors(model: onnx.ModelProto) -> None:
    """Makes every value of the main graph an output, and drops the shapes that it declares."""
    del model.graph.output[:], model.graph.value_info[:]
    for node in model.graph.node:
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)


def open_session(model: onnx.ModelProto | Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # The planner trusts that axes with one name have one size.
    options.enable_mem_reuse = options.enable_mem_pattern = False
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options)


def run_tensors(session: Any, feeds: Mapping[str, Any]) -> dict[str, Any]:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True)) | dict(feeds)
