"""Finding the backend that serves an argument.

Every call of an op comes here, so this module is compiled and keeps the registry's tables in variables of its own.
"""

from typing import Any

import numpy as np

from stridekit._inputs import as_array
from stridekit._view import View
from stridekit.backends import registry
from stridekit.backends.backend import Backend

CPU: Backend = registry.CPU
_by_type = registry.by_type
_get_chosen = registry.chosen.get
_ever_chosen = registry.ever_chosen
_ndarray = np.ndarray
_asarray = np.asarray


def backend_of(x: Any) -> str:
    """Return the name of the backend that serves `x`.

    Examples
    --------
    >>> sk.backend_of(np.ones(3))
    'cpu'
    """
    return (foreign_backend(type(x)) or host_backend()).name


def host_backend() -> Backend:
    """Return the backend that serves NumPy's arrays in this thread or task."""
    backend: Backend = _get_chosen()[0] if _ever_chosen else CPU
    return backend if backend.on_host else CPU


def foreign_backend(kind: type) -> Backend | None:
    """Return the backend that is registered for a type or one of its bases. Return `None` for host data."""
    if kind is _ndarray:
        return None
    try:
        return _by_type[kind]
    except KeyError:
        return registry.backend_of_type(kind)


def view_of(x: Any, name: str = "x") -> View:
    """Return a view of a whole argument, on the backend that serves it. Errors call the argument `name`."""
    if type(x) is _ndarray:
        return host_backend().driver.view(x)
    if is_plain_list(x):
        return host_backend().driver.view(_asarray(x))
    backend = foreign_backend(type(x))
    return host_backend().driver.view(as_array(x, name)) if backend is None else backend.driver.view(x)


def is_plain_list(x: Any) -> bool:
    """Return whether `x` is a list of nothing but Python's integers and floats, which NumPy can read unchecked."""
    if type(x) is not list:
        return False
    for item in x:  # noqa: SIM110  (Compiled, the loop is many times as fast.)
        if type(item) is not int and type(item) is not float:
            return False
    return True
