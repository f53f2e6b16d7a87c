"""Tells the capture library (src/capture/door.h) of Python's sessions and their runs.

onnxruntime's module has a runtime linked into it, so its calls are wrapped here. `record` loads
this file by itself into any program: it imports nothing of ortscope, and needs Python 3.7.
"""

from __future__ import annotations

import atexit
import contextlib
import copy
import ctypes
import functools
import os
import threading
import types
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

BY_RUN, CALLS, NO_TWIN, PROFILED = 1, 2, 4, 8

# Where each way to run has its `run_options`, counted after `self`.
RUN_METHODS = {
    "run": 2,
    "run_with_ort_values": 2,
    "run_with_iobinding": 1,
    "run_with_ortvaluevector": 0,
    "run_async": 4,
}
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "size": (c_size_t,),
    "expect": (None, c_void_p, c_int),
    "watch": (c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_char_p, c_char_p, c_char_p),
    "label": (None, c_void_p, c_char_p),
    "forget": (None, c_void_p),
    "ending": (None, c_void_p),
    "ended": (None, c_void_p, c_char_p),
    "enter": (None, c_void_p, c_void_p, c_void_p, c_char_p, c_bool),
    "leave": (None, c_void_p),
    "close": (None,),
    "borrow": (c_char_p, c_char_p),
    "verbosity": (c_int, c_void_p),
    "profile_run": (None, c_void_p, c_char_p),
}


def _address(options: object) -> int | None:
    """pybind11 keeps the C++ object's address just after the Python object's head."""
    return c_void_p.from_address(id(options) + object.__basicsize__).value


