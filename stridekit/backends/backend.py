"""The `Backend` class, which holds one backend's primitives and op overrides."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from stridekit._view import View
from stridekit.backends.driver import Driver
from stridekit.backends.primitives import PRIMITIVES

Function = TypeVar("Function", bound=Callable[..., Any])

OPS: set[str] = set()  # Each op adds its name to this set when it is defined.


class Backend:
    """What `register_backend` returns: a place for the primitives and op overrides of one kind of array.

    Attributes
    ----------
    name : str
        Callers pass this name as ``backend=``.
    array_type : type
        Ops on instances of this type go to the backend.
    holds_data : bool
        Set it to False where arrays have no values, so that no work is done on data on its way there.
    takes_nan : bool
        Set it to True if the `copy` primitive heeds `Conversion.nan`. Until then, ``nan=`` is refused.
    """

    def __init__(self, name: str, array_type: type) -> None:
        self.name = name
        self.array_type = array_type
        self.primitives: dict[str, Callable[..., Any]] = {}
        self.overrides: dict[str, Callable[..., Any]] = {}
        self.on_host = array_type is np.ndarray  # A host backend works on NumPy's own arrays.
        self.holds_data = True
        self.takes_nan = False
        self.use_driver(Driver(self))

    def __repr__(self) -> str:
        return f"<stridekit backend {self.name!r}>"

    def primitive(self, name: str, *, replace: bool = False) -> Callable[[Function], Function]:
        """Return a decorator that supplies the primitive `name`."""
        return self._registrar(self.primitives, "primitive", name, PRIMITIVES, replace)

    def impl(self, name: str, *, replace: bool = False) -> Callable[[Function], Function]:
        """Return a decorator that overrides the op `name`.

        The function gets the call's arguments as given, and may return `NotImplemented` to leave the call to the
        primitives. A factory's override always gets ``backend=``, with the device index if there is one.
        """
        return self._registrar(self.overrides, "op", name, OPS, replace)

    def _registrar(
        self, entries: dict[str, Any], kind: str, name: str, known: Collection[str], replace: bool
    ) -> Callable[[Function], Function]:
        """Return a decorator that stores its function in `entries`, under a name that must be among `known`."""
        if name not in known:
            raise ValueError(f"there is no {kind} {name!r}; the {kind}s are {', '.join(sorted(known))}")

        def register(function: Function) -> Function:
            if not callable(function):
                raise TypeError(f"the {kind} {name!r} must be a function, not {function!r}")
            if name in entries and not replace:
                raise ValueError(f"backend {self.name!r} already has the {kind} {name!r}; pass replace=True")
            entries[name] = function
            self.driver = self._custom_driver if self.primitives == self._custom_driver_primitives else Driver(self)
            return function

        return register

    def use_driver(self, driver: Driver) -> None:
        """Send the ops' calls through `driver`, for as long as the primitives stay as they are now.

        A custom driver may bypass the primitives. So once one of them is replaced, a plain `Driver` takes over.
        """
        self.driver = self._custom_driver = driver
        self._custom_driver_primitives: dict[str, Any] = dict(self.primitives)

    def call(self, name: str, *arguments: Any) -> Any:
        """Run the primitive `name`, and return its result."""
        return self.driver.primitive(name)(*arguments)

    def view(self, array: Any) -> View:
        """Return a view of the whole of an array that this backend serves."""
        return self.driver.view(array)

    def place_name(self, device: int) -> str:
        """Return the string that selects one of this backend's devices when it is passed as ``backend=``."""
        return f"{self.name}:{device}" if device else self.name
