"""Ops that allocate arrays without setting their values, and `add`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stridekit._inputs import as_array
from stridekit._view import View
from stridekit.backends.backend import Backend
from stridekit.backends.registry import locate
from stridekit.backends.table import foreign_backend, view_of
from stridekit.ops._support.arguments import Array, Ints, checked_dtype, checked_size, choice
from stridekit.ops._support.codes import check_code_dtype
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.literals import is_narrow
from stridekit.ops._support.records import clear_gaps
from stridekit.ops._support.results import materialize
from stridekit.ops._support.sources import outline
from stridekit.ops._support.values import literal
from stridekit.ops.casts import format_name, format_order
from stridekit.ops.quantization import checked_parameters
from stridekit.ops.quantized_arrays import QuantizedArray


@op(place="backend")
def empty(
    size: Ints, dtype: DTypeLike = "float32", *, memory_format: str = "contiguous", backend: str | None = None
) -> Array:
    """Return a new array of shape `size`, whose values are not set.

    `memory_format` is ``"contiguous"``, ``"channels_last"`` or ``"F"``, as for `to_copy`. On the CPU the array is
    aligned to 64 bytes.

    Examples
    --------
    >>> sk.empty((2, 3), "uint8").strides
    (3, 1)
    """
    name = choice(format_name(memory_format), "memory_format", ("contiguous", "channels_last", "F"))
    like = _dense_like(checked_size(size, "size"), dtype)
    return _empty_in_order(like, format_order(like, name), *locate(backend))


@op(like="x", place="backend")
def empty_like(
    x: ArrayLike, dtype: DTypeLike | None = None, *, memory_format: str = "preserve", backend: str | None = None
) -> Array:
    """Return a new array with the shape of `x`, whose values are not set.

    By default it also has the dtype of `x`, its order of dims in memory, and its backend.

    Examples
    --------
    >>> sk.empty_like(np.zeros((2, 3), "uint8").T).strides
    (1, 3)
    """
    model = view_of(outline(x))
    place, device = (model.backend, model.device) if backend is None else locate(backend)
    order = format_order(model, memory_format)
    like = _dense_like(model.shape, model.dtype if dtype is None else dtype)
    channels_last = 3 <= model.ndim <= 5 and order == format_order(model, "channels_last")
    takes_strides = "empty_strided" in place.overrides or "allocate" in place.primitives
    # A backend's own `empty` knows only named formats, so any other order goes by strides if the backend takes them.
    if order is None or channels_last or not takes_strides:
        name = "channels_last" if channels_last else "contiguous"
        made = _call_override(place, device, "empty", like.shape, like.dtype, memory_format=name)
        if made is not NotImplemented:
            return made
    return _empty_in_order(like, order, place, device)


@op(place="backend")
def empty_strided(size: Ints, stride: Ints, dtype: DTypeLike = "float32", *, backend: str | None = None) -> Array:
    """Return a new array with the given strides, whose values are not set.

    The strides count elements, not bytes, and must be 0 or more.

    Examples
    --------
    >>> sk.empty_strided((2, 3), (4, 1), "int16").strides
    (8, 2)
    """
    like = _dense_like(checked_size(size, "size"), dtype)
    steps = checked_size(stride, "stride")
    if len(steps) != like.ndim:
        raise ValueError(f"stride is {steps}, but it must have one entry for each of size {like.shape}")
    width = max(like.itemsize, 1)
    if max(steps, default=0) * width >= 2**63:
        raise ValueError(f"size {like.shape} with stride {steps} overflows 64 bits")
    _ = like.restrided(like.shape, [step * width for step in steps]).bounds  # This raises if the span overflows.
    place, device = locate(backend)
    return _allocated(like, steps, place, device)


@op(place="backend")
def empty_affine_quantized(
    size: Ints,
    dtype: DTypeLike = "uint8",
    *,
    scale: float = 1.0,
    zero_point: int = 0,
    memory_format: str = "contiguous",
    backend: str | None = None,
) -> QuantizedArray:
    """Return a `QuantizedArray` with the given scale and zero point, whose codes are not set.

    Examples
    --------
    >>> sk.empty_affine_quantized((2, 3), scale=0.5, zero_point=128)[1:]
    (0.5, 128)
    """
    kind = checked_dtype(dtype)
    check_code_dtype(kind, False)
    scales, zeros, is_whole = checked_parameters(scale, zero_point, kind, np.dtype(np.float32))
    if scales.ndim or zeros.ndim:
        raise ValueError(f"scale is {scale!r} and zero_point is {zero_point!r}, but both must be scalars")
    values = empty(size, kind, memory_format=memory_format, backend=backend)
    return QuantizedArray(values, float(scale), int(zero_point) if is_whole else float(zero_point))


@op("a", "b", "out")
def add(a: ArrayLike, b: ArrayLike, *, alpha: complex = 1, out: Array = None) -> Array:
    """Return ``a + alpha * b``.

    NumPy computes it on the CPU. It is an op so that other backends can supply their own version.

    Examples
    --------
    >>> sk.add([1, 2], [10, 20], alpha=2)
    array([21, 42])
    """
    for operand in (a, b, out):
        if owner := foreign_backend(type(operand)):
            raise NotImplementedError(f"backend {owner.name!r} has no 'add'; register one with @backend.impl('add')")
    if not (
        isinstance(alpha, (int, float, complex)) or (isinstance(alpha, np.generic) and view_of(alpha).has_numbers())
    ):
        raise TypeError(f"alpha is {alpha!r}, but it must be a number")
    # Python's scalars stay as they are, so that they do not widen the result.
    first = a if type(a) in (int, float, complex) else as_array(a, "a")
    second = b if type(b) in (int, float, complex) else as_array(b, "b")
    if not (type(alpha) is int and alpha == 1):
        second = number_beside(alpha, second, "alpha") * number_beside(second, alpha, "b")
    total = np.asarray(np.add(number_beside(first, second, "a"), number_beside(second, first, "b"), order="C"))
    return total if out is None else materialize(view_of(total), out)


def number_beside(operand: Any, other: Any, name: str) -> Any:
    """Return `operand` ready for arithmetic with `other`.

    A Python number that is about to take a dtype of `ml_dtypes` is converted here, because NumPy would not convert it
    by our rules. Any other operand is returned as it is.
    """
    if type(operand) not in (int, float) or not hasattr(other, "dtype") or not is_narrow(other.dtype):
        return operand
    dtype = np.result_type(other, operand)
    return literal(operand, name, dtype).numpy() if is_narrow(dtype) else operand


def _dense_like(shape: tuple[int, ...], dtype: Any) -> View:
    """Return a view without memory that has the shape, dtype and strides of a new array in C order."""
    kind = np.empty(0, checked_dtype(dtype)).dtype  # A string dtype without a length gets the length 1.
    return View(None, kind, shape, [0] * len(shape)).dense(kind, None)


def _empty_in_order(like: View, order: tuple[int, ...] | None, place: Backend, device: int) -> Any:
    """Return a new array with the shape and dtype of `like`, whose dims lie in memory in the given `order`."""
    stride = like.dense(np.dtype(np.uint8), order).strides  # With 1-byte elements, the strides count elements.
    made = _call_override(place, device, "empty_strided", like.shape, stride, like.dtype)
    if made is not NotImplemented:
        return made
    return _allocated(like, stride, place, device)


def _allocated(like: View, stride: tuple[int, ...], place: Backend, device: int) -> Any:
    """Return an array from the backend's `allocate`, with zeros in any gaps between the fields of a record."""
    array = place.call("allocate", like.shape, stride, like.dtype, device)
    if like.dtype.names is not None and "view" in place.primitives:
        clear_gaps(place.driver.view(array))
    return array


def _call_override(place: Backend, device: int, name: str, *arguments: Any, **keywords: Any) -> Any:
    """Call the backend's own version of the op `name`. Return `NotImplemented` if it has none."""
    if name not in place.overrides:
        return NotImplemented
    return place.overrides[name](*arguments, **keywords, backend=place.place_name(device))
