"""Where the program and the library are: in the package, or in the folder ORTSCOPE_BUILD names."""

from __future__ import annotations

import os
from pathlib import Path


def _find(packaged: str, built: str) -> Path:
    build = os.environ.get("ORTSCOPE_BUILD")
    path = (Path(build, built) if build else Path(__file__).parent / packaged).resolve()
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing; install ortscope with pip, or run make and set ORTSCOPE_BUILD "
            "to the build folder"
        )
    return path


def program() -> Path:
    return _find("bin/ortscope", "ortscope")


def library() -> Path:
    return _find("lib/libortscope.so", "lib/libortscope.so")


def ops_library(provider: str = "cpu") -> str:
    """For `SessionOptions.register_custom_ops_library`, to run an optimized model at full speed.

    `provider` is "cpu" or "cuda", or ONNX Runtime's name for either.
    """
    names = {"cpu": "libortscope_ops.so", "cuda": "libortscope_cuda_ops.so"}
    stem = provider.lower().removesuffix("executionprovider")
    if stem not in names:
        raise ValueError(f'ortscope has kernels for "cpu" and "cuda", and none for "{provider}"')
    path = _find("lib/ortscope/" + names["cpu"], "lib/ortscope/" + names["cpu"])
    path = path.with_name(names[stem])
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing, since ortscope was built without nvcc; install it again with nvcc "
            "on the PATH, or run the model without the library"
        )
    return str(path)
