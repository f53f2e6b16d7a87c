"""Tells the capture library (src/capture/hook.h) of Python's sessions and their runs.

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
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

BY_RUN, CALLS, NO_PROFILING_SESSION, PROFILED = 1, 2, 4, 8

# Where each way to run has its `run_options`, counted after `self`.
RUN_METHODS = {
    "run": 2,
    "run_with_ort_values": 2,
    "run_with_iobinding": 1,
    "run_with_ortvaluevector": 0,
    "run_async": 4,
}
# Those that take a dict of inputs as their second argument, and its name there.
FEED_KEYWORDS = {
    "run": "input_feed",
    "run_async": "input_feed",
    "run_with_ort_values": "input_dict_ort_values",
}
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "size": (c_size_t,),
    "snapshot": (c_void_p, c_char_p, c_char_p, c_size_t),
    "before_creation": (None, c_void_p, c_int),
    "watch": (
        c_void_p,
        c_void_p,
        c_void_p,
        c_void_p,
        c_int,
        c_char_p,
        c_char_p,
        c_char_p,
        c_void_p,
    ),
    "label": (None, c_void_p, c_char_p),
    "forget": (None, c_void_p),
    "before_end_profiling": (None, c_void_p),
    "after_end_profiling": (None, c_void_p, c_char_p),
    "before_run": (None, c_void_p, c_void_p, c_void_p, c_char_p, c_bool),
    "wants_request": (c_bool, c_void_p),
    "save_request": (None, c_void_p, c_void_p, c_size_t),
    "run_failed": (None, c_void_p),
    "after_run": (None, c_void_p),
    "close": (None,),
    "load_c_library": (c_char_p, c_char_p),
    "verbosity": (c_int, c_void_p),
    "profile_run": (None, c_void_p, c_char_p),
}


class _NpzArray(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("dims", ctypes.POINTER(c_int64)),
        ("rank", c_size_t),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


def _as_arrays(session: Any, feed: dict[str, Any]) -> dict[str, Any]:
    """Fails if an input is not a plain tensor. One that is None is an optional one, left out."""
    numpy = sys.modules["numpy"]
    types = {port.name: port.type for port in session.get_inputs()}
    arrays = {}
    for name, value in feed.items():
        if value is None:
            continue
        if "seq(" in types.get(name, "") or "map(" in types.get(name, ""):
            raise TypeError(name)
        is_ort_value = type(value).__name__ == "OrtValue"
        array = numpy.asarray(value.numpy() if is_ort_value else value, order="C")
        if array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat):
            array = array.astype(str)
        if array.dtype.kind not in "fiubUS":
            raise TypeError(name)
        arrays[name] = array
    return arrays


def _address(options: object) -> int | None:
    """pybind11 keeps the C++ object's address just after the Python object's head."""
    return c_void_p.from_address(id(options) + object.__basicsize__).value


def _absolute_path(path: str) -> str:
    """Resolves only the folder, so a link keeps its name and its place beside the external data."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


