"""`with ortscope.window(session) as w:` profiles the runs that are made inside the block."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from ctypes import c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ortscope import _commands, _paths
from ortscope._hook import BY_RUN, CALLS, Hook, Watch

_lock = threading.Lock()
_generators: weakref.WeakKeyDictionary[Any, Watch] = weakref.WeakKeyDictionary()


@functools.cache
def _shared_hook() -> Hook:
    library = ctypes.CDLL(str(_paths.library()))
    library.ortscope_hook_start_window.argtypes = (c_void_p, c_size_t, c_void_p, c_void_p)
    library.ortscope_hook_end_window.argtypes = (c_void_p, c_char_p, c_void_p)
    return Hook(library)


def _check(call: Callable[..., int], *arguments: object) -> None:
    message = ctypes.create_string_buffer(2048)
    if call(*arguments, message):
        raise RuntimeError(message.value.decode(errors="replace"))


def _wrap_generator_call(original: Callable[..., Any]) -> Callable[..., Any]:
    def call(generator: Any, *arguments: Any, **keywords: Any) -> Any:
        hook, watch = _shared_hook(), _generators.get(generator)
        run = hook.Struct()
        try:
            hook.c.before_run(run, watch and watch.handle, None, None, False)
            if run[0]:
                prefix = os.fsdecode(ctypes.string_at(run[0]))
                generator.set_runtime_option("enable_profiling", prefix)
            return original(generator, *arguments, **keywords)
        finally:
            if run[0]:
                generator.set_runtime_option("enable_profiling", "0")
            hook.c.after_run(run)

    call.__doc__ = original.__doc__
    return call


@functools.cache
def _hook_generators(kind: Any) -> str:
    """Gives the release of the runtime that genai uses."""
    version: str = importlib.import_module("onnxruntime").__version__
    if tuple(map(int, version.split(".")[:2])) < (1, 25):
        raise RuntimeError(
            f"a window on a generator needs ONNX Runtime 1.25, and this is {version}; "
            "upgrade it, or run the program under `ortscope record`"
        )
    for name in ("append_tokens", "set_inputs", "generate_next_token", "get_logits"):
        if hasattr(kind, name):
            setattr(kind, name, _wrap_generator_call(getattr(kind, name)))
    return version


def _watch(target: Any) -> Watch:
    hook = _shared_hook()
    ort, genai = sys.modules.get("onnxruntime"), sys.modules.get("onnxruntime_genai")
    if ort and isinstance(target, ort.InferenceSession):
        hook.install(ort)
        return vars(target).get(hook.key) or hook.watch(target, hook.snapshot(target))
    if not (genai and isinstance(target, genai.Generator)):
        raise TypeError(
            "a window takes onnxruntime.InferenceSession and onnxruntime_genai.Generator objects, "
            f"not {type(target).__name__}"
        )
    if target not in _generators:
        version = _hook_generators(genai.Generator).encode()
        watch = _generators[target] = Watch(hook)
        flags = BY_RUN | CALLS
        watch.handle = hook.c.watch(None, None, id(watch), flags, version, None, b"generator", None)
    return _generators[target]


class Window:
    """The runs that some sessions start between `start` and `end`, on any thread."""

    def __init__(self, targets: dict[Any, str | None]) -> None:
        self._targets = targets
        self._handle = c_void_p()
        self._trace: Path | None = None

    def start(self) -> Window:
        hook = _shared_hook()
        with _lock:
            if self._handle:
                raise RuntimeError("this window is open already")
            watches = [_watch(target) for target in self._targets]
            for watch, label in zip(watches, self._targets.values()):
                hook.c.label(watch.handle, label and label.encode())
            handles = (c_void_p * len(watches))(*(watch.handle for watch in watches))
            start = hook.library.ortscope_hook_start_window
            _check(start, handles, len(watches), ctypes.byref(self._handle))
            self._trace = None
        return self

    def end(self) -> None:
        with _lock:
            handle, self._handle = self._handle, c_void_p()
        if not handle:
            raise RuntimeError("this window is not open")
        folder = tempfile.mkdtemp(prefix="ortscope-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, "window")
        _check(_shared_hook().library.ortscope_hook_end_window, handle, os.fsencode(path))
        self._trace = path
        _shared_hook().raise_interrupt()

    def __enter__(self) -> Window:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.end()

    def _ended(self) -> Path:
        if self._trace is None:
            raise RuntimeError("the window has not ended; ask after the `with` block")
        return self._trace

    def report(self, **flags: Any) -> Any:
        """What `ortscope.report` gives for the window's trace."""
        return _commands.report(self._ended(), **flags)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Keeps the trace, which `ortscope report` and Perfetto read."""
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".ortscope-{os.getpid()}-{id(self)}")
        try:
            shutil.copyfile(self._ended(), draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def window(*targets: Any, **labelled: Any) -> Window:
    """A window over sessions or generators. A keyword gives one its label in the report."""
    everything: Iterable[tuple[Any, str | None]] = [
        *((target, None) for target in targets),
        *((target, label) for label, target in labelled.items()),
    ]
    if not everything:
        raise TypeError("a window needs a session or a generator")
    return Window(dict(everything))
