"""Joins and gathers of objects and text, which the kernels cannot do, as single calls of NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stridekit._primitives import Lookup, Parts
from stridekit._view import View
from stridekit.backends.reference import resolved
from stridekit.backends.rules import noting_faults

MOST_DIMS = 32  # NumPy 2.0 iterates over no more.
INDEXES_STRINGS = np.lib.NumpyVersion(np.__version__) >= "2.3.2"  # Before, arrays of indices corrupt a StringDType.


def join(parts: Parts) -> None:
    whole, arrays = parts.whole.numpy(), parts.items
    if View in set(map(type, arrays)):
        arrays = [item.numpy() if type(item) is View else item for item in arrays]
    if arrays[0].ndim < whole.ndim:
        key = (slice(None),) * parts.dim + (None,)
        arrays = [array[key] for array in arrays]
    with noting_faults():
        np.concatenate(arrays, parts.dim, out=whole, casting="unsafe")


def gather(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    """The indices have been checked."""
    dims = [dim for dim in range(target.ndim) if target.extent(dim) > 1]
    picked = [dim for dim in dims if any(term.index.stride(dim) for term in lookups)]
    whole = [dim for dim in dims if dim not in picked]
    before = sum(dim < min(picked, default=0) for dim in whole)
    paired = [dim for dim in picked if source.stride(dim)]
    table = source.permuted((*whole[:before], *paired, *whole[before:]))
    for term in reversed(lookups):
        table = table.inserted(before, term.extent, term.stride)
    into = target.permuted((*whole[:before], *picked, *whole[before:])).numpy()
    indices = [_positions(term, picked) for term in lookups]
    if len(indices) == 1 and not paired and table.is_contiguous() and into.ndim:
        table.numpy().take(indices[0], before, into, "wrap")
        return
    ranges = np.indices([target.extent(dim) for dim in picked], sparse=True)
    key: Any = (*[slice(None)] * before, *indices, *(ranges[picked.index(dim)] for dim in paired), ...)
    into[...] = table.numpy()[key]


def _positions(term: Lookup, dims: list[int]) -> np.ndarray:
    values = term.index.permuted(tuple(dims)).numpy()
    return resolved(term, values) if term.mode == "clip" else values.astype(np.intp, copy=False)
