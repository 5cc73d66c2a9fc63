"""The calls that ops make on a backend, in terms of its primitives."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from stridekit._primitives import Conversion, Lookup, lookup
from stridekit._view import View
from stridekit.backends.primitives import PRIMITIVES

CAST = Conversion("cast")


class Driver:
    """It serves any backend. The CPU has a subclass, which reaches the kernels without the cost of Python's calls."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.wraps = False  # Whether the backend's views are of something inside its arrays.

    def primitive(self, name: str) -> Callable[..., Any]:
        """The function to call for a primitive."""
        fills_views, primitives = PRIMITIVES[name].fills_views, self.backend.primitives
        for needed in ("view", name) if fills_views else (name,):
            if needed not in primitives:
                lacking = ", ".join([other for other in PRIMITIVES if other not in primitives])
                raise NotImplementedError(
                    f"backend {self.backend.name!r} has no {needed!r} primitive; register "
                    f"{needed}({', '.join(PRIMITIVES[needed].parameters)}) with @backend.primitive({needed!r}), "
                    f"or override this op with @backend.impl (the primitives that it lacks: {lacking})"
                )
        function = primitives[name]
        return functools.partial(self._on_own_views, function) if fills_views and self.wraps else function

    def _on_own_views(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*self._unwrapped(arguments))

    def _unwrapped(self, value: Any) -> Any:
        """Ops keep the user's array in a view, to return it. Primitives get back what `view` put there."""
        if isinstance(value, View):
            return _view_like(value, self.primitive("view")(value.array).array).placed(self.backend, value.device)
        if isinstance(value, Lookup):
            return lookup(self._unwrapped(value.index), value.extent, value.stride, value.mode, value.name)
        if isinstance(value, Conversion):
            scale, shift = self._unwrapped(value.scale), self._unwrapped(value.shift)
            return Conversion(value.rule, scale, shift, value.nan, value.limits)
        return type(value)(map(self._unwrapped, value)) if isinstance(value, (list, tuple)) else value

    def view(self, array: Any) -> View:
        backend = self.backend
        is_described = hasattr(array, "shape") and hasattr(array, "dtype")
        if is_described and "view" not in backend.primitives and not backend.on_host:
            return self._described(array)
        seen = self.primitive("view")(array)
        if not isinstance(seen, View):
            if not all([hasattr(seen, field) for field in ("array", "dtype", "shape", "strides", "offset")]):
                raise TypeError(f"the 'view' primitive of backend {backend.name!r} must return a View, not {seen!r}")
            seen = _view_like(seen, seen.array)
        if backend.on_host:
            if not isinstance(seen.array, np.ndarray):
                raise TypeError(f"backend {backend.name!r} serves NumPy's arrays, so its views must be of those")
            return seen.placed(backend, 0)
        device = seen.device or _device_of(array)
        if seen.array is not array:
            self.wraps, seen = True, _view_like(seen, array)
        return seen.placed(backend, device)

    def _described(self, array: Any) -> View:
        """A view that is good for checks and transfers, of an array whose strides are not known."""
        seen = View(array, array.dtype, array.shape, [0] * len(array.shape))
        return seen.restrided(seen.shape, seen.dense(seen.dtype, None).strides).placed(self.backend, _device_of(array))

    def allocate(self, layout: View) -> View:
        self.primitive("view")  # Its lack is the first to report.
        stride = tuple([step // (layout.itemsize or 1) for step in layout.strides])
        return self.view(self.primitive("allocate")(layout.shape, stride, layout.dtype, layout.device))

    def move(self, target: View, source: View, conversion: Conversion | None) -> None:
        if target.count():
            self.primitive("copy")([(target, source)], conversion)

    def copy(self, pairs: Iterable[tuple[View, View]], conversion: Conversion | None) -> None:
        if conversion is None or conversion.scale is None:
            self.primitive("copy")(list(pairs), conversion)
        else:  # The primitive is given scales with one pair only.
            for target, source in pairs:
                self.move(target, source, conversion)

    def small_copy(self, source: View, out: Any) -> Any:
        """A new array or `out`, filled with `source`. `None` where the op must go step by step, with its checks."""
        return None

    def small_join(self, items: list[Any], stacks: bool, out: Any) -> Any:
        """The same for a join along dim 0. Nothing is known of the `items` yet."""
        return None

    def small_take(self, table: Any, indices: Any, wraps: bool, out: Any) -> Any:
        """The same for ``table[indices]``, where a negative index is bad unless it `wraps`."""
        return None

    def join_padded(
        self, whole: View, items: list[Any], constant: View, lead: int, conversion: Conversion | None
    ) -> bool:
        """Stack items of one dtype along dim 0, with `lead` halves of their padding before them, and with no scales.

        Returns False, having written nothing, where there is no quicker way than item by item.
        """
        return False

    def gather(self, target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
        if target.dtype == source.dtype:
            self.primitive("gather")(target, source, lookups)
        else:
            gathered = self.allocate(target.dense(source.dtype, None))
            self.primitive("gather")(gathered, source, lookups)
            self.move(target, gathered, CAST)

    def triangle(self, target: View, source: View, diagonal: int, upper: bool) -> None:
        self.primitive("triangle")(target, source, diagonal, upper)

    def check(self, term: Lookup) -> None:
        """Raise the lookup's error if one of its indices is bad, by a gather that reads one byte over and over."""
        index = term.index.distinct()
        if index.count():
            target = self.allocate(index.dense(np.dtype(np.uint8), None))
            source = self.allocate(index.permuted(()).dense(target.dtype, None)).spread(index, 0)
            self.primitive("gather")(target, source, (lookup(index, term.extent, 0, term.mode, term.name),))

    def marks(self, spread: View, mask: View) -> Any:
        """The elements that a mask over the first dims marks, if they can be moved without a list of their indices."""
        return None


def _view_like(seen: Any, array: Any) -> View:
    return View(array, seen.dtype, seen.shape, seen.strides, seen.offset, memory=getattr(seen, "memory", None))


def _device_of(array: Any) -> int:
    """The index in a `.device` such as 1 or "toy:1", else 0."""
    index = str(getattr(array, "device", 0)).rpartition(":")[2]
    return int(index) if index.isdecimal() else 0
