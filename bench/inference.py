"""How many tensors of trained models get a symbolic shape, and whether any fact is wrong."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bench.common import Result
from tests.inferring import ASSUMPTIONS, Facts, expose_tensors, infer, open_session, run_tensors

# For each of the two runs, the size of an axis whose name has this word. The first word counts.
SIZES = {
    "batch": (2, 1),
    "channels": (3, 3),
    "height": (28, 70),
    "width": (42, 56),
    "past": (3, 8),
    "encoder": (7, 11),
    "": (5, 13),
}


def size_of(dim: onnx.TensorShapeProto.Dimension, run: int) -> int:
    terms = dim.dim_param.split("+")
    sizes = (next(SIZES[word][run] for word in SIZES if word in term) for term in terms)
    return dim.dim_value or sum(sizes)


def make_feeds(model: onnx.ModelProto, run: int) -> dict[str, Any]:
    """Ones are valid tokens, masks, lengths and scales. A switch is off in the first run."""
    feeds = {}
    for port in model.graph.input:
        tensor = port.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [size_of(dim, run) for dim in tensor.shape.dim]
        feeds[port.name] = np.full(shape, run if dtype == np.bool_ else 1, dtype)
    return feeds


def run_exposed(path: Path, run: int) -> dict[str, Any]:
    """The tensors of the main graph. A merged decoder is one If, whose branch is run instead."""
    model = onnx.load(path)
    feeds, graph = make_feeds(model, run), model.graph
    aliases = {}
    if [node.op_type for node in graph.node] == ["If"]:
        switch = graph.node.pop()
        names = [attribute.name for attribute in switch.attribute]
        position = names.index("then_branch" if feeds[switch.input[0]] else "else_branch")
        branch = switch.attribute[position].g
        graph.node.extend(branch.node)
        graph.initializer.extend(branch.initializer)
        aliases = {f"{name}@{position + 1}": name for node in branch.node for name in node.output}
        aliases |= dict(zip(switch.output, (port.name for port in branch.output), strict=True))
    expose_tensors(model)
    tensors = run_tensors(open_session(model), feeds)
    return tensors | {alias: tensors[name] for alias, name in aliases.items() if name in tensors}


def computed_tensors(facts: Facts) -> list[str]:
    """The outputs of nodes in all graphs, other than constants."""
    return [
        n for n, value in facts.values.items() if "traits" in value and "is_constant" not in value
    ]


def zoo_shapes() -> Iterator[Result]:
    paths = sorted(Path(os.environ.get("ORTSCOPE_ZOO", os.devnull)).glob("*/*.onnx"))
    if not paths:
        print("skipped inference: set ORTSCOPE_ZOO to a folder that has a folder for each model")
        return
    totals = np.zeros(3)
    for path in paths:
        inferred = {assumption: infer([path], assumption)[0] for assumption in ASSUMPTIONS}
        wrong: list[str] = []
        for run in range(2):
            tensors = run_exposed(path, run)
            wrong += [line for facts in inferred.values() for line in facts.contradictions(tensors)]
            del tensors
        declared = inferred["declared"]
        names = computed_tensors(declared)
        full = sum(declared.has_symbolic_shape(name) for name in names)
        with_data = sum(declared.has_symbolic_shape(name, unless=["unknown"]) for name in names)
        unassumed = sum(inferred["nothing"].has_symbolic_shape(name) for name in names)
        totals += len(names), full, with_data
        figure = (
            f"{len(wrong)} contradictions{wrong[:1] or ''}; of {len(names)} tensors, "
            f"{full / len(names):.1%} have a symbolic shape, "
            f"{with_data / len(names):.1%} with lengths from data, "
            f"{unassumed / len(names):.1%} with nothing assumed"
        )
        yield Result(f"{path.parent.name}/{path.stem}", figure, "no contradiction", not wrong)
    share, share_with_data = totals[1:] / totals[0]
    figure = f"{share:.1%} of {totals[0]:.0f}, and {share_with_data:.1%} with lengths from data"
    yield Result("symbolic shapes", figure, "95% with those", share_with_data >= 0.95)
