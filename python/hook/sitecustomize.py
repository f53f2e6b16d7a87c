"""Put first on PYTHONPATH by `ortscope record`: hooks onnxruntime when a program imports it."""

from __future__ import annotations

import importlib.machinery
import os
import sys
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load_library() -> Any:
    """Gives None if this Python cannot load it, as one for another processor cannot."""
    name = "ortscope_capture.dll" if os.name == "nt" else "libortscope_capture.so"
    try:
        import ctypes

        return ctypes.CDLL(os.path.join(os.path.dirname(_HERE), name))
    except (ImportError, OSError):
        return None


def _install_hook(ort: ModuleType) -> None:
    library = _load_library()
    if library is None:
        return
    hook = importlib.import_module("_ortscope_hook").Hook(library)
    hook.install(ort)
    library.ortscope_hook_python_is_installed()
    leave = os._exit

    # The children of multiprocessing end this way, which skips atexit.
    def close_and_leave(status: int) -> Any:
        hook.c.close()
        leave(status)

    os._exit = close_and_leave


class _Finder:
    # Other import hooks ask the rest of sys.meta_path too, this one included.
    asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "onnxruntime" or self.asking:
            return None
        specs = (
            finder.find_spec(name, path, target)
            for finder in sys.meta_path
            if hasattr(finder, "find_spec")
        )
        self.asking = True
        try:
            spec: Any = next(filter(None, specs), None)
        finally:
            self.asking = False
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if hasattr(module, "InferenceSession"):
                    _install_hook(module)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _run_shadowed_sitecustomize() -> None:
    """The environment may have a sitecustomize of its own."""
    others = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


# Loading the library tells `record` that it can see this process. Elsewhere it is preloaded.
if os.name == "nt":
    _load_library()
sys.meta_path.insert(0, _Finder())
_run_shadowed_sitecustomize()
