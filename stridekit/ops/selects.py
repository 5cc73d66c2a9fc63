"""`where`, which chooses between the elements of two arrays by a mask."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stridekit._errors import raise_if_foreign
from stridekit._primitives import lookup
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import Array
from stridekit.ops._support.broadcasts import broadcast, common_shape
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.portions import portion_size, portions
from stridekit.ops._support.results import backend_for, deliver, destination, driver_for, on_backend_of, safe_target
from stridekit.ops._support.values import as_dtype, castable, in_runs, is_best_in_portions, literal
from stridekit.ops.casts import kept_order

_BOOL = np.dtype(bool)
_BYTE = np.dtype(np.uint8)

# An input of up to this many elements stays in the cache whatever its strides, so it never counts as transposed.
_MOST_CACHED_ELEMENTS = 1 << 14
# A larger input counts as transposed, and is copied first, if it steps over more elements than this along a row.
_LONGEST_DIRECT_STEP = 8


class WithResultDtype(np.ndarray):
    """An `x` for `where` that names the result's dtype. `stridekit.torch` promotes by PyTorch's rules with it."""

    result_dtype: np.dtype


@op("x", "y", "out")
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, *, out: Array = None) -> Array:
    """Return the elements of `x` where `condition` is true, and those of `y` elsewhere.

    The three arguments broadcast together. The dtype is NumPy's `result_type` of `x` and `y`, in which a Python number
    does not widen the dtype of an array.

    Examples
    --------
    >>> sk.where([[True], [False]], np.uint8([1, 2, 3]), 0)
    array([[1, 2, 3],
           [0, 0, 0]], dtype=uint8)
    """
    mask = view_of(condition, "condition")
    first = _operand(x, "x")
    second = _operand(y, "y")
    dtype = x.result_dtype if type(x) is WithResultDtype else _common_dtype(first, second)
    chosen = first if type(first) is View else literal(x, "x", dtype)
    other = second if type(second) is View else literal(y, "y", dtype)
    shape = common_shape([mask, chosen, other])
    if shape is None:
        raise ValueError(
            f"condition, x and y have shapes {mask.shape}, {chosen.shape} and {other.shape}, which do not broadcast"
        )
    # The result goes to the backend of an input that is not on the host, if there is one.
    if not backend_for(chosen).on_host:
        place = chosen
    elif not backend_for(other).on_host:
        place = other
    else:
        place = mask
    like = place.restrided(shape, None)
    mask = castable(on_backend_of(mask, place, "condition"), _BOOL)
    chosen = castable(on_backend_of(chosen, place, "x"), dtype)
    other = castable(on_backend_of(other, place, "y"), dtype)
    target = destination(like, dtype, out, chosen)
    if out is not None:
        if target.array is out:
            target = safe_target(target, other)
        if target.array is out:
            target = safe_target(target, mask)
    if target.count():
        _select_in_portions(target, mask, chosen, other)
    return deliver(target, out)


def _operand(value: Any, name: str) -> Any:
    """Return a view of `value`. A Python number is returned as it is, since it has no dtype yet."""
    return value if type(value) is int or type(value) is float or type(value) is complex else view_of(value, name)


def _common_dtype(x: Any, y: Any) -> np.dtype:
    """Return the dtype of the result, for two values from `_operand`."""
    first = x.dtype if type(x) is View else x
    second = y.dtype if type(y) is View else y
    try:
        return np.result_type(first, second)
    except TypeError as error:
        raise_if_foreign(error)
        raise TypeError(f"x and y are {first!r} and {second!r}, and no dtype holds both") from None


def _select_in_portions(target: View, mask: View, chosen: View, other: View) -> None:
    """Fill `target` from inputs of any dtype and order. Those that must be copied first are copied in portions."""
    dtype = target.dtype
    mask = _broadcast_input(mask, _BOOL, target)
    chosen = _broadcast_input(chosen, dtype, target)
    other = _broadcast_input(other, dtype, target)
    if _is_ready(mask, _BOOL, target) and _is_ready(chosen, dtype, target) and _is_ready(other, dtype, target):
        _select(target, mask, chosen, other)
        return
    # The copies are in C order, so the target's dims are put in the order in which it lies in memory.
    order = kept_order(target) or tuple(range(target.ndim))
    views = [view.permuted(order) for view in (target, mask, chosen, other)]
    for into, flags, first, second in portions(views, portion_size(target, dtype), ()):
        flags = _made_ready(flags, _BOOL, into)
        _select(into, flags, _made_ready(first, dtype, into), _made_ready(second, dtype, into))


def _broadcast_input(source: View, dtype: np.dtype, target: View) -> View:
    """Return `source` in the target's shape. If it is small, it is cast here, once and for all."""
    if source.dtype is not dtype and not is_best_in_portions(source, dtype):
        source = as_dtype(source, dtype)
    return broadcast(source, target)


def _is_ready(source: View, dtype: np.dtype, target: View) -> bool:
    """Return whether the primitive can take `source` as it is."""
    return (source.dtype is dtype or source.dtype == dtype) and not _is_transposed(source, target)


def _is_transposed(source: View, target: View) -> bool:
    """Return whether a large `source` takes long steps along the dim in which the target is dense."""
    if source.ndim < 2 or source.count() <= _MOST_CACHED_ELEMENTS:
        return False
    for dim in range(target.ndim):
        if target.extent(dim) > 1 and target.stride(dim) == target.itemsize:
            return abs(source.stride(dim)) > _LONGEST_DIRECT_STEP * source.itemsize
    return False


def _made_ready(source: View, dtype: np.dtype, target: View) -> View:
    """Return `source`, or a copy as `dtype` in C order, made by the kernels that are good at casts and transposes."""
    return source if _is_ready(source, dtype, target) else in_runs(source, dtype, source.ndim - 1)


def _select(target: View, mask: View, chosen: View, other: View) -> None:
    """Fill `target` from inputs that already have its shape and the right dtypes."""
    driver = driver_for(target)
    if "select" in backend_for(target).primitives:
        driver.primitive("select")(target, mask, chosen, other)
        return
    # This backend has no `select`, so the two inputs are stacked, and the mask indexes the stack in a gather.
    both = driver.allocate(target.inserted(0, 2).dense(target.dtype, None))
    driver.copy([(both.selected(0, 0), other), (both.selected(0, 1), chosen)], None)
    term = lookup(mask.retyped(_BYTE), 2, both.stride(0), "clip", "condition")
    driver.gather(target, both.selected(0, 0), (term,))
