import onnx
import pytest

from harness import profile
from models import small_models


@pytest.fixture
def save(tmp_path):
    def write(model, name="model.onnx", **options):
        onnx.save(model, tmp_path / name, **options)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def mlp(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlp") / "mlp.onnx"
    onnx.save(small_models.mlp(), path)
    return path


@pytest.fixture(scope="session")
def nested_trace(tmp_path_factory):
    """A real profile of a Loop that holds an If."""
    folder = tmp_path_factory.mktemp("nested")
    onnx.save(small_models.nested(), folder / "nested.onnx")
    profile(folder / "nested.onnx", "--save-trace", folder / "trace.json", "--threads", 2)
    return folder / "trace.json"
