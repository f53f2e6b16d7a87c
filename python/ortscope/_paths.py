"""Where the program and the library are: in the package, or in the folder ORTSCOPE_BUILD names."""

from __future__ import annotations

import os
from pathlib import Path

IS_WINDOWS = os.name == "nt"


def library_name(stem: str) -> str:
    return f"{stem}.dll" if IS_WINDOWS else f"lib{stem}.so"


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
    name = "ortscope.exe" if IS_WINDOWS else "ortscope"
    return _find(f"bin/{name}", name)


def library() -> Path:
    name = library_name("ortscope")
    return _find(f"bin/{name}", name) if IS_WINDOWS else _find(f"lib/{name}", f"lib/{name}")


def ops_library(provider: str = "cpu") -> str:
    """For `SessionOptions.register_custom_ops_library`, to run an optimized model at full speed.

    `provider` is "cpu" or "cuda", or ONNX Runtime's name for either.
    """
    names = {"cpu": library_name("ortscope_ops"), "cuda": library_name("ortscope_cuda_ops")}
    stem = provider.lower().removesuffix("executionprovider")
    if stem not in names:
        raise ValueError(f'ortscope has kernels for "cpu" and "cuda", and none for "{provider}"')
    if stem == "cuda" and IS_WINDOWS:
        raise FileNotFoundError(
            "ortscope has no kernels for CUDA on Windows; run the model without the library"
        )
    path = _find("lib/ortscope/" + names["cpu"], "lib/ortscope/" + names["cpu"])
    path = path.with_name(names[stem])
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing, since ortscope was built without nvcc; install it again with nvcc "
            "on the PATH, or run the model without the library"
        )
    return str(path)