@contextlib.contextmanager
def _changed(options: Any, **wanted: Any) -> Iterator[None]:
    before = {name: getattr(options, name) for name in wanted}
    try:
        for name, value in wanted.items():
            setattr(options, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(options, name, value)


def _settings(options: Any) -> dict[str, Any]:
    """What can be read from session options. What their methods have added cannot be."""
    members = vars(type(options)).items()
    return {
        name: getattr(options, name)
        for name, member in members
        if isinstance(member, property) and member.fset
    }


class Watch:
    """A session's place in the library. It lives in the session's attributes, and dies with it."""

    def __init__(self, hook: Hook, session: Any = None, arguments: tuple[Any, ...] = ()) -> None:
        self.hook = hook
        self.handle: int | None = None
        # The program may change its lists of providers and options afterwards.
        self.arguments = arguments
        with contextlib.suppress(Exception):
            self.arguments = copy.deepcopy(arguments)
        # A shallow copy keeps the native session alive for as long as this, and makes no cycle.
        self.session_copy = hook.plain_copy(session) if session is not None else None
        self.additions = hook.additions_to(getattr(session, "_sess_options_initial", None))

    def __del__(self) -> None:
        self.hook.c.forget(self.handle)

    def __reduce__(self) -> tuple[Any, ...]:
        """A subclass that can be pickled or deep-copied still can be: this becomes None."""
        return type(None), ()

    def create_profiling_session(self, prefix: bytes, has_custom_operators: bool) -> Any:
        profiling_session = self.hook.plain_copy(self.session_copy)
        arguments = self.arguments or (
            profiling_session._providers,
            [
                profiling_session._provider_options.get(name, {})
                for name in profiling_session._providers
            ],
        )
        # The session's own copy of its options is exact, except that it lacks the libraries of
        # custom operators. Without them a model may still load, and run function bodies instead.
        # The program's options have them, but serve only if nothing has been added to them since.
        exact, theirs = (
            profiling_session._sess.session_options,
            profiling_session._sess_options_initial,
        )
        choices = [] if has_custom_operators and theirs is not None else [exact]
        if theirs is not None and self.hook.additions_to(theirs) == self.additions:
            choices.append(theirs)
        settings = {
            **_settings(exact),
            "enable_profiling": True,
            "profile_file_prefix": os.fsdecode(prefix),
            "optimized_model_filepath": "",
        }
        for options in choices:
            with contextlib.suppress(Exception), _changed(options, **settings):
                profiling_session._sess_options = options
                self.hook.create(profiling_session, *arguments)
                return profiling_session
        return None


class Hook:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.c = types.SimpleNamespace()
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(library, f"ortscope_hook_{name}")
            function.restype, function.argtypes = result, arguments
            setattr(self.c, name, function)
        # The library's structs start with a prefix. In a run's, the profiling session follows.
        self.Struct = c_void_p * (self.c.size() // ctypes.sizeof(c_void_p) + 1)
        self.key = f"_ortscope_{id(self)}"
        self.lock = threading.RLock()
        self.ort: Any = None
        self.profiling_sessions: dict[int, Any] = {}
        # For each SessionOptions, the names of its add_ and register_ methods that were called.
        self.additions: weakref.WeakKeyDictionary[Any, tuple[str, ...]] = (
            weakref.WeakKeyDictionary()
        )
        self.interrupts: dict[int, BaseException] = {}
        self.callbacks = (
            CFUNCTYPE(c_void_p, py_object, c_char_p, c_bool)(
                self._defer_interrupt(self._create_profiling_session)
            ),
            CFUNCTYPE(c_int64, py_object, c_void_p)(self._defer_interrupt(self._origin_ns)),
            CFUNCTYPE(None, py_object, c_void_p, c_void_p, c_size_t)(
                self._defer_interrupt(self._end_profiling)
            ),
            CFUNCTYPE(None, c_void_p)(self.profiling_sessions.pop),
        )
        self.callback_table = (c_void_p * 4)(
            *(ctypes.cast(each, c_void_p) for each in self.callbacks)
        )
        atexit.register(self.c.close)

    def _defer_interrupt(self, callback: Callable[..., Any]) -> Callable[..., Any]:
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

    def _create_profiling_session(
        self, watch: Watch, prefix: bytes, has_custom_operators: bool
    ) -> int | None:
        profiling_session = watch.create_profiling_session(prefix, has_custom_operators)
        if profiling_session is None:
            return None
        self.profiling_sessions[id(profiling_session)] = profiling_session
        return id(profiling_session)

    def _native(self, watch: Watch, profiling_session: int | None) -> Any:
        session: Any = (
            self.profiling_sessions[profiling_session] if profiling_session else watch.session_copy
        )
        return session._sess

    def _origin_ns(self, watch: Watch, profiling_session: int | None) -> int:
        return int(self._native(watch, profiling_session).get_profiling_start_time_ns)

    def _end_profiling(
        self, watch: Watch, profiling_session: int | None, out: int, size: int
    ) -> None:
        path = (
            os.fsencode(self._native(watch, profiling_session).end_profiling())[: size - 1] + b"\0"
        )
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
        name = "onnxruntime.dll" if os.name == "nt" else "libonnxruntime.so*"
        for path in Path(self.ort.__file__).parent.glob(f"capi/{name}"):
            if self.c.load_c_library(os.fsencode(path)) == self.ort.__version__.encode():
                return BY_RUN if self.c.verbosity(_address(probe)) == 12345 else 0
        return 0

    def additions_to(self, options: Any) -> tuple[str, ...]:
        return () if options is None else self.additions.get(options, ())

    def snapshot(self, session: Any) -> int | None:
        """The state of the model's files, or None if no profiling session may be made."""
        options = session._sess_options
        never_needed = self.runtime_flags() & BY_RUN and not (options and options.enable_profiling)
        # The memory that external initializers were given in may be gone or changed later.
        additions = self.additions_to(options)
        if never_needed or any(name.startswith("add_external_") for name in additions):
            return None
        path, model = session._model_path and os.fsencode(session._model_path), session._model_bytes
        snapshot: int | None = self.c.snapshot(path, model, len(model or b""))
        return snapshot

    def watch(
        self,
        session: Any,
        snapshot: int | None,
        creation: Any = None,
        arguments: tuple[Any, ...] = (),
    ) -> Watch:
        watch = Watch(self, session, arguments)
        path = session._model_path and os.fsencode(_absolute_path(session._model_path))
        label = None if path else b"a model of %d bytes" % len(session._model_bytes)
        if path:
            watch.session_copy._model_path = os.fsdecode(path)  # type: ignore[union-attr]
        version = self.ort.__version__.encode()
        flags = self.runtime_flags()
        watch.handle = self.c.watch(
            creation, self.callback_table, id(watch), flags, version, path, label, snapshot
        )
        setattr(session, self.key, watch)
        return watch

    def install(self, ort: Any) -> None:
        with self.lock:
            if self.ort:
                return
            self.ort = ort
            # By the id of run options. A window inside `record` is a second hook, which shares it.
            self.prefixes: dict[int | None, bytes] = vars(ort).setdefault("_ortscope_prefixes", {})
            for name, method in list(vars(ort.SessionOptions).items()):
                if name.startswith(("add_", "register_")):
                    setattr(ort.SessionOptions, name, self._wrap_addition(name, method))
            kind = ort.InferenceSession
            self.create = kind._create_inference_session
            kind._create_inference_session = self._wrap_creation()
            kind.end_profiling = self._wrap_end_profiling(kind.end_profiling)
            for name, position in RUN_METHODS.items():
                if hasattr(kind, name):
                    setattr(kind, name, self._wrap_run(getattr(kind, name), position))

    def _wrap_addition(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def add(options: Any, *arguments: Any, **keywords: Any) -> Any:
            result = original(options, *arguments, **keywords)
            self.additions[options] = (*self.additions_to(options), name)
            return result

        return add

    def _wrap_creation(self) -> Callable[..., None]:
        @functools.wraps(self.create)
        def create(session: Any, *arguments: Any, **keywords: Any) -> None:
            vars(session).pop(self.key, None)
            options = session._sess_options
            own = PROFILED if options and options.enable_profiling else 0
            creation = self.Struct()
            snapshot = self.snapshot(session)
            self.c.before_creation(
                creation, self.runtime_flags() | own | (0 if snapshot else NO_PROFILING_SESSION)
            )
            try:
                with contextlib.ExitStack() as stack:
                    if creation[0]:
                        options = session._sess_options = options or self.ort.SessionOptions()
                        prefix = os.fsdecode(ctypes.string_at(creation[0]))
                        their_prefix = options.profile_file_prefix
                        stack.enter_context(
                            _changed(options, enable_profiling=True, profile_file_prefix=prefix)
                        )
                    self.create(session, *arguments, **keywords)
                    if creation[0]:
                        # The program may read these, and make another session with them.
                        kept = session._sess_options
                        kept.enable_profiling, kept.profile_file_prefix = False, their_prefix
            except BaseException:
                self.c.watch(creation, None, None, 0, None, None, None, snapshot)
                raise
            self.watch(session, snapshot, creation, arguments)

        return create

    def _wrap_end_profiling(self, original: Callable[[Any], str]) -> Callable[[Any], str]:
        @functools.wraps(original)
        def end_profiling(session: Any) -> str:
            handle = getattr(vars(session).get(self.key), "handle", None)
            self.c.before_end_profiling(handle)
            path = original(session)
            self.c.after_end_profiling(handle, os.fsencode(path))
            return path

        return end_profiling

    def _wrap_run(self, original: Callable[..., Any], position: int) -> Callable[..., Any]:
        hook, asynchronous = self, original.__name__ == "run_async"
        feed_keyword = FEED_KEYWORDS.get(original.__name__)

        @functools.wraps(original)
        def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
            watch = vars(self).get(hook.key)
            if watch is None:
                return original(self, *arguments, **keywords)
            call = _Run(hook, list(arguments), keywords)
            try:
                target = call.begin(watch, position, asynchronous) or self
                if hook.c.wants_request(call.state):
                    call.save_request(self, feed_keyword)
                result = original(target, *call.arguments, **keywords)
                # Inside the `try`, since Ctrl-C may come while it ends.
                if not asynchronous:
                    call.end()
            except BaseException:
                hook.c.run_failed(call.state)
                call.end()
                raise
            return result

        return run


class _Run:
    def __init__(self, hook: Hook, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self.hook, self.arguments, self.keywords = hook, arguments, keywords
        self.state = hook.Struct()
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
        """Returns the profiling session to run, if there is one."""
        hook, options = self.hook, self._get(position, "run_options")
        key = None if options is None else id(options)
        hook.c.before_run(self.state, watch.handle, key, hook.prefixes.get(key), asynchronous)
        hook.raise_interrupt()
        prefix, profiling_session = self.state[:2]
        if prefix and options is None:
            options = hook.ort.RunOptions()
            self._set(position, "run_options", options)
        if prefix and isinstance(options, hook.ort.RunOptions):
            self.profiled = options
            hook.prefixes[id(options)] = ctypes.string_at(prefix)
            hook.c.profile_run(_address(options), ctypes.string_at(prefix))
        if asynchronous:
            theirs = self._get(2, "callback")

            def callback(*results: Any) -> None:
                if results[-1]:
                    hook.c.run_failed(self.state)
                self.end()
                theirs(*results)

            self._set(2, "callback", callback)
        return hook.profiling_sessions[profiling_session] if profiling_session else None

    def save_request(self, session: Any, feed_keyword: str | None) -> None:
        arrays: dict[str, Any] = {}
        rows: list[_NpzArray] = []
        # Whatever is wrong with the inputs, the program has to hear it from the runtime.
        with contextlib.suppress(Exception):
            arrays = _as_arrays(session, self._get(1, feed_keyword)) if feed_keyword else {}
            rows = [
                _NpzArray(
                    name.encode(),
                    array.dtype.str.encode(),
                    (c_int64 * array.ndim)(*array.shape),
                    array.ndim,
                    array.ctypes.data,
                    array.nbytes,
                )
                for name, array in arrays.items()
            ]
        self.hook.c.save_request(self.state, (_NpzArray * len(rows))(*rows), len(rows))

    def end(self) -> None:
        if self.profiled is not None:
            self.hook.c.profile_run(_address(self.profiled), None)
            self.hook.prefixes.pop(id(self.profiled), None)
            self.profiled = None
        self.hook.c.after_run(self.state)
        self.hook.raise_interrupt()
