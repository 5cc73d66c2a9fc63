"""Backends by name and by array type: adding, loading and choosing them."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from stridekit._locks import call_in_forked_children, fork_safe_lock
from stridekit.backends import reference
from stridekit.backends.backend import Backend
from stridekit.backends.cpu import primitives as cpu

BUNDLED = {name: f"stridekit.backends.{name}" for name in ("meta", "vulkan", "dask")}

CPU: Backend = cpu.backend
_by_name: dict[str, Backend] = {"cpu": CPU, "numpy": reference.backend}
by_type: dict[type, Backend | None] = {}  # This caches the answers of `backend_of_type`.
# This holds the backend and the device index that `use_backend` has chosen for the thread or task.
chosen: ContextVar[tuple[Backend, int]] = ContextVar("stridekit backend", default=(CPU, 0))
# This set is a flag that other modules can share. It is empty until `use_backend` is first called, so that most
# programs never pay for reading `chosen`.
ever_chosen: set[bool] = set()
_lock = fork_safe_lock()  # This lock guards changes to `_by_name` and `by_type`.
_loading = threading.RLock()  # This lock stops two threads from running an entry point together.
_half_loaded: dict[str, int] = {}  # This maps each backend whose entry point is running to the thread that runs it.


def register_backend(name: str, array_type: type) -> Backend:
    """Add a backend. Ops on an `array_type` go to it, as do factories that are given its name.

    A backend for `np.ndarray` serves NumPy's arrays only inside `use_backend`.

    Examples
    --------
    >>> class Toy: ...
    >>> sk.register_backend("toy", Toy)
    <stridekit backend 'toy'>
    >>> sk.backend_of(Toy())
    'toy'
    >>> sk.unregister_backend("toy")
    """
    if not isinstance(name, str) or not isinstance(array_type, type):
        raise TypeError(f"register_backend: takes a name and a type, not {name!r} and {array_type!r}")
    if not name or ":" in name:
        raise ValueError(f"register_backend: name is {name!r}, but it must not be empty or hold a colon")
    if name.lower() in BUNDLED and BUNDLED[name.lower()] not in sys.modules:
        raise ValueError(f"register_backend: name {name!r} is taken by a backend that is part of stridekit")
    with _lock:
        for key, other in _by_name.items():
            if key == name.lower():
                raise ValueError(f"register_backend: name {name!r} is taken; unregister that backend first")
            if other.array_type is array_type and not other.on_host:
                raise ValueError(f"register_backend: backend {other.name!r} already serves {array_type.__name__}")
        backend = _by_name[name.lower()] = Backend(str(name), array_type)
        by_type.clear()
    return backend


def unregister_backend(name: str) -> None:
    """Remove a backend that `register_backend` added."""
    key = str(getattr(name, "name", name)).lower()
    if key in ("cpu", "numpy", *BUNDLED):
        raise ValueError(f"unregister_backend: {name!r} is part of stridekit and cannot be removed")
    with _lock:
        if _by_name.pop(key, None) is None:
            raise ValueError(f"unregister_backend: name is {name!r}, but no backend is registered under it")
        by_type.clear()


def get_backend(name: str) -> Backend:
    """Return the backend of that name, and load it if this is its first use."""
    return _locate_for(name, "get_backend")[0]


def list_backends() -> list[str]:
    """Return the names of all backends, loaded or not.

    Examples
    --------
    >>> sk.list_backends()[:3]
    ['cpu', 'numpy', 'meta']
    """
    registered = [backend.name for backend in list(_by_name.values())]
    return list(dict.fromkeys(["cpu", "numpy", *BUNDLED, *registered, *[entry.name for entry in _entry_points()]]))


@contextmanager
def use_backend(name: str) -> Iterator[Backend]:
    """Make a backend the factories' default in this thread or task. If its arrays are NumPy's, it serves those too.

    Examples
    --------
    >>> with sk.use_backend("numpy"):
    ...     sk.backend_of(np.ones(3))
    'numpy'
    """
    place = _locate_for(name, "use_backend")
    ever_chosen.add(True)
    token = chosen.set(place)
    try:
        yield place[0]
    finally:
        chosen.reset(token)


def locate(name: str | None) -> tuple[Backend, int]:
    """Return the backend and the device index for a name such as "vulkan:1". `None` stands for the present default."""
    if name is None:
        return chosen.get()
    if isinstance(name, Backend):
        return name, 0
    if not isinstance(name, str):
        raise TypeError(f"backend is {name!r}, but it must be a name such as 'cpu' or 'vulkan:1'")
    key, colon, index = name.lower().partition(":")
    if colon and not (index.isdecimal() and len(index) < 10):
        raise ValueError(f"backend is {name!r}, but what follows the colon must be a device index such as 0")
    if key not in _by_name:
        _load(key)
    if key not in _by_name:
        raise ValueError(f"backend is {name!r}, but the backends are {', '.join(list_backends())}")
    if _by_name[key].on_host and int(index or 0):
        raise ValueError(f"backend is {name!r}, but {key!r} has only device 0")
    return _by_name[key], int(index or 0)


def backend_of_type(kind: type) -> Backend | None:
    """Return the backend for a type that is not in `by_type` yet, after loading the backends that may serve it."""
    if _registered_for(kind) is None and kind.__module__ not in ("builtins", "numpy"):
        for package in {str(base.__module__).partition(".")[0] for base in kind.__mro__}:
            _load_for_package(package)
    with _lock:
        backend = by_type[kind] = _registered_for(kind)
    return backend


def _locate_for(name: str, caller: str) -> tuple[Backend, int]:
    """Call `locate`, and put the name of the public function `caller` in front of its errors."""
    try:
        return locate(name)
    except (TypeError, ValueError) as error:
        if type(error) in (TypeError, ValueError):
            error.args = (f"{caller}: {error}",)
        raise


def _registered_for(kind: type) -> Backend | None:
    """Return the loaded backend that serves a type or its nearest base, or `None`. Host backends do not count."""
    backends = {backend.array_type: backend for backend in list(_by_name.values()) if not backend.on_host}
    for base in kind.__mro__:
        if base in backends:
            return backends[base]
    return None


def _entry_points() -> Any:
    from importlib.metadata import entry_points  # This import takes longer than all of stridekit's.

    return entry_points(group="stridekit.backends")


def _load(key: str) -> None:
    """Load the bundled or installed backend whose name in lower case is `key`, if there is one."""
    if key in BUNDLED:
        importlib.import_module(BUNDLED[key])
        return
    for entry in _entry_points():
        if entry.name.lower() == key:
            _load_entry(entry)
            if key not in _by_name:
                raise ValueError(f"backend {key!r} is not registered, although its entry point {entry.value} has run")


def _load_for_package(package: str) -> None:
    """Load the backends that may serve a package's arrays: those that it ships, and those named after it."""
    if package == "dask":
        _load(package)
    elif package not in ("builtins", "numpy"):
        for entry in _entry_points():
            if package.lower() == entry.name.lower() or package in entry.module:
                _load_entry(entry)


def _load_entry(entry: Any) -> None:
    """Run an entry point. It names a module that registers a backend on import, or a function that registers one."""
    loaded = entry.load()
    key = entry.name.lower()
    with _loading:
        if callable(loaded) and key not in _by_name:
            _half_loaded[key] = threading.get_ident()
            try:
                loaded()
            finally:
                _half_loaded.pop(key, None)


def _forget_other_threads_loads() -> None:
    """In a forked child, drop the backends that other threads were still loading, so that they are loaded anew.

    The fork cannot wait for those threads instead, because an entry point may do anything.
    """
    global _loading
    _loading = threading.RLock()
    for key, thread in list(_half_loaded.items()):
        if thread != threading.get_ident():
            del _half_loaded[key]
            _by_name.pop(key, None)
            by_type.clear()


call_in_forked_children(_forget_other_threads_loads)
