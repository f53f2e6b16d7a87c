"""Nothing that is inferred contradicts the node tests of the `onnx` package."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from inferring import ASSUMPTIONS, infer, open_session, run_tensors


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases()


def tensors_of(ports, data):
    return {
        port.name: numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x
        for port, x in zip(ports, data, strict=False)
    }


def variant(case, free, constant):
    """The case's model, without the declarations that give its answers away."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    graph = model.graph
    for port, data in list(zip(graph.input, case.data_sets[0][0], strict=False)):
        tensor = tensors_of([port], [data])[port.name]
        if not isinstance(tensor, np.ndarray | np.generic):
            continue
        if tensor.size <= 64 and constant(tensor):
            graph.initializer.append(numpy_helper.from_array(np.asarray(tensor), port.name))
            graph.input.remove(port)
        elif free:
            for axis, dim in enumerate(port.type.tensor_type.shape.dim):
                dim.dim_param = f"{port.name}_{axis}"
    for output in graph.output:
        output.ClearField("type")
    del graph.value_info[:]
    return model


def agrees_with_runtime(case, facts, feeds):
    """ONNX Runtime is the truth where it and the specification differ."""
    try:
        run = run_tensors(open_session(case.model), feeds)
    except Exception:
        return False
    return not facts.contradictions(run)


# Whether sizes are free, which inputs become constants, and the share of outputs that get a shape.
VARIANTS = {
    "as given": (False, lambda tensor: False, 0.75),
    "free sizes": (True, lambda tensor: False, 0.7),
    "constant inputs": (False, lambda tensor: True, 0.85),
    "free sizes and constant integers": (True, lambda tensor: tensor.dtype == np.int64, 0.8),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_node_cases(name, cases, tmp_path):
    free, constant, least_share = VARIANTS[name]
    paths = [tmp_path / f"{i}.onnx" for i in range(len(cases))]
    for case, path in zip(cases, paths, strict=True):
        onnx.save(variant(case, free, constant), path)
    wrong, shaped = {}, []
    for assumption in ASSUMPTIONS:
        for case, facts in zip(cases, infer(paths, assumption), strict=True):
            inputs, outputs = case.data_sets[0]
            feeds = tensors_of(case.model.graph.input, inputs)
            results = tensors_of(case.model.graph.output, outputs)
            found = facts.contradictions(feeds | results)
            if found and not agrees_with_runtime(case, facts, feeds):
                wrong[case.name] = found[0]
            if assumption == "declared":
                shaped += [facts.has_symbolic_shape(output) for output in results]
    assert not wrong
    assert np.mean(shaped) > least_share
