import os

import onnx
import pytest

from harness import ON_WINDOWS, PINNED, library, profile
from models import small_models


def refuse_skip(report, node):
    """In CI a test that does not run would go unnoticed, so it needs a marker that excuses it."""
    is_excused = any(node.get_closest_marker(name) for name in ("gpu", "corpus", "processor"))
    if report.skipped and os.environ.get("ORTSCOPE_NO_SKIPS") and not is_excused:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome, report.longrepr = "failed", f"CI allows no skipped test. {reason}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return refuse_skip((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return refuse_skip((yield), collector)


@pytest.fixture(scope="session", autouse=True)
def keep_the_sanitizer_to_this_process():
    """`make sanitize` preloads it into Python. Our programs link it, and do check for leaks."""
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]
    # The steady clock is loaded before it. Recording deep stacks of ORT's many allocations would
    # take a tenth of the time, and find nothing more.
    os.environ["ASAN_OPTIONS"] = "verify_asan_link_order=0:malloc_context_size=2"


@pytest.fixture(scope="session", autouse=True)
def start_wine():
    if ON_WINDOWS:
        library(PINNED)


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
