"""The `cpu` backend: dtype dispatch onto the compiled kernels, and onto NumPy for the dtypes that they lack."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from stridekit._dtypes import integer_range, scaling_dtype
from stridekit._engine.control import leaves_to_numpy
from stridekit._engine.recipes import has_format
from stridekit._kernels import (
    MAX_LOOKUPS,
    allocate,
    check,
    convert,
    copy_into_blocks,
    gather,
    join,
    join_padded,
    move,
    scatter,
    select,
    small_copy,
    small_join,
    small_take,
    triangle,
    widest_marked,
)
from stridekit._primitives import Conversion, Lookup, Parts, shared_dtype
from stridekit._view import View, host_view
from stridekit.backends import reference
from stridekit.backends.backend import Backend
from stridekit.backends.cpu import codings, objects
from stridekit.backends.cpu.masks import marked
from stridekit.backends.driver import Driver

_max_lookups = MAX_LOOKUPS  # The .pxd makes this copy a C integer, which is quicker to read.


class KernelDriver(Driver):
    """The CPU's driver, which calls the kernels directly.

    That lets it pass them more than a primitive may be given: a layout to fill in, all the parts of a join at once, or
    a gather that also casts.
    """

    def primitive(self, name: str) -> Callable[..., Any]:
        return _primitives[name]

    def view(self, array: Any) -> View:
        return host_view(array, self.backend)

    def allocate(self, layout: View) -> View:
        return allocate(layout, False)

    def move(self, target: View, source: View, conversion: Conversion | None) -> None:
        copy_pair(target, source, conversion)

    def copy(self, pairs: Iterable[tuple[View, View]], conversion: Conversion | None) -> None:
        copy_pairs(pairs, conversion)

    def small_copy(self, source: View, out: Any) -> Any:
        return small_copy(source, out)

    def small_join(self, items: list[Any], stacks: bool, out: Any) -> Any:
        return small_join(items, stacks, out)

    def small_take(self, table: Any, indices: Any, wraps: bool, out: Any) -> Any:
        return small_take(table, indices, wraps, out)

    def join_padded(
        self, whole: View, items: list[Any], constant: View, lead: int, conversion: Conversion | None
    ) -> bool:
        is_for_kernels = (
            not whole.has_references() if conversion is None else has_recipe(conversion, items[0].dtype, whole.dtype)
        )
        return is_for_kernels and join_padded(whole, items, constant, lead, conversion)

    def copy_into_blocks(
        self, target: View, source: View, digits: tuple[tuple[int, int], ...], conversion: Conversion | None
    ) -> bool:
        is_for_kernels = (
            not source.has_references() if conversion is None else has_recipe(conversion, source.dtype, target.dtype)
        )
        return is_for_kernels and copy_into_blocks(target, source, digits, conversion)

    def gather(self, target: View, source: View, lookups: tuple[Lookup, ...]) -> None:
        if target.dtype is source.dtype or (has_format(target.dtype) and has_format(source.dtype)):
            gather_elements(target, source, lookups)
        else:
            Driver.gather(self, target, source, lookups)

    def triangle(self, target: View, source: View, diagonal: int, upper: bool) -> None:
        keep_triangle(target, source, diagonal, upper)

    def check(self, term: Lookup) -> None:
        if not check(term):
            raise_bad_index([term])

    def marks(self, spread: View, mask: View) -> Any:
        cell = spread.permuted(tuple(range(mask.ndim, spread.ndim)))
        if spread.has_references() or not cell.is_contiguous() or not mask.count():
            return None
        if not 0 < cell.count() * cell.itemsize <= widest_marked():
            return None
        return marked(spread, mask)


def allocate_strided(size: Sequence[int], stride: Sequence[int], dtype: np.dtype, device: int) -> np.ndarray:
    """Return a new array with the given strides, which count elements. This is the `allocate` primitive."""
    layout = View(None, dtype, size, [step * dtype.itemsize for step in stride])
    order = tuple([dim for _, dim in sorted([(-step, dim) for dim, step in enumerate(stride)])])
    if layout.permuted(order).is_contiguous() and (layout.ndim > 1 or tuple(stride) in ((), (1,))):
        array = allocate(layout, True).array
    else:
        span = View(None, dtype, [layout.bounds[1] // (dtype.itemsize or 1)], [dtype.itemsize])
        array = allocate(span, True).restrided(size, layout.strides).numpy()
    return array


def copy_pairs(pairs: Iterable[tuple[View, View]], conversion: Conversion | None) -> None:
    """Copy each (target, source) pair. This is the `copy` primitive."""
    if type(pairs) is Parts:
        copy_parts(pairs, conversion)
        return
    for target, source in pairs:
        copy_pair(target, source, conversion)


def copy_parts(parts: Parts, conversion: Conversion | None) -> None:
    """Give NumPy a join of objects, or one that casts to a dtype that is not a number. The engine routes any other."""
    whole = parts.whole
    needs_numpy = whole.has_references() if conversion is None else not whole.has_numbers()
    if needs_numpy and parts.joins and whole.ndim <= objects.MOST_DIMS:
        run_in_numpy(objects.join, parts)
        return
    slab_rows = join(parts, conversion, not needs_numpy and share_a_recipe(parts, conversion))
    if slab_rows:
        for target, source in parts if slab_rows >= whole.extent(0) else pairs_in_slabs(parts, slab_rows):
            copy_pair(target, source, conversion)


def share_a_recipe(parts: Parts, conversion: Conversion | None) -> bool:
    """Return whether the kernels can treat all the parts alike. A cut never converts on the kernels."""
    if conversion is None:
        return True
    dtype = shared_dtype(parts.items)
    return dtype is not None and parts.joins and has_recipe(conversion, dtype, parts.whole.dtype)


def pairs_in_slabs(parts: Parts, slab_rows: int) -> Iterator[tuple[View, View]]:
    """Yield each part's share of the first `slab_rows` indices of dim 0, then of the next, and so on."""
    pairs = list(parts)
    rows = parts.whole.extent(0)
    for top in range(0, rows, slab_rows):
        count = min(slab_rows, rows - top)
        for target, source in pairs:
            yield target.sliced(0, top, count), source.sliced(0, top, count)