def _anchored(path: str) -> str:
    """A link keeps its name, and its place beside the external data."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


@contextlib.contextmanager
def _profiling(options: Any, prefix: bytes, *, of_twin: bool) -> Iterator[None]:
    wanted = {"enable_profiling": True, "profile_file_prefix": os.fsdecode(prefix)}
    if of_twin:
        wanted["optimized_model_filepath"] = ""
    before = {name: getattr(options, name) for name in wanted}
    try:
        for name, value in wanted.items():
            setattr(options, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(options, name, value)


class Watch:
    """A session's place in the library. It lives in the session's attributes, and dies with it."""

    def __init__(self, door: Door, session: Any = None, arguments: tuple[Any, ...] = ()) -> None:
        self.door = door
        self.handle: int | None = None
        self.arguments = arguments
        # A shallow copy keeps the native session alive for as long as this, and makes no cycle.
        self.likeness = door.plain_copy(session) if session is not None else None

    def __del__(self) -> None:
        self.door.c.forget(self.handle)

    def __reduce__(self) -> tuple[Any, ...]:
        """A subclass that can be pickled or deep-copied still can be: this becomes None."""
        return type(None), ()

    def make_twin(self, prefix: bytes) -> Any:
        twin = self.door.plain_copy(self.likeness)
        arguments = self.arguments or (
            twin._providers,
            [twin._provider_options.get(name, {}) for name in twin._providers],
        )
        # The session's own copy of its options lacks custom operators.
        for options in (twin._sess.session_options, twin._sess_options_initial):
            with contextlib.suppress(Exception), _profiling(options, prefix, of_twin=True):
                twin._sess_options = options
                self.door.create(twin, *arguments)
                return twin
        return None


class Door:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.c = types.SimpleNamespace()
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(library, f"ortscope_door_{name}")
            function.restype, function.argtypes = result, arguments
            setattr(self.c, name, function)
        # Both of the library's structs start with a prefix, and a ticket goes on with its twin.
        self.Room = c_void_p * (self.c.size() // ctypes.sizeof(c_void_p) + 1)
        self.key = f"_ortscope_{id(self)}"
        self.lock = threading.RLock()
        self.ort: Any = None
        self.twins: dict[int, Any] = {}
        self.interrupts: dict[int, BaseException] = {}
        self.callbacks = (
            CFUNCTYPE(c_void_p, py_object, c_char_p)(self._shield(self._make_twin)),
            CFUNCTYPE(c_int64, py_object, c_void_p)(self._shield(self._origin_ns)),
            CFUNCTYPE(None, py_object, c_void_p, c_void_p, c_size_t)(
                self._shield(self._end_profiling)
            ),
            CFUNCTYPE(None, c_void_p)(self.twins.pop),
        )
        self.driver = (c_void_p * 4)(*(ctypes.cast(each, c_void_p) for each in self.callbacks))
        atexit.register(self.c.close)

    def _shield(self, callback: Callable[..., Any]) -> Callable[..., Any]:
        """Ctrl-C cannot pass through C, so it is kept for `raise_interrupt`."""

        def call(*arguments: Any) -> Any:
            try:
                return callback(*arguments)
            except (KeyboardInterrupt, SystemExit) as error:
                self.interrupts[threading.get_ident()] = error
                return 0

        return call

    def raise_interrupt(self) -> None:
        if self.interrupts and threading.get_ident() in self.interrupts:
            raise self.interrupts.pop(threading.get_ident())

    def _make_twin(self, watch: Watch, prefix: bytes) -> int | None:
        twin = watch.make_twin(prefix)
        if twin is None:
            return None
        self.twins[id(twin)] = twin
        return id(twin)

    def _native(self, watch: Watch, twin: int | None) -> Any:
        session: Any = self.twins[twin] if twin else watch.likeness
        return session._sess

    def _origin_ns(self, watch: Watch, twin: int | None) -> int:
        return int(self._native(watch, twin).get_profiling_start_time_ns)

    def _end_profiling(self, watch: Watch, twin: int | None, out: int, size: int) -> None:
        path = os.fsencode(self._native(watch, twin).end_profiling())[: size - 1] + b"\0"
        ctypes.memmove(out, path, len(path))

    def plain_copy(self, session: Any) -> Any:
        """Without a subclass's attributes, which may lead back to the session."""
        plain = object.__new__(self.ort.InferenceSession)
        for name, value in vars(session).items():
            if name.startswith("_") and name != self.key and not callable(value):
                setattr(plain, name, copy.copy(value) if isinstance(value, (set, dict)) else value)
        return plain

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def runtime_flags(self) -> int:
        """BY_RUN if the wheel's C library is seen to work on the binding's own run options."""
        if tuple(map(int, self.ort.__version__.split(".")[:2])) < (1, 25):
            return 0
        probe = self.ort.RunOptions()
        probe.log_verbosity_level = 12345
        for path in Path(self.ort.__file__).parent.glob("capi/libonnxruntime.so*"):
            if self.c.borrow(os.fsencode(path)) == self.ort.__version__.encode():
                return BY_RUN if self.c.verbosity(_address(probe)) == 12345 else 0
        return 0

    def watch(self, session: Any, birth: Any = None, arguments: tuple[Any, ...] = ()) -> Watch:
        watch = Watch(self, session, arguments)
        path = session._model_path and os.fsencode(_anchored(session._model_path))
        label = None if path else b"a model of %d bytes" % len(session._model_bytes)
        if path:
            watch.likeness._model_path = os.fsdecode(path)  # type: ignore[union-attr]
        version = self.ort.__version__.encode()
        flags = self.runtime_flags()
        watch.handle = self.c.watch(birth, self.driver, id(watch), flags, version, path, label)
        setattr(session, self.key, watch)
        return watch

    def hook(self, ort: Any) -> None:
        with self.lock:
            if self.ort:
                return
            self.ort = ort
            # By the id of run options. A window inside `record` is a second door, which shares it.
            self.prefixes: dict[int | None, bytes] = vars(ort).setdefault("_ortscope_prefixes", {})
            kind = ort.InferenceSession
            self.create = kind._create_inference_session
            kind._create_inference_session = self._wrap_creation()
            kind.end_profiling = self._wrap_ending(kind.end_profiling)
            for name, position in RUN_METHODS.items():
                if hasattr(kind, name):
                    setattr(kind, name, self._wrap_run(getattr(kind, name), position))

    def _wrap_creation(self) -> Callable[..., None]:
        @functools.wraps(self.create)
        def create(session: Any, *arguments: Any, **keywords: Any) -> None:
            vars(session).pop(self.key, None)
            options = session._sess_options
            own = PROFILED if options and options.enable_profiling else 0
            birth = self.Room()
            self.c.expect(birth, self.runtime_flags() | own)
            try:
                with contextlib.ExitStack() as stack:
                    if birth[0]:
                        options = session._sess_options = options or self.ort.SessionOptions()
                        prefix = ctypes.string_at(birth[0])
                        their_prefix = options.profile_file_prefix
                        stack.enter_context(_profiling(options, prefix, of_twin=False))
                    self.create(session, *arguments, **keywords)
                    if birth[0]:
                        # The program may read these, and make another session with them.
                        kept = session._sess_options
                        kept.enable_profiling, kept.profile_file_prefix = False, their_prefix
            except BaseException:
                self.c.watch(birth, None, None, 0, None, None, None)
                raise
            self.watch(session, birth, arguments)

        return create

    def _wrap_ending(self, original: Callable[[Any], str]) -> Callable[[Any], str]:
        @functools.wraps(original)
        def end_profiling(session: Any) -> str:
            handle = getattr(vars(session).get(self.key), "handle", None)
            self.c.ending(handle)
            path = original(session)
            self.c.ended(handle, os.fsencode(path))
            return path

        return end_profiling

    def _wrap_run(self, original: Callable[..., Any], position: int) -> Callable[..., Any]:
        door, asynchronous = self, original.__name__ == "run_async"

        @functools.wraps(original)
        def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
            watch = vars(self).get(door.key)
            if watch is None:
                return original(self, *arguments, **keywords)
            call = _Run(door, list(arguments), keywords)
            try:
                target = call.begin(watch, position, asynchronous) or self
                result = original(target, *call.arguments, **keywords)
                # Inside the `try`, since Ctrl-C may come while it ends.
                if not asynchronous:
                    call.end()
            except BaseException:
                call.end()
                raise
            return result

        return run


