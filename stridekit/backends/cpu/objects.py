"""Joins and gathers of objects and text, which the kernels cannot do, as single calls of NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stridekit._primitives import Lookup, Parts
from stridekit._view import View
from stridekit.backends.reference import resolved
from stridekit.backends.rules import noting_faults

MOST_DIMS = 32  # NumPy 2.0 cannot iterate over more dims than this.
# Before NumPy 2.3.2, indexing a StringDType array with arrays corrupts it.
INDEXES_STRINGS = np.lib.NumpyVersion(np.__version__) >= "2.3.2"


def join(parts: Parts) -> None:
    """Concatenate or stack the parts into their whole."""
    whole = parts.whole.numpy()
    arrays = parts.items
    if View in set(map(type, arrays)):
        arrays = [item.numpy() if type(item) is View else item for item in arrays]
    if arrays[0].ndim < whole.ndim:
        key = (slice(None),) * parts.dim + (None,)
        arrays = [array[key] for array in arrays]
    with noting_faults():
        np.concatenate(arrays, parts.dim, out=whole, casting="unsafe")


def gather(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    """Gather with one `take` or one indexing of NumPy's. The caller must have checked the indices.

    The indices vary along the *indexed* dims, and the *sliced* dims are copied whole. A *paired* dim is an indexed dim
    along which the source moves too, so it needs a range of its own in the key.
    """
    dims = [dim for dim in range(target.ndim) if target.extent(dim) > 1]
    indexed_dims = [dim for dim in dims if any(term.index.stride(dim) for term in lookups)]
    sliced_dims = [dim for dim in dims if dim not in indexed_dims]
    before = sum(dim < min(indexed_dims, default=0) for dim in sliced_dims)
    paired_dims = [dim for dim in indexed_dims if source.stride(dim)]
    table = source.permuted((*sliced_dims[:before], *paired_dims, *sliced_dims[before:]))
    for term in reversed(lookups):
        table = table.inserted(before, term.extent, term.stride)
    into = target.permuted((*sliced_dims[:before], *indexed_dims, *sliced_dims[before:])).numpy()
    indices = [_positions(term, indexed_dims) for term in lookups]
    if len(indices) == 1 and not paired_dims and table.is_contiguous() and into.ndim:
        table.numpy().take(indices[0], before, into, "wrap")
        return
    ranges = np.indices([target.extent(dim) for dim in indexed_dims], sparse=True)
    key: Any = (*[slice(None)] * before, *indices, *(ranges[indexed_dims.index(dim)] for dim in paired_dims), ...)
    into[...] = table.numpy()[key]


def _positions(term: Lookup, dims: list[int]) -> np.ndarray:
    """Return a lookup's checked indices along `dims`, as an array that NumPy can index with."""
    values = term.index.permuted(tuple(dims)).numpy()
    return resolved(term, values) if term.mode == "clip" else values.astype(np.intp, copy=False)
