"""The backend that serves an argument. Each call asks, so this reads the registry's tables directly."""

from typing import Any

import numpy as np

from stridekit._inputs import as_array
from stridekit._view import View
from stridekit.backends import registry
from stridekit.backends.backend import Backend

CPU: Backend = registry.CPU
_by_type, _chosen, _ever_chosen = registry.by_type, registry.chosen.get, registry.ever_chosen
_ndarray, _asarray = np.ndarray, np.asarray


def backend_of(x: Any) -> str:
    """The name of the backend that serves `x`.

    Examples
    --------
    >>> sk.backend_of(np.ones(3))
    'cpu'
    """
    return (foreign_backend(type(x)) or host_backend()).name


def host_backend() -> Backend:
    """The backend that serves NumPy's arrays here and now."""
    backend: Backend = _chosen()[0] if _ever_chosen else CPU
    return backend if backend.on_host else CPU


def foreign_backend(kind: type) -> Backend | None:
    """The backend registered for a type or one of its bases, unless that is NumPy's array."""
    if kind is _ndarray:
        return None
    try:
        return _by_type[kind]
    except KeyError:
        return registry.backend_of_type(kind)


def view_of(x: Any, name: str = "x") -> View:
    """All of an argument, on the backend that serves it."""
    if type(x) is _ndarray:
        return host_backend().driver.view(x)
    if is_plain_list(x):
        return host_backend().driver.view(_asarray(x))
    backend = foreign_backend(type(x))
    return host_backend().driver.view(as_array(x, name)) if backend is None else backend.driver.view(x)


def is_plain_list(x: Any) -> bool:
    """Whether it holds nothing but Python's integers and floats, so that there is nothing to look for in it."""
    if type(x) is not list:
        return False
    for item in x:  # noqa: SIM110  (Compiled, the loop is many times as fast.)
        if type(item) is not int and type(item) is not float:
            return False
    return True