class _Run:
    def __init__(self, door: Door, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self.door, self.arguments, self.keywords = door, arguments, keywords
        self.ticket = door.Room()
        self.profiled: Any = None

    def _get(self, position: int, name: str) -> Any:
        given = self.arguments
        return given[position] if position < len(given) else self.keywords.get(name)

    def _set(self, position: int, name: str, value: Any) -> None:
        if position < len(self.arguments):
            self.arguments[position] = value
        else:
            self.keywords[name] = value

    def begin(self, watch: Watch, position: int, asynchronous: bool) -> Any:
        """Gives the twin to run, if there is one."""
        door, options = self.door, self._get(position, "run_options")
        key = None if options is None else id(options)
        door.c.enter(self.ticket, watch.handle, key, door.prefixes.get(key), asynchronous)
        door.raise_interrupt()
        prefix, twin = self.ticket[:2]
        if prefix and options is None:
            options = door.ort.RunOptions()
            self._set(position, "run_options", options)
        if prefix and isinstance(options, door.ort.RunOptions):
            self.profiled = options
            door.prefixes[id(options)] = ctypes.string_at(prefix)
            door.c.profile_run(_address(options), ctypes.string_at(prefix))
        if asynchronous:
            theirs = self._get(2, "callback")

            def callback(*results: Any) -> None:
                self.end()
                theirs(*results)

            self._set(2, "callback", callback)
        return door.twins[twin] if twin else None

    def end(self) -> None:
        if self.profiled is not None:
            self.door.c.profile_run(_address(self.profiled), None)
            self.door.prefixes.pop(id(self.profiled), None)
            self.profiled = None
        self.door.c.leave(self.ticket)
        self.door.raise_interrupt()