def copy_pair(target: View, source: View, conversion: Conversion | None) -> None:
    """Copy or convert one view into another, with the kernels if they have the dtypes, and else with NumPy."""
    if conversion is not None and conversion.rule == "cast" and target.dtype == source.dtype:
        conversion = None
    if conversion is None and not source.has_references():
        move(target, source)
    elif conversion is not None and has_recipe(conversion, source.dtype, target.dtype):
        convert(target, source, conversion)
    elif conversion is None and target.ndim <= objects.MOST_DIMS:
        run_in_numpy(np.copyto, target.numpy(), source.numpy())
    else:
        run_in_numpy(reference.copy, [(target, source)], conversion)


def has_recipe(conversion: Conversion, source: np.dtype, target: np.dtype) -> bool:
    """Return whether the kernels can do a conversion between two dtypes."""
    if not (has_format(source) and has_format(target)):
        return False
    if conversion.scale is None or conversion.shift is None:
        return conversion.rule in ("cast", "round") or (source.kind == target.kind == "u" and "pack" in conversion.rule)
    if not conversion.scale.dtype == conversion.shift.dtype == scaling_dtype(source, target):
        return False
    if conversion.rule in ("round", "encode"):
        return True
    return conversion.rule == ("quantize" if integer_range(target) else "dequantize")


def gather_elements(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    """Gather with the kernels, or with NumPy for what they lack. This is the `gather` primitive."""
    if source.has_references() and numpy_can_index(source, lookups):
        if not all([check(term) for term in lookups]):
            raise_bad_index(lookups)
        run_in_numpy(objects.gather, target, source, lookups)
    elif source.has_references() or not source.itemsize or len(lookups) > _max_lookups:
        run_in_numpy(reference.gather, target, source, lookups)
    elif target.dtype is source.dtype or target.dtype == source.dtype:
        if not gather(target, source, tuple(lookups), False):
            raise_bad_index(lookups)
    elif not (has_format(source.dtype) and has_format(target.dtype)):
        raise TypeError(f"the gather primitive needs one dtype, but is given {source.dtype} and {target.dtype}")
    elif not gather(target, source, tuple(lookups), True):
        raise_bad_index(lookups)


def numpy_can_index(source: View, lookups: Sequence[Lookup]) -> bool:
    """Return whether a single indexing of NumPy's can do a gather safely."""
    return source.ndim + len(lookups) <= objects.MOST_DIMS and (source.dtype.kind != "T" or objects.INDEXES_STRINGS)


def scatter_elements(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    """Scatter with the kernels, or with NumPy for what they lack. This is the `scatter` primitive."""
    if source.has_references() or len(lookups) > _max_lookups:
        run_in_numpy(reference.scatter, target, source, lookups)
    elif source.itemsize and not scatter(target, source, tuple(lookups)):
        raise_bad_index(lookups)


def select_elements(target: View, mask: View, chosen: View, other: View) -> None:
    """Select with the kernels, or with NumPy if the dtype holds references. This is the `select` primitive."""
    if target.has_references():
        run_in_numpy(reference.select, target, mask, chosen, other)
    elif target.itemsize:
        select(target, mask, chosen, other)


def raise_bad_index(lookups: Sequence[Lookup]) -> NoReturn:
    """Raise the error for the index that a kernel has found bad."""
    for term in lookups:
        values = term.index.distinct().numpy()
        for value in (int(values.max()), int(values.min())):
            lowest = -term.extent if term.mode == "wrap" else 0
            if not term.extent or (term.mode != "clip" and not lowest <= value < term.extent):
                raise term.error(value)
    raise IndexError(f"{lookups[0].name} had a value out of range, and another thread has changed it since")


def keep_triangle(target: View, source: View, diagonal: int, upper: bool) -> None:
    """Copy one triangle of each matrix, and zero the rest. This is the `triangle` primitive."""
    if source.has_references():
        run_in_numpy(reference.triangle, target, source, diagonal, upper)
    else:
        triangle(target, source, diagonal, upper)


def run_in_numpy(primitive: Callable[..., None], *arguments: Any) -> None:
    """Run a function that does its work with NumPy, unless `explain` is only asking for the plan."""
    if leaves_to_numpy():
        primitive(*arguments)


backend = Backend("cpu", np.ndarray)
backend.takes_nan = True
_primitives = backend.primitives
_primitives.update(reference.backend.primitives)
_primitives.update(allocate=allocate_strided, copy=copy_pairs, gather=gather_elements, triangle=keep_triangle)
_primitives.update(scatter=scatter_elements, select=select_elements)
_primitives.update(encode=codings.encode, decode=codings.decode)
backend.use_driver(KernelDriver(backend))
