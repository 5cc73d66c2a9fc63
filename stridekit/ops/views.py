"""Ops that copy one view of their input, such as a permutation, a slice or a diagonal."""

import math
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import (
    Array,
    Ints,
    at_least_1d,
    checked_dim,
    checked_size,
    clamped,
    distinct_dims,
    integer,
    integers,
    permutation,
)
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import deliver, destination, driver_for, materialize

_BYTE = np.dtype(np.uint8)


@op("x", "out")
def copy(x: ArrayLike, *, out: Array = None) -> Array:
    """Return a C-contiguous copy of `x`, whatever its strides.

    Examples
    --------
    >>> sk.copy(np.arange(6)[::-2])
    array([5, 3, 1])
    """
    return materialize(view_of(x), out)


@op("x", "out")
def as_strided_copy(
    x: ArrayLike, size: Ints, stride: Ints, storage_offset: SupportsIndex = 0, *, out: Array = None
) -> Array:
    """Return a copy of the view of `x` that has the given `size`, `stride` and `storage_offset`.

    `x` must be C-contiguous. For each index in `size`, the result holds the element at the position
    ``storage_offset + sum(index * stride)`` of the flattened `x`. Strides and offset count elements, and strides may be
    negative. Reaching outside `x` is a `ValueError`.

    Examples
    --------
    >>> sk.as_strided_copy(np.arange(5), (3, 3), (1, 1))
    array([[0, 1, 2],
           [1, 2, 3],
           [2, 3, 4]])
    """
    source = view_of(x)
    extents = checked_size(size, "size")
    steps = integers(stride, "stride")
    first = integer(storage_offset, "storage_offset")
    if not source.is_contiguous():
        raise ValueError(f"x has shape {source.shape} and strides {source.strides}, but it must be C-contiguous")
    if len(steps) != len(extents):
        raise ValueError(f"stride is {steps}, but it must have one entry for each of size {extents}")
    if first < 0:
        raise ValueError(f"storage_offset is {first}, but it must be 0 or more")
    width = source.dtype.itemsize
    offset = first * width
    strides = [step * width for step in steps]
    if any([abs(distance) >= 2**63 for distance in [offset, *strides]]):
        raise ValueError(f"stride {steps} or storage_offset {first} overflows 64 bits")
    if 0 in extents:
        return materialize(source.restrided(extents, None), out)
    # In a view of 1-byte elements, the bounds count elements.
    low, end = source.retyped(_BYTE).restrided(extents, steps, first - source.offset).bounds
    high = end - 1
    if low < 0 or high >= source.count():
        raise ValueError(
            f"size {extents}, stride {steps} and storage_offset {first} reach elements {low} to {high}, "
            f"but x has {source.count()}"
        )
    return materialize(source.restrided(extents, strides, offset), out)


@op("x", "out")
def permute_copy(x: ArrayLike, dims: Ints, *, out: Array = None) -> Array:
    """Return a copy of `x` with its dims in the order `dims`.

    Examples
    --------
    >>> sk.permute_copy(np.zeros((480, 640, 3)), (2, 0, 1)).shape
    (3, 480, 640)
    """
    source = view_of(x)
    return materialize(source.permuted(permutation(dims, source.ndim, "dims")), out)


@op("x", "out")
def transpose_copy(x: ArrayLike, dim0: SupportsIndex, dim1: SupportsIndex, *, out: Array = None) -> Array:
    """Return a copy of `x` with the dims `dim0` and `dim1` swapped.

    Examples
    --------
    >>> sk.transpose_copy([[1, 2], [3, 4]], 0, 1)
    array([[1, 3],
           [2, 4]])
    """
    source = view_of(x)
    first = checked_dim(dim0, source.ndim or 1, "dim0")
    second = checked_dim(dim1, source.ndim or 1, "dim1")
    return materialize(source.swapped(first, second) if source.ndim else source, out)


@op("x", "out")
def expand_copy(x: ArrayLike, size: Ints, *, out: Array = None) -> Array:
    """Return a copy of `x` broadcast to `size`. A -1 in `size` keeps that extent of `x`.

    Examples
    --------
    >>> sk.expand_copy([1, 2], (2, -1))
    array([[1, 2],
           [1, 2]])
    """
    source = view_of(x)
    asked = integers(size, "size")
    added = len(asked) - source.ndim
    if added < 0:
        raise ValueError(f"size is {asked}, but it needs an entry for each dim of x, which has shape {source.shape}")
    extents = list(asked)
    steps = [0] * len(asked)
    for dim in range(source.ndim):
        if asked[added + dim] in (-1, source.extent(dim)):
            extents[added + dim] = source.extent(dim)
            steps[added + dim] = source.stride(dim)
        elif source.extent(dim) != 1:
            raise ValueError(f"size is {asked}, but x has shape {source.shape}; only an extent of 1 can expand")
    return materialize(source.restrided(checked_size(tuple(extents), "size"), steps), out)


