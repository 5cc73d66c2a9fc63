"""The `Driver`, which turns the calls that ops make into calls of a backend's primitives."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from stridekit._primitives import Conversion, Lookup, lookup
from stridekit._view import View
from stridekit.backends.primitives import PRIMITIVES

CAST = Conversion("cast")


class Driver:
    """Ops reach a backend through its driver.

    This class serves any backend. The CPU has a subclass, which calls the kernels without going through Python.
    """

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        # This becomes True once the `view` primitive returns a view of something inside an array, such as a buffer.
        self.has_inner_views = False

    def primitive(self, name: str) -> Callable[..., Any]:
        """Return the function for a primitive, or raise an error that tells the backend's author what to register."""
        fills_views = PRIMITIVES[name].fills_views
        primitives = self.backend.primitives
        for needed in ("view", name) if fills_views else (name,):
            if needed not in primitives:
                lacking = ", ".join([other for other in PRIMITIVES if other not in primitives])
                raise NotImplementedError(
                    f"backend {self.backend.name!r} has no {needed!r} primitive; register "
                    f"{needed}({', '.join(PRIMITIVES[needed].parameters)}) with @backend.primitive({needed!r}), "
                    f"or override this op with @backend.impl (the primitives that it lacks: {lacking})"
                )
        function = primitives[name]
        return functools.partial(self._call_unwrapped, function) if fills_views and self.has_inner_views else function

    def _call_unwrapped(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*self._unwrapped(arguments))

    def _unwrapped(self, value: Any) -> Any:
        """Return a primitive's argument with each view pointing at what the backend's `view` put in `.array`.

        The ops keep the user's array there instead, because they have to return it.
        """
        if isinstance(value, View):
            return _view_with_array(value, self.primitive("view")(value.array).array).placed(self.backend, value.device)
        if isinstance(value, Lookup):
            return lookup(self._unwrapped(value.index), value.extent, value.stride, value.mode, value.name)
        if isinstance(value, Conversion):
            scale = self._unwrapped(value.scale)
            shift = self._unwrapped(value.shift)
            return Conversion(value.rule, scale, shift, value.nan, value.limits)
        return type(value)(map(self._unwrapped, value)) if isinstance(value, (list, tuple)) else value

    def view(self, array: Any) -> View:
        """Return a view of a whole array, which knows its backend and its device."""
        backend = self.backend
        is_described = hasattr(array, "shape") and hasattr(array, "dtype")
        if is_described and "view" not in backend.primitives and not backend.on_host:
            return self._view_without_strides(array)
        view = self.primitive("view")(array)
        if not isinstance(view, View):
            if not all([hasattr(view, field) for field in ("array", "dtype", "shape", "strides", "offset")]):
                raise TypeError(f"the 'view' primitive of backend {backend.name!r} must return a View, not {view!r}")
            view = _view_with_array(view, view.array)
        if backend.on_host:
            if not isinstance(view.array, np.ndarray):
                raise TypeError(f"backend {backend.name!r} serves NumPy's arrays, so its views must be of those")
            return view.placed(backend, 0)
        device = view.device or _device_of(array)
        if view.array is not array:
            self.has_inner_views = True
            view = _view_with_array(view, array)
        return view.placed(backend, device)

    def _view_without_strides(self, array: Any) -> View:
        """Return a view in C order for a backend with no `view` primitive. It serves only checks and transfers."""
        view = View(array, array.dtype, array.shape, [0] * len(array.shape))
        return view.restrided(view.shape, view.dense(view.dtype, None).strides).placed(self.backend, _device_of(array))

    def allocate(self, layout: View) -> View:
        """Return a view of a new array with the shape, strides, dtype and device of `layout`."""
        self.primitive("view")  # If both primitives are missing, the error names this one.
        stride = tuple([step // (layout.itemsize or 1) for step in layout.strides])
        return self.view(self.primitive("allocate")(layout.shape, stride, layout.dtype, layout.device))

    def move(self, target: View, source: View, conversion: Conversion | None) -> None:
        """Copy one view to another, unless they are empty."""
        if target.count():
            self.primitive("copy")([(target, source)], conversion)

    def copy(self, pairs: Iterable[tuple[View, View]], conversion: Conversion | None) -> None:
        """Copy each (target, source) pair."""
        if conversion is None or conversion.scale is None:
            self.primitive("copy")(list(pairs), conversion)
        else:  # A `copy` primitive may count on getting a single pair whenever it gets scales.
            for target, source in pairs:
                self.move(target, source, conversion)

    def small_copy(self, source: View, out: Any) -> Any:
        """Copy a small `source` in one step, and return the new array or `out`.

        Return `None` if the op must take its general path, with all of its checks.
        """
        return None

    def small_join(self, items: list[Any], stacks: bool, out: Any) -> Any:
        """Join small, unchecked `items` along dim 0 in one step. Return the result, or `None` to decline."""
        return None

    def small_take(self, table: Any, indices: Any, wraps: bool, out: Any) -> Any:
        """Compute a small ``table[indices]`` in one step. Return the result, or `None` to decline.

        A negative index counts from the end if `wraps` is set, and is out of range otherwise.
        """
        return None

    def join_padded(
        self, whole: View, items: list[Any], constant: View, lead: int, conversion: Conversion | None
    ) -> bool:
        """Stack items of one dtype along dim 0 of `whole`, and pad them with `constant`.

        `lead` is 0, 1 or 2, to put none, half or all of an item's padding before it. The conversion has no scales.
        Return False, having written nothing, if the backend has no quicker way than to go item by item.
        """
        return False

    def copy_into_blocks(
        self, target: View, source: View, digits: tuple[tuple[int, int], ...], conversion: Conversion | None
    ) -> bool:
        """Copy `source` into a blocked layout, and fill the padding with zeros in the same pass.

        For each dim of `target`, `digits` has the dim of `source` that it runs along, and the indices that one step
        passes. The conversion has no scales, and turns zero into bits that are all clear.
        Return False, having written nothing, if the backend has no quicker way than to go box by box.
        """
        return False

    def gather(self, target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
        """Gather into `target`. If its dtype is not the source's, gather into a temporary array and cast that."""
        if target.dtype == source.dtype:
            self.primitive("gather")(target, source, lookups)
        else:
            gathered = self.allocate(target.dense(source.dtype, None))
            self.primitive("gather")(gathered, source, lookups)
            self.move(target, gathered, CAST)

    def triangle(self, target: View, source: View, diagonal: int, upper: bool) -> None:
        self.primitive("triangle")(target, source, diagonal, upper)

    def check(self, term: Lookup) -> None:
        """Raise the lookup's error if one of its indices is bad.

        No primitive only checks, so this runs a gather in which every index leads to the same byte.
        """
        index = term.index.distinct()
        if index.count():
            target = self.allocate(index.dense(np.dtype(np.uint8), None))
            source = self.allocate(index.permuted(()).dense(target.dtype, None)).spread(index, 0)
            self.primitive("gather")(target, source, (lookup(index, term.extent, 0, term.mode, term.name),))

    def marks(self, spread: View, mask: View) -> Any:
        """Return an object that moves the elements which a mask over the first dims of `spread` marks.

        Return `None` if the op must turn the mask into indices instead.
        """
        return None


def _view_with_array(view: Any, array: Any) -> View:
    """Return a `View` of `array` with the layout of `view`, which may be any object with a view's fields."""
    return View(array, view.dtype, view.shape, view.strides, view.offset, memory=getattr(view, "memory", None))


def _device_of(array: Any) -> int:
    """Return the index in an array's `.device`, such as 1 or "toy:1". Return 0 if there is none."""
    index = str(getattr(array, "device", 0)).rpartition(":")[2]
    return int(index) if index.isdecimal() else 0
