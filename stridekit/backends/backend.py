"""One row of the backend table: its primitives and op overrides, and the calls that ops make on them."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np

from stridekit._primitives import Conversion, Lookup, lookup
from stridekit._view import View

Function = TypeVar("Function", bound=Callable[..., Any])

PRIMITIVES = ("view", "allocate", "copy", "gather", "triangle", "from_numpy", "to_numpy")
OPS: set[str] = set()  # Filled as the ops are defined.
CAST = Conversion("cast")


class Backend:
    """What `register_backend` returns: a place for the primitives and op overrides of one kind of array.

    Attributes
    ----------
    name : str
    array_type : type
    holds_data : bool
        Set it to False where arrays have no values, so that no work is done on data on its way there.
    """

    def __init__(self, name: str, array_type: type) -> None:
        self.name = name
        self.array_type = array_type
        self.primitives: dict[str, Callable[..., Any]] = {}
        self.overrides: dict[str, Callable[..., Any]] = {}
        self.on_host = array_type is np.ndarray
        self.holds_data = True
        self.as_built = False

    def __repr__(self) -> str:
        return f"<stridekit backend {self.name!r}>"

    def primitive(self, name: str, *, replace: bool = False) -> Callable[[Function], Function]:
        """A decorator that supplies the primitive `name`."""
        self.as_built = False
        return self._registrar(self.primitives, "primitive", name, PRIMITIVES, replace)

    def impl(self, name: str, *, replace: bool = False) -> Callable[[Function], Function]:
        """A decorator that overrides the op `name`.

        The function gets the call's arguments as given, and may return `NotImplemented` to leave the call to the
        primitives. A factory's override always gets ``backend=``, with the device index if there is one.
        """
        return self._registrar(self.overrides, "op", name, OPS, replace)

    def _registrar(
        self, entries: dict[str, Any], kind: str, name: str, known: Collection[str], replace: bool
    ) -> Callable[[Function], Function]:
        if name not in known:
            raise ValueError(f"there is no {kind} {name!r}; the {kind}s are {', '.join(sorted(known))}")

        def register(function: Function) -> Function:
            if not callable(function):
                raise TypeError(f"the {kind} {name!r} must be a function, not {function!r}")
            if name in entries and not replace:
                raise ValueError(f"backend {self.name!r} already has the {kind} {name!r}; pass replace=True")
            entries[name] = function
            return function

        return register

    def place_name(self, device: int) -> str:
        """What to pass as ``backend=`` for one of our devices."""
        return f"{self.name}:{device}" if device else self.name

    def call(self, name: str, *arguments: Any) -> Any:
        """Run a primitive."""
        if name not in self.primitives:
            raise NotImplementedError(
                f"backend {self.name!r} has no {name!r} primitive; register one with @backend.primitive({name!r}), "
                "or override this op with @backend.impl"
            )
        return self.primitives[name](*arguments)

    def view(self, array: Any) -> View:
        seen = self.call("view", array)
        if not isinstance(seen, View):
            raise TypeError(f"the 'view' primitive of backend {self.name!r} must return a View, not {seen!r}")
        if self.on_host and not isinstance(seen.array, np.ndarray):
            raise TypeError(f"backend {self.name!r} serves NumPy's arrays, so its views must be of those")
        return seen.placed(self, seen.device)

    def allocate(self, layout: View) -> View:
        stride = tuple([step // (layout.itemsize or 1) for step in layout.strides])
        return self.view(self.call("allocate", layout.shape, stride, layout.dtype, layout.device))

    def move(self, target: View, source: View, conversion: Conversion | None) -> None:
        if target.count():
            self.call("copy", [(target, source)], conversion)

    def copy(self, pairs: Iterable[tuple[View, View]], conversion: Conversion | None) -> None:
        self.call("copy", list(pairs), conversion)

    def gather(self, target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
        if target.dtype == source.dtype:
            self.call("gather", target, source, lookups)
        else:
            gathered = self.allocate(target.dense(source.dtype, None))
            self.call("gather", gathered, source, lookups)
            self.move(target, gathered, CAST)

    def check(self, term: Lookup) -> None:
        """Raise the lookup's error if one of its indices is bad, by a gather that reads one byte over and over."""
        index = term.index.distinct()
        if index.count():
            target = self.allocate(index.dense(np.dtype(np.uint8), None))
            source = self.allocate(index.permuted(()).dense(target.dtype, None)).spread(index, 0)
            self.call("gather", target, source, (lookup(index, term.extent, 0, term.mode, term.name),))

    def triangle(self, target: View, source: View, diagonal: int, upper: bool) -> None:
        self.call("triangle", target, source, diagonal, upper)