@op("x", "out")
def view_copy(x: ArrayLike, size: Ints, *, out: Array = None) -> Array:
    """Return a copy of the elements of `x`, in C order, with the shape `size`.

    One extent may be -1, and is then worked out from the others.

    Examples
    --------
    >>> sk.view_copy(np.arange(4), (-1, 2))
    array([[0, 1],
           [2, 3]])
    """
    source = view_of(x)
    extents = asked = integers(size, "size")
    count = math.prod(source.shape)
    if count >= 2**63:
        raise ValueError(f"x has shape {source.shape}, whose size overflows 64 bits")
    if -1 in asked:
        known = math.prod(checked_size(tuple([1 if extent == -1 else extent for extent in asked]), "size"))
        if asked.count(-1) > 1 or not known:
            raise ValueError(f"size is {asked}, but it may have one -1 at most, and none beside a 0")
        extents = tuple([count // known if extent == -1 else extent for extent in asked])
    if math.prod(checked_size(extents, "size")) != count:
        raise ValueError(f"size is {asked}, but it must hold the {source.count()} elements of x")
    reshaped = source.reshaped(extents)
    if reshaped is not None:
        return materialize(reshaped, out)
    # No strides give the source the new shape, so the target is viewed in the source's shape instead.
    target = destination(source.restrided(extents, None), source.dtype, out, source)
    reshaped = target.reshaped(source.shape)
    if reshaped is None:  # The strides of `out` do not allow that either, so the copy goes by way of a new array.
        target = destination(target, source.dtype, None, source)
        reshaped = target.reshaped(source.shape)
    assert reshaped is not None  # A new array takes any shape.
    driver_for(source).move(reshaped, source, None)
    return deliver(target, out)


@op("x", "out")
def squeeze_copy(x: ArrayLike, dim: Ints | None = None, *, out: Array = None) -> Array:
    """Return a copy of `x` without its dims of extent 1. If `dim` is given, only the dims that it names can go.

    Examples
    --------
    >>> sk.squeeze_copy(np.zeros((1, 2, 1)), (0, 1)).shape
    (2, 1)
    """
    source = view_of(x)
    named: Any = range(source.ndim) if dim is None else distinct_dims(dim, at_least_1d(source).ndim, "dim")
    kept = tuple([each for each in range(source.ndim) if source.extent(each) != 1 or each not in named])
    return materialize(source.permuted(kept), out)


@op("x", "out")
def unsqueeze_copy(x: ArrayLike, dim: SupportsIndex, *, out: Array = None) -> Array:
    """Return a copy of `x` with a new dim of extent 1 at position `dim`.

    Examples
    --------
    >>> sk.unsqueeze_copy([1, 2], -1).shape
    (2, 1)
    """
    source = view_of(x)
    return materialize(source.inserted(checked_dim(dim, source.ndim + 1), 1), out)


@op("x", "out")
def select_copy(x: ArrayLike, dim: SupportsIndex, index: SupportsIndex, *, out: Array = None) -> Array:
    """Return a copy of the slice of `x` at `index` along `dim`, without that dim.

    Examples
    --------
    >>> sk.select_copy([[1, 2], [3, 4]], 1, -1)
    array([2, 4])
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    extent = source.shape[along]
    position = integer(index, "index")
    if not -extent <= position < extent:
        raise IndexError(f"index is {position}, which is out of range for the extent {extent} of dim {along}")
    return materialize(source.selected(along, position % extent), out)


@op("x", "out")
def slice_copy(
    x: ArrayLike,
    dim: SupportsIndex = 0,
    start: SupportsIndex | None = None,
    end: SupportsIndex | None = None,
    step: SupportsIndex = 1,
    *,
    out: Array = None,
) -> Array:
    """Return a copy of the slice ``start:end:step`` of `x` along `dim`, by Python's rules for slices.

    Examples
    --------
    >>> sk.slice_copy(np.arange(6), 0, -2, None, -2)
    array([4, 2, 0])
    """
    source = view_of(x)
    along = checked_dim(dim, source.ndim)
    start = None if start is None else integer(start, "start")
    end = None if end is None else integer(end, "end")
    if integer(step, "step") == 0:
        raise ValueError("step is 0, but it must be positive or negative")
    positions = range(source.extent(along))[start:end:step]
    count = len(positions)
    # An empty range may start outside the dim, and a range of one position may have a step that overflows.
    sliced = source.sliced(along, positions.start if count else 0, count, positions.step if count > 1 else 1)
    return materialize(sliced, out)


@op("x", "out")
def diagonal_copy(
    x: ArrayLike, offset: SupportsIndex = 0, dim1: SupportsIndex = 0, dim2: SupportsIndex = 1, *, out: Array = None
) -> Array:
    """Return a copy of a diagonal of `x` in the dims `dim1` and `dim2`.

    The diagonal holds the elements whose index along `dim2` is `offset` more than their index along `dim1`. It becomes
    the last dim of the result, in place of those two.

    Examples
    --------
    >>> sk.diagonal_copy(np.arange(9).reshape(3, 3), 1)
    array([1, 5])
    """
    source = view_of(x)
    first = checked_dim(dim1, source.ndim, "dim1")
    second = checked_dim(dim2, source.ndim, "dim2")
    if first == second:
        raise ValueError(f"dim1 is {dim1} and dim2 is {dim2}, but they must be different dims")
    shift = clamped(offset, "offset", -source.extent(first), source.extent(second))
    return materialize(source.diagonal(shift, first, second), out)
